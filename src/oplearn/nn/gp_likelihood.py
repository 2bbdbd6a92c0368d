"""The marginal likelihood of a kernel of `nn.gp`, with its slopes worked out by hand.

A search calls it thousands of times on small matrices, where automatic differentiation costs
several times as much as the arithmetic. The tests compare the two.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

Array = NDArray[np.float64]

JITTERS = (0, *np.logspace(-13, -3, 6), 0.1)  # further noise, tried in turn until a matrix factors


@dataclass(frozen=True)
class Likelihood:
    """The negative logarithm of a likelihood, and its slopes in the settings and in the noise."""

    value: float
    settings: Array
    noise: float


def likelihood(
    kernel: str, settings: Array, noise: float, x: Array, y: Array, shares: Array
) -> Likelihood:
    """Judge a kernel on the columns of y, each of which has its most likely amplitude.

    Args:
        settings: A row for each of `nn.gp.SETTINGS`.
        noise: The noise, as a share of the mean variance.
        shares: What each column counts for.
    """
    bend, pivot, inverse_length, product, linear, warped_linear = settings
    count, (w, w_by_bend, w_by_pivot) = len(x), _warp(x, bend, pivot)
    a = w * inverse_length
    lengths = (a * a).sum(1)
    near, near_by_square = _correlation(kernel, np.abs(lengths[:, None] + lengths - 2 * a @ a.T))
    growth = 1 + (x * product**2) @ x.T
    matrix = 1 + near * growth + (x * linear**2) @ x.T + (w * warped_linear**2) @ w.T
    variance = matrix.trace() / count
    matrix.flat[:: count + 1] += noise * variance

    factor = _cholesky(matrix)
    solved = lapack.dpotrs(factor, y, lower=True)[0]
    fits = (y * solved).sum(0) + 1e-300
    value = count / 2 * shares @ np.log(fits) + shares.sum() * np.log(factor.diagonal()).sum()

    # `slope` is the derivative by each entry of the matrix. It goes back through the lines above.
    half = lapack.dpotri(factor, lower=True)[0]
    inverse = half + half.T
    inverse.flat[:: count + 1] /= 2
    slope = (shares.sum() * inverse - (solved * (count * shares / fits)) @ solved.T) / 2
    by_noise = slope.trace() * variance
    slope.flat[:: count + 1] += noise * slope.trace() / count
    by_square = slope * growth * near_by_square
    by_a = 4 * (by_square.sum(1)[:, None] * a - by_square @ a)
    spread = slope @ w
    by_w = by_a * inverse_length + 2 * spread * warped_linear**2
    terms = [
        by_w * w_by_bend,
        by_w * w_by_pivot,
        by_a * w,
        2 * product * x * ((slope * near) @ x),
        2 * linear * x * (slope @ x),
        2 * warped_linear * w * spread,
    ]
    return Likelihood(float(value), np.array([term.sum(0) for term in terms]), float(by_noise))


def _warp(x: Array, bend: Array, pivot: Array) -> tuple[Array, Array, Array]:
    """Return the warped features, and their derivatives by the bend and by the pivot."""
    bent, warped_and_slopes = bend > 0, (x.copy(), np.zeros_like(x), np.zeros_like(x))
    ends = np.outer([-2, 2], np.ones(bent.sum()))
    bend, offsets = bend[bent], np.concatenate([x[:, bent], ends]) - pivot[bent]
    curve, steepness = np.arcsinh(bend * offsets), 1 / np.hypot(1, bend * offsets)
    span = curve[-1] - curve[-2]
    share = (curve[:-2] - curve[-2]) / span
    warped_and_slopes[0][:, bent] = 4 * share - 2
    for slope, change in zip(
        warped_and_slopes[1:], (offsets * steepness, -bend * steepness), strict=True
    ):
        slope[:, bent] = 4 * (change[:-2] - change[-2] - share * (change[-1] - change[-2])) / span
    return warped_and_slopes


def _correlation(kernel: str, squares: Array) -> tuple[Array, Array]:
    """Return a kernel's values at these squared distances, and its derivatives by those."""
    if kernel == "gaussian":
        near = np.exp(-squares / 2)
        return near, -near / 2
    r = np.sqrt((5 if kernel == "matern52" else 3) * squares)
    decay = np.exp(-r)
    first_order = (1 + r) * decay
    if kernel == "matern52":
        return first_order + r * r / 3 * decay, -5 / 6 * first_order
    return first_order, -1.5 * decay


def _cholesky(matrix: Array) -> Array:
    for jitter in JITTERS:
        noisy = matrix + np.diag(np.full(len(matrix), jitter * matrix.trace() / len(matrix)))
        factor, failed = lapack.dpotrf(noisy, lower=True)
        if not failed:
            break
    return factor
