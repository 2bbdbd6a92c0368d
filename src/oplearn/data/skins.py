"""The surface of a whole mesh: its faces, its topology, and how far it lies from another."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from oplearn.data.axis import Numbers
from oplearn.data.cells import Cells, simplices
from oplearn.data.surfaces import Faces, area_vectors, is_boundary, turned_outward

_SAMPLES = {2: 2048, 3: 16384}  # on a surface, by the dimensions of its space
_NEAREST = 8  # samples, to whose faces a distance is measured
_NEARLY_ALL = 0.995


def skin_of(points: Numbers, cells: Cells) -> Faces:
    """Return the outward faces around a mesh. A mesh that is itself a surface keeps its own."""
    parts = simplices(cells, curved=True)
    if is_boundary(cells, points.shape[1]):
        return parts
    faces = np.concatenate([np.delete(parts, corner, 1) for corner in range(parts.shape[1])])
    # Neighbours may divide a common quadrilateral differently, so whole cells have to be asked.
    holders = np.sum([_shared(faces, rows, len(points)) for rows in cells.values()], 0)
    outer = (holders == 1) & (_shared(faces, parts, len(points)) == 1)
    return turned_outward(points, faces[outer], points[parts.T.ravel()[outer]])


def topology(points: Numbers, faces: Faces) -> tuple[int, int]:
    """Return a surface's number of pieces, and its Euler characteristic, which counts its holes."""
    nodes, numbers = np.unique(points[faces.ravel()], axis=0, return_inverse=True)
    faces, count = numbers.reshape(faces.shape), len(nodes)
    ends = faces.ravel(), np.roll(faces, 1, 1).ravel()
    links = csr_array((np.ones(faces.size), ends), (count, count))
    triangles = len(faces) if len(faces.T) == 3 else 0
    edges = (links + links.T).nnz // 2
    return connected_components(links, directed=False)[0], count - edges + triangles


def departure(first: tuple[Numbers, Faces], second: tuple[Numbers, Faces]) -> float:
    """Return how far nearly all of each surface lies from the other, as a share of their size.

    It does not depend on how they are divided into faces, or on which way those turn.
    """
    samples = [_sampled(*surface) for surface in (first, second)]
    largest = 0.0
    for (ours, _), (theirs, normals) in (samples, samples[::-1]):
        tree = KDTree(theirs)
        spacing = np.median(tree.query(theirs[:256], [_NEAREST])[0])
        distances, near = tree.query(ours, _NEAREST)
        heights = np.abs(((ours[:, None] - theirs[near]) * normals[near]).sum(2))
        gaps = np.maximum(heights, distances - 2 * spacing).min(1)
        largest = max(largest, float(np.quantile(gaps, _NEARLY_ALL)))
    return largest / np.ptp(first[0], axis=0).max()


def _shared(faces: Faces, cells: Faces, count: int) -> Numbers:
    """Return for each face the number of cells that hold all its nodes."""
    a, b = (
        csr_array((np.ones(r.size), r.ravel(), np.arange(len(r) + 1) * r.shape[1]), (len(r), count))
        for r in (faces, cells)
    )
    return (a @ b.T >= faces.shape[1]).sum(1)


def _sampled(points: Numbers, faces: Faces) -> tuple[Numbers, Numbers]:
    """Return positions that are spread evenly over a surface, and its normals there."""
    vectors, count = area_vectors(points, faces), _SAMPLES[points.shape[1]]
    sizes, random = np.linalg.norm(vectors, axis=1), np.random.default_rng(0)
    chosen = random.choice(len(faces), count, p=sizes / sizes.sum())
    shares = random.dirichlet(np.ones(faces.shape[1]), count)[..., None]
    return (shares * points[faces[chosen]]).sum(1), vectors[chosen] / sizes[chosen, None]
