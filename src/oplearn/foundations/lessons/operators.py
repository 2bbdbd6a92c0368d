"""Chen and Chen's formula learns the antiderivative, G(u)(y) = ∫₀ʸ u(x) dx."""

import numpy as np

from oplearn.foundations import ChenChenNetwork
from oplearn.foundations.checks import Array
from oplearn.foundations.lessons.drawing import (
    BLUE,
    GREEN,
    ORANGE,
    Findings,
    Picture,
    log_scale,
    panels,
)

FREQUENCIES = np.arange(12)
POINTS = np.linspace(0, 1, 65)
SIZES = {
    "sensors m": [2, 4, 8, 16, 32],
    "width n": [2, 4, 8, 16, 32],
    "terms p": [2, 4, 8, 12, 16],
}


def u(amplitudes: Array, x: Array) -> Array:
    """Return the input function Σ_k a_k cos πkx, for each row a of `amplitudes`."""
    return amplitudes @ np.cos(np.pi * np.outer(FREQUENCIES, x))


def antiderivative(amplitudes: Array, y: Array) -> Array:
    """Return the exact antiderivative Σ_k a_k sin(πky) / πk."""
    return amplitudes @ (y * np.sinc(np.outer(FREQUENCIES, y)))


def learn(training: Array, unseen: Array, sensors: int, width: int, terms: int) -> Array:
    """Fit a network of these sizes, and return what it predicts for the `unseen` functions."""
    x = np.linspace(0, 1, sensors)
    network = ChenChenNetwork(width=width, terms=terms)
    network.fit(u(training, x), POINTS, antiderivative(training, POINTS))
    return network.predict(u(unseen, x), POINTS)


def run() -> Findings:
    amplitudes = np.random.default_rng(0).normal(size=(300, 12)) / (1 + FREQUENCIES) ** 1.5
    training, unseen = amplitudes[:150], amplitudes[150:]
    truth = antiderivative(unseen, POINTS)

    def error(predicted: Array) -> float:
        return np.mean(np.linalg.norm(predicted - truth, axis=1) / np.linalg.norm(truth, axis=1))

    m, n, p = (sizes[-1] for sizes in SIZES.values())
    best = learn(training, unseen, m, n, p)
    yield f"The antiderivative, from {len(training)} examples, with m = {m}, n = {n}, p = {p}:"
    yield f"the mean relative L2 error on {len(unseen)} unseen functions is {error(best):.2%}."

    figure, (inputs, outputs) = panels(2, size=(5, 3.5))
    x = np.linspace(0, 1, m)
    shown = np.argsort(np.abs(unseen[:, 0]))[:3]  # a large mean would hide the detail
    for sample, colour in zip(shown, [BLUE, ORANGE, GREEN], strict=True):
        inputs.plot(POINTS, u(unseen[sample], POINTS), color=colour, linewidth=1)
        inputs.plot(x, u(unseen[sample], x), ".", color=colour)
        outputs.plot(POINTS, truth[sample], color=colour, linewidth=5, alpha=0.4)
        outputs.plot(POINTS, best[sample], "k--", linewidth=1)
    inputs.set(title=f"Three unseen inputs, read at {m} sensors", xlabel="x", ylabel="u(x)")
    outputs.set(title="Their antiderivatives", xlabel="y", ylabel="G(u)(y)")
    outputs.legend(["exact", "predicted"])
    yield Picture("operators-antiderivative", figure)

    figure, axes = panels(3, size=(3.6, 3.3))
    for panel, name in zip(axes, SIZES, strict=True):
        largest = {key: sizes[-1] for key, sizes in SIZES.items()}
        trials = [largest | {name: size} for size in SIZES[name][:-1]]
        errors = [error(learn(training, unseen, *sizes.values())) for sizes in trials]
        errors.append(error(best))
        pairs = zip(SIZES[name], errors, strict=True)
        yield f"Error by {name}: " + ", ".join(f"{size}: {value:.2%}" for size, value in pairs)
        panel.plot(SIZES[name], errors, "o-", color=BLUE)
        log_scale(panel, "xy")
        panel.set(xlabel=name, xticks=SIZES[name], ylim=(1e-3, 1))
    axes[0].set(ylabel="mean relative L2 error")
    figure.suptitle(f"Shrink any one size from m = {m}, n = {n}, p = {p}, and it limits the rest")
    yield Picture("operators-sizes", figure)
