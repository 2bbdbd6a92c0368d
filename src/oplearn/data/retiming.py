"""Puts runs with uneven or differing times on the frames that a model works with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers, lagrange
from oplearn.data.dataset import Dataset, from_fields, locate, set_times, times_of
from oplearn.data.lazy import Box, LazyArray
from oplearn.data.ragged import Ragged
from oplearn.data.times import same_times

# Nodes of the interpolation in time. An input such as a power curve has corners; a state has none.
LINEAR, CUBIC = 2, 4
_MOST_FRAMES = 4  # times those of the longest run


def on_model_frames(data: Dataset) -> Dataset:
    """Return the training samples on common frames, which the fields describe.

    They are read as needed.

    Trajectories get the median step. Other histories get the mean of their runs' times.
    """
    stated = {name: runs for name, runs in times_of(data).items() if name in data.fields}
    if not stated:
        return data
    fields, values, times = dict(data.fields), data.inputs | data.outputs, dict(stated)
    frames = {name: frames for name in stated if (frames := fields[name].frames)}
    if any(one.stepped for one in frames.values()):
        first = next(iter(data.outputs))
        if first not in stated:
            raise OplearnError(f"times= has none for the state {first!r}.")
        step = frames[first].step
        alike = all(all(map(same_times, stated[first], runs)) for runs in stated.values())
        if step and alike:
            return data
        step, even = step or _usual_step(stated[first]), bool(step)
        steps = [steps_through(run, step) for run in stated[first]]
        times = dict.fromkeys(stated, steps)
        frames = {
            k: replace(f, step=step, interpolated=not even or k in data.inputs)
            for k, f in frames.items()
        }
    else:
        for name, runs in stated.items():
            common, interpolated = _common_times(runs)
            frames[name] = replace(
                frames[name], times=(*common.tolist(),), interpolated=interpolated
            )
            whole = name in data.inputs  # a network takes every frame, so a short input holds on
            times[name] = [common if whole else common[common <= last_of(run)] for run in runs]
    for name, runs in stated.items():
        order = LINEAR if name in data.inputs else CUBIC
        for row, (run, wanted) in enumerate(zip(runs, times[name], strict=True)):
            if frames[name].stepped or name in data.outputs:
                check_span(name, run, wanted, locate(data, name, row))
        if not all(map(same_times, runs, times[name])):
            samples = (sample_of(values[name], row) for row in range(len(data)))
            axis = fields[name].layout.index("t")
            values[name] = Ragged(
                _interpolated(sample, axis, run, wanted, order)
                for sample, run, wanted in zip(samples, runs, times[name], strict=True)
            )
        count = len(frames[name].times) or max(map(len, times[name]))
        fields[name] = replace(fields[name], frames=replace(frames[name], count=count))
    return set_times(
        from_fields(values, fields, data.inputs, data, symmetries=data.symmetries), times
    )


def sample_of(values: Any, row: int) -> Any:
    """Return one sample of a field, still unread if it is lazy."""
    return values.take(0, row) if isinstance(values, LazyArray) else values[row]


def steps_through(times: Numbers, step: float) -> Numbers:
    """Return even steps from the first of `times`, as far as they stay within the last."""
    return times[0] + step * np.arange(int((times[-1] - times[0]) / step + 1e-6) + 1)


def last_of(times: Numbers) -> float:
    """Return the last time, plus what rounding may have taken from it."""
    return float(times[-1] + 1e-6 * (times[-1] - times[0]))


def check_span(name: str, own: Numbers, wanted: Numbers, place: str) -> None:
    """Refuse times that lie beyond a field's own by more than a tenth of a frame."""
    before, after = 0.1 * np.diff(own)[[0, -1]] if len(own) > 1 else (0.0, 0.0)
    if not len(wanted) or wanted[0] < own[0] - before or wanted[-1] > own[-1] + after:
        needed = f"from {wanted[0]:g} to {wanted[-1]:g}" if len(wanted) else "at other times"
        raise OplearnError(
            f"Field {name!r} is known from time {own[0]:g} to {own[-1]:g} in {place}, and is "
            f"needed {needed}."
        )


def _usual_step(runs: list[Numbers]) -> float:
    spans = [times[-1] - times[0] for times in runs if len(times) > 1]
    if not spans:
        raise OplearnError("The trajectories have one frame. Learning a step takes at least two.")
    step = np.median(np.concatenate([np.diff(times) for times in runs]))
    return float(f"{max(step, max(spans) / (_MOST_FRAMES * max(map(len, runs)))):.7g}")


def _common_times(runs: list[Numbers]) -> tuple[Numbers, bool]:
    """Return frames that span all runs, and whether any run has to be interpolated to them."""
    longest = max(runs, key=len)
    if all(same_times(run, longest[: len(run)]) for run in runs):
        return longest, False
    shares = np.linspace(0, 1, len(longest))
    paces = [np.interp(shares, np.linspace(0, 1, len(run)), run - run[0]) for run in runs]
    pace, start = np.mean(paces, 0), max(run[0] for run in runs)
    return start + (max(run[-1] for run in runs) - start) * pace / pace[-1], True


def _interpolated(sample: Any, axis: int, times: Numbers, wanted: Numbers, order: int) -> LazyArray:
    def read(box: Box) -> Any:
        matrix = lagrange(times, wanted[box[axis]].clip(times[0], times[-1]), order)
        first, last = np.flatnonzero(matrix.any(0))[[0, -1]].tolist()
        frames = np.asarray(sample[*box[:axis], first : last + 1, *box[axis + 1 :]], float)
        return np.moveaxis(np.tensordot(matrix[:, first : last + 1], frames, (1, axis)), 0, axis)

    shape = (*sample.shape[:axis], len(wanted), *sample.shape[axis + 1 :])
    return LazyArray(shape, np.dtype(float), read)


def cut_frames(data: Dataset, counts: Mapping[str, int], starts: Any = None) -> Dataset:
    """Keep at most so many frames of these fields, from the first or from each sample's start."""
    values, fields = data.inputs | data.outputs, dict(data.fields)
    for name, count in counts.items():
        field, whole = fields[name], values[name]
        axis = field.layout.index("t")
        if starts is None and not isinstance(whole, Ragged):
            values[name] = _cut(whole, 1 + axis, 0, count)
        else:
            firsts = enumerate([0] * len(data) if starts is None else starts)
            values[name] = Ragged(
                _cut(sample_of(whole, row), axis, at, count) for row, at in firsts
            )
        fields[name] = field.with_shape((*field.space.shape, values[name].shape[1 + axis]))
    return from_fields(values, fields, data.inputs, data)


def _cut(values: Any, axis: int, start: int, count: int) -> Any:
    index = (*[slice(None)] * axis, slice(start, start + count))
    return values.sliced(index) if isinstance(values, LazyArray) else values[index]
