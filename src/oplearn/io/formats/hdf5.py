"""HDF5, and NetCDF-4, which is HDF5 with conventions for missing and packed values."""

from dataclasses import replace
from functools import partial
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError
from oplearn.io.formats.file import Contents, File
from oplearn.io.formats.tiles import tiled
from oplearn.io.stored import Box, Stored

# The attribute under which the names of an array's dimensions are listed, where it has them.
DIMENSIONS = "DIMENSION_LIST"
PLACEHOLDER = "This is a netCDF dimension but not a netCDF variable"
# What NetCDF leaves in floats that were never written, unless _FillValue says otherwise.
NETCDF_FILL = 9.969209968386869e36


def read_hdf5(file: File, *, reverse: bool = False) -> Contents:
    """List every array. With `reverse`, their axes are turned back into MATLAB's order."""
    with file.path.open("rb") as stream:
        if stream.read(3) == b"CDF":
            raise OplearnError(
                f"{file} is a classic NetCDF file, and only NetCDF-4 can be read. "
                "Convert it with `nccopy -k nc4 old.nc new.nc`."
            )
    contents = Contents(file)

    def visit(name: str, node: Any) -> None:
        if attributes := _attributes(node):
            contents.attributes[name] = attributes
        if isinstance(node, h5py.Dataset) and PLACEHOLDER not in str(attributes.get("NAME")):
            _add(contents, name, node, reverse)

    with h5py.File(file.path, "r") as root:
        visit("/", root)
        root.visititems(visit)
    return contents


def _attributes(node: Any) -> dict[str, Any]:
    """A node's attributes as plain Python values."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, list):
            return [plain(entry) for entry in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    skipped = (DIMENSIONS, "REFERENCE_LIST")
    attributes = {key: plain(node.attrs[key]) for key in node.attrs if key not in skipped}
    if DIMENSIONS in node.attrs:
        names = [axis[0].name.lstrip("/") if len(axis) else "" for axis in node.dims]
        attributes[DIMENSIONS] = names
    return attributes


def _add(contents: Contents, name: str, dataset: h5py.Dataset, reverse: bool) -> None:
    if dataset.shape is None:
        contents.remarks[name] = "holds nothing"
        return
    if dataset.is_virtual or dataset.external:
        # HDF5 fills in zeros, without a word, where those other files are missing.
        contents.refuse(name, "keeps its values in other files. Load those instead")
        return
    order = -1 if reverse else 1
    array = Stored(
        dataset.shape[::order], dataset.dtype, partial(_read, contents.file, name, order)
    )
    chunk = (dataset.chunks or (1,) * array.ndim)[::order]
    if reverse or chunk[:1] > (1,):
        array = tiled(array, chunk, first_axis_fastest=reverse)
    contents.add(name, array)
    if name not in contents.arrays:
        return
    if dataset.id.get_storage_size() == 0:
        del contents.arrays[name]
        contents.refuse(name, "was created but never written")
    else:
        contents.arrays[name] = _unpacked(array, contents.attributes.get(name, {}))


def _read(file: File, name: str, order: int, box: Box) -> NDArray[Any]:
    with file.reading() as path, h5py.File(path, "r") as root:
        values = np.asarray(root[name][box[::order]])
    return values if order == 1 else values.T


def _unpacked(array: Stored, attributes: dict[str, Any]) -> Stored:
    """Missing values as NaN, and packed ones as value · scale_factor + add_offset."""
    marks = [attributes[key] for key in ("_FillValue", "missing_value") if key in attributes]
    if DIMENSIONS in attributes and array.dtype.kind == "f" and array.dtype.itemsize >= 4:
        marks = marks or [NETCDF_FILL]
    packed = "scale_factor" in attributes or "add_offset" in attributes
    if not (marks or packed):
        return array
    missing = np.hstack([[], *marks])
    if array.dtype.kind == "f":
        missing = missing.astype(array.dtype)
    scale = np.asarray(attributes.get("scale_factor", 1.0), float).item()
    offset = np.asarray(attributes.get("add_offset", 0.0), float).item()
    unsigned = attributes.get("_Unsigned") == "true"
    dtype = np.dtype(np.float64) if packed else np.result_type(array.dtype, np.float32)

    def read(box: Box) -> NDArray[Any]:
        raw = array.read(box)
        values = (raw.view(raw.dtype.str.replace("i", "u")) if unsigned else raw).astype(dtype)
        return np.where(np.isin(raw, missing), np.nan, values * scale + offset)

    return replace(array, dtype=dtype, read=read)
