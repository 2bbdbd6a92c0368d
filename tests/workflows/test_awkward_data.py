"""Data that make other libraries give a silently useless model."""

import json

import numpy as np
import pytest

import oplearn
from oplearn import Dataset, OplearnError, OplearnWarning, Surrogate
from oplearn.operators.scaling import fit_scalings


@pytest.fixture(scope="module")
def trial(toy, quick_fit):
    """Trains on changed fields, and returns the test error with the changes undone."""

    def run(to_input=lambda a: {"a": a}, factor=1.0, offset=0.0, zero=None):
        data, test = toy(32), toy(40, seed=1)
        u = data.outputs["u"] * factor + offset
        if zero is not None:
            u[zero] = 0
        # The default of three validation samples would choose the weights by luck.
        held, given = (
            Dataset(to_input(part.inputs["a"]), {"u": part.outputs["u"] * factor + offset})
            for part in (toy(40, seed=2), test)
        )
        changed = Dataset(to_input(data.inputs["a"]), {"u": u})
        model = quick_fit(changed, 30, batch_size=4, validation=held)
        truth, guess = test.outputs["u"], (model.predict(given)["u"] - offset) / factor
        error = np.mean(np.linalg.norm(guess - truth, axis=1) / np.linalg.norm(truth, axis=1))
        assert offset or model.evaluate(given).relative_l2["u"] == pytest.approx(error, rel=1e-5)
        return error

    return run


@pytest.fixture(scope="module")
def usual(trial):
    error = trial()
    assert error < 0.2
    return error


@pytest.mark.parametrize("factor", [1e-12, 1e12, 1e-200])
def test_a_unit_changes_nothing(trial, usual, factor):
    assert trial(lambda a: {"a": a * factor}) == pytest.approx(usual, rel=0.02)
    assert trial(factor=factor) == pytest.approx(usual, rel=0.02)


def test_an_offset_changes_little(trial, usual):
    assert trial(lambda a: {"a": a + 101325}) == pytest.approx(usual, rel=0.02)
    assert trial(offset=101325) < 1.5 * usual


def test_a_constant_input(trial, usual):
    assert trial(lambda a: {"a": a, "c": np.full_like(a, 0.1), "z": np.zeros(len(a))}) < 1.5 * usual


@pytest.mark.parametrize("offset", [0, 100])
def test_one_zero_target(trial, usual, offset):
    """It is trained on. Beside an offset of 100 it widens the scaling, at some cost."""
    assert trial(offset=offset, zero=5) < (2 if offset else 1.5) * usual


def test_common_zero_targets_are_learned(toy, quick_fit):
    data, on = toy(64), np.arange(64) % 2
    data = Dataset(data.inputs | {"on": on}, {"u": on[:, None] * (data.outputs["u"] + 2)})
    model = quick_fit(data, 60)
    assert np.abs(model.predict(data)["u"][on == 0]).mean() < 0.1
    assert model.evaluate(data).zero_targets == {"u": 32}


def test_constant_and_zero_outputs_are_exact(toy, quick_fit, tmp_path):
    outputs = {"c": np.full((32, 12), 7.5), "z": np.zeros((32, 12))}
    model = quick_fit(Dataset(toy().inputs, outputs), out=tmp_path)
    found = model.predict(toy().inputs)
    assert all(np.array_equal(found[name], values) for name, values in outputs.items())
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["relative_l2"]["validation"] == {"c": 0, "z": None}


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_failed_run_is_named_or_skipped(toy, quick_fit, tmp_path, bad):
    data = toy(12)
    data.outputs["u"][10, 3] = bad
    for run in range(12):
        np.savez(tmp_path / f"run{run}.npz", a=data.inputs["a"][run], u=data.outputs["u"][run])
    runs = oplearn.load(tmp_path, inputs=["a"], outputs=["u"])
    with pytest.raises(OplearnError, match="'u' holds NaN or infinity in .*run10.npz.*1 of 12"):
        quick_fit(runs)
    with pytest.raises(OplearnError, match="In the test samples: .* sample 10"):
        quick_fit(toy(), test=data)
    model = quick_fit(runs, skip_bad=True)
    assert model.record["samples"] == {"training": 9, "validation": 2, "skipped": 1}
    found = model.evaluate(runs, skip_bad=True)
    assert (found.samples, found.skipped) == (11, 1)


@pytest.mark.parametrize("network", ["fno", "linear", "deeponet"])
@pytest.mark.parametrize("count", [1, 3])
def test_too_few_samples_to_hold_any_out(toy, quick_fit, count, network):
    with pytest.warns(OplearnWarning, match="none could be held out"):
        model = quick_fit(toy(count), 30, network)
    assert model.record["scored_on"] == "training"
    assert model.evaluate(toy(count)).relative_l2["u"] < 0.9


