"""A body in the explorer. Plotly draws it in the browser, where the user turns it."""

from html import escape
from typing import Any

import numpy as np
from bokeh import models, palettes
from matplotlib.colors import LogNorm

from oplearn.base.display import digits_for
from oplearn.data.axis import Numbers
from oplearn.data.dataset import evenly
from oplearn.report.canvas import TO_SCALE, View, camera_of
from oplearn.report.drawing import RING
from oplearn.report.scene import Scene
from oplearn.report.shown import scale_of

_MOST_DOTS = 50_000  # of a cloud without cells
_SIZE: dict[str, Any] = {"width": 480, "height": 380}
_DISTANCE = 1.55  # of the viewer, in diagonals of the body
_LIGHT = {"ambient": 0.78, "diffuse": 0.35, "specular": 0, "fresnel": 0}
# Plotly styles the page, which does not reach into Bokeh's widgets.
_STYLE = ".main-svg { position: absolute; top: 0; left: 0; pointer-events: none }"


class Body:
    """One component of a field on a body. Its colours span all frames, so that times compare.

    Attributes:
        plot: Holds the page's element `oplearn-body`, which draws the Plotly figure.
        figure: Has that figure in its `tags`. A change of the plot's own would renew the element.
    """

    def __init__(self, title: str, *, band: bool = False, log: bool = False) -> None:
        self._title, self._band, self._log = _as_text(title), band, log
        self.figure: Any = models.ColumnDataSource()
        element = f'<oplearn-body model="{self.figure.id}"></oplearn-body>'
        self.plot: Any = models.Div(text=element, tags=[self.figure], stylesheets=[_STYLE], **_SIZE)

    def show(self, scene: Scene, frames: Numbers, frame: int, view: View) -> None:
        """Show one of the `frames`, which are (*nodes, frames), with a ring on its hot spot."""
        points, values = scene.places.reshape(-1, 3), frames[..., frame].ravel()
        spot = np.ravel_multi_index(scene.hot_spot(frames[..., frame]).node, frames.shape[:-1])
        if (triangles := scene.triangles(np.isfinite(values))) is None:
            nodes = np.flatnonzero(np.isfinite(values))
            nodes = nodes[evenly(len(nodes), _MOST_DOTS)]
            marker = {"size": 3, "color": self._colours(values[nodes]), "coloraxis": "coloraxis"}
            trace: dict[str, Any] = {"type": "scatter3d", "mode": "markers", "marker": marker}
        else:
            nodes, corners = np.unique(triangles, return_inverse=True)
            trace = _columns("ijk", corners.reshape(-1, 3).astype(np.int32))
            trace |= {"type": "mesh3d", "flatshading": True, "lighting": _LIGHT}
            trace |= {"intensity": self._colours(values[nodes]), "coloraxis": "coloraxis"}
        lines = [f"{self._title}: %{{customdata:{_format(frames)}}}"]
        for name, label, along in zip("xyz", scene.labels, points.T, strict=True):
            lines.append(f"{_as_text(label)}: %{{{name}:{_format(along)}}}")
        trace |= _columns("xyz", points[nodes]) | {"customdata": values[nodes]}
        trace["hovertemplate"] = "<br>".join(lines) + "<extra></extra>"

        traces, layout = [trace], self._layout(scene, view)
        if not self._band:
            marker = {"symbol": "circle-open", "size": 9, "color": RING, "line": {"width": 4}}
            ring = {"type": "scatter3d", "mode": "markers", "hoverinfo": "skip", "marker": marker}
            traces.append(ring | _columns("xyz", points[[spot]]))
            if triangles is not None and spot not in nodes:
                arrow = {"text": "hot spot, inside", "arrowcolor": RING, "bgcolor": "white"}
                layout["scene"]["annotations"] = [arrow | _by_axis(points[spot])]
        layout["coloraxis"] = self._colour_axis(frames)
        self.figure.tags = [{"data": traces, "layout": layout}]

    def _colours(self, values: Numbers) -> Numbers:
        return np.log10(values.clip(1e-300)) if self._log else values

    def _colour_axis(self, frames: Numbers) -> dict[str, Any]:
        scale: Any = scale_of(frames, self._log)
        low, high = 0.0 if self._band else scale.vmin, scale.vmax
        bar: dict[str, Any] = {"thickness": 12, "len": 0.85, "tickformat": _format(frames)}
        if isinstance(scale, LogNorm):
            ticks = np.geomspace(low, high, 5)
            bar |= {"tickvals": np.log10(ticks).tolist(), "ticktext": [f"{t:.2g}" for t in ticks]}
        palette = palettes.Oranges9[::-1] if self._band else palettes.Viridis11
        colours = [[index / (len(palette) - 1), colour] for index, colour in enumerate(palette)]
        cmin, cmax = self._colours(np.array([low, high], float)).tolist()
        return {"cmin": cmin, "cmax": cmax, "colorscale": colours, "colorbar": bar}

    def _layout(self, scene: Scene, view: View) -> dict[str, Any]:
        points, space = scene.places.reshape(-1, 3), dict[str, Any]()
        for name, label, along in zip("xyz", scene.labels, points.T, strict=True):
            ticks = {"nticks": 3, "tickformat": _format(along), "showspikes": False}
            ends = (along.min() + np.array([-0.02, 1.02]) * np.ptp(along)).tolist()
            space[f"{name}axis"] = ticks | {"title": {"text": _as_text(label)}, "range": ends}
        sides = np.ptp(points, axis=0) / np.ptp(points, axis=0).max()
        sides = (sides * max(1, 1 / TO_SCALE / np.median(sides))).clip(max=1)  # A beam is widened.
        space["aspectratio"] = _by_axis(sides)
        eye = _by_axis(_DISTANCE * np.linalg.norm(sides) * camera_of(view)[2])
        return {
            "title": {"text": f"<b>{self._title}</b>", "x": 0.1, "font": {"size": 13}},
            **_SIZE,
            "margin": {"l": 0, "r": 0, "t": 30, "b": 0},
            "scene": space | {"camera": {"eye": eye}},
            "showlegend": False,
        }


def _as_text(name: str) -> str:
    """Return a text in which Plotly finds no tag and no placeholder."""
    return escape(name, quote=False).replace("%", "&#37;")


def _by_axis(vector: Numbers) -> dict[str, Any]:
    return dict(zip("xyz", vector.tolist(), strict=True))


def _columns(names: str, table: Any) -> dict[str, Any]:
    return dict(zip(names, table.T.copy(), strict=True))


def _format(values: Numbers) -> str:
    """Return the d3 format with the digits that these values need."""
    finite = values[np.isfinite(values)]
    return f".{digits_for(finite.min(), finite.max(), 4) if finite.size else 4}~g"
