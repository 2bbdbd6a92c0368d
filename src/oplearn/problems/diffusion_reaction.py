"""A steady source that feeds a diffusing, self-amplifying substance (Lu et al. 2021)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from oplearn.data.grid import Grid
from oplearn.problems.checks import constant, finite
from oplearn.problems.problem import Problem, Sample
from oplearn.problems.random_fields import gaussian_process
from oplearn.problems.series import Array, refine, sine_eigenvalues, sine_transform
from oplearn.problems.stepper import Stepper

SOLVER_NODES = 397


@dataclass(frozen=True, kw_only=True)
class DiffusionReaction(Problem):
    """The map u(x) → s(x, t), where s_t = diffusivity · s_xx + reaction · s² + u.

    s is zero at t = 0 and at both ends of [0, 1]. It has as many nodes in t as in x.
    """

    diffusivity: float = constant(0.01)
    reaction: float = constant(0.01, finite)
    time: float = constant(1.0)

    name = "diffusion-reaction"
    resolution = 100
    _input, _output = "u", "s"
    _input_axes, _output_axes = "n x", "n x t"
    _sizes = (1000, 100, 200)
    _costly = True

    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Sample:
        fine, stride = refine(nodes, at_least=SOLVER_NODES)
        u = gaussian_process(random, fine, length=0.1 if shifted else 0.2)
        return u[::stride], self._history(u, frames=nodes)[::stride]

    def _solve(self, u: Array) -> Array:
        return self._history(u, frames=len(u))

    def _history(self, u: Array, *, frames: int) -> Array:
        source = u[1:-1]
        # From s = 0, this is how soon the source makes the reaction matter.
        onset_rate = np.sqrt(np.abs(self.reaction * source).max())

        def nonlinear(modes: Array) -> Array:
            return sine_transform(self.reaction * sine_transform(modes) ** 2 + source)

        def step_rate(modes: Array) -> float:
            return 20 * max(np.abs(self.reaction * sine_transform(modes)).max(), onset_rate)

        stepper = Stepper(-self.diffusivity * sine_eigenvalues(source.shape), nonlinear, step_rate)
        s, modes = np.zeros((len(u), frames)), np.zeros(len(source))
        for frame in range(1, frames):
            modes = stepper.advance(modes, self.time / (frames - 1))
            s[1:-1, frame] = sine_transform(modes)
        return s

    def _domain(self) -> Grid:
        return Grid((1, self.time), boundary=("dirichlet", "free"))

    def _symmetries(self, nodes: int, shifted: bool) -> tuple[str, ...]:
        return ("flip x",) if self.reaction else ("flip x", "negate u s")
