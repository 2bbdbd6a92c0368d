"""From a reading to a data set on scattered points. Those are held in memory."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from oplearn.data.dataset import Dataset, set_provenance
from oplearn.data.points import CELLS, POINTS, WEIGHTS, Points
from oplearn.io.assemble import Samples, about, choose_rows, locator
from oplearn.io.reading import Labelled, Reading
from oplearn.io.task import check_present, choose_task

# What the coordinates of points tend to be called. Only `inspect` guesses by these.
USUAL_NAMES = (POINTS, "vertices", "coordinates", "coords", "nodes", "xyz", "xy", "pos")


def admit_points(reading: Reading, points: str) -> Reading:
    """The reading with its ragged fields accepted, and those of the mesh itself set aside."""
    if reading.meshes and points not in reading.fields:  # it chose between nodes and cells
        points = reading.points
    fields = {name: replace(entry, uneven="") for name, entry in reading.fields.items()}
    for name in fields:
        if name in (points, WEIGHTS, CELLS) or name.startswith(f"{CELLS}/"):
            fields[name] = replace(fields[name], aside="a part of the mesh")
    return replace(reading, fields=fields, doubt="", points=points)


def samples_of(entry: Labelled) -> list[NDArray[Any]]:
    return [sample for part in entry.parts or [entry.values] for sample in part.whole()]


def load_points(
    reading: Reading,
    inputs: list[str] | None,
    outputs: list[str] | None,
    *,
    axes: Mapping[str, str],
    units: Mapping[str, str],
    samples: Samples,
    dimensions: int | None = None,
) -> Dataset:
    """`reading` has passed `admit_points`. A flat mesh is 2D, unless `dimensions` is 3."""
    check_present(reading, [reading.points])
    own = (reading.points, POINTS, WEIGHTS)
    inputs = inputs and [name for name in inputs if name not in own]
    if inputs is None and set(reading.data_fields()) == set(outputs or ()):
        inputs = []  # the shape is all that varies
    inputs, outputs = choose_task(reading, inputs, outputs)
    shared = reading.fields[reading.points].values.ndim == 2
    first = next(iter([reading.points] * (not shared) + inputs + outputs), None)
    rows = choose_rows(samples, reading.fields[first].count if first else 1, reading.place)

    def chosen(name: str) -> list[NDArray[Any]]:
        values = samples_of(reading.fields[name])
        return [values[row] for row in rows]

    def of_mesh(name: str, ndim: int) -> list[NDArray[Any]]:
        values = reading.fields[name].values
        return [values.whole()] * len(rows) if values.ndim == ndim else chosen(name)

    coordinates = of_mesh(reading.points, 2)
    if dimensions != 3 and all(x.shape[1:] == (3,) and not x[:, 2].any() for x in coordinates):
        coordinates = [x[:, :2] for x in coordinates]
    cells: Any = of_mesh(CELLS, 2) if CELLS in reading.fields else None
    if kinds := [name for name in reading.fields if name.startswith(f"{CELLS}/")]:
        by_kind = {name.removeprefix(f"{CELLS}/"): of_mesh(name, 2) for name in kinds}
        cells = [{k: v[i] for k, v in by_kind.items() if v[i].size} for i in range(len(rows))]
    weights = [w.ravel() for w in of_mesh(WEIGHTS, 1)] if WEIGHTS in reading.fields else None
    used = inputs + outputs
    with about(reading):
        data = Dataset(
            {name: chosen(name) for name in inputs},
            {name: chosen(name) for name in outputs},
            axes={k: "n c" for k in used if reading.fields[k].labels == ("c",)} | dict(axes),
            domain=Points(coordinates, cells=cells, weights=weights),
            units={name: reading.fields[name].unit for name in used} | dict(units),
        )
    origins = dict.fromkeys(own, reading.origins[first or reading.points])
    return set_provenance(
        data, locate=locator(replace(reading, origins=reading.origins | origins), rows)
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
