"""HDF5 files, through h5py."""

from functools import partial
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from oplearn.data.lazy import Box, LazyArray
from oplearn.io.formats.attributes import DIMENSIONS, plain_attributes
from oplearn.io.formats.chunks import mask_unwritten_hdf5
from oplearn.io.formats.conventions import decoded
from oplearn.io.formats.file import Contents, File
from oplearn.io.formats.netcdf import read_netcdf
from oplearn.io.formats.tiles import tiled


def read_hdf5(file: File, *, reverse: bool = False) -> Contents:
    """The arrays of the file. With `reverse`, their axes are turned back into MATLAB's order."""
    contents = Contents(file)

    def visit(name: str, node: Any) -> None:
        if attributes := _attributes(node):
            contents.attributes[name] = attributes
        if isinstance(node, h5py.Dataset):
            _add(contents, name, node, reverse)

    with h5py.File(file.path, "r") as root:
        is_netcdf = "_NCProperties" in root.attrs
        if not is_netcdf:
            visit("/", root)
            root.visititems(visit)
    return read_netcdf(file) if is_netcdf else contents


def _attributes(node: Any) -> dict[str, Any]:
    """A node's attributes, with the names of its dimension scales."""
    skipped = (DIMENSIONS, "REFERENCE_LIST")
    attributes = plain_attributes({k: node.attrs[k] for k in node.attrs if k not in skipped})
    if DIMENSIONS in node.attrs:
        attributes[DIMENSIONS] = [
            axis[0].name.lstrip("/") if len(axis) else "" for axis in node.dims
        ]
    elif isinstance(node, h5py.Dataset) and node.ndim == 1 and node.is_scale:
        attributes[DIMENSIONS] = [node.name.lstrip("/")]
    return attributes


def _add(contents: Contents, name: str, dataset: h5py.Dataset, reverse: bool) -> None:
    if dataset.shape is None:
        contents.left_out[name] = "holds nothing"
        return
    if dataset.is_virtual or dataset.external:
        # HDF5 fills in zeros, without a word, where those other files are missing.
        contents.refuse(name, "keeps its values in other files. Load those instead")
        return
    if dataset.is_scale and dataset.id.get_storage_size() == 0:
        contents.left_out[name] = "a dimension without coordinates"
        return
    order = -1 if reverse else 1
    read = partial(_read, contents.file, name, order)
    array = LazyArray(dataset.shape[::order], dataset.dtype, read)
    chunk = (dataset.chunks or (1,) * array.ndim)[::order]
    if reverse or chunk[:1] > (1,):
        array = tiled(array, chunk, first_axis_fastest=reverse)
    contents.add(name, array)
    if name in contents.arrays:
        contents.arrays[name] = decoded(array, contents.attributes.get(name, {}))
        mask_unwritten_hdf5(contents, name, dataset, reverse=reverse)


def _read(file: File, name: str, order: int, box: Box) -> NDArray[Any]:
    with file.reading() as path, h5py.File(path, "r") as root:
        values = np.asarray(root[name][box[::order]])
    return values if order == 1 else values.T
