"""What the lessons' figures share. They never touch pyplot, so no window opens."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from oplearn.base.files import atomic_write
from oplearn.foundations.checks import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#888888"
REGIONS = ListedColormap(["#FBEBC8", "#D3E7F3"])


class Picture(NamedTuple):
    name: str
    figure: Figure

    def save(self, folder: Path) -> Path:
        path = folder / f"{self.name}.png"
        with atomic_write(path) as draft:
            self.figure.savefig(draft, dpi=85)
        return path


Findings = Iterator[str | Picture]


def panels(
    columns: int, rows: int = 1, size: tuple[float, float] = (4, 3.5)
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its panels in reading order, each `size` inches wide and high."""
    figure = Figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
    figure.subplots(rows, columns)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, figure.axes


def log_scale(axes: Axes, which: str = "y") -> None:
    """Make the "x" or "y" axis, or both ("xy"), logarithmic, with ticks in plain numbers."""
    for letter in which:
        axes.set(**{f"{letter}scale": "log"})
        axis = getattr(axes, f"{letter}axis")
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_locator(NullLocator())


def plane(low: float, high: float, nodes: int = 200) -> Array:
    """Return the nodes of a square grid, one to a row."""
    x = np.linspace(low, high, nodes)
    return np.stack(np.meshgrid(x, x), axis=-1).reshape(-1, 2)


def regions(axes: Axes, grid: Array, outputs: Array) -> None:
    """Shade a `plane` blue where the output is 1, and orange where it is 0."""
    side = round(len(grid) ** 0.5)
    low, high = grid.min(), grid.max()
    axes.imshow(
        outputs.reshape(side, side),
        extent=(low, high, low, high),
        origin="lower",
        cmap=REGIONS,
        vmin=0,
        vmax=1,
        interpolation="nearest",
    )
    axes.set(xlim=(low, high), ylim=(low, high))


def samples(axes: Axes, X: Array, y: Array, size: float = 25) -> None:
    """Draw the points of class 1 as blue discs, and those of class 0 as orange squares."""
    axes.scatter(
        X[y == 1, 0], X[y == 1, 1], s=size, color=BLUE, marker="o", label="label 1", zorder=3
    )
    axes.scatter(
        X[y == 0, 0], X[y == 0, 1], s=size, color=ORANGE, marker="s", label="label 0", zorder=3
    )
