"""Files that oplearn wrote, above all its own .h5 format, which docs/files.md specifies."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, warn
from oplearn.data.field import DISCRETE, POSITIONS, TENSOR, VECTOR, Field
from oplearn.data.lazy import Box, LazyArray, concatenate, held
from oplearn.data.points import CELLS, POINTS
from oplearn.data.stored import field_from_json
from oplearn.io.formats.file import Contents
from oplearn.io.layouts.plain import read_plain
from oplearn.io.reading import Labelled, Reading
from oplearn.io.record import ARRAYS, FIELDS, take_record

VERSION = 2
HEADER = "oplearn"
COUNTS = "counts/{}"  # how many rows of a joined array each sample has
FRAMES, TIMES = "frames/{}", "times/{}"  # of a joined field: each sample's number, and their times
COORDINATES = "oplearn_coordinates/"  # in a .npz: how the names of coordinates and times start
REPEATED = -1  # in place of a count: the sample has the rows of the one before


def read_native(contents: Contents) -> Reading | None:
    """Read a file that oplearn wrote.

    Return None if the file does not say that oplearn wrote it.
    """
    text = contents.attributes.get("/", {}).get(HEADER) or _header_of_npz(contents)
    names, predicted = take_record(contents)
    if text:
        reading = _read_described(contents, json.loads(text))
    elif names is not None or predicted:
        from oplearn.io.layouts import LAYOUTS

        known = (read(contents) for read in LAYOUTS)
        reading = next(filter(None, known), None) or read_plain(contents)
        reading.fields = {name: _unpadded(entry) for name, entry in reading.fields.items()}
    else:
        return None
    # Arrays may have been cut or joined since, with the names left as they were.
    counts = {entry.count for entry in reading.fields.values() if entry.values.ndim}
    if names is not None and len(names) in counts:
        reading.run_names = names
    reading.predicted = predicted
    return reading


def _unpadded(entry: Labelled) -> Labelled:
    """Return the field without the frames that fill up its shorter runs, whose times are NaN."""
    padded = any(np.isnan(run_times[-1]) for run_times in entry.times)
    if not padded or "t" not in (entry.labels or ()) or len(entry.times) != entry.count:
        return entry
    axis = 1 + (entry.labels or ()).index("t")
    times = tuple(run_times[~np.isnan(run_times)] for run_times in entry.times)
    runs = (entry.values.cut(0, row, row + 1) for row in range(entry.count))
    parts = tuple(
        run.cut(axis, 0, len(run_times)) for run, run_times in zip(runs, times, strict=True)
    )
    return replace(entry, values=Labelled.ragged(parts, "").values, parts=parts, times=times)


def _header_of_npz(contents: Contents) -> str | None:
    """Return an .npz file's description of its fields, if that still holds.

    It does not if arrays have been added, dropped or cut since it was written.
    """
    if not isinstance(text := contents.texts.get(FIELDS), str):
        return None
    entries = {**contents.arrays, **contents.texts}
    shapes = {k: list(np.shape(entry)) for k, entry in entries.items() if k not in ARRAYS}
    if json.loads(text)["shapes"] == shapes:
        return text
    for name in [name for name in contents.arrays if name.startswith(COORDINATES)]:
        del contents.arrays[name]
    warn(f"{contents.file} was changed after oplearn wrote it, so its coordinates are not used.")
    return None


def _read_described(contents: Contents, header: dict[str, Any]) -> Reading:
    if header["version"] > VERSION:
        raise OplearnError(
            f"{contents.file} has version {header['version']} of oplearn's data format, and this "
            f"release reads up to version {VERSION}. Upgrade oplearn."
        )
    reading = Reading(str(contents.file), layout="oplearn", stacked=True)
    reading.symmetries = tuple(header["symmetries"])
    reading.inputs = [entry["name"] for entry in header["inputs"]]
    reading.outputs = [entry["name"] for entry in header["outputs"]]
    for entry in header["inputs"] + header["outputs"]:
        name, path = entry["name"], entry["path"]
        field = field_from_json(name, entry)
        array = contents.arrays.get(path)
        if field.categories:
            reading.fields[name] = replace(Labelled.of_text(contents.texts[path]), not_data="")
            continue
        if array is not None and COUNTS.format(path) in contents.arrays:
            labelled = Labelled.ragged(_samples(contents, path, field), "")
        elif array is not None and array.ndim == 1 + len(field.layout):
            labelled = Labelled(array)
        else:
            raise ValueError(f"{path} is not as the header describes it")
        axes = {axis.name: axis for axis in field.domain.axes}
        geometry = tuple(axes.get(label) for label in field.layout)
        labelled = replace(labelled, labels=field.layout, geometry=geometry, unit=field.unit)
        labelled = replace(labelled, component_names=field.component_names)
        if field.frames:
            times: tuple[Any, ...] = ()
            if TIMES.format(path) in contents.arrays:
                times = tuple(map(np.asarray, _split(contents, TIMES.format(path))))
            elif "times" in entry:
                times = tuple(np.atleast_2d(contents.arrays[entry["times"]].whole()))
            labelled = replace(labelled, times=times, time_step=field.frames.step)
            reading.trajectories |= field.frames.stepped
        reading.fields[name] = labelled
        reading.vectors += (name,) if field.kind == VECTOR else ()
        reading.tensors += (name,) if field.kind == TENSOR else ()
        reading.discrete += (name,) if field.kind == DISCRETE else ()
        if field.is_geometry:
            _set_aside_mesh(reading, name, field)
    for path in (path for path in contents.arrays if path.startswith(f"{CELLS}/")):
        parts = tuple(held(np.asarray(rows)[None]) for rows in _split(contents, path))
        reading.fields[path] = Labelled.ragged(parts, "")
    return reading


def _set_aside_mesh(reading: Reading, name: str, field: Field) -> None:
    if not (field.part and field.kind == POSITIONS):  # which asks for its part
        reading.inputs = [other for other in reading.inputs or () if other != name]
    if field.on_points:
        reading.points = POINTS
        return
    entry = reading.fields.pop(name)
    whole = concatenate(entry.parts) if entry.parts else entry.values
    for index, label in enumerate("xyz"[: field.components] if field.kind == POSITIONS else ""):
        values = whole.take(len(field.layout), index)
        reading.curvilinear[label] = f"{POINTS}/{label}"
        reading.fields[f"{POINTS}/{label}"] = Labelled(
            values, field.layout[:-1], not_data="a coordinate of the grid"
        )


def _split(contents: Contents, path: str) -> list[LazyArray]:
    """Split a joined array into the rows of each sample."""
    samples, start = list[LazyArray](), 0
    for count in contents.arrays[COUNTS.format(path)].whole().tolist():
        if count == REPEATED:
            samples.append(samples[-1])
        else:
            samples.append(contents.arrays[path].cut(0, start, start := start + count))
    return samples


def _samples(contents: Contents, path: str, field: Field) -> tuple[LazyArray, ...]:
    """Return each sample of a joined field, in the user's layout.

    In the joined array, the rows are the samples' frames and points.
    """
    samples, joined = _split(contents, path), [label for label in "tp" if label in field.layout]
    if not field.frames:  # read them at once
        whole = dict(zip(map(id, samples), samples, strict=True))
        arrays = np.split(
            contents.arrays[path].whole(), np.cumsum([len(one) for one in whole.values()])
        )
        read = dict(zip(whole, map(held, arrays), strict=False))
        samples = [read[id(sample)] for sample in samples]
    elif len(joined) == 2:
        samples = list(
            map(_by_frame, samples, contents.arrays[FRAMES.format(path)].whole().tolist())
        )
    first = [field.layout.index(label) for label in joined]
    order = np.argsort([*first, *(axis for axis in range(len(field.layout)) if axis not in first)])
    return tuple(sample.transpose(order.tolist()).repeat(0, 1) for sample in samples)


def _by_frame(rows: LazyArray, frames: int) -> LazyArray:
    points = len(rows) // frames

    def read(box: Box) -> Any:
        block = rows[box[0].start * points : box[0].stop * points]
        return block.reshape(-1, points, *rows.shape[1:])[:, *box[1:]]

    return LazyArray((frames, points, *rows.shape[1:]), rows.dtype, read)
