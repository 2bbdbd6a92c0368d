"""The Well: self-describing files, whose arrays omit the axes along which they are constant."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.data.lazy import Box, LazyArray, full_box
from oplearn.io.formats.attributes import WARNING
from oplearn.io.formats.file import Contents
from oplearn.io.reading import Geometry, Labelled, Reading, axes_through, axis_through

# The number of trailing component axes in each group of fields.
TENSOR_ORDER = {"t0_fields": 0, "t1_fields": 1, "t2_fields": 2}


def read_well(contents: Contents) -> Reading | None:
    dimensions = contents.attributes.get("dimensions", {}).get("spatial_dims")
    if not dimensions or "n_trajectories" not in contents.attributes.get("/", {}):
        return None
    dimensions = _listed(dimensions)
    count = contents.attributes["/"]["n_trajectories"]
    lengths = [contents.arrays[f"dimensions/{name}"].shape[-1] for name in dimensions]
    labels = tuple("xyz"[: len(dimensions)])
    space = tuple(_axis(contents, *pair) for pair in zip(dimensions, labels, strict=True))
    time = _axis(contents, "time", "t")
    times: tuple[NDArray[np.float64], ...] = ()
    if stored := contents.arrays.get("dimensions/time"):
        times = tuple(np.atleast_2d(stored.whole()).astype(np.float64))

    reading = Reading(str(contents.file), layout="The Well", stacked=True)
    reading.inputs, reading.outputs = [], []
    reading.errors = {path.rpartition("/")[2]: error for path, error in contents.errors.items()}
    for path, array in contents.arrays.items():
        group, _, name = path.partition("/")
        if group not in (*TENSOR_ORDER, "scalars"):
            continue
        flags = contents.attributes.get(path, {})
        timed = bool(flags.get("time_varying"))
        if not flags.get("sample_varying"):
            array = array.repeat(0, count)
        if group == "scalars":
            entry = Labelled(array if timed or array.ndim == 1 else array.take(1, 0), (), ())
        else:
            varying = _listed(flags.get("dim_varying", [True] * len(lengths)))
            entry = _field(array, 1 + timed, lengths, varying, TENSOR_ORDER[group])
            extra = ("c",) * (entry.values.ndim - 1 - timed - len(labels))
            entry = replace(entry, labels=labels + extra, geometry=space + (None,) * len(extra))
        if timed:
            entry = replace(entry, labels=("t", *(entry.labels or ())), times=times)
            entry = replace(entry, geometry=(time, *entry.geometry), evolves=group != "scalars")
        reading.fields[name] = replace(entry, warning=flags.get(WARNING, ""))
        # A scalar that varies in time may be a forcing or a result, so it joins neither side.
        if entry.evolves or not timed:
            (reading.outputs if timed else reading.inputs).append(name)
    return reading


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _axis(contents: Contents, dimension: str, label: str) -> Geometry:
    coordinates = contents.arrays.get(f"dimensions/{dimension}")
    if coordinates is None:
        return None
    kind = contents.attributes["/"].get("grid_type", "cartesian")
    if kind != "cartesian" and label != "t":
        return f"its grid is {kind}, but it is treated as a box"
    rows = coordinates.whole().reshape(-1, coordinates.shape[-1]).astype(np.float64)
    periodic = any(
        str(condition.get("bc_type")).lower() == "periodic"
        and dimension in _listed(condition.get("associated_dims"))
        for path, condition in contents.attributes.items()
        if path.startswith("boundary_conditions/")
    )
    steps = np.diff(rows) if label == "t" else rows - rows[0, 0]
    if np.allclose(steps, steps[0], rtol=0, atol=1e-3 * np.abs(np.diff(rows)).min(initial=np.inf)):
        return axis_through(label, rows[0], periodic=periodic)
    return axes_through(label, rows, periodic=periodic)


def _field(
    array: LazyArray, first: int, lengths: list[int], varying: list[bool], order: int
) -> Labelled:
    """Return an array as a field on the whole grid, with one axis of components.

    The axes of the grid start at the array's axis `first`.
    """
    # The specification leaves a constant axis out; the project's loader expects a length of one.
    for axis, (length, varies) in enumerate(zip(lengths, varying, strict=True), start=first):
        if not varies and array.shape[axis : axis + 1] == (1,):
            array = array.take(axis, 0)
        if not varies and array.ndim < first + len(lengths) + order:
            array = array.repeat(axis, length)
    return Labelled(_merged(array) if array.ndim == first + len(lengths) + 2 else array)


def _merged(array: LazyArray) -> LazyArray:
    """Return the array with its last two axes merged into one."""

    def read(box: Box) -> NDArray[Any]:
        values = array.read((*box[:-1], *full_box(array.shape[-2:])))
        return values.reshape(*values.shape[:-2], -1)[..., box[-1]]

    return replace(array, shape=(*array.shape[:-2], prod(array.shape[-2:])), read=read)
