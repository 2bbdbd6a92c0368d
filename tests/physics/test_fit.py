import json

import numpy as np
import pytest
import torch

import oplearn
from oplearn import Dataset, Grid, OplearnError, physics
from oplearn.fitting.trainer import Trainer
from oplearn.workflows.run import Interrupted

WALLS = Grid(boundary="dirichlet")
QUICK = {"epochs": 1, "quiet": True}
LINEAR = QUICK | {"network": "linear"}


def poisson(f):
    return physics.laplacian(f["u"], f.grid) + f["f"]


def runs(count, seed, modes=12, exact=False):
    """−u'' = f on 33 nodes: by the three-point scheme, or `exact` as a finer solver would."""
    k = np.arange(1, modes + 1)
    sizes = np.random.default_rng(seed).normal(size=(count, modes))
    sines = np.sin(np.pi * np.outer(k, np.linspace(0, 1, 33)))
    squares = (np.pi * k) ** 2 if exact else (64 * np.sin(np.pi * k / 64)) ** 2
    return Dataset({"f": sizes @ sines}, {"u": sizes / squares @ sines}, domain=WALLS)


def error(model, data):
    return model.evaluate(data).relative_l2["u"]


@pytest.mark.parametrize("form", ["unlabelled", "data", "no samples", "ignored outputs"])
def test_no_solved_run(form, tmp_path):
    data = runs(40, 0)
    inputs, zeros = Dataset(data.inputs, domain=WALLS), {"u": 0 * data.outputs["u"]}
    given = {
        "unlabelled": {"unlabelled": inputs},
        "data": {"data": inputs},
        "no samples": {"data": data[:0], "unlabelled": data.inputs},
        "ignored outputs": {"unlabelled": Dataset(data.inputs, zeros, domain=WALLS)},
    }[form]
    oplearn.fit(**given, physics=poisson, **LINEAR).save(tmp_path / "model")
    model = oplearn.Surrogate.load(tmp_path / "model")
    assert error(model, runs(8, 1)) < 1e-4
    assert any("No solved run has checked" in note for note in model.record["notes"])


def test_a_network_keeps_the_declared_boundary_exactly(tmp_path):
    inputs = Dataset(runs(12, 0).inputs, domain=WALLS)
    oplearn.fit(inputs, physics=poisson, network="fno", **QUICK).save(tmp_path / "model")
    u = oplearn.Surrogate.load(tmp_path / "model").predict(inputs)["u"]
    assert not u[:, [0, -1]].any()
    assert u[:, 1:-1].all()


def test_few_runs_and_the_residual_do_what_many_runs_do():
    few, test = runs(6, 0), runs(8, 1)
    model = oplearn.fit(few, physics=poisson, unlabelled=runs(40, 0).inputs, **LINEAR)
    assert error(model, test) < 1e-4 < 0.01 < error(oplearn.fit(few, **LINEAR), test)
    assert model.record["physics"]["solved"] == 34  # the first six are the solved runs


def test_boundary_values_come_from_the_solved_runs():
    def lifted(data):
        return Dataset(data.inputs, {"u": data.outputs["u"] + np.linspace(300, 301, 33)})

    model = oplearn.fit(
        lifted(runs(4, 0)), physics=poisson, unlabelled=runs(30, 2).inputs, **LINEAR
    )
    assert model.evaluate(lifted(runs(8, 1))).max_error["u"] < 1e-5


@pytest.mark.parametrize(
    "wrong",
    [
        lambda f: physics.laplacian(f["u"], f.grid) - f["f"],
        lambda f: physics.laplacian(f["u"], Grid(2)) + f["f"],
        lambda f: physics.laplacian(f["u"], f.grid),
    ],
)
@pytest.mark.parametrize("count", [1, 20])
def test_a_wrong_residual_is_refused_with_its_size(wrong, count):
    with pytest.raises(OplearnError, match=r"do not satisfy the residual: they miss it by \d"):
        oplearn.fit(runs(count, 0), physics=wrong, unlabelled=runs(9, 1).inputs, **LINEAR)


