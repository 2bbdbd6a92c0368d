"""From a source to one reading, in which every field has a sample axis."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, listing
from oplearn.data.describe import Axes
from oplearn.data.field import GEOMETRY, on_part
from oplearn.data.points import CELLS, WEIGHTS
from oplearn.io.formats.file import BARE
from oplearn.io.layouts import read_file
from oplearn.io.layouts.in_memory import read_xarray
from oplearn.io.points import parts_in
from oplearn.io.reading import Labelled, Reading
from oplearn.io.runs.ledger import IN_SUBFOLDER, by_kind
from oplearn.io.runs.meshes import read_meshes
from oplearn.io.runs.names import bare_names, run_names, without_numbers
from oplearn.io.runs.origin import Origin
from oplearn.io.runs.sample_axis import (
    arrange,
    both_readings,
    first_axis_warning,
    is_stacked,
    samples_first,
    with_samples_first,
)
from oplearn.io.runs.series import add_sample_axis, join
from oplearn.io.runs.sources import (
    Files,
    Source,
    datasets_in_memory,
    is_mesh_file,
    is_table,
    list_files,
    meshes_in_memory,
    source_name,
)
from oplearn.io.runs.tables import Tables, read_matrix, read_tables
from oplearn.io.tables.text import TEXTS, TableText, has_no_header


def gather(
    source: Source,
    *,
    axes: Axes = None,
    wanted: Collection[str] = (),
    only: bool = False,
    for_model: bool = False,
    points: str | None = None,
    outputs: Collection[str] = (),
    on_cells: bool | None = None,
    nodes: NDArray[np.float64] | None = None,
    one_run: bool = False,
) -> Reading:
    """Gather all runs of a source into one reading.

    Files with the same fields follow one another; files with other fields stand side by side.

    Args:
        wanted: The names of fields that will be used.
        only: Whether no other fields will be used.
        for_model: Whether those are a model's names, which the files may spell otherwise.
        points: The array of coordinates, if the fields lie on points. For mesh files, "nodes" or
            "cells" says where the fields are to lie.
        outputs: The names of the outputs. If those lie on a mesh's cells, all fields do.
        on_cells: Whether the fields of mesh files are to lie on the cells, if that is decided.
        nodes: The nodes of a model's mesh. Tables that list the same nodes are put in their order.
        one_run: Whether the source is known to hold a single run.
    """
    files = list_files(source)
    tables = read_tables([path for path in files.paths if is_table(path)])
    mesh_files = [path for path in files.paths if is_mesh_file(path)]
    others = {*tables, *mesh_files}
    readings = {path: read_file(path) for path in files.paths if path not in others}
    readings |= _take_matrices(tables, files, wanted)
    for reading in readings.values() if one_run else ():
        reading.stacked = bool(reading.stacked)
    _name_bare_arrays(readings, wanted, for_model)
    if for_model:
        _rename_test_fields(list(readings.values()), wanted)
    meshes = read_meshes(
        mesh_files,
        meshes_in_memory(source),
        run_folders=files.run_folders,
        wanted=wanted,
        deciding=outputs or (wanted if only and not for_model else ()),
        points=points,
        cells=on_cells,
    )
    families = _families(readings)
    if datasets := [read_xarray(dataset) for dataset in datasets_in_memory(source)]:
        for number, reading in enumerate(datasets) if len(datasets) > 1 else ():
            reading.place = f"data set {number}"
        families.append(datasets)
    for family in families if points else ():
        family[:] = [
            with_samples_first(one, axes, shared=_mesh_arrays(one, str(points))) for one in family
        ]
        _read_as_points(family, str(points))
    labels = axes if isinstance(axes, Mapping) else {}
    # One file of parameters may stand beside the tables of many runs.
    flat = all(e.values.ndim < 3 for one in readings.values() for e in one.fields.values())
    parameters = len(readings) == 1 and len(tables) > 2 and flat and not datasets
    own_tables = Tables(
        tables,
        files.run_folders,
        hold_runs=not meshes and (parameters or not families),
        wanted={name: str(labels.get(name, "")).split() for name in wanted},
        outputs=outputs,
        on_points=bool(points),
    )
    meshes = meshes or own_tables.runs_on_nodes(nodes)
    if points or any(reading.points for reading in [*readings.values(), *meshes]):
        axes = None
    parts = []
    if meshes:
        parts.append(join([add_sample_axis(run, stacked=False) for run in meshes]))
    path_of = {id(reading): path for path, reading in readings.items()}
    for family in families:
        part = _stack(family, axes, wanted if only else ())
        if not part.run_names and family is not datasets and _one_run_each(part, family):
            paths = [path_of[id(reading)] for reading in family]
            part.run_names = run_names(paths, files.run_folders)
        parts.append(part)

    parts += own_tables.beside(parts, _main_origin(parts))
    whole = _side_by_side(parts, source_name(source))
    whole.left_out |= by_kind(files.left_out)
    suffixes = {path.suffix for path in files.paths}
    alike = {
        k: why for k, why in files.left_out.items() if why == IN_SUBFOLDER and k.suffix in suffixes
    }
    whole.notes += [f"Not read, in subfolders: {listing(by_kind(alike), 3)}."] if alike else []
    return whole


def _take_matrices(
    tables: dict[Path, TableText | OplearnError], files: Files, wanted: Collection[str]
) -> dict[Path, Reading]:
    """Take out the tables without a header, and read those that are asked for or stand alone."""
    bare = {k: v for k, v in tables.items() if isinstance(v, TableText) and has_no_header(v)}
    names, readings = dict(zip(bare, bare_names(list(bare), wanted), strict=True)), {}
    for path, text in bare.items():
        if names[path] in wanted or (not wanted and len(bare) == len(files.paths)):
            readings[path] = read_matrix(text)
        elif path.suffix.lower() in TEXTS and len(bare) < len(files.paths):
            files.left_out[path] = (
                f"numbers without a header. To read them, ask for {names[path]!r}"
            )
        else:
            continue  # It is refused for lack of a header.
        del tables[path]
    return readings


def _one_run_each(joined: Reading, family: Sequence[Reading]) -> bool:
    """Tell whether each file of a family is one run, and holds neither a stack nor groups."""
    places = tuple(reading.place for reading in family)
    origin = next(iter(joined.origins.values()), None)
    return origin is not None and origin.counts is None and origin.places == places


def _name_bare_arrays(
    readings: dict[Path, Reading], wanted: Collection[str], for_model: bool
) -> None:
    """Name each array that has no name after its file.

    A model's only field may have any file name.
    """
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
    """Give test fields their training names: a model trained on x_train is tested on x_test."""
    present = set().union(*(reading.names for reading in readings))
    for name in set(wanted) - present:
        for reading in readings:
            reading.rename(name.replace("train", "test"), name)


def _families(readings: dict[Path, Reading]) -> list[list[Reading]]:
    """Sort the files into groups that hold the same fields, or would but for a slip."""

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
    # Only a family with one of a file's names can be related to it, unless the file has none.
    holders: dict[str, list[Path]] = defaultdict(list)
    order = {path: place for place, path in enumerate(readings)}
    for path, reading in readings.items():
        near = {first for name in reading.names for first in holders[name]}
        candidates = sorted(near, key=order.__getitem__) if reading.names else families
        first = next((first for first in candidates if related(first, path)), path)
        families.setdefault(first, []).append(reading)
        for name in reading.names if first == path else ():
            holders[name].append(path)
    return list(families.values())


def _mesh_arrays(reading: Reading, points: str) -> list[str]:
    """Return the names of the arrays of one mesh for all samples, which have no sample axis."""
    ranks = {name: 2 for name in reading.fields if name.partition("/")[0] == CELLS}
    ranks |= {points: 2, WEIGHTS: 1}
    for part in parts_in(reading.fields):
        ranks |= {on_part(part, key): 1 if key == WEIGHTS else 2 for key in (*GEOMETRY, CELLS)}
    return [k for k, entry in reading.fields.items() if entry.values.ndim == ranks.get(k)]


def _read_as_points(family: list[Reading], points: str) -> None:
    """Decide for each file of values on points whether it is one run or a stack of samples.

    A file with one set of coordinates is one run, unless a field stacks samples on those.
    """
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
    family = arrange(family, axes)
    stacked = is_stacked(family, samples_first(axes))
    joined = join([add_sample_axis(one, stacked=bool(stacked), wanted=wanted) for one in family])
    if stacked is None:
        joined.ambiguity = both_readings(family)
    elif stacked and axes is None and family[0].stacked is None:
        for name, entry in joined.data_fields().items():
            joined.fields[name] = replace(entry, warning=first_axis_warning(entry, family))
    return joined


def _main_origin(parts: Sequence[Reading]) -> Origin | None:
    """Return the origin of the largest field: the samples to which a table's rows belong."""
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
        whole.symmetries, whole.vectors = known[0].symmetries, known[0].vectors
        whole.discrete, whole.tensors = known[0].discrete, known[0].tensors
    for part in parts:
        whole.ambiguity, whole.points = (
            whole.ambiguity or part.ambiguity,
            whole.points or part.points,
        )
        whole.trajectories |= part.trajectories
        whole.predicted |= part.predicted
        whole.on_cells |= part.on_cells
        whole.dimensions = whole.dimensions or part.dimensions
        whole.meshes = whole.meshes or part.meshes
        whole.curvilinear = whole.curvilinear or part.curvilinear
        whole.notes += [note for note in part.notes if note not in whole.notes]
        whole.errors |= part.errors
        whole.left_out |= part.left_out
        whole.as_text |= part.as_text
        whole.coordinate_units |= part.coordinate_units
        for name, entry in part.fields.items():
            other = whole.fields.get(name)
            if other is None or other.not_data:
                whole.fields[name], whole.origins[name] = entry, part.origins[name]
            elif not (entry.not_data or _equal_scalars(entry, other)):
                whole.errors[name] = (
                    f"{name!r} is both in {whole.origins[name]} and in {part.origins[name]}, "
                    "whose other fields differ. Leave one of them out, or rename the field."
                )
    whole.fields = {name: entry for name, entry in whole.fields.items() if name not in whole.errors}
    whole.run_names = _main_names(parts)
    for name, entry in whole.fields.items():
        # A text that differs and recurs is a category. Names and comments do not recur.
        if (
            entry.is_text
            and entry.is_scalar
            and 1 < len(np.unique(entry.values)) <= entry.count / 2
        ):
            whole.fields[name] = replace(entry, not_data="")
    if len(known) == 1 and _has_more_data(whole, known[0]):
        whole.inputs = whole.outputs = None  # on which side do the other fields belong?
    return whole


def _main_names(parts: Sequence[Reading]) -> list[str] | None:
    """Return the names of the runs, if they fit the samples of the largest field."""
    entries = [entry for part in parts for entry in part.data_fields().values()]
    count = max(entries, key=lambda entry: entry.values.size).count if entries else 0
    named = (part.run_names for part in parts if part.run_names)
    return next((names for names in named if len(names) == count), None)


def _equal_scalars(a: Labelled, b: Labelled) -> bool:
    if not (a.is_scalar and b.is_scalar):
        return False
    ours, theirs = (entry.values.whole().ravel() for entry in (a, b))
    return np.array_equal(ours, theirs, equal_nan=not (a.is_text or b.is_text))


def _has_more_data(whole: Reading, known: Reading) -> bool:
    counts = {entry.count for entry in known.data_fields().values()}
    return bool(whole.errors.keys() - known.names) or any(
        name not in known.fields and entry.count in counts
        for name, entry in whole.data_fields().items()
    )
