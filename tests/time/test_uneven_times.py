"""Uneven times on a grid and on a mesh, with the exact decay u = a s(x) exp(−t)."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import Delaunay

import oplearn
from oplearn import Dataset, Grid, OplearnError, Points, Surrogate
from oplearn.data.lazy import LazyArray

XY = np.r_[[[0, 0], [1, 0], [0, 1], [1, 1]], np.random.default_rng(0).random((16, 2))]
MESH = Points(XY, cells=Delaunay(XY).simplices)
PLACES = {"grid": (None, 1 + np.linspace(0, 1, 20), "n t x"), "mesh": (MESH, 1 + XY[:, 0], "n t p")}
TIMES = np.linspace(0, 1, 13) ** 1.5
A = np.random.default_rng(0).uniform(1, 2, 24)

everywhere = pytest.mark.parametrize(("domain", "shape", "axes"), PLACES.values(), ids=PLACES)


def decay(a, times, shape):
    return np.multiply.outer(a, np.outer(np.exp(-times), shape))


def reloaded(model, folder):
    model.save(folder / "m.safetensors")
    return Surrogate.load(folder / "m.safetensors")


@everywhere
def test_a_stepper_of_uneven_runs_of_different_lengths(domain, shape, axes, quick_fit, tmp_path):
    times = [TIMES[: 9 + run % 5] * (1 + run / 100) for run in range(len(A))]
    u = [decay(a, own, shape) for a, own in zip(A, times, strict=True)]
    data = Dataset.trajectories({"u": u}, times=times, domain=domain)
    model = reloaded(quick_fit(data, network="linear"), tmp_path)
    assert model.evaluate(data).max_error["u"] < 0.01
    start, asked = {"u": decay(A[:2], np.zeros(1), shape)}, np.array([0, 0.13, 0.5, 0.77])
    found = oplearn.rollout(model, start, 3, times=asked)["u"]
    assert_allclose(found, decay(A[:2], asked[1:], shape), atol=0.01)
    steps = model.time_step * np.arange(1, 4)
    assert_allclose(oplearn.rollout(model, start, 3)["u"], decay(A[:2], steps, shape), atol=0.01)


@everywhere
def test_a_forcing_with_its_own_times(domain, shape, axes, quick_fit):
    t, s = np.linspace(0, 1, 11), np.linspace(0, 1, 3)
    power = np.random.default_rng(1).uniform(1, 2, (24, 3))
    at_frames = np.array([np.interp(t, s, own) for own in power])
    heat = np.cumsum(np.c_[A, 0.05 * (at_frames[:, 1:] + at_frames[:, :-1])], 1)
    u, times = heat[..., None] * shape, {"u": t, "power": s}
    data = Dataset.trajectories({"u": u}, forcing={"power": power}, times=times, domain=domain)
    model = quick_fit(data, network="linear")
    assert_allclose(oplearn.rollout(model, data[:2], 10)["u"], u[:2, 1:], atol=0.02)
    start = {"u": u[:2, :1], "power": power[:2]}
    assert_allclose(oplearn.rollout(model, start, 10, times=times)["u"], u[:2, 1:], atol=0.02)


@everywhere
def test_a_history_in_one_pass(domain, shape, axes, quick_fit, tmp_path):
    def runs(a):
        u = decay(a, TIMES, shape)
        return Dataset({"a": a}, {"u": u}, axes={"u": axes}, times=TIMES, domain=domain)

    model, a = reloaded(quick_fit(runs(A), network="linear"), tmp_path), np.array([1.4])
    assert_allclose(model.predict({"a": a})["u"], decay(a, TIMES, shape), atol=5e-3)
    asked = np.array([0.2, 0.55])
    assert_allclose(model.predict({"a": a}, times=asked)["u"], decay(a, asked, shape), atol=5e-3)
    place = [[0.3, 0.5]] if domain else [[0.3]]
    assert_allclose(model.predict({"a": a}, at=place)["u"], decay(a, TIMES, [1.3]), atol=5e-3)
    with pytest.raises(OplearnError, match="is needed from"):
        model.predict({"a": a}, times=[0.5, 1.5])
    lower, upper = oplearn.calibrate(model, runs(np.linspace(1.1, 1.9, 20))).interval({"a": a})["u"]
    assert (lower <= decay(a, TIMES, shape)).all()
    assert (upper >= decay(a, TIMES, shape)).all()
    found = oplearn.invert(model, {"u": decay(1.4, TIMES, [1.3])}, at=place, noise=1e-3)
    assert found.estimate["a"] == pytest.approx(1.4, abs=0.01)
    assert_allclose(found.readings["u"], decay(1.4, TIMES, [1.3]), atol=0.01)


def test_histories_that_end_at_different_times(quick_fit):
    times = [TIMES[: 10 + run % 4] for run in range(len(A))]
    u = [decay(a, own, PLACES["mesh"][1]) for a, own in zip(A, times, strict=True)]
    data = Dataset({"a": A}, {"u": u}, axes={"u": "n t p"}, times=times, domain=MESH)
    found = quick_fit(data, network="linear").predict(data[:4])["u"]
    for ours, exact in zip(found, u, strict=False):
        assert_allclose(ours, exact, atol=0.02)


def test_a_periodic_domain_does_not_make_time_periodic(quick_fit):
    u = decay(A, TIMES, np.cos(2 * np.pi * np.arange(8) / 8))
    data = Dataset({"a": A}, {"u": u}, axes={"u": "n t x"}, domain=Grid(boundary="periodic"))
    assert [axis.boundary for axis in data.fields["u"].axes] == ["periodic", "free"]


@pytest.mark.parametrize("times", [np.arange(200.0), np.arange(200.0) ** 1.1])
def test_a_window_is_read_without_its_trajectory(times, quick_fit, monkeypatch):
    u, frames = decay(A[:6], times / 200, np.arange(1, 9)), []

    def read(box):
        frames.append(u[box].shape[1])
        return u[box]

    monkeypatch.setattr("oplearn.fitting.runs.SMALL", 0)
    monkeypatch.setattr("oplearn.fitting.batches.RESIDENT_VALUES", {"cpu": 0})
    data = Dataset.trajectories({"u": LazyArray(u.shape, u.dtype, read)}, times=times)
    quick_fit(data, 1, network="mlp")
    assert len(frames) > 500
    assert np.quantile(frames, 0.9) <= 6


def test_an_input_history_in_too_small_a_unit_of_time_is_refused(quick_fit):
    power, t = np.random.default_rng(0).uniform(1, 2, (24, 4)), np.array([0, 1, 3, 6.0])
    runs = Dataset(
        {"power": power},
        {"heat": power.sum(1)},
        axes={"power": "n t"},
        times=[t + np.array([0, k / 99, 0, 0]) for k in range(24)],
    )
    model = quick_fit(runs, network="linear")
    assert np.isfinite(model.predict({"power": power[:1]}, times={"power": 1.3 * t})["heat"]).all()
    with pytest.raises(oplearn.OplearnError, match="run to 6000"):
        model.predict({"power": power[:1]}, times={"power": 1000 * t})
