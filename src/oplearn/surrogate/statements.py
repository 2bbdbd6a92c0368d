"""Compares what data state with what a model was trained on. A difference is refused."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, listing, warn
from oplearn.data.axis import NODES, Axis, axis_through, cells
from oplearn.data.compare import is_reordered, same_interval, same_nodes, same_number
from oplearn.data.dataset import Dataset, locate, provenance_of, times_of
from oplearn.data.field import Field
from oplearn.data.schema import Schema
from oplearn.data.space import Frames, Lattice
from oplearn.data.times import Times, same_times
from oplearn.data.units import same_unit
from oplearn.data.values import as_values

_ASPECT_TOLERANCE = 1.1
_STEP_NAMES = ("dt", "time_step", "timestep", "delta_t", "deltat")  # of a scalar beside the fields


def like_known(
    name: str,
    field: Field,
    stated: Field | None,
    known: Field,
    schema: Schema,
    times: Times,
    count: int,
) -> Field:
    """Return `field` as the model describes it, on its own nodes.

    `stated` is what a data set says of it.

    Time may pass between an axis and frames, and its coordinates then pass through `times`.
    """
    if stated:
        _compare_units(name, stated, known)
        _compare_components(name, stated, known)
    if stated and stated is not field and stated.packed_labels == field.packed_labels:
        field = replace(
            field.with_axes(stated.domain.axes),
            frames=field.frames and _stated_frames(field, stated),
        )
    if (field.packed_labels, field.components) != (known.packed_labels, known.components):
        raise OplearnError(
            f"Field {name!r} has the axes '{field.labels}' ({field.describe()}), but in training "
            f"it had '{known.labels}' ({known.describe()}). Every field has a leading sample axis."
        )
    field = _with_time_as(name, field, known, times, count)
    _compare_shapes(name, field, known)
    field = _on_known_axes(name, field, known, schema)
    unit = known.unit or (stated.unit if stated else "")
    return replace(field, kind=known.kind, unit=unit, component_names=known.component_names)


def _compare_components(name: str, stated: Field, known: Field) -> None:
    if is_reordered(stated.component_names, known.component_names):
        raise OplearnError(
            f"Field {name!r} has the components {listing(stated.component_names)}, and had "
            f"{listing(known.component_names)} in training. Put them in that order."
        )


def output_directions(data: Dataset, schema: Schema) -> dict[str, tuple[str, ...]]:
    """Return the descending axes of each output that `data` holds on stated coordinates.

    A prediction needs no outputs, but it is taken to be in their unit and on their domain, so a
    difference in those is refused too.
    """
    directions = {}
    for name in (name for name in schema.outputs if name in data.fields):
        field, known = data.fields[name], schema.outputs[name]
        _compare_units(name, field, known)
        stated = not all(axis.assumed for axis in field.axes)
        if stated and field.space.labels == known.space.labels:
            directions[name] = _on_known_axes(name, field, known, schema).flipped
    return directions


def _compare_units(name: str, stated: Field, known: Field) -> None:
    if not same_unit(stated.unit, known.unit):
        raise OplearnError(
            f"Field {name!r} is in {stated.unit}, but the model was trained on {known.unit}. "
            f"Convert it. If those are the same unit, restate it: units={{{name!r}: "
            f"{known.unit!r}}} (--units)."
        )


def _on_known_axes(name: str, field: Field, known: Field, schema: Schema) -> Field:
    pairs = zip(field.domain.axes, field.shape, known.domain.axes, known.shape, strict=False)
    as_stored = schema.geometry.ignores_coordinates
    return field.with_axes(_axis(name, *pair, as_stored) for pair in pairs)


def _stated_frames(field: Field, stated: Field) -> Frames | None:
    assert field.frames is not None
    step = field.frames.step or (stated.frames.step if stated.frames else None)
    return replace(field.frames, step=step)


def _with_time_as(name: str, field: Field, known: Field, times: Times, count: int) -> Field:
    if known.frames and field.frames:
        return replace(field, frames=replace(field.frames, stepped=known.frames.stepped))
    if known.frames:
        *axes, time = field.domain.axes
        if not time.assumed:
            times.setdefault(name, [time.coordinates(field.shape[-1])] * count)
        frames = Frames(field.shape[-1], known.frames.stepped)
        return replace(
            field, space=Lattice((), field.shape[:-1]), frames=frames, flipped=()
        ).with_axes(axes)
    if not field.frames:
        return field
    first, *others = times.pop(name, [None])
    if not all(same_times(first, run) for run in others):  # type: ignore[arg-type]
        raise OplearnError(
            f"The times of {name!r} differ by run. In training all runs had the same."
        )
    time = Axis.unstated("t") if first is None else axis_through("t", first)
    lattice = replace(field, space=Lattice((), field.shape), frames=None)
    return lattice.with_axes([*field.domain.axes, time])


def _axis(name: str, axis: Axis, count: int, known: Axis, trained: int, as_stored: bool) -> Axis:
    """Return the model's axis in the data's direction, or the data's if its nodes differ."""
    if as_stored:
        axis = Axis.unstated(axis.name) if axis.places else replace(axis, descending=False)
    silent = (
        axis == known or axis == Axis.unstated(axis.name) or (axis.trimmed and count == trained)
    )
    if axis.assumed and silent:
        if count != trained and (known.places or known.trimmed):
            why = "are uneven" if known.places else "were cut short of the domain's end by a stride"
            raise OplearnError(
                f"Field {name!r} has {count} nodes along {axis.name}. The {trained} of training "
                f"{why}, so it is not known where these lie. Give their coordinates, or use the "
                "nodes and the stride of training."
            )
        return known
    if axis.assumed and not axis.trimmed:
        axis = replace(axis, origin=known.origin, extent=known.extent)
    boundaries = {axis.boundary, known.boundary} - {"free"}
    if len(boundaries) < 2 and len(axis.places) in (0, count):
        if (count == trained or not known.places) and same_nodes(axis, known, count):
            return replace(known, descending=axis.descending)
        if _same_domain(axis, count, known, trained):
            return replace(axis, boundary=known.boundary)

    def told(one: Axis) -> str:
        ends = f"from {one.origin:.10g} to {one.origin + one.extent:.10g}"
        return f"{ends} ({'uneven' if one.places else one.nodes}, {one.boundary})"

    raise OplearnError(
        f"Field {name!r} runs along {axis.name} {told(axis)}, but the model knows only the domain "
        f"{told(known)}. If it is the same domain, restate it with domain= (--extent, --origin, "
        "--nodes)."
    )


