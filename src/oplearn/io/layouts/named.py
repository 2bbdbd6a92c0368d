"""Arrays with named dimensions, from netCDF, Zarr, xarray or HDF5's dimension scales."""

import re
from dataclasses import replace
from itertools import takewhile
from math import prod
from typing import Any

import numpy as np

from oplearn.data.lazy import LazyArray, concatenate, held
from oplearn.io.dimensions import SAMPLES, SPACE, Dimensions, named_label, stated_label
from oplearn.io.formats.attributes import DIMENSIONS, TEXT, WARNING
from oplearn.io.formats.conventions import LIMITS, PACKING
from oplearn.io.formats.file import Contents
from oplearn.io.formats.tiles import moved_to_front
from oplearn.io.reading import Geometry, Labelled, Reading, axis_through
from oplearn.io.runs.sample_axis import SHORT

# Attributes by which a variable names others that describe its grid, with what those are.
REFERENCES = {
    "bounds": "the bounds of a coordinate",
    "climatology": "the bounds of a coordinate",
    "grid_mapping": "a map projection",
}
# Attributes that say how values were stored, and so do not hold for results.
STORAGE = (*PACKING, *LIMITS, DIMENSIONS, TEXT, WARNING, "CLASS", "NAME", "actual_range")
# Names that make an array a coordinate, even if no attribute says so.
POSITIONS = re.compile(r"(nav_|x)?(lon|lat)(g|gitude|itude)?(_rho)?|[xyz]", re.I)


def label_by_dimensions(contents: Contents, reading: Reading) -> None:
    """Give the fields that name their dimensions their labels, coordinates, times and samples."""
    if not any(any(entry.get(DIMENSIONS, ())) for entry in contents.attributes.values()):
        return
    grid = _Variables(contents)
    for name in grid.dimensions.keys() & contents.arrays.keys():
        if reason := grid.not_data.get(name, ""):
            reading.fields[name] = replace(reading.fields[name], geometry=(), aside=reason)
        if not reason or name in grid.curvilinear.values():
            reading.fields[name] = grid.field(name, replace(reading.fields[name], aside=reason))
    if grid.samples:
        reading.stacked = True
    elif any(grid.labels[one] for one in grid.main):
        reading.stacked = False
    reading.curvilinear = grid.curvilinear
    reading.run_names = grid.run_names()
    reading.dimensions = grid.record()
    if len(grid.samples) > 1:
        reading.notes.append(f"Each combination of {' and '.join(grid.samples)} is one sample.")


