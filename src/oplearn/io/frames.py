"""The tasks in a simulation in time: its end, stepping, or the later frames from the first."""

from dataclasses import replace

from oplearn.data.axis import Axis
from oplearn.data.describe import Axes
from oplearn.data.grid import MAX_AXES
from oplearn.data.lazy import concatenate
from oplearn.io.reading import Geometry, Labelled, Reading, axis_through
from oplearn.io.runs.times import last_frames
from oplearn.io.tables.nodes import NODE_TABLES

FIRST_FRAME = "{}_0"


def steady_view(reading: Reading, axes: Axes, inputs: list[str]) -> Reading:
    """Keep only the last frame of each series on a mesh, unless time is asked for.

    Time is asked for by trajectories, by a t in `axes`, or by an input that is a history.
    """
    if not reading.meshes and reading.layout != NODE_TABLES:
        return reading
    labels = {name: set(entry.labels or ()) - {"c"} for name, entry in reading.fields.items()}
    stated = (
        {} if isinstance(axes, str) else {k: str(text).split() for k, text in (axes or {}).items()}
    )
    asked = reading.trajectories or any(labels.get(name) == {"t"} for name in inputs)
    asked |= isinstance(axes, str) and "t" in axes.split()
    steady = [
        name
        for name in reading.fields
        if labels[name] > {"t"} and not ("t" in stated[name] if name in stated else asked)
    ]
    return last_frames(reading, steady) if steady else reading


def split_frames(reading: Reading) -> Reading:
    """Turn each evolving field `u` into its first frame `u_0` and its later frames `u`."""
    fields, origins, firsts = {}, dict(reading.origins), {}
    for name, entry in reading.fields.items():
        if not entry.evolves or entry.uneven:
            fields[name] = entry
            continue
        first = firsts[name] = entry.first or FIRST_FRAME.format(name)
        fields[first], origins[first] = _frame(entry, 0), origins[name]
        if later := _later(entry):
            fields[name] = later
    initial = [firsts[name] for name in reading.outputs or () if name in firsts]
    inputs = None if reading.inputs is None else initial + reading.inputs
    return replace(reading, fields=fields, origins=origins, inputs=inputs)


def _frame(entry: Labelled, frame: int) -> Labelled:
    """Return one frame of each sample of a field. Frame −1 is each sample's own last."""
    index = (entry.labels or ()).index("t")
    labels, geometry = list(entry.labels or ()), list(entry.geometry_by_axis())
    del labels[index], geometry[index]
    parts = entry.parts or [entry.values]
    values = concatenate([part.take(1 + index, frame % part.shape[1 + index]) for part in parts])
    return Labelled(values, tuple(labels), tuple(geometry), entry.unit)


def _later(entry: Labelled) -> Labelled | None:
    index = (entry.labels or ()).index("t")
    frames = entry.values.shape[1 + index]
    if frames == 1:
        return None
    if frames == 2 or len(set(entry.labels or ()) - {"c"}) > MAX_AXES:
        return _frame(entry, -1)
    geometry = list(entry.geometry_by_axis())
    geometry[index] = _from_second_frame(geometry[index], frames)
    return replace(
        entry,
        values=entry.values.cut(1 + index, 1, frames),
        parts=tuple(part.cut(1 + index, 1, frames) for part in entry.parts),
        geometry=tuple(geometry),
        times=tuple(times[1:] for times in entry.times),
        evolves=False,
        warning="",
    )


def _from_second_frame(time: Geometry, frames: int) -> Geometry:
    time = time or Axis.unstated("t")
    if not isinstance(time, Axis):
        return time
    if time.places:
        return axis_through("t", time.coordinates(frames)[1:])
    step = time.extent / (frames - 1)
    return replace(time, origin=time.origin + step, extent=time.extent - step, assumed=False)
