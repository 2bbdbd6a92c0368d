"""One axis of a grid: where its nodes lie, what they weigh, and interpolation between them."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, unknown

Numbers = NDArray[np.float64]

NODES = ("endpoints", "left", "centres")
BOUNDARIES = ("free", "periodic", "dirichlet", "neumann")

# Coordinates that stray from even spacing by less than this share of a cell were only rounded.
UNEVENNESS = 0.02


def positions(count: int, nodes: str) -> Numbers:
    """Return where `count` evenly spaced nodes lie on [0, 1]."""
    return (np.arange(count) + (0.5 if nodes == "centres" else 0.0)) / cells(count, nodes)


def cells(count: int, nodes: str) -> int:
    """Return the number of intervals that `count` nodes divide an axis into."""
    return max(count - 1, 1) if nodes == "endpoints" else count


def quadrature(count: int, nodes: str) -> Numbers:
    """Return the trapezoid or midpoint rule's weights for evenly spaced nodes on [0, 1]."""
    weights = np.full(count, 1 / cells(count, nodes))
    if nodes == "endpoints" and count > 1:
        weights[[0, -1]] /= 2
    return weights


@dataclass(frozen=True)
class Axis:
    """One axis of a grid: the interval [origin, origin + extent].

    Attributes:
        trimmed: Whether a stride has moved its ends.
        assumed: Whether nobody stated its extent and origin.
        places: The nodes of an uneven axis on [0, 1], ascending.
        descending: Whether arrays store its last node first.
        declared: Whether a user stated its boundary, so that `fit` does not look for one.
        latitude: Whether its coordinates are degrees north, so that cells shrink to the poles.
    """

    name: str
    extent: float
    origin: float
    nodes: str
    boundary: str
    trimmed: bool = field(default=False, compare=False)
    assumed: bool = field(default=False, compare=False)
    places: tuple[float, ...] = ()
    descending: bool = False
    declared: bool = field(default=False, compare=False)
    latitude: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if self.nodes not in NODES:
            raise unknown("node placement", self.nodes, NODES)
        if self.boundary not in BOUNDARIES:
            raise unknown("boundary", self.boundary, BOUNDARIES)
        if not (0 < self.extent < np.inf and np.isfinite(self.origin)):
            raise OplearnError(
                f"An axis needs a positive length and a finite origin, not extent={self.extent} "
                f"and origin={self.origin}. `extent` lists one length for each axis."
            )

    @classmethod
    def unstated(cls, name: str) -> Self:
        """Return the unit interval as an axis, which stands in where nothing is known."""
        return cls(name, 1.0, 0.0, "endpoints", "free", assumed=True)

    @property
    def periodic(self) -> bool:
        return self.boundary == "periodic"

    @property
    def zero_ends(self) -> tuple[int, ...]:
        """Return the indices of the nodes that lie on a Dirichlet boundary."""
        ends = {"endpoints": (0, -1), "left": (0,), "centres": ()}[self.nodes]
        return ends if self.boundary == "dirichlet" and not self.trimmed else ()

    def positions(self, count: int) -> Numbers:
        """Return where `count` nodes lie on [0, 1], ascending."""
        even = positions(count, self.nodes)
        if not self.places:
            return even
        places = np.array(self.places)
        if count == len(places):
            return places
        return np.interp(even, [0, *positions(len(places), self.nodes), 1], [0, *places, 1])

    def coordinates(self, count: int) -> Numbers:
        """Return the physical positions of `count` nodes, in the order in which they are stored."""
        return (self.origin + self.extent * self.positions(count))[:: -1 if self.descending else 1]

    def cell_sizes(self, count: int) -> Numbers:
        """Return the size of the cell around each node, over their mean. Even nodes all have 1."""
        sizes = np.gradient(self.positions(count)) if self.places else np.ones(count)
        if self.latitude and not self.assumed:
            degrees = self.origin + self.extent * self.positions(count)
            # A node at a pole stands for a cap, whose mean circle lies a quarter of a cell away.
            nearest = 90 - self.extent / count / 4
            sizes = sizes * np.cos(np.radians(degrees.clip(-nearest, nearest)))
        return sizes / sizes.mean()

    def quadrature(self, count: int) -> Numbers:
        """Return the weights of the trapezoid or midpoint rule on [0, 1]."""
        weights = self.cell_sizes(count) * quadrature(count, self.nodes)
        return weights / weights.sum()

    def interpolation(self, count: int, targets: Numbers, order: int = 4) -> Numbers:
        """Return the (targets, count) matrix that interpolates to places on [0, 1].

        Order 4 is cubic.
        """
        nodes = self.positions(count)
        if not self.periodic:
            return lagrange(nodes, targets, order)
        period = cells(count, self.nodes)
        turns, columns = np.divmod(np.arange(-2, period + 2), period)
        unrolled = lagrange(nodes[columns] + turns, targets % 1, min(order, count))
        matrix = np.zeros((count, len(targets)))
        np.add.at(matrix, columns, unrolled.T)
        return matrix.T.copy()