def test_a_scheme_that_is_a_little_off_is_corrected_and_solved_runs_judge():
    def off(f):
        return physics.laplacian(f["u"], f.grid) + 1.05 * f["f"]

    few, test = runs(15, 0, 24, exact=True), runs(20, 1, 24, exact=True)
    model = oplearn.fit(few, physics=off, unlabelled=runs(60, 2, 24).inputs, **LINEAR)
    assert model.record["physics"]["scheme_error"]["u"] == pytest.approx(0.05, abs=0.01)
    assert model.record["samples"]["validation"] == 3
    assert error(model, test) < min(0.025, error(oplearn.fit(few, **LINEAR), test))


def test_a_coarse_scheme_does_not_spoil_enough_runs_of_a_finer_solver():
    many, test = runs(40, 0, exact=True), runs(8, 1, exact=True)
    model = oplearn.fit(many, physics=poisson, unlabelled=runs(60, 2).inputs, **LINEAR)
    assert error(model, test) < 1e-4


@pytest.mark.filterwarnings("ignore:Samples unlike")
def test_the_estimate_is_the_true_error_and_a_model_adapts():
    model, shifted = oplearn.fit(runs(30, 0, modes=4), **LINEAR), runs(8, 1)
    truth = model.evaluate(shifted).per_sample["u"]
    found = oplearn.estimate_error(model, shifted.inputs, poisson)["u"]
    np.testing.assert_allclose(found, truth, rtol=1e-4)
    adapted = oplearn.fit(start=model, physics=poisson, unlabelled=runs(40, 2).inputs, **QUICK)
    assert error(adapted, shifted) < 0.01 * truth.mean()


@pytest.mark.parametrize("off", [1, 1.05])
def test_trajectories_from_their_first_frames(heat, off):
    def step(f):
        k = 2 * np.pi * np.arange(9)
        modes = f["u"].cdouble().new_tensor(np.exp(0.05 * off * (-1j * k - 0.02 * k**2)))
        return f["u"][:, 1] - torch.fft.irfft(modes * torch.fft.rfft(f["u"][:, 0]))

    def trajectories(count, seed):
        ring = Grid(boundary="periodic")
        return Dataset.trajectories({"u": heat(count, seed=seed)}, domain=ring, time_step=0.05)

    firsts, test = {"u": heat(12, seed=1)[:, 0]}, trajectories(4, 2)
    model = oplearn.fit(trajectories(5, 0), physics=step, unlabelled=firsts, **LINEAR)
    assert error(model, test) < 1e-3
    estimate = oplearn.estimate_error(model, test, step, steps=8)["u"]
    assert (estimate < 1e-3).all() if off == 1 else (estimate > 0.01).all()


def test_a_stopped_run_resumes_only_with_the_same_residual(tmp_path, monkeypatch, undrawn):
    options = {"data": Dataset(runs(40, 0).inputs, domain=WALLS), "network": "fno", **QUICK}
    whole, optimise = oplearn.fit(physics=poisson, **options), Trainer._optimise

    def stopped(*arguments):
        log = optimise(*arguments)
        log.ending = "interrupted"
        return log

    monkeypatch.setattr(Trainer, "_optimise", stopped)
    with pytest.raises(Interrupted):
        oplearn.fit(physics=poisson, out=tmp_path, **options)
    monkeypatch.setattr(Trainer, "_optimise", optimise)
    with pytest.raises(OplearnError, match="the data differ"):
        oplearn.fit(physics=lambda f: poisson(f) + 1, out=tmp_path, resume=True, **options)
    for _ in ("stopped", "finished"):
        model = oplearn.fit(physics=poisson, out=tmp_path, resume=True, **options)
        assert model.record["relative_l2"] == whole.record["relative_l2"]
    assert not list(tmp_path.glob(".solutions*"))


def test_the_commands(run, tmp_path, undrawn):
    (tmp_path / "pde.py").write_text(
        "from oplearn.physics import laplacian\n"
        "def poisson(f):\n    return laplacian(f['u'], f.grid) + f['f']\n"
    )
    np.savez("inputs.npz", **runs(30, 0).inputs)
    np.savez("runs.npz", **runs(5, 1).inputs, **runs(5, 1).outputs)
    words = ["--physics", "pde.py:poisson", "--unlabelled", "inputs.npz", "--network", "linear"]
    assert run("fit", *words, "--boundary", "dirichlet", "--out", "none")[0] == 0
    assert run("fit", "runs.npz", "--inputs", "f", "--outputs", "u", *words, "--out", "few")[0] == 0
    for model in ("none", "few"):
        printed = run("check", model, "runs.npz", *words[:2], "--json")[1]
        assert max(json.loads(printed)["relative_l2"]["u"]) < 1e-4
    assert "Did you mean 'poisson'" in run("fit", *words, "--physics", "pde.py:poison")[0]
    assert "need a residual" in run("fit", *words[2:])[0]


