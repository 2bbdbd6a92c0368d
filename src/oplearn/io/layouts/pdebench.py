"""PDEBench: fields ([N,] T, X[, Y, Z]) beside `x-coordinate`, groups, or incompressible flow."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from oplearn.data.lazy import Shape
from oplearn.io.formats.attributes import WARNING
from oplearn.io.formats.file import Contents
from oplearn.io.layouts.groups import split_groups, stack_groups
from oplearn.io.layouts.plain import read_plain
from oplearn.io.reading import Labelled, Reading, axis_through

NAME = "PDEBench"
EVOLVING = ("tensor", "density", "pressure", "Vx", "Vy", "Vz")


def read_pdebench(contents: Contents) -> Reading | None:
    if "x-coordinate" in contents.arrays:
        return _read_fields(contents)
    if contents.arrays.keys() == {"force", "particles", "velocity", "t"}:
        return _read_incompressible(contents)
    return _read_grouped(contents)


def _read_fields(contents: Contents) -> Reading | None:
    """Read a PDEBench file whose fields lie beside their coordinates, or return None.

    The training files are stacks of runs. A test file, such as a shock tube's, is one run.
    """
    names = [name for name in EVOLVING if name in contents.arrays]
    shapes = {contents.arrays[name].shape for name in names}
    if len(shapes) != 1 or not (labels := _labels(contents, shape := shapes.pop())):
        return None
    stacked = len(shape) > len(labels)
    reading = replace(read_plain(contents), layout=NAME, stacked=stacked)
    for name in names:
        # The files name no boundary. The scalar equations in 1D all are periodic, and a
        # compressible flow says so in its file's name.
        periodic = (name, len(labels)) == ("tensor", 2) or "periodic" in contents.file.path.name
        reading.fields[name] = _evolving(contents, name, labels, "{}-coordinate", periodic)
    if stacked and "nu" in reading.fields and "tensor" in names and shape[1] == 1:  # Darcy
        tensor = reading.fields["tensor"]
        space = Labelled(tensor.values.take(1, 0), labels[1:], tensor.geometry[1:])
        reading.fields["tensor"] = replace(space, warning=tensor.warning)
        reading.fields["nu"] = replace(space, values=contents.arrays["nu"])
        return replace(reading, inputs=["nu"], outputs=["tensor"])
    return replace(reading, inputs=[], outputs=names)


def _labels(contents: Contents, shape: Shape) -> tuple[str, ...]:
    """Return the labels of time and of the axes whose coordinates the shape ends with.

    There are none if the file is not PDEBench's.
    """
    vectors = [contents.arrays.get(f"{label}-coordinate") for label in "xyz"]
    lengths = tuple(vector.size for vector in vectors if vector)
    for count in range(len(lengths), 0, -1):
        if shape[-count:] != lengths[:count]:
            continue
        is_run = len(shape) == count + 1 and (
            _points(contents, "t-coordinate", "t", shape[0]) is not None
        )
        if is_run or len(shape) == count + 2:
            return ("t", *"xyz"[:count])
    return ()


def _read_incompressible(contents: Contents) -> Reading | None:
    """Read PDEBench's incompressible flow, or return None if the file holds other arrays.

    It has `velocity` (N, T, X, Y, 2), `particles` (N, T, X, Y, 1), `force` (N, X, Y, 2) and `t` (N,
    T).
    """
    shape = {name: array.shape for name, array in contents.arrays.items()}
    flow = shape["velocity"]
    fitting = {"particles": (*flow[:-1], 1), "force": (*flow[:1], *flow[2:]), "t": flow[:2]}
    if len(flow) != 5 or flow[-1] != 2 or shape != fitting | {"velocity": flow}:
        return None
    reading = replace(read_plain(contents), layout=NAME, stacked=True)
    fields = reading.fields
    times = fields["t"].values.whole().astype(np.float64)
    fields["t"] = replace(fields["t"], not_data="the times of the frames")
    fields["force"] = replace(fields["force"], labels=("x", "y", "c"))
    for name in ("velocity", "particles"):
        fields[name] = replace(
            fields[name],
            labels=("t", "x", "y", "c"),
            geometry=(axis_through("t", times[0]), None, None, None),
            times=tuple(times),
            evolves=True,
        )
    fields.pop("latestIndex", None)  # how far the solver's loop had come
    return replace(reading, inputs=["force"], outputs=["velocity", "particles"])


def _read_grouped(contents: Contents) -> Reading | None:
    if not any(name.endswith("/grid/x") for name in contents.arrays):
        return None
    root, groups = split_groups(contents)
    runs = []
    for name, group in groups.items():
        run = Reading(f"{contents.file}/{name}", errors=group.errors)
        if data := group.arrays.get("data"):
            labels = ("t", *(axis for axis in "xyz" if f"grid/{axis}" in group.arrays), "c")
            if data.ndim != len(labels):
                return None
            run.fields["data"] = _evolving(group, "data", labels, "grid/{}", periodic=False)
        runs.append(run)
    if not any(run.fields for run in runs):
        return None
    return replace(stack_groups(root, runs), layout=NAME, inputs=[], outputs=["data"])


def _evolving(
    contents: Contents, name: str, labels: tuple[str, ...], pattern: str, periodic: bool
) -> Labelled:
    """Return an array as a field in time. `pattern` makes the name of each label's coordinates."""
    array = contents.arrays[name]
    points = {
        label: _points(contents, pattern.format(label), label, length)
        for label, length in zip(labels, array.shape[-len(labels) :], strict=True)
    }
    geometry = tuple(
        None if vector is None else axis_through(label, vector, periodic=periodic and label != "t")
        for label, vector in points.items()
    )
    times = () if points["t"] is None else (points["t"],)
    warning = contents.attributes.get(name, {}).get(WARNING, "")
    return Labelled(array, labels, geometry, evolves=True, times=times, warning=warning)


def _points(contents: Contents, name: str, label: str, length: int) -> NDArray[np.float64] | None:
    coordinates = contents.arrays.get(name)
    # The time coordinate may list one time more than there are frames.
    if coordinates is None or coordinates.size not in (length, length + (label == "t")):
        return None
    return coordinates.whole().ravel()[:length].astype(np.float64)
