"""Refuses frames and times that a model cannot take."""

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.dataset import Dataset, from_fields, locate, set_times, times_of
from oplearn.data.retiming import check_span
from oplearn.data.schema import Schema
from oplearn.data.times import frame_counts, step_of, with_times

_LONGEST = 2  # times the span of training. Of a longer history, most would be cut off.


def checked_times(data: Dataset, schema: Schema, *, outputs: bool) -> Dataset:
    """Return `data` if the model can take its frames, and refuse it otherwise.

    Times that a step implies are written out.
    """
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
    for name in schema.inputs.keys() & times.keys() if first not in times else ():
        if known.step and abs((step_of(times[name]) or 0) / known.step - 1) > 1e-3:
            raise OplearnError(
                f"The frames of the forcing {name!r} are not the model's step of {known.step:g} "
                f"apart. Give the times of {first!r} too: times={{{first!r}: t, {name!r}: s}}."
            )
    if outputs:
        if min(frame_counts(values[first], fields[first])) <= schema.history:
            raise OplearnError(f"A score needs trajectories with over {schema.history} frames.")
        for name in (name for name in schema.inputs if name in times and first in times):
            for row, pair in enumerate(zip(times[name], times[first], strict=True)):
                check_span(name, *pair, locate(data, name, row))
    return set_times(from_fields(values, fields, data.inputs, data), times)


def _check_histories(data: Dataset, schema: Schema) -> None:
    """Refuse frames outside those of training, for a model that takes or gives all at once."""
    times = times_of(data)
    with_times(data.fields, data.inputs | data.outputs, times)
    ends = [runs for name, runs in times.items() if name in schema.outputs]
    for name, known in schema.fields.items():
        if known.frames and known.frames.times and name in times:
            frames = np.array(known.frames.times)
            for row, run in enumerate(times[name]):
                if name in schema.outputs:
                    check_span(name, frames, run, "the training runs")
                else:
                    last = max((runs[row][-1] for runs in ends), default=np.inf)
                    check_span(name, run, frames[frames <= last], locate(data, name, row))
                    _check_not_far_longer(name, run, frames, locate(data, name, row))
        elif known.frames and name in data.fields:
            count, trained = data.fields[name].frame_count, known.frames.count
            if count > trained or (
                count < trained and (known.frames.times or name in schema.inputs)
            ):
                remedy = " Give their times, with times=." if known.frames.times else ""
                raise OplearnError(f"Field {name!r} has {count} frames, and had {trained}.{remedy}")


def _check_not_far_longer(name: str, times: Numbers, trained: Numbers, place: str) -> None:
    """Refuse a history in too small a unit of time, of which the model would see the start."""
    if np.ptp(times) > _LONGEST * np.ptp(trained) > 0:
        raise OplearnError(
            f"The times of {name!r} run to {times[-1]:g} in {place}, and those of training only to "
            f"{trained[-1]:g}. Check their unit. If it is right, cut the history off there."
        )
