"""Predictions as users get them: checked, in their own axes, and without any padding."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, warn
from oplearn.data.dataset import Dataset, Packed, blocks, locate
from oplearn.data.field import Field
from oplearn.data.points import POINTS
from oplearn.data.ragged import Ragged
from oplearn.operators.operator import Places
from oplearn.surrogate.engine import Engine

Outputs = dict[str, Any]  # arrays, or lists of them where the points came in a list

LOWER, UPPER = "{}_lower", "{}_upper"


def output_fields(engine: Engine, data: Dataset, steps: int, *, bounds: bool) -> dict[str, Field]:
    """Those that `predictions` gives."""
    fields = engine.schema.outputs_for(data.fields, steps)
    ends = {end.format(k): fields[k] for k in fields for end in (LOWER, UPPER) if bounds}
    for name in ends.keys() & engine.schema.fields.keys():
        raise OplearnError(f"The name {name!r} is both a field's and that of a band's end.")
    return fields | ends


def predictions(
    engine: Engine,
    data: Dataset,
    *,
    steps: int = 1,
    places: Places | None = None,
    batch_size: int | None = None,
    bounds: bool = False,
) -> Iterator[Outputs]:
    """A batch at a time. With `bounds`, the ends of the band stand beside each output."""
    fields, places, done = output_fields(engine, data, steps, bounds=bounds), places or {}, 0
    shapes = {name: fields[name].shape for name in engine.schema.outputs}
    if bounds:
        _compare_with_calibration(engine, fields)
    for given in blocks(data, engine.batch_size(data, batch_size)):
        batch = data[done : done + len(next(iter(given.values())))]
        found, done = engine.run(given, shapes, places), done + len(batch)
        _check_finite(found, fields, batch)
        for name, half in engine.half_widths(given, found).items() if bounds else ():
            least = 0 if engine.scalings[name].kind == "log" else -np.inf
            found[LOWER.format(name)] = np.maximum(found[name] - half, least)
            found[UPPER.format(name)] = found[name] + half
        yield {k: _unpacked(values, fields[k], batch, k in places) for k, values in found.items()}


def joined(batches: Iterable[Outputs], count: int) -> Outputs:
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


def _unpacked(values: Any, field: Field, batch: Dataset, placed: bool) -> Any:
    if placed:
        return values[..., 0] if field.components == 1 else values
    if field.scattered and isinstance(points := batch.inputs[POINTS], Ragged):
        pairs = zip(values, points, strict=True)
        return Ragged(field.unpack(one[None, : len(own)])[0] for one, own in pairs)
    return field.unpack(values)


def _check_finite(found: Packed, fields: Mapping[str, Field], batch: Dataset) -> None:
    broken = [
        (step, row, name)
        for name, values in found.items()
        for step, frame in enumerate(
            np.moveaxis(values, -2, 0) if fields[name].frames else [values]
        )
        for row in np.flatnonzero(~np.isfinite(frame).reshape(len(frame), -1).all(1))[:1]
    ]
    if not broken:
        return
    step, row, name = min(broken)
    place = locate(batch, next(iter(batch.fields)), int(row))
    if fields[name].frames:
        raise OplearnError(
            f"The rollout of {name!r} for {place} blows up at step {step + 1}: it leaves the range "
            "of training by far. Ask for fewer steps, or train with more unroll or noise."
        )
    raise OplearnError(
        f"The prediction of {name!r} for {place} is not finite. Its inputs are probably far from "
        "those of training: check their units."
    )


def _compare_with_calibration(engine: Engine, fields: Mapping[str, Field]) -> None:
    assert engine.band is not None
    for name, width in engine.band.widths.items():
        calibrated = replace(fields[name], shape=width.usual.shape[:-1])
        if not calibrated.scattered and calibrated.shape != fields[name].shape:
            warn(
                f"The band of {name!r} was calibrated on {calibrated.describe()}, and promises "
                f"nothing on {fields[name].describe()}. Calibrate on samples of that grid."
            )
