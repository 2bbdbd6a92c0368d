"""One component of one field, drawn on its grid or its points."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from oplearn.report.canvas import Canvas, canvas_of, keeps_aspect, line_axis
from oplearn.report.drawing import ERROR, PREDICTION, TRUTH, title
from oplearn.report.findings import Array, Example

_ARROWS = 100
_INACTIVE = "0.8"
_canvases = WeakKeyDictionary[Example, dict[str, Canvas]]()


@dataclass(frozen=True)
class Style:
    colours: str
    line: str


INPUT = Style("cividis", TRUTH)
TRUE = Style("viridis", TRUTH)
PREDICTED = Style("viridis", PREDICTION)
DIFFERENCE = Style("RdBu_r", ERROR)
SIZE = Style("Reds", ERROR)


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
        before = example.given[name].shape[-2] if name in example.given else 0  # of a rollout
        times: Any = example.given.times.get(name, [step * np.arange(before + len(values))])[0]
        times = times[: len(values)] if style is INPUT else times[-len(values) :]
        return _line(axes, text, "t", times, values, scale, style)
    places = example.given.positions(name)[0]
    along = line_axis(places)
    if field.on_points and along is None:
        return _on_points(axes, text, _canvas(example, name), values, scale, style)
    if values.ndim == 1:
        along = along or 0
        order, label = (
            places[:, along].argsort(),
            field.axes[0].name if field.axes else "xyz"[along],
        )
        show = _line(axes, text, label, places[order, along], values[order], scale, style)
        return lambda values: show(values[order])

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
    if labels[1] != "t" and keeps_aspect(np.ptp(x), np.ptp(y)):
        axes.set_aspect("equal")
    return lambda values: mesh.set_array(values[plane])


def _line(
    axes: Axes, text: str, label: str, x: Array, values: Array, scale: Normalize, style: Style
) -> Callable[[Array], object]:
    axes.set_xlabel(label, labelpad=1)
    axes.set_yscale("log" if isinstance(scale, LogNorm) else "linear")
    axes.update_datalim(np.array([(x[0], scale.vmin), (x[0], scale.vmax)]))
    title(axes, text)
    return axes.plot(x, values, "o" if len(x) == 1 else "-", color=style.line)[0].set_ydata


def _on_points(
    axes: Axes, text: str, canvas: Canvas, values: Array, scale: Normalize, style: Style
) -> Callable[[Array], object]:
    left, right, bottom, top = canvas.extent
    placed: dict[str, Any] = {"origin": "lower", "extent": canvas.extent}
    placed["aspect"] = "equal" if keeps_aspect(right - left, top - bottom) else "auto"
    drawn = axes.imshow(canvas.image(values), norm=scale, cmap=style.colours, **placed)
    outline = np.pad(canvas.weights.sum(-1) > 0, 1).astype(float)
    if canvas.shadow is None:
        axes.contour(outline, [0.5], colors="0.45", linewidths=0.5, extent=canvas.extent)
    else:
        axes.imshow(np.pad(canvas.shadow[..., None], ((0, 0), (0, 0), (3, 0))), **placed)
        axes.set_axis_off()
    axes.set_xlabel(canvas.labels[0], labelpad=1)
    _finish(axes, drawn, text, canvas.labels[1])
    return lambda values: drawn.set_data(canvas.image(values))


def _canvas(example: Example, name: str) -> Canvas:
    """Return the canvas of the mesh, or of the part, that a field lies on."""
    part, own = example.given.fields[name].part, _canvases.setdefault(example, {})
    if part not in own:
        own[part] = canvas_of(
            example.given.positions(name)[0], example.given.cells_under(example.given.fields[name])
        )
    return own[part]


def panel_height(example: Example, name: str, width: float) -> float:
    """In inches: that which a field fills at this width, with its title and its labels."""
    field, spans = example.given.fields[name], [1.0, 0.7]
    if field.on_points and line_axis(example.given.positions(name)[0]) is None:
        spans = np.diff(_canvas(example, name).extent)[[0, 2]].tolist()
    elif len(field.axes) > 1 and field.axes[1].name != "t":
        places = example.given.positions(name)
        spans = [np.ptp(places[..., 0]), np.ptp(places[..., 1])]
    aspect = spans[1] / spans[0] if keeps_aspect(*spans) else 0.5
    far = bool(field.space.shape) and np.abs(example.given.positions(name)).max() >= 1e4
    return min(aspect, 1.6) * (width - (1.7 if far else 1.15)) + 0.75  # map coordinates are wide


def arrows(axes: Axes, places: Array, vectors: Array) -> None:
    """About a hundred, evenly spread. Only a field in the plane of x and y gets them."""
    points, vectors = (v.reshape(-1, v.shape[-1]) for v in (places, vectors))
    if (
        places.ndim > 3
        or line_axis(places) is not None
        or min(points.shape[1], vectors.shape[1]) < 2
        or np.ptp(points[:, 2:], 0).any()
    ):
        return
    side = np.sqrt(np.ptp(points[:, 0]) * np.ptp(points[:, 1]) / _ARROWS)
    boxes = (points[:, :2] - points[:, :2].min(0)) / side
    order = np.abs(boxes % 1 - 0.5).max(1).argsort()
    some = order[np.unique(boxes[order].astype(int), axis=0, return_index=True)[1]]
    some = some[np.isfinite(vectors[some]).all(1)]
    if longest := np.linalg.norm(vectors[some, :2], axis=1).max(initial=0):
        sized: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": longest / side}
        axes.quiver(*points[some, :2].T, *vectors[some, :2].T, color="white", pivot="mid", **sized)


def _finish(axes: Axes, drawn: Any, text: str, upwards: str) -> None:
    bar = axes.figure.colorbar(
        drawn, cax=axes.inset_axes((1.03, 0, 0.04, 1))
    )  # as tall as the plot
    bar.ax.tick_params(labelsize=8)
    bar.ax.yaxis.get_offset_text().set(size=8, horizontalalignment="left")
    if not isinstance(drawn.norm, LogNorm):
        bar.ax.ticklabel_format(axis="y", useOffset=False, scilimits=(-3, 6))
    axes.set_ylabel(upwards, labelpad=1)
    axes.ticklabel_format(useOffset=False, scilimits=(-4, 8))  # map coordinates are read whole
    if max(map(abs, axes.get_xlim())) >= 1e4:
        axes.locator_params(axis="x", nbins=2)
    title(axes, text)
