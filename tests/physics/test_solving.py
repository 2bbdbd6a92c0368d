"""The solutions that `fit` makes of a residual, against exact ones and other solvers."""

import numpy as np
import pytest
import torch
from scipy.optimize import fsolve

import oplearn
from oplearn import Dataset, Grid, OplearnError, physics
from oplearn.fitting.labelling import Labeller
from oplearn.problems.elliptic import solve_elliptic
from oplearn.workflows.equation import open_task
from oplearn.workflows.job import Job

WALLS = Grid(boundary="dirichlet")
RANDOM = np.random.default_rng


def solutions(residual, inputs, solved=None):
    task = open_task(Job(solved, physics=residual, unlabelled=inputs), solved, None)
    labeller = Labeller(task.residual, task.inputs, task.sound, None)
    rows, outputs, failed = labeller.label(
        np.arange(len(task.inputs.data)), None, None, lambda *_: None
    )
    assert not failed
    return task.inputs.labelled(rows, outputs).outputs


def assert_close(found, exact, share=1e-5):
    np.testing.assert_allclose(found, exact, atol=share * np.nanmax(np.abs(exact)))


@pytest.mark.parametrize("unit", [1, 1e-12, 1e9])
@pytest.mark.parametrize("contrast", [0.5, 4])
def test_darcy_at_any_contrast_and_in_any_unit(contrast, unit):
    a = np.exp(contrast * RANDOM(0).normal(size=(3, 14, 11)))
    found = solutions(
        lambda f: physics.diffusion(f["a"], f["u"], f.grid) + 1,
        Dataset({"a": unit * a}, domain=WALLS),
    )
    assert_close(found["u"] * unit, [solve_elliptic(one, 1.0, tolerance=1e-10) for one in a])


def test_arrays_stored_as_y_x_with_y_descending():
    a = RANDOM(0).uniform(1, 3, (3, 9, 12))
    grid = Grid(boundary="dirichlet", coordinates={"y": np.linspace(1, 0, 12)})
    inputs = Dataset({"a": a.swapaxes(1, 2)[:, ::-1]}, axes="n y x", domain=grid)

    def residual(f):
        return physics.diffusion(f["a"], f["u"], f.grid) + torch.linspace(1, 0, 12)[:, None]

    exact = np.array([solve_elliptic(one, np.linspace(0, 1, 12)) for one in a])
    assert_close(solutions(residual, inputs)["u"], exact.swapaxes(1, 2)[:, ::-1])


def test_a_strongly_nonlinear_equation_on_its_interior():
    f = 4000 * RANDOM(0).normal(size=(3, 20))

    def residual(u, f):
        return (u[..., 2:] - 2 * u[..., 1:-1] + u[..., :-2]) * 19**2 - (u**3 - f)[..., 1:-1]

    found = solutions(lambda k: residual(k["u"], k["f"]), Dataset({"f": f}, domain=WALLS))
    exact = [fsolve(lambda u, g=g: residual(np.pad(u, 1), g), np.zeros(18), xtol=1e-12) for g in f]
    assert_close(found["u"][:, 1:-1], exact)


@pytest.mark.parametrize("named", [True, False])
def test_a_system_whose_outputs_differ_in_size(named):
    x = np.linspace(0, 1, 41)
    f = RANDOM(0).normal(size=(3, 1)) * np.sin(np.pi * x)

    def plate(k):
        moment = physics.laplacian(k["m"], k.grid) - k["f"]
        bending = 1e7 * physics.laplacian(k["w"], k.grid) - k["m"]
        return (
            {"moment": moment, "bending": bending} if named else torch.stack([moment, bending], 1)
        )

    found, square = (
        solutions(plate, Dataset({"f": f}, domain=WALLS)),
        (80 * np.sin(np.pi / 80)) ** 2,
    )
    assert_close(found["m"], -f / square)
    assert_close(found["w"], f / square**2 / 1e7)


def test_boundary_conditions_as_further_residuals():
    left, x = RANDOM(0).normal(size=4), np.linspace(0, 1, 9)[:, None]

    def residual(f):
        u = f["u"]
        return {
            "inside": physics.diffusion(f["a"], u, f.grid)[:, 1:-1, 1:-1],
            "left": u[:, 0] - f["left"][:, None],
            "right": u[:, -1],
            "sides": u[:, 1:-1, [0, -1]] - u[:, 1:-1, [1, -2]],
        }

    found = solutions(residual, {"a": np.ones((4, 9, 13)), "left": left})
    assert_close(found["u"], left[:, None, None] * (1 - x) + np.zeros(13))


