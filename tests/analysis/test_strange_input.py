from pathlib import Path

import numpy as np
import pytest

import oplearn
from oplearn import Dataset, Grid, OplearnError, OplearnWarning, Points, Surrogate, problems
from oplearn.surrogate.inputs import find_outside


def share_flagged(model, data):
    engine = model._engine
    found = find_outside(engine, data, extrapolate=True)
    return len({row for one in found for row in one.rows}) / len(data)


def linear(data):
    return oplearn.fit(data, network="linear", quiet=True)


@pytest.mark.parametrize("name", ["poisson", "transport-smooth"])
def test_ordinary_finer_shifted_and_in_other_units(name, tmp_path):
    problem = problems.get(name)
    linear(problem.generate(150, resolution=48)).save(tmp_path / "m.safetensors")
    model = Surrogate.load(tmp_path / "m.safetensors")
    for nodes in (48, 95):
        assert share_flagged(model, problem.generate(50, seed=1, resolution=nodes)) <= 0.02
    assert share_flagged(model, problem.generate(50, resolution=48, shifted=True)) >= 0.9
    for factor in (1e3, 1e-3):
        inputs = problem.generate(20, seed=1, resolution=48).inputs
        assert share_flagged(model, Dataset({k: factor * v for k, v in inputs.items()})) == 1


@pytest.mark.parametrize("count", [15, 30, 300])
def test_few_false_alarms_with_any_number_of_samples_and_heavy_tails(toy, count):
    def make(count, seed):
        a, random = toy(count, (9, 9), seed).inputs["a"], np.random.default_rng([seed, 1])
        return Dataset({"k": np.exp(a), "rate": random.lognormal(size=count)}, {"u": a})

    assert np.mean([share_flagged(linear(make(count, s)), make(200, 9)) for s in range(4)]) <= 0.02


def test_the_warning_names_the_samples_the_field_and_the_reason(toy, run):
    def make(count, seed):
        data = toy(count, seed=seed)
        return Dataset(data.inputs | {"rate": np.linspace(1, 2, count)}, data.outputs)

    model, inputs = linear(make(60, 0)), make(5, 1).inputs
    inputs["rate"][[1, 3]] = 2.3
    message = r"2 of 5. Field 'rate' has values outside .* \(1 to 2\) in sample 1, sample 3."
    with pytest.warns(OplearnWarning, match=message):
        assert model.predict(inputs)["u"].shape == (5, 12)
    with pytest.raises(OplearnError, match=message):
        model.predict(inputs, strict=True)
    model.save("m.safetensors")
    np.savez("new.npz", **inputs)
    assert (
        "sample 3 of new.npz"
        in run("predict", "m.safetensors", "new.npz", "--out", "o.h5", "--strict")[0]
    )
    assert not Path("o.h5").exists()


def test_mirror_images_are_known_if_they_were_declared():
    x, random = np.linspace(0, 1, 32), np.random.default_rng(0)
    a = np.exp(-(((x - random.uniform(0.1, 0.3, (80, 1))) / 0.08) ** 2))
    for symmetries, share in {(): 1, ("flip x",): 0}.items():
        model = linear(Dataset({"a": a}, {"u": a}, symmetries=symmetries))
        # The summary draws one image of each run, so the others are new samples to it.
        assert share_flagged(model, Dataset({"a": a[:, ::-1]})) == pytest.approx(share, abs=0.1)


def test_frames_and_meshes(heat, discs, quick_fit):
    stepper = linear(Dataset.trajectories({"u": heat()}, domain=Grid(boundary="periodic")))
    with pytest.raises(OplearnError, match="Field 'u' has values outside"):
        oplearn.rollout(stepper, {"u": 1000 * heat(1, 1)}, 1, strict=True)
    meshes = discs()
    model = quick_fit(Dataset({}, {"u": meshes["u"]}, domain=Points(meshes["points"])), 1)
    model.record.pop("unusable", None)  # one epoch teaches it nothing, which `strict` refuses too
    model.predict({"points": discs(3, 400, seed=1)["points"]}, strict=True)
    with pytest.raises(OplearnError, match="Field 'points'"):
        model.predict({"points": 1000 * meshes["points"][0]}, strict=True)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_scalar_in_too_large_a_unit(sign):
    rate = sign * np.random.default_rng(0).uniform(1e-4, 1e-3, 100)
    model = linear(Dataset({"rate": rate, "angle": np.roll(rate, 1) - rate.mean()}, {"u": rate}))
    for factor, share in {0.8: 0, 1e-3: 1}.items():
        assert share_flagged(model, Dataset({"rate": factor * rate, "angle": 0 * rate})) == share
