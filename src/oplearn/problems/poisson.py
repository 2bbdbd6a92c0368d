"""The Poisson equation with a source of many scales (Raonić et al. 2023)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from oplearn.data.grid import Grid
from oplearn.problems.problem import SQUARE_SYMMETRIES, Problem, Sample
from oplearn.problems.random_fields import sine_coefficients
from oplearn.problems.series import Array, sine_eigenvalues, sine_series, sine_transform


@dataclass(frozen=True, kw_only=True)
class Poisson(Problem):
    """The map f → u, where −Δu = f and u = 0 on the boundary."""

    name = "poisson"
    _input = "f"
    _sizes = (1024, 128, 256)

    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Sample:
        f = np.pi * sine_coefficients(random, modes=20 if shifted else 16, exponent=0.5)
        return sine_series(f, nodes), sine_series(f / sine_eigenvalues(f.shape), nodes)

    def _solve(self, f: Array) -> Array:
        modes = sine_transform(f[1:-1, 1:-1])
        return np.pad(sine_transform(modes / sine_eigenvalues(modes.shape)), 1)

    def _domain(self) -> Grid:
        return Grid(boundary="dirichlet")

    def _symmetries(self, nodes: int, shifted: bool) -> tuple[str, ...]:
        return (*SQUARE_SYMMETRIES, "negate f u")
