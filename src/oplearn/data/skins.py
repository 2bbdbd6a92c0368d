"""The surface of a whole mesh: its faces, its topology, and how far positions lie from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from oplearn.data.axis import Numbers
from oplearn.data.batch import Part
from oplearn.data.cells import Cells, dimension_of, simplices
from oplearn.data.dataset import evenly
from oplearn.data.geometry import like
from oplearn.data.surfaces import (
    Faces,
    area_vectors,
    cell_behind,
    connectivity_of,
    is_boundary,
    turned_outward,
)

# How far two surfaces lie apart, as a share of their size. The facets of a CAD export stay below.
SAME_SHAPE, OTHER_SHAPE = 0.005, 0.01

_SAMPLES = {2: 2048, 3: 16384}  # on a surface, by the dimensions of its space
_NEAREST = 8  # samples, to whose faces a distance is measured
_NEARLY_ALL = 0.995
_MIXING = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 1], np.uint64)  # for a hash of a face


@dataclass(frozen=True, eq=False)
class Surface:
    """Positions on a surface, with its unit normals there. They are arrays or tensors."""

    positions: Any
    normals: Any

    @classmethod
    def of(cls, points: Any, faces: Faces, count: int = 0, *, by_area: bool = True) -> Self:
        """Sample a surface evenly, however it is divided; or else as densely as its faces lie."""
        vectors, count = area_vectors(points, faces), count or _SAMPLES[points.shape[1]]
        sizes = ((vectors**2).sum(1) + 1e-300) ** 0.5
        areas = np.array(sizes.tolist())
        ends = np.cumsum(areas if by_area else areas > 1e-100)
        chosen = np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
        shares = np.random.default_rng(0).dirichlet(np.ones(faces.shape[1]), count)[..., None]
        positions = (like(shares, points) * points[faces[chosen]]).sum(1)
        return cls(positions, vectors[chosen] / sizes[chosen, None])

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.positions)

    def heights(self, positions: Numbers) -> Numbers:
        """Return how far each position lies outside, along the normals of the nearest samples."""
        return self._nearest(positions, 3)[1].mean(1)

    def offsets(self, other: "Surface") -> Numbers:
        """Return the height of another's samples, each above the nearest one that is parallel."""
        near = self.tree.query(other.positions, range(1, 1 + min(_NEAREST, self.tree.n)))[1]
        parallel = np.abs((self.normals[near] * other.normals[:, None]).sum(2)) > 0.5**0.5
        near = near[np.arange(len(near)), parallel.argmax(1)]
        return ((other.positions - self.positions[near]) * self.normals[near]).sum(1)

    def gaps(self, positions: Numbers) -> Numbers:
        """Return each position's distance, whichever way the normals point."""
        distances, heights = self._nearest(positions, _NEAREST)
        return np.maximum(np.abs(heights), distances - 2 * self._spacing).min(1)

    @cached_property
    def _spacing(self) -> float:
        return float(np.median(self._nearest(self.positions[::8], _NEAREST)[0][:, -1]))

    def _nearest(self, positions: Numbers, count: int) -> tuple[Numbers, Numbers]:
        """Return the distances to so many samples, and the heights above their planes."""
        distances, near = self.tree.query(positions, range(1, 1 + min(count, self.tree.n)))
        return distances, ((positions[:, None] - self.positions[near]) * self.normals[near]).sum(2)


def boundary_of(part: Part, index: int, count: int = 0, *, by_area: bool = True) -> Surface | None:
    """Return the surface of one sample's mesh or part, if its cells or its normals tell that."""
    points, cells = part.mesh(index)
    if dimension_of(cells) >= points.shape[1] - 1:
        return Surface.of(points, skin_of(points, cells), count, by_area=by_area)
    if part.normals is None:
        return None
    rows = evenly(len(points), count or _SAMPLES[points.shape[1]])
    normals = part.own(part.normals, index)[rows]
    return Surface(points[rows], normals / np.linalg.norm(normals, axis=1)[:, None].clip(1e-300))


def skin_of(points: Numbers, cells: Cells) -> Faces:
    """Return the outward faces around a mesh. Those of a mesh that is a surface are turned so."""
    parts = simplices(cells, curved=True)
    if is_boundary(cells, points.shape[1]):
        return _oriented(points, parts)
    parts = parts[np.diff(np.sort(parts)).all(1)]  # A collapsed cell has some without volume.
    faces = np.concatenate([np.delete(parts, corner, 1) for corner in range(parts.shape[1])])
    keys = np.sort(faces).astype(np.uint64) @ _MIXING[: faces.shape[1]]
    _, numbers, counts = np.unique(keys, return_inverse=True, return_counts=True)
    outer = counts[numbers] == 1
    # Neighbours may divide a common quadrilateral differently, so whole cells have to be asked.
    outer[outer] = cell_behind(faces[outer], *connectivity_of(cells.values())) >= 0
    return turned_outward(points, faces[outer], points[parts.T.ravel()[outer]])


