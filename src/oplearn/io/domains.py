"""The grids that files state, and the changes that a user makes to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Axis, axis_through
from oplearn.data.dataset import Dataset, from_fields
from oplearn.data.describe import Domain
from oplearn.data.grid import AXIS_NAMES, grid_of
from oplearn.data.schema import Schema
from oplearn.io.dimensions import is_latitude
from oplearn.io.reading import Geometry, Labelled, Reading
from oplearn.io.request import Request

Layouts = dict[str, tuple[str, ...]]


def stated_domain(
    reading: Reading,
    layouts: Layouts,
    rows: range,
    request: Request,
    schema: Schema | None,
    *,
    framed: bool,
) -> Domain:
    """Return the user's domain, or else that of the files, or else the model's.

    With `framed`, time counts frames and is no axis of the domain.
    """
    if request.domain is not None and not isinstance(request.domain, Mapping):
        return request.domain
    given, grids, by_run = dict(request.domain or {}), {}, {}
    restated = "extent" in request.changes
    for name in (name for name in layouts if name not in given):
        entry, field_axes = reading.fields[name], []
        for label, stated in stated_axes(entry, layouts[name], framed=framed).items():
            if isinstance(stated, str) and not restated:
                raise OplearnError(f"Field {name!r}: {stated}. Or state the domain= (--extent).")
            if isinstance(stated, tuple) and not restated:
                count = entry.values.shape[1 + layouts[name].index(label)]
                by_run[label] = np.array([stated[row].coordinates(count) for row in rows])
            field_axes.append(stated if isinstance(stated, Axis) else _silent(name, label, schema))
        grids[name] = grid_of(field_axes)
    curved = not restated and bool(reading.curvilinear or by_run)
    if not curved or not (widest := _widest(layouts)):
        return grids | given
    order = [label for label in layouts[widest] if label in "xyz"]
    lengths = dict(zip(layouts[widest], reading.fields[widest].values.shape[1:], strict=True))
    shape, axes = (
        [lengths[label] for label in order],
        {a.name: a for g in grids.values() for a in g.axes},
    )
    lines = {k: (v, [k]) for k, v in by_run.items()}
    lines |= {
        k: _coordinates(reading.fields[name], rows, order)
        for k, name in reading.curvilinear.items()
    }
    for label in set(order) - lines.keys():
        lines[label] = axes[label].coordinates(lengths[label])[None], [label]
    coordinates = {label: _broadcast(*line, order, shape) for label, line in lines.items()}
    attributes = reading.dimensions.attributes if reading.dimensions else {}
    north = reading.curvilinear.get("y", "")
    on_sphere = "x" in reading.curvilinear and is_latitude(north, attributes.get(north, {}))
    on_sphere |= any(axis.latitude and axis.assumed for axis in axes.values())  # as saved
    plain = (
        a
        if a.name == "t"
        else replace(
            Axis.unstated(a.name), boundary=a.boundary, latitude=on_sphere and a.name == "y"
        )
        for a in axes.values()
    )
    return grid_of(sorted(plain, key=lambda axis: AXIS_NAMES.index(axis.name)), coordinates)


def stated_axes(entry: Labelled, layout: tuple[str, ...], *, framed: bool) -> dict[str, Geometry]:
    """Return what the file says of each axis of the field's grid, in the order x, y, z, t."""
    stated = dict(zip(layout, entry.geometry_by_axis(), strict=True))

    def along(label: str) -> Geometry:
        axis = stated[label]
        if not isinstance(axis, Axis):
            return axis
        # Seconds are not metres: an axis is time only where a label says so.
        return replace(axis, name=label) if (axis.name == "t") == (label == "t") else None

    return {k: along(k) for k in AXIS_NAMES if k in stated and not (framed and k == "t")}


def with_changes(data: Dataset, changes: Mapping[str, Sequence[Any]]) -> Dataset:
    """Return the data set with the user's changes made to the axes of its grids.

    `changes` lists, for some arguments of `Grid`, one value for all axes or one for each.
    """
    if not changes:
        return data
    present = {axis.name for field in data.fields.values() for axis in field.axes}
    by_axis: dict[str, dict[str, Any]] = {name: {} for name in AXIS_NAMES if name in present}
    for key, values in changes.items():
        names = list(by_axis)
        # One value, or one for each axis of space, leaves time as the files state it.
        if "t" in names[1:] and len(values) < len(names) and (len(values) > 1 or key != "extent"):
            names.remove("t")
        if len(values) not in (1, len(names)):
            raise OplearnError(
                f"--{key} has {len(values)} values, but the fields have {len(by_axis)} axes "
                f"({' '.join(by_axis)})."
            )
        for index, name in enumerate(names):
            by_axis[name][key] = values[index % len(values)]
    fields = {
        name: f.with_axes(
            _changed(a, n, by_axis[a.name]) for a, n in zip(f.domain.axes, f.shape, strict=False)
        )
        for name, f in data.fields.items()
    }
    return from_fields(data.inputs | data.outputs, fields, data.inputs, data)


def _changed(axis: Axis, count: int, change: dict[str, Any]) -> Axis:
    wraps_now = change.get("boundary") == "periodic" and not axis.periodic
    nodes = change.get("nodes", "left" if wraps_now and axis.nodes == "endpoints" else axis.nodes)
    moved = replace(axis, nodes=nodes)
    change = change | {"declared": axis.declared or "boundary" in change}
    change["latitude"] = axis.latitude and not change.keys() & {"extent", "origin"}
    if nodes != axis.nodes and not axis.assumed:
        # The file said where its nodes lie, so it is the ends of the domain that move.
        moved = axis_through(axis.name, axis.coordinates(count), axis.boundary, nodes)
    return replace(
        moved, **change, assumed=axis.assumed and not change.keys() & {"extent", "origin"}
    )


def _silent(name: str, label: str, schema: Schema | None) -> Axis:
    """Return an axis of which the file says nothing: the model's, or else a default one.

    A stride is about to be taken on the axis.
    """
    for axis in schema.fields[name].domain.axes if schema else ():
        if axis.name == label and not (axis.places or axis.trimmed):
            return replace(axis, assumed=True)
    return Axis.unstated(label)


def _widest(layouts: Layouts) -> str | None:
    counts = {name: len(set(layout) & set("xyz")) for name, layout in layouts.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def _coordinates(entry: Labelled, rows: range, order: list[str]) -> tuple[Any, list[str]]:
    """Return a coordinate as (samples or 1, *its axes), and the labels of those axes."""
    labels, values = list(entry.labels or order), entry.values.whole()
    values = values[list(rows)] if values.ndim > len(labels) and len(values) > 1 else values
    values = values.reshape(-1, *values.shape[-len(labels) :])
    return values[:1] if (values == values[:1]).all() else values, labels


def _broadcast(values: Any, labels: list[str], order: list[str], shape: list[int]) -> Any:
    """Return coordinates broadcast to all the grid's axes, in the given order.

    They keep an axis of samples only if they differ by run.
    """
    if not set(labels) <= set(order):
        raise OplearnError(
            f"The grid's coordinates have the axes {' '.join(labels)}, unlike its fields."
        )
    values = values.transpose(0, *(1 + labels.index(label) for label in order if label in labels))
    values = values[:, *(slice(None) if label in labels else None for label in order)]
    whole = np.broadcast_to(values, (len(values), *shape))
    return whole if len(whole) > 1 else whole[0]
