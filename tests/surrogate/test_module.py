"""`model.module()` gives what `predict` gives, with the gradients that differences give."""

import numpy as np
import pytest
import torch

import oplearn
from oplearn import Dataset, OplearnError, OplearnWarning, Points
from oplearn.operators.networks import ON_GRIDS


def tensors(inputs, rows=slice(2)):
    return {name: torch.tensor(np.asarray(values)[rows]) for name, values in inputs.items()}


def check(model, given, fixed=None, predict=None, **options):
    """Along a random direction in each input, against central differences of `predict`."""
    fixed, random = fixed or {}, torch.Generator().manual_seed(0)

    def predicted(values):
        arrays = {name: one.detach().numpy() for name, one in values.items()}
        return (predict or model.predict)(arrays | fixed)

    given = {name: values.clone().requires_grad_() for name, values in given.items()}
    found = model.module(**options)(given | fixed)
    expected = predicted(given)
    assert found.keys() == expected.keys()
    for name, values in found.items():
        np.testing.assert_allclose(values.detach(), expected[name], rtol=1e-8, atol=1e-11)
    sum(values.square().nansum() for values in found.values()).backward()
    for name, values in given.items():
        step = 1e-5 * torch.randn(values.shape, generator=random, dtype=torch.float64)
        ahead, behind = (
            sum(np.nansum(one**2) for one in predicted(given | {name: values + s}).values())
            for s in (step, -step)
        )
        assert float((values.grad * step).sum()) == pytest.approx((ahead - behind) / 2, rel=1e-4)
        assert values.grad.any()


@pytest.fixture(scope="module")
def rated(toy):
    data, rate = toy(24, (9, 6)), np.linspace(1, 2, 24)
    u = np.stack([data.outputs["u"], -data.inputs["a"]], 1) * rate[:, None, None, None]
    inputs = {"a": data.inputs["a"], "rate": rate[:, None]}
    grid = oplearn.Grid(coordinates={"y": np.linspace(3, 1, 9)})
    return Dataset(inputs, {"u": u}, axes={"a": "n y x", "u": "n c y x"}, domain=grid)


@pytest.mark.parametrize("network", sorted({*ON_GRIDS} - {"rno"}))
def test_every_network(network, rated, quick_fit):
    check(quick_fit(rated, 1, network), tensors(rated.inputs))


def test_a_blend(pytestconfig):
    model = oplearn.Surrogate.load(pytestconfig.rootpath / "tests/stored/blend-v2.safetensors")
    assert "blend" in repr(model)
    check(model, tensors({"a": [1.5, 2.5], "b": [2.0, 1.2]}))


@pytest.mark.parametrize("network", ["fno", "rno"])
def test_steps_in_time(network, heat, quick_fit):
    u, push = heat(12, 6), np.random.default_rng(0).normal(size=(12, 6))
    data = Dataset.trajectories({"u": u}, forcing={"push": push}, inputs={"k": push[:, 0]})
    model = quick_fit(data, 1, network)
    given = tensors({"u": u[:, :4], "push": push, "k": push[:, 0]})
    check(model, given, predict=lambda inputs: oplearn.rollout(model, inputs, 2), steps=2)
    assert model.module()(given)["u"].shape == (2, 1, 16)
    with pytest.raises(OplearnError, match="'push' needs 7 frames"):
        model.module(steps=3)(given)


def test_masks_and_histories(toy, quick_fit):
    data, times = toy(16, (8, 6)), np.array([0, 1, 3.0])
    k, load = np.exp(2 * data.inputs["a"]), np.random.default_rng(0).normal(size=(16, 3))
    u = data.outputs["u"][:, None] * load[..., None, None]
    k[:, :2, :2] = u[:, :, :2, :2] = np.nan
    axes = {"u": "n t x y", "load": "n t", "k": "n x y"}
    data = Dataset({"k": k, "load": load}, {"u": u}, axes=axes, times=times)
    model = quick_fit(data, 1, "gp", {"scaling": {"k": "log"}})
    check(model, tensors(data.inputs))
    with pytest.raises(OplearnError, match="only the grid of training"):
        model.module()({"k": torch.ones(1, 16, 12), "load": 1})
    with pytest.raises(OplearnError, match="is not positive"):
        model.module()({"k": -1, "load": 1})


