"""oplearn's own .h5 format, which docs/files.md specifies."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.base.files import atomic_write
from oplearn.data.dataset import Dataset, cells_of
from oplearn.data.field import Field
from oplearn.data.points import CELLS, POINTS, WEIGHTS
from oplearn.io.formats.file import Contents
from oplearn.io.reading import Labelled, Reading
from oplearn.io.stored import held

VERSION = 1
HEADER = "oplearn"
COUNTS = "counts/{}"  # how many rows of a joined array each sample has


def _header(data: Dataset) -> dict[str, Any]:
    def entries(side: str, names: Iterable[str]) -> list[dict[str, Any]]:
        # HDF5 cannot take every name, and no identifier can clash with a number.
        return [
            {"name": name, "path": f"{side}/{name if name.isidentifier() else index}"}
            | data.fields[name].to_json()
            for index, name in enumerate(names)
        ]

    return {
        "version": VERSION,
        "inputs": entries("inputs", data.inputs),
        "outputs": entries("outputs", data.outputs),
        "symmetries": list(data.symmetries),
    }


def write_h5(blocks: Iterable[Dataset], count: int, path: Path) -> None:
    with atomic_write(path) as draft, h5py.File(draft, "w") as root:
        start = 0
        for block in blocks:
            header, rows = _header(block), slice(start, start + len(block))
            root.attrs[HEADER], arrays = json.dumps(header), block.inputs | block.outputs
            for entry in header["inputs"] + header["outputs"]:
                values, field = arrays[entry["name"]], block.fields[entry["name"]]
                if field.scattered:
                    samples = [np.moveaxis(v, field.layout.index("p"), 0) for v in values]
                    _append(root, entry["path"], samples, rows, count)
                else:
                    shape = (count, *values.shape[1:])
                    stored = root.require_dataset(entry["path"], shape, values.dtype, exact=True)
                    stored[rows] = values[:]
            cells = [cells_of(block, row) for row in range(len(block))]
            for kind, none in {k: v[:0] for one in cells for k, v in one.items()}.items():
                samples = [one.get(kind, none) for one in cells]
                _append(root, f"{CELLS}/{kind}", samples, rows, count)
            start += len(block)


def _append(root: Any, path: str, samples: list[Any], rows: slice, count: int) -> None:
    joined = np.concatenate(samples)
    if path not in root:
        root.create_dataset(path, data=joined[:0], maxshape=(None, *joined.shape[1:]))
    root[path].resize(len(root[path]) + len(joined), 0)
    root[path][-len(joined) :] = joined
    root.require_dataset(COUNTS.format(path), (count,), np.int64)[rows] = list(map(len, samples))


def read_native(contents: Contents) -> Reading | None:
    text = contents.attributes.get("/", {}).get(HEADER)
    if text is None:
        return None
    header = json.loads(text)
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
