"""`oplearn.sensitivity`: how much a quantity varies under uncertain inputs, and with which."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from oplearn.analysis.named_fields import call_with
from oplearn.analysis.quantities import Function, as_function
from oplearn.analysis.ranges import Parameter, Ranges, as_arrays, ranges_of
from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, listing, warn
from oplearn.base.progress import progress
from oplearn.data.axis import Numbers
from oplearn.data.field import POSITIONS
from oplearn.surrogate.inputs import check_use
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.module import SurrogateModule
from oplearn.surrogate.surrogate import Surrogate, engine_for, engine_of

Interval = tuple[float, float]

_MOST_NUMBERS = 2**24  # samples × parameters
_BATCH = 1024  # designs at a time, or fewer of large fields
_RESAMPLES = 200
_FAR, _MANY = 0.1, 0.01  # of a training range, and of the draws: more that far out are warned of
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
        outside: The share of the draws in which an input lies outside its range of training.
            NaN if the model's file lacks a range.
        values: The quantity in each draw, for quantiles and chances.
        draws: The parameters in each.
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
    seed: int = 0,
    quiet: bool = False,
) -> Sensitivity:
    """The Sobol indices and the spread of a quantity, as the scalar inputs vary independently.

    Args:
        quantity: A function that takes the inputs and outputs by name, as tensors in physical
            units with samples first, and returns a number for each sample. Or a formula, such as
            "max(abs(u))".
        over: By input, bounds (low, high) for a uniform distribution, or one of `scipy.stats`.
            A scalar that is neither here nor `known` varies over its range of training.
        known: The inputs to hold, without a sample axis. All input fields must be among them.
        samples: A power of two. The model predicts samples × (parameters + 2) designs. The
            default is 4096, or 512 for a network on fields, which is slower.
        seed: Of the draws.
        quiet: Show no progress bar.
    """
    check_counts(0, seed=seed)
    function = as_function(quantity, engine_of(model).schema)
    engine = engine_for(engine_of(model), known or {})
    ranges = ranges_of(engine, over, known, distributions=True)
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

    random = np.random.default_rng(seed)
    unit = stats.qmc.Sobol(2 * count, bits=52, seed=random).random(samples)
    a, b = (_drawn(ranges.varied, half) for half in np.hsplit(unit, 2))
    predict = _Predictor(model, function, ranges, a.median(0, keepdim=True).values)
    found: list[Numbers] = []
    with progress("Predicting", show=not quiet) as update:
        for taken in [[False] * count, [True] * count, *np.eye(count, dtype=bool).tolist()]:
            found.append(predict(torch.where(torch.tensor(taken), b, a)))
            update(len(found) / (count + 2), "")

    table, designs = np.stack(found), torch.cat([a, b])
    values = table[:2].ravel()
    # In units of its size, so that no square overflows. Rounding alone has no causes.
    size = np.abs(table).max()
    table = table / size if np.ptp(values) > _ROUNDING * size else 0 * table
    again = [_indices(table[:, random.integers(samples, size=samples)]) for _ in range(_RESAMPLES)]
    ends = np.moveaxis(np.quantile(again, [0.025, 0.975], axis=0), 0, -1).tolist()
    first, total = (dict(zip(ranges.labels, row, strict=True)) for row in _indices(table).tolist())
    intervals = [
        {k: (low, high) for k, (low, high) in zip(first, row, strict=True)} for row in ends
    ]
    draws = dict(zip(ranges.labels, designs.T.numpy(), strict=True))
    spread = float(values.mean()), float(size * (values / (size or 1)).std())
    outside = _share_outside(ranges, designs)
    return Sensitivity(first, total, intervals[0], intervals[1], *spread, outside, values, draws)


def _drawn(parameters: list[Parameter], unit: Numbers) -> Tensor:
    """The designs at these quantiles of each parameter's distribution."""
    columns = []
    for one, quantiles in zip(parameters, unit.T, strict=True):
        law = one.distribution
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
    """(2, parameters): the first-order and the total indices, from the rows A, B and each AB."""
    twice = np.stack([table, table], 1)  # SciPy fails on one output of one parameter
    values = {"f_A": twice[0], "f_B": twice[1], "f_AB": twice[2:]}
    found = stats.sobol_indices(func=values, n=table.shape[1])
    return np.reshape([found.first_order, found.total_order], (2, 2, -1))[:, 0].clip(0, 1)


def _share_outside(ranges: Ranges, designs: Tensor) -> float:
    """The share of the designs outside the range of training. Warns if many are far outside."""

    def share(flags: Mapping[str, Tensor]) -> float:
        return float(torch.stack(list(flags.values())).any(0).double().mean())

    outside, far = share(ranges.outside(designs)), ranges.outside(designs, _FAR)
    if share(far) > _MANY:
        names = listing(label for label, flags in far.items() if flags.any())
        warn(
            f"{outside:.0%} of the draws lie outside the range of training, some of them far in "
            f"{names}. The model extrapolates there, so the result may be far off."
        )
    return np.nan if np.isnan([one.trained for one in ranges.parameters]).any() else outside


class _Predictor:
    """Gives the quantity of designs, a batch at a time."""

    def __init__(self, model: Surrogate, function: Function, ranges: Ranges, usual: Tensor) -> None:
        whole = engine_of(model)
        engine = engine_for(whole, ranges.fields)
        data = match_to_model(as_arrays(ranges.inputs(usual)), engine.schema, outputs=False)
        check_use(engine, data)
        self._size = min(_BATCH, engine.batch_size(data))
        self._module, self._function, self._ranges = SurrogateModule(whole), function, ranges
        self._schema = whole.schema

    def __call__(self, designs: Tensor) -> Numbers:
        values = np.empty(len(designs))
        for start in range(0, len(designs), self._size):
            values[start : start + self._size] = self._batch(designs[start : start + self._size])
        if not np.isfinite(values).all():
            design = designs[np.isfinite(values).argmin()].tolist()
            place = listing(f"{k}={v:g}" for k, v in zip(self._ranges.labels, design, strict=True))
            raise OplearnError(
                f"The quantity is not finite at {place}. Inactive nodes are NaN; a formula such as "
                "'max(u)' leaves them out."
            )
        return values

    @torch.no_grad()
    def _batch(self, designs: Tensor) -> Numbers:
        fields = self._module.fields(self._ranges.inputs(designs))
        found = np.asarray(call_with(self._function, fields, self._schema, _NO_MESH), float)
        if found.shape[:1] != (len(designs),) or found.size != len(designs):
            raise OplearnError(
                f"The quantity must be one number for each sample, but for {len(designs)} samples "
                f"it has the shape {found.shape}. Reduce a field as in f['u'].flatten(1).amax(1)."
            )
        return found.ravel()
