"""Random functions. Each is a series whose coefficients do not depend on where it is evaluated."""

from functools import lru_cache

import numpy as np
from numpy.random import Generator

from oplearn.problems.series import Array, squared_norms


def sine_coefficients(random: Generator, *, modes: int, exponent: float) -> Array:
    """Draw the coefficients c_ij = a_ij (i² + j²)^exponent / (K + 1)² for i, j = 1..K.

    Each a_ij is uniform on [−1, 1].
    """
    k = np.arange(1.0, modes + 1)
    return (
        random.uniform(-1, 1, (modes, modes)) * squared_norms(k, k) ** exponent / (modes + 1) ** 2
    )


def neumann_field(random: Generator, nodes: int, *, modes: int, shift: float) -> Array:
    """Draw from N(0, (−Δ + shift)⁻²) on [0, 1]², with zero mean and zero normal derivative."""
    k = np.arange(modes)
    coefficients = random.standard_normal((modes, modes)) / (np.pi**2 * squared_norms(k, k) + shift)
    coefficients[0, 0] = 0
    basis = _cosine_basis(nodes, modes)
    return basis @ coefficients @ basis.T


def periodic_field(random: Generator, nodes: int, *, deviations: Array) -> Array:
    """Draw Σ σ_k (a_k cos kθ + b_k sin kθ) over k = 0, 1, ..., at θ = 2πj/nodes.

    The a_k and b_k are N(0, 1).
    """
    a, b = deviations * random.standard_normal((2, len(deviations)))
    spectrum = np.zeros(nodes, complex)
    # Modes too high for the grid are folded onto their aliases, so the values are exact.
    np.add.at(spectrum, np.arange(len(deviations)) % nodes, a + 1j * b)
    return np.fft.fft(spectrum).real


def gaussian_process(random: Generator, nodes: int, *, length: float) -> Array:
    """Draw from a process with covariance exp(−d²/(2 length²)) on [0, 1].

    The draw is exact for 0.08 ≤ length ≤ 0.5.
    """
    period, modes = 4, 64  # so long a period that the two ends of [0, 1] do not feel each other
    variances = np.exp(-((2 * np.pi * np.arange(modes) / period * length) ** 2) / 2)
    variances[0] /= 2  # every other mode stands for +k and −k
    deviations = np.sqrt(variances / variances.sum())
    return periodic_field(random, period * (nodes - 1), deviations=deviations)[:nodes]


@lru_cache(maxsize=1)
def _cosine_basis(nodes: int, modes: int) -> Array:
    """Return the orthonormal functions 1 and √2 cos(πkx), as (nodes, modes)."""
    basis = np.sqrt(2) * np.cos(np.pi * np.outer(np.linspace(0, 1, nodes), np.arange(modes)))
    basis[:, 0] = 1
    return basis
