"""Write plain arrays into a .npz file."""

import json
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from oplearn.base.files import atomic_write
from oplearn.base.overwrite import mark
from oplearn.data.dataset import Dataset
from oplearn.data.field import TENSOR
from oplearn.io.layouts.native import COORDINATES
from oplearn.io.record import FIELDS
from oplearn.io.writers.h5 import header_of
from oplearn.io.writers.result import Result


def obstacle(result: Result, suffix: str) -> str:
    for name in filter(result.differs_in_size, result.fields):
        is_mesh = not result.fields[name].frames
        return "the meshes differ in size" if is_mesh else "the runs differ in their frames"
    return ""


def write_npz(blocks: Iterable[Dataset], result: Result, path: Path) -> None:
    blocks, count, record = list(blocks), len(result.runs), result.record
    # An archive takes one array after another, so every block is needed once for each field.
    pieces = [block.inputs | block.outputs for block in blocks]
    with atomic_write(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        # No array holds the mark, so a file that a user saves again is the user's.
        archive.comment = mark(record.command).encode()
        for name, first in pieces[0].items():
            if categories := result.fields[name].categories:  # a later text may be longer
                first = np.array(categories)
            shape, descr = (count, *first.shape[1:]), npy.dtype_to_descr(first.dtype)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": descr, "fortran_order": False, "shape": shape}
                npy.write_array_header_1_0(member, header)
                for piece in pieces:
                    member.write(np.asarray(piece[name], first.dtype).tobytes())
        for name, array in (record.arrays() | _coordinates(result, blocks[0])).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array)


def _coordinates(result: Result, block: Dataset) -> dict[str, NDArray[Any]]:
    """Return the arrays of coordinates and times, with a description of the fields.

    There are none for fields on the plain unit box.
    """
    header, stored = header_of(block, result.record.command), block.inputs | block.outputs
    arrays, needed = dict[str, NDArray[Any]](), False
    for entry in header["inputs"] + header["outputs"]:
        name = entry["path"] = entry["name"]
        field = result.fields[name]
        needed |= (
            field.is_choice
            or field.kind == TENSOR
            or bool(field.part)
            or (field.is_geometry and not field.on_points)
        )
        for axis, length in zip(field.domain.axes, field.shape, strict=False):
            needed |= (axis.extent, axis.origin, axis.places, axis.descending) != (1, 0, (), False)
            if not (axis.assumed or field.is_geometry):
                arrays[f"{COORDINATES}{name}/{axis.name}"] = axis.coordinates(length)
        if times := result.times(name):
            rows, needed = np.array(times), True
            entry["times"] = f"{COORDINATES}{name}/t"
            arrays[entry["times"]] = rows[0] if (rows == rows[0]).all() else rows
    header["shapes"] = {k: [len(result.runs), *values.shape[1:]] for k, values in stored.items()}
    header["shapes"] |= {name: array.shape for name, array in arrays.items()}
    return arrays | {FIELDS: np.array(json.dumps(header))} if needed else {}
