"""Where and when the values of one run's field lie, and how a place among them is named."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree

from oplearn.base.display import amount, digits_for
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.cells import Cells
from oplearn.data.field import POSITIONS
from oplearn.data.geometry import Flags
from oplearn.data.schema import Schema
from oplearn.report.canvas import (
    USUAL_VIEW,
    Canvas,
    View,
    canvas_of,
    fills_space,
    line_axis,
    triangles_of,
    view_from,
)
from oplearn.report.shown import dips, with_unit

Node = tuple[int, ...]

_AROUND = 64  # nodes, whose middle lies on the inner side of a node on a surface


def layer(cut: tuple[int, int] | None) -> tuple[Any, ...]:
    """Return the index of a block's layer (axis, number), or with None that of all nodes."""
    return (*[slice(None)] * cut[0], cut[1]) if cut else ()


@dataclass(frozen=True)
class Spot:
    """One node of a field, in one of its frames."""

    node: Node
    frame: int


@dataclass(frozen=True, eq=False)
class Scene:
    """The places and the times of a field. A history of scalars is a line along t.

    Attributes:
        places: (*nodes, coordinates), with a letter in `names` for each coordinate.
        times: The times of the frames, or of a grid's third axis if that is time. Else empty.
        clock: What the times are: "t", or "frame" if they are only numbers.
    """

    places: Numbers
    names: tuple[str, ...]
    cells: Cells
    times: Numbers
    length_unit: str
    time_unit: str
    clock: str = "t"
    _canvases: dict[object, Canvas] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls, batch: Batch, name: str, schema: Schema, times: Numbers | None, first: int = 0
    ) -> Self:
        """Return the scene of a field in the first sample.

        Its frames have these `times`, or else numbers from `first` on.
        """
        described, mesh = batch.fields[name], schema.inputs.get(POSITIONS)
        units = (mesh.unit if mesh else "") or schema.length_unit, schema.time_unit
        clock = "frame" if times is None and described.frames else "t"
        times = first + np.arange(float(described.frame_count)) if times is None else times
        if not described.space.shape:
            return cls(times[:, None], ("t",), {}, times[:0], *units, clock)
        places, names = batch.positions(name)[0], described.space.labels
        if len(described.axes) != places.shape[-1]:
            names = tuple("xyz"[: places.shape[-1]])
        elif names[2:] == ("t",):
            places, names, times = places[:, :, 0, :2], names[:2], places[0, 0, :, 2]
        return cls(places, names, batch.cells_under(described), times, *units, clock)

    @cached_property
    def line(self) -> int | None:
        """Return the one coordinate along which the nodes lie, or None if they need a picture."""
        return line_axis(self.places)

    @property
    def is_block(self) -> bool:
        """Tell whether the scene is a grid of three axes, of which a picture shows one layer."""
        return self.places.ndim == 4

    @property
    def is_body(self) -> bool:
        """Tell whether the scene is a solid or a surface in space, which is seen from one side."""
        return not self.is_block and fills_space(self.places)

    def triangles(self, active: Flags) -> Any:
        """Return the triangles around a body's active nodes, or None if it has no cells."""
        if active.all() or self._triangles is None:
            return self._triangles
        cells = {kind: rows[active[rows].all(1)] for kind, rows in self.cells.items()}
        cells = {kind: rows for kind, rows in cells.items() if len(rows)}
        around = triangles_of(self.places, cells)
        return None if around is None else around[active[around].all(1)]

    @cached_property
    def _triangles(self) -> Any:
        return triangles_of(self.places, self.cells)

    @property
    def labels(self) -> list[str]:
        return [self.label(name) for name in self.names]

    def is_like(self, other: "Scene") -> bool:
        """Tell whether another scene has the same places, cells and times."""
        if (self.names, self.cells.keys()) != (other.names, other.cells.keys()):
            return False
        pairs: list[Any] = [(self.places, other.places), (self.times, other.times)]
        pairs += [(nodes, other.cells[kind]) for kind, nodes in self.cells.items()]
        return all(np.array_equal(*pair) for pair in pairs)

    def label(self, name: str) -> str:
        """Return the label of a coordinate, or of the time "t", with its unit."""
        if name != "t":
            return with_unit(name, self.length_unit)
        return with_unit("t", self.time_unit) if self.clock == "t" else self.clock

    def framed(self, values: Numbers) -> Numbers:
        """Return one component as (*nodes, frames), with one frame where there is no time."""
        return values.reshape(*self.places.shape[:-1], -1)

    def largest(self, values: Numbers) -> Spot:
        """Return where one component is farthest from zero."""
        sizes = np.nan_to_num(np.abs(self.framed(values)), nan=-1)
        *node, frame = map(int, np.unravel_index(sizes.argmax(), sizes.shape))
        return Spot(tuple(node), frame)

    def hot_spot(self, values: Numbers) -> Spot:
        """Return where one component peaks, or where it is least if it `dips`."""
        return self.largest(np.nanmax(values) - values if dips(values) else values)

    def in_words(self, spot: Spot) -> str:
        """Return a place such as "x = 2 mm, y = 0.5 mm, t = 3 s"."""
        words = [self.coordinate(spot.node, index) for index in range(len(self.names))]
        return ", ".join(words + ([self.moment(spot.frame)] if len(self.times) else []))

    def coordinate(self, node: Node, index: int) -> str:
        values = self.places[..., index]
        return self._stated(self.names[index], values[node], values)

    def moment(self, frame: int) -> str:
        return self._stated("t", self.times[frame], self.times)

    def canvas(self, view: View = USUAL_VIEW, cut: tuple[int, int] | None = None) -> Canvas:
        """Return the pixels of the nodes, or of a block's layer (axis, number)."""
        if (view, cut) not in self._canvases:
            places = self.places[layer(cut)]
            if len(self._canvases) > 8:
                self._canvases.clear()
            self._canvases[view, cut] = canvas_of(places, self.cells, self.labels, view)
        return self._canvases[view, cut]

    def view_of(self, node: Node) -> View:
        """Return a view of a body from the side on which this node lies."""
        if self.places.ndim > 2 or self.places.shape[1] < 3:
            return USUAL_VIEW
        near = KDTree(self.places).query(self.places[node], min(_AROUND, len(self.places)))[1]
        return view_from(self.places[node] - self.places[near].mean(0))

    def _stated(self, name: str, value: float, among: Numbers) -> str:
        if name == "t" and self.clock != "t":
            return f"{self.clock} {value:g}"
        low, high = among.min(), among.max()
        value = 0 if abs(value) < 1e-7 * (high - low) else value
        unit = self.time_unit if name == "t" else self.length_unit
        return f"{name} = {amount(value, unit, digits_for(low, high, 3))}"
