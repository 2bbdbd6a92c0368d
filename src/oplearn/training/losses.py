"""Losses on packed fields (batch, *grid, components). Each returns one value for each sample."""

import torch
from torch import Tensor


def norms(values: Tensor) -> Tensor:
    """Return the root mean square of each sample."""
    return torch.linalg.vector_norm(values.flatten(1), dim=1) / values[0].numel() ** 0.5


def relative(error: Tensor, truth: Tensor, floor: Tensor | float) -> Tensor:
    """Return ‖error‖ / ‖truth‖ for each sample, where no truth counts as smaller than `floor`."""
    return norms(error) / norms(truth).clamp(min=floor)


def of_differences(
    error: Tensor, truth: Tensor, floor: float, weights: Tensor | None = None
) -> Tensor:
    """Return the relative error of the finite differences, summed over the grid's axes.

    With `weights`, only differences between two nodes that have weight count.
    """
    total = error.new_zeros(len(error))
    for axis in (axis for axis in range(1, error.ndim - 1) if error.shape[axis] > 1):
        # A field that is flat along this axis gives no scale, so that of a gentle slope stands in.
        least = floor / error.shape[axis]
        changes = error.diff(dim=axis), truth.diff(dim=axis)
        if weights is not None:
            both = (weights > 0).unfold(axis, 2, 1).all(-1)
            changes = changes[0] * both, changes[1] * both
        total = total + relative(*changes, least)
    return total
