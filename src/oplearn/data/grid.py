"""Rectangular domains. A grid says where nodes lie; the arrays on it say how many there are."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, unknown

AXIS_NAMES = ("x", "y", "z", "t")
MAX_AXES = 3
NODES = ("endpoints", "left", "centres")
BOUNDARIES = ("free", "periodic", "dirichlet", "neumann")

# Two kinds of axis do not divide an interval, and only the library makes them: the frames of a
# trajectory, whose `extent` is the time step, and the numbering of scattered points.
FRAMES, SCATTERED = "frames", "scattered"


def positions(count: int, nodes: str) -> NDArray[np.float64]:
    """Where `count` nodes lie on [0, 1]."""
    return (np.arange(count) + (0.5 if nodes == "centres" else 0.0)) / cells(count, nodes)


def cells(count: int, nodes: str) -> int:
    """The number of intervals that `count` nodes divide an axis into."""
    return {"endpoints": max(count - 1, 1), FRAMES: 1}.get(nodes, count)


def quadrature(count: int, nodes: str) -> NDArray[np.float64]:
    """Weights of the trapezoid or midpoint rule on [0, 1]."""
    weights = np.full(count, 1 / cells(count, nodes))
    if nodes == "endpoints" and count > 1:
        weights[[0, -1]] /= 2
    return weights


@dataclass(frozen=True)
class Axis:
    """The interval [origin, origin + extent].

    It is `trimmed` if a stride has moved its ends, and `assumed` if nobody stated its extent.
    """

    name: str
    extent: float
    origin: float
    nodes: str
    boundary: str
    trimmed: bool = field(default=False, compare=False)
    assumed: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if self.nodes not in (*NODES, FRAMES, SCATTERED):
            raise unknown("node placement", self.nodes, NODES)
        if self.boundary not in BOUNDARIES:
            raise unknown("boundary", self.boundary, BOUNDARIES)
        if not (0 < self.extent < np.inf and np.isfinite(self.origin)):
            raise OplearnError(
                f"An axis needs a positive length and a finite origin, not extent={self.extent} "
                f"and origin={self.origin}. `extent` lists one length for each axis."
            )

    @property
    def periodic(self) -> bool:
        return self.boundary == "periodic"

    def coordinates(self, count: int) -> NDArray[np.float64]:
        """The physical positions of `count` nodes."""
        return self.origin + self.extent * positions(count, self.nodes)

    def interpolation(self, count: int, targets: NDArray[np.float64]) -> NDArray[np.float64]:
        """The (targets, count) matrix of piecewise cubic interpolation to positions on [0, 1]."""
        period = cells(count, self.nodes)
        index = (targets - positions(count, self.nodes)[0]) * period
        order = min(4, count)
        first = np.floor(index).astype(int) - (order - 1) // 2
        if not self.periodic:
            first = first.clip(0, count - order)
        matrix = np.zeros((len(targets), count))
        for j in range(order):
            lagrange = np.prod([(index - first - i) / (j - i) for i in range(order) if i != j], 0)
            column = (first + j) % period if self.periodic else first + j
            np.add.at(matrix, (np.arange(len(targets)), column), lagrange)
        return matrix


@dataclass(frozen=True, init=False, repr=False)
class Grid:
    """A box of 1, 2 or 3 axes with evenly spaced nodes.

    Each argument is one value for all axes, or one for each axis in the order x, y, z, t.

    Args:
        extent: The length of the axis, in physical units.
        origin: Where the axis starts.
        boundary: "free" (nothing is known), "periodic", "dirichlet" (the outputs vanish at both
            ends) or "neumann" (their normal derivative does).
        nodes: "endpoints" (the first and last node lie on the boundary), "left" (each cell's left
            edge) or "centres". The default is "left" on a periodic axis, else "endpoints".
    """

    axes: tuple[Axis, ...]

    def __init__(
        self,
        extent: float | Sequence[float] = 1.0,
        *,
        origin: float | Sequence[float] = 0.0,
        boundary: str | Sequence[str] = "free",
        nodes: str | Sequence[str] | None = None,
    ) -> None:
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
        for placement in set(columns[2].tolist()) - set(NODES):
            raise unknown("node placement", placement, NODES)
        rows = zip(AXIS_NAMES, *(column.tolist() for column in columns), strict=False)
        object.__setattr__(self, "axes", tuple(Axis(*row) for row in rows))

    @classmethod
    def _of(cls, axes: Iterable[Axis]) -> Self:
        grid = object.__new__(cls)
        object.__setattr__(grid, "axes", tuple(axes))
        return grid

    def __repr__(self) -> str:
        def column(key: str) -> tuple[Any, ...]:
            return tuple(getattr(axis, key) for axis in self.axes)

        keys = ("extent", "origin", "boundary", "nodes")
        return f"Grid({', '.join(f'{key}={column(key)}' for key in keys)})"


def grid_weights(axes: Sequence[Axis], shape: Sequence[int]) -> NDArray[np.float64]:
    """The `quadrature` of each node of a grid."""
    return reduce(np.multiply.outer, map(quadrature, shape, (axis.nodes for axis in axes)))


POINT_AXIS = Axis("p", 1.0, 0.0, SCATTERED, "free")


def frame_axis(time_step: float | None) -> Axis:
    if time_step is None:
        return Axis("t", 1.0, 0.0, FRAMES, "free", assumed=True)
    if isinstance(time_step, bool) or not (isinstance(time_step, Real) and 0 < time_step < np.inf):
        raise OplearnError(f"time_step must be a finite number above zero, not {time_step!r}.")
    return Axis("t", float(time_step), 0.0, FRAMES, "free")


def grid_of(axes: Iterable[Axis]) -> Grid:
    """The grid with just these axes. With none it is the domain of a scalar."""
    return Grid._of(axes)


def name_axes(grid: Grid, names: Sequence[str], what: str) -> Grid:
    """Lay `grid` over the axes called `names`. A grid of one axis stands for all of them."""
    if not isinstance(grid, Grid):
        raise OplearnError(f"The domain of {what} must be an oplearn.Grid, not {grid!r}.")
    axes = grid.axes * len(names) if len(grid.axes) == 1 else grid.axes
    if len(axes) != len(names):
        raise OplearnError(
            f"The domain has {len(axes)} axes, but {what} has {len(names)} ({' '.join(names)})."
        )
    return grid_of(replace(axis, name=name) for axis, name in zip(axes, names, strict=True))
