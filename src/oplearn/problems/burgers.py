"""Waves that steepen into viscous shocks (Li et al. 2021)."""

from dataclasses import dataclass
from itertools import accumulate
from math import ceil
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import fft

from oplearn.base.errors import OplearnError
from oplearn.data.grid import Grid
from oplearn.problems.checks import constant, count
from oplearn.problems.evolution import Evolution
from oplearn.problems.problem import Problem, Sample
from oplearn.problems.random_fields import periodic_field
from oplearn.problems.series import Array, fourier_resample
from oplearn.problems.stepper import Stepper

INPUT_MODES = 512
MAX_NODES = 2**16
MIN_STEP_RATE = 100


@dataclass(frozen=True, kw_only=True)
class Burgers(Problem):
    """The map u0 → u(time), where u_t + u u_x = viscosity · u_xx, periodic on (0, 2π)."""

    viscosity: float = constant(0.1)
    time: float = constant(1.0)

    name = "burgers"
    resolution = 256
    _input_axes = _output_axes = "n x"
    _sizes = (1000, 100, 200)
    _costly = True

    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Sample:
        u0, stride = self._initial(random, nodes, shifted)
        return u0[::stride], self._solve(u0)[::stride]

    def _initial(self, random: Generator, nodes: int, shifted: bool) -> tuple[Array, int]:
        """Return u0 on a grid that holds all its modes, and the stride that leaves `nodes`."""
        shift = 100 if shifted else 25
        deviations = np.sqrt(2) * shift / ((2 * np.pi * np.arange(INPUT_MODES)) ** 2 + shift)
        deviations[0] = 0
        stride = ceil(2 * INPUT_MODES / nodes)
        return periodic_field(random, stride * nodes, deviations=deviations), stride

    def _solve(self, u0: Array) -> Array:
        return self._frames(u0, 1, self.time)[0]

    def _frames(self, u0: Array, steps: int, time_step: float) -> Array:
        stride = self._refinement(u0)
        nodes = stride * len(u0)
        k = np.arange((nodes + 2) // 3, dtype=float)  # the two-thirds rule

        def values(modes: Array) -> Array:
            return fft.irfft(modes, nodes)

        def nonlinear(modes: Array) -> Array:
            return -0.5j * k * fft.rfft(values(modes) ** 2)[: len(k)]

        def step_rate(modes: Array) -> float:
            # Beyond the wavenumber speed/viscosity, decay outruns advection and limits no step.
            speed = np.abs(values(modes)).max()
            return max(speed * min(k[-1], speed / self.viscosity), MIN_STEP_RATE)

        stepper = Stepper(-self.viscosity * k**2, nonlinear, step_rate)
        modes = fft.rfft(fourier_resample(u0, (nodes,)))[: len(k)]
        frames = accumulate([time_step] * steps, stepper.advance, initial=modes)
        return np.array([values(frame)[::stride] for frame in frames][1:])

    def _refinement(self, u0: Array) -> int:
        """Return how much finer a grid must be to dealias u0 and resolve its steepest shock."""
        # A shock of height H has the spectrum exp(−2π viscosity k / H): 1e-6 at k = nodes/3.
        nodes = 7 * np.ptp(u0) / self.viscosity
        if nodes > MAX_NODES:
            raise OplearnError(
                f"Its shocks would need over {MAX_NODES:,} nodes. Raise `viscosity`, or scale the "
                "input down."
            )
        return max(2, ceil(max(nodes, 64) / len(u0)))

    def _domain(self) -> Grid:
        return Grid(2 * np.pi, boundary="periodic")

    def _symmetries(self, nodes: int, shifted: bool) -> tuple[str, ...]:
        return ("flip x + negate u0 u",)


@dataclass(frozen=True, kw_only=True)
class BurgersTrajectories(Evolution, Burgers):
    """Trajectories of Burgers' equation from the u0 of `Burgers`, in `steps` steps up to `time`."""

    time: float = constant(2.0)
    steps: int = constant(40, count)

    name = "burgers-trajectories"
    resolution = 128
    _input = _output = "u"
    _sizes = (400, 40, 100)

    @property
    def _time_step(self) -> float:
        return self.time / self.steps

    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Any:
        u0, stride = self._initial(random, nodes, shifted)
        return np.vstack([u0, self._solve(u0)])[:, ::stride]

    def _solve(self, u0: Array) -> Array:
        return self._frames(u0, self.steps, self._time_step)

    def _symmetries(self, nodes: int, shifted: bool) -> tuple[str, ...]:
        return ("flip x + negate u",)
