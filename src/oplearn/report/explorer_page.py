"""The page of `oplearn explore`: sliders on the left, and the prediction that follows them."""

from base64 import b64encode
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from html import escape
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import numpy as np
from bokeh import layouts, models
from bokeh.document import Document
from bokeh.server.server import Server
from bokeh.settings import settings
from plotly.offline import get_plotlyjs
from tornado.web import RequestHandler

from oplearn.base.errors import OplearnError
from oplearn.report.explored import Drawn, Explored, Prediction
from oplearn.report.explorer_controls import DialControl, StandpointControls, number_in
from oplearn.report.explorer_panels import Panels, Standpoint, peak_at
from oplearn.report.explorer_table import table

HOST = "127.0.0.1"

_STYLE = {"font-size": "15px", "line-height": "1.45", "display": "block"}
_BOX = _STYLE | {"padding": "6px 12px", "border-left": "5px solid"}
_VALID = _BOX | {"background": "#eef7f1", "border-color": "#009e73"}
_FLAGGED = _BOX | {"background": "#fdeee4", "border-color": "#d55e00", "font-weight": "bold"}
_BUSY = _BOX | {"background": "#f2f2f2", "border-color": "#999999"}
_WRAPPED = {"flex-wrap": "wrap"}
_DOWNLOAD = """
const link = document.createElement("a")
link.href = "data:application/octet-stream;base64," + cb_obj.tags[1]
link.download = "prediction.npz"
link.click()
"""
_TO_ADDRESS = 'history.replaceState(null, "", "?" + cb_obj.tags[0])'
_FIRST_PLOTS = 6  # A menu holds the others.
_MOST_BODIES = 7  # Each may have a band beside it, and a browser draws at most 16 with WebGL.

Design = tuple[int, list[float]]  # the number of a run, and the value of each dial

_worker = ThreadPoolExecutor(1)  # Predictions run beside the server, which so keeps listening.


def serve(explored: Explored, port: int, ready: Callable[[str], None]) -> None:
    """Answer on this machine alone until Ctrl-C. `ready` is told the page's address."""
    # Bokeh's own variables must not send the browser to a CDN, or let other pages connect.
    settings.resources.set_value("server")
    settings.allowed_ws_origin.set_value([])
    pages: Any = {"/": lambda document: Page(explored, document)}
    try:
        server = Server(pages, address=HOST, port=port, extra_patterns=[("/plotly.js", _Plotly)])
    except (OSError, OverflowError) as error:
        raise OplearnError(
            f"Cannot listen on port {port}: {error}. Choose another --port."
        ) from error
    server.start()
    ready(f"http://localhost:{server.port}/")
    server.io_loop.start()


class _Plotly(RequestHandler):
    """Serves the script that comes with Plotly's package."""

    def get(self) -> None:
        self.set_header("Content-Type", "text/javascript; charset=utf-8")
        self.write(get_plotlyjs())


