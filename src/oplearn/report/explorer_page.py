"""The page of `oplearn explore`: sliders on the left, and the prediction that follows them."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from typing import Any, Protocol

import numpy as np
from bokeh import layouts, models
from bokeh.document import Document
from bokeh.server.server import Server
from bokeh.settings import settings

from oplearn.base.display import amount, span
from oplearn.base.errors import OplearnError
from oplearn.report.drawing import MAX_ROWS
from oplearn.report.explorer_panels import Panels, as_text, slider_times
from oplearn.report.findings import Dial, View
from oplearn.report.panels import components, label

HOST = "127.0.0.1"

_STYLE = {"font-size": "15px", "line-height": "1.45", "display": "block"}
_BOX = _STYLE | {"padding": "6px 12px", "border-left": "5px solid"}
_VALID = _BOX | {"background": "#eef7f1", "border-color": "#009e73"}
_FLAGGED = _BOX | {"background": "#fdeee4", "border-color": "#d55e00", "font-weight": "bold"}
_DOWNLOAD = """
const link = document.createElement("a")
link.href = "data:application/octet-stream;base64," + cb_obj.tags[1]
link.download = "prediction.npz"
link.click()
"""


class Explored(Protocol):
    """A model, and the runs that give its input fields."""

    runs: list[str]
    dials: list[Dial]
    promise: str | None
    warnings: list[str]

    def values(self, run: int) -> list[float]: ...
    def view(self, run: int, values: Sequence[float]) -> View: ...
    def file(self, run: int, values: Sequence[float]) -> bytes: ...


def serve(explored: Explored, port: int, ready: Callable[[str], None]) -> None:
    """Answer on this machine alone until Ctrl-C. `ready` is told the page's address."""
    # Bokeh's own variables must not send the browser to a CDN, or let other pages connect.
    settings.resources.set_value("server")
    settings.allowed_ws_origin.set_value([])
    try:
        server = Server({"/": lambda document: Page(explored, document)}, address=HOST, port=port)
    except (OSError, OverflowError) as error:
        raise OplearnError(
            f"Cannot listen on port {port}: {error}. Choose another --port."
        ) from error
    server.start()
    ready(f"http://localhost:{server.port}/")
    server.io_loop.start()


