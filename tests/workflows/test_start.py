"""`fit(data, start=model)`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oplearn
from oplearn import Dataset, OplearnError, OplearnWarning, Surrogate

pytestmark = pytest.mark.usefixtures("undrawn")


def waves(count, nodes=17, seed=0):
    x = np.linspace(0, 1, nodes)
    a = np.random.default_rng(seed).normal(size=(count, 3)) @ np.cos(np.arange(3)[:, None] * 3 * x)
    return Dataset({"a": a}, {"u": np.abs(a)})


def test_more_time_goes_on_from_the_weights_and_validates_on_the_same_runs(quick_fit):
    first = quick_fit(waves(40), 6, coverage=0.8)
    again = oplearn.fit(waves(40), start=first, network="fno", epochs=6, seed=1, quiet=True)
    before, after = (model.record["training"] for model in (first, again))
    scores = [[entry["score"] for entry in log["history"]] for log in (before, after)]
    assert scores[1][0] == pytest.approx(scores[0][before["best"]], rel=1e-3)
    assert min(scores[1]) < scores[1][0]
    assert (first.promise is not None, again.promise) == (True, None)
    assert again.network is not first.network


def test_the_runs_of_the_start_only_train_and_stay_known(quick_fit):
    first, both = quick_fit(waves(30)), Dataset.concatenate([waves(30), waves(30, seed=1)])
    model = oplearn.fit(both, start=first, network="fno", epochs=1, test=waves(40), quiet=True)
    assert model.record["samples"] == {"training": 54, "validation": 6, "test": 10, "skipped": 0}
    spared, trained = model._engine.summary.spared, first._engine.summary
    assert not np.isin(spared, np.setdiff1d(trained.keys, trained.spared)).any()
    later = oplearn.fit(waves(10, seed=2), start=first, network="fno", epochs=1, quiet=True)
    with pytest.raises(OplearnError, match="trained or validated on 30"):
        oplearn.calibrate(later, waves(30))


def test_a_network_goes_on_to_a_finer_grid(quick_fit, tmp_path):
    quick_fit(waves(60), 12, out=tmp_path)
    fine, new = waves(6, 33, 1), waves(20, 33, 2)
    model = oplearn.fit(fine, start=tmp_path, epochs=3, quiet=True)
    alone = quick_fit(fine, 12)
    assert model.evaluate(new).relative_l2["u"] < 0.6 * alone.evaluate(new).relative_l2["u"]


def forrester(count, nodes, seed, cheap=False):
    """The cheap solver is half the costly one, with a linear error (Forrester et al. 2007)."""
    p, x = np.random.default_rng(seed).uniform(0, 1, (count, 1)), np.linspace(0, 1, nodes)
    u = (6 * p - 2) ** 2 * np.sin(24 * p - 4) * (1 + x)
    return Dataset({"p": p[:, 0]}, {"u": u / 2 + 10 * p - 5 if cheap else u})


def test_cheap_runs_on_a_coarse_grid_are_a_first_guess_for_a_closed_form(tmp_path):
    cheap = oplearn.fit(forrester(80, 5, 0, cheap=True), network="gp", quiet=True)
    costly, new = forrester(8, 9, 1), forrester(30, 9, 2)
    oplearn.fit(costly, start=cheap, epochs=1, quiet=True).save(tmp_path / "m.safetensors")
    model = Surrogate.load(tmp_path / "m.safetensors")
    assert next(iter(model.record["chosen"]["u"])).startswith("the start and")
    assert model.evaluate(new).r2["u"] > 0.99
    assert oplearn.fit(costly, network="gp", quiet=True).evaluate(new).r2["u"] < 0.9


def test_costly_runs_at_the_cheap_designs_train_without_a_claim_on_new_ones():
    cheap = oplearn.fit(forrester(80, 5, 0, cheap=True), network="gp", quiet=True)
    trained = ~np.isin(np.arange(80), np.random.default_rng(0).permutation(80)[:8])
    with pytest.warns(OplearnWarning, match="new to the start.*say nothing of new ones"):
        model = oplearn.fit(forrester(80, 5, 0)[trained][:8], start=cheap, epochs=1, quiet=True)
    assert model.evaluate(forrester(30, 5, 2)).r2["u"] > 0.99


def test_a_stepper_keeps_its_scales(quick_fit, heat):
    first = quick_fit(Dataset.trajectories({"u": heat(6, 8)}), 3)
    more = Dataset.trajectories({"u": 3 * heat(12, 8)[6:]})
    again = oplearn.fit(more, start=first, network="fno", epochs=1, learning_rate=1e-12, quiet=True)
    given = {"u": heat(2, 1)}
    assert_allclose(*(oplearn.rollout(m, given, 3)["u"] for m in (first, again)), atol=1e-5)


@pytest.mark.filterwarnings("ignore:With fewer than 5")
def test_a_model_of_the_release_goes_on_from_the_command(pytestconfig, run, tmp_path):
    path = pytestconfig.rootpath / "tests/stored/model-fno-r1.safetensors"
    first, stored = Surrogate.load(path), np.load(path.with_suffix(".npz"))
    inputs = {"k": stored["k"][:, ::2, ::2], "rate": stored["rate"]}  # on the grid of training
    outputs = dict(first.predict(inputs))
    np.savez(tmp_path / "more.npz", **inputs, **outputs)
    options = "--epochs", 1, "--learning-rate", 1e-12, "--out", "on"
    assert not run("fit", "more.npz", "--start", path, *options)[0]
    for name, values in Surrogate.load(tmp_path / "on").predict(inputs).items():
        assert_allclose(values, outputs[name], atol=1e-5)


def test_what_does_not_suit_the_start_is_refused(quick_fit, tmp_path):
    data = waves(20)
    first, a = quick_fit(data, 1), data.inputs["a"]
    for other, options, message in [
        (Dataset({"b": a}, {"u": a}), {}, "do not suit the start"),
        (Dataset({"a": a}, {"u": a, "v": a}), {}, "does not give v"),
        (data, {"recipe": {"width": 4}}, "keeps its own sizes"),
        (data, {"network": "mlp"}, "no network 'mlp'"),
        (waves(20, 5), {}, "too coarse"),
    ]:
        with pytest.raises(OplearnError, match=message):
            oplearn.fit(other, start=first, epochs=1, quiet=True, **options)
    oplearn.fit(data, start=first, network="fno", epochs=1, quiet=True, out=tmp_path)
    with pytest.raises(OplearnError, match="the data differ"):
        oplearn.fit(data, network="fno", epochs=1, quiet=True, out=tmp_path, resume=True)
