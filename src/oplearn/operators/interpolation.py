"""Differentiable, piecewise cubic interpolation of packed fields."""

from collections.abc import Sequence
from math import prod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oplearn.data.axis import Axis
from oplearn.nn.basis import along
from oplearn.nn.tables import table

_VALUES_AT_ONCE = 2**22


def regrid(
    values: Tensor, axes: Sequence[Axis], shape: Sequence[int], onto: Sequence[Axis] | None = None
) -> Tensor:
    """Interpolate packed values to `shape` nodes along their `axes`, and return them.

    The new nodes are placed as on those axes, or as on `onto`.
    """
    for index, (axis, count, target) in enumerate(zip(axes, shape, onto or axes, strict=False), 1):
        if (values.shape[index], axis.nodes, axis.places) != (count, target.nodes, target.places):
            matrix = _matrix(axis, values.shape[index], target, count, values.device)
            values = along(matrix.to(values.dtype), values, index)
    return values


def at_points(
    values: Tensor, axes: Sequence[Axis], points: NDArray[np.float64], order: int = 4
) -> Tensor:
    """Interpolate to (batch, points, …, components), at (points, axes) on the unit box."""
    size = max(1, _VALUES_AT_ONCE // (prod(values.shape) // values.shape[1] + values.shape[1]))
    pieces = []
    for start in range(0, len(points), size):
        columns = zip(axes, values.shape[1:], points[start : start + size].T, strict=False)
        first, *rest = (
            torch.tensor(axis.interpolation(count, column, order)).to(values)
            for axis, count, column in columns
        )
        piece = along(first, values, 1)
        for matrix in rest:
            piece = torch.einsum("pn,bpn...->bp...", matrix, piece)
        pieces.append(piece)
    return torch.cat(pieces, 1)


def at_points_beside_mask(
    values: Tensor, axes: Sequence[Axis], points: NDArray[np.float64]
) -> Tensor:
    """Interpolate as `at_points` does, but linearly next to a mask, and to NaN within it."""
    gaps = values.isnan().to(values.dtype)
    known = values.where(gaps == 0, 0.0)
    active = 1 - at_points(gaps, axes, points, 2)
    linear = at_points(known, axes, points, 2) / active.clamp(min=0.1)
    # Unequal marks, so that the cubic's weights of two inactive nodes cannot cancel.
    marks = gaps * torch.arange(2, 2 + gaps[0].numel()).to(gaps).sin().add(2).view(gaps.shape[1:])
    clear = at_points(marks, axes, points).abs() < 1e-6
    return at_points(known, axes, points).where(clear, linear).where(active > 0.499, torch.nan)


@table
def _matrix(axis: Axis, source: int, onto: Axis, target: int, device: torch.device) -> Tensor:
    return torch.tensor(axis.interpolation(source, onto.positions(target))).to(device)