class Page:
    """One browser's widgets. Changes that come faster than predictions are answered as one."""

    def __init__(self, explored: Explored, document: Document) -> None:
        self._explored, self._document = explored, document
        self._run, self._values, self._waiting = 0, explored.values(0), False
        self._view, self._shown = explored.view(0, self._values), (0, list(self._values))
        self._flag, self._numbers = (
            models.Div(name=name, disable_math=True, styles=_STYLE, sizing_mode="stretch_width")
            for name in ("flag", "numbers")
        )
        outputs = self._view.outputs
        moving = [(k, index) for k, index in components(outputs) if self._view.varied[k][index]]
        self._panels = [
            Panels(self._view, *one, label(one, outputs[one[0]])) for one in moving[:MAX_ROWS]
        ]
        self._time = models.Slider(start=0, end=1, step=1, value=1, show_value=False, name="time")
        self._time.on_change("value", lambda attr, old, new: self._later())
        self._inputs = [self._dial(index, dial) for index, dial in enumerate(explored.dials)]

        controls = [*self._run_choice(), *(layouts.row(*pair) for pair in self._inputs)]
        side = layouts.column(*controls, self._time, self._download(), width=340)
        plots = models.Row(
            children=[part.plot for panels in self._panels for part in panels.parts],
            styles={"flex-wrap": "wrap"},
            sizing_mode="stretch_width",
        )
        results = layouts.column(self._flag, self._numbers, plots, sizing_mode="stretch_width")
        document.add_root(layouts.row(side, results, sizing_mode="stretch_width", margin=12))
        document.title = "oplearn explore"
        self._draw(last_frame=True)

    def _run_choice(self) -> list[Any]:
        def chosen(attr: str, old: str, new: str) -> None:
            self._run = int(new)
            for index, value in enumerate(self._explored.values(self._run)):
                self._set(index, value)
            self._later()

        runs: Any = [(str(index), name) for index, name in enumerate(self._explored.runs)]
        choice = models.Select(title="Inputs of the run", options=runs, value="0", name="run")
        choice.on_change("value", chosen)
        return [choice] if len(runs) > 1 else []

    def _dial(self, index: int, dial: Dial) -> tuple[Any, ...]:
        """A slider over the range of training and a box that takes any number, or a menu."""
        title = as_text(f"{dial.label} ({dial.unit})" if dial.unit else dial.label)
        if dial.choices:
            options: Any = [(repr(value), text) for value, text in dial.choices.items()]
            menu = models.Select(title=title, options=options, width=195, name=f"choice {index}")
            _place(dial, (menu,), self._values[index])
            menu.on_change("value", partial(self._chosen, index))
            return (menu,)
        start, end = dial.position(dial.low), dial.position(dial.high)
        slider = models.Slider(title=title, start=start, end=end, value=start, width=195)
        slider.update(step=(end - start) / 200, show_value=False, name=f"slider {index}")
        box = models.TextInput(width=120, align="end", name=f"number {index}")
        _place(dial, (slider, box), self._values[index])
        slider.on_change("value", partial(self._moved, index))
        box.on_change("value", partial(self._moved, index))
        return slider, box

    def _chosen(self, index: int, attr: str, old: str, new: str) -> None:
        self._values[index] = float(new)
        self._later()

    def _moved(self, index: int, attr: str, old: Any, new: Any) -> None:
        dial, value = self._explored.dials[index], self._values[index]
        if new in (_digits(value, dial.low, dial.high), dial.position(value)):
            return  # it only follows the other widget
        try:
            asked = float(new) if isinstance(new, str) else dial.value_at(new)
            self._set(index, asked if np.isfinite(asked) else value)
        except ValueError:
            self._set(index, value)
        self._later()

    def _set(self, index: int, value: float) -> None:
        self._values[index] = value
        _place(self._explored.dials[index], self._inputs[index], value)

    def _download(self) -> Any:
        def send() -> None:
            content = b64encode(self._explored.file(*self._shown)).decode()
            button.tags = [button.tags[0] + 1, content]

        button = models.Button(label="Download this prediction (.npz)", tags=[0], name="download")
        button.on_click(send)
        button.js_on_change("tags", models.CustomJS(code=_DOWNLOAD))
        return button

    def _later(self) -> None:
        if not self._waiting:
            self._waiting = True
            self._document.add_timeout_callback(self._update, 1)

    def _update(self) -> None:
        self._waiting, wanted = False, (self._run, list(self._values))
        self._document.hold("combine")
        try:
            if wanted != self._shown:
                self._view, self._shown = self._explored.view(*wanted), wanted
            self._draw()
        except OplearnError as error:
            self._say([f"Not predicted: {error}", "Below is the last prediction that was made."])
        finally:
            self._document.unhold()

    def _draw(self, *, last_frame: bool = False) -> None:
        view, time = self._view, self._time
        times = max((slider_times(view, name) for name in view.outputs), key=len)
        times = times if len(times) else np.zeros(1)
        frame = len(times) - 1 if last_frame else min(int(time.value), len(times) - 1)
        time.update(visible=len(times) > 1, end=max(1, len(times) - 1), value=frame)
        time.title = f"time {_digits(times[frame], times[0], times[-1])}"
        for panels in self._panels:
            panels.show(view, times[frame])
        self._say([*self._explored.warnings, *view.flags])
        self._numbers.text = _table(view, self._explored.promise)

    def _say(self, flags: list[str]) -> None:
        text = "<br>".join(map(escape, flags or ["The inputs are within the region of training."]))
        self._flag.update(text=text, styles=_FLAGGED if flags else _VALID)


def _digits(value: float, low: float = 0, high: float = 0) -> str:
    """Five, and more in a range that is narrow beside its distance from zero."""
    more = int(np.log10(max(abs(low), abs(high)) / (high - low))) if high > low else 0
    return f"{value:.{5 + more}g}"


def _place(dial: Dial, widgets: tuple[Any, ...], value: float) -> None:
    if dial.choices:
        widgets[0].value = repr(value)
    else:
        slider, box = widgets
        slider.value, box.value = dial.position(value), _digits(value, dial.low, dial.high)


def _table(view: View, promise: str | None) -> str:
    """Each scalar output and the range of each field, beside its band."""
    rows = []
    for name, field in view.outputs.items():
        values, bounds = view.values[name], view.bounds(name)
        if field.shape:
            found = span(np.nanmin(values), np.nanmax(values), "", 4)
        else:
            found = ", ".join(map(_digits, values))
        half = escape(f"± {amount(np.nanmax(bounds[1] - values), field.unit, 2)}") if bounds else ""
        half += " at most" if bounds and values.size > 1 else ""
        cells = f"<b>{escape(name)}</b>", escape(f"{found} {field.unit}"), half
        rows.append("".join(f'<td style="padding-right: 20px">{cell}</td>' for cell in cells))
    if promise is None:
        promise = "The model has no error bars. Fit it with --coverage 0.9 to see them here."
    elif view.flags:
        promise = "The error bars promise nothing for these inputs."
    elif not view.bounds(name):
        promise = "The error bars were calibrated on other nodes or times, so none are shown."
    return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table><small>{escape(promise)}</small>"
