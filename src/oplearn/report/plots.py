"""The plots of one output over many runs. Each function draws into the axes that it is given."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatterSciNotation, MaxNLocator

from oplearn.report.drawing import AS_TEXT, ERROR, PREDICTION, TRUTH, title
from oplearn.report.findings import Findings
from oplearn.report.shown import with_unit

Plot = Callable[[Axes, Findings, str], None]

_BARS = 10


def draw_learning(axes: Axes, findings: Findings, name: str) -> None:
    history = findings.record["training"]["history"]
    steps = [entry["step"] for entry in history]
    for part, colour in {"training": TRUTH, "validation": PREDICTION}.items():
        if part in history[0]:
            errors = _positive([entry[part][name] for entry in history])
            axes.plot(steps, errors, ".-", color=colour, label=part)
    linear = _positive(findings.record["baselines"].get("linear", {}).get(name))
    axes.plot([0, steps[-1]], [linear] * 2, "--", color=ERROR, label="linear regression")
    axes.set(xlabel="training step", ylabel="relative L2 error")
    _finish_logarithmic(axes, name)


def draw_steps(axes: Axes, findings: Findings, name: str) -> None:
    rollout = findings.record["rollout"]
    model, still = (_positive(rollout[key][name]) for key in ("by_step", "persistence_by_step"))
    steps = np.arange(1, len(model) + 1)
    axes.plot(steps, model, ".-", color=PREDICTION, label="model")
    axes.plot(steps, still, ".--", color=ERROR, label="persistence")
    axes.set(xlabel="steps from the given frames", ylabel="relative L2 error")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _finish_logarithmic(axes, name)


def draw_spread(axes: Axes, findings: Findings, name: str) -> None:
    errors = findings.outputs[name].errors
    if len(errors := errors[np.isfinite(errors)]):
        bins = np.linspace(0, errors.max() or 1, min(30, 6 + len(errors) // 5)).tolist()
        axes.hist(errors, bins, color=PREDICTION)
        axes.axvline(errors.mean(), color=ERROR, label=f"mean {errors.mean():.3g}")
        axes.legend(fontsize=8)
    axes.set(xlabel="relative L2 error", ylabel="runs")
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    title(axes, name)


def draw_spectrum(axes: Axes, findings: Findings, name: str) -> None:
    spectrum = findings.outputs[name].spectrum
    assert spectrum is not None
    floor = 1e-9 * spectrum.truth.max()  # Below the rounding of float32 there is nothing to see.
    axes.plot(_positive(spectrum.truth.clip(floor)), color=TRUTH, label="truth")
    axes.plot(_positive(spectrum.error.clip(floor)), color=ERROR, label="error")
    axes.set(xlabel="waves across the domain", ylabel="share of the truth's norm")
    _finish_logarithmic(axes, name)


def draw_parity(axes: Axes, findings: Findings, name: str) -> None:
    """Draw predicted against true values."""
    parity, field = findings.outputs[name].parity, findings.schema.outputs[name]
    trues = np.append(parity.truth, parity.true_peaks)
    ends = trues.min(), trues.max()
    axes.plot(ends, ends, color=TRUTH, linewidth=0.8)
    many: dict[str, Any] = {"markersize": 2, "alpha": 0.4, "label": "values"} if field.shape else {}
    axes.plot(parity.truth, parity.prediction, ".", color=PREDICTION, **many)
    if field.shape:
        peaks = parity.true_peaks, parity.predicted_peaks
        axes.plot(*peaks, "o", color=ERROR, markersize=4, fillstyle="none", label="run's peak")
        axes.legend(fontsize=8, loc="upper left")
    axes.set_xlabel(with_unit("true", field.unit), **AS_TEXT)
    axes.set_ylabel(with_unit("predicted", field.unit), **AS_TEXT)
    if name in findings.logarithmic and 0 < 10 * ends[0] < ends[1]:
        axes.set(xscale="log", yscale="log")
    else:
        axes.locator_params(nbins=4)
        axes.ticklabel_format(useOffset=False, scilimits=(-3, 5))
    title(axes, name)


def draw_influences(axes: Axes, findings: Findings, name: str) -> None:
    influences = findings.outputs[name].influences
    shares = sorted(influences.items(), key=lambda pair: pair[1])[-_BARS:]
    bars = axes.barh(range(len(shares)), [100 * share for _, share in shares], color=PREDICTION)
    axes.set_yticks(range(len(shares)), [label[:24] for label, _ in shares], **AS_TEXT)
    axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=8)
    axes.set(xlabel="share of the variance, %", xlim=(0, 112))
    some = f"the {_BARS} largest of {len(influences)}" if len(influences) > _BARS else ""
    title(axes, f"the peak of {name}" if findings.schema.outputs[name].shape else name, some)


def _positive(values: Any) -> Any:
    """Put NaN in place of what a logarithmic axis cannot show."""
    values = np.array(values, dtype=float)
    return np.where((values > 0) & (values < 1e30), values, np.nan)


def _finish_logarithmic(axes: Axes, name: str) -> None:
    if any(np.isfinite(line.get_ydata()).any() for line in axes.lines):
        axes.set_yscale("log")
        axes.yaxis.set_minor_formatter(LogFormatterSciNotation(minor_thresholds=(1.2, 0.4)))
    axes.grid(alpha=0.25)
    axes.legend(fontsize=8)
    title(axes, name)
