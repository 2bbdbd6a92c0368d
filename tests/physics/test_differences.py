import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from oplearn import Grid, OplearnError, physics, problems
from oplearn.problems.elliptic import five_point_matrix


def stretched(count):
    s = np.linspace(0, 1, count)
    return 2 * s + 0.6 * s**2


GRIDS = {
    "even": lambda n: (Grid((2, 3)), np.linspace(0, 2, n), np.linspace(0, 3, n + 2)),
    "uneven and descending": lambda n: (
        Grid(coordinates={"x": stretched(n), "y": stretched(n + 2)[::-1]}),
        stretched(n),
        stretched(n + 2)[::-1],
    ),
    "periodic": lambda n: (
        Grid(2 * np.pi, boundary="periodic"),
        *(np.arange(m) * 2 * np.pi / m for m in (n, n + 2)),
    ),
    "periodic, last node repeated": lambda n: (
        Grid(2 * np.pi, boundary="periodic", nodes="endpoints"),
        *(np.linspace(0, 2 * np.pi, m) for m in (n, n + 2)),
    ),
}


def errors(kind, count):
    grid, x, y = GRIDS[kind](count)
    x, y = torch.tensor(x.copy())[None, :, None], torch.tensor(y.copy())[None, None]
    u, a = x.sin() * (2 * y).cos(), 2 + x.cos() + 0 * y
    ux, uy = x.cos() * (2 * y).cos(), -2 * x.sin() * (2 * y).sin()
    pairs = [
        *zip(physics.gradient(u, grid), (ux, uy), strict=True),
        (physics.divergence([ux, uy], grid), -5 * u),
        (physics.laplacian(u, grid), -5 * u),
        (physics.diffusion(a, u, grid), -5 * a * u - x.sin() * ux),
        (physics.diffusion(a, u, grid, mean="harmonic"), -5 * a * u - x.sin() * ux),
    ]
    assert not any(found[:, 1:-1, 1:-1].isnan().any() for found, _ in pairs)
    return np.array([(found - exact).nan_to_num().abs().max() for found, exact in pairs])


@pytest.mark.parametrize("kind", GRIDS)
def test_every_difference_is_of_second_order(kind):
    assert np.log2(errors(kind, 49) / errors(kind, 99)) == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize("nodes", ["endpoints", "centres"])
@pytest.mark.parametrize(("boundary", "wave"), [("neumann", torch.cos), ("dirichlet", torch.sin)])
def test_a_declared_boundary_keeps_the_order(boundary, wave, nodes):
    def error(n):
        x = (
            torch.linspace(0, 1, n).double()
            if nodes == "endpoints"
            else (torch.arange(n) + 0.5) / n
        )
        u = wave(torch.pi * x.double())[None]
        found = physics.laplacian(u, Grid(boundary=boundary, nodes=nodes)) + torch.pi**2 * u
        assert found.isnan().sum() == 2 * ((boundary, nodes) == ("dirichlet", "endpoints"))
        return float(found.nan_to_num().abs().max())

    assert np.log2(error(16) / error(32)) == pytest.approx(2, abs=0.15)


@given(st.integers(0, 10**6))
def test_what_leaves_one_cell_enters_another_and_none_enters_a_mask(seed):
    random = np.random.default_rng(seed)
    u, a = torch.tensor(random.uniform(1, 2, (2, 3, 7, 5)))
    u[torch.tensor(random.random(u.shape) < 0.2)] = torch.nan
    found = physics.diffusion(a, u, Grid((3, 2), boundary="neumann", nodes="centres"))
    assert (found.isnan() == u.isnan()).all()
    assert found.nansum((1, 2)).abs().max() < 1e-10


def test_a_parabola_has_its_exact_slope_beside_a_mask():
    x = torch.linspace(0, 1, 12, dtype=torch.float64)
    u = (x**2).masked_fill(torch.arange(12) == 5, torch.nan)[None].requires_grad_()
    (slope,) = physics.gradient(u, Grid())
    torch.testing.assert_close(slope, 2 * x + 0 * u, equal_nan=True)
    assert torch.autograd.grad(slope.nansum(), u)[0].isfinite().all()


def test_diffusion_is_the_matrix_of_the_darcy_solver():
    random = np.random.default_rng(0)
    a, u = random.uniform(1, 5, (9, 7)), np.pad(random.normal(size=(7, 5)), 1)
    found = physics.diffusion(torch.tensor(a)[None], torch.tensor(u)[None], Grid())
    np.testing.assert_allclose(
        -found[0, 1:-1, 1:-1].ravel(), five_point_matrix(a) @ u[1:-1, 1:-1].ravel()
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda u: physics.laplacian(u[:, :2], Grid()), "Pick one frame"),
        (lambda u: physics.laplacian(u.numpy(), Grid()), "takes a tensor"),
        (lambda u: physics.divergence(u, Grid()), "list of components"),
        (lambda u: physics.divergence([u], Grid()), "as many components"),
        (lambda u: physics.diffusion(u[0], u, Grid()), "a has the shape"),
        (lambda u: physics.residual_of(problems.get("wave")), "offers no residual"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(OplearnError, match=message):
        call(torch.ones(5, 5, 5))
