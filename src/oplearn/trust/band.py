"""Error bars: a width that follows the local error, times a factor that calibration finds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oplearn.data.batch import filled
from oplearn.data.field import WEIGHTS, Field
from oplearn.data.schema import Schema
from oplearn.data.transfer import Packed
from oplearn.operators.interpolation import regrid

Array = NDArray[np.float64]
Tensors = dict[str, Tensor]
Fill = Callable[[str, Tensor], Tensor]

_INPUTS = 6  # components that the width looks at
_BLUR, _REACH = 1.5, 6  # cells


@dataclass(frozen=True)
class Width:
    """The half-width of one output's band, as a function of clues to the local error.

    half-width = size · exp(slopes · φ), where φ are the clues and their squares, held in `ends`.

    Attributes:
        size: The size for each component, in physical units.
        usual: (*shape, components): the usual error at each node over that of all. One point or
            one frame stands for all where those differ by run.
        ends: (2, clues): the range of each clue when the slopes were fitted.
    """

    size: Array
    usual: Array
    ends: Array
    slopes: Array

    def __call__(self, clues: Tensor) -> Tensor:
        size, ends, slopes = map(clues.new_tensor, (self.size, self.ends, self.slopes))
        return size * (terms(clues, ends) @ slopes).exp()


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
        """Return why the band promises nothing for these outputs, or "" if it holds for them."""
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
        """Return the band's half-widths in physical units, from scaled inputs and predictions."""
        halves = self.traceable(schema, _tensors(given), _tensors(predicted), _filled)
        return {name: values.numpy() for name, values in halves.items()}

    def traceable(self, schema: Schema, given: Tensors, predicted: Tensors, fill: Fill) -> Tensors:
        """Return `half_widths` for float64 tensors. `fill` gives inactive nodes their values."""
        return {
            name: width(_clues(schema, name, given, predicted, width.usual[None], fill))
            for name, width in self.widths.items()
        }


def clues(schema: Schema, name: str, given: Packed, outputs: Packed, usual: Array) -> Array:
    """Return what may tell of the error at each node: (samples, *shape, components, clues)."""
    return _clues(schema, name, _tensors(given), _tensors(outputs), usual, _filled).numpy()


def terms(clues: Tensor, ends: Tensor) -> Tensor:
    spans = ends[1] - ends[0]
    t = ((2 * clues - ends[0] - ends[1]) / spans.where(spans > 0, torch.inf)).clamp(-1, 1)
    return torch.cat([t, t * t], -1)


def blurred(field: Field, values: Tensor) -> Tensor:
    """Return the values under a Gaussian filter along each axis of a grid."""
    offsets = np.arange(-_REACH, _REACH + 1)
    shares = np.exp(-((offsets / _BLUR) ** 2) / 2)
    for dim, axis in enumerate(field.axes, 1):
        count, total = values.shape[dim], torch.zeros_like(values)
        for offset, share in zip(offsets, (shares / shares.sum()).tolist(), strict=True):
            nodes = np.arange(count).take(
                offset + np.arange(count), mode="wrap" if axis.periodic else "clip"
            )
            total = total + share * values.index_select(dim, torch.from_numpy(nodes))
        values = total
    return values


def _clues(
    schema: Schema, name: str, given: Tensors, outputs: Tensors, usual_error: Array, fill: Fill
) -> Tensor:
    field, predicted = schema.outputs[name], fill(name, outputs[name])
    features = [predicted.new_tensor(np.log(usual_error)), predicted, *_roughness(field, predicted)]
    if name in schema.off_mesh:
        active, sizes = outputs[name] == outputs[name], outputs[name].abs()
        sizes, counts = sizes.where(active, 0.0), active.to(sizes.dtype)
        for dim in range(1, predicted.ndim - 1):
            sizes, counts = sizes.sum(dim, keepdim=True), counts.sum(dim, keepdim=True)
        features.append((sizes / counts.clamp(min=1) + 0.01).log())
    inputs = []
    for other, known in schema.given.items():
        places = [(one.space.labels, one.axes, one.part) for one in (known, field)]
        if not known.shape:
            inputs.append(given[other].reshape(-1, *[1] * len(field.shape), known.components))
        elif places[0] == places[1] and not (field.frames or known.frames or known.kind == WEIGHTS):
            inputs.append(regrid(fill(other, given[other]), field.axes, predicted.shape[1:]))
    for values in [v[..., c : c + 1] for v in inputs for c in range(v.shape[-1])][:_INPUTS]:
        features += [values, *_roughness(field, values)[:2]]
    return torch.stack(torch.broadcast_tensors(*features), -1)


def _roughness(field: Field, values: Tensor) -> list[Tensor]:
    """Return the logarithms of the slope, of its local mean, and of the local curvature."""
    dims = range(1, 1 + len(field.axes))
    if not dims or values.shape[1] == 1:
        return []
    slopes = [_differences(values, dim) for dim in dims]
    slope = torch.stack(slopes).square().sum(0).sqrt()
    bend = torch.stack(list(map(_differences, slopes, dims))).sum(0).abs()
    return [(one + 1e-3).log() for one in (slope, blurred(field, slope), blurred(field, bend))]


def _differences(values: Tensor, dim: int) -> Tensor:
    """Return central differences, and one-sided ones at the ends."""
    nodes = torch.arange(values.shape[dim])
    after, before = (nodes + 1).clamp(max=len(nodes) - 1), (nodes - 1).clamp(min=0)
    steps = (after - before).view(-1, *[1] * (values.ndim - dim - 1))
    return (values.index_select(dim, after) - values.index_select(dim, before)) / steps


def _tensors(arrays: Packed) -> Tensors:
    return {name: torch.from_numpy(values) for name, values in arrays.items()}


def _filled(name: str, values: Tensor) -> Tensor:
    return torch.from_numpy(filled(values.numpy()))
