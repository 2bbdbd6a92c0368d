"""From the blocks and pieces that VTK reads to one mesh with arrays on its nodes and cells."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, optional
from oplearn.data.field import TENSOR, THIN_PARTS, VECTOR
from oplearn.data.geometry import Flags
from oplearn.io.formats.marks import ELEMENTS, GRADIENTS, NAME, SUBSET, TENSORS, VECTORS, marks_of
from oplearn.io.mesh import (
    ROUNDING,
    Mesh,
    cell_centres,
    cell_dimensions,
    connectivity,
    shared_mesh,
    unstructured,
)

Arrays = dict[str, NDArray[Any]]

GHOSTS = "vtkGhostType"
# The flags in that array. Older files have vtkGhostLevels, which is zero for a piece's own cells.
HIDDEN_NODE, HIDDEN_CELL, DUPLICATE_CELL = 2, 32, 1
ON_BOUNDARY = (
    "its values lie on the boundary's cells. Name that boundary, or write it as point data"
)
CONFLICT = "it is stored twice for the same mesh and time, with different values"
# What VTK's readers and writers add, beside the arrays whose names start with "vtk".
BOOKKEEPING = {"ElementBlockIds", "QA_Records", "Info_Records", "ispatch", "issurface"}


@dataclass
class Frame:
    """One time of one run.

    Attributes:
        on_nodes, on_cells: The fields: one value or one row for each node or cell.
        constants: The arrays that belong to the whole mesh, which VTK calls field data.
        left_out: Why each other array is no field.
        kinds: Which arrays the file declares vectors or tensors.
        component_names: What it calls the components of some arrays.
        parts: The named blocks that are not all of the mesh, such as its boundaries, and the
            `THIN_PARTS`.
        has_gradients: Whether the cells hold a finite-volume solver's own values.
    """

    mesh: Mesh
    on_nodes: Arrays
    on_cells: Arrays
    constants: Arrays = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    parts: dict[str, "Frame"] = field(default_factory=dict)
    has_gradients: bool = False
    component_names: dict[str, tuple[str, ...]] = field(default_factory=dict)


def frame_of(blocks: Sequence[Any], place: str) -> Frame:
    """Return the blocks of the highest dimension as one mesh, with named blocks as its parts."""
    block_frames = [(block, frame) for block in blocks if (frame := _frame_of_block(block, place))]
    if not (whole := [frame for block, frame in block_frames if not marks_of(block, SUBSET)]):
        raise OplearnError(f"Cannot read {place}: VTK finds no mesh in it.")
    named: dict[str, list[Frame]] = {}
    for block, frame in block_frames:
        for name in marks_of(block, NAME)[-1:]:
            named.setdefault(name, []).append(_copy(frame))
    thin = [part for one in whole for part in one.parts.values()]
    frame = _joined(whole)
    elements = [one for block, one in block_frames if marks_of(block, ELEMENTS)]
    thin += map(_copy, _thin_blocks(whole, frame, elements))
    frame.parts = {
        name: _joined(pieces)
        for dimension, name in THIN_PARTS.items()
        if (pieces := [one for one in thin if one.mesh.dimension == dimension])
    }
    # A name is as short as it can be: "wall", unless two regions have one.
    ends = Counter(name.rpartition("/")[2] for name in named)
    for name, pieces in named.items():
        if (part := _joined(pieces)).mesh is not frame.mesh and len(part.mesh.points) > 1:
            end = name.rpartition("/")[2]
            frame.parts.setdefault(end if ends[end] == 1 else name, part)
    return frame


def _copy(frame: Frame) -> Frame:
    return replace(frame, on_nodes=dict(frame.on_nodes), on_cells=dict(frame.on_cells))


def _thin_blocks(blocks: Sequence[Frame], whole: Frame, elements: list[Frame]) -> list[Frame]:
    """Return the blocks that have values and a lower dimension than the mesh, but no boundaries.

    Faces on the mesh's nodes are a skin if they have results of their own. Results on cells show
    that only in blocks of `elements`, since a finite-volume solver's boundary has those too.
    """
    mesh = whole.mesh
    lower = [one for one in blocks if 0 < one.mesh.dimension < mesh.dimension]
    lower = [one for one in lower if (one.on_nodes or one.on_cells) and not one.has_gradients]
    if not lower:
        return []
    from scipy.spatial import KDTree

    tree, rounding = KDTree(mesh.points), ROUNDING * np.ptp(mesh.points, axis=0).max()

    def is_boundary(block: Frame) -> bool:
        distances, nodes = tree.query(block.mesh.points)
        if block.mesh.dimension < mesh.dimension - 1 or distances.max() > rounding:
            return False
        if _has_results(block.on_cells, np.full(block.mesh.geometry.n_cells, True), False):
            return not any(block is one for one in elements)
        return all(
            np.array_equal(block.on_nodes[name], whole.on_nodes[name][nodes], equal_nan=True)
            for name in block.on_nodes.keys() & whole.on_nodes.keys()
            if block.on_nodes[name].dtype.kind == "f"
        )

    return [one for one in lower if not is_boundary(one)]


def _joined(parts: Sequence[Frame]) -> Frame:
    dimension = max(part.mesh.dimension for part in parts)
    pieces: list[Frame] = []
    inner = [part for part in parts if part.mesh.dimension == dimension]
    if len({part.mesh.geometry.n_points for part in inner}) == 1:  # one may contain the others
        inner.sort(key=lambda part: -part.mesh.geometry.n_cells)
    for part in inner:
        if not any(_absorb(one, part) for one in pieces):
            pieces.append(part)
    frame = pieces[0] if len(pieces) == 1 else _appended(pieces)
    for part in parts:
        frame.constants = part.constants | frame.constants
        if part.mesh.dimension < dimension:
            frame.left_out |= dict.fromkeys([*part.on_nodes, *part.on_cells], ON_BOUNDARY)
        frame.left_out, frame.kinds = part.left_out | frame.left_out, part.kinds | frame.kinds
        frame.has_gradients |= part.has_gradients
        frame.component_names = part.component_names | frame.component_names
    for name in [*frame.on_nodes, *frame.on_cells]:
        frame.left_out.pop(name, None)
    return frame


def _frame_of_block(block: Any, place: str) -> Frame | None:
    left_out: dict[str, str] = {}
    on_nodes = _arrays(block.GetPointData(), left_out)
    on_cells = _arrays(block.GetCellData(), left_out)
    constants = _arrays(block.GetFieldData(), left_out)
    for arrays, count in ((on_nodes, block.n_points), (on_cells, block.n_cells)):
        for name in [name for name, values in arrays.items() if len(values) != count]:
            left_out[name] = f"it has {len(arrays.pop(name))} values, and the mesh needs {count}"
    declared = [
        one.GetName()
        for table in (block.GetPointData(), block.GetCellData())
        if (one := table.GetTensors())
    ]
    kinds = dict.fromkeys(marks_of(block, VECTORS), VECTOR) | dict.fromkeys(
        [*declared, *marks_of(block, TENSORS)], TENSOR
    )
    marked: dict[str, Any] = {"kinds": kinds, "has_gradients": bool(marks_of(block, GRADIENTS))}
    marked["component_names"] = _component_names(block)
    node_flags = on_nodes.get(GHOSTS, np.zeros(block.n_points)).astype(np.uint8)
    cell_flags = on_cells.get(GHOSTS, np.zeros(block.n_cells)).astype(np.uint8)
    ghosts = (cell_flags & DUPLICATE_CELL > 0) | (on_cells.get("vtkGhostLevels", 0) > 0)
    hidden_nodes, hidden_cells = node_flags & HIDDEN_NODE > 0, cell_flags & HIDDEN_CELL > 0
    on_nodes, on_cells, constants = (
        {k: v for k, v in arrays.items() if not k.startswith("vtk") and k not in BOOKKEEPING}
        for arrays in (on_nodes, on_cells, constants)
    )
    on_nodes = {name: _blanked(values, hidden_nodes) for name, values in on_nodes.items()}
    if not np.isfinite(block.GetBounds()).all():
        raise OplearnError(f"Cannot read {place}: the coordinates of its nodes are not finite.")
    is_grid = any(map(block.IsA, ("vtkImageData", "vtkRectilinearGrid", "vtkStructuredGrid")))
    if is_grid and not ghosts.any():
        on_cells = {name: _blanked(values, hidden_cells) for name, values in on_cells.items()}
        return Frame(shared_mesh(block), on_nodes, on_cells, constants, left_out, **marked)

    grid = _bare(block)
    nodes, starts = connectivity(grid)
    if nodes.size and not (nodes.min() >= 0 and nodes.max() < grid.n_points):
        raise OplearnError(
            f"Cannot read {place}: it has {grid.n_points} nodes, but its cells use the numbers "
            f"{nodes.min()} to {nodes.max()}. They must count from 0."
        )
    dimensions = cell_dimensions(grid)
    real_cells, inner = ~(ghosts | hidden_cells), dimensions == dimensions.max(initial=0)
    for name, values in list(on_cells.items()) if not inner.all() else ():
        first = values[inner][0]
        is_blank = np.isnan(values[inner]).all() or (values[inner] == first).all()
        if is_blank and ((values[~inner] != first) & ~np.isnan(values[~inner])).any():
            del on_cells[name]
            left_out[name] = ON_BOUNDARY
    parts: dict[str, Frame] = {}
    if not (real_cells & inner).all():
        if not (real_cells & inner).any():
            return None
        grid, kept = _extracted(grid, real_cells & inner)
        owners = np.repeat(np.arange(len(inner)), np.diff(starts))
        is_off_mesh = np.bincount(owners, ~np.isin(nodes, kept), len(inner)) > 0
        for name, cells in _thin_cells(dimensions, real_cells, is_off_mesh, on_cells):
            part = _frame_of_block(block.extract_cells(np.flatnonzero(cells)), place)
            parts |= {name: part} if part else {}
        on_nodes = {name: values[kept] for name, values in on_nodes.items()}
        on_cells = {name: values[real_cells & inner] for name, values in on_cells.items()}
    mesh = shared_mesh(grid)
    if not mesh.dimension:  # in a cloud, a cell is a node
        if np.array_equal(connectivity(grid)[0], np.arange(grid.n_points)):
            on_nodes = {k: v for k, v in on_cells.items() if len(v) == grid.n_points} | on_nodes
        on_cells = {}
    return Frame(mesh, on_nodes, on_cells, constants, left_out, parts=parts, **marked)


def _thin_cells(
    dimensions: NDArray[np.int64], real: Flags, is_off_mesh: Flags, on_cells: Arrays
) -> Iterator[tuple[str, Flags]]:
    """Yield the name and the cells of a block's shells and beams, unless they only bound it."""
    highest = dimensions.max()
    for dimension, name in THIN_PARTS.items():
        cells = real & (dimensions == dimension) & (dimension < highest)
        if is_off_mesh[cells].any() or _has_results(on_cells, cells, dimension == highest - 1):
            yield name, cells


