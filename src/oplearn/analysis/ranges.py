"""Which inputs of a model are varied, between which bounds, and at what the others are held.

Scalars and short lists of numbers can be varied. Each number is a *parameter*, with a label such as
`a` or `loads[0]`, and a *design* is a row that holds a value for each varied parameter.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.base.errors import OplearnError, listing, unknown
from oplearn.data.axis import Numbers
from oplearn.data.field import POSITIONS, WEIGHTS
from oplearn.data.points import CELLS
from oplearn.surrogate.engine import Engine
from oplearn.trust.summary import parameter_names

_ROUNDING = 1e-6  # as in `Scaling.departs`


@dataclass(frozen=True)
class Parameter:
    """One number among a model's inputs.

    Attributes:
        name: Of the input that it belongs to.
        trained: Its least and greatest value in training, or NaN if the model's file lacks them.
        low, high: Its bounds. They are equal if it is held.
        log: Whether its runs were spread evenly in its logarithm.
        positive: Whether the model takes only positive values of it.
        stated: Whether the user gave its bounds or its value.
        distribution: From `scipy.stats`, if the user gave one in place of bounds.
    """

    label: str
    name: str
    trained: tuple[float, float]
    low: float
    high: float
    log: bool
    positive: bool
    stated: bool = False
    distribution: Any = None

    @property
    def varies(self) -> bool:
        return self.low < self.high


@dataclass(frozen=True, eq=False)
class Ranges:
    """A model's parameters, and the values of its input fields.

    Attributes:
        parameters: The varied and the held ones, in the order of the model's inputs.
        shapes: Of one sample of each input that they make up, with the user's axes.
        fields: What else the user gave, without a sample axis: input fields, and perhaps a mesh.
    """

    parameters: tuple[Parameter, ...]
    shapes: Mapping[str, tuple[int, ...]]
    fields: Mapping[str, Any]

    @property
    def varied(self) -> list[Parameter]:
        """The columns of a design."""
        return [one for one in self.parameters if one.varies]

    @property
    def labels(self) -> list[str]:
        return [one.label for one in self.varied]

    @property
    def bounds(self) -> Numbers:
        """(2, varied): the least and the greatest design."""
        return np.array([[one.low, one.high] for one in self.varied]).T

    def from_unit(self, unit: Tensor) -> Tensor:
        """The designs at these points of the unit cube, spread as the runs were. Differentiable."""
        low, high = self._warped(torch.from_numpy(self.bounds))
        designs = low + unit * (high - low)
        log = torch.tensor([one.log for one in self.varied])
        return torch.where(log, designs.where(log, 0).exp(), designs)

    def to_unit(self, designs: Tensor) -> Tensor:
        """The inverse of `from_unit`."""
        low, high = self._warped(torch.from_numpy(self.bounds))
        return (self._warped(designs) - low) / (high - low)

    def values(self, designs: Tensor) -> dict[str, Tensor]:
        """The scalar inputs of these designs, held ones too, with samples first. Differentiable."""
        varied = dict(zip(self.labels, designs.unbind(1), strict=True))
        columns: dict[str, list[Tensor]] = {name: [] for name in self.shapes}
        for one in self.parameters:
            held = designs.new_full(designs.shape[:1], one.low)
            columns[one.name].append(varied.get(one.label, held))
        return {k: torch.stack(v, 1).reshape(-1, *self.shapes[k]) for k, v in columns.items()}

    def inputs(self, designs: Tensor) -> dict[str, Any]:
        """`values`, and beside them the known fields, once for each design. Cells stay as given."""
        inputs: dict[str, Any] = self.values(designs)
        for name, one in self.fields.items():
            inputs[name] = one if name == CELLS else one.expand(len(designs), *one.shape)
        return inputs

    def designs(self, values: Mapping[str, Any]) -> Tensor:
        """(samples, varied), out of scalar inputs with samples first: the inverse of `values`."""
        columns = [torch.as_tensor(values[k], dtype=torch.float64) for k in self.shapes]
        table = torch.cat([column.reshape(len(column), -1) for column in columns], 1)
        return table[:, [one.varies for one in self.parameters]]

    def outside(self, designs: Tensor, margin: float = _ROUNDING) -> dict[str, Tensor]:
        """For each parameter, in which designs it leaves its range of training by this share."""
        varied, found = dict(zip(self.labels, designs.unbind(1), strict=True)), {}
        for one in self.parameters:
            values = varied.get(one.label, designs.new_full(designs.shape[:1], one.low))
            (low, high), slack = one.trained, margin * (one.trained[1] - one.trained[0])
            found[one.label] = (values < low - slack) | (values > high + slack)
        return found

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
) -> Ranges:
    """Check `over` and `known` against a model. A scalar in neither has its range of training.

    Args:
        over: Bounds (low, high), by the name of an input or the label of a parameter.
        known: Values without a sample axis, likewise. Every input field must be here.
        supplied: The fields that the caller gets elsewhere, or does without.
        distributions: Whether `over` may hold distributions of `scipy.stats`.
    """
    schema = engine.schema
    if schema.history and not schema.outputs.keys() <= set(supplied):
        raise OplearnError("This model steps in time. Here one is needed that gives whole runs.")
    over, known = _by_name("over", over), _by_name("known", known)
    shapes = {name: schema.inputs[name].array_shape for name in parameter_names(schema)}
    parameters = {one.label: one for one in trained_parameters(engine)}
    given_fields = [name for name in schema.inputs if name not in shapes]
    usable = [*shapes, *parameters, *given_fields, *schema.extras]
    for key in [*over, *known]:
        if key in schema.constants:
            _check_constant(key, schema.constants[key], over.get(key), known.get(key))
        elif key not in usable:
            raise unknown("input", key, dict.fromkeys(usable), "the model")
        elif key in over and key not in (*shapes, *parameters):
            raise OplearnError(
                f"{key!r} is a field, and only scalars can be varied. Give it as known."
            )

    for stated, varies in [(over, True), (known, False)]:
        for key, value in stated.items():
            own = [one for one in parameters.values() if key in (one.name, one.label)]
            for one in _restated(key, own, value, varies, distributions) if own else ():
                parameters[one.label] = one
    if lacking := [one.label for one in parameters.values() if np.isnan(one.low)]:
        raise OplearnError(
            f"This model's file does not hold the range of training of {listing(lacking)}. Give "
            "bounds with over= (--over), or a value with known= (--known)."
        )
    if not any(one.varies for one in parameters.values()):
        cause = "All scalar inputs are held" if parameters else "The model has no scalar inputs"
        raise OplearnError(f"{cause}, so there is nothing to vary.")

    at_hand = {*known, *supplied, *schema.geometry.mesh}
    at_hand |= {name for name in given_fields if schema.inputs[name].kind == WEIGHTS}
    if lacking := [name for name in given_fields if name not in at_hand]:
        mesh = f" {POSITIONS!r} are the nodes of a mesh." if POSITIONS in lacking else ""
        raise OplearnError(
            f"Only scalars are varied, so give one sample of {listing(lacking)} with known= "
            f"(--known).{mesh}"
        )
    fields = {k: torch.tensor(_numbers(k, known[k])) for k in given_fields if k in known}
    for name in (name for name, values in fields.items() if not values.ndim):
        fields[name] = fields[name].expand(schema.inputs[name].array_shape)
    cells = {CELLS: known[CELLS]} if CELLS in known and CELLS not in schema.inputs else {}
    return Ranges(tuple(parameters.values()), shapes, fields | cells)


def as_arrays(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """What `Ranges.inputs` gives, as `Surrogate.predict` takes it."""
    return {k: v.detach().numpy() if isinstance(v, Tensor) else v for k, v in inputs.items()}


def trained_parameters(engine: Engine) -> list[Parameter]:
    """All parameters of a model, each bounded by its range of training."""
    return [one for name in parameter_names(engine.schema) for one in _as_trained(engine, name)]


def _as_trained(engine: Engine, name: str) -> list[Parameter]:
    field, scaling, summary = engine.schema.inputs[name], engine.scalings[name], engine.summary
    ends, positive = np.full((2, field.size), np.nan), scaling.kind == "log"
    logs = [positive] * field.size
    if name in summary.runs:
        runs = summary.runs[name].numpy()
        ends, logs = np.stack([runs.min(0), runs.max(0)]), list(map(_even_in_logarithm, runs.T))
    elif name in summary.priors and not field.shape:  # of a list, it has one range for all entries
        ends = scaling.decode(summary.priors[name].ends).numpy()
    if not field.shape:  # what differs only by rounding, the model takes for constant
        usual = scaling.decode(torch.zeros(field.size)).numpy()
        ends = np.where(
            np.equal(scaling.scale, 0), np.where(np.isnan(ends[0]), usual, ends[0]), ends
        )
    labels = [name] if field.size == 1 else [f"{name}[{index}]" for index in range(field.size)]
    return [
        Parameter(label, name, (low, high), low, high, log, positive)
        for label, (low, high), log in zip(labels, ends.T.tolist(), logs, strict=True)
    ]


def _even_in_logarithm(values: Numbers) -> bool:
    """Whether these values span a decade, and their logarithms are the more nearly uniform."""
    if not 0 < 10 * values.min() < values.max():
        return False
    even = np.linspace(0, 1, len(values))
    plain, log = (
        np.abs(np.sort(v - v.min()) / np.ptp(v) - even).mean() for v in (values, np.log(values))
    )
    return bool(log < plain / 2)


def _restated(
    key: str, parameters: list[Parameter], value: Any, varies: bool, distributions: bool
) -> list[Parameter]:
    """These parameters, with the bounds, the distribution or the value that the user gave."""
    distribution = value if varies and hasattr(value, "support") else None
    if distribution is not None and not distributions:
        raise OplearnError(f"Give {key!r} bounds (low, high) here, and not a distribution.")
    if distribution is not None and np.size(distribution.support()) > 2:
        raise OplearnError(f"Give each entry its own distribution, as in {parameters[0].label!r}.")
    try:
        low, high = (
            value.support() if distribution is not None else value if varies else [value] * 2
        )
        ends = [
            np.broadcast_to(np.ravel(end).astype(float), len(parameters)) for end in (low, high)
        ]
    except (TypeError, ValueError):
        each = f", each one number or {len(parameters)}" if len(parameters) > 1 else ""
        wanted = f"(low, high){each}" if varies else f"{len(parameters)} number(s)"
        raise OplearnError(f"{key!r} takes {wanted}, not {value!r}.") from None
    if not (ends[0] <= ends[1]).all() or (distribution is None and not np.isfinite(ends).all()):
        raise OplearnError(f"{key!r} needs finite numbers, the lower one first, not {value!r}.")
    restated = []
    for one, (low, high) in zip(parameters, np.transpose(ends).tolist(), strict=True):
        if one.stated:
            raise OplearnError(f"{one.label!r} is given twice. It is either varied or known.")
        if one.positive and low <= 0 and distribution is None:
            raise OplearnError(f"{one.label!r} is log-scaled and must be positive, not {low:g}.")
        if one.trained[0] == one.trained[1]:
            _check_constant(one.label, one.low, None, [low, high])
            low = high = one.low
        one = replace(one, low=low, high=high, log=one.log and low > 0)
        restated.append(replace(one, stated=True, distribution=distribution))
    return restated


def _check_constant(label: str, usual: float, bounds: Any, value: Any) -> None:
    if bounds is not None or not np.allclose(_numbers(label, value), usual, _ROUNDING, 0):
        raise OplearnError(
            f"The model cannot react to {label!r}, which was {usual:.7g} in all its runs. Leave it "
            "out, or train on runs in which it varies."
        )


def _numbers(name: str, value: Any) -> Numbers:
    try:
        return np.ma.filled(np.ma.asarray(value, float), np.nan).copy()
    except (TypeError, ValueError):
        raise OplearnError(f"The known {name!r} must be a number or an array of them.") from None


def _by_name(option: str, given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise OplearnError(f"{option}= maps the names of inputs to values; it is not {given!r}.")
    return given or {}
