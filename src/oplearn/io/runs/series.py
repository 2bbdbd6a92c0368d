"""Join readings that hold the same fields, one after another along the samples."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, listing
from oplearn.data.axis import Axis
from oplearn.data.compare import is_reordered, same_nodes
from oplearn.data.lazy import concatenate, held
from oplearn.data.points import CELLS, POINTS, WEIGHTS
from oplearn.data.units import unit_symbol
from oplearn.io.dimensions import on_clock
from oplearn.io.reading import Geometry, Labelled, Reading
from oplearn.io.runs.origin import Origin

# What the samples of a field share. An empty text says nothing.
_PROPERTIES: dict[str, Callable[[Labelled], object]] = {
    "shape": lambda entry: () if entry.is_scalar else entry.values.shape[1:],
    "axes": lambda entry: " ".join(entry.labels or ()),
    "type": lambda entry: "text" if entry.is_text else "number",
    "unit": lambda entry: unit_symbol(entry.unit),
    "time step": lambda entry: entry.time_step or "",
}


def add_sample_axis(
    reading: Reading, *, stacked: bool, count: int | None = None, wanted: Collection[str] = ()
) -> Reading:
    """Give a run a sample axis of length one, or repeat a stacked file's constants."""
    if reading.origins:
        return reading
    count = count or _sample_count(reading, wanted)
    fields, origins = {}, {}
    run = Origin((reading.place,))
    for name, entry in reading.fields.items():
        values = entry.values
        if not stacked:
            values = values.repeat(0, 1)
        elif values.ndim == 0 or (values.size == 1 and count > 1):
            values, entry = values.squeeze().repeat(0, count), replace(entry, per_file=True)
        fits = entry.labels is not None and len(entry.labels) == values.ndim - 1
        fields[name] = replace(entry, values=values, labels=entry.labels if fits else None)
        origins[name] = replace(run, counts=values.shape[:1]) if stacked else run
    return replace(reading, fields=fields, origins=origins, stacked=True)


def join(readings: Sequence[Reading]) -> Reading:
    """Join the samples of all readings. A field on which they disagree gets an error."""
    joined = replace(
        readings[0],
        fields={},
        origins={},
        errors={},
        left_out={},
        notes=list(dict.fromkeys(note for reading in readings for note in reading.notes)),
        coordinate_units={k: u for one in readings for k, u in one.coordinate_units.items() if u},
        predicted=any(reading.predicted for reading in readings),
        meshes=[mesh for reading in readings for mesh in reading.meshes],
        run_names=[name for reading in readings for name in reading.run_names or ()],
    )
    if not all(reading.run_names for reading in readings):
        joined.run_names = None
    if joined.dimensions and (clock := joined.dimensions.clock):
        epochs = [epoch for reading in readings for epoch in _epochs(reading, clock)]
        joined.dimensions = replace(joined.dimensions, epochs=tuple(epochs))
    one_mesh = len(set(joined.meshes)) == 1 and len(joined.meshes) == len(readings)
    for reading in readings[::-1]:
        joined.errors |= reading.errors
        joined.left_out |= reading.left_out
        if reading.symmetries != joined.symmetries:
            joined.symmetries = ()
    for name in dict.fromkeys(name for reading in readings for name in reading.fields):
        if name in joined.errors:
            continue
        entries = [reading.fields[name] for reading in readings if name in reading.fields]
        if one_mesh and len(entries) == len(readings) and _is_of_mesh(name, readings[0]):
            values = entries[0].values.take(0, 0).repeat(0, len(readings))
            joined.fields[name] = replace(entries[0], values=values)
            joined.origins[name] = Origin(tuple(reading.place for reading in readings))
        elif name.startswith(f"{CELLS}/") and joined.points:  # a mesh need not have every type
            none = held(np.zeros((1, 0, entries[0].values.shape[-1]), int))
            entries = [reading.fields.get(name, Labelled(none)) for reading in readings]
            joined.fields[name] = _ragged(entries, "")
            joined.origins[name] = Origin(tuple(reading.place for reading in readings))
        elif error := _disagreement(name, readings):
            (joined.left_out if all(e.not_data for e in entries) else joined.errors)[name] = error
        else:
            uneven, entries = _difference(name, "shape", readings), _aligned(entries)
            ragged = uneven or any(entry.parts for entry in entries)
            field = _ragged(entries, uneven) if ragged else _joined_field(entries)
            warning = next((entry.warning for entry in entries if entry.warning), "")
            field = replace(field, component_names=max(e.component_names for e in entries))
            joined.fields[name] = replace(
                field, times=_times(entries), time_step=entries[0].time_step, warning=warning
            )
            joined.origins[name] = _joined_origin([reading.origins[name] for reading in readings])
    if len(readings) > 1:
        _check_counts(joined, readings)
    return joined


