"""What one named field is: how its array is laid out, where its values lie, and its unit.

Users keep their own axes. Inside the library every field is *packed*: (samples, *space, [frames],
components), with a lattice's axes ascending and in the order x, y, z, t.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Self

import numpy as np

from oplearn.base.errors import OplearnError, listing
from oplearn.data.axis import Axis
from oplearn.data.grid import Grid, grid_of
from oplearn.data.labels import COMPONENTS, DROPPED, lone_frame, with_dropped
from oplearn.data.ragged import Ragged
from oplearn.data.space import Cloud, Frames, Lattice, Space

# The kinds of field. A discrete one is a number that takes only the values seen.
NUMBERS, VECTOR, TENSOR, DISCRETE = "numbers", "vector", "tensor", "discrete"
# The geometry of a mesh, of one of its parts, or of a curvilinear grid.
GEOMETRY = POSITIONS, WEIGHTS, NORMALS = "points", "weights", "normal"
CURVATURE = "curvature"  # of a mesh that is a surface, at several scales

# By dimension, the parts in which a structure goes on beyond the cells of its mesh.
THIN_PARTS = {2: "shells", 1: "beams"}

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


def on_thin_parts(name: str, among: Collection[str]) -> list[str]:
    """Return the names under which a field goes on over shells and beams, such as "shells/S"."""
    return [other for part in THIN_PARTS.values() if (other := on_part(part, name)) in among]


def with_thin_parts(names: Iterable[str], among: Collection[str]) -> list[str]:
    """Return these names, each followed by those of `on_thin_parts`."""
    return list(dict.fromkeys(k for name in names for k in (name, *on_thin_parts(name, among))))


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
        lone = lone_frame(shape, self.layout) if self.frames else None
        lengths = [length for i, length in enumerate(shape[1:]) if length != 1 or i == lone]
        sizes = dict(zip(kept, lengths, strict=False))
        if len(lengths) != len(kept) or sizes.get(COMPONENTS, 1) != self.components:
            raise OplearnError(
                f"Field {name!r} has shape {shape}, but it should have the axes '{self.labels}' "
                f"({self.describe()} in training), with samples along the first."
            )
        resized = self.with_shape([sizes[label] for label in self.packed_labels])
        return replace(resized, layout=with_dropped(kept, shape, lone))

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
