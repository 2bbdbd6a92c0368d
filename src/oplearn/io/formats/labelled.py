"""Zarr stores, and the data sets of xarray that are open already."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import optional
from oplearn.data.lazy import Box, LazyArray
from oplearn.io.formats.attributes import DIMENSIONS, TEXT, plain, plain_attributes
from oplearn.io.formats.chunks import chunk_counts, mask_unwritten
from oplearn.io.formats.conventions import PACKING, decoded, default_fill_of, without_invalid
from oplearn.io.formats.file import BARE, Contents, File
from oplearn.io.formats.tiles import tiled

IN_MEMORY = "the xarray data set"
# The unit of dates and of durations that come from no file.
TIME_UNITS = {"M": "seconds since 1970-01-01", "O": "seconds since 1970-01-01", "m": "seconds"}


class _Store(File):
    """A folder that is one file to us, and as large as all that it holds."""

    def __init__(self, file: File) -> None:
        super().__init__(Path(file.name))
        self._bytes = sum(entry.stat().st_size for entry in self.path.rglob("*"))

    @property
    def size(self) -> int:
        return self._bytes


class _Memory(File):
    """A stand-in for the file of arrays that have no file."""

    def __init__(self) -> None:
        self.name, self.path = IN_MEMORY, Path(IN_MEMORY)

    @property
    def size(self) -> int:
        return sys.maxsize

    @contextmanager
    def reading(self, *, decoding: bool = True) -> Iterator[Path]:
        yield self.path


def read_zarr(file: File) -> Contents:
    """List the arrays of a Zarr store of either version, with or without named dimensions."""
    zarr = optional("zarr", "netcdf")
    contents = Contents(_Store(file))
    root = zarr.open(file.path, mode="r")
    if isinstance(root, zarr.Array):
        _add_zarr(contents, BARE, root)
        return contents
    contents.attributes["/"] = dict(root.attrs)
    for name, node in sorted(root.members(max_depth=None)):
        if isinstance(node, zarr.Array):
            _add_zarr(contents, name, node)
        else:
            contents.attributes[name] = dict(node.attrs)
    return contents


def _add_zarr(contents: Contents, name: str, node: Any) -> None:
    attributes = contents.attributes[name] = dict(node.attrs)
    names = attributes.pop("_ARRAY_DIMENSIONS", getattr(node.metadata, "dimension_names", None))
    group = name[: name.rfind("/") + 1]
    attributes[DIMENSIONS] = [group + word if word else "" for word in names or ()]
    if node.dtype.kind in "SUOT":
        contents.left_out[name] = "text"
        attributes[TEXT] = plain(node[...]) if node.ndim <= 1 else None
        return
    array = LazyArray(node.shape, node.dtype, partial(_read_zarr, contents.file, node))
    if node.chunks[:1] > (1,):
        array = tiled(array, node.chunks, first_axis_fastest=False)
    contents.add(name, array)
    if name not in contents.arrays:
        return
    # xarray keeps the mark of missing values as version 2's fill value, or encoded in version 3.
    # Zero is only Zarr's default, unless the values are packed.
    is_packed = attributes.keys() & {"scale_factor", "add_offset"}
    is_mark = node.fill_value or (is_packed and node.fill_value is not None)
    if node.metadata.zarr_format == 2 and names is not None and is_mark:
        attributes.setdefault("_FillValue", plain(node.fill_value))
    elif isinstance(mark := attributes.get("_FillValue"), str):
        coder = optional("xarray.backends.zarr", "netcdf").FillValueCoder
        attributes["_FillValue"] = coder.decode(mark, node.dtype)
    if np.isnan(attributes.get("_FillValue", 0)):  # needs no decoding
        del attributes["_FillValue"]
    fill = default_fill_of(attributes | {"dtype": node.dtype})
    contents.arrays[name] = decoded(array, attributes, fill)
    # Zarr also omits a chunk that holds only its fill value, so a missing chunk of zeros may be
    # true. One that would read as any other number hardly is.
    unpacked = decoded(LazyArray((1,), node.dtype, lambda _: _fill(node)), attributes).whole()
    if node.ndim > 1 and np.isfinite(unpacked[0]) and unpacked[0] != 0:
        chunk, folder = node.shards or node.chunks, contents.file.path / name
        indices = np.ndindex(chunk_counts(node.shape, chunk))
        written = (i for i in indices if (folder / node.metadata.encode_chunk_key(i)).exists())
        mask_unwritten(contents, name, chunk, written)


def _fill(node: Any) -> NDArray[Any]:
    return np.full(1, node.fill_value or 0, node.dtype)


def _read_zarr(file: File, node: Any, box: Box) -> NDArray[Any]:
    with file.reading():
        return np.asarray(node[box])


def is_xarray(source: object) -> bool:
    """Tell whether `source` is an `xarray.Dataset` or a `DataArray`, without importing xarray."""
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(source, xarray.Dataset | xarray.DataArray)


def xarray_contents(dataset: Any) -> Contents:
    """List the variables of an `xarray.Dataset` or a `DataArray`. Lazy ones stay unread."""
    if not hasattr(dataset, "data_vars"):
        dataset = dataset.to_dataset(name=dataset.name or "values")
    contents = Contents(_Memory())
    coordinates = " ".join(map(str, dataset.coords))
    contents.attributes["/"] = plain_attributes(dataset.attrs) | {"coordinates": coordinates}
    for name, variable in dataset.variables.items():
        _add_variable(contents, str(name), _with_numeric_times(variable))
    return contents


def _add_variable(contents: Contents, name: str, variable: Any) -> None:
    encoding = variable.encoding
    references = {key: encoding[key] for key in ("bounds", "grid_mapping") if key in encoding}
    attributes = contents.attributes[name] = references | plain_attributes(variable.attrs)
    attributes[DIMENSIONS] = list(map(str, variable.dims))
    if not isinstance(variable.dtype, np.dtype) or variable.dtype.kind in "SUOT":
        contents.left_out[name] = "text"
        if variable.ndim <= 1:
            attributes[TEXT] = np.array(plain(variable.values), str).tolist()
        return
    array = LazyArray(variable.shape, variable.dtype, lambda box: variable[box].values)
    contents.add(name, array)
    if name not in contents.arrays:
        return
    if attributes.keys() & PACKING:  # opened with mask_and_scale=False
        fill = default_fill_of(attributes | {"dtype": array.dtype})
        contents.arrays[name] = decoded(array, attributes, fill)
    elif "dtype" in encoding:  # else it was computed, and the limits of its source do not hold
        fill = default_fill_of(encoding)
        contents.arrays[name] = without_invalid(array, attributes, encoding, fill)


def _with_numeric_times(variable: Any) -> Any:
    """Return the variable with dates and durations as numbers, in its file's unit if it has one."""
    kind = variable.dtype.kind
    if kind not in TIME_UNITS or not variable.size:
        return variable
    if kind == "O" and not hasattr(variable.values.flat[0], "calendar"):
        return variable
    coders = optional("xarray", "netcdf").coders
    coder = coders.CFTimedeltaCoder() if kind == "m" else coders.CFDatetimeCoder()
    variable = variable.to_base_variable().copy(deep=False)
    stated = {k: variable.encoding[k] for k in ("units", "calendar") if k in variable.encoding}
    variable.encoding = {"units": TIME_UNITS[kind], "dtype": np.dtype(np.float64)} | stated
    numbers = coder.encode(variable)
    numbers.encoding = {}
    return numbers
