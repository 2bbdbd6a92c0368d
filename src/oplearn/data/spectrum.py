"""How the size of a field is spread over wavenumbers."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from oplearn.data.axis import cells
from oplearn.data.field import Field


def power_by_wavenumber(field: Field, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the sum of squares of packed `values`, split by whole waves across the domain.

    A non-periodic axis gets a cosine transform: a Fourier one would see a jump at its ends.
    """
    coefficients, waves = values, []
    for index, (axis, count) in enumerate(zip(field.axes, field.shape, strict=True), start=1):
        if axis.periodic:
            count = cells(count, axis.nodes)
            coefficients = fft.fft(coefficients, count, index, norm="ortho")
            waves.append(fft.fftfreq(count, 1 / count))
        else:
            coefficients = fft.dct(coefficients, axis=index, norm="ortho")
            waves.append(np.arange(count) / 2)
    shells = np.floor(np.linalg.norm(np.meshgrid(*waves, indexing="ij"), axis=0) + 0.5).astype(int)
    power = np.square(np.abs(coefficients)).sum((0, -1))
    return np.bincount(shells.ravel(), power.ravel()).astype(np.float64)
