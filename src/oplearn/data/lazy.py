"""An array that stays on disk, and can be cut, turned and joined without being read."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Rows = NDArray[np.intp]
Shape = tuple[int, ...]
Box = tuple[slice, ...]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class LazyArray:
    """An unread array. Indexing and `np.asarray` read it; its other methods return unread arrays.

    An index reads only the rows that it names, and of the later axes only the span of its slices
    and integers: `array[rows, 10:14]` reads four frames of each of those samples.

    Attributes:
        read: Returns a box of the array, given as one `slice(start, stop)` for each axis.
        seekable: Whether reading one row costs less than reading them all.
    """

    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[Box], NDArray[Any]]
    seekable: bool = True

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __bool__(self) -> bool:
        return True  # else Python asks for the length, which an array without axes lacks

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"LazyArray(shape={self.shape}, dtype={self.dtype})"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:] if self.ndim else self.whole(), dtype=dtype)

    def __getitem__(self, index: Any) -> NDArray[Any]:
        parts = list(index) if isinstance(index, tuple) else [index]
        if not (self.ndim and all(part is ... or _spans_one_axis(part) for part in parts)):
            return np.asarray(self)[index]
        at = next((at for at, part in enumerate(parts) if part is ...), len(parts))
        before, after = parts[:at], parts[at + 1 :]
        if len(before) + len(after) > self.ndim or any(part is ... for part in after):
            raise IndexError(f"Too many indices for an array of shape {self.shape}.")
        parts = [*before, *[slice(None)] * (self.ndim - len(before) - len(after)), *after]
        # Each axis is narrowed, and then indexed in the same way, which keeps NumPy's rules.
        box, rest = [slice(None)], []
        for part, length in zip(parts[1:], self.shape[1:], strict=True):
            if isinstance(part, slice):
                box.append(part)
                rest.append(slice(None))
            else:
                chosen = np.arange(length)[part]
                low, high = (chosen.min(), chosen.max() + 1) if chosen.size else (0, 0)
                box.append(slice(low, high))
                rest.append(chosen - low)
        first: Any
        if isinstance(parts[0], slice):
            span = range(len(self))[parts[0]]
            rows, first = np.arange(span.start, span.stop, span.step), slice(None)
        else:
            rows = np.arange(len(self))[parts[0]]
            first = np.arange(rows.size) if rows.ndim else 0
        block = self.sliced(tuple(box)).subset(np.atleast_1d(rows)).whole()
        local = [first, *rest]
        return block[(*local[:at], ..., *local[len(local) - len(after) :]) if after else (*local,)]

    def whole(self) -> NDArray[Any]:
        """Read and return all the values, as the file gives them: perhaps read-only."""
        return self.read(full_box(self.shape)) if self.size else np.empty(self.shape, self.dtype)

    def subset(self, rows: ArrayLike) -> "LazyArray":
        """Return the given rows, in any order, still unread.

        They are later read into new memory, in native byte order.
        """
        numbers = np.asarray(rows, np.intp)
        dtype = self.dtype.newbyteorder("=")

        def read(box: Box) -> NDArray[Any]:
            wanted = numbers[box[0]]
            if not self.seekable:
                low = int(wanted.min())
                span = self.read((slice(low, int(wanted.max()) + 1), *box[1:]))
                return np.ascontiguousarray(span[wanted - low], dtype)
            block = np.empty(box_shape(box), dtype)
            gaps = (np.flatnonzero(np.diff(wanted) != 1) + 1).tolist()
            for start, stop in pairwise([0, *gaps, len(wanted)]):
                first = int(wanted[start])
                block[start:stop] = self.read((slice(first, first + stop - start), *box[1:]))
            return block

        return LazyArray((len(numbers), *self.shape[1:]), dtype, read, self.seekable)

    def sliced(self, index: Box) -> "LazyArray":
        """Return NumPy's `array[index]`, still unread, for slices that may have steps."""
        index = (*index, *[slice(None)] * (self.ndim - len(index)))
        kept = [range(length)[part] for length, part in zip(self.shape, index, strict=True)]
        if all(span == range(length) for span, length in zip(kept, self.shape, strict=True)):
            return self
        steps = tuple(slice(None, None, span.step) for span in kept)

        def read(box: Box) -> NDArray[Any]:
            spans = [span[part] for span, part in zip(kept, box, strict=True)]
            ends = [sorted((span[0], span[-1])) for span in spans]
            return self.read(tuple(slice(low, high + 1) for low, high in ends))[steps]

        array = replace(self, shape=tuple(map(len, kept)), read=read)
        # A stride may shrink a row a hundredfold, so many rows are not held before it.
        return array._row_by_row() if any(abs(span.step) > 1 for span in kept) else array

    def cut(self, axis: int, start: int, stop: int) -> "LazyArray":
        """Return the entries from `start` up to `stop` along an axis."""
        return self.sliced((*[slice(None)] * axis, slice(start, stop)))

    def take(self, axis: int, index: int) -> "LazyArray":
        """Return one entry along an axis, without that axis."""

        def read(box: Box) -> NDArray[Any]:
            return self.read((*box[:axis], slice(index, index + 1), *box[axis:])).squeeze(axis)

        return replace(self, shape=(*self.shape[:axis], *self.shape[axis + 1 :]), read=read)

    def repeat(self, axis: int, length: int) -> "LazyArray":
        """Return `length` copies along a new axis."""

        def read(box: Box) -> NDArray[Any]:
            values = self.read((*box[:axis], *box[axis + 1 :]))
            return np.broadcast_to(np.expand_dims(values, axis), box_shape(box))

        shape = (*self.shape[:axis], length, *self.shape[axis:])
        return LazyArray(shape, self.dtype, read, self.seekable or axis == 0)

    def squeeze(self) -> "LazyArray":
        """Return the array without its axes of length one."""
        return self.take(self.shape.index(1), 0).squeeze() if 1 in self.shape else self

    def transpose(self, order: Sequence[int]) -> "LazyArray":
        """Return the array with its axes in this order, as `np.transpose` gives it."""

        def read(box: Box) -> NDArray[Any]:
            return self.read(tuple(box[axis] for axis in np.argsort(order))).transpose(order)

        return replace(self, shape=tuple(self.shape[axis] for axis in order), read=read)

    def convert(
        self, change: Callable[[NDArray[Any]], NDArray[Any]], dtype: DTypeLike
    ) -> "LazyArray":
        """Return the array with `change` applied value by value, which gives this `dtype`."""
        return replace(self, dtype=np.dtype(dtype), read=lambda box: change(self.read(box)))

    def map(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "LazyArray":
        """Return the array with `change` applied to blocks of whole samples.

        `change` may alter the shape of a sample.
        """
        probe = change(np.empty((0, *self.shape[1:]), self.dtype))

        def read(box: Box) -> NDArray[Any]:
            return change(self[box[0]])[:, *box[1:]]

        shape = (len(self), *probe.shape[1:])
        return LazyArray(shape, probe.dtype, read, self.seekable)._row_by_row()

    def _row_by_row(self) -> "LazyArray":
        def read(box: Box) -> NDArray[Any]:
            block = np.empty(box_shape(box), self.dtype)
            for index, row in enumerate(range(box[0].start, box[0].stop)):
                block[index] = self.read((slice(row, row + 1), *box[1:]))[0]
            return block

        return replace(self, read=read) if self.seekable else self


def _spans_one_axis(index: Any) -> bool:
    if isinstance(index, slice):
        return True
    return not (index is None or isinstance(index, bool | np.bool_)) and np.ndim(index) <= 1


def full_box(shape: Shape) -> Box:
    return tuple(slice(0, length) for length in shape)


def box_shape(box: Box) -> Shape:
    return tuple(part.stop - part.start for part in box)


def held(array: NDArray[Any]) -> LazyArray:
    """Return an array that is in memory already, as a `LazyArray`."""
    return LazyArray(array.shape, array.dtype, lambda box: np.asarray(array[box]))


def concatenate(parts: Sequence[LazyArray]) -> LazyArray:
    """Return the parts as one unread array, joined along their first axis."""
    if len(parts) == 1:
        return parts[0]
    starts = [0, *accumulate(part.shape[0] for part in parts)]
    dtype = np.result_type(*{part.dtype for part in parts})

    def read(box: Box) -> NDArray[Any]:
        block = np.empty(box_shape(box), dtype)
        first, last = box[0].start, box[0].stop
        for index in range(bisect_right(starts, first) - 1, bisect_right(starts, last - 1)):
            low, high = max(first, starts[index]), min(last, starts[index + 1])
            if low < high:
                rows = slice(low - starts[index], high - starts[index])
                block[low - first : high - first] = parts[index].read((rows, *box[1:]))
        return block

    shape = (starts[-1], *parts[0].shape[1:])
    return LazyArray(shape, dtype, read, all(part.seekable for part in parts))
