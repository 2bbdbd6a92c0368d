"""Samples on points as .vtu files, which ParaView opens."""

from collections.abc import Iterable
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np

from oplearn.base.errors import OplearnError, optional
from oplearn.base.files import atomic_write
from oplearn.data.dataset import Dataset, cells_of, packed
from oplearn.data.points import POINTS, WEIGHTS
from oplearn.data.schema import Schema


def vtu_paths(path: Path, count: int) -> list[Path]:
    """One sample gets `path`, and several are numbered, as ParaView expects of a series."""
    return [path.with_stem(f"{path.stem}_{row}") for row in range(count)] if count > 1 else [path]


def write_vtu(blocks: Iterable[Dataset], count: int, path: Path) -> None:
    meshio, paths = optional("meshio", "mesh"), iter(vtu_paths(path, count))
    for data in blocks:
        if not Schema.of(data).scattered:
            raise OplearnError(f"Cannot write {path}: it takes fields on points. Use .h5 or .npz.")
        for row in range(len(data)):
            sample = {name: values[0] for name, values in packed(data, slice(row, row + 1)).items()}
            points, cells = sample.pop(POINTS), cells_of(data, row)
            if cells or (sample[WEIGHTS] == 1).all():
                del sample[WEIGHTS]
            fields = {}
            for name, values in sample.items():
                values = np.broadcast_to(values, (len(points), values.shape[-1]))
                # meshio puts the name into an XML attribute as it is.
                title = escape(name, {'"': "&quot;"})
                fields[title] = values[:, 0] if values.shape[1] == 1 else values
            cells = cells or {"vertex": np.arange(len(points))[:, None]}
            in_space = np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
            with atomic_write(next(paths)) as draft:
                meshio.vtu.write(str(draft), meshio.Mesh(in_space, cells, point_data=fields))
