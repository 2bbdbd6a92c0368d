import json
import re
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image

import oplearn
from oplearn import Dataset, Grid, OplearnError, OplearnWarning, rollout
from oplearn.data.dataset import times_of
from oplearn.fitting.batches import Batches
from oplearn.fitting.stepping import Stepping

RING = Grid(boundary="periodic")


def fit_linear(states, recipe=None, **options):
    data = Dataset.trajectories(states, **{"domain": RING} | options)
    return oplearn.fit(data, network="linear", recipe=recipe, quiet=True)


def errors(found, truth, axes):
    return np.linalg.norm(found - truth, axis=axes) / np.linalg.norm(truth, axis=axes)


@pytest.fixture(scope="module")
def model(heat, quick_fit):
    data = Dataset.trajectories({"u": heat(60)}, domain=RING, time_step=0.05)
    return quick_fit(data, 6, recipe={"conserve": True, "noise": 0.001, "unroll": 2})


def test_a_linear_step_is_learned_exactly_and_holds_far_beyond_training(heat):
    u = heat(3, 31, seed=1)
    found = rollout(fit_linear({"u": heat()}), {"u": u[:, :1]}, steps=30)["u"]
    assert_allclose(found, u[:, 1:], atol=1e-3)


def test_scores_are_those_of_a_rollout_and_count_no_given_frame(model, heat):
    u = heat(7, 12, seed=1)
    found, scores = (
        rollout(model, {"u": u[:, :1]}, 11)["u"],
        model.evaluate(Dataset.trajectories({"u": u})),
    )
    assert_allclose(scores.per_sample["u"], errors(found, u[:, 1:], (1, 2)))
    assert_allclose(scores.by_step["u"], errors(found, u[:, 1:], 2).mean(0))
    assert_allclose(scores.persistence_by_step["u"], errors(u[:, :1], u[:, 1:], 2).mean(0))
    assert scores.relative_l2["u"] < 0.1 * model.record["baselines"]["persistence"]["u"]


def test_a_rollout_goes_on_from_its_own_frames_and_keeps_the_mean(model, heat):
    u = heat(3, seed=1)
    whole = rollout(model, Dataset.trajectories({"u": u}), 6)["u"]
    assert_allclose(rollout(model, {"u": whole[:, :2]}, 4)["u"], whole[:, 2:], atol=1e-5)
    assert_allclose(whole.mean(2), u[:, :6].mean(2), atol=1e-5)


def test_the_mean_is_conserved_by_default_only_if_the_data_conserve_it(heat):
    for gain, conserved in {0: True, 0.001: False}.items():
        model = fit_linear({"u": heat() + gain * np.arange(9)[:, None]})
        assert model.record["settings"]["recipe"]["conserve"] is conserved


def test_it_steps_on_a_finer_grid(model, heat):
    u = heat(3, nodes=48, seed=1)
    assert errors(rollout(model, {"u": u[:, :1]}, 8)["u"], u[:, 1:], (1, 2)).max() < 0.15


def test_a_forcing_meets_the_step_that_it_belongs_to():
    def make(count, seed):
        random = np.random.default_rng(seed)
        f, gain = random.normal(size=(count, 8)), random.uniform(-1, 1, count)
        u = [random.normal(size=count)]
        for k in range(7):
            u.append(0.9 * u[-1] + f[:, k] - 2 * f[:, k + 1] + gain)
        return np.transpose(u), f, gain

    u, f, gain = make(60, 0)
    model = fit_linear({"u": u}, forcing={"f": f}, inputs={"gain": gain}, domain=None)
    u, f, gain = make(3, 1)
    assert_allclose(
        rollout(model, {"u": u[:, :3], "f": f, "gain": gain}, 5)["u"], u[:, 3:], atol=1e-3
    )
    with pytest.raises(OplearnError, match="has 8 frames. It needs 9"):
        rollout(model, {"u": u[:, :3], "f": f, "gain": gain}, 6)


def string(count, seed):
    """A vibrating string, of which only the displacement is seen."""
    random, k = np.random.default_rng(seed), np.arange(1, 3)
    phases = random.uniform(0, 2 * np.pi, (count, 1, 2)) + 0.5 * np.outer(np.arange(8), k)
    return (
        random.uniform(0.5, 1, (count, 1, 2))
        * np.cos(phases)
        @ np.sin(np.outer(k, np.arange(8) * np.pi / 4))
    )


def test_two_frames_reveal_a_hidden_velocity():
    u, model = string(3, 1), fit_linear({"u": string(40, 0)}, {"history": 2})
    assert_allclose(rollout(model, {"u": u[:, :2]}, 6)["u"], u[:, 2:], atol=1e-3)
    with pytest.raises(OplearnError, match="start from 2 frames, and is given 1"):
        rollout(model, {"u": u[:, :1]}, 6)


