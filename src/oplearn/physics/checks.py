"""Whether a residual is right for the solved runs, or without any, whether it has one solution."""

import numpy as np

from oplearn.base.errors import OplearnError, listing
from oplearn.data.axis import Numbers
from oplearn.physics.solving import Solver
from oplearn.physics.system import Samples, System

WRONG = 1 / 3  # of a trivial guess's distance from a solution. Solved runs have to be closer.
_UNIQUE = 1e-3  # of the difference between two guesses, which their solutions may keep
_FEW = 8  # samples
UNSOLVABLE = (
    "No solution of the residual was found. Check its signs and its boundary conditions. A "
    "strongly nonlinear equation may need a few solved runs, whose mean is then the first guess."
)


def misfit(solver: Solver, runs: Samples, guesses: Numbers) -> float:
    """How far solved runs are from solving the residual, over how far their trivial `guesses` are.

    It is the distance to the nearest solution, since a raw residual is mostly fine detail. A
    residual that is too far off is refused.
    """
    system, rows = solver.system, np.unique(np.linspace(0, len(runs) - 1, _FEW).astype(int))
    sides = runs[rows], runs.at(system.with_boundaries(guesses))[rows]
    (near, done), (far, also_done) = (solver(side) for side in sides)
    converged = 2 * (done := done & also_done).sum() >= len(rows)
    if converged:
        distances = [
            sizes(system, (x - side.x)[done]) for x, side in zip((near, far), sides, strict=True)
        ]
        share = float(np.max(distances[0] / np.maximum(distances[1], 1e-300)))
    else:
        raw = [np.linalg.norm(np.nan_to_num(system(side), posinf=0, neginf=0)) for side in sides]
        share = float(raw[0] / (raw[1] + 1e-300))
    if not share <= WRONG:
        trivial = "an unchanged state" if system.schema.history else "the mean field"
        raise OplearnError(
            f"The solved runs do not satisfy the residual: they miss it by {share:.2g} times as "
            f"much as {trivial} does, and a right residual gives less than {WRONG:.2g}. Check its "
            "signs, constants and units, the grid's extent, and the order of the axes."
        )
    if not converged:
        raise OplearnError(UNSOLVABLE)
    return share


def free_constants(solver: Solver, guesses: Samples) -> list[str]:
    """The outputs to which any constant may be added. Any other freedom is refused.

    Two different guesses have to lead to the same solution.
    """
    system, guesses = solver.system, guesses[:4]
    x, solved = solver(guesses)
    if not solved.any():
        raise OplearnError(UNSOLVABLE)
    first, random = guesses.at(x)[solved], np.random.default_rng(0)
    scales = sizes(system, first.x - _means(system, first.x)) + 1e-3 * sizes(system, first.x)
    scales = np.where(scales > 0, scales, scales.max() or 1.0)
    noise = {
        name: 0.01 * scale * random.uniform(0, 1, (len(first), *shape))
        for (name, shape), scale in zip(system.shapes.items(), scales, strict=True)
    }
    shaken = first.at(system.with_boundaries(first.x + system.join(noise)))
    rows, disturbed = (np.nan_to_num(system(side)) for side in (first, shaken))
    if np.linalg.norm(rows) > 0.01 * np.linalg.norm(disturbed - rows):
        raise OplearnError(f"The residual's equations contradict each other. {UNSOLVABLE}")
    second = solver(shaken)[0] - first.x
    limits = _UNIQUE * 0.01 * scales * (1e3 if system.dtype.itemsize < 8 else 10)
    loose = sizes(system, second - _means(system, second)) > limits
    if loose.any():
        raise OplearnError(
            f"The residual does not determine {listing(np.array(list(system.shapes))[loose])}: it "
            "has many solutions. Declare the boundary, as in Grid(boundary='dirichlet') "
            "(--boundary), or return the boundary conditions as further residuals, or give "
            "solved runs. Every name that the residual reads, and that is no input, is an output."
        )
    return np.array(list(system.shapes))[sizes(system, second) > limits].tolist()


def sizes(system: System, x: Numbers) -> Numbers:
    """The root mean square of each output over all samples."""
    return np.array([np.sqrt(np.nanmean(np.square(v))) for v in system.split(x).values()])


def _means(system: System, x: Numbers) -> Numbers:
    """Each component of each sample as its mean. A scalar has nothing to take the mean over."""
    means = {
        name: 0 * values + np.nanmean(values, tuple(range(1, values.ndim - 1)), keepdims=True)
        for name, values in system.split(x).items()
    }
    return system.join({k: v * (v.ndim > 2) for k, v in means.items()})
