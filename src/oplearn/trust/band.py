"""Error bars: a width that follows the local error, times a factor that calibration finds."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from oplearn.data.batch import filled
from oplearn.data.field import WEIGHTS, Field
from oplearn.data.schema import Schema
from oplearn.data.transfer import Packed
from oplearn.operators.interpolation import regrid

Array = NDArray[np.float64]

_INPUTS = 6  # components that the width looks at
_BLUR = 1.5  # cells


@dataclass(frozen=True)
class Width:
    """half-width = size · exp(slopes · φ), where φ are the clues and their squares, held in `ends`.

    Attributes:
        size: For each component, in physical units.
        usual: (*shape, components): the usual error at each node over that of all. One point or
            one frame stands for all where those differ by run.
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
    """A prediction interval for each output, which holds `coverage` of the samples or points.

    `steps` is the length of the rollouts that calibrated it, and 1 for any other model.
    """

    coverage: float
    pointwise: bool
    samples: int
    widths: dict[str, Width]
    steps: int = 1

    @property
    def promise(self) -> str:
        held = "{} of the points of" if self.pointwise else "the whole field in {} of"
        return (
            f"The band holds {held.format(f'{100 * self.coverage:.6g}%')} new samples, if they are "
            f"like the {self.samples} that calibrated it."
        )

    def uncalibrated(self, fields: Mapping[str, Field]) -> str:
        """Why the band promises nothing for these outputs. Empty if it holds for them."""
        for name, width in self.widths.items():
            field, shape = fields[name], width.usual.shape[:-1]
            if field.frames and field.frames.stepped and field.frames.count != self.steps:
                return (
                    f"it was calibrated on rollouts of {self.steps} steps, not {field.frames.count}"
                )
            if any(
                ours not in (1, theirs) for ours, theirs in zip(shape, field.shape, strict=True)
            ):
                calibrated = field.with_shape(shape).describe()
                return f"that of {name!r} was calibrated on {calibrated}, not on {field.describe()}"
        return ""

    def half_widths(self, schema: Schema, given: Packed, predicted: Packed) -> Packed:
        """In physical units, from scaled inputs and predictions."""
        return {
            name: width(clues(schema, name, given, predicted, width.usual[None]))
            for name, width in self.widths.items()
        }


def clues(schema: Schema, name: str, given: Packed, outputs: Packed, usual: Array) -> Array:
    """What may tell of the error at each node: (samples, *shape, components, clues)."""
    field, nodes = schema.outputs[name], tuple(range(1, outputs[name].ndim - 1))
    counts = (~np.isnan(outputs[name])).sum(nodes, keepdims=True).clip(1)
    size = np.nansum(np.abs(outputs[name]), nodes, keepdims=True) / counts
    predicted = filled(outputs[name])
    found = [np.log(usual), predicted, *_roughness(field, predicted)]
    found += [] if field.on_points else [np.log(size + 0.01)]
    inputs = []
    for other, known in schema.given.items():
        alike = (known.space.labels, known.axes, known.part) == (
            field.space.labels,
            field.axes,
            field.part,
        )
        if not known.shape:
            inputs.append(given[other].reshape(len(predicted), *[1] * len(field.shape), -1))
        elif alike and not (field.frames or known.frames or known.kind == WEIGHTS):
            tensor = torch.from_numpy(filled(given[other]))
            inputs.append(regrid(tensor, field.axes, predicted.shape[1:]).numpy())
    for values in [v[..., c : c + 1] for v in inputs for c in range(v.shape[-1])][:_INPUTS]:
        found += [values, *_roughness(field, values)[:2]]
    return np.stack(np.broadcast_arrays(*found), -1)


def terms(clues: Array, ends: Array) -> Array:
    spans = ends[1] - ends[0]
    t = ((2 * clues - ends[0] - ends[1]) / np.where(spans > 0, spans, np.inf)).clip(-1, 1)
    return np.concatenate([t, t * t], -1)


def blurred(field: Field, values: Array) -> Array:
    modes = ["wrap" if axis.periodic else "nearest" for axis in field.axes]
    if not modes:
        return values
    return ndimage.gaussian_filter(values, _BLUR, mode=modes, axes=range(1, 1 + len(modes)))


def _roughness(field: Field, values: Array) -> list[Array]:
    """The logarithms of the slope, of its local mean, and of the local curvature."""
    axes = range(1, 1 + len(field.axes))
    if not axes or values.shape[1] == 1:
        return []
    slopes = [np.gradient(values, axis=axis) for axis in axes]
    slope = np.linalg.norm(slopes, axis=0)
    bend = np.abs(sum(np.gradient(one, axis=axis) for one, axis in zip(slopes, axes, strict=True)))
    return [np.log(one + 1e-3) for one in (slope, blurred(field, slope), blurred(field, bend))]
