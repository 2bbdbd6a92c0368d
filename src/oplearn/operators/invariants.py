"""The invariants of tensors whose components are xx, yy, zz, xy, yz and xz, or nine by rows."""

import torch
from torch import Tensor

_EDGE = 1e-12  # keeps the slopes finite where two principal values are equal, or all three


def von_mises(tensor: Tensor) -> Tensor:
    """Return von Mises's equivalent stress, as one component."""
    return (3 * _second_invariant(*_deviator(tensor))).sqrt()


def principal_values(tensor: Tensor) -> Tensor:
    """Return the three eigenvalues, the greatest first, by a formula that can be exported."""
    normal, shear = _deviator(tensor)
    radius = (_second_invariant(normal, shear) / 3).sqrt()
    (xx, yy, zz), (xy, yz, xz) = (normal / radius).split(1, -1), (shear / radius).split(1, -1)
    determinant = xx * yy * zz + 2 * xy * yz * xz - xx * yz**2 - yy * xz**2 - zz * xy**2
    angle = (determinant / 2).clamp(_EDGE - 1, 1 - _EDGE).acos() / 3
    turns = tensor.new_tensor([0, -2 * torch.pi / 3, 2 * torch.pi / 3])
    return _symmetric(tensor)[..., :3].mean(-1, keepdim=True) + 2 * radius * (angle + turns).cos()


def _symmetric(tensor: Tensor) -> Tensor:
    if tensor.shape[-1] == 6:
        return tensor
    return (tensor[..., [0, 4, 8, 1, 5, 2]] + tensor[..., [0, 4, 8, 3, 7, 6]]) / 2


def _deviator(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """Return the normal and the shear components of the part without a trace."""
    normal, shear = _symmetric(tensor).split(3, -1)
    return normal - normal.mean(-1, keepdim=True), shear


def _second_invariant(normal: Tensor, shear: Tensor) -> Tensor:
    return (normal**2 / 2 + shear**2).sum(-1, keepdim=True).clamp(min=torch.finfo(shear.dtype).tiny)
