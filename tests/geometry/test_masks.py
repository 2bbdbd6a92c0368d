"""Inactive nodes, on an exact map that is linear in two parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oplearn
from oplearn import Dataset, OplearnError, Surrogate

X, Y = np.meshgrid(np.linspace(0, 1, 11), np.linspace(0, 1, 9), indexing="ij")
LAND = X + Y > 1.45


def runs(count=40, seed=0, fill=np.nan):
    a, b = np.random.default_rng(seed).uniform(1, 2, (2, count))
    u = 50 + a[:, None, None] * X + b[:, None, None] * Y
    return {"a": a, "b": b}, {"u": np.where(LAND, fill, u)}


def obstacles(count=24, seed=0):
    random = np.random.default_rng(seed)
    x, y, a = random.uniform(0.2, 0.8, (3, count, 1, 1))
    k = np.where(np.hypot(X - x, Y - y) < 0.2, np.nan, 1 + a * X)
    return Dataset({"k": k}, {"u": 2 * k})


@pytest.fixture(scope="module")
def model(quick_fit):
    return quick_fit(Dataset(*runs()), network="linear")


def test_a_fixed_mask_is_kept_by_the_model_and_its_file(model, tmp_path):
    inputs, outputs = runs(5, 1)
    model.save(tmp_path / "m.safetensors")
    for one in (model, Surrogate.load(tmp_path / "m.safetensors")):
        assert_allclose(one.predict(inputs)["u"], outputs["u"], atol=5e-3)


def test_scores_are_sums_over_the_active_nodes(model):
    inputs, outputs = runs(6, 1)
    truth = outputs["u"] + np.random.default_rng(0).normal(size=outputs["u"].shape)
    scores = model.evaluate(Dataset(inputs, {"u": truth}))
    ours, theirs = model.predict(inputs)["u"][:, ~LAND], truth[:, ~LAND]
    error = ours - theirs
    expected = {
        "relative_l2": np.mean(np.linalg.norm(error, axis=1) / np.linalg.norm(theirs, axis=1)),
        "rmse": np.mean(error**2) ** 0.5,
        "max_error": abs(error).max(),
        "peak_error": abs(ours.max(1) - theirs.max(1)).mean(),
        "r2": 1 - (error**2).sum() / ((theirs - theirs.mean(0)) ** 2).sum(),
    }
    for name, value in expected.items():
        assert getattr(scores, name)["u"] == pytest.approx(value, rel=1e-3, abs=1e-4), name


def test_positions_within_the_mask_are_nan(model):
    found = model.predict({"a": 1.5, "b": 1.2}, at=[[0.23, 0.31], [0.98, 0.97]])["u"]
    assert_allclose(found, [[50 + 1.5 * 0.23 + 1.2 * 0.31, np.nan]], atol=5e-3)


def test_a_band_and_an_inversion_beside_a_mask(model):
    inputs, outputs = runs(30, 2)
    noisy = outputs["u"] + np.random.default_rng(0).normal(0, 0.01, outputs["u"].shape)
    banded = oplearn.calibrate(model, Dataset(inputs, {"u": noisy}))
    lower, upper = banded.interval(runs(2, 3)[0])["u"]
    assert_array_equal(np.isnan(lower[0]), LAND)
    assert 0.02 < np.nanmean(upper - lower) < 0.3
    at = np.array([[0.1, 0.8], [0.9, 0.1], [0.5, 0.5]])
    found = oplearn.invert(model, {"u": 50 + at @ [1.3, 1.8]}, at=at, noise=1e-3)
    assert_allclose([found.estimate["a"], found.estimate["b"]], [1.3, 1.8], atol=0.02)


@pytest.mark.slow
def test_an_export_keeps_the_mask(model, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    inputs, outputs = runs(3, 1)
    oplearn.export(model, tmp_path / "m.onnx")
    found = runtime.InferenceSession(tmp_path / "m.onnx").run(["u"], inputs)[0]
    assert_allclose(found, outputs["u"], atol=5e-3)


@pytest.mark.parametrize("fill", [-9999.0, 1e20])
def test_a_fill_value_is_named_or_refused(fill, quick_fit):
    with pytest.raises(OplearnError, match="missing="):
        quick_fit(Dataset(*runs(fill=fill)), network="linear")
    model = quick_fit(Dataset(*runs(fill=fill), missing=fill), network="linear")
    assert_allclose(model.predict(runs(2, 1)[0])["u"], runs(2, 1)[1]["u"], atol=5e-3)
    assert model.evaluate(Dataset(*runs(4, 1, fill))).rmse["u"] < 5e-3


def test_a_masked_array_needs_no_option(quick_fit):
    inputs, outputs = runs(fill=-1.0)
    data = Dataset(inputs, {"u": np.ma.masked_equal(outputs["u"], -1)})
    assert_array_equal(np.isnan(quick_fit(data, network="linear").predict(inputs)["u"][0]), LAND)


def test_any_other_nan_is_a_failed_run(model, quick_fit):
    inputs, outputs = runs()
    outputs["u"][7, 1, 1] = np.nan
    with pytest.raises(OplearnError, match="sample 7"):
        quick_fit(Dataset(inputs, outputs), network="linear")
    assert model.evaluate(Dataset(inputs, outputs), skip_bad=True).skipped == 1


@pytest.mark.parametrize("network", ["linear", "fno"])
def test_a_moving_obstacle_follows_its_input(network, quick_fit):
    model, test = quick_fit(obstacles(), network=network), obstacles(24)[::5]
    assert_array_equal(np.isnan(model.predict(test)["u"]), np.isnan(test.inputs["k"]))
    error = model.predict(test)["u"] - test.outputs["u"]
    assert model.evaluate(test).max_error["u"] == pytest.approx(np.nanmax(abs(error)), rel=1e-3)


def test_a_rollout_keeps_the_mask(quick_fit):
    u = (runs()[1]["u"][:, None] - 50) * 0.9 ** np.arange(5)[:, None, None]
    model = quick_fit(Dataset.trajectories({"u": u}), network="linear")
    assert_allclose(oplearn.rollout(model, {"u": u[:2, :1]}, 4)["u"], u[:2, 1:], atol=0.02)


def test_a_step_keeps_the_integral_over_the_active_cells(quick_fit):
    x = np.linspace(0, 1, 11) ** 2
    areas = np.outer(*(np.trapezoid(np.eye(len(line)), line) for line in (x, Y[0]))) * ~LAND

    def mean(u):
        return np.nansum(u * areas, (-2, -1), keepdims=True) / areas.sum()

    start = runs(12)[1]["u"][:, None]
    u = mean(start) + (start - mean(start)) * 0.7 ** np.arange(4)[:, None, None]
    data = Dataset.trajectories({"u": u}, domain=oplearn.Grid(coordinates={"x": x}))
    model = quick_fit(data, network="fno", recipe={"conserve": True})
    found = oplearn.rollout(model, data[:2], 3)["u"]
    assert_allclose(mean(found), mean(u[:2, 1:]), atol=1e-4)
