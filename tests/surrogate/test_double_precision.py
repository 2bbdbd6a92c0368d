"""A float64 copy of any operator is smooth to rounding: tiny differences agree with autograd."""

import copy
from pathlib import Path

import pytest
import torch

from oplearn import Dataset, Grid, Surrogate
from oplearn.operators.networks import ON_GRIDS

STORED = Path(__file__).parents[1] / "stored"

pytestmark = pytest.mark.filterwarnings("ignore::oplearn.OplearnWarning")  # they learn little


def check(model, finer=0, points=False):
    single = model._engine.operator
    schema, random = single.schema, torch.Generator().manual_seed(0)

    def shape(field, frames):
        grid = field.frame.shape
        return (*(n + finer for n in grid), *[frames] * bool(field.frames))

    def draw():
        return {
            name: torch.rand(2, *shape(f, schema.history), f.components, generator=random).double()
            for name, f in schema.given.items()
        }

    inputs, direction = draw(), draw()
    shapes = {name: shape(field, 2) for name, field in schema.outputs.items()}
    places = {
        name: torch.rand(3, len(field.axes), generator=random).double().numpy()
        for name, field in schema.outputs.items()
        if points and field.axes
    }

    def total(operator, t):
        moved = {k: (v + t * direction[k]).to(t.dtype) for k, v in inputs.items()}
        if places:
            found = operator.predict_at(moved, shapes, places)
        else:
            found = operator.predict(moved, shapes)
        assert {values.dtype for values in found.values()} == {t.dtype}
        return sum(values.square().mean() for values in found.values())

    before = total(single, torch.zeros(()))  # which fills every cache with float32
    double, t = copy.deepcopy(single).double(), torch.zeros((), dtype=torch.float64)
    value = total(double, t.requires_grad_())
    step = 1e-4 if single.name == "gp" else 1e-8  # its large weights cancel, which costs digits
    slope = (total(double, t + step) - total(double, t - step)) / (2 * step)
    assert value.item() == pytest.approx(before.item(), rel=1e-4)
    assert slope.item() == pytest.approx(torch.autograd.grad(value, t)[0].item(), rel=1e-4)
    assert total(single, torch.zeros(())) == before


@pytest.mark.parametrize(
    "path",
    sorted(path for name in ON_GRIDS for path in STORED.glob(f"model-{name}-*.safetensors")),
    ids=lambda p: p.stem,
)
def test_each_network_on_its_grid_on_a_finer_one_and_at_points(path):
    model = Surrogate.load(path, device="cpu")
    for options in ({}, {"finer": 3}, {"points": True}):
        check(model, **options)


def test_scattered_points():
    check(Surrogate.load(STORED / "points-v1.safetensors", device="cpu"))


@pytest.mark.parametrize("network", ON_GRIDS)
def test_steps_in_time_with_a_symmetry(network, heat, quick_fit):
    data = Dataset.trajectories(
        {"u": heat(6, 4)}, domain=Grid(boundary="periodic"), symmetries=["negate u"]
    )
    check(quick_fit(data, 1, network, {"history": 2, "conserve": True}))


def test_the_mean_over_symmetries_with_the_fft(toy, quick_fit):
    data = toy(6, (300,), domain=Grid(boundary="periodic"), symmetries=["flip x"])
    check(quick_fit(data, 1, "fno", {"modes": 150}))
