"""The plots of the explorer, in Bokeh. Each is made once, and then only given new values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from bokeh import models, palettes, plotting

from oplearn.report.canvas import Canvas, canvas_of, keeps_aspect, line_axis
from oplearn.report.drawing import PREDICTION
from oplearn.report.findings import Array, View

_WIDTH, _TALLEST = 330, 280  # of a plot's frame, in pixels
_PLOT: dict[str, Any] = {
    "tools": "pan,wheel_zoom,reset",
    "frame_align": False,
    "sizing_mode": "fixed",
}
_BORDERS = {"left": 65, "right": 115, "top": 28, "bottom": 48}
_PLOT |= {f"min_border_{side}": size for side, size in _BORDERS.items()}


def _sized(width: float, height: float) -> dict[str, Any]:
    """The size of a plot whose frame has this size."""
    left, right, top, bottom = _BORDERS.values()
    return {"width": round(width) + left + right, "height": round(height) + top + bottom}


def as_text(name: str) -> str:
    """Bokeh typesets what stands between $$, \\[ or \\( and their ends. A joiner prevents it."""
    return name.replace("$", "$\u2060").replace("\\", "\\\u2060")


class Picture:
    """One component of a field on a surface. Its colours span all frames, so that times compare."""

    def __init__(self, title: str, *, band: bool = False, log: bool = False) -> None:
        self._band, palette = band, palettes.Oranges256[::-1] if band else palettes.Viridis256
        blank = {"image": [np.zeros((1, 1), np.float32)], "x": [0], "y": [0], "dw": [1], "dh": [1]}
        self.source, self._shadow = (models.ColumnDataSource(dict(blank)) for _ in range(2))
        mapper = models.LogColorMapper if log else models.LinearColorMapper
        self._colours = mapper(palette=palette, nan_color=(0, 0, 0, 0))
        self.plot: Any = plotting.figure(
            title=as_text(title), x_range=(0, 1), y_range=(0, 1), **_PLOT
        )
        drawn = self.plot.image(source=self.source, color_mapper=self._colours)
        dark = [f"#000000{alpha:02x}" for alpha in range(256)]
        shades = models.LinearColorMapper(palette=dark, low=0, high=1)
        self.plot.image(source=self._shadow, color_mapper=shades)
        self.plot.add_tools(models.HoverTool(renderers=[drawn], tooltips=[("value", "@image")]))
        self.plot.add_layout(models.ColorBar(color_mapper=self._colours, width=12), "right")
        self.plot.grid.visible, self.plot.toolbar.logo, self.plot.toolbar.autohide = (
            False,
            None,
            True,
        )
        self._canvas: Canvas | None = None

    def show(self, canvas: Canvas, frames: Array, frame: int) -> None:
        """`frames` is (*space, frames)."""
        left, right, bottom, top = canvas.extent
        place = {"x": [left], "y": [bottom], "dw": [right - left], "dh": [top - bottom]}
        if canvas is not self._canvas:
            self._canvas, plot = canvas, self.plot
            to_scale = canvas.labels[1] != "t" and keeps_aspect(right - left, top - bottom)
            aspect = (top - bottom) / (right - left) if to_scale else 0.5
            width = min(_WIDTH, _TALLEST / aspect)
            plot.update(**_sized(width, width * aspect))
            for ends, (start, end) in (
                (plot.x_range, (left, right)),
                (plot.y_range, (bottom, top)),
            ):
                ends.update(start=start, end=end, reset_start=start, reset_end=end)
            plot.xaxis.axis_label, plot.yaxis.axis_label = canvas.labels
            plot.axis.visible = canvas.shadow is None
            shadow = np.zeros((1, 1)) if canvas.shadow is None else canvas.shadow
            self._shadow.data = place | {"image": [shadow.astype(np.float32)]}
        low, high = 0.0 if self._band else float(np.nanmin(frames)), float(np.nanmax(frames))
        self._colours.update(low=low, high=high)
        self.source.data = place | {"image": [canvas.image(frames[..., frame]).astype(np.float32)]}


class Curve:
    """One component along a line or in time, inside its band."""

    def __init__(self, title: str, label: str) -> None:
        self.source = models.ColumnDataSource({key: [] for key in ("x", "y", "lower", "upper")})
        self.plot: Any = plotting.figure(
            title=as_text(title),
            x_axis_label=label,
            **_PLOT,
            **_sized(_WIDTH, 200),
        )
        self.plot.varea("x", "lower", "upper", source=self.source, color=PREDICTION, alpha=0.2)
        self.plot.line("x", "y", source=self.source, color=PREDICTION, line_width=2)
        self.plot.toolbar.logo, self.plot.toolbar.autohide = None, True

    def show(self, x: Array, y: Array, lower: Array, upper: Array) -> None:
        order = x.argsort()
        columns = {"x": x, "y": y, "lower": lower, "upper": upper}
        self.source.data = {key: values[order] for key, values in columns.items()}


def slider_times(view: View, name: str) -> Array:
    """The times of an output's frames, or of the third axis of its grid. Else none."""
    field = view.outputs[name]
    if field.frames and field.space.shape:
        return view.frame_times(name)
    if len(field.axes) == 3 and field.axes[2].name == "t":
        return field.axes[2].coordinates(field.space.shape[2])
    return np.zeros(0)


def _middle_layer(values: Array) -> int:
    """Along z, the middle one of the layers that are not wholly inactive."""
    layers = np.flatnonzero(np.isfinite(values).any((0, 1, 3)))
    return int(layers[len(layers) // 2])


class Panels:
    """The plots of one component of an output that is no scalar: its values, and its band."""

    def __init__(self, view: View, name: str, component: int, title: str) -> None:
        self._name, self._component, field = name, component, view.outputs[name]
        self._places = np.zeros(0)
        self._canvas: Canvas | None = None
        places = view.places(name) if field.space.shape else None
        self._along = 0 if places is None else line_axis(places)
        if places is None or self._along is not None:
            label = "t" if places is None else "xyz"[self._along or 0]
            self.parts: list[Any] = [Curve(title, field.space.labels[0] if field.axes else label)]
            return
        title += ", middle slice" if places.ndim > 3 and field.axes[2].name != "t" else ""
        self.parts = [Picture(title, log=name in view.logarithmic)]
        if view.bounds(name):
            self.parts.append(Picture(f"± of {title}", band=True))

    def show(self, view: View, time: float) -> None:
        """A field in time shows its frame that is nearest to `time`."""
        name, field = self._name, view.outputs[self._name]
        sides = [view.values[name], *(view.bounds(name) or [view.values[name]] * 2)]
        sides = [side[..., self._component] for side in sides]
        if not field.space.shape:
            self.parts[0].show(view.frame_times(name), *sides)
            return
        places, times = view.places(name), slider_times(view, name)
        frame = int(np.abs(times - time).argmin()) if len(times) else 0
        sides = [side if len(times) else side[..., None] for side in sides]
        if len(times) and not field.frames:
            places = places[:, :, 0, :2]
        if isinstance(self.parts[0], Curve):
            self.parts[0].show(places[:, self._along], *(side[:, frame] for side in sides))
            return
        plane: Callable[[Array], Array] = np.asarray
        if places.ndim > 3:
            plane = partial(np.take, indices=_middle_layer(sides[0]), axis=2)
        places = plane(places)
        if self._canvas is None or not np.array_equal(places, self._places):
            labels = field.space.labels if len(field.axes) == places.shape[-1] else "xyz"
            cells = view.given.cells_under(field)
            self._places, self._canvas = places, canvas_of(places, cells, labels)
        for part, values in zip(self.parts, (sides[0], sides[2] - sides[0]), strict=False):
            part.show(self._canvas, plane(values), frame)
