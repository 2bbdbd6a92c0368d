"""Files that oplearn wrote, above all its own .h5 format, which docs/files.md specifies."""

import json
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.field import Field
from oplearn.data.points import CELLS, POINTS, WEIGHTS
from oplearn.io.formats.file import Contents
from oplearn.io.layouts.plain import read_plain
from oplearn.io.reading import Labelled, Reading
from oplearn.io.record import take_record
from oplearn.io.stored import held

VERSION = 1
HEADER = "oplearn"
COUNTS = "counts/{}"  # how many rows of a joined array each sample has


def read_native(contents: Contents) -> Reading | None:
    """The reading of a file that oplearn wrote; None if the file says nothing of that."""
    names, predicted = take_record(contents)
    if text := contents.attributes.get("/", {}).get(HEADER):
        reading = _read_h5(contents, json.loads(text))
    elif names is not None or predicted:
        from oplearn.io.layouts import LAYOUTS

        known = (read(contents) for read in LAYOUTS)
        reading = next(filter(None, known), None) or read_plain(contents)
    else:
        return None
    # Arrays may have been cut or joined since, with the names left as they were.
    counts = {entry.count for entry in reading.fields.values() if entry.values.ndim}
    if names is not None and len(names) in counts:
        reading.run_names = names
    reading.predicted = predicted
    return reading


def _read_h5(contents: Contents, header: dict[str, Any]) -> Reading:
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
        name, field = entry["name"], Field.from_json(entry)
        array = contents.arrays.get(entry["path"])
        if array is None or array.ndim != len(field.layout) + (not field.scattered):
            raise ValueError(f"{entry['path']} is not as the header describes it")
        if field.scattered:
            _add_joined(reading, contents, name, entry["path"], field.layout.index("p"), field.unit)
        else:
            axes = {axis.name: axis for axis in field.axes}
            geometry = tuple(axes.get(label) for label in field.layout)
            reading.fields[name] = Labelled(array, field.layout, geometry, field.unit)
            reading.trajectories |= bool(field.frames)
    if reading.points:
        reading.inputs = [name for name in reading.inputs if name not in (POINTS, WEIGHTS)]
        for path in (path for path in contents.arrays if path.startswith(f"{CELLS}/")):
            _add_joined(reading, contents, path, path, 0, "")
    return reading


def _add_joined(
    reading: Reading, contents: Contents, name: str, path: str, axis: int, unit: str
) -> None:
    ends = contents.arrays[COUNTS.format(path)].whole().cumsum()
    samples = np.split(contents.arrays[path].whole(), ends[:-1])
    parts = tuple(held(np.moveaxis(sample, 0, axis)[None]) for sample in samples)
    reading.fields[name], reading.points = Labelled.ragged(parts, unit), POINTS
