"""What all figures share."""

import io
import warnings
from collections.abc import Sequence
from textwrap import shorten
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

PANEL_WIDTH = 3.8  # inches, so that three fit a wide page
TRUTH, PREDICTION, ERROR = "#222222", "#0072b2", "#d55e00"
RING = "#e6007e"  # around a peak
AS_TEXT: dict[str, Any] = {"parse_math": False}  # a field may be called $x$


def panels(rows: int, columns: int, size: Sequence[float] = (3.3, 2.8)) -> tuple[Figure, Any]:
    figure = Figure((size[0] * columns, size[1] * rows + 0.3), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def single(height: float = 2.8) -> tuple[Figure, Axes]:
    """Return a figure of one panel. A page sets such figures side by side, as far as they fit."""
    figure = Figure((PANEL_WIDTH, height), layout="constrained")
    return figure, figure.subplots()


def title(axes: Axes, text: str, second_line: str = "") -> None:
    text = text if len(text) <= 44 else f"{text[:21]}…{text[-21:]}"
    axes.set_title(f"{text}\n{second_line}".strip(), size=10, **AS_TEXT)


def heading(figure: Figure, text: str) -> None:
    figure.suptitle(shorten(text, 220, placeholder=" …").replace("$", r"\$"), size=11, wrap=True)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        # The layout may push the labels of a colour bar beyond the edge, so the picture follows.
        figure.savefig(buffer, format="png", dpi=100, bbox_inches="tight", pad_inches=0.05)
    return buffer.getvalue()