def test_memory_beats_a_stepper_with_none(quick_fit):
    data, u = Dataset.trajectories({"u": string(160, 0)}, domain=RING), string(20, 1)

    def error(network, **recipe):
        model = quick_fit(data, 6, network, recipe | {"depth": 1, "batch_size": 24})
        return errors(rollout(model, {"u": u[:, :3]}, 5)["u"], u[:, 3:], (1, 2)).mean()

    assert error("rno", history=3, unroll=3) < 0.4 * error("fno")


def test_a_blow_up_is_told_with_its_step():
    u = np.random.default_rng(0).uniform(-1, 1, (40, 1)) * 2.0 ** np.arange(4)
    model = fit_linear({"u": u}, domain=None)
    # The limit is 20 times the largest training value, which is almost 8: between 2⁷ and 2⁸.
    with pytest.warns(OplearnWarning, match="leaves the range of the states .* at step 4"):
        assert rollout(model, {"u": [[1.0]]}, 7)["u"][0, -1] == pytest.approx(128, rel=1e-3)
    with pytest.raises(OplearnError, match="sample 1 blows up at step 8"):
        rollout(model, {"u": [[0.1], [1.0]]}, 200)
    with pytest.warns(OplearnWarning, match="blows up at step 8"):
        assert (
            model.evaluate(Dataset.trajectories({"u": np.ones((1, 12))})).relative_l2["u"] == np.inf
        )


@pytest.mark.parametrize("resident", [2**24, 0])
def test_an_epoch_holds_each_window_once(monkeypatch, resident):
    monkeypatch.setitem(oplearn.fitting.batches.RESIDENT_VALUES, "cpu", resident)
    u = (10 * np.arange(6)[:, None] + np.arange(5))[..., None] * np.ones(8)
    engine = fit_linear({"u": u})._engine
    data = Dataset.trajectories({"u": u}, domain=RING)
    batches = Batches(data, engine, 4, 0, stepping=Stepping(history=1, unroll=2))
    drawn = torch.cat([batches(step).batch["u"] for step in range(batches.per_epoch)])
    windows = engine.scalings["u"].decode(drawn)[:, 0, :, 0].round().tolist()
    assert sorted(windows) == [
        [10 * n + t + k for k in range(3)] for n in range(6) for t in range(3)
    ]


def test_refusals(model, heat, toy, quick_fit):
    u = heat(5)
    for message, call in {
        "steps in time": lambda: model.predict({"u": u}),
        "does not step": lambda: rollout(quick_fit(toy(), network="linear"), {"a": u}, 1),
        "should have the axes 'n t x'": lambda: rollout(model, {"u": u[:, 0]}, 1),
        "steps must be": lambda: rollout(model, {"u": u}, 0),
        "fewer of either": lambda: rollout(model, {"u": u}, 10**9),
        "are 0.1 apart": lambda: rollout(model, Dataset.trajectories({"u": u}, time_step=0.1), 1),
        "over 1 frames": lambda: model.evaluate(Dataset.trajectories({"u": u[:, :1]})),
        "need 10 frames": lambda: fit_linear({"u": u}, {"unroll": 9}),
        "one frame": lambda: fit_linear({"u": u[:, :1]}),
        "needs trajectories": lambda: quick_fit(toy(), recipe={"unroll": 2}),
    }.items():
        with pytest.raises(OplearnError, match=message):
            call()


def test_the_commands_and_the_report(run, heat):
    u = heat(12, 5)
    np.savez("heat.npz", u=u)
    options = [
        "--trajectories",
        "--time-step",
        0.05,
        "--boundary",
        "periodic",
        "--network",
        "linear",
    ]
    status, text = run("fit", "heat.npz", *options, "--out", "run")
    assert (status, "u, persistence" in text) == (0, True)
    (film,) = re.findall(r'image/gif;base64,([^"]*)', Path("run/report.html").read_text("utf-8"))
    assert Image.open(BytesIO(b64decode(film))).n_frames == 4

    text = run("rollout", "run", "heat.npz", "--given", 2, "--steps", 7, "--out", "next.h5")[1]
    later = oplearn.load("next.h5")
    assert re.search(r"step +1 +2 +3 *\n", text)
    assert later.fields["u"].frames.step == 0.05
    assert_allclose(later.outputs["u"], heat(12, 9)[:, 2:], atol=1e-3)
    assert len(json.loads(run("evaluate", "run", "heat.npz", "--json")[1])["by_step"]["u"]) == 4


def test_steady_growth_is_no_blow_up():
    u = np.random.default_rng(0).uniform(0, 1, (40, 1)) + np.arange(4)
    with pytest.warns(OplearnWarning, match="leaves the range of the states"):
        frames = rollout(fit_linear({"u": u}, domain=None), {"u": [[0.5]]}, 300)["u"]
    assert frames[0, -1] == pytest.approx(300.5, rel=1e-2)


