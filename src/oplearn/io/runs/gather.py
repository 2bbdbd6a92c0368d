"""From a source to one reading, in which every field has a sample axis."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.describe import Axes
from oplearn.io.formats.file import BARE
from oplearn.io.layouts import read_file
from oplearn.io.reading import Labelled, Reading
from oplearn.io.runs.origin import Origin
from oplearn.io.runs.sample_axis import both_readings, is_stacked, second_thoughts
from oplearn.io.runs.series import add_sample_axis, join
from oplearn.io.runs.sources import (
    TABLE,
    Source,
    bare_names,
    find_files,
    source_name,
    without_numbers,
)
from oplearn.io.tables.rows import match_rows, runs_named_by
from oplearn.io.tables.table import read_table


def gather(
    source: Source,
    *,
    axes: Axes = None,
    wanted: Collection[str] = (),
    only: bool = False,
    for_model: bool = False,
    points: str | None = None,
) -> Reading:
    """Files with the same fields follow one another; files with other fields stand side by side.

    Args:
        wanted: The names of fields that will be used.
        only: Whether no others will be.
        for_model: Whether those are a model's names, which the files may spell otherwise.
        points: The array of coordinates, if the fields lie on points.
    """
    paths = find_files(source)
    readings = {path: read_file(path) for path in paths if path.suffix.lower() != TABLE}
    _name_bare_arrays(readings, wanted, for_model)
    if for_model:
        _rename_test_fields(list(readings.values()), wanted)
    families = _families(readings)
    for family in families if points else ():
        _read_as_points(family, str(points))
    axes = None if points or any(reading.points for reading in readings.values()) else axes
    parts = [_stack(family, axes, wanted if only else ()) for family in families]

    tables = [path for path in paths if path not in readings]
    runs = _main_origin(parts)
    for path in tables:
        try:
            table = read_table(path)
            parts.append(match_rows(table, runs))
            runs = runs or runs_named_by(table)
        except OplearnError as error:
            if len(paths) == 1:
                raise
            # A folder may hold a log or a summary, which matters only if it is asked for.
            parts.append(Reading(str(path), faults={str(path): str(error)}))
    return _side_by_side(parts, source_name(source))


def _name_bare_arrays(
    readings: dict[Path, Reading], wanted: Collection[str], for_model: bool
) -> None:
    """Name each after its file. A model's only field may have any file name."""
    bare = [path for path, one in readings.items() if BARE in one.names and not one.layout]
    names = bare_names(bare, wanted)
    one_series = len({without_numbers(path.stem) for path in bare}) == 1
    if for_model and len(wanted) == 1 and len(bare) == len(readings) and one_series:
        folders = len(set(names)) > 1 and len({path.parent for path in bare}) > 1
        if not folders and not set(names) & set(wanted):
            names = [*wanted] * len(bare)
    for path, name in zip(bare, names, strict=True):
        readings[path].rename(BARE, name)


def _rename_test_fields(readings: Sequence[Reading], wanted: Collection[str]) -> None:
    """A model trained on x_train is tested on x_test."""
    present = set().union(*(reading.names for reading in readings))
    for name in set(wanted) - present:
        for reading in readings:
            reading.rename(name.replace("train", "test"), name)


def _families(readings: dict[Path, Reading]) -> list[list[Reading]]:
    """The files in groups that hold the same fields, or would but for a slip."""

    def related(first: Path, other: Path) -> bool:
        ours, theirs = readings[first].names, readings[other].names
        one_series = without_numbers(str(first)) == without_numbers(str(other))
        if not ours & theirs:
            return not theirs and (one_series or not ours)
        nested = ours <= theirs or theirs <= ours
        meshes = readings[first].points and first.suffix == other.suffix
        return (
            bool(meshes)
            or ours == theirs
            or one_series
            or (nested and first.suffix == other.suffix)
        )

    families: dict[Path, list[Reading]] = {}
    for path, reading in readings.items():
        first = next((first for first in families if related(first, path)), path)
        families.setdefault(first, []).append(reading)
    return list(families.values())


def _read_as_points(family: list[Reading], points: str) -> None:
    """A file with one set of coordinates is one run, unless a field stacks samples on those."""
    for reading in family:
        if reading.stacked is None and (entry := reading.fields.get(points)):
            count, fields = entry.count, reading.fields.values()
            shapes = [other.values.shape for other in fields if other.values.ndim > 1]
            stacks = any(shape[1] == count and shape[0] not in (1, count) for shape in shapes)
            alone = len(family) == 1 and all(
                count not in e.values.shape for e in fields if e is not entry
            )
            reading.stacked = entry.values.ndim > 2 or stacks or alone


def _stack(family: list[Reading], axes: Axes, wanted: Collection[str]) -> Reading:
    stacked = is_stacked(family, axes)
    joined = join([add_sample_axis(one, stacked=bool(stacked), wanted=wanted) for one in family])
    if stacked is None:
        joined.doubt = both_readings(family)
    elif stacked and axes is None and family[0].stacked is None:
        for name, entry in joined.data_fields().items():
            joined.fields[name] = replace(entry, caution=second_thoughts(entry, family))
    return joined


def _main_origin(parts: Sequence[Reading]) -> Origin | None:
    """That of the largest field: the samples to which a table's rows belong."""
    sizes = [
        (entry.values.size, part.origins[name])
        for part in parts
        for name, entry in part.data_fields().items()
    ]
    return max(sizes, key=lambda pair: pair[0])[1] if sizes else None


def _side_by_side(parts: Sequence[Reading], place: str) -> Reading:
    known = [part for part in parts if part.layout]
    whole = Reading(place, stacked=True, layout=known[0].layout if known else "")
    if len(known) == 1:
        whole.inputs, whole.outputs = known[0].inputs, known[0].outputs
        whole.symmetries = known[0].symmetries
    for part in parts:
        whole.doubt, whole.points = whole.doubt or part.doubt, whole.points or part.points
        whole.trajectories |= part.trajectories
        whole.faults |= part.faults
        whole.remarks |= part.remarks
        for name, entry in part.fields.items():
            other = whole.fields.get(name)
            if other is None or other.aside:
                whole.fields[name], whole.origins[name] = entry, part.origins[name]
            elif not (entry.aside or _equal_scalars(entry, other)):
                whole.faults[name] = (
                    f"{name!r} is both in {whole.origins[name]} and in {part.origins[name]}, "
                    "whose other fields differ. Leave one of them out, or rename the field."
                )
    whole.fields = {name: entry for name, entry in whole.fields.items() if name not in whole.faults}
    if len(known) == 1 and _has_more_data(whole, known[0]):
        whole.inputs = whole.outputs = None  # on which side do the other fields belong?
    return whole


def _equal_scalars(a: Labelled, b: Labelled) -> bool:
    if not (a.is_scalar and b.is_scalar):
        return False
    return np.array_equal(a.values.whole().ravel(), b.values.whole().ravel(), equal_nan=True)


def _has_more_data(whole: Reading, known: Reading) -> bool:
    counts = {entry.count for entry in known.data_fields().values()}
    return bool(whole.faults.keys() - known.names) or any(
        name not in known.fields and entry.count in counts
        for name, entry in whole.data_fields().items()
    )
