"""Logic gates as threshold units, and the test of what one unit can compute."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from oplearn.base.errors import OplearnError
from oplearn.foundations import checks
from oplearn.foundations.arrays import mean_and_scale, with_ones
from oplearn.foundations.checks import Array


@dataclass(frozen=True)
class ThresholdUnit:
    """A unit that fires (gives 1) where w·x ≥ θ.

    Call it with one number or array for each weight.
    """

    weights: Sequence[float]
    threshold: float

    def __post_init__(self) -> None:
        checks.array("weights", self.weights, "inputs")
        checks.array("threshold", self.threshold)

    def __call__(self, *inputs: ArrayLike) -> Array:
        if len(inputs) != len(self.weights):
            raise OplearnError(
                f"This unit takes {len(self.weights)} input(s), one for each weight, "
                f"but it was given {len(inputs)}."
            )
        x = [checks.numbers("A unit's input", values) for values in inputs]
        try:
            stacked = np.stack(np.broadcast_arrays(*x), axis=-1)
        except ValueError as error:
            shapes = " and ".join(str(values.shape) for values in x)
            raise OplearnError(f"A unit's inputs must be of one shape, not {shapes}.") from error
        return (stacked @ np.asarray(self.weights) >= self.threshold).astype(int)


NOT = ThresholdUnit(weights=(-1,), threshold=0)
OR = ThresholdUnit(weights=(1, 1), threshold=1)
AND = ThresholdUnit(weights=(1, 1), threshold=2)
NAND = ThresholdUnit(weights=(-1, -1), threshold=-1)


def XOR(a: ArrayLike, b: ArrayLike) -> Array:
    """Return 1 where one input or the other is 1, but not both. It takes two layers."""
    return AND(OR(a, b), NAND(a, b))


def find_threshold_unit(X: ArrayLike, y: ArrayLike) -> ThresholdUnit | None:
    """Find a unit that gives y (samples,) on the rows of X (samples, inputs), or None if none can.

    A unit that is right on finitely many points can be shifted and scaled until

        w·x − θ ≥ 1 where y = 1,    w·x − θ ≤ −1 where y = 0.

    These inequalities are linear in (w, θ), so a linear programme decides whether they can be met.
    """
    from scipy.optimize import linprog  # slow to import, and needed nowhere else

    X = checks.rows("X", X)
    signs = 2 * checks.shaped("y", checks.bits("y", y), len(X)) - 1
    mean, scale = mean_and_scale(X)  # the solver's tolerances are absolute
    A = with_ones((X - mean) / scale)
    result = linprog(
        c=np.zeros(A.shape[1]),  # nothing to minimise: any feasible point will do
        A_ub=-signs[:, None] * A,
        b_ub=-np.ones(len(A)),
        bounds=(None, None),
    )
    if result.status == 2:  # infeasible
        return None
    if not result.success:
        raise OplearnError(f"The linear programme could not be decided: {result.message}")
    w = result.x[:-1] / scale
    return ThresholdUnit(weights=tuple(w.tolist()), threshold=float(w @ mean - result.x[-1]))
