"""netCDF files, Zarr stores and xarray's data sets give the values that netCDF4 gives."""

import os
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from oplearn import OplearnError
from oplearn.io.layouts import read_file
from oplearn.io.layouts.in_memory import read_xarray
from oplearn.io.load import load

netCDF4 = pytest.importorskip("netCDF4")
xarray = pytest.importorskip("xarray")
zarr = pytest.importorskip("zarr")

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")

FORMATS = ["NETCDF4", "NETCDF4_CLASSIC", "NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"]
FORMATS += ["NETCDF3_64BIT_DATA"]
# The stored type, the fill value, and the attributes. The stored numbers lie between -60 and 60.
ENCODINGS = {
    "plain": ("f8", None, {}),
    "integers": ("i4", None, {}),
    "fill": ("f4", -7, {}),
    "integer fill": ("i2", -7, {}),
    "missing": ("f4", None, {"missing_value": np.float32(3)}),
    "packed": ("i2", -7, {"scale_factor": 0.25, "add_offset": 280.0}),
    "packed single": ("i2", None, {"scale_factor": np.float32(0.1)}),
    "range": ("f4", None, {"valid_range": np.float32([-20, 30])}),
    "minimum": ("f8", 5, {"valid_min": 0.0}),
    "packed range": ("i2", -7, {"scale_factor": -0.1, "valid_max": np.int16(17)}),
    "unsigned": ("i1", -1, {"_Unsigned": "true", "scale_factor": 2.0}),
}


def write_encoded(path, shape, encodings, form="NETCDF4", *, unlimited=False, **options):
    """Write a variable in each encoding, with its last value unwritten; return netCDF4's values."""
    random = np.random.default_rng(0)
    with netCDF4.Dataset(path, "w", format=form) as file:
        names = ("run", "y", "x")[: len(shape)]
        for name, length in zip(names, shape, strict=True):
            file.createDimension(name, None if unlimited and name == "run" else length)
        for index, encoding in enumerate(encodings):
            dtype, fill, attributes = ENCODINGS[encoding]
            variable = file.createVariable(f"v{index}", dtype, names, fill_value=fill, **options)
            variable.setncatts(attributes)
            variable.set_auto_maskandscale(False)
            raw = random.integers(-60, 60, shape).astype(dtype)
            raw.flat[:3] = -7, 3, 17
            if encoding != "integers":
                raw.flat[-1] = netCDF4.default_fillvals[dtype] if fill is None else fill
            variable[: shape[0]] = raw
    with netCDF4.Dataset(path) as file:
        return {name: v[:].astype(float).filled(np.nan) for name, v in file.variables.items()}


def assert_holds(reading, expected):
    assert set(reading.data_fields()) == set(expected)
    for name, values in expected.items():
        lazy = reading.fields[name].values
        assert_allclose(lazy[::-1], values[::-1], rtol=1e-6, err_msg=name)
        assert_allclose(lazy[[0], ..., 1:], values[[0], ..., 1:], rtol=1e-6, err_msg=name)


@pytest.mark.parametrize("form", FORMATS)
def test_every_encoding_in_every_format(tmp_path, form):
    expected = write_encoded(tmp_path / "a.nc", (3, 5, 6), ENCODINGS, form)
    assert sum(np.isnan(values).any() for values in expected.values()) == len(ENCODINGS) - 1
    reading = read_file(tmp_path / "a.nc")
    assert_holds(reading, expected)
    assert reading.fields["v1"].values.dtype == np.int32


