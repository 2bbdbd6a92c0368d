"""Incompressible flow on the periodic unit square, pseudo-spectrally, in terms of vorticity.

A spectrum is `rfft2` of a field with forward normalisation, less the columns that dealiasing
would zero: a third of the transforms along x are then never done. The arithmetic is in single
precision, whose rounding is far below the error of the grid.
"""

import numpy as np
from scipy import fft

from oplearn.problems.series import Array
from oplearn.problems.stepper import Stepper

# Fourth-order Runge-Kutta is stable up to 2√2 radians a step, at the worst point and mode.
RADIANS_PER_STEP = 2.6
MIN_STEP_RATE = 50


class PeriodicFlow:
    """The flow ω_t + (u, v) · ∇ω = −damping ω + forcing, with ω = v_x − u_y.

    It lies on the nodes j/N of `shape`.

    Attributes:
        kx, ky: The angular wavenumbers of a spectrum's rows and columns.
        kappa: The modulus of the wavenumbers.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        highest_x, highest_y = ((nodes - 1) // 3 for nodes in shape)  # the two-thirds rule
        rows = np.rint(fft.fftfreq(shape[0]) * shape[0])[:, None]
        self._kept = np.abs(rows) <= highest_x
        self._highest = 2 * np.pi * np.array([highest_x, highest_y])
        self.kx, self.ky = kx, ky = 2 * np.pi * rows, 2 * np.pi * np.arange(highest_y + 1)
        self.kappa = np.hypot(kx, ky)
        stream = 1 / np.where(self.kappa > 0, self.kappa, np.inf) ** 2
        self._to_velocity = np.stack([1j * ky * stream, -1j * kx * stream]).astype(np.complex64)
        # Basdevant's form needs four transforms, not five:
        # (u, v) · ∇ω = (∂xx − ∂yy)(u v) + ∂xy (v² − u²).
        self._from_products = (np.stack([kx**2 - ky**2, kx * ky]) * self._kept).astype(np.float32)

    def spectrum(self, values: Array) -> Array:
        """Return the dealiased spectrum of values on the nodes."""
        return self._transform(values) * self._kept

    def values(self, spectrum: Array) -> Array:
        """Return the values on the nodes, from their spectrum."""
        columns = fft.ifft(spectrum, axis=-2, norm="forward")
        return fft.irfft(columns, self.shape[1], norm="forward")

    def velocity(self, vorticity: Array, mean: tuple[float, float] = (0, 0)) -> Array:
        """Return (u, v) on the nodes, from a spectrum of vorticity and the mean flow."""
        spectra = self._to_velocity * vorticity
        spectra[:, 0, 0] = mean
        return self.values(spectra)

    def advance(
        self,
        vorticity: Array,
        time: float,
        *,
        damping: Array,
        mean: tuple[float, float] = (0, 0),
        forcing: Array | None = None,
        least_rate: float = MIN_STEP_RATE,
    ) -> Array:
        """Return the spectrum of vorticity `time` later.

        A unit of time takes at least `least_rate` steps.
        `damping` and `forcing` are given by mode.
        """

        def tendency(vorticity: Array) -> Array:
            u, v = self.velocity(vorticity, mean)
            terms = self._from_products * self._transform(np.stack([u * v, v * v - u * u]))
            advection = terms[0] + terms[1]
            return advection if forcing is None else advection + forcing.astype(np.complex64)

        def step_rate(vorticity: Array) -> float:
            u, v = np.abs(self.velocity(vorticity, mean))
            fastest = float((self._highest[0] * u + self._highest[1] * v).max())
            return max(fastest / RADIANS_PER_STEP, least_rate)

        stepper = Stepper(-damping.astype(np.float32), tendency, step_rate)
        return stepper.advance(vorticity.astype(np.complex64), time)

    def _transform(self, values: Array) -> Array:
        columns = fft.rfft(values, norm="forward")[..., : len(self.ky)]
        return fft.fft(columns, axis=-2, norm="forward")
