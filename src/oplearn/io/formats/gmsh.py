"""Gmsh's .msh files of versions 2 and 4.1, as text or binary, in which values go by tag."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, optional
from oplearn.io.formats.file import File
from oplearn.io.formats.marks import NAME, SUBSET, TENSORS, mark
from oplearn.io.mesh import cell_dimensions, positions_of_tags, wedge_order

_HEXAHEDRON_20 = [*range(9), 11, 13, 9, 16, 18, 19, 17, 10, 12, 14, 15]
# For each of Gmsh's element types: VTK's type, and the nodes in VTK's order.
_ELEMENTS: dict[int, tuple[int, Any]] = {
    15: (1, range(1)),
    1: (3, range(2)),
    2: (5, range(3)),
    3: (9, range(4)),
    4: (10, range(4)),
    5: (12, range(8)),
    6: (13, range(6)),
    7: (14, range(5)),
    8: (21, range(3)),
    9: (22, range(6)),
    10: (28, range(9)),
    11: (24, [*range(8), 9, 8]),
    12: (29, [*_HEXAHEDRON_20, 22, 23, 21, 24, 20, 25, 26]),
    13: (32, [*range(7), 9, 7, 12, 14, 13, 8, 10, 11, 15, 17, 16]),
    16: (23, range(8)),
    17: (25, _HEXAHEDRON_20),
    18: (26, [*range(7), 9, 7, 12, 14, 13, 8, 10, 11]),
    19: (27, [*range(6), 8, 10, 6, 7, 9, 11, 12]),
    **{kind: (68, range(nodes)) for kind, nodes in {26: 4, 27: 5, 28: 6}.items()},
    **{kind: (69, range(nodes)) for kind, nodes in {21: 10, 23: 15, 25: 21}.items()},
}
_SECTION = re.compile(rb"^\$(\w+)[ \r]*\n(.*?)\$End\1", re.DOTALL | re.MULTILINE)
_VIEWS = (b"NodeData", b"ElementData", b"ElementNodeData")
PHYSICAL = "gmsh:physical"


class _Elements(NamedTuple):
    kind: int
    tags: NDArray[Any]
    nodes: NDArray[Any]
    groups: NDArray[Any]  # for each element, a row of its physical groups


class _Numbers:
    """The numbers of one section, which are taken from its start. Types are as in `struct`."""

    def __init__(self, content: bytes, *, binary: bool) -> None:
        self.binary, self._start = binary, 0
        self._content: Any = content if binary else np.array(content.split(), float)

    def take(self, kind: str, count: int = 1) -> NDArray[Any]:
        return self.table(count, (kind, 1))[0][:, 0]

    def table(self, rows: int, *columns: tuple[str, int]) -> list[NDArray[Any]]:
        """Take the next rows of mixed types, and return one array for each (type, width)."""
        if self.binary:
            row = np.dtype([("", f"<{kind}", (width,)) for kind, width in columns])
            records = np.frombuffer(self._content, row, rows, self._start)
            self._start += records.nbytes
            parts = [records[name] for name in row.names or ()]
        else:
            ends = np.cumsum([width for _, width in columns])
            block = self._content[self._start : self._start + rows * ends[-1]]
            self._start += len(block)
            parts = np.split(block.reshape(rows, ends[-1]), ends[:-1], axis=1)
        kinds = [float if kind == "d" else np.int64 for kind, _ in columns]
        return [part.astype(kind) for part, kind in zip(parts, kinds, strict=True)]


def read_gmsh(file: File) -> tuple[list[float], Callable[[int], Any], dict[str, list[float]]]:
    """Return the file's times, a function that reads a frame's blocks, and each field's times."""
    content = file.path.read_bytes()
    sections = _SECTION.findall(content)
    named = dict(sections)
    if not {b"MeshFormat", b"Nodes", b"Elements"} <= named.keys():
        raise OplearnError(f"Cannot read {file}: it is no Gmsh file with nodes and elements.")
    if not content.rstrip().endswith(b"$End" + sections[-1][0]):
        raise OplearnError(f"Cannot read {file}: it is cut short, within its last section.")
    version, encoding = named[b"MeshFormat"].split()[:2]
    binary = encoding == b"1"
    try:
        if version.startswith(b"2"):
            tags, points, elements = _version_2(named, binary)
        elif version == b"4.1" and b"PartitionedEntities" not in named:
            tags, points, elements = _version_4(named, binary)
        else:
            raise OplearnError("Save it as version 4.1 or 2.2, without partitions.")
        grid, cell_tags, cell_of_tag = _grid(tags, points, elements)
        steps = _steps(sections, binary, tags, (cell_tags, cell_of_tag), elements)
        groups = _named_groups(named.get(b"PhysicalNames", b""), elements, grid, cell_of_tag)
    except OplearnError as error:
        raise OplearnError(f"Cannot read {file}. {error}") from error
    # Steps that were given no times are told apart by their numbers.
    timed = all(len({time for time, _ in by_step}) == len(by_step) for by_step in steps.values())
    fields = {
        key: {time if timed else float(step): values for (time, step), values in by_step.items()}
        for key, by_step in steps.items()
    }
    times = sorted({time for by_time in fields.values() if len(by_time) > 1 for time in by_time})

    def frame(number: int) -> Any:
        mesh = grid.copy(deep=False)
        for (section, name), by_time in fields.items():
            earlier = [time for time in by_time if len(by_time) == 1 or time <= times[number]]
            if earlier:
                arrays = mesh.cell_data if section == b"ElementData" else mesh.point_data
                arrays[name] = by_time[max(earlier)]
                if arrays[name].shape[1:] == (9,):
                    mark(mesh, TENSORS, name)
        return [mesh, *(_part(mesh, name, cells) for name, cells in groups.items())]

    return (
        times,
        frame,
        {PHYSICAL: []} | {name: sorted(timeline) for (_, name), timeline in fields.items()},
    )


