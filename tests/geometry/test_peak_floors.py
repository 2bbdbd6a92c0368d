"""A network's field keeps its peak in a design that is more extreme than the runs."""

from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import oplearn
from oplearn.data.field import TENSOR, Field
from oplearn.data.space import Cloud
from oplearn.operators.hot_spots import peaks_of, raised


def rods(a, b, **more):
    """Clouds of several sizes, with a hot spot of the height exp(4 a b), and `more` of it."""
    x = [np.linspace(0, 1 + row % 3 / 50, 21 + 2 * (row % 4)) for row in range(len(a))]
    heights = np.exp(4 * np.multiply(a, b)) - 1
    u = [1 + h * np.sin(np.pi * one / one[-1]) ** 2 for one, h in zip(x, heights, strict=True)]
    points = oplearn.Points([np.c_[one, 0 * one] for one in x])
    return oplearn.Dataset(
        {"a": a, "b": b}, {"u": u} | {k: f(u) for k, f in more.items()}, domain=points
    )


@pytest.mark.filterwarnings("ignore:Samples unlike")
def test_the_peak_in_a_corner_of_the_ranges(tmp_path):
    a, b = np.random.default_rng(0).random((2, 80))
    a, b, corner = a[a * b < 0.45], b[a * b < 0.45], rods([0.95], [0.95])
    data = rods(a, b, plastic=lambda u: [(one - 1.2).clip(0) for one in u])  # zero in some runs
    oplearn.fit(data, epochs=25, quiet=True).save(tmp_path / "model.safetensors")
    model, bare = (oplearn.Surrogate.load(tmp_path / "model.safetensors") for _ in range(2))
    bare._engine.operator.peaks = None
    peak = corner.outputs["u"][0].max()
    assert bare.predict(corner)["u"][0].max() < 0.4 * peak
    assert model.predict(corner)["u"][0].max() == pytest.approx(peak, rel=0.3)
    assert_allclose(*(np.hstack(one.predict(data)["u"]) for one in (model, bare)), rtol=0.03)


@pytest.mark.filterwarnings("ignore:Samples unlike")
def test_a_field_on_a_part_gets_its_floor_too():
    def on_walls(a, b):
        walls = rods(a, b)
        x, u = walls.inputs["points"], walls.outputs["u"]
        mesh = oplearn.Points([one[::4] for one in x], parts={"wall": oplearn.Points(x)})
        return oplearn.Dataset({"a": a, "b": b}, {"wall/u": u}, domain=mesh)

    a, b = np.random.default_rng(0).random((2, 80))
    corner = on_walls([0.95], [0.95])
    model = oplearn.fit(on_walls(a[a * b < 0.45], b[a * b < 0.45]), epochs=15, quiet=True)
    peak = corner.outputs["wall/u"][0].max()
    assert 0.5 * peak < model.predict(corner)["wall/u"][0].max() < 1.1 * peak


def test_no_floor_lies_above_the_peak_of_a_variant_that_only_the_mesh_shows():
    a = np.random.default_rng(0).uniform(1, 2, 60)
    lengths = np.where(np.arange(60) == 7, 0.7, 1)
    x = [np.linspace(0, length, 21 + 2 * (row % 4)) for row, length in enumerate(lengths)]
    points = oplearn.Points([np.c_[one, 0 * one] for one in x])
    data = oplearn.Dataset({"a": a}, {"u": list(map(np.multiply, a, x))}, domain=points)
    model = oplearn.fit(data, epochs=20, quiet=True)
    assert 7 not in model.record["held_out"][0]
    assert model.predict(data[7])["u"][0].max() == pytest.approx(0.7 * a[7], rel=0.15)


@pytest.mark.parametrize(("kind", "components"), [("numbers", 1), ("vector", 2), (TENSOR, 6)])
def test_a_peak_is_raised_to_its_floor_and_never_lowered(kind, components):
    field = Field(("p", "c"), Cloud((9,)), components=components, kind=kind)
    values = torch.randn(2, 9, components, generator=torch.Generator().manual_seed(0)).double()
    values[:, 3] = torch.nan
    peaks = peaks_of(field, values)
    result = raised(field, values, peaks * torch.tensor([1.5, 0.5]))
    assert_allclose(peaks_of(field, result), peaks * torch.tensor([1.5, 1]))
    assert_allclose(result[1], values[1])
    assert result[0, 3].isnan().all()


@pytest.mark.filterwarnings("ignore:Samples unlike")
def test_a_stored_model_keeps_its_floor():
    stored, corner = Path(__file__).parents[1] / "stored", rods([0.95], [0.95])
    predicted = oplearn.Surrogate.load(stored / "peak-floor-v2.safetensors").predict(corner)["u"][0]
    assert_allclose(predicted, np.load(stored / "peak-floor-v2.npz")["u"], rtol=1e-4)
    assert predicted.max() == pytest.approx(corner.outputs["u"][0].max(), rel=0.15)
