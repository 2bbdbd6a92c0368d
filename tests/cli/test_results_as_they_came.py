"""Results in netCDF, Zarr, VTK and CSV, opened by those formats' own libraries."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oplearn
from oplearn import Dataset, Grid, OplearnError, Points
from oplearn.data.dataset import is_predicted, times_of
from oplearn.surrogate.surrogate import engine_of
from oplearn.workflows.sources import open_for

netCDF4, xarray = pytest.importorskip("netCDF4"), pytest.importorskip("xarray")
pyvista = pytest.importorskip("pyvista")
pytestmark = pytest.mark.filterwarnings("ignore::oplearn.OplearnWarning")

LAT, LON = np.float32([60, 50, 44, 41, 40]), np.float32([0.1, 1.1, 2.1, 3.1, 4.1, 5.1])
RATE = np.random.RandomState(0).uniform(1, 2, 12)
NAMES = [f"run_{number}" for number in range(1, 13)]


def fitted(data, **options):
    model = oplearn.fit(data, **{"network": "linear", "quiet": True} | options)
    model.save("m.safetensors")
    return model


def predict(run, source, out, *flags):
    return run("predict", "m.safetensors", source, "--out", out, "--force", "--extrapolate", *flags)


def assert_no_truth(model, source, names):
    again = open_for(source, engine_of(model).schema)
    assert (again.names, is_predicted(again)) == (names, True)
    with pytest.raises(OplearnError, match="predict"):
        model.evaluate(again)


def write_netcdf_runs():
    Path("runs").mkdir()
    for name, rate in zip(NAMES, RATE, strict=True):
        head = rate * (LAT[:, None] + LON) + np.arange(3)[:, None, None]
        head[:, 1, 2] = np.nan
        time = {"units": "days since 2001-01-01", "calendar": "noleap"}
        variables = {"head": (("valid_time", "lat", "lon"), head, {"units": "m", "long_name": "H"})}
        coordinates = {"valid_time": ("valid_time", [10, 20, 45], time), "lon": LON}
        coordinates["lat"] = ("lat", LAT, {"units": "degrees_north"})
        xarray.Dataset(variables | {"rate": rate}, coordinates).to_netcdf(f"runs/{name}.nc")


@pytest.mark.parametrize("out", ["p.nc", "p.zarr"])
def test_netcdf_runs_go_back_with_their_coordinates(run, out):
    write_netcdf_runs()
    data = oplearn.load("runs", inputs="rate", outputs="head")
    model = fitted(data)
    assert predict(run, "runs", out)[0] == 0
    with xarray.open_dataset(out) as found, xarray.open_dataset("runs/run_1.nc") as source:
        assert found["head"].dims == ("run", "valid_time", "lat", "lon")
        assert found["head"].attrs == {"units": "m", "long_name": "H"}
        assert list(found["run"].values) == NAMES
        for name in source.coords:
            assert found[name].variable.identical(source[name].variable)
        assert_allclose(found["head"], model.predict(data)["head"], rtol=1e-6)
        assert found["head"].isnull().sum() == 12 * 3
        assert found["oplearn_out_of_distribution"].dims == ("run",)
        assert is_predicted(oplearn.load(found[["head", "rate"]], inputs="rate", outputs="head"))
    assert_no_truth(model, out, NAMES)
    if out == "p.nc":
        with netCDF4.Dataset(out) as file:
            assert file["head"][:].mask[:, :, 1, 2].all()
            assert file["valid_time"].calendar == "noleap"


@pytest.mark.parametrize("out", ["p.nc", "p.zarr", "p.csv", "p.vtu", "p.pvd", "p.vti"])
def test_only_an_own_result_is_replaced(run, out):
    outputs = {"u": RATE * 2 if out == "p.csv" else RATE[:, None] * LON}
    fitted(Dataset({"rate": RATE}, outputs))
    np.savez("new.npz", rate=[1.5, 90, 1.4])
    assert predict(run, "new.npz", out)[0] == predict(run, "new.npz", out)[0] == 0
    if out == "p.nc":
        with netCDF4.Dataset(out, "a") as file:
            assert list(file["oplearn_out_of_distribution"][:]) == [0, 1, 0]
            file["u"][0] = 0
    elif out == "p.zarr":
        xarray.Dataset({"mine": ("run", [1, 2, 3])}).to_zarr(out, mode="a")
    elif out == "p.csv":
        Path(out).write_text(Path(out).read_text().replace("1.5", "1.6"))
    else:
        Path({"p.pvd": "p_1_frames/frame_0000.vti"}.get(out, f"p_1{out[1:]}")).write_text("mine")
    before = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    assert "--overwrite" in predict(run, "new.npz", out)[0]
    assert before == {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    assert predict(run, "new.npz", out, "--overwrite", "--samples", ":1")[0] == 0
    assert not Path("p.zarr/mine").exists()
    assert not list(Path().glob("p_[0-9]_frames")) + list(Path().glob("p_[02].*"))


def test_no_other_folder_is_replaced(run):
    data = Dataset({"rate": RATE}, {"u": RATE[:, None] * LON})
    fitted(data)
    Path("mine.zarr").mkdir()
    with pytest.raises(OplearnError, match="is a folder"):
        oplearn.save(data, "mine.zarr")
    oplearn.save(data, "a.zarr")
    np.savez("a.zarr/new.npz", rate=RATE)
    for source in ("a.zarr", "a.zarr/new.npz"):
        assert "files to read" in predict(run, source, "a.zarr", "--overwrite")[0]


@pytest.mark.parametrize("kind", ["mesh", "grid"])
@pytest.mark.parametrize("place", ["point_data", "cell_data"])
def test_values_go_back_on_their_mesh(run, kind, place):
    mesh = pyvista.RectilinearGrid(LON, LAT.astype(float), np.arange(4.0))
    mesh = mesh.cast_to_unstructured_grid() if kind == "mesh" else mesh
    where = mesh.points if place == "point_data" else mesh.cell_centers().points
    suffix, shape = ".vtu" if kind == "mesh" else ".vtr", where @ [1, 2, 3]
    Path("runs").mkdir()
    for name, rate in zip(NAMES, RATE, strict=True):
        getattr(mesh, place)["u"], mesh.field_data["rate"] = rate * shape, [rate]
        mesh.save(f"runs/{name}{suffix}")
    model = fitted(oplearn.load("runs", inputs="rate", outputs="u"))
    for ending in {".vtu", suffix}:
        status, text = predict(run, "runs", f"{ending[1:]}/p{ending}")
        assert (status, f"p_run_12{ending}" in text) == (0, True)
        found = pyvista.read(f"{ending[1:]}/p_run_5{ending}")
        assert_array_equal(found.points, mesh.points)
        assert found.n_cells == mesh.n_cells
        assert_allclose(getattr(found, place)["u"], RATE[4] * shape, rtol=1e-3)
        assert (found.field_data["rate"], found.field_data["oplearn_predicted"]) == (RATE[4], 1)
    assert_no_truth(model, suffix[1:], NAMES)


@pytest.mark.parametrize("suffix", [".vtu", ".vts", ".nc"])
@pytest.mark.parametrize("lean", [0, 0.1, [0.1, 0.2]])
def test_plain_arrays_on_a_grid(tmp_path, suffix, lean):
    x, y = np.meshgrid(LON.astype(float), LAT.astype(float))
    x = x + np.multiply.outer(lean, y)
    domain = Grid(coordinates={"x": x, "y": y} if lean else {"x": LON, "y": LAT})
    u = np.broadcast_to(x + 100 * y, (2, 5, 6))
    data = Dataset({"rate": RATE[:2]}, {"u": u}, axes="n y x", domain=domain, names=["a", "../b"])
    oplearn.save(data, tmp_path / f"g{suffix}")
    if suffix == ".nc":
        with xarray.open_dataset(tmp_path / "g.nc") as found:
            x, y = (found[f"{k}_position" if lean else k] for k in "xy")
            assert found["u"].dims == ("run", "y", "x")
            assert abs(found["u"] - x - 100 * y).max() < 1e-4
        again = oplearn.load(tmp_path / "g.nc", inputs="rate", outputs="u")
        assert (again.names, again.fields["u"]) == (data.names, data.fields["u"])
    else:
        found = pyvista.read(tmp_path / f"g_.._b{suffix}")
        assert_allclose(found["u"], found.points @ [1, 100, 0], atol=1e-4)
        assert found.n_cells == 20


def cooling(seed=0, count=12):
    """Runs with uneven times of their own, on one mesh."""
    random, mesh = np.random.RandomState(seed), pyvista.Plane(i_resolution=3, j_resolution=3)
    points = Points(np.array(mesh.points[:, :2], float), cells=mesh.triangulate().regular_faces)
    times = [5 + np.r_[0, random.uniform(0.8, 1.2, 9 + row % 3).cumsum()] for row in range(count)]
    starts = 2 + mesh.points[:, 0] * random.rand(count, 1) + random.rand(count, 1)
    u = [np.exp(-0.1 * (t[:, None] - 5)) * start for t, start in zip(times, starts, strict=True)]
    return points, times, u


@pytest.mark.parametrize("out", ["p.pvd", "p.nc", "p.h5", "p.npz"])
def test_a_rollout_has_true_times(run, out):
    points, times, u = cooling()
    data = Dataset.trajectories({"u": u}, times=times, domain=points, names=NAMES)
    model = fitted(data)
    oplearn.save(data, "runs/a.pvd")
    words = ["rollout", "m.safetensors", "runs", "--steps", 4, "--force", "--out"]
    assert ".pvd" in run(*words, "p.vtu")[0]
    assert run(*words, f"out/{out}")[0] == 0
    expected = oplearn.rollout(model, data, 4)["u"]
    when = times[2][1:5]
    if out == "p.pvd":
        series = pyvista.PVDReader("out/p_run_3.pvd")
        assert_allclose(series.time_values, when)
        series.set_active_time_point(3)
        assert_allclose(series.read()[0]["u"], expected[2][3], rtol=1e-5)
    elif out == "p.nc":
        with xarray.open_dataset("out/p.nc") as found:
            assert_allclose(found["time"][2], when)
            assert_allclose(found["u"], expected, rtol=1e-5)
    again = open_for("out", engine_of(model).schema)
    assert (again.names, is_predicted(again)) == (NAMES, True)
    assert_allclose(times_of(again)["u"][2], when)


def test_times_of_each_run(tmp_path):
    points, times, u = cooling(count=3)
    data = Dataset.trajectories({"u": u}, times=times, domain=points)
    oplearn.save(data, tmp_path / "a.nc")
    oplearn.save(data, tmp_path / "a.pvd")
    with xarray.open_dataset(tmp_path / "a.nc") as found:
        for row in range(3):
            own = found.isel(run=row).dropna("frame")
            assert_array_equal(own["time"], times[row])
            assert_array_equal(own["u"], u[row])
            assert_array_equal(pyvista.PVDReader(tmp_path / f"a_{row}.pvd").time_values, times[row])


def test_one_pass_in_time_from_a_table_on_the_models_own_mesh(run):
    points, times = cooling()[0], np.array([0, 1, 3, 7.0])
    u = RATE[:, None, None] * (1 + times[:, None] + np.arange(16))
    model = fitted(Dataset({"rate": RATE}, {"u": u}, axes="n t p", times=times, domain=points))
    Path("new.csv").write_text("run,rate\n0,1.5\n1,1.25\n")
    assert predict(run, "new.csv", "p.pvd")[0] == 0
    series = pyvista.PVDReader("p_1.pvd")
    assert series.time_values == list(times)
    assert series.read()[0].n_cells == 18
    assert_allclose(series.read()[0]["u"], model.predict({"rate": [1.25]})["u"][0][0], rtol=1e-5)


def test_a_table_of_scalars_is_safe_and_readable(run):
    names = ["=1+1", "+a", "-b", "@c", "'d", 'e,"f"', "Läufe", *NAMES[:5]]
    inputs = {"=rate": RATE, "k": RATE[:, None] * LON}
    data = Dataset(inputs, {"peak": -3 * RATE}, units={"peak": "MPa"}, names=names)
    model = fitted(data)
    oplearn.save(data, "new.h5")
    assert predict(run, "new.h5", "p.csv")[0] == 0
    with Path("p.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["run"] for row in rows] == [f"'{name}" for name in names[:5]] + names[5:]
    assert_allclose([float(row["peak [MPa]"]) for row in rows], model.predict(data)["peak"], 1e-6)
    assert rows[0]["oplearn_out_of_distribution"] in ("0", "1")
    again = oplearn.load("p.csv", inputs="=rate", outputs="peak")
    assert (again.fields["peak"].unit, is_predicted(again)) == ("MPa", True)
    assert_array_equal(again.inputs["=rate"], RATE)
    assert again.names == names
    with pytest.raises(OplearnError, match=r"only scalars, unlike k\. Use \.h5 or \.nc"):
        oplearn.save(data, "a.csv")


@pytest.mark.parametrize(("out", "cause"), [("p.csv", "only scalars"), ("p.vti", "no such grid")])
def test_a_wrong_suffix_is_refused_before_any_work(run, monkeypatch, out, cause):
    fitted(Dataset({"rate": RATE}, {"u": RATE[:, None] * LAT}, domain=Grid(coordinates={"x": LAT})))
    np.savez("new.npz", rate=RATE)
    monkeypatch.setattr("oplearn.workflows.predict.check_use", None)
    message = predict(run, "new.npz", out)[0]
    assert cause in message
    assert ".nc" in message
    assert sorted(path.name for path in Path().iterdir()) == ["m.safetensors", "new.npz"]


def test_a_band_is_laid_out_as_its_field(run):
    rate = np.random.RandomState(0).rand(60)
    u = (("member", "depth"), np.sin(rate[:, None] + LAT), {"units": "K"})
    coordinates = {"depth": LAT, "member": 100 + np.arange(60)}
    xarray.Dataset({"rate": ("member", rate), "u": u}, coordinates).to_netcdf("a.nc")
    fitted(oplearn.load("a.nc", inputs="rate", outputs="u"), coverage=0.5)
    assert predict(run, "a.nc", "p.nc", "--samples", "7:9")[0] == 0
    with xarray.open_dataset("p.nc") as found:
        assert (found["u_lower"].dims, found["u_upper"].units) == (("member", "depth"), "K")
        assert list(found["member"]) == [107, 108]
        assert (found["u_lower"] < found["u_upper"]).all()


@pytest.mark.parametrize("out", ["e.nc", "e.csv"])
def test_an_inversion(run, out):
    rate = np.linspace(1, 2, 40)
    fitted(Dataset({"rate": rate}, {"u": rate[:, None] * np.linspace(1, 2, 9)}))
    Path("wells.csv").write_text("x,u\n0,1.5\n1,3.0\n")
    words = ["invert", "m.safetensors", "wells.csv", "--noise", 0.001, "--force", "--out"]
    assert ".csv" in run(*words, "e.vtu")[0]
    assert run(*words, out)[0] == 0
    found = oplearn.load(out, inputs=["rate", "rate_spread"], outputs=[])
    assert is_predicted(found)
    assert_allclose(found.inputs["rate"], 1.5, atol=0.01)


FULL_DISK = """
import resource, numpy, oplearn
data = oplearn.Dataset({"rate": numpy.ones(2)}, {"u": numpy.random.rand(2, 200, 200)})
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
for suffix in ("nc", "zarr", "vtu", "pvd"):
    try:
        oplearn.save(data, f"a.{suffix}")
    except oplearn.OplearnError as error:
        print(error)
"""


def test_a_full_disk_is_an_error_and_leaves_nothing(tmp_path):
    pytest.importorskip("resource")
    line = [sys.executable, "-B", "-c", FULL_DISK]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (done.stdout.count("Cannot write"), list(tmp_path.iterdir())) == (4, [])
