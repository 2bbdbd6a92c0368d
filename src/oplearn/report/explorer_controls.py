"""The explorer's controls: those of the inputs, and those of what is looked at."""

from collections.abc import Callable
from contextlib import suppress
from math import isfinite
from typing import Any

import numpy as np
from bokeh import layouts, models

from oplearn.data.axis import Numbers
from oplearn.report.explored import STEPS, Dial
from oplearn.report.explorer_panels import Standpoint, as_text
from oplearn.report.scene import Scene, Spot
from oplearn.report.shown import with_unit

# A slider stands at a numbered step, which its title or its box turns into a value.
_SLIDER: dict[str, Any] = {"step": 1, "show_value": False, "tooltips": False}


class DialControl:
    """A slider over the range of training and a box that takes any number, or else a menu.

    Args:
        changed: Is told of each new value, with a complaint about text that is no number.
    """

    def __init__(self, dial: Dial, value: float, changed: Callable[[str], None]) -> None:
        self.dial, self.value, self._changed = dial, value, changed
        title = as_text(with_unit(dial.label, dial.unit))
        self.slider = models.Slider(title=title, start=0, end=STEPS, value=0, width=195, **_SLIDER)
        self.box = models.TextInput(width=120, align="end")
        options: Any = [(repr(one), text) for one, text in dial.choices.items()]
        self.menu = models.Select(title=title, options=options, width=195)
        self.row: Any = self.menu if dial.choices else layouts.row(self.slider, self.box)
        self.set(value)
        self.slider.on_change("value", self._slid)
        self.box.on_change("value", self._typed)
        self.menu.on_change("value", self._typed)

    def set(self, value: float) -> None:
        self.value = value
        self.slider.value, self.box.value = self.dial.position(value), self.dial.spelt(value)
        self.menu.value = repr(value)

    def _slid(self, attr: str, old: Any, new: Any) -> None:
        if new != self.dial.position(self.value):
            self.set(self.dial.value_at(new))
            self._changed("")

    def _typed(self, attr: str, old: str, new: str) -> None:
        if new in (self.dial.spelt(self.value), repr(self.value)):
            return  # it only follows another widget
        value = number_in(new)
        self.set(self.value if value is None else value)
        stays = f"{self.dial.label} stays {self.dial.spelt(self.value)}"
        self._changed(f"{new!r} is not a number, so {stays}." if value is None else "")


def number_in(text: str) -> float | None:
    """Return the finite number that a text spells, if it does."""
    with suppress(ValueError):
        return float(text) if isfinite(float(text)) else None
    return None


class StandpointControls:
    """Sliders for the time, and for the cut through a block."""

    def __init__(self, standpoint: Standpoint, changed: Callable[[], None]) -> None:
        self._standpoint, self._changed, self._following = standpoint, changed, False
        self._times: Numbers = np.zeros(1)
        self.time, self.layer = (models.Slider(start=0, end=1, value=0, **_SLIDER) for _ in "tl")
        self.axis = models.RadioButtonGroup(labels=[f"cut across {k}" for k in "xyz"], active=2)
        self.widgets: list[Any] = [self.time, self.axis, self.layer]
        for widget in self.widgets:
            widget.on_change("active" if widget is self.axis else "value", self._moved)

    def aim_at(self, scene: Scene, spot: Spot) -> None:
        """Cut a block so that this spot shows."""
        standpoint = self._standpoint
        if scene.is_block:
            standpoint.depth = spot.node[2] / max(1, scene.places.shape[2] - 1)

    def follow(self, in_time: list[Scene], drawn: list[Scene]) -> None:
        """Show the standpoint, and only those controls that these scenes have a use for."""
        standpoint, self._following = self._standpoint, True
        timed = max(in_time, key=lambda scene: len(_times_of(scene)), default=None)
        self._times = _times_of(timed) if timed else np.zeros(0)
        self.time.visible = len(self._times) > 1
        if timed and self.time.visible:
            frame = standpoint.frame(self._times)
            moment = timed.moment(frame) if len(timed.times) else timed.coordinate((frame,), 0)
            self.time.update(end=len(self._times) - 1, value=frame, title=as_text(moment))
        block = next((scene for scene in drawn if scene.is_block), None)
        self.axis.visible = self.layer.visible = block is not None
        if block and (cut := standpoint.cut(block)):
            node = [count // 2 for count in block.places.shape[:3]]
            node[cut[0]], self.axis.active = cut[1], cut[0]
            self.layer.update(end=max(1, block.places.shape[cut[0]] - 1), value=cut[1])
            self.layer.title = as_text(f"layer at {block.coordinate(tuple(node), cut[0])}")
        self._following = False

    def _moved(self, attr: str, old: Any, new: Any) -> None:
        if self._following:
            return
        standpoint = self._standpoint
        if self.time.visible:
            standpoint.time = float(self._times[round(self.time.value)])
        standpoint.axis, standpoint.depth = self.axis.active or 0, self.layer.value / self.layer.end
        self._changed()


def _times_of(scene: Scene) -> Numbers:
    return scene.places[:, 0] if scene.names == ("t",) else scene.times
