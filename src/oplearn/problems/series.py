"""Sine and Fourier series: between values on nodes and the coefficients of modes."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

Array = NDArray[Any]


def squared_norms(*axes: Array) -> Array:
    """Return |k|² for every combination of one wavenumber from each axis."""
    return np.asarray(sum(k**2 for k in np.ix_(*axes)))


def sine_series(coefficients: Array, nodes: int) -> Array:
    """Sum c_ij sin(πix) sin(πjy) over i, j = 1..K, from (K, K) to (nodes, nodes) on [0, 1]²."""
    modes = np.arange(1, len(coefficients) + 1)
    basis = np.sin(np.pi * np.outer(np.linspace(0, 1, nodes), modes))
    basis[-1] = 0  # sin(πi) is only nearly zero in floating point
    return basis @ coefficients @ basis.T


def sine_transform(values: Array) -> Array:
    """Turn values on the interior nodes into sine coefficients, or back: it is its own inverse."""
    return fft.dstn(values, type=1, norm="ortho")


def sine_eigenvalues(shape: Sequence[int]) -> Array:
    """Return π²|k|², the eigenvalue of −Δ, for each mode of `sine_transform`.

    `shape` is that of the interior nodes.
    """
    return np.pi**2 * squared_norms(*(np.arange(1, count + 1) for count in shape))


def fourier_resample(values: Array, shape: Sequence[int]) -> Array:
    """Resample a periodic field to other numbers of nodes: drop high modes, or add zero ones."""
    for axis, (old, new) in enumerate(zip(values.shape, shape, strict=True)):
        spectrum = fft.rfft(values, axis=axis, norm="forward")
        if new > old and old % 2 == 0:  # the highest mode splits into +k and −k
            np.moveaxis(spectrum, axis, 0)[-1] /= 2
        values = fft.irfft(spectrum, new, axis=axis, norm="forward")
    return values


def refine(nodes: int, *, at_least: int) -> tuple[int, int]:
    """Return the size of the coarsest grid of `at_least` nodes that contains these, and a stride.

    The stride leads back to the given nodes. Both grids have a node at each end.
    """
    stride = ceil((at_least - 1) / (nodes - 1))
    return stride * (nodes - 1) + 1, stride