def test_too_few_runs_do_not_make_up_for_an_open_boundary():
    few = Dataset(runs(2, 0).inputs, runs(2, 0).outputs)
    with pytest.raises(OplearnError, match="does not determine u"):
        oplearn.fit(few, physics=poisson, unlabelled=runs(20, 1).inputs, **LINEAR)


def test_the_equation_is_weighed_against_the_network_that_was_asked_for():
    few, held, test = (runs(n, seed, 6, exact=True) for seed, n in enumerate((3, 5, 8)))
    inputs = runs(40, 3, 6).inputs
    model = oplearn.fit(few, validation=held, physics=poisson, unlabelled=inputs, **LINEAR)
    assert error(model, test) < 0.02


@pytest.mark.filterwarnings("ignore:Samples unlike")
@pytest.mark.parametrize("inlet", [False, True])
@pytest.mark.filterwarnings("ignore:The residual leaves boundary values")
def test_the_estimate_keeps_the_predicted_values_on_an_open_side(inlet):
    def lifted(data):
        return Dataset(data.inputs, {"u": data.outputs["u"] + np.linspace(0.01, 0.02, 33)})

    def residual(f):
        return [poisson(f), f["u"][:, 0] - 0.01][: 1 + inlet]

    model, shifted = oplearn.fit(lifted(runs(30, 0, modes=2)), **LINEAR), lifted(runs(4, 1))
    found = oplearn.estimate_error(model, shifted.inputs, residual)["u"]
    np.testing.assert_allclose(found, model.evaluate(shifted).per_sample["u"], rtol=1e-3)


@pytest.mark.filterwarnings("ignore:The residual leaves boundary values")
def test_the_estimate_of_a_right_rollout_is_zero_with_an_open_boundary():
    x, k = np.linspace(0, 1, 33), np.arange(1, 4)
    decay = (1 + 0.01 * (64 * np.sin(np.pi * k / 64)) ** 2) ** -np.arange(4.0)[:, None]
    sizes = np.random.default_rng(0).normal(size=(12, 1, 3))
    data = Dataset.trajectories(
        {"u": sizes * decay @ np.cos(np.pi * np.outer(k, x) + 1)}, time_step=0.01
    )

    def step(f):
        return (f["u"][:, 1] - f["u"][:, 0]) / 0.01 - physics.laplacian(f["u"][:, 1], f.grid)

    model = oplearn.fit(data, network="gp", **QUICK)
    assert oplearn.estimate_error(model, data, step, steps=3)["u"].max() < 1e-3


def test_outputs_that_only_give_the_shape_give_their_mask_too():
    f, zeros = np.linspace(1, 2, 12)[:, None] * np.ones(33), np.zeros((12, 33))
    zeros[:, 17:] = np.nan
    inputs = Dataset({"f": f}, {"u": zeros}, domain=WALLS)
    u = oplearn.fit(physics=poisson, unlabelled=inputs, **LINEAR).predict({"f": f})["u"]
    x, wall = np.linspace(0, 1, 33), 16.5 / 32  # nothing flows into the mask
    np.testing.assert_allclose(u, f * x * (wall - x / 2) + zeros, atol=1e-5)


def test_a_stray_nan_in_an_unlabelled_input_is_no_mask():
    f = runs(9, 1).inputs["f"].copy()
    f[4, 7] = np.nan
    with pytest.raises(OplearnError, match="unlabelled 'f' holds NaN in sample 4"):
        oplearn.fit(runs(6, 0), physics=poisson, unlabelled={"f": f}, **LINEAR)


def test_a_few_solved_runs_put_the_residuals_gap_into_the_stated_error():
    def stiffer(f):
        return 1.2 * physics.laplacian(f["u"], f.grid) + f["f"]

    model = oplearn.fit(runs(4, 0), physics=stiffer, unlabelled=runs(60, 1).inputs, **LINEAR)
    assert error(model, runs(20, 2)) == pytest.approx(1 / 6, rel=0.01)
    assert 1 / 6 < model.record["relative_l2"]["validation"]["u"] < 1 / 2
