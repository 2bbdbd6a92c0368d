"""Named input and output fields with a leading sample axis."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oplearn.base.display import Rows, Tabular
from oplearn.base.errors import OplearnError, listing
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.build import Built, build
from oplearn.data.cells import Cells, of_part
from oplearn.data.compare import same_cells
from oplearn.data.describe import Axes, Domain, describe_fields
from oplearn.data.field import WEIGHTS, Field
from oplearn.data.lazy import LazyArray
from oplearn.data.points import POINTS, Points, points_named
from oplearn.data.predicted import Predicted
from oplearn.data.provenance import Provenance
from oplearn.data.ragged import Ragged
from oplearn.data.spilling import release
from oplearn.data.symmetry import symmetry_group
from oplearn.data.values import Values, as_samples, check_named, count_samples

# Whatever walks over a whole data set holds this many values at a time.
BLOCK_VALUES = 2**19
# A data set of at most so many values is read once, and then kept in memory.
SMALL = 2**22


class Dataset(Tabular):
    """Samples of an operator: named inputs, and the outputs that they lead to.

    Args:
        inputs, outputs: Arrays by name, samples first. A scalar is (N,), a field (N, *grid). On
            `Points` a field is (N, points), or a list with an array for each sample. NaN and
            masked values mark inactive nodes. An input that holds a text for each sample is a
            category.
        axes: Axis labels such as "n x y c": n samples, x y z t the grid, c components. A mapping
            labels fields by name; one string labels every field that has that many axes.
        domain: A `Grid` for all fields, or a mapping by name. The default is the unit box.
            `Points` and a curvilinear `Grid` add the inputs "points" and "weights".
        units: The physical unit of each field.
        symmetries: Changes that turn a valid sample into another, such as "flip x".
        vectors: The fields whose components point along x, y and z, and so turn with a symmetry.
        tensors: The fields with the components xx, yy, zz, xy, yz and xz, or all nine by rows.
        discrete: The scalar inputs that take only the values seen, such as a number of ribs.
        times: The times of the frames along t: a vector, one for each run, or a mapping of those
            by field. Runs that differ in their number of frames come in a list.
        missing: A fill value, such as -9999, that stands for NaN.
        names: The name of each sample's run.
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
        vectors: Sequence[str] = (),
        tensors: Sequence[str] = (),
        discrete: Sequence[str] = (),
        times: Any = None,
        missing: float | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        outputs = {} if outputs is None else outputs
        given = _joined(inputs=inputs, outputs=outputs)
        if not inputs and not isinstance(domain, Points):
            raise OplearnError("A Dataset needs at least one input.")
        described: dict[str, Any] = {"axes": axes, "domain": domain, "units": units}
        described |= {"vectors": vectors, "tensors": tensors, "discrete": discrete}
        built = build(given, **described, times=times, missing=missing, names=names)
        self._hold(built, outputs, symmetries)

    @classmethod
    def trajectories(
        cls,
        states: Mapping[str, Any],
        *,
        inputs: Mapping[str, Any] | None = None,
        forcing: Mapping[str, Any] | None = None,
        time_step: float | None = None,
        times: Any = None,
        axes: Axes = None,
        domain: Domain | Points = None,
        units: Mapping[str, str] | None = None,
        symmetries: Sequence[str] = (),
        vectors: Sequence[str] = (),
        tensors: Sequence[str] = (),
        discrete: Sequence[str] = (),
        missing: float | None = None,
        names: Sequence[str] | None = None,
    ) -> Self:
        """Return a data set of simulations in time, from which `fit` learns to step.

        Each trajectory is one sample.

        Args:
            states: The fields that evolve, each (N, T, *grid) or (N, T, points), or a list if the
                runs differ in length. They are the `outputs`.
            inputs: Fields and scalars that are constant in time.
            forcing: Inputs that are known at every frame: (N, T, *grid), or (N, T) for a scalar.
            time_step: The time between two frames. A model refuses data that state another.
            times: In place of `time_step`, the time of each frame, which may be uneven.
            axes: As for `Dataset`, with t for the frames, such as "n x y t".
            domain: The space: a `Grid` or `Points`.
        """
        given = _joined(inputs=inputs or {}, forcing=forcing or {}, states=states)
        if not states:
            raise OplearnError("Trajectories need at least one state.")
        options: dict[str, Any] = {"axes": axes, "domain": domain, "units": units}
        options |= {"vectors": vectors, "discrete": discrete, "missing": missing, "names": names}
        options["tensors"] = tensors
        stepped = [*states, *(forcing or {})]
        data = cls.__new__(cls)
        data._hold(
            build(given, stepped, times=times, time_step=time_step, **options), states, symmetries
        )
        return data

    @classmethod
    def concatenate(cls, parts: Sequence["Dataset"]) -> "Dataset":
        """Return one data set of the samples of several, which describe the same fields alike."""
        from oplearn.data.concatenate import concatenate

        return concatenate(parts)

    @property
    def names(self) -> list[str]:
        """Return the name of the run that each sample came from: its file's, or else its number."""
        known = self._provenance.names
        return [str(row) if known is None else known[row] for row in self._rows.tolist()]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int | slice | Sequence[int] | NDArray[Any]) -> Self:
        """Return the chosen samples, as a data set. Lazy fields stay lazy."""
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
        subset._times = {name: [runs[row] for row in rows] for name, runs in self._times.items()}
        return subset

    def _summary(self) -> tuple[str, Rows]:
        rows = [
            [name, "output" if name in self.outputs else "input", f.describe(), f.labels, f.unit]
            for name, f in self.fields.items()
        ]
        return f"Dataset of {len(self)} samples", [
            ["field", "role", "nodes", "axes", "unit"],
            *rows,
        ]

    def _hold(self, built: Built, outputs: Collection[str], symmetries: Sequence[str]) -> None:
        self.inputs = {name: array for name, array in built.values.items() if name not in outputs}
        self.outputs = {name: built.values[name] for name in outputs}
        self.fields = {name: built.fields[name] for name in self.inputs | self.outputs}
        for name in (name for name in outputs if self.fields[name].is_choice):
            raise OplearnError(f"Only an input can be text or discrete, and {name!r} is an output.")
        self._rows = np.arange(count_samples(built.values))
        self._labelled, self._provenance, self._times = (
            built.labelled,
            built.provenance,
            built.times,
        )
        self.symmetries = (symmetries,) if isinstance(symmetries, str) else tuple(symmetries)
        if self.symmetries:
            symmetry_group(self.symmetries, self.fields)


