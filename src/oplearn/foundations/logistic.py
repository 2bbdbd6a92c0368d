"""Logistic regression: a linear model of the log-odds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oplearn.foundations import checks
from oplearn.foundations.activations import class_shares, cross_entropy, sigmoid
from oplearn.foundations.arrays import mean_and_scale, with_ones
from oplearn.foundations.checks import Array
from oplearn.foundations.descent import expect_convergence, gradient_descent


@dataclass(kw_only=True, eq=False)
class LogisticRegression:
    """The model h = σ(w·x + b), fitted by gradient descent to the cost

        J = −(1/m) Σ_i [y log h + (1 − y) log(1 − h)] + λ/(2m) Σ w²,    λ = `penalty`.

    Two classes share one output, the probability of the second. More classes get an output each,
    trained against all the rest. scikit-learn's C is 1/λ. With λ = 0, classes that a line
    separates have no best weights: J falls for ever as they grow.

    Learned: `classes_`, `weights_` (outputs, features), `bias_` (outputs,), `costs_` (steps + 1,).
    """

    penalty: float = 1.0
    steps: int = 10_000

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the model to X, (samples, features), and y, (samples,) whole numbers or strings."""
        checks.non_negative("penalty", self.penalty)
        X = checks.rows("X", X)
        classes, Y = checks.one_hot(y, len(X))
        Y = Y[:, 1:] if len(classes) == 2 else Y
        m = len(X)

        mean, scale = mean_and_scale(X)
        A = with_ones((X - mean) / scale)  # so that w·x + b = A p, with p = (w · scale, b + w·mean)
        decay = np.append(self.penalty / m / scale**2, 0)  # the bias is not penalised

        def cost(p: Array) -> float:
            return cross_entropy(A @ p, Y) + decay @ np.sum(p**2, axis=1) / 2

        def gradient(p: Array) -> Array:
            return A.T @ (sigmoid(A @ p) - Y) / m + decay[:, None] * p

        # Since σ′ ≤ 1/4, J curves by at most AᵀA/4m + decay. Descend on q, where p = T q and T
        # makes that bound the identity: the minimum is the same, and a rate of 1 suits any data.
        T = _whitening(A.T @ A / (4 * m) + np.diag(decay))
        descent = gradient_descent(
            lambda q: cost(T @ q),
            lambda q: T.T @ gradient(T @ q),
            start=np.full((T.shape[1], Y.shape[1]), 0.01),  # at 0, the gradient may be all rounding
            rate=1.0,
            steps=self.steps,
            momentum=0.98,
            tolerance=1e-6,
            keep_path=False,
        )
        expect_convergence(descent, "Allow more steps, or raise the penalty.")
        p = T @ descent.solution
        self.classes_, self.costs_ = classes, descent.values
        self.weights_ = p[:-1].T / scale
        self.bias_ = p[-1] - self.weights_ @ mean
        return self

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the outputs as (samples, classes), scaled so that each row sums to one."""
        checks.fitted(self)
        z = checks.rows("X", X, self.weights_.shape[1]) @ self.weights_.T + self.bias_
        return class_shares(np.hstack([-z, z]) if len(self.classes_) == 2 else z)

    def predict(self, X: ArrayLike) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _whitening(B: Array) -> Array:
    """Return T such that Tᵀ B T = I, without the directions in which the symmetric B vanishes."""
    size = np.sqrt(np.where(B.diagonal() > 0, B.diagonal(), 1))
    curvatures, directions = np.linalg.eigh(B / np.outer(size, size))
    kept = curvatures > 1e-13 * curvatures.max()
    return directions[:, kept] / np.sqrt(curvatures[kept]) / size[:, None]
