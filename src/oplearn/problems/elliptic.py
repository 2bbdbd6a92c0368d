"""The five-point scheme for −div(a ∇u) = f on the unit square, with u = 0 on its boundary."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import fft, sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import spsolve

from oplearn.problems.series import Array

# Iterations grow as √(max a / min a). Beyond this many, a sparse factorisation is quicker.
MAX_ITERATIONS = 150


def solve_elliptic(a: Array, f: Array | float, *, tolerance: float = 1e-7) -> Array:
    """Solve for u on the nodes of `a`, which is positive and includes the boundary.

    `tolerance` is roughly the relative error of ∇u.
    """
    matrix = five_point_matrix(a)
    source = np.broadcast_to(f, a.shape)[1:-1, 1:-1]
    u = _conjugate_gradients(matrix, source.ravel(), _poisson_solver(*source.shape), tolerance)
    if u is None:
        u = spsolve(matrix.tocsc(), source.ravel())
    return np.pad(u.reshape(source.shape), 1)


def five_point_matrix(a: Array) -> sparse.dia_array:
    """Return the matrix of −div(a ∇·) on the interior nodes, row by row.

    On a face, a is the mean of its two nodes.
    """
    x_faces = (a[1:, 1:-1] + a[:-1, 1:-1]) / 2 * (a.shape[0] - 1) ** 2
    y_faces = (a[1:-1, 1:] + a[1:-1, :-1]) / 2 * (a.shape[1] - 1) ** 2
    centre = x_faces[1:] + x_faces[:-1] + y_faces[:, 1:] + y_faces[:, :-1]
    along_x = -x_faces[1:-1].ravel()
    # The zero keeps the end of one row apart from the start of the next.
    along_y = -np.pad(y_faces[:, 1:-1], ((0, 0), (0, 1))).ravel()[:-1]
    row = centre.shape[1]
    diagonals = [along_x, along_y, centre.ravel(), along_y, along_x]
    return sparse.diags_array(diagonals, offsets=[-row, -1, 0, 1, row])


@lru_cache(maxsize=1)
def _poisson_solver(rows: int, columns: int) -> Callable[[Array], Array]:
    """Return the scheme's inverse for a = 1, in single precision: enough for a preconditioner.

    A sine transform along x leaves a tridiagonal system along y for each mode.
    """
    roots = 2 * (rows + 1) * np.sin(np.pi / 2 * np.arange(1, rows + 1) / (rows + 1))
    coupling = np.full((rows, columns), -((columns + 1.0) ** 2))
    diagonal = roots[:, None] ** 2 - 2 * coupling
    coupling[:, -1] = 0
    *factors, _ = lapack.dpttrf(diagonal.ravel(), coupling.ravel()[: max(1, coupling.size - 1)])
    pivots, multipliers = (factor.astype(np.float32) for factor in factors)

    def transform(values: Array) -> Array:
        return fft.dst(values.reshape(rows, columns), 1, axis=0, norm="ortho").ravel()

    def solve(f: Array) -> Array:
        modes, _ = lapack.spttrs(pivots, multipliers, transform(f.astype(np.float32)))
        return transform(modes).astype(np.float64)

    return solve


def _conjugate_gradients(
    matrix: sparse.dia_array,
    source: Array,
    precondition: Callable[[Array], Array],
    tolerance: float,
) -> Array | None:
    """Solve by conjugate gradients. Return None if `MAX_ITERATIONS` do not reach the solution."""
    u, residual = np.zeros(len(source)), source.astype(np.float64)
    direction = precondition(residual)
    energy = _dot(residual, direction)
    goal = tolerance**2 * energy
    for _ in range(MAX_ITERATIONS):
        if energy <= goal:
            return u
        response = matrix @ direction
        length = energy / _dot(direction, response)
        u += length * direction
        response *= length
        residual -= response
        correction = precondition(residual)
        energy, previous = _dot(residual, correction), energy
        direction *= energy / previous
        direction += correction
    return None


def _dot(a: Array, b: Array) -> float:
    # BLAS, and so SciPy's own `cg`, rounds differently with each number of threads. Samples would
    # then depend on the number of workers.
    return float(np.einsum("i,i", a, b))