def _same_domain(axis: Axis, count: int, known: Axis, trained: int) -> bool:
    """Tell whether other nodes, such as the centres of finer cells, divide the same interval."""
    ours, theirs = (np.sort(a.coordinates(n)) for a, n in ((axis, count), (known, trained)))
    if axis.places or known.places:
        cell = np.maximum(*(np.diff(nodes)[[0, -1]] for nodes in (ours, theirs)))
        return bool((np.abs(ours[[0, -1]] - theirs[[0, -1]]) <= 0.75 * cell).all())
    pairs = ([axis_through("x", one, nodes=nodes) for one in (ours, theirs)] for nodes in NODES)
    return count != trained and any(same_interval(*pair) for pair in pairs)


def _compare_shapes(name: str, field: Field, known: Field) -> None:
    ours, theirs = field.space.shape, known.space.shape
    if ours != theirs and known.may_be_numbers:
        raise OplearnError(
            f"Field {name!r} had {known.size} values a sample in training, and now {field.size}."
        )
    if ours == theirs or len(known.axes) < 2 or not (known.space.even and field.space.even):
        return

    def stretched(shape: tuple[int, ...]) -> bool:
        intervals = [
            [cells(n, a.nodes) for n, a in zip(s, known.axes, strict=True)] for s in (shape, theirs)
        ]
        # Refining doubles either the nodes or the intervals, and one of the two may keep the ratio.
        factors = np.divide([shape, intervals[0]], [theirs, intervals[1]])
        return bool((factors.max(1) / factors.min(1)).min() > _ASPECT_TOLERANCE)

    shapes = f"Field {name!r} is {field.describe()}, but in training it was {known.describe()}"
    if sorted(ours) == sorted(theirs) or (
        stretched(ours) and not all(map(stretched, permutations(ours)))
    ):
        raise OplearnError(
            f"{shapes}: its counts are exchanged, as in a transposed grid. Transpose it, or "
            "restate its axes, as in axes='n y x' (--axes)."
        )
    if stretched(ours) and any(axis.assumed for axis in field.axes):
        warn(f"{shapes}: the aspect ratio has changed. It is taken to span the same domain.")


def check_coordinate_units(data: Dataset, schema: Schema, *, times: bool) -> None:
    """Refuse files whose coordinates, or `times`, are in another unit than those of training."""
    stated = provenance_of(data)
    if not same_unit(stated.length_unit, schema.length_unit):
        raise OplearnError(
            f"The model's coordinates are in {schema.length_unit!r}, and these are in "
            f"{stated.length_unit!r}. Save them in {schema.length_unit!r}."
        )
    timed = any(one.frames or "t" in one.space.labels for one in schema.fields.values())
    if times and timed and not same_unit(unit := stated.time_unit, trained := schema.time_unit):
        raise OplearnError(
            f"The model's times are in {trained!r}, and these are in {unit!r}. Save them in "
            f"{trained!r}, or restate them in that unit with times= or time_step= (--time-step)."
        )


def check_constants(data: Dataset, schema: Schema, others: Mapping[str, Any]) -> None:
    """Refuse other values of the parameters that never varied in training, and were left out."""
    fixed = dict(schema.constants)
    if schema.history and schema.frames:
        first = data.fields[next(iter(schema.outputs))].frames
        stated = bool(first and first.step) or next(iter(schema.outputs)) in times_of(data)
        for name in (name for name in others if name.lower() in _STEP_NAMES):
            if stated:
                fixed.pop(name, None)
            elif schema.frames.step:
                fixed.setdefault(name, schema.frames.step)
    for name in fixed.keys() & others.keys():
        values = np.asarray(as_values(name, others[name]), float).ravel()
        for row in (row for row, value in enumerate(values) if not same_number(value, fixed[name])):
            step = name.lower() in _STEP_NAMES and schema.history
            restate = f"--constants {name}={fixed[name]:.7g}, or constants= of load"
            raise OplearnError(
                f"{name} was always {fixed[name]:.7g} in training, but it is {values[row]:.7g} in "
                f"{locate(data, next(iter(data.fields)), min(row, len(data) - 1))}, and the model "
                f"cannot react to that. If it does not matter, restate "
                f"{'the time step: --time-step, or time_step=' if step else f'it: {restate}'}."
            )
