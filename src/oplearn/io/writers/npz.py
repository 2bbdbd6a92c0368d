"""Write plain arrays into a .npz file."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from oplearn.base.errors import OplearnError
from oplearn.base.files import atomic_write
from oplearn.base.overwrite import mark
from oplearn.data.dataset import Dataset
from oplearn.io.record import Record


def write_npz(blocks: Iterable[Dataset], count: int, path: Path, record: Record) -> None:
    # An archive takes one array after another, so every block is needed once for each field.
    pieces = [block.inputs | block.outputs for block in blocks]
    for name in pieces[0]:
        lists = [piece[name] for piece in pieces if isinstance(piece[name], list)]
        if len({sample.shape for samples in lists for sample in samples}) > 1:
            raise OplearnError(f"Cannot write {path}: the meshes differ in size. Use .h5 or .vtu.")
    with atomic_write(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        # No array holds the mark, so a file that a user saves again is the user's.
        archive.comment = mark(record.command).encode()
        for name, first in pieces[0].items():
            shape, descr = (count, *first.shape[1:]), npy.dtype_to_descr(first.dtype)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                header = {"descr": descr, "fortran_order": False, "shape": shape}
                npy.write_array_header_1_0(member, header)
                for piece in pieces:
                    member.write(np.asarray(piece[name], first.dtype).tobytes())
        for name, array in record.arrays().items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array)
