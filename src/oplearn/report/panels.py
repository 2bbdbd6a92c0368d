"""One run as pictures: input, truth, prediction and error, each where it matters most."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

import numpy as np
from matplotlib.figure import Figure

from oplearn.base.display import amount
from oplearn.data.axis import Numbers
from oplearn.data.field import VECTOR
from oplearn.report import fields
from oplearn.report.drawing import (
    AS_TEXT,
    ERROR,
    PANEL_WIDTH,
    PREDICTION,
    TRUTH,
    heading,
    panels,
    single,
    title,
)
from oplearn.report.fields import Panel
from oplearn.report.findings import Example, Findings
from oplearn.report.plots import draw_parity
from oplearn.report.scene import Spot
from oplearn.report.shown import Shown, scale_of, shown_in, with_unit

MOST_ROWS = 8  # of one picture, and of the components of one output
_PICTURE_WIDTH = 12.0  # inches


def shown_outputs(example: Example) -> list[Shown]:
    """List what is drawn of the predicted outputs that are no scalars."""
    truth = example.truth
    names = [name for name in example.errors if name in example.scenes]
    return [one for name in names for one in shown_in(name, truth.fields[name], truth[name])]


def compared(findings: Findings, example: Example, shown: Shown) -> list[Panel]:
    """Return the truth and the prediction through the hot spot, and the error at its largest."""
    name, unit, scene = shown.name, shown.field.unit, example.scenes[shown.name]
    sides = [side[name][0] for side in (example.truth, example.prediction)]
    truth, prediction = (scene.framed(shown.of(side)) for side in sides)
    shared = scale_of(np.stack([truth, prediction]), name in findings.logarithmic)
    true = Panel(
        f"true {shown.label}", scene, truth, shared, fields.TRUE, scene.hot_spot(truth), True
    )
    predicted = replace(true, text=f"predicted {shown.label}", values=prediction)
    predicted = replace(predicted, style=fields.PREDICTED)
    text, error, style = "error", prediction - truth, fields.DIFFERENCE
    scale = scale_of(np.stack([error, -error]))
    if shown.component is None and shown.field.kind == VECTOR:
        true, predicted = (
            replace(panel, vectors=side.reshape(*truth.shape, -1))
            for panel, side in zip((true, predicted), sides, strict=True)
        )
        text, error = "length of the error", scene.framed(shown.of(sides[1] - sides[0]))
        scale, style = scale_of(np.stack([error, 0 * error])), fields.SIZE
    broken = np.isnan(prediction) & ~np.isnan(truth)
    spot = scene.largest(np.where(broken, np.inf, error))
    wrong = Panel(with_unit(text, unit), scene, error, scale, style, spot, True)
    return [true, predicted, wrong]


def input_panels(findings: Findings, example: Example) -> Iterator[Panel]:
    """Yield the input fields at their last frame, the states first."""
    for name in sorted(example.input_scenes, key=lambda name: name not in findings.outputs):
        scene, packed = example.input_scenes[name], example.given[name][0]
        for shown in shown_in(name, example.given.fields[name], packed):
            values = scene.framed(shown.of(packed))
            spot = Spot(scene.largest(values[..., -1]).node, values.shape[-1] - 1)
            scale = scale_of(values[..., -1], name in findings.logarithmic)
            yield Panel(f"input {shown.label}", scene, values, scale, fields.INPUT, spot)


def rings_in_words(shown: Shown, true: Panel, predicted: Panel, error: Panel) -> str:
    """Say what the rings in these three panels mark."""

    def value(panel: Panel, spot: Spot, digits: int = 4) -> str:
        return amount(panel.values[*spot.node, spot.frame], shown.field.unit, digits)

    def compare(what: str, spot: Spot) -> str:
        return (
            f"The {what} of {shown.title} is {value(true, spot)}, at {true.scene.in_words(spot)}. "
            f"The model gives {value(predicted, spot)} there."
        )

    peak = true.scene.largest(true.values)
    sentences = [] if peak == true.spot else [compare("lowest value", true.spot)]
    largest = f"{value(error, error.spot, 2)}, at {true.scene.in_words(error.spot)}"
    verb = "has the length" if error.style is fields.SIZE else "is"
    return " ".join([*sentences, compare("peak", peak), f"Its largest error {verb} {largest}."])


def panel_figure(panel: Panel) -> Figure:
    figure, axes = single(panel.height(PANEL_WIDTH))
    panel.draw(axes)
    return figure


def history_figures(shown: Shown, true: Panel, predicted: Panel, error: Panel) -> list[Figure]:
    """Return the history at the hot spot, and the error against time, if there is time."""
    times, node = true.scene.times, true.spot.node
    if len(times) < 2:
        return []
    (history, at_peak), (errors, in_time) = single(), single()
    at_peak.plot(times, true.values[node], color=TRUTH, label="true")
    at_peak.plot(times, predicted.values[node], "--", color=PREDICTION, label="predicted")
    title(at_peak, shown.label, "at the ring")
    sizes = np.ma.masked_invalid(np.abs(error.values).reshape(-1, len(times)))
    in_time.plot(times, sizes.max(0), color=ERROR, label="largest")
    in_time.plot(times, sizes.mean(0), "--", color=ERROR, label="mean over the nodes")
    in_time.set_ylim(bottom=0)
    title(in_time, with_unit("size of the error", shown.field.unit), "against time")
    for axes in (at_peak, in_time):
        axes.set_xlabel(true.scene.label("t"), **AS_TEXT)
        axes.ticklabel_format(useOffset=False, scilimits=(-3, 6))
        axes.legend(fontsize=8)
    return [history, errors]


def prediction_figure(findings: Findings) -> Figure:
    """Return the median run in one picture, or with scalar outputs alone, their parity plots."""
    example = findings.median
    if not (outputs := shown_outputs(example)):
        return _parity_figure(findings)
    inputs = list(input_panels(findings, example))
    rows = [compared(findings, example, shown) for shown in outputs[:MOST_ROWS]]
    width = _PICTURE_WIDTH / (3 + bool(inputs))
    height = max(row[0].height(width) for row in rows)
    count = min(MOST_ROWS, max(len(inputs), len(rows)))
    figure, grid = panels(count, 3 + bool(inputs), (width, height))
    for axes, (given, row) in zip(grid, zip_longest(inputs, rows), strict=False):
        if given:
            given.draw(axes[0])
        for one, panel in zip(axes[-3:], row or [], strict=False):
            panel.draw(one)
        for unused in axes:
            unused.set_visible(unused.has_data())
    errors = ", ".join(f"{name} {error:.3g}" for name, error in example.errors.items())
    some = f" (the first {MOST_ROWS} of {len(outputs)} rows)" * (len(outputs) > MOST_ROWS)
    heading(
        figure,
        f"The median {findings.record['scored_on']} run{some}. Rings mark the peak or the dip, "
        "and the largest error. "
        f"Relative L2 error: {errors}. {scalars_in_words(findings, example)}",
    )
    return figure


def scalars_in_words(findings: Findings, example: Example) -> str:
    """List a run's scalars, and beside each output what was predicted."""
    known, words = {**example.given, **example.truth}, []
    for name, field in findings.schema.fields.items():
        if field.categories:
            words.append(f"{name} = {field.categories[known[name].argmax()]}")
        elif not field.shape:
            words.append(f"{name} = {_numbers(known[name])} {field.unit}".strip())
            if name in example.errors:
                words[-1] += f" (predicted {_numbers(example.prediction[name])})"
    return "; ".join(words)


def _numbers(values: Numbers) -> str:
    return " ".join(f"{value:.4g}" for value in values.ravel())


def _parity_figure(findings: Findings) -> Figure:
    names = list(findings.outputs)[:MOST_ROWS]
    columns = min(len(names), 4)
    figure, grid = panels(-(-len(names) // columns), columns, (3.4, 3.1))
    for name, axes in zip_longest(names, grid.flat):
        if name is None:
            axes.set_visible(False)
        else:
            draw_parity(axes, findings, name)
    if len(findings.outputs) > len(names):
        heading(figure, f"The first {len(names)} of {len(findings.outputs)} outputs")
    return figure
