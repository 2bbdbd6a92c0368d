"""Linear regression, solved both ways: in closed form and by gradient descent."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oplearn.base.errors import warn
from oplearn.foundations import checks
from oplearn.foundations.arrays import mean_and_scale, with_ones
from oplearn.foundations.checks import Array
from oplearn.foundations.descent import expect_convergence, gradient_descent


@dataclass(kw_only=True, eq=False)
class LinearRegression:
    """The model y = w·x + b, with the w and b that minimise J = (1/2m) Σ_i (w·x_i + b − y_i)².

    With A = [X 1] and p = (w, b), the gradient is Aᵀ(A p − y)/m. The `method` "least_squares" sets
    it to zero; "descent" follows it downhill, for at most `steps`. Both work on standardised
    features. The default `rate` is 1/L, where L is J's greatest curvature, and cannot diverge.

    Learned, in the units of X: `weights_` (features,), `bias_`, and `path_` (points, features + 1),
    the (w, b) visited on the way, which for the closed form is the answer alone.
    """

    method: str = "least_squares"
    rate: float | None = None
    steps: int = 10_000

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the weights and the bias.

        X is (samples, features), or (samples,) for one feature; y is (samples,).
        """
        checks.choice("method", self.method, ["least_squares", "descent"])
        X = checks.rows("X", X)
        y = checks.array("y", y, len(X))
        mean, scale = mean_and_scale(X)
        A = with_ones((X - mean) / scale)
        if np.linalg.matrix_rank(A) < A.shape[1]:
            warn(
                "Many weights fit equally well, because a feature is constant or follows from the "
                "others, or the samples are too few. The smallest such weights are taken."
            )

        solve = self._descend if self.method == "descent" else self._solve
        y_mean, _ = mean_and_scale(y)
        path = solve(A, y - y_mean)
        w = path[:, :-1] / scale
        b = path[:, -1] + y_mean - w @ mean
        self.weights_, self.bias_, self.path_ = w[-1], float(b[-1]), np.column_stack([w, b])
        return self

    def predict(self, X: ArrayLike) -> Array:
        checks.fitted(self)
        return checks.rows("X", X, len(self.weights_)) @ self.weights_ + self.bias_

    @staticmethod
    def _solve(A: Array, y: Array) -> Array:
        # This solves AᵀA p = Aᵀy without forming AᵀA, which would lose twice as many digits.
        return np.linalg.lstsq(A, y)[0][None]

    def _descend(self, A: Array, y: Array) -> Array:
        m = len(y)
        curvature = float(np.linalg.norm(A, 2) ** 2 / m)
        # Not zero: that may be the answer already, and progress is judged by the first gradient.
        start = np.append(np.zeros(A.shape[1] - 1), -np.abs(y).max())
        descent = gradient_descent(
            lambda p: np.sum((A @ p - y) ** 2) / (2 * m),
            lambda p: A.T @ (A @ p - y) / m,
            start,
            rate=1 / curvature if self.rate is None else self.rate,
            steps=self.steps,
        )
        expect_convergence(descent, "Allow more steps, or choose another rate.")
        return descent.path