def from_built(built: Built, outputs: Collection[str]) -> Dataset:
    data = Dataset.__new__(Dataset)
    data._hold(built, outputs, ())
    data._labelled = set(built.fields)
    return data


def from_fields(
    values: Mapping[str, Values],
    fields: Mapping[str, Field],
    inputs: Collection[str],
    origin: Dataset | None = None,
    *,
    symmetries: Sequence[str] = (),
) -> Dataset:
    """Return a data set of fields that are already described, with the runs of `origin`."""
    data = Dataset.__new__(Dataset)
    built = Built(dict(values), dict(fields), set(fields), Provenance(), {})
    data._hold(built, [name for name in values if name not in inputs], symmetries)
    if origin is not None:
        data._rows, data._provenance, data._times = origin._rows, origin._provenance, origin._times
    return data


def with_outputs(data: Dataset, outputs: Mapping[str, Any]) -> Dataset:
    """Return `data` with other outputs. A field that it knows keeps its description.

    A model's outputs bring their own times, and are turned to the order of its axes. Beside a
    rollout the forcing is left out, since it has other frames.
    """
    values = {name: as_samples(name, one) for name, one in check_named("outputs", outputs).items()}
    known, times, inputs = {}, dict(times_of(data)), data.inputs
    if isinstance(outputs, Predicted):
        times |= {name: runs for name, runs in outputs.times.items() if name in values}
        if any(field.frames and field.frames.stepped for field in outputs.fields.values()):
            inputs = {k: v for k, v in inputs.items() if not data.fields[k].frames}
        for name in values.keys() & outputs.fields.keys():
            values[name], known[name] = outputs.stored_like(name, values[name], data.fields)
    for name in (values.keys() & data.fields.keys()) - known.keys():
        known[name] = data.fields[name].on_array(name, values[name].shape)
    if any(field.on_points for field in data.fields.values()):
        labels = {name: field.labels for name, field in known.items()}
        places = {k: v for k, v in data.inputs.items() if data.fields[k].kind == POINTS}
        parts = {data.fields[name].part for name in places} - {""}
        placed = build(values, axes=labels, domain=points_named(places, parts))
        values, new = {name: placed.values[name] for name in values}, placed.fields
    else:
        shapes = {name: array.shape for name, array in values.items() if name not in known}
        new = describe_fields(shapes, {}, None, None)
    values = _joined(inputs=inputs, outputs=values)
    times = {name: runs for name, runs in times.items() if name in values}
    return set_times(from_fields(values, new | data.fields | known, inputs, data), times)


def in_memory(data: Dataset, most: float = np.inf) -> Dataset:
    """Return `data` with its lazy fields read, unless it has over `most` values."""

    def read(values: Values) -> Values:
        if isinstance(values, Ragged):
            return Ragged(map(np.asarray, values))
        return values[:] if isinstance(values, LazyArray) else values

    size = len(data) * sum(field.size for field in data.fields.values())
    return _changed(data, read) if size <= most else data


