"""Which inputs each kind of layer lets an output see, measured by nudging one input at a time."""

from collections.abc import Callable

import numpy as np

from oplearn.foundations import DenseNetwork, attention, convolution, recurrence
from oplearn.foundations.checks import Array
from oplearn.foundations.lessons.drawing import Findings, Picture, panels

Layer = Callable[[Array], Array]
NODES = 24


def layers() -> dict[str, tuple[Layer, int]]:
    """Return four layers between signals of NODES numbers, each with its number of parameters."""
    dense = DenseNetwork([NODES, NODES])
    kernel = np.array([[[0.2, 0.5, 1.0, 0.5, 0.2]]])
    W, U, b = np.array([[0.3]]), np.array([[0.9]]), np.zeros(1)
    Q, K, V = np.array([[2.0]]), np.array([[1.0]]), np.array([[1.0]])

    def self_attention(v: Array) -> Array:
        x = v[:, None]
        return attention(x @ Q, x @ K, x @ V)[:, 0]

    return {
        "Dense": (lambda v: dense(v[None])[0], dense.parameters.size),
        "Convolution": (lambda v: convolution(v[None], kernel, periodic=True)[0], kernel.size),
        "Recurrence": (lambda v: recurrence(v, W, U, b)[:, 0], W.size + U.size + b.size),
        "Attention": (self_attention, Q.size + K.size + V.size),
    }


def jacobian(layer: Layer, v: Array, h: float = 1e-5) -> Array:
    """Return the matrix ∂ output_i / ∂ input_j, by central differences."""
    return np.array([(layer(v + h * e) - layer(v - h * e)) / (2 * h) for e in np.eye(len(v))]).T


def run() -> Findings:
    random = np.random.default_rng(0)
    v, shuffle = np.sin(4 * np.pi * np.arange(NODES) / NODES), random.permutation(NODES)
    shift = np.roll(np.arange(NODES), 5)
    figure, axes = panels(4, size=(3, 3.5))

    yield f"{'layer':<12} parameters  inputs seen  follows a shift  follows a shuffle"
    for panel, (name, (layer, parameters)) in zip(axes, layers().items(), strict=True):
        influence = np.abs(jacobian(layer, v))
        seen = np.count_nonzero(influence[NODES // 2])
        shifts, shuffles = (
            "yes" if np.allclose(layer(v[order]), layer(v)[order]) else "no"
            for order in (shift, shuffle)
        )
        yield f"{name:<12} {parameters:>10}  {seen:>11}  {shifts:>15}  {shuffles:>17}"
        # The square root lets weak responses show; what is masked stays white.
        shades = np.ma.masked_equal(np.sqrt(influence), 0)
        panel.imshow(shades, cmap="YlGnBu", vmin=0, aspect="auto")
        panel.set(title=f"{name}: {parameters} parameters", xlabel="input node j")
    yield f"Inputs seen: how many of the {NODES} reach the middle output."
    axes[0].set(ylabel="output node i")
    figure.suptitle(
        "How strongly output i responds to input j (darker is stronger; white is not at all)"
    )
    yield Picture("architectures", figure)
