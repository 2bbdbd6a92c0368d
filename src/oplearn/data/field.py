"""What one named field is: how its array is laid out, its domain and its unit.

Users keep their own axis order. Inside the library every field is *packed*:
(samples, *grid, components), with the grid's axes in the order x, y, z, t. So the frames of a
trajectory are its last axis but one. Scattered points are one axis, p.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import compress
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oplearn.base.errors import OplearnError
from oplearn.data.grid import AXIS_NAMES, FRAMES, MAX_AXES, POINT_AXIS, Axis, Grid, grid_of
from oplearn.data.ragged import Ragged

COMPONENTS = "c"
DROPPED = "1"
PACKED_ORDER = (*AXIS_NAMES, POINT_AXIS.name, COMPONENTS)


@dataclass(frozen=True)
class Field:
    """The description of a field, without its values.

    Attributes:
        layout: A label for each axis of the user's array after the sample axis: x, y, z or t,
            "p" for points, "c" for components, "1" for an axis of length one.
        shape: The number of nodes along each axis of `domain`; () for a scalar. Of points, it is
            the most that a sample has.
    """

    layout: tuple[str, ...]
    shape: tuple[int, ...]
    components: int
    domain: Grid
    unit: str = ""

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.domain.axes

    @property
    def size(self) -> int:
        """The number of values in one sample."""
        return prod(self.shape) * self.components

    @property
    def scattered(self) -> bool:
        return POINT_AXIS in self.axes

    @property
    def frames(self) -> int:
        """How many it has in a trajectory; 0 if it is not one."""
        return self.shape[-1] if self.axes and self.axes[-1].nodes == FRAMES else 0

    @property
    def frame(self) -> Self:
        """One frame of a trajectory. Any other field is its own."""
        if not self.frames:
            return self
        layout = tuple(label for label in self.layout if label != "t")
        return replace(self, layout=layout, shape=self.shape[:-1], domain=grid_of(self.axes[:-1]))

    @property
    def labels(self) -> str:
        """The layout as `axes=` spells it."""
        return " ".join(("n", *self.layout))

    @property
    def may_be_numbers(self) -> bool:
        """Whether its one axis is so short that it more likely lists parameters than nodes."""
        return len(self.shape) == 1 and self.size <= 4 and not (self.frames or self.scattered)

    def describe(self) -> str:
        """`85 × 85`, `scalar`, `11 frames of 64`, or `up to 480 points, 2 components`."""
        nodes = " × ".join(map(str, self.frame.shape)) or "scalar"
        nodes = f"up to {nodes} points" if self.scattered else nodes
        nodes = f"{self.frames} frames of {nodes}" if self.frames else nodes
        return nodes if self.components == 1 else f"{nodes}, {self.components} components"

    def pack(self, values: ArrayLike | Ragged) -> NDArray[np.float64]:
        """From the user's layout to (samples, *grid, components), in float64."""
        array = np.asarray(values.padded() if isinstance(values, Ragged) else values, np.float64)
        kept = [label for label in self.layout if label != DROPPED]
        array = array.squeeze(tuple(1 + i for i, k in enumerate(self.layout) if k == DROPPED))
        array = array.transpose(0, *(1 + kept.index(label) for label in self._packed_order()))
        return array if COMPONENTS in kept else array[..., None]

    def unpack(self, packed: NDArray[Any]) -> NDArray[Any]:
        """From (samples, *grid, components), on any number of nodes, to the user's layout."""
        order = self._packed_order()
        array = packed if COMPONENTS in order else packed[..., 0]
        array = array.transpose(0, *(1 + order.index(k) for k in self.layout if k != DROPPED))
        return np.expand_dims(array, [1 + i for i, k in enumerate(self.layout) if k == DROPPED])

    def on_array(self, name: str, shape: tuple[int, ...]) -> Self:
        """This field as an array of `shape` holds it, perhaps on other numbers of nodes."""
        kept = [label for label in self.layout if label != DROPPED]
        lone = _lone_frame(shape, self.layout) if self.frames else None
        lengths = [length for i, length in enumerate(shape[1:]) if length != 1 or i == lone]
        sizes = dict(zip(kept, lengths, strict=False))
        if len(lengths) != len(kept) or sizes.get(COMPONENTS, 1) != self.components:
            raise OplearnError(
                f"Field {name!r} has shape {shape}, but it should have the axes '{self.labels}' "
                f"({self.describe()} in training), with samples along the first."
            )
        layout = _with_dropped(kept, shape, lone)
        return replace(self, layout=layout, shape=tuple(sizes[axis.name] for axis in self.axes))

    def to_json(self) -> dict[str, Any]:
        return {
            "layout": list(self.layout),
            "shape": list(self.shape),
            "components": self.components,
            "grid": [{k: v for k, v in asdict(a).items() if v is not False} for a in self.axes],
            "unit": self.unit,
        }

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        domain = grid_of(Axis(**axis) for axis in entry["grid"])
        layout, shape = tuple(entry["layout"]), tuple(entry["shape"])
        return cls(layout, shape, entry["components"], domain, entry["unit"])

    def _packed_order(self) -> list[str]:
        return [label for label in PACKED_ORDER if label in self.layout]