def lagrange(nodes: Numbers, targets: Numbers, order: int) -> Numbers:
    """Return the (targets, nodes) matrix of piecewise polynomials through `order` near nodes."""
    order = min(order, len(nodes))
    first = np.searchsorted(nodes, targets, "right") - 1 - (order - 1) // 2
    columns = first.clip(0, len(nodes) - order)[:, None] + np.arange(order)
    near, matrix = nodes[columns].T, np.zeros((len(targets), len(nodes)))
    for j in range(order):
        factors = [(targets - near[i]) / (near[j] - near[i]) for i in range(order) if i != j]
        matrix[np.arange(len(targets)), columns[:, j]] = np.prod(factors, 0)
    return matrix


def even_step(points: Numbers) -> float | None:
    """Return the distance between ascending points, or None if it varies."""
    if len(points) < 2:
        return None
    step = float(points[-1] - points[0]) / (len(points) - 1)
    error = np.abs(points - np.linspace(points[0], points[-1], len(points))).max()
    return step if error < UNEVENNESS * step else None


def axis_through(
    name: str, coordinates: Any, boundary: str = "free", nodes: str | None = None
) -> Axis:
    """Return the axis whose nodes have these coordinates, which may be uneven or descending."""
    points = np.asarray(coordinates, np.float64)
    descending = bool(points[-1] < points[0])
    points = points[::-1] if descending else points
    if len(points) < 2 or not (np.isfinite(points).all() and (np.diff(points) > 0).all()):
        raise OplearnError(
            f"The {name} coordinates neither rise nor fall throughout. Sort the arrays along "
            f"{name}, and leave out repeated nodes."
        )
    step = even_step(points)
    if nodes is None:
        centred = step is not None and name != "t" and _are_centres(points, step)
        nodes = "centres" if centred else "left" if boundary == "periodic" else "endpoints"
    first, last = (step, step) if step else np.diff(points)[[0, -1]]
    before, after = {"endpoints": (0, 0), "left": (0, last), "centres": (first / 2, last / 2)}[
        nodes
    ]
    origin, extent = float(points[0] - before), float(np.ptp(points) + before + after)
    if step:
        return Axis(name, *_tidy(extent, origin, step), nodes, boundary, descending=descending)
    places = tuple(((points - origin) / extent).tolist())
    return Axis(name, extent, origin, nodes, boundary, places=places, descending=descending)


def _are_centres(points: Numbers, step: float) -> bool:
    """Tell whether evenly spaced points look like the centres of cells.

    Cells usually start at zero, or lie symmetrically about it with a round total length.
    """
    length = len(points) * step
    rounder = len(f"{length:.5g}") < len(f"{length - step:.5g}")
    symmetric = abs(points[0] + points[-1]) < 2e-3 * step
    return bool(abs(points[0] - step / 2) < 1e-3 * step or (symmetric and rounder))


def _tidy(extent: float, origin: float, step: float) -> tuple[float, float]:
    """Round float32's noise off an extent and an origin, so that equal domains compare equal."""

    def rounded(value: float) -> float:
        short = float(f"{value:.5g}")
        return short if abs(short - value) <= min(3e-7 * abs(value), 1e-3 * step) else value

    extent = rounded(extent)
    for round_origin in (0.0, -extent / 2):
        if abs(origin - round_origin) < 1e-3 * step:
            return extent, round_origin
    return extent, rounded(origin)
