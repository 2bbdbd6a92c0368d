"""Scattered points as a domain. In a data set, the geometry of each part is further inputs."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.cells import Cells, of_part, read_cells, to_points
from oplearn.data.field import GEOMETRY, NORMALS, POSITIONS, WEIGHTS, Field, on_part
from oplearn.data.lazy import LazyArray
from oplearn.data.ragged import Ragged
from oplearn.data.space import Cloud
from oplearn.data.spilling import release, spilled
from oplearn.data.surfaces import is_boundary, outward_faces, weights_and_normals
from oplearn.data.values import Values, as_samples, as_values, count_samples

POINTS, CELLS = POSITIONS, "cells"


class Points:
    """The nodes of a mesh, or a cloud of points, in 2D or 3D and in any unit.

    Give each argument once if all samples share it. Otherwise give one for each sample: stacked,
    or in a list if their sizes differ.

    Args:
        coordinates: (points, 2) or (points, 3).
        cells: The points of each cell, counted from 0: (cells, 3) for triangles, or a mapping by
            the name of the type, such as {"tetra": array}.
        weights: (points,): the area or volume that each point stands for. By default it is its
            share of its cells. Without cells, all points weigh the same.
        parts: Other `Points` by name, such as a wall. A field called "wall/p" then lies on that.
        normals: A part's normals, as (points, dimensions). By default a boundary's come from its
            cells. They point out of the mesh's cells, or where it has none by the right hand.
    """

    def __init__(
        self,
        coordinates: Any,
        *,
        cells: Any = None,
        weights: Any = None,
        parts: Mapping[str, "Points"] | None = None,
        normals: Any = None,
    ) -> None:
        self._shared = _depth(coordinates) == 2
        self._coordinates = _samples(POINTS, [coordinates] if self._shared else coordinates)
        self._listed = not self._shared and isinstance(coordinates, list | tuple)
        for row, places in enumerate(self._coordinates):
            _check_coordinates(row, places, self._coordinates[0])
        self._cells: list[Cells] | None = None
        if cells is not None:
            one = isinstance(cells, Mapping) or _depth(cells) == 2
            pairs = zip(self._each(CELLS, cells, one), self._coordinates, strict=True)
            self._cells = [read_cells(*pair, weighing=weights is None) for pair in pairs]
        self._weights, self._weighed = self._weigh(weights), weights is not None
        self._normals = None
        if normals is not None:
            self._normals = _samples(NORMALS, self._each(NORMALS, normals, _depth(normals) == 2))
            if [one.shape for one in self._normals] != [one.shape for one in self._coordinates]:
                raise OplearnError("`normals` needs a row for each point, as the coordinates have.")
        self._parts = {name: self._as_part(name, part) for name, part in (parts or {}).items()}

    def __repr__(self) -> str:
        _, count, dimensions = self._coordinates.shape
        return f"<Points: up to {count} in {dimensions}D{', with cells' * bool(self._cells)}>"

    def _as_part(self, name: str, part: "Points") -> "Points":
        """Return a part with its normals, if it is a boundary."""
        if not (name and isinstance(name, str) and isinstance(part, Points)) or part._parts:
            raise OplearnError(
                "`parts` maps names to oplearn.Points that have no parts themselves."
            )
        dimensions = self._coordinates.shape[2]
        counts = {len(one._coordinates) for one in (self, part) if not one._shared}
        if part._coordinates.shape[2] != dimensions or len(counts) > 1:
            raise OplearnError(
                f"The part {name!r} needs the dimensions and the samples of its mesh."
            )
        if part._normals is not None or not all(
            is_boundary(one, dimensions) for one in part._cells or [{}]
        ):
            return part
        part, measured = copy.copy(part), []
        for row in range(len(part._coordinates)):
            (places, cells), whole = part._sample(row), self._sample(row)
            measured.append(weights_and_normals(places, outward_faces(places, cells, *whole)))
        weights, part._normals = map(Ragged, zip(*measured, strict=True))
        part._weights = part._weights if part._weighed else weights
        return part

    def _sample(self, row: int) -> tuple[Any, Cells]:
        row = 0 if self._shared else row
        return np.asarray(self._coordinates[row], float), self._cells[row] if self._cells else {}

    def _each(self, name: str, given: Any, one_for_all: bool) -> Sequence[Any]:
        count = len(self._coordinates)
        if not one_for_all and (not hasattr(given, "__len__") or len(given) != count):
            raise OplearnError(f"`{name}` must be one for all samples, or one for each of {count}.")
        return [given] * count if one_for_all else given

    def _weigh(self, given: Any) -> Ragged:
        if given is not None:
            weights = _samples(WEIGHTS, self._each(WEIGHTS, given, _depth(given) == 1))
        elif self._cells:
            weights = Ragged(map(spilled, map(to_points, self._cells, self._coordinates)))
        else:
            weights = Ragged(spilled(np.ones(len(places))) for places in self._coordinates)
        for row, (sizes, places) in enumerate(zip(weights, self._coordinates, strict=True)):
            release()
            if sizes.shape != places.shape[:1] or not (
                sizes.min() >= 0 and 0 < sizes.sum() < np.inf
            ):
                raise OplearnError(
                    f"Sample {row} needs a finite weight for each of its {len(places)} points: "
                    "none negative, and not all zero. Cells give those unless they are flat."
                )
        return weights


def attach(
    points: Points, fields: Mapping[str, Any], labels: Mapping[str, str], timed: Collection[str]
) -> tuple[dict[str, Values], dict[str, str], list[Cells] | None]:
    """Return the values and labels of these fields and of the geometry, and each sample's cells.

    Without labels, the first axis in a sample of a `timed` field holds its frames.
    """
    parts = {"": points, **points._parts}
    given = {name: as_samples(name, values) for name, values in fields.items()}
    own_counts = [len(part._coordinates) for part in parts.values() if not part._shared]
    count = own_counts[0] if own_counts else count_samples(given) if given else 1

    values: dict[str, Values] = {}
    all_labels = dict(labels)
    for part, kind in geometry_of(points).values():
        name, mesh = on_part(part, kind), parts[part]
        if name in fields:
            raise OplearnError(f"On Points, the name {name!r} is the domain's. Rename that field.")
        rows: Any = {POINTS: mesh._coordinates, WEIGHTS: mesh._weights, NORMALS: mesh._normals}[
            kind
        ]
        values[name] = (
            rows if mesh._listed else np.broadcast_to(np.stack(rows), (count, *rows.shape[1:]))
        )
        all_labels[name] = "n p" if kind == WEIGHTS else "n p c"
    for name, arrays in given.items():
        if not arrays.ndim or len(arrays) != count:
            raise OplearnError(
                f"Field {name!r} has {len(arrays) if arrays.ndim else 'no'} samples, and the "
                f"points have {count}."
            )
        mesh = parts[part_named_by(name, points._parts)]
        counts = [len(places) for places in mesh._coordinates] * (count if mesh._shared else 1)
        shapes = [s.shape for s in arrays] if isinstance(arrays, Ragged) else [arrays.shape[1:]]
        all_labels[name] = all_labels.get(name) or _labels(
            name, shapes[0], counts[0], timed=name in timed
        )
        _check_shapes(name, shapes * (count // len(shapes)), counts, all_labels[name].split()[1:])
        if mesh._listed and "p" in all_labels[name].split() and not isinstance(arrays, Ragged):
            arrays = _samples(name, arrays)
        values[name] = arrays
    return values, all_labels, _all_cells(parts, count)


def placed(fields: Mapping[str, Field], points: Points) -> dict[str, Field]:
    """Return the fields with the part that each lies on, and the geometry marked as such."""
    on_parts, geometry = dict(fields), geometry_of(points)
    for name, field in fields.items():
        part, kind = geometry.get(name, (part_named_by(name, points._parts), field.kind))
        if isinstance(field.space, Cloud):
            on_parts[name] = replace(field, space=replace(field.space, part=part), kind=kind)
    return on_parts


def geometry_of(points: Points) -> dict[str, tuple[str, str]]:
    """Return the part and the kind of each input that holds these points' geometry, by its name."""
    return {
        on_part(part, kind): (part, kind)
        for part, mesh in {"": points, **points._parts}.items()
        for kind in GEOMETRY
        if kind != NORMALS or (part and mesh._normals is not None)
    }


