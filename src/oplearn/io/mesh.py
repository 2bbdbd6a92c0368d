"""The geometry of a mesh from a file: its nodes and cells, measured by VTK."""

import hashlib
from functools import cache, cached_property
from string import digits
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, optional
from oplearn.data.cells import Cells, corner_count
from oplearn.data.spilling import spilled

# VTK's numbers for the cell types that have a name.
_NUMBERS = {
    **{"line": 3, "line3": 21},
    **{"triangle": 5, "triangle6": 22, "triangle7": 34},
    **{"quad": 9, "quad6": 30, "quad8": 23, "quad9": 28},
    **{"tetra": 10, "tetra10": 24},
    **{"pyramid": 14, "pyramid13": 27, "pyramid19": 37},
    **{"wedge": 13, "wedge12": 31, "wedge15": 26, "wedge18": 32},
    **{"hexahedron": 12, "hexahedron20": 25, "hexahedron24": 33, "hexahedron27": 29},
}
# The types with any number of nodes: Lagrange cells. Bezier cells follow 7 later.
_ANY_ORDER = {"line": 68, "triangle": 69, "quad": 70, "tetra": 71, "hexahedron": 72, "wedge": 73}
_SHAPE_OF = (
    {number: name.rstrip(digits) for name, number in _NUMBERS.items()}
    | {number + later: shape for shape, number in _ANY_ORDER.items() for later in (0, 7)}
    | {7: "polygon", 8: "quad", 11: "hexahedron", 35: "line"}
)
# Pixels and voxels list their corners row by row, and not around the cell.
_CORNER_ORDER = {8: [0, 1, 3, 2], 11: [0, 1, 3, 2, 4, 5, 7, 6]}
# Coordinates that differ by this share of the mesh's size are equal but for rounding.
ROUNDING = 1e-6
_MANY_CELLS = 2**14  # A mesh of so many keeps its arrays where they can be spilled.

_MESHES: "WeakValueDictionary[bytes, Mesh]" = WeakValueDictionary()


