"""Morphs one shape onto others by their boundaries, with non-rigid iterative closest points.

It works on float64 tensors, and is differentiable in the shape that it morphs onto.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from oplearn.data.skins import Surface

SAMPLES = {2: 1024, 3: 1536}  # on a surface, by the dimensions of its space

# Lengths are shares of the reference's smallest boundary. These were chosen on validation runs.
_CENTRES = 128  # of the basis functions
_REACH = 0.6  # of a basis function
_NORMALS = 0.3  # the distance that counts as much as normals which differ by one
_SLIDING = 1e-3  # what a gap along the surface counts for, beside one across it
_STIFFNESSES = np.geomspace(1e-3, 3e-8, 6).tolist()


@dataclass(frozen=True, eq=False)
class Warp:
    """Takes any positions of the reference to their places in another shape."""

    source: Tensor  # the corners of the boxes around the two shapes, as (2, dimensions)
    target: Tensor
    centres: Tensor
    reach: float
    weights: Tensor

    def __call__(self, positions: Tensor) -> Tensor:
        x = _in_box(positions, self.source, self.source)
        x = x + _basis(x, self.centres, self.reach) @ self.weights
        return self.target[0] + x / _stretch(self.target, self.source)


class Registration:
    """Moves a reference by Matérn functions, which get softer at each step.

    A shape is a list of boundaries with outward normals, each of which goes onto its namesake.
    """

    def __init__(self, boundaries: Sequence[Surface]) -> None:
        self._box = _box_of(boundaries)
        self._parts = [_in_box(one.positions, self._box, self._box) for one in boundaries]
        self._samples = torch.cat(self._parts)
        self._size = min(float((one.amax(0) - one.amin(0)).max()) for one in self._parts)
        self._reach = _REACH * self._size
        self._tags = self._size * _tags(boundaries, torch.ones_like(self._box[0]))
        self._centres = _far_apart(self._samples, _CENTRES)
        self._basis = _basis(self._samples, self._centres, self._reach)
        count, size = len(self._centres), self._basis.shape[1]
        self._bending = 1e-6 * torch.eye(size).to(self._samples)
        self._bending[:count, :count] += _basis(self._centres, self._centres, self._reach)[
            :, :count
        ]

    def __call__(self, boundaries: Sequence[Surface]) -> Warp:
        box, d = _box_of(boundaries), self._samples.shape[1]
        parts = [_in_box(one.positions, box, self._box) for one in boundaries]
        target, tags = torch.cat(parts), _tags(boundaries, _stretch(box, self._box))
        known = _array(torch.cat([target, self._size * tags], 1))
        tree = KDTree(known)
        # At first, each boundary is stretched to the box around its namesake.
        moved = torch.cat(list(map(_stretched, self._parts, parts)))
        for stiffness in _STIFFNESSES:
            # Each sample of either shape is paired with the nearest of the other.
            source = _array(torch.cat([moved, self._tags], 1))
            ours = np.r_[np.arange(len(source)), KDTree(source).query(known)[1]]
            theirs = np.r_[tree.query(source)[1], np.arange(len(known))]
            normals = tags[theirs, :d] / _NORMALS
            weights = self._fitted(ours, target[theirs], normals, stiffness)
            moved = self._samples + self._basis @ weights
        return Warp(self._box, box, self._centres, self._reach, weights)

    def _fitted(
        self, rows: np.ndarray, places: Tensor, normals: Tensor, stiffness: float
    ) -> Tensor:
        """Return the weights that bring these samples to the planes through these places."""
        (count, d), index = self._samples.shape, torch.from_numpy(rows).to(places.device)
        metrics = normals[:, :, None] * normals[:, None] + _SLIDING * torch.eye(d).to(places)
        pulls = (metrics @ (places - self._samples[index])[..., None])[..., 0]
        metrics = places.new_zeros(count, d, d).index_add(0, index, metrics) / len(rows)
        pulls = places.new_zeros(count, d).index_add(0, index, pulls) / len(rows)
        blocks = {
            (i, j): self._basis.T @ (metrics[:, i, j, None] * self._basis)
            + (i == j) * stiffness * self._bending
            for i in range(d)
            for j in range(i + 1)
        }
        system = torch.cat(
            [torch.cat([blocks[max(i, j), min(i, j)] for j in range(d)], 1) for i in range(d)]
        )
        return torch.linalg.solve(system, (pulls.T @ self._basis).flatten()).view(d, -1).T


def _box_of(boundaries: Sequence[Surface]) -> Tensor:
    return torch.stack(torch.cat([one.positions for one in boundaries]).aminmax(dim=0))


def _stretch(box: Tensor, onto: Tensor) -> Tensor:
    """Return the factors that give a box the proportions of another, and a longest side of one."""
    sizes, wanted = box[1] - box[0], onto[1] - onto[0]
    flat = wanted < 1e-6 * wanted.max()
    return (wanted / sizes.where(~flat, 1)).where(~flat, wanted.max() / sizes.max()) / wanted.max()


def _in_box(positions: Tensor, box: Tensor, onto: Tensor) -> Tensor:
    return (positions - box[0]) * _stretch(box, onto)


def _stretched(positions: Tensor, others: Tensor) -> Tensor:
    (low, high), (new_low, new_high) = positions.aminmax(dim=0), others.aminmax(dim=0)
    return new_low + (positions - low) / (high - low).clamp(min=1e-9) * (new_high - new_low)


def _tags(boundaries: Sequence[Surface], stretch: Tensor) -> Tensor:
    """Return what keeps opposite walls and other boundaries far apart: normals, and a number."""
    tags = []
    for number, one in enumerate(boundaries):
        normals = torch.nn.functional.normalize(one.normals / stretch, dim=1)
        tags.append(
            torch.cat([_NORMALS * normals, torch.full_like(normals[:, :1], 1e3 * number)], 1)
        )
    return torch.cat(tags)


def _array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().numpy()


def _basis(points: Tensor, centres: Tensor, reach: float) -> Tensor:
    r = torch.cdist(points, centres) / reach
    return torch.cat([(1 + r) * torch.exp(-r), torch.ones_like(r[:, :1]), points], 1)


def _far_apart(points: Tensor, count: int) -> Tensor:
    """Return so many of the points, each as far as possible from those before it."""
    chosen, distances = [0], torch.full_like(points[:, 0], torch.inf)
    for _ in range(min(count, len(points)) - 1):
        distances = distances.minimum((points - points[chosen[-1]]).norm(dim=1))
        chosen.append(int(distances.argmax()))
    return points[chosen]
