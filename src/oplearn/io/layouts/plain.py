"""Arrays in no known layout, with whatever their coordinates and attributes say of them."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oplearn.data.grid import Axis
from oplearn.io.formats.file import Contents
from oplearn.io.formats.hdf5 import DIMENSIONS
from oplearn.io.reading import Geometry, Labelled, Reading, axis_through
from oplearn.io.stored import Stored, held

COORDINATE = re.compile(r"(?:.*/)?(?:grid_?)?([xyzt])(?:ime|s|[-_]?(?:grid|coord\w*))?", re.I)
LABELS = {
    "x": ("x", "lon", "longitude"),
    "y": ("y", "lat", "latitude"),
    "z": ("z", "depth", "height", "level"),
    "t": ("t", "time"),
    "c": ("c", "channel", "channels", "component", "components"),
}
LABEL_OF = {word: label for label, words in LABELS.items() for word in words}

# The coordinate vectors of a file, by name: their length, and the axis that they describe.
Coordinates = Mapping[str, tuple[int, Geometry]]


def read_plain(
    contents: Contents, place: str = "", inherited: Coordinates | None = None
) -> Reading:
    reading = Reading(place or str(contents.file), faults=contents.faults, remarks=contents.remarks)
    own = find_coordinates(contents)
    coordinates = {**(inherited or {}), **own}
    sample_axes = set()
    for name, array in contents.arrays.items():
        attributes = contents.attributes.get(name, {})
        unit = attributes.get("units", "")
        entry = Labelled(array, unit=unit if isinstance(unit, str) else "")
        if name in own:
            entry = replace(entry, aside="a coordinate vector")
        elif any(dimensions := attributes.get(DIMENSIONS, ())):
            geometry = tuple(coordinates.get(word, (0, None))[1] for word in dimensions)
            entry = replace(entry, labels=_dimension_labels(dimensions), geometry=geometry)
            if entry.labels:
                sample_axes.add(len(entry.labels) < array.ndim)
        else:
            entry = replace(entry, geometry=_by_length(array, coordinates))
        reading.fields[name] = entry
    reading.stacked = any(sample_axes) if sample_axes else None
    reading.fields |= {
        name: Labelled(held(np.asarray(value)))
        for name, value in _numeric_attributes(contents).items()
        if name not in reading.names
    }
    return reading


def find_coordinates(contents: Contents) -> Coordinates:
    """NetCDF's coordinate variables, and sorted vectors named like x or time."""
    found = {}
    for name, array in contents.arrays.items():
        if array.ndim != 1:
            continue
        if contents.attributes.get(name, {}).get("CLASS") == "DIMENSION_SCALE":
            label = LABEL_OF.get(name.lower(), name)
            found[name] = (array.size, axis_through(label, array.whole()))
        elif (match := COORDINATE.fullmatch(name)) and array.size > 1:
            points = array.whole().astype(np.float64)
            steps = np.diff(points)
            if np.all(steps > 0) or np.all(steps < 0):
                found[name] = (array.size, axis_through(match[1].lower(), points))
    return found


def _dimension_labels(dimensions: list[str]) -> tuple[str, ...] | None:
    """Labels from NetCDF's dimension names. A first one of any other name counts the samples."""
    labels = [LABEL_OF.get(word.rpartition("/")[2].lower(), "") for word in dimensions]
    labels = labels if labels[0] else labels[1:]
    return tuple(labels) if all(labels) and len(set(labels)) == len(labels) else None


def _by_length(array: Stored, coordinates: Coordinates) -> tuple[Geometry, ...]:
    def along(length: int) -> Geometry:
        fitting = {name: axis for name, (size, axis) in coordinates.items() if size == length}
        if len({_position(axis) for axis in fitting.values()}) > 1:
            return (
                f"the coordinates {' and '.join(fitting)} are equally long, so the file does not "
                "say which belongs to which axis, and they are not used"
            )
        return min(fitting.values(), key=_is_time, default=None)

    return tuple(map(along, array.shape))


def _position(axis: Geometry) -> Geometry:
    return replace(axis, name="x") if isinstance(axis, Axis) else axis


def _is_time(axis: Geometry) -> bool:
    return isinstance(axis, Axis) and axis.name == "t"


def _numeric_attributes(contents: Contents) -> dict[str, float]:
    """Parameters are often kept as attributes of the file or of a group."""
    return {
        f"{owner}/{key}".lstrip("/"): value
        for owner, attributes in contents.attributes.items()
        if not any(owner in table for table in (contents.arrays, contents.faults, contents.remarks))
        for key, value in attributes.items()
        if isinstance(value, int | float) and not key.startswith(("_", "MATLAB_"))
        if not owner.startswith("#") and "CLASS" not in attributes
    }