@pytest.mark.parametrize("network", ["fno", "deeponet", "cno", "mlp"])
@pytest.mark.usefixtures("undrawn")
def test_a_learning_rate_of_1000(toy, quick_fit, tmp_path, network):
    with pytest.warns(OplearnWarning, match="diverged.*learning rate below 1000"):
        quick_fit(toy(), 200, network, learning_rate=1000, out=tmp_path)
    model = Surrogate.load(tmp_path / "model.safetensors")
    assert model.record["training"]["steps"] < 50
    assert model.evaluate(toy()).relative_l2["u"] < 2


@pytest.mark.parametrize(
    ("draw", "kind"),
    [
        (lambda r, n: 1e-12 * r.lognormal(0, 2, n), "log"),
        (lambda r, n: 10 ** r.uniform(-9, -6, n), "log"),
        (lambda r, n: r.choice([1e-14, 1e-11], n), "log"),
        (lambda r, n: r.uniform(0, 1, n), "affine"),
        (lambda r, n: r.uniform(3, 12, n), "affine"),
        (lambda r, n: r.lognormal(0, 2, n) - 1, "affine"),
        (lambda r, n: np.exp(-r.uniform(0, 200, n)), "affine"),
    ],
)
def test_only_a_positive_field_over_decades_is_log_scaled(draw, kind):
    values = draw(np.random.default_rng(0), (50, 40))
    scaling = fit_scalings(Dataset({"k": values}), {})["k"]
    values = np.log(values) if kind == "log" else values
    assert scaling.kind == kind
    assert [*scaling.shift, *scaling.scale] == pytest.approx(
        [values.mean(), values.std()], rel=1e-9
    )


def test_a_log_scaled_output_is_learned_over_all_its_decades(toy, quick_fit):
    a = toy(64).inputs["a"]
    model = quick_fit(Dataset({"a": a}, {"c": 1e-7 * np.exp(3 * a)}), 40)
    assert "c is log-scaled." in model.record["notes"]
    assert np.abs(np.log(model.predict({"a": a})["c"] / 1e-7) - 3 * a).mean() < 0.1


@pytest.mark.parametrize("on_grid", [True, False])
def test_scalars_alone_as_inputs(quick_fit, on_grid):
    p, x = np.random.default_rng(0).uniform(1, 3, 100), np.linspace(0, 1, 16)
    u = 2 + (np.sin(3 * np.outer(p, x)) if on_grid else np.sin(3 * p))
    model = quick_fit(Dataset({"p": p}, {"u": u}), 60, recipe={"width": 16}, batch_size=16)
    assert model._engine.operator.name == ("fno" if on_grid else "mlp")
    assert (
        model.record["relative_l2"]["validation"]["u"]
        < model.record["baselines"]["linear"]["u"] / 2
    )


def test_a_short_list_of_parameters_is_pointed_out_and_never_interpolated(toy, quick_fit):
    p = toy().inputs["a"][:, :3]
    model = quick_fit(Dataset({"p": p}, toy().outputs), network="linear")
    assert "p=n c" in model.record["notes"][0]
    with pytest.raises(OplearnError, match="3 values a sample in training, and now 2"):
        model.predict({"p": p[:, :2]})


def test_an_outlying_run_is_pointed_out(toy, quick_fit):
    data = toy()
    data.outputs["u"][7] = -9876
    assert "9.88e+03 in sample 7" in quick_fit(data, network="linear").record["notes"][0]


def test_a_zero_among_the_validation_inputs_rules_out_logarithms(toy, quick_fit):
    data, held = (
        Dataset({"k": np.exp(3 * t.inputs["a"])}, t.outputs) for t in (toy(), toy(seed=1))
    )
    assert quick_fit(data, network="linear", validation=held)._engine.scalings["k"].kind == "log"
    held.inputs["k"][3, 3] = 0
    assert quick_fit(data, network="linear", validation=held)._engine.scalings["k"].kind == "affine"


def test_a_stride_that_cut_the_domain_is_remembered(toy, quick_fit, tmp_path):
    data = toy(32, (20,))
    np.savez(tmp_path / "d.npz", x=data.inputs["a"], y=data.outputs["u"])
    quick_fit(oplearn.load(tmp_path / "d.npz", stride=4), network="linear", out=tmp_path / "run")
    model = Surrogate.load(tmp_path / "run")
    assert model.evaluate(oplearn.load(tmp_path / "d.npz", stride=4)).samples == 32
    with pytest.raises(OplearnError, match="cut short of the domain's end by a stride"):
        model.predict({"x": data.inputs["a"]})