def is_labelled(data: Dataset, name: str) -> bool:
    """Tell whether the field's axes were stated, and not merely taken to be x, y and z."""
    return name in data._labelled


def provenance_of(data: Dataset) -> Provenance:
    return data._provenance


def source_rows(data: Dataset) -> list[int]:
    """Return the row of each sample in the lists of its `Provenance`."""
    return data._rows.tolist()


def set_provenance(data: Dataset, **known: Any) -> Dataset:
    """Return a copy of `data` with these attributes of its `Provenance` replaced."""
    data = copy.copy(data)
    data._provenance = replace(data._provenance, **known)
    return data


def times_of(data: Dataset) -> dict[str, list[Numbers]]:
    """Return each sample's times, for each field whose frames have stated ones."""
    return data._times


def set_times(data: Dataset, times: Mapping[str, Sequence[Numbers]]) -> Dataset:
    """Return a copy of `data` with these times for its samples, in place of all that it had."""
    data = copy.copy(data)
    data._times = {name: list(runs) for name, runs in times.items()}
    return data


def unused_of(data: Dataset) -> dict[str, Numbers]:
    """Return the scalars of the source that are not fields, with a value for each sample."""
    return {name: values[data._rows] for name, values in data._provenance.unused.items()}


def is_predicted(data: Dataset) -> bool:
    """Tell whether the outputs came from a model, and not from a solver."""
    return data._provenance.predicted


def locate(data: Dataset, name: str, row: int) -> str:
    """Say where a sample's field came from, counted as in the source however `data` was indexed."""
    return data._provenance.locate(name, int(data._rows[row]))


def cells_of(data: Dataset, row: int, part: str = "") -> Cells:
    """Return the cells of a sample's mesh, or of one part. A grid or a mere cloud has none."""
    return of_part(all_cells(data, row), part)


def all_cells(data: Dataset, row: int) -> Cells:
    """Return the cells of a sample's mesh and of its parts, as `of_part` takes them."""
    cells = data._provenance.cells
    return cells[data._rows[row]] if cells else {}


def numbered_alike(data: Dataset) -> bool:
    """Tell whether all samples have the same number of nodes, and the same cells."""
    meshes = [data.inputs[name] for name, field in data.fields.items() if field.is_geometry]
    if any(isinstance(mesh, Ragged) and len({one.shape for one in mesh}) > 1 for mesh in meshes):
        return False
    return all(same_cells(all_cells(data, 0), all_cells(data, row)) for row in range(len(data)))


def packed(data: Dataset, rows: slice | NDArray[np.intp] = slice(None)) -> Batch:
    """Return some samples as a batch, with every field packed in float64."""
    arrays, shapes, stored = {}, {}, data.inputs | data.outputs
    for name, field in data.fields.items():
        values = stored[name][rows]
        arrays[name] = block = field.pack(values)
        if isinstance(values, Ragged):
            axes = [field.layout.index(label) for label in field.packed_labels]
            shapes[name] = [tuple(sample.shape[axis] for axis in axes) for sample in values]
            for sample, shape in zip(block, shapes[name], strict=True):
                if field.kind == WEIGHTS:
                    sample[shape[0] :] = 0
                if field.frames:
                    sample[..., shape[-1] :, :] = np.nan
    release()
    numbers = range(len(data))[rows] if isinstance(rows, slice) else rows.tolist()
    times = {name: [runs[row] for row in numbers] for name, runs in data._times.items()}
    cells = [all_cells(data, row) for row in numbers] if data._provenance.cells else ()
    return Batch(arrays, data.fields, numbers, times, shapes, cells)


def blocks(data: Dataset, size: int | None = None) -> Iterator[Batch]:
    """Yield all samples in batches of `size`; by default as many as fit a bounded memory."""
    size = size or max(1, BLOCK_VALUES // sum(field.size for field in data.fields.values()))
    for start in range(0, len(data), size):
        yield packed(data, slice(start, start + size))


def spread(data: Dataset, samples: int, values: int) -> Dataset:
    """Pick at most so many samples and values from all over `data`, to bound their cost.

    One comes from each of equal stretches. Its place there is drawn with a fixed seed, so that
    cases that come in turn are all met.
    """
    each = sum(field.size for field in data.fields.values())
    count = min(samples, max(2, values // each))
    if len(data) <= count:
        return data
    edges = np.arange(count + 1) * len(data) // count
    return data[np.random.RandomState(0).randint(edges[:-1], edges[1:])]


def evenly(count: int, most: int) -> NDArray[np.int64]:
    """Return at most so many of `count` rows, evenly spaced from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).astype(int))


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
