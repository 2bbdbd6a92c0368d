"""Predictions as users get them: checked, in their own axes, and without any padding."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from oplearn.base.errors import OplearnError
from oplearn.data.batch import Batch
from oplearn.data.dataset import SMALL, Dataset, blocks, in_memory, locate, provenance_of, times_of
from oplearn.data.field import POSITIONS, WEIGHTS, Field
from oplearn.data.predicted import Predicted
from oplearn.data.ragged import Ragged
from oplearn.data.times import Times
from oplearn.data.transfer import Packed, answer, continued, inactive, leaves_grid
from oplearn.operators.operator import Wrapper
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.inputs import check_use, in_rows, tell
from oplearn.surrogate.own_mesh import makes_mesh
from oplearn.surrogate.probes import probes_for
from oplearn.surrogate.solids import Solid, lacks_solid, one_by_one
from oplearn.trust.region import Finding

Outputs = dict[str, Any]  # arrays, or lists of them where the samples differ in size

LOWER, UPPER = "{}_lower", "{}_upper"


def output_fields(engine: Engine, data: Dataset, steps: int, *, bounds: bool) -> dict[str, Field]:
    """Describe the fields that `predictions` gives."""
    fields = engine.schema.outputs_for(data.fields, steps)
    for name, flipped in provenance_of(data).descending.items():
        fields[name] = replace(fields[name], flipped=flipped)
    for name, runs in output_times(engine, data, steps).items():
        fields[name] = fields[name].with_shape((*fields[name].space.shape, max(map(len, runs))))
    ends = {end.format(k): fields[k] for k in fields for end in (LOWER, UPPER) if bounds}
    for name in ends.keys() & engine.schema.fields.keys():
        raise OplearnError(f"The name {name!r} is both a field's and that of a band's end.")
    return fields | ends


def output_times(engine: Engine, data: Dataset, steps: int) -> Times:
    """Return the time of each predicted frame, where known: the data's own, else the model's."""
    times, stated = {}, times_of(data)
    for name, frames in ((k, f.frames) for k, f in engine.schema.outputs.items() if f.frames):
        if frames.times:
            times[name] = stated.get(name, [np.array(frames.times)] * len(data))
        elif frames.stepped and frames.step:
            given, runs = data.fields[name].frame_count, stated.get(name, [np.zeros(1)] * len(data))
            times[name] = [continued(run, given + steps, frames.step)[given:] for run in runs]
    return times


def predictions(
    engine: Engine,
    data: Dataset,
    *,
    steps: int = 1,
    at: Any = None,
    batch_size: int | None = None,
    bounds: bool = False,
    precise: bool = False,
    findings: list[Finding] | None = None,
) -> Iterator[Outputs]:
    """Yield the predicted outputs, a batch at a time.

    With `bounds`, the ends of the band stand beside each output.

    The steps of a rollout that leave the model's region are added to `findings`.
    """
    schema, fields = engine.schema, output_fields(engine, data, steps, bounds=bounds)
    wanted = {name: fields[name] for name in schema.outputs}
    if bounds and (reason := engine.uncalibrated(data, wanted, steps)):
        raise OplearnError(f"The band promises nothing here: {reason}. Calibrate on such samples.")
    probes = {} if at is None else probes_for(at, wanted, schema)
    # On a plain grid the operator itself knows best what lies between its nodes.
    plain = not (
        bounds
        or isinstance(engine.operator, Wrapper)
        or POSITIONS in schema.inputs
        or leaves_grid(schema, data.fields)
    )
    places = {name: probe.places for name, probe in probes.items()} if plain else None
    predict = partial(engine.run, places=places, precise=precise)
    counts = {k: list(map(len, runs)) for k, runs in output_times(engine, data, steps).items()}
    on_mesh = [name for name in schema.by_part.get("", ()) if name in wanted]
    for given in blocks(
        data, 1 if one_by_one(engine, data) else engine.batch_size(data, batch_size)
    ):
        solid, asked = None, given
        if lacks_solid(engine, given) or (makes_mesh(engine) and probes.keys() & set(on_mesh)):
            at_mesh = {name: probes[name].places for name in on_mesh if name in probes}
            solid = Solid(engine, given, at_mesh, locate(data, POSITIONS, given.rows[0]))
            asked = solid.batch
        outputs = answer(predict, schema, asked, {k: asked.placed(f) for k, f in wanted.items()})
        _check_finite(engine, outputs, wanted, given, data, counts)
        if schema.history and findings is not None:
            scaled = {k: engine.scalings[k].encode_array(values) for k, values in outputs.items()}
            findings += in_rows(engine.summary.strange_steps(scaled), given)
        halves = engine.half_widths(asked, outputs) if bounds else {}
        if solid:
            for side in (outputs, halves):
                side |= {name: solid.read(name, side[name]) for name in on_mesh if name in side}
        for name, probe in {}.items() if plain else probes.items():
            if solid and name in on_mesh:
                probe.check_within(asked[POSITIONS][0, asked[WEIGHTS][0, :, 0] > 0])
                continue
            gaps = 0 * outputs[name]
            outputs[name] = probe(torch.from_numpy(outputs[name].copy()), given).numpy()
            if bounds:
                halves[name] = probe(torch.from_numpy(halves[name] + gaps), given).abs().numpy()
        probed = {end.format(name) for name in probes for end in (LOWER, UPPER) if bounds} | {
            *probes
        }
        for name, half in halves.items():
            least = 0 if engine.scalings[name].kind == "log" else -np.inf
            outputs[LOWER.format(name)] = np.maximum(outputs[name] - half, least)
            outputs[UPPER.format(name)] = outputs[name] + half
            counts |= {end.format(name): counts[name] for end in (LOWER, UPPER) if name in counts}
        yield {
            name: _unpacked(values, fields[name], given, counts.get(name, []), name in probed)
            for name, values in outputs.items()
        }


def described(engine: Engine, data: Dataset, arrays: Outputs, steps: int = 1) -> Outputs:
    """Return predictions on the outputs' own nodes, with the axes and times that saving needs."""
    fields = output_fields(engine, data, steps, bounds=False)
    return Predicted(arrays, fields, output_times(engine, data, steps))


