"""A result as variables with named dimensions, in the names and units of its source."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count as count_from
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.data.dataset import source_rows
from oplearn.data.field import POSITIONS, WEIGHTS, Field
from oplearn.data.labels import COMPONENTS, DROPPED
from oplearn.data.lazy import LazyArray
from oplearn.io.dimensions import SAMPLES, SPACE, Dimensions, label_of
from oplearn.io.record import NAMES
from oplearn.io.writers.result import Result

USUAL_NAMES = {SAMPLES: "run", "t": "time", "p": "node", COMPONENTS: "component"}
# Attributes that name other variables of the source.
REFERENCES = (
    *("coordinates", "bounds", "climatology", "grid_mapping", "cell_measures"),
    *("ancillary_variables", "formula_terms", "mesh", "location"),
)
# The names of a band's ends and of a spread, which are laid out as their field is.
DERIVED = re.compile(r"_(lower|upper|spread)$")


@dataclass
class Variable:
    """A variable to write. `values` is None for a field, whose values come a block at a time."""

    dimensions: tuple[str, ...]
    values: NDArray[Any] | None = None
    attributes: dict[str, Any] = field(default_factory=dict)


class Variables:
    """The dimensions and variables of a result. Every field has the runs as its first dimension.

    Attributes:
        lengths: The length of each dimension.
        variables: The fields and their coordinates, by their names in the file.
        of_field: The name in the file of each field but the geometry.
    """

    def __init__(self, result: Result) -> None:
        self._result, self._source = result, result.source.dimensions or Dimensions()
        self.lengths: dict[str, int] = {}
        self.variables: dict[str, Variable] = {}
        self.of_field: dict[str, str] = {}
        self._known: dict[tuple[Any, ...], str] = {}
        for name in (name for name, one in result.fields.items() if not one.is_geometry):
            self.of_field[name] = self._add(name, Variable(()))
        self._run = self._add_runs()
        # The outputs come first, so that their dimensions get the plain names.
        for name in sorted(self.of_field, key=lambda name: name not in result.outputs):
            self.variables[self.of_field[name]] = self._field(name)
        if POSITIONS in result.fields and result.fields[POSITIONS].is_geometry:
            self._add_geometry()
            self._add_staggered_coordinates()
        self._declare_coordinates()

    def _free(self, name: str) -> str:
        """Return a name like this one that netCDF and Zarr allow, and that is not in use."""
        word = re.sub(r"^[^\w]|^_(?=_)|[/\\:\x00-\x1f\x7f]|\s$", "_", name) or "_"
        words = (word if number == 1 else f"{word}_{number}" for number in count_from(1))
        return next(one for one in words if one not in self.variables and one not in self.lengths)

    def _add(self, name: str, variable: Variable) -> str:
        self.variables[name := self._free(name)] = variable
        return name

    def _attributes(self, name: str) -> dict[str, Any]:
        """Return the attributes of a variable of the source."""
        return {
            key: value
            for key, value in self._source.attributes.get(name, {}).items()
            if key not in REFERENCES and not key.startswith("_") and _is_plain(value)
        }

    def _stated(self, name: str) -> NDArray[Any] | None:
        """Return the values of a coordinate of the source, or None if it has no such coordinate."""
        values = self._source.coordinates.get(name)
        if isinstance(values, LazyArray):
            return values.whole()
        return None if values is None else np.array(values)

    def _labelled(self, label: str) -> list[str]:
        return [name for name, source_label in self._source.labels.items() if source_label == label]

    def _add_runs(self) -> str:
        names, samples = self._result.names, self._labelled(SAMPLES)
        dimension = self._free(_short(samples[0]) if len(samples) == 1 else USUAL_NAMES[SAMPLES])
        arrays = replace(self._result.record, names=names).arrays()
        values, attributes = arrays[NAMES], {}
        stated = self._stated(samples[0]) if len(samples) == 1 else None
        numbered = all(name.isdecimal() and name.isascii() for name in names)
        rows = list(map(int, names)) if numbered else []
        if rows and stated is not None and stated.dtype.kind != "U" and max(rows) < len(stated):
            values, attributes = stated[rows], self._attributes(samples[0])
        self.lengths[dimension] = len(names)
        self.variables[dimension] = Variable((dimension,), values, attributes)
        for name, array in arrays.items():
            self.variables[name] = Variable((dimension,) * array.ndim, array)
        return dimension

    def _field(self, name: str) -> Variable:
        described = self._result.fields[name]
        model = name if name in self._source.of_variable else DERIVED.sub("", name)
        attributes = self._attributes(name) | ({"units": described.unit} if described.unit else {})
        if self.of_field[name] != name:
            attributes.setdefault("long_name", name)
        mapping = self._source.attributes.get(model, {}).get("grid_mapping")
        mappings = (one.get("grid_mapping") for one in self._source.attributes.values())
        mapping = mapping or next(filter(None, mappings), None)
        if described.space.shape and mapping in self._source.attributes:
            projection = Variable((), np.array(0, np.int32), self._attributes(mapping))
            attributes["grid_mapping"] = _short(mapping)
            self.variables.setdefault(_short(mapping), projection)
        return Variable((self._run, *self._dimensions(name, model)), None, attributes)

    def _dimensions(self, name: str, model: str) -> Iterator[str]:
        """Name a field's dimensions after the runs. `model` is the source's variable like it."""
        described, source = self._result.fields[name], self._source
        source_dimensions = [
            d for d in source.of_variable.get(model, ()) if source.labels.get(d) != SAMPLES
        ]
        lengths = dict(zip(described.packed_labels, described.shape, strict=True))
        for index, label in enumerate(described.layout):
            if label == DROPPED:
                continue
            length, values = lengths.get(label, described.components), self._along(name, label)
            like = self._labelled(label)
            if len(source_dimensions) == len(described.layout):
                like = [source_dimensions[index]]
            like.sort(key=lambda one: (one not in source_dimensions, not self._fits(one, length)))
            if label == COMPONENTS and not set(like) & set(source_dimensions):
                like = [one for one in like if self._fits(one, length)]
            yield self._dimension(label, length, values, like[0] if like else "")

    def _fits(self, dimension: str, length: int) -> bool:
        return len(self._source.coordinates.get(dimension, ())) == length

    def _along(self, name: str, label: str) -> NDArray[Any] | None:
        """Return a field's coordinates along one axis.

        Their shape is (length,), or (runs, length) for times that differ by run.
        """
        described = self._result.fields[name]
        if label == COMPONENTS and len(described.component_names) == described.components:
            return np.array(described.component_names)
        positions = self._result.fields.get(POSITIONS)
        curved = positions.space.labels if positions and positions.is_geometry else ()
        pairs = zip(described.domain.axes, described.shape, strict=False)
        lines = [a.coordinates(length) for a, length in pairs if a.name == label not in curved]
        if label != "t":
            return lines[0] if lines else None
        if not (times := self._result.times(name) or lines * len(self._result.runs)):
            return None
        rows = np.full((len(times), described.shape[-1]), np.nan)
        for row, run_times in zip(rows, times, strict=True):
            row[: len(run_times)] = run_times
        if (delays := self._result.source.delays) is not None:
            rows += delays[source_rows(self._result.runs), None]
        return rows[0] if len(_once(rows)) == 1 else rows

    def _dimension(self, label: str, length: int, values: NDArray[Any] | None, like: str) -> str:
        """Return the dimension with these coordinates, and add it if it is new.

        `like` is the source's dimension that it stands for.
        """
        key = (label, length, like if values is None else values.tobytes())
        if key in self._known:
            return self._known[key]
        preferred, coordinate = (
            _short(like) or USUAL_NAMES.get(label, label),
            self._coordinate(like),
        )
        name, stated = _short(coordinate) or preferred, self._stated(coordinate)
        by_run = values is not None and values.ndim == 2
        dimension = self._known[key] = self._free(
            "frame" if by_run and name == preferred else preferred
        )
        self.lengths[dimension] = length
        fits = stated is not None and stated.shape == (length,) and not by_run
        if values is None:  # what the source's first run states must hold for all
            fits = fits and (label == COMPONENTS or (label in SPACE and self._has_one_grid))
        if fits and (values is None or _same_nodes(values, stated, exact=label == "t")):
            values = stated
        if values is not None:
            attributes = self._attributes(coordinate)
            variable = Variable((self._run,) * by_run + (dimension,), values, attributes)
            if name == preferred and not by_run:
                self.variables[dimension] = variable
            else:
                self._add(name, variable)
        return dimension

    @cached_property
    def _has_one_grid(self) -> bool:
        return len(_once(np.asarray(self._result.runs.inputs[POSITIONS][:]))) == 1

    def _coordinate(self, dimension: str) -> str:
        """Return the variable of the source that has the coordinates along a dimension, or ""."""
        source, label = self._source, self._source.labels.get(dimension)
        fitting = [
            name
            for name in source.coordinates
            if self._spans(name) == [dimension]
            and (name == dimension or self._label(name) == label)
        ]
        return min(fitting, key=lambda name: "units" not in self._attributes(name), default="")

    def _spans(self, name: str) -> list[str]:
        labels = self._source.labels
        return [one for one in self._source.of_variable.get(name, ()) if labels.get(one) != SAMPLES]

    def _label(self, name: str) -> str:
        return label_of(name, self._source.attributes.get(name, {}))

    def _add_geometry(self) -> None:
        """Add the positions of points or of a curvilinear grid's nodes, once if runs share them."""
        runs, described = self._result.runs, self._result.fields[POSITIONS]
        labels = [label for label in described.layout if label not in (COMPONENTS, DROPPED)]
        lengths = dict(zip(described.packed_labels, described.shape, strict=True))
        # The grid is that of the first field which lies on it. Staggered ones have their own.
        fields = self._result.fields
        alike = [
            name
            for name in self.of_field
            if fields[name].space.shape[: len(labels)] == described.space.shape
        ]
        dimension_of = (
            dict(
                zip(
                    (k for k in fields[alike[0]].layout if k != DROPPED),
                    self.variables[self.of_field[alike[0]]].dimensions[1:],
                    strict=True,
                )
            )
            if alike
            else {}
        )
        dimensions = [
            dimension_of.get(label) or self._dimension(label, lengths[label], None, "")
            for label in labels
        ]

        def variable(values: NDArray[Any], attributes: dict[str, Any]) -> Variable:
            values = _once(values)
            if len(values) == 1:
                return Variable(tuple(dimensions), values[0], attributes)
            return Variable((self._run, *dimensions), values, attributes)

        points = _whole(runs.inputs[POSITIONS], described)
        for index, label in enumerate("xyz"[: described.components]):
            stated = [
                name
                for name in self._source.coordinates
                if self._label(name) == label
                and self._spans(name)
                and set(map(_short, self._spans(name))) <= set(dimensions)
            ]
            like = max(stated, key=lambda name: len(self._spans(name)), default="")
            name = _short(like) or label
            name = f"{label}_position" if name in self.lengths else name
            self._add(name, variable(points[..., index], self._attributes(like)))
        weights = _whole(runs.inputs[WEIGHTS], self._result.fields[WEIGHTS])
        if described.on_points and (weights != 1).any():
            self._add(WEIGHTS, variable(weights.reshape(len(weights), -1), {}))

    def _add_staggered_coordinates(self) -> None:
        """Add the source's coordinates of the fields that lie between the grid's nodes."""
        for name, values in self._source.coordinates.items():
            spans = tuple(map(_short, self._source.of_variable[name]))
            fits = np.shape(values) == tuple(self.lengths.get(one) for one in spans)
            if fits and len(spans) > 1 and self._label(name) in SPACE and self._has_one_grid:
                stated = Variable(spans, self._stated(name), self._attributes(name))
                self.variables.setdefault(_short(name), stated)

    def _declare_coordinates(self) -> None:
        """Name with each field the coordinates that are not those of a dimension, as CF asks."""
        mappings = {one.attributes.get("grid_mapping") for one in self.variables.values()}
        others = {
            name: set(one.dimensions)
            for name, one in self.variables.items()
            if one.values is not None and name not in (*self.lengths, *mappings, WEIGHTS)
        }
        for variable in map(self.variables.__getitem__, self.of_field.values()):
            if coordinates := [
                name for name, spans in others.items() if spans <= {*variable.dimensions}
            ]:
                variable.attributes["coordinates"] = " ".join(coordinates)


