"""The steady view of runs that hold a series in time."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import listing
from oplearn.data.lazy import concatenate
from oplearn.io.reading import Labelled, Reading

# If this share of the runs end at one time, that is the time at which all were meant to end.
AGREEMENT = 0.6


def last_frames(reading: Reading, names: Collection[str] | None = None) -> Reading:
    """Return the reading with each run's last frame in place of its series, and a note on that.

    It changes the fields in space that have `times`: all of them, or those among `names`.
    """
    fields, errors, ends, taken = dict(reading.fields), dict(reading.errors), set(), []
    for name, entry in reading.fields.items():
        in_space = {"t"} < set(entry.labels or ()) - {"c"}
        if not (entry.times and in_space and name in (names or [name])):
            continue
        fields[name] = _last_frame(entry)
        of_cases = Path(reading.origins[name].places[0]).is_dir()
        longest = max(entry.times, key=len)
        if len(longest) == 1 or entry.not_data:
            continue
        for run, times in enumerate(entry.times):
            if len(times) == 1 and times[0] == longest[0]:
                del fields[name]
                errors[name] = (
                    f"{name!r} has only its first time, {times[0]:g}, in "
                    f"{reading.origins[name].locate(run)}, while other runs go on to "
                    f"{longest[-1]:g}. That is no result: finish the run, or leave it out."
                )
                break
        else:
            taken.append(name)
            fields[name] = replace(fields[name], stopped=_stopped_early(entry.times, of_cases))
            ends |= {float(times[-1]) for times in entry.times}
    notes = list(reading.notes)
    if taken:
        first, last = f"{min(ends):g}", f"{max(ends):g}"
        when = f"t = {last}" if first == last else f"from t = {first} to {last}, by run"
        notes.append(f"The last time of each series is taken ({when}): {listing(taken)}.")
    return replace(reading, fields=fields, errors=errors, notes=notes)


def _stopped_early(
    times: Sequence[NDArray[np.float64]], of_cases: bool
) -> tuple[tuple[int, str], ...]:
    """Return the runs that end before the time at which most agree, each with both times.

    A steady case of OpenFOAM that converges writes a last iteration between its regular ones.
    """
    ends = np.array([run_times[-1] for run_times in times])
    usual_end = np.sort(ends)[len(ends) // 2]
    complete = [
        run_times for run_times in times if np.isclose(run_times[-1], usual_end, rtol=1e-3, atol=0)
    ]
    if len(complete) < AGREEMENT * len(times):
        return ()
    interval = np.diff(complete[0], prepend=0)[-1] or 1
    converged = (ends % 1 == 0) & (ends % interval != 0) & of_cases
    early = np.flatnonzero((ends < usual_end - 1e-3 * abs(usual_end)) & ~converged)
    return tuple(
        (int(run), f"at t = {ends[run]:g}, where most end at {usual_end:g}") for run in early
    )


def _last_frame(entry: Labelled) -> Labelled:
    labels, geometry = list(entry.labels or ()), list(entry.geometry_by_axis())
    axis = labels.index("t")
    del labels[axis], geometry[axis]
    parts = [
        part.take(1 + axis, part.shape[1 + axis] - 1) for part in entry.parts or [entry.values]
    ]
    entry = replace(entry, labels=tuple(labels), geometry=tuple(geometry), times=(), evolves=False)
    if len({part.shape[1:] for part in parts}) == 1:
        return replace(entry, values=concatenate(parts), parts=(), uneven="")
    return replace(entry, values=Labelled.ragged(tuple(parts), "").values, parts=tuple(parts))
