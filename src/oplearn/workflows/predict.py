"""A model's results for a source, written to a file a batch at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from oplearn.base.errors import OplearnError, warn
from oplearn.base.files import PathLike
from oplearn.data.dataset import (
    SMALL,
    Dataset,
    from_fields,
    in_memory,
    is_predicted,
    set_times,
    times_of,
)
from oplearn.data.metrics import Evaluation
from oplearn.data.schema import Schema
from oplearn.data.screening import screen
from oplearn.io.record import Record
from oplearn.io.runs.sources import Source
from oplearn.io.writers.save import check_result, check_target, save_blocks
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.inputs import check_use
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.outputs import LOWER, UPPER, output_fields, output_times, predictions
from oplearn.surrogate.starts import first_frames, start_of
from oplearn.surrogate.surrogate import Surrogate, engine_of, refuse_stepper
from oplearn.workflows.sources import files_read, open_for


def predict_to_file(
    model: Surrogate,
    source: Source,
    out: PathLike,
    *,
    strict: bool,
    overwrite: bool,
    **reading: Any,
) -> tuple[int, bool]:
    """Write inputs and predictions. Returns the number of samples, and whether they have a band."""
    engine = engine_of(model)
    refuse_stepper(engine)
    check_target(out)
    data = match_to_model(
        open_for(source, engine.schema, outputs=False, **reading), engine.schema, outputs=False
    )
    data = in_memory(data, SMALL)
    check_result(Path(out), len(data), "predict", overwrite=overwrite, sources=files_read(source))
    record, banded = _checked(engine, data, "predict", strict), _band_applies(engine, data, 1)
    _write(engine, data, data, 1, out, record, bounds=banded)
    return len(data), banded


def rollout_to_file(
    model: Surrogate,
    source: Source,
    out: PathLike,
    steps: int,
    *,
    given: int | None,
    strict: bool,
    overwrite: bool,
    **reading: Any,
) -> tuple[int, Evaluation | None]:
    """Returns the number of samples, and the scores of the steps that the source holds too."""
    engine = engine_of(model)
    check_target(out)
    whole = open_for(source, engine.schema, outputs=False, **reading)
    data = in_memory(start_of(whole, engine, steps, given), SMALL)
    check_result(Path(out), len(data), "rollout", overwrite=overwrite, sources=files_read(source))
    record = _checked(engine, data, "rollout", strict)
    given = next(data.fields[name].frame_count for name in data.outputs)
    banded = _band_applies(engine, data, steps)
    # A forcing is left out, since it has other frames than the new ones.
    steady = {name: v for name, v in data.inputs.items() if not data.fields[name].frames}
    beside = from_fields(steady | data.outputs, data.fields, data.inputs, data)
    _write(engine, data, beside, steps, out, record, bounds=banded)

    return len(data), _scored(engine, whole, given, steps)


def _scored(engine: Engine, whole: Dataset, given: int, steps: int) -> Evaluation | None:
    """The errors of the steps that the source holds too, if there are any."""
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


def _checked(engine: Engine, data: Dataset, command: str, strict: bool) -> Record:
    """Check the inputs, and return the record of their predictions."""
    flags = check_use(engine, data, strict=strict)
    return Record(command, data.names, predicted=True, out_of_distribution=flags)


def _band_applies(engine: Engine, data: Dataset, steps: int) -> bool:
    """Whether the model has a band that was calibrated on this grid, and for so many steps."""
    if engine.band is None:
        return False
    if reason := engine.band.uncalibrated(output_fields(engine, data, steps, bounds=False)):
        warn(f"No error bars are written, since {reason}. Calibrate on such samples.")
    return not reason


def _write(
    engine: Engine,
    data: Dataset,
    beside: Dataset,
    steps: int,
    out: PathLike,
    record: Record,
    *,
    bounds: bool,
) -> None:
    fields = data.fields | output_fields(engine, data, steps, bounds=bounds)
    times = {name: runs for name, runs in times_of(beside).items() if name in beside.inputs}
    for name, runs in output_times(engine, data, steps).items():
        ends = [end.format(name) for end in (LOWER, UPPER) if bounds]
        times |= dict.fromkeys([name, *ends], runs)
    beside = set_times(beside, times)

    def batches() -> Iterator[Dataset]:
        done = 0
        for outputs in predictions(engine, data, steps=steps, bounds=bounds):
            some = beside[done : done + len(next(iter(outputs.values())))]
            yield from_fields(some.inputs | outputs, fields, some.inputs, some)
            done += len(some)

    save_blocks(batches(), len(data), out, record)
