"""Sources as users hold them, from `inspect` through `fit` to a prediction."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oplearn
from oplearn.data.dataset import times_of
from oplearn.data.screening import screen
from oplearn.workflows.inspection import inspect_source
from oplearn.workflows.predict import Writing, predict_to_file

xr = pytest.importorskip("xarray")
pv = pytest.importorskip("pyvista")

NODES = np.random.default_rng(0).uniform(size=(9, 2))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def ocean(fill=np.nan):
    wind = random(12, 8, 10)
    sst = 2 * wind
    sst[:, :3, :3] = fill
    return {"wind": wind, "sst": sst}


def test_a_mask_is_no_failed_run():
    np.savez("a.npz", **ocean())
    summary = inspect_source("a.npz")
    assert summary.command == "oplearn fit a.npz --inputs wind --outputs sst"
    assert not summary.fields["sst"].bad_samples
    assert summary.notes == ["sst has a mask: it is inactive (NaN) at 9 of its nodes in every run."]


def test_a_failed_run_and_a_copy_beside_a_mask():
    arrays = ocean()
    arrays["sst"][4, 5, 5] = np.nan
    np.savez("a.npz", **{name: values[[*range(12), 0]] for name, values in arrays.items()})
    summary = inspect_source("a.npz")
    assert summary.command.endswith("--outputs sst --skip-bad")
    assert summary.fields["sst"].bad_samples == ("sample 4 of a.npz",)
    assert summary.notes[-1] == "Samples that repeat another run: 1."


@pytest.mark.parametrize(
    ("fill", "dtype"), [(-9999, "f8"), (1e20, "f4"), (9.96921e36, "f4"), (-999.9, "f4")]
)
def test_a_fill_value_is_named(fill, dtype):
    np.savez("a.npz", **{name: values.astype(dtype) for name, values in ocean(fill).items()})
    flag, _, value = shlex.split(inspect_source("a.npz").command)[-1].partition("=")
    assert (flag, float(value)) == ("--missing", pytest.approx(fill))
    data = oplearn.load("a.npz", inputs="wind", outputs="sst", missing=float(value))
    assert screen(data).skipped == 0
    assert np.isnan(np.asarray(data.outputs["sst"])).sum() == 12 * 9


def test_nan_in_every_run_at_other_nodes_gets_no_command():
    arrays = ocean(0.5)
    arrays["sst"][np.arange(12), np.arange(12) % 8, np.arange(12) % 10] = np.nan
    np.savez("a.npz", **arrays)
    summary = inspect_source("a.npz")
    assert not summary.command
    assert "None is left" in summary.warnings[-1]


def test_one_series_in_time_is_a_trajectory():
    xr.Dataset(
        {"sst": (("time", "y", "x"), ocean()["sst"])}, {"time": 2.0 * np.arange(12)}
    ).to_netcdf("a.nc")
    summary = inspect_source("a.nc")
    assert summary.command == "oplearn fit a.nc --trajectories --outputs sst"
    assert (summary.fields["sst"].axes, summary.fields["sst"].bad_samples) == ("n t y x", ())


def test_parameters_alone_predict_on_the_mesh_of_the_model():
    Path("runs").mkdir()
    for run in range(8):
        rows = np.c_[NODES, (1 + run) * NODES[:, 0] - 0.5]
        np.savetxt(f"runs/run{run}.csv", rows, delimiter=",", header="x,y,T", comments="")
    Path("runs/cases.csv").write_text("run,k\n" + "".join(f"run{r},{r - 3}\n" for r in range(8)))
    model = oplearn.fit(oplearn.load("runs", inputs="k", outputs="T"), network="linear")
    Path("new.csv").write_text("name,x,y,k\nthin,1,2,0.5\nthick,3,4,1.5\n")
    predict_to_file(model, "new.csv", "out.h5", Writing())
    found = oplearn.load("out.h5")
    assert list(found.names) == ["thin", "thick"]
    assert_allclose(
        np.stack(list(found.outputs["T"])), np.outer([4.5, 5.5], NODES[:, 0]) - 0.5, atol=0.01
    )


def labelled(k):
    dimensions = ("run", "y", "x")
    u = k.mean((1, 2), keepdims=True) * np.arange(6.0)[:, None] + k
    return xr.Dataset(
        {"k": (dimensions, k), "u": (dimensions, u)},
        {"y": np.arange(6.0) ** 2, "x": np.arange(5.0)},
    )


def test_a_model_takes_an_xarray_data_set_in_either_direction():
    model = oplearn.fit(
        oplearn.load(labelled(random(60, 6, 5)), inputs="k", outputs="u"), network="linear"
    )
    new = labelled(0.7 * random(20, 6, 5, seed=1))
    turned = new.isel(y=slice(None, None, -1))
    assert_allclose(model.predict(new[["k"]])["u"], new["u"], atol=0.02)
    assert_allclose(model.predict(turned)["u"], turned["u"], atol=0.02)
    assert model.evaluate(turned).samples == 20
    assert oplearn.calibrate(model, new, coverage=0.8).promise


def test_a_rollout_goes_on_from_the_frames_of_an_xarray_data_set():
    u = random(40, 1, 6) * 0.9 ** np.arange(5)[:, None]
    runs = xr.Dataset({"u": (("run", "time", "x"), u)}, {"time": np.arange(5.0)})
    model = oplearn.fit(oplearn.load(runs, outputs="u", trajectories=True), network="linear")
    assert_allclose(oplearn.rollout(model, runs.isel(time=[0, 1]), 2)["u"], u[:, 2:4], atol=0.02)


def test_a_model_takes_pyvista_meshes():
    def mesh(k):
        plane = pv.Plane(i_resolution=3, j_resolution=2).triangulate()
        plane.clear_data()
        plane.field_data["k"], plane["u"] = [k], k * plane.points[:, 0] + 1
        return plane

    data = oplearn.load([mesh(k) for k in np.linspace(-1, 1, 8)], inputs="k", outputs="u")
    model = oplearn.fit(data, network="linear")
    assert_allclose(model.predict(mesh(0.3))["u"][0], mesh(0.3)["u"], atol=0.01)
    assert model.evaluate([mesh(0.3), mesh(0.4)]).samples == 2


def test_files_in_opposite_directions_are_aligned():
    whole = labelled(random(2, 6, 5))
    whole.isel(run=0).to_netcdf("run1.nc")
    whole.isel(run=1, y=slice(None, None, -1)).to_netcdf("run2.nc")
    assert_array_equal(
        np.asarray(oplearn.load("*.nc", inputs="k", outputs="u").outputs["u"]), whole["u"]
    )


@pytest.mark.parametrize("files", [1, 3])
def test_coordinates_may_differ_by_run(files):
    x = np.outer([1.0, 2, 3], np.linspace(0, 1, 6))
    whole = xr.Dataset(
        {name: (("run", "i"), random(3, 6)) for name in "ku"}, {"x": (("run", "i"), x)}
    )
    for number, part in enumerate([whole] if files == 1 else [whole.isel(run=r) for r in range(3)]):
        part.to_netcdf(f"run{number}.nc")
    data = oplearn.load("*.nc", inputs="k", outputs="u")
    assert_allclose(np.asarray(data.inputs["points"]).reshape(3, 6), x)


def test_times_may_differ_by_run():
    times = np.outer([1.0, 2, 3], np.arange(4.0))
    whole = xr.Dataset(
        {"u": (("run", "step", "x"), random(3, 4, 6))}, {"time": (("run", "step"), times)}
    )
    assert_allclose(times_of(oplearn.load(whole, outputs="u", trajectories=True))["u"], times)


@pytest.mark.parametrize("count", [2, 5, 9])
def test_samples_along_the_last_axis_on_points(count):
    u, parameters = random(9, count), random(count)
    np.savez("a.npz", xy=NODES, u=u, k=parameters, weights=np.arange(1.0, 10))
    data = oplearn.load("a.npz", inputs="k", outputs="u", points="xy", axes="p n")
    assert_array_equal(data.outputs["u"], u.T)
    assert_array_equal(data.inputs["k"], parameters)
    assert_array_equal(data.inputs["points"][-1], NODES)
    assert_array_equal(data.inputs["weights"][-1], np.arange(1.0, 10))
