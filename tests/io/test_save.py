"""Writing data sets, and oplearn's own format."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from oplearn import Dataset, Grid, OplearnError
from oplearn.io.load import load
from oplearn.io.writers.save import check_target, save, save_blocks


def example():
    """What tests/stored/dataset-v1.h5 holds."""
    return Dataset(
        {"wall": np.arange(15).reshape(3, 5, 1) % 2 == 0, "rate [m³/s]": np.arange(3, dtype="i2")},
        {"u": np.arange(30, dtype="f4").reshape(3, 2, 5) / 4},
        axes={"u": "n t x"},
        domain=Grid((3, 0.5), origin=(-1, 0), boundary=("periodic", "free")),
        units={"u": "m/s"},
        symmetries=["flip x + negate u"],
    )


def assert_same(actual, expected):
    assert list(actual.fields.items()) == list(expected.fields.items())
    assert list(actual.inputs) == list(expected.inputs)
    assert actual.symmetries == expected.symmetries
    for name, values in (expected.inputs | expected.outputs).items():
        assert_array_equal((actual.inputs | actual.outputs)[name], values, strict=True)


def test_h5_keeps_everything(tmp_path):
    save(example(), tmp_path / "a.h5")
    assert_same(load(tmp_path / "a.h5"), example())


def test_version_1_stays_readable():
    assert_same(load(Path(__file__).parents[1] / "stored" / "dataset-v1.h5"), example())


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    names=st.lists(st.text("a0/. é\0", max_size=3), min_size=2, max_size=4, unique=True),
    shape=st.sampled_from([(), (1,), (5,), (1, 5, 6), (5, 6, 7)]),
    count=st.integers(1, 3),
    dtype=st.sampled_from(["?", "u1", "i8", "f2", "f8"]),
)
def test_h5_keeps_any_name_shape_and_type(tmp_path, random, names, shape, count, dtype):
    first, *rest = ((name, (abs(random(count, *shape)) * 9).astype(dtype)) for name in names)
    data = Dataset(dict(rest), dict([first]))
    save(data, tmp_path / "a.h5")
    assert_same(load(tmp_path / "a.h5"), data)


def test_npz_holds_plain_arrays(tmp_path):
    data = example()
    save_blocks([data[:1], data[1:]], 3, tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as arrays:
        assert [name for name in arrays if "oplearn_" not in name] == list(data.fields)
        for name, values in (data.inputs | data.outputs).items():
            assert_array_equal(arrays[name], values, strict=True)


def test_a_file_can_be_replaced_by_part_of_itself(tmp_path):
    save_blocks((example()[row] for row in range(3)), 3, tmp_path / "a.h5")
    before = load(tmp_path / "a.h5")
    save(before[[2, 0]], tmp_path / "a.h5")
    assert_same(load(tmp_path / "a.h5"), example()[[2, 0]])
    with pytest.raises(OplearnError, match="a.h5 has changed since it was loaded"):
        before.outputs["u"][0]


@pytest.mark.parametrize("name", ["a.h5", "a.npz"])
@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([example()], "3 samples came, of 4"),
        ([example(), example()], "more than the expected 4"),
        ([example(), Dataset({"wall": np.ones(1)})], "the fields change at sample 3"),
    ],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, name, blocks, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(OplearnError, match=message):
        save_blocks(blocks, 4, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_other_formats_are_refused(tmp_path):
    for attempt in (check_target, lambda path: save(example(), path)):
        with pytest.raises(OplearnError, match="a.txt: its name must end in one of .h5, .npz"):
            attempt(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("header", "message"),
    [({"version": 3}, "has version 3.*Upgrade oplearn"), ({"version": 1}, "damaged")],
)
def test_a_newer_or_damaged_header(tmp_path, header, message):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.attrs["oplearn"] = json.dumps(header)
    with pytest.raises(OplearnError, match=f"a.h5.*{message}"):
        load(tmp_path / "a.h5")
