"""Write samples on points as .vtu files, which ParaView opens."""

import re
from collections.abc import Iterable
from glob import escape as escape_glob
from itertools import count as count_from
from itertools import takewhile
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.base.files import atomic_write
from oplearn.base.overwrite import has_mark, marked_markup, passes
from oplearn.data.dataset import Dataset, cells_of, packed
from oplearn.data.points import POINTS, WEIGHTS
from oplearn.data.schema import Schema
from oplearn.io.mesh import to_pyvista
from oplearn.io.record import NAMES, Record, read_xml_comment, xml_comment


def vtu_paths(path: Path, count: int) -> list[Path]:
    """One sample gets `path`, and several are numbered, as ParaView expects of a series."""
    return [_numbered(path, row) for row in range(count)] if count > 1 else [path]


def stale_vtu_paths(path: Path, count: int, command: str) -> list[Path]:
    """The files of an earlier series of this name that `count` samples would not replace."""

    def in_series(file: Path) -> bool:
        return has_mark(file, command) and read_xml_comment(file)["series"] == path.name

    numbered = re.compile(rf"{re.escape(path.stem)}(_\d+)?")
    alike = path.parent.glob(f"{escape_glob(path.stem)}*{path.suffix}")
    others = {file for file in alike if numbered.fullmatch(file.stem)} - {*vtu_paths(path, count)}
    stale = {file for file in others if passes(in_series, file)}
    if count > 1 and command != Record.command and _numbered(path, 0).exists():
        # Whoever wrote them, the files that follow on would be read as part of the new series.
        stale.update(takewhile(Path.is_file, (_numbered(path, row) for row in count_from(count))))
    return sorted(stale)


def write_vtu(blocks: Iterable[Dataset], count: int, path: Path, record: Record) -> None:
    arrays = record.arrays()
    samples = ((data, row) for data in blocks for row in range(len(data)))
    with atomic_write(path) as draft:
        files = vtu_paths(draft, count)
        for index, (data, row) in enumerate(samples):
            if not Schema.of(data).on_points:
                raise OplearnError(
                    f"Cannot write {path}: it takes fields on points. Use .h5 or .npz."
                )
            _mesh(data, row).save(files[index])
            own = {name: (a[index] if a.ndim else a).item() for name, a in arrays.items()}
            comment = xml_comment({"series": path.name, "name": own.pop(NAMES, None)})
            text = _with_flags(files[index].read_text("utf-8"), own) + comment
            files[index].write_text(marked_markup(text, record.command), "utf-8")


def _numbered(path: Path, row: int) -> Path:
    return path.with_stem(f"{path.stem}_{row}")


def _mesh(data: Dataset, row: int) -> Any:
    """One sample as a PyVista mesh."""
    sample = {name: values[0] for name, values in packed(data, slice(row, row + 1)).items()}
    points, cells = sample.pop(POINTS), cells_of(data, row)
    if cells or (sample[WEIGHTS] == 1).all():
        del sample[WEIGHTS]
    mesh = to_pyvista(points, cells)
    for name, values in sample.items():
        values = np.broadcast_to(values, (len(points), values.shape[-1]))
        title = escape(name, {'"': "&quot;"})  # VTK puts the name into an XML attribute as it is
        mesh.point_data.set_array(np.array(values[:, 0] if values.shape[1] == 1 else values), title)
    return mesh


def _with_flags(text: str, flags: dict[str, bool]) -> str:
    """The file's XML with the flags as field data."""
    if not flags:
        return text
    arrays = "".join(
        f'<DataArray type="UInt8" Name="{name}" NumberOfTuples="1" format="ascii">{flag:d}'
        "</DataArray>\n"
        for name, flag in flags.items()
    )
    return text.replace("<Piece ", f"<FieldData>\n{arrays}</FieldData>\n<Piece ", 1)
