"""One component of one field, drawn on its grid or its points."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.tri import Triangulation

from oplearn.data.cells import Cells, simplices
from oplearn.report.drawing import ERROR, PREDICTION, TRUTH, title
from oplearn.report.findings import Array, Example

_MOST_DOTS = 20_000
_INACTIVE = "0.8"


@dataclass(frozen=True)
class Style:
    colours: str
    line: str


INPUT = Style("cividis", TRUTH)
TRUE = Style("viridis", TRUTH)
PREDICTED = Style("viridis", PREDICTION)
DIFFERENCE = Style("RdBu_r", ERROR)


def scale_of(values: Array, logarithmic: bool = False) -> Normalize:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    if low == high:
        margin = 0.1 * abs(low) or 1.0
        low, high = low - margin, high + margin
    return (LogNorm if logarithmic and low > 0 else Normalize)(low, high)


def draw(
    axes: Axes,
    text: str,
    example: Example,
    name: str,
    values: Array,
    scale: Normalize,
    style: Style,
) -> Callable[[Array], object]:
    """Draw one frame of a field at its true positions, or all frames of a scalar.

    Returns a function that shows other values in their place. Inactive nodes are grey.
    """
    field = example.given.fields[name]
    axes.tick_params(labelsize=8)
    if not field.space.shape:
        step = (field.frames and field.frames.step) or 1
        times: Any = example.given.times.get(name, [step * np.arange(len(values))])[0]
        times = times[: len(values)] if style is INPUT else times[-len(values) :]
        return _line(axes, text, "t", times, values, scale, style)
    places = example.given.positions(name)[0]
    if field.on_points:
        return _on_points(axes, text, places, example.cells, values, scale, style)
    if values.ndim == 1:
        return _line(axes, text, field.axes[0].name, places[:, 0], values, scale, style)

    labels = [axis.name for axis in field.axes] if places.shape[-1] == values.ndim else list("xyz")
    plane: Any = ...
    if values.ndim == 3:
        plane = np.s_[:, :, values.shape[2] // 2]
        text += f" at {labels[2]} = {places[plane][..., 2].mean():.3g}"
    x, y = places[plane][..., 0], places[plane][..., 1]
    with warnings.catch_warnings(action="ignore"):  # that curved rows are not monotonic
        mesh = axes.pcolormesh(
            x, y, values[plane], norm=scale, cmap=style.colours, shading="nearest"
        )
    axes.set(xlabel=labels[0], facecolor=_INACTIVE if np.isnan(values).any() else "none")
    _finish(axes, mesh, text, labels[1])
    if labels[1] != "t" and 0.2 < np.ptp(x) / (np.ptp(y) or np.inf) < 5:
        axes.set_aspect("equal")
    return lambda values: mesh.set_array(values[plane])


def _line(
    axes: Axes, text: str, label: str, x: Array, values: Array, scale: Normalize, style: Style
) -> Callable[[Array], object]:
    axes.set_xlabel(label, labelpad=1)
    axes.set_yscale("log" if isinstance(scale, LogNorm) else "linear")
    axes.update_datalim(np.array([(x[0], scale.vmin), (x[0], scale.vmax)]))
    title(axes, text)
    return axes.plot(x, values, color=style.line)[0].set_ydata


def _on_points(
    axes: Axes,
    text: str,
    points: Array,
    cells: Cells,
    values: Array,
    scale: Normalize,
    style: Style,
) -> Callable[[Array], object]:
    """A body in 3D is seen from the side on which it is widest, and only its nearer half."""
    across, nearness = [0, 1], np.zeros(len(points))
    if points.shape[1] == 3:
        *across, depth = (-points.std(0)).argsort(kind="stable").tolist()
        nearness = points[:, depth]
    x, y = points[:, across].T
    colouring: dict[str, Any] = {"norm": scale, "cmap": style.colours}
    some: Any = ...
    if cells and (faces := simplices(cells)).shape[1] == 3 and len(faces) <= 4 * _MOST_DOTS:
        faces = faces[nearness[faces].mean(1).argsort()]
        hidden = np.isnan(values)[faces].any(1)
        mesh = Triangulation(x, y, faces, hidden if not hidden.all() else None)
        drawn: Any = axes.tripcolor(mesh, values, shading="gouraud", **colouring)
    else:
        some = nearness.argsort(kind="stable")
        some = some[nearness[some] >= np.median(nearness)][:: 1 + len(points) // _MOST_DOTS]
        size = np.clip(3e4 / len(some), 2, 40)
        drawn = axes.scatter(
            x[some], y[some], size, values[some], linewidths=0, plotnonfinite=True, **colouring
        )
    axes.set(xlabel="xyz"[across[0]], aspect="equal")
    _finish(axes, drawn, text, "xyz"[across[1]])
    return lambda values: drawn.set_array(values[some])


def _finish(axes: Axes, drawn: Any, text: str, upwards: str) -> None:
    axes.figure.colorbar(drawn, ax=axes).ax.tick_params(labelsize=8)
    axes.set_ylabel(upwards, labelpad=1)
    axes.ticklabel_format(useOffset=False, scilimits=(-4, 8))  # map coordinates are read whole
    if max(map(abs, axes.get_xlim())) >= 1e4:
        axes.locator_params(axis="x", nbins=2)
    title(axes, text)
