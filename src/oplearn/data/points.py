"""Scattered points as a domain. In a data set, their positions and weights are two more inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.cells import Cells, read_cells, to_points
from oplearn.data.lazy import LazyArray
from oplearn.data.ragged import Ragged
from oplearn.data.values import Values, as_values

POINTS, WEIGHTS, CELLS = "points", "weights", "cells"


class Points:
    """The nodes of a mesh, or a cloud of points, in 2D or 3D and in any unit.

    Each argument is one for all samples, or has one for each: stacked, or in a list if their sizes
    differ.

    Args:
        coordinates: (points, 2) or (points, 3).
        cells: The points of each cell, counted from 0: (cells, 3) for triangles, or a mapping by
            meshio's name of the type, such as {"tetra": array}.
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
    points: Points, fields: Mapping[str, Any], labels: Mapping[str, str]
) -> tuple[dict[str, Values], dict[str, str], list[Cells] | None]:
    """The values and labels of these fields and of the points themselves, and the cells."""
    for name in {POINTS, WEIGHTS} & fields.keys():
        raise OplearnError(f"On Points, the name {name!r} is the domain's. Rename that field.")
    samples = {name: _samples(name, values) for name, values in fields.items()}
    repeats = len(next(iter(samples.values()), [0])) if points._shared else 1
    own = {POINTS: points._coordinates, WEIGHTS: points._weights}
    samples = {name: Ragged(values * repeats) for name, values in own.items()} | samples
    counts = [len(places) for places in samples[POINTS]]

    values: dict[str, Values] = {}
    found = {POINTS: "n p c", WEIGHTS: "n p"} | dict(labels)
    for name, arrays in samples.items():
        if len(arrays) != len(counts):
            raise OplearnError(
                f"Field {name!r} has {len(arrays)} samples, and the points have {len(counts)}."
            )
        found[name] = found.get(name) or _labels(name, arrays[0].shape, counts[0])
        _check_shapes(name, arrays, counts, found[name].split()[1:])
        if points._listed and "p" in found[name].split():
            values[name] = arrays
        elif points._shared and name in own:
            values[name] = np.broadcast_to(arrays[0], arrays.shape)
        else:
            values[name] = np.stack(arrays)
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


def _labels(name: str, shape: tuple[int, ...], count: int) -> str:
    lengths = [length for length in shape if length != 1]
    if not lengths or (len(lengths) <= 2 and lengths[0] == count):
        return " ".join(["n", "p", "c"][: 1 + len(lengths)])
    if lengths[1:] == [count]:
        return "n c p"
    raise OplearnError(
        f"Field {name!r} has shape {shape} in sample 0, which has {count} points. A field has a "
        f"value or a row for each point, not for each cell. If it lists parameters, label it: "
        f"axes={{{name!r}: 'n c'}}."
    )


def _check_shapes(name: str, arrays: Ragged, counts: list[int], labels: list[str]) -> None:
    if set(labels) - {"p", "c", "1"}:
        raise OplearnError(f"On Points, the axes of {name!r} are n, p (points) and c (components).")
    first = arrays[0].shape
    long = [axis for axis, length in enumerate(first) if length != 1]
    places = dict(
        zip(labels, range(len(first)) if len(labels) == len(first) else long, strict=False)
    )
    for row, (array, count) in enumerate(zip(arrays, counts, strict=True)):
        wanted = tuple(count if axis == places.get("p") else n for axis, n in enumerate(first))
        if array.shape != wanted:
            raise OplearnError(
                f"Field {name!r} has shape {array.shape} in sample {row}, which has {count} "
                f"points. It should be {wanted}."
            )
