"""Arrays with named dimensions, from netCDF, Zarr, xarray or HDF5's dimension scales."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Axis
from oplearn.data.labels import COMPONENTS
from oplearn.data.lazy import LazyArray, concatenate, held
from oplearn.data.points import POINTS
from oplearn.io.dimensions import SAMPLES, SPACE, Dimensions, is_latitude, on_clock
from oplearn.io.formats.attributes import DIMENSIONS, TEXT, WARNING
from oplearn.io.formats.conventions import LIMITS, PACKING
from oplearn.io.formats.file import Contents
from oplearn.io.formats.tiles import moved_to_front
from oplearn.io.layouts.variables import Variables
from oplearn.io.reading import Geometry, Labelled, Reading, axes_through, axis_through
from oplearn.io.runs.sample_axis import SHORT

# Attributes that say how values were stored, and so do not hold for results.
STORAGE = (*PACKING, *LIMITS, DIMENSIONS, TEXT, WARNING, "CLASS", "NAME", "actual_range")


def label_by_dimensions(contents: Contents, reading: Reading) -> None:
    """Give the fields that name their dimensions their labels, coordinates, times and samples."""
    if not any(any(entry.get(DIMENSIONS, ())) for entry in contents.attributes.values()):
        return
    file = Variables(contents)
    for name in file.dimensions.keys() & contents.arrays.keys():
        if reason := file.not_data.get(name, ""):
            reading.fields[name] = replace(reading.fields[name], geometry=(), not_data=reason)
        if not reason or name in file.curvilinear.values():
            entry = replace(reading.fields[name], not_data=reason)
            try:
                reading.fields[name] = _field(file, name, entry)
            except OplearnError as error:
                del reading.fields[name]
                reading.errors[name] = f"{reading.place}: {error}"
    if file.samples:
        reading.stacked = True
    elif any(file.labels[one] for one in file.main):
        reading.stacked = False
    if file.on_points:
        reading.points = POINTS
        reading.fields[POINTS] = Labelled(_points(file))
    reading.curvilinear = file.curvilinear
    reading.run_names = _run_names(file)
    reading.dimensions = _record(file)
    if len(file.samples) > 1:
        reading.notes.append(f"Each combination of {' and '.join(file.samples)} is one sample.")


def _field(file: Variables, name: str, entry: Labelled) -> Labelled:
    """Return a variable as a field, with its samples first and its axes described."""
    dimensions = [one for one in file.dimensions[name] if one not in file.samples_of(name)]
    values = _by_sample(file, name)
    if name in file.curvilinear.values() and "t" in (
        labels := [file.labels[d] for d in dimensions]
    ):
        values = values.take(values.ndim - len(dimensions) + labels.index("t"), 0)
        del dimensions[labels.index("t")]
    geometry, times, names = [], (), ()
    for dimension in dimensions:
        label, coordinate = file.labels[dimension], file.along.get(dimension)
        axis: Geometry = None
        if label == COMPONENTS:
            names = tuple(file.attributes.get(dimension, {}).get(TEXT) or ())
        if coordinate:
            shared = file.arrays[coordinate].ndim == 1
            points = file.arrays[coordinate] if shared else _by_sample(file, coordinate)
            rows = np.atleast_2d(points.whole()).astype(np.float64)
            stated = file.attributes[coordinate]
            if label == "t":
                rows = on_clock(rows, stated, _clock(file), repr(coordinate))
            elif label == "x" and str(stated.get("units")).startswith("degree"):
                rows = np.unwrap(rows, period=360)  # across the date line
            rows = rows[:1] if (rows == rows[:1]).all() else rows
            # When a run starts does not change what it does.
            steps = np.diff(rows) if label == "t" else rows
            if len(rows) == 1 or np.allclose(steps, steps[0], rtol=1e-6, atol=0):
                axis = axis_through(label or dimension, rows[0])
            else:
                axis = axes_through(label or dimension, rows)
            if isinstance(axis, Axis) and is_latitude(coordinate, stated):
                axis = replace(axis, latitude=bool(np.abs(rows).max() <= 90))
            times = tuple(rows) if label == "t" else times
        geometry.append(axis)
    return replace(
        entry,
        values=values,
        labels=_of_axes(file, dimensions),
        geometry=tuple(geometry),
        times=times,
        component_names=names,
    )


def _clock(file: Variables) -> dict[str, Any]:
    """Return the attributes of the times of the main variable, which all others are put on."""
    names = [
        file.along[one]
        for one in (*file.main, *file.along)
        if file.labels[one] == "t" and one in file.along
    ]
    return file.attributes[names[0]]


def _by_sample(file: Variables, name: str) -> LazyArray:
    """Return a variable with one axis of samples in front, repeated along it if need be."""
    array, dimensions = file.arrays[name], file.dimensions[name]
    if not (samples := file.samples_of(name)):
        return array
    array = moved_to_front(array, [dimensions.index(one) for one in samples if one in dimensions])
    for axis, dimension in enumerate(samples):
        if dimension not in dimensions:
            array = array.repeat(axis, file.lengths[dimension])
    for _ in samples[1:]:
        array = concatenate([array.take(0, index) for index in range(len(array))])
    is_small = prod(array.shape[1:]) == 1
    return held(np.array(array.whole())) if is_small else array


def _of_axes(file: Variables, dimensions: list[str]) -> tuple[str, ...] | None:
    """Return the labels of these dimensions, or None if their names leave the labels open.

    An unknown dimension is space, as an axis without a name is, unless it may hold components.
    """
    labels: list[Any] = [file.labels[one] for one in dimensions]
    in_use = {file.labels[one] for one in file.main} | set(labels)
    free = [label for label in SPACE if label not in in_use and not file.on_points]
    if dimensions and not any(labels):
        return None
    for axis, dimension in enumerate(dimensions):
        if not labels[axis]:
            has_coordinates = dimension in file.along
            if not free or (1 < file.lengths[dimension] <= SHORT and not has_coordinates):
                return None
            labels[axis] = free.pop(0)
    long = [label for label, one in zip(labels, dimensions, strict=True) if file.lengths[one] > 1]
    return tuple(labels) if len(set(long)) == len(long) and SAMPLES not in labels else None


def _points(file: Variables) -> LazyArray:
    """Return the scattered coordinates, side by side along a last axis."""
    columns = [_by_sample(file, name) for name in file.on_points]
    stacked = concatenate([column.repeat(0, 1) for column in columns])
    return stacked.transpose([*range(1, stacked.ndim), 0])


def _run_names(file: Variables) -> list[str] | None:
    """Return the texts along the sample dimension, if they tell the samples apart."""
    for name in [*file.samples, *file.dimensions] if len(file.samples) == 1 else ():
        text = file.attributes.get(name, {}).get(TEXT) or []
        named = name in file.samples or name in file.declared or "name" in name.lower()
        distinct = text and len(set(text)) == len(text)
        if distinct and named and file.dimensions[name][0] in file.samples:
            return list(text)
    return None


def _record(file: Variables) -> Dimensions:
    coordinates = {*file.lengths, *file.declared, *file.not_data} & file.dimensions.keys()
    times = [name for one, name in file.along.items() if file.labels[one] == "t"]
    clock = {k: v for k, v in _clock(file).items() if k in ("units", "calendar")} if times else {}
    return Dimensions(
        labels=file.labels,
        of_variable=file.dimensions,
        coordinates={
            name: values
            for name in sorted(coordinates)
            if (values := file.arrays.get(name) or file.attributes.get(name, {}).get(TEXT))
        },
        attributes={
            name: {key: value for key, value in entry.items() if key not in STORAGE}
            | (clock if name in times else {})
            for name, entry in file.attributes.items()
            if name in file.arrays or name in file.dimensions
        },
    )
