"""Modes that training never held are not amplified, and usual inputs pass as they are."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import oplearn
from oplearn import Dataset, Grid, Surrogate
from oplearn.nn.basis import Basis
from oplearn.nn.spectral import SpectralConvolution
from oplearn.operators.detail_limit import DetailLimit

pytestmark = pytest.mark.filterwarnings("ignore::oplearn.OplearnWarning")  # unusual on purpose


def poisson(count, modes, boundary, nodes=64, seed=0):
    """Exact solutions of −u'' = f − 5, in units of the first mode."""
    k, periodic = np.arange(1, modes + 1), boundary == "periodic"
    angles = np.pi * (1 + periodic) * np.outer(k, np.linspace(0, 1, nodes, endpoint=not periodic))
    waves = np.cos(angles) if boundary == "neumann" else np.sin(angles)
    c = np.random.default_rng(seed).normal(size=(count, modes))
    return Dataset({"f": 5 + c @ waves}, {"u": c / k**2 @ waves}, domain=Grid(boundary=boundary))


@pytest.mark.parametrize("boundary", ["dirichlet", "neumann", "periodic", "free"])
def test_the_error_is_about_that_of_dropping_them(boundary, quick_fit, tmp_path):
    recipe = {"block": "plain", "depth": 1, "modes": 10, "diagonal": True, "stencil": False}
    model = quick_fit(poisson(100, 4, boundary), 25, "fno", recipe | {"batch_size": 16})
    model.save(tmp_path / "m")
    model = Surrogate.load(tmp_path / "m")
    usual = model.evaluate(poisson(20, 4, boundary, seed=1)).relative_l2["u"]
    for nodes in (64, 127):
        shifted = model.evaluate(poisson(20, 28, boundary, nodes, seed=1)).relative_l2["u"]
        assert shifted < 1.5 * usual + 0.15 < 1


@pytest.mark.parametrize("shape", [(2,), (3,), (2, 9), (9, 3)])
def test_the_shortest_axes(shape, toy, quick_fit):
    data = toy(12, shape, axes="n x y"[: 1 + 2 * len(shape)])
    assert np.isfinite(quick_fit(data, 1, "fno").predict(data)["u"]).all()


def steps(count, nodes, seed):
    places = np.random.default_rng(seed).uniform(0.2, 0.8, (count, 1))
    return torch.tensor(2.0 * (np.linspace(0, 1, nodes) > places) - 1)[..., None].float()


@pytest.mark.parametrize("kind", ["fourier", "sine", "cosine"])
@pytest.mark.parametrize("modes", [4, 16])
def test_rough_inputs_pass_whole_on_any_grid_and_at_any_size(kind, modes):
    limit = DetailLimit.learn(steps(20, 33, 0), [Basis(kind, modes, "endpoints", 0.25)])
    for nodes, size in [(33, 1), (12, 1), (129, 1), (33, 10)]:
        values = size * steps(50, nodes, 1)
        assert_array_equal(limit.apply(values), values)


def test_an_unseen_mode_is_dropped_and_the_rest_stays():
    x, c = np.linspace(0, 1, 33), np.random.default_rng(0).normal(size=(21, 3, 3))
    waves = np.sin(np.pi * np.outer([1, 2, 3, 5], x))
    values = torch.tensor(np.einsum("nij,ix,jy->nxy", c, waves[:3], waves[:3]) - 0.3)[..., None]
    limit = DetailLimit.learn(values[:20].float(), [Basis("sine", 8, "endpoints")] * 2)
    unseen = torch.tensor(np.outer(waves[0], waves[3]))[..., None]
    assert_allclose(limit.apply(values[20:] + unseen), values[20:], atol=0.02)


def test_a_smooth_spectrum_reaches_modes_that_training_never_held():
    """Fitted to Poisson's equation on 12 sines along each axis, it solves it on the 16th."""
    layer = SpectralConvolution(1, [Basis("sine", 20, "endpoints")] * 2, smooth=True).double()
    sines = torch.sin(torch.pi * torch.arange(1, 17)[:, None] * torch.linspace(0, 1, 25)).double()

    def gains(weight):
        f = sines.sum(0).outer(sines.sum(0))[None, ..., None]
        u = torch.func.functional_call(layer, {"weight": weight}, f)[0, ..., 0]
        k = torch.arange(1, 17) ** 2
        return sines @ u @ sines.T / 12**2 * (k[:, None] + k)  # 1 for the right answer

    units = torch.eye(len(layer.weight)).double().view(-1, *layer.weight.shape)
    seen = torch.stack([gains(unit)[:12, :12].flatten() for unit in units], 1)
    weight = torch.linalg.lstsq(seen, torch.ones(144, 1).double()).solution
    assert_allclose(gains(weight.view_as(layer.weight)), 1, atol=0.02)


def test_barely_resolved_inputs_are_as_good_on_a_finer_grid(quick_fit):
    """u is the integral of an input that jumps at most of the coarse nodes."""
    noise = np.random.default_rng(0).normal(size=(200, 37))
    a = np.sign(sum(noise[:, k : k + 33] for k in range(5)))
    u = 1 + np.cumsum(a, 1) / 8
    model = quick_fit(oplearn.Dataset({"a": a[:160, ::2]}, {"u": u[:160, ::2]}), 8)
    coarse, fine = (
        model.evaluate(oplearn.Dataset({"a": a[160:, ::k]}, {"u": u[160:, ::k]})).relative_l2["u"]
        for k in (2, 1)
    )
    assert not model._engine.operator.refines
    assert fine < 1.15 * coarse
