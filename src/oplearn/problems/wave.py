"""A membrane that is clamped at its edge and released from rest (Raonić et al. 2023)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from oplearn.data.grid import Grid
from oplearn.problems.checks import constant, warn_of_boundary
from oplearn.problems.problem import SQUARE_SYMMETRIES, Problem, Sample
from oplearn.problems.random_fields import sine_coefficients
from oplearn.problems.series import Array, sine_eigenvalues, sine_series, sine_transform


@dataclass(frozen=True, kw_only=True)
class Wave(Problem):
    """The map u0 → u(time), where u_tt = speed² Δu, u_t(0) = 0, and u = 0 on the boundary."""

    speed: float = constant(0.1)
    time: float = constant(5.0)

    name = "wave"
    _sizes = (512, 128, 256)

    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Sample:
        modes, exponent = (32, -0.85) if shifted else (24, -1.0)
        u0 = sine_coefficients(random, modes=modes, exponent=exponent)
        return sine_series(u0, nodes), sine_series(self._oscillate(u0), nodes)

    def _solve(self, u0: Array) -> Array:
        interior = u0[1:-1, 1:-1]
        message = "'u0' does not vanish on the boundary; the wave solver takes it as zero there."
        warn_of_boundary(u0 - np.pad(interior, 1), u0, message)
        return np.pad(sine_transform(self._oscillate(sine_transform(interior))), 1)

    def _oscillate(self, modes: Array) -> Array:
        return modes * np.cos(self.speed * self.time * np.sqrt(sine_eigenvalues(modes.shape)))

    def _domain(self) -> Grid:
        return Grid(boundary="dirichlet")

    def _symmetries(self, nodes: int, shifted: bool) -> tuple[str, ...]:
        return (*SQUARE_SYMMETRIES, "negate u0 u")