def _has_results(on_cells: Arrays, cells: Flags, may_bound: bool) -> bool:
    """Tell whether these cells hold results. Integers are marks, as is a boundary's one value."""
    arrays = (np.nan_to_num(one[cells]) for one in on_cells.values() if one.dtype.kind == "f")
    return any((values != values[:1]).any() if may_bound else values.any() for values in arrays)


def _arrays(table: Any, left_out: dict[str, str]) -> Arrays:
    """Return copies of the numeric arrays in one of VTK's tables. Note texts in `left_out`."""
    to_numpy = optional("vtkmodules.util.numpy_support", "mesh").vtk_to_numpy
    arrays = {}
    for index in range(table.GetNumberOfArrays()):
        array, name = table.GetAbstractArray(index), table.GetArrayName(index)
        if not name or not array.GetNumberOfTuples():
            continue
        if array.IsA("vtkBitArray"):
            bits = [array.GetValue(k) for k in range(array.GetNumberOfValues())]
            values = np.array(bits, np.uint8).reshape(array.GetNumberOfTuples(), -1)
            arrays[name] = values[:, 0] if values.shape[1] == 1 else values
        elif array.IsNumeric():
            arrays[name] = np.array(to_numpy(array))
        elif not name.startswith(("vtk", "_PYVISTA")):
            left_out[name] = "text"
            if array.IsA("vtkStringArray") and array.GetNumberOfValues() == 1:
                arrays[name] = np.array([array.GetValue(0)], str)
    return arrays


