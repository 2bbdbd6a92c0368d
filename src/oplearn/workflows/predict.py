"""A model's results for a source, written to a file a batch at a time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, listing, warn
from oplearn.base.files import PathLike
from oplearn.base.progress import notify
from oplearn.data.dataset import (
    SMALL,
    Dataset,
    from_fields,
    in_memory,
    is_predicted,
    set_times,
    times_of,
)
from oplearn.data.field import SCALAR
from oplearn.data.metrics import Evaluation
from oplearn.data.schema import Schema
from oplearn.data.screening import screen
from oplearn.io.load import open_reading
from oplearn.io.record import Record
from oplearn.io.request import Request
from oplearn.io.runs.sources import Source
from oplearn.io.writers.result import Result
from oplearn.io.writers.save import check_result, check_target, holds, save_blocks
from oplearn.surrogate.completing import completed, shaping
from oplearn.surrogate.engine import Engine, without_mesh
from oplearn.surrogate.inputs import check_use, tell
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.outputs import LOWER, UPPER, output_fields, output_times, predictions
from oplearn.surrogate.own_mesh import makes_mesh, parameters_of
from oplearn.surrogate.starts import first_frames, start_of
from oplearn.surrogate.surrogate import Surrogate, engine_of, refuse_stepper
from oplearn.trust.region import Finding
from oplearn.workflows.known import is_table_of_runs
from oplearn.workflows.sources import files_read, open_for


@dataclass(frozen=True)
class Writing:
    """How a command predicts and writes. The attributes are named as its flags are."""

    strict: bool = False
    extrapolate: bool = False
    overwrite: bool = False
    batch_size: int | None = None


def predict_to_file(
    model: Surrogate, source: Source, out: PathLike, writing: Writing, **reading: Any
) -> tuple[list[str], str]:
    """Write inputs and predictions. Returns the runs' names, and what their band promises."""
    engine = engine_of(model)
    refuse_stepper(engine)
    check_target(out)
    if makes_mesh(engine):
        given, added = completed(engine, open_for_morph(engine, source, reading))
        if read := [k for k in parameters_of(engine.schema).inputs if k in added]:
            values = listing(f"{name} = {added[name].flat[0]:.4g}" for name in read)
            notify(f"Read off the {'first ' * (len(added[read[0]]) > 1)}surface: {values}.")
    else:
        if (part := without_mesh(engine)) and is_table_of_runs(source):
            left_out = listing(k for k in engine.schema.outputs if k not in part.schema.outputs)
            notify(f"A table has no mesh, so these are not predicted: {left_out}.")
            engine = part
        given = open_for(source, engine.schema, outputs=False, **reading)
    data = in_memory(match_to_model(given, engine.schema, outputs=False), SMALL)
    return data.names, write_predictions(engine, data, 1, out, files_read(source), writing)


def open_for_morph(engine: Engine, source: Source | Dataset, reading: dict[str, Any]) -> Dataset:
    """Read a table of designs, or meshes, or surfaces that lack the parameters of their shape."""
    schema = engine.schema
    if isinstance(source, Dataset):
        return source
    if is_table_of_runs(source):
        return open_for(source, parameters_of(schema), outputs=False, **reading)
    try:
        return open_for(source, schema, outputs=False, **reading)
    except OplearnError:
        unstated = parameters_of(schema).inputs.keys() - (reading.get("constants") or {}).keys()
        with suppress(OplearnError):
            unstated -= open_reading(source, Request()).fields.keys()
        if not (names := shaping(engine, unstated)):
            raise
    kept = schema.only([name for name in schema.fields if name not in names])
    return open_for(source, kept, outputs=False, **reading)


def rollout_to_file(
    model: Surrogate,
    source: Source,
    out: PathLike,
    steps: int,
    writing: Writing,
    *,
    given: int | None,
    **reading: Any,
) -> tuple[list[str], Evaluation | None]:
    """Write new frames. Returns the runs' names, and the scores of the steps in the source."""
    engine = engine_of(model)
    check_target(out)
    whole = open_for(source, engine.schema, outputs=False, **reading)
    data = in_memory(start_of(whole, engine, steps, given), SMALL)
    write_predictions(engine, data, steps, out, files_read(source), writing)
    given = next(data.fields[name].frame_count for name in data.outputs)
    return data.names, _scored(engine, whole, given, steps)


