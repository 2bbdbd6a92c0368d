"""Figures over many samples, with a panel for each output."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterSciNotation, MaxNLocator

from oplearn.report.drawing import (
    AS_TEXT,
    ERROR,
    MAX_ROWS,
    PAGE_WIDTH,
    PREDICTION,
    TRUTH,
    panels,
    title,
)
from oplearn.report.findings import Findings

_COLUMNS, _BARS = 4, 10


def learning_figure(findings: Findings) -> Figure:
    history = findings.record["training"]["history"]
    steps = [entry["step"] for entry in history]
    figure, named = _panel_each(findings.schema.outputs)
    for name, axes in named:
        for part, colour in {"training": TRUTH, "validation": PREDICTION}.items():
            if part in history[0]:
                errors = _positive([entry[part][name] for entry in history])
                axes.plot(steps, errors, ".-", color=colour, label=part)
        linear = _positive(findings.record["baselines"].get("linear", {}).get(name))
        axes.plot([0, steps[-1]], [linear] * 2, "--", color=ERROR, label="linear regression")
        axes.set(xlabel="training step", ylabel="relative L2 error")
        _finish_logarithmic(axes)
    return figure


def steps_figure(findings: Findings) -> Figure:
    rollout = findings.record["rollout"]
    figure, named = _panel_each(findings.schema.outputs)
    for name, axes in named:
        model, still = (_positive(rollout[key][name]) for key in ("by_step", "persistence_by_step"))
        steps = np.arange(1, len(model) + 1)
        axes.plot(steps, model, ".-", color=PREDICTION, label="model")
        axes.plot(steps, still, ".--", color=ERROR, label="persistence")
        axes.set(xlabel="steps from the given frames", ylabel="relative L2 error")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _finish_logarithmic(axes)
    return figure


def spread_figure(findings: Findings) -> Figure:
    figure, named = _panel_each(findings.schema.outputs)
    for name, axes in named:
        errors = findings.errors[name][np.isfinite(findings.errors[name])]
        if len(errors):
            bins = np.linspace(0, errors.max() or 1, min(30, 6 + len(errors) // 5)).tolist()
            axes.hist(errors, bins, color=PREDICTION)
            axes.axvline(errors.mean(), color=ERROR, label=f"mean {errors.mean():.3g}")
            axes.legend(fontsize=8)
        axes.set(xlabel="relative L2 error", ylabel="samples")
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def spectrum_figure(findings: Findings) -> Figure:
    figure, named = _panel_each(findings.spectra)
    for name, axes in named:
        spectrum = findings.spectra[name]
        # Below the rounding of float32 there is nothing to see.
        floor = 1e-9 * spectrum.truth.max()
        axes.plot(_positive(spectrum.truth.clip(floor)), color=TRUTH, label="truth")
        axes.plot(_positive(spectrum.error.clip(floor)), color=ERROR, label="error")
        axes.set(xlabel="waves across the domain", ylabel="share of the truth's norm")
        _finish_logarithmic(axes)
    return figure


def parity_figure(findings: Findings) -> Figure:
    """Predicted against true."""
    figure, named = _panel_each(findings.parities, square=True)
    for name, axes in named:
        parity, field = findings.parities[name], findings.schema.outputs[name]
        axes.plot(parity.ends, parity.ends, color=TRUTH, linewidth=0.8)
        many: dict[str, Any] = (
            {"markersize": 2, "alpha": 0.4, "label": "values"} if field.shape else {}
        )
        axes.plot(parity.truth, parity.prediction, ".", color=PREDICTION, **many)
        if field.shape:
            peaks = parity.true_peaks, parity.predicted_peaks
            axes.plot(*peaks, "o", color=ERROR, markersize=4, fillstyle="none", label="run's peak")
            axes.legend(fontsize=8, loc="upper left")
        unit = f" ({field.unit})" if field.unit else ""
        axes.set_xlabel(f"true{unit}", **AS_TEXT)
        axes.set_ylabel(f"predicted{unit}", **AS_TEXT)
        axes.set_box_aspect(1)
        if name in findings.logarithmic and parity.ends[0] > 0:
            axes.set(xscale="log", yscale="log")
        else:
            axes.locator_params(nbins=5)
            axes.ticklabel_format(useOffset=False, scilimits=(-3, 5))
    return figure


def influence_figure(findings: Findings) -> Figure:
    figure, named = _panel_each(findings.influences)
    for name, axes in named:
        shares = sorted(findings.influences[name].items(), key=lambda pair: pair[1])[-_BARS:]
        bars = axes.barh(range(len(shares)), [100 * share for _, share in shares], color=PREDICTION)
        axes.set_yticks(range(len(shares)), [label[:24] for label, _ in shares], **AS_TEXT)
        axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=8)
        axes.set(xlabel="share of the change, %", xlim=(0, 112))
    return figure


def _panel_each(
    names: Iterable[str], square: bool = False
) -> tuple[Figure, Iterator[tuple[str, Axes]]]:
    shown = list(names)[:MAX_ROWS]
    columns = min(len(shown), _COLUMNS)
    width = min(4.2 if square else 5.5, PAGE_WIDTH / columns)
    figure, grid = panels(
        -(-len(shown) // columns), columns, (width, 0.92 * width if square else 2.6)
    )
    for axes in grid.flat[len(shown) :]:
        axes.set_visible(False)
    for name, axes in zip(shown, grid.flat, strict=False):
        title(axes, name)
    return figure, zip(shown, grid.flat, strict=False)


def _positive(values: Any) -> Any:
    """NaN in place of what a logarithmic axis cannot show."""
    values = np.array(values, dtype=float)
    return np.where((values > 0) & (values < 1e30), values, np.nan)


def _finish_logarithmic(axes: Axes) -> None:
    if any(np.isfinite(line.get_ydata()).any() for line in axes.lines):
        axes.set_yscale("log")
        axes.yaxis.set_minor_formatter(LogFormatterSciNotation(minor_thresholds=(1.2, 0.4)))
    axes.grid(alpha=0.25)
    axes.legend(fontsize=8)
