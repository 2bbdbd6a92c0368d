"""Predictions and bands keep to the axes and times that they were made for."""

import numpy as np
import pytest

import oplearn
from oplearn import Dataset, Grid, OplearnError
from oplearn.data.dataset import times_of

X = np.linspace(0, 1, 8)
TIMES = np.linspace(0, 1, 6) ** 2


def plates(order="n x y", count=20):
    k = np.random.default_rng(0).uniform(1, 2, (count, 1, 1)) * (1 + X[:, None] + 3 * X**2)
    k = k if order == "n x y" else k.swapaxes(1, 2)
    return Dataset({"k": k}, {"u": 2 * k}, axes=order, domain=Grid((30, 50)))


def histories(seed, times=TIMES, count=24):
    rate = np.random.default_rng(seed).uniform(1, 2, count)
    values = rate[:, None, None] * (1 + times[:, None]) * (1 + X) + 0.01 * rate[:, None, None] ** 2
    return Dataset({"rate": rate}, {"T": values}, axes={"T": "n t x"}, times=times)


@pytest.mark.parametrize("with_truth", [True, False])
def test_a_saved_prediction_takes_the_order_of_its_data_set(with_truth, tmp_path):
    model, turned = oplearn.fit(plates(), network="linear"), plates("n y x")[:3]
    data = turned if with_truth else Dataset(turned.inputs, axes="n y x", domain=Grid((30, 50)))
    found = model.predict(data)
    np.testing.assert_allclose(found["u"], plates().outputs["u"][:3], rtol=1e-3)
    oplearn.save(data, tmp_path / "p.h5", outputs=found)
    saved = oplearn.load(tmp_path / "p.h5")
    assert saved.fields["u"] == turned.fields["u"]
    np.testing.assert_allclose(saved.outputs["u"][:], turned.outputs["u"], rtol=1e-3)
    found["u"] = found["u"] + 1
    with pytest.raises(OplearnError, match="plain dict"):
        oplearn.save(data, tmp_path / "p.h5", outputs=found)


def test_a_saved_prediction_has_its_own_times(tmp_path):
    model, data = oplearn.fit(histories(0), network="linear"), histories(0)[:2]
    oplearn.save(data, tmp_path / "p.h5", outputs=model.predict(data, times=X[:6]))
    saved = oplearn.load(tmp_path / "p.h5")
    np.testing.assert_allclose(times_of(saved)["T"][0], X[:6])


@pytest.mark.filterwarnings("ignore::oplearn.OplearnWarning")
def test_no_band_is_given_at_other_times(tmp_path, run):
    early = TIMES / 2
    model = oplearn.calibrate(oplearn.fit(histories(0), network="linear"), histories(1, early))
    model.save(tmp_path / "m.safetensors")
    model = oplearn.Surrogate.load(tmp_path / "m.safetensors")
    assert model.interval({"rate": 1.5}, times=early)["T"][0].shape == (1, 6, 8)
    for inputs in ({"rate": 1.5}, histories(2)):
        with pytest.raises(OplearnError, match="other times"):
            model.interval(inputs)
    for times, banded in ((early, True), (TIMES, False)):
        assert bool(model.evaluate(histories(2, times)).coverage) == banded
        oplearn.save(histories(2, times), tmp_path / "new.h5")
        paths = [str(tmp_path / name) for name in ("m.safetensors", "new.h5", "out.npz")]
        run("predict", *paths[:2], "--out", paths[2])
        with np.load(paths[2]) as file:
            assert ("T_lower" in file) == banded


@pytest.mark.filterwarnings("ignore::oplearn.OplearnWarning")
def test_a_moving_obstacle_may_have_only_scalar_outputs():
    lengths = np.random.default_rng(0).integers(1, 30, 80)
    speed = np.where(np.arange(32) < lengths[:, None], np.nan, 1.0)
    model = oplearn.fit(Dataset({"speed": speed}, {"drag": 2.0 * lengths}), network="linear")
    assert np.corrcoef(model.predict({"speed": speed})["drag"], lengths)[0, 1] > 0.95


def test_nan_in_a_few_inputs_are_still_failed_runs():
    speed = np.random.default_rng(0).uniform(1, 2, (30, 8))
    drag = speed.sum(1)
    speed[:, 0] = speed[4, 3] = np.nan
    with pytest.raises(OplearnError, match=r"1 of 30.*input of 0 and 1.*skip_bad"):
        oplearn.fit(Dataset({"speed": speed}, {"drag": drag}), network="linear")


@pytest.mark.filterwarnings("ignore::oplearn.OplearnWarning")
def test_a_forcing_keeps_to_its_times(quick_fit, tmp_path):
    power = np.random.default_rng(0).uniform(1, 2, (12, 8))
    u = power.cumsum(1)[..., None] * (1 + X)
    data = Dataset.trajectories({"u": u}, forcing={"power": power}, time_step=0.5)
    model, start = quick_fit(data), {"u": u[:2, :1], "power": power[:2]}
    with pytest.raises(OplearnError, match="times of 'u' too"):
        oplearn.rollout(model, start, 3, times={"power": np.arange(8)})
    found = oplearn.rollout(model, start, 3, times={"power": np.arange(8) / 2})
    np.testing.assert_array_equal(found["u"], oplearn.rollout(model, start, 3)["u"])
    oplearn.save(data[:2], tmp_path / "p.h5", outputs=found)
    np.testing.assert_allclose(times_of(oplearn.load(tmp_path / "p.h5"))["u"][0], [0.5, 1, 1.5])
