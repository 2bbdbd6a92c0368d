import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from numpy.testing import assert_allclose

import oplearn
from oplearn import Dataset, OplearnError, OplearnWarning, Points

CUBE = np.array(
    [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1.0]]
)


def dataset(meshes, unit=1):
    points = Points([unit * x for x in meshes["points"]], cells=meshes["cells"])
    return Dataset({"f": meshes["f"]}, {"u": meshes["u"]}, domain=points)


@pytest.fixture(scope="module")
def model(discs, quick_fit):
    return quick_fit(
        dataset(discs(100)), 12, recipe={"width": 16, "tokens": 8, "learning_rate": 0.01}
    )


@pytest.mark.parametrize(
    ("kind", "corners", "volume"),
    [
        ("hexahedron", range(8), 1),
        ("wedge", [0, 1, 3, 4, 5, 7], 1 / 2),
        ("pyramid", range(5), 1 / 3),
        ("tetra", [0, 1, 3, 4], 1 / 6),
    ],
)
@given(strategies.integers(0, 99))
def test_weights_add_up_to_the_volume(kind, corners, volume, seed):
    A = np.random.default_rng(seed).normal(size=(3, 3)) * 1e-6
    points = Points(CUBE @ A, cells={kind: [list(corners)], "triangle": [list(corners)[:3]]})
    weights = Dataset({}, domain=points).inputs["weights"]
    assert weights.sum() == pytest.approx(volume * abs(np.linalg.det(A)), rel=1e-6, abs=0)


def test_a_surface_of_mixed_cells():
    cells = {"quad": [[0, 1, 6, 7]], "triangle": [[0, 1, 2]]}
    (weights,) = Dataset({}, domain=Points(CUBE, cells=cells)).inputs["weights"]
    assert weights[[0, 2, 6, 3]] == pytest.approx([2**0.5 / 4 + 1 / 6, 1 / 6, 2**0.5 / 4, 0])


@pytest.mark.parametrize(
    ("message", "fields", "options"),
    [
        ("subtract 1", {}, {"cells": [[6, 7, 8]]}),
        ("do not show their type", {}, {"cells": [[0, 1, 3, 4]]}),
        ("a finite weight for each", {}, {"weights": -np.ones(8)}),
        ("which has 8 points", {"u": np.ones((2, 7))}, {}),
        ("in sample 1, which has 8 points", {"u": [np.ones(8), np.ones(9)]}, {}),
        ("is the domain's", {"points": np.ones((2, 8))}, {}),
    ],
)
def test_refusals(message, fields, options):
    with pytest.raises(OplearnError, match=message):
        Dataset(fields, domain=Points(CUBE, **options))


def test_it_learns_and_its_error_is_weighted_by_the_cells(model, discs):
    test = dataset(discs(10, seed=1))
    samples = zip(model.predict(test)["u"], test.outputs["u"], test.inputs["weights"], strict=True)
    errors = [np.sqrt(w @ (found - u) ** 2 / (w @ u**2)) for found, u, w in samples]
    assert model.evaluate(test).per_sample["u"] == pytest.approx(errors, rel=1e-5)
    assert np.mean(errors) < 0.3 * model.record["baselines"]["linear"]["u"]


def test_a_ragged_batch_equals_its_samples_one_at_a_time(model, discs):
    test = dataset(discs(5, seed=1))
    for row, together in enumerate(model.predict(test)["u"]):
        assert_allclose(model.predict(test[row])["u"][0], together, atol=1e-5)


def test_order_and_a_bare_number(model, discs):
    one = dataset(discs(1, seed=1))
    (x,), (w,), order = (
        one.inputs["points"],
        one.inputs["weights"],
        np.random.default_rng(0).permutation,
    )
    order = order(len(x))
    found = model.predict({"points": x[order], "weights": w[order], "f": float(one.inputs["f"][0])})
    assert_allclose(found["u"][0], model.predict(one)["u"][0][order], atol=1e-5)


