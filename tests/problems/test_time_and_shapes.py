import numpy as np
import pytest
from numpy.testing import assert_allclose

from oplearn import Dataset, OplearnError, Points, problems
from oplearn.data.dataset import cells_of
from oplearn.data.symmetry import symmetry_group


def test_vorticity_from_rest_follows_the_forcing_exactly():
    """A single mode does not advect itself."""
    angles = 2 * np.pi * np.add.outer(*[np.arange(16) / 16] * 2)
    rate, times = 1e-3 * 8 * np.pi**2, np.arange(1, 4)
    exact = np.multiply.outer(
        -np.expm1(-rate * times) / rate, 0.1 * (np.sin(angles) + np.cos(angles))
    )
    w = problems.get("vorticity", steps=3).solve({"w": np.zeros((1, 16, 16))})["w"]
    assert_allclose(w[0], exact, atol=1e-5)


def test_the_first_vorticity_has_the_stated_variance():
    w = problems.get("vorticity", steps=1, time_step=0.01).generate(40, workers=1).outputs["w"]
    k = np.arange(-200, 201)
    variances = 2 * 7**3 * (4 * np.pi**2 * np.add.outer(k**2, k**2) + 49) ** -2.5
    assert np.mean(w[:, 0] ** 2) == pytest.approx(variances.sum() - variances.max(), rel=0.15)


@pytest.mark.parametrize("name", ["vorticity", "burgers-trajectories"])
def test_frames_follow_from_the_first_under_every_symmetry(name):
    problem = problems.get(name, steps=2)
    data = problem.generate(1, workers=1)
    ((state, (frames,)),) = data.outputs.items()
    for generator in data.symmetries:
        change = symmetry_group([generator], data.fields)[1][state]
        moved = np.array([change.turn.item() * frame.ravel()[change.source] for frame in frames])
        assert_allclose(problem.solve({state: moved[:1]})[state][0], moved[1:], atol=2e-3)


def test_burgers_trajectories_pass_through_the_steady_problems_output():
    frames = problems.get("burgers-trajectories").generate(1, seed=2).outputs["u"]
    assert_allclose(
        frames[:, 20],
        problems.get("burgers").generate(1, seed=2, resolution=128).outputs["u"],
        atol=1e-5,
    )


def test_poisson_on_a_disc_converges_at_second_order():
    problem, errors = problems.get("poisson-shapes", roughness=0), []
    for resolution in (12, 24, 48):
        data = problem.generate(1, resolution=resolution)
        (x,), cells = data.inputs["points"], cells_of(data, 0)
        squares = (x**2).sum(1)
        (u,) = problem.solve(Dataset({"f": [np.full(len(x), 4)]}, domain=Points(x, cells=cells)))[
            "u"
        ]
        errors.append(np.sqrt(np.mean((u - (squares.max() - squares)) ** 2)))
    assert np.divide(errors[:-1], errors[1:]).min() > 3


def test_each_mesh_fills_its_own_shape_and_no_more():
    data = problems.get("poisson-shapes").generate(30, shifted=True, workers=1)
    assert len({len(x) for x in data.inputs["points"]}) > 20
    for x, weights, distance, u in zip(
        *map(data.inputs.get, ("points", "weights", "distance")), data.outputs["u"], strict=True
    ):
        outline = x[distance == 0] @ [1, 1j]
        assert weights.sum() == pytest.approx(
            (outline.conj() * np.roll(outline, -1)).imag.sum() / 2, rel=2e-3
        )
        assert np.array_equal(u == 0, distance == 0)
    with pytest.raises(OplearnError, match="needs the meshes"):
        problems.get("poisson-shapes").solve(data.inputs)
