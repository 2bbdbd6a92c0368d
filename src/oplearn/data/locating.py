"""Finds the cell of a mesh that holds a position, for linear interpolation there."""

from itertools import permutations

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import Delaunay, KDTree, QhullError

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers

Corners = NDArray[np.int64]

# How far outside a cell a position may lie, as a share of the cell: a boundary is often curved.
_OUTSIDE = 0.1
_CANDIDATES = (8, 64, 512)  # the nearest cells that are tried, in turn


def barycentric(points: Numbers, simplices: Corners, targets: Numbers) -> tuple[Corners, Numbers]:
    """Return the corners of each target's simplex, and their weights: NaN if it lies in none."""
    corners = points[simplices] - points[0]  # which keeps the digits of UTM coordinates
    targets, tree = targets - points[0], KDTree(corners.mean(1))
    chosen = np.zeros(len(targets), np.int64)
    weights, gaps = np.zeros((len(targets), simplices.shape[1])), np.full(len(targets), np.inf)
    for count in _CANDIDATES:
        lost = np.flatnonzero(gaps > 1e-9)
        for rows in np.array_split(lost, 1 + len(lost) * count // 2**18) if len(lost) else ():
            near = tree.query(targets[rows], range(1, 1 + min(count, len(simplices))))[1]
            shares, outside = _shares(corners[near], targets[rows, None])
            best = np.arange(len(rows)), outside.argmin(1)
            chosen[rows], weights[rows], gaps[rows] = near[best], shares[best], outside[best]
    weights[gaps > _OUTSIDE] = np.nan
    return simplices[chosen], weights


def lattice_simplices(shape: tuple[int, ...]) -> Corners:
    """Return the cells of a structured grid, each divided into triangles or tetrahedra."""
    numbers = np.arange(np.prod(shape)).reshape(shape)
    firsts = numbers[(slice(-1),) * len(shape)].reshape(-1, 1)
    strides = np.array(numbers.strides) // numbers.itemsize
    paths = (np.cumsum([0, *strides[list(order)]]) for order in permutations(range(len(shape))))
    return np.concatenate([firsts + path for path in paths])


def triangulation(points: Numbers) -> Corners:
    """Return simplices that fill the hull of a cloud which has no cells of its own."""
    try:
        return Delaunay(points - points[0]).simplices.astype(np.int64)
    except QhullError as error:
        raise OplearnError("at= needs the cells of these points, which fill no area.") from error


def _shares(corners: Numbers, targets: Numbers) -> tuple[Numbers, Numbers]:
    """Return the barycentric weights of the targets, and how far outside each simplex they lie."""
    edges, offsets = corners[..., 1:, :] - corners[..., :1, :], targets - corners[..., 0, :]
    along = (offsets[..., None, :] @ np.linalg.pinv(edges))[..., 0, :]
    shares = np.concatenate([1 - along.sum(-1, keepdims=True), along], -1)
    # On a surface in space, the distance from the cell's plane counts too.
    height = np.linalg.norm(offsets - (along[..., None, :] @ edges)[..., 0, :], axis=-1)
    size = np.linalg.norm(edges, axis=-1).max(-1) + np.finfo(float).tiny
    return shares, np.maximum(-shares.min(-1), height / size)
