"""Files of the releases, which are never made again.

The other stored files are opened by the tests of conformance, of saving and of resuming.
"""

import json
import shutil
import tomllib
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oplearn
from oplearn import Surrogate
from oplearn.data.dataset import cells_of
from oplearn.training.state import CHECKPOINT

STORED = Path(__file__).with_name("stored")


def test_trajectories_and_their_model():
    data, known = oplearn.load(STORED / "trajectories-v1.h5"), np.load(STORED / "stepper-v1.npz")
    assert_array_equal(data.outputs["u"], known["u"])
    assert (data.fields["u"].axes[0].extent, data.fields["u"].frames.step) == (2, 0.05)
    frames = oplearn.rollout(Surrogate.load(STORED / "stepper-v1.safetensors"), data, 3)["u"]
    assert_allclose(frames, known["found"], atol=1e-4)


def test_meshes_and_their_model():
    data, known = oplearn.load(STORED / "meshes-v1.h5"), np.load(STORED / "points-v1.npz")
    assert_array_equal(np.concatenate(data.outputs["u"]), known["u"])
    assert cells_of(data, 5)["triangle"].max() == len(data.outputs["u"][5]) - 1
    found = Surrogate.load(STORED / "points-v1.safetensors").predict(data)["u"]
    assert_allclose(np.concatenate(found), known["found"], atol=1e-4)


def test_a_finished_run_with_its_band_and_its_summary(tmp_path):
    folder = shutil.copytree(STORED / "finished-run-v1", tmp_path / "run")
    data, known = oplearn.load(folder / "data.h5"), np.load(STORED / "finished-run-v1.npz")
    metrics = json.loads((folder / "metrics.json").read_text())
    recipe = metrics["settings"]["recipe"]
    model = oplearn.fit(data, epochs=20, recipe=recipe, coverage=0.9, out=folder, resume=True)
    assert model.record["training"] == metrics["training"]
    assert_allclose(model.interval(data[:3])["u"], [known["lower"], known["upper"]], atol=1e-3)
    readings = {"u": data.outputs["u"][0]}
    found = oplearn.invert(model, readings, at=np.linspace(0, 1, 8), noise=0.05)
    assert_allclose(found.estimate["a"], known["estimate"], atol=0.01)
    with pytest.warns(oplearn.OplearnWarning, match="unlike those of training"):
        model.predict({"a": 1000 * data.inputs["a"][:1]})


def test_a_study_goes_on(tmp_path):
    folder = shutil.copytree(STORED / "study-v1", tmp_path / "study")
    data = oplearn.load(STORED / "finished-run-v1" / "data.h5")
    best = tomllib.loads((folder / "recipe.toml").read_text())
    assert oplearn.tune(data, network="mlp", minutes=1e-4, out=folder) == best


def seeded_blocks():
    """Over a million values, which the first release hashed in three blocks."""
    a = np.random.RandomState(0).randint(-64, 64, (300, 2048)) / 64
    return oplearn.Dataset({"a": a}, {"u": a.cumsum(1)})


