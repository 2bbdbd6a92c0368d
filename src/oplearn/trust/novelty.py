"""Measures of one scaled input, each of which is large where a sample is unusual."""

from functools import lru_cache
from math import log

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oplearn.data.field import Field
from oplearn.trust.modes import MANY, Modes
from oplearn.trust.prior import Prior

Values = NDArray[np.float32]
Measures = dict[str, Values]  # each (samples, how many of that kind)

# What each kind says of a field, and the least margin beyond training at which it says so.
REASONS = {
    "range": ("has values outside the range of training", 0.15),
    "mean": ("has an unusual mean", 0.1),
    "variation": ("varies far more or far less than in training", 0.2),
    "spectrum": ("has an unusual spectrum, with too much at some wavelengths", 0.03),
    "pattern": ("has a pattern that the principal components of training do not span", 0.05),
    "distance": ("lies far out along the principal components of training", 0.3),
}
# The chance of a false alarm, if tails fall exponentially: of one measure, and of all together.
_CHANCE_OF_ONE, _CHANCE_OF_ALL = 2e-4, 4e-3
_FRAMES = 6  # of a trajectory, which stand for all
_FAR = 50  # times more or less variation than in any training sample is always unusual
_ROUNDING = 1e-5  # of a field's deviation: older files hold components of mere rounding
_FLAT = 1e-3  # of a field's deviation in training. Less variation than that is rounding.


@np.errstate(all="ignore")  # what overflows is beyond every limit
def measure(field: Field, values: Values, weights: Values | None) -> tuple[Measures, Values]:
    """Return the measures that need no prior, and the low modes (samples, frames, modes)."""
    count, nodes = len(values), values.reshape(len(values), -1, field.components)
    ranges = {"range": np.concatenate([nodes.max(1), -nodes.min(1)], 1)}
    spaced = min(_FRAMES, field.frame_count or 1)  # the same number for every run, however long
    if field.frames:
        chosen = np.linspace(0, values.shape[-2] - 1, spaced).round().astype(int)
        values = np.moveaxis(values, -2, 1)[:, chosen].reshape(
            -1, *values.shape[1:-2], field.components
        )

    by_frame, low = Measures(), values
    if field.axes:
        by_frame, low = _spectrum(field.frame, values.shape[1:-1]).measure(values)
    elif field.on_points:
        assert weights is not None
        shares = (weights / weights.sum(1, keepdims=True)).repeat(spaced, 0)
        mean = (shares * values).sum(1)
        by_frame = _moments(mean, np.sqrt((shares * np.square(values - mean[:, None])).sum(1)))
    if spaced > 1:
        by_frame = {k: some.reshape(count, spaced, -1).max(1) for k, some in by_frame.items()}
    return ranges | by_frame, low.reshape(count, spaced, -1)


class _Spectrum:
    """The tables that measure a field on one grid. Only low modes count, which suit every grid."""

    def __init__(self, field: Field, grid: tuple[int, ...]) -> None:
        basis = Modes(field, MANY)
        self._matrices, self._few = basis.matrices(grid), basis.places_of(Modes(field))
        # Half an octave to a band. Stored limits depend on how float32 rounds their edges.
        bands = (2 * basis.waves().flatten()[1:].clamp(min=1).log2()).floor().long().numpy()
        self._order = 1 + np.argsort(bands, kind="stable")
        self._bands, self._starts = np.unique(np.sort(bands), return_index=True)

    def measure(self, values: Values) -> tuple[Measures, Values]:
        """Return the measures of each sample, and its low modes."""
        # NumPy's products would start threads that then compete with PyTorch's.
        analysed = torch.from_numpy(values).movedim(-1, 1)
        for matrix in reversed(self._matrices):
            analysed = (analysed @ matrix).movedim(-1, 2)
        modes = analysed.numpy().reshape(*analysed.shape[:2], -1).swapaxes(1, 2)
        power = np.zeros((len(modes), self._bands.max(initial=0) + 1, modes.shape[2]), modes.dtype)
        if len(self._bands):
            power[:, self._bands] = np.add.reduceat(
                np.square(modes[:, self._order]), self._starts, 1
            )
        size = np.sqrt(power.sum(1))
        spectrum = (np.sqrt(power) / (size[:, None] + _FLAT)).reshape(len(modes), -1)
        return _moments(modes[:, 0], size) | {"spectrum": spectrum}, modes[:, self._few]


_spectrum = lru_cache(maxsize=64)(_Spectrum)


@np.errstate(all="ignore")
def measure_against(prior: Prior, modes: Values) -> Measures:
    """Return what the principal components of `prior` leave over, and the distance along them."""
    centred, deviations = modes - prior.mean.numpy(), prior.deviations.numpy()
    scores = torch.from_numpy(centred) @ prior.directions.T
    left = _length(centred - (scores @ prior.directions).numpy())
    z = scores.numpy() / deviations * (deviations > _ROUNDING)
    distance = _length(z) / max(1, z.shape[-1]) ** 0.5
    pattern = left / (_length(centred) + (0.1 * _length(deviations) + _FLAT))
    return {"pattern": pattern.max(1, keepdims=True), "distance": distance.max(1, keepdims=True)}


def false_alarm_chance(measures: int) -> float:
    """Return the chance of a false alarm to allow each of so many measures.

    More inputs then give no more alarms.
    """
    return min(_CHANCE_OF_ONE, _CHANCE_OF_ALL / max(1, measures))


def limits(kind: str, training: Tensor, chance: float) -> Tensor:
    """Return the values that a usual sample exceeds with this `chance`, for each measure of a kind.

    A new sample is the largest with probability 1 / n. If the excesses of the m largest over the
    next are exponential with mean s, it is a further k s beyond with probability (1 + k/m)^−m.
    """
    count, ordered = len(training), training.sort(0, descending=True).values
    m = min(count - 1, max(8, count // 10))
    if m < 1:
        return torch.full_like(ordered[0], torch.finfo(ordered.dtype).max)
    k = m * (max(1 / (count * chance), 2) ** (1 / m) - 1)
    least = REASONS[kind][1] * (ordered[0].abs().clamp(min=1) if kind == "range" else 1)
    margin = (k * (ordered[:m] - ordered[m]).mean(0)).clamp(min=least)
    return ordered[0] + (margin.clamp(max=log(_FAR)) if kind == "variation" else margin)


def _moments(mean: Values, deviation: Values) -> Measures:
    size = np.log(deviation + _FLAT)
    return {"mean": np.concatenate([mean, -mean], 1), "variation": np.concatenate([size, -size], 1)}


def _length(vectors: Values) -> Values:
    return np.sqrt(np.square(vectors).sum(-1))
