"""What one file holds, whatever its format, and the guards on reading it."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError
from oplearn.data.choices import is_text
from oplearn.data.lazy import LazyArray, Shape, held
from oplearn.io.formats.attributes import TEXT, plain

# Deflate shrinks data by 1032 times at best, so a larger claim is not backed by the file.
MAX_EXPANSION = 2000
ALWAYS_CREDIBLE_BYTES = 2**26

# The name of an array that has none: the whole of a .npy file, or a lone tensor.
BARE = ""
COMPLEX = "is complex. Save its real and imaginary parts as two fields"


class File:
    """A path that is opened anew for every read, so no handle is ever held."""

    __slots__ = ("_stamp", "name", "path")

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.path = path.absolute()
        with self._explained():
            self._stamp = self._current_stamp()

    def __str__(self) -> str:
        return self.name

    @property
    def size(self) -> int:
        return self._stamp[0]

    @contextmanager
    def reading(self, *, decoding: bool = True) -> Iterator[Path]:
        """Yield the path, and turn any failure into a refusal that names the file.

        Args:
            decoding: Whether bytes are decoded within, so that a failure points to damage.
        """
        with self._explained(decoding):
            if self._current_stamp() != self._stamp:
                raise OplearnError(f"{self} has changed since it was loaded. Load it again.")
            yield self.path

    def _current_stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def _explained(self, decoding: bool = True) -> Iterator[None]:
        try:
            yield
        except OplearnError:
            raise
        except MemoryError as error:
            raise OplearnError(f"Cannot read {self}: it does not fit in memory.") from error
        except Exception as error:  # parsers meet damage with every kind of exception
            cause = str(error).partition("\n")[0] or type(error).__name__
            code = error.errno if isinstance(error, OSError) else None
            if code in errno.errorcode and code != errno.EINVAL:  # which a bad offset gives
                reason = os.strerror(code or 0)
            elif isinstance(error, NotImplementedError | ImportError):
                reason = f"it uses a feature that is not supported ({cause})"
            elif not decoding:
                reason = f"it opens, but its contents are not arranged as expected ({cause})"
            else:
                reason = f"it is cut short, damaged, or not a {self.path.suffix} file ({cause})"
            raise OplearnError(f"Cannot read {self}: {reason}.") from error


@dataclass
class Contents:
    """The entries of one file, by name. Nested entries are named `group/name`.

    Attributes:
        attributes: The metadata of arrays and groups; that of the file itself is under "/".
        errors: Entries that might be data but cannot be used, each with its refusal.
        left_out: Entries that are not data, each with what it is.
        sizes: The sizes in bytes of the files that hold the arrays, if links lead to several.
    """

    file: File
    arrays: dict[str, LazyArray] = field(default_factory=dict)
    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)

    def add(self, name: str, array: LazyArray) -> None:
        """List an array as usable, or note why it is not."""
        if array.dtype.kind == "c" or array.dtype.names in (("real", "imag"), ("r", "i")):
            self.refuse(name, COMPLEX)
        elif array.dtype.kind in "SUO":
            self.left_out[name] = "text"
            if array.ndim <= 1 and array.nbytes <= ALWAYS_CREDIBLE_BYTES:
                self.attributes.setdefault(name, {})[TEXT] = plain(array.whole())
        elif array.dtype.kind not in "biuf":
            self.left_out[name] = "not an array of numbers"
        elif array.size == 0:
            self.refuse(name, f"is empty: its shape is {array.shape}")
        else:
            self.check_claim(name, array.shape, array.dtype.itemsize)
            self.arrays[name] = array

    def add_decoded(self, name: str, array: NDArray[Any], again: Callable[[], Any]) -> None:
        """List an array that had to be decoded to learn its shape, and let go of its values."""
        if array.size == 1:
            self.add(name, held(array.copy()))
        else:
            read = lambda box: np.array(again()[box])  # noqa: E731
            self.add(name, LazyArray(array.shape, array.dtype, read, seekable=False))

    @property
    def texts(self) -> dict[str, Any]:
        """Return the entries that are a text or a list of them, by name."""
        by_name = {name: self.attributes.get(name, {}).get(TEXT) for name in self.left_out}
        return {name: text for name, text in by_name.items() if text and is_text(text)}

    def refuse(self, name: str, reason: str) -> None:
        self.errors[name] = f"{self.mention(name)} {reason}."

    def mention(self, name: str) -> str:
        return f"The array in {self.file}" if name == BARE else f"{name!r} in {self.file}"

    def check_claim(self, name: str, shape: Shape, itemsize: int) -> None:
        claimed = prod(shape) * itemsize
        size = max([self.file.size, *self.sizes.values()])
        if claimed > max(ALWAYS_CREDIBLE_BYTES, MAX_EXPANSION * size):
            raise OplearnError(
                f"{self.mention(name)} claims the shape {shape}, or {claimed / 1e9:,.1f} GB, but "
                f"the file has {self.file.size:,} bytes. The limit is {MAX_EXPANSION} times the "
                "file's size: its header is damaged, or the array was never filled."
            )
