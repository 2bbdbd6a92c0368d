"""Carries a batch to the nodes and frames that a model works on, and its answer back.

A network follows an even grid to any resolution by itself. With masks or uneven nodes it runs on
its training grid, and with uneven times on its own frames.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Axis, Numbers, lagrange
from oplearn.data.batch import Batch, filled
from oplearn.data.describe import Shapes
from oplearn.data.field import Field
from oplearn.data.geometry import Mask
from oplearn.data.masks import nearest_flags
from oplearn.data.retiming import CUBIC, LINEAR, last_of
from oplearn.data.schema import Schema
from oplearn.data.times import same_times

Packed = dict[str, Numbers]
Predictor = Callable[[Batch, Shapes], Packed]  # from what is given, to outputs of these shapes


def answer(predict: Predictor, schema: Schema, given: Batch, wanted: Mapping[str, Field]) -> Packed:
    """Predict and return the outputs on the nodes and frames of `wanted`.

    They are NaN at the inactive nodes.
    """
    if not (
        schema.geometry.masks or given.times or leaves_grid(schema, {**given.fields, **wanted})
    ):
        shapes = {name: _shape(schema, name, field) for name, field in wanted.items()}
        outputs = predict(given, shapes)
        return {k: _first_frames(values, wanted[k]) for k, values in outputs.items()}
    moved = leaves_grid(schema, {**given.fields, **wanted})
    inputs = to_model_nodes(schema, given) if moved else given
    shapes = {k: (schema.outputs[k] if moved else f).space.shape for k, f in wanted.items()}
    if schema.history:
        outputs = _rollout(predict, schema, inputs, shapes, next(iter(wanted.values())).frame_count)
    else:
        shapes = {k: schema.outputs[k].with_shape(shape).shape for k, shape in shapes.items()}
        outputs = predict(to_model_frames(schema, inputs), shapes)
        outputs = {k: _at_wanted_times(v, schema, k, given, wanted[k]) for k, v in outputs.items()}
    for name, field in wanted.items():
        if moved:
            outputs[name] = _on_nodes(outputs[name], schema.outputs[name], field)
        if mask := schema.geometry.masks.get(name):
            outputs[name] = np.where(inactive(mask, name, given, field), np.nan, outputs[name])
    return outputs


def inactive(mask: Mask, name: str, given: Batch, field: Field) -> Any:
    """Return flags of the inactive nodes, which broadcast against the packed `field`.

    The field may lie on any grid.
    """
    if mask.fixed is not None:
        mask = replace(mask, fixed=nearest_flags(mask.fixed, field.space.shape))
    flags = mask.inactive(name, given, {**given.fields, name: field})
    return flags[..., *[None] * (2 if field.frames else 1)]


def leaves_grid(schema: Schema, fields: Mapping[str, Field]) -> bool:
    """Tell whether fields lie on other nodes than in training, which no network can follow."""
    pairs = [(fields[k].space, f.space) for k, f in schema.fields.items() if f.axes and k in fields]
    return any(
        ours.axes != theirs.axes or (ours != theirs and (schema.geometry.masks or not theirs.even))
        for ours, theirs in pairs
    )


def to_model_nodes(schema: Schema, batch: Batch) -> Batch:
    arrays = {}
    for name, values in batch.items():
        field, known = batch.fields[name], schema.fields[name]
        arrays[name] = _on_nodes(values, field, known)
        if name in schema.geometry.masks and field.space != known.space:
            gaps = _on_nodes(np.isnan(values).astype(float), field, known, LINEAR) > 0.5
            arrays[name] = np.where(gaps, np.nan, arrays[name])
    fields = {k: replace(f, space=schema.fields[k].space) for k, f in batch.fields.items()}
    return replace(batch, arrays=arrays, fields=fields, geometry={})


def to_model_frames(schema: Schema, batch: Batch) -> Batch:
    """Bring histories to the model's times. After its end an input holds on; an output is NaN."""
    arrays = dict(batch)
    for name in batch.keys() & batch.times.keys():
        frames, runs = schema.fields[name].frames, batch.times[name]
        if frames and frames.times:
            times, whole = np.array(frames.times), name in schema.inputs
            targets = [times if whole else times[times <= last_of(run)] for run in runs]
            order = LINEAR if whole else CUBIC
            arrays[name] = _retimed(batch[name], runs, targets, order, len(times))
    return batch.holding(arrays)


def _shape(schema: Schema, name: str, field: Field) -> tuple[int, ...]:
    return (
        field.shape if schema.history else schema.outputs[name].with_shape(field.space.shape).shape
    )


def _first_frames(values: Numbers, field: Field) -> Numbers:
    return values[..., : field.frames.count, :] if field.frames else values