def _epochs(reading: Reading, clock: dict[str, Any]) -> list[float]:
    """Return for each sample the time on this clock from which its own file counts."""
    file_clock = reading.dimensions.clock if reading.dimensions else {}
    return [float(on_clock(0, file_clock, clock, reading.place))] * _sample_count(reading, ())


def _is_of_mesh(name: str, reading: Reading) -> bool:
    """Tell whether the mesh alone determines this field. Weights that a file states have labels."""
    is_mesh_array = name in (POINTS, WEIGHTS) or name.startswith(f"{CELLS}/")
    return name in reading.curvilinear.values() or (
        is_mesh_array and not reading.fields[name].labels
    )


def _times(entries: Sequence[Labelled]) -> tuple[NDArray[np.float64], ...]:
    """Return the times of each sample, if all samples have them."""
    if not all(entry.times for entry in entries):
        return ()
    each = (e.times * e.count if len(e.times) == 1 else e.times for e in entries)
    return tuple(times for some in each for times in some)


def _sample_count(reading: Reading, wanted: Collection[str]) -> int:
    """Return the length of the first axis of the largest array that matters."""
    arrays = [
        entry.values
        for name, entry in reading.fields.items()
        if entry.values.ndim
        and not entry.not_data
        and (name in wanted or not wanted or entry.evolves)
    ]
    return max(arrays, key=lambda array: array.size).shape[0] if arrays else 1


def _disagreement(name: str, readings: Sequence[Reading]) -> str:
    if lacking := [reading.place for reading in readings if name not in reading.fields]:
        holder = next(reading.place for reading in readings if name in reading.fields)
        more = f" and {len(lacking) - 1} more" if len(lacking) > 1 else ""
        reason = next(filter(None, (reading.left_out.get(name) for reading in readings)), "")
        why = f": {reason}" if reason else ""
        return f"{name!r} is missing from {lacking[0]}{more}, though {holder} has it{why}."
    named = [reading for reading in readings if reading.fields[name].component_names]
    for reading in named:
        first = named[0].fields[name].component_names
        if is_reordered(names := reading.fields[name].component_names, first):
            return (
                f"{name!r} has the components {listing(first)} in {named[0].place}, but "
                f"{listing(names)} in {reading.place}. Write them in one order."
            )
    differences = (_difference(name, what, readings) for what in list(_PROPERTIES)[1:])
    return next(filter(None, differences), "")


def _difference(name: str, what: str, readings: Sequence[Reading]) -> str:
    stated = {reading.place: _PROPERTIES[what](reading.fields[name]) for reading in readings}
    by_place = {place: value for place, value in stated.items() if value != ""}
    if len(counts := Counter(by_place.values())) < 2:
        return ""
    (commonest, _), (odd, _) = counts.most_common(2)
    first_with = {value: place for place, value in reversed(by_place.items())}
    return (
        f"A sample of {name!r} has the {what} {odd!r} in {first_with[odd]}, but {commonest!r} "
        f"in {first_with[commonest]}. All samples must agree."
    )


def _ragged(entries: Sequence[Labelled], uneven: str) -> Labelled:
    parts = tuple(part for entry in entries for part in entry.parts or [entry.values])
    remedy = " If they lie on meshes, name the coordinates with points= (--points)."
    joined = Labelled.ragged(parts, entries[0].unit, uneven and uneven + remedy)
    first, labels = entries[0], entries[0].labels
    joined = replace(joined, not_data=first.not_data if all(e.not_data for e in entries) else "")
    if labels is None or any(entry.labels != labels for entry in entries):
        return joined
    geometry = _geometry(entries)
    lengths = zip(labels, *(part.shape[1:] for part in parts), strict=True)
    if (differing := {label for label, *each in lengths if len(set(each)) > 1}) == {"t"}:
        joined = replace(joined, uneven="")  # runs need not be equally long
    geometry = tuple(None if k in differing else g for k, g in zip(labels, geometry, strict=True))
    return replace(joined, labels=labels, geometry=geometry, evolves=first.evolves)