def _named_groups(
    names: bytes, elements: list[_Elements], grid: Any, cell_of_tag: Any
) -> dict[str, Any]:
    """Return the cells of each physical group that has a name."""
    dimensions, cells_by_name = cell_dimensions(grid)[cell_of_tag], {}
    for dimension, group, name in re.findall(rb'(\d) +(\d+) +"(.*)"', names):
        members = np.concatenate([(one.groups == int(group)).any(1) for one in elements])
        if len(cells := np.unique(cell_of_tag[members & (dimensions == int(dimension))])):
            cells_by_name[name.decode(errors="replace")] = cells
    return cells_by_name


def _part(mesh: Any, name: str, cells: NDArray[Any]) -> Any:
    part = mesh.extract_cells(cells)
    mark(part, NAME, name)
    mark(part, SUBSET)
    return part


def _version_2(named: dict[bytes, bytes], binary: bool) -> tuple[Any, Any, list[_Elements]]:
    count, rest = named[b"Nodes"].split(b"\n", 1)
    tags, points = _Numbers(rest, binary=binary).table(int(count), ("i", 1), ("d", 3))
    count, rest = named[b"Elements"].split(b"\n", 1)
    rows: dict[tuple[int, int], list[Any]] = {}
    if binary:
        numbers, left = _Numbers(rest, binary=True), int(count)
        while left > 0:
            kind, some, labels = numbers.take("i", 3)
            width = 1 + labels + len(_element(kind)[1])
            rows.setdefault((kind, labels), []).extend(numbers.table(some, ("i", width))[0])
            left -= some
    else:
        for line in rest.strip().splitlines():
            tag, kind, labels, *others = map(int, line.split())
            rows.setdefault((kind, labels), []).append([tag, *others])
    elements = []
    for (kind, labels), block in zip(rows, map(np.array, rows.values()), strict=True):
        groups = block[:, 1:2] * (labels > 0)
        elements.append(_Elements(kind, block[:, 0], block[:, 1 + labels :], groups))
    return tags[:, 0], points, elements


def _version_4(named: dict[bytes, bytes], binary: bool) -> tuple[Any, Any, list[_Elements]]:
    groups = {}
    if b"Entities" in named:
        numbers = _Numbers(named[b"Entities"], binary=binary)
        for dimension, count in enumerate(numbers.take("Q", 4)):
            for _ in range(count):
                (entity,), _ = numbers.take("i"), numbers.take("d", 6 if dimension else 3)
                groups[dimension, entity] = [*numbers.take("i", numbers.take("Q")[0]), 0]
                if dimension:
                    numbers.take("i", numbers.take("Q")[0])  # its boundary
    numbers, tags, points = _Numbers(named[b"Nodes"], binary=binary), [], []
    for _ in range(numbers.take("Q", 4)[0]):
        (dimension, _, parametric), (count,) = numbers.take("i", 3), numbers.take("Q")
        tags.append(numbers.take("Q", count))
        points.append(numbers.table(count, ("d", 3 + dimension * parametric))[0][:, :3])
    numbers, elements = _Numbers(named[b"Elements"], binary=binary), []
    for _ in range(numbers.take("Q", 4)[0]):
        (dimension, entity, kind), (count,) = numbers.take("i", 3), numbers.take("Q")
        element_tags, nodes = numbers.table(count, ("Q", 1), ("Q", len(_element(kind)[1])))
        group = np.tile(groups.get((dimension, entity), [0]), (count, 1))
        elements.append(_Elements(kind, element_tags[:, 0], nodes, group))
    return np.concatenate(tags), np.concatenate(points), elements


