"""A forced, viscous flow on the torus (Li et al. 2021)."""

from dataclasses import dataclass
from math import gcd

import numpy as np
from numpy.random import Generator

from oplearn.data.grid import Grid
from oplearn.problems.checks import constant, finite
from oplearn.problems.evolution import Evolution
from oplearn.problems.periodic_flow import PeriodicFlow
from oplearn.problems.series import Array, fourier_resample

SOLVER_NODES = 96
HIGHEST = 31  # wavenumber in w0: the most that 64 nodes hold, and 96 after dealiasing
LEAST_STEP_RATE = 10


@dataclass(frozen=True, kw_only=True)
class Vorticity(Evolution):
    """The flow w_t + v · ∇w = viscosity · Δw + forcing · (sin + cos)(2π(x + y)), w = curl v."""

    viscosity: float = constant(1e-3)
    forcing: float = constant(0.1, finite)
    time_step: float = constant(1.0)

    name = "vorticity"
    _input = _output = "w"
    _sizes = (160, 20, 40)
    _costly = True

    @property
    def _time_step(self) -> float:
        return self.time_step

    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Array:
        fine, k = max(nodes, SOLVER_NODES), np.arange(-HIGHEST, HIGHEST + 1)
        squares = 4 * np.pi**2 * (k[:, None] ** 2 + k**2)
        deviations = (2 if shifted else 1) * np.sqrt(2) * 7**1.5 * (squares + 49) ** -1.25
        real, imaginary = deviations * (squares > 0) * random.standard_normal((2, *squares.shape))
        spectrum = np.zeros((fine, fine), complex)
        spectrum[np.ix_(k, k)] = real + 1j * imaginary
        w0 = np.fft.ifft2(spectrum, norm="forward").real
        return np.array([fourier_resample(w, (nodes, nodes)) for w in (w0, *self._solve(w0))])

    def _solve(self, w0: Array) -> Array:
        flow = PeriodicFlow((max(w0.shape[0], SOLVER_NODES), max(w0.shape[1], SOLVER_NODES)))
        x, y = (np.arange(nodes) / nodes for nodes in flow.shape)
        angles = 2 * np.pi * (x[:, None] + y)
        forcing = flow.spectrum(self.forcing * (np.sin(angles) + np.cos(angles)))
        damping, frames = self.viscosity * flow.kappa**2, []
        w = flow.spectrum(fourier_resample(w0, flow.shape))
        for _ in range(self.steps):
            w = flow.advance(
                w, self.time_step, damping=damping, forcing=forcing, least_rate=LEAST_STEP_RATE
            )
            frames.append(fourier_resample(flow.values(w), w0.shape))
        return np.array(frames)

    def _domain(self) -> Grid:
        return Grid(boundary="periodic")

    def _symmetries(self, nodes: int, shifted: bool) -> tuple[str, ...]:
        # The forcing depends on x + y alone. A mirror image of the flow has the opposite vorticity.
        share = 1 / gcd(nodes, 8)
        return (
            *[f"shift x {share} + shift y {-share}"] * (nodes % 2 == 0),
            *["swap x y + shift x 0.5 + negate w"] * (nodes % 2 == 0),
            *["flip x + flip y + shift x 0.25"] * (nodes % 4 == 0),
        )
