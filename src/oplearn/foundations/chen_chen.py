"""Universal approximation of an operator: Chen and Chen's formula, taken literally."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from oplearn.foundations import checks
from oplearn.foundations.activations import ACTIVATIONS, Activation
from oplearn.foundations.arrays import flatten, mean_and_scale, unflatten
from oplearn.foundations.checks import Array
from oplearn.foundations.descent import gradient_descent


class Formula(NamedTuple):
    """The formula's parameters. Indices: i < n units, j < m sensors, k < p terms, s samples."""

    c: Array  # (n, p)
    xi: Array  # (n, m, p)
    theta: Array  # (n, p)
    w: Array  # (p, dimensions)
    zeta: Array  # (p,)

    def hidden(self, u: Array, sigma: Activation) -> Array:
        """Return the branch's units σ(Σ_j ξ_ijk u(x_j) + θ_ik), of shape (samples, n, p)."""
        return sigma.function(np.tensordot(u, self.xi, axes=(1, 1)) + self.theta)

    def trunk(self, y: Array, sigma: Activation) -> Array:
        """Return the trunk's units σ(w_k·y + ζ_k), of shape (points, p)."""
        return sigma.function(y @ self.w.T + self.zeta)

    def __call__(self, u: Array, y: Array, sigma: Activation) -> Array:
        branch = np.einsum("ik,sik->sk", self.c, self.hidden(u, sigma))
        return branch @ self.trunk(y, sigma).T

    def gradient(self, u: Array, y: Array, G: Array, sigma: Activation) -> "Formula":
        """Return the derivative, by each parameter, of half the mean of (formula − G)²."""
        hidden, trunk = self.hidden(u, sigma), self.trunk(y, sigma)
        branch = np.einsum("ik,sik->sk", self.c, hidden)
        residual = (branch @ trunk.T - G) / G.size
        by_branch = residual @ trunk
        delta_hidden = by_branch[:, None, :] * self.c * sigma.slope(hidden)
        delta_trunk = (residual.T @ branch) * sigma.slope(trunk)
        return Formula(
            c=np.einsum("sk,sik->ik", by_branch, hidden),
            xi=np.einsum("sik,sj->ijk", delta_hidden, u, optimize=True),
            theta=delta_hidden.sum(axis=0),
            w=delta_trunk.T @ y,
            zeta=delta_trunk.sum(axis=0),
        )


@dataclass(kw_only=True, eq=False)
class ChenChenNetwork:
    """The network G(u)(y) ≈ Σ_k [Σ_i c_ik σ(Σ_j ξ_ijk u(x_j) + θ_ik)] · σ(w_k·y + ζ_k).

    There are p = `terms` values of k and n = `width` values of i. The bracket is a DeepONet's
    branch, and the last factor is its trunk. The formula is linear in c, so the `method`
    "least_squares" draws the other parameters at random and solves for c exactly. "descent" trains
    them all, by `steps` of gradient descent with `rate` and `momentum`.

    Learned: `c_` (n, p), `xi_` (n, m, p), `theta_` (n, p), `w_` (p, dimensions), `zeta_` (p,).
    """

    width: int = 32
    terms: int = 12
    activation: str = "tanh"
    method: str = "least_squares"
    rate: float = 0.05
    momentum: float = 0.9
    steps: int = 1000
    seed: int = 0

    def fit(self, readings: ArrayLike, points: ArrayLike, values: ArrayLike) -> Self:
        """Learn from `readings` u(x_j), (samples, m), and `values` G(u)(y), (samples, points).

        `points` holds the y: (points, dimensions), or (points,) on a line.
        """
        checks.count("width", self.width)
        checks.count("terms", self.terms)
        checks.choice("activation", self.activation, ACTIVATIONS)
        checks.choice("method", self.method, ["least_squares", "descent"])
        u = checks.array("readings", readings, "samples", "sensors")
        y = checks.rows("points", points, "dimensions")
        G = checks.array("values", values, len(u), len(y))

        # Fit in standard units, and then let the parameters absorb the change of units.
        (u_mean, u_scale), (y_mean, y_scale) = mean_and_scale(u.ravel()), mean_and_scale(y)
        G_scale = np.abs(G).max() or 1.0
        u, y, G = (u - u_mean) / u_scale, (y - y_mean) / y_scale, G / G_scale
        solve = self._descend if self.method == "descent" else self._solve
        c, xi, theta, w, zeta = solve(self._draw(u, y), u, y, G)
        self.c_, self.xi_, self.w_ = c * G_scale, xi / u_scale, w / y_scale
        self.theta_ = theta - self.xi_.sum(axis=1) * u_mean
        self.zeta_ = zeta - self.w_ @ y_mean
        return self

    def predict(self, readings: ArrayLike, points: ArrayLike) -> Array:
        """Return G(u)(y), of shape (samples, points).

        The sensors are those of `fit`; the points may be any.
        """
        checks.fitted(self)
        u = checks.array("readings", readings, "samples", self.xi_.shape[1])
        y = checks.rows("points", points, self.w_.shape[1])
        formula = Formula(self.c_, self.xi_, self.theta_, self.w_, self.zeta_)
        return formula(u, y, ACTIVATIONS[self.activation])

    def _draw(self, u: Array, y: Array) -> Formula:
        """Draw gently curved branch units, and trunk units whose rises spread over the points."""
        random = checks.generator(self.seed)
        n, m, p, dimensions = self.width, u.shape[1], self.terms, y.shape[1]
        xi = random.normal(size=(n, m, p)) / (10 * np.sqrt(m))
        theta = random.normal(size=(n, p)) / 4
        w = random.normal(size=(p, dimensions))
        w *= np.sign(w[:, :1]) / np.linalg.norm(w, axis=1, keepdims=True)
        w *= p ** (1 / dimensions) / 6
        low, high = (y @ w.T).min(axis=0), (y @ w.T).max(axis=0)
        zeta = -(low + (high - low) * (np.arange(p) + 0.5) / p)
        w[0], zeta[0] = 0, 1  # one constant term, since the formula has no bias
        return Formula(np.zeros((n, p)), xi, theta, w, zeta)

    def _solve(self, formula: Formula, u: Array, y: Array, G: Array) -> Formula:
        sigma = ACTIVATIONS[self.activation]
        # With trunk = Q R, only G's part along Q can be fitted: p equations a sample are enough.
        Q, R = np.linalg.qr(formula.trunk(y, sigma))
        A = np.einsum("rk,sik->srik", R, formula.hidden(u, sigma)).reshape(-1, formula.c.size)
        c = np.linalg.lstsq(A, (G @ Q).ravel(), rcond=1e-10)[0]
        return formula._replace(c=c.reshape(formula.c.shape))

    def _descend(self, formula: Formula, u: Array, y: Array, G: Array) -> Formula:
        sigma = ACTIVATIONS[self.activation]

        def at(p: Array) -> Formula:
            return Formula(*unflatten(p, like=formula))

        descent = gradient_descent(
            lambda p: np.mean((at(p)(u, y, sigma) - G) ** 2) / 2,
            lambda p: flatten(at(p).gradient(u, y, G, sigma)),
            start=flatten(formula),
            rate=self.rate,
            steps=self.steps,
            momentum=self.momentum,
            keep_path=False,
        )
        return at(descent.solution)
