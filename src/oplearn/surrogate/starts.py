"""The frames that a rollout starts from, and the forcing that it needs."""

from dataclasses import replace
from operator import itemgetter
from typing import Any

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, listing, warn
from oplearn.data.dataset import Dataset, from_fields
from oplearn.data.lazy import LazyArray
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.match import match_to_model

MAX_VALUES = 2**31  # in the result of one rollout


def start_of(inputs: Any, engine: Engine, steps: int, given: int | None = None) -> Dataset:
    """The first `given` frames: by default all of a mapping, and `history` of a data set."""
    schema = engine.schema
    if not schema.history:
        raise OplearnError(
            "This model does not step in time. Train one on Dataset.trajectories (--trajectories)."
        )
    check_counts(steps=steps, given=1 if given is None else given)
    data = match_to_model(inputs, schema, outputs=False)
    counts = {name: data.fields[name].frames for name in schema.outputs}
    if len(set(counts.values())) > 1:
        frames = listing(f"{name!r} has {count}" for name, count in counts.items())
        raise OplearnError(f"The states differ in their number of frames: {frames}.")
    present = max(counts.values())
    if given is None:
        given = min(schema.history, present) if isinstance(inputs, Dataset) else present
    if given > present:
        raise OplearnError(f"The states have {present} frames, and {given} are to be given.")
    if given < schema.history:
        short = (
            f"The model was trained to start from {schema.history} frames, and is given {given}."
        )
        if not engine.operator.recurrent:
            raise OplearnError(short)
        warn(f"{short} Its first steps lack that memory.")
    if len(data) * steps * sum(data.fields[name].frame.size for name in counts) > MAX_VALUES:
        raise OplearnError(
            f"{steps:,} steps of {len(data)} samples would be over {MAX_VALUES:,} values. Ask for "
            "fewer of either at a time."
        )
    for name, field in data.fields.items():
        if name in schema.inputs and 0 < field.frames < given + steps:
            raise OplearnError(
                f"The forcing {name!r} has {field.frames} frames. It needs {given + steps}: "
                f"{given} for the given frames, and one for each step."
            )
    return first_frames(data, given, given + steps)


def first_frames(data: Dataset, states: int, forcing: int) -> Dataset:
    values, fields = data.inputs | data.outputs, dict(data.fields)
    for name, field in data.fields.items():
        if field.frames:
            count = min(field.frames, states if name in data.outputs else forcing)
            index = (*[slice(None)] * (1 + field.layout.index("t")), slice(count))
            whole = values[name]
            lazy = isinstance(whole, LazyArray)
            values[name] = whole.map(itemgetter(index)) if lazy else whole[index]  # type: ignore[union-attr]
            fields[name] = replace(field, shape=(*field.frame.shape, count))
    return from_fields(values, fields, data.inputs, data)
