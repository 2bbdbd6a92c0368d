"""A bump or a disc, carried along at constant velocity (Raonić et al. 2023)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage
from scipy.interpolate import CubicSpline

from oplearn.data.grid import Grid
from oplearn.problems.checks import constant, pair
from oplearn.problems.problem import Problem, Sample
from oplearn.problems.series import Array, fourier_resample, squared_norms

# The disc is drawn on linspace(0, 1, 128) and then treated as periodic, so the period is one cell
# longer than the unit interval.
PIXELS = 128
PERIOD = PIXELS / (PIXELS - 1)
BLUR_PIXELS = 1.75


@dataclass(frozen=True, kw_only=True)
class Transport(Problem):
    """The map u0 → u(time), where u_t + velocity · ∇u = 0, so that u = u0(x − velocity · time)."""

    velocity: tuple[float, float] = constant((0.2, 0.2), pair)
    time: float = constant(1.0)

    _sizes = (512, 256, 256)

    def _displacement(self) -> Array:
        return np.multiply(self.velocity, self.time)

    def _centre(self, random: Generator, shifted: bool) -> Array:
        return random.uniform(0.4, 0.6, 2) if shifted else random.uniform(0.2, 0.4, 2)

    def _symmetries(self, nodes: int, shifted: bool) -> tuple[str, ...]:
        return ("swap x y",) if self.velocity[0] == self.velocity[1] else ()


class SmoothTransport(Transport):
    """A Gaussian bump in the plane, seen through the unit square."""

    name = "transport-smooth"

    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Sample:
        centre, variance = self._centre(random, shifted), random.uniform(0.003, 0.009)

        def bump(at: Array, nodes: int) -> Array:
            offsets = np.linspace(0, 1, nodes) - at[:, None]
            return np.exp(-squared_norms(*offsets) / (2 * variance))

        # The peak on the default grid scales every resolution, so all show the same function.
        peak = bump(centre, self.resolution).max()
        return bump(centre, nodes) / peak, bump(centre + self._displacement(), nodes) / peak

    def _solve(self, u: Array) -> Array:
        for distance in self._displacement():
            x = np.linspace(0, 1, len(u))
            origin = x - distance
            moved = CubicSpline(x, u)(origin)
            moved[np.abs(origin - 0.5) > 0.5 + 1e-12] = 0  # nothing flows in from outside
            u = moved.T  # brings the other axis to the front, and the second time restores them
        return u

    def _domain(self) -> Grid:
        return Grid()


class DiscontinuousTransport(Transport):
    """The blurred indicator of a disc, on a periodic square."""

    name = "transport-discontinuous"

    def _sample(self, random: Generator, nodes: int, shifted: bool) -> Sample:
        centre, radius = self._centre(random, shifted), random.uniform(0.1, 0.2)

        def disc(at: Array) -> Array:
            offsets = (np.linspace(0, 1, PIXELS) - at[:, None] + PERIOD / 2) % PERIOD - PERIOD / 2
            inside = squared_norms(*offsets) <= radius**2
            blurred = ndimage.gaussian_filter(inside.astype(float), BLUR_PIXELS, mode="wrap")
            return fourier_resample(blurred, (nodes, nodes))

        return disc(centre), disc(centre + self._displacement())

    def _solve(self, u0: Array) -> Array:
        cells = self._displacement() / PERIOD * u0.shape
        return fft.ifft2(ndimage.fourier_shift(fft.fft2(u0), cells)).real

    def _domain(self) -> Grid:
        return Grid(PERIOD, boundary="periodic")
