"""Checks of the sizes that networks are built with and called on."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from oplearn.base.errors import OplearnError


def per_axis(name: str, value: object, dimensions: int) -> tuple[Any, ...]:
    """Return one value for each axis, given one for all or one for each."""
    if isinstance(value, str) or not isinstance(value, Sequence):
        return (value,) * dimensions
    if len(value) != dimensions:
        raise OplearnError(f"{name}={value!r} should have one value for each of {dimensions} axes.")
    return tuple(value)


def check_grid_input(network: str, values: Tensor, channels: int, dimensions: int) -> None:
    if values.ndim != dimensions + 2 or values.shape[1] != channels:
        raise OplearnError(
            f"This {network} takes (batch, {channels}, *grid) with {dimensions} grid axes, "
            f"not {tuple(values.shape)}."
        )
