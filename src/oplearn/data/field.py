"""What one named field is: how its array is laid out, where its values lie, and its unit.

Users keep their own axes. Inside the library every field is *packed*: (samples, *space, [frames],
components), with a lattice's axes ascending and in the order x, y, z, t.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from math import prod
from typing import Any, Self

import numpy as np

from oplearn.base.errors import OplearnError, listing
from oplearn.data.axis import Axis
from oplearn.data.grid import AXIS_NAMES, MAX_AXES, Grid, grid_of
from oplearn.data.ragged import Ragged
from oplearn.data.space import Cloud, Frames, Lattice, Space

COMPONENTS = "c"
DROPPED = "1"
LABELS = (*AXIS_NAMES, *Cloud.labels, COMPONENTS)

# The kinds of field. A discrete one is a number that takes only the values seen.
NUMBERS, VECTOR, TENSOR, DISCRETE = "numbers", "vector", "tensor", "discrete"
# The geometry of a mesh, of one of its parts, or of a curvilinear grid.
GEOMETRY = POSITIONS, WEIGHTS, NORMALS = "points", "weights", "normal"
CURVATURE = "curvature"  # of a mesh that is a surface, at several scales

# What the components of a vector or a tensor are, unless a file names them.
_DIRECTIONS = {
    (VECTOR, 2): ("x", "y"),
    (VECTOR, 3): ("x", "y", "z"),
    (TENSOR, 6): ("xx", "yy", "zz", "xy", "yz", "xz"),
    (TENSOR, 9): ("xx", "xy", "xz", "yx", "yy", "yz", "zx", "zy", "zz"),
}


def tensor_order(names: Sequence[str]) -> list[int] | None:
    """Return the order that makes the usual tensor of components named like SZX or S13.

    It is None if they are not the components of a tensor.
    """
    directions = _DIRECTIONS.get((TENSOR, len(names)))
    ends = [name[-2:].lower().translate(str.maketrans("123", "xyz")) for name in names]
    if len(names) == 6:  # It is symmetric.
        ends = ["".join(sorted(end)) for end in ends]
    if directions is None or sorted(ends) != sorted(directions):
        return None
    return [ends.index(direction) for direction in directions]


def on_part(part: str, name: str) -> str:
    """Return the name of a field on a part, such as "wall/p", or on the whole mesh."""
    return f"{part}/{name}" if part else name


@dataclass(frozen=True)
class Field:
    """The description of a field, without its values.

    Attributes:
        layout: A label for each axis of the user's array after the sample axis: x, y, z or t,
            "p" for points, "c" for components, "1" for an axis of length one.
        flipped: The axes that the user's array stores in descending order.
        categories: The texts that it may hold, one for each sample. As numbers it has a component
            for each, of which one is 1 and the others are 0 (one-hot).
        component_names: What its file calls the components, if anything.
    """

    layout: tuple[str, ...]
    space: Space
    frames: Frames | None = None
    components: int = 1
    kind: str = NUMBERS
    unit: str = ""
    flipped: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    component_names: tuple[str, ...] = field(default=(), compare=False)

    @property
    def axes(self) -> tuple[Axis, ...]:
        """Return the axes of the field's lattice.

        A cloud has none, and frames are not among them.
        """
        return self.space.axes

    @property
    def domain(self) -> Grid:
        """Return the field's grid, with its axes in the directions that the user stores."""
        return grid_of(replace(axis, descending=axis.name in self.flipped) for axis in self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        """Return the lengths of the packed axes between the samples and the components."""
        return (*self.space.shape, self.frames.count) if self.frames else self.space.shape

    @property
    def array_shape(self) -> tuple[int, ...]:
        """Return the shape of one sample in the user's array, if that holds numbers."""
        if self.categories:
            return (self.components,)
        lengths = dict(zip(self.packed_labels, self.shape, strict=True))
        return tuple((lengths | {COMPONENTS: self.components}).get(k, 1) for k in self.layout)

    @property
    def size(self) -> int:
        """Return the number of values in one sample."""
        return prod(self.shape) * self.components

    @property
    def on_points(self) -> bool:
        return isinstance(self.space, Cloud)

    @property
    def is_geometry(self) -> bool:
        return self.kind == POSITIONS or self.is_measured

    @property
    def is_measured(self) -> bool:
        """Tell whether the field is geometry that follows from the positions and the cells."""
        return self.kind in (WEIGHTS, NORMALS, CURVATURE)

    @property
    def part(self) -> str:
        """Return the name of the part of a mesh that the field lies on, or ""."""
        return self.space.part if isinstance(self.space, Cloud) else ""

    @property
    def positions(self) -> str:
        """Return the name of the input that holds the nodes' positions, for a field on a mesh."""
        return on_part(self.part, POSITIONS)

    @property
    def weights(self) -> str:
        """Return the name of the input that holds the nodes' sizes, for a field on a mesh."""
        return on_part(self.part, WEIGHTS)

    @property
    def is_choice(self) -> bool:
        """Tell whether the field takes only the values seen: as a category or a discrete number."""
        return bool(self.categories) or self.kind == DISCRETE

    @property
    def component_labels(self) -> tuple[str, ...]:
        """Return the names of its components, or else the directions of a vector or a tensor."""
        if len(self.component_names) == self.components:
            return self.component_names
        return _DIRECTIONS.get((self.kind, self.components), ())

    @property
    def frame_count(self) -> int:
        return self.frames.count if self.frames else 0

    @property
    def frames_first(self) -> bool:
        """Tell whether the field has frames and a space, and its array has the frames first."""
        if not (self.frames and self.space.labels):
            return False
        return self.layout.index("t") < self.layout.index(self.space.labels[0])

    @property
    def frame(self) -> Self:
        """Return the description of one frame. A field without frames returns itself."""
        if not self.frames:
            return self
        return replace(self, layout=tuple(k for k in self.layout if k != "t"), frames=None)

    @property
    def labels(self) -> str:
        """Return the layout as `axes=` spells it."""
        return " ".join(("n", *self.layout))

    @property
    def packed_labels(self) -> tuple[str, ...]:
        """Return the label of each length in `shape`."""
        return (*self.space.labels, "t") if self.frames else self.space.labels

    @property
    def may_be_numbers(self) -> bool:
        """Tell whether the field's one axis is so short that it likely lists parameters."""
        return len(self.axes) == len(self.shape) == 1 and self.size <= 4

    def describe(self) -> str:
        """Return the field's size in words.

        Examples are `85 × 85`, `scalar`, `11 frames of 64` and `up to 480 points, 2 components`.
        """
        if self.categories:
            return f"one of {listing(self.categories, 6)}"
        nodes = "discrete" if self.kind == DISCRETE else self.space.describe()
        nodes = f"{nodes} of {self.part}" if self.part else nodes
        nodes = f"{self.frames.count} frames of {nodes}" if self.frames else nodes
        return nodes if self.components == 1 else f"{nodes}, {self.components} components"

    def with_shape(self, shape: Sequence[int]) -> Self:
        """Return this field on other numbers of nodes, and of frames if `shape` has those too."""
        nodes, counts = tuple(shape[: len(self.space.shape)]), shape[len(self.space.shape) :]
        frames = replace(self.frames, count=counts[0]) if self.frames and counts else self.frames
        return replace(self, space=replace(self.space, shape=nodes), frames=frames)

    def on_mesh_of(self, points: int) -> Self:
        """Return this field on a mesh of so many points.

        A field that lies on no mesh stays as it is.
        """
        return self.with_shape((points,)) if self.on_points else self

    def first_frame(self, packed: Any) -> Any:
        """Return the first frame of packed values, or all of them if the field has no frames."""
        return packed[..., 0, :] if self.frames else packed

    def as_tensor(self, packed: Any) -> Any:
        """Return a tensor's packed values in the usual order, whichever its file has named."""
        order = tensor_order(self.component_labels)
        return packed if order is None or order == sorted(order) else packed[..., order]

    def with_axes(self, axes: Iterable[Axis]) -> Self:
        """Return this field on other axes, which may be descending."""
        axes = tuple(axes)
        if not axes:
            return self
        space = Lattice(tuple(replace(axis, descending=False) for axis in axes), self.space.shape)
        return replace(self, space=space, flipped=tuple(a.name for a in axes if a.descending))

    def pack(self, values: Any) -> Any:
        """Turn the user's layout into the packed one: an array in float64, a tensor as it is."""
        if self.categories and values.ndim == 1:
            return (np.asarray(values)[:, None] == np.array(self.categories)).astype(float)
        if self.categories:
            return values
        if not _is_tensor(values):
            values = np.asarray(values.padded() if isinstance(values, Ragged) else values, float)
        kept = [label for label in self.layout if label != DROPPED]
        values = values[:, *(0 if label == DROPPED else slice(None) for label in self.layout)]
        values = _transposed(values, [kept.index(label) for label in self._packed_order()])
        return self._flip(values if COMPONENTS in kept else values[..., None])

    def unpack(self, packed: Any) -> Any:
        """Turn a packed array or tensor, on any number of nodes, into the user's layout.

        A category stays one-hot, and `pack` takes it so too.
        """
        if self.categories:
            return packed
        order, values = self._packed_order(), self._flip(packed)
        values = values if COMPONENTS in order else values[..., 0]
        values = _transposed(values, [order.index(k) for k in self.layout if k != DROPPED])
        return values[:, *(None if label == DROPPED else slice(None) for label in self.layout)]

    def on_array(self, name: str, shape: tuple[int, ...]) -> Self:
        """Return this field as an array of `shape` holds it, perhaps on other numbers of nodes."""
        if self.categories:
            return self
        kept = [label for label in self.layout if label != DROPPED]
        lone = _lone_frame(shape, self.layout) if self.frames else None
        lengths = [length for i, length in enumerate(shape[1:]) if length != 1 or i == lone]
        sizes = dict(zip(kept, lengths, strict=False))
        if len(lengths) != len(kept) or sizes.get(COMPONENTS, 1) != self.components:
            raise OplearnError(
                f"Field {name!r} has shape {shape}, but it should have the axes '{self.labels}' "
                f"({self.describe()} in training), with samples along the first."
            )
        resized = self.with_shape([sizes[label] for label in self.packed_labels])
        return replace(resized, layout=_with_dropped(kept, shape, lone))

    def _packed_order(self) -> list[str]:
        return [label for label in (*self.packed_labels, COMPONENTS) if label in self.layout]

    def _flip(self, packed: Any) -> Any:
        axes = [1 + self.space.labels.index(name) for name in self.flipped]
        if not axes:
            return packed
        return packed.flip(axes) if _is_tensor(packed) else np.flip(packed, tuple(axes))


SCALAR = Field((), Lattice())


def _is_tensor(values: Any) -> bool:
    return hasattr(values, "permute")


def _transposed(values: Any, order: list[int]) -> Any:
    """Return the array with the axes after the first in this order."""
    axes = [0, *(1 + axis for axis in order)]
    return values.permute(axes) if _is_tensor(values) else values.transpose(axes)


def read_layout(
    name: str, shape: tuple[int, ...], labels: str | None, *, frames: bool = False
) -> tuple[str, ...]:
    """Label each axis of an array after the sample axis, from `labels` such as "n x y c".

    Labels may leave out the axes of length one. Without labels every axis is spatial, except
    that with `frames` the first is time. A single frame keeps its axis.
    """
    if frames and (len(shape) < 2 or (labels is not None and "t" not in str(labels).split()[1:])):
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
    """Return where t lies after the sample axis if it has length one, or else None."""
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
    valid = set(words) <= set(LABELS) and len(set(words)) == len(words)
    if first != "n" or not valid:
        raise OplearnError(
            f"Cannot read the axes {labels!r} of field {name!r}. Write n for the samples, then "
            "each of x, y, z, t and c (components) at most once, as in 'n x y c'."
        )
    if len(words) != sum(counted):
        raise OplearnError(f"Field {name!r} has shape {shape}, which does not fit axes {labels!r}.")
    return words
