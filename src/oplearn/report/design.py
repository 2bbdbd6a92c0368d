"""The picture of `oplearn minimize`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from oplearn.data.axis import Numbers
from oplearn.report.drawing import AS_TEXT, ERROR, PREDICTION, TRUTH, heading, panels

MAX_COLUMNS, MAX_ROWS = 8, 4


@dataclass(frozen=True)
class Profile:
    """The objective and the constraints as one input moves, and the others keep their best values.

    Attributes:
        values: (positions, functions).
        best: The input's own best value.
        choices: The text of each position, if the input takes no values between them.
    """

    label: str
    logarithmic: bool
    positions: Numbers
    values: Numbers
    best: float
    choices: Sequence[str] = ()


def design_figure(
    names: Sequence[str], least: Sequence[float], profiles: Sequence[Profile]
) -> Figure:
    """Return a figure with a column for each input, and a row for each function.

    `least` holds the functions' best values.
    """
    names = names[:MAX_ROWS]
    figure, grid = panels(len(names), len(profiles), (max(2.3, 6 / len(profiles)), 2.2))
    for column, profile in zip(grid.T, profiles, strict=True):
        x, failed = profile.positions, (profile.values[:, 1:] < 0).any(1)
        for row, axes in enumerate(column):
            axes.sharey(grid[row, 0])
            axes.set_xscale("log" if profile.logarithmic else "linear")
            axes.plot(x, profile.values[:, row], "s" if profile.choices else "-", color=PREDICTION)
            axes.plot(profile.best, least[row], "o", color=TRUTH, clip_on=False)
            shade = {
                "color": ERROR,
                "alpha": 0.15,
                "lw": 0,
                "transform": axes.get_xaxis_transform(),
            }
            if profile.choices:
                axes.set_xticks(x, [text[:12] for text in profile.choices], **AS_TEXT)
                axes.bar(x[failed], 1, 0.5 * np.diff(x).min(), **shade)
            else:
                axes.fill_between(x, 0, 1, where=failed, **shade)
            if row:
                axes.axhline(0, color=ERROR, lw=1)
            axes.label_outer()
        column[-1].set_xlabel(profile.label[:30], **AS_TEXT)
    for row, name in enumerate(names):
        grid[row, 0].set_ylabel(f"margin of\n{name[:24]}" if row else name[:24], **AS_TEXT)
    shaded = " Shaded: a constraint fails." if len(names) > 1 else ""
    heading(figure, f"The best design (dot), as one input moves at a time.{shaded}")
    return figure
