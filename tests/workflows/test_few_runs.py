"""How `fit` makes the most of few runs: amplitudes, networks in folds, and later stages."""

import signal

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import oplearn
from oplearn import Dataset, OplearnWarning, Surrogate
from oplearn.fitting import networks, selection, trainer
from oplearn.fitting.batches import Batches

pytestmark = pytest.mark.usefixtures("undrawn")

X = np.linspace(0, 1, 12)


def loaded_bars(count, level, seed=0):
    force, thickness, bend = (
        np.random.default_rng(seed).uniform([1, 2, -1], [9, 5, 1], (count, 3)).T
    )
    inputs = {"force": force + 1, "thickness": thickness, "bend": bend}
    u = level + ((force + 1) / thickness**3)[:, None] * (1 + X + 0.01 * bend[:, None] * X**2)
    return Dataset(inputs, {"u": u})


@pytest.mark.parametrize(("level", "kind"), [(0, "affine"), (0, "log"), (293.15, "affine")])
def test_amplitudes_find_the_powers_and_the_level(level, kind, tmp_path):
    recipe = {"amplitudes": True, "scaling": {"u": kind}}
    model = oplearn.fit(loaded_bars(30, level), network="linear", recipe=recipe, quiet=True)
    law, scaling = model._engine.operator.amplitudes["u"], model._engine.scalings["u"]
    assert_allclose([law.powers["force"], law.powers["thickness"]], [[1], [-3]], atol=0.02)
    if kind == "affine":
        assert scaling.decode(torch.tensor(law.level)).item() == pytest.approx(level, abs=0.01)
    model.save(tmp_path / "m.safetensors")
    new = loaded_bars(9, level, 1)
    found = Surrogate.load(tmp_path / "m.safetensors").predict(new)["u"]
    assert_allclose(found - level, np.asarray(new.outputs["u"]) - level, rtol=0.02)


def test_an_input_that_may_reach_zero_gets_no_power_and_no_logarithm():
    load = np.linspace(0.02, 1, 12)
    model = oplearn.fit(
        Dataset({"load": load}, {"u": load[:, None] ** 2 * X}), epochs=1, quiet=True
    )
    assert not [label for label in model.record["tried"]["u"] if "log" in label or "amp" in label]
    with pytest.warns(OplearnWarning, match="outside the range"):
        assert np.abs(model.predict({"load": 0.0})["u"]).max() < 1e-2


def noise(count, seed=0, law=np.abs):
    """A pointwise law of noise, which a network learns and a closed form cannot."""
    a = np.random.default_rng(seed).normal(size=(count, 64))
    return Dataset({"a": a}, {"u": law(a)})


def test_networks_take_turns_so_that_a_band_costs_no_run_and_a_stop_no_bit(tmp_path, monkeypatch):
    options = {"epochs": 30, "coverage": 0.9, "quiet": True}
    whole = oplearn.fit(noise(20), **options)
    assert whole.record["chosen"] == {"u": {"fno": 1}}
    assert whole.record["samples"] == {"training": 20, "validation": 20, "skipped": 0}
    found = whole.evaluate(noise(200, 1))
    assert found.relative_l2["u"] < 1.1 * whole.record["relative_l2"]["validation"]["u"]
    assert found.coverage["u"] > 0.85

    class Stopping(Batches):
        def __call__(self, step):
            if (self._seed, step) == (2, 5):
                signal.raise_signal(signal.SIGINT)
            return super().__call__(step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="resume"):  # noqa: PT012
        patch.setattr(trainer, "Batches", Stopping)
        oplearn.fit(noise(20), out=tmp_path, **options)
    assert Surrogate.load(tmp_path).record["training"]["ending"] == "interrupted"
    oplearn.fit(noise(20), out=tmp_path, resume=True, **options)
    resumed = Surrogate.load(tmp_path).interval(noise(3, 1))
    assert_array_equal(resumed["u"], whole.interval(noise(3, 1))["u"])
    assert not list(tmp_path.glob(".stage*"))


def test_one_network_ends_on_all_runs_and_states_the_error_of_before():
    record = oplearn.fit(noise(40), epochs=5, quiet=True).record
    assert [stage["stage"] for stage in record["training"]["stages"]] == ["network 1 on all runs"]
    assert record["samples"] == {"training": 40, "validation": 8, "skipped": 0}


@pytest.mark.parametrize(("offset", "kept"), [(0.0, ("negate a u",)), (0.1, ())])
def test_a_symmetry_is_tested_again_once_the_error_has_fallen(quick_fit, monkeypatch, offset, kept):
    monkeypatch.setattr(selection, "find_symmetries", lambda *_: (["negate a u"], []))
    monkeypatch.setattr(networks, "TRIAL_SHARE", 0.3)
    model = quick_fit(noise(40, law=lambda a: np.tanh(a) + offset), 40)
    assert model._engine.schema.symmetries == kept
    errors = model.predict(new := noise(9, 1))["u"] - np.tanh(new.inputs["a"]) - offset
    assert abs(errors.mean()) < 0.02


def test_ctrl_c_in_the_first_short_fit_returns_that_network(monkeypatch):
    class Stopping(Batches):
        def __call__(self, step):
            signal.raise_signal(signal.SIGINT)
            return super().__call__(step)

    monkeypatch.setattr(trainer, "Batches", Stopping)
    with pytest.warns(OplearnWarning, match="interrupted at step 1"):
        model = oplearn.fit(noise(20, law=lambda a: a.cumsum(1)), epochs=40, quiet=True)
    assert "fno" in model.record["tried"]["u"]
