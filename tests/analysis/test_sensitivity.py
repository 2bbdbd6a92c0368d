import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import oplearn
from oplearn import OplearnError, OplearnWarning

X = np.linspace(0, 1, 20)
UNIT = dict.fromkeys("abc", (0, 1))


def linear(a, b, c, load):
    return {"y": 3 * a + b + 1e5, "u": a[:, None] * X + 2 * c[:, None] * (1 - X) + load}


@pytest.fixture(scope="module")
def model(quick_fit):
    """It is exact, and has been trained on more than the unit cube."""
    random = np.random.default_rng(0)
    inputs = dict(zip("abc", random.uniform(-0.3, 1.3, (3, 40)), strict=True))
    inputs["load"] = random.normal(size=(40, 1)) * X**2
    return quick_fit(oplearn.Dataset(inputs, linear(**inputs)), network="linear")


def found(model, quantity="y", over=UNIT, known=(), **options):
    known = {"load": X**2} | dict(known)
    return oplearn.sensitivity(model, quantity, over=over, known=known, **options)


def ishigami(a, b, c):
    return a.sin() + 7 * b.sin() ** 2 + 0.1 * c**4 * a.sin()


def test_ishigamis_function_has_its_exact_indices_through_a_fitted_model(quick_fit):
    first, second = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8
    both = 0.01 * np.pi**8 * (1 / 18 - 1 / 50)
    variance = first + second + both
    designs = torch.tensor(2 * np.pi * stats.qmc.Sobol(3, seed=0).random(256) - np.pi).T
    data = oplearn.Dataset(
        dict(zip("abc", designs.numpy(), strict=True)), {"y": ishigami(*designs).numpy()}
    )
    model = quick_fit(data, network="gp", recipe={"steps": 15})
    result = oplearn.sensitivity(
        model, lambda f: f["y"], over=dict.fromkeys("abc", (-np.pi, np.pi))
    )
    for shares, intervals, exact in [
        (result.first, result.first_interval, [first, second, 0]),
        (result.total, result.total_interval, [first + both, second, both]),
    ]:
        np.testing.assert_allclose(list(shares.values()), np.divide(exact, variance), atol=0.015)
        for (low, high), share in zip(intervals.values(), exact, strict=True):
            assert low <= share / variance <= high < low + 0.15
    np.testing.assert_allclose([result.mean, result.std], [3.5, variance**0.5], rtol=0.01)


def test_a_large_offset_and_a_field_take_nothing_from_the_shares(model):
    assert found(model).total == pytest.approx({"a": 0.9, "b": 0.1, "c": 0}, abs=0.005)
    result = found(model, "mean(u)")
    assert result.first == pytest.approx({"a": 0.2, "b": 0, "c": 0.8}, abs=0.005)
    assert result.mean == pytest.approx(0.75 + np.mean(X**2), abs=1e-3)
    assert result.outside == 0
    expected = result.draws["a"] / 2 + result.draws["c"] + np.mean(X**2)
    np.testing.assert_allclose(result.values, expected, atol=1e-3)


def test_one_input_and_a_constant_quantity(model):
    assert found(model, over={}, known={"b": 0.5, "c": 0.5}).total == pytest.approx(
        {"a": 1}, abs=0.01
    )
    assert found(model, "a / 3 + 1 - a / 3").total == dict.fromkeys("abc", 0)


def test_distributions_and_the_share_outside_the_range_of_training(model):
    over = UNIT | {"a": stats.norm(0.5, 0.1), "b": stats.triang(0.5)}
    assert found(model, over=over).std == pytest.approx((0.09 + 1 / 24) ** 0.5, rel=0.005)
    runs = model._engine.summary.runs["a"]
    with pytest.raises(OplearnError, match="'a' has values far outside .* extrapolate=True"):
        found(model, over=UNIT | {"a": stats.norm(0.5, 1)})
    with pytest.warns(OplearnWarning, match="'a' has values far outside"):
        result = found(model, over=UNIT | {"a": stats.norm(0.5, 1)}, extrapolate=True)
    inside = np.diff(stats.norm(0.5, 1).cdf([runs.min(), runs.max()]))[0]
    assert result.outside == pytest.approx(1 - inside, abs=0.005)


def test_fields_are_predicted_a_bounded_number_at_a_time_and_repeatably(model, monkeypatch):
    monkeypatch.setattr("oplearn.surrogate.engine._VALUES_AT_ONCE", 50 * len(X))
    sizes = []
    result = found(model, lambda f: sizes.append(len(f["u"])) or f["y"], samples=128)
    assert (max(sizes), sum(sizes)) == (50, 128 * 5)
    assert result.total_interval == found(model, samples=128).total_interval


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantity": lambda f: f["u"]}, "one number for each sample"),
        ({"quantity": lambda f: f["u"].max()}, "one number for each sample"),
        ({"quantity": lambda f: f["loads"]}, "Did you mean 'load'"),
        ({"quantity": "log(a - 0.5)"}, "not finite at a="),
        ({"samples": 1000}, "power of two"),
        ({"samples": 2**40}, "power of two up to"),
        ({"known": {"load": X * np.nan}}, "NaN"),
    ],
)
def test_a_mistake_is_named(model, options, message):
    with pytest.raises(OplearnError, match=message):
        found(model, **options)


def test_the_command(model, run, tmp_path):
    model.save("model.safetensors")
    np.savez("load.npz", load=X[None] ** 2)
    words = ["sensitivity", "model.safetensors", "y", "--known", "load=load.npz", "--known", "c=1"]
    words += ["--over", "a=normal(0.5, 0.1)", "--over", "b=0.2:0.8"]
    result = json.loads(run(*words, "--json")[1])
    assert result["first"] == pytest.approx({"a": 0.75, "b": 0.25}, abs=0.01)
    assert result["quantiles"]["0.5"] == pytest.approx(100_002, abs=0.02)

    (tmp_path / "mine.png").write_text("mine")
    assert "did not write" in run(*words, "--out", "mine.png")[0]
    assert "LOW:HIGH" in run(*words, "--over", "a=0,5")[0]
    status, printed = run(*words, "--out", "shares.png")
    assert status == 0
    assert "0.75 (" in printed
    assert (tmp_path / "shares.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "mine.png").read_text() == "mine"


def test_a_stored_model_without_ranges_takes_bounds_and_cannot_say_what_lies_outside():
    stored = Path(__file__).parents[1] / "stored" / "model-linear-r1"
    model = oplearn.Surrogate.load(stored.with_suffix(".safetensors"))
    with np.load(stored.with_suffix(".npz")) as arrays:
        known = {k: arrays[k][0] for k in model._engine.schema.inputs if k != "rate"}
        over = {"rate": (arrays["rate"].min(), arrays["rate"].max())}
    with pytest.raises(OplearnError, match="over="):
        oplearn.sensitivity(model, "rate", known=known)
    assert np.isnan(oplearn.sensitivity(model, "rate", over=over, known=known, samples=16).outside)
