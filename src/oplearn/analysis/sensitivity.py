"""`oplearn.sensitivity`: how much a quantity varies under uncertain inputs, and with which."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from oplearn.analysis.named_fields import call_with
from oplearn.analysis.parameters import Parameter
from oplearn.analysis.ranges import Ranges, ranges_of
from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, listing, warn
from oplearn.base.progress import progress, silenced
from oplearn.data.axis import Numbers
from oplearn.data.field import POSITIONS
from oplearn.data.points import is_cells
from oplearn.operators.formulas import Function, Quantity, as_function
from oplearn.surrogate.completing import mesh_for
from oplearn.surrogate.engine import Engine, without_mesh
from oplearn.surrogate.inputs import find_outside, tell, unusable_warnings
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.module import SurrogateModule
from oplearn.surrogate.own_mesh import makes_mesh
from oplearn.surrogate.surrogate import Surrogate, engine_for, engine_of
from oplearn.trust.region import ROUNDING

Interval = tuple[float, float]

_MOST_NUMBERS = 2**24  # samples × parameters
_BATCH = 1024  # designs at a time, or fewer of large fields
_RESAMPLES = 200
_MANY = 0.01  # of the draws. If more lie outside the region, that is told; far outside, refused.
_RELATED = 0.25  # of independent draws. A relation that more of them break is a strong one.
_ROUNDING = 1e-12  # a quantity that varies by less, relative to its size, is constant
_NO_MESH = (
    "Ask for a scalar output, or hold the shape: give 'points', 'cells' and the shape's parameters "
    "as known."
)


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """Sobol indices by parameter, and the spread of the quantity. All hold for the surrogate.

    Attributes:
        first: The share of the quantity's variance that each parameter causes alone.
        total: The share that it has a part in, alone or with others.
        first_interval, total_interval: Their 95% confidence intervals, for the sampling error.
        mean, std: The quantity's mean and standard deviation.
        outside: The share of the draws in which an input lies outside its range of training, or
            the inputs break a relation of the runs. NaN if the model's file lacks a range.
        values: The quantity in each draw, for quantiles and chances.
        draws: The parameters in each draw.
    """

    first: dict[str, float]
    total: dict[str, float]
    first_interval: dict[str, Interval]
    total_interval: dict[str, Interval]
    mean: float
    std: float
    outside: float
    values: Numbers = field(repr=False)
    draws: dict[str, Numbers] = field(repr=False)


def sensitivity(
    model: Surrogate,
    quantity: Function | str,
    *,
    over: Mapping[str, Any] | None = None,
    known: Mapping[str, Any] | None = None,
    samples: int | None = None,
    extrapolate: bool = False,
    seed: int = 0,
    quiet: bool = False,
) -> Sensitivity:
    """Compute a quantity's Sobol indices and spread, as the scalar inputs vary independently.

    It refuses inputs that were strongly related in the runs, unless they are given or held.

    Args:
        quantity: A function that takes the inputs and outputs by name, as tensors in physical
            units with samples first, and returns a number for each sample. Or a formula, such as
            "max(abs(u))".
        over: By input, bounds (low, high) for a uniform distribution, or one of `scipy.stats`.
            A scalar that is neither here nor `known` varies over its range of training. A
            category takes a list of texts, which are equally likely.
        known: The inputs to hold, without a sample axis. All input fields must be among them.
        samples: A power of two. The model predicts samples × (parameters + 2) designs. The
            default is 4096, or 512 for a network on fields, which is slower.
        extrapolate: Allow draws far outside the range of training.
        seed: The seed of the draws.
        quiet: Show no progress and no notices.

    Returns:
        A `Sensitivity`: the indices by parameter, and the quantity in each draw.
    """
    check_counts(0, seed=seed)
    random = np.random.default_rng(seed)
    with silenced(quiet):
        ranges, designs, table = _predicted(
            model, quantity, over, known, samples, random, extrapolate=extrapolate
        )
    values, size = table[:2].ravel(), np.abs(table).max()
    table, count = _in_units(table), table.shape[1]
    again = [_indices(table[:, random.integers(count, size=count)]) for _ in range(_RESAMPLES)]
    ends = np.moveaxis(np.quantile(again, [0.025, 0.975], axis=0), 0, -1).tolist()
    first, total = (dict(zip(ranges.labels, row, strict=True)) for row in _indices(table).tolist())
    intervals = [
        {k: (low, high) for k, (low, high) in zip(first, row, strict=True)} for row in ends
    ]
    draws = dict(zip(ranges.labels, designs.T.numpy(), strict=True))
    for one in (one for one in ranges.varied if one.categories):
        draws[one.label] = np.array(one.categories)[draws[one.label].astype(int)]
    spread = float(values.mean()), float(size * (values / (size or 1)).std())
    outside = _share_outside(ranges, designs)
    return Sensitivity(first, total, intervals[0], intervals[1], *spread, outside, values, draws)


def total_indices(model: Surrogate, quantity: Function, samples: int) -> dict[str, float]:
    """Return the `total` indices of `sensitivity` with its defaults, and nothing else."""
    random = np.random.default_rng(0)
    with silenced(True):
        ranges, _, table = _predicted(model, quantity, None, None, samples, random)
    return dict(zip(ranges.labels, _indices(_in_units(table))[1].tolist(), strict=True))


def _in_units(table: Numbers) -> Numbers:
    """Scale the table by its size, so that no square overflows. Rounding alone has no causes."""
    size = np.abs(table).max()
    return table / size if np.ptp(table[:2]) > _ROUNDING * size else 0 * table


def _predicted(
    model: Surrogate,
    quantity: Function | str,
    over: Mapping[str, Any] | None,
    known: Mapping[str, Any] | None,
    samples: int | None,
    random: np.random.Generator,
    *,
    extrapolate: bool = False,
) -> tuple[Ranges, Tensor, Numbers]:
    """Return the ranges, the draws A and B, and the quantity in the rows A, B and each AB."""
    function = as_function(quantity, engine_of(model).schema)
    engine = engine_for(engine_of(model), known or {})
    meshing = _needs_own_mesh(engine_of(model), function, known or {})
    engine = engine_of(model) if meshing else engine
    supplied = [k for k, one in engine.schema.inputs.items() if meshing and one.is_geometry]
    ranges = _narrowed(ranges_of(engine, over, known, supplied=supplied, distributions=True))
    unstated = [one.label for one in ranges.varied if not one.stated]
    if unstated and POSITIONS in ranges.fields and not engine.schema.geometry.mesh:
        raise OplearnError(
            f"The mesh is held, and the parameters of its shape must be too. Give each of "
            f"{listing(unstated)} a value as known, or bounds if it does not change the shape."
        )
    samples = (4096 if engine.operator.flat else 512) if samples is None else samples
    check_counts(16, samples=samples)
    count = len(ranges.varied)
    if samples & (samples - 1) or samples * count > _MOST_NUMBERS:
        most = 2 ** ((_MOST_NUMBERS // count).bit_length() - 1)
        raise OplearnError(f"samples must be a power of two up to {most}, not {samples}.")

    unit = stats.qmc.Sobol(2 * count, bits=52, seed=random).random(samples)
    a, b = (_drawn(ranges.varied, half) for half in np.hsplit(unit, 2))
    designs = torch.cat([a, b])
    _refuse_related(ranges, designs)
    if not extrapolate:
        ranges.refuse_far(designs, "the draws", _MANY)
    ranges.tell_of_choices()
    predict = _Predictor(model, function, ranges, a.median(0, keepdim=True).values, meshing)
    rows: list[Numbers] = []
    with progress("Predicting") as update:
        for taken in [[False] * count, [True] * count, *np.eye(count, dtype=bool).tolist()]:
            rows.append(predict(torch.where(torch.tensor(taken), b, a)))
            update(len(rows) / (count + 2), "")
    return ranges, designs, np.stack(rows)


def _drawn(parameters: list[Parameter], unit: Numbers) -> Tensor:
    """Return the designs at these quantiles of each parameter's distribution."""
    columns = []
    for one, quantiles in zip(parameters, unit.T, strict=True):
        law = one.distribution
        if one.choices:
            columns.append(np.array(one.choices)[(quantiles * len(one.choices)).astype(int)])
            continue
        if law is None and one.log and not one.stated:
            law = stats.loguniform(one.low, one.high)
        elif law is None:
            law = stats.uniform(one.low, one.high - one.low)
        columns.append(law.ppf(quantiles) if hasattr(law, "ppf") else law.icdf(quantiles))
        if one.positive and columns[-1].min() <= 0:
            raise OplearnError(
                f"The model takes only positive values of {one.label!r}, and its distribution "
                "gives others. Take one that does not, such as a lognormal one."
            )
    return torch.tensor(np.stack(columns, 1), dtype=torch.float64)


