"""A network of dense layers, its cost, and the gradient of that cost by the chain rule."""

from collections.abc import Sequence
from copy import copy
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oplearn.base.errors import OplearnError
from oplearn.foundations import checks
from oplearn.foundations.activations import ACTIVATIONS, cross_entropy, sigmoid
from oplearn.foundations.arrays import flatten, unflatten
from oplearn.foundations.checks import Array


class DenseNetwork:
    """Layers x_l = σ(z_l), z_l = W_l x_{l−1} + b_l, of the given `widths`, the input's first.

    The last layer sets the output h and the cost, over m samples with K outputs each:

        output="sigmoid":  h = sigmoid(z_L),  J = −(1/m) Σ_i Σ_k [y log h + (1 − y) log(1 − h)]
        output="affine":   h = z_L,           J = (1/2m) Σ_i Σ_k (h − y)²

    plus λ/(2m) Σ w² over the weights but not the biases, where λ = `penalty`. Samples are rows, so
    the code has `x @ W.T` for W x. `weights[l]` is (outputs, inputs); `biases[l]` is (outputs,).
    """

    def __init__(
        self,
        widths: Sequence[int],
        *,
        activation: str = "tanh",
        output: str = "affine",
        seed: int = 0,
    ) -> None:
        checks.choice("activation", activation, ACTIVATIONS)
        checks.choice("output", output, ["affine", "sigmoid"])
        if np.ndim(widths) != 1 or len(widths) < 2:
            raise OplearnError(f"widths must run from the input's to the output's, not {widths!r}.")
        for width in widths:
            checks.count("A layer's width", width)
        self.activation, self.output = activation, output

        # Random, or the units of a layer would stay alike for ever; and of size 1/√inputs, so that
        # z is of the same size in every layer.
        random = checks.generator(seed)
        self.weights = [random.normal(size=(n, k)) / np.sqrt(k) for k, n in pairwise(widths)]
        self.biases = [random.normal(size=n) / np.sqrt(k) for k, n in pairwise(widths)]

    def __call__(self, X: ArrayLike) -> Array:
        """Return the output h, of shape (samples, K), for X of shape (samples, features)."""
        z = self.scores(X)
        return sigmoid(z) if self.output == "sigmoid" else z

    def scores(self, X: ArrayLike) -> Array:
        """Return z_L, of shape (samples, K): the last layer before any sigmoid."""
        _, z = self._forward(self._inputs(X))
        return z

    def cost(self, X: ArrayLike, Y: ArrayLike, *, penalty: float = 0.0) -> float:
        """Return the cost J, for targets Y of shape (samples, K)."""
        X, Y = self._examples(X, Y, penalty)
        m = len(X)
        _, z = self._forward(X)
        misfit = cross_entropy(z, Y) if self.output == "sigmoid" else np.sum((z - Y) ** 2) / (2 * m)
        return float(misfit + penalty / (2 * m) * sum(np.sum(W**2) for W in self.weights))

    def gradient(self, X: ArrayLike, Y: ArrayLike, *, penalty: float = 0.0) -> Array:
        """Return the gradient ∇J, as one vector in the order of `parameters`.

        Backpropagation carries δ_l, the derivative of a sample's cost by z_l, from the last layer
        to the first. Then ∂J/∂W_l is δ_l x_{l−1}ᵀ, averaged over the samples, plus (λ/m) W_l.
        """
        X, Y = self._examples(X, Y, penalty)
        m, slope = len(X), ACTIVATIONS[self.activation].slope
        x, z = self._forward(X)
        h = sigmoid(z) if self.output == "sigmoid" else z

        by_weights: list[Array] = []
        by_biases: list[Array] = []
        delta = h - Y  # δ_L, the same for both outputs and their costs
        for layer, W in reversed(list(enumerate(self.weights))):
            by_weights.insert(0, delta.T @ x[layer] / m + penalty / m * W)
            by_biases.insert(0, delta.sum(axis=0) / m)
            if layer > 0:
                delta = (delta @ W) * slope(x[layer])  # δ_l = (W_{l+1}ᵀ δ_{l+1}) ⊙ σ′(z_l)
        return flatten(by_weights + by_biases)

    @property
    def parameters(self) -> Array:
        """Return every weight, layer by layer, and then every bias, as one vector."""
        return flatten(self.weights + self.biases)

    def with_parameters(self, parameters: ArrayLike) -> Self:
        """Return a network of the same shape with these parameters."""
        arrays = self.weights + self.biases
        size = sum(array.size for array in arrays)
        arrays = unflatten(checks.shaped("parameters", np.array(parameters, float), size), arrays)
        network = copy(self)
        network.weights, network.biases = arrays[: len(self.weights)], arrays[len(self.weights) :]
        return network

    def _forward(self, X: Array) -> tuple[list[Array], Array]:
        """Return what each layer was given, x_0 … x_{L−1}, and the last layer's z_L."""
        sigma = ACTIVATIONS[self.activation].function
        x = [X]
        for W, b in zip(self.weights[:-1], self.biases[:-1], strict=True):
            x.append(sigma(x[-1] @ W.T + b))
        return x, x[-1] @ self.weights[-1].T + self.biases[-1]

    def _inputs(self, X: ArrayLike) -> Array:
        return checks.rows("X", X, self.weights[0].shape[1])

    def _examples(self, X: ArrayLike, Y: ArrayLike, penalty: float) -> tuple[Array, Array]:
        checks.non_negative("penalty", penalty)
        X, outputs = self._inputs(X), len(self.biases[-1])
        Y = checks.shaped("Y", checks.rows("Y", Y, outputs), len(X), outputs)
        if self.output == "sigmoid" and not 0 <= Y.min() <= Y.max() <= 1:
            raise OplearnError("Y must lie between 0 and 1, as a sigmoid output does.")
        return X, Y
