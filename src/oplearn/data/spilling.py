"""Moves the large arrays of meshes to temporary files, once enough of them are in memory.

They stay NumPy arrays, which the system reads from disk as they are used.
"""

import mmap
import tempfile
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError

IN_MEMORY = 2**28  # the bytes of large arrays that stay
_LARGE = 2**18  # bytes
_FILE = 2**30  # bytes. Arrays share files, since a process may keep only so many open.


class _File:
    """A temporary file without a name, which lasts as long as any array in it."""

    def __init__(self, size: int) -> None:
        self._stream = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._stream.truncate(size)
        self.memory = _Mapping(self._stream.fileno(), size)
        self.used = 0

    def add(self, array: NDArray[Any]) -> NDArray[Any]:
        # A write to the mapping itself would end the process if the disk were full.
        self._stream.seek(start := self.used)
        array.tofile(self._stream)
        self.used += array.nbytes + -array.nbytes % mmap.PAGESIZE
        return np.ndarray(array.shape, array.dtype, self.memory, start)

    def __del__(self) -> None:
        self._stream.close()


class _Mapping(mmap.mmap):
    """Marks the memory of an array that has been spilled."""


_kept = WeakValueDictionary[int, NDArray[Any]]()
_mappings = WeakSet[_Mapping]()
_newest: list[_File] = []


def spilled(array: NDArray[Any]) -> NDArray[Any]:
    """Return the array itself while there is room for it, and else its copy in a file."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if array.nbytes < _LARGE or id(owner) in _kept or isinstance(owner.base, mmap.mmap):
        return array
    if sum(kept.nbytes for kept in _kept.values()) < IN_MEMORY:
        _kept[id(owner)] = owner
        return array
    release()
    try:
        if not _newest or _newest[0].used + array.nbytes > len(_newest[0].memory):
            _newest[:] = [_File(max(_FILE, array.nbytes))]
            _mappings.add(_newest[0].memory)
        return _newest[0].add(array)
    except OSError as error:
        raise OplearnError(
            f"The meshes need more room than {tempfile.gettempdir()} has: {error}. Name another "
            "folder for temporary files in TMPDIR."
        ) from error


def is_large(array: Any) -> bool:
    """Tell whether an array, which may still be unread, would by itself fill the room."""
    return bool(array.size * array.dtype.itemsize > IN_MEMORY)


def release() -> None:
    """Give back the memory that reading the spilled arrays has taken."""
    for memory in _mappings if hasattr(mmap, "MADV_DONTNEED") else ():
        memory.madvise(mmap.MADV_DONTNEED)