def _component_names(block: Any) -> dict[str, tuple[str, ...]]:
    """Return the names of the components of each array that names them all."""
    names = {}
    for table in (block.GetCellData(), block.GetPointData()):
        for array in map(table.GetAbstractArray, range(table.GetNumberOfArrays())):
            texts = tuple(map(array.GetComponentName, range(array.GetNumberOfComponents())))
            if len(texts) > 1 and all(isinstance(text, str) and text for text in texts):
                names[array.GetName()] = texts
    return names


def _blanked(values: NDArray[Any], hidden: NDArray[np.bool_]) -> NDArray[Any]:
    return np.where(hidden, np.nan, values.T).T if hidden.any() else values


def _bare(data: Any) -> Any:
    """Return a data set as an unstructured grid. Of other kinds, only nodes and cells are kept."""
    if data.IsA("vtkUnstructuredGrid"):
        return data
    bare = type(data)()
    bare.CopyStructure(data)
    bare.clear_data()
    return unstructured(bare)


def _extracted(grid: Any, cells: NDArray[np.bool_]) -> tuple[Any, NDArray[Any]]:
    """Return a grid of the chosen cells in their order, and the numbers of the nodes they use."""
    bare = type(grid)()
    bare.CopyStructure(grid)
    bare.point_data["node"] = np.arange(grid.n_points)
    part = bare.extract_cells(np.flatnonzero(cells))
    return part, np.asarray(part.point_data["node"])


