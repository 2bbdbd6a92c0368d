"""Chunks that were never written, which HDF5 and Zarr read as a fill value, usually zero."""

from collections.abc import Iterable
from dataclasses import replace
from math import ceil
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from oplearn.data.lazy import Box, Shape
from oplearn.io.formats.attributes import WARNING
from oplearn.io.formats.file import Contents


def chunk_counts(shape: Shape, chunk: Shape) -> Shape:
    """Return the number of chunks along each axis."""
    return tuple(ceil(length / step) for length, step in zip(shape, chunk, strict=True))


def mask_unwritten_hdf5(
    contents: Contents, name: str, dataset: h5py.Dataset, *, reverse: bool = False
) -> None:
    """Apply `mask_unwritten` to a listed array. With `reverse`, it has MATLAB's order of axes."""
    order, chunk = -1 if reverse else 1, dataset.chunks
    if dataset.id.get_storage_size() == 0:
        mask_unwritten(contents, name, contents.arrays[name].shape, [])
    elif chunk and dataset.id.get_num_chunks() < np.prod(chunk_counts(dataset.shape, chunk)):
        written: list[Shape] = []
        dataset.id.chunk_iter(
            lambda info: written.append(tuple(np.floor_divide(info.chunk_offset, chunk))[::order])
        )
        mask_unwritten(contents, name, chunk[::order], written)


def mask_unwritten(contents: Contents, name: str, chunk: Shape, written: Iterable[Shape]) -> None:
    """Let a listed array read as NaN outside its `written` chunks, or refuse it if it has none."""
    array = contents.arrays[name]
    present = np.zeros(chunk_counts(array.shape, chunk), bool)
    for index in written:
        present[index] = True
    if present.all():
        return
    if not present.any():
        del contents.arrays[name]
        contents.refuse(name, "was created but never written")
        return
    dtype = np.result_type(array.dtype, np.float32)

    def read(box: Box) -> NDArray[Any]:
        chunks = [np.arange(p.start, p.stop) // step for p, step in zip(box, chunk, strict=True)]
        return np.where(present[np.ix_(*chunks)], array.read(box), np.nan).astype(dtype)

    contents.arrays[name] = replace(array, dtype=dtype, read=read)
    contents.attributes.setdefault(name, {})[WARNING] = (
        f"{(~present).sum()} of its {present.size} chunks in {contents.file} were never written, "
        "as happens when a solver stops early, and they are read as NaN"
    )