@pytest.mark.parametrize("part", [slice(None), slice(1, -1)])
def test_a_neumann_boundary_with_or_without_its_rows(part):
    f = RANDOM(0).normal(size=(3, 1)) * np.cos(np.pi * np.linspace(0, 1, 101))
    found = solutions(
        lambda k: (k["u"] - physics.laplacian(k["u"], k.grid) - k["f"])[:, part],
        Dataset({"f": f}, domain=Grid(boundary="neumann")),
    )
    assert_close(found["u"], f / (1 + np.pi**2), 2e-4)


@pytest.mark.parametrize("nodes", ["left", "endpoints"])
def test_a_free_constant_gets_the_mean_zero(nodes):
    x = np.linspace(0, 1, 64, endpoint=nodes == "endpoints")
    f = RANDOM(0).normal(size=(3, 1)) * np.sin(2 * np.pi * x)
    inputs = Dataset({"f": f}, domain=Grid(boundary="periodic", nodes=nodes))
    found = solutions(lambda k: physics.laplacian(k["u"], k.grid) + k["f"], inputs)
    assert_close(found["u"], f / (2 * np.pi) ** 2, 2e-3)


def test_an_obstacle_that_moves():
    a = RANDOM(0).uniform(1, 2, (4, 10, 10))
    for row in range(4):
        a[row, 2 + row : 4 + row, 4:6] = np.nan
    u = solutions(
        lambda f: physics.diffusion(f["a"], f["u"], f.grid) + 1, Dataset({"a": a}, domain=WALLS)
    )["u"]
    assert (np.isnan(u) == np.isnan(a)).all()
    # All that the active cells produce has to leave through the four walls.
    walls = [(a[:, i] + a[:, j]) / 2 * u[:, j] for i, j in ((0, 1), (-1, -2))]
    walls += [(a[..., i] + a[..., j]) / 2 * u[..., j] for i, j in ((0, 1), (-1, -2))]
    assert_close(np.sum(walls, (0, 2)), np.full(4, (64 - 4) / 81))


def test_upwind_differences_whose_direction_changes():
    speed, x = np.array([30.0, -30, 5, -60]), np.linspace(0, 1, 30)

    def residual(u, speed):
        slopes = (u[:, 1:] - u[:, :-1]) * 29
        upwind = (speed > 0) * slopes[:, :-1] + (speed < 0) * slopes[:, 1:]
        return speed * upwind - 0.1 * 29 * (slopes[:, 1:] - slopes[:, :-1]) - 1

    inputs = Dataset({"speed": speed}, {"u": 0 * speed[:, None] * x}, domain=WALLS)
    found = solutions(lambda f: residual(f["u"], f["speed"][:, None]), inputs)["u"]
    assert np.abs(residual(found, speed[:, None])).max() < 1e-4


def test_a_residual_with_float32_constants():
    kernel, f = torch.tensor([[[1.0, -2, 1]]]) * 400, RANDOM(0).normal(size=(3, 1)) + np.zeros(21)
    found = solutions(
        lambda k: torch.nn.functional.conv1d(k["u"][:, None], kernel)[:, 0] + k["f"][:, 1:-1],
        Dataset({"f": f}, domain=WALLS),
    )
    x = np.linspace(0, 1, 21)
    assert_close(found["u"], f * x * (1 - x) / 2, 1e-3)


def test_steps_in_time_with_a_forcing():
    start, push = RANDOM(0).normal(size=(3, 1, 6)), RANDOM(1).normal(size=(3, 5))
    inputs = Dataset.trajectories({"u": np.repeat(start, 5, 1)}, forcing={"push": push})

    def backward_euler(f):
        return f["u"].diff(dim=1) + 0.5 * f["u"][:, 1:] - f["push"][:, 1:, None]

    exact = [start[:, 0]]
    for frame in range(1, 5):
        exact.append((exact[-1] + push[:, frame, None]) / 1.5)
    assert_close(solutions(backward_euler, inputs)["u"], np.stack(exact, 1))


