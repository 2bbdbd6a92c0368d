"""Arrays with their meaning: what a layout makes of a file, before any task is chosen."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError
from oplearn.data import axis
from oplearn.data.axis import Axis
from oplearn.data.field import tensor_order
from oplearn.data.lazy import LazyArray, held
from oplearn.io.dimensions import Dimensions
from oplearn.io.mesh import Mesh
from oplearn.io.runs.origin import Origin

# What a file says of one axis: where its nodes lie, in all samples or in each; why its coordinates
# cannot be used; or nothing.
Geometry = Axis | tuple[Axis, ...] | str | None

UNIT_PERIOD = Axis("x", 1.0, 0.0, "left", "periodic")


@dataclass(frozen=True, slots=True)
class Labelled:
    """One field. `labels` and `geometry` end at its last axis, so a sample axis can be added.

    Attributes:
        labels: x, y, z, t or c for each axis other than the samples; None if the file is silent.
        evolves: Whether its first frame is the initial state of a simulation.
        first: Another field that holds that frame too.
        parts: Stacks that differ in shape, as meshes do. `values` then only repeats one sample.
        uneven: The refusal of such a field on a grid.
        per_file: Whether it is a constant, repeated for each sample of its file.
        not_data: Why it is not data, though it can be asked for by name: "a coordinate vector".
        warning: The warning to give when the field is used.
        times: The time of each frame along t: one array for all samples, or one for each.
        time_step: The time between its frames, if the file states no more than that.
        stopped: The samples whose last frame is too early to be a result, each with its time.
        component_names: What the file calls its components, if anything.
    """

    values: LazyArray
    labels: tuple[str, ...] | None = None
    geometry: tuple[Geometry, ...] = ()
    unit: str = ""
    evolves: bool = False
    per_file: bool = False
    not_data: str = ""
    warning: str = ""
    first: str = ""
    parts: tuple[LazyArray, ...] = ()
    uneven: str = ""
    times: tuple[NDArray[np.float64], ...] = ()
    time_step: float | None = None
    stopped: tuple[tuple[int, str], ...] = ()
    component_names: tuple[str, ...] = ()

    @classmethod
    def ragged(cls, parts: tuple[LazyArray, ...], unit: str, uneven: str = "") -> Self:
        largest = max(parts, key=lambda part: part.size).take(0, 0)
        values = largest.repeat(0, sum(part.shape[0] for part in parts))
        return cls(values, unit=unit, parts=parts, uneven=uneven)

    @classmethod
    def of_text(cls, texts: Any) -> Self:
        """Return a text, or one for each sample. It is data only if it proves to be a category."""
        return cls(held(np.array(texts, str)), (), not_data="text")

    @property
    def count(self) -> int:
        return self.values.shape[0]

    @property
    def is_scalar(self) -> bool:
        return self.values.size == self.count and not self.parts

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind == "U"

    @property
    def is_constant(self) -> bool:
        return self.is_scalar and len(np.unique(self.values.whole())) == 1

    @property
    def names_a_tensor(self) -> bool:
        """Tell whether its components are named for a tensor's directions, as SXX and SXY are."""
        names = self.component_names
        return tensor_order(names) is not None and all(name[-1].isalpha() for name in names)

    def geometry_by_axis(self) -> tuple[Geometry, ...]:
        """Return the field's geometry with one entry for each axis after the samples."""
        padded = (None,) * self.values.ndim + self.geometry
        return padded[len(padded) - self.values.ndim + 1 :]


@dataclass
class Reading:
    """The fields of a file, or of a whole source.

    Attributes:
        place: The file or group, as messages name it.
        layout: The name of the known layout; empty for plain arrays.
        stacked: Whether the fields have a sample axis; None if the file does not say.
        inputs, outputs: The task that the layout stands for.
        origins: Where each field's samples came from, once it has a sample axis.
        errors, left_out: As in `Contents`.
        ambiguity: A refusal that only `axes=` can settle.
        points: The field that holds the coordinates, if the others lie on those points.
        trajectories: Whether the file says that it is for stepping in time.
        curvilinear: For each axis of a curvilinear grid, the field that holds that coordinate.
        notes: What the user is told about how the source was read.
        run_names: The name of each sample's run, if the source has names.
        predicted: Whether oplearn wrote the file as a prediction, so that it is no truth.
        meshes: The mesh of each sample, if it came from a mesh file. Equal ones are one object.
        on_cells: Whether the fields lie on the cells of those meshes, and not on their nodes.
        dimensions: The source's own names for its dimensions, with their coordinates.
        coordinate_units: The units of the coordinates that are no fields, by their names.
        as_text: The columns of tables as they are spelt, for those that prove to be categories.
    """

    place: str
    fields: dict[str, Labelled] = field(default_factory=dict)
    layout: str = ""
    stacked: bool | None = None
    inputs: list[str] | None = None
    outputs: list[str] | None = None
    symmetries: tuple[str, ...] = ()
    vectors: tuple[str, ...] = ()
    tensors: tuple[str, ...] = ()
    discrete: tuple[str, ...] = ()
    origins: dict[str, Origin] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    ambiguity: str = ""
    points: str = ""
    trajectories: bool = False
    curvilinear: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    run_names: list[str] | None = None
    predicted: bool = False
    meshes: list[Mesh] = field(default_factory=list)
    on_cells: bool = False
    dimensions: Dimensions | None = None
    coordinate_units: dict[str, str] = field(default_factory=dict)
    as_text: dict[str, tuple[Labelled, Origin]] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        return {*self.fields, *self.errors}

    def data_fields(self) -> dict[str, Labelled]:
        return {name: entry for name, entry in self.fields.items() if not entry.not_data}

    def rename(self, old: str, new: str) -> None:
        tables: list[dict[str, Any]] = [self.fields, self.origins, self.errors, self.left_out]
        for table in tables:
            if old in table:
                table[new] = table.pop(old)


def axis_through(name: str, coordinates: NDArray[Any], *, periodic: bool = False) -> Geometry:
    """Return the axis that these coordinates describe, or the reason why they describe none.

    A single coordinate says nothing of its axis, and gives None.
    """
    if len(coordinates) < 2:
        return None
    try:
        return axis.axis_through(name, coordinates, "periodic" if periodic else "free")
    except OplearnError:
        return f"its {name} coordinates neither rise nor fall throughout. Sort it along {name}"


def axes_through(name: str, rows: NDArray[Any], *, periodic: bool = False) -> Geometry:
    """Return an axis for each sample, from coordinates that have a row for each.

    If the rows describe no such axes, return the reason or None, as `axis_through` does.
    """
    each = [axis_through(name, row, periodic=periodic) for row in rows]
    axes = tuple(one for one in each if isinstance(one, Axis))
    if len(axes) < len(each):
        return next(one for one in each if not isinstance(one, Axis))
    if len({one.descending for one in axes}) > 1:
        return (
            f"its {name} coordinates rise in some samples and fall in others. Sort it along {name}"
        )
    return axes
