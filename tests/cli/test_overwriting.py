"""A command replaces its own earlier result, and nothing else unasked."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import oplearn
from oplearn import OplearnError

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture
def files(run, toy, quick_fit, heat):
    quick_fit(toy(), network="linear").save("m.safetensors")
    oplearn.save(toy(12, seed=1), "unseen.h5")
    frames = oplearn.Dataset.trajectories({"u": heat(12)})
    oplearn.save(frames, "frames.h5")
    quick_fit(frames, network="linear").save("stepper.safetensors")
    Path("wells.csv").write_text("x,u\n0.2,0.3\n0.8,0.5\n")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("predict m.safetensors unseen.h5 --out", "o.npz"),
        ("predict m.safetensors unseen.h5 --out", "o.h5"),
        ("rollout stepper.safetensors frames.h5 --steps 1 --out", "o.h5"),
        ("generate antiderivative --samples 2 --out", "o.npz"),
        ("calibrate m.safetensors unseen.h5 --coverage 0.5 --out", "o.safetensors"),
        ("invert m.safetensors wells.csv --noise 0.1 --out", "o.npz"),
    ],
)
@pytest.mark.filterwarnings("ignore::oplearn.OplearnWarning")
def test_only_an_own_result_is_replaced(run, files, toy, line, name):
    if name.endswith(".safetensors"):
        oplearn.Surrogate.load("m.safetensors").save(name)
    else:
        oplearn.save(toy(), name)
    for content in (Path(name).read_bytes(), b"", b"notes"):
        Path(name).write_bytes(content)
        assert "--overwrite" in run(*line.split(), name)[0]
        assert Path(name).read_bytes() == content
    assert run(*line.split(), name, "--overwrite")[0] == 0
    assert run(*line.split(), name)[0] == 0


def test_another_commands_result_and_a_copy_are_the_users(run, files):
    predict = ["predict", "m.safetensors", "unseen.h5", "--out"]
    for name in ("g.h5", "g.npz"):
        run("generate", "antiderivative", "--samples", 2, "--out", name)
        assert "--overwrite" in run(*predict, name)[0]
    run(*predict, "p.npz")
    np.savez("p.npz", measured=np.ones(3), **dict(np.load("p.npz")))
    assert "--overwrite" in run(*predict, "p.npz")[0]


def test_the_refusal_comes_before_the_work(run, monkeypatch):
    Path("o.h5").write_text("mine")
    monkeypatch.setattr(oplearn.problems.Problem, "generate", None)
    assert "--overwrite" in run("generate", "darcy", "--samples", 9, "--out", "o.h5")[0]


def test_a_source_is_never_replaced(run, files):
    Path("link.h5").hardlink_to("unseen.h5")
    for line in [
        "predict m.safetensors unseen.h5 --out unseen.h5",
        "predict m.safetensors link.h5 --out unseen.h5",
        "calibrate m.safetensors unseen.h5 --out m.safetensors",
        "rollout stepper.safetensors frames.h5 --steps 1 --out frames.h5",
    ]:
        assert "one of the files to read" in run(*line.split(), "--overwrite")[0]


def test_export_knows_its_files(run, files, monkeypatch):
    onnx = pytest.importorskip("onnx")
    other = onnx.helper.make_model(onnx.helper.make_graph([], "mine", [], []))
    onnx.save(other, "o.onnx")
    line = ["export", "m.safetensors", "--out", "o.onnx"]
    assert "--overwrite" in run(*line)[0]
    assert run(*line, "--overwrite")[0] == 0
    monkeypatch.setattr(oplearn, "export", lambda *_, **__: 0.0)  # which takes seconds
    assert run(*line)[0] == 0


def test_a_shorter_series_leaves_no_stale_files(run):
    def generate(count, *flags):
        words = ["generate", "poisson-shapes", "--resolution", 12, "--workers", 1, "--out", "m.vtu"]
        status = run(*words, "--samples", count, *flags)[0]
        return status or sorted(path.name for path in Path().iterdir())

    Path("m_2024.vtu").write_text("mine")
    generate(4)
    assert generate(2) == ["m_0.vtu", "m_1.vtu", "m_2024.vtu"]
    assert generate(1) == ["m.vtu", "m_2024.vtu"]
    assert generate(2) == ["m_0.vtu", "m_1.vtu", "m_2024.vtu"]
    Path("m_2.vtu").write_text("mine")
    assert "m_2.vtu" in generate(2)
    assert "m_2.vtu" in generate(3)
    assert generate(2, "--overwrite") == ["m_0.vtu", "m_1.vtu", "m_2024.vtu"]


def test_a_lesson_keeps_other_pictures(run):
    Path("gates.png").write_text("mine")
    assert "--overwrite" in run("lesson", "gates", "--out", ".")[0]
    assert run("lesson", "gates", "--out", ".", "--overwrite")[0] == 0
    assert run("lesson", "gates", "--out", ".")[0] == 0
    with Image.open("gates.png") as picture:
        assert picture.text["Comment"] == "Written by oplearn lesson."


def test_the_benchmark_keeps_other_files(run):
    line = ["benchmark", "--problems", "antiderivative", "--networks", "linear", "--out", "."]
    for name in ("results.md", "results.json", "antiderivative.png"):
        Path(name).write_text("{}")
        assert name in run(*line)[0]
        assert not Path("antiderivative").exists()
        Path(name).unlink()
    assert run(*line)[0] == 0
    assert run(*line)[0] == 0
    Path("results.md").write_text(Path("results.md").read_text() + "What we conclude from this")
    assert "results.md" in run(*line)[0]


@pytest.mark.filterwarnings("ignore::oplearn.OplearnWarning")
def test_tune_keeps_an_edited_recipe(toy, tmp_path):
    pytest.importorskip("optuna")
    options = {"out": tmp_path, "network": "linear", "minutes": 1e-6, "quiet": True}
    for _ in range(2):
        oplearn.tune(toy(), **options)
        oplearn.tune(toy(), **options)
        edited = (tmp_path / "recipe.toml").read_text() + "# mine\n"
        (tmp_path / "recipe.toml").write_text(edited)
        with pytest.raises(OplearnError, match="recipe.toml.*--overwrite"):
            oplearn.tune(toy(), **options)
        assert (tmp_path / "recipe.toml").read_text() == edited
        oplearn.tune(toy(), overwrite=True, **options)


@pytest.mark.filterwarnings("ignore::oplearn.OplearnWarning")
@pytest.mark.parametrize("name", ["report.html", "prediction.png", "model.safetensors"])
def test_resuming_keeps_other_files(toy, quick_fit, tmp_path, name):
    options = {"network": "linear", "out": tmp_path, "resume": True}
    model = quick_fit(toy(), **options)
    (tmp_path / "metrics.json").unlink()  # as after a kill just before the end
    quick_fit(toy(), **options)
    (tmp_path / "metrics.json").unlink()
    if name == "model.safetensors":
        oplearn.calibrate(model, toy(12, seed=1), coverage=0.5).save(tmp_path / name)
    else:
        (tmp_path / name).write_text("mine")
    before = (tmp_path / name).read_bytes()
    with pytest.raises(OplearnError, match=f"would replace .*{name}"):
        quick_fit(toy(), **options)
    assert (tmp_path / name).read_bytes() == before


def test_resuming_does_not_train_over_a_saved_model(toy, quick_fit, tmp_path):
    quick_fit(toy(), 1).save(tmp_path / "model.safetensors")
    with pytest.raises(OplearnError, match="would replace .*model.safetensors"):
        quick_fit(toy(), 1, out=tmp_path, resume=True)
