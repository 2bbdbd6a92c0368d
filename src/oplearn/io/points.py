"""The mesh or the cloud of points that the fields of a reading lie on."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.data.field import GEOMETRY, NORMALS, THIN_PARTS, on_part
from oplearn.data.points import CELLS, POINTS, WEIGHTS, Points
from oplearn.data.spilling import is_large, spilled
from oplearn.io.reading import Labelled, Reading
from oplearn.io.tables.nodes import NODE_TABLES

OF_THE_MESH = "the geometry of the mesh"
# What the coordinates of points tend to be called. Only `inspect` guesses by these.
USUAL_NAMES = (POINTS, "vertices", "coordinates", "coords", "nodes", "xyz", "xy", "pos")


def admit_points(reading: Reading, points: str) -> Reading:
    """Return the reading with its ragged fields accepted, and the mesh's own arrays set aside."""
    # For meshes it chose between nodes and cells, and for tables it named a column.
    if (reading.meshes or reading.layout == NODE_TABLES) and points not in reading.fields:
        points = reading.points
    fields = {name: replace(entry, uneven="") for name, entry in reading.fields.items()}
    part_geometry = {on_part(part, key) for part in parts_in(fields) for key in (*GEOMETRY, CELLS)}
    for name in fields:
        if name in (points, WEIGHTS, CELLS, *part_geometry) or name.startswith(f"{CELLS}/"):
            fields[name] = replace(fields[name], not_data=OF_THE_MESH)
    return replace(reading, fields=fields, ambiguity="", points=points)


def parts_in(names: Collection[str]) -> list[str]:
    """Return the parts of a mesh whose points are among these arrays, as "wall/points"."""
    return [name.removesuffix(f"/{POINTS}") for name in names if name.endswith(f"/{POINTS}")]


def samples_of(entry: Labelled) -> list[NDArray[Any]]:
    """Read each sample of a field. Those of a large stack are read and spilled one by one."""
    samples: list[NDArray[Any]] = []
    for part in entry.parts or [entry.values]:
        if is_large(part) and part.seekable:
            samples += [spilled(part.take(0, row).whole()) for row in range(len(part))]
        else:
            samples += list(spilled(part.whole()))
    return samples


def points_of(
    reading: Reading, rows: range, dimensions: int | None, parts: Collection[str], *, alone: bool
) -> Points:
    """Return the points of these samples, with these parts: one set if all samples share it.

    A flat mesh is 2D, unless `dimensions` is 3. If the points stand `alone`, without any field,
    they also have to say how many samples there are.
    """
    arrays = {part: _geometry(reading, rows, part) for part in ("", *parts)}
    flat = all(x.shape[1:] == (3,) and not x[:, 2].any() for x in arrays[""][POINTS])
    thin = (x for part in THIN_PARTS.values() if part in parts for x in arrays[part][POINTS])
    flat = flat and not any(x[:, 2:].any() for x in thin)  # A slab may stand on columns.
    columns = slice(2 if flat and dimensions != 3 else None)

    def points(mesh: dict[str, list[Any]], **more: Any) -> Points:
        given = {key: [x[:, columns] for x in mesh[key]] for key in mesh.keys() & {POINTS, NORMALS}}
        given |= {WEIGHTS: [one.ravel() for one in mesh[WEIGHTS]]} if WEIGHTS in mesh else {}
        given |= {CELLS: mesh[CELLS]} if CELLS in mesh else {}
        if kinds := {k.removeprefix(f"{CELLS}/"): v for k, v in mesh.items() if "/" in k}:
            samples = range(len(mesh[POINTS]))
            given[CELLS] = [{k: v[i] for k, v in kinds.items() if v[i].size} for i in samples]
        once = len(mesh[POINTS]) == 1
        each: Any = {
            k: v[0] if once and not alone else v * (len(rows) if once else 1)
            for k, v in given.items()
        }
        return Points(
            each[POINTS],
            cells=each.get(CELLS),
            weights=each.get(WEIGHTS),
            normals=each.get(NORMALS),
            **more,
        )

    return points(arrays[""], parts={part: points(arrays[part]) for part in parts})


def _geometry(reading: Reading, rows: range, part: str) -> dict[str, list[NDArray[Any]]]:
    """Return a part's arrays, such as "points" and "cells/quad", for each sample or for all."""
    names = {key: on_part(part, key) for key in (*GEOMETRY, CELLS) if part or key != NORMALS}
    names[POINTS] = names[POINTS] if part else reading.points
    prefix = f"{CELLS}/{part}".rstrip("/")
    for name in (name for name in reading.fields if name.rpartition("/")[0] == prefix):
        names[f"{CELLS}/{name.rpartition('/')[2]}"] = name
    one_mesh, arrays = len(set(reading.meshes)) == 1, {}
    for key, entry in (
        (k, reading.fields[name]) for k, name in names.items() if name in reading.fields
    ):
        if entry.values.ndim == (1 if key == WEIGHTS else 2):
            arrays[key] = [entry.values.whole()] * len(rows)
        elif one_mesh and not (entry.labels or entry.parts or part):
            arrays[key] = [entry.values[0]] * len(rows)
        else:
            samples = samples_of(entry)
            arrays[key] = [samples[row] for row in rows]
    shared = all(
        one is per_sample[0] or np.array_equal(one, per_sample[0])
        for per_sample in arrays.values()
        for one in per_sample
    )
    return {key: per_sample[:1] if shared else per_sample for key, per_sample in arrays.items()}


def looks_like_points(reading: Reading) -> str:
    """Return the name of an array that may hold the coordinates of other arrays' values, or ""."""
    for name in (name for name in USUAL_NAMES if name in reading.fields):
        values = reading.fields[name].values
        if values.ndim in (2, 3) and values.shape[-1] in (2, 3) and values.dtype.kind == "f":
            others = [entry.values for key, entry in reading.fields.items() if key != name]
            if not others or any(
                values.shape[-2] in one.shape[-2:] for one in others if one.ndim > 1
            ):
                return name
    return ""
