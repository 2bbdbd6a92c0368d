"""From the chosen fields of a reading to a data set."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, warn
from oplearn.data.axis import Axis, Numbers
from oplearn.data.build import build
from oplearn.data.dataset import (
    Dataset,
    from_built,
    from_fields,
    set_provenance,
    set_times,
    times_of,
)
from oplearn.data.describe import labels_by_name
from oplearn.data.grid import MAX_AXES
from oplearn.data.labels import COMPONENTS, DROPPED, read_layout
from oplearn.data.points import POINTS, part_named_by
from oplearn.data.ragged import Ragged
from oplearn.data.schema import Schema
from oplearn.data.spilling import is_large, spilled
from oplearn.data.values import Values
from oplearn.io.dimensions import Dimensions
from oplearn.io.domains import Layouts, stated_domain, with_changes
from oplearn.io.mesh import Mesh
from oplearn.io.points import OF_THE_MESH, parts_in, points_of
from oplearn.io.reading import Labelled, Reading
from oplearn.io.request import Request, Samples
from oplearn.io.runs.units import known_length_unit, known_time_unit
from oplearn.io.stride import strided
from oplearn.io.task import as_names, check_present


@dataclass(frozen=True)
class SourceForm:
    """The form in which samples came, so that results can go back in it.

    Attributes:
        meshes: The mesh of each row of the data set's `Provenance`, if it came from a mesh file.
        dimensions: The source's own names for its dimensions, with their coordinates.
        delays: For each row, what to add to the data set's times for the run's own dates.
    """

    meshes: list[Mesh]
    dimensions: Dimensions | None
    delays: Numbers | None = None


def assemble(
    reading: Reading,
    inputs: list[str],
    outputs: list[str],
    request: Request,
    schema: Schema | None = None,
) -> Dataset:
    """Build a data set from the named inputs and outputs of a reading.

    What the files omit is taken from `schema`, and what `request` states overrides the files.
    """
    known = parts_in(reading.fields) if reading.points else []
    parts = [*dict.fromkeys(filter(None, (part_named_by(k, known) for k in inputs + outputs)))]
    # An input such as "wall/points" only asks for that part.
    inputs = [
        k
        for k in inputs
        if not (part_named_by(k, parts) and reading.fields[k].not_data == OF_THE_MESH)
    ]
    entries = {name: reading.fields[name] for name in inputs + outputs}
    check_present(reading, [reading.points] if reading.points else [])
    rows = choose_rows(request.samples, _sample_count(reading, entries), reading.place)
    with about(reading):
        data = _described(reading, entries, outputs, parts, rows, request, schema)
        whole = with_changes(data, request.changes)
        data = strided(whole, request.stride)
    for name, entry in entries.items():
        if entry.warning:
            warn(f"Field {name!r}: {entry.warning}.")

    symmetries = request.symmetries
    if symmetries is None:  # they were declared for the file's own fields and grid
        same = (inputs, outputs) == (reading.inputs, reading.outputs)
        restated = request.axes is not None or request.domain is not None or request.changes
        symmetries = reading.symmetries if same and not restated else ()
    if symmetries and any(f.domain != whole.fields[name].domain for name, f in data.fields.items()):
        warn(
            f"A stride of {request.stride} shifts or shortens the domain, so its symmetries are "
            "not used."
        )
        symmetries = ()
    fields = data.fields | {
        name: replace(data.fields[name], component_names=entry.component_names)
        for name, entry in entries.items()
        if len(entry.component_names) == data.fields[name].components
    }
    data = from_fields(data.inputs | data.outputs, fields, data.inputs, data, symmetries=symmetries)
    for name in schema.outputs.keys() & reading.fields.keys() - entries.keys() if schema else ():
        if (
            reading.fields[name].times and schema and schema.outputs[name].frames
        ):  # predict at those
            data = set_times(data, times_of(data) | {name: _times(reading.fields[name], rows)})
    placed = request.domain is not None or request.changes or POINTS in (request.units or {})
    return set_provenance(
        data,
        time_unit=known_time_unit(reading) if request.time_step is None else "",
        length_unit="" if placed else known_length_unit(reading),
        source=_source_form(reading, data, rows, request),
        **_provenance(reading, entries, rows),
    )


def main_count(reading: Reading) -> int:
    """Return the number of samples that most of the reading's values have."""
    weights: Counter[int] = Counter()
    for entry in reading.data_fields().values():
        weights[entry.count] += entry.values.size
    return max(weights, key=weights.__getitem__, default=0)


