"""Exported units, as FMPy checks and runs them."""

import warnings

import fmpy
import numpy as np
import pytest
import torch
from fmpy.validation import validate_fmu

import oplearn
from oplearn import Dataset, OplearnError
from oplearn.surrogate.surrogate import engine_of


def tubes(count, seed=0):
    random = np.random.default_rng(seed)
    outer, force = random.uniform([20, 100], [60, 900], (count, 2)).T
    inner, alloy = outer - random.uniform(4, 6, count), random.choice(["Al", "Ti"], count)
    stress = force / (outer**2 - inner**2)
    inputs = {"outer": outer, "inner": inner, "force <N>": force, "alloy": alloy}
    outputs = {"stress": stress, "strain": stress / np.where(alloy == "Al", 70, 110)}
    outputs["u"] = np.outer(stress, np.linspace(0, 1, 9))
    return Dataset(inputs, outputs, units={"outer": "mm", "stress": "MPa"})


def simulated(path, design, kind="CoSimulation"):
    values = {name: value for name, value in design.items() if name != "alloy"}
    values |= {f"alloy_{text}": float(design["alloy"] == text) for text in ("Al", "Ti")}
    options = {"stop_time": 1, "output_interval": 1, "fmi_type": kind, "logger": lambda *_: None}
    return fmpy.simulate_fmu(path, start_values=values, **options)[-1]


@pytest.mark.parametrize("network", ["gp", "mlp"])
@pytest.mark.slow
def test_a_unit_gives_what_the_model_does(quick_fit, run, network):
    recipe = {"amplitudes": True}
    model = quick_fit(tubes(60), network=network, recipe=recipe, coverage=0.8)
    model.save("m.safetensors")
    for _ in range(1 + (network == "mlp")):  # It replaces its own file.
        assert (
            "Under FMPy it agrees"
            in run("export", "m.safetensors", "--force", "--out", "3 tubes.fmu")[1]
        )
    assert validate_fmu("3 tubes.fmu") == []
    variables = {one.name: one for one in fmpy.read_model_description("3 tubes.fmu").modelVariables}
    assert (variables["outer"].unit, variables["stress_upper"].unit) == ("mm", "MPa")
    assert float(variables["outer"].min) < 21 < 59 < float(variables["outer"].max)

    design = {"outer": 40.0, "inner": 35.0, "force <N>": 500.0, "alloy": "Ti"}
    for kind in ("CoSimulation", "ModelExchange"):
        found = simulated("3 tubes.fmu", design, kind)
        assert found["strain"] == pytest.approx(model.predict(design)["strain"][0], rel=1e-6)
        ends = np.ravel(model.interval(design)["stress"])
        assert (found["stress_lower"], found["stress_upper"]) == pytest.approx(ends, rel=1e-5)
        assert not found["out_of_distribution"]
    for change in ({"force <N>": 5e5}, {"inner": 20.0}):
        assert simulated("3 tubes.fmu", design | change)["out_of_distribution"]


@pytest.mark.parametrize("layout", ["related", "one at a time", "levels"])
def test_the_traced_flag_is_that_of_predict(quick_fit, layout):
    random = np.random.default_rng(0)
    runs = random.uniform(1, 2, (60, 3))
    if layout == "related":
        runs[:, 1] = 1.5 + 0.5 * np.sin(6 * runs[:, 0])
    elif layout == "levels":
        runs[:, :2] = random.choice([1, 2], (60, 2))
    else:
        runs = np.where(np.arange(60)[:, None] % 3 == np.arange(3), runs, 1.5)
    inputs, discrete = dict(zip("abc", runs.T, strict=True)), ["a"] * (layout == "levels")
    with warnings.catch_warnings(action="ignore"):
        model = quick_fit(Dataset(inputs, {"y": runs.sum(1)}, discrete=discrete), network="linear")
    designs = np.vstack(
        [runs, np.where(random.random((60, 3)) < 0.5, runs, random.uniform(0.7, 2.3, (60, 3)))]
    )
    region = engine_of(model).region
    flagged = {row for finding in region.findings(designs) for row in finding.rows}
    assert 10 < len(flagged) < 60
    assert set(region.outside(torch.tensor(designs)).nonzero().flatten().tolist()) == flagged


def test_input_fields_are_refused(toy, quick_fit, tmp_path):
    with pytest.raises(OplearnError, match="needs a. Use .onnx"):
        oplearn.export(quick_fit(toy(), network="linear"), tmp_path / "m.fmu")
