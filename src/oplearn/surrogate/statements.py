"""Compares what data state with what a model was trained on. A difference is refused."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, warn
from oplearn.data.axis import NODES, Axis, axis_through, cells
from oplearn.data.compare import same_interval, same_nodes, same_number, same_unit
from oplearn.data.dataset import Dataset, from_fields, locate, set_times, times_of
from oplearn.data.field import Field
from oplearn.data.retiming import check_span
from oplearn.data.schema import Schema
from oplearn.data.space import Frames, Lattice
from oplearn.data.times import Times, frame_counts, same_times, with_times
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
    """`field` as the model describes it, on its own nodes. `stated` is what a data set says of it.

    Time may pass between an axis and frames, and its coordinates then pass through `times`.
    """
    if stated and not same_unit(stated.unit, known.unit):
        raise OplearnError(
            f"Field {name!r} is in {stated.unit}, but the model was trained on {known.unit}. "
            f"Convert it. If those are the same unit, restate it: units={{{name!r}: "
            f"{known.unit!r}}} (--units)."
        )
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
    pairs = zip(field.domain.axes, field.shape, known.domain.axes, known.shape, strict=False)
    field = field.with_axes(
        _axis(name, *pair, schema.geometry.ignores_coordinates) for pair in pairs
    )
    return replace(field, kind=known.kind, unit=known.unit or (stated.unit if stated else ""))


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
    if not all(same_times(first, own) for own in others):  # type: ignore[arg-type]
        raise OplearnError(
            f"The times of {name!r} differ by run. In training all runs had the same."
        )
    time = Axis.unstated("t") if first is None else axis_through("t", first)
    lattice = replace(field, space=Lattice((), field.shape), frames=None)
    return lattice.with_axes([*field.domain.axes, time])


def _axis(name: str, axis: Axis, count: int, known: Axis, trained: int, as_stored: bool) -> Axis:
    """The model's axis in the data's direction, or the data's own if its nodes lie otherwise."""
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
    """Whether other nodes, such as the centres of finer cells, divide the same interval."""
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


def check_constants(data: Dataset, schema: Schema, others: Mapping[str, Any]) -> None:
    """Refuse other values of the parameters that never varied in training, and were left out."""
    usual = dict(schema.constants)
    if schema.history and schema.frames:
        first = data.fields[next(iter(schema.outputs))].frames
        stated = bool(first and first.step) or next(iter(schema.outputs)) in times_of(data)
        for name in (name for name in others if name.lower() in _STEP_NAMES):
            if stated:
                usual.pop(name, None)
            elif schema.frames.step:
                usual.setdefault(name, schema.frames.step)
    for name in usual.keys() & others.keys():
        values = np.asarray(as_values(name, others[name]), float).ravel()
        for row in (row for row, value in enumerate(values) if not same_number(value, usual[name])):
            step = name.lower() in _STEP_NAMES and schema.history
            restate = f"--constants {name}={usual[name]:.7g}, or constants= of load"
            raise OplearnError(
                f"{name} was always {usual[name]:.7g} in training, but it is {values[row]:.7g} in "
                f"{locate(data, next(iter(data.fields)), min(row, len(data) - 1))}, and the model "
                f"cannot react to that. If it does not matter, restate "
                f"{'the time step: --time-step, or time_step=' if step else f'it: {restate}'}."
            )


def checked_times(data: Dataset, schema: Schema, *, outputs: bool) -> Dataset:
    """`data`, if the model can take its frames. Times that a step implies are written out."""
    values, times = data.inputs | data.outputs, dict(times_of(data))
    if not any(field.frames for field in schema.fields.values()):
        return data
    if not schema.history:
        _check_histories(data, schema)
        return data
    fields, known = with_times(data.fields, values, times, alike=outputs), schema.frames
    first = next(iter(schema.outputs))
    frames = fields[first].frames
    assert known is not None
    assert frames is not None
    if known.interpolated and frames.step and first not in times:
        timed = (name for name, field in fields.items() if field.frames and name not in times)
        times |= {
            k: [np.arange(n, dtype=float) * frames.step for n in frame_counts(values[k], fields[k])]
            for k in timed
        }
    elif not known.interpolated:
        if frames.step and known.step and abs(frames.step / known.step - 1) > 1e-3:
            raise OplearnError(
                f"The frames of {first!r} are {frames.step:g} apart, but the model steps by "
                f"{known.step:g}. If that is the same time in another unit, restate it with "
                "time_step= (--time-step)."
            )
        if first in times and not frames.step and max(map(len, times[first])) > 1:
            raise OplearnError(
                f"The frames of {first!r} are not evenly spaced, unlike those of training. To take "
                "them for even, restate the step with time_step= (--time-step)."
            )
    if outputs:
        if min(frame_counts(values[first], fields[first])) <= schema.history:
            raise OplearnError(f"A score needs trajectories with over {schema.history} frames.")
        for name in (name for name in schema.inputs if name in times and first in times):
            for row, pair in enumerate(zip(times[name], times[first], strict=True)):
                check_span(name, *pair, locate(data, name, row))
    return set_times(from_fields(values, fields, data.inputs, data), times)


def _check_histories(data: Dataset, schema: Schema) -> None:
    """Of a model that takes or gives all frames at once: they must lie within those of training."""
    times = times_of(data)
    with_times(data.fields, data.inputs | data.outputs, times)
    ends = [runs for name, runs in times.items() if name in schema.outputs]
    for name, known in schema.fields.items():
        if known.frames and known.frames.times and name in times:
            usual = np.array(known.frames.times)
            for row, own in enumerate(times[name]):
                if name in schema.outputs:
                    check_span(name, usual, own, "the training runs")
                else:
                    last = max((runs[row][-1] for runs in ends), default=np.inf)
                    check_span(name, own, usual[usual <= last], locate(data, name, row))
        elif known.frames and name in data.fields:
            count, trained = data.fields[name].frame_count, known.frames.count
            if count > trained or (
                count < trained and (known.frames.times or name in schema.inputs)
            ):
                remedy = " Give their times, with times=." if known.frames.times else ""
                raise OplearnError(f"Field {name!r} has {count} frames, and had {trained}.{remedy}")
