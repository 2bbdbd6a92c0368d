"""Integration, the simplest operator (Lu et al. 2021)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.interpolate import CubicSpline

from oplearn.data.grid import Grid
from oplearn.problems.problem import Problem, Sample
from oplearn.problems.random_fields import gaussian_process
from oplearn.problems.series import Array, refine

SOLVER_NODES = 397


@dataclass(frozen=True, kw_only=True)
class Antiderivative(Problem):
    """The map u → s, where s' = u and s(0) = 0 on [0, 1]."""

    name = "antiderivative"
    resolution = 100
    _input, _output = "u", "s"
    _input_axes = _output_axes = "n x"
    _sizes = (150, 100, 1000)

    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Sample:
        fine, stride = refine(nodes, at_least=SOLVER_NODES)
        u = gaussian_process(random, fine, length=0.1 if shifted else 0.2)
        return u[::stride], self._solve(u)[::stride]

    def _solve(self, u: Array) -> Array:
        x = np.linspace(0, 1, len(u))
        return CubicSpline(x, u).antiderivative()(x)

    def _domain(self) -> Grid:
        return Grid()

    def _symmetries(self, nodes: int, shifted: bool) -> tuple[str, ...]:
        return ("negate u s",)
