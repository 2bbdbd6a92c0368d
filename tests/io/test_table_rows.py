"""Rows go to their samples by a key, and a summary is no sample."""

from pathlib import Path

import numpy as np
import pytest

import oplearn
from oplearn import OplearnError, load
from oplearn.io.tables.sensors import read_sensors

ORDER = [3, 6, 1, 5, 2, 4]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(name, header, rows):
    Path(name).write_text("\n".join([header, *rows]))
    return name


def rates(source):
    data = load(source, inputs="rate", outputs="u")
    return data.inputs["rate"].tolist()


def test_a_stack_beside_a_key_of_any_title():
    np.save("u.npy", np.ones((6, 9)))
    table("p.csv", "design,rate", [f"DP{i},{i}.5" for i in ORDER])
    assert rates(".") == [1.5, 2.5, 3.5, 4.5, 5.5, 6.5]
    table("p.csv", "design,rate", [f"{i},{i}.5" for i in ORDER])
    with pytest.raises(OplearnError, match="'design' of p.csv may number the samples"):
        rates(".")


@pytest.mark.parametrize("count", [1, 2])
def test_several_stacks_need_a_key(count):
    for name in ("dry", "wet"):
        oplearn.save(oplearn.Dataset({"u": np.ones((count, 9))}), f"{name}.h5")
    table("p.csv", "case,rate", ["wet,2"] * count + ["dry,1"] * count)
    assert rates(".") == [1] * count + [2] * count
    table("p.csv", "rate,other", ["2.5,7", "1.5,8"] * count)
    with pytest.raises(OplearnError, match="No column of p.csv names the runs"):
        rates(".")


def test_a_stack_that_holds_its_own_key():
    np.savez("u.npz", run=[30, 10, 20], u=np.ones((3, 9)))
    table("p.csv", "run,rate", ["10,1", "20,2", "30,3"])
    assert rates(".") == [3, 1, 2]


@pytest.mark.parametrize("labels", [["oak", "elm", "ash"], [70, 20, 50]])
def test_two_tables_with_a_shared_column_of_any_title(labels):
    table("a.csv", "specimen,rate", [f"{label},{i}" for i, label in enumerate(labels)])
    table("b.csv", "specimen,u", [f"{labels[i]},{10 * i}" for i in (2, 0, 1)])
    assert load(".", inputs="rate", outputs="u").outputs["u"].tolist() == [0, 10, 20]


def test_the_index_of_pandas_confirms_no_order():
    for run in range(3):
        np.savez(f"run{run}.npz", u=np.ones(9))
    table("p.csv", ",rate", ["0,5", "1,6", "2,7"])
    with pytest.raises(OplearnError, match="No column of p.csv names the runs"):
        rates(".")


WELLS = ["W1,0.1,4", "W2,0.2,5", "W3,0.9,9"]


def sensors(header, rows):
    fields = oplearn.Dataset({"u": np.ones((2, 9))}).fields
    return read_sensors(Path(table("s.csv", header, rows)), fields).readings["u"].ravel().tolist()


@pytest.mark.parametrize(
    "last", ["Average,0.4,6", "TOTAL:,1.2,18", "Std. dev.,0.4,2.6", "Gemiddeld,0.4,6", ",0.4,6"]
)
def test_a_summary_is_no_sensor_and_no_sample(last):
    with pytest.raises(OplearnError, match="line 5 .* summary"):
        sensors("well,x,u", [*WELLS, last])
    with pytest.raises(OplearnError, match="line 5 .* summary"):
        load(table("t.csv", "well,x,u", [*WELLS, last]), inputs="x", outputs="u")


def test_a_summary_without_a_label():
    rows = [f"{x / 10},{x * x}" for x in range(5)]
    with pytest.raises(OplearnError, match="Line 7 .* the sum or the mean"):
        sensors("x,u", [*rows, "0.2,6"])


def test_rows_that_only_resemble_a_summary():
    assert sensors("well,x,u", [*WELLS, "Spring,0.4,7"]) == [4, 5, 9, 7]
    assert sensors("well,x,u", [*WELLS, "W4,0.4,6"]) == [4, 5, 9, 6]
    assert sensors("well,x,u,kind", [f"{row},mean" for row in WELLS]) == [4, 5, 9]
