"""Where a field's values lie: on a lattice or a cloud of points, and perhaps in frames of time."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np

from oplearn.data.axis import Axis, Numbers


@dataclass(frozen=True)
class Lattice:
    """Nodes in rows along each axis, ascending. A scalar lies on the lattice without axes."""

    axes: tuple[Axis, ...] = ()
    shape: tuple[int, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def even(self) -> bool:
        return not any(axis.places for axis in self.axes)

    def describe(self) -> str:
        return " × ".join(map(str, self.shape)) or "scalar"

    def cell_sizes(self) -> Numbers:
        """Return each node's weight in a score. The weights' mean is 1."""
        return _outer(map(Axis.cell_sizes, self.axes, self.shape))

    def quadrature(self) -> Numbers:
        """Return each node's weight in an integral."""
        return _outer(map(Axis.quadrature, self.axes, self.shape))


@dataclass(frozen=True)
class Cloud:
    """Points without neighbours. Their positions and weights are fields of the same data set.

    Attributes:
        shape: (the most points that a sample has,).
        part: The name of the part that they make up, such as a wall. The whole mesh has none.
    """

    shape: tuple[int, ...]
    part: str = ""

    axes: ClassVar[tuple[Axis, ...]] = ()
    labels: ClassVar[tuple[str, ...]] = ("p",)
    even: ClassVar[bool] = False

    def describe(self) -> str:
        return f"up to {self.shape[0]} points"

    def cell_sizes(self) -> Numbers:
        return np.ones(1)

    def quadrature(self) -> Numbers:
        return np.ones(1)


Space = Lattice | Cloud


@dataclass(frozen=True)
class Frames:
    """A field's frames in time. Times that differ by run are held by the data set.

    Attributes:
        count: The most frames that a sample has.
        stepped: Whether a model steps through them. Otherwise it takes or gives them all at once.
        step: The time between two frames, if it is known and always the same.
        times: The frames' times for a model that takes or gives all at once, if they are known.
        interpolated: Whether the runs had other times, and were interpolated to these frames.
    """

    count: int
    stepped: bool = True
    step: float | None = None
    times: tuple[float, ...] = ()
    interpolated: bool = False


def _outer(lines: Iterable[Numbers]) -> Numbers:
    return reduce(np.multiply.outer, lines, np.ones(()))
