"""The faces of a boundary: which way they point, and what each point stands for in an integral."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from oplearn.data.axis import Numbers
from oplearn.data.cells import Cells, dimension_of, shared_out, simplices

Faces = NDArray[np.int64]  # the points of each triangle, or in 2D of each line

_SAME = 1e-6  # of a mesh's size. Points that lie closer together are one.


def is_boundary(cells: Cells, dimensions: int) -> bool:
    """Tell whether these cells have normals: surfaces in 3D, and lines in 2D."""
    return dimension_of(cells) == dimensions - 1


def outward_faces(points: Numbers, cells: Cells, mesh: Numbers, mesh_cells: Cells) -> Faces:
    """Return a boundary's faces, each in the order that makes its normal point out of the mesh.

    A face that does not bound exactly one of the mesh's cells keeps its order.
    """
    faces = simplices(cells, curved=True)
    if dimension_of(mesh_cells) != mesh.shape[1]:
        return faces
    blocks = list(mesh_cells.values())
    inner = inner_cells(points, faces, mesh, *connectivity_of(blocks))
    centres = np.concatenate([mesh[rows].mean(1) for rows in blocks])
    return turned_outward(points, faces, np.where(inner[:, None] < 0, np.nan, centres[inner]))


def inner_cells(
    points: Numbers, faces: Faces, mesh: Numbers, nodes: NDArray[Any], starts: NDArray[Any]
) -> NDArray[np.int64]:
    """Return the one cell of the mesh that each face bounds, or −1.

    Args:
        nodes, starts: The nodes of all the mesh's cells, and where each cell starts among them.
    """
    distances, nearest = KDTree(mesh).query(points, 2)
    alone = (distances < _SAME * np.ptp(mesh, axis=0).max()).sum(1) == 1
    numbers = np.where(alone, nearest[:, 0], len(mesh))  # The others are in no cell.
    return cell_behind(numbers[faces], nodes, starts)


def cell_behind(faces: Faces, nodes: NDArray[Any], starts: NDArray[Any]) -> NDArray[np.int64]:
    """Return the one cell that holds all nodes of each face, or −1 where there is not just one."""
    count = 1 + max(faces.max(), nodes.max())
    of_cells = csr_array((np.ones(len(nodes)), nodes, starts), (len(starts) - 1, count), copy=True)
    of_cells.sum_duplicates()
    of_cells.data[:] = 1  # A collapsed cell lists a node twice.
    rows = np.arange(len(faces) + 1) * faces.shape[1]
    of_faces = csr_array((np.ones(faces.size), faces.ravel(), rows), (len(faces), count))
    shared = (of_faces @ of_cells.T).tocoo()
    whole = shared.data >= faces.shape[1]
    inner = np.full(len(faces), -1)
    inner[shared.row[whole]] = shared.col[whole]
    return np.where(np.bincount(shared.row[whole], minlength=len(faces)) == 1, inner, -1)


def connectivity_of(blocks: Collection[Faces]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the nodes of all cells in these blocks, and where each cell starts among them."""
    sizes = np.concatenate([np.full(len(rows), rows.shape[1]) for rows in blocks])
    return np.concatenate([rows.ravel() for rows in blocks]), np.append(0, sizes.cumsum())


def turned_outward(points: Numbers, faces: Faces, insides: Numbers) -> Faces:
    """Return the faces turned away from a position on their inner side, where that is not NaN."""
    inward = (area_vectors(points, faces) * (insides - points[faces].mean(1))).sum(1) > 0
    return np.where(inward[:, None], faces[:, ::-1], faces)


def area_vectors(points: Any, faces: Faces) -> Any:
    """Return each face's normal times its size, for an array or a tensor (…, points, dimensions).

    A triangle's normal follows the right hand. That of a line points to its right.
    """
    a = points[..., faces[:, 1], :] - points[..., faces[:, 0], :]
    if faces.shape[1] == 2:
        vectors = a[..., [1, 0]]
        vectors[..., 1] = -a[..., 0]
        return vectors
    b = points[..., faces[:, 2], :] - points[..., faces[:, 0], :]
    return (a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]) / 2


def weights_and_normals(points: Any, faces: Faces) -> tuple[Any, Any]:
    """Return each point's share of the faces' sizes, and the mean of their normals there.

    That mean is shorter than one on an edge, which makes an integral of a normal exact.
    """
    vectors, count = area_vectors(points, faces), points.shape[-2]
    sizes = ((vectors**2).sum(-1, keepdims=True) + 1e-300) ** 0.5
    weights = shared_out(sizes, faces, count)
    return weights[..., 0], shared_out(vectors, faces, count) / (weights + (weights == 0))
