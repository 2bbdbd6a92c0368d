"""Rectangular domains. A grid says where nodes lie; the arrays on it say how many there are."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, unknown
from oplearn.data.axis import Axis, axis_through
from oplearn.data.values import as_values

AXIS_NAMES = ("x", "y", "z", "t")
MAX_AXES = 3


class Grid:
    """A structured grid of 1, 2 or 3 axes: by default the unit box, with evenly spaced nodes.

    Each argument but `coordinates` is one value for all axes, or one for each in the order x, y,
    z, t.

    Args:
        extent: The length of the axis, in physical units.
        origin: Where the axis starts.
        boundary: "free" (nothing is known), "periodic", "dirichlet" (the outputs vanish at both
            ends) or "neumann" (their normal derivative does). One value leaves time free.
            By default it is free, unless `fit` finds another in the data.
        nodes: "endpoints" (the first and last node lie on the boundary), "left" (each cell's left
            edge) or "centres". The default is "left" on a periodic axis, else "endpoints".
        coordinates: The true positions of the nodes, by the name of the axis, in place of its
            extent and origin. A vector may be uneven or descending. Arrays with all the grid's
            axes, or one such array for each sample, make the grid curvilinear.
    """

    axes: tuple[Axis, ...]
    _coordinates: Mapping[str, NDArray[np.float64]] = {}
    _nodes_stated = False

    def __init__(
        self,
        extent: float | Sequence[float] | None = None,
        *,
        origin: float | Sequence[float] | None = None,
        boundary: str | Sequence[str] | None = None,
        nodes: str | Sequence[str] | None = None,
        coordinates: Mapping[str, Any] | None = None,
    ) -> None:
        assumed, self._nodes_stated = extent is None and origin is None, nodes is not None
        extent, origin = 1.0 if extent is None else extent, 0.0 if origin is None else origin
        declared, boundary = boundary is not None, "free" if boundary is None else boundary
        if nodes is None:
            nodes = np.where(np.equal(boundary, "periodic"), "left", "endpoints").tolist()
        try:
            numbers = [np.atleast_1d(value).astype(float) for value in (extent, origin)]
            columns = np.broadcast_arrays(*numbers, np.asarray(nodes), np.asarray(boundary))
        except (TypeError, ValueError) as error:
            raise OplearnError(
                "A Grid takes one value, or one for each axis, not "
                f"{extent=}, {origin=}, {boundary=}."
            ) from error
        if columns[0].ndim != 1 or not 1 <= len(columns[0]) <= MAX_AXES:
            raise OplearnError(f"A Grid takes one length for each of 1 to 3 axes, not {extent=}.")
        rows = zip(AXIS_NAMES, *(column.tolist() for column in columns), strict=False)
        self.axes = tuple(replace(Axis(*row), assumed=assumed, declared=declared) for row in rows)
        self._coordinates = _read_coordinates({} if coordinates is None else coordinates)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self.axes)

    def __repr__(self) -> str:
        keys = ("extent", "origin", "boundary", "nodes")
        parts = [f"{key}={tuple(getattr(axis, key) for axis in self.axes)}" for key in keys]
        placed = [*self._coordinates, *(a.name for a in self.axes if a.places or a.descending)]
        parts += [f"coordinates of {' '.join(placed)}"] if placed else []
        return f"Grid({', '.join(parts)})"

    def _key(self) -> Any:
        return self.axes, {name: values.tolist() for name, values in self._coordinates.items()}


def grid_of(axes: Iterable[Axis], coordinates: Mapping[str, Any] | None = None) -> Grid:
    """Return the grid with just these axes. With none it is the domain of a scalar."""
    grid = Grid.__new__(Grid)
    grid.axes, grid._coordinates = tuple(axes), _read_coordinates(coordinates or {})
    return grid


def curvilinear(grid: Grid) -> Mapping[str, NDArray[np.float64]]:
    """Return a grid's coordinates of space if it is curvilinear, or else an empty mapping.

    It is curvilinear if they are more than a vector for each axis.
    """
    arrays = {name: values for name, values in grid._coordinates.items() if name != "t"}
    return arrays if any(values.ndim > 1 for values in arrays.values()) else {}


def axes_of(grid: Grid, counts: Mapping[str, int], names: Sequence[str], what: str) -> list[Axis]:
    """Return the axes of a field with these `counts` of nodes.

    `grid` lies over the axes `names`.

    A grid of one axis stands for all of them.
    """
    if not isinstance(grid, Grid):
        raise OplearnError(f"The domain of {what} must be an oplearn.Grid, not {grid!r}.")
    axes = list(grid.axes) * len(names) if len(grid.axes) == 1 else list(grid.axes)
    if len(axes) != len(names):
        raise OplearnError(
            f"The domain has {len(axes)} axes, but {what} has {len(names)} ({' '.join(names)})."
        )
    if len(grid.axes) == 1 < len(names) and names[-1] == "t":  # space's boundary is not time's
        nodes = axes[-1].nodes if grid._nodes_stated else "endpoints"
        axes[-1] = replace(axes[-1], boundary="free", nodes=nodes)
    vectors = {k: v for k, v in grid._coordinates.items() if k not in curvilinear(grid)}
    for name in vectors.keys() - set(names):
        raise unknown("axis", name, names, f"{what}, but `coordinates` names it")

    def placed(name: str, axis: Axis) -> Axis:
        if name in vectors:
            nodes = axis.nodes if grid._nodes_stated else None
            stated = vectors[name]
            axis = replace(axis_through(name, stated, axis.boundary, nodes), declared=axis.declared)
        else:
            stated = np.array(axis.places)
        if len(stated) not in (0, counts[name]):
            raise OplearnError(
                f"There are {len(stated)} coordinates along {name}, but a field of {what} has "
                f"{counts[name]} nodes there. If its axes are in another order, label them, as in "
                "axes='n y x'."
            )
        return replace(axis, name=name)

    return [placed(name, axis) for name, axis in zip(names, axes, strict=True) if name in counts]


def _read_coordinates(given: Any) -> dict[str, NDArray[np.float64]]:
    if not isinstance(given, Mapping):
        raise OplearnError("`coordinates` maps axes to positions, as in coordinates={'y': y}.")
    for name in given.keys() - set(AXIS_NAMES):
        raise unknown("axis", name, AXIS_NAMES)
    arrays = {name: np.array(as_values(name, given[name]), np.float64) for name in given}
    for name, values in arrays.items():
        if not (values.ndim and values.size and np.isfinite(values).all()):
            raise OplearnError(f"The {name} coordinates must be an array of finite numbers.")
    if "t" in arrays and arrays["t"].ndim > 1:
        raise OplearnError("Times that differ by run go into times=, not into `coordinates`.")
    return arrays
