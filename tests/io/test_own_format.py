"""oplearn's own .h5 keeps everything, and a .npz keeps coordinates and times."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import oplearn
from oplearn import Dataset, Grid, OplearnError, Points
from oplearn.data.dataset import cells_of, times_of

STORED = Path(__file__).parents[1] / "stored"
SPACES = ["even", "uneven", "curved", "curved by run", "mesh", "mesh by run"]
TIMES = ["none", "step", "shared", "by run", "by field", "ragged"]
RUNS = 3


def example(space, time, stepped=True, time_last=False, seed=0):
    """Named runs with a mask, a vector, a scalar and, if there is time, a forcing."""
    random, x = np.random.RandomState(seed), np.linspace(0, 8, 6)
    y, sizes = np.array([9, 5, 3, 2, 1.5]), [6, 8, 7] if space == "mesh by run" else [7] * RUNS
    bent = [{"x": x + lean * y[:, None], "y": y[:, None] + 0 * x} for lean in (0.1, 0.2, 0.3)]
    nodes = [random.rand(size, 2) for size in sizes]
    cells = [np.arange(size - 2)[:, None] + np.arange(3) for size in sizes]
    domain = {
        "even": lambda: Grid((8, 3), origin=(1, -2), boundary=("periodic", "free")),
        "uneven": lambda: Grid(coordinates={"x": x, "y": y}),
        "curved": lambda: Grid(coordinates=bent[0]),
        "curved by run": lambda: Grid(coordinates={k: [one[k] for one in bent] for k in "xy"}),
        "mesh": lambda: Points(nodes[0], cells=cells[0]),
        "mesh by run": lambda: Points(nodes, cells=cells),
    }[space]()
    where = "p" if "mesh" in space else "y x"
    shapes = [(size,) if "mesh" in space else (5, 6) for size in sizes]
    counts = [5, 9, 6] if time == "ragged" else [5] * RUNS

    def field(shapes, dtype=np.float64):
        runs = [random.rand(*shape).astype(dtype) for shape in shapes]
        for run in runs:
            run[(0,) * run.ndim] = np.nan
        return np.array(runs) if len(set(shapes)) == 1 else runs

    inputs = {"k": field(shapes, np.float32), "v": field([(*s, 2) for s in shapes])}
    inputs["rate / h"] = random.rand(RUNS)
    axes = {"k": f"n {where}", "v": f"n {where} c", "u": f"n {where}"}
    options = {"domain": domain, "vectors": ["v"], "units": {"u": "°C"}, "axes": axes}
    options["names"] = ["run 10", "=Läufe", "b/2"]
    if time == "none":
        return Dataset(inputs, {"u": field(shapes)}, **options)
    pairs = zip(counts, shapes, strict=True)
    u = field([(*shape, count) if time_last else (count, *shape) for count, shape in pairs])
    axes |= {"u": f"n {where} t" if time_last else f"n t {where}", "power": "n t"}
    own = [2 + random.rand(count).cumsum() for count in counts]
    power = field([(7 if time == "by field" else count,) for count in counts])
    times = {"shared": own[0], "by field": {"u": own, "power": np.arange(7.0) ** 2}}.get(time, own)
    if stepped:
        when = {"time_step": 0.25} if time == "step" else {"times": times}
        return Dataset.trajectories(
            {"u": u}, inputs=inputs, forcing={"power": power}, **when, **options
        )
    times = np.arange(5) / 4 if time == "step" else times
    return Dataset(inputs | {"power": power}, {"u": u}, times=times, **options)


def assert_same(found, data, cells=True):
    assert (found.names, list(found.outputs)) == (data.names, list(data.outputs))
    assert found.fields == data.fields
    for name, values in (data.inputs | data.outputs).items():
        again = (found.inputs | found.outputs)[name]
        assert again.dtype == values.dtype
        for row in range(len(data)):
            assert_allclose(np.asarray(again[row]), values[row], rtol=1e-14, strict=True)
    assert times_of(found).keys() >= times_of(data).keys()
    for name, runs in times_of(data).items():
        assert list(map(list, times_of(found)[name])) == list(map(list, runs))
    for row in range(len(data) * cells):
        np.testing.assert_equal(cells_of(found, row), cells_of(data, row))


@pytest.mark.parametrize("time", TIMES)
@pytest.mark.parametrize("space", SPACES)
@settings(max_examples=2)
@given(stepped=st.booleans(), time_last=st.booleans(), seed=st.integers(0, 99))
def test_h5_keeps_everything(tmp_path_factory, space, time, stepped, time_last, seed):
    data, path = example(space, time, stepped, time_last, seed), tmp_path_factory.mktemp("h5")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("oplearn.io.writers.save.BLOCK_VALUES", 10**6 if seed % 2 else 1)
        oplearn.save(data, path / "a.h5")
    found = oplearn.load(path / "a.h5")
    assert_same(found, data)
    assert times_of(found).keys() == times_of(data).keys()
    oplearn.save(found[[2, 0]], path / "b.h5")
    assert_array_equal(oplearn.load(path / "b.h5").outputs["u"][0], data.outputs["u"][2])


@pytest.mark.parametrize("time", TIMES)
@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("stepped", [True, False])
def test_npz_keeps_coordinates_and_times_or_refuses(tmp_path, space, time, stepped):
    data = example(space, time, stepped)
    if time == "ragged" or space == "mesh by run":
        with pytest.raises(OplearnError, match=r"differ in .* Use \.h5"):
            oplearn.save(data, tmp_path / "a.npz")
        return
    oplearn.save(data, tmp_path / "a.npz")
    assert_array_equal(np.load(tmp_path / "a.npz")["u"], data.outputs["u"])
    if (space, time) != ("mesh", "none"):
        assert_same(oplearn.load(tmp_path / "a.npz"), data, cells=False)


def test_numpy_finds_the_coordinates_and_a_changed_npz_is_plain(tmp_path):
    oplearn.save(example("uneven", "none"), tmp_path / "a.npz")
    arrays = dict(np.load(tmp_path / "a.npz"))
    assert_allclose(arrays["oplearn_coordinates/u/y"], [9, 5, 3, 2, 1.5])
    np.savez(tmp_path / "b.npz", **arrays | {"u": arrays["u"][..., 1:]})
    with pytest.warns(oplearn.OplearnWarning, match="coordinates are not used"):
        assert len(oplearn.load(tmp_path / "b.npz", inputs="k", outputs="u")) == RUNS


@pytest.mark.parametrize(("space", "rows"), [("curved", 5), ("mesh", 7)])
def test_what_all_runs_share_is_stored_once(tmp_path, space, rows):
    oplearn.save(example(space, "shared"), tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert len(file["inputs/points"]) == len(file["inputs/weights"]) == rows
        assert len(file["times/outputs/u"]) == 5


STORED_FILES = {
    "uneven-v2.h5": ("uneven", "by field", False),
    "curvilinear-v2.h5": ("curved by run", "step", True),
    "mesh-in-time-v2.h5": ("mesh", "ragged", True),
    "uneven-v2.npz": ("uneven", "by run", True),
}


@pytest.mark.parametrize("name", STORED_FILES)
def test_stored_files_open_whole(name):
    assert_same(oplearn.load(STORED / name), example(*STORED_FILES[name]))


@pytest.mark.parametrize("time", TIMES)
@pytest.mark.parametrize("space", SPACES)
def test_xarray_and_vtk_find_the_same_values(tmp_path, space, time):
    xarray, pyvista = pytest.importorskip("xarray"), pytest.importorskip("pyvista")
    seed = SPACES.index(space) + TIMES.index(time)
    data = example(space, time, stepped=seed % 2 == 0, seed=seed)
    u, times = data.outputs["u"][2], times_of(data).get("u", [np.arange(5) / 4] * RUNS)[2]

    oplearn.save(data, tmp_path / "a.pvd")
    series = pyvista.PVDReader(tmp_path / "a_b_2.pvd")
    assert_allclose(series.time_values, [0] if time == "none" else times)
    frame = u if time == "none" else u[0]
    assert_array_equal(series.read()[0]["u"], (frame[::-1] if space == "uneven" else frame).ravel())

    path = tmp_path / ("a.zarr" if seed % 3 == 0 else "a.nc")
    if space == "mesh by run":
        with pytest.raises(OplearnError, match="meshes differ in size"):
            oplearn.save(data, path)
        return
    oplearn.save(data, path)
    with xarray.open_dataset(path) as found:
        run = found.sel(run="b/2")
        assert_array_equal(run["u"][: len(u)], u)
        assert run["rate _ h"] == data.inputs["rate / h"][2]
        if time != "none":
            assert_array_equal(run["time"][: len(u)], times)
    if time != "none":
        again = oplearn.load(path, inputs="k", outputs="u", trajectories=seed % 2 == 0)
        assert again.names == data.names
        assert_array_equal(again.outputs["u"][2], u)


def test_a_curvilinear_grid_keeps_the_names_of_its_coordinates(tmp_path):
    xarray, (j, i) = pytest.importorskip("xarray"), np.mgrid[:5, :6]
    coordinates = {"lon": (("eta", "xi"), i + 0.1 * j, {"units": "degrees_east"})}
    coordinates["lat"] = (("eta", "xi"), 50.0 - j, {"units": "degrees_north"})
    u = (("run", "eta", "xi"), np.array([i, j, i * j], float))
    source = xarray.Dataset({"u": u, "rate": ("run", [1.0, 2, 3])}, coordinates)
    oplearn.save(oplearn.load(source, inputs="rate", outputs="u"), tmp_path / "a.nc")
    with xarray.open_dataset(tmp_path / "a.nc") as found:
        assert found.drop_vars(["run", "oplearn_names"]).identical(source)
