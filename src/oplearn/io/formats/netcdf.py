"""netCDF-4 and classic netCDF. The netCDF4 library masks and unpacks the values."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, optional
from oplearn.data.lazy import Box, LazyArray, held
from oplearn.io.formats.attributes import DIMENSIONS, TEXT, plain_attributes
from oplearn.io.formats.chunks import mask_unwritten_hdf5
from oplearn.io.formats.file import Contents, File
from oplearn.io.formats.tiles import tiled

# Scalars and vectors up to this size are read at once, which spares opening the file again.
HELD_VALUES = 2**12
# Integers up to this size are searched for missing values. Larger arrays become floats unseen.
SEARCHED_VALUES = 2**22
# What the library calls the dimensions of an HDF5 array that names none.
UNNAMED = "phony_dim_"

_library_lock = threading.RLock()  # the C library is not safe for threads


def read_netcdf(file: File) -> Contents:
    """List the variables of the file and its groups, with NaN for the values that netCDF4 masks."""
    contents, unfilled = Contents(file), []
    with opened(file) as root:
        if root.disk_format == "NETCDF3":
            _check_complete(file, root)
        for group in _groups(root):
            prefix = f"{group.path}/".lstrip("/")
            contents.attributes[prefix.rstrip("/") or "/"] = plain_attributes(group.__dict__)
            for name, variable in group.variables.items():
                _add(contents, prefix + name, variable)
                if root.disk_format == "HDF5" and not _is_prefilled(variable):
                    unfilled.append(prefix + name)
    if unfilled := [name for name in unfilled if name in contents.arrays]:
        with h5py.File(file.path, "r") as root:
            for name in unfilled:
                if root[name].shape == contents.arrays[name].shape:
                    mask_unwritten_hdf5(contents, name, root[name])
    return contents


@contextmanager
def opened(file: File) -> Iterator[Any]:
    """Yield the file's root group, to one thread at a time."""
    netcdf = optional("netCDF4", "netcdf")
    # Latin-1 hands the name's bytes over as they are, also those that are not UTF-8.
    name = os.fsencode(file.path).decode("latin-1")
    with file.reading(), _library_lock, netcdf.Dataset(name, encoding="latin-1") as root:
        yield root


def _groups(group: Any) -> Iterator[Any]:
    yield group
    for inner in group.groups.values():
        yield from _groups(inner)


def _is_prefilled(variable: Any) -> bool:
    """Tell whether a variable's unwritten entries read as a value that the library masks."""
    named = not any(name.startswith(UNNAMED) for name in variable.dimensions)
    return named and variable.dtype is not str and variable.get_fill_value() is not None


def _add(contents: Contents, name: str, variable: Any) -> None:
    attributes = contents.attributes[name] = plain_attributes(variable.__dict__)
    attributes[DIMENSIONS] = [
        "" if dimension.name.startswith(UNNAMED) else _path(dimension)
        for dimension in variable.get_dims()
    ]
    if variable.dtype is str or variable.dtype.kind == "S":
        contents.left_out[name] = "text"
        if variable.ndim == (1 if variable.dtype is str else 2):
            variable.set_auto_chartostring(False)
            rows = np.ma.filled(variable[:], b"")
            attributes[TEXT] = [
                row if isinstance(row, str) else b"".join(row).decode(errors="replace").strip()
                for row in rows
            ]
        elif variable.dtype is str and not variable.ndim:
            attributes[TEXT] = str(variable[...])
        return
    ragged = isinstance(variable.datatype, optional("netCDF4", "netcdf").VLType)
    stored = np.dtype("V1" if ragged else variable.dtype)
    contents.add(name, LazyArray(variable.shape, stored, variable.__getitem__))
    if name not in contents.arrays:
        return
    dtype = _read_type(variable)
    if variable.ndim <= 1 and variable.size <= HELD_VALUES:
        contents.arrays[name] = held(_filled(variable[...], dtype))
        return
    array = LazyArray(variable.shape, dtype, partial(_read, contents.file, name, dtype))
    chunk = variable.chunking()
    if isinstance(chunk, list) and chunk[0] > 1:
        array = tiled(array, tuple(chunk), first_axis_fastest=False)
    contents.arrays[name] = array


def _path(dimension: Any) -> str:
    return f"{dimension.group().path}/{dimension.name}".lstrip("/")


def _read_type(variable: Any) -> np.dtype[Any]:
    """Return the type of the unpacked values: float, unless they are integers with none missing."""
    stored, attributes = variable.dtype, variable.__dict__
    packing = [attributes[key] for key in ("scale_factor", "add_offset") if key in attributes]
    if stored.kind != "f" and not packing and variable.size <= SEARCHED_VALUES:
        values = variable[...]
        if not np.ma.is_masked(values):
            return np.dtype(values.dtype.newbyteorder("="))
    return np.result_type(stored, np.float32, *(np.asarray(number).dtype for number in packing))


def _filled(values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    array: Any = np.ma.asarray(values).astype(dtype)
    return np.asarray(array.filled(np.nan) if np.ma.is_masked(array) else array)


def _read(file: File, name: str, dtype: np.dtype[Any], box: Box) -> NDArray[Any]:
    with opened(file) as root:
        return _filled(root[name][box], dtype)


def _check_complete(file: File, root: Any) -> None:
    """Refuse a classic file that is cut short: the library reads zeros beyond its end."""
    count = 8 if root.file_format == "NETCDF3_64BIT_DATA" else 4
    offset = 4 if root.file_format == "NETCDF3_CLASSIC" else 8

    def sized(value: Any) -> int:
        """Count the bytes of a name or a list of values, with its length and padded to four."""
        size = len(value) if isinstance(value, str) else np.asarray(value).nbytes
        return count + size + -size % 4

    def attributes(owner: Any) -> int:
        return 4 + count + sum(sized(k) + 4 + sized(v) for k, v in owner.__dict__.items())

    needed = 4 + count + 2 * (4 + count) + attributes(root)
    needed += sum(sized(name) + count for name in root.dimensions)
    for name, variable in root.variables.items():
        needed += sized(name) + count * (2 + variable.ndim) + attributes(variable) + 4 + offset
        needed += int(variable.size) * variable.dtype.itemsize
    if file.size < needed:
        raise OplearnError(
            f"Cannot read {file}: it is cut short. Its variables need {needed:,} bytes, and there "
            f"are {file.size:,}."
        )