def test_points_that_differ_by_run(discs, quick_fit):
    runs = discs(12)
    domain = Points(runs["points"], cells=runs["cells"])
    model = quick_fit(Dataset({"f": runs["f"]}, {"u": runs["u"]}, domain=domain), 1, "transformer")
    given = {"points": torch.tensor(runs["points"][0])[None], "f": torch.tensor(runs["f"][:1])}
    check(model, given, {"cells": runs["cells"][0]})
    several = {name: runs[name][:3] for name in ("points", "cells", "f")}
    for ours, theirs in zip(model.module()(several)["u"], model.predict(several)["u"], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
    with pytest.raises(OplearnError, match="Give their cells"):
        model.module()(given)


@pytest.mark.parametrize("network", ["gp", "transformer"])
def test_a_shared_mesh(network, discs, quick_fit):
    runs, f = discs(1), np.linspace(1, 2, 12)
    points, cells = runs["points"][0], runs["cells"][0]
    data = Dataset({"f": f}, {"u": np.outer(f, runs["u"][0])}, domain=Points(points, cells=cells))
    model = quick_fit(data, 1, network)
    check(model, tensors({"f": f}))
    check(model, tensors({"f": f}), {"points": points})
    if network == "gp":
        with pytest.raises(OplearnError, match="only the mesh of its training runs"):
            model.module()({"f": 1.5, "points": 2 * points})


def test_a_curvilinear_grid_for_each_run(toy, quick_fit):
    data, r = toy(12, (6, 5)), np.linspace(1, 2, 12)
    x, y = np.meshgrid(np.linspace(0, 1, 6), np.linspace(0, 1, 5), indexing="ij")
    grid = oplearn.Grid(coordinates={"x": x, "y": y * (1 + x * r[:, None, None])})
    data = Dataset({"a": data.inputs["a"], "r": r}, data.outputs, domain=grid)
    check(quick_fit(data, 1, "fno"), tensors({k: data.inputs[k] for k in ("a", "r", "points")}))


@pytest.mark.parametrize("network", ["fno", "gp"])
def test_it_follows_its_inputs_and_leaves_the_model_alone(network, rated, quick_fit):
    model, given = quick_fit(rated, 1, network), tensors(rated.inputs)
    weights = {name: values.clone() for name, values in model.network.state_dict().items()}
    expected = model.predict(rated[:2])["u"]
    module = torch.nn.Sequential(model.module()).half().float().train()
    single = {name: values.float().requires_grad_() for name, values in given.items()}
    found = module(single)["u"]
    assert found.dtype == torch.float32
    np.testing.assert_allclose(found.detach(), expected, atol=1e-4)
    np.testing.assert_allclose(module(given)["u"], expected, atol=1e-11)

    found.sum().backward()
    slope = torch.func.grad(lambda rate: module(given | {"rate": rate})["u"].sum())(given["rate"])
    np.testing.assert_allclose(single["rate"].grad, slope, rtol=1e-3)
    for parameter in module.parameters():
        parameter.zero_()
    for name, values in model.network.state_dict().items():
        assert values.dtype == weights[name].dtype
        assert values.equal(weights[name])
    assert all(one.requires_grad and one.grad is None for one in model.network.parameters())


def test_numbers_hold_for_all_samples_and_mistakes_are_named(rated, quick_fit):
    model, a = quick_fit(rated, 1, "linear"), rated.inputs["a"][:3]
    module = model.module()
    given = {"a": a, "rate": 1.5}
    np.testing.assert_allclose(module(given)["u"], model.predict(given)["u"], atol=1e-11)
    with pytest.warns(OplearnWarning, match="'a' varies far more or far less"):
        even = [module({"a": v, "rate": [1.2, 1.4]})["u"] for v in (0.2, np.full((2, 9, 6), 0.2))]
    assert even[0].equal(even[1])
    with pytest.raises(OplearnError, match="needs a, rate"):
        module({"a": a})
    with pytest.raises(OplearnError, match="equally many"):
        module({"a": a, "rate": torch.ones(2)})
    with pytest.raises(OplearnError, match="steps is for a model that steps"):
        model.module(steps=2)