@pytest.mark.parametrize(
    ("name", "constants", "nodes", "share"),
    [
        ("darcy", {"forcing": 2}, 15, 0.2),
        ("poisson", {}, 24, 1e-5),
        ("burgers-trajectories", {"time": 0.2, "steps": 4}, 128, 0.05),
        ("vorticity", {"steps": 2}, 32, 0.02),
    ],
)
def test_the_built_in_residuals_give_the_solvers_runs(name, constants, nodes, share):
    problem = oplearn.problems.get(name, **constants)
    data = problem.generate(2, resolution=nodes, workers=1)
    for output, found in solutions(physics.residual_of(problem), data).items():
        assert_close(found, data.outputs[output], share)


@pytest.mark.parametrize(
    ("residual", "message"),
    [
        (lambda f: physics.laplacian(f["u"], f.grid) + f["f"], "does not determine u"),
        (lambda f: f["u"] - f["f"] + f["typo"], "does not determine"),
        (lambda f: (f["u"] - f["f"]).square().mean(), "Take no norm or mean"),
        (lambda f: f["u"] - f["f"] + f["u"].mean(), "depends on the other samples"),
        (lambda f: 0 * f["u"] + f["f"], "does not depend on the outputs"),
        (lambda f: f["f"], "has to read an output"),
        (lambda f: f["u"] ** 2 + 1, "No solution"),
        (lambda f: [f["u"] - 1, f["u"] - f["f"]], "contradict each other"),
        (lambda f: f["u"] / 0 * torch.nan, "NaN or infinite"),
        (lambda f: f["u"][:, 1:] - f["f"], "failed with RuntimeError"),
        (lambda f: np.asarray(f["u"]), "returned a ndarray"),
    ],
)
def test_a_residual_that_gives_no_single_solution_is_refused(residual, message):
    with pytest.raises(OplearnError, match=message):
        solutions(residual, {"f": RANDOM(0).normal(size=(4, 8, 9))})


def cosines(count, nodes=101):
    return RANDOM(0).normal(size=(count, 1)) * np.cos(np.pi * np.linspace(0, 1, nodes))


def test_only_the_free_component_of_a_vector_gets_the_mean_zero():
    def residual(k):
        p, t = k["u"].unbind(-1)
        rows = physics.laplacian(p, k.grid) + k["f"], physics.laplacian(t, k.grid) - 0.01 * (t - 5)
        return torch.stack(rows, -1)

    f, axes = cosines(3), {"f": "n x", "u": "n x c"}
    inputs = Dataset(
        {"f": f}, {"u": np.zeros((3, 101, 2))}, axes=axes, domain=Grid(boundary="neumann")
    )
    found = solutions(residual, inputs)["u"]
    assert_close(found[..., 0], f / np.pi**2, 2e-4)
    assert_close(found[..., 1], 5 + 0 * f)


def test_a_constant_that_two_outputs_share_is_refused():
    with pytest.raises(OplearnError, match="does not determine u, v"):
        solutions(
            lambda k: [physics.laplacian(k["u"], k.grid) + k["f"], k["v"] - k["u"] - 5],
            Dataset({"f": cosines(3)}, domain=Grid(boundary="neumann")),
        )


@pytest.mark.parametrize("extent", [1, 1e-3])
def test_an_inlet_contradicts_a_dirichlet_boundary_in_any_unit(extent):
    inputs = Dataset({"f": cosines(3) / extent**2}, domain=Grid(extent, boundary="dirichlet"))
    with pytest.raises(OplearnError, match="contradict each other"):
        solutions(lambda k: [physics.laplacian(k["u"], k.grid) + k["f"], k["u"][:, 0] - 1], inputs)


def test_later_inputs_without_a_solution_are_not_taken_as_solved():
    f = cosines(30, 33) + (np.arange(30) >= 8)[:, None]  # a net source between insulated walls
    with pytest.raises(OplearnError, match="For 22 of 30 unlabelled inputs: No solution"):
        solutions(
            lambda k: physics.laplacian(k["u"], k.grid) + k["f"],
            Dataset({"f": f}, domain=Grid(boundary="neumann")),
        )


def test_first_frames_given_as_inputs_are_named_as_the_cause():
    with pytest.raises(OplearnError, match=r"first frames as Dataset\.trajectories"):
        solutions(lambda k: physics.laplacian(k["u"][:, 1], k.grid), {"u": cosines(3)})
