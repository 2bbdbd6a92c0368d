"""One stepper for every stiff equation v' = L v + N(v) whose linear part L is diagonal.

The scheme is fourth-order exponential time differencing (Cox and Matthews 2002). It integrates
L exactly, so only the nonlinear term limits the step.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, factorial

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.problems.series import Array

MAX_STEPS = 10**6
# Asking for the step rate costs transforms, and the answer changes slowly.
STEPS_PER_CHECK = 8


def count_steps(time: float, rate: float) -> int:
    """Count the equal steps that cover `time`, given at least `rate` of them to a unit of time."""
    if not time * rate <= MAX_STEPS:  # also true of NaN
        raise OplearnError(
            f"A stable solve would take over {MAX_STEPS:,} time steps. The solution blows up, or "
            "the input or a constant is too large."
        )
    return max(1, ceil(time * rate - 1e-9))


@dataclass(eq=False)
class Stepper:
    """A method that advances a state in time. The state is usually the coefficients of a series.

    Attributes:
        linear: The real diagonal of L. Its precision is that of the arithmetic.
        nonlinear: The function N(v).
        step_rate: The fewest steps to a unit of time that are stable and accurate near a state.
    """

    linear: Array
    nonlinear: Callable[[Array], Array]
    step_rate: Callable[[Array], float]

    def __post_init__(self) -> None:
        self._weights = lru_cache(maxsize=1)(lambda step: _weights(self.linear, step))

    def advance(self, state: Array, time: float) -> Array:
        """Return the state `time` later. Steps shrink and grow as `step_rate` asks."""
        with np.errstate(over="ignore", invalid="ignore"):
            while time > 0:
                steps = count_steps(time, self.step_rate(state))
                taken = min(steps, STEPS_PER_CHECK)
                for _ in range(taken):
                    state = self._step(state, time / steps)
                time *= (steps - taken) / steps
        if not np.isfinite(state).all():
            raise OplearnError("The solution blows up. The input or a constant is too large.")
        return state

    def _step(self, v: Array, step: float) -> Array:
        decay, half_decay, half_gain, first, middle, last = self._weights(step)
        drift = half_decay * v
        at_v = self.nonlinear(v)
        a = drift + half_gain * at_v
        at_a = self.nonlinear(a)
        at_b = self.nonlinear(drift + half_gain * at_a)
        at_c = self.nonlinear(half_decay * a + half_gain * (2 * at_b - at_v))
        return decay * v + first * at_v + middle * (at_a + at_b) + last * at_c


def _weights(linear: Array, step: float) -> list[Array]:
    z = step * linear.astype(np.float64)
    phi1, phi2, phi3 = _phi(z)
    half_decay = np.exp(z / 2)
    weights = (
        half_decay**2,
        half_decay,
        step * phi1 / (half_decay + 1),  # = step/2 · φ₁(z/2)
        step * (phi1 - 3 * phi2 + 4 * phi3),
        step * (2 * phi2 - 4 * phi3),
        step * (4 * phi3 - phi2),
    )
    return [weight.astype(linear.dtype) for weight in weights]


def _phi(z: Array) -> tuple[Array, Array, Array]:
    """Return φ₁, φ₂ and φ₃, where φ_n(z) = Σ_j z^j / (j + n)!."""
    small = np.abs(z) < 0.1  # here the closed forms lose their digits by cancellation
    near, far = np.where(small, z, 0), np.where(small, 1, z)
    series3 = np.polyval([1 / factorial(j + 3) for j in reversed(range(8))], near)
    series2 = 1 / 2 + near * series3
    phi1 = np.where(small, 1 + near * series2, np.expm1(far) / far)
    phi2 = np.where(small, series2, (phi1 - 1) / far)
    return phi1, phi2, np.where(small, series3, (phi2 - 1 / 2) / far)
