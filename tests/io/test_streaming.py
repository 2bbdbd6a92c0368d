"""Files larger than memory: what is read, when, and how much is held."""

import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from oplearn.data.lazy import LazyArray, concatenate, held
from oplearn.io.formats import tiles
from oplearn.io.load import load
from oplearn.io.writers.save import save

SAMPLE = (64, 64)
SAMPLE_BYTES = 64 * 64 * 8


def write_source(write, kind, k):
    if kind == "folder":
        for run, values in enumerate(k):
            write(f"d{len(k)}/{run}.npz", {"k": values})
        return f"d{len(k)}"
    if kind.endswith(".npy"):
        return write(f"{len(k)}/k.npy", np.asfortranarray(k) if kind == "fortran.npy" else k)
    options = {"chunks": (20, 8, 8)} if kind == "chunked.h5" else {}
    return write(f"{len(k)}{kind}", {"k": k}, **options)


@pytest.mark.parametrize("kind", [".npy", "fortran.npy", ".h5", "chunked.h5", ".v73.mat", "folder"])
def test_memory_does_not_grow_with_the_samples(write, monkeypatch, kind):
    monkeypatch.setattr(tiles, "TILE_BYTES", 8 * SAMPLE_BYTES)
    monkeypatch.setattr("oplearn.io.writers.save.BLOCK_VALUES", 4 * 64 * 64)
    peaks = []
    for count in (20, 80):
        k = np.arange(count * 64.0 * 64).reshape(count, *SAMPLE)
        source = write_source(write, kind, k)
        tracemalloc.start()
        try:
            save(load(source, inputs="k", outputs=[]), "copy.h5")
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
        with h5py.File("copy.h5") as copy:
            assert_array_equal(copy["inputs/k"], k)
    assert peaks[1] - peaks[0] < 0.2 * 60 * SAMPLE_BYTES


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs /proc")
def test_no_file_stays_open(write_runs, suffix):
    runs = write_runs(range(3), suffix)
    data = load("runs", inputs="k", outputs="head")
    assert_array_equal(data.inputs["k"], runs["k"])
    opened = [str(link.resolve()) for link in Path("/proc/self/fd").iterdir()]
    assert str(Path("runs").resolve()) not in " ".join(opened) + Path("/proc/self/maps").read_text()


def test_samples_are_found_after_the_working_folder_changes(write, random, monkeypatch):
    k = random(3, 9)
    data = load(write("d/k.npy", k), outputs=[])
    monkeypatch.chdir("d")
    assert_array_equal(data.inputs["k"], k)


@given(st.data())
def test_tiles_give_the_right_values_and_read_the_file_once(data):
    shape = data.draw(st.lists(st.integers(2, 7), min_size=2, max_size=4).map(tuple))
    chunk = tuple(data.draw(st.integers(1, length)) for length in shape)
    array = np.arange(np.prod(shape)).reshape(shape)
    reads = np.zeros(shape, int)

    def read(box):
        reads[box] += 1
        return array[box]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "SMALL_BYTES", 0)
        patch.setattr(tiles, "TILE_BYTES", data.draw(st.sampled_from([8, 100, 1000])))
        fastest = data.draw(st.booleans())
        stored = tiles.tiled(LazyArray(shape, array.dtype, read), chunk, first_axis_fastest=fastest)
    for row in data.draw(st.permutations(2 * [*range(shape[0])])):
        assert_array_equal(stored.cut(1, 1, shape[1])[row], array[row, 1:])
    assert reads.max() == 1


@given(st.lists(st.integers(1, 4), min_size=1, max_size=5), st.data())
def test_joined_arrays_index_like_one(counts, data):
    array = np.arange(sum(counts) * 3).reshape(-1, 3)
    joined = concatenate([held(part) for part in np.split(array, np.cumsum(counts)[:-1])])
    rows = data.draw(st.lists(st.integers(0, len(array) - 1), min_size=1))
    assert_array_equal(joined[rows], array[rows])
    assert_array_equal(joined.take(1, 2).repeat(1, 2).whole(), array[:, [2, 2]])
