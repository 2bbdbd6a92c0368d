"""Flat networks on one mesh, and on meshes that move but keep their numbering."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import Delaunay

import oplearn
from oplearn import Dataset, OplearnError, Points, Surrogate

XY = np.r_[[[0, 0], [1, 0], [0, 1], [1, 1]], np.random.default_rng(0).random((36, 2))]
CELLS = Delaunay(XY).simplices


def runs(count=30, seed=0, xy=XY):
    ab = np.random.default_rng(seed).uniform(1, 2, (count, 2))
    inputs = {"a": ab[:, 0], "b": ab[:, 1]}
    return Dataset(inputs, {"u": ab @ xy.T}, domain=Points(xy, cells=CELLS))


@pytest.fixture(scope="module")
def model(quick_fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("mesh") / "m.safetensors"
    quick_fit(runs(), network="linear").save(path)
    return Surrogate.load(path)


def test_the_parameters_are_enough(model):
    assert_allclose(model.predict({"a": 1.2, "b": 1.7})["u"][0], XY @ [1.2, 1.7], atol=5e-3)
    found = model.predict({"a": [1.2], "b": [1.7]}, at=[[0.3, 0.6]])["u"]
    assert_allclose(found, [[0.3 * 1.2 + 0.6 * 1.7]], atol=5e-3)


def test_another_mesh_is_refused(model):
    for xy in (XY * 1.1, XY[::-1]):
        with pytest.raises(OplearnError, match="knows only the mesh"):
            model.evaluate(runs(xy=xy))


def test_map_coordinates_do_not_hide_another_mesh(quick_fit):
    corner = np.array([512_345.0, 5_412_345.0])
    model = quick_fit(runs(xy=corner + 4 * XY), network="linear")
    with pytest.raises(OplearnError, match="knows only the mesh"):
        model.predict(runs(xy=corner + XY * [4, 4.8]))


@pytest.mark.slow
def test_a_band_an_inversion_and_an_export(model, tmp_path):
    lower, upper = oplearn.calibrate(model, runs(seed=1)).interval({"a": 1.2, "b": 1.7})["u"]
    assert (lower[0] <= XY @ [1.2, 1.7]).all()
    assert (upper[0] >= XY @ [1.2, 1.7]).all()
    at = np.array([[0.1, 0.8], [0.9, 0.1]])
    found = oplearn.invert(model, {"u": at @ [1.3, 1.8]}, at=at, noise=1e-3)
    assert found.estimate["b"] == pytest.approx(1.8, abs=0.02)
    runtime = pytest.importorskip("onnxruntime")
    oplearn.export(model, tmp_path / "m.onnx")
    feeds = {"a": np.array([1.2]), "b": np.array([1.7])}
    u = runtime.InferenceSession(tmp_path / "m.onnx").run(["u"], feeds)[0]
    assert_allclose(u[0], XY @ [1.2, 1.7], atol=5e-3)


@pytest.mark.parametrize("network", ["mlp", "deeponet", "transformer"])
def test_other_networks_score_what_they_predict(network, quick_fit):
    test, model = runs(4, 1), quick_fit(runs(), network=network)
    error = model.predict({k: test.inputs[k] for k in "ab"})["u"] - test.outputs["u"]
    assert model.evaluate(test).max_error["u"] == pytest.approx(abs(error).max(), rel=1e-3)


def test_a_mesh_that_moves(quick_fit):
    xy = XY * np.random.default_rng(0).uniform(1, 2, (30, 1, 2))
    data = Dataset({}, {"u": xy @ [1, 2]}, domain=Points(xy, cells=CELLS))
    model, new = quick_fit(data, network="linear"), XY * [1.4, 1.6]
    assert_allclose(model.predict({"points": new[None]})["u"][0], new @ [1, 2], atol=0.01)
    assert_allclose(model.predict({"points": new[None]}, at=[[1.2, 1.3]])["u"], [[3.8]], atol=0.01)
    with pytest.raises(OplearnError, match="numbering"):
        model.predict({"points": new[None, ::-1], "cells": len(XY) - 1 - CELLS})
