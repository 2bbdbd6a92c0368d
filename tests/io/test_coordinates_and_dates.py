"""Times, vectors of coordinates and angles are read as they are meant, and written back so."""

import numpy as np
import pytest
import pyvista as pv
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import oplearn
from oplearn import OplearnError, load
from oplearn.data.dataset import blocks, times_of
from oplearn.data.units import same_unit

pytestmark = pytest.mark.usefixtures("write")


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        *((a, b, True) for a, b in [("m²", "m^2"), ("°C", "degC"), ("Hours", "h"), ("µm", "um")]),
        *((a, b, True) for a, b in [("N m", "N·m"), ("m / s", "m/s"), ("m s**-1", "m s-1")]),
        *((a, b, False) for a, b in [("ms", "m s"), ("mPa", "MPa"), ("ms-1", "m s-1"), ("S", "s")]),
    ],
)
def test_one_comparison_of_units(first, second, same):
    assert same_unit(first, second) == same_unit(second, first) == same


@pytest.mark.parametrize("suffix", [".mat", ".npz"])
@pytest.mark.parametrize("time_first", [False, True])
def test_columns_of_coordinates_place_their_axes(write, suffix, time_first):
    x, t = np.linspace(-1, 1, 9)[:, None], np.linspace(0, 2, 6)[:, None]
    for run in range(3):
        u = run + x + 10 * t.T
        write(f"runs/{run}{suffix}", {"x": x, "t": t, "u": u.T if time_first else u, "k": run})
    stepped = load("runs", inputs="k", outputs="u", trajectories=True)
    assert_allclose(next(blocks(stepped))["u"][0, ..., 0], x + 10 * t.T)
    assert stepped.fields["u"].frames.step == pytest.approx(0.4)
    axes = load("runs", inputs="k", outputs="u").fields["u"].axes
    assert [(axis.name, axis.origin) for axis in axes] == [("x", -1), ("t", 0)]
    with pytest.raises(OplearnError, match="'n t x y'"):
        load(f"runs/0{suffix}", outputs="u", trajectories=True, axes="t x")


def test_a_forcing_is_put_on_the_clock_of_the_states(random):
    def runs(unit):
        clocks = {"time": ("time", np.arange(4.0), {"units": "days since 2000-01-03"})}
        clocks["frc_time"] = ("frc_time", 24.0 * np.arange(8), {"units": unit})
        fields = {"u": (("run", "time", "x"), random(2, 4, 6))}
        source = xr.Dataset(fields | {"q": (("run", "frc_time"), random(2, 8))}, clocks)
        return load(source, inputs="q", outputs="u", trajectories=True)

    assert_allclose(times_of(runs("hours since 2000-01-01"))["q"][0], np.arange(-2, 6))
    with pytest.raises(OplearnError, match="'hours', and cannot be converted"):
        runs("hours")


@pytest.mark.parametrize("trajectories", [False, True])
@pytest.mark.parametrize("encoding", [{}, {"time": {"units": "days since 1990-01-01"}}])
def test_saved_runs_keep_their_own_dates(random, trajectories, encoding):
    dates = [xr.date_range(f"200{run}-06-01", periods=5) for run in range(3)]
    for run, own in enumerate(dates):
        fields = {"u": (("time", "x"), random(5, 6)), "k": ("x", random(6))}
        xr.Dataset(fields, {"time": own}).to_netcdf(f"run{run}.nc", encoding=encoding)
    oplearn.save(load("run*.nc", inputs="k", outputs="u", trajectories=trajectories)[1:], "out.nc")
    assert_array_equal(xr.load_dataset("out.nc")["time"], dates[1:])


def test_a_sweep_over_temperature_is_no_series_in_time(random):
    kelvin = ("T", np.linspace(300, 400, 5), {"units": "K"})
    source = xr.Dataset({"u": (("T", "y", "x"), random(5, 6, 7))}, {"T": kelvin})
    assert_array_equal(load(source, inputs="T", outputs="u").inputs["T"], kelvin[1])


@pytest.mark.parametrize("curvilinear", [False, True])
def test_cells_weigh_by_their_area_on_the_sphere(curvilinear):
    """Half of a hemisphere lies north of 30°. The grid crosses the date line."""
    lon, lat = (np.arange(170.0, 192, 2) + 180) % 360 - 180, np.arange(0.5, 90)
    dimensions, places = ("lat", "lon"), {"lon": lon, "lat": lat}
    if curvilinear:
        dimensions = ("y", "x")
        places = dict(zip(places, ((dimensions, v) for v in np.meshgrid(lon, lat)), strict=True))
    north = (("run", *dimensions), np.broadcast_to(lat[:, None] > 30, (2, 90, 11)) * 1.0)
    source = xr.Dataset({"k": north, "u": north}, places)
    source["lon"].attrs["units"] = "degrees_east"
    oplearn.save(load(source, inputs="k", outputs="u"), "a.h5")
    batch = next(blocks(load("a.h5")))
    weights = batch.weights("u")
    assert np.average(batch["u"], weights=weights) == pytest.approx(0.5, abs=1e-4)
    assert_allclose(weights[0], weights[0, :1].repeat(11, 0))


def test_a_staggered_field_is_written_where_it_lies(random):
    lat, lon = np.mgrid[50:56, 20:28] + 0.1 * np.mgrid[:6, :8][::-1]
    rho, u = ("eta_rho", "xi_rho"), ("eta_u", "xi_u")
    places = {"lon_rho": (rho, lon), "lat_rho": (rho, lat)}
    places |= {"lon_u": (u, lon[:, 1:] - 0.5), "lat_u": (u, lat[:, 1:])}
    fields = {"h": (("run", *rho), random(1, 6, 8)), "u": (("run", *u), lon[None, :, 1:] - 0.5)}
    data = load(xr.Dataset(fields, places), inputs="h", outputs="u")
    oplearn.save(data, "out.nc")
    oplearn.save(data, "out.vts")
    saved, grid = xr.load_dataset("out.nc"), pv.read("out.vts")
    assert (saved["h"].dims[1:], saved["u"].dims[1:]) == (rho, u)
    assert_array_equal(saved["u"][0], saved["u"]["lon_u"])
    assert_array_equal(grid["u"], grid.points[:, 0])


def test_zarr_chunks_of_zeros_are_written():
    oplearn.save(oplearn.Dataset({"wall": np.zeros(4, int)}, {"u": np.ones(4)}), "out.zarr")
    assert zarr.open("out.zarr")["wall"].nchunks_initialized == 1


def test_packed_values_read_as_xarray_reads_them(random):
    values = 280 + random(4, 5, 6).round(2)
    values[:, 0, 0] = np.nan
    field = (("run", "y", "x"), values, {"valid_range": [185.16, 331.16]})
    packing = {"dtype": "uint16", "scale_factor": 0.01, "add_offset": 100.0, "_FillValue": 0}
    xr.Dataset({"k": field, "T": field}).to_zarr("a.zarr", zarr_format=2, encoding={"T": packing})
    assert_allclose(load("a.zarr", inputs="k", outputs="T").outputs["T"][:], values)