def topology(points: Numbers, faces: Faces) -> tuple[int, int]:
    """Return a surface's number of pieces, and its Euler characteristic, which counts its holes."""
    faces = _merged(points, faces)[0]
    count, ends = faces.max() + 1, (faces.ravel(), np.roll(faces, 1, 1).ravel())
    links = csr_array((np.ones(faces.size), ends), (count, count))
    triangles = len(faces) if len(faces.T) == 3 else 0
    edges = (links + links.T).nnz // 2
    return connected_components(links, directed=False)[0], int(count - edges + triangles)


def is_closed(points: Numbers, faces: Faces) -> bool:
    """Tell whether no face has a free edge."""
    return not (np.bincount(_edges(_merged(points, faces)[0])[0]) % 2).any()


def enclosed(points: Numbers, faces: Faces) -> float:
    """Return the volume behind these faces, by the divergence theorem."""
    offsets = points[faces[:, 0]] - points[faces[0, 0]]
    return float((offsets * area_vectors(points, faces)).sum() / points.shape[1])


def departure(first: Surface, second: Surface) -> float:
    """Return how far nearly all of each surface lies from the other, as a share of their size."""
    gaps = first.gaps(second.positions), second.gaps(first.positions)
    largest = max(np.quantile(one, _NEARLY_ALL) for one in gaps)
    return float(largest / np.ptp(first.positions, axis=0).max())


def _merged(points: Numbers, faces: Faces) -> tuple[Faces, Any]:
    """Number nodes that coincide as one. Return the faces that do not collapse, and flag those."""
    numbers = np.unique(points[faces.ravel()], axis=0, return_inverse=True)[1].reshape(faces.shape)
    whole = (numbers != np.roll(numbers, 1, 1)).all(1)
    return numbers[whole], whole


def _edges(faces: Faces) -> tuple[Faces, Any]:
    """Return a number for each edge of each face, and whether the face runs forward along it.

    The edges of a line are its two ends.
    """
    starts, ends = faces.ravel(), np.roll(faces, -1, 1).ravel()
    if faces.shape[1] == 2:
        return starts, np.arange(faces.size) % 2 == 0
    keys = np.minimum(starts, ends) * (faces.max() + 1) + np.maximum(starts, ends)
    return np.unique(keys, return_inverse=True)[1], starts < ends


def _oriented(points: Numbers, faces: Faces) -> Faces:
    """Turn the faces of each piece alike, and out of the material that the pieces enclose."""
    merged, whole = _merged(points, faces)
    faces, count, (edges, forward) = faces[whole], int(whole.sum()), _edges(merged)
    order = np.argsort(edges, kind="stable")
    first, second = order[np.bincount(edges)[edges[order]] == 2].reshape(-1, 2).T
    # In this graph each face stands twice: as it is, and turned over.
    ours, theirs = first // faces.shape[1], second // faces.shape[1]
    theirs = theirs + count * (forward[first] == forward[second])
    ends = np.r_[ours, ours + count], np.r_[theirs, (theirs + count) % (2 * count)]
    links = csr_array((np.ones(len(ends[0])), ends), (2 * count, 2 * count))
    kept, turned = connected_components(links, directed=False)[1].reshape(2, -1)
    over, labels = kept > turned, np.minimum(kept, turned)
    faces = np.where(over[:, None], faces[:, ::-1], faces)

    pieces = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    closed = [rows for rows in pieces if is_closed(points, faces[rows])]
    inward = np.zeros(count, bool)
    for rows in pieces:  # An open one keeps the side that most of its faces had.
        inward[rows] = over[rows].mean() > 0.5
    for rows in closed:
        inward[rows] = enclosed(points, faces[rows]) < 0
    faces = np.where(inward[:, None], faces[:, ::-1], faces)

    # A cavity lies wholly within another piece. Bodies that only overlap are both material.
    in_cavity = np.zeros(count, bool)
    for outer in closed if len(closed) > 1 else ():
        surface = Surface.of(points, faces[outer])
        for rows in (rows for rows in closed if rows is not outer):
            middles = points[faces[rows[:: 1 + len(rows) // 64]]].mean(1)
            in_cavity[rows] ^= (surface.heights(middles) < 0).mean() > 0.9
    return np.where(in_cavity[:, None], faces[:, ::-1], faces)