class Mesh:
    """Nodes and cells of one dimension, without fields. Make it with `shared_mesh`.

    Attributes:
        geometry: The PyVista data set. To write results, copy it and add them as point data or
            cell data: the fields of a reading have the order of its nodes or cells.
        parts: The meshes of its named parts, as far as those were read.
    """

    def __init__(self, geometry: Any) -> None:
        self.geometry = geometry
        self.parts: dict[str, Mesh] = {}
        self._arrays: list[NDArray[Any]] = []  # VTK uses them, but does not own them.
        if not self.shape and geometry.n_cells >= _MANY_CELLS:
            arrays = np.asarray(geometry.points), *connectivity(geometry)
            self._arrays = [spilled(array.copy()) for array in arrays]
            to_vtk = optional("vtkmodules.util.numpy_support", "mesh").numpy_to_vtk
            points, nodes, starts = map(to_vtk, self._arrays)
            geometry.GetPoints().SetData(points)
            geometry.GetCells().SetData(starts, nodes)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Return the number of nodes along the three axes of a grid, or () for any other mesh."""
        return tuple(getattr(self.geometry, "dimensions", ()))

    @cached_property
    def dimension(self) -> int:
        """Return 0 for a cloud of points, 1 for lines, 2 for surfaces and 3 for volumes."""
        return int(cell_dimensions(self.geometry).max(initial=0))

    @cached_property
    def points(self) -> NDArray[Any]:
        return self._arrays[0] if self._arrays else spilled(np.array(self.geometry.points))

    @cached_property
    def centres(self) -> NDArray[np.float64]:
        """Return the centres of the cells. A mesh that is one cell thick in z has them at z = 0."""
        centres = cell_centres(self.geometry)
        if self.dimension == 3 and np.ptp(centres[:, 2]) < ROUNDING * np.ptp(centres, 0).max():
            centres[:, 2] = 0
        return spilled(centres)

    @cached_property
    def sizes(self) -> NDArray[np.float64]:
        """Return each cell's length, area or volume."""
        measure = optional("vtkmodules.vtkFiltersVerdict", "mesh").vtkCellSizeFilter()
        measure.SetInputData(self._unstructured)
        measure.Update()
        name = ("VertexCount", "Length", "Area", "Volume")[self.dimension]
        return spilled(np.abs(np.asarray(measure.GetOutput().GetCellData().GetArray(name))))

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """Return each node's share of the sizes of its cells."""
        if not self.dimension:
            return spilled(np.ones(len(self.points)))
        return spilled(np.asarray(self._shares.T @ self.sizes))

    @cached_property
    def cells(self) -> Cells:
        """Return the cells by type.

        Those with no name, such as polyhedra, are divided into simplices.
        """
        grid = self._unstructured
        if not self.dimension:
            return {}
        if not np.isin(grid.celltypes, list(_SHAPE_OF)).all():
            grid = _divided(grid)
        nodes, starts = connectivity(grid)
        types, lengths = grid.celltypes, np.diff(starts)
        blocks: dict[str, list[NDArray[np.int64]]] = {}
        for number in np.unique(types):
            for length in np.unique(lengths[types == number]):
                first = starts[:-1][(types == number) & (lengths == length)]
                shape = _SHAPE_OF[number]
                name = shape if length == corner_count(shape) else f"{shape}{length}"
                order = wedge_order() if name == "wedge" else _CORNER_ORDER.get(number)
                if order is None and len(first) == len(types):  # which needs no copy
                    return {"polygon" if shape == "polygon" else name: nodes.reshape(-1, length)}
                rows = nodes[first[:, None] + np.array(order or range(length))]
                blocks.setdefault(name, []).append(rows)
        if len(polygons := [name for name in blocks if name.startswith("polygon")]) == 1:
            blocks["polygon"] = blocks.pop(polygons[0])
        return {name: spilled(np.concatenate(rows)) for name, rows in blocks.items()}

    @cached_property
    def simplices(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the nodes of the simplices into which VTK divides the cells, and their cells."""
        grid = self._unstructured.copy(deep=False)
        grid.cell_data["cell"] = np.arange(grid.n_cells)
        divided = _divided(grid)
        return connectivity(divided)[0].reshape(divided.n_cells, -1), np.array(
            divided.cell_data["cell"]
        )

    def has_cells_of(self, other: "Mesh") -> bool:
        """Tell whether the two meshes differ at most in where their nodes lie."""
        if self is other:
            return True
        ours, theirs = connectivity(self._unstructured), connectivity(other._unstructured)
        return len(self.points) == len(other.points) and all(map(np.array_equal, ours, theirs))

    def to_nodes(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Average values on cells to the nodes, by cell size. Cells with NaN do not count."""
        rows = values.reshape(len(values), -1)
        sizes = self.sizes[:, None] * ~np.isnan(rows)
        totals, weights = (
            self._shares.T @ np.where(sizes > 0, rows * sizes, 0),
            self._shares.T @ sizes,
        )
        means = np.divide(totals, weights, out=np.full(totals.shape, np.nan), where=weights > 0)
        means[self.weights == 0] = 0  # a node that no cell uses
        return means.reshape(-1, *values.shape[1:])

    def to_cells(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Average values on nodes over each cell."""
        return np.asarray(self._shares @ values)

    @cached_property
    def _unstructured(self) -> Any:
        return unstructured(self.geometry)

    @property
    def _shares(self) -> Any:
        """Return the sparse matrix (cells, nodes) whose rows take the mean over a cell's nodes."""
        from scipy.sparse import csr_array

        nodes, starts = connectivity(self._unstructured)
        lengths = np.diff(starts)
        shape = (len(lengths), len(self.points))
        return csr_array((np.repeat(1 / lengths, lengths), nodes, starts), shape)


def shared_mesh(data: Any) -> Mesh:
    """Return the mesh of a grid or an unstructured data set. Equal meshes are one object."""
    if hasattr(data, "spacing"):
        arrays = [data.extent, data.index_to_physical_matrix]
    elif hasattr(data, "dimensions"):
        arrays = [data.dimensions, data.points]
    else:
        arrays = [data.points, *connectivity(data), data.celltypes]
    digest = hashlib.blake2b()
    for array in map(np.ascontiguousarray, arrays):
        digest.update(str(array.shape).encode())
        digest.update(array.data)
    if (mesh := _MESHES.get(digest.digest())) is None:
        bare, geometry = type(data)(), type(data)()
        bare.CopyStructure(data)
        geometry.DeepCopy(bare)
        mesh = _MESHES[digest.digest()] = Mesh(geometry)
    return mesh


def to_pyvista(points: NDArray[Any], cells: Cells) -> Any:
    """Build the PyVista mesh of these 2D or 3D points and cells, or else of the points alone."""
    lists, types = [], []
    for name, rows in (cells or {"vertex": np.arange(len(points))[:, None]}).items():
        shape = name.rstrip(digits)
        number = _NUMBERS.get(name) or (_ANY_ORDER | {"vertex": 1, "polygon": 7})[shape]
        rows = rows[:, wedge_order()] if name == "wedge" else rows
        lists.append(np.insert(rows, 0, rows.shape[1], axis=1).ravel())
        types.append(np.full(len(rows), number, np.uint8))
    in_space = np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
    grid = optional("pyvista", "mesh").UnstructuredGrid
    return grid(np.concatenate(lists), np.concatenate(types), in_space)


@cache
def wedge_order() -> list[int]:
    """Return the order that turns Gmsh's wedge into VTK's, and back. VTK's versions differ."""
    points = np.array([[x, y, z] for z in (0.0, 1.0) for x, y in ((0, 0), (1, 0), (0, 1))])
    wedge = optional("pyvista", "mesh").UnstructuredGrid([6, *range(6)], [13], points)
    return [*range(6)] if wedge.compute_cell_sizes()["Volume"][0] > 0 else [0, 2, 1, 3, 5, 4]


def unstructured(data: Any) -> Any:
    """Return any PyVista data set as an unstructured grid, with its nodes and cells in order."""
    return data if hasattr(data, "celltypes") else data.cast_to_unstructured_grid()


def as_polygons(grid: Any) -> Any:
    """Return a mesh as VTK's polygonal data, or None unless its cells are of one such kind."""
    kinds = {"verts": {1}, "lines": {3, 4}, "faces": {5, 7, 9}}
    fitting = [key for key, types in kinds.items() if set(np.unique(grid.celltypes)) <= types]
    if not fitting:
        return None
    polygons = optional("pyvista", "mesh").PolyData(
        np.array(grid.points), **{fitting[0]: grid.cells}
    )
    polygons.point_data.update(grid.point_data)
    return polygons


def _divided(grid: Any) -> Any:
    """Return an unstructured grid with its cells divided into simplices, on the same nodes."""
    divide = optional("vtkmodules.vtkFiltersGeneral", "mesh").vtkDataSetTriangleFilter()
    divide.SetInputData(grid)
    divide.Update()
    return type(grid)(divide.GetOutput())


def positions_of_tags(wanted: NDArray[Any], tags: NDArray[Any]) -> NDArray[Any]:
    """Return where each wanted tag stands among a file's numbers for its nodes or cells."""
    order = np.argsort(tags)
    positions = order[np.searchsorted(tags, wanted, sorter=order).clip(max=len(tags) - 1)]
    if (unknown := wanted[tags[positions] != wanted]).size:
        raise OplearnError(f"It uses the tag {unknown[0]}, which it does not define.")
    return positions


def connectivity(grid: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the nodes of all cells in one array, and where each cell starts in it."""
    if not grid.n_cells:
        return np.zeros(0, np.int64), np.zeros(1, np.int64)
    cells = grid.GetCells()
    to_numpy = optional("vtkmodules.util.numpy_support", "mesh").vtk_to_numpy
    nodes, starts = to_numpy(cells.GetConnectivityArray()), to_numpy(cells.GetOffsetsArray())
    return np.asarray(nodes, np.int64), np.asarray(starts, np.int64)


def cell_dimensions(data: Any) -> NDArray[np.int64]:
    """Return the dimension of each cell of a grid or an unstructured data set."""
    if hasattr(data, "dimensions"):
        return np.full(data.n_cells, sum(length > 1 for length in data.dimensions))
    if not data.n_cells:
        return np.zeros(0, np.int64)
    _, examples, kinds = np.unique(data.celltypes, return_index=True, return_inverse=True)
    return np.array([data.GetCell(cell).GetCellDimension() for cell in examples])[kinds]


def cell_centres(data: Any) -> NDArray[np.float64]:
    core = optional("vtkmodules.vtkCommonCore", "mesh")
    centres = core.vtkDoubleArray()
    centres.SetNumberOfComponents(3)
    centres.SetNumberOfTuples(data.n_cells)
    optional("vtkmodules.vtkFiltersCore", "mesh").vtkCellCenters.ComputeCellCenters(data, centres)
    return np.array(centres, np.float64).reshape(-1, 3)
