"""Which parameters of a model are varied, between which bounds, and at what the others are held.

A *design* is a row that holds a value for each varied parameter.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.stats import qmc
from torch import Tensor

from oplearn.analysis.parameters import (
    Parameter,
    as_numbers,
    check_constant,
    restated,
    trained_parameters,
)
from oplearn.base.errors import OplearnError, listing, unknown
from oplearn.base.progress import notify
from oplearn.data.axis import Numbers
from oplearn.data.field import POSITIONS
from oplearn.data.points import is_cells
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.inputs import EXTRAPOLATE
from oplearn.trust.region import Finding, Region, Verdict
from oplearn.trust.relations import Relation
from oplearn.trust.summary import parameter_names

_OVERDRAWN = 16  # times as many points as are wanted, to find those in a thin region
_PROJECTIONS = 40  # Newton steps that bring a point into it
_STEP = 1e-6  # of a finite difference in the unit cube


@dataclass(frozen=True, eq=False)
class Ranges:
    """A model's parameters, and the values of its input fields.

    Attributes:
        parameters: The varied and the held ones, in the order of the model's inputs.
        shapes: The shape of one sample of each input that they make up, with the user's axes.
        fields: What else the user gave, without a sample axis: input fields, and perhaps a mesh.
        region: The model's region.
    """

    parameters: tuple[Parameter, ...]
    shapes: Mapping[str, tuple[int, ...]]
    fields: Mapping[str, Any]
    region: Region

    @property
    def varied(self) -> list[Parameter]:
        """Return the parameters that vary, which are the columns of a design."""
        return [one for one in self.parameters if one.varies]

    @property
    def labels(self) -> list[str]:
        return [one.label for one in self.varied]

    @property
    def bounds(self) -> Numbers:
        """Return the least and the greatest design, as (2, varied)."""
        return np.array([[one.low, one.high] for one in self.varied]).T

    def from_unit(self, unit: Tensor) -> Tensor:
        """Return the designs at these points of the unit cube, spread as the runs were.

        Differentiable.
        """
        low, high = self._warped(torch.from_numpy(self.bounds))
        designs = low + unit * (high - low)
        log = torch.tensor([one.log for one in self.varied])
        columns = list(torch.where(log, designs.where(log, 0).exp(), designs).unbind(1))
        for index, one in enumerate(self.varied):
            if count := len(one.choices):  # each has an equal part of its axis
                chosen = (unit[:, index] * count).long().clamp(0, count - 1)
                columns[index] = unit.new_tensor(one.choices)[chosen]
        return torch.stack(columns, 1)

    def values(self, designs: Tensor) -> dict[str, Tensor]:
        """Return the scalar inputs of these designs, held ones too, with samples first.

        They are differentiable.
        """
        varied = dict(zip(self.labels, designs.unbind(1), strict=True))
        columns: dict[str, list[Tensor]] = {name: [] for name in self.shapes}
        for one in self.parameters:
            held = designs.new_full(designs.shape[:1], one.low)
            column = varied.get(one.label, held)
            if one.categories:
                columns[one.name] = [(column == k).double() for k in range(len(one.categories))]
            else:
                columns[one.name].append(column)
        return {k: torch.stack(v, 1).reshape(-1, *self.shapes[k]) for k, v in columns.items()}

    def columns(self, designs: Tensor) -> Numbers:
        """Return `values` as a table, with a column for each number and for each category."""
        return parameter_table(self.values(designs))

    def holds(self, runs: Mapping[str, Any]) -> Any:
        """Flag the runs, given as `values` gives them, that lie within these bounds and choices."""
        flags, entries = [], Counter[str]()
        for one in self.parameters:
            table = parameter_table({one.name: runs[one.name]})
            values = table.argmax(1) if one.categories else table[:, entries[one.name]]
            entries[one.name] += 1
            slack = 1e-9 * max(abs(one.low), abs(one.high))
            flags.append((one.low - slack <= values) & (values <= one.high + slack))
            flags += [np.isin(values, one.choices)] if one.choices else []
        return np.all(flags, 0)

    def inputs(self, designs: Tensor) -> dict[str, Any]:
        """Return the `values` of these designs, and the known fields once for each design.

        Cells stay as given.
        """
        inputs: dict[str, Any] = self.values(designs)
        for name, one in self.fields.items():
            inputs[name] = one if is_cells(name) else one.expand(len(designs), *one.shape)
        return inputs

    def arrays(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Return what `inputs` gives as users have it: in arrays, with a category as text."""
        arrays = {k: v.detach().numpy() if isinstance(v, Tensor) else v for k, v in inputs.items()}
        for one in (one for one in self.parameters if one.categories):
            arrays[one.name] = np.array(one.categories)[arrays[one.name].argmax(1)]
        return arrays

    def table(self, designs: Tensor) -> Numbers:
        """Return these designs as the region takes them, with the held parameters too."""
        values = self.values(designs.detach())
        names = dict.fromkeys(column.name for column in self.region.columns)
        parts = [values[name].reshape(len(designs), -1).numpy() for name in names]
        return np.hstack([np.zeros((len(designs), 0)), *parts])

    @property
    def relations(self) -> list[Relation]:
        """Return the relations of the runs in which a varied parameter has a part."""
        labels, relations = set(self.labels), self.region.relations
        return [one for one in relations if labels & set(self.region.labels(one))]

    def margins(self, unit: Numbers) -> Numbers:
        """Return (points, limits) of the unit cube, which is zero or more among the runs."""
        table = self.table(self.from_unit(torch.tensor(unit)))
        return np.hstack([table[:, :0], *(one.margins(table) for one in self.relations)])

    def margin_slopes(self, unit: Numbers) -> Numbers:
        """Return (points, limits, dimensions): the derivatives of the margins."""
        steps = _STEP * np.eye(unit.shape[1])
        changes = [self.margins(unit + step) - self.margins(unit - step) for step in steps]
        slopes = np.stack(changes, -1) / (2 * _STEP)
        return slopes * [not one.choices for one in self.varied]

    def sample(self, count: int, seed: int) -> Numbers:
        """Spread so many points of the unit cube over the region. A few may miss a thin one."""
        drawn = count * (_OVERDRAWN if self.relations else 1)
        points = qmc.Sobol(len(self.varied), seed=seed).random(drawn)
        outside = (self.margins(points) < 0).any(1)
        points = points[np.argsort(outside, kind="stable")[:count]]
        for _ in range(_PROJECTIONS if self.relations else 0):
            margins = self.margins(points)
            if not len(rows := np.flatnonzero(margins.min(1) < 0)):
                break
            worst = margins[rows].argmin(1)
            slopes = self.margin_slopes(points[rows])[np.arange(len(rows)), worst]
            lengths = (5e-4 - margins[rows, worst]) / np.square(slopes).sum(1).clip(1e-12)
            points[rows] = (points[rows] + lengths[:, None] * slopes).clip(0, 1)
        return points

    def findings(self, designs: Tensor) -> list[Finding]:
        """Return why any of these designs lie outside the region."""
        return list(self.region.findings(self.table(designs)))

    def refuse_far(self, designs: Tensor, place: str, share: float = 0.0) -> None:
        """Refuse if over this share of the designs lie far outside, for any one reason."""
        for finding in self.findings(designs):
            if finding.verdict == Verdict.FAR and len(finding.rows) > share * len(designs):
                raise OplearnError(f"{finding.at(place)} {EXTRAPOLATE}")

    def tell_of_choices(self) -> None:
        """Say which numbers keep to the values of the runs, though nobody has declared that."""
        for one in (one for one in self.varied if one.choices and one.guessed):
            values, bounds = listing(map(one.spelt, one.choices)), f"{one.low:g}:{one.high:g}"
            notify(
                f"{one.label} keeps to the values of the runs: {values}. For any between them, "
                f"give its bounds with over= (--over {one.label}={bounds})."
            )

    def _warped(self, designs: Tensor) -> Tensor:
        log = torch.tensor([one.log for one in self.varied])
        return torch.where(log, designs.where(log, 1).log(), designs)


