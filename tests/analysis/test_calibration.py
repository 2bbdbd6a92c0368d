import json

import numpy as np
import pytest
from hypothesis import given, strategies

import oplearn
from oplearn import Dataset, Grid, OplearnError, OplearnWarning, Points, Surrogate, calibrate
from oplearn.analysis.calibration import conformal_factor, samples_needed

pytestmark = pytest.mark.filterwarnings("ignore:Samples unlike")


def noisy(count, seed, nodes=24):
    """u = a + noise, which no model can learn. It is thirty times as large on the right."""
    random, x = np.random.default_rng(seed), np.linspace(0, 1, nodes)
    a = random.normal(size=(count, 2)) @ [np.ones(nodes), x]
    return Dataset({"a": a}, {"u": a + 0.001 * 30**x * random.normal(size=a.shape)})


@pytest.fixture(scope="module")
def model():
    return oplearn.fit(noisy(200, 0), network="linear", quiet=True)


def inside(model, data):
    lower, upper = model.interval(data.inputs)["u"]
    return (lower <= data.outputs["u"]) & (data.outputs["u"] <= upper)


@pytest.mark.parametrize(("count", "pointwise"), [(9, False), (60, False), (60, True)])
def test_coverage_over_many_calibrations(model, count, pointwise):
    test, held = noisy(200, 1), []
    for draw in range(30):
        found = inside(calibrate(model, noisy(count, 2 + draw), pointwise=pointwise), test)
        held.append(found.mean() if pointwise else found.all(1).mean())
    assert 0.87 <= np.mean(held) <= 0.95


@given(strategies.integers(1, 60), strategies.sampled_from([0.5, 0.8, 0.9, 0.95]))
def test_each_of_n_plus_one_scores_is_held_as_often_as_promised(extra, coverage):
    scores = np.arange(samples_needed(coverage) + extra, dtype=float)[:, None]
    held = np.mean(
        [s <= conformal_factor(np.delete(scores, i, 0), coverage) for i, s in enumerate(scores)]
    )
    assert coverage - 1e-9 <= held < coverage + 1 / len(scores)


def test_the_band_is_narrow_where_the_model_is_good(model):
    unseen, test = noisy(300, 2), noisy(50, 1)
    lower, upper = calibrate(model, unseen).interval(test)["u"]
    constant = 2 * np.quantile(np.abs(model.predict(unseen)["u"] - unseen.outputs["u"]).max(1), 0.9)
    assert (upper - lower).mean() < 0.6 * constant
    assert (upper - lower)[:, 0].mean() < 0.15 * (upper - lower)[:, -1].mean()


def test_the_file_keeps_the_band_and_its_promise(model, tmp_path):
    test, banded = noisy(40, 1), calibrate(model, noisy(30, 2), coverage=0.8, pointwise=True)
    banded.save(tmp_path / "m.safetensors")
    loaded = Surrogate.load(tmp_path / "m.safetensors")
    assert np.array_equal(loaded.interval(test)["u"], banded.interval(test)["u"])
    assert "80% of the points" in loaded.promise
    assert loaded.evaluate(test).coverage["u"] == pytest.approx(inside(loaded, test).mean())
    assert (model.promise, "band" in model.record) == (None, False)


def test_what_would_void_the_promise(model):
    with pytest.raises(OplearnError, match="at least 99 unseen samples, and there are 98"):
        calibrate(model, noisy(98, 1), coverage=0.99)
    with pytest.raises(OplearnError, match="between 0 and 1"):
        calibrate(model, noisy(98, 1), coverage=90)
    with pytest.raises(OplearnError, match="no error bars"):
        model.interval(noisy(1, 1))
    with pytest.raises(OplearnError, match="trained or validated on 200"):
        calibrate(model, noisy(200, 0))
    banded = calibrate(model, noisy(30, 1))
    with pytest.raises(OplearnError, match="calibrated on 24, not on 47"):
        banded.interval(noisy(2, 1, 47))
    assert banded.evaluate(noisy(2, 1, 47)).coverage == {}


def test_rollouts_points_and_scalars(heat, discs, quick_fit):
    def steps(count, seed):
        u = heat(count, 4, seed=seed) + 0.01 * np.random.default_rng(seed).normal(
            size=(count, 4, 16)
        )
        return Dataset.trajectories({"u": u}, domain=Grid(boundary="periodic"))

    def meshes(count, seed):
        m = discs(count, 12, seed)
        outputs = {"u": m["u"], "peak": [u.max() for u in m["u"]]}
        return Dataset({"f": m["f"]}, outputs, domain=Points(m["points"], cells=m["cells"]))

    for make, network in {steps: "linear", meshes: None}.items():
        model, test = calibrate(quick_fit(make(20, 0), 1, network), make(150, 1)), make(100, 2)
        for name, ends in model.interval(test).items():
            truth = test.outputs[name][:, 1:] if make is steps else test.outputs[name]
            held = np.mean(
                [np.all((a <= u) & (u <= b)) for a, b, u in zip(*ends, truth, strict=True)]
            )
            assert held == pytest.approx(model.evaluate(test).coverage[name], abs=0.011)
            assert 0.78 <= held < 1


@pytest.mark.usefixtures("undrawn")
def test_the_commands(run):
    for name, count in {"train": 100, "unseen": 19, "new": 30}.items():
        oplearn.save(noisy(count, count), f"{name}.npz")
    assert (
        "whole field in 90%" in run("fit", "train.npz", "--network", "linear", "--coverage", 0.9)[1]
    )
    counts = Surrogate.load("results/train").record["samples"]
    assert counts == {"training": 100, "validation": 100, "skipped": 0}
    assert "297 in all" in run("fit", "train.npz", "--network", "mlp", "--coverage", 0.99)[0]

    assert (
        "95%"
        in run(
            "calibrate", "results/train", "unseen.npz", "--coverage", 0.95, "--out", "m.safetensors"
        )[1]
    )
    assert run("predict", "m.safetensors", "new.npz", "--out", "band.npz")[0] == 0
    band, u = np.load("band.npz"), np.load("new.npz")["u"]
    held = ((band["u_lower"] <= u) & (u <= band["u_upper"])).all(1).mean()
    assert (
        json.loads(run("evaluate", "m.safetensors", "new.npz", "--json")[1])["coverage"]["u"]
        == held
    )


def test_copies_and_strange_samples_are_noticed(model):
    data = noisy(20, 1)
    with pytest.warns(OplearnWarning, match="20 are copies of others"):
        band = calibrate(model, data[list(range(10)) * 3]).record["band"]
    assert (band["samples"], band["left_out"]) == (10, 20)
    with pytest.warns(OplearnWarning, match="out of distribution.: 20 of 20"):
        calibrate(model, Dataset({"a": 1000 * data.inputs["a"]}, data.outputs))


def test_an_interval_at_positions_is_that_of_the_nodes_there(toy, quick_fit):
    model = oplearn.calibrate(quick_fit(toy(40, (9,)), 3), toy(20, (9,), seed=1))
    inputs = toy(3, (9,), seed=2).inputs
    whole, at = (np.array(model.interval(inputs, at=at)["u"]) for at in (None, [1, 0.25, 0.3]))
    np.testing.assert_allclose(at[..., :2], whole[..., [8, 2]], atol=1e-9)
    assert (at[0] < at[1]).all()
