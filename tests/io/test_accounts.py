"""Nothing is passed over in silence. `tests/conftest.py` checks that of every source."""

import errno
import os
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

import oplearn
from oplearn import OplearnError, OplearnWarning, load
from oplearn.base.files import locked
from oplearn.data.screening import screen
from oplearn.io.runs.gather import gather

pytestmark = pytest.mark.usefixtures("write")


def test_each_other_file_is_left_out_with_a_reason(write, write_runs):
    write_runs([1, 2, 3])
    for name in ("runs/log1.out", "runs/log2.out", "runs/notes.txt", "runs/run1.npz.bak"):
        write(name, "some words")
    write("runs/figures/means.npz", {"mean": np.ones(3)})
    reasons = {name: why[:14] for name, why in gather("runs").left_out.items()}
    assert reasons == {
        "runs/log1.out and 1 like it": "a file of no k",
        "runs/run1.npz.bak": "a file of no k",
        "runs/notes.txt": "text that is n",
        "runs/figures/means.npz": "it lies in a s",
    }


@pytest.mark.parametrize(
    "name",
    [
        "runs/run4.npz.gz",
        "runs/run4/u.npz",
        "runs/more/Run4.npz",
        "runs/more/run4.npz",
        "runs/b/c/run1.npz",
    ],
)
def test_what_may_be_another_run_is_refused(write, write_runs, name):
    write_runs([1, 2, 3])
    write(name, "")
    with pytest.raises(OplearnError, match=f"{name} is named like .* may hold more runs"):
        gather("runs")
    assert gather("runs/*.npz").fields["k"].count == 3


def test_the_rows_of_several_tables_follow_one_another(write):
    write("first.csv", "run,a [m],peak,note\n1,1.5,10,x\n2,2.125,20,y\n")
    write("next.csv", "run;peak;a [metre]\n1;30,5;3,125\n")
    data = load(["first.csv", "next.csv"], inputs="a", outputs="peak")
    assert_array_equal(
        [data.inputs["a"], data.outputs["peak"]], [[1.5, 2.125, 3.125], [10, 20, 30.5]]
    )


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("run,a [mm],peak\n3,3,30\n", "'a' is in 'mm' in b.csv, but in 'm' in a.csv"),
        ("run,a,peak\n1,1,10\n2,2,20\n3,3,30\n", "b.csv lists runs that a.csv does not"),
        ("run,a,peak\n1,1,10\n2,2,21\n", "'peak' is both in a.csv and in b.csv"),
        ("run,A,peak\n7,3,30\n", "It has results too"),
    ],
)
def test_a_second_table_is_never_dropped(write, second, message):
    paths = [write("a.csv", "run,a [m],peak\n1,1,10\n2,2,20\n"), write("b.csv", second)]
    with pytest.raises(OplearnError, match=message):
        load(paths, inputs="a", outputs="peak")


@pytest.mark.parametrize("stacked", [False, True])
def test_batches_that_each_count_their_runs_from_one(write, stacked):
    for folder, loads in (("may", [10, 20, 30]), ("june", [40, 50])):
        rows = [f"{run},{value}\n" for run, value in enumerate(loads, 1)]
        write(f"{folder}/designs.csv", "run,load\n" + "".join(rows[::-1]))
        fields = np.multiply.outer(loads, np.ones((6, 5)))
        files = {"all": fields} if stacked else {f"run_{k}": u for k, u in enumerate(fields, 1)}
        for name, values in files.items():
            write(f"{folder}/{name}.npz", {"u": values})
    data = load(["may", "june"], inputs="load", outputs="u", axes="n x y")
    assert_array_equal(data.inputs["load"], [10, 20, 30, 40, 50])
    assert_array_equal(data.outputs["u"][:, 0, 0], data.inputs["load"])


def test_batches_in_one_folder(write, write_runs):
    write_runs([1, 2, 3])
    write("runs/designs.csv", "run,load\n3,30\n1,10\n")
    write("runs/next.csv", "run,load\n2,20\n4,40\n")
    assert_array_equal(load("runs", inputs="load", outputs="head").inputs["load"], [10, 20, 30])
    assert gather("runs").left_out["line 3 of runs/next.csv"] == "rows that name none of the runs"


