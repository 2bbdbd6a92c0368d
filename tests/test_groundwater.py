"""The example of the guide, from a folder of runs to a finer grid in another process."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import oplearn

example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "groundwater.py"))


def test_the_simulator_gives_the_parabola_of_uniform_recharge():
    y, conductivity, recharge = (np.arange(40) + 0.5) * 12.5, 9.81e-6, 3e-9
    head, flux = example["simulate"](np.full((24, 40), 1e-12), 0, recharge)
    exact = 101 - y / 250 + recharge * y * (500 - y) / (2 * conductivity * 20)
    slope = -1 / 250 + recharge * (500 - 2 * y) / (2 * conductivity * 20)
    assert head == pytest.approx(np.tile(exact, (24, 1)), abs=1e-3)
    assert flux == pytest.approx(np.tile(conductivity * np.abs(slope), (24, 1)), rel=1e-6, abs=0)


@pytest.mark.slow
def test_it_beats_linear_regression_and_predicts_on_a_finer_grid(tmp_path, command):
    example["write_runs"](tmp_path / "runs", 200)
    example["write_runs"](tmp_path / "fine", 10, first=1000, refine=2)
    grid = oplearn.Grid((300, 500), nodes="centres")
    names = {"inputs": ["k", "rate", "recharge"], "outputs": ["head", "flux"]}
    model = oplearn.fit(
        oplearn.load(tmp_path / "runs", **names, domain=grid), network="fno", epochs=12, quiet=True
    )
    model.save(tmp_path / "aquifer.safetensors")
    assert command("predict", "aquifer.safetensors", "fine", "--out", "guess.npz").returncode == 0

    fine, guess = oplearn.load(tmp_path / "fine", **names), np.load(tmp_path / "guess.npz")
    for name, linear in model.record["baselines"]["linear"].items():
        truth = np.asarray(fine.outputs[name])
        norms = [np.linalg.norm(field, axis=(1, 2)) for field in (guess[name] - truth, truth)]
        assert guess[name].shape == (10, 48, 80)
        assert model.record["relative_l2"]["validation"][name] < linear
        assert np.mean(norms[0] / norms[1]) < linear