def checked_predictions(
    engine: Engine, data: Dataset, *, strict: bool, extrapolate: bool, **options: Any
) -> Outputs:
    """Check the inputs, and return all their `predictions`."""
    data, steps = in_memory(data, SMALL), list[Finding]()
    check_use(engine, data, strict=strict, extrapolate=extrapolate)
    results = _joined(predictions(engine, data, findings=steps, **options), len(data))
    tell(data, steps, strict=strict)
    return results


def _joined(batches: Iterable[Outputs], count: int) -> Outputs:
    results: Outputs = {}
    done = 0
    for batch in batches:
        for name, values in batch.items():
            if name not in results:
                listed = isinstance(values, list)
                results[name] = [None] * count if listed else np.empty((count, *values.shape[1:]))
            results[name][done : done + len(values)] = values
        done += len(values)
    return results


def _unpacked(values: Any, field: Field, given: Batch, frames: list[int], probed: bool) -> Any:
    def unpack(some: Any) -> Any:
        if not probed:
            return field.unpack(some)
        if field.frames_first:
            some = some.swapaxes(1, 2)
        return some[..., 0] if field.components == 1 else some

    points = [] if probed else given.point_counts(field)
    if not points and len(set(frames)) < 2:
        return unpack(values)
    samples = Ragged()
    for index, (row, sample) in enumerate(zip(given.rows, values, strict=True)):
        sample = sample[: points[index]] if points else sample
        samples.append(unpack((sample[..., : frames[row], :] if frames else sample)[None])[0])
    return samples


def _check_finite(
    engine: Engine,
    outputs: Packed,
    fields: Mapping[str, Field],
    given: Batch,
    data: Dataset,
    counts: Mapping[str, list[int]],
) -> None:
    broken = []
    for name, values in outputs.items():
        flags, field = ~np.isfinite(values), fields[name]
        if mask := engine.schema.geometry.masks.get(name):
            flags &= ~inactive(mask, name, given, field)
        flags = np.moveaxis(flags, -2, 1) if field.frames else flags[:, None]
        for index, frame in np.argwhere(flags.reshape(*flags.shape[:2], -1).any(2)).tolist():
            if name not in counts or frame < counts[name][given.rows[index]]:
                broken.append((frame, given.rows[index], name))
    if not broken:
        return
    step, row, name = min(broken)
    place = locate(data, next(iter(data.fields)), row)
    if engine.schema.history:
        raise OplearnError(
            f"The rollout of {name!r} for {place} blows up at step {step + 1}: it leaves the range "
            "of training by far. Ask for fewer steps, or train with more unroll or noise."
        )
    raise OplearnError(
        f"The prediction of {name!r} for {place} is not finite. Its inputs are probably far from "
        "those of training: check their units."
    )
