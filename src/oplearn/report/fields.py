"""One component of one field, drawn on its grid or its points."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from oplearn.data.axis import Numbers
from oplearn.report.canvas import Canvas, keeps_aspect
from oplearn.report.drawing import AS_TEXT, ERROR, PREDICTION, RING, TRUTH, title
from oplearn.report.scene import Scene, Spot

_ARROWS = 100
_INACTIVE = "0.8"
_RING: dict[str, Any] = {"marker": "o", "markersize": 11, "fillstyle": "none", "color": RING}

Redraw = Callable[[Numbers], object]


@dataclass(frozen=True)
class Style:
    """The colour map of a picture, and the colour of a line."""

    colours: str
    line: str


INPUT = Style("cividis", TRUTH)
TRUE = Style("viridis", TRUTH)
PREDICTED = Style("viridis", PREDICTION)
DIFFERENCE = Style("RdBu_r", ERROR)
SIZE = Style("Reds", ERROR)


@dataclass(frozen=True, eq=False)
class Panel:
    """A picture of one component, at the frame and through the layer of a spot.

    Attributes:
        values: (*nodes, frames).
        marked: Whether the spot gets a ring.
        vectors: (*nodes, frames, components), if arrows are wanted.
    """

    text: str
    scene: Scene
    values: Numbers
    scale: Normalize
    style: Style
    spot: Spot
    marked: bool = False
    vectors: Numbers | None = None

    def draw(self, axes: Axes, *, timed: bool = True) -> Redraw:
        """Draw it at its true positions. Return a function that shows another frame's values."""
        scene, node, values = self.scene, self.spot.node, self.values[..., self.spot.frame]
        where = [scene.coordinate(node, 2)] if scene.is_block else []
        where += [scene.moment(self.spot.frame)] if timed and len(scene.times) else []
        axes.tick_params(labelsize=8)
        title(axes, self.text, ", ".join(where))
        if scene.line is not None:
            redraw = self._as_line(axes, scene.line, values)
            ring: Any = scene.places[node][scene.line], values[node]
        elif scene.places.ndim == 2:
            canvas = scene.canvas(scene.view_of(node))
            redraw, ring = (
                self._as_image(axes, canvas, values),
                canvas.place_of(scene.places[node]),
            )
        else:
            redraw, ring = self._on_grid(axes, values), scene.places[node][:2]
        if self.marked:
            axes.plot(*ring, **_RING, markeredgewidth=2, clip_on=False, scalex=False, scaley=False)
        is_plane = scene.names[:2] == ("x", "y") and not scene.is_block
        if self.vectors is not None and scene.line is None and is_plane:
            _arrows(axes, scene.places, self.vectors[..., self.spot.frame, :])
        return redraw

    def height(self, width: float) -> float:
        """Return the inches that it fills at this width, with its title and its labels."""
        scene, spans = self.scene, [1.0, 0.7]
        if scene.line is None and scene.places.ndim == 2:
            spans = np.diff(scene.canvas(scene.view_of(self.spot.node)).extent)[[0, 2]].tolist()
        elif scene.line is None and scene.names[1] != "t":
            spans = [np.ptp(scene.places[..., 0]), np.ptp(scene.places[..., 1])]
        aspect = spans[1] / spans[0] if keeps_aspect(*spans) else 0.5
        far = np.abs(scene.places).max() >= 1e4  # map coordinates are wide
        return min(aspect, 1.6) * (width - (1.7 if far else 1.15)) + 0.9

    def _as_line(self, axes: Axes, along: int, values: Numbers) -> Redraw:
        order = self.scene.places[:, along].argsort()
        x, scale = self.scene.places[order, along], self.scale
        axes.set_xlabel(self.scene.labels[along], labelpad=1, **AS_TEXT)
        axes.set_yscale("log" if isinstance(scale, LogNorm) else "linear")
        axes.update_datalim(np.array([(x[0], scale.vmin), (x[0], scale.vmax)]))
        (line,) = axes.plot(x, values[order], "o" if len(x) == 1 else "-", color=self.style.line)
        return lambda values: line.set_ydata(values[order])

    def _on_grid(self, axes: Axes, values: Numbers) -> Redraw:
        scene, colours = self.scene, self.style.colours
        plane: Any = np.s_[:, :, self.spot.node[2]] if scene.is_block else ...
        x, y = scene.places[plane][..., 0], scene.places[plane][..., 1]
        with warnings.catch_warnings(action="ignore"):  # that curved rows are not monotonic
            mesh = axes.pcolormesh(
                x, y, values[plane], norm=self.scale, cmap=colours, shading="nearest"
            )
        axes.set_facecolor(_INACTIVE if np.isnan(values).any() else "none")
        _finish(axes, mesh, *scene.labels[:2])
        if scene.names[1] != "t" and keeps_aspect(np.ptp(x), np.ptp(y)):
            axes.set_aspect("equal")
        return lambda values: mesh.set_array(values[plane])

    def _as_image(self, axes: Axes, canvas: Canvas, values: Numbers) -> Redraw:
        left, right, bottom, top = canvas.extent
        placed: dict[str, Any] = {"origin": "lower", "extent": canvas.extent}
        placed["aspect"] = "equal" if keeps_aspect(right - left, top - bottom) else "auto"
        image = canvas.image(values)
        drawn = axes.imshow(image, norm=self.scale, cmap=self.style.colours, **placed)
        outline = np.pad(canvas.weights.sum(-1) > 0, 1).astype(float)
        if canvas.shadow is not None:
            axes.imshow(np.pad(canvas.shadow[..., None], ((0, 0), (0, 0), (3, 0))), **placed)
        if canvas.is_oblique:
            axes.set_axis_off()
        else:
            axes.contour(outline, [0.5], colors="0.45", linewidths=0.5, extent=canvas.extent)
        _finish(axes, drawn, *canvas.labels)
        return lambda values: drawn.set_data(canvas.image(values))


