"""`Dataset.concatenate`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, listing
from oplearn.data import lazy
from oplearn.data.choices import category_field
from oplearn.data.compare import same_nodes
from oplearn.data.dataset import (
    Dataset,
    all_cells,
    from_fields,
    is_labelled,
    is_predicted,
    locate,
    provenance_of,
    set_provenance,
    set_times,
    times_of,
    unused_of,
)
from oplearn.data.field import Field
from oplearn.data.lazy import LazyArray
from oplearn.data.ragged import Ragged
from oplearn.data.times import frame_counts, with_times
from oplearn.data.units import same_unit
from oplearn.data.values import Values


def concatenate(parts: Sequence[Dataset]) -> Dataset:
    """Return one data set of the samples of all parts.

    The result stores its arrays as the first part does. Lazy fields stay lazy.
    """
    parts = [] if isinstance(parts, Dataset) else list(parts)
    if not parts or not all(isinstance(part, Dataset) for part in parts):
        raise OplearnError("Dataset.concatenate takes a list of one or more data sets.")
    first = parts[0]
    # A part may leave a unit open, so the first alone cannot vouch for two others.
    units = {
        tuple(p.fields[name].unit for name in sorted(p.fields)): k for k, p in enumerate(parts)
    }
    pairs = [(0, k) for k in range(1, len(parts))] + list(combinations(sorted(units.values()), 2))
    for one, other in pairs:
        if difference := _difference(parts[one], parts[other]):
            raise OplearnError(f"Cannot join data sets {one} and {other}: {difference}.")
    named_fills = [fill for part in parts if (fill := provenance_of(part).missing) is not None]
    values, fields = {}, {}
    for name, field in first.fields.items():
        values[name] = _joined([_stored_as(field, part, name) for part in parts])
        unit = next((unit for part in parts if (unit := part.fields[name].unit)), "")
        fields[name] = replace(field.on_array(name, values[name].shape), unit=unit)
        if field.categories:
            fields[name] = category_field(name, np.asarray(values[name]).tolist())
    stated = {name for part in parts for name in times_of(part)} & fields.keys()
    times = {name: [run for part in parts for run in _times(part, name)] for name in stated}
    symmetries = [text for text in first.symmetries if all(text in p.symmetries for p in parts)]
    data = from_fields(
        values, with_times(fields, values, times), first.inputs, symmetries=symmetries
    )
    data._labelled = first._labelled

    origins = [(number, row) for number, part in enumerate(parts) for row in range(len(part))]

    def where(name: str, row: int) -> str:
        number, part_row = origins[row]
        return f"{locate(parts[number], name, part_row)} (data set {number})"

    stated_units = {
        "times": {provenance_of(part).time_unit for part in parts} - {""},
        "coordinates": {provenance_of(part).length_unit for part in parts} - {""},
    }
    for what, symbols in stated_units.items():
        if len(symbols) > 1:
            raise OplearnError(
                f"The data sets give their {what} in {listing(sorted(symbols))}. Use one unit."
            )
    unused = [unused_of(part) for part in parts]
    named = any(provenance_of(part).names for part in parts)
    return set_provenance(
        set_times(data, times),
        names=[name for part in parts for name in part.names] if named else None,
        locate=where,
        cells=[all_cells(parts[number], row) for number, row in origins],
        unused={
            name: np.concatenate([scalars[name] for scalars in unused])
            for name in unused[0]
            if all(name in scalars for scalars in unused)
        },
        missing=next(iter(named_fills), None),
        on_cells=provenance_of(first).on_cells,
        time_unit=next(iter(stated_units["times"]), ""),
        length_unit=next(iter(stated_units["coordinates"]), ""),
        predicted=any(map(is_predicted, parts)),
    )


def _difference(first: Dataset, other: Dataset) -> str:
    for side in ("inputs", "outputs"):
        ours, theirs = getattr(first, side), getattr(other, side)
        if ours.keys() != theirs.keys():
            return f"their {side} are {listing(ours)} and {listing(theirs)}"
    for name, field in first.fields.items():
        rival = other.fields[name]
        if not same_unit(field.unit, rival.unit):
            return f"{name!r} is in {field.unit} and in {rival.unit}"
        alike = [
            (
                f.part,
                f.packed_labels,
                0 if f.categories else f.components,
                f.kind,
                f.axes and f.space.shape,
            )
            for f in (field, rival)
        ]
        if alike[0] != alike[1]:
            return f"{name!r} is {field.describe()} and {rival.describe()}"
        if is_labelled(first, name) != is_labelled(other, name) and _order(field) != _order(rival):
            labels = (field if is_labelled(first, name) else rival).labels
            return f"{name!r} has the axes '{labels}' in one, and no labels in the other (axes=)"
        for axis, its, count in zip(field.axes, rival.axes, field.shape, strict=False):
            if not same_nodes(axis, its, count) or axis.boundary != its.boundary:
                return f"{name!r} lies on {field.domain} and on {rival.domain}"
        if field.frames and rival.frames:
            if field.frames.stepped != rival.frames.stepped:
                return "only one of them holds trajectories"
            stated = name in times_of(first) or name in times_of(other)
            if not stated and field.frames.step != rival.frames.step:
                return f"their time steps are {field.frames.step} and {rival.frames.step}"
    return ""


def _order(field: Field) -> list[str]:
    return [label for label in field.layout if label in field.packed_labels]


def _times(part: Dataset, name: str) -> list[Any]:
    if name in (stated := times_of(part)):
        return stated[name]
    field = part.fields[name]
    if not (field.frames and field.frames.step):
        raise OplearnError(f"Cannot join data sets of which only some state the times of {name!r}.")
    counts = frame_counts((part.inputs | part.outputs)[name], field)
    return [field.frames.step * np.arange(count) for count in counts]


def _stored_as(wanted: Field, part: Dataset, name: str) -> Values:
    """Return the part's values, with their axes in the order and the directions of `wanted`."""
    values, field = (part.inputs | part.outputs)[name], part.fields[name]
    if (field.layout, field.flipped) == (wanted.layout, wanted.flipped):
        return values

    def change(block: Any) -> Any:
        return wanted.unpack(field.pack(block))

    if isinstance(values, Ragged):
        return Ragged(change(np.asarray(sample)[None])[0] for sample in values)
    return values.map(change) if isinstance(values, LazyArray) else change(values)


def _joined(arrays: list[Any]) -> Values:
    if any(isinstance(one, Ragged) for one in arrays) or len({a.shape[1:] for a in arrays}) > 1:
        return Ragged(
            one.take(0, row) if isinstance(one, LazyArray) else one[row]
            for one in arrays
            for row in range(len(one))
        )
    if any(isinstance(one, LazyArray) for one in arrays):
        return lazy.concatenate([a if isinstance(a, LazyArray) else lazy.held(a) for a in arrays])
    shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
    if all(one.strides[0] == 0 and np.array_equal(one[0], arrays[0][0]) for one in arrays):
        return np.broadcast_to(arrays[0][0], shape)  # a shared mesh is still held once
    return np.concatenate(arrays)
