"""From physical units to numbers of order one, and back."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oplearn.base.errors import OplearnError, lookup, unknown
from oplearn.data.compare import is_round_off
from oplearn.data.dataset import Dataset, blocks
from oplearn.data.field import NORMALS, POSITIONS, VECTOR
from oplearn.data.symmetry import negated
from oplearn.nn.tables import constant

KINDS = ("affine", "log")
DECADES = (2, 16)  # a span that calls for logarithms. Beyond it, a field merely decays to zero.
_ROUNDING = 4 * np.finfo(float).eps


@dataclass(frozen=True)
class Scaling:
    """The map between a field's physical values and numbers of order one.

    scaled = (v − shift) / scale for each component, where v is the value or its logarithm.

    A component that was constant in training has scale 0: as an input it is 0, and as an output
    that constant.
    """

    kind: str
    shift: list[float]
    scale: list[float]

    def encode(self, values: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """Scale physical float64 values. Subtracting first keeps the digits of 101325 ± 1."""
        shift, divisor = constant(self.shift, values), [size or inf for size in self.scale]
        values = values.log() if self.kind == "log" else values
        return ((values - shift) / constant(divisor, values)).to(dtype)

    @np.errstate(all="ignore")
    def encode_array(self, values: NDArray[np.float64]) -> NDArray[np.float32]:
        """Return the values scaled as by `encode`, but without PyTorch.

        Its calls cost more than the work on a small array.
        """
        values = np.log(values) if self.kind == "log" else values
        return ((values - self.shift) / [size or inf for size in self.scale]).astype(
            np.float32, "C"
        )

    def decode(self, scaled: Tensor) -> Tensor:
        values = scaled.double()
        values = values * constant(self.scale, values) + constant(self.shift, values)
        return values.exp() if self.kind == "log" else values

    def with_one_scale(self) -> "Scaling":
        """Return this scaling with the largest scale for every component that varies."""
        return replace(self, scale=[max(self.scale) if size else 0.0 for size in self.scale])

    def departs(self, values: NDArray[np.float64]) -> bool:
        """Tell whether a component that was constant in training has another value here."""
        if all(self.scale):
            return False
        constant = np.equal(self.scale, 0)
        trained = np.exp(self.shift) if self.kind == "log" else np.array(self.shift)
        given = values[..., constant]
        return not (np.isclose(given, trained[constant], rtol=1e-6, atol=0) | np.isnan(given)).all()


def encode(
    block: Mapping[str, NDArray[np.float64]], scalings: Mapping[str, Scaling]
) -> dict[str, Tensor]:
    return {k: scalings[k].encode(torch.from_numpy(values.copy())) for k, values in block.items()}


def fit_scalings(data: Dataset, kinds: Mapping[str, str]) -> dict[str, Scaling]:
    """Return each field's scaling, from two passes over `data`. `kinds` are those asked for.

    Weights keep their zero, and so does a field that a symmetry negates or turns.
    """
    for name, kind in kinds.items():
        lookup("field", name, data.fields, "the data set, but `scaling` names it")
        if kind not in KINDS:
            raise unknown("scaling", kind, KINDS)
    turned = {k for k, field in data.fields.items() if field.kind == VECTOR and data.symmetries}
    odd = negated(data.symmetries) | turned
    geometry = {name: field for name, field in data.fields.items() if field.is_geometry}
    measured = {name for name, field in geometry.items() if field.is_measured}
    kinds = dict.fromkeys(geometry, "affine") | dict(kinds) | dict.fromkeys(measured, "affine")
    odd |= measured
    low, high = ranges(data)
    candidates = {}
    for name in data.fields:
        positive = low[name].min() > 0 and name not in odd
        if kinds.get(name) == "log" and not positive:
            raise OplearnError(f"Field {name!r} is not always positive, so it has no log scaling.")
        ends = np.stack([low[name], high[name]])
        spans = positive and DECADES[0] <= np.ptp(np.log10(ends), axis=0).max() <= DECADES[1]
        for kind in [kinds[name]] if name in kinds else KINDS if spans else ["affine"]:
            candidates[name, kind] = _Moments(np.log(ends) if kind == "log" else ends)
    for block in blocks(data):
        for (name, kind), moments in candidates.items():
            counted = block.weights(name)[..., 0] > 0
            values = block[name] if counted.all() else block[name][counted]
            moments.add(np.log(values) if kind == "log" else values)

    scalings = {}
    for name in data.fields:
        # Uniform values in (0, 1) span decades too, but their logarithms are the more lopsided.
        skews = {k: m.skew() - 0.2 * (k == "log") for (n, k), m in candidates.items() if n == name}
        kind = min(skews, key=skews.__getitem__)
        shift, scale = candidates[name, kind].mean_and_deviation()
        if data.fields[name].space.shape:
            # An output's round-off is not learned, and an input's is not magnified.
            noise = is_round_off(low[name], high[name])
            scale = np.where(noise, 0 if name in data.outputs else scale.max(), scale)
        if name in odd:
            shift, scale = 0 * shift, np.hypot(shift, scale)
        if name in turned:  # its components change places
            scale = np.full_like(scale, np.hypot.reduce(scale) / len(scale) ** 0.5)
        scalings[name] = Scaling(kind, shift.tolist(), scale.tolist())
    for name, field in geometry.items():  # A network sees all parts in one frame.
        if field.kind == NORMALS:
            scalings[name] = Scaling("affine", [0.0] * field.components, [1.0] * field.components)
        elif field.kind == POSITIONS:
            whole = scalings[POSITIONS]
            sizes = [size or max(whole.scale) for size in whole.scale]
            scalings[name] = replace(whole, scale=sizes) if field.part else whole
    return scalings


def ranges(data: Dataset) -> tuple[dict[str, NDArray[np.float64]], ...]:
    """Return the least and the greatest value of each component."""
    low = {name: np.full(field.components, np.inf) for name, field in data.fields.items()}
    high = {name: -values for name, values in low.items()}
    for block in blocks(data):
        for name, values in block.items():
            rows = values.reshape(-1, values.shape[-1])
            low[name] = np.fmin(low[name], np.fmin.reduce(rows))
            high[name] = np.fmax(high[name], np.fmax.reduce(rows))
    return low, high


class _Moments:
    """Sums of powers of values mapped to [−1, 1], where they neither cancel nor overflow."""

    def __init__(self, ends: NDArray[np.float64]) -> None:
        self.middle, radius = ends[0] / 2 + ends[1] / 2, ends[1] / 2 - ends[0] / 2
        self.radius = np.where(radius > _ROUNDING * np.abs(self.middle), radius, 0)
        self.sums = np.zeros((4, len(radius)))

    def add(self, values: NDArray[np.float64]) -> None:
        t = values.reshape(-1, len(self.radius)) - self.middle
        t /= np.where(self.radius, self.radius, np.inf)
        square = t * t
        self.sums[0] += len(t)
        self.sums[1:] += t.sum(0), square.sum(0), (square * t).sum(0)

    def mean_and_deviation(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        mean, square, _ = self.sums[1:] / self.sums[0]
        return self.middle + self.radius * mean, self.radius * np.sqrt((square - mean**2).clip(0))

    def skew(self) -> float:
        mean, square, cube = (self.sums[1:] / self.sums[0])[:, self.radius > 0]
        variance = (square - mean**2).clip(_ROUNDING)
        skews = (cube - 3 * mean * square + 2 * mean**3) / variance**1.5
        return float(np.abs(skews).max(initial=0))
