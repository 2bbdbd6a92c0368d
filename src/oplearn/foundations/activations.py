"""Activation functions, their derivatives, and the cost that goes with a sigmoid output."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oplearn.foundations.checks import Array


def sigmoid(z: Array) -> Array:
    """Return σ(z) = 1 / (1 + e^−z)."""
    with np.errstate(over="ignore"):  # e^−z = ∞ gives 0, which is right
        return 1 / (1 + np.exp(-z))


def softplus(z: Array) -> Array:
    """Return log(1 + e^z), with no exponential of a large number."""
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


def softmax(z: Array) -> Array:
    """Return e^z / Σ e^z along the last axis."""
    powers = np.exp(z - z.max(axis=-1, keepdims=True))  # the shift cancels, and prevents overflow
    return powers / powers.sum(axis=-1, keepdims=True)


def cross_entropy(z: Array, Y: Array) -> float:
    """Return the cost −(1/m) Σ_i Σ_k [y log h + (1 − y) log(1 − h)], with h = σ(z).

    z and Y have the shape (m, K). The bracket equals y z − log(1 + e^z), which stays finite where
    h rounds to 0 or 1.
    """
    return float(np.sum(softplus(z) - Y * z) / len(Y))


def class_shares(z: Array) -> Array:
    """Return σ(z_k) / Σ σ(z_k): separate sigmoids, scaled to sum to one even if all underflow."""
    return softmax(-softplus(-z))


class Activation(NamedTuple):
    function: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    """The slope σ′(z), in terms of x = σ(z), which the forward pass has already computed."""


ACTIVATIONS = {
    "sigmoid": Activation(sigmoid, lambda x: x * (1 - x)),
    "tanh": Activation(np.tanh, lambda x: 1 - x**2),
    "relu": Activation(lambda z: np.maximum(z, 0), lambda x: x > 0),
}
