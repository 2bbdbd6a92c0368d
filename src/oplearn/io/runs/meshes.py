"""From mesh files, and meshes in memory, to one reading for each run."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, listing
from oplearn.data.field import on_part
from oplearn.data.points import part_named_by
from oplearn.io.formats.gmsh import PHYSICAL
from oplearn.io.formats.mesh_runs import MeshRun, read_run, time_stamp
from oplearn.io.formats.meshes import frame_of
from oplearn.io.formats.vtk_files import Series, held_series, open_series, series_of_files
from oplearn.io.layouts.mesh import NUMBERING, as_grid, as_points, grid_coordinates, is_rectilinear
from oplearn.io.layouts.parts import add_parts, cut_off_fields
from oplearn.io.reading import Reading
from oplearn.io.record import take_mesh_record
from oplearn.io.runs.names import run_names, without_numbers

# The values of `points=` that choose where the fields of a mesh file lie.
NODES, CENTRES = "nodes", "cells"


def read_meshes(
    paths: Sequence[Path],
    in_memory: Sequence[Any],
    *,
    run_folders: Collection[Path],
    wanted: Collection[str],
    deciding: Collection[str],
    points: str | None,
    cells: bool | None = None,
) -> list[Reading]:
    """Return one reading for each run, all on nodes or all on cells, and all points or all grids.

    Args:
        run_folders: The folders that are known to hold one run each.
        wanted: The fields that will be used. They choose among several meshes of one run.
        deciding: The fields that decide where the values lie. The values stay on cells if these
            fields, or else all, lie on cells alone.
        points: `NODES` or `CENTRES` to choose the place. With any value, grids become points.
        cells: Whether the values lie on cells, unless `points` says.
    """
    file_runs = _read_runs(paths, run_folders)
    runs = _merged(file_runs, wanted)
    folders = Counter(run.path.parent for run in runs if run.path)
    for folder in (folder for folder in run_folders if folders[folder] > 1):
        raise OplearnError(
            f"{folder} holds {folders[folder]} runs, and not one. To read the runs of all the "
            f"folders beside it as one set, use '{folder.parent / '*' / '*'}'."
        )
    for number, data in enumerate(in_memory):
        runs.append(read_run(held_series(data), f"mesh {number}", None))
    if not runs:
        return []
    records = [take_mesh_record(run.path, run.constants) for run in runs]
    # Outputs that are not named may be any of the fields that are not.
    refusals = [
        cut_off_fields(run, deciding or run.names - set(wanted), wanted) if wanted else {}
        for run in runs
    ]
    for run in runs if wanted else ():
        used = {part_named_by(name, run.parts) for name in wanted}
        run.parts = {name: part for name, part in run.parts.items() if name in used}
    whole = [pair for run in runs for pair in [("", run), *(run.parts.items() if wanted else ())]]
    on_nodes = {on_part(part, name) for part, run in whole for name in run.on_nodes}
    on_cells = {on_part(part, name) for part, run in whole for name in run.on_cells}
    chosen = (on_nodes | on_cells) & set(deciding) or (on_nodes | on_cells) - NUMBERING - {PHYSICAL}
    several = all(run.mesh.geometry.n_cells > 1 for run in runs)
    keep_cells = bool(chosen) and not chosen & on_nodes and several if cells is None else cells
    keep_cells = points == CENTRES if points in (NODES, CENTRES) else keep_cells
    for run in (run for run in runs if keep_cells and not run.mesh.dimension):
        raise OplearnError(f"{run.place} has no cells, so its values cannot lie on cells.")

    has_parts = bool(wanted) and any(run.parts for run in runs)
    if not (readings := None if points or has_parts else _as_grids(runs, keep_cells)):
        readings = [as_points(run, on_cells=keep_cells) for run in runs]
        for reading, run in zip(readings, runs, strict=True):
            add_parts(reading, run)
    for reading, refused in zip(readings, refusals, strict=True):
        reading.errors |= refused
        reading.fields = {k: entry for k, entry in reading.fields.items() if k not in refused}
    moved = sorted((on_nodes - on_cells if keep_cells else on_cells - on_nodes) & set(wanted))
    holding = {run.path.parent for run in file_runs if run.path}
    if lost := [one.name for one in run_folders if not folders[one] and one in holding]:
        kind = (runs[0].path or Path()).name
        readings[0].notes.append(f"Left out, with no file like {kind}: {listing(sorted(lost))}.")
    if keep_cells:
        readings[0].notes.append("The values stay on the cells, and lie at their centres.")
    if moved:
        places = "nodes to the cells" if keep_cells else "cells to the nodes"
        readings[0].notes.append(f"Averaged from the {places}: {listing(moved)}.")
    names = [str(name) for name, _ in records if name is not None]
    if len(set(names)) < len(runs):  # unless oplearn wrote the names into the files
        names = [] if in_memory else run_names([run.path or Path() for run in runs], run_folders)
    for number, (reading, (_, predicted)) in enumerate(zip(readings, records, strict=True)):
        reading.run_names, reading.predicted = names[number : number + 1] or None, predicted
    return readings


def _as_grids(runs: Sequence[MeshRun], on_cells: bool) -> list[Reading] | None:
    """Return the runs as readings on grids if all are grids of one shape, or else None."""
    grids = {mesh: grid_coordinates(mesh, on_cells=on_cells) for mesh in {r.mesh for r in runs}}
    first = grids[runs[0].mesh]
    if not all(grids.values()) or len({grid["x"].shape for grid in grids.values()}) > 1:
        return None
    same = all(
        np.allclose(grid[label], x, rtol=0, atol=1e-5 * np.ptp(x))
        for grid in grids.values()
        for label, x in first.items()
    )
    curvilinear = not (same and is_rectilinear(first))
    return [as_grid(r, grids[r.mesh], on_cells=on_cells, curvilinear=curvilinear) for r in runs]


def _read_runs(paths: Sequence[Path], run_folders: Collection[Path]) -> list[MeshRun]:
    """Read one run from each file, or from the numbered files of a run's folder."""
    groups: dict[object, list[Path]] = defaultdict(list)
    for path in paths:
        groups[(path.parent, _kind(path)) if path.parent in run_folders else path].append(path)
    runs = []
    for first, *others in groups.values():
        series = _numbered_series([first, *others]) if others else open_series(first)
        runs.append(read_run(series, str(first), first))
    return runs


