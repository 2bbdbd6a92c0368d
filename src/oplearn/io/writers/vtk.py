"""Write VTK's files, which ParaView opens: one for each run, or a .pvd series for each."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import escape as escape_glob
from itertools import count as count_from
from itertools import takewhile
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, quoteattr

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import listing, optional
from oplearn.base.files import atomic_write, valid_text
from oplearn.base.overwrite import has_mark, marked_markup, passes
from oplearn.data.axis import Numbers
from oplearn.data.dataset import Dataset
from oplearn.data.field import Field
from oplearn.data.times import same_times
from oplearn.io.record import NAMES, VTK_SUFFIXES, Names, Record, read_xml_comment, xml_comment
from oplearn.io.writers.result import Result
from oplearn.io.writers.vtk_mesh import Canvas, canvas_of, has_time, nodes_of, sample_of

SUFFIXES = VTK_SUFFIXES
SERIES, BLOCKS = ".pvd", ".vtm"
WHOLE = "internalMesh"  # the block of the mesh itself
TIME_STAMP = "TimeValue"
LONGEST_NAME = 40  # characters of a run's name that go into a file's


def paths(path: Path, names: Names) -> list[Path]:
    """Return the file of each run: `path` itself for one run, and NAME_RUN.vtu for several."""
    if len(names) == 1:
        return [path]
    words = [re.sub(r"[^\w.+-]", "_", valid_text(str(name)))[-LONGEST_NAME:] for name in names]
    if len({word.casefold() for word in words}) < len(words):
        words = [f"{row}_{word}" for row, word in enumerate(words)]
    return [path.with_stem(f"{path.stem}_{word}") for word in words]


def replaced(path: Path, names: Names, command: str) -> list[Path]:
    """Return the files that writing these runs would replace or delete.

    They are the runs' files, those left of an earlier series of this name, and their frames.
    """
    run_files = paths(path, names)

    def in_series(file: Path) -> bool:
        return has_mark(file, command) and read_xml_comment(file)["series"] == path.name

    alike = set(path.parent.glob(f"{escape_glob(path.stem)}*{path.suffix}")) - {*run_files}
    files = {*run_files, *(file for file in alike if passes(in_series, file))}
    if (
        command != Record.command
        and run_files[0].stem == f"{path.stem}_0"
        and run_files[0].exists()
    ):
        # Whoever wrote them, the files that follow on would be read as part of the new series.
        numbered = (path.with_stem(f"{path.stem}_{row}") for row in count_from(len(run_files)))
        files.update(takewhile(Path.is_file, numbered))
    for index in list(files) if path.suffix.lower() in (SERIES, BLOCKS) else ():
        listed = _folder_of(index).glob("*.vt[uirs]")
        files.update(file for file in listed if re.fullmatch(r"(frame|part)_\d+", file.stem))
    return sorted(files)


def obstacle(result: Result, suffix: str) -> str:
    if (main := _main(result)) is None:
        return "it takes fields on a mesh or a grid"
    fields, placed = result.fields, _placed(result)
    if (
        suffix != BLOCKS
        and len({fields[k].part for k in result.outputs if nodes_of(fields[k])[0]}) > 1
    ):
        return "it holds one mesh, and the outputs lie on several parts"
    if others := [k for k in result.outputs if k not in placed and nodes_of(fields[k])[0]]:
        return (
            f"it holds one mesh or grid, and {listing(others)} and {main!r} lie on different ones"
        )
    timed = [name for name in placed if has_time(fields[name])]
    if timed and suffix != SERIES:
        return f"it holds one time, and there are several of {listing(timed)}"
    for name in timed[1:]:
        if not all(map(same_times, _times(result, timed[0]), _times(result, name))):
            return f"its fields share their times, unlike {timed[0]!r} and {name!r}"
    canvas = canvas_of(result, result.runs[0], fields[main])
    if suffix in (SERIES, BLOCKS) or canvas.cast(suffix):
        return ""
    return f"{main!r} lies on no {'surface of plain cells' if suffix == '.vtp' else 'such grid'}"


def write_vtk(blocks: Iterable[Dataset], result: Result, path: Path) -> None:
    names, flags = result.names, result.record.arrays()
    earlier = replaced(path, names, result.record.command)
    flags.pop(NAMES, None)
    placed, main = _placed(result), result.fields[str(_main(result))]
    times = {name: _times(result, name) for name, f in result.fields.items() if has_time(f)}
    runs = (data[row] for data in blocks for row in range(len(data)))
    with atomic_write(path) as draft:
        for row, (run, file) in enumerate(zip(runs, paths(draft, names), strict=True)):
            canvas, values = canvas_of(result, run, main), sample_of(run)
            on_mesh = {
                name: values[name] for name in placed if result.fields[name].part == main.part
            }
            constants = {k: np.uint8(v[row] if v.ndim else v) for k, v in flags.items()}
            beside: dict[str, Any] = dict(constants)
            for name in (k for k in values if k not in placed and not run.fields[k].is_geometry):
                beside[name] = run.inputs[name] if run.fields[name].categories else values[name]
                if name in times:
                    beside[f"{name}_times"] = times[name][row][: values[name].shape[-2]]
            title = None if result.record.names is None else valid_text(names[row])
            comment = xml_comment({"series": path.name, "name": title})
            ending = marked_markup(comment, result.record.command)
            if path.suffix.lower() == SERIES:
                frame_times = {name: times[name][row] for name in placed if name in times}
                _write_series(file, canvas, _frames(on_mesh, frame_times), beside, ending)
            elif path.suffix.lower() == BLOCKS:
                _write_blocks(file, result, run, {k: values[k] for k in placed}, beside, ending)
            else:
                _write_mesh(file, canvas, on_mesh, beside, ending)
        written = {path.parent / file.relative_to(draft.parent) for file in draft.parent.rglob("*")}
    for file in set(earlier) - written:
        file.unlink(missing_ok=True)
        if file.parent != path.parent:
            with suppress(OSError):  # other files are left in it
                file.parent.rmdir()


def _main(result: Result) -> str | None:
    """Return the field whose mesh or grid is written.

    That is the output with the most axes, or else an input.
    """

    def rank(name: str) -> tuple[bool, int]:
        return name in result.outputs, len(nodes_of(result.fields[name])[0])

    spatial = [name for name, field in result.fields.items() if nodes_of(field)[0]]
    return max(spatial, key=rank, default=None)


def _placed(result: Result) -> list[str]:
    """Return the names of the fields that lie on the mesh. The others become field data."""
    nodes = nodes_of(result.fields[str(_main(result))])
    fields = {name: field for name, field in result.fields.items() if not field.is_geometry}
    return [name for name, field in fields.items() if field.on_points or nodes_of(field) == nodes]


def _times(result: Result, name: str) -> list[Numbers]:
    """Return a field's times in each run, or the frames' numbers where times are not known."""
    field: Field = result.fields[name]
    count = field.shape[-1]
    default_times = np.arange(float(count)) if field.frames else field.axes[-1].coordinates(count)
    return result.times(name) or [default_times] * len(result.runs)


def _frames(
    values: dict[str, NDArray[Any]], times: dict[str, Numbers]
) -> Iterator[tuple[float, dict[str, NDArray[Any]]]]:
    """Yield each time with the fields at that time.

    Fields that have no `times` are in every frame.
    """
    first = next(iter(times), None)
    for frame, time in enumerate(times[first][: values[first].shape[-2]] if first else [0]):
        yield float(time), values | {name: values[name][..., frame, :] for name in times}


def _folder_of(index: Path) -> Path:
    """Return the folder of the files that a .pvd or a .vtm file lists."""
    return index.with_name(
        f"{index.stem}_{'parts' if index.suffix.lower() == BLOCKS else 'frames'}"
    )


def _write_blocks(
    index: Path,
    result: Result,
    run: Dataset,
    values: dict[str, NDArray[Any]],
    beside: dict[str, Any],
    ending: str,
) -> None:
    """Write a block for the mesh and for each part, on which the fields have no prefix."""
    folder, lines, fields = _folder_of(index), [], result.fields
    folder.mkdir()
    spatial = [one for one in (*run.fields.values(), *fields.values()) if nodes_of(one)[0]]
    for number, (part, field) in enumerate({one.part: one for one in spatial}.items()):
        canvas = canvas_of(result, run, field)
        file = folder / f"part_{number}{canvas.suffix}"
        part_values = {
            k.removeprefix(f"{part}/"): v for k, v in values.items() if fields[k].part == part
        }
        _write_mesh(file, canvas, part_values, {} if part else beside, ending)
        name, path = quoteattr(part or WHOLE), quoteattr(f"{folder.name}/{file.name}")
        lines.append(f'<DataSet index="{number}" name={name} file={path}/>')
    _write_index(index, "vtkMultiBlockDataSet", lines, ending)


def _write_index(index: Path, kind: str, lines: list[str], ending: str) -> None:
    start = ['<?xml version="1.0"?>', f'<VTKFile type="{kind}" version="1.0">', f"<{kind}>"]
    index.write_text("\n".join([*start, *lines, f"</{kind}>", "</VTKFile>", ending]), "utf-8")


def _write_series(
    index: Path,
    canvas: Canvas,
    frames: Iterable[tuple[float, dict[str, NDArray[Any]]]],
    beside: dict[str, Any],
    ending: str,
) -> None:
    folder, lines = _folder_of(index), []
    folder.mkdir()
    for number, (time, values) in enumerate(frames):
        file = folder / f"frame_{number:04}{canvas.suffix}"
        _write_mesh(file, canvas, values, {TIME_STAMP: time} | beside, ending)
        lines.append(
            f'<DataSet timestep="{time!r}" file={quoteattr(f"{folder.name}/{file.name}")}/>'
        )
    _write_index(index, "Collection", lines, ending)


def _write_mesh(
    file: Path,
    canvas: Canvas,
    on_mesh: dict[str, NDArray[Any]],
    beside: dict[str, Any],
    ending: str,
) -> None:
    def title(name: str) -> str:
        return escape(name, {'"': "&quot;"})  # VTK puts the name into an XML attribute as it is

    mesh = canvas.cast(file.suffix.lower())
    arrays = mesh.cell_data if canvas.on_cells else mesh.point_data
    for name, values in on_mesh.items():
        rows = canvas.in_order(values)
        arrays.set_array(np.array(rows[:, 0] if rows.shape[1] == 1 else rows), title(name))
        for index, text in enumerate(canvas.components.get(name, ())):
            arrays.VTKObject.GetAbstractArray(title(name)).SetComponentName(index, title(text))
    for name, values in beside.items():
        mesh.field_data.set_array(np.ravel(values), title(name))
    writer = getattr(
        optional("vtkmodules.vtkIOXML", "mesh"), f"vtkXML{type(mesh).__name__}Writer"
    )()
    writer.SetInputData(mesh)
    writer.SetDataModeToBinary()
    writer.WriteToOutputStringOn()  # VTK crashes if it meets a full disk itself
    if not writer.Write():
        raise OSError("VTK could not encode the mesh")
    file.write_text(writer.GetOutputString() + ending, "utf-8")