def read_layout(
    name: str, shape: tuple[int, ...], labels: str | None, *, frames: bool = False
) -> tuple[str, ...]:
    """Label each axis of an array after the sample axis, from `labels` such as "n x y c".

    Labels may leave out the axes of length one. Without labels every axis is spatial, except
    that with `frames` the first is time. A single frame keeps its axis.
    """
    if frames and (len(shape) < 2 or (labels is not None and "t" not in str(labels).split())):
        raise OplearnError(
            f"Field {name!r} has shape {shape}{f' and the axes {labels!r}' * bool(labels)}, but a "
            "trajectory needs samples and frames, as in 'n t x y'."
        )
    lone = _lone_frame(shape, str(labels or "n t").split()[1:]) if frames else None
    if labels is None:
        kept = _spatial(name, shape, ["t"] * frames)
    else:
        kept = _parse(name, shape, labels, lone)
    if len(set(kept) - {COMPONENTS}) > MAX_AXES + frames:
        raise OplearnError(f"Field {name!r} has the axes '{labels}', but a grid has at most 3.")
    return _with_dropped(kept, shape, lone)


def _lone_frame(shape: tuple[int, ...], labels: Sequence[str]) -> int | None:
    """Where t lies after the sample axis, if it has length one."""
    index = list(labels).index("t")
    return index if shape[1 + index : 2 + index] == (1,) else None


def _with_dropped(kept: list[str], shape: tuple[int, ...], lone: int | None) -> tuple[str, ...]:
    labels = iter(kept)
    return tuple(next(labels) if n != 1 or i == lone else DROPPED for i, n in enumerate(shape[1:]))


def _spatial(name: str, shape: tuple[int, ...], leading: list[str]) -> list[str]:
    lengths = [length for length in shape[1 + len(leading) :] if length != 1]
    spatial = list("xyz"[: len(lengths)])
    readings = [spatial] if len(lengths) <= MAX_AXES else []
    if 1 < len(lengths) <= MAX_AXES + 1:
        rest = list("xyz"[: len(lengths) - 1])
        readings += [[COMPONENTS, *rest]] * (lengths[0] <= 4)
        readings += [[*rest, COMPONENTS]] * (lengths[-1] <= 4)
    if readings == [spatial]:
        return leading + spatial
    if not readings:
        raise OplearnError(
            f"Field {name!r} has shape {shape}: more than three axes after the sample axis. "
            "If one holds components, label it c, as in axes='n x y z c' (--axes)."
        )
    choices = " or ".join(f"'n {' '.join(leading + reading)}'" for reading in readings)
    raise OplearnError(
        f"Field {name!r} has shape {shape}, which is ambiguous: its short axis may be a spatial "
        f"axis or hold components (c). Say which with axes= (--axes): {choices}."
    )


def _parse(name: str, shape: tuple[int, ...], labels: str, lone: int | None) -> list[str]:
    first, *words = str(labels).split() or [""]
    counted = [length != 1 or index == lone for index, length in enumerate(shape[1:])]
    if len(words) == len(counted):
        words = list(compress(words, counted))
    valid = set(words) <= set(PACKED_ORDER) and len(set(words)) == len(words)
    if first != "n" or not valid:
        raise OplearnError(
            f"Cannot read the axes {labels!r} of field {name!r}. Write n for the samples, then "
            "each of x, y, z, t and c (components) at most once, as in 'n x y c'."
        )
    if len(words) != sum(counted):
        raise OplearnError(f"Field {name!r} has shape {shape}, which does not fit axes {labels!r}.")
    return words