def choose_rows(samples: Samples, count: int, place: str) -> range:
    if samples is None:
        return range(count)
    try:
        rows = samples if isinstance(samples, range) else range(count)[samples]
    except (TypeError, ValueError, IndexError):
        rows = None
    if not isinstance(rows, range):
        raise OplearnError(f"`samples` is a slice or a range, as in range(1000), not {samples!r}.")
    if not rows or not all(0 <= row < count for row in (rows[0], rows[-1])):
        raise OplearnError(f"{place} has samples 0 to {count - 1}, which {samples!r} does not fit.")
    return rows


def labels_text(labels: Iterable[str]) -> str:
    """Return the labels of a field's axes as `axes=` spells them, with n for the samples."""
    return " ".join(("n", *labels))


@contextmanager
def about(reading: Reading) -> Iterator[None]:
    """Name the source in refusals that know only of fields."""
    try:
        yield
    except OplearnError as error:
        raise OplearnError(f"{reading.place}: {error}") from error


def values_of(entry: Labelled, rows: range, *, lazily: bool = True) -> Values:
    """Return a field's chosen samples, unread where the file allows that. Scalars are read."""
    if entry.parts:
        samples = [part.take(0, row) for part in entry.parts for row in range(len(part))]
        return Ragged(samples[row] if lazily else spilled(samples[row].whole()) for row in rows)
    if (lazily or is_large(entry.values)) and entry.values.seekable and not entry.is_scalar:
        return entry.values.subset(np.array(rows))
    array = entry.values.whole()
    if rows != range(entry.count):
        array = array[np.array(rows)]
    return np.require(array, array.dtype.newbyteorder("="), ["C", "W"])


def _sample_count(reading: Reading, entries: Mapping[str, Labelled]) -> int:
    mesh = reading.fields.get(reading.points or next(iter(reading.curvilinear.values()), ""))
    if reading.points and mesh and mesh.values.ndim > 2:
        return mesh.count
    return next((entry.count for entry in entries.values()), main_count(reading) or 1)


def _described(
    reading: Reading,
    entries: Mapping[str, Labelled],
    outputs: list[str],
    parts: list[str],
    rows: range,
    request: Request,
    schema: Schema | None,
) -> Dataset:
    labels = _labels(reading, entries, request, schema)
    timed = [name for name, text in labels.items() if "t" in str(text).split()]
    stepped = []
    if reading.trajectories:
        stepped = list(
            dict.fromkeys([*outputs, *(as_names(request.forcing, "forcing") or ()), *timed])
        )
    # The fields of a steady mesh are small, and their files are slow to open.
    lazily = {name: not reading.points or name in stepped or name in timed for name in entries}
    values = {name: values_of(entry, rows, lazily=lazily[name]) for name, entry in entries.items()}
    shapes = {name: array.shape for name, array in values.items()}

    layouts: Layouts = {}
    framed = bool(stepped or reading.points or (schema and schema.on_points))
    if not reading.points:
        framed = framed or _has_frames(entries, labels, timed, schema)
        frames = stepped or (timed if framed else [])
        layouts = {k: read_layout(k, shapes[k], labels.get(k), frames=k in frames) for k in entries}
    axis_of = {name: layouts[name].index("t") if layouts else 0 for name in stepped or timed}
    times, step = _stated_times(entries, axis_of if framed else {}, rows, request, stepped)

    if reading.points:
        for option in ("domain", "symmetries", "changes"):
            if stated := getattr(request, option):
                flag = f"--{next(iter(stated))}" if option == "changes" else f"`{option}`"
                raise OplearnError(f"Its fields lie on points, and {flag} needs a grid.")
        dimensions = schema.inputs[POINTS].components if schema and schema.on_points else None
        domain: Any = points_of(reading, rows, dimensions, parts, alone=not entries)
    else:
        domain = stated_domain(reading, layouts, rows, request, schema, framed=framed)
        # An axis of points without any is one of the model's own mesh.
        labels = {k: labels_text(layout) for k, layout in layouts.items() if "p" not in layout}
    units = {name: entry.unit for name, entry in entries.items()} | dict(request.units or {})
    vectors, discrete = as_names(request.vectors, "vectors"), as_names(request.discrete, "discrete")
    built = build(
        values,
        stepped,
        axes=labels,
        domain=domain,
        units=units,
        vectors=[name for name in reading.vectors if name in entries]
        if vectors is None
        else vectors,
        tensors=[
            *(as_names(request.tensors, "tensors") or ()),
            *(k for k, entry in entries.items() if k in reading.tensors or entry.names_a_tensor),
        ],
        discrete=[*(discrete or ()), *(name for name in reading.discrete if name in entries)],
        times=times if times or (framed and timed and not stepped) else None,
        time_step=step,
        missing=request.missing,
        alike=schema is None,
    )
    return from_built(built, outputs)


