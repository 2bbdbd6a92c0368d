"""Write oplearn's own .h5 format."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from oplearn.base.files import atomic_write
from oplearn.data.dataset import Dataset, all_cells, times_of
from oplearn.data.points import CELLS
from oplearn.data.ragged import Ragged
from oplearn.data.stored import field_to_json
from oplearn.io.layouts.native import COUNTS, FRAMES, HEADER, REPEATED, TIMES, VERSION
from oplearn.io.writers.result import Result


def header_of(data: Dataset, command: str) -> dict[str, Any]:
    """Return the description of the fields, with the path of each one's array."""

    def entries(side: str, names: Iterable[str]) -> list[dict[str, Any]]:
        # HDF5 cannot take every name, and no identifier can clash with a number.
        return [
            {"name": name, "path": f"{side}/{name if name.isidentifier() else index}"}
            | field_to_json(name, data.fields[name])
            for index, name in enumerate(names)
        ]

    return {
        "version": VERSION,
        "command": command,
        "inputs": entries("inputs", data.inputs),
        "outputs": entries("outputs", data.outputs),
        "symmetries": list(data.symmetries),
    }


def write_h5(blocks: Iterable[Dataset], result: Result, path: Path) -> None:
    count, record = len(result.runs), result.record
    with atomic_write(path) as draft, created(draft) as root:
        for name, array in record.arrays().items():
            root[name] = array.astype(h5py.string_dtype()) if array.dtype.kind == "U" else array
        start, last = 0, dict[str, Any]()
        for block in blocks:
            header = header_of(block, record.command)
            rows = slice(start, start + len(block))
            root.attrs[HEADER], arrays = json.dumps(header), block.inputs | block.outputs
            for entry in header["inputs"] + header["outputs"]:
                values, field = arrays[entry["name"]], block.fields[entry["name"]]
                if times := times_of(block).get(entry["name"]):
                    _append(root, TIMES.format(entry["path"]), times, rows, count, last)
                if field.on_points or field.is_geometry or isinstance(values, Ragged):
                    axes = [field.layout.index(label) for label in "tp" if label in field.layout]
                    samples = [np.moveaxis(np.asarray(v), axes, range(len(axes))) for v in values]
                    if len(axes) == 2:
                        frames = root.require_dataset(
                            FRAMES.format(entry["path"]), (count,), np.int64
                        )
                        frames[rows] = list(map(len, samples))
                        samples = [sample.reshape(-1, *sample.shape[2:]) for sample in samples]
                    _append(
                        root,
                        entry["path"],
                        samples,
                        rows,
                        count,
                        last if field.is_geometry else None,
                    )
                else:
                    if field.categories:
                        values = np.asarray(values).astype(h5py.string_dtype())
                    shape = (count, *values.shape[1:])
                    stored = root.require_dataset(entry["path"], shape, values.dtype, exact=True)
                    stored[rows] = values[:]
            cells = [all_cells(block, row) for row in range(len(block))]
            for kind, none in {k: v[:0] for one in cells for k, v in one.items()}.items():
                samples = [one.get(kind, none) for one in cells]
                _append(root, f"{CELLS}/{kind}", samples, rows, count, last)
            start += len(block)


def _append(
    root: Any, path: str, samples: list[Any], rows: slice, count: int, last: dict[str, Any] | None
) -> None:
    """Append samples. `last` holds each path's latest, so that a repeated one is stored once."""
    counts, new = [], [samples[0][:0]]
    for sample in samples:
        repeated = last is not None and path in last and np.array_equal(sample, last[path])
        counts.append(REPEATED if repeated and len(sample) else len(sample))
        new += [] if repeated else [sample]
        if last is not None:
            last[path] = sample
    joined = np.concatenate(new)
    if path not in root:
        root.create_dataset(path, data=joined[:0], maxshape=(None, *joined.shape[1:]))
    root[path].resize(len(root[path]) + len(joined), 0)
    root[path][len(root[path]) - len(joined) :] = joined
    root.require_dataset(COUNTS.format(path), (count,), np.int64)[rows] = counts


def written_by(path: Path, command: str) -> bool:
    with h5py.File(path) as root:
        return bool(json.loads(root.attrs[HEADER])["command"] == command)


@contextmanager
def created(path: Path) -> Iterator[h5py.File]:
    """Yield a new HDF5 file, on which a full disk raises an OSError.

    HDF5 crashes if it cannot flush an array while closing it, so no values are held back.
    """
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    access.set_cache(0, 0, 0, 0.75)
    access.set_libver_bounds(h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_LATEST)
    access.set_fclose_degree(h5py.h5f.CLOSE_STRONG)
    root = h5py.File(h5py.h5f.create(bytes(path), fapl=access))
    try:
        yield root
    except BaseException:
        with suppress(OSError, RuntimeError):
            root.close()
        raise
    try:
        root.close()
    except RuntimeError as error:
        raise OSError("it could not be completed, as on a full disk") from error