def _joined_field(entries: Sequence[Labelled]) -> Labelled:
    first = entries[0]
    parts = [entry.values for entry in entries]
    if first.is_scalar and (first.is_text or not first.not_data):
        # Scalars are small, and reading them once spares opening their files for every batch.
        if len({part.ndim for part in parts}) > 1:
            first = replace(first, labels=None, geometry=())
            parts = [held(part.whole().reshape(-1)) for part in parts]
        return replace(first, values=held(concatenate(parts).whole()))
    geometry = _geometry(entries)
    not_data = first.not_data if all(entry.not_data for entry in entries) else ""
    return replace(first, values=concatenate(parts), geometry=geometry, not_data=not_data)


def _aligned(entries: Sequence[Labelled]) -> list[Labelled]:
    """Return the entries, each with its axes in the directions that the first entry has."""

    def aligned(entry: Labelled) -> Labelled:
        geometry, index = list(entry.geometry_by_axis()), [slice(None)] * entry.values.ndim
        for place, (axis, first_axis) in enumerate(
            zip(geometry, entries[0].geometry_by_axis(), strict=False)
        ):
            if (
                isinstance(axis, Axis)
                and isinstance(first_axis, Axis)
                and axis.descending != first_axis.descending
            ):
                geometry[place] = replace(axis, descending=first_axis.descending)
                index[1 + place] = slice(None, None, -1)
        if all(part == slice(None) for part in index):
            return entry
        parts = tuple(part.sliced(tuple(index)) for part in entry.parts)
        return replace(
            entry, values=entry.values.sliced(tuple(index)), parts=parts, geometry=tuple(geometry)
        )

    return list(map(aligned, entries))


def _geometry(entries: Sequence[Labelled]) -> tuple[Geometry, ...]:
    """Return what all entries say of each axis, or else what each sample's own says."""
    columns = zip(*(entry.geometry_by_axis() for entry in entries), strict=True)
    lengths, counts = entries[0].values.shape[1:], [entry.count for entry in entries]
    return tuple(
        _agreed(column, length, counts) for column, length in zip(columns, lengths, strict=True)
    )


def _agreed(column: Sequence[Geometry], length: int, counts: list[int]) -> Geometry:
    stated = [one for one in column if one and not (isinstance(one, Axis) and one.assumed)]
    if errors := [one for one in stated if isinstance(one, str)]:
        return errors[0]
    first = stated[0] if stated else column[0]

    def same(other: Geometry) -> bool:
        if other is first or not (isinstance(first, Axis) and isinstance(other, Axis)):
            return other is first
        # When a simulation starts does not change what it does.
        other = replace(other, origin=first.origin) if first.name == "t" else other
        return other == first or (
            other.boundary == first.boundary and same_nodes(other, first, length)
        )

    if all(map(same, stated)):
        return first
    if len(stated) < len(column):
        return "its coordinates differ between files, and some files have none"
    each = (
        one if isinstance(one, tuple) else (one,) * n for one, n in zip(column, counts, strict=True)
    )
    return tuple(axis for axes in each for axis in axes if isinstance(axis, Axis))


def _joined_origin(origins: Sequence[Origin]) -> Origin:
    places = tuple(place for origin in origins for place in origin.places)
    if all(origin.counts is None for origin in origins):
        return Origin(places)
    counts = (origin.counts or (1,) * len(origin.places) for origin in origins)
    return Origin(places, tuple(count for some in counts for count in some))


def _check_counts(joined: Reading, readings: Sequence[Reading]) -> None:
    """Refuse fields whose numbers of samples agree in total but differ within a file.

    Such counts would pair the wrong samples.
    """
    totals: dict[int, str] = {}
    for name, entry in joined.data_fields().items():
        if name.startswith(f"{CELLS}/") and joined.points:
            continue
        other = totals.setdefault(entry.count, name)
        for reading in readings:
            counts = reading.fields[other].count, reading.fields[name].count
            if counts[0] != counts[1]:
                raise OplearnError(
                    f"The fields of {reading.place} differ in their number of samples: "
                    f"{other!r} has {counts[0]}, {name!r} has {counts[1]}."
                )
