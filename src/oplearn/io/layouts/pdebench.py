"""PDEBench: fields (N, T, X[, Y, Z]) beside `x-coordinate`, or a group for each sample."""

from dataclasses import replace

from oplearn.io.formats.file import Contents
from oplearn.io.layouts.groups import split_groups, stack_groups
from oplearn.io.layouts.plain import read_plain
from oplearn.io.reading import Geometry, Labelled, Reading, axis_through

NAME = "PDEBench"
EVOLVING = ("tensor", "density", "pressure", "Vx", "Vy", "Vz")


def read_pdebench(contents: Contents) -> Reading | None:
    if "x-coordinate" in contents.arrays:
        return _read_stacked(contents)
    return _read_grouped(contents)


def _read_stacked(contents: Contents) -> Reading | None:
    arrays = {name: contents.arrays[name] for name in EVOLVING if name in contents.arrays}
    if not arrays or not all(3 <= array.ndim <= 5 for array in arrays.values()):
        return None
    reading = replace(read_plain(contents), layout=NAME, stacked=True)
    for name, array in arrays.items():
        labels = tuple("txyz"[: array.ndim - 1])
        # The files name no boundary. The scalar equations in 1D all are periodic, and a
        # compressible flow says so in its file's name.
        periodic = (name, array.ndim) == ("tensor", 3) or "periodic" in contents.file.path.name
        geometry = tuple(
            _axis(contents, f"{label}-coordinate", label, length, periodic and label != "t")
            for label, length in zip(labels, array.shape[1:], strict=True)
        )
        reading.fields[name] = Labelled(array, labels, geometry, evolves=True)
    if "nu" in reading.fields and "tensor" in arrays and arrays["tensor"].shape[1] == 1:  # Darcy
        space = Labelled(arrays["tensor"].take(1, 0), labels[1:], geometry[1:])
        reading.fields |= {"nu": replace(space, values=contents.arrays["nu"]), "tensor": space}
        return replace(reading, inputs=["nu"], outputs=["tensor"])
    return replace(reading, inputs=[], outputs=list(arrays))


def _read_grouped(contents: Contents) -> Reading | None:
    if not any(name.endswith("/grid/x") for name in contents.arrays):
        return None
    root, groups = split_groups(contents)
    runs = []
    for name, group in groups.items():
        run = Reading(f"{contents.file}/{name}", faults=group.faults)
        if data := group.arrays.get("data"):
            labels = ("t", *(axis for axis in "xyz" if f"grid/{axis}" in group.arrays), "c")
            if data.ndim != len(labels):
                return None
            geometry = tuple(
                _axis(group, f"grid/{label}", label, length, periodic=False)
                for label, length in zip(labels, data.shape, strict=True)
            )
            run.fields["data"] = Labelled(data, labels, geometry, evolves=True)
        runs.append(run)
    if not any(run.fields for run in runs):
        return None
    return replace(stack_groups(root, runs), layout=NAME, inputs=[], outputs=["data"])


def _axis(contents: Contents, name: str, label: str, length: int, periodic: bool) -> Geometry:
    coordinates = contents.arrays.get(name)
    # The time coordinate may list one time more than there are frames.
    if coordinates is None or coordinates.size not in (length, length + (label == "t")):
        return None
    return axis_through(label, coordinates.whole().ravel()[:length], periodic=periodic)