def part_named_by(name: str, parts: Collection[str]) -> str:
    """Return the part whose name is the prefix of a field's, or "" for the whole mesh."""
    return max((part for part in parts if name.startswith(f"{part}/")), key=len, default="")


def is_cells(name: str) -> bool:
    """Tell whether a key beside a model's inputs holds the cells of the mesh, or of a part."""
    return name.rpartition("/")[2] == CELLS


def named_cells(cells: Cells) -> dict[str, Cells]:
    """Return the cells of a mesh and of its parts under keys such as "cells" and "wall/cells"."""
    parts = dict.fromkeys(key.rpartition("/")[0] for key in cells)
    return {on_part(part, CELLS): of_part(cells, part) for part in parts}


def points_named(named: Mapping[str, Any], parts: Collection[str]) -> Points:
    """Return the points that a mapping states with keys such as "points" and "wall/cells"."""

    def one(part: str, **more: Any) -> Points:
        cells, weights = (named.get(on_part(part, key)) for key in (CELLS, WEIGHTS))
        return Points(named[on_part(part, POINTS)], cells=cells, weights=weights, **more)

    return one("", parts={k: one(k, normals=named.get(on_part(k, NORMALS))) for k in parts})


def _all_cells(parts: Mapping[str, Points], count: int) -> list[Cells] | None:
    """Return each sample's cells, with those of a part under keys such as "wall/triangle"."""
    if not (meshed := {name: part for name, part in parts.items() if part._cells}):
        return None
    shared = all(part._shared for part in meshed.values())
    each = [
        {
            on_part(k, kind): rows
            for k, part in meshed.items()
            for kind, rows in part._sample(row)[1].items()
        }
        for row in range(1 if shared else count)
    ]
    return each * count if shared else each


