"""Separation of two phases, u = ±1, from a faint disturbance (Raonić et al. 2023)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft

from oplearn.data.grid import Grid
from oplearn.problems.checks import constant, positive_or_none, warn_of_boundary
from oplearn.problems.problem import SQUARE_SYMMETRIES, Problem, Sample
from oplearn.problems.random_fields import sine_coefficients
from oplearn.problems.series import Array, sine_series, squared_norms
from oplearn.problems.stepper import Stepper, count_steps

BENCHMARK_STEP = 5.47e-7
MIN_STEPS = 20


@dataclass(frozen=True, kw_only=True)
class AllenCahn(Problem):
    """The map u0 → u(time) for u_t = Δu − ε² u (u² − 1), with the periodic five-point Laplacian.

    `euler_step` is the longest forward Euler step; the benchmark's data are 373 of the default.
    With `euler_step=None` the stiff stepper gives a solution that has converged in time.
    """

    epsilon: float = constant(220.0)
    time: float = constant(373 * BENCHMARK_STEP)
    euler_step: float | None = constant(BENCHMARK_STEP, positive_or_none)

    name = "allen-cahn"
    _sizes = (256, 128, 128)
    _costly = True

    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Sample:
        modes, exponent = (16, -random.uniform(0.85, 1.15)) if shifted else (24, -1.0)
        u0 = sine_series(sine_coefficients(random, modes=modes, exponent=exponent) / np.pi, nodes)
        return u0, self._solve(u0)

    def _solve(self, u0: Array) -> Array:
        distinct = u0[:-1, :-1]
        message = "The last row and column of 'u0' should repeat the first; they are ignored."
        warn_of_boundary(u0 - np.pad(distinct, (0, 1), "wrap"), u0, message)
        u = (
            self._converged(distinct)
            if self.euler_step is None
            else self._euler(distinct, self.euler_step)
        )
        return np.pad(u, (0, 1), "wrap")

    def _euler(self, u: Array, longest_step: float) -> Array:
        nx, ny = u.shape
        # At this rate a step keeps |u| within its first bound, and so is stable.
        stable_rate = 2 * (nx**2 + ny**2) + self._reaction_rate(u)
        steps = count_steps(self.time, max(1 / longest_step, stable_rate))
        for _ in range(steps):
            u_xx = (np.roll(u, 1, 0) + np.roll(u, -1, 0) - 2 * u) * nx**2
            u_yy = (np.roll(u, 1, 1) + np.roll(u, -1, 1) - 2 * u) * ny**2
            u = u + self.time / steps * (u_xx + u_yy + self._reaction(u))
        return u

    def _converged(self, u: Array) -> Array:
        def values(modes: Array) -> Array:
            return fft.irfft2(modes, u.shape)

        roots = (2 * n * np.sin(np.pi * np.arange(n) / n) for n in u.shape)
        stepper = Stepper(
            linear=-squared_norms(*roots)[:, : u.shape[1] // 2 + 1],
            nonlinear=lambda modes: fft.rfft2(self._reaction(values(modes))),
            step_rate=lambda modes: 4 * self._reaction_rate(values(modes)) + MIN_STEPS / self.time,
        )
        return values(stepper.advance(fft.rfft2(u), self.time))

    def _reaction(self, u: Array) -> Array:
        return -(self.epsilon**2) * u * (u**2 - 1)

    def _reaction_rate(self, u: Array) -> float:
        """Return a bound on the reaction's slope from now on: |u| never passes max(|u|, 1)."""
        return self.epsilon**2 * (3 * max(np.abs(u).max(), 1) ** 2 - 1)

    def _domain(self) -> Grid:
        return Grid(boundary="periodic", nodes="endpoints")

    def _symmetries(self, nodes: int, shifted: bool) -> tuple[str, ...]:
        return (*SQUARE_SYMMETRIES, "negate u0 u")
