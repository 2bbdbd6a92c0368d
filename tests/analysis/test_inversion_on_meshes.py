"""Inversion on meshes, between nodes, and for every network."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import Delaunay

from oplearn import Dataset, Grid, Points, invert

RANDOM = np.random.default_rng(0)
XY = np.r_[RANDOM.uniform(0, 1, (120, 2)), [[0, 0], [0, 1], [1, 0], [1, 1]]]
MESH = Points(XY, cells=Delaunay(XY).simplices)
K, Q = RANDOM.uniform(1, 3, (2, 30))


def head(xy, k, q):
    x, y = np.moveaxis(xy, -1, 0)
    return 100 + x / k + q * y - q / k * np.exp(-((x - 0.4) ** 2 + (y - 0.6) ** 2) / 0.05)


def heads(xy):
    return np.array([head(xy, k, q) for k, q in zip(K, Q, strict=True)])


@pytest.mark.parametrize("network", ["linear", "gp", "mlp", "deeponet"])
def test_every_network_on_a_shared_mesh(network, quick_fit):
    model = quick_fit(Dataset({"k": K, "q": Q}, {"h": heads(XY)}, domain=MESH), 40, network)
    found = invert(model, {"h": head(XY[:12], 2.2, 1.6)}, at=XY[:12], noise=1e-3, known={"k": 2.2})
    assert abs(found.estimate["q"] - 1.6) < 3 * found.spread["q"] < Q.std() * 2.5
    again = model.predict({"k": 2.2, "q": float(found.estimate["q"])}, at=XY[:12])["h"][0]
    assert_allclose(found.readings["h"], again, rtol=1e-7)


def test_a_field_on_a_shared_mesh(quick_fit):
    f = RANDOM.normal(size=(40, 3)) @ np.c_[np.ones(len(XY)), XY].T
    model = quick_fit(Dataset({"f": f[1:]}, {"u": 3 * f[1:] + 1}, domain=MESH), 1, "gp")
    found = invert(model, {"u": 3 * f[0, :6] + 1}, at=XY[:6], noise=1e-4)
    assert_allclose(found.estimate["f"], f[0], atol=1e-2)


@pytest.mark.parametrize("domain", ["mesh", "masked grid"])
def test_exact_readings_between_nodes_are_explained(domain, quick_fit):
    origin, inputs = np.array([5e5, 5.2e6]), {"k": K, "q": Q}
    if domain == "mesh":
        mesh = Points(origin + 400 * XY, cells=Delaunay(XY).simplices)
        data = Dataset(inputs, {"h": heads(XY)}, domain=mesh)
    else:
        line = np.linspace(0, 1, 13)
        h = heads(np.stack(np.meshgrid(line, line, indexing="ij"), -1))
        h[:, 7:, :6] = np.nan
        grid = Grid(coordinates={"x": origin[0] + 400 * line, "y": origin[1] + 400 * line})
        data = Dataset(inputs, {"h": h}, domain=grid)
    model = quick_fit(data, 1, "gp", {"steps": 30})
    for seed in range(4):
        at = np.random.default_rng(seed).uniform([0, 0], [0.53, 1], (10, 2))
        found = invert(model, {"h": head(at, 2.2, 1.6)}, at=origin + 400 * at, noise=0)
        assert found.explained
        for name, truth in {"k": 2.2, "q": 1.6}.items():
            assert abs(found.estimate[name] - truth) < min(6 * found.spread[name], 0.015 * truth)


def test_the_better_of_two_solutions_is_found(quick_fit):
    a = np.linspace(0, 3, 60)
    model = quick_fit(Dataset({"a": a}, {"s": np.sin(4 * a), "c": a}), 1, "gp", {"steps": 30})
    found = invert(model, {"s": np.sin(4 * 2.6), "c": 2.6}, noise={"s": 1e-3, "c": 0.1})
    assert found.estimate["a"] == pytest.approx(2.6, abs=0.01)
