"""The frames that a rollout starts from, and the forcing that it needs."""

from typing import Any

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, listing, warn
from oplearn.data.dataset import Dataset, locate, times_of
from oplearn.data.retiming import check_span, cut_frames
from oplearn.data.times import frame_counts
from oplearn.data.transfer import continued
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.match import match_to_model

MAX_VALUES = 2**31  # in the result of one rollout


def start_of(
    inputs: Any, engine: Engine, steps: int, given: int | None = None, **when: Any
) -> Dataset:
    """Return a data set of the first `given` frames, from which a rollout starts.

    By default those are all frames of a mapping, and `history` frames of a data set.

    `when` holds the `times` and `time_step` of `match_to_model`.
    """
    schema = engine.schema
    if not schema.history:
        raise OplearnError(
            "This model does not step in time. Train one on Dataset.trajectories (--trajectories)."
        )
    check_counts(steps=steps, given=1 if given is None else given)
    data = match_to_model(inputs, schema, outputs=False, **when)
    stored = data.inputs | data.outputs
    counts = {k: frame_counts(stored[k], field) for k, field in data.fields.items() if field.frames}
    first = next(iter(schema.outputs))
    if any(counts[name] != counts[first] for name in schema.outputs):
        frames = listing(f"{name!r} has {max(counts[name])}" for name in schema.outputs)
        raise OplearnError(f"The states differ in their number of frames: {frames}.")
    present = min(counts[first])
    if given is None and not isinstance(inputs, Dataset) and present < max(counts[first]):
        raise OplearnError(
            "The runs differ in their frames so far. Say with given= how many to use."
        )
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
    if (
        len(data) * steps * sum(data.fields[name].frame.size for name in schema.outputs)
        > MAX_VALUES
    ):
        raise OplearnError(
            f"{steps:,} steps of {len(data)} samples would be over {MAX_VALUES:,} values. Ask for "
            "fewer of either at a time."
        )
    times, step = times_of(data), schema.frames and schema.frames.step
    for name in counts.keys() & schema.inputs.keys():
        if name in times and first in times and step:
            for row, (forced, states) in enumerate(zip(times[name], times[first], strict=True)):
                needed = continued(states, given + steps, step)
                check_span(name, forced[: counts[name][row]], needed, locate(data, name, row))
        elif min(counts[name]) < given + steps:
            raise OplearnError(
                f"The forcing {name!r} has {min(counts[name])} frames. It needs {given + steps}: "
                f"{given} for the given frames, and one for each step."
            )
    return first_frames(data, given, given + steps)


def first_frames(data: Dataset, states: int, forcing: int) -> Dataset:
    """Keep so many frames of the states, and of each forcing that has no times of its own."""
    timed = [
        name for name in data.inputs if data.fields[name].frames and name not in times_of(data)
    ]
    return cut_frames(data, dict.fromkeys(data.outputs, states) | dict.fromkeys(timed, forcing))