@pytest.mark.usefixtures("undrawn")
@pytest.mark.filterwarnings("ignore::oplearn.OplearnWarning")  # such tiny networks learn little
@pytest.mark.parametrize("kind", ["blocks", "trajectories", "meshes"])
def test_a_stopped_run_resumes(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("oplearn.data.dataset.BLOCK_VALUES", 2**17)  # which no fingerprint follows
    folder = shutil.copytree(STORED / f"run-{kind}-v1", tmp_path / "run")
    data = seeded_blocks() if kind == "blocks" else oplearn.load(STORED / f"{kind}-v1.h5")
    header = CHECKPOINT.read(folder / "checkpoint.safetensors")[0]
    settings, earlier = header["settings"], header["log"]
    options = {"epochs": settings["epochs"], "recipe": settings["recipe"], "quiet": True}
    with pytest.raises(oplearn.OplearnError, match="the data differ"):
        oplearn.fit(data[::-1], out=folder, resume=True, **options)
    log = oplearn.fit(data, out=folder, resume=True, **options).record["training"]
    assert log["steps"] > earlier["steps"]
    assert log["history"][: len(earlier["history"])] == earlier["history"]


def test_a_model_of_descending_and_uneven_coordinates_keeps_the_order_of_its_arrays():
    data = np.load(STORED / "descending-v1.npz")
    model = Surrogate.load(STORED / "descending-v1.safetensors")
    with warnings.catch_warnings(action="ignore"):
        loaded = oplearn.load(STORED / "descending-v1.npz")
    for given in (loaded, {"a": data["a"]}):
        assert_allclose(model.predict(given)["u"], data["u"], rtol=1e-4)


def test_a_model_with_a_mask_on_uneven_and_descending_axes():
    known, model = np.load(STORED / "masks-v2.npz"), Surrogate.load(STORED / "masks-v2.safetensors")
    grid = oplearn.Grid(coordinates={"x": known["x"], "y": known["y"]})
    for given in ({"k": known["k"]}, oplearn.Dataset({"k": known["k"]}, domain=grid)):
        assert_allclose(model.predict(given)["u"], known["found"], atol=1e-4)
    assert_array_equal(np.isnan(known["found"]), np.isnan(known["k"]))
    assert_allclose(model.predict(given, at=known["at"])["u"], known["found_at"], atol=1e-4)


def test_a_model_of_a_history_on_a_shared_mesh():
    known = np.load(STORED / "history-v2.npz")
    model = Surrogate.load(STORED / "history-v2.safetensors")
    assert_allclose(model.times["u"], known["times"])
    exact = 1.4 * np.outer(np.exp(-known["times"]), 1 + known["points"][:, 0])
    assert_allclose(model.predict({"a": 1.4})["u"][0], exact, atol=1e-3)
    readings = {"u": 1.4 * 1.3 * np.exp(-known["times"])}
    found = oplearn.invert(model, readings, at=[[0.3, 0.5]], noise=1e-3)
    assert found.estimate["a"] == pytest.approx(1.4, abs=0.01)


@pytest.mark.parametrize("name", ["smooth", "local", "reach"])
def test_models_of_a_smooth_spectrum_a_local_regression_and_kernels_with_a_reach(name):
    known, model = (
        np.load(STORED / f"{name}-v2.npz"),
        Surrogate.load(STORED / f"{name}-v2.safetensors"),
    )
    assert_allclose(model.predict({"f": known["f"]})["u"], known["found"], atol=1e-6)


def test_a_step_that_predicts_whole_states():
    wave = 1.5 * np.sin(np.arange(16) / 16 * 2 * np.pi - 0.3 * np.arange(6)[:, None])[None]
    model = Surrogate.load(STORED / "whole-states-v2.safetensors")
    assert_allclose(oplearn.rollout(model, {"u": wave[:, :1]}, 5)["u"], wave[:, 1:], atol=1e-4)


def resumed(name, tmp_path, vectors=None, **options):
    """Go on with a stopped run of the second format, and return its old log and its model."""
    folder = shutil.copytree(STORED / f"run-{name}-v2", tmp_path / "run")
    header = CHECKPOINT.read(folder / "checkpoint.safetensors")[0]
    options |= {key: header["settings"][key] for key in ("epochs", "coverage", "recipe")}
    data = oplearn.load(folder / "data.h5", vectors=vectors)
    model = oplearn.fit(data, out=folder, resume=True, quiet=True, **options)
    earlier, log = header["log"], model.record["training"]
    assert log["steps"] >= earlier["steps"]
    assert log["history"][: len(earlier["history"])] == earlier["history"]
    return model


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(
    ("name", "runs"), [("auto", 40), ("auto-meshes", 30), ("ensemble", 20), ("band", 60)]
)
def test_a_stopped_run_of_the_second_format_keeps_the_runs_that_it_held_out(name, runs, tmp_path):
    model = resumed(name, tmp_path)
    drawn = np.random.default_rng(0).permutation(runs)[: runs // 10]
    assert model.record["held_out"][0] == sorted(drawn)
    assert (model.promise is not None) == (name in ("ensemble", "band"))


@pytest.mark.usefixtures("undrawn")
def test_a_stopped_run_resumes_though_its_files_now_declare_a_vector(tmp_path):
    assert resumed("auto-meshes", tmp_path, vectors=["u"]).record["training"]["steps"]


@pytest.mark.usefixtures("undrawn")
def test_a_stopped_sweep_of_the_second_format_states_no_error_from_its_leaking_folds(tmp_path):
    with pytest.warns(oplearn.OplearnWarning, match="share their levels"):
        assert resumed("sweep", tmp_path).record["scored_on"] == "training"


def test_a_study_of_the_second_format_goes_on(tmp_path):
    folder = shutil.copytree(STORED / "study-v2", tmp_path / "study")
    best = tomllib.loads((folder / "recipe.toml").read_text())
    data = STORED / "run-band-v2" / "data.h5"
    assert oplearn.tune(data, network="mlp", minutes=1e-4, out=folder) == best


def test_a_morph_that_measures_the_shape():
    data, known = oplearn.load(STORED / "by-shape-v2.h5"), np.load(STORED / "by-shape-v2.npz")
    found = Surrogate.load(STORED / "by-shape-v2.safetensors").predict(data)["u"]
    assert_allclose(np.concatenate(found), known["found"], atol=1e-3)


def test_a_driven_study_goes_on(tmp_path, undrawn):
    folder, calls = shutil.copytree(STORED / "drive-v1", tmp_path / "study"), []

    def solver(x):
        calls.append(x)
        return {"y": (x - 0.3) ** 2}

    solver.__qualname__ = "solver"
    task = {"over": {"x": (0, 1)}, "objective": "y", "minutes": 1e-3, "quiet": True}
    study = oplearn.drive(solver, runs=7, out=folder, **task)
    assert (len(calls), len(study.data)) == (1, 7)
    assert_allclose(study.data.outputs["y"][:], (study.data.inputs["x"][:] - 0.3) ** 2)
