"""The times and the uneven nodes that a band was calibrated on, and whether others match them."""

from typing import Any

import numpy as np

from oplearn.data.axis import Numbers
from oplearn.data.dataset import Dataset, times_of
from oplearn.data.schema import Schema
from oplearn.data.times import same_times
from oplearn.data.transfer import continued

Places = dict[str, dict[str, list[Numbers]]]  # by output and axis, for each run or once for all

_SLACK = 0.1  # of their span, by which a run may outlast calibration runs whose times differed


def places_of(schema: Schema, data: Dataset, steps: int, given: int) -> Places:
    """Return the times and the uneven nodes of the outputs for `data`.

    A rollout's times count from its last given frame.
    """
    places: Places = {}
    for name, field in schema.outputs_for(data.fields, steps).items():
        places[name] = {axis.name: [np.array(axis.places)] for axis in field.axes if axis.places}
        frames, stated = schema.outputs[name].frames, times_of(data).get(name)
        if frames and frames.times:
            places[name]["t"] = stated or [np.array(frames.times)]
        elif frames and frames.interpolated and frames.step:
            runs = [continued(run, given + steps, frames.step) for run in stated or [np.zeros(1)]]
            places[name]["t"] = [run[given:] - run[given - 1] for run in runs]
    return places


def places_to_json(places: Places) -> dict[str, Any]:
    """Return for each output and axis the values that all runs share, or else their span."""

    def entry(runs: list[Numbers]) -> dict[str, list[float]]:
        if all(same_times(runs[0], run) for run in runs):
            return {"values": runs[0].tolist()}
        return {"span": [float(min(run[0] for run in runs)), float(max(run[-1] for run in runs))]}

    return {name: {k: entry(runs) for k, runs in axes.items()} for name, axes in places.items()}


def other_places(calibrated: dict[str, Any], places: Places) -> str:
    """Return in words how `places` differ from the calibration's, or "" if they do not."""
    for name, axes in calibrated.items():
        for label in sorted(axes.keys() | places[name].keys()):
            entry, runs = axes.get(label), places[name].get(label)
            if entry and runs and all(_fits(entry, run) for run in runs):
                continue
            if label != "t" or not entry:
                return f"that of {name!r} was calibrated on other nodes along {label}"
            times = entry.get("values") or entry["span"]
            return f"that of {name!r} was calibrated at other times, {times[0]:g} to {times[-1]:g}"
    return ""


def _fits(entry: dict[str, list[float]], run: Numbers) -> bool:
    if "values" in entry:
        return same_times(np.array(entry["values"]), run)
    first, last = entry["span"]
    slack = _SLACK * (last - first)
    return bool(first - slack <= run[0] and run[-1] <= last + slack)
