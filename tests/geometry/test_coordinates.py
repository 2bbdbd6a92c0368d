"""Uneven, descending, far and curvilinear coordinates, on u = a x + b y in metres."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oplearn
from oplearn import Dataset, Grid, OplearnError, Surrogate

EAST, NORTH = 512_345.25, 5_412_345.5
X, Y = EAST + 10 * np.linspace(0, 1, 12) ** 2, NORTH + np.linspace(6, 0, 7)


def plane(x, y, count=30, seed=0):
    a, b = np.random.default_rng(seed).uniform(1, 2, (2, count, 1, 1))
    return {"a": a.ravel(), "b": b.ravel()}, {"u": a * (x - EAST) + b * (y - NORTH)}


def straight(x=X, y=Y, **options):
    return Dataset(*plane(x[:, None], y, **options), domain=Grid(coordinates={"x": x, "y": y}))


def sector(radius=2.0):
    r, angle = np.linspace(1, radius, 8), np.linspace(0, 1.2, 10)
    return EAST + r[..., None] * np.cos(angle), NORTH + r[..., None] * np.sin(angle)


@pytest.fixture(scope="module")
def model(quick_fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("coordinates") / "m.safetensors"
    quick_fit(straight(), network="linear").save(path)
    return Surrogate.load(path)


def test_at_takes_physical_positions(model):
    offsets = np.array([[0.05, 5.5], [7.3, 0.4]])
    found = model.predict({"a": 1.2, "b": 1.7}, at=offsets + np.array([EAST, NORTH]))["u"]
    assert_allclose(found[0], offsets @ [1.2, 1.7], atol=0.01)


def test_data_in_the_other_direction_are_aligned(model):
    for test in (straight(seed=1), straight(y=Y[::-1], seed=1), straight(x=X[::-1], seed=1)):
        assert model.evaluate(test).max_error["u"] < 0.02


def test_a_prediction_comes_in_the_direction_of_its_data(model, quick_fit):
    test = straight(y=Y[::-1], seed=1)
    assert_allclose(model.predict(test)["u"], test.outputs["u"], atol=0.02)


def test_scores_weigh_by_cell_size(model):
    test = straight(seed=1)
    test.outputs["u"][:, X - EAST < 2.5] += 1  # half of the nodes, on a quarter of the area
    assert model.evaluate(test).rmse["u"] ** 2 == pytest.approx(0.25, abs=0.03)


def test_another_place_is_refused(model):
    with pytest.raises(OplearnError, match="knows only the domain"):
        model.evaluate(straight(x=X + 5))


@pytest.mark.slow
def test_a_descending_input_in_a_band_an_inversion_and_an_export(quick_fit, tmp_path):
    def runs(seed):
        k = straight(seed=seed).outputs["u"]
        return Dataset({"k": k}, {"u": 2 * k}, domain=Grid(coordinates={"x": X, "y": Y}))

    model, k = quick_fit(runs(0), network="linear"), runs(1).inputs["k"][:1]
    assert_allclose(oplearn.calibrate(model, runs(2)).interval({"k": k})["u"][0], 2 * k, atol=0.02)
    at = [[X[3], Y[1]], [X[9], Y[5]]]
    found = oplearn.invert(model, {"u": 2 * k[0, [3, 9], [1, 5]]}, at=at, noise=1e-3)
    assert_allclose(found.estimate["k"], k[0], atol=1.5)  # it is smoothed; mirrored, it is 9 off
    runtime = pytest.importorskip("onnxruntime")
    oplearn.export(model, tmp_path / "m.onnx")
    u = runtime.InferenceSession(tmp_path / "m.onnx").run(["u"], {"k": k})[0]
    assert_allclose(u, 2 * k, atol=0.02)


def test_a_curvilinear_grid_is_kept_in_the_model(quick_fit, tmp_path):
    x, y = sector()
    data = Dataset(*plane(x, y), domain=Grid(coordinates={"x": x, "y": y}))
    quick_fit(data, network="linear").save(tmp_path / "m.safetensors")
    model, offsets = Surrogate.load(tmp_path / "m.safetensors"), np.array([[1.2, 0.6], [0.9, 1.4]])
    at = offsets + np.array([EAST, NORTH])
    assert_allclose(model.predict({"a": 1.2, "b": 1.7}, at=at)["u"][0], offsets @ [1.2, 1.7], 2e-3)
    found = oplearn.invert(model, {"u": offsets @ [1.2, 1.7]}, at=at, noise=1e-3)
    assert found.estimate["a"] == pytest.approx(1.2, abs=0.02)


@pytest.mark.parametrize("network", ["linear", "fno"])
def test_a_curvilinear_grid_may_differ_by_run(network, quick_fit):
    x, y = np.stack([sector(radius) for radius in np.linspace(2, 3, 24)], 1)
    u = (x - EAST) + 2 * (y - NORTH)
    inputs = {"a": np.linspace(2, 3, 24)}
    data = Dataset(inputs, {"u": u}, domain=Grid(coordinates={"x": x, "y": y}))
    model = quick_fit(data, network=network)
    nodes = model.predict(data[5:6])["u"]
    at = [[x[5, 3, 4], y[5, 3, 4]]]
    assert model.predict(data[5:6], at=at)["u"][0, 0] == pytest.approx(nodes[0, 3, 4], rel=1e-4)
    if network == "linear":
        assert_allclose(nodes, u[5:6], atol=0.01)
