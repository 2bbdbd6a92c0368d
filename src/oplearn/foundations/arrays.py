"""Bookkeeping that the estimators share: common scales, and parameters as one vector."""

from collections.abc import Sequence

import numpy as np

from oplearn.foundations.checks import Array


def mean_and_scale(X: Array) -> tuple[Array, Array]:
    """Return what gives each column of (X − mean) / scale the mean 0 and deviation 1, or zeros.

    One learning rate must serve every weight, which it can only if the features are of one size.
    """
    varies = np.ptp(X, axis=0) > 0
    # The computed mean of equal numbers may be off in its last digit, which scaling would blow up.
    mean = np.where(varies, X.mean(axis=0), X[0])
    deviation = np.hypot.reduce(X - mean, axis=0) / np.sqrt(len(X))  # no square can overflow
    return mean, np.where(varies, deviation, 1.0)


def with_ones(X: Array) -> Array:
    """Return X with a last column of ones, whose weight is the bias: w·x + b = (w, b)·(x, 1)."""
    return np.column_stack([X, np.ones(len(X))])


def flatten(arrays: Sequence[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays])


def unflatten(vector: Array, like: Sequence[Array]) -> list[Array]:
    """Cut `vector` into arrays of the shapes in `like`. This is the inverse of `flatten`."""
    arrays, start = [], 0
    for array in like:
        arrays.append(vector[start : start + array.size].reshape(array.shape))
        start += array.size
    return arrays
