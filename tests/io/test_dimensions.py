"""Named dimensions say which axis is which, wherever the data set is kept."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oplearn import OplearnError
from oplearn.io.layouts import read_file
from oplearn.io.layouts.in_memory import read_xarray
from oplearn.io.load import load
from oplearn.io.reading import axis_through
from oplearn.io.runs.gather import gather

xarray = pytest.importorskip("xarray")

pytestmark = pytest.mark.filterwarnings(
    "ignore::zarr.errors.ZarrUserWarning", "ignore::zarr.errors.UnstableSpecificationWarning"
)


@pytest.fixture(params=["NETCDF4", "NETCDF3_CLASSIC", 2, 3, "memory"])
def read(request, tmp_path):
    def read(variables, **coords):
        dataset = xarray.Dataset(variables, coords)
        if request.param == "memory":
            return read_xarray(dataset)
        if request.param in (2, 3):
            dataset.to_zarr(tmp_path / "a.zarr", zarr_format=request.param)
            return read_file(tmp_path / "a.zarr")
        dataset.to_netcdf(tmp_path / "a.nc", format=request.param)
        return read_file(tmp_path / "a.nc")

    return read


def test_an_ensemble(read, random):
    u, depth, rate = random(4, 3, 5, 6, 2), random(5, 6), random(3)
    lat, hours = np.linspace(60, 40, 5), np.array([0, 6, 12, 24])
    reading = read(
        {
            "u": (("valid_time", "member", "lat", "lon", "direction"), u, {"units": "m/s"}),
            "depth": (("lat", "lon"), depth),
        },
        valid_time=np.datetime64("2020-01-01", "ns") + hours * np.timedelta64(1, "h"),
        member=["wet", "dry", "höhe"],
        lat=("lat", lat, {"units": "degrees_north"}),
        direction=["east", "north"],
        rate=("member", rate),
    )
    entry = reading.fields["u"]
    assert set(reading.data_fields()) == {"u", "depth", "rate"}
    assert (entry.labels, entry.unit, reading.stacked) == (("t", "y", "x", "c"), "m/s", True)
    assert_array_equal(entry.values, u.swapaxes(0, 1))
    assert_array_equal(reading.fields["depth"].values, [depth] * 3)
    assert_array_equal(reading.fields["rate"].values, rate)
    assert entry.geometry[1] == axis_through("y", lat)
    assert reading.run_names == ["wet", "dry", "höhe"]

    record = reading.dimensions
    assert record.of_variable["u"] == ("valid_time", "member", "lat", "lon", "direction")
    assert record.coordinates["direction"] == ["east", "north"]
    assert_array_equal(record.coordinates["lat"], lat)
    time = {"time": ("time", entry.times[0], record.attributes["valid_time"])}
    dates = xarray.decode_cf(xarray.Dataset(time))["time"].values
    assert_array_equal((dates - np.datetime64("2020-01-01")) / np.timedelta64(1, "h"), hours)


def test_a_curvilinear_grid(read, random):
    lon, lat = random(5, 6), random(5, 6)
    reading = read(
        {"sst": (("run", "j", "i"), random(3, 5, 6)), "z": (("j", "i"), random(5, 6))},
        a=(("j", "i"), lon, {"units": "degrees_east"}),
        b=(("j", "i"), lat, {"standard_name": "latitude"}),
    )
    assert reading.curvilinear == {"x": "a", "y": "b"}
    assert set(reading.data_fields()) == {"sst", "z"}
    assert reading.fields["sst"].labels == reading.fields["a"].labels == ("y", "x")
    assert_array_equal(reading.fields["b"].values, [lat] * 3)


def test_a_dimension_with_several_coordinates_counts_points(write, random):
    xy, u = random(9, 2), random(3, 9)
    coords = {"lat": ("node", xy[:, 1]), "lon": ("node", np.sort(xy[:, 0]))}
    xarray.Dataset({"u": (("run", "node"), u), "rate": ("run", u[:, 0])}, coords).to_netcdf("a.nc")
    reading = gather("a.nc")
    assert reading.fields["u"].labels == ("p",)
    assert_array_equal(reading.fields[reading.points].values[2].T, [np.sort(xy[:, 0]), xy[:, 1]])
    assert_array_equal(load("a.nc", inputs="rate", outputs="u").outputs["u"][1], u[1])


def test_a_sweep_over_two_parameters(random):
    u = random(2, 3, 7)
    dataset = xarray.Dataset(
        {"u": (("Re", "angle", "x"), u)}, {"Re": [50, 80], "angle": [0.0, 1, 2]}
    )
    fields = read_xarray(dataset).data_fields()
    assert_array_equal(fields["u"].values, u.reshape(6, 7))
    assert_array_equal(fields["Re"].values, [50, 50, 50, 80, 80, 80])
    assert_array_equal(fields["angle"].values, [0, 1, 2, 0, 1, 2])


@pytest.mark.parametrize(
    ("names", "shape", "labels", "stacked"),
    [
        ("Time bottom_top south_north west_east", (2, 5, 6, 7), "tzyx", False),
        ("ocean_time eta_rho xi_rho", (2, 6, 7), "tyx", False),
        ("layer y x", (3, 6, 7), "zyx", False),
        ("r z", (6, 7), "xz", False),
        ("anything y x", (3, 6, 7), "yx", True),
        ("theta y x", (3, 6, 7), "yx", True),
        ("time node", (3, 9), "tx", False),
        ("sample component x y", (3, 2, 6, 6), "cxy", True),
        ("sample what x y", (3, 2, 6, 6), None, True),
        ("dim_0 dim_1", (6, 7), None, None),
        ("m n", (6, 7), None, None),
        ("node", (7,), None, None),
    ],
)
def test_labels_from_names(names, shape, labels, stacked):
    reading = read_xarray(xarray.DataArray(np.ones(shape), dims=names.split(), name="u"))
    assert (reading.fields["u"].labels, reading.stacked) == (labels and tuple(labels), stacked)


def test_data_called_x_y_or_t_is_no_coordinate(random):
    grid = ("sample", "i", "j")
    dataset = xarray.Dataset({name: (grid, random(3, 5, 6)) for name in ("x", "y")})
    dataset["T"] = ("sample", "time"), random(3, 4)
    reading = read_xarray(dataset)
    assert (set(reading.data_fields()), reading.curvilinear) == ({"x", "y", "T"}, {})


def test_times_that_differ_by_run(random):
    times = np.cumsum(abs(random(3, 4)), 1)
    dataset = xarray.Dataset({"u": (("run", "step", "x"), random(3, 4, 6))})
    reading = read_xarray(dataset.assign(time=(("run", "step"), times)))
    assert_array_equal(reading.fields["u"].times, times)
    assert list(reading.data_fields()) == ["u"]


def write_run(name, u, units="s"):
    time = ("time", np.arange(len(u)) * 2.0, {"units": units})
    xarray.Dataset({"u": (("time", "x"), u), "rate": len(u)}, {"time": time}).to_netcdf(name)


def test_a_file_without_a_sample_dimension_is_one_run(write, random):
    write_run("a.nc", u := random(3, 6))
    data = load("a.nc", inputs="u", outputs=[])
    assert_array_equal(data.inputs["u"], u[None])
    assert data.fields["u"].labels == "n t x"
    assert len(load("a.nc", inputs="u", outputs=[], axes="n x")) == 3


def test_runs_of_different_lengths(write, random):
    runs = [random(3, 6), random(5, 6)]
    for index, u in enumerate(runs):
        write_run(f"run{index}.nc", u)
    entry = gather("run*.nc").fields["u"]
    assert (entry.labels, entry.uneven) == (("t", "x"), "")
    assert [times[-1] for times in entry.times] == [4, 8]
    assert_array_equal(entry.parts[1][0], runs[1])


def test_runs_in_different_units_of_time_are_refused(write, random):
    write_run("run0.nc", random(3, 6), "days since 2000-01-01")
    write_run("run1.nc", random(3, 6), "days since 2010-01-01")
    assert gather("run*.nc").fields["u"].count == 2
    write_run("run2.nc", random(3, 6), "hours since 2000-01-01")
    with pytest.raises(OplearnError, match="'time' is in 'hours' in run2.nc, but in 'days'"):
        gather("run*.nc")


def test_a_netcdf_group_for_each_run(write, random):
    u = random(3, 5, 6)
    for run in range(3):
        dataset = xarray.Dataset({"u": (("y", "x"), u[run])}, {"x": 2.0 * np.arange(6)})
        dataset.assign_attrs(rate=run).to_netcdf("a.nc", "a" if run else "w", group=f"case{run}")
    data = load("a.nc", inputs="rate", outputs="u")
    assert_array_equal(data.outputs["u"], u)
    assert data.fields["u"].labels == "n y x"
    assert data.fields["u"].axes[0].extent == 10


def test_groups_share_the_coordinates_outside_them(write, random):
    with pytest.importorskip("netCDF4").Dataset("a.nc", "w") as file:
        file.createDimension("lon", 6)
        file.createVariable("lon", "f8", "lon")[:] = 2.0 * np.arange(6)
        for run in range(3):
            file.createVariable(f"case{run}/u", "f8", "lon")[:] = random(6)
    assert load("a.nc", outputs=[]).fields["u"].axes[0].extent == 10


def test_a_test_set_with_a_dimension_of_its_own(random):
    test = random(3, 6)
    dataset = xarray.Dataset({"a": (("train", "x"), random(9, 6)), "b": (("test", "x"), test)})
    entry = read_xarray(dataset).fields["b"]
    assert entry.labels == ("x",)
    assert_array_equal(entry.values, test)


def test_hdf5_scales_on_some_axes_only(write, random):
    arrays = {"u": random(3, 6), "v": random(3, 6, 7), "x": 2.0 * np.arange(6)}
    with h5py.File(write("a.h5", arrays), "a") as file:
        file["x"].make_scale("x")
        for name in "uv":
            file[name].dims[1].attach_scale(file["x"])
    data = load("a.h5", inputs="u", outputs="v")
    assert_array_equal(data.outputs["v"], arrays["v"])
    assert (data.fields["v"].labels, data.fields["u"].axes[0].extent) == ("n x y", 10)


def test_the_dimension_scales_of_hdf5(write, random):
    with h5py.File(
        write("a.h5", {"u": random(2, 5, 6), "lon": np.linspace(10, 60, 6)}), "a"
    ) as file:
        file["case"] = ["a", "b"]
        file.create_dataset("lat", (5,), "f4")
        for axis, name in zip(file["u"].dims, ("case", "lat", "lon"), strict=True):
            file[name].make_scale(name)
            axis.attach_scale(file[name])
    field = load("a.h5", outputs=[]).fields["u"]
    assert field.labels == "n y x"
    assert_allclose(field.axes[0].coordinates(6), np.linspace(10, 60, 6))
    assert gather("a.h5").run_names == ["a", "b"]


@pytest.mark.parametrize(
    ("second", "nodes", "mask", "layout"),
    [
        ("component", 6, False, ""),
        ("component", 128, False, ""),
        ("channel", 128, True, "Poseidon"),
    ],
)
def test_a_solution_with_two_components_is_no_airfoil(write, random, second, nodes, mask, layout):
    solution = random(3, 2, nodes, nodes)
    if mask:
        solution[:, 0] = solution[:, 0] > 1
    xarray.Dataset({"solution": (("sample", second, "x", "y"), solution)}).to_netcdf("a.nc")
    reading = gather("a.nc")
    assert reading.layout == layout
    assert list(reading.fields) == (["mask", "density"] if layout else ["solution"])