def _labels(
    reading: Reading, entries: Mapping[str, Labelled], request: Request, schema: Schema | None
) -> dict[str, str]:
    """Return each field's axis labels: the user's, or else the files', or else the model's."""
    shapes = {name: entry.values.shape for name, entry in entries.items()}
    labels = {k: labels_text(e.labels) for k, e in entries.items() if e.labels is not None}
    labels |= labels_by_name(request.axes, shapes)
    for name in entries.keys() - labels.keys() if schema else ():
        known = schema.fields[name] if schema else None
        if known and not (known.on_points and not known.frames):
            labels[name] = known.on_array(name, shapes[name]).labels
    return labels


def _has_frames(
    entries: Mapping[str, Labelled],
    labels: Mapping[str, str],
    timed: list[str],
    schema: Schema | None,
) -> bool:
    """Tell whether time counts frames, and is no axis of the grid.

    That is so if the times differ by run, or if there are three axes of space. For a trained model,
    its `schema` decides.
    """
    if schema:
        return any(schema.fields[name].frames for name in timed)
    for name in timed:
        entry, words = entries[name], labels[name].split()[1:]
        time = entry.geometry_by_axis()[
            read_layout(name, entry.values.shape, labels[name], frames=True).index("t")
        ]
        many = len(set(words) - {COMPONENTS, DROPPED}) > MAX_AXES
        if entry.parts or many or (entry.times and not isinstance(time, Axis)):
            return True
    return False


def _stated_times(
    entries: Mapping[str, Labelled],
    axis_of: Mapping[str, int],
    rows: range,
    request: Request,
    stepped: list[str],
) -> tuple[dict[str, Any], float | None]:
    """Return the times of the frames by field, or else the time step.

    `axis_of` says which axis of each field holds its frames.
    """
    if request.time_step is not None:
        return {}, request.time_step
    times, step = {}, None
    for name, axis in axis_of.items():
        entry = entries[name]
        count, time = entry.values.shape[1 + axis], entry.geometry_by_axis()[axis]
        if entry.times and (
            entry.labels is not None or len(entry.times[0]) == count or entry.parts
        ):
            times[name] = _times(entry, rows)
        elif isinstance(time, Axis) and time.name == "t" and not time.assumed:
            times[name] = [time.coordinates(count)] * len(rows)
        elif isinstance(time, tuple) and time[0].name == "t":
            times[name] = [time[row].coordinates(count) for row in rows]
        step = step or entry.time_step
    return (times, None) if not stepped or stepped[0] in times else ({}, step)


def _times(entry: Labelled, rows: range) -> list[Any]:
    return [entry.times[row if len(entry.times) > 1 else 0] for row in rows]


def _source_form(reading: Reading, data: Dataset, rows: range, request: Request) -> SourceForm:
    entries = {name: reading.fields[name] for name in data.fields if name in reading.fields}
    count = _sample_count(reading, entries)
    as_read = len(reading.meshes) == count and request.stride == 1
    epochs = reading.dimensions.epochs if reading.dimensions else ()
    delays = np.array(epochs) if len(epochs) == count else np.zeros(count)
    for name, entry in entries.items():
        # Where time is an axis of the grid, all runs share that of the first.
        field = data.fields[name]
        if len(entry.times) == count and "t" in field.space.labels and not field.frames:
            delays = delays + [run_times[0] - entry.times[0][0] for run_times in entry.times]
            break
    meshes = [reading.meshes[row] for row in rows] if as_read else []
    return SourceForm(meshes, reading.dimensions, delays[list(rows)])


def _provenance(reading: Reading, entries: Mapping[str, Labelled], rows: range) -> dict[str, Any]:
    count = _sample_count(reading, entries)
    origins = {name: reading.origins[name] for name in entries}
    main = next(iter(origins.values()), None) or next(iter(reading.origins.values()))
    if reading.points and reading.fields[reading.points].values.ndim > 2:
        main = reading.origins[reading.points]
    names = reading.run_names if reading.run_names and len(reading.run_names) == count else None
    unused = {
        name: entry.values.whole().reshape(-1)[list(rows)].astype(float)
        for name, entry in reading.data_fields().items()
        if name not in entries and entry.is_scalar and entry.count == count and not entry.is_text
    }
    return {
        "names": [names[row] if names else str(row) for row in rows]
        if names or len(rows) < count
        else None,
        "locate": lambda name, row: origins.get(name, main).locate(rows[row]),
        "unused": {name: values for name, values in unused.items() if np.isfinite(values).all()},
        "predicted": reading.predicted,
        "on_cells": reading.on_cells if reading.meshes else None,
        "notes": reading.notes,
    }
