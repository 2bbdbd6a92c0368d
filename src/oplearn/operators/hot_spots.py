"""The peak of a field, and how it is raised to a height that another model has given."""

import torch
from torch import Tensor

from oplearn.data.field import TENSOR, VECTOR, Field
from oplearn.operators.invariants import von_mises

_SHARPNESS = 2  # A node at half the height of the peak gets a quarter of its correction.


def peaks_of(field: Field, packed: Tensor) -> Tensor:
    """Return each sample's largest absolute value, length of a vector, or von Mises value."""
    return _sizes(field, packed).flatten(1).amax(1)


def raised(field: Field, packed: Tensor, least: Tensor) -> Tensor:
    """Return the samples with their hot spots raised, so that their peaks reach `least`."""
    sizes = _sizes(field, packed)
    axes, tiny = tuple(range(1, sizes.ndim)), torch.finfo(sizes.dtype).tiny
    low, high = sizes.amin(axes, keepdim=True), sizes.amax(axes, keepdim=True)
    lacking = (least.reshape(high.shape) - high).clamp(min=0) / high.clamp(min=tiny)
    heights = (sizes - low) / (high - low).clamp(min=tiny)
    return packed + packed.nan_to_num() * lacking * heights**_SHARPNESS


def _sizes(field: Field, packed: Tensor) -> Tensor:
    """Return the size of each value, which is zero at an inactive node."""
    packed = packed.nan_to_num()
    if field.kind == TENSOR:
        return von_mises(field.as_tensor(packed))
    return packed.norm(dim=-1, keepdim=True) if field.kind == VECTOR else packed.abs()
