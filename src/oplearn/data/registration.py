"""Morphs one mesh onto other shapes by their surfaces, with non-rigid iterative closest points."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from oplearn.data.axis import Numbers
from oplearn.data.dataset import evenly
from oplearn.data.surfaces import Faces, area_vectors

# Lengths are shares of the reference's longest side. These were chosen on validation runs.
_CENTRES = 200  # of the basis functions
_REACH = 0.3  # of a basis function
_NORMALS = 0.15  # the distance that counts as much as normals which differ by one
_SLIDING = 0.1  # the share of a gap along the surface that one step closes
_STIFFNESSES = np.geomspace(1e-2, 1e-8, 14)
_SAMPLES = 4096  # on each surface, at most


class Registration:
    """Moves the nodes of a reference by Matérn functions, which get softer at each step.

    Args:
        points, faces: The nodes of the reference, and its outward surface.
    """

    def __init__(self, points: Numbers, faces: Faces) -> None:
        self._size = np.ptp(points, axis=0) / np.ptp(points, axis=0).max()
        self._nodes = (points - points.min(0)) / np.ptp(points, axis=0).max()
        self._faces = faces
        samples = _on_faces(self._nodes, faces)
        centres = _far_apart(samples, min(_CENTRES, len(faces)))
        self._at_nodes = _basis(self._nodes, centres)
        self._at_faces = _on_faces(self._at_nodes, faces)

        fit = self._at_faces.T @ self._at_faces / len(samples)
        fit += 1e-12 * np.eye(len(fit))
        bending, count = np.zeros_like(fit), len(centres)
        bending[:count, :count] = _basis(centres, centres)[:, :count]
        self._systems = [cho_factor(fit + stiffness * bending) for stiffness in _STIFFNESSES]

    def __call__(self, points: Numbers, faces: Faces) -> Numbers:
        """Return where the reference's nodes lie in the shape that has this outward surface."""
        low, sizes = points.min(0), np.ptp(points, axis=0)
        scale = np.where(sizes * self._size > 0, self._size, 1) / np.where(sizes > 0, sizes, 1)
        target = _oriented((points - low) * scale, faces)
        tree, nodes = KDTree(target), self._nodes
        start, d = _on_faces(nodes, self._faces), points.shape[1]
        for system in self._systems:
            source = _oriented(nodes, self._faces)
            # Each sample of either surface is paired with the nearest of the other.
            ours = np.r_[np.arange(len(source)), KDTree(source).query(target)[1]]
            theirs = np.r_[tree.query(source)[1], np.arange(len(target))]
            gaps = target[theirs, :d] - source[ours, :d]
            normals = _unit(target[theirs, d:] + source[ours, d:])
            across = (gaps * normals).sum(1, keepdims=True) * normals
            steps = np.zeros_like(start)
            np.add.at(steps, ours, across + _SLIDING * (gaps - across))
            wanted = source[:, :d] + steps / np.bincount(ours)[:, None] - start
            weights = cho_solve(system, self._at_faces.T @ wanted / len(start))
            nodes = self._nodes + self._at_nodes @ weights
        return nodes / scale + low


def _on_faces(values: Numbers, faces: Faces) -> Numbers:
    """Return the nodes' values at samples, each halfway from a face's middle to a corner."""
    rows, corners = np.divmod(evenly(faces.size, _SAMPLES), faces.shape[1])
    return (values[faces[rows]].mean(1) + values[faces[rows, corners]]) / 2


def _oriented(points: Numbers, faces: Faces) -> Numbers:
    """Return each sample's position beside its normal, so that opposite walls lie far apart."""
    normals = _unit(area_vectors(points, faces[evenly(faces.size, _SAMPLES) // faces.shape[1]]))
    return np.hstack([_on_faces(points, faces), _NORMALS * normals])


def _unit(vectors: Numbers) -> Numbers:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)


def _basis(points: Numbers, centres: Numbers) -> Numbers:
    r = cdist(points, centres) / _REACH
    return np.column_stack([(1 + r) * np.exp(-r), np.ones(len(points)), points])


def _far_apart(points: Numbers, count: int) -> Numbers:
    """Return so many of the points, each as far as possible from those before it."""
    chosen, distances = [0], np.full(len(points), np.inf)
    for _ in range(count - 1):
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
        chosen.append(int(distances.argmax()))
    return points[chosen]