def without_single_axes(values: NDArray[Any], described: Field) -> NDArray[Any]:
    """Return the samples without the axes of length one, which get no dimension."""
    return values[:, *(0 if label == DROPPED else slice(None) for label in described.layout)]


def _whole(values: Any, described: Field) -> NDArray[Any]:
    return without_single_axes(np.asarray(values[:]), described)


def _once(rows: NDArray[Any]) -> NDArray[Any]:
    """Return the first row alone if all rows are the same, and otherwise all rows."""
    same = all(np.array_equal(row, rows[0], equal_nan=True) for row in rows)
    return rows[:1] if same else rows


def _same_nodes(ours: NDArray[Any], stated: Any, *, exact: bool) -> bool:
    """Tell whether the source has these coordinates, but for rounding or a slight unevenness."""
    if "U" in (ours.dtype.kind, stated.dtype.kind):
        return False
    cell = np.abs(np.diff(ours)).min() if len(ours) > 1 else 0
    return bool(np.abs(ours - stated).max() <= (1e-3 if exact else 0.05) * cell)


def _short(name: str) -> str:
    """Return the name without its group."""
    return name.rpartition("/")[2]


def _is_plain(value: Any) -> bool:
    entries = value if isinstance(value, list) and value else [value]
    return isinstance(value, str) or all(type(entry) in (int, float) for entry in entries)
