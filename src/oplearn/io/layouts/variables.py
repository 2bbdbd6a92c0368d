"""The roles of a file's variables and named dimensions: data, samples, coordinates and bounds."""

import re
from itertools import takewhile

import numpy as np

from oplearn.data.points import POINTS
from oplearn.io.dimensions import SAMPLES, SPACE, label_of, named_label
from oplearn.io.formats.attributes import DIMENSIONS, TEXT
from oplearn.io.formats.file import Contents

# Attributes by which a variable names others that describe its grid, with what those are.
REFERENCES = {
    "bounds": "the bounds of a coordinate",
    "climatology": "the bounds of a coordinate",
    "grid_mapping": "a map projection",
}
# Names that make an array a coordinate, even if no attribute says so.
POSITIONS = re.compile(r"(nav_|x)?(lon|lat)(g|gitude|itude)?(_rho)?|[xyz]", re.I)


class Variables:
    """The variables of one file, sorted into data and what describes the data's grid.

    Attributes:
        main: The dimensions of the largest variable of data.
        samples: The dimensions that count the samples. A sweep over two parameters has two.
        scattered: The variables that hold x, y and z, if a dimension counts the nodes of a mesh.
        along: For each dimension of time or space, the variable that holds its coordinates.
    """

    def __init__(self, contents: Contents) -> None:
        self.arrays, self.attributes = contents.arrays, contents.attributes
        self.dimensions: dict[str, tuple[str, ...]] = {
            name: tuple(one or self._unnamed(name, at) for at, one in enumerate(entry[DIMENSIONS]))
            for name, entry in self.attributes.items()
            if any(entry.get(DIMENSIONS, ())) and (name in self.arrays or entry.get(TEXT))
        }
        self.lengths = {
            dimension: length
            for name, array in self.arrays.items()
            for dimension, length in zip(self.dimensions.get(name, ()), array.shape, strict=False)
        }
        self.declared = {*self._named_by("coordinates"), *self._named_by("node_coordinates")}
        self.not_data = {n: why for key, why in REFERENCES.items() for n in self._named_by(key)}
        self.dimensions |= {name: () for name in self.not_data if name not in self.dimensions}
        data = [n for n in self.arrays if self.dimensions.get(n) and n not in self.not_data]
        largest = max(data, key=lambda n: (n not in self.declared, self.arrays[n].size), default="")
        self.main = self.dimensions.get(largest, ())
        self.labels = self._labels()
        self.samples = self._sample_dimensions()
        self.labels |= dict.fromkeys(self.samples, SAMPLES)
        self.on_points = self._scattered()
        self.along = {one: name for one in self.lengths if (name := self._coordinate(one))}
        self.curvilinear = self._curvilinear(data)
        self.not_data |= {name: why for name in data if (why := self._why_not_data(name))}

    def samples_of(self, name: str) -> list[str]:
        """Return the dimensions that count a variable's samples. A test set may have its own."""
        dimensions = self.dimensions[name]
        apart = dimensions[0] not in self.main and self.labels[dimensions[0]] in ("", SAMPLES)
        if self.samples and apart and not set(dimensions) & set(self.samples):
            return [dimensions[0]]
        return self.samples

    def _unnamed(self, name: str, axis: int) -> str:
        """Make up a name for a dimension that has none.

        Like dimensions of other variables share it.
        """
        return f"dim_{axis}_of_{self.arrays[name].shape[axis]}"

    def _named_by(self, key: str) -> list[str]:
        """Return the variables that any other one names in its attribute `key`, as in "lon lat"."""
        return [
            owner[: owner.rfind("/") + 1].lstrip("/") + word.rstrip(":")
            for owner, entry in self.attributes.items()
            if isinstance(text := entry.get(key), str)
            for word in text.split()[: None if key.endswith("coordinates") else 1]
        ]

    def _label_of(self, name: str) -> str:
        return label_of(name, self.attributes.get(name, {}))

    def _labels(self) -> dict[str, str]:
        labels = {one: self._label_of(one) for one in self.lengths}
        for dimension in [one for one in labels if not labels[one]]:
            vectors = [n for n, names in self.dimensions.items() if names == (dimension,)]
            vector_labels = {
                self._label_of(name)
                for name in vectors
                if (name in self.declared or POSITIONS.fullmatch(name)) and self._is_sorted(name)
            } & {"t", *SPACE}
            has_text = self.attributes.get(dimension, {}).get(TEXT)
            label = (
                vector_labels.pop()
                if len(vector_labels) == 1
                else named_label(dimension, weak=True)
            )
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
        """Return the dimensions named as samples, or else the unknown ones before any known."""
        if named := [one for one in self.main if self.labels[one] == SAMPLES]:
            return named
        if named := [one for one in self.lengths if self.labels[one] == SAMPLES]:
            return named[:1]
        unknown = list(takewhile(lambda one: not self.labels[one], self.main))
        if not unknown or len(unknown) == len(self.main):
            return [one for one in self.main[:1] if one == SAMPLES and len(self.main) > 1]
        return [unknown[0], *takewhile(lambda one: one in self.arrays, unknown[1:])]

    def _scattered(self) -> list[str]:
        """Return the coordinates along the first dimension that has several, and label it p."""
        for dimension in (one for one in self.main if one not in {*self.samples, *self.arrays}):
            name_by_label = {
                label: name
                for name in self._along(dimension)
                if (label := self._label_of(name)) in SPACE and self._is_position(name, label)
            }
            others = {self.labels[one] for one in self.main if one != dimension}
            if len(name_by_label) > 1 and not others & set(SPACE) and POINTS not in self.arrays:
                self.labels[dimension] = "p"
                return [name_by_label[label] for label in sorted(name_by_label)]
        return []

    def _along(self, dimension: str) -> list[str]:
        """Return the variables that have this dimension, and no other but those of the samples."""
        return [
            name
            for name, names in self.dimensions.items()
            if name in self.arrays and [d for d in names if d not in self.samples] == [dimension]
        ]

    def _coordinate(self, dimension: str) -> str:
        """Return the variable that says where the entries of this dimension lie, or ""."""
        label = self.labels[dimension]
        if label in (SAMPLES, "c", "p"):
            return ""
        fitting = [
            name
            for name in self._along(dimension)
            if name == dimension or (label and self._is_position(name, label))
        ]
        # A bare counter yields to a variable with a unit, as NEMO's time_counter does.
        return min(
            fitting, key=lambda n: ("units" not in self.attributes[n], n != dimension), default=""
        )

    def _is_position(self, name: str, label: str) -> bool:
        """Tell whether the variable is a coordinate with this label, not data of a like name."""
        if self._label_of(name) != label:
            return False
        if name in self.declared or (label == "t" and name.lower() in ("t", "time", "times")):
            # T may be a temperature.
            return name in self.declared or name != "T"
        shared = not set(self.dimensions[name]) & set(self.samples)
        vector = len(self.dimensions[name]) == 1
        return shared and bool(POSITIONS.fullmatch(name)) and (vector or label != "z")

    def _curvilinear(self, names: list[str]) -> dict[str, str]:
        """Name each axis's coordinate that spans several dimensions of the main variable."""
        space = {one for one in self.main if self.labels[one] not in (SAMPLES, "t", "c")}
        name_by_label = {}
        for name in names[::-1]:
            label, dimensions = self._label_of(name), self.dimensions[name]
            spans = set(dimensions) <= set(self.main) and len(space & set(dimensions)) > 1
            if spans and label in SPACE and self._is_position(name, label) and self._is_still(name):
                name_by_label[label] = name
        # Latitudes alone are data, such as an input for the Coriolis force.
        return dict(sorted(name_by_label.items())) if len(name_by_label) > 1 else {}

    def _is_still(self, name: str) -> bool:
        """Tell whether the variable is the same in its first and last frames, if it has frames."""
        labels, array = [self.labels[one] for one in self.dimensions[name]], self.arrays[name]
        if "t" not in labels:
            return True
        axis = labels.index("t")
        first, last = (array.take(axis, at).whole() for at in (0, array.shape[axis] - 1))
        return np.array_equal(first, last, equal_nan=True)

    def _why_not_data(self, name: str) -> str:
        dimensions = self.dimensions[name]
        if name in (*self.curvilinear.values(), *self.on_points):
            return "a coordinate"
        if name in self.along.values():
            return "a coordinate vector"
        if name in self.samples:  # the values of a swept parameter are data
            values = self.arrays[name].whole()
            counts = values[0] in (0, 1) and (np.diff(values) == 1).all()
            counts = counts and values.dtype.kind != "f"
            return "the numbers of the samples" if counts or self._label_of(name) else ""
        if dimensions == (name,) or (
            name in self.declared and not set(dimensions) <= set(self.samples)
        ):
            is_grid = dimensions == (name,) or self._label_of(name) in ("t", *SPACE)
            return "a coordinate" if is_grid or " since " in self._unit(name) else ""
        return ""

    def _unit(self, name: str) -> str:
        return str(self.attributes[name].get("units", ""))
