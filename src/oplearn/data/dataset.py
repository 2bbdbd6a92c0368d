"""Named input and output fields with a leading sample axis."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, listing, warn
from oplearn.data.cells import Cells
from oplearn.data.describe import Axes, Domain, by_name, describe_fields, labels_by_name
from oplearn.data.field import Field
from oplearn.data.grid import frame_axis
from oplearn.data.lazy import LazyArray
from oplearn.data.points import POINTS, WEIGHTS, Points, attach
from oplearn.data.provenance import Provenance
from oplearn.data.ragged import Ragged
from oplearn.data.symmetry import symmetry_group
from oplearn.data.values import Values, as_values, check_named, count_samples

Packed = dict[str, NDArray[np.float64]]

# Whatever walks over a whole data set holds this many values at a time.
BLOCK_VALUES = 2**19


class Dataset:
    """Samples of an operator: named inputs, and the outputs that they lead to.

    Args:
        inputs, outputs: Arrays by name, samples first. A scalar is (N,), a field (N, *grid). On
            `Points` a field is (N, points), or a list with an array for each sample.
        axes: Axis labels such as "n x y c": n samples, x y z t the grid, c components. A mapping
            labels fields by name; one string labels every field that has that many axes.
        domain: A `Grid` for all fields, or a mapping by name. The default is the unit box.
            `Points` add the inputs "points" and "weights".
        units: The physical unit of each field, for tables and figures.
        symmetries: Changes that turn a valid sample into another, such as "flip x".
    """

    inputs: dict[str, Values]
    outputs: dict[str, Values]

    def __init__(
        self,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any] | None = None,
        *,
        axes: Axes = None,
        domain: Domain | Points = None,
        units: Mapping[str, str] | None = None,
        symmetries: Sequence[str] = (),
    ) -> None:
        outputs = {} if outputs is None else outputs
        given, cells = _joined(inputs=inputs, outputs=outputs), None
        if isinstance(domain, Points):
            values, labels, cells = attach(domain, given, by_name(axes or {}, given, "axes"))
            domain = None
        elif not inputs:
            raise OplearnError("A Dataset needs at least one input.")
        else:
            values, labels = _on_grids(given, axes)
        fields = describe_fields({k: v.shape for k, v in values.items()}, labels, domain, units)
        self._hold(values, fields, outputs, symmetries)
        self._labelled, self._provenance = set(labels), Provenance(cells=cells)

    @classmethod
    def trajectories(
        cls,
        states: Mapping[str, Any],
        *,
        inputs: Mapping[str, Any] | None = None,
        forcing: Mapping[str, Any] | None = None,
        time_step: float | None = None,
        axes: Axes = None,
        domain: Domain = None,
        units: Mapping[str, str] | None = None,
        symmetries: Sequence[str] = (),
    ) -> Self:
        """Simulations in time, from which `fit` learns to step. Each trajectory is one sample.

        Args:
            states: The fields that evolve, each (N, T, *grid). They are the `outputs`.
            inputs: Fields and scalars that are constant in time.
            forcing: Inputs that are known at every frame: (N, T, *grid), or (N, T) for a scalar.
            time_step: The time between two frames. A model refuses data that state another.
            axes: As for `Dataset`, with t for the frames, such as "n x y t".
            domain: A `Grid` of the axes of space.
        """
        forcing = forcing or {}
        given = _joined(inputs=inputs or {}, forcing=forcing, states=states)
        if not states:
            raise OplearnError("Trajectories need at least one state.")
        if isinstance(domain, Points):
            raise OplearnError("Trajectories lie on a Grid. Stepping on Points is not supported.")
        values, labels = _on_grids(given, axes)
        shapes, timed = {k: v.shape for k, v in values.items()}, [*states, *forcing]
        if isinstance(axes, str):  # it speaks of the frames, so of no field that lacks them
            labels = {name: text for name, text in labels.items() if name in timed}
        fields = describe_fields(shapes, labels, domain, units, frame_axis(time_step), timed)
        for name in (inputs or {}).keys() - labels.keys():
            if fields[name].axes and shapes[name] in (shapes[state] for state in states):
                warn(f"The input {name!r} has the shape of a state. Is it a forcing, with frames?")
        data = cls.__new__(cls)
        data._hold(values, fields, states, symmetries)
        data._labelled = {*labels, *timed} if labels else set()
        return data

    @property
    def names(self) -> list[str]:
        """The run that each sample came from: its file's name, or else its number."""
        known = self._provenance.names
        return [str(row) if known is None else known[row] for row in self._rows.tolist()]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int | slice | Sequence[int] | NDArray[Any]) -> Self:
        """The chosen samples, as a data set. Lazy fields stay lazy."""
        if isinstance(index, str):
            raise OplearnError(
                f"An index picks samples. A field is in .inputs or .outputs[{index!r}]."
            )
        rows = np.arange(len(self))[index].reshape(-1)

        def choose(values: Values) -> Values:
            if isinstance(values, LazyArray):
                return values.subset(rows)
            return values[index if isinstance(index, slice) else rows]

        subset = _changed(self, choose)
        subset._rows = self._rows[rows]
        return subset

    def __repr__(self) -> str:
        def side(names: Mapping[str, Values]) -> str:
            return listing(f"{name} ({self.fields[name].describe()})" for name in names)

        return f"<Dataset of {len(self)} samples: {side(self.inputs)} → {side(self.outputs)}>"

    def _hold(
        self,
        values: Mapping[str, Values],
        fields: Mapping[str, Field],
        outputs: Collection[str],
        symmetries: Sequence[str],
    ) -> None:
        self.inputs = {name: array for name, array in values.items() if name not in outputs}
        self.outputs = {name: values[name] for name in outputs}
        self.fields = {name: fields[name] for name in self.inputs | self.outputs}
        self._rows = np.arange(count_samples(values))
        self._labelled, self._provenance = set(fields), Provenance()
        self.symmetries = (symmetries,) if isinstance(symmetries, str) else tuple(symmetries)
        if self.symmetries:
            symmetry_group(self.symmetries, self.fields)


