"""What the files of a prediction, and of a run, say beside their values."""

import os
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oplearn
from oplearn.cli.options import recorded_command
from oplearn.data.dataset import set_provenance
from oplearn.io.layouts import read_file
from oplearn.io.record import Record, take_mesh_record
from oplearn.io.runs.gather import gather
from oplearn.io.writers.save import save_blocks
from oplearn.workflows import predict

pytestmark = pytest.mark.filterwarnings("ignore::oplearn.OplearnWarning")


@pytest.mark.parametrize("suffix", [".npz", ".h5"])
def test_names_flags_and_the_mark(tmp_path, suffix):
    rate, x = np.linspace(1, 2, 30), np.linspace(1, 2, 12)
    data = oplearn.Dataset({"rate": rate}, {"u": rate[:, None] * x})
    model = oplearn.fit(data, network="linear", quiet=True)
    names, out = ["run10", "Läufe", "run2"], tmp_path / f"p{suffix}"
    new = set_provenance(oplearn.Dataset({"rate": np.array([1.5, 900, 1.2])}), names=names)
    predict.predict_to_file(model, new, out, predict.Writing(extrapolate=True))
    with np.load(out) if suffix == ".npz" else h5py.File(out) as file:
        stored = file["oplearn_names"]
        assert list(stored if suffix == ".npz" else stored.asstr()) == names
        assert list(file["oplearn_out_of_distribution"]) == [False, True, False]
    reading = read_file(out)
    assert (reading.run_names, reading.predicted) == (names, True)
    assert (set(reading.fields), reading.left_out) == ({"rate", "u"}, {})


@given(st.lists(st.text(st.characters(codec="utf-8", min_codepoint=1)), min_size=2, max_size=2))
def test_save_keeps_any_names(tmp_path_factory, names):
    folder, names = tmp_path_factory.mktemp("names"), [f"--{name}-->" for name in names]
    points = oplearn.Points(np.random.default_rng(0).random((5, 2)))
    data = oplearn.Dataset({}, {"u": np.ones((2, 5))}, domain=points)
    data = set_provenance(data, names=names, predicted=True)
    for name in ("a.h5", "a.npz"):
        oplearn.save(data, folder / name)
        reading = read_file(folder / name)
        assert (reading.run_names, reading.predicted) == (names, True)
    oplearn.save(data, folder / "a.vtu")
    for file in folder.glob("a_*.vtu"):
        ElementTree.parse(file)
    assert sorted(take_mesh_record(file, {})[0] for file in folder.glob("a_*.vtu")) == sorted(names)


def test_simulations_have_no_mark(tmp_path, toy):
    for name in ("a.h5", "a.npz"):
        oplearn.save(toy(), tmp_path / name)
        reading = read_file(tmp_path / name)
        assert (reading.run_names, reading.predicted) == (None, False)


def test_vtk_reads_the_flags(tmp_path, discs):
    pyvista, meshes = pytest.importorskip("pyvista"), discs(2)
    points = oplearn.Points(meshes["points"], cells=meshes["cells"])
    data = oplearn.Dataset({}, {"θ": meshes["u"]}, domain=points)
    save_blocks([data], 2, tmp_path / "p.vtu", Record("predict", "ab", True, np.array([0, 1])))
    mesh = pyvista.read(tmp_path / "p_b.vtu")
    assert mesh.field_data["oplearn_out_of_distribution"] == [1]
    assert np.array_equal(mesh["θ"], meshes["u"][1])
    constants = dict(mesh.field_data)
    assert (take_mesh_record(tmp_path / "p_b.vtu", constants), constants) == (("b", True), {})


def test_no_band_on_another_grid(run, toy, quick_fit):
    quick_fit(toy(60), network="linear", coverage=0.5).save("m.safetensors")
    for nodes, banded in [(12, True), (23, False)]:
        oplearn.save(toy(3, (nodes,)), "new.h5")
        status, text = run("predict", "m.safetensors", "new.h5", "--out", "p.npz")
        assert (status, "The band" in text, "u_lower" in np.load("p.npz")) == (0, banded, banded)


def test_a_run_names_no_folder_and_takes_any(run, toy, tmp_path):
    folder, data = tmp_path / "secret client" / os.fsdecode(b"L\xe4ufe"), toy(12)
    try:
        folder.mkdir(parents=True)
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    for row in range(12):
        name = os.fsdecode(b"\xe4%d.npz" % row)
        np.savez(folder / name, a=data.inputs["a"][row], u=data.outputs["u"][row])
    assert run("fit", folder, f"--test={folder}", "--network", "linear", "--samples", ":10")[0] == 0
    (result,) = Path("results").iterdir()
    for name in ("model.safetensors", "metrics.json", "report.html"):
        assert b"secret" not in (result / name).read_bytes()
    result = result.rename(folder.parent / os.fsdecode(b"\xe4"))
    assert run("predict", result, folder, "--out", folder.parent / "p.h5")[0] == 0


@pytest.mark.parametrize(
    ("word", "recorded"),
    [
        ("/home/me/runs/", "runs"),
        ("/home/me/runs/*.npz", "'runs/*.npz'"),
        ("--out=/home/me/fit", "--out=fit"),
        ("../../me/a.h5", "a.h5"),
        ("data/a.h5", "data/a.h5"),
        ("head=m/s", "head=m/s"),
    ],
)
def test_the_recorded_command(word, recorded):
    assert recorded_command([word]) == f"oplearn {recorded}"


def test_a_series_of_meshes_is_read_with_its_names_and_mark(tmp_path, discs):
    meshes = discs(2)
    points = oplearn.Points(meshes["points"], cells=meshes["cells"])
    data = oplearn.Dataset({}, {"u": meshes["u"]}, domain=points)
    save_blocks([data], 2, tmp_path / "p.vtu", Record("predict", "ab", True, np.array([0, 1])))
    reading = gather(tmp_path)
    assert (reading.run_names, reading.predicted) == (["a", "b"], True)
    assert not [name for name in reading.names | set(reading.left_out) if "oplearn" in name]
