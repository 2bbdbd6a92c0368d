"""`fit(data, start=model)` with the same runs again, or with a few new ones alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oplearn
from oplearn import Dataset, OplearnWarning

pytestmark = pytest.mark.usefixtures("undrawn")


def bars(count, seed=0, high=2.0):
    """The plastic strain is zero below a load of 1.5."""
    load, width = np.random.default_rng(seed).uniform(1, [high, 2], (count, 2)).T
    outputs = {"stress": np.sin(2 * load) + 3 / width, "strain": (load - 1.5).clip(0) ** 2}
    return Dataset({"load": load, "width": width}, outputs)


@pytest.fixture(scope="module")
def start():
    model = oplearn.fit(bars(60), network="gp", epochs=20, quiet=True)
    return oplearn.calibrate(model, bars(12, 1), coverage=0.8)


def test_more_time_on_the_same_runs_validates_as_the_start_did():
    first = oplearn.fit(bars(20), network="mlp", epochs=2, quiet=True)
    model = oplearn.fit(bars(20), start=first, epochs=2, quiet=True)
    assert model.record["samples"] == first.record["samples"] | {"training": 20}
    assert (
        sorted(row for fold in model.record["held_out"] for row in fold)
        == first.record["held_out"][0]
    )


def test_a_start_that_wins_as_it_is_loses_its_band(start):
    data = bars(6, 2)
    exact = Dataset(data.inputs, {k: np.array(v) for k, v in start.predict(data).items()})
    model = oplearn.fit(exact, start=start, epochs=1, quiet=True)
    assert all(own == {"the start": 1.0} for own in model.record["chosen"].values())
    assert (start.promise is not None, model.promise) == (True, None)


@pytest.mark.filterwarnings("ignore:Samples unlike")
def test_an_output_that_is_constant_in_the_new_runs_alone_still_varies(start):
    with pytest.warns(OplearnWarning, match="fewer than 5"):
        model = oplearn.fit(bars(2, 3, high=1.4), start=start, epochs=1, quiet=True)
    assert_allclose(model.predict({"load": 1.9, "width": 1.5})["strain"], 0.16, atol=0.02)


def test_a_closed_form_whose_runs_all_come_again_is_fitted_anew():
    first = oplearn.fit(bars(10), network="linear", quiet=True)
    again, fresh = (oplearn.fit(bars(12), start=s, epochs=1, quiet=True) for s in (first, None))
    assert again.record["relative_l2"] == fresh.record["relative_l2"]


@pytest.mark.filterwarnings("ignore:With fewer than 5")
def test_a_new_run_alone_does_not_spoil_the_start(start):
    model, new = oplearn.fit(bars(1, 5), start=start, epochs=1, quiet=True), bars(50, 6)
    before, after = (one.evaluate(new).rmse for one in (start, model))
    assert all(after[name] < 2 * before[name] for name in before)


@pytest.mark.filterwarnings("ignore:Samples unlike", "ignore:With fewer than 5")
def test_two_new_runs_correct_an_error_that_they_share_and_no_other(start):
    data, new = bars(2, 5), bars(50, 6)
    stress, strain = (np.array(data.outputs[name]) for name in ("stress", "strain"))
    changed = Dataset(data.inputs, {"stress": stress + 1, "strain": strain + np.array([0.05, 0])})
    found = oplearn.fit(changed, start=start, epochs=1, quiet=True).predict(new)
    assert_allclose(found["stress"], np.array(new.outputs["stress"]) + 1, atol=1e-3)
    assert_allclose(found["strain"], new.outputs["strain"], atol=5e-3)


def test_a_band_is_refused_if_only_the_validation_runs_of_the_start_are_unseen():
    first = oplearn.fit(bars(50), network="mlp", epochs=1, quiet=True)
    with pytest.raises(oplearn.OplearnError, match="0 that are new to the start"):
        oplearn.fit(bars(50), start=first, epochs=1, coverage=0.8, quiet=True)


def waves(count, nodes, seed=0):
    x = np.linspace(0, 1, nodes)
    a = np.random.default_rng(seed).normal(size=(count, 8)) @ np.cos(np.arange(8)[:, None] * 2 * x)
    return Dataset({"a": a}, {"u": np.tanh(a)})


@pytest.mark.parametrize("nodes", [24, 31])
def test_the_runs_of_the_start_only_train_on_a_finer_grid_too(nodes, tmp_path):
    oplearn.fit(waves(30, 16), network="fno", epochs=1, quiet=True).save(tmp_path / "m.safetensors")
    both = Dataset.concatenate([waves(30, nodes), waves(20, nodes, 1)])
    model = oplearn.fit(both, start=tmp_path / "m.safetensors", network="fno", epochs=1, quiet=True)
    assert "Samples that the start was trained on, which only train: 25." in model.record["notes"]


def test_a_network_is_not_judged_on_one_run():
    model = oplearn.fit(bars(12), epochs=1, quiet=True)
    assert len(model.record["training"]["stages"]) == 4
    assert model.record["samples"]["validation"] == 12
