"""Steady flow through a medium of two permeabilities (Li et al. 2021)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from oplearn.base.errors import OplearnError
from oplearn.data.grid import Grid
from oplearn.problems.checks import constant, finite
from oplearn.problems.elliptic import solve_elliptic
from oplearn.problems.problem import SQUARE_SYMMETRIES, Problem, Sample
from oplearn.problems.random_fields import neumann_field
from oplearn.problems.series import Array, refine

SOLVER_NODES = 421
SAMPLE_TOLERANCE = 1e-4  # leaves about 1e-5 in u, far below the error of the scheme itself


@dataclass(frozen=True, kw_only=True)
class Darcy(Problem):
    """The map a → u, where −div(a ∇u) = forcing and u = 0 on the boundary.

    A random a is `low` or `high`.
    """

    forcing: float = constant(1.0, finite)
    low: float = constant(3.0)
    high: float = constant(12.0)

    name = "darcy"
    resolution = 85
    _input = "a"
    _sizes = (1000, 100, 200)
    _costly = True

    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Sample:
        fine, stride = refine(nodes, at_least=SOLVER_NODES)
        field = neumann_field(random, fine, modes=SOLVER_NODES, shift=36 if shifted else 9)
        a = np.where(field >= 0, self.high, self.low)
        u = self.forcing * solve_elliptic(a, 1.0, tolerance=SAMPLE_TOLERANCE)
        return a[::stride, ::stride], u[::stride, ::stride]

    def _solve(self, a: Array) -> Array:
        if a.min() <= 0:
            raise OplearnError(f"The coefficient 'a' must be positive, but falls to {a.min():g}.")
        return self.forcing * solve_elliptic(a, 1.0)

    def _domain(self) -> Grid:
        return Grid(boundary="dirichlet")

    def _symmetries(self, nodes: int, shifted: bool) -> tuple[str, ...]:
        return SQUARE_SYMMETRIES
