"""The mesh or the cloud of points that the fields of a reading lie on."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.data.points import CELLS, POINTS, WEIGHTS, Points
from oplearn.io.reading import Labelled, Reading
from oplearn.io.tables.nodes import NODE_TABLES

# What the coordinates of points tend to be called. Only `inspect` guesses by these.
USUAL_NAMES = (POINTS, "vertices", "coordinates", "coords", "nodes", "xyz", "xy", "pos")


def admit_points(reading: Reading, points: str) -> Reading:
    """The reading with its ragged fields accepted, and those of the mesh itself set aside."""
    # For meshes it chose between nodes and cells, and for tables it named a column.
    if (reading.meshes or reading.layout == NODE_TABLES) and points not in reading.fields:
        points = reading.points
    fields = {name: replace(entry, uneven="") for name, entry in reading.fields.items()}
    for name in fields:
        if name in (points, WEIGHTS, CELLS) or name.startswith(f"{CELLS}/"):
            fields[name] = replace(fields[name], not_data="a part of the mesh")
    return replace(reading, fields=fields, ambiguity="", points=points)


def samples_of(entry: Labelled) -> list[NDArray[Any]]:
    return [sample for part in entry.parts or [entry.values] for sample in part.whole()]


def points_of(reading: Reading, rows: range, dimensions: int | None, *, alone: bool) -> Points:
    """Those of these samples: one set if all share it. A flat mesh is 2D, unless `dimensions` is 3.

    If they stand `alone`, without any field, they also have to say how many samples there are.
    """
    one_mesh = len(set(reading.meshes)) == 1

    def by_sample(name: str, ndim: int) -> list[NDArray[Any]]:
        entry = reading.fields[name]
        if entry.values.ndim == ndim or (one_mesh and not entry.labels and not entry.parts):
            return [entry.values.whole() if entry.values.ndim == ndim else entry.values[0]] * len(
                rows
            )
        values = samples_of(entry)
        return [values[row] for row in rows]

    kinds = [name for name in reading.fields if name == CELLS or name.startswith(f"{CELLS}/")]
    arrays = {name: by_sample(name, 2) for name in [reading.points, *kinds]}
    arrays |= {WEIGHTS: by_sample(WEIGHTS, 1)} if WEIGHTS in reading.fields else {}
    shared = all(
        one is own[0] or np.array_equal(one, own[0]) for own in arrays.values() for one in own
    )
    arrays = {name: own[:1] if shared else own for name, own in arrays.items()}

    coordinates = arrays[reading.points]
    if dimensions != 3 and all(x.shape[1:] == (3,) and not x[:, 2].any() for x in coordinates):
        coordinates = [x[:, :2] for x in coordinates]
    cells: Any = arrays.get(CELLS)
    if named := {name.removeprefix(f"{CELLS}/"): arrays[name] for name in kinds if name != CELLS}:
        cells = [{k: v[i] for k, v in named.items() if v[i].size} for i in range(len(coordinates))]
    weights = [own.ravel() for own in arrays[WEIGHTS]] if WEIGHTS in arrays else None
    if shared and not alone:
        return Points(coordinates[0], cells=cells and cells[0], weights=weights and weights[0])
    repeats = len(rows) if shared else 1
    return Points(
        coordinates * repeats,
        cells=cells and cells * repeats,
        weights=weights and weights * repeats,
    )


def looks_like_points(reading: Reading) -> str:
    """The name of an array that may hold the coordinates of other arrays' values, or none."""
    for name in (name for name in USUAL_NAMES if name in reading.fields):
        values = reading.fields[name].values
        if values.ndim in (2, 3) and values.shape[-1] in (2, 3) and values.dtype.kind == "f":
            others = [entry.values for key, entry in reading.fields.items() if key != name]
            if not others or any(
                values.shape[-2] in one.shape[-2:] for one in others if one.ndim > 1
            ):
                return name
    return ""
