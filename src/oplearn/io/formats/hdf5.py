"""HDF5 files, through h5py."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError
from oplearn.data.lazy import Box, LazyArray
from oplearn.io.formats.attributes import DIMENSIONS, plain_attributes
from oplearn.io.formats.chunks import mask_unwritten_hdf5
from oplearn.io.formats.conventions import decoded
from oplearn.io.formats.file import Contents, File
from oplearn.io.formats.netcdf import read_netcdf
from oplearn.io.formats.tiles import tiled


def read_hdf5(file: File, *, reverse: bool = False) -> Contents:
    """List the arrays of an HDF5 file.

    With `reverse`, their axes are turned back into MATLAB's order.
    """
    contents = Contents(file)
    with h5py.File(file.path, "r") as root:
        is_netcdf = "_NCProperties" in root.attrs
        if "settings/Case File" in root or "meshes/1/nodes" in root:
            raise OplearnError(
                f"Cannot read {file}: it is in Fluent's own format. Export the solution from "
                "Fluent as CGNS, as EnSight Case Gold, or as ASCII."
            )
        for name, node in () if is_netcdf else _nodes(root, "/", file):
            if attributes := _attributes(node):
                contents.attributes[name] = attributes
            if isinstance(node, h5py.Dataset):
                contents.sizes[node.file.filename] = node.file.id.get_filesize()
                _add(contents, name, node, reverse)
    return read_netcdf(file) if is_netcdf else contents


def _nodes(node: Any, name: str, file: File, above: tuple[Any, ...] = ()) -> Iterator[Any]:
    """Yield the name and node of a group and of all within it. h5py's own walk skips links."""
    yield name, node
    for key in sorted(node) if isinstance(node, h5py.Group) else ():
        path = f"{name}/{key}".lstrip("/")
        if (inner := node.get(key)) is None:
            link = node.get(key, getlink=True)
            raise OplearnError(
                f"Cannot read {file}: {path!r} is a link to {getattr(link, 'filename', link.path)}"
                ", which is missing. Put that back, or delete the link."
            )
        if inner not in (*above, node):
            yield from _nodes(inner, path, file, (*above, node))


def _attributes(node: Any) -> dict[str, Any]:
    """Return the attributes of a group or an array, with the names of its dimension scales."""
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
    stored = dataset.id.get_create_plist()
    filters = [stored.get_filter(index)[0] for index in range(stored.get_nfilters())]
    if lacking := [number for number in filters if not h5py.h5z.filter_avail(number)]:
        contents.refuse(
            name,
            f"is compressed with the HDF5 filter {lacking[0]}, which is not installed. Set "
            "HDF5_PLUGIN_PATH to the folder of that plugin, or save the file with gzip",
        )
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
