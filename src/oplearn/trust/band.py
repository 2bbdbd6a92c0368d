"""Error bars: a width that follows the local error, times a factor that calibration finds."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from oplearn.data.dataset import Packed
from oplearn.data.field import Field
from oplearn.data.points import WEIGHTS
from oplearn.data.schema import Schema
from oplearn.operators.interpolation import regrid

Array = NDArray[np.float64]

_INPUTS = 6  # components that the width looks at
_BLUR = 1.5  # cells


@dataclass(frozen=True)
class Width:
    """half-width = size · exp(slopes · φ), where φ are the clues and their squares, held in `ends`.

    Attributes:
        size: For each component, in physical units.
        usual: (*grid, components): the usual error at each node over that of all. One node stands
            for scattered points.
        ends: (2, clues): the range of each clue when the slopes were fitted.
    """

    size: Array
    usual: Array
    ends: Array
    slopes: Array

    def __call__(self, clues: Array) -> Array:
        return self.size * np.exp(terms(clues, self.ends) @ self.slopes)


@dataclass(frozen=True)
class Band:
    """For each output by itself, it holds `coverage` of the samples whole, or of their points."""

    coverage: float
    pointwise: bool
    samples: int
    widths: dict[str, Width]

    @property
    def promise(self) -> str:
        held = "{} of the points of" if self.pointwise else "the whole field in {} of"
        return (
            f"The band holds {held.format(f'{100 * self.coverage:.6g}%')} new samples, if they are "
            f"like the {self.samples} that calibrated it."
        )

    def half_widths(self, schema: Schema, given: Packed, predicted: Packed) -> Packed:
        """In physical units, from scaled inputs and predictions, on the grids of the latter."""
        found = {}
        for name, width in self.widths.items():
            field = schema.outputs[name]
            half = width(clues(schema, name, given, predicted, width.usual[None]))
            # Logarithms, so that interpolation keeps it positive.
            logarithms = _on(field, np.log(half + np.finfo(float).tiny), predicted[name].shape)
            found[name] = np.exp(logarithms)
        return found

    def to_json(self) -> dict[str, Any]:
        return {"coverage": self.coverage, "pointwise": self.pointwise, "samples": self.samples}

    def to_tensors(self) -> dict[str, Any]:
        parts = {name: vars(width).items() for name, width in self.widths.items()}
        return {name: {key: torch.tensor(array) for key, array in parts[name]} for name in parts}

    @classmethod
    def from_stored(cls, header: dict[str, Any], tensors: dict[str, Any]) -> Self:
        widths = {k: Width(**{key: t.numpy() for key, t in v.items()}) for k, v in tensors.items()}
        return cls(**header, widths=widths)


def clues(schema: Schema, name: str, given: Packed, outputs: Packed, usual: Array) -> Array:
    """What may tell of the error at each node: (samples, *grid of `usual`, components, clues)."""
    field = schema.outputs[name]
    predicted = _on(field, outputs[name], usual.shape)
    size = np.abs(predicted).mean(tuple(range(1, predicted.ndim - 1)), keepdims=True)
    found = [np.log(usual), predicted, *_roughness(field, predicted)]
    found += [] if field.scattered else [np.log(size + 0.01)]
    inputs = []
    for other, known in schema.given.items():
        if not known.axes:
            inputs.append(given[other].reshape(len(predicted), *[1] * len(field.axes), -1))
        elif known.axes == field.axes and not field.frames and other != WEIGHTS:
            inputs.append(_on(field, given[other], predicted.shape))
    for values in [v[..., c : c + 1] for v in inputs for c in range(v.shape[-1])][:_INPUTS]:
        found += [values, *_roughness(field, values)[:2]]
    return np.stack(np.broadcast_arrays(*found), -1)


def terms(clues: Array, ends: Array) -> Array:
    spans = ends[1] - ends[0]
    t = ((2 * clues - ends[0] - ends[1]) / np.where(spans > 0, spans, np.inf)).clip(-1, 1)
    return np.concatenate([t, t * t], -1)


def blurred(field: Field, values: Array) -> Array:
    modes = ["wrap" if axis.periodic else "nearest" for axis in field.frame.axes]
    if field.scattered or not modes:
        return values
    return ndimage.gaussian_filter(values, _BLUR, mode=modes, axes=range(1, 1 + len(modes)))


def _roughness(field: Field, values: Array) -> list[Array]:
    """The logarithms of the slope, of its local mean, and of the local curvature."""
    axes = range(1, 1 + len(field.frame.axes))
    if field.scattered or not axes or values.shape[1] == 1:
        return []
    slopes = [np.gradient(values, axis=axis) for axis in axes]
    slope = np.linalg.norm(slopes, axis=0)
    bend = np.abs(sum(np.gradient(one, axis=axis) for one, axis in zip(slopes, axes, strict=True)))
    return [np.log(one + 1e-3) for one in (slope, blurred(field, slope), blurred(field, bend))]


def _on(field: Field, values: Array, shape: tuple[int, ...]) -> Array:
    """`values` on the grid of packed `shape`."""
    if field.scattered:
        return values
    return regrid(torch.from_numpy(values), field.axes, shape[-1 - len(field.axes) : -1]).numpy()
