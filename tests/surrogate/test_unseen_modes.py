"""Modes that training never held are not amplified, and usual inputs pass as they are."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from oplearn import Dataset, Grid, Surrogate
from oplearn.nn.basis import Basis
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
