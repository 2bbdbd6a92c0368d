"""The perceptron's boundary moving, the geometry of one update, and data that defeats it."""

import warnings

import numpy as np
from matplotlib.axes import Axes

from oplearn.base.errors import OplearnWarning
from oplearn.foundations import Perceptron
from oplearn.foundations.arrays import with_ones
from oplearn.foundations.checks import Array
from oplearn.foundations.lessons.drawing import (
    BLUE,
    GREY,
    RED,
    Findings,
    Picture,
    panels,
    plane,
    regions,
    samples,
)

GRID = plane(-3, 3, nodes=300)


def run() -> Findings:
    y = np.arange(40) % 2
    centres = np.where(y[:, None], [1.2, 0.8], [-1.0, -0.9])
    X = centres + 0.55 * np.random.default_rng(0).normal(size=(40, 2))
    model = Perceptron(seed=5).fit(X, y)
    updates = len(model.updates_)
    yield f"Two separate clouds: no mistake in pass {model.passes_}, after {updates} updates."

    figure, axes = panels(4, size=(3, 3.6))
    for panel, t in zip(axes, np.linspace(0, updates, 4).astype(int), strict=True):
        regions(panel, GRID, outputs(model.path_[t], GRID))
        samples(panel, X, y)
        wrong = outputs(model.path_[t], X) != y
        panel.scatter(
            X[wrong, 0], X[wrong, 1], s=110, facecolors="none", edgecolors=RED, label="wrong"
        )
        panel.set(title=f"Update {t}: {wrong.sum()} wrong", xlabel="x₁")
    axes[0].set(ylabel="x₂")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    yield Picture("perceptron-boundary", figure)

    yield from one_update(w=np.array([-1.2, 1.2]), x=np.array([2.4, 0.9]), rate=0.7)

    with warnings.catch_warnings(action="ignore", category=OplearnWarning):
        stuck = Perceptron(passes=100).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    yield f"XOR: converged_ is {stuck.converged_} after {stuck.passes_} passes."


def one_update(w: Array, x: Array, rate: float) -> Findings:
    """Show the update for a sample of label 1 that was missed.

    The bias is left out, so the line passes through 0.
    """
    new = w + rate * x
    yield f"One update raises w·x by η |x|², here from {w @ x:.2f} to {new @ x:.2f}."
    figure, (before, after) = panels(2, size=(4.2, 4.4))
    for panel, weights in (before, w), (after, new):
        regions(panel, GRID, GRID @ weights >= 0)
        panel.scatter(x[0], x[1], s=70, color=BLUE)
        panel.text(x[0] + 0.4, x[1] - 0.65, "x, label 1", color=BLUE, horizontalalignment="right")
        panel.text(-2.8, 2.6, "output 1")
        panel.text(2.8, -2.8, "output 0", horizontalalignment="right")
        arrow(panel, 0 * x, x, BLUE, "")
    arrow(before, 0 * w, w, "black", "w")
    arrow(after, 0 * w, w, GREY, "w")
    arrow(after, w, new, RED, "η x")
    arrow(after, 0 * w, new, "black", "")
    after.text(new[0] + 0.1, new[1] + 0.1, "w + η x", fontsize=12)
    before.set(title=f"Before: w·x = {w @ x:.2f}, a mistake", xlabel="x₁", ylabel="x₂")
    after.set(title="After: w has turned towards x", xlabel="x₁")
    yield Picture("perceptron-update", figure)


def outputs(weights_and_bias: Array, X: Array) -> Array:
    return with_ones(X) @ weights_and_bias >= 0


def arrow(axes: Axes, tail: Array, head: Array, colour: str, label: str) -> None:
    style = {"arrowstyle": "-|>", "color": colour, "linewidth": 2, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", tuple(head), tuple(tail), arrowprops=style)
    dx, dy = (head - tail) / np.linalg.norm(head - tail)
    x, y = (tail + head) / 2 + 0.3 * np.array([-dy, dx])  # beside the middle, on the left
    axes.text(x, y, label, color=colour, fontsize=12, ha="center", va="center")
