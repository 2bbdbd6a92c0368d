"""One sample as a picture: input, truth, prediction and error."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from oplearn.data.batch import Batch
from oplearn.data.field import VECTOR, Field
from oplearn.report import fields
from oplearn.report.drawing import MAX_ROWS, PAGE_WIDTH, heading, panels
from oplearn.report.fields import Style, draw, panel_height, scale_of
from oplearn.report.findings import Array, Example, Findings
from oplearn.report.plots import parity_figure

Component = tuple[str, int]
LENGTH = -1  # in place of a component


def prediction_figure(findings: Findings, rank: str) -> Figure:
    """A row for each output component. A rollout shows its last given frame and its last step.

    A vector is one row, with its length and its arrows. What is zero everywhere has none.
    """
    example, schema = findings.examples[rank], findings.schema
    shown = {name: field for name, field in schema.given.items() if not field.is_geometry}
    inputs, outputs = drawn_parts(shown, example.given), drawn_parts(schema.outputs, example.truth)
    if not outputs:
        return parity_figure(findings)
    rows = list(zip_longest(sorted(inputs, key=lambda c: c[0] not in schema.outputs), outputs))
    width = PAGE_WIDTH / (columns := 3 + bool(inputs))
    height = max(panel_height(example, name, width) for name, _ in outputs)
    figure, grid = panels(len(rows[:MAX_ROWS]), columns, (width, height))

    for axes, (given, wanted) in zip(grid, rows, strict=False):
        if given:
            name, field = given[0], shown[given[0]]
            values = _picked(given, _last(field, example.given[name][0]))
            scale = scale_of(values, name in findings.logarithmic)
            draw(
                axes[0], f"input {label(given, field)}", example, name, values, scale, fields.INPUT
            )
        if wanted:
            name, field = wanted[0], schema.outputs[wanted[0]]
            sides = [_last(field, side[name][0]) for side in (example.truth, example.prediction)]
            drawn = compared(findings, wanted, *sides)
            for one, panel in zip(axes[-3:], drawn, strict=True):
                draw(one, panel[0], example, name, *panel[1:])
            for one, vectors in zip(axes[-3:], sides if wanted[1] == LENGTH else (), strict=False):
                fields.arrows(one, example.given.positions(name)[0], vectors)
        for unused in axes:
            unused.set_visible(unused.has_data())
    heading(figure, _caption(findings, example, rank))
    return figure


def drawn_parts(described: Mapping[str, Field], batch: Batch) -> list[Component]:
    """The components that are not zero everywhere, and the length of each vector."""
    parts = [(k, c) for k, c in components(described) if np.nan_to_num(batch[k][..., c]).any()]
    parts = parts or components(described)[:1]
    return list(dict.fromkeys((k, LENGTH if described[k].kind == VECTOR else c) for k, c in parts))


def _picked(component: Component, values: Array) -> Array:
    index = component[1]
    return np.linalg.norm(values, axis=-1) if index == LENGTH else values[..., index]


def compared(
    findings: Findings, component: Component, truth: Array, prediction: Array
) -> list[tuple[str, Array, Any, Style]]:
    """The title, values, scale and style of three panels. The first two share their scale."""
    field = findings.schema.outputs[component[0]]
    text, unit = label(component, field), f" ({field.unit})" if field.unit else ""
    truth, prediction, error = (
        _picked(component, v) for v in (truth, prediction, prediction - truth)
    )
    shared = scale_of(np.stack([truth, prediction]), component[0] in findings.logarithmic)
    return [
        (f"true {text}", truth, shared, fields.TRUE),
        (f"predicted {text}", prediction, shared, fields.PREDICTED),
        (f"length of the error{unit}", error, scale_of(np.stack([error, 0 * error])), fields.SIZE)
        if component[1] == LENGTH
        else (f"error{unit}", error, scale_of(np.stack([error, -error])), fields.DIFFERENCE),
    ]


def components(described: Mapping[str, Field]) -> list[Component]:
    return [
        (k, c) for k, field in described.items() if field.shape for c in range(field.components)
    ]


def label(component: Component, field: Field) -> str:
    name = component[0] if field.components == 1 else "{}[{}]".format(*component)
    name = f"|{component[0]}|" if component[1] == LENGTH else name
    return f"{name} ({field.unit})" if field.unit else name


def _last(field: Field, values: Array) -> Array:
    return values[..., -1, :] if field.frames and field.space.shape else values


def _caption(findings: Findings, example: Example, rank: str) -> str:
    def numbers(values: Array) -> str:
        return " ".join(f"{value:.4g}" for value in values.ravel())

    schema, known = findings.schema, {**example.given, **example.truth}
    errors = ", ".join(f"{name} {error:.3g}" for name, error in example.errors.items())
    steps = next(iter(example.truth.values())).shape[-2] if schema.history else 0
    after = f", after {steps} steps" if steps else ", at its last time" if schema.frames else ""
    over = " over all steps" if steps else " over all times" if schema.frames else ""
    part = findings.record["scored_on"]
    parts = [f"The {rank} {part} run{after}. Relative L2 error{over}: {errors}"]
    for name, field in schema.fields.items():
        if not field.shape:
            parts.append(f"{name} = {numbers(known[name])} {field.unit}".strip())
            if name in example.errors:
                parts[-1] += f" (predicted {numbers(example.prediction[name])})"
    return "; ".join(parts)