def test_slow_heating_is_not_taken_for_conservation(heat):
    levels = 300 + 100 * np.random.default_rng(0).random((40, 1, 1))
    u = levels + 0.01 * heat() + 0.002 * np.arange(9)[:, None]
    model = fit_linear({"u": u})
    assert_allclose(np.diff(rollout(model, {"u": u[:, :1]}, 4)["u"].mean(2)), 0.002, rtol=0.01)


def test_time_steps_are_compared_where_both_are_stated(heat, tmp_path):
    u = heat()
    stated, silent = fit_linear({"u": u}, time_step=0.05), fit_linear({"u": u})
    with pytest.raises(OplearnError, match=r"are 1 apart, but the model steps by 0\.05"):
        stated.evaluate(Dataset.trajectories({"u": u}, time_step=1))
    oplearn.save(Dataset.trajectories({"u": u}), tmp_path / "u.h5")
    assert stated.evaluate(oplearn.load(tmp_path / "u.h5")).relative_l2["u"] < 1e-3
    assert silent.evaluate(Dataset.trajectories({"u": u}, time_step=0.05)).relative_l2["u"] < 1e-3


def test_an_input_with_the_shape_of_a_state_is_questioned(heat):
    with pytest.warns(OplearnWarning, match="'f' has the shape of a state"):
        Dataset.trajectories({"u": heat()}, inputs={"f": heat()})


def test_the_command_tells_of_doubtful_files(heat, run):
    u = heat()
    fit_linear({"u": u}).save("m.safetensors")
    words = ["rollout", "m.safetensors", "u.npz", "--steps", 4, "--out", "o.h5"]
    np.savez("u.npz", u=u[:, 0])
    with pytest.raises(OplearnWarning, match="taken for one trajectory"):
        run(*words)
    u[3, 4, 2] = np.nan
    np.savez("u.npz", u=u)
    with pytest.raises(OplearnWarning, match="not scored, since they hold NaN or infinity: 1"):
        run(*words)


def test_files_with_different_time_steps_keep_their_times(heat, tmp_path):
    for step in (0.05, 0.2):
        with h5py.File(tmp_path / f"{step}.hdf5", "w") as file:
            file["tensor"], file["x-coordinate"] = heat(), (np.arange(16) + 0.5) / 16
            file["t-coordinate"] = step * np.arange(9)
    times = times_of(oplearn.load(tmp_path, trajectories=True))["tensor"]
    assert sorted({own[-1] for own in times}) == pytest.approx([0.4, 1.6])


def growing_wave(frames=50):
    """A start-up that dies away, and a wave that grows while its shape slowly changes."""
    t, x = np.arange(frames)[:, None], np.linspace(0, 1, 200)
    start_up = sum(np.exp(-t / (2 + k)) * np.cos(k * np.pi * x) for k in range(1, 9))
    return (start_up + 0.01 * 1.08**t * np.sin(t - (20 + t / 30) * x))[None]


def test_dynamic_mode_decomposition_stays_in_the_span_of_its_frames_and_is_stored(tmp_path):
    u = np.random.default_rng(0).normal(size=(1, 9, 40)).cumsum(1)
    with pytest.warns(OplearnWarning, match="none could be held out"):
        model = fit_linear({"u": u}, {"increments": False})
    model.save(tmp_path / "model.safetensors")
    start = np.random.default_rng(1).normal(size=(1, 1, 40))
    model = oplearn.Surrogate.load(tmp_path / "model.safetensors")
    found = rollout(model, {"u": start}, 1)["u"]
    later = u[0, 1:] - u[0, 1:].mean(0)
    outside = (found[0, 0] - u[0, 1:].mean(0)) @ (np.eye(40) - np.linalg.pinv(later, 1e-9) @ later)
    assert np.abs(outside).max() < 1e-4  # a step by increments would keep most of the start


def test_one_trajectory_of_a_growing_wave_is_forecast():
    u = growing_wave()
    with pytest.warns(OplearnWarning, match="none could be held out"):
        model = oplearn.fit(Dataset.trajectories({"u": u[:, :40]}), epochs=1, quiet=True)
    scores = model.evaluate(Dataset.trajectories({"u": u[:, 39:]}))
    assert scores.by_step["u"].mean() < 0.1 * scores.persistence_by_step["u"].mean()


@pytest.mark.parametrize("recipe", [{"history": 2}, {"increments": True}])
def test_dynamic_mode_decomposition_is_tried_only_where_the_settings_allow_it(recipe):
    data = Dataset.trajectories({"u": growing_wave(30)})
    with pytest.warns(OplearnWarning, match="none could be held out"):
        model = oplearn.fit(data, recipe=recipe, epochs=1, quiet=True)
    assert "linear of whole states" not in model.record["tried"]["u"]


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"increments": False, "history": 2}, "needs history = 1"),
        ({"increments": "no"}, "true or false"),
        ({"conserve": "false"}, "true or false"),
    ],
)
def test_settings_of_a_step_that_cannot_work_are_refused(heat, recipe, message):
    with pytest.raises(OplearnError, match=message):
        fit_linear({"u": heat()}, recipe)
