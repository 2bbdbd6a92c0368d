"""The tables from which `layer.h` knows where a stencil's taps lie."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oplearn.nn.stencil import Stencil, parabola_weights


def tables_of(stencil: Stencil, grid: tuple[int, ...]) -> dict[str, Any]:
    """Return the fields of a layer's call that describe the stencil on this grid."""
    periodic = tuple(basis.periodic for basis in stencil.bases)
    if stencil.is_compact(grid):
        table = _neighbours(grid[:-1], periodic[:-1])
        tables = {"neighbours": table, "periodic": periodic[-1]}
    else:
        axes = tuple(zip(grid, stencil.reaches(grid), periodic, strict=True))
        tables = _far_tables(axes, stencil.fade, stencil.weight.dtype)
    return tables | {"sample_rows": int(np.prod(grid[:-1])), "tap_rows": 3 ** len(grid[:-1])}


def taps_of(stencil: Stencil, grid: tuple[int, ...]) -> Callable[[], Tensor]:
    """Return the function that gives the taps which go with those tables."""
    return partial(stencil.taps, grid) if stencil.is_compact(grid) else lambda: stencil.weight


@lru_cache(maxsize=16)
def _neighbours(grid: tuple[int, ...], periodic: tuple[bool, ...]) -> Tensor:
    """Return the number of each row's neighbours as (rows, 3^axes), or −1 beyond the edge."""
    numbers = np.arange(np.prod(grid, dtype=int), dtype=np.int32).reshape(grid)
    for axis, wraps in enumerate(periodic):
        before, after = numbers.take([-1], axis), numbers.take([0], axis)
        if not wraps:
            before = after = np.full_like(before, -1)
        numbers = np.concatenate([before, numbers, after], axis)
    windows = product(*([slice(start, start + count) for start in range(3)] for count in grid))
    return torch.from_numpy(np.stack([numbers[window].ravel() for window in windows], 1))


@lru_cache(maxsize=16)
def _far_tables(
    axes: tuple[tuple[int, float, bool], ...], fade: bool, dtype: torch.dtype
) -> dict[str, Any]:
    *others, (nodes, node_factors) = (_sources(*axis, fade) for axis in axes)
    rows, row_factors = np.zeros((1, 1, 1), int), np.ones((1, 1, 1))
    for sources, factors in others:
        rows = np.kron(rows * len(sources), np.ones_like(sources)) + np.tile(sources, rows.shape)
        row_factors = np.kron(row_factors, factors)
    return {
        "far_rows": torch.from_numpy(rows).int().contiguous(),
        "far_nodes": torch.from_numpy(nodes).int().contiguous(),
        "row_factors": torch.from_numpy(row_factors).to(dtype).contiguous(),
        "node_factors": torch.from_numpy(node_factors).to(dtype).contiguous(),
    }


def _sources(count: int, reach: float, periodic: bool, fade: bool) -> tuple[NDArray[Any], ...]:
    """Return the three nodes, and their factors, that give each tap of each node along an axis."""
    weights = parabola_weights(reach)
    radius = len(weights) // 2
    offsets = np.array([[1 - radius], [0], [radius - 1]]) + np.arange(-1, 2)
    sources = np.arange(count)[:, None, None] + offsets
    inside = sources % count if periodic else sources.clip(0, count - 1)
    beyond = np.zeros_like(sources) if periodic else np.abs(sources - inside)
    shares = (1 - beyond / reach).clip(0) if fade else beyond == 0
    return inside, weights[offsets + radius, np.arange(3)[:, None]] * shares
