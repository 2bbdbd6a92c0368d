"""`oplearn minimize`."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import oplearn
from oplearn import Dataset

X = np.linspace(0, 1, 9)
WORDS = ["minimize", "m.safetensors", "cost", "--over", "a=1:3", "--over", "b=1:3"]


@pytest.fixture
def saved(run):
    def runs(seed):
        a, b = np.random.default_rng(seed).uniform(1, 3, (2, 40))
        outputs = {"cost": 2 * a + 4 * b, "u": np.outer(a, X) + np.outer(b, 1 - X)}
        return Dataset({"a": a, "b": b}, outputs, units={"a": "mm"})

    model = oplearn.fit(runs(0), network="linear", quiet=True)
    oplearn.calibrate(model, runs(1)).save("m.safetensors")
    return model


def test_the_design_is_printed_written_and_drawn(saved, run):
    words = [*WORDS, "--constraint", "a * b >= 3.125", "--starts", 1]
    status, text = run(*words, "--out", "best.csv")
    assert (status, text.splitlines()[0]) == (0, "Least cost: 10")
    table = oplearn.load("best.csv", inputs=["a", "b", "cost", "cost_upper"], outputs=[])
    assert [v[0] for v in table.inputs.values()] == pytest.approx([2.5, 1.25, 10, 10], rel=1e-3)
    assert Path("best.png").read_bytes().startswith(b"\x89PNG")
    status, text = run(*words, "--out", "best.npz", "--json")  # it replaces its own picture
    assert json.loads(text)["inputs"] == pytest.approx({"a": 2.5, "b": 1.25}, rel=1e-3)
    assert np.load("best.npz")["u"][0] == pytest.approx(1.25 + 1.25 * X, rel=1e-3)


def test_refusals_write_nothing(saved, run):
    message = run(*WORDS, "--constraint", "max(u) <= 0.5", "--starts", 1, "--out", "best.csv")[0]
    assert "No feasible design was found. The nearest misses 'max(u) <= 0.5' by 0.5" in message
    for name in ("best.png", "best.csv"):
        Path(name).write_text("mine")
        assert f"would replace {name}" in run(*WORDS, "--out", "best.csv")[0]
        assert [path.read_text() for path in Path().glob("best.*")] == ["mine"]
        Path(name).unlink()
    saved.record["unusable"] = {"cost": "it is no better than the mean"}
    saved.save("m.safetensors")
    with warnings.catch_warnings(action="ignore"):
        assert "'cost'" in run(*WORDS)[0]
    saved.record["unusable"] |= {"u": "nor is this"}
    saved.save("m.safetensors")
    assert "--force" in run(*WORDS)[0]