def from_fields(
    values: Mapping[str, Values],
    fields: Mapping[str, Field],
    inputs: Collection[str],
    origin: Dataset | None = None,
    *,
    symmetries: Sequence[str] = (),
) -> Dataset:
    """The data set of fields that are already described. Its samples lie where `origin`'s do."""
    data = Dataset.__new__(Dataset)
    data._hold(values, fields, [name for name in values if name not in inputs], symmetries)
    if origin is not None:
        data._rows, data._provenance = origin._rows, origin._provenance
    return data


def with_outputs(data: Dataset, outputs: Mapping[str, Any]) -> Dataset:
    """`data` with other outputs, which lie on its points or else on the grids of its own."""
    if any(field.scattered for field in data.fields.values()):
        points = Points(data.inputs[POINTS])
        lists = {k: "n c" for k, f in data.fields.items() if k in outputs and f.layout == ("c",)}
        other = Dataset({}, outputs, axes=lists, domain=points)
        values, fields = other.outputs, other.fields | {k: data.fields[k] for k in data.inputs}
    else:
        values = {
            name: as_values(name, one) for name, one in check_named("outputs", outputs).items()
        }
        known = {k: f.on_array(k, values[k].shape) for k, f in data.fields.items() if k in values}
        shapes = {name: array.shape for name, array in values.items() if name not in known}
        fields = data.fields | known | describe_fields(shapes, {}, None, None)
    return from_fields(_joined(inputs=data.inputs, outputs=values), fields, data.inputs, data)


def in_memory(data: Dataset) -> Dataset:
    """`data` with its lazy fields read."""
    return _changed(data, lambda values: values[:] if isinstance(values, LazyArray) else values)


def is_labelled(data: Dataset, name: str) -> bool:
    """Whether the field's axes were stated, and not merely taken to be x, y and z."""
    return name in data._labelled


def set_provenance(data: Dataset, **known: Any) -> Dataset:
    """Give a data set that has just been made these attributes of `Provenance`."""
    data._provenance = replace(data._provenance, **known)
    return data


def is_predicted(data: Dataset) -> bool:
    """Whether the outputs came from a model, and not from a solver."""
    return data._provenance.predicted


def locate(data: Dataset, name: str, row: int) -> str:
    """Where a field of a sample came from, counted as in the source however `data` was indexed."""
    return data._provenance.locate(name, int(data._rows[row]))


def cells_of(data: Dataset, row: int) -> Cells:
    """A sample's cells; none on a grid or a mere cloud of points."""
    cells = data._provenance.cells
    return cells[data._rows[row]] if cells else {}


def packed(data: Dataset, rows: slice | NDArray[np.intp] = slice(None)) -> Packed:
    """Every field of some samples, as (samples, *grid, components) in float64.

    Samples with fewer points than others are filled up with points of weight zero.
    """
    values = data.inputs | data.outputs
    block = {name: field.pack(values[name][rows]) for name, field in data.fields.items()}
    if isinstance(weights := values.get(WEIGHTS), Ragged):
        for row, own in zip(block[WEIGHTS], weights[rows], strict=True):
            row[len(own) :] = 0
    return block


def blocks(data: Dataset, size: int | None = None) -> Iterator[Packed]:
    """All samples, packed, `size` at a time; by default as many as fit a bounded memory."""
    size = size or max(1, BLOCK_VALUES // sum(field.size for field in data.fields.values()))
    for start in range(0, len(data), size):
        yield packed(data, slice(start, start + size))


def spread(data: Dataset, samples: int, values: int) -> Dataset:
    """An even selection of at most so many samples and values, so that its cost is bounded."""
    each = sum(field.size for field in data.fields.values())
    count = min(samples, max(2, values // each))
    return data if len(data) <= count else data[np.arange(count) * len(data) // count]


def _changed(data: Any, change: Callable[[Values], Values]) -> Any:
    new = copy.copy(data)
    new.inputs = {name: change(values) for name, values in data.inputs.items()}
    new.outputs = {name: change(values) for name, values in data.outputs.items()}
    return new


def _joined(**sides: Any) -> dict[str, Any]:
    joined: dict[str, Any] = {}
    for side, fields in sides.items():
        if both := joined.keys() & check_named(side, fields).keys():
            raise OplearnError(f"Two fields cannot share a name: {listing(both)}.")
        joined |= fields
    return joined


def _on_grids(given: Mapping[str, Any], axes: Axes) -> tuple[dict[str, Values], dict[str, str]]:
    values: dict[str, Values] = {name: as_values(name, array) for name, array in given.items()}
    count_samples(values)
    labels = labels_by_name(axes, {name: array.shape for name, array in values.items()})
    for name in (name for name, text in labels.items() if "p" in str(text).split()):
        raise OplearnError(f"Field {name!r} has an axis of points, so it needs domain=Points(...).")
    return values, labels
