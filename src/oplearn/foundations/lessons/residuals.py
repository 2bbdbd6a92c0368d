"""Why a plain residual is a poor loss: gradient descent on −u'' = f, with and without modes."""

import numpy as np

from oplearn.foundations.checks import Array
from oplearn.foundations.lessons.drawing import (
    BLUE,
    GREY,
    RED,
    Findings,
    Picture,
    log_scale,
    panels,
)

NODES, STEPS = 63, 200


def operator(a: Array) -> Array:
    """Return the matrix of −(a u')' on the inner nodes.

    `a` holds between the nodes, and u = 0 outside them.
    """
    slopes = np.diff(np.eye(NODES), axis=0, prepend=0, append=0) * (NODES + 1)
    return slopes.T @ (a[:, None] * slopes)


def descend(A: Array, f: Array, P: Array) -> tuple[Array, float]:
    """Return the steps of descent on ‖P (A u − f)‖² / 2, and the condition number.

    The descent takes the best rate.
    """
    curvatures = np.linalg.eigvalsh(A.T @ P.T @ P @ A)
    rate, steps = 2 / (curvatures[0] + curvatures[-1]), [np.zeros(NODES)]
    for _ in range(STEPS):
        steps.append(steps[-1] - rate * (P @ A).T @ P @ (A @ steps[-1] - f))
    return np.array(steps), curvatures[-1] / curvatures[0]


def run() -> Findings:
    x = np.arange(1, NODES + 1) / (NODES + 1)
    A, f = operator(2 + np.sin(7 * np.linspace(0, 1, NODES + 1))), np.ones(NODES)
    exact = np.linalg.solve(A, f)
    # The sines are the modes of the operator with a = 1. Each is divided by its response.
    responses, sines = np.linalg.eigh(operator(np.ones(NODES + 1)))
    losses = {"plain": (np.eye(NODES), RED), "preconditioned": (sines / responses @ sines.T, BLUE)}

    figure, axes = panels(2)
    axes[1].plot(x, exact, color=GREY, linewidth=5, label="solution")
    for name, (P, colour) in losses.items():
        steps, condition = descend(A, f, P)
        errors = np.linalg.norm(steps - exact, axis=1) / np.linalg.norm(exact)
        yield (
            f"The {name} residual: condition number {condition:.1e}, and after {STEPS} steps an "
            f"error of {errors[-1]:.1e}."
        )
        axes[0].plot(errors, color=colour, label=name)
        axes[1].plot(x, steps[-1], color=colour, label=name)
    axes[0].set(title="Descent on the residual", xlabel="step", ylabel="relative error")
    axes[1].set(title=f"After {STEPS} steps", xlabel="x", ylabel="u")
    log_scale(axes[0])
    for one in axes:
        one.legend()
    yield Picture("residuals", figure)
