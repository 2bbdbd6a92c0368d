"""Whether a residual is right for the solved runs, or without any, whether it has one solution."""

from collections.abc import Mapping

import numpy as np

from oplearn.base.errors import OplearnError, listing
from oplearn.data.axis import Numbers
from oplearn.data.dataset import evenly
from oplearn.data.geometry import Flags
from oplearn.physics.solving import Solver
from oplearn.physics.system import Samples, System

WRONG = 1 / 3  # of a trivial guess's distance from a solution. Solved runs have to be closer.
_UNIQUE = 1e-3  # of the difference between two guesses, which their solutions may keep
_FEW = 8  # samples
_SHAKE, _SHAKES = 0.01, 4  # the size of noise, over an output's variation, and how many draws
UNSOLVABLE = (
    "No solution of the residual was found. Check its signs and its boundary conditions. A "
    "strongly nonlinear equation may need a few solved runs, whose mean is then the first guess."
)


def misfit(solver: Solver, runs: Samples, guesses: Numbers) -> float:
    """Return how far solved runs are from solving the residual, relative to trivial `guesses`.

    Each is measured by its distance to the nearest solution, since a raw residual is mostly fine
    detail. A residual that is too far off is refused.
    """
    system, rows = solver.system, evenly(len(runs), _FEW)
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


def free_constants(solver: Solver, guesses: Samples) -> dict[str, Flags]:
    """Return the outputs' components to each of which any constant may be added.

    Any other freedom is refused: two different guesses have to lead to the same solution.
    """
    system, guesses = solver.system, guesses[:4]
    x, solved = solver(guesses)
    if not solved.any():
        raise OplearnError(UNSOLVABLE)
    first = guesses.at(x)[solved]
    if not (right := met(system, first)).any():
        raise OplearnError(f"The residual's equations contradict each other. {UNSOLVABLE}")
    first = first[right]
    scales = _scales(system, first.x)
    limits = _UNIQUE * _SHAKE * (1e3 if system.dtype.itemsize < 8 else 10) * scales

    def is_free(name: str, component: int, shift: float) -> bool:
        shifted = system.split(first.x.copy())
        shifted[name][..., component] += shift
        x, solved = solver(first.at(guess := system.join(shifted)))
        return bool(solved.all() and (sizes(system, x - guess) <= limits).all())

    shaken = first.at(system.with_boundaries(first.x + _noise(system, scales, len(first))))
    second, constants = solver(shaken)[0] - first.x, dict[str, Flags]()
    moved = sizes(system, second) > limits
    for (name, shape), scale, differs in zip(system.shapes.items(), scales, moved, strict=True):
        if differs and len(shape) > 1:
            flags = np.array([is_free(name, at, scale) for at in range(shape[-1])])
            constants |= {name: flags} if flags.any() else {}
    loose = sizes(system, centred(system, second, constants)) > limits
    if loose.any():
        raise OplearnError(
            f"The residual does not determine {listing(np.array(list(system.shapes))[loose])}: it "
            "has many solutions. Declare the boundary, as in Grid(boundary='dirichlet') "
            "(--boundary), or return the boundary conditions as further residuals, or give more "
            "solved runs. Every name that the residual reads, and that is no input, is an output."
        )
    return constants


def met(system: System, samples: Samples) -> Flags:
    """Tell which samples solve all the equations, and are not just a compromise between them.

    Each row is compared with its own response to noise, so that its unit does not matter.
    """
    scales, rows = _scales(system, samples.x), system(samples)
    noises = np.split(_noise(system, scales, _SHAKES * len(samples)), _SHAKES)
    with np.errstate(all="ignore"):
        changes = [np.abs(system(samples.at(samples.x + noise)) - rows) for noise in noises]
        largest = np.max(changes, 0)
        mean_change = np.nan_to_num(largest, posinf=0).mean(1, keepdims=True)
        shares = rows / np.where(largest == 0, mean_change, largest)
    squares = np.square(np.nan_to_num(shares, posinf=0, neginf=0)).sum(1)
    limit = 0.3 if system.dtype.itemsize < 8 else 0.01
    return squares <= limit**2 * np.isfinite(shares).sum(1)


def centred(system: System, x: Numbers, constants: Mapping[str, Flags]) -> Numbers:
    """Return `x` with a mean of zero in the components that `constants` flags."""
    means = system.split(_means(system, x))
    return x - system.join({k: v * constants.get(k, 0) for k, v in means.items()})


def _scales(system: System, x: Numbers) -> Numbers:
    """Return how much each output varies."""
    spreads = sizes(system, x - _means(system, x)) + 1e-3 * sizes(system, x)
    return np.where(spreads > 0, np.maximum(spreads, 1e-9 * spreads.max()), spreads.max() or 1.0)


def _noise(system: System, scales: Numbers, count: int) -> Numbers:
    random, outputs = np.random.default_rng(0), zip(system.shapes.items(), scales, strict=True)
    return system.join({k: random.uniform(0, _SHAKE * s, (count, *n)) for (k, n), s in outputs})


def sizes(system: System, x: Numbers) -> Numbers:
    """Return the root mean square of each output over all samples."""
    return np.array([np.sqrt(np.nanmean(np.square(v))) for v in system.split(x).values()])


def _means(system: System, x: Numbers) -> Numbers:
    """Replace each component of each sample by its mean.

    A scalar has nothing to take the mean over, and gives zero.
    """
    means = {
        name: 0 * values + np.nanmean(values, tuple(range(1, values.ndim - 1)), keepdims=True)
        for name, values in system.split(x).items()
    }
    return system.join({k: v * (v.ndim > 2) for k, v in means.items()})
