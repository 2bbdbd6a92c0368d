"""Universal approximation of a function on an interval, by construction and without training."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oplearn.base.errors import OplearnError
from oplearn.foundations import checks
from oplearn.foundations.activations import sigmoid
from oplearn.foundations.checks import Array

MOST_UNITS = 50_000


@dataclass(frozen=True, eq=False)
class SigmoidSum:
    """The function g(x) = constant + Σ_j α_j σ(w_j x + θ_j).

    It is a network of one hidden layer and an affine last one.
    """

    constant: float
    alpha: Array
    w: Array
    theta: Array
    error: float
    """The largest |g − f| on a fine grid."""

    @property
    def width(self) -> int:
        return len(self.alpha)

    def __call__(self, x: ArrayLike) -> Array:
        x = checks.numbers("x", x)
        order = np.argsort(x, axis=None)
        g = np.empty(x.size)
        for block in np.array_split(order, 1 + x.size // 512):
            g[block] = self._sum(x.flat[block])
        return g.reshape(x.shape)

    def _sum(self, x: Array) -> Array:
        # Over a short stretch of sorted x, nearly every sigmoid is 0 or 1 to the last digit.
        on = self.w * x[0] + self.theta > 40
        rising = ~on & (self.w * x[-1] + self.theta > -40)
        hidden = sigmoid(np.outer(x, self.w[rising]) + self.theta[rising])
        return self.constant + self.alpha @ on + hidden @ self.alpha[rising]


def approximate_function(
    function: Callable[[Any], Any], interval: tuple[float, float], *, tolerance: float = 0.01
) -> SigmoidSum:
    """Sum sigmoids to within ε = `tolerance` of a continuous `function` on all of `interval`.

    Cut the interval into N cells, on each of which f varies by at most 0.9 ε. Give each cell one
    sigmoid, centred in it, that climbs by as much as f does from the cell's left end to its right.
    If those sigmoids were 0 or 1 outside their own cells, g would stay within 0.9 ε of f. They are
    made steep enough to be within 1/(9N) of that, so that all N tails add less than 0.1 ε.

    f is known only where it is sampled: a spike narrower than 1/16,000 of the interval may be
    missed. The result's `error` is measured on a second, finer grid.
    """
    if not callable(function):
        raise OplearnError("Give the function itself, as in np.sin, and not its values.")
    checks.positive("tolerance", tolerance)
    a, b = checks.array("interval", interval, 2)
    if not a < b:
        raise OplearnError(f"interval must run from low to high, not from {a:g} to {b:g}.")

    knots = _cut(function, a, b, variation=0.9 * tolerance)
    heights = _sample(function, knots)
    centres, lengths = (knots[:-1] + knots[1:]) / 2, np.diff(knots)
    w = 2 * np.log(9 * len(lengths)) / lengths
    g = SigmoidSum(float(heights[0]), np.diff(heights), w, -w * centres, error=np.nan)

    x = _fine_grid(knots, overall=40_009, per_cell=13)
    error = float(np.abs(g(x) - _sample(function, x)).max())
    if error > tolerance:
        raise OplearnError(
            f"The sum of sigmoids is {error:.3g} from the function on a finer grid than it was "
            "built on: the function has detail too fine to sample. Try a shorter interval."
        )
    return replace(g, error=error)


def _cut(function: Callable[[Any], Any], a: float, b: float, variation: float) -> Array:
    """Halve cells until f varies by at most `variation` on each. Uniform continuity ends this."""
    knots = np.array([a, b])
    while True:
        x = _fine_grid(knots, overall=2**14, per_cell=4)
        f, at = _sample(function, x), np.searchsorted(x, knots)
        highest = np.maximum(np.maximum.reduceat(f, at[:-1]), f[at[1:]])
        lowest = np.minimum(np.minimum.reduceat(f, at[:-1]), f[at[1:]])
        rough = highest - lowest > variation
        if not rough.any():
            return knots
        left, right = knots[:-1][rough], knots[1:][rough]
        unresolved = right - left < 1e-13 * max(abs(a), abs(b))
        if unresolved.any():
            raise OplearnError(
                f"The function jumps, or is too steep to follow, near x = {left[unresolved][0]:g}. "
                "Only a continuous function can be approximated everywhere at once."
            )
        knots = np.union1d(knots, (left + right) / 2)
        if len(knots) - 1 > MOST_UNITS:
            raise OplearnError(
                f"This would take more than {MOST_UNITS:,} sigmoids. Allow a larger tolerance."
            )


def _fine_grid(knots: Array, overall: int, per_cell: int) -> Array:
    """Return an even grid over the whole interval, joined with an even grid in every cell."""
    inside = np.linspace(knots[:-1], knots[1:], per_cell + 1)
    return np.union1d(np.linspace(knots[0], knots[-1], overall + 1), inside)


def _sample(function: Callable[[Any], Any], x: Array) -> Array:
    try:
        values = function(x.copy())
    except (TypeError, ValueError):  # it takes one number at a time, as math.sin does
        values = None
    if np.shape(values) != x.shape:
        values = [_value(function, point) for point in x]
    return checks.array("The function's output on the interval", values, len(x))


def _value(function: Callable[[Any], Any], point: float) -> Any:
    try:
        return function(point)
    except (ArithmeticError, ValueError) as error:
        raise OplearnError(f"The function has no value at x = {point:g}: {error}.") from error