def _at_wanted_times(values: Numbers, schema: Schema, name: str, given: Batch, field: Field) -> Any:
    frames = schema.outputs[name].frames
    if not (frames and frames.times and name in given.times):
        return _first_frames(values, field)
    model_times = [np.array(frames.times)] * given.count
    return _retimed(values, model_times, given.times[name], CUBIC, field.frame_count)


def _rollout(predict: Predictor, schema: Schema, given: Batch, grids: Shapes, steps: int) -> Packed:
    """Predict the next `steps` frames: at the batch's times if it has any, else a step apart."""
    first, frames = next(iter(schema.outputs)), schema.frames
    assert frames is not None
    if first not in given.times or frames.step is None:
        return predict(given, {name: (*grid, steps) for name, grid in grids.items()})
    known, step = given[first].shape[-2], frames.step
    wanted = [continued(run, known + steps, step) for run in given.times[first]]
    if not frames.interpolated:
        forcing = _forcing(schema, given, wanted, step)
        return predict(
            given.holding({**given, **forcing}), {k: (*g, steps) for k, g in grids.items()}
        )
    # A run that ends early need not be followed beyond its end.
    ends = [
        min(times[-1], run[-1])
        if first in given.shapes and given.shapes[first][row][-1] > known
        else times[-1]
        for row, (times, run) in enumerate(zip(wanted, given.times[first], strict=True))
    ]
    counts = [
        max(1, int(np.ceil((end - t[known - 1]) / step - 1e-6)))
        for end, t in zip(ends, wanted, strict=True)
    ]
    if max(counts) > 100 * steps + 10_000:
        raise OplearnError(
            f"These times would take {max(counts):,} steps of {step:g}. Check their unit."
        )
    model_times = [times[known - 1] + step * np.arange(max(counts) + 1) for times in wanted]
    last = {name: given[name][..., -1:, :] for name in schema.outputs}
    inputs = given.holding({**given, **last, **_forcing(schema, given, model_times, step)})
    outputs = predict(inputs, {name: (*grid, max(counts)) for name, grid in grids.items()})
    reached = [times[: count + 1] for times, count in zip(model_times, counts, strict=True)]
    later = [times[known:] for times in wanted]
    return {
        name: _retimed(np.concatenate([last[name], values], -2), reached, later, CUBIC)
        for name, values in outputs.items()
    }


def continued(times: Numbers, count: int, step: float) -> Numbers:
    """Return the first `count` of `times`, which go on in even steps after their last."""
    return np.append(times, times[-1] + step * np.arange(1, count - len(times) + 1))[:count]


def _forcing(schema: Schema, given: Batch, targets: list[Numbers], step: float) -> Packed:
    timed = [name for name in schema.inputs if name in given.times]
    return {k: _retimed(given[k], given.times[k], targets, LINEAR, beyond=step) for k in timed}


def _retimed(
    values: Numbers, times: Any, targets: Any, order: int, count: int = 0, beyond: float = 0.0
) -> Numbers:
    """Interpolate each sample from its `times` to its `targets`, with NaN after the last."""
    count = count or max(map(len, targets))
    retimed = np.full((*values.shape[:-2], count, values.shape[-1]), np.nan)
    for sample, result, known, wanted in zip(values, retimed, times, targets, strict=True):
        known, wanted = known[: sample.shape[-2]], wanted[:count]
        sample = sample[..., : len(known), :]
        if same_times(known[: len(wanted)], wanted):
            result[..., : len(wanted), :] = sample[..., : len(wanted), :]
            continue
        matrix = lagrange(known, wanted.clip(known[0], known[-1] + beyond), order)
        # Frame by frame, so that a rollout that blows up does not spoil its earlier frames.
        for frame, row in enumerate(matrix):
            near = np.flatnonzero(row)
            result[..., frame, :] = row[near] @ sample[..., near, :]
    return retimed


def _on_nodes(values: Numbers, source: Field, target: Field, order: int = CUBIC) -> Numbers:
    """Return packed values on another lattice of the same domain. Inactive nodes are filled in."""
    if source.space == target.space or not source.axes:
        return values
    values = filled(values)
    for index, (ours, theirs) in enumerate(zip(source.axes, target.axes, strict=True), 1):
        matrix = ours.interpolation(
            values.shape[index], _on_unit(ours, theirs.coordinates(target.shape[index - 1])), order
        )
        values = np.moveaxis(np.tensordot(matrix, values, (1, index)), 0, index)
    return values


def _on_unit(axis: Axis, coordinates: Numbers) -> Numbers:
    return (coordinates - axis.origin) / axis.extent