def _indices(table: Numbers) -> Numbers:
    """Return the first-order and the total indices, from the rows A, B and each AB."""
    twice = np.stack([table, table], 1)  # SciPy fails on one output of one parameter
    values = {"f_A": twice[0], "f_B": twice[1], "f_AB": twice[2:]}
    sobol = stats.sobol_indices(func=values, n=table.shape[1])
    return np.reshape([sobol.first_order, sobol.total_order], (2, 2, -1))[:, 0].clip(0, 1)


def _narrowed(ranges: Ranges) -> Ranges:
    """Keep a parameter whose relatives are all held to the values that it had beside theirs."""
    narrowed = {one.label: one for one in ranges.parameters}
    for index, one in enumerate(ranges.varied):
        others = set(ranges.labels) - {one.label}
        binding = [r for r in ranges.relations if not others & set(ranges.region.labels(r))]
        if binding and not one.stated:
            designs = ranges.from_unit(
                torch.linspace(0, 1, 4097).double().repeat(len(others) + 1, 1).T
            )
            table = ranges.table(designs)
            inside = np.all([(relation.margins(table) >= 0).all(1) for relation in binding], 0)
            if len(values := designs[inside, index].numpy()) > 1:
                bounded = replace(one, low=values.min(), high=values.max())
                narrowed[one.label] = one.among(values) if one.choices else bounded
    return replace(ranges, parameters=tuple(narrowed.values()))


