"""File formats: from bytes to named, unread arrays. A new format is one line in `FORMATS`.

Meshes are more than named arrays, and have their own table in `vtk_files`.
"""

from collections.abc import Callable
from pathlib import Path

from oplearn.base.errors import OplearnError
from oplearn.io.formats.file import Contents, File
from oplearn.io.formats.hdf5 import read_hdf5
from oplearn.io.formats.labelled import read_zarr
from oplearn.io.formats.matlab import read_mat
from oplearn.io.formats.netcdf import read_netcdf
from oplearn.io.formats.numpy_files import read_npy, read_npz
from oplearn.io.formats.torch_files import read_pt

FORMATS: dict[str, Callable[[File], Contents]] = {
    ".h5": read_hdf5,
    ".hdf5": read_hdf5,
    ".mat": read_mat,
    ".nc": read_netcdf,
    ".nc4": read_netcdf,
    ".npy": read_npy,
    ".npz": read_npz,
    ".pt": read_pt,
    ".pth": read_pt,
    ".zarr": read_zarr,
}


def read_contents(path: Path) -> Contents:
    file = File(path)
    if file.size == 0 and not path.is_dir():
        raise OplearnError(f"Cannot read {file}: it is empty.")
    with file.reading():
        return FORMATS[path.suffix.lower()](file)
