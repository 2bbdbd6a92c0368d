"""Measures of one scaled input, each of which is large where a sample is unusual."""

from math import log

import torch
from torch import Tensor

from oplearn.data.field import Field
from oplearn.operators.scaling import Scaling
from oplearn.trust.modes import MANY, Modes
from oplearn.trust.prior import Prior

Measures = dict[str, Tensor]  # each (samples, how many of that kind)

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
_CLEAR = 1e-3  # of a scalar's greatest size
_FAR = 50  # times more or less variation than in any training sample is always unusual
_ROUNDING = 1e-5  # of a field's deviation: older files hold components of mere rounding
_FLAT = 1e-3  # of a field's deviation in training. Less variation than that is rounding.


def measure(field: Field, values: Tensor, weights: Tensor | None) -> tuple[Measures, Tensor]:
    """The measures that need no prior, and the low modes (samples, frames, modes)."""
    count, nodes = len(values), values.reshape(len(values), -1, field.components)
    found = {"range": torch.cat([nodes.amax(1), -nodes.amin(1)], 1)}
    frames = values.movedim(-2, 1) if field.frames else values.unsqueeze(1)
    spaced = min(_FRAMES, field.frame_count or 1)  # the same number for every run, however long
    chosen = torch.linspace(0, frames.shape[1] - 1, spaced).round().long()
    field, values = field.frame, frames[:, chosen].flatten(0, 1)

    by_frame = {}
    if field.on_points:
        assert weights is not None
        shares = (weights / weights.sum(1, keepdim=True)).repeat_interleave(len(chosen), 0)
        mean = (shares * values).sum(1)
        by_frame = _moments(mean, (shares * (values - mean.unsqueeze(1)).square()).sum(1).sqrt())
    elif field.axes:
        basis = Modes(field, MANY)
        modes, waves = basis.analyse(values).flatten(1, -2), basis.waves().flatten()
        # Half an octave to a band. Only the low modes count, since those suit every grid.
        bands = (2 * waves[1:].clamp(min=1).log2()).floor().long()
        power = modes.new_zeros(
            len(modes), int(bands.max()) + 1 if len(bands) else 1, field.components
        )
        power.index_add_(1, bands, modes[:, 1:].square())
        size = power.sum(1).sqrt()
        spectrum = (power.sqrt() / (size.unsqueeze(1) + _FLAT)).flatten(1)
        by_frame = _moments(modes[:, 0], size) | {"spectrum": spectrum}
    found |= {kind: some.unflatten(0, (count, -1)).amax(1) for kind, some in by_frame.items()}
    return found, Modes(field).analyse(values).reshape(count, len(chosen), -1)


def measure_against(prior: Prior, modes: Tensor) -> Measures:
    """What the principal components of `prior` leave over, and the distance along them."""
    z = prior.scores(modes)
    left, whole = (modes - prior.modes(z)).norm(dim=-1), (modes - prior.mean).norm(dim=-1)
    z = z * (prior.deviations > _ROUNDING)
    distance = z.norm(dim=-1) / max(1, z.shape[-1]) ** 0.5
    pattern = left / (whole + 0.1 * prior.deviations.norm() + _FLAT)
    return {"pattern": pattern.amax(1, keepdim=True), "distance": distance.amax(1, keepdim=True)}


def false_alarm_chance(measures: int) -> float:
    """The chance to allow each of so many measures, so that more inputs give no more alarms."""
    return min(_CHANCE_OF_ONE, _CHANCE_OF_ALL / max(1, measures))


def limits(kind: str, training: Tensor, chance: float) -> Tensor:
    """The values that a usual sample exceeds with this `chance`, for each measure of a kind.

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


def short_of_zero(limits: Tensor, training: Tensor, scaling: Scaling, chance: float) -> Tensor:
    """The "range" limits of a scalar, which end short of zero if it kept clear of zero.

    A margin that is only added would reach past zero, and pass a value in too large a unit. They
    end at a share f of the least of n values. One that is uniform from zero is below that with
    probability f / n, and since few scalars are, that may be several times `chance`.
    """
    extremes, share = training.amax(0), min(0.1, 5 * chance * len(training))
    zero = scaling.encode(torch.zeros(len(scaling.shift), dtype=torch.float64))
    zero = torch.cat([zero, -zero])
    gap, far = zero - extremes, zero + extremes.roll(len(scaling.shift))
    clear = (gap > 0) & (gap > _CLEAR * far)
    return torch.where(clear, limits.minimum(zero - share * gap), limits)


def _moments(mean: Tensor, deviation: Tensor) -> Measures:
    size = (deviation + _FLAT).log()
    return {"mean": torch.cat([mean, -mean], 1), "variation": torch.cat([size, -size], 1)}
