"""The picture of `oplearn drive`."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from oplearn.data.axis import Numbers
from oplearn.data.geometry import Flags
from oplearn.report.drawing import AS_TEXT, ERROR, PREDICTION, TRUTH, heading, panels


def search_figure(
    name: str, runs: Numbers, values: Numbers, feasible: Flags, failed: Sequence[int]
) -> Figure:
    """Show the objective of each run by its number, and the best so far."""
    figure, ((axes,),) = panels(1, 1, (7.5, 3.8))
    best = np.fmin.accumulate(np.where(feasible, values, np.nan))
    axes.step(runs, best, where="post", color=TRUTH, lw=1, label="the best so far")
    axes.plot(runs[feasible], values[feasible], "o", color=PREDICTION, label="meets the limits")
    if not feasible.all():
        axes.plot(
            runs[~feasible], values[~feasible], "o", color=ERROR, mfc="none", label="does not"
        )
    if len(failed):
        at_top = axes.get_xaxis_transform()
        axes.plot(
            failed,
            np.ones(len(failed)),
            "x",
            color=TRUTH,
            transform=at_top,
            clip_on=False,
            label="failed",
        )
    axes.set_ylabel(name[:40], **AS_TEXT)
    axes.set_xlabel("run of the solver" + " (0: the runs that were given)" * bool(runs[0] == 0))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    heading(figure, "The search for the best design")
    return figure


def learning_figure(errors: Mapping[int, Mapping[str, float]]) -> Figure:
    """Show how each output's error has fallen with the number of runs."""
    figure, ((axes,),) = panels(1, 1, (7.5, 3.8))
    for name in dict.fromkeys(name for some in errors.values() for name in some):
        counts = sorted(count for count in errors if errors[count].get(name))
        label = name[:40].replace("$", r"\$").lstrip("_")
        axes.semilogy(counts, [errors[count][name] for count in counts], "o-", label=label)
    axes.set(xlabel="runs", ylabel="leave-one-out error / deviation")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    heading(figure, "The error of the processes that chose the runs. The report has the model's.")
    return figure
