"""Two thin shear layers that roll up into vortices (Raonić et al. 2023)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from oplearn.data.grid import Grid
from oplearn.problems.checks import constant, positive_or_none
from oplearn.problems.periodic_flow import PeriodicFlow
from oplearn.problems.problem import Problem, Sample
from oplearn.problems.series import Array, fourier_resample

SOLVER_NODES = 128


@dataclass(frozen=True, kw_only=True)
class NavierStokes(Problem):
    """The map u0 → u(time) of the x-velocity of incompressible flow on the periodic unit square.

    A mode of angular wavenumber κ decays at the rate viscosity · κ² (1 − exp(−(κ/cutoff)¹⁸)).
    With `cutoff=None` the viscosity is the plain one, and acts on the largest eddies too.
    """

    viscosity: float = constant(0.05 / 128)
    cutoff: float | None = constant(128 / 12, positive_or_none)
    time: float = constant(1.0)

    name = "navier-stokes"
    _sizes = (750, 128, 128)
    _costly = True

    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Sample:
        fine = max(nodes, SOLVER_NODES)
        flow = PeriodicFlow((fine, fine))
        u = flow.spectrum(_shear_layers(random, fine, shifted))
        # Only the vorticity of (u, 0) is kept, which projects it onto divergence-free fields.
        u0, u1 = self._evolve(flow, -1j * flow.ky * u, mean=u[0, 0].real)
        return fourier_resample(u0, (nodes, nodes)), fourier_resample(u1, (nodes, nodes))

    def _solve(self, u0: Array) -> Array:
        flow = PeriodicFlow((max(u0.shape[0], SOLVER_NODES), max(u0.shape[1], SOLVER_NODES)))
        u = flow.spectrum(fourier_resample(u0, flow.shape))
        # u_x + v_y = 0 fixes every mode of v but those constant in y, which are taken as zero.
        v = -flow.kx / np.where(flow.ky > 0, flow.ky, np.inf) * u
        _, u1 = self._evolve(flow, 1j * (flow.kx * v - flow.ky * u), mean=u[0, 0].real)
        return fourier_resample(u1, u0.shape)

    def _evolve(self, flow: PeriodicFlow, vorticity: Array, *, mean: float) -> Sample:
        """Advance the flow, and return its x-velocity at the start and at the end."""
        damping = self.viscosity * flow.kappa**2
        if self.cutoff is not None:
            damping *= 1 - np.exp(-((flow.kappa / self.cutoff) ** 18))
        later = flow.advance(vorticity, self.time, damping=damping, mean=(mean, 0))
        return flow.velocity(vorticity, (mean, 0))[0], flow.velocity(later, (mean, 0))[0]

    def _domain(self) -> Grid:
        return Grid(boundary="periodic")

    def _symmetries(self, nodes: int, shifted: bool) -> tuple[str, ...]:
        # Exchanging the two streams needs a node at y = ½, and streams of equal width.
        if nodes % 2 or shifted:
            return ("flip y",)
        return ("flip y", "flip x + shift y 0.5 + negate u0 u")


def _shear_layers(random: Generator, nodes: int, shifted: bool) -> Array:
    """Draw an x-velocity of +1 between two wavy lines and −1 outside them."""
    thickness, lower, upper = (0.09, 0.3, 0.7) if shifted else (0.1, 0.25, 0.75)
    amplitudes, phases = random.uniform(0, 1, 10), random.uniform(0, 2 * np.pi, 10)
    x = np.arange(nodes) / nodes
    waves = amplitudes * np.sin(2 * np.pi * np.outer(x, np.arange(1, 11)) - phases)
    y = x + 0.025 * waves.sum(axis=1, keepdims=True)
    return np.tanh(2 * np.pi * np.where(y <= 0.5, y - lower, upper - y) / thickness)
