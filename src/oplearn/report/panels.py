"""One sample as a picture: input, truth, prediction and error."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from oplearn.data.field import Field
from oplearn.report import fields
from oplearn.report.drawing import MAX_ROWS, heading, panels
from oplearn.report.fields import Style, draw, scale_of
from oplearn.report.findings import Array, Example, Findings
from oplearn.report.plots import scalars_figure

Component = tuple[str, int]


def prediction_figure(findings: Findings, rank: str) -> Figure:
    """A row for each output component. A rollout shows its last given frame and its last step."""
    example, schema = findings.examples[rank], findings.schema
    shown = {name: field for name, field in schema.given.items() if not field.is_geometry}
    inputs, outputs = components(shown), components(schema.outputs)
    if not outputs:
        return scalars_figure(findings)
    rows = list(zip_longest(sorted(inputs, key=lambda c: c[0] not in schema.outputs), outputs))
    figure, grid = panels(len(rows[:MAX_ROWS]), 3 + bool(inputs))

    for axes, (given, wanted) in zip(grid, rows, strict=False):
        if given:
            field = shown[given[0]]
            values = _last(field, example.given[given[0]][0, ..., given[1]])
            scale = scale_of(values, given[0] in findings.logarithmic)
            draw(
                axes[0],
                f"input {label(given, field)}",
                example,
                given[0],
                values,
                scale,
                fields.INPUT,
            )
        if wanted:
            field = schema.outputs[wanted[0]]
            sides = (
                _last(field, s[wanted[0]][0, ..., wanted[1]])
                for s in (example.truth, example.prediction)
            )
            for one, panel in zip(axes[-3:], compared(findings, wanted, *sides), strict=True):
                draw(one, panel[0], example, wanted[0], *panel[1:])
        for unused in axes:
            unused.set_visible(unused.has_data())
    heading(figure, _caption(findings, example, rank))
    return figure


def compared(
    findings: Findings, component: Component, truth: Array, prediction: Array
) -> list[tuple[str, Array, Any, Style]]:
    """The title, values, scale and style of three panels. The first two share their scale."""
    text, error = label(component, findings.schema.outputs[component[0]]), prediction - truth
    shared = scale_of(np.stack([truth, prediction]), component[0] in findings.logarithmic)
    return [
        (f"true {text}", truth, shared, fields.TRUE),
        (f"predicted {text}", prediction, shared, fields.PREDICTED),
        ("error", error, scale_of(np.stack([error, -error])), fields.DIFFERENCE),
    ]


def components(described: Mapping[str, Field]) -> list[Component]:
    return [
        (k, c) for k, field in described.items() if field.shape for c in range(field.components)
    ]


def label(component: Component, field: Field) -> str:
    name = component[0] if field.components == 1 else "{}[{}]".format(*component)
    return f"{name} ({field.unit})" if field.unit else name


def _last(field: Field, values: Array) -> Array:
    return values[..., -1] if field.frames and field.space.shape else values


def _caption(findings: Findings, example: Example, rank: str) -> str:
    def numbers(values: Array) -> str:
        return " ".join(f"{value:.4g}" for value in values.ravel())

    schema, known = findings.schema, {**example.given, **example.truth}
    errors = ", ".join(f"{name} {error:.3g}" for name, error in example.errors.items())
    steps = next(iter(example.truth.values())).shape[-2] if schema.history else 0
    after = f", after {steps} steps" if steps else ", at its last time" if schema.frames else ""
    over = " over all steps" if steps else " over all times" if schema.frames else ""
    part = findings.record["scored_on"]
    parts = [f"The {rank} {part} sample{after}. Relative L2 error{over}: {errors}"]
    for name, field in schema.fields.items():
        if not field.shape:
            parts.append(f"{name} = {numbers(known[name])} {field.unit}".strip())
            if name in example.errors:
                parts[-1] += f" (predicted {numbers(example.prediction[name])})"
    return "; ".join(parts)
