"""Multilayer perceptrons: a `DenseNetwork`, trained by `gradient_descent`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oplearn.base.errors import OplearnError
from oplearn.foundations import checks
from oplearn.foundations.activations import class_shares
from oplearn.foundations.arrays import mean_and_scale
from oplearn.foundations.backpropagation import DenseNetwork
from oplearn.foundations.checks import Array
from oplearn.foundations.descent import gradient_descent


@dataclass(kw_only=True, eq=False)
class _MLP:
    hidden: Sequence[int] = (32,)
    activation: str = "tanh"
    penalty: float = 0.0
    rate: float = 0.1
    momentum: float = 0.9
    steps: int = 500
    seed: int = 0

    def _train(self, X: Array, Y: Array, output: str) -> None:
        if np.ndim(self.hidden) != 1:
            raise OplearnError(f"hidden lists a width for each layer, as (32,), not {self.hidden}.")
        widths = [X.shape[1], *self.hidden, Y.shape[1]]
        network = DenseNetwork(widths, activation=self.activation, output=output, seed=self.seed)
        mean, scale = mean_and_scale(X)
        X = (X - mean) / scale

        descent = gradient_descent(
            lambda p: network.with_parameters(p).cost(X, Y, penalty=self.penalty),
            lambda p: network.with_parameters(p).gradient(X, Y, penalty=self.penalty),
            start=network.parameters,
            rate=self.rate,
            steps=self.steps,
            momentum=self.momentum,
            keep_path=False,
        )
        network = network.with_parameters(descent.solution)

        # Standardising is affine, so the first layer can absorb it. A feature that never varied
        # has taught its weights nothing: they are still random, and must not be listened to.
        network.weights[0] *= X.any(axis=0) / scale
        network.biases[0] -= network.weights[0] @ mean
        self.network_, self.costs_ = network, descent.values


@dataclass(kw_only=True, eq=False)
class MLPClassifier(_MLP):
    """A network with one sigmoid output for each class, trained on the cross-entropy.

    `hidden` lists the hidden layers' widths; `activation` is "sigmoid", "tanh" or "relu". It takes
    `steps` of gradient descent over all samples at once, on standardised features, to whose weights
    the `penalty` λ applies. `DenseNetwork` has the formulas.

    Learned: `classes_`, `network_` (which takes X in its own units) and `costs_` (steps + 1,).
    """

    hidden: Sequence[int] = (64,)
    activation: str = "sigmoid"
    rate: float = 0.3
    steps: int = 300

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on X, (samples, features), and y, (samples,) whole numbers or strings."""
        X = checks.rows("X", X)
        classes, Y = checks.one_hot(y, len(X))
        self._train(X, Y, output="sigmoid")
        self.classes_ = classes
        return self

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the outputs as (samples, classes), scaled so that each row sums to one."""
        checks.fitted(self)
        return class_shares(self.network_.scores(X))

    def predict(self, X: ArrayLike) -> Array:
        checks.fitted(self)
        return self.classes_[self.network_.scores(X).argmax(axis=1)]


class MLPRegressor(_MLP):
    """A network with an affine last layer, trained on the squared error.

    It has `MLPClassifier`'s options, with defaults of its own, and standardises the targets too.

    Learned: `network_` (from X to y, in their own units) and `costs_` (steps + 1,).
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on X, (samples, features), and y, (samples,) or (samples, outputs)."""
        X, Y = checks.rows("X", X), checks.rows("y", y, "outputs")
        checks.shaped("y", Y, len(X), "outputs")
        mean, scale = mean_and_scale(Y)
        Y = (Y - mean) / scale
        self._train(X, Y, output="affine")

        scale = scale * Y.any(axis=0)  # a constant target is its mean, exactly
        self.network_.weights[-1] *= scale[:, None]
        self.network_.biases[-1] = self.network_.biases[-1] * scale + mean
        self._target_shape = np.shape(y)[1:]
        return self

    def predict(self, X: ArrayLike) -> Array:
        checks.fitted(self)
        return self.network_(X).reshape(-1, *self._target_shape)
