"""Read the fields that a trained model expects."""

from dataclasses import replace
from typing import Any

import numpy as np

from oplearn.base.errors import warn
from oplearn.data.dataset import Dataset, from_fields, set_provenance
from oplearn.data.field import Field
from oplearn.data.grid import Axis, frame_axis, grid_of
from oplearn.data.points import POINTS
from oplearn.data.schema import Schema
from oplearn.io.assemble import (
    Samples,
    about,
    choose_rows,
    describe,
    geometry_by_label,
    labels_text,
    locator,
    values_of,
    warn_of,
    without_dropped,
)
from oplearn.io.frames import split_frames, stated_time_step
from oplearn.io.points import admit_points, load_points, looks_like_points
from oplearn.io.reading import Labelled
from oplearn.io.runs.gather import gather
from oplearn.io.runs.sources import Source
from oplearn.io.stride import check_stride, strided_field
from oplearn.io.task import choose_task


def load_for(
    source: Source,
    schema: Schema,
    *,
    outputs: bool,
    points: str | None = None,
    stride: int = 1,
    samples: Samples = None,
) -> Dataset:
    """Where the files are silent, the schema speaks."""
    check_stride(stride)
    expected = schema.fields if outputs else schema.given
    inputs, wanted = list(schema.inputs), [name for name in expected if name in schema.outputs]
    axes = {name: without_dropped(field) for name, field in expected.items()}
    points = points or POINTS * schema.scattered
    reading = gather(source, axes=axes, wanted=expected, only=True, for_model=True, points=points)
    if points or reading.points:
        if points not in reading.fields:
            points = reading.points or looks_like_points(reading) or points
        lists = {k: "n c" for k, field in expected.items() if not field.axes and field.size > 1}
        dimensions = schema.inputs[POINTS].components if schema.scattered else None
        options: dict[str, Any] = {"axes": lists, "units": {}, "dimensions": dimensions}
        return load_points(
            admit_points(reading, points), inputs, wanted, samples=samples, **options
        )

    reading = reading if schema.history else split_frames(reading)
    choose_task(reading, inputs, wanted)
    rows = choose_rows(samples, reading.fields[next(iter(expected))].count, reading.place)
    for name in wanted if schema.history else ():
        origin, entry = reading.origins[name], reading.fields[name]
        if origin.counts is None and entry.count == 1 and entry.labels is None:
            warn(
                f"{name!r} in {reading.place} has one axis fewer than '{axes[name]}', and is taken "
                "for one trajectory. If it holds first frames, give it a time axis of length one."
            )
    values, fields = {}, {}
    for name, known in expected.items():
        entry = reading.fields[name]
        with about(reading):
            whole, fields[name] = _as_expected(name, entry, known, stride)
        values[name] = values_of(entry, rows, whole, stride)
    return set_provenance(from_fields(values, fields, inputs), locate=locator(reading, rows))


def _as_expected(name: str, entry: Labelled, known: Field, stride: int) -> tuple[Field, Field]:
    """The field as its file holds it, and after the stride."""
    if entry.labels is None:
        labels = known.on_array(name, entry.values.shape).labels
    else:
        labels = labels_text(entry.labels)
    time = None
    if known.frames:
        step = stated_time_step(name, entry, labels)
        time = known.axes[-1] if step is None else frame_axis(step)
    whole = describe(name, entry, labels, time)
    geometry = geometry_by_label(name, entry, labels, time)
    trained = {axis.name: (axis, n) for axis, n in zip(known.axes, known.shape, strict=True)}
    silent = {label for label in trained if not isinstance(geometry.get(label, ""), Axis)}
    axes = [trained[axis.name][0] if axis.name in silent else axis for axis in whole.axes]
    whole = replace(whole, domain=grid_of(axes), unit=whole.unit or known.unit)
    warn_of(name, entry, geometry)

    field, axes = strided_field(name, whole, stride), []
    for axis, count in zip(field.axes, field.shape, strict=True):
        model, model_count = trained.get(axis.name, (axis, count))
        # The model's own grid has had its stride already, and it may know the boundary.
        same_grid = axis.name in silent and count == model_count
        offset = np.abs(axis.coordinates(count) - model.coordinates(count)).max()
        same_nodes = axis.boundary == "free" and offset < 1e-5 * axis.extent
        axes.append(model if same_grid or same_nodes else axis)
    return whole, replace(field, domain=grid_of(axes))