class _Variables:
    """The variables of one file, sorted into data and what describes the data's grid.

    Attributes:
        main: The dimensions of the largest variable of data.
        samples: The dimensions that count the samples. A sweep over two parameters has two.
        along: For each dimension of time or space, the variable that holds its coordinates.
    """

    def __init__(self, contents: Contents) -> None:
        self.arrays, self.attributes = contents.arrays, contents.attributes
        self.dimensions: dict[str, tuple[str, ...]] = {
            name: tuple(entry[DIMENSIONS])
            for name, entry in self.attributes.items()
            if any(entry.get(DIMENSIONS, ())) and (name in self.arrays or entry.get(TEXT))
        }
        self.lengths = {
            dimension: length
            for name, array in self.arrays.items()
            for dimension, length in zip(self.dimensions.get(name, ()), array.shape, strict=False)
        }
        self.declared = set(self._named_by("coordinates"))
        self.not_data = {n: why for key, why in REFERENCES.items() for n in self._named_by(key)}
        self.dimensions |= {name: () for name in self.not_data if name not in self.dimensions}
        data = [n for n in self.arrays if self.dimensions.get(n) and n not in self.not_data]
        largest = max(data, key=lambda n: (n not in self.declared, self.arrays[n].size), default="")
        self.main = self.dimensions.get(largest, ())
        self.labels = self._labels()
        self.samples = self._sample_dimensions()
        self.labels |= dict.fromkeys(self.samples, SAMPLES)
        self.along = {one: name for one in self.lengths if (name := self._coordinate(one))}
        self.curvilinear = self._curvilinear(data)
        self.not_data |= {name: why for name in data if (why := self._why_not_data(name))}

    def field(self, name: str, entry: Labelled) -> Labelled:
        """The variable with its samples first, and its axes described."""
        own = [one for one in self.dimensions[name] if one not in self.samples]
        values = self._by_sample(name)
        if name in self.curvilinear.values() and "t" in (labels := [self.labels[d] for d in own]):
            values = values.take(values.ndim - len(own) + labels.index("t"), 0)
            del own[labels.index("t")]
        geometry, times = [], ()
        for dimension in own:
            label, coordinate = self.labels[dimension], self.along.get(dimension)
            axis: Geometry = None
            if coordinate:
                shared = self.arrays[coordinate].ndim == 1
                points = self.arrays[coordinate] if shared else self._by_sample(coordinate)
                rows = np.atleast_2d(points.whole()).astype(np.float64)
                rows = rows[:1] if (rows == rows[0]).all() else rows
                # When a run starts does not change what it does.
                steps = np.diff(rows) if label == "t" else rows
                axis = f"its {dimension} coordinates differ between samples, so they are not used"
                if np.allclose(steps, steps[0], rtol=1e-6, atol=0):
                    axis = axis_through(label or dimension, rows[0])
                times = tuple(rows) if label == "t" else times
            geometry.append(axis)
        return replace(
            entry, values=values, labels=self._of_axes(own), geometry=tuple(geometry), times=times
        )

    def run_names(self) -> list[str] | None:
        """The text along the sample dimension, if that tells the samples apart."""
        for name in [*self.samples, *self.dimensions] if len(self.samples) == 1 else ():
            text = self.attributes.get(name, {}).get(TEXT) or []
            named = name in self.samples or name in self.declared or "name" in name.lower()
            distinct = text and len(set(text)) == len(text)
            if distinct and named and self.dimensions[name][0] in self.samples:
                return list(text)
        return None

    def record(self) -> Dimensions:
        coordinates = {*self.lengths, *self.declared, *self.not_data} & self.dimensions.keys()
        return Dimensions(
            labels=self.labels,
            of_variable=self.dimensions,
            coordinates={
                name: values
                for name in sorted(coordinates)
                if (values := self.arrays.get(name) or self.attributes.get(name, {}).get(TEXT))
            },
            attributes={
                name: {key: value for key, value in entry.items() if key not in STORAGE}
                for name, entry in self.attributes.items()
                if name in self.arrays or name in self.dimensions
            },
        )

    def _named_by(self, key: str) -> list[str]:
        """The variables that an attribute of any other one names, as in "lon lat"."""
        return [
            owner[: owner.rfind("/") + 1].lstrip("/") + word.rstrip(":")
            for owner, entry in self.attributes.items()
            if isinstance(text := entry.get(key), str)
            for word in text.split()[: None if key == "coordinates" else 1]
        ]

    def _label_of(self, name: str) -> str:
        return stated_label(self.attributes.get(name, {})) or named_label(name)

    def _labels(self) -> dict[str, str]:
        labels = {one: self._label_of(one) for one in self.lengths}
        for dimension in [one for one in labels if not labels[one]]:
            vectors = [n for n, names in self.dimensions.items() if names == (dimension,)]
            found = {
                self._label_of(name)
                for name in vectors
                if (name in self.declared or POSITIONS.fullmatch(name)) and self._is_sorted(name)
            } & {"t", *SPACE}
            has_text = self.attributes.get(dimension, {}).get(TEXT)
            label = found.pop() if len(found) == 1 else named_label(dimension, weak=True)
            if has_text and dimension not in self.main[:1]:
                labels[dimension] = "c"
            elif label not in [labels[other] for other in self.main]:
                labels[dimension] = label
        return labels

    def _is_sorted(self, name: str) -> bool:
        if name not in self.arrays:
            return False
        steps = np.diff(self.arrays[name].whole().astype(np.float64))
        return bool((steps > 0).all() or (steps < 0).all())

    def _sample_dimensions(self) -> list[str]:
        """Those that are named so. Else the unknown ones before the first that is known."""
        if named := [one for one in self.main if self.labels[one] == SAMPLES]:
            return named
        if named := [one for one in self.lengths if self.labels[one] == SAMPLES]:
            return named[:1]
        unknown = list(takewhile(lambda one: not self.labels[one], self.main))
        if not unknown or len(unknown) == len(self.main):
            return []
        return [unknown[0], *takewhile(lambda one: one in self.arrays, unknown[1:])]

    def _coordinate(self, dimension: str) -> str:
        """The variable that says where the entries of this dimension lie, or ""."""
        label = self.labels[dimension]
        if label in (SAMPLES, "c"):
            return ""
        fitting = [
            name
            for name, names in self.dimensions.items()
            if name in self.arrays and [d for d in names if d not in self.samples] == [dimension]
            if name == dimension or (label and self._is_position(name, label))
        ]
        # A bare counter yields to a variable with a unit, as NEMO's time_counter does.
        return min(
            fitting, key=lambda n: ("units" not in self.attributes[n], n != dimension), default=""
        )

    def _is_position(self, name: str, label: str) -> bool:
        """Whether the variable is a coordinate with this label, and not data of a like name."""
        if self._label_of(name) != label:
            return False
        if name in self.declared or (label == "t" and name.lower() in ("t", "time", "times")):
            # T may be a temperature.
            return name in self.declared or name != "T"
        shared = not set(self.dimensions[name]) & set(self.samples)
        vector = len(self.dimensions[name]) == 1
        return shared and bool(POSITIONS.fullmatch(name)) and (vector or label != "z")

    def _curvilinear(self, names: list[str]) -> dict[str, str]:
        """For each axis, the coordinate that spans several of the main variable's dimensions."""
        space = {one for one in self.main if self.labels[one] not in (SAMPLES, "t", "c")}
        found = {}
        for name in names[::-1]:
            label, own = self._label_of(name), self.dimensions[name]
            spans = set(own) <= set(self.main) and len(space & set(own)) > 1
            if spans and label in SPACE and self._is_position(name, label) and self._is_still(name):
                found[label] = name
        # Latitudes alone are data, such as an input for the Coriolis force.
        return dict(sorted(found.items())) if len(found) > 1 else {}

    def _is_still(self, name: str) -> bool:
        """Whether the variable is the same in its first and last frames, if it has frames."""
        labels, array = [self.labels[one] for one in self.dimensions[name]], self.arrays[name]
        if "t" not in labels:
            return True
        axis = labels.index("t")
        first, last = (array.take(axis, at).whole() for at in (0, array.shape[axis] - 1))
        return np.array_equal(first, last, equal_nan=True)

    def _why_not_data(self, name: str) -> str:
        own = self.dimensions[name]
        if name in self.curvilinear.values():
            return "a coordinate"
        if name in self.along.values():
            return "a coordinate vector"
        if name in self.samples:  # the values of a swept parameter are data
            values = self.arrays[name].whole()
            counts = values[0] in (0, 1) and (np.diff(values) == 1).all()
            counts = counts and values.dtype.kind != "f"
            return "the numbers of the samples" if counts or self._label_of(name) else ""
        if own == (name,) or (name in self.declared and not set(own) <= set(self.samples)):
            is_grid = own == (name,) or self._label_of(name) in ("t", *SPACE)
            return "a coordinate" if is_grid or " since " in self._unit(name) else ""
        return ""

    def _unit(self, name: str) -> str:
        return str(self.attributes[name].get("units", ""))

    def _by_sample(self, name: str) -> LazyArray:
        """The variable with one axis of samples in front, along which it is repeated if need be."""
        array, own = self.arrays[name], self.dimensions[name]
        if not self.samples:
            return array
        array = moved_to_front(array, [own.index(one) for one in self.samples if one in own])
        for axis, dimension in enumerate(self.samples):
            if dimension not in own:
                array = array.repeat(axis, self.lengths[dimension])
        for _ in self.samples[1:]:
            array = concatenate([array.take(0, index) for index in range(len(array))])
        is_small = prod(array.shape[1:]) == 1
        return held(np.array(array.whole())) if is_small else array

    def _of_axes(self, own: list[str]) -> tuple[str, ...] | None:
        """The labels of these dimensions; None if the user has to be asked, or has to be able to.

        An unknown dimension is space, as an axis without a name is, unless it may hold components.
        """
        labels: list[Any] = [self.labels[one] for one in own]
        in_use = {self.labels[one] for one in self.main} | set(labels)
        free = [label for label in SPACE if label not in in_use]
        if own and not any(labels):
            return None
        for axis, dimension in enumerate(own):
            if not labels[axis]:
                has_coordinates = dimension in self.along
                if not free or (1 < self.lengths[dimension] <= SHORT and not has_coordinates):
                    return None
                labels[axis] = free.pop(0)
        long = [label for label, one in zip(labels, own, strict=True) if self.lengths[one] > 1]
        return tuple(labels) if len(set(long)) == len(long) and SAMPLES not in labels else None