def test_hdf5_links_are_followed(write):
    write("all.h5", {"case0/k": np.zeros(5), "case0/u": np.zeros(5), "case1/u": np.ones(5)})
    write("later.h5", {"k": np.zeros(5), "u": np.full(5, 2.0)})
    with h5py.File("all.h5", "a") as file:
        file["case1/k"], file["case1/up"] = file["case0/k"], h5py.SoftLink("/")
        file["case2"] = h5py.ExternalLink("later.h5", "/")
    assert_array_equal(load("all.h5", inputs="k", outputs="u").outputs["u"][:, 0], [0, 1, 2])
    Path("later.h5").unlink()
    with pytest.raises(OplearnError, match=r"'case2' is a link to later\.h5, which is missing"):
        gather("all.h5")


def test_sound_hdf5_files_are_not_called_damaged(write):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("u", (4, 5), "f8", compression=32013, allow_unknown_filter=True)
    assert "filter 32013, which is not installed" in gather("a.h5").errors["u"]
    write("room.dat.h5", {"settings/Case File": [b"a"], "results/1/cells/SV_P/1": np.ones(9)})
    with pytest.raises(OplearnError, match="Fluent's own format"):
        gather("room.dat.h5")


def test_matlab_cells_and_struct_arrays_are_stacks(random):
    u, cells, results = random(6, 9), np.empty(6, object), np.empty(6, [("u", "O"), ("by", "O")])
    for run in range(6):
        cells[run], results[run] = u[run] if run != 4 else [], (u[run], "ab"[run % 2])
    scipy.io.savemat("a.mat", {"u": cells, "results": results, "odd": np.array([[1], [1, 2]], "O")})
    found = gather("a.mat")
    assert_array_equal(found.fields["results/u"].values, u)
    assert found.data_fields()["results/by"].values.whole().tolist() == list("ababab")
    assert_array_equal(found.fields["u"].values, np.where(np.arange(6)[:, None] == 4, np.nan, u))
    assert "elements of different sizes" in found.errors["odd"]


def test_matlab_cells_of_version_73(write, random):
    u = random(3, 6, 5)
    with h5py.File(write("a.v73.mat", {f"#refs#/{run}": u[run] for run in range(3)}), "a") as file:
        file["u"] = np.array([[file[f"#refs#/{run}"].ref for run in range(3)]], h5py.ref_dtype)
        file["u"].attrs["MATLAB_class"] = np.bytes_("cell")
    assert_array_equal(gather("a.v73.mat").fields["u"].values, u)


def test_matlab_strings_do_not_hide_the_arrays(write, random):
    def element(kind, content):
        return np.uint32([kind, len(content)]).tobytes() + content + bytes(-len(content) % 8)

    def flags(kind):
        return element(6, np.uint32([kind, 0]).tobytes())

    number = flags(13) + element(5, np.int32([1, 1]).tobytes()) + element(1, b"")
    words = b"".join(element(1, word) for word in (b"label", b"MCOS", b"string"))
    with Path(write("a.mat", {"u": (u := random(4, 9))})).open("ab") as file:
        file.write(element(14, flags(17) + words + element(14, number + element(6, bytes(4)))))
    assert_array_equal(gather("a.mat").fields["u"].values, u)


def test_a_workbook_is_a_table():
    book = openpyxl.Workbook()
    for row in (
        ["My study"],
        [],
        ["run", "speed [m/s]", "alloy"],
        [1, 1.234, "Al"],
        [2, 1e-9, "Ti"],
    ):
        book.active.append(row)
    book.create_sheet("empty")
    book.save("a.xlsx")
    data = load("a.xlsx", inputs="alloy", outputs="speed")
    assert (data.outputs["speed"].tolist(), data.fields["speed"].unit) == ([1.234, 1e-9], "m/s")
    book["empty"].append(["notes"])
    book.save("a.xlsx")
    with pytest.raises(OplearnError, match="has the sheets Sheet, empty"):
        gather("a.xlsx")


@pytest.mark.parametrize(("suffix", "separator"), [(".dat", " "), (".csv", ",")])
def test_tables_without_a_header_are_arrays(random, suffix, separator):
    arrays = {"load": random(8), "u": random(8, 6)}
    for name, values in arrays.items():
        np.savetxt(name + suffix, values, delimiter=separator)
    data = load(".", inputs="load", outputs="u")
    assert_allclose(data.inputs["load"], arrays["load"])
    assert_allclose(data.outputs["u"][:], arrays["u"])