def _absorb(whole: Frame, part: Frame) -> bool:
    """Add the fields of a block that lies on the same nodes and cells, as DOLFINx writes them."""
    if part.mesh is not whole.mesh:
        if not np.array_equal(whole.mesh.points, part.mesh.points):
            return False
        from scipy.spatial import KDTree

        centres = cell_centres(whole.mesh.geometry)
        distances, cells = KDTree(centres).query(cell_centres(part.mesh.geometry))
        if distances.max(initial=0) > ROUNDING * np.ptp(whole.mesh.points, axis=0).max():
            return False
        for name, values in part.on_cells.items():
            part.on_cells[name] = np.full((len(centres), *values.shape[1:]), np.nan)
            part.on_cells[name][cells] = values
    for ours, theirs in ((whole.on_nodes, part.on_nodes), (whole.on_cells, part.on_cells)):
        for name, values in theirs.items():
            if whole.left_out.get(name) == CONFLICT:
                continue
            if not np.array_equal(ours.setdefault(name, values), values, equal_nan=True):
                del ours[name]
                whole.left_out[name] = CONFLICT
    return True


def _appended(pieces: Sequence[Frame]) -> Frame:
    """Join the pieces into one mesh. A field is NaN on the pieces that lack it."""
    append = optional("vtkmodules.vtkFiltersCore", "mesh").vtkAppendFilter()
    for piece in pieces:
        append.AddInputData(piece.mesh.geometry)
    append.Update()
    left_out: dict[str, str] = {}

    def joined(tables: list[Arrays], counts: list[int]) -> Arrays:
        rows = {name: values.shape[1:] for table in tables for name, values in table.items()}
        for name, row in list(rows.items()):
            if any(name in table and table[name].shape[1:] != row for table in tables):
                del rows[name]
                left_out[name] = "its number of components differs between the blocks"
        return {
            name: np.concatenate(
                [
                    table[name] if name in table else np.full((count, *row), np.nan)
                    for table, count in zip(tables, counts, strict=True)
                ]
            )
            for name, row in rows.items()
        }

    grids = [piece.mesh.geometry for piece in pieces]
    return Frame(
        shared_mesh(optional("pyvista", "mesh").wrap(append.GetOutput())),
        joined([piece.on_nodes for piece in pieces], [grid.n_points for grid in grids]),
        joined([piece.on_cells for piece in pieces], [grid.n_cells for grid in grids]),
        left_out=left_out,
    )