def _refuse_related(ranges: Ranges, designs: Tensor) -> None:
    """Refuse to vary inputs independently by default, where the runs did not."""
    table, related = ranges.table(designs), dict[str, None]()
    unstated = {one.label for one in ranges.varied if not one.stated}
    for relation in ranges.relations:
        labels = ranges.region.labels(relation)
        broken = np.mean((relation.margins(table) < 0).any(1))
        if broken > _RELATED and unstated & set(labels):
            related |= dict.fromkeys(labels)
    if related:
        raise OplearnError(
            f"The runs did not vary {listing(map(repr, related))} independently, so most of their "
            "combinations are unlike any run. Hold all but one with known= (--known), or give each "
            "its range with over= (--over). Or fit to inputs that do vary independently."
        )


def _share_outside(ranges: Ranges, designs: Tensor) -> float:
    """Return the share of the designs that are unlike the runs, and warn if many are flagged."""
    findings, table = ranges.findings(designs), ranges.table(designs)
    low, high = np.reshape([column.ends for column in ranges.region.columns], (-1, 2)).T
    slack = ROUNDING * np.maximum(-low, high)
    margins = [table - low + slack, high + slack - table]
    margins += [relation.margins(table) for relation in ranges.region.relations]
    outside = float((np.hstack(margins) < 0).any(1).mean())
    if len({row for one in findings for row in one.rows}) > _MANY * len(designs):
        reasons = " ".join(
            one.at(f"{len(one.rows) / len(designs):.1%} of them") for one in findings
        )
        warn(
            f"{outside:.0%} of the draws lie outside the region of training. {reasons} The model "
            "extrapolates there, so the result may be far off."
        )
    return np.nan if np.isnan([one.trained for one in ranges.parameters]).any() else outside


def _needs_own_mesh(engine: Engine, function: Function, known: Mapping[str, Any]) -> bool:
    """Tell whether the model has to make each design's mesh. A formula shows if it needs none."""
    if not makes_mesh(engine) or POSITIONS in known:
        return False
    part = without_mesh(engine)
    return not (
        part and isinstance(function, Quantity) and {*function.names} <= {*part.schema.fields}
    )


class _Predictor:
    """Gives the quantity of designs, a batch at a time."""

    def __init__(
        self, model: Surrogate, function: Function, ranges: Ranges, median: Tensor, meshing: bool
    ) -> None:
        whole, inputs = engine_of(model), ranges.arrays(ranges.inputs(median))
        self._mesher: Callable[[Any], dict[str, Any]]
        self._mesher = partial(mesh_for, whole) if meshing else lambda inputs: {}
        inputs |= self._mesher(inputs)
        engine = engine_for(whole, inputs)
        data = match_to_model(inputs, engine.schema, outputs=False)
        scalars = set(ranges.shapes)  # which are judged in all draws
        findings = find_outside(engine, data, extrapolate=True)
        findings = [one for one in findings if not scalars >= set(one.names)]
        tell(data, findings, unusable_warnings(engine), strict=False)
        self._size = min(_BATCH, engine.batch_size(data))
        self._module, self._function, self._ranges = SurrogateModule(whole), function, ranges
        self._schema = whole.schema

    def __call__(self, designs: Tensor) -> Numbers:
        values = np.empty(len(designs))
        for start in range(0, len(designs), self._size):
            values[start : start + self._size] = self._batch(designs[start : start + self._size])
        if not np.isfinite(values).all():
            design = designs[np.isfinite(values).argmin()].tolist()
            place = listing(
                f"{p.label}={p.spelt(v)}" for p, v in zip(self._ranges.varied, design, strict=True)
            )
            raise OplearnError(
                f"The quantity is not finite at {place}. Inactive nodes are NaN; a formula such as "
                "'max(u)' leaves them out."
            )
        return values

    @torch.no_grad()
    def _batch(self, designs: Tensor) -> Numbers:
        inputs: dict[str, Any] = self._ranges.inputs(designs)
        mesh = self._mesher(self._ranges.arrays(inputs))
        inputs |= {k: v if is_cells(k) else torch.from_numpy(v) for k, v in mesh.items()}
        fields = self._module.fields(inputs)
        values = np.asarray(call_with(self._function, fields, self._schema, _NO_MESH), float)
        if values.shape[:1] != (len(designs),) or values.size != len(designs):
            raise OplearnError(
                f"The quantity must be one number for each sample, but for {len(designs)} samples "
                f"it has the shape {values.shape}. Reduce a field as in f['u'].flatten(1).amax(1)."
            )
        return values.ravel()
