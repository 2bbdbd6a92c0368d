"""Symmetries turn a vector's components, so that the gradient stays a gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from oplearn import Dataset, Grid, OplearnError


def gradient(a):
    return np.stack(np.gradient(a, axis=(1, 2)), -1)


@pytest.fixture(scope="module")
def a(toy):
    return toy(16, (8, 8)).inputs["a"]


def test_predictions_turn_as_a_gradient_does(a, quick_fit):
    options = {"axes": {"v": "n x y c"}, "vectors": ["v"], "symmetries": ["flip x", "swap x y"]}
    model = quick_fit(Dataset({"a": a}, {"v": gradient(a)}, **options), network="fno")
    v = model.predict({"a": a[:2]})["v"]
    assert_allclose(model.predict({"a": a[:2, ::-1]})["v"], v[:, ::-1] * [-1, 1], atol=1e-5)
    swapped = model.predict({"a": a[:2].swapaxes(1, 2)})["v"]
    assert_allclose(swapped, v.swapaxes(1, 2)[..., ::-1], atol=1e-5)


def test_components_that_are_no_vector_cannot_be_flipped(a):
    with pytest.raises(OplearnError, match="vectors"):
        Dataset({"a": a}, {"v": gradient(a)}, axes={"v": "n x y c"}, symmetries=["flip x"])


def test_a_vector_on_a_descending_axis_keeps_its_physical_sign(a, quick_fit):
    def predicted(step):
        v, grid = (
            gradient(a)[:, :, ::step],
            Grid(coordinates={"y": np.arange(8.0)[::step], "x": range(8)}),
        )
        options = {"axes": {"v": "n x y c"}, "vectors": ["v"], "symmetries": ["swap x y"]}
        data = Dataset({"a": a[:, :, ::step]}, {"v": v}, domain=grid, **options)
        return quick_fit(data, network="fno").predict(data[:2])["v"][:, :, ::step]

    assert_allclose(predicted(-1), predicted(1), atol=1e-4)
