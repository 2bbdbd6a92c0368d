"""Quick access to single samples of an array that its file does not keep sample by sample.

MATLAB and Fortran spread each sample over the whole file, and a compressed chunk may span many
samples. Such an array is cut into tiles that are cheap to read from the file. Each tile is copied,
when first needed, to a scratch file in which its rows can be read one by one.
"""

import tempfile
import threading
import weakref
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError
from oplearn.io.stored import Box, Shape, Stored, box_shape

TILE_BYTES = 2**23
# An array below this size is read quickly enough however it is stored.
SMALL_BYTES = 2**14


def tiled(array: Stored, chunk: Shape, *, first_axis_fastest: bool) -> Stored:
    """`array`, read through a scratch copy. `chunk` is the least that its file reads at once."""
    if array.ndim < 2 or array.size * array.dtype.itemsize < SMALL_BYTES:
        return array
    tile = list(chunk)
    for axis in range(array.ndim)[:: 1 if first_axis_fastest else -1]:
        growth = max(1, TILE_BYTES // (prod(tile) * array.dtype.itemsize))
        tile[axis] = min(array.shape[axis], tile[axis] * growth)
    return Stored(array.shape, array.dtype, _Tiles(array, tuple(tile)).read)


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
    def __init__(self, array: Stored, tile: Shape) -> None:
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
            block[in_block] = self._rows(tile, in_tile[0])[:, *in_tile[1:]]
        return block

    def _rows(self, tile: Box, rows: slice) -> NDArray[Any]:
        corner = tuple(part.start for part in tile)
        row_shape = box_shape(tile[1:])
        row_bytes = prod(row_shape) * self._array.dtype.itemsize
        try:
            if self._scratch is None:
                self._scratch = next(iter(_living), None) or _Scratch()
                _living.add(self._scratch)
            if corner not in self._offsets:
                self._offsets[corner] = self._scratch.append(self._array.read(tile))
            offset = self._offsets[corner] + rows.start * row_bytes
            raw = self._scratch.read(offset, (rows.stop - rows.start) * row_bytes)
        except OSError as error:
            raise OplearnError(
                f"Cannot keep a scratch copy of the data in the temporary folder: {error.strerror}."
                " Set TMPDIR to a folder with more room."
            ) from error
        return np.frombuffer(raw, self._array.dtype).reshape(-1, *row_shape)


def _pieces(wanted: slice, step: int, length: int) -> list[tuple[slice, slice, slice]]:
    """Along one axis: each tile that `wanted` meets, and their overlap within either."""
    pieces = []
    for start in range(wanted.start // step * step, wanted.stop, step):
        low, high = max(start, wanted.start), min(start + step, wanted.stop)
        tile = slice(start, min(start + step, length))
        in_block = slice(low - wanted.start, high - wanted.start)
        pieces.append((tile, slice(low - start, high - start), in_block))
    return pieces