def test_refining_half_of_a_mesh_barely_moves_the_output(model, discs):
    from scipy.spatial import Delaunay

    (x,), (cells,) = map(discs(1, 200, seed=1).get, ("points", "cells"))
    corners = x[cells][x[cells][..., 0].min(1) > 0]
    finer = np.vstack([x, *(np.roll([0.5, 0.3, 0.2], k) @ corners for k in range(3))])

    def output(points, **options):
        return model.predict(Dataset({"f": [1.5]}, domain=Points(points, **options)))["u"][
            0, : len(x)
        ]

    usual = output(x, cells=cells)
    moved = np.linalg.norm(output(finer, cells=Delaunay(finer).simplices) - usual)
    with pytest.raises(OplearnError, match="had cells or weights in training"):
        output(finer)
    with pytest.warns(OplearnWarning, match="unusual mean"):
        unweighted = np.linalg.norm(output(finer, weights=np.full(len(finer), 0.01)) - usual)
    assert moved < min(0.01 * np.linalg.norm(usual), 0.2 * unweighted)


def test_the_unit_of_length_changes_nothing(discs, quick_fit):
    errors = [quick_fit(dataset(discs(10), unit), 1).record["relative_l2"] for unit in (1, 1e-9)]
    assert errors[1]["validation"] == pytest.approx(errors[0]["validation"], rel=1e-2)


def test_padding_has_no_gradient():
    torch.manual_seed(0)
    a = torch.randn(1, 9, 2, requires_grad=True)
    network = oplearn.nn.Transformer(2, 1, 8, 2, tokens=4, heads=2)
    network(a, torch.tensor([[1.0] * 6 + [0] * 3]))[:, :3].sum().backward()
    assert (a.grad[0].abs().sum(1) > 0).tolist() == [True] * 6 + [False] * 3


@pytest.mark.parametrize(
    "network", ["fno", "cno", "rno", "deeponet", "linear", torch.nn.Linear(1, 1)]
)
def test_other_networks_refuse_points_and_name_one_that_can(discs, quick_fit, network):
    with pytest.raises(OplearnError, match="scattered points. Use 'transformer'"):
        quick_fit(dataset(discs(6)), network=network)


def test_a_model_of_a_grid_refuses_points(toy, quick_fit):
    with pytest.raises(OplearnError, match="'transformer'"):
        quick_fit(toy(), network="linear").predict(
            Dataset({"a": np.ones((1, 8))}, domain=Points(CUBE))
        )


def test_shapes_alone_give_vectors_and_a_scalar(discs, quick_fit):
    points = discs(8)["points"]
    outputs = {"v": [x.T for x in points], "size": [np.ptp(x) for x in points]}
    found = quick_fit(Dataset({}, outputs, domain=Points(points)), 1).predict({"points": points})
    assert [v.shape for v in found["v"]] == [x.T.shape for x in points]
    assert found["size"].shape == (8,)


def test_a_large_cloud_is_predicted_in_pieces_as_it_is_whole():
    torch.manual_seed(0)
    network = oplearn.nn.Transformer(3, 2, 16, 2, tokens=8, heads=2).double()
    a, weights = torch.randn(2, 9000, 3).double(), torch.rand(2, 9000).double()
    whole = network(a, weights).detach()
    with torch.no_grad():
        torch.testing.assert_close(network(a, weights), whole)


def test_large_meshes_train_on_subsets_of_their_points(monkeypatch):
    monkeypatch.setattr("oplearn.fitting.batches.POINTS_A_STEP", 40)
    random, seen = np.random.default_rng(0), set()
    clouds, load = [random.random((n, 2)) for n in range(300, 324)], random.uniform(1, 2, 24)
    u = [a * x[:, 0] for a, x in zip(load, clouds, strict=True)]
    data = oplearn.Dataset({"load": load}, {"u": u}, domain=oplearn.Points(clouds))
    forward = oplearn.nn.Transformer.forward

    def watched(self, a, weights):
        seen.update([a.shape[1]] if torch.is_grad_enabled() else [])
        return forward(self, a, weights)

    monkeypatch.setattr(oplearn.nn.Transformer, "forward", watched)
    model = oplearn.fit(data[:20], network="transformer", epochs=25, quiet=True)
    assert seen == {40}
    assert model.evaluate(data[20:]).relative_l2["u"] < 0.1
