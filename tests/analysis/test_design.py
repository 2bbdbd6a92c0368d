"""`minimize`, against optima that are known exactly."""

import json
import runpy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import oplearn
from oplearn import Dataset, OplearnError, OplearnWarning, minimize

X = np.linspace(0, 1, 9)
BOUNDS = {"a": (1, 3), "b": (1, 3)}


def runs(count, seed, noise=0.0):
    random = np.random.default_rng(seed)
    a, b, load = random.uniform(1, 3, (3, count))
    u = np.outer(a, X) + np.outer(b, 1 - X)
    u[:, 4] = np.nan
    outputs = {"cost": a + 4 * b, "stiff": a + load + noise * random.normal(size=count), "u": u}
    return Dataset({"a": a, "b": b, "load": load}, outputs)


@pytest.fixture(scope="module")
def model():
    return oplearn.fit(runs(40, 0), network="linear", quiet=True)


def best_of(model, objective, *constraints, **options):
    options = {"over": BOUNDS, "known": {"load": 2}, "starts": 2} | options
    return minimize(model, objective, constraints=constraints, **options)


@pytest.mark.parametrize(
    ("size", "shift", "other"), [(1, 0, 1), (1e-12, 0, 1e9), (1e9, 1e12, 1e-9)]
)
def test_the_optimum_on_a_curved_constraint_in_any_units(model, size, shift, other):
    best = best_of(
        model,
        lambda f: shift + size * (f["cost"] + f["a"]),
        lambda f: other * (f["a"] * f["b"] - 3.125),
    )
    assert best.inputs == pytest.approx({"a": 2.5, "b": 1.25, "load": 2}, rel=1e-3)
    assert best.inputs["a"] * best.inputs["b"] >= 3.125
    assert (best.feasible, best.converged, best.out_of_distribution) == (True, True, False)
    assert_allclose(best.outputs["u"], model.predict(best.inputs)["u"][0])
    assert best.band == {}


def test_bounds_default_to_the_range_of_training(model):
    best, trained = minimize(model, "cost - 2 * stiff", starts=1), runs(40, 0).inputs
    ends = {"a": trained["a"].max(), "b": trained["b"].min(), "load": trained["load"].max()}
    assert best.inputs == pytest.approx(ends, abs=0.15)
    assert all(trained[k].min() <= v <= trained[k].max() for k, v in best.inputs.items())


@pytest.mark.parametrize(
    "limit",
    [
        "max(u) <= 2.5",
        lambda f: 2.5 - f["u"],
        lambda f: 2.5 - f["u"].nan_to_num().max(),
        lambda f: 2.5 - np.nanmax(f["u"].numpy()),
        lambda f: 2.5 - f["u"].nan_to_num().max().item() + 0 * f["a"],
    ],
)
def test_a_limit_on_a_masked_field_however_it_is_written(model, limit):
    assert best_of(model, "-cost", limit).objective == pytest.approx(-12.5, rel=1e-3)


def test_the_lowest_of_many_valleys_and_of_a_staircase(model):
    def valleys(f):
        x = torch.stack([f["a"] - 2.7, f["b"] - 1.4])
        return (x**2 - torch.cos(12 * x)).sum(0)

    assert best_of(model, valleys, starts=8).objective == pytest.approx(-2)
    stairs = best_of(model, lambda f: (20 * ((f["a"] - 2).abs() + (f["b"] - 2).abs())).floor())
    assert stairs.objective == 0


def test_two_constraints_that_state_an_equation(model):
    best = best_of(model, "(a - 2)^2 + b", "stiff >= 4.5", "stiff <= 4.5")
    assert best.inputs == pytest.approx({"a": 2.5, "b": 1, "load": 2}, abs=1e-4)


def test_a_design_that_is_infeasible_or_far_from_training_says_so(model, monkeypatch):
    with pytest.warns(OplearnWarning, match="No feasible design.* constraint 1 by 2"):
        best = best_of(model, "cost", "b >= 2", "stiff >= 7")
    assert (best.feasible, best.inputs["a"]) == (False, 3)
    with pytest.warns(OplearnWarning, match="out of distribution.*'a' has values outside"):
        assert best_of(model, "-cost", over={"a": (1, 3.5)}).out_of_distribution
    monkeypatch.setattr("oplearn.analysis.search._ROUNDS", 1)
    with pytest.warns(OplearnWarning, match="not converged"):
        best = best_of(model, lambda f: (30 * (f["a"] - 2).hypot(f["b"] - 2)).floor())
    assert not best.converged


def test_the_safe_side_is_the_worst_within_the_band():
    model = oplearn.fit(runs(60, 0, 0.1), network="linear", quiet=True)
    model = oplearn.calibrate(model, runs(40, 1, 0.1))
    above = best_of(model, "cost", "stiff >= 4", safe=True, starts=1)
    below = best_of(model, "-cost", lambda f: 4 - f["stiff"], safe=True, starts=1)
    assert above.band["stiff"][0] == pytest.approx(4, abs=1e-3)
    assert below.band["stiff"][1] == pytest.approx(4, abs=1e-3)
    assert below.inputs["a"] + 0.2 < above.inputs["a"]
    assert_allclose(above.band["stiff"], np.ravel(model.interval(above.inputs)["stiff"]))


@pytest.mark.parametrize(
    ("message", "objective", "options"),
    [
        ("no field 'cots'.* Did you mean 'cost'", lambda f: f["cots"], {}),
        ("gives 9 values", lambda f: f["u"], {}),
        ("NaN.* for all 256", lambda f: f["u"].max(), {}),
        ("does not change with a, b", "load", {}),
        ("150 - f", "cost", {"constraints": [lambda f: f["a"] < 2]}),
        ("needs error bars", "cost", {"safe": True}),
        ("the limit is 32", "cost", {"starts": 10**6}),
        ("no input 'c'", "cost", {"over": {"c": (0, 1)}}),
    ],
)
def test_refusals(model, message, objective, options):
    with pytest.raises(OplearnError, match=message):
        minimize(model, objective, **{"known": {"load": 2}} | options)


def test_the_lightest_plate_from_60_runs(pytestconfig, tmp_path):
    pytest.importorskip("skfem")
    pytest.importorskip("pyvista")
    plate = runpy.run_path(str(pytestconfig.rootpath / "examples" / "plate.py"))
    plate["write_runs"](tmp_path, 60)
    inputs = ["width", "a", "b", "offset", "thickness", "force"]
    data = oplearn.load(tmp_path / "designs.csv", inputs=inputs, outputs=["peak", "mass"])
    logs = dict.fromkeys(data.fields.keys() - {"offset"}, "log")
    model = oplearn.fit(data, network="gp", recipe={"scaling": logs}, minutes=1e-4, quiet=True)
    best = minimize(model, "mass", known={"force": 2e4}, constraints=["peak <= 150"], starts=2)
    width, a, b, offset, thickness, force = best.inputs.values()
    _, stress = plate["simulate"](
        plate["plate_mesh"](width, a, b, offset), force / width / thickness
    )
    assert stress.max() <= 153
    solver = json.loads((pytestconfig.rootpath / "benchmarks/results/design.json").read_text())
    mass = 7.85e-6 * thickness * (200 * width - np.pi * a * b)
    assert mass == pytest.approx(solver["solver"]["mass"], rel=0.02)
