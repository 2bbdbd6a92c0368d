"""MATLAB's .mat. Arrays come out as MATLAB shows them, with vectors and scalars unwrapped."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError
from oplearn.data.lazy import Box, LazyArray, Shape, concatenate, held
from oplearn.io.formats.attributes import plain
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
    """List the arrays of a .mat file of version 7.3.

    Such a file is HDF5, with every axis reversed, and with text and objects stored as numbers.
    """
    contents = read_hdf5(file, reverse=True)
    cells = _cells_by_reference(contents)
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
    for name, elements in cells.items():
        _discard(contents, name)
        _add_stack(contents, name, elements)
    _discard(contents, "#refs#")
    _discard(contents, "#subsystem#")
    return contents


def _cells_by_reference(contents: Contents) -> dict[str, list[LazyArray | None]]:
    """Return the elements of each vector of cells, or member of a struct array, of numbers."""
    cells = {}
    with h5py.File(contents.file.path, "r") as root:
        for name in (name for name in contents.left_out if not name.startswith("#")):
            node = root[name]
            if not (h5py.check_ref_dtype(node.dtype) and node.size in node.shape):
                continue
            elements = [root[reference] for reference in node[...].ravel()]
            empty = [bool(one.attrs.get("MATLAB_empty")) for one in elements]
            kinds = [plain(one.attrs.get("MATLAB_class")) for one in elements]
            if all(kind in NUMBERS or blank for kind, blank in zip(kinds, empty, strict=True)):
                arrays = (contents.arrays.get(one.name.lstrip("/")) for one in elements)
                cells[name] = [None if blank else a for a, blank in zip(arrays, empty, strict=True)]
    return cells


def _add_stack(contents: Contents, name: str, elements: list[LazyArray | None]) -> None:
    """List the elements of u{i} or results(i).u as one stack. An empty one is a failed run."""
    arrays = [one and (one.squeeze() if one.ndim == 2 else one) for one in elements]
    shapes = {one.shape for one in arrays if one}
    if len(shapes) != 1:
        contents.refuse(name, "has elements of different sizes. Save a file for each run")
        return
    failed = held(np.broadcast_to(np.nan, shapes.pop()))
    contents.add(name, concatenate([(one or failed).repeat(0, 1) for one in arrays]))


def _discard(contents: Contents, name: str) -> None:
    for entries in (contents.arrays, contents.errors, contents.left_out):
        for key in [key for key in entries if key == name or key.startswith(f"{name}/")]:
            del entries[key]


def _read_old(file: File) -> Contents:
    contents = Contents(file)
    for variable, shape, kind in _variables(file):
        contents.check_claim(variable, shape, 1 if kind != "sparse" else 0)
        if kind in NUMBERS and prod(shape) > DECODED_VALUES:
            read = partial(_read_large, file, variable)
            contents.add(variable, LazyArray(shape, np.dtype(NUMBERS[kind]), read, seekable=False))
        elif kind in (*NUMBERS, "struct", "cell"):
            for name, array in _decode(file, variable).items():
                if array.dtype.kind == "O":
                    _add_cells(contents, name, array)
                else:
                    contents.add_decoded(name, array, partial(_read_again, file, variable, name))
        elif kind == "sparse":
            contents.refuse(variable, SPARSE)
        else:
            contents.left_out[variable] = f"a MATLAB {kind}"
    return contents


def _variables(file: File) -> Iterator[tuple[str, Shape, str]]:
    """Yield the name, shape and class of each variable."""
    from scipy.io.matlab import varmats_from_mat, whosmat

    try:
        yield from whosmat(str(file.path))
    except TypeError:  # SciPy cannot list a string, a table or a date, and then lists nothing
        with file.path.open("rb") as stream:
            for name, alone in varmats_from_mat(stream):
                if name == "None":
                    yield "its strings, tables and dates", (), "object"
                elif name:
                    yield from whosmat(alone)


def _add_cells(contents: Contents, name: str, cells: NDArray[Any]) -> None:
    elements = [np.asarray(one) for one in cells.ravel()]
    kinds = {one.dtype.kind for one in elements if one.size}
    if cells.size in cells.shape and kinds == {"U"} and all(one.size == 1 for one in elements):
        contents.add(name, held(np.concatenate(elements)))
    elif cells.size in cells.shape and kinds and kinds <= set("biufc"):
        _add_stack(contents, name, [held(one) if one.size else None for one in elements])
    else:
        contents.left_out[name] = "a MATLAB cell that is no list of arrays"


def _decode(file: File, variable: str) -> dict[str, NDArray[Any]]:
    from scipy.io import loadmat

    # Not mat_dtype=True: that drops the imaginary part of complex arrays.
    with file.reading() as path:
        return dict(_members(variable, loadmat(str(path), variable_names=[variable])[variable]))


def _members(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    array = np.asarray(value)
    if array.dtype.names:
        for member in array.dtype.names:
            cells = array[member]
            yield from _members(f"{name}/{member}", cells.item() if array.size == 1 else cells)
    else:
        yield name, array


def _read_again(file: File, variable: str, name: str) -> NDArray[Any]:
    return _decode(file, variable)[name]


def _read_large(file: File, variable: str, box: Box) -> NDArray[Any]:
    array = _read_again(file, variable, variable)
    if array.dtype.kind == "c":
        raise OplearnError(f"{variable!r} in {file} {COMPLEX}.")
    return array[box]
