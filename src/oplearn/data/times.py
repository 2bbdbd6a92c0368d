"""The times that a user states for the frames of a data set."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, listing, lookup
from oplearn.data.axis import UNEVENNESS, Numbers, even_step
from oplearn.data.field import Field
from oplearn.data.ragged import Ragged
from oplearn.data.values import Values, as_values

Times = dict[str, list[Numbers]]  # by field, for each run


def check_time_step(step: float | None) -> float | None:
    if step is None:
        return None
    if isinstance(step, bool) or not (isinstance(step, Real) and 0 < step < np.inf):
        raise OplearnError(f"time_step must be a finite number above zero, not {step!r}.")
    return float(step)


def frame_counts(values: Values, field: Field) -> list[int]:
    """Return the number of frames in each sample."""
    if isinstance(values, Ragged):
        return [sample.shape[field.layout.index("t")] for sample in values]
    return [field.frame_count] * len(values)


def read_times(given: Any, fields: Mapping[str, Field], count: int) -> Times:
    """Return the times of each run by field, from the argument `times=`.

    That is a vector for all runs or one for each, or a mapping of those by field.
    """
    framed = {name: field for name, field in fields.items() if field.frames}
    if not framed:
        raise OplearnError("times= needs a field with frames. Label them t, as in axes='n t x'.")
    if not isinstance(given, Mapping):
        return dict.fromkeys(framed, _by_run(given, count))
    for name in given:
        lookup("field with frames", name, framed, "the data set, but `times` names it")
    return {name: _by_run(times, count) for name, times in given.items()}


def with_times(
    fields: Mapping[str, Field], values: Mapping[str, Values], times: Times, *, alike: bool = True
) -> dict[str, Field]:
    """Return the fields, each with its time step if that is even. Refuse unfitting times.

    With `alike`, states and a forcing need the same frames, unless each has its own times. Without
    it, times may go on beyond the frames, to those that are asked for.
    """
    timed, stepped = dict(fields), {}
    for name, field in fields.items():
        if not field.frames:
            continue
        counts = frame_counts(values[name], field)
        for row, (run, count) in enumerate(zip(times.get(name, ()), counts, strict=False)):
            if len(run) < count or (alike and len(run) > count):
                raise OplearnError(
                    f"Field {name!r} has {count} frames in sample {row}, and {len(run)} times. "
                    "A field with other frames gets its own, as in times={'u': t, 'power': s}."
                )
        if name in times and max(map(len, times[name])) > 1:
            timed[name] = replace(field, frames=replace(field.frames, step=step_of(times[name])))
        if field.frames.stepped:
            stepped[name] = counts
    if alike and not stepped.keys() <= times.keys() and len(set(map(tuple, stepped.values()))) > 1:
        described = listing(f"{name!r} has {fields[name].frame_count}" for name in stepped)
        raise OplearnError(
            f"The states and the forcing differ in their frames: {described}. Give the times of "
            "each, as in times={'u': t, 'power': s}."
        )
    return timed


def step_of(runs: list[Numbers]) -> float | None:
    """Return the time between two frames, or None unless it is the same throughout all runs."""
    steps = [even_step(run) for run in {id(run): run for run in runs}.values() if len(run) > 1]
    even = [step for step in steps if step]
    if not even or len(even) < len(steps) or np.ptp(even) > 1e-3 * even[0]:
        return None
    return float(f"{even[0]:.7g}")


def same_times(first: Numbers, second: Numbers) -> bool:
    """Tell whether two vectors of times agree, but for rounding."""
    if len(first) != len(second):
        return False
    tolerance = UNEVENNESS * np.gradient(first) / 10 if len(first) > 1 else 1e-6 * np.abs(first)
    return first is second or bool((np.abs(first - second) <= tolerance).all())


def _by_run(given: Any, count: int) -> list[Numbers]:
    if not (hasattr(given, "__len__") and len(given)):
        raise OplearnError(f"times= lists the time of each frame, unlike {given!r}.")
    shared = np.ndim(given[0]) == 0
    runs = [np.array(as_values("times", run), float) for run in ([given] if shared else given)]
    if not shared and len(runs) != count:
        raise OplearnError(f"times= has {len(runs)} runs, and the fields have {count}.")
    for row, run in enumerate(runs):
        if run.ndim != 1 or not (np.isfinite(run).all() and (np.diff(run) > 0).all()):
            raise OplearnError(
                f"The times{f' of sample {row}' * (not shared)} must be finite, and rise from each "
                "frame to the next. After a restart, leave out the frames that were repeated."
            )
    return runs * count if shared else runs
