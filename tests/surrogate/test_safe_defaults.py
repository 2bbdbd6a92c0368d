"""Stated differences are refused, a useless model says so, and an optimiser sees the slope."""

import numpy as np
import pytest
from scipy.optimize import minimize

import oplearn
from oplearn import Dataset, Grid, OplearnError, OplearnWarning, Surrogate

SHAPE = (6, 10)


@pytest.fixture(scope="module")
def model(toy, quick_fit):
    return quick_fit(toy(32, SHAPE, domain=Grid((2, 3)), units={"a": "°C"}), network="linear")


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        (SHAPE, {"units": {"a": "°F"}}, "is in °F"),
        (SHAPE, {"domain": Grid((1, 1))}, "knows only the domain"),
        (SHAPE, {"domain": Grid((2, 3), origin=(0, 1))}, "knows only the domain"),
        (SHAPE[::-1], {}, "counts are exchanged"),
    ],
)
def test_a_stated_difference_is_refused(shape, options, message, model, toy):
    for use in (model.predict, model.evaluate, lambda data: oplearn.calibrate(model, data)):
        with pytest.raises(OplearnError, match=message):
            use(toy(12, shape, 1, **options))


@pytest.mark.parametrize("options", [{"units": {"u": "°F"}}, {"domain": Grid(3)}])
def test_predict_compares_what_is_stated_of_an_output(options, quick_fit):
    a, usual = np.linspace(1, 2, 20), {"units": {"u": "°C"}, "domain": Grid(2)}
    fields = {"a": a}, {"u": np.outer(a, np.arange(6))}
    model = quick_fit(Dataset(*fields, **usual), network="linear")
    with pytest.raises(OplearnError, match="Field 'u'"):
        model.predict(Dataset(*fields, **usual | options))


def test_another_time_step_is_refused_until_it_is_restated(heat, quick_fit):
    model = quick_fit(Dataset.trajectories({"u": heat()}, time_step=0.05), network="linear")
    other = Dataset.trajectories({"u": heat(2, seed=1)}, time_step=50)
    with pytest.raises(OplearnError, match=r"steps by 0\.05"):
        oplearn.rollout(model, other, 2)
    found = oplearn.rollout(model, other, 2, time_step=0.05)["u"]
    np.testing.assert_allclose(found, heat(2, seed=1)[:, 1:3], atol=0.01)


@pytest.mark.parametrize("inputs", [None, ["a"], ["a", "nu"]])
def test_a_parameter_that_never_varied_is_compared(inputs, toy, quick_fit, tmp_path):
    data = toy(12)
    for folder, nu in {"runs": 0.01, "new": 1.0}.items():
        (tmp_path / folder).mkdir()
        for row, (a, u) in enumerate(zip(data.inputs["a"], data.outputs["u"], strict=True)):
            np.savez(tmp_path / folder / f"run{row}.npz", a=a, nu=nu, u=u)
    chosen = {"inputs": inputs, "outputs": ["u"]} if inputs else {}
    model = quick_fit(oplearn.load(tmp_path / "runs", **chosen), network="linear")
    with pytest.raises(OplearnError, match="nu"):
        model.predict(oplearn.load(tmp_path / "new", **chosen))


@pytest.mark.usefixtures("undrawn")
def test_a_useless_model_says_so_wherever_it_goes(toy, run, tmp_path):
    data = toy(80)
    np.savez(tmp_path / "d.npz", a=data.inputs["a"], u=data.outputs["u"][::-1])
    assert run("fit", "d.npz", "--network", "linear", "--out", "m")[0] == 1
    model = Surrogate.load(tmp_path / "m")
    with pytest.warns(OplearnWarning, match="should not be used"):
        model.predict(data[:1])
    with pytest.raises(OplearnError, match="should not be used"):
        model.predict(data[:1], strict=True)
    assert run("predict", "m", "d.npz", "--out", "p.npz")[0] not in (0, None)
    assert not (tmp_path / "p.npz").exists()
    assert not run("predict", "m", "d.npz", "--out", "p.npz", "--force")[0]


def test_scipy_finds_the_parameter_behind_a_prediction(quick_fit):
    a = np.linspace(1, 2, 20)
    model = quick_fit(Dataset({"a": a}, {"u": 300 + np.outer(a, np.arange(6))}), network="linear")
    best = minimize(
        lambda a: (model.predict({"a": a})["u"][0, -1] - 308) ** 2, [1.2], bounds=[(1, 2)]
    )
    assert best.x[0] == pytest.approx(1.6, abs=1e-3)
