"""A model's results for a source, written to a file a batch at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, warn
from oplearn.base.files import PathLike
from oplearn.data.dataset import Dataset, Packed, blocks, from_fields
from oplearn.data.metrics import Evaluation
from oplearn.io.runs.sources import Source, find_files
from oplearn.io.writers.save import check_target, save_blocks
from oplearn.io.writers.vtu import vtu_paths
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.outputs import output_fields, predictions
from oplearn.surrogate.starts import first_frames, start_of
from oplearn.surrogate.surrogate import Surrogate, engine_of, refuse_stepper
from oplearn.workflows.sources import open_for, problem_named


def predict_to_file(
    model: Surrogate, source: Source, out: PathLike, *, strict: bool, **reading: Any
) -> int:
    """Write the inputs beside the predicted outputs, and return the number of samples."""
    engine = engine_of(model)
    refuse_stepper(engine)
    check_target(out)
    data = match_to_model(
        open_for(source, engine.schema, outputs=False, **reading), engine.schema, outputs=False
    )
    protect(source, out, len(data))
    engine.check(data, strict=strict)
    _write(engine, data, data, 1, out, bounds=bool(engine.band))
    return len(data)


def rollout_to_file(
    model: Surrogate,
    source: Source,
    out: PathLike,
    steps: int,
    *,
    given: int | None,
    strict: bool,
    **reading: Any,
) -> tuple[int, Evaluation | None]:
    """Returns the number of samples, and the scores of the steps that the source holds too."""
    engine = engine_of(model)
    check_target(out)
    whole = open_for(source, engine.schema, outputs=False, **reading)
    data = start_of(whole, engine, steps, given)
    protect(source, out, len(data))
    engine.check(data, strict=strict)
    given = next(data.fields[name].frames for name in data.outputs)
    banded = bool(engine.band) and steps == engine.band_steps
    # A forcing is left out, since it has other frames than the new ones.
    steady = {name: v for name, v in data.inputs.items() if not data.fields[name].frames}
    beside = from_fields(steady | data.outputs, data.fields, data.inputs, data)
    _write(engine, data, beside, steps, out, bounds=banded)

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


def protect(source: Source, out: PathLike, count: int = 1) -> None:
    """Refuse to write over a file that is being read."""
    read = set() if problem_named(source) else {file.resolve() for file in find_files(source)}
    for path in vtu_paths(Path(out), count) if Path(out).suffix.lower() == ".vtu" else [Path(out)]:
        if path.resolve() in read:
            raise OplearnError(f"{path} is one of the files to read. Write the results elsewhere.")


def _finite_rows(block: Packed) -> Any:
    return np.all([np.isfinite(v).reshape(len(v), -1).all(1) for v in block.values()], 0)


def _write(
    engine: Engine, data: Dataset, beside: Dataset, steps: int, out: PathLike, *, bounds: bool
) -> None:
    fields = data.fields | output_fields(engine, data, steps, bounds=bounds)

    def batches() -> Iterator[Dataset]:
        done = 0
        for outputs in predictions(engine, data, steps=steps, bounds=bounds):
            some = beside[done : done + len(next(iter(outputs.values())))]
            yield from_fields(some.inputs | outputs, fields, some.inputs, some)
            done += len(some)

    save_blocks(batches(), len(data), out)
