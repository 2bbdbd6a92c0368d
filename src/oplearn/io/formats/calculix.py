"""CalculiX's .frd files in text: the mesh, and the results on its nodes at each increment."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, optional
from oplearn.io.formats.file import File
from oplearn.io.formats.marks import TENSORS, VECTORS, mark
from oplearn.io.mesh import positions_of_tags, wedge_order

# For each element type in the manual of CalculiX GraphiX: VTK's type, and the nodes in its order.
_ELEMENTS: dict[int, tuple[int, Any]] = {
    1: (12, range(8)),
    2: (13, range(6)),
    3: (10, range(4)),
    4: (25, [*range(12), *range(16, 20), *range(12, 16)]),
    5: (26, [*range(9), 12, 13, 14, 9, 10, 11]),
    6: (24, range(10)),
    7: (5, range(3)),
    8: (22, range(6)),
    9: (9, range(4)),
    10: (23, range(8)),
    11: (3, range(2)),
    12: (21, range(3)),
}
# A block has a key, such as 2 for the nodes, the rest of its heading, and lines up to " -3".
_BLOCK = re.compile(rb"^ +(2|3|100)C(.*)\n((?: -[1245].*\n)*) -3", re.MULTILINE)
_COMPONENT = re.compile(rb"^ -5  (.{8})", re.MULTILINE)
_FREQUENCY, _BUCKLING = b"2", b"4"  # the kinds of analysis whose steps are modes
_VECTOR, _MATRIX = b"2", b"4"
_VALUE = 12  # characters


def read_frd(file: File) -> tuple[list[float], Callable[[int], Any], dict[str, list[float]]]:
    """Return the file's times, a function that reads a frame's blocks, and each field's times."""
    content = file.path.read_bytes().replace(b"\r", b"")
    heading = re.search(rb"^ +2C.*?(\d) *$", content, re.MULTILINE)
    if heading and heading[1] not in b"01":
        raise OplearnError(
            f"Cannot read {file}: it is binary. Ask CalculiX for text, with *NODE FILE and "
            "*EL FILE in place of *NODE OUTPUT and *ELEMENT OUTPUT."
        )
    if not (heading and content.rstrip().endswith(b"9999")):
        raise OplearnError(f"Cannot read {file}: it is cut short. Did the solver finish?")
    width, blocks = 10 if heading[1] == b"1" else 5, _BLOCK.findall(content)
    named = {key: lines for key, _, lines in blocks}
    tags, points = _rows(named[b"2"], width)
    grid = _grid(points, tags, named[b"3"], width)

    fields: dict[str, dict[float, tuple[bytes, list[bytes]]]] = {}
    modes: dict[str, int] = {}
    for _, head, lines in (block for block in blocks if block[0] == b"100"):
        name, time = lines[5:13].decode().strip(), float(head[6:18])
        kind = head[50:52].strip()
        if kind == _FREQUENCY or (kind == _BUCKLING and time):  # its first block is the base state
            modes[name] = modes.get(name, 0) + 1
            name, time = f"{name}_mode{modes[name]}", 0.0
        # The last entry of a vector, ALL, is for the viewer to work out, and has no values.
        kinds = [line[18:23].strip() for line in re.findall(rb"(?m)^ -5.*", lines)]
        fields.setdefault(name, {})[time] = lines, kinds
    times = sorted({time for name in fields if "_mode" not in name for time in fields[name]})
    for name in [name for name in fields if "_mode" not in name and max(fields[name]) < times[-1]]:
        # It belongs to an earlier load than the others, and must not pass for the last.
        fields[f"{name}_until_{max(fields[name]):g}"] = fields[name]
        del fields[name]

    def frame(number: int) -> Any:
        mesh = grid.copy(deep=False)
        for name, by_time in fields.items():
            if earlier := [t for t in by_time if len(by_time) == 1 or t <= times[number]]:
                lines, kinds = by_time[max(earlier)]
                node_tags, values = _rows(lines, width)
                mesh.point_data[name] = np.full((len(tags), values.shape[1]), np.nan)
                whole = mesh.point_data[name].reshape(len(tags), -1)
                whole[positions_of_tags(node_tags, tags)] = values
                array = mesh.GetPointData().GetArray(name)
                for index, text in enumerate(_COMPONENT.findall(lines)[: values.shape[1]]):
                    array.SetComponentName(index, text.decode(errors="replace").strip())
                if kinds[0] in (_VECTOR, _MATRIX):
                    mark(mesh, VECTORS if kinds[0] == _VECTOR else TENSORS, name)
        return [mesh]

    return times, frame, {name: sorted(by_time) for name, by_time in fields.items()}


def _rows(lines: bytes, width: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the tags and the values of a block. Its columns have fixed widths and may touch."""
    lines = re.sub(rb"\n -2 {%d}" % width, b"", lines)  # over six values go on in the next line
    rows = re.findall(rb"(?m)^ -1(.{%d})(.*?) *$" % width, lines)
    tags, texts = zip(*rows, strict=True)
    values = np.frombuffer(b"".join(texts), f"S{_VALUE}").astype(float)
    return np.array(tags).astype(np.int64), values.reshape(len(rows), -1)


def _grid(points: NDArray[Any], tags: NDArray[Any], lines: bytes, width: int) -> Any:
    cells, types = [], []
    for element in lines.split(b" -1")[1:]:
        head, *rows = element.rstrip().split(b"\n")
        number, order = _ELEMENTS[int(head[width : width + 5])]
        nodes = np.frombuffer(b"".join(row[3:].rstrip() for row in rows), f"S{width}")
        cells.append(nodes[wedge_order() if number == 13 else list(order)])
        types.append(number)
    lengths = list(map(len, cells))
    nodes = positions_of_tags(np.concatenate(cells).astype(np.int64), tags)
    listed = np.insert(nodes, np.cumsum([0, *lengths[:-1]]), lengths)
    return optional("pyvista", "mesh").UnstructuredGrid(listed, np.array(types, np.uint8), points)
