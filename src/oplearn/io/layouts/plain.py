"""Arrays in no known layout, with whatever their coordinates and attributes say of them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oplearn.data.axis import Axis
from oplearn.data.lazy import LazyArray, Shape, held
from oplearn.io.formats.attributes import DIMENSIONS, WARNING
from oplearn.io.formats.file import Contents
from oplearn.io.layouts.named import label_by_dimensions
from oplearn.io.reading import Geometry, Labelled, Reading, axis_through
from oplearn.io.runs.sample_axis import coordinate_label

TIME = re.compile(r"t|[Tt]imes?")


class Coordinate(NamedTuple):
    """A sorted vector with a name such as x or time."""

    label: str
    points: NDArray[np.float64]


Coordinates = Mapping[str, Coordinate]


def read_plain(
    contents: Contents, place: str = "", inherited: Coordinates | None = None
) -> Reading:
    """Read the arrays and numeric attributes as fields.

    `inherited` holds the coordinates that lie outside a group.
    """
    reading = Reading(
        place or str(contents.file), errors=contents.errors, left_out=contents.left_out
    )
    local_coordinates = find_coordinates(contents)
    coordinates = {**(inherited or {}), **local_coordinates}
    for name, array in contents.arrays.items():
        attributes = contents.attributes.get(name, {})
        unit = attributes.get("units", "")
        entry = Labelled(array, unit=unit if isinstance(unit, str) else "")
        entry = replace(entry, warning=attributes.get(WARNING, ""))
        if name in local_coordinates:
            entry = replace(entry, values=array.squeeze(), not_data="a coordinate vector")
        elif not any(attributes.get(DIMENSIONS, ())):
            geometry = tuple(_along(length, array.shape, coordinates) for length in array.shape)
            times = _times(array, coordinates, contents)
            entry = replace(entry, labels=_labels(geometry), geometry=geometry, times=times)
        reading.fields[name] = entry
    label_by_dimensions(contents, reading)
    reading.fields |= {name: Labelled.of_text(text) for name, text in contents.texts.items()}
    reading.fields |= {
        name: Labelled.of_text(value)
        if isinstance(value, str)
        else Labelled(held(np.asarray(value)))
        for name, value in _single_attributes(contents).items()
        if name not in reading.names
    }
    return reading


def find_coordinates(contents: Contents) -> Coordinates:
    """Return the sorted vectors that are named like x or time."""
    coordinates = {}
    for name, array in contents.arrays.items():
        if array.ndim <= 2 and 1 < array.size in array.shape and (label := coordinate_label(name)):
            points = array.whole().astype(np.float64).ravel()
            steps = np.diff(points)
            if np.all(steps > 0) or np.all(steps < 0):
                coordinates[name] = Coordinate(label, points)
    return coordinates


def _labels(geometry: tuple[Geometry, ...]) -> tuple[str, ...] | None:
    """Return the labels of an array whose axes, but for the samples, each have their own vector."""
    # The samples may happen to be as many as the nodes of a later axis.
    placed = geometry[1:] if geometry and geometry[0] in (None, *geometry[1:]) else geometry
    names = tuple(axis.name for axis in placed if isinstance(axis, Axis))
    return names if 1 < len(placed) == len(set(names)) else None


def _along(length: int, shape: Shape, coordinates: Coordinates) -> Geometry:
    """Return the axis of this length, from the coordinate vectors that are as long.

    Space goes before time, which a field has in its `times` too.
    """
    fitting = {name: one for name, one in coordinates.items() if len(one.points) == length}
    in_space = {name: one for name, one in fitting.items() if one.label != "t"}
    fitting = in_space if len(in_space) >= shape.count(length) else fitting
    if not fitting:
        return None
    first, *others = fitting.values()
    tolerance = 1e-6 * np.ptp(first.points)
    if not all(np.allclose(one.points, first.points, rtol=0, atol=tolerance) for one in others):
        return (
            f"the coordinates {' and '.join(fitting)} are equally long, so the file does not say "
            "which belongs to which axis. Label the axes with axes= (--axes)"
        )
    return axis_through(first.label, first.points)


def _times(
    array: LazyArray, coordinates: Coordinates, contents: Contents
) -> tuple[NDArray[np.float64], ...]:
    """Return the times of the array's frames, if one of its axes may be time.

    There is one array of times for all samples, or one for each.
    """
    for one in coordinates.values():
        if one.label == "t" and len(one.points) in array.shape:
            return (one.points,)
    for name, times in contents.arrays.items() if array.ndim > 2 else ():
        if TIME.fullmatch(name) and times.shape == array.shape[:2]:
            rows = times.whole().astype(np.float64)
            if (np.diff(rows) > 0).all():
                return tuple(rows)
    return ()


def _single_attributes(contents: Contents) -> dict[str, float | str]:
    """Return the numbers and texts that the file and its groups state: often parameters."""
    return {
        f"{owner}/{key}".lstrip("/"): value
        for owner, attributes in contents.attributes.items()
        if not any(
            owner in table for table in (contents.arrays, contents.errors, contents.left_out)
        )
        for key, value in attributes.items()
        if isinstance(value, int | float | str)
        and not key.startswith(("_", "MATLAB_", "coordinates"))
        if not owner.startswith("#") and "CLASS" not in attributes
    }
