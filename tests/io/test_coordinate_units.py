"""Files that state different units for their coordinates or times."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oplearn import OplearnError, load
from oplearn.data.dataset import times_of


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, header, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, "%g", ",", header=header, comments="")


def netcdf(folder, unit):
    time = ("time", [0.0, 2.0, 4.0], {"units": f"{unit} since 2020-01-01"})
    fields = {"T": (("time", "x"), np.arange(18.0).reshape(3, 6))}
    Path(folder).mkdir(parents=True)
    pytest.importorskip("xarray").Dataset(fields, {"time": time}).to_netcdf(f"{folder}/T.nc")


def wide(folder, unit):
    titles = f"T @ t=0 {unit},T @ t=2 {unit},T @ t=4 {unit}"
    write(f"{folder}/T.csv", f"% Dimension,2\n% X,Y,{titles}", np.arange(30).reshape(6, 5) ** 2)


def long(folder, unit):
    rows = [(t, x, x * x, t + x) for t in (0, 2, 4) for x in range(6)]
    write(f"{folder}/T.csv", f"time [{unit}],x,y,T", rows)


def history(folder, name, unit):
    write(f"{folder}/{name}.csv", f"time [{unit}],{name}", [(0, 1), (4, 2)])


@pytest.mark.parametrize("frames", [netcdf, wide, long])
def test_a_history_needs_the_time_unit_of_the_frames(frames):
    for folder in ("runs/case_1", "runs/case_2"):
        frames(folder, "seconds")
        history(folder, "power", "min")
        history(folder, "flow", "s")
    with pytest.raises(OplearnError, match=r"'power' are in 'min'.*in 'seconds'"):
        load("runs", inputs=["power"], outputs=["T"])
    assert_array_equal(times_of(load("runs", inputs=["flow"], outputs=["T"]))["flow"][0], [0, 4])


def test_histories_need_one_time_unit():
    for folder in ("runs/case_1", "runs/case_2"):
        history(folder, "flow", "s")
        history(folder, "power", "ms")
        np.savez(f"{folder}/out.npz", peak=1.0)
    with pytest.raises(OplearnError, match=r"'power' are in 'ms'.*in 's'"):
        load("runs", inputs=["flow", "power"], outputs=["peak"])
    assert len(load("runs", inputs=["power"], outputs=["peak"])) == 2


@pytest.mark.parametrize("frames", [wide, long])
def test_tables_of_nodes_need_one_time_unit(frames):
    frames("runs/case_1", "s")
    frames("runs/case_2", "min")
    with pytest.raises(OplearnError, match=r"'t' is in 'min'.*in 's'"):
        load("runs", outputs=["T"], trajectories=True)


@pytest.mark.parametrize(
    ("titles", "what"),
    [
        ("X,Y,T @ t=30 s,T @ t=1 min", "the times"),
        ("X (m),Y (mm),T @ t=0,T @ t=1", "the coordinates"),
        ("X,Y,T (K) @ t=0,T (degC) @ t=1", "'T'"),
        ("X,Y,T @ L=1[m],T @ L=5[mm]", "'L'"),
    ],
)
def test_titles_need_one_unit(titles, what):
    write("T.csv", f"% Dimension,2\n% {titles}", np.arange(24).reshape(6, 4))
    with pytest.raises(OplearnError, match=f"give {what} in"):
        load("T.csv", inputs=[], outputs=["T"])


def test_a_unit_may_follow_a_parameter_directly():
    write("T.csv", "% Dimension,2\n% X,Y,T @ L=1[mm],T @ L=5[mm]", np.arange(24).reshape(6, 4))
    data = load("T.csv", inputs=["L"], outputs=["T"])
    assert_array_equal(data.inputs["L"][:], [1, 5])
    assert data.fields["L"].unit == "mm"


def test_tables_on_a_line_need_one_length_unit():
    for run, unit in enumerate(["m", "mm"]):
        header = f"% Dimension,1\n% Length unit,{unit}\n% X,k,T"
        write(f"runs/run_{run}.csv", header, np.arange(18).reshape(6, 3))
    with pytest.raises(OplearnError, match=r"'x' is in 'mm'.*in 'm'"):
        load("runs", inputs=["k"], outputs=["T"])
