"""Gradient descent: the one optimiser that the estimators share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from oplearn.base.errors import OplearnError, warn
from oplearn.foundations import checks
from oplearn.foundations.checks import Array


@dataclass(frozen=True, eq=False)
class Descent:
    """The record of a descent. It may have neither converged nor diverged: the steps ran out."""

    path: Array
    """The points visited, the start first: (steps + 1, *p.shape)."""
    values: Array
    """The value of f at each point visited: (steps + 1,)."""
    converged: bool
    """Whether the gradient fell below the tolerance."""
    diverged: bool
    """Whether the numbers overflowed or left f's domain, or f ended higher than it began."""

    @property
    def solution(self) -> Array:
        """Return the last point. A descent that diverged has none, and refuses."""
        _refuse_divergence(self)
        return self.path[-1]


def gradient_descent(
    function: Callable[[Array], float],
    gradient: Callable[[Array], ArrayLike],
    start: ArrayLike,
    *,
    rate: float = 0.1,
    steps: int = 1000,
    momentum: float = 0.0,
    tolerance: float = 1e-8,
    keep_path: bool = True,
) -> Descent:
    """Minimise `function` by p ← p − η ∇f(p), with η = `rate`, from a `start` of any shape.

    It stops after `steps`, or once the gradient has shrunk to `tolerance` times its first size.
    With `momentum` β, each move also repeats β times the move before it. Without `keep_path`, the
    path holds only its two ends, which saves memory where p is long.
    """
    if not (callable(function) and callable(gradient)):
        raise OplearnError("Give the function and its gradient as functions of p, not as values.")
    checks.positive("rate", rate)
    checks.count("steps", steps)
    checks.non_negative("momentum", momentum, below=1)
    checks.non_negative("tolerance", tolerance)
    p = checks.numbers("start", start)
    value = checks.array("The function's value at the start", np.squeeze(function(p)))
    slope = checks.array("The gradient at the start", gradient(p), *p.shape)

    path, values, move = [p], [value.item()], np.zeros_like(p)
    flat = tolerance * np.abs(slope).max()
    finite = True
    while finite and len(values) <= steps and np.abs(slope).max() > flat:
        move = momentum * move - rate * slope
        p = p + move
        height, slope = _evaluate(function, gradient, p)
        finite = bool(np.isfinite(height) and np.isfinite(slope).all())
        values.append(height)
        path.append(p)
        if not keep_path:
            del path[1:-1]

    climbed = values[-1] - values[0] > 1e-12 * abs(values[0])  # by more than rounding
    diverged = climbed or not finite
    converged = not diverged and bool(np.abs(slope).max() <= flat)
    return Descent(np.array(path), np.array(values), converged, diverged)


def expect_convergence(descent: Descent, remedy: str) -> None:
    """Say so if the minimum of a convex cost, the only right answer, was not reached."""
    _refuse_divergence(descent)
    if not descent.converged:
        warn(
            f"Gradient descent had not reached the minimum at step {len(descent.values) - 1}, so "
            f"the weights are approximate. {remedy}"
        )


def _refuse_divergence(descent: Descent) -> None:
    if descent.diverged:
        raise OplearnError(
            f"Gradient descent diverged: the cost began at {descent.values[0]:.3g} and was "
            f"{descent.values[-1]:.3g} after step {len(descent.values) - 1}. Lower the rate."
        )


def _evaluate(
    function: Callable[[Array], float], gradient: Callable[[Array], ArrayLike], p: Array
) -> tuple[float, Array]:
    """Return f(p) and ∇f(p). Overflow is no accident here: it is how a divergence ends."""
    try:
        with np.errstate(all="ignore"):
            return np.asarray(function(p), float).item(), np.asarray(gradient(p), float)
    except OverflowError:
        return np.inf, np.full_like(p, np.inf)
    except (ValueError, ZeroDivisionError):  # outside its domain, math raises where NumPy gives NaN
        return np.nan, np.full_like(p, np.nan)
