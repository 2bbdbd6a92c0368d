"""Short experiments that go with the course. Each is a module whose `run` yields what it finds."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from oplearn.base.errors import lookup
from oplearn.base.files import PathLike, check_writable

LESSONS = {
    "regression": "Fit a line in closed form and by gradient descent",
    "descent": "Good and bad learning rates",
    "perceptron": "A boundary that moves with each mistake",
    "gates": "Logic from threshold units, and why XOR needs two layers",
    "backpropagation": "Check a gradient, train with it, and watch it vanish",
    "functions": "Approximate any continuous function with one hidden layer",
    "operators": "Approximate an operator: Chen and Chen's formula, the first DeepONet",
    "architectures": "What dense, convolutional, recurrent and attention layers can see",
    "fourier": "Inside one layer of a Fourier neural operator",
    "residuals": "Learn from the equation: why its residual needs a preconditioner",
}


def run_lesson(name: str, out: PathLike) -> Iterator[str]:
    """Yield a lesson's findings as it makes them, and save its figures as PNG files in `out`."""
    lookup("lesson", name, LESSONS)
    check_writable(Path(out) / f"{name}.png")
    for finding in import_module(f"{__name__}.{name}").run():
        yield finding if isinstance(finding, str) else f"Saved {finding.save(Path(out))}"
