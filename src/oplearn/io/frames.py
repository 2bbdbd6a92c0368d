"""The two tasks in a simulation in time: stepping, or from the first frame to the later ones."""

from dataclasses import replace

from oplearn.base.errors import OplearnError
from oplearn.data.field import read_layout
from oplearn.data.grid import MAX_AXES, Axis, cells
from oplearn.io.reading import Geometry, Labelled, Reading, axis_through

FIRST_FRAME = "{}_0"


def split_frames(reading: Reading) -> Reading:
    """Turn each evolving field `u` into its first frame `u_0` and its later frames `u`."""
    fields, origins, firsts = {}, dict(reading.origins), {}
    for name, entry in reading.fields.items():
        if not entry.evolves:
            fields[name] = entry
            continue
        first = firsts[name] = entry.first or FIRST_FRAME.format(name)
        fields[first], origins[first] = _frame(entry, 0), origins[name]
        if later := _later(entry):
            fields[name] = later
    initial = [firsts[name] for name in reading.outputs or () if name in firsts]
    inputs = None if reading.inputs is None else initial + reading.inputs
    return replace(reading, fields=fields, origins=origins, inputs=inputs)


def stated_time_step(name: str, entry: Labelled, labels: str | None) -> float | None:
    """The time between the frames of a field, if its file says."""
    layout = read_layout(name, entry.values.shape, labels, frames=True)
    time, frames = entry.geometry_by_axis()[layout.index("t")], entry.values.shape[1:]
    count = frames[layout.index("t")]
    if isinstance(time, Axis) and time.name != "t" and entry.times and len(entry.times[0]) == count:
        time = axis_through("t", entry.times[0])  # an axis of space is as long
    if isinstance(time, str):
        fault = "are not evenly spaced" if "evenly" in time else "differ between samples"
        raise OplearnError(
            f"The times of the frames of {name!r} {fault}, so no one step fits them. Resample "
            "them. To train on them regardless, give time_step= (--time-step)."
        )
    if not isinstance(time, Axis) or time.name != "t" or time.assumed:
        return None
    return float(f"{time.extent / cells(count, time.nodes):.7g}")


def _time(entry: Labelled) -> tuple[int, int]:
    """The position of the time axis among the labels, and the number of frames."""
    index = (entry.labels or ()).index("t")
    return index, entry.values.shape[1 + index]


def _frame(entry: Labelled, frame: int) -> Labelled:
    index, _ = _time(entry)
    labels, geometry = list(entry.labels or ()), list(entry.geometry_by_axis())
    del labels[index], geometry[index]
    values = entry.values.take(1 + index, frame)
    return Labelled(values, tuple(labels), tuple(geometry), entry.unit)


def _later(entry: Labelled) -> Labelled | None:
    index, frames = _time(entry)
    if frames == 1:
        return None
    if frames == 2 or len(set(entry.labels or ()) - {"c"}) > MAX_AXES:
        return _frame(entry, frames - 1)
    geometry = list(entry.geometry_by_axis())
    geometry[index] = _from_second_frame(geometry[index], frames)
    values = entry.values.cut(1 + index, 1, frames)
    return Labelled(values, entry.labels, tuple(geometry), entry.unit)


def _from_second_frame(time: Geometry, frames: int) -> Geometry:
    if isinstance(time, str):
        return time
    time = time or Axis("t", 1.0, 0.0, "endpoints", "free")
    step = time.extent / (frames - 1)
    return replace(time, origin=time.origin + step, extent=time.extent - step)
