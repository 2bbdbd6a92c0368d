"""MATLAB's .mat. Arrays come out as MATLAB shows them, with vectors and scalars unwrapped."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError
from oplearn.data.lazy import Box, LazyArray
from oplearn.io.formats.file import COMPLEX, Contents, File
from oplearn.io.formats.hdf5 import read_hdf5

NUMBERS = {
    "double": "float64",
    "single": "float32",
    "logical": "bool",
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
SPARSE = "is sparse. Save full() of it"

# A larger variable is listed from its header alone, which does not say whether it is complex.
DECODED_VALUES = 2**20


def read_mat(file: File) -> Contents:
    contents = _read_new(file) if h5py.is_hdf5(file.path) else _read_old(file)
    for name, array in contents.arrays.items():
        if array.ndim == 2:  # MATLAB has no arrays with fewer axes
            contents.arrays[name] = array.squeeze()
    return contents


def _read_new(file: File) -> Contents:
    """Version 7.3: HDF5, with every axis reversed, and with text and objects stored as numbers."""
    contents = read_hdf5(file, reverse=True)
    for name, attributes in contents.attributes.items():
        kind = attributes.get("MATLAB_class", "double")
        if "MATLAB_sparse" in attributes:
            _discard(contents, name)
            contents.refuse(name, SPARSE)
        elif attributes.get("MATLAB_empty"):
            _discard(contents, name)
            contents.left_out[name] = "empty"
        elif kind not in NUMBERS and kind != "struct":
            _discard(contents, name)
            contents.left_out[name] = f"a MATLAB {kind}"
    _discard(contents, "#refs#")
    _discard(contents, "#subsystem#")
    return contents


def _discard(contents: Contents, name: str) -> None:
    for entries in (contents.arrays, contents.errors, contents.left_out):
        for key in [key for key in entries if key == name or key.startswith(f"{name}/")]:
            del entries[key]


def _read_old(file: File) -> Contents:
    from scipy.io import whosmat

    contents = Contents(file)
    for variable, shape, kind in whosmat(str(file.path)):
        contents.check_claim(variable, shape, 1 if kind != "sparse" else 0)
        if kind in NUMBERS and prod(shape) > DECODED_VALUES:
            read = partial(_read_large, file, variable)
            contents.add(variable, LazyArray(shape, np.dtype(NUMBERS[kind]), read, seekable=False))
        elif kind in NUMBERS or kind == "struct":
            for name, array in _decode(file, variable).items():
                contents.add_decoded(name, array, partial(_read_again, file, variable, name))
        elif kind == "sparse":
            contents.refuse(variable, SPARSE)
        else:
            contents.left_out[variable] = f"a MATLAB {kind}"
    return contents


def _decode(file: File, variable: str) -> dict[str, NDArray[Any]]:
    from scipy.io import loadmat

    # Not mat_dtype=True: that drops the imaginary part of complex arrays.
    with file.reading() as path:
        return dict(_members(variable, loadmat(str(path), variable_names=[variable])[variable]))


def _members(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    array = np.asarray(value)
    if array.dtype.names and array.size == 1:
        for member in array.dtype.names:
            yield from _members(f"{name}/{member}", array[member].item())
    else:
        yield name, array


def _read_again(file: File, variable: str, name: str) -> NDArray[Any]:
    return _decode(file, variable)[name]


def _read_large(file: File, variable: str, box: Box) -> NDArray[Any]:
    array = _read_again(file, variable, variable)
    if array.dtype.kind == "c":
        raise OplearnError(f"{variable!r} in {file} {COMPLEX}.")
    return array[box]
