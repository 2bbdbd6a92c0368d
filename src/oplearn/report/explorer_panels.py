"""The plots of the explorer, in Bokeh. Each is made once, and then only given new values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from bokeh import models, palettes, plotting
from matplotlib.colors import LogNorm

from oplearn.base.display import digits_for
from oplearn.data.axis import Numbers
from oplearn.report.canvas import Canvas, View, keeps_aspect
from oplearn.report.drawing import PREDICTION, RING
from oplearn.report.explored import Drawn
from oplearn.report.explorer_body import Body
from oplearn.report.scene import Scene, Spot, layer
from oplearn.report.shown import Shown, scale_of, with_unit

_WIDTH, _TALLEST = 290, 280  # of a plot's frame, in pixels
_PLOT: dict[str, Any] = {
    "tools": "pan,wheel_zoom,reset",
    "frame_align": False,
    "sizing_mode": "fixed",
}
_BORDERS = {"left": 65, "right": 100, "top": 28, "bottom": 48}
_PLOT |= {f"min_border_{side}": size for side, size in _BORDERS.items()}
_HAS_VALUE = "return !Number.isNaN(cb_data.value)"  # JavaScript


def _sized(width: float, height: float) -> dict[str, Any]:
    """Return the size of a plot whose frame has this size."""
    left, right, top, bottom = _BORDERS.values()
    return {"width": round(width) + left + right, "height": round(height) + top + bottom}


def as_text(name: str) -> str:
    """Return a text that Bokeh shows as it is.

    Bokeh typesets what stands between $$, \\[ or \\( and their ends. A joiner prevents it.
    """
    return name.replace("$", "$\u2060").replace("\\", "\\\u2060")


@dataclass
class Standpoint:
    """The time that is shown, and the cut through a block.

    Attributes:
        depth: Where the cut lies along its axis, from 0 to 1.
    """

    time: float = np.inf
    axis: int = 2
    depth: float = 0.5

    def frame(self, times: Numbers) -> int:
        """Return the number of the nearest time, which is the last one at first."""
        return int(np.abs(times - min(self.time, times.max())).argmin()) if len(times) else 0

    def cut(self, scene: Scene) -> tuple[int, int] | None:
        if not scene.is_block:
            return None
        return self.axis, round(self.depth * (scene.places.shape[self.axis] - 1))


def _hover(tool: Any, columns: dict[str, tuple[str, Numbers]]) -> None:
    """Make a tooltip show these columns under their labels, with the digits that each needs."""
    tooltips = []
    for column, (label, values) in columns.items():
        finite = values[np.isfinite(values)]
        digits = digits_for(finite.min(), finite.max(), 4) if finite.size else 4
        tooltips.append((label, f"@{column}{{%.{digits}g}}"))
    tool.update(tooltips=tooltips, formatters={f"@{column}": "printf" for column in columns})


class Picture:
    """One component of a field in a plane. Its colours span all frames, so that times compare."""

    def __init__(self, title: str, *, band: bool = False, log: bool = False) -> None:
        self._band, palette = band, palettes.Oranges256[::-1] if band else palettes.Viridis256
        blank = {"image": [np.zeros((1, 1), np.float32)], "x": [0], "y": [0], "dw": [1], "dh": [1]}
        self.source = models.ColumnDataSource(blank)
        self.ring = models.ColumnDataSource({"x": [], "y": []})
        mapper = models.LogColorMapper if log else models.LinearColorMapper
        self.colours = mapper(palette=palette, nan_color=(0, 0, 0, 0))
        plot = plotting.figure(title=as_text(title), x_range=(0, 1), y_range=(0, 1), **_PLOT)
        drawn = plot.image(source=self.source, color_mapper=self.colours)
        plot.scatter(source=self.ring, size=14, fill_alpha=0, line_color=RING, line_width=2.5)
        self._tool = models.HoverTool(renderers=[drawn])
        self._tool.filters = {"@image": models.CustomJS(code=_HAS_VALUE)}
        plot.add_tools(self._tool)
        plot.add_layout(models.ColorBar(color_mapper=self.colours, width=12), "right")
        plot.toolbar.update(logo=None, autohide=True)
        self.plot: Any = plot
        self.plot.grid.visible = False
        self._title = title
        self._canvas: Canvas | None = None

    def show(self, scene: Scene, frames: Numbers, frame: int, cut: tuple[int, int] | None) -> None:
        """Show one of the `frames`, which are (*nodes, frames), with a ring on its hot spot."""
        values = frames[..., frame]
        canvas, peak, places = scene.canvas(cut=cut), scene.hot_spot(values), scene.places
        ring = [] if self._band or (cut and peak.node[cut[0]] != cut[1]) else [peak.node]
        rings = np.reshape([canvas.place_of(places[node]) for node in ring], (-1, 2))
        self.ring.data = {"x": rings[:, 0], "y": rings[:, 1]}
        places, values = places[layer(cut)], values[layer(cut)]
        if canvas is not self._canvas:
            self._move_to(canvas, scene, places)
        scale = scale_of(frames, isinstance(self.colours, models.LogColorMapper))
        self.colours.update(low=0.0 if self._band else scale.vmin, high=scale.vmax)
        self.source.data["image"] = [canvas.image(values)]
        columns = {f"at_{k}": (label, places[..., k]) for k, label in enumerate(scene.labels)}
        _hover(self._tool, {"image": (self._title, frames)} | columns)

    def _move_to(self, canvas: Canvas, scene: Scene, places: Numbers) -> None:
        """Lay the plot over other pixels, and give each its coordinates."""
        self._canvas, plot = canvas, self.plot
        left, right, bottom, top = canvas.extent
        to_scale = scene.names[1] != "t" and keeps_aspect(right - left, top - bottom)
        aspect = (top - bottom) / (right - left) if to_scale else 0.5
        width = min(_WIDTH, _TALLEST / aspect)
        plot.update(**_sized(width, width * aspect))
        plot.x_range.update(start=left, end=right, reset_start=left, reset_end=right)
        plot.y_range.update(start=bottom, end=top, reset_start=bottom, reset_end=top)
        plot.xaxis.axis_label, plot.yaxis.axis_label = map(as_text, canvas.labels)
        plot.axis.visible = not canvas.is_oblique
        place = {"x": [left], "y": [bottom], "dw": [right - left], "dh": [top - bottom]}
        coordinates = {f"at_{k}": [canvas.image(places[..., k])] for k in range(places.shape[-1])}
        self.source.data = place | coordinates | {"image": [np.zeros((1, 1))]}


class Curve:
    """One component along a line or in time, inside its band."""

    def __init__(self, title: str, label: str) -> None:
        self.source = models.ColumnDataSource({key: [] for key in ("x", "y", "lower", "upper")})
        labels: dict[str, Any] = {"title": as_text(title), "x_axis_label": as_text(label)}
        self.plot: Any = plotting.figure(**labels, **_PLOT, **_sized(_WIDTH, 200))
        self.plot.varea("x", "lower", "upper", source=self.source, color=PREDICTION, alpha=0.2)
        line = self.plot.line("x", "y", source=self.source, color=PREDICTION, line_width=2)
        self._tool, self._labels = models.HoverTool(renderers=[line], mode="vline"), (title, label)
        self.plot.add_tools(self._tool)
        self.plot.toolbar.update(logo=None, autohide=True)

    def show(self, x: Numbers, y: Numbers, *bounds: Numbers) -> None:
        lower, upper = bounds or (y, y)
        columns = {"x": x, "y": y, "lower": lower, "upper": upper}
        self.source.data = {key: values[x.argsort()] for key, values in columns.items()}
        ends = {"lower": ("at least", y), "upper": ("at most", y)} if bounds else {}
        _hover(self._tool, {"y": (self._labels[0], y)} | ends | {"x": (self._labels[1], x)})


class Panels:
    """The plots of one component that is no scalar: its values, and the width of its band."""

    def __init__(self, shown: Shown, drawn: Drawn, title: str) -> None:
        assert drawn.scene is not None
        self._shown, line = shown, drawn.scene.line
        self._first_view: View | None = None  # of a body, from the side of its own hot spot
        if line is not None:
            self.parts: list[Any] = [Curve(title, drawn.scene.labels[line])]
            return
        scale = scale_of(shown.of(drawn.values), drawn.logarithmic)
        kind = Body if drawn.scene.is_body else Picture
        self.parts = [kind(title, log=isinstance(scale, LogNorm))]
        if drawn.bounds:
            text = with_unit(f"width of the error bar of {shown.title}", shown.field.unit)
            self.parts.append(kind(text, band=True))

    def show(self, drawn: Drawn, standpoint: Standpoint) -> None:
        scene = drawn.scene
        assert scene is not None
        values, *bounds = (scene.framed(side) for side in sides_of(self._shown, drawn))
        frame = standpoint.frame(scene.times)
        if isinstance(self.parts[0], Curve):
            sides = (side[:, frame] for side in (values, *bounds))
            self.parts[0].show(scene.places[:, scene.line], *sides)
            return
        width = bounds[1] - bounds[0] if bounds else 0 * values
        for part, frames in zip(self.parts, (values, width), strict=False):
            if isinstance(part, Body):
                if self._first_view is None:
                    self._first_view = scene.view_of(scene.hot_spot(values[..., frame]).node)
                part.show(scene, frames, frame, self._first_view)
            else:
                part.show(scene, frames, frame, standpoint.cut(scene))


def sides_of(shown: Shown, drawn: Drawn) -> list[Numbers]:
    """Return a component's values, and the lower and the upper end of its band if it has one.

    The size of a vector or a tensor can change by no more than the size of the change.
    """
    values = shown.of(drawn.values)
    if shown.component is not None or not drawn.bounds:
        return [values, *map(shown.of, drawn.bounds)]
    reach = shown.most_of(
        np.maximum(drawn.bounds[1] - drawn.values, drawn.values - drawn.bounds[0])
    )
    return [values, np.maximum(values - reach, 0), values + reach]


def peak_at(scene: Scene, values: Numbers, standpoint: Standpoint) -> Spot:
    """Return the hot spot of a component, at the time that is shown."""
    frame = standpoint.frame(scene.times)
    if scene.names == ("t",):
        return Spot((standpoint.frame(scene.places[:, 0]),), 0)
    return Spot(scene.hot_spot(scene.framed(values)[..., frame]).node, frame)