class Page:
    """One browser's widgets. Changes that come during a prediction are answered as one."""

    def __init__(self, explored: Explored, document: Document) -> None:
        self._explored, self._document = explored, document
        asked = _arguments(document)
        self._run = explored.runs.index(asked["run"]) if asked.get("run") in explored.runs else 0
        self._shown: Design = self._run, explored.values(self._run)
        self._prediction = _worker.submit(explored.predict, *self._shown).result()
        self._asked, self._complaints = self._shown, list[str]()
        self.pending: Future[Prediction] | None = None
        self.dials = [
            DialControl(dial, value, self._changed)
            for dial, value in zip(explored.dials, self._shown[1], strict=True)
        ]
        self._standpoint = Standpoint()
        self.controls = StandpointControls(self._standpoint, self._draw_soon)
        self._drawing = False
        self.flag, self.numbers = (
            models.Div(disable_math=True, styles=_STYLE, sizing_mode="stretch_width") for _ in "fn"
        )
        self.flag.js_on_change("tags", models.CustomJS(code=_TO_ADDRESS))
        self._offered = {one.label: (one, False) for one in explored.usual + explored.others}
        self._offered |= {f"input {one.label}": (one, True) for one in explored.inputs}
        self._offered = {k: pair for k, pair in self._offered.items() if pair[0].field.shape}
        first = [one.label for one in explored.usual if one.field.shape][:_FIRST_PLOTS]
        options: Any = [(label, escape(label)) for label in self._offered]  # It takes HTML.
        self.menu = models.MultiChoice(title="Plots", options=options, value=first, width=320)
        self.menu.visible = len(options) > 1
        self.menu.on_change("value", lambda attr, old, new: self._draw_soon())
        self.panels: dict[str, Panels] = {}
        self._plots = models.Row(styles=_WRAPPED, sizing_mode="stretch_width")

        controls = [*self._run_choice(), *(one.row for one in self.dials), *self.controls.widgets]
        side = layouts.column(
            *controls, self.menu, self._download(), width=340, margin=(8, 0, 0, 8)
        )
        results = layouts.column(self.flag, self.numbers, self._plots, sizing_mode="stretch_width")
        results.styles = {"min-width": "520px", "flex": "1 1 520px"}
        whole = layouts.row(side, results, sizing_mode="stretch_width", styles=_WRAPPED)
        document.add_root(whole)
        document.title = "oplearn explore"
        drawn = [*self._prediction.outputs.values(), *self._prediction.inputs.values()]
        if any(one.scene and one.scene.is_body for one in drawn):
            document.template = files(__package__).joinpath("explorer.html").read_text("utf-8")
            self.menu.update(title=f"Plots, up to {_MOST_BODIES}", max_items=_MOST_BODIES)
        self._restore(asked, first)

    def _restore(self, asked: dict[str, str], first: list[str]) -> None:
        """Begin with a cut through the sharpest peak, and with the values in the page's address."""
        if (time := number_in(asked.get("time", ""))) is not None:
            self._standpoint.time = time
        if label := max(first, key=self._sharpness, default=None):
            drawn, shown = self._drawn(label), self._offered[label][0]
            assert drawn.scene is not None
            peak = peak_at(drawn.scene, shown.of(drawn.values), self._standpoint)
            self.controls.aim_at(drawn.scene, peak)
        for index, control in enumerate(self.dials):
            value = number_in(asked.get(f"input{index}", ""))
            if value is not None and (value in control.dial.choices or not control.dial.choices):
                control.set(value)
        self._draw()
        self._changed("")

    def _sharpness(self, label: str) -> float:
        """Return how far a plot's peak stands out from its other values."""
        sizes = np.abs(self._offered[label][0].of(self._drawn(label).values))
        return float((np.nanmax(sizes) - np.nanmean(sizes)) / (np.nanstd(sizes) or 1))

    def _run_choice(self) -> list[Any]:
        def chosen(attr: str, old: str, new: str) -> None:
            self._run = int(new)
            for control, value in zip(self.dials, self._explored.values(self._run), strict=True):
                control.set(value)
            self._changed("")

        runs: Any = [(str(index), name) for index, name in enumerate(self._explored.runs)]
        choice = models.Select(title="Inputs of the run", options=runs, value=str(self._run))
        choice.on_change("value", chosen)
        return [choice] if len(runs) > 1 else []

    def _download(self) -> Any:
        def send() -> None:
            content = _worker.submit(self._explored.file, *self._shown).result()
            button.tags = [button.tags[0] + 1, b64encode(content).decode()]

        button = models.Button(label="Download this prediction (.npz)", tags=[0])
        button.on_click(send)
        button.js_on_change("tags", models.CustomJS(code=_DOWNLOAD))
        return button

    def _changed(self, complaint: str) -> None:
        """Predict the design that the controls show, unless a prediction is under way."""
        wanted = self._run, [control.value for control in self.dials]
        if complaint or wanted != self._asked:
            self._complaints = [complaint] if complaint else []
        if self.pending is None and wanted != self._asked:
            self._asked, self.pending = wanted, _worker.submit(self._explored.predict, *wanted)
            later = partial(self._document.add_next_tick_callback, self._predicted)
            self.pending.add_done_callback(lambda _: later())
        self._say()

    def _predicted(self) -> None:
        assert self.pending is not None
        finished, self.pending = self.pending, None
        try:
            self._prediction, self._shown = finished.result(), self._asked
        except OplearnError as error:
            self._complaints = [f"Not predicted: {error}", "Below is the last prediction made."]
        self._draw()
        self._changed("")

    def _draw_soon(self) -> None:
        if not self._drawing:
            self._drawing = True
            self._document.add_timeout_callback(self._draw, 20)

    def _drawn(self, label: str) -> Drawn:
        shown, is_input = self._offered[label]
        return (self._prediction.inputs if is_input else self._prediction.outputs)[shown.name]

    def _draw(self) -> None:
        self._drawing, explored = False, self._explored
        chosen = {label: self._drawn(label) for label in self.menu.value}
        self._document.hold("combine")
        try:
            if list(chosen) != list(self.panels):
                self.panels = {
                    label: self.panels.get(label) or Panels(self._offered[label][0], drawn, label)
                    for label, drawn in chosen.items()
                }
                self._plots.children = [p.plot for one in self.panels.values() for p in one.parts]
            for label, drawn in chosen.items():
                self.panels[label].show(drawn, self._standpoint)
            outputs = [one.scene for one in self._prediction.outputs.values() if one.scene]
            drawn_scenes = [one.scene for one in chosen.values() if one.scene]
            self.controls.follow(outputs + drawn_scenes, drawn_scenes)
            rows = explored.usual + [one for one in explored.others if not one.field.shape]
            self.numbers.text = table(self._prediction, rows, self._standpoint, explored.promise)
            self._say()
        finally:
            self._document.unhold()

    def _say(self) -> None:
        """Say whether the prediction can be trusted, and keep its state in the page's address."""
        flags = [*self._complaints, *self._explored.warnings, *self._prediction.flags]
        lines = flags or ["The inputs are within the region of training."]
        text, styles = "<br>".join(map(escape, lines)), _FLAGGED if flags else _VALID
        if self.pending:
            text, styles = "Predicting…", _BUSY
        state = {f"input{index}": repr(one.value) for index, one in enumerate(self.dials)}
        state |= {"run": self._explored.runs[self._run]} if self._explored.runs else {}
        state |= {"time": repr(self._standpoint.time)} if self.controls.time.visible else {}
        self.flag.update(text=text, styles=styles, tags=[urlencode(state, errors="replace")])


def _arguments(document: Document) -> dict[str, str]:
    """Return those of the page's address."""
    context: Any = document.session_context
    arguments = context.request.arguments if context else {}
    return {key: values[0].decode(errors="replace") for key, values in arguments.items()}