def _numbered_series(paths: Sequence[Path]) -> Series:
    """Return the files as the frames of a series, at the times with which they are stamped."""
    frames: dict[float, list[Path]] = defaultdict(list)
    folder = paths[0].parent
    for path in paths:
        series = open_series(path)
        time = time_stamp(frame_of(next(series.read([0])), str(path)).constants)
        if time is None or time in frames or len(series.times) > 1:
            raise OplearnError(
                f"{folder} holds {len(paths)} files like {path.name}, and does not say what they "
                "are. If they are the times or the pieces of one run, list them in a .pvd or .pvtu "
                f"file. If each is a run, use '{folder.parent / '*' / f'*{path.suffix}'}'."
            )
        frames[time].append(path)
    return series_of_files(dict(sorted(frames.items())), str(folder))


def _kind(path: Path) -> tuple[str, str]:
    return without_numbers(path.stem), path.suffix.lower()


def _merged(runs: list[MeshRun], wanted: Collection[str]) -> list[MeshRun]:
    """Merge the several files of each run, such as u.pvd and p.pvd, into one run."""
    families = _families(runs)
    if len(families) < 2:
        return runs

    def rank(family: list[MeshRun]) -> tuple[int, ...]:
        names, mesh = family[0].names, family[0].mesh
        return len(names & set(wanted)), bool(names), len(family), mesh.dimension, len(names)

    main, *others = sorted(families, key=rank, reverse=True)
    merged = [
        replace(run, on_nodes=run.on_nodes.copy(), on_cells=run.on_cells.copy()) for run in main
    ]
    for family in others:
        paired = _pair_up(main, family)
        for run, other in zip(merged, family, strict=True) if paired else ():
            if other.mesh is run.mesh:
                _add_fields(run, other)
            else:
                reason = f"it lies on another mesh, in {other.place}"
                run.left_out |= dict.fromkeys(other.names - run.names, reason)
        if not paired:
            if lacking := [one for one in family if one.names & set(wanted)]:
                raise OplearnError(
                    f"{lacking[0].place} and {main[0].place} hold different fields, but their "
                    "files cannot be paired run by run. Number them alike, or leave one kind out."
                )
            merged[0].left_out[family[0].place] = (
                f"this kind of mesh file ({len(family)} in all) is not like those of the runs"
            )
    return merged


def _add_fields(run: MeshRun, other: MeshRun) -> None:
    for ours, theirs in ((run.on_nodes, other.on_nodes), (run.on_cells, other.on_cells)):
        for name, field in theirs.items():
            mine = ours.setdefault(name, field).values
            if mine is not field.values and not np.array_equal(mine, field.values, equal_nan=True):
                del ours[name]
                run.left_out[name] = (
                    f"{run.place} and {other.place} differ in it. Choose one of them with a glob"
                )
    run.constants, run.kinds = other.constants | run.constants, other.kinds | run.kinds
    run.component_names = other.component_names | run.component_names


def _pair_up(ours: Sequence[MeshRun], theirs: Sequence[MeshRun]) -> bool:
    """Tell whether the files pair up in their order: by a folder each, or by their numbers."""

    def keys(runs: Sequence[MeshRun]) -> list[Any]:
        paths = [run.path or Path() for run in runs]
        numbers = [[int(one) for one in re.findall(r"\d+", path.stem)] for path in paths]
        folders = [path.parent for path in paths]
        if len(set(folders)) == len(runs) and (len(runs) > 1 or not all(numbers)):
            return folders
        return numbers if all(numbers) else []

    return bool(keys(ours)) and keys(ours) == keys(theirs)


def _families(runs: list[MeshRun]) -> list[list[MeshRun]]:
    """Sort the runs into groups of one kind of file. Most sources have one group."""
    paths = [run.path or Path() for run in runs]
    folders, kinds = {path.parent for path in paths}, Counter(map(_kind, paths))
    once_each = len({(path.parent, _kind(path)) for path in paths}) == len(paths)
    in_folders = once_each and 1 < len(folders) == max(kinds.values()) and len(paths) > len(folders)
    twins = len({path.with_suffix("") for path in paths if path.name}) < len(paths)
    families: list[list[MeshRun]] = []
    family_of: dict[object, list[MeshRun]] = {}
    for run, path in zip(runs, paths, strict=True):
        keys: list[object] = [_kind(path)]
        if not in_folders:
            keys += [(name, twins and path.suffix) for name in sorted(run.names) or [""]]
        family = next((family_of[key] for key in keys if key in family_of), None)
        if family is None:
            families.append(family := [])
        family.append(run)
        for key in keys:
            family_of.setdefault(key, family)
    return families
