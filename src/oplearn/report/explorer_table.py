"""The explorer's table: each output's value or range at the time shown, beside its band."""

import re
from collections.abc import Sequence
from html import escape

import numpy as np

from oplearn.base.display import amount, digits_for, span
from oplearn.report.explored import Drawn, Prediction
from oplearn.report.explorer_panels import Standpoint, peak_at, sides_of
from oplearn.report.shown import Shown, dips

_BAND = "An error bar, or band, is a lower and an upper value around a prediction. "


def table(
    prediction: Prediction, rows: Sequence[Shown], standpoint: Standpoint, promise: str | None
) -> str:
    """Return the table as HTML, with what its error bars promise."""
    lines = []
    for shown in rows:
        cells = map(_unbroken, _cells(shown, prediction.outputs[shown.name], standpoint))
        lines.append(
            "".join(
                f'<td style="padding-right: 20px; vertical-align: top">{cell}</td>'
                for cell in (f"<b>{escape(shown.title)}</b>", *cells)
            )
        )
    if promise is None:
        promise = "The model has no error bars. Fit it with --coverage 0.9 to see them here."
    elif prediction.flags:
        promise = "The error bars promise nothing for these inputs."
    elif not any(drawn.bounds for drawn in prediction.outputs.values()):
        promise = "The error bars were calibrated on other nodes or times, so none are shown."
    else:
        promise = _BAND + promise
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table><small>{escape(promise)}</small>"


def _unbroken(text: str) -> str:
    """Return a text as HTML in which no line ends inside a number such as 1.5e-06."""
    return re.sub(r"[\d.]+e-\d+", r'<span style="white-space: nowrap">\g<0></span>', escape(text))


def _cells(shown: Shown, drawn: Drawn, standpoint: Standpoint) -> list[str]:
    """Return the value or the range, the place of the peak, and the band there."""
    unit, scene, sides = shown.field.unit, drawn.scene, sides_of(shown, drawn)
    spread, where, extreme = "", "", ""
    if scene is not None:
        spot, frames = peak_at(scene, sides[0], standpoint), scene.framed(sides[0])
        sides = [scene.framed(side)[*spot.node, spot.frame] for side in sides]
        where = f"at {scene.in_words(spot)}"
        if scene.names != ("t",):
            values = frames[..., spot.frame]
            extreme = "dip" if dips(values) else "peak"
            spread, where = (
                span(np.nanmin(values), np.nanmax(values), unit, 4),
                f"{extreme} {where}",
            )
    value, *bounds = map(float, sides)
    digits = max(5, digits_for(bounds[0], bounds[1], 1)) if bounds else 5
    band = f"error bar {span(bounds[0], bounds[1], unit, 2)}" if bounds else ""
    band += f" at the {extreme}" if band and spread else ""
    return [spread or amount(value, unit, min(digits, 12)), where, band]
