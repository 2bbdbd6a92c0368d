"""Samples that differ in their number of points or frames."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Ragged(list[Any]):
    """A list with an array for each sample, which also offers what a data set needs of an array.

    The samples may be lazy.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """Return the shape of the array that `padded` gives."""
        return (len(self), *map(max, zip(*(sample.shape for sample in self), strict=True)))

    @property
    def ndim(self) -> int:
        return 1 + self[0].ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{sample.dtype for sample in self})

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return super().__getitem__(index)
        rows = range(len(self))[index] if isinstance(index, slice) else np.arange(len(self))[index]
        return Ragged(self[row] for row in rows)

    def padded(self) -> NDArray[Any]:
        """Return all as one array. A short sample starts over, so it holds only its own values."""
        block = np.empty(self.shape, self.dtype)
        for row, sample in enumerate(map(np.asarray, self)):
            for axis, length in enumerate(block.shape[1:]):
                if length != sample.shape[axis]:
                    sample = sample.take(np.arange(length), axis, mode="wrap")
            block[row] = sample
        return block