def _depth(values: Any) -> int:
    """Return the number of axes, also of a list whose entries differ in length."""
    if isinstance(values, list | tuple):
        return 1 + (_depth(values[0]) if values else 0)
    return 2 if isinstance(values, Mapping) else np.ndim(values)


def _samples(name: str, values: Any) -> Ragged:
    if not isinstance(values, list | tuple):
        values = as_values(name, values)
    if not (isinstance(values, LazyArray) or _depth(values)) or not len(values):
        raise OplearnError(f"Field {name!r} needs a leading sample axis with at least one sample.")
    samples = (np.asarray(as_values(name, sample)) for sample in values)
    return Ragged(map(spilled if isinstance(values, LazyArray) else np.asarray, samples))


def _check_coordinates(row: int, places: Any, first: Any) -> None:
    release()
    if places.shape[1:] not in ((2,), (3,)) or places.shape[1:] != first.shape[1:]:
        raise OplearnError(
            f"The points of sample {row} have shape {places.shape}. All samples need (points, 2), "
            "or all (points, 3)."
        )
    if len(places) < 2 or not np.isfinite(places).all():
        raise OplearnError(f"Sample {row} needs two or more points, with finite coordinates.")


def _labels(name: str, shape: tuple[int, ...], count: int, *, timed: bool) -> str:
    lengths, first = [length for length in shape[timed:] if length != 1], "n t" if timed else "n"
    if not lengths or (len(lengths) <= 2 and lengths[0] == count):
        return " ".join([first, "p", "c"][: 1 + len(lengths)])
    if lengths[1:] == [count]:
        return f"{first} c p"
    raise OplearnError(
        f"Field {name!r} has shape {shape} in sample 0, which has {count} points. A field has a "
        "value or a row for each point, not for each cell. If it lists parameters, label it: "
        f"axes={{{name!r}: '{first} c'}}. Frames in time are t, as in 'n t p'."
    )


def _check_shapes(
    name: str, shapes: list[tuple[int, ...]], counts: list[int], labels: list[str]
) -> None:
    if set(labels) - {"t", "p", "c", "1"}:
        raise OplearnError(
            f"On Points, the axes of {name!r} are n, t (frames), p (points) and c (components)."
        )
    first = shapes[0]
    long = [axis for axis, n in enumerate(first) if n != 1 or labels[axis : axis + 1] == ["t"]]
    label_of = dict(
        zip(range(len(first)) if len(labels) == len(first) else long, labels, strict=False)
    )
    for row, (shape, count) in enumerate(zip(shapes, counts, strict=True)):
        wanted = tuple(
            {"p": count, "t": shape[axis]}.get(label_of.get(axis, ""), length)
            for axis, length in enumerate(first)
        )
        if shape != wanted:
            raise OplearnError(
                f"Field {name!r} has shape {shape} in sample {row}, which has {count} points. It "
                f"should be {wanted}."
            )
