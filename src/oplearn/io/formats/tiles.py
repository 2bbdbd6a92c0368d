"""Quick access to single samples of an array that its file does not keep sample by sample.

MATLAB and Fortran spread each sample over the whole file, and a compressed chunk may span many
samples. Such an array is cut into tiles that are cheap to read from the file. Each tile is copied,
when first needed, to a scratch file in which its rows can be read one by one.
"""

import tempfile
import threading
import weakref
from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError
from oplearn.data.lazy import Box, LazyArray, Shape, box_shape

TILE_BYTES = 2**23
# An array below this size is read quickly enough however it is stored.
SMALL_BYTES = 2**14


def tiled(array: LazyArray, chunk: Shape, *, first_axis_fastest: bool) -> LazyArray:
    """Return `array`, read through a scratch copy.

    `chunk` is the least that its file reads at once.
    """
    if array.ndim < 2 or array.size * array.dtype.itemsize < SMALL_BYTES:
        return array
    tile = list(chunk)
    for axis in range(array.ndim)[:: 1 if first_axis_fastest else -1]:
        growth = max(1, TILE_BYTES // (prod(tile) * array.dtype.itemsize))
        tile[axis] = min(array.shape[axis], tile[axis] * growth)
    return LazyArray(array.shape, array.dtype, _Tiles(array, tuple(tile)).read)


def moved_to_front(array: LazyArray, axes: Sequence[int]) -> LazyArray:
    """Return the array with these axes first, as quick to read along them as along its first."""
    rest = [axis for axis in range(array.ndim) if axis not in axes]
    if list(axes) == list(range(len(axes))):
        return array
    if not array.seekable:
        return array.transpose([*axes, *rest])
    # The tiles span the moved axes, and then grow along those that the file keeps together.
    order = [*axes, *rest[::-1]]
    copy = tiled(array.transpose(order), (1,) * array.ndim, first_axis_fastest=True)
    return copy.transpose([order.index(axis) for axis in [*axes, *rest]])


class _Scratch:
    """A file without a name, which therefore vanishes even if the process is killed."""

    def __init__(self) -> None:
        self._stream = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._stream.close)

    def append(self, values: NDArray[Any]) -> int:
        with self._lock:
            offset = self._stream.seek(0, 2)
            self._stream.write(np.ascontiguousarray(values).data)
            self._stream.flush()
        return offset

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._stream.seek(offset)
            return self._stream.read(size)


# All arrays share one scratch file, for as long as any of them lives: one handle in all.
_living: weakref.WeakSet[_Scratch] = weakref.WeakSet()


class _Tiles:
    def __init__(self, array: LazyArray, tile: Shape) -> None:
        self._array = array
        self._tile = tile
        self._scratch: _Scratch | None = None
        self._offsets: dict[Shape, int] = {}

    def read(self, box: Box) -> NDArray[Any]:
        if box[0] == slice(0, self._array.shape[0]):
            return self._array.read(box)
        block = np.empty(box_shape(box), self._array.dtype)
        for pieces in product(*map(_pieces, box, self._tile, self._array.shape)):
            tile, in_tile, in_block = zip(*pieces, strict=True)
            block[in_block] = self._part(tile, *in_tile[:2])[:, :, *in_tile[2:]]
        return block

    def _part(self, tile: Box, rows: slice, window: slice) -> NDArray[Any]:
        """Read some rows of a tile, and of each row a window along the second axis."""
        corner = tuple(part.start for part in tile)
        _, frames, *frame_shape = box_shape(tile)
        frame_bytes = prod(frame_shape) * self._array.dtype.itemsize
        size = (window.stop - window.start) * frame_bytes
        try:
            if self._scratch is None:
                self._scratch = next(iter(_living), None) or _Scratch()
                _living.add(self._scratch)
            if corner not in self._offsets:
                self._offsets[corner] = self._scratch.append(self._array.read(tile))
            start = self._offsets[corner] + window.start * frame_bytes
            offsets = [start + row * frames * frame_bytes for row in range(rows.start, rows.stop)]
            raw = b"".join(self._scratch.read(offset, size) for offset in offsets)
        except OSError as error:
            raise OplearnError(
                f"Cannot keep a scratch copy of the data in the temporary folder: {error.strerror}."
                " Set TMPDIR to a folder with more room."
            ) from error
        return np.frombuffer(raw, self._array.dtype).reshape(len(offsets), -1, *frame_shape)


def _pieces(wanted: slice, step: int, length: int) -> list[tuple[slice, slice, slice]]:
    """Give each tile that `wanted` meets along one axis, and their overlap within either."""
    pieces = []
    for start in range(wanted.start // step * step, wanted.stop, step):
        low, high = max(start, wanted.start), min(start + step, wanted.stop)
        tile = slice(start, min(start + step, length))
        in_block = slice(low - wanted.start, high - wanted.start)
        pieces.append((tile, slice(low - start, high - start), in_block))
    return pieces