NODES = "0 0 1\n1 0 2\n0 1 3\n1 1 4\n"


@pytest.mark.parametrize(
    "text",
    [
        f'VARIABLES = "X", "Y", "p (Pa)"\nZONE T="a block", I=2, J=2, F=POINT\n{NODES}',
        f'VARIABLES = "x"\n"y"\n"p [Pa]"\nZONE N=4, E=1\n DATAPACKING=POINT\n{NODES}1 2 4 3\n',
        "Node Number\tX Location (m)\tY Location (m)\tp (Pa)\n"
        + "".join(f"{i} {row}\n" for i, row in enumerate(NODES.splitlines())).replace(" ", "\t"),
    ],
)
def test_nodes_from_tecplot_and_ansys(write, text):
    data = load(write("a.dat", text), inputs=[], outputs="p")
    assert (data.outputs["p"][0].tolist(), data.fields["p"].unit) == ([1, 2, 3, 4], "Pa")
    assert_array_equal(data.inputs["points"][0][1], [1, 0])


@pytest.mark.parametrize("zone", ["I=3, J=2", "I=2, J=2, F=BLOCK", f"I=4\n{NODES}ZONE I=4"])
def test_other_tecplot_files_are_refused(write, zone):
    write("runs/a.dat", f"VARIABLES = x y p\nZONE {zone}\n{NODES}")
    with pytest.raises(OplearnError, match="is a Tecplot file"):
        gather("runs")


def test_design_points_of_workbench(write):
    title = "Equivalent (von-Mises) Stress"
    text = f"# \n# ,P1 - a [mm],P2 - b\n# Columns:\nName,P1,{title} (MPa)\nDP 0,1,2\nDP 1,3,4\n"
    found = gather(write("a.csv", text)).data_fields()
    assert {name: entry.unit for name, entry in found.items()} == {"P1": "", title: "MPa"}


def test_runs_with_one_value_in_every_result_are_refused():
    a = np.linspace(1, 2, 20)
    results = {"u": np.outer(300 + a, np.arange(1, 7)), "mass": a.copy()}
    for values in results.values():
        values[3::5] = -1
    with pytest.raises(OplearnError, match=r"4 runs have -1 .* sample 3.*--missing=-1 --skip-bad"):
        screen(oplearn.Dataset({"a": a}, results))
    assert screen(oplearn.Dataset({"a": a}, results, missing=-1), skip_bad=True).skipped == 4
    assert not screen(oplearn.Dataset({"a": a}, results, missing=np.nan)).skipped


def test_true_results_may_share_a_value():
    a, power = np.linspace(1, 2, 20), np.tile([0, 5, 6, 7], 5)
    for name, values in {"limited": a.clip(max=1.6), "heated": 300 + power * a}.items():
        assert not screen(oplearn.Dataset({"a": a, "power": power}, {name: values})).skipped


@pytest.mark.skipif(os.name != "posix", reason="It replaces flock.")
def test_a_file_system_without_locks(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    with pytest.warns(OplearnWarning, match="without locks"), locked(Path("lock"), wait=False):
        Path("work").touch()
    assert Path("work").exists()


def test_batches_of_a_sweep_with_inputs_and_results_apart(write):
    for month, c in (("may", 1), ("june", 2)):
        write(f"{month}/in.csv", f"run,a,c\n1,10,{c}\n2,20,{c}\n")
        write(f"{month}/out.csv", f"run,peak\n2,{20 * c}.5\n1,{10 * c}.5\n")
    data = load(["may", "june"], inputs=["a", "c"], outputs="peak")
    assert_array_equal(data.outputs["peak"], data.inputs["a"] * data.inputs["c"] + 0.5)


@pytest.mark.parametrize("folder", ["old_v1", "june"])
def test_a_table_of_the_same_name_in_a_subfolder_is_refused(write, folder):
    write("s/results.csv", "run,a,peak\n1,1,10\n2,2,20\n")
    write(f"s/{folder}/results.csv", "run,a,peak\n1,3,30\n2,4,40\n")
    with pytest.raises(OplearnError, match=r"ame the files to read"):
        load("s", inputs="a", outputs="peak")