@settings(max_examples=25, deadline=None)
@given(
    st.lists(st.integers(1, 24), min_size=2, max_size=3).filter(lambda s: np.prod(s) > 3),
    st.lists(st.sampled_from(list(ENCODINGS)), min_size=1, max_size=4),
    st.sampled_from(FORMATS),
    st.booleans(),
    st.data(),
)
def test_any_size_and_storage(shape, encodings, form, unlimited, data):
    options = {}
    if form.startswith("NETCDF4") and data.draw(st.booleans()):
        chunks = [data.draw(st.integers(-(-length // 3), length)) for length in shape]
        options = {"chunksizes": chunks, "zlib": data.draw(st.booleans())}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.nc")
        expected = write_encoded(path, shape, encodings, form, unlimited=unlimited, **options)
        assert_holds(read_file(path), expected)


@pytest.mark.parametrize("decode", [True, False])
def test_an_open_data_set_gives_what_its_file_gives(tmp_path, decode):
    expected = write_encoded(tmp_path / "a.nc", (3, 5, 6), ENCODINGS)
    with xarray.open_dataset(tmp_path / "a.nc", mask_and_scale=decode) as dataset:
        assert_holds(read_xarray(dataset), expected)


def test_limits_do_not_hold_for_what_is_computed(tmp_path):
    expected = write_encoded(tmp_path / "a.nc", (3, 5, 6), ["minimum"])["v0"]
    with xarray.open_dataset(tmp_path / "a.nc") as dataset:
        shifted = (dataset["v0"] - 100).assign_attrs(dataset["v0"].attrs)
    kept = np.isfinite(expected)
    assert_array_equal(read_xarray(shifted).fields["v0"].values[:][kept], expected[kept] - 100)


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_copy_gives_what_the_netcdf_file_gives(tmp_path, version):
    expected = write_encoded(tmp_path / "a.nc", (3, 5, 6), ENCODINGS)
    with xarray.open_dataset(tmp_path / "a.nc", mask_and_scale=False) as dataset:
        dataset.to_zarr(tmp_path / "a.zarr", zarr_format=version)
    reading = read_file(tmp_path / "a.zarr")
    assert_holds(reading, expected)
    assert reading.fields["v0"].labels == ("y", "x")


def test_zarr_without_names_keeps_its_zeros(tmp_path):
    u = np.arange(60.0).reshape(6, 10) * (np.arange(6) != 2)[:, None]
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group.create_array("x", data=-u, chunks=(1, 10))
    group.create_array("y", data=u, chunks=(1, 10))
    assert_array_equal(load(tmp_path / "a.zarr").outputs["y"], u)


def test_a_zarr_store_may_be_larger_than_its_folder_entry(tmp_path, monkeypatch):
    monkeypatch.setattr("oplearn.io.formats.file.ALWAYS_CREDIBLE_BYTES", 0)
    monkeypatch.setattr("oplearn.io.formats.file.MAX_EXPANSION", 2)
    u = np.random.default_rng(0).normal(size=(9, 4000))
    zarr.save_array(tmp_path / "u.zarr", u)
    assert_array_equal(load(tmp_path / "u.zarr", outputs=[]).inputs["u"], u)


def test_conventions_hold_in_plain_hdf5_and_in_netcdf_called_h5(tmp_path):
    expected = write_encoded(tmp_path / "a.h5", (3, 5, 6), ENCODINGS)
    assert_holds(read_file(tmp_path / "a.h5"), expected)
    raw = np.arange(12, dtype="i2").reshape(2, 6)
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["u"] = raw
        file["u"].attrs.update(scale_factor=[0.5], add_offset=[100.0], _FillValue=[7])
    assert_holds(read_file(tmp_path / "b.h5"), {"u": np.where(raw == 7, np.nan, raw / 2 + 100)})


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("unlimited", [True, False])
def test_a_file_that_lacks_one_value_is_refused(tmp_path, form, unlimited):
    path = tmp_path / "a.nc"
    write_encoded(path, (3, 5, 6), ["packed", "range", "plain"], form, unlimited=unlimited)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(OplearnError, match="a.nc: it is cut short"):
        read_file(path)


@pytest.mark.parametrize("name", [b"h\xf6he.nc", "höhe 水.nc".encode()])
def test_any_file_name(tmp_path, name):
    expected = write_encoded(tmp_path / "a.nc", (3, 5), ["fill"])
    assert_holds(read_file((tmp_path / "a.nc").rename(tmp_path / os.fsdecode(name))), expected)


def test_the_extra_is_named(tmp_path, monkeypatch):
    write_encoded(tmp_path / "a.nc", (3, 5), ["fill"])
    monkeypatch.setitem(sys.modules, "netCDF4", None)
    with pytest.raises(OplearnError, match=r"oplearn\[netcdf\]"):
        load(tmp_path / "a.nc")


@pytest.mark.parametrize(
    ("name", "field", "time", "curvilinear"),
    [
        ("ostia_monthly.nc", "surface_temperature", "time", {}),
        ("nemo_grid-T.nc", "tos", "time_centered", {"x": "nav_lon", "y": "nav_lat"}),
    ],
)
def test_real_files(real_data, name, field, time, curvilinear):
    path = real_data / "solver-files" / name
    reading = read_file(path)
    entry = reading.fields[field]
    with netCDF4.Dataset(path) as file:
        for key, variable in file.variables.items():
            values = variable[...].astype(float)
            assert_array_equal(reading.fields[key].values, np.ma.filled(values, np.nan))
        assert_array_equal(entry.times, [file[time][:]])
    assert (entry.labels, reading.stacked) == (("t", "y", "x"), False)
    assert reading.curvilinear == curvilinear
    assert [key for key, one in reading.data_fields().items() if one.values.ndim] == [field]
