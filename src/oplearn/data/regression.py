"""Principal components and ridge regression."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.floating]

_COLUMNS = 1024  # taken to float64 at a time
_NOISE = 1e-13  # a share of the largest variance: what rounding to float32 leaves
_SPARE = 64  # random directions beyond those wanted
_RIDGES = np.logspace(-13, 2, 31)


@dataclass(frozen=True)
class Components:
    """The principal components of a matrix X.

    X ≈ mean + scores · diag(singular) · directions, with orthonormal scores and directions.
    """

    mean: Matrix
    scores: Matrix
    singular: Matrix
    directions: Matrix


def principal_components(X: Matrix, limit: int) -> Components:
    """Return at most `limit` principal components of the rows of X, largest first."""
    mean = X.mean(0, dtype=np.float64)
    singular, scores = _leading(*_eigenvectors(X, mean), limit)
    return Components(mean, scores, singular, _project(scores / singular, X, mean))


def ridge(inputs: Components, Y: Matrix) -> tuple[Matrix, Matrix]:
    """Fit a ridge regression, and return the mean of Y and the weights W.

    The model is Y ≈ mean + (X − mean of X) · directionsᵀ · W.

    The penalty minimises the generalised cross-validation error, so no sample is held out for it.
    """
    mean = Y.mean(0, dtype=np.float64)
    weights = _project(inputs.scores, Y, mean)
    explained = np.einsum("ij,ij->i", weights, weights, dtype=np.float64)
    freedom = len(Y) - 1 - len(explained)
    unexplained = 0.0
    if freedom:
        scores = inputs.scores.astype(np.float32)
        for start in range(0, Y.shape[1], _COLUMNS):
            part = slice(start, start + _COLUMNS)
            unexplained += np.square(Y[:, part] - mean[part] - scores @ weights[:, part]).sum()
    weights *= _shrinkage(inputs.singular, explained, unexplained, freedom)[:, None]
    return mean, weights


def ridge_in_batches(
    batches: Callable[[], Iterable[tuple[Matrix, Matrix]]], limit: int
) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """Return the mean of X, at most `limit` of its principal directions, and what `ridge` returns.

    `batches()` gives all rows of X and Y, and is called three times. The memory needed is a few
    times that of the result, however many rows there are.
    """
    count, sum_x, sum_y = 0, np.zeros(()), np.zeros(())
    for X, Y in batches():
        count += len(X)
        sum_x, sum_y = sum_x + X.sum(0, dtype=np.float64), sum_y + Y.sum(0, dtype=np.float64)
    centre, mean = sum_x / count, sum_y / count

    # One step of subspace iteration from random directions (Halko, Martinsson and Tropp 2011).
    size = max(1, min(len(centre), count - 1, limit + _SPARE))
    probes = np.random.default_rng(0).standard_normal((len(centre), size), np.float32)
    span = np.zeros(probes.shape)
    for X, _ in batches():
        span += (X - centre).T @ ((X - centre) @ probes)
    del probes
    span = np.linalg.qr(span)[0]

    gram, products, total = np.zeros((size, size)), np.zeros((size, len(mean))), 0.0
    for X, Y in batches():
        coordinates, targets = (X - centre) @ span, Y - mean
        gram += coordinates.T @ coordinates
        products += coordinates.T @ targets
        total += np.vdot(targets, targets)
    singular, rotation = _leading(*np.linalg.eigh(gram), limit)
    weights = (rotation / singular).T @ products
    explained = np.einsum("ij,ij->i", weights, weights)
    freedom = count - 1 - len(singular)
    unexplained = max(0.0, total - explained.sum()) if freedom else 0.0
    weights *= _shrinkage(singular, explained, unexplained, freedom)[:, None]
    return centre, rotation.T @ span.T, mean, weights


def _shrinkage(singular: Matrix, explained: Matrix, unexplained: float, freedom: int) -> Matrix:
    """Return s / (s² + penalty) for each component.

    The penalty is the one with the least generalised cross-validation error.
    """
    variances = singular**2

    def cross_validation(penalty: float) -> float:
        left = penalty / (variances + penalty)
        return float((unexplained + left**2 @ explained) / (freedom + left.sum()) ** 2)

    penalty = min(_RIDGES * variances[0], key=cross_validation) if len(variances) else 0
    return singular / (variances + penalty)


def _leading(variances: Matrix, vectors: Matrix, limit: int) -> tuple[Matrix, Matrix]:
    """Return the largest singular values above rounding, and their vectors, from `eigh`'s."""
    kept = np.flatnonzero(variances > _NOISE * variances[-1])[::-1][:limit]
    return np.sqrt(variances[kept]), vectors[:, kept]


def _eigenvectors(X: Matrix, mean: Matrix) -> tuple[Matrix, Matrix]:
    """Return the eigenvalues and eigenvectors of X Xᵀ after centring, smallest first."""
    if 4 * X.shape[1] < len(X):
        scores, singular, _ = np.linalg.svd(X - mean, full_matrices=False)
        return singular[::-1] ** 2, scores[:, ::-1]
    gram = np.zeros((len(X), len(X)))
    for start in range(0, X.shape[1], _COLUMNS):
        centred = X[:, start : start + _COLUMNS] - mean[start : start + _COLUMNS]
        gram += centred @ centred.T
    return np.linalg.eigh(gram)


def _project(vectors: Matrix, X: Matrix, mean: Matrix) -> Matrix:
    """Return vectorsᵀ (X − mean), summed in float64 and kept in float32."""
    result = np.empty((vectors.shape[1], X.shape[1]), np.float32)
    for start in range(0, X.shape[1], _COLUMNS):
        part = slice(start, start + _COLUMNS)
        result[:, part] = vectors.T @ (X[:, part] - mean[part])
    return result
