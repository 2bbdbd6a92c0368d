"""A lazy array gives what NumPy gives, and reads no more than it is asked for."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from oplearn.data.lazy import LazyArray, concatenate, held

SHAPES = arrays.array_shapes(min_dims=1, max_dims=4, max_side=5)


def numbered(shape):
    return np.arange(np.prod(shape)).reshape(shape)


@given(SHAPES, st.booleans(), st.data())
def test_any_index_gives_what_numpy_gives(shape, seekable, data):
    array = numbered(shape).astype(">i4")
    index = data.draw(arrays.basic_indices(shape, allow_newaxis=True))
    parts = list(index) if isinstance(index, tuple) else [index]
    for at, part in enumerate(parts):
        if isinstance(part, int) and data.draw(st.booleans()):
            parts[at] = [part, 0, -1]
    lazy = LazyArray(shape, array.dtype, array.__getitem__, seekable)
    assert np.shape(lazy[*parts,]) == np.shape(array[*parts,])
    assert_array_equal(lazy[*parts,], array[*parts,])
    assert lazy[*parts,].dtype.isnative


@given(SHAPES, st.data())
def test_a_chain_of_views_gives_what_numpy_gives(shape, data):
    array = numbered(shape)
    order = data.draw(st.permutations(range(len(shape))))
    lazy, array = held(array).transpose(order), array.transpose(order)
    rows = data.draw(st.lists(st.integers(0, len(array) - 1), max_size=6))
    lazy, array = lazy.subset(rows), array[rows]
    index = tuple(data.draw(st.slices(length)) for length in array.shape)
    lazy, array = lazy.sliced(index).convert(np.sqrt, float), np.sqrt(array[index])
    assert_array_equal(lazy.map(lambda block: block[..., None])[::-1], array[::-1, ..., None])


def test_a_window_of_frames_is_read_without_its_trajectory():
    array = numbered((6, 40, 8))
    reads = np.zeros(array.shape, int)

    def run(row):
        def read(box):
            reads[row].T[box] += 1
            return array[row].T[box]

        return LazyArray((8, 40), array.dtype, read).transpose([1, 0]).repeat(0, 1)

    lazy = concatenate([run(row) for row in range(6)]).subset([5, 1, 2])
    assert_array_equal(lazy[[0, 2], 10:14], array[[5, 2], 10:14])
    assert reads.sum() == reads[[5, 2], 10:14].sum() == 2 * 4 * 8


@pytest.mark.parametrize("index", [3, (0, 4), (0, 0, 0), (..., 0, ...)])
def test_a_wrong_index_is_refused(index):
    with pytest.raises(IndexError):
        held(numbered((3, 4)))[index]