def _arrows(axes: Axes, places: Numbers, vectors: Numbers) -> None:
    """Draw about a hundred arrows, evenly spread, if the field lies in the plane of x and y."""
    points, vectors = (v.reshape(-1, v.shape[-1]) for v in (places, vectors))
    if min(points.shape[1], vectors.shape[1]) < 2 or np.ptp(points[:, 2:], 0).any():
        return
    side = np.sqrt(np.ptp(points[:, 0]) * np.ptp(points[:, 1]) / _ARROWS)
    boxes = (points[:, :2] - points[:, :2].min(0)) / side
    order = np.abs(boxes % 1 - 0.5).max(1).argsort()
    some = order[np.unique(boxes[order].astype(int), axis=0, return_index=True)[1]]
    some = some[np.isfinite(vectors[some]).all(1)]
    if longest := np.linalg.norm(vectors[some, :2], axis=1).max(initial=0):
        sized: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": longest / side}
        axes.quiver(*points[some, :2].T, *vectors[some, :2].T, color="white", pivot="mid", **sized)


def _finish(axes: Axes, drawn: Any, across: str, upwards: str) -> None:
    """Add the labels of the axes, and a colour bar that is as tall as the plot."""
    bar = axes.figure.colorbar(drawn, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
    bar.ax.tick_params(labelsize=8, which="both")
    bar.ax.yaxis.get_offset_text().set(size=8, horizontalalignment="left")
    if not isinstance(drawn.norm, LogNorm):
        bar.ax.ticklabel_format(axis="y", useOffset=False, scilimits=(-3, 6))
    axes.set_xlabel(across, labelpad=1, **AS_TEXT)
    axes.set_ylabel(upwards, labelpad=1, **AS_TEXT)
    axes.ticklabel_format(useOffset=False, scilimits=(-4, 8))  # map coordinates are read whole
    if max(map(abs, axes.get_xlim())) >= 1e4:
        axes.locator_params(axis="x", nbins=2)