def _element(kind: int) -> tuple[int, Any]:
    if kind not in _ELEMENTS:
        raise OplearnError(f"Its elements of type {kind} are not supported. Export it as .vtk.")
    return _ELEMENTS[kind]


def _grid(tags: Any, points: Any, elements: list[_Elements]) -> tuple[Any, Any, Any]:
    """Return the mesh, the tags of all elements, and the cell that each tag stands for."""
    cells, types, groups, cell_of_tag, count = [], [], [], [], 0
    for block in elements:
        number, order = _element(block.kind)
        nodes = positions_of_tags(block.nodes[:, wedge_order() if number == 13 else order], tags)
        # Version 2 lists an element once for each physical group that has it, under a new tag.
        _, firsts, same = np.unique(nodes, return_index=True, return_inverse=True, axis=0)
        kept = np.sort(firsts)
        cell_of_tag.append(count + np.searchsorted(kept, firsts[same.ravel()]))
        cells.append(np.insert(nodes[kept], 0, len(order), axis=1).ravel())
        types.append(np.full(len(kept), number, np.uint8))
        groups.append(block.groups[kept, 0])
        count += len(kept)
    pyvista = optional("pyvista", "mesh")
    grid = pyvista.UnstructuredGrid(np.concatenate(cells), np.concatenate(types), points)
    if np.concatenate(groups).any():
        grid.cell_data[PHYSICAL] = np.concatenate(groups)
    return grid, np.concatenate([block.tags for block in elements]), np.concatenate(cell_of_tag)


def _steps(
    sections: list[tuple[bytes, bytes]],
    binary: bool,
    tags: NDArray[Any],
    cells: tuple[NDArray[Any], NDArray[Any]],
    elements: list[_Elements],
) -> dict[tuple[bytes, str], dict[tuple[float, int], NDArray[Any]]]:
    """Return each field's values by time and step. Nodes and elements without a value have NaN."""
    steps: dict[tuple[bytes, str], dict[tuple[float, int], NDArray[Any]]] = {}
    cell_tags, cell_of_tag = cells
    for section, rest in (pair for pair in sections if pair[0] in _VIEWS):
        header = []
        for _ in ("texts", "reals", "integers"):
            count, rest = rest.split(b"\n", 1)
            *lines, rest = rest.split(b"\n", int(count))
            header.append(lines)
        name, time = header[0][0].decode().strip().strip('"'), float([*header[1], b"0"][0])
        step, components, rows = map(int, header[2][:3])
        numbers = _Numbers(rest, binary=binary)
        if section == b"ElementNodeData":
            value_tags, values = _averaged_at_nodes(numbers, rows, components, elements)
        else:
            value_tags, values = numbers.table(rows, ("i", 1), ("d", components))
        if section == b"ElementData":
            size, places = (
                cell_of_tag.max() + 1,
                cell_of_tag[positions_of_tags(value_tags.ravel(), cell_tags)],
            )
        else:
            size, places = len(tags), positions_of_tags(value_tags.ravel(), tags)
        blank = np.full((size, components), np.nan)
        steps.setdefault((section, name), {}).setdefault((time, step), blank)[places] = values
    return steps


def _averaged_at_nodes(
    numbers: _Numbers, rows: int, components: int, elements: list[_Elements]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the tags of nodes, and at each the mean of the values that its elements give it."""
    nodes_of = {tag: row for one in elements for tag, row in zip(one.tags, one.nodes, strict=True)}
    nodes, values = [], []
    for _ in range(rows):
        tag, count = numbers.take("i", 2)
        if count > len(nodes_of[tag]):
            raise OplearnError("Its ElementNodeData are of a higher order than its elements.")
        nodes.append(nodes_of[tag][:count])
        values.append(numbers.table(count, ("d", components))[0])
    node_tags, places, counts = np.unique(
        np.concatenate(nodes), return_inverse=True, return_counts=True
    )
    totals = np.zeros((len(node_tags), components))
    np.add.at(totals, places, np.concatenate(values))
    return node_tags, totals / counts[:, None]
