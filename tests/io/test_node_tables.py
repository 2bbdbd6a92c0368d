"""Tables with a row for each node, and the tables that belong to single runs."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oplearn import OplearnError, load
from oplearn.data.dataset import times_of
from oplearn.workflows.inspection import inspect_source

NODES = np.random.default_rng(0).uniform(size=(9, 3))
X = NODES[:, 0]
COMSOL = '% Model,plate.mph\n% Date,"Sep 1 2022, 14:22"\n% Dimension,2\n% Length unit,mm\n% '
COMSOL_TEXT = "% Model:              plate.mph\n% Dimension:          2\n% Nodes:   9\n% "


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, header, *columns, separator=","):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.column_stack(columns), "%.17g", separator, header=header, comments="")
    return path


def designs(path, names):
    rows = [f"{name},{10 * (1 + run)}" for run, name in enumerate(names)]
    Path(path).write_text("\n".join(["run,k [W/mK]", *rows[::-1]]))


EXPORTS = {
    "COMSOL": (".csv", ",", COMSOL + "X,Y,T (K)", "xyT", "K"),
    "COMSOL text": (".txt", "   ", COMSOL_TEXT + "r         z        T (K)", "xyT", "K"),
    "COMSOL without settings": (".dat", " ", "% x y T (K)", "xyT", "K"),
    "STAR-CCM+": (".csv", ",", '"T (K)","X (m)","Y (m)","Z (m)"', "Txyz", "K"),
    "Fluent": (
        ".csv",
        ", ",
        "nodenumber,  x-coordinate,  y-coordinate,  T,  x-coordinate",
        "nxyTx",
        "",
    ),
    "Fluent with spaces": (
        ".dat",
        "  ",
        "cellnumber     x-coordinate y-coordinate    T",
        "nxyT",
        "",
    ),
    "ParaView": (".csv", ",", '"T","Points:0","Points:1","Points:2"', "Txyz", ""),
    "ParaView's spreadsheet": (
        ".tsv",
        "\t",
        "Point ID\tPoints_0\tPoints_1\tPoints_2\tT",
        "nxyzT",
        "",
    ),
    "pandas": (".csv", ",", ",x,y,T", "nxyT", ""),
}


@pytest.mark.parametrize("solver", EXPORTS)
def test_each_file_is_a_run_on_points(solver):
    suffix, separator, header, order, unit = EXPORTS[solver]
    for run in (1, 2, 10):
        columns = dict(zip("xyz", NODES.T, strict=True), n=np.arange(9), T=run + X)
        write(f"runs/run{run}{suffix}", header, *map(columns.get, order), separator=separator)
    designs("runs/designs.csv", ["run1", "run2", "run10"])
    Path("runs/notes.txt").write_text("Made on Monday\nwith a fine mesh\n")
    data = load("runs", inputs=["k"], outputs=["T"])
    assert list(data.names) == ["run1", "run2", "run10"]
    assert_array_equal(data.inputs["k"], [10, 20, 30])
    assert_array_equal(data.outputs["T"], np.add.outer([1, 2, 10], X))
    assert_array_equal(data.inputs["points"][2], NODES[:, : 2 + ("z" in order)])
    assert data.fields["T"].unit == unit
    assert inspect_source("runs").command == "oplearn fit runs --inputs k --outputs T"


@pytest.mark.parametrize(
    ("path", "separator", "title"),
    [
        ("a.csv", ",", '"T (K) @ k={}, L={} m"'),
        ("a.csv", ",", "T (K) @ k={}, L={} m"),
        ("a.csv", ",", "T (K) @ 1: k={}; L={} m"),
        ("a.txt", "   ", "T (K) @ k={}, L={} m"),
    ],
)
def test_each_set_of_parameters_is_a_sample(path, separator, title):
    sweep = [(1, 0.5), (2, 0.5), (1, 2e-7)]
    header = separator.join(["x", "y", *(title.format(*pair) for pair in sweep)])
    start = COMSOL if path == "a.csv" else COMSOL_TEXT
    write(
        path,
        start + header,
        NODES[:, :2],
        *(k * X + size for k, size in sweep),
        separator=separator,
    )
    data = load(path, inputs=["k", "L"], outputs=["T"])
    assert list(zip(data.inputs["k"], data.inputs["L"], strict=True)) == sweep
    assert_array_equal(data.outputs["T"], [k * X + size for k, size in sweep])
    assert (data.fields["L"].unit, data.names[1]) == ("m", "k=2,L=0.5")


def test_a_row_of_a_design_holds_for_its_whole_sweep():
    for run in (1, 2):
        header = COMSOL + "x,y,p @ freq=100,p @ freq=500"
        write(f"runs/run{run}.csv", header, NODES[:, :2], run + X, run - X)
    designs("runs/designs.csv", ["run1", "run2"])
    data = load("runs", inputs=["k", "freq"], outputs=["p"])
    assert_array_equal(data.inputs["k"], [10, 10, 20, 20])
    assert_array_equal(data.inputs["freq"], [100, 500, 100, 500])
    assert_array_equal(data.outputs["p"], [1 + X, 1 - X, 2 + X, 2 - X])


@pytest.mark.parametrize("form", ["columns", "rows"])
def test_times_are_frames(form):
    times = [0, 0.5, 2]
    for run in (1, 2):
        path, frames = f"runs/run{run}.csv", [run + time * X for time in times]
        if form == "columns":
            write(
                path,
                COMSOL + "x,y," + ",".join(f"T (K) @ t={t}" for t in times),
                NODES[:, :2],
                *frames,
            )
        else:
            write(
                path,
                "time,x,y,T",
                np.repeat(times, 9),
                np.tile(NODES[:, :2], (3, 1)),
                np.ravel(frames),
            )
    designs("runs/designs.csv", ["run1", "run2"])
    assert_array_equal(
        load("runs", inputs=["k"], outputs=["T"]).outputs["T"], [1 + 2 * X, 2 + 2 * X]
    )
    data = load("runs", inputs=["k"], outputs=["T"], trajectories=True)
    assert_array_equal(np.asarray(data.outputs["T"][1]), frames)
    assert_array_equal(times_of(data)["T"][1], times)


@pytest.mark.parametrize(
    "titles", ["U:0,U:1,U:2", "U[i] (m/s),U[j] (m/s),U[k] (m/s)", "U[i],U[j],U[k]"]
)
def test_components_are_one_field(titles):
    for run in (1, 2):
        write(f"runs/{run}.csv", f"{titles},x,y,z", run * NODES[::-1], NODES)
    assert_array_equal(load("runs", outputs=["U"]).outputs["U"], [NODES[::-1], 2 * NODES[::-1]])


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_the_rows_does_not_matter(seed):
    random = np.random.default_rng(seed)
    for run in range(3):
        order = random.permutation(9) if run else np.arange(9)
        write(f"runs/{run}.csv", "x,y,z,T", NODES[order], run + X[order])
    data = load("runs", outputs=["T"])
    assert_array_equal(data.outputs["T"], np.add.outer(range(3), X))
    assert_array_equal(data.inputs["points"], [NODES] * 3)


def test_runs_in_folders_on_their_own_meshes():
    for run, count in ((1, 9), (2, 6)):
        write(f"runs/case{run}/T.csv", "x,y,T", NODES[:count, :2], run + X[:count])
        write(f"runs/case{run}/k.csv", "x,y,k", NODES[:count, :2], run * X[:count])
    data = load("runs", inputs=["k"], outputs=["T"])
    assert list(data.names) == ["case1", "case2"]
    assert_array_equal(data.inputs["k"][1], 2 * X[:6])
    assert_array_equal(data.outputs["T"][0], 1 + X)


def test_one_table_with_the_nodes_of_all_runs():
    write("all.csv", "run,x,y,T", np.repeat([7, 8], 9), np.tile(NODES[:, :2], (2, 1)), np.r_[X, -X])
    data = load("all.csv", outputs=["T"])
    assert list(data.names) == ["7", "8"]
    assert_array_equal(data.outputs["T"], [X, -X])


def test_a_line_is_a_grid():
    x = np.array([0.0, 3, 1, 2, 4, 5])
    write("a.csv", "% Model,rod\n% Dimension,1\n% x,T @ k=1,T @ k=2", x, x**2, 2 * x**2)
    data = load("a.csv", inputs=["k"], outputs=["T"])
    assert_array_equal(data.outputs["T"], np.outer([1, 2], np.arange(6) ** 2))
    assert data.fields["T"].axes[0].extent == 5


def test_x_and_y_in_a_list_of_runs_are_parameters():
    write("wells.csv", "x,y,head", NODES)
    data = load("wells.csv", inputs=["x", "y"], outputs=["head"])
    assert_array_equal(data.outputs["head"], NODES[:, 2])
    assert inspect_source("wells.csv").samples == 9
    on_points = load("wells.csv", outputs=["head"], points="x")
    assert_array_equal(on_points.inputs["points"], [NODES[:, :2]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,T\n0,0,1\n1,1,#DIV/0!\n", r"'#DIV/0!' in column 'T', line 3 of runs/run2.csv"),
        ("x,y,T\n0,0,1\n1,1\n", "Line 3 of runs/run2.csv has 2 values"),
        ("x,y,T\n0,0,1\n1,,2\n", "Each row of runs/run2.csv needs numbers for x, y"),
        ("x,y,T\n", "runs/run2.csv needs a header"),
        ("x,y,p\n0,0,1\n1,1,2\n", "'T' is missing from runs/run2.csv"),
        ("error,code\ndiverged,3\n", "runs/run2.csv is not a table of nodes"),
    ],
)
def test_a_broken_run_is_named(text, message):
    for run in (1, 3):
        write(f"runs/run{run}.csv", "x,y,T", NODES)
    Path("runs/run2.csv").write_text(text)
    with pytest.raises(OplearnError, match=message):
        load("runs", outputs=["T"])


def test_a_table_alone_names_its_runs():
    designs("designs.csv", ["thin", "thick"])
    assert list(load("designs.csv", inputs=["k"], outputs=[]).names) == ["thick", "thin"]


def histories(arrays, tables):
    for run in (1, 2, 10):
        times = np.linspace(0, 8, 4 + run)
        write(tables.format(run), "time [s],power [W],u", times, run * times, times)
        if arrays:
            np.savez(arrays.format(run), u=np.full((5, 6), float(run)))


@pytest.mark.parametrize(
    ("arrays", "tables", "source"),
    [
        ("runs/case{}/u.npz", "runs/case{}/load.csv", "runs"),
        ("runs/case{}/u.npz", "runs/case{}/load.txt", "runs/*"),
        ("runs/run{}.npz", "runs/load_{:03}.csv", "runs"),
    ],
)
def test_a_table_of_time_is_a_history_of_its_run(arrays, tables, source):
    histories(arrays, tables)
    data = load(source, inputs=["power", "load/u"], outputs=["u"])
    assert_array_equal(np.asarray(data.outputs["u"])[:, 0, 0], [1, 2, 10])
    assert (data.fields["power"].labels, data.fields["power"].unit) == ("n t", "W")
    for row, run in enumerate((1, 2, 10)):
        assert_allclose(times_of(data)["power"][row], np.linspace(0, 8, 4 + run))
        assert_allclose(np.asarray(data.inputs["power"][row]), run * np.linspace(0, 8, 4 + run))


def test_a_history_that_is_missing_or_out_of_order_is_named():
    histories("runs/case{}/u.npz", "runs/case{}/load.csv")
    Path("runs/case2/load.csv").write_text("time [s],power [W]\n0,1\n2,1\n1,1\n")
    with pytest.raises(OplearnError, match=r"line 4 of runs/case2/load\.csv, is not later"):
        load("runs", inputs=["power"], outputs=["u"])
    Path("runs/case2/load.csv").write_text("time [min],power [W]\n0,1\n2,1\n")
    with pytest.raises(OplearnError, match=r"'min' in runs/case2/load\.csv"):
        load("runs", inputs=["power"], outputs=["u"])
    Path("runs/case2/load.csv").unlink()
    with pytest.raises(OplearnError, match=r"'power' is missing from the tables of runs/case2"):
        load("runs", inputs=["power"], outputs=["u"])


def test_a_row_in_each_folder_holds_that_run_s_parameters():
    for run in (1, 2):
        write(f"runs/case{run}/parameters.csv", "h [m],g", [run], [9.81])
        np.savez(f"runs/case{run}/u.npz", u=np.full((5, 6), float(run)))
    assert_array_equal(load("runs", inputs=["h"], outputs=["u"]).inputs["h"], [1, 2])


def test_a_file_for_each_run_and_field_beside_an_array_of_parameters():
    for run in (1, 2):
        write(f"runs/T_{run}.csv", "x,y,T", NODES[:, :2], run + X)
        write(f"runs/p_{run}.csv", "x,y,p", NODES[::-1, :2], run * X[::-1])
    np.save("runs/k.npy", [3.0, 4.0])
    data = load("runs", inputs=["k", "p"], outputs=["T"])
    assert_array_equal(data.inputs["k"], [3, 4])
    assert_array_equal(data.inputs["p"], [X, 2 * X])
    assert_array_equal(data.outputs["T"], [1 + X, 2 + X])


def test_runs_may_have_any_names():
    for run, name in enumerate(["base", "cold", "hot"]):
        write(f"runs/{name}.csv", "x,y,T", NODES[:, :2], run + X)
    designs("runs/designs.csv", ["base", "cold", "hot"])
    data = load("runs", inputs=["k"], outputs=["T"])
    assert_array_equal(data.inputs["k"], [10, 20, 30])
    assert_array_equal(data.outputs["T"], np.add.outer(range(3), X))


@pytest.mark.parametrize("above", ["sep=,\n", "Plate study\n\n", "\ufeff"])
def test_lines_above_the_header_of_comsol(above):
    write("a.csv", COMSOL + "x,y,T (K) @ k=1,T (K) @ k=2", NODES[:, :2], X, np.nan * X)
    Path("a.csv").write_text(above + Path("a.csv").read_text(), encoding="utf-8")
    assert_array_equal(load("a.csv", inputs="k", outputs="T").outputs["T"], [X, np.nan * X])


def test_a_list_of_runs_from_comsol():
    write("a.csv", "% Model,plate.mph\n% Table,Table 1\n% k (W/(m*K)),Peak (K)", [1, 2], [3, 4])
    data = load("a.csv", inputs="k", outputs="Peak")
    assert_array_equal(data.outputs["Peak"], [3, 4])
    assert data.fields["k"].unit == "W/(m*K)"


def test_a_column_t_is_a_field_if_no_node_comes_again():
    write("a.csv", "X Coordinate,Y Coordinate,t", NODES)
    assert_array_equal(load("a.csv", outputs="t").outputs["t"], [NODES[:, 2]])


@pytest.mark.parametrize("cell", ["inf", "", "5 s"])
def test_a_time_that_is_no_number_in_every_run_is_named(cell):
    histories("runs/case{}/u.npz", "runs/case{}/load.csv")
    for path in Path("runs").glob("*/load.csv"):
        path.write_text(f"time,power\n0,1\n{cell},2\n")
    with pytest.raises(OplearnError, match=r"in column 'time', line 3 of runs/case1/load\.csv"):
        load("runs", inputs=["power"], outputs=["u"])