def ranges_of(
    engine: Engine,
    over: Mapping[str, Any] | None = None,
    known: Mapping[str, Any] | None = None,
    *,
    supplied: Collection[str] = (),
    distributions: bool = False,
    whole_numbers: bool = False,
) -> Ranges:
    """Check `over` and `known` against a model. A scalar in neither has its range of training.

    Args:
        over: Bounds (low, high), by the name of an input or the label of a parameter. A category
            takes a list of texts.
        known: Values without a sample axis, likewise. Every input field must be here.
        supplied: The fields that the caller gets elsewhere, or does without.
        distributions: Whether `over` may hold distributions of `scipy.stats`.
        whole_numbers: Whether a scalar that had a few of those keeps to them.
    """
    schema = engine.schema
    if schema.history and not schema.outputs.keys() <= set(supplied):
        raise OplearnError("This model steps in time. Here one is needed that gives whole runs.")
    over, known = _by_name("over", over), _by_name("known", known)
    shapes = {name: schema.inputs[name].array_shape for name in parameter_names(schema)}
    parameters = {one.label: one for one in trained_parameters(engine, whole_numbers=whole_numbers)}
    given_fields = [name for name in schema.inputs if name not in shapes]
    usable = [*shapes, *parameters, *given_fields, *schema.extras]
    for key in [*over, *known]:
        if key in schema.constants:
            check_constant(key, schema.constants[key], over.get(key), known.get(key))
        elif key not in usable:
            raise unknown("input", key, dict.fromkeys(usable), "the model")
        elif key in over and key not in (*shapes, *parameters):
            raise OplearnError(
                f"{key!r} is a field, and only scalars can be varied. Give it as known."
            )

    for stated, varies in [(over, True), (known, False)]:
        for key, value in stated.items():
            named = [one for one in parameters.values() if key in (one.name, one.label)]
            for one in restated(key, named, value, varies, distributions) if named else ():
                parameters[one.label] = one
    if lacking := [one.label for one in parameters.values() if np.isnan(one.low)]:
        raise OplearnError(
            f"This model's file does not hold the range of training of {listing(lacking)}. Give "
            "bounds with over= (--over), or a value with known= (--known)."
        )
    if not any(one.varies for one in parameters.values()):
        cause = "All scalar inputs are held" if parameters else "The model has no scalar inputs"
        raise OplearnError(f"{cause}, so there is nothing to vary.")

    if lacking := [k for k in given_fields if k in schema.needed and k not in {*known, *supplied}]:
        mesh = f" {POSITIONS!r} are the nodes of a mesh." if POSITIONS in lacking else ""
        raise OplearnError(
            f"Only scalars are varied, so give one sample of {listing(lacking)} with known= "
            f"(--known).{mesh}"
        )
    fields = {k: torch.tensor(as_numbers(k, known[k])) for k in given_fields if k in known}
    for name in (name for name, values in fields.items() if not values.ndim):
        fields[name] = fields[name].expand(schema.inputs[name].array_shape)
    cells = {name: known[name] for name in schema.extras if name in known}
    return Ranges(tuple(parameters.values()), shapes, fields | cells, engine.region)


def parameter_table(values: Mapping[str, Any]) -> Numbers:
    """Return (samples, parameters), of scalar inputs by name."""
    return np.hstack([np.reshape(one, (len(one), -1)) for one in map(np.asarray, values.values())])


def unrelated(ranges: Ranges) -> Ranges:
    """Return these ranges, in which designs need not keep to the relations of the runs."""
    return replace(ranges, region=replace(ranges.region, relations=[]))


def _by_name(option: str, given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise OplearnError(f"{option}= maps the names of inputs to values; it is not {given!r}.")
    return given or {}
