"""A model's results for a source, written to a file a batch at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oplearn.base.errors import warn
from oplearn.base.files import PathLike
from oplearn.data.dataset import Dataset, Packed, blocks, from_fields
from oplearn.data.metrics import Evaluation
from oplearn.io.record import Record
from oplearn.io.runs.sources import Source
from oplearn.io.writers.save import check_result, check_target, save_blocks
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.inputs import strange_samples
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.outputs import output_fields, predictions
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
    data = start_of(whole, engine, steps, given)
    check_result(Path(out), len(data), "rollout", overwrite=overwrite, sources=files_read(source))
    record = _checked(engine, data, "rollout", strict)
    given = next(data.fields[name].frames for name in data.outputs)
    banded = _band_applies(engine, data, steps)
    # A forcing is left out, since it has other frames than the new ones.
    steady = {name: v for name, v in data.inputs.items() if not data.fields[name].frames}
    beside = from_fields(steady | data.outputs, data.fields, data.inputs, data)
    _write(engine, data, beside, steps, out, record, bounds=banded)

    frames = min(field.frames for field in whole.fields.values() if field.frames)
    if frames <= given:
        return len(data), None
    known = min(frames, given + steps)
    truth = first_frames(match_to_model(whole, engine.schema, outputs=False), known, known)
    sound = np.concatenate([_finite_rows(block) for block in blocks(truth)])
    if not sound.all():
        warn(f"Samples that are not scored, since they hold NaN or infinity: {(~sound).sum()}.")
    if not sound.any():
        return len(data), None
    return len(data), engine.score(truth[sound], schema=replace(engine.schema, history=given))


def _checked(engine: Engine, data: Dataset, command: str, strict: bool) -> Record:
    """Check the inputs, and return the record of their predictions."""
    engine.check(data, strict=strict)
    flags = np.zeros(len(data), bool)
    for rows in strange_samples(data, engine.schema, engine.scalings, engine.summary).values():
        flags[rows] = True
    return Record(command, data.names, predicted=True, out_of_distribution=flags)


def _band_applies(engine: Engine, data: Dataset, steps: int) -> bool:
    """Whether the model has a band that was calibrated on this grid, and for so many steps."""
    if engine.band is None or steps != engine.band_steps:
        return False
    for name, field in output_fields(engine, data, steps, bounds=False).items():
        if not field.scattered and engine.band.widths[name].usual.shape[:-1] != field.shape:
            warn(
                f"No error bars are written, since those of {name!r} were not calibrated on "
                f"{field.describe()}. Calibrate on samples of that grid."
            )
            return False
    return True


def _finite_rows(block: Packed) -> Any:
    return np.all([np.isfinite(v).reshape(len(v), -1).all(1) for v in block.values()], 0)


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

    def batches() -> Iterator[Dataset]:
        done = 0
        for outputs in predictions(engine, data, steps=steps, bounds=bounds):
            some = beside[done : done + len(next(iter(outputs.values())))]
            yield from_fields(some.inputs | outputs, fields, some.inputs, some)
            done += len(some)

    save_blocks(batches(), len(data), out, record)
