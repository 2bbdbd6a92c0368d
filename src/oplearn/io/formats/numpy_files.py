"""NumPy's .npy and .npz. Only headers are parsed, so a pickle is never opened."""

import zipfile
from functools import partial
from itertools import accumulate
from math import prod
from operator import mul
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError
from oplearn.data.lazy import Box, LazyArray, Shape, box_shape
from oplearn.io.formats.file import BARE, Contents, File
from oplearn.io.formats.tiles import tiled

PICKLED = (
    "is a pickled object array, and reading a pickle can run code. If you trust the file, open it "
    "with np.load(path, allow_pickle=True) and save each part as a plain array, as in "
    "np.savez(path, X0=X[0], X1=X[1], y=y)"
)


class Header(NamedTuple):
    shape: Shape
    fortran_order: bool
    dtype: np.dtype[Any]
    offset: int


def read_npy(file: File) -> Contents:
    contents = Contents(file)
    with file.path.open("rb") as stream:
        header = _header(stream)
    if _is_plain(contents, BARE, header, file.size):
        array = LazyArray(header.shape, header.dtype, partial(_read_box, file, header))
        if header.fortran_order:
            array = tiled(array, (1,) * array.ndim, first_axis_fastest=True)
        contents.add(BARE, array)
    return contents


def read_npz(file: File) -> Contents:
    contents = Contents(file)
    with zipfile.ZipFile(file.path) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            if name == member.filename:
                contents.left_out[name] = "not an array"
                continue
            with archive.open(member) as stream:
                header = _header(stream)
            if _is_plain(contents, name, header, member.file_size):
                read = partial(_read_member, file, member.filename)
                contents.add(name, LazyArray(header.shape, header.dtype, read, seekable=False))
    return contents


def _header(stream: IO[bytes]) -> Header:
    major, _ = npy.read_magic(stream)
    read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    header = Header(*read(stream), stream.tell())
    if min(header.shape, default=0) < 0:
        raise ValueError(f"its header gives the shape {header.shape}")
    return header


def _is_plain(contents: Contents, name: str, header: Header, size: int) -> bool:
    if header.dtype.hasobject:
        contents.refuse(name, PICKLED)
        return False
    contents.check_claim(name, header.shape, header.dtype.itemsize)
    needed, present = prod(header.shape) * header.dtype.itemsize, size - header.offset
    if needed > present:
        raise OplearnError(
            f"{contents.mention(name)} is cut short: its shape {header.shape} needs {needed:,} "
            f"bytes, and there are {present:,}."
        )
    return True


def _read_box(file: File, header: Header, box: Box) -> NDArray[Any]:
    """Read from the box's first value to its last. Mapping the file would break `ulimit -v`."""
    order = 1 if header.fortran_order else -1
    strides = [*accumulate(header.shape[::order], mul, initial=header.dtype.itemsize)][:-1][::order]
    first = sum(part.start * stride for part, stride in zip(box, strides, strict=True))
    last = sum((part.stop - 1) * stride for part, stride in zip(box, strides, strict=True))
    with file.reading() as path, path.open("rb") as stream:
        stream.seek(header.offset + first)
        span = stream.read(last - first + header.dtype.itemsize)
        return np.ndarray(box_shape(box), header.dtype, span, strides=strides)


def _read_member(file: File, member: str, box: Box) -> NDArray[Any]:
    with file.reading() as path, zipfile.ZipFile(path) as archive, archive.open(member) as stream:
        return np.asarray(npy.read_array(stream, allow_pickle=False)[box])
