"""The pictures of `oplearn sensitivity` and `oplearn suggest`."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from oplearn.data.axis import Numbers
from oplearn.report.drawing import AS_TEXT, ERROR, PREDICTION, heading, panels, title

Indices = tuple[Mapping[str, float], Mapping[str, tuple[float, float]]]  # with their intervals

_MOST_BARS = 16
_MOST_PARAMETERS = 6
_NUMBERED = 20  # suggestions


def sensitivity_figure(quantity: str, indices: Mapping[str, Indices], values: Numbers) -> Figure:
    """Return a figure of two kinds of index as bars, beside a histogram of the quantity.

    The bars are ordered by the last kind.
    """
    order = list(indices.values())[-1][0]
    labels = sorted(order, key=order.__getitem__)[-_MOST_BARS:]
    figure, ((bars, spread),) = panels(1, 2, (5, max(3, 1 + 0.3 * len(labels))))
    rows = np.arange(len(labels))
    kinds = zip(indices.items(), (0.2, -0.2), ("#56b4e9", PREDICTION), strict=True)
    for (kind, (shares, intervals)), shift, colour in kinds:
        bars.barh(rows + shift, [shares[k] for k in labels], 0.4, color=colour, label=kind)
        bars.hlines(rows + shift, *np.transpose([intervals[k] for k in labels]), "black", lw=1)
    bars.set_yticks(rows, [label[:30] for label in labels], **AS_TEXT)
    bars.set(xlabel="share of the variance", xlim=(0, 1))
    bars.legend(fontsize=8, loc="lower right")
    title(bars, "Sobol indices, with 95% intervals")

    varies = np.ptp(values) > 1e-12 * np.abs(values).max()
    ends = None if varies else values[0] + np.array([-0.5, 0.5]) * (abs(values[0]) or 1)
    weights = np.full(len(values), 1 / len(values))
    spread.hist(values, 41, range=ends, weights=weights, color=PREDICTION)
    for quantile, label in zip(
        np.quantile(values, [0.05, 0.95]), ["5% and 95%", None], strict=True
    ):
        spread.axvline(quantile, color=ERROR, linestyle="--", label=label)
    spread.set_xlabel(quantity[:60], **AS_TEXT)
    spread.set_ylabel("share of the draws")
    spread.legend(fontsize=8)
    title(spread, "Spread")
    return figure


def suggestions_figure(
    labels: Sequence[str],
    logarithmic: Sequence[bool],
    categories: Sequence[Sequence[str]],
    runs: Numbers,
    new: Numbers,
) -> Figure:
    """Return a figure of the runs and the suggestions, for every pair of parameters.

    `runs` and `new` are each (samples, parameters).
    """
    both = np.concatenate([runs, new])
    varied = np.flatnonzero(np.ptp(new if len(new) > 1 else both, axis=0) > 0).tolist() or [0]
    shown = varied[:_MOST_PARAMETERS]
    side = max(1, len(shown) - 1)
    figure, grid = panels(side, side, (2.2, 2) if side > 2 else (6.4 / side, 4.8 / side))
    for axes in grid[np.triu_indices(side, 1)]:
        axes.set_visible(False)
    for column, row in list(combinations(range(len(shown)), 2)) or [(0, 0)]:
        axes, x, y = grid[row - 1, column], shown[column], shown[row]
        axes.plot(runs[:, x], runs[:, y], ".", color="#999999")
        axes.plot(new[:, x], new[:, y], "o", color=ERROR, markersize=5)
        for number, design in enumerate(new[:_NUMBERED], 1):
            place = {"xytext": (3, 2), "textcoords": "offset points"}
            axes.annotate(str(number), design[[x, y]], size=7, **place)
        scales = ["log" if logarithmic[k] and both[:, k].min() > 0 else "linear" for k in (x, y)]
        axes.set(xscale=scales[0], yscale=scales[1])
        axes.set_xlabel(labels[x][:30], **AS_TEXT)
        axes.set_ylabel(labels[y][:30], **AS_TEXT)
        for axis, texts in ((axes.xaxis, categories[x]), (axes.yaxis, categories[y])):
            if texts:
                axis.set_ticks(range(len(texts)), [text[:12] for text in texts], **AS_TEXT)
        axes.tick_params(labelsize=8)
        axes.label_outer()
    rest = f" The first {len(shown)} of {len(varied)} inputs." if len(varied) > len(shown) else ""
    heading(figure, f"The model's runs (grey), and those to simulate next, in order.{rest}")
    return figure
