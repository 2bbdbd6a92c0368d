"""Scattered points as a domain. In a data set, their positions and weights are two more inputs."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.cells import Cells, read_cells, to_points
from oplearn.data.field import POSITIONS, WEIGHTS
from oplearn.data.lazy import LazyArray
from oplearn.data.ragged import Ragged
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
    """

    def __init__(self, coordinates: Any, *, cells: Any = None, weights: Any = None) -> None:
        self._shared = _depth(coordinates) == 2
        self._coordinates = _samples(POINTS, [coordinates] if self._shared else coordinates)
        self._listed = not self._shared and isinstance(coordinates, list | tuple)
        for row, places in enumerate(self._coordinates):
            _check_coordinates(row, places, self._coordinates[0])
        self._cells: list[Cells] | None = None
        if cells is not None:
            one = isinstance(cells, Mapping) or _depth(cells) == 2
            pairs = zip(self._each(CELLS, cells, one), self._coordinates, strict=True)
            self._cells = [read_cells(*pair) for pair in pairs]
        self._weights = self._weigh(weights)

    def __repr__(self) -> str:
        _, count, dimensions = self._coordinates.shape
        return f"<Points: up to {count} in {dimensions}D{', with cells' * bool(self._cells)}>"

    def _each(self, name: str, given: Any, one_for_all: bool) -> Sequence[Any]:
        count = len(self._coordinates)
        if not one_for_all and (not hasattr(given, "__len__") or len(given) != count):
            raise OplearnError(f"`{name}` must be one for all samples, or one for each of {count}.")
        return [given] * count if one_for_all else given

    def _weigh(self, given: Any) -> Ragged:
        weights = Ragged(np.ones(len(places)) for places in self._coordinates)
        if given is not None:
            weights = _samples(WEIGHTS, self._each(WEIGHTS, given, _depth(given) == 1))
        elif self._cells:
            weights = Ragged(map(to_points, self._cells, self._coordinates))
        for row, (own, places) in enumerate(zip(weights, self._coordinates, strict=True)):
            if own.shape != places.shape[:1] or not (own.min() >= 0 and 0 < own.sum() < np.inf):
                raise OplearnError(
                    f"Sample {row} needs a finite weight for each of its {len(places)} points: "
                    "none negative, and not all zero. Cells give those unless they are flat."
                )
        return weights


def attach(
    points: Points, fields: Mapping[str, Any], labels: Mapping[str, str], timed: Collection[str]
) -> tuple[dict[str, Values], dict[str, str], list[Cells] | None]:
    """The values and labels of these fields and of the points themselves, and the cells.

    Without labels, the first axis in a sample of a `timed` field holds its frames.
    """
    for name in {POINTS, WEIGHTS} & fields.keys():
        raise OplearnError(f"On Points, the name {name!r} is the domain's. Rename that field.")
    given = {name: as_samples(name, values) for name, values in fields.items()}
    count = count_samples(given) if given and points._shared else len(points._coordinates)
    repeats = count if points._shared else 1
    counts = [len(places) for places in points._coordinates] * repeats

    values: dict[str, Values] = {}
    for name, own in {POINTS: points._coordinates, WEIGHTS: points._weights}.items():
        stacked = None if points._listed else np.stack(own)
        values[name] = own if stacked is None else np.broadcast_to(stacked, (count, *own.shape[1:]))
    found = {POINTS: "n p c", WEIGHTS: "n p"} | dict(labels)
    for name, arrays in given.items():
        if not arrays.ndim or len(arrays) != count:
            raise OplearnError(
                f"Field {name!r} has {len(arrays) if arrays.ndim else 'no'} samples, and the "
                f"points have {count}."
            )
        shapes = [s.shape for s in arrays] if isinstance(arrays, Ragged) else [arrays.shape[1:]]
        found[name] = found.get(name) or _labels(name, shapes[0], counts[0], timed=name in timed)
        _check_shapes(name, shapes * (count // len(shapes)), counts, found[name].split()[1:])
        if points._listed and "p" in found[name].split() and not isinstance(arrays, Ragged):
            arrays = _samples(name, arrays)
        values[name] = arrays
    return values, found, points._cells and points._cells * repeats


def _depth(values: Any) -> int:
    """The number of axes, also of a list whose entries differ in length."""
    if isinstance(values, list | tuple):
        return 1 + (_depth(values[0]) if values else 0)
    return 2 if isinstance(values, Mapping) else np.ndim(values)


def _samples(name: str, values: Any) -> Ragged:
    if not isinstance(values, list | tuple):
        values = as_values(name, values)
    if not (isinstance(values, LazyArray) or _depth(values)) or not len(values):
        raise OplearnError(f"Field {name!r} needs a leading sample axis with at least one sample.")
    return Ragged(np.asarray(as_values(name, sample)) for sample in values)


def _check_coordinates(row: int, places: Any, first: Any) -> None:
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