def _scored(engine: Engine, whole: Dataset, given: int, steps: int) -> Evaluation | None:
    """Return the errors of the steps that the source holds too, if there are any."""
    schema = replace(engine.schema, history=given)
    data = match_to_model(whole, engine.schema, outputs=False)
    known = min(given + steps, Schema.of(data).frame_count)
    if known <= given or is_predicted(data):
        return None
    truth = first_frames(data, known, known)
    truth = set_times(
        truth,
        times_of(truth)
        | {k: [t[:known] for t in v] for k, v in times_of(truth).items() if k in schema.outputs},
    )
    try:
        screened = screen(truth, schema, skip_bad=True)
    except OplearnError as error:
        warn(f"The rollout is not scored. {error}")
        return None
    if screened.skipped:
        warn(f"Samples that are not scored, since they hold NaN or infinity: {screened.skipped}.")
    return engine.score(screened.data, schema=schema)


def _band_applies(engine: Engine, data: Dataset, steps: int) -> bool:
    """Tell whether the model's band was calibrated on this grid, and for so many steps."""
    if engine.band is None:
        return False
    if reason := engine.uncalibrated(data, output_fields(engine, data, steps, bounds=False), steps):
        warn(f"No error bars are written, since {reason}. Calibrate on such samples.")
    return not reason


def _result(
    engine: Engine, data: Dataset, steps: int, out: PathLike, command: str, bounds: bool
) -> Result:
    """Return what is to be written: the outputs, and the inputs that the format can hold."""
    outputs = output_fields(engine, data, steps, bounds=bounds)
    held = {name: field for name, field in outputs.items() if holds(out, field)}
    if makes_mesh(engine) and held and (left_out := [k for k in outputs if k not in held]):
        notify(f"{out} has no place for {listing(left_out)}.")
        outputs = held
    inputs = {
        name: data.fields[name]
        for name in data.inputs
        # The forcing of a rollout is left out, since it has other frames than the new ones.
        if holds(out, data.fields[name])
        and not (engine.schema.history and data.fields[name].frames)
    }
    times = {name: runs for name, runs in times_of(data).items() if name in inputs}
    for name, runs in output_times(engine, data, steps).items():
        ends = [end.format(name) for end in (LOWER, UPPER) if bounds]
        times |= dict.fromkeys([name, *ends], runs)
    given = data.inputs or {"run": np.zeros(len(data))}  # a data set needs a field
    fields = {name: data.fields.get(name, SCALAR) for name in given}
    whole = set_times(from_fields(given, fields, given, data), times)
    return Result(whole, inputs | outputs, outputs, Record(command, data.names, predicted=True))


def write_predictions(
    engine: Engine, data: Dataset, steps: int, out: PathLike, sources: list[Path], writing: Writing
) -> str:
    """Write for data that match the model, and came from `sources`. Returns the band's promise."""
    bounds, size = _band_applies(engine, data, steps), engine.batch_size(data, writing.batch_size)
    command = "rollout" if engine.schema.history else "predict"
    result = _result(engine, data, steps, out, command, bounds)
    check_result(result, Path(out), overwrite=writing.overwrite, sources=sources)
    outside = check_use(engine, data, strict=writing.strict, extrapolate=writing.extrapolate)
    if engine.schema.history:  # A file has its flags before its values, so it steps twice.
        findings: list[Finding] = []
        for _ in predictions(engine, data, steps=steps, batch_size=size, findings=findings):
            pass
        outside |= tell(data, findings, strict=writing.strict)
    record = replace(result.record, out_of_distribution=outside)
    inputs = [name for name in result.fields if name not in result.outputs]

    def batches() -> Iterator[Dataset]:
        done = 0
        for outputs in predictions(engine, data, steps=steps, batch_size=size, bounds=bounds):
            some = result.runs[done : done + len(next(iter(outputs.values())))]
            values = {name: some.inputs[name] for name in inputs}
            values |= {name: outputs[name] for name in result.outputs}
            yield from_fields(values, result.fields, inputs, some)
            done += len(some)

    save_blocks(batches(), len(data), out, record, result.runs)
    if not (bounds and engine.band) or outside.all():
        return ""
    flagged = f" It promises nothing for the {outside.sum()} flagged." if outside.any() else ""
    return engine.band.promise + flagged
