"""Arrays with their meaning: what a layout makes of a file, before any task is chosen."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oplearn.data.grid import Axis
from oplearn.io.dimensions import Dimensions
from oplearn.io.mesh import Mesh
from oplearn.io.runs.origin import Origin
from oplearn.io.stored import Stored

# What a file says of one axis: where its nodes lie, a warning that says why no `Axis` can
# describe them, or nothing.
Geometry = Axis | str | None

# Coordinates may stray from even spacing by this share of a cell.
UNEVENNESS = 0.02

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
        aside: Why it is not data, though it can be asked for by name: "a coordinate vector".
        caution: A warning for whoever uses it.
        times: The time of each frame along t: one array for all samples, or one for each.
    """

    values: Stored
    labels: tuple[str, ...] | None = None
    geometry: tuple[Geometry, ...] = ()
    unit: str = ""
    evolves: bool = False
    per_file: bool = False
    aside: str = ""
    caution: str = ""
    first: str = ""
    parts: tuple[Stored, ...] = ()
    uneven: str = ""
    times: tuple[NDArray[np.float64], ...] = ()

    @classmethod
    def ragged(cls, parts: tuple[Stored, ...], unit: str, uneven: str = "") -> Self:
        largest = max(parts, key=lambda part: part.size).take(0, 0)
        values = largest.repeat(0, sum(part.shape[0] for part in parts))
        return cls(values, unit=unit, parts=parts, uneven=uneven)

    @property
    def count(self) -> int:
        return self.values.shape[0]

    @property
    def is_scalar(self) -> bool:
        return self.values.size == self.count and not self.parts

    @property
    def is_constant(self) -> bool:
        return self.is_scalar and len(np.unique(self.values.whole())) == 1

    def geometry_by_axis(self) -> tuple[Geometry, ...]:
        """One entry for each axis after the samples."""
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
        origins: For each field, once it has a sample axis.
        faults, remarks: As in `Contents`.
        doubt: A refusal that only `axes=` can settle.
        points: The field that holds the coordinates, if the others lie on those points.
        trajectories: Whether the file says that it is for stepping in time.
        curvilinear: For each axis of a curvilinear grid, the field that holds that coordinate.
        notes: What the user is told about how the source was read.
        run_names: The name of each sample's run, if the source has names.
        predicted: Whether oplearn wrote the file as a prediction, so that it is no truth.
        meshes: The mesh of each sample, if it came from a mesh file. Equal ones are one object.
        on_cells: Whether the fields lie on the cells of those meshes, and not on their nodes.
        dimensions: The source's own names for its dimensions, with their coordinates.
    """

    place: str
    fields: dict[str, Labelled] = field(default_factory=dict)
    layout: str = ""
    stacked: bool | None = None
    inputs: list[str] | None = None
    outputs: list[str] | None = None
    symmetries: tuple[str, ...] = ()
    origins: dict[str, Origin] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    doubt: str = ""
    points: str = ""
    trajectories: bool = False
    curvilinear: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    run_names: list[str] | None = None
    predicted: bool = False
    meshes: list[Mesh] = field(default_factory=list)
    on_cells: bool = False
    dimensions: Dimensions | None = None

    @property
    def names(self) -> set[str]:
        return {*self.fields, *self.faults}

    def data_fields(self) -> dict[str, Labelled]:
        return {name: entry for name, entry in self.fields.items() if not entry.aside}

    def rename(self, old: str, new: str) -> None:
        tables: list[dict[str, Any]] = [self.fields, self.origins, self.faults, self.remarks]
        for table in tables:
            if old in table:
                table[new] = table.pop(old)


def axis_through(name: str, coordinates: NDArray[Any], *, periodic: bool = False) -> Geometry:
    """The axis whose nodes are these coordinates."""
    points = np.asarray(coordinates, np.float64)
    if len(points) < 2:
        return None
    step = (points[-1] - points[0]) / (len(points) - 1)
    error = np.abs(points - np.linspace(points[0], points[-1], len(points))).max()
    if not error < UNEVENNESS * abs(step):
        return (
            f"its {name} coordinates are not evenly spaced, but it is treated as lying on an even "
            "grid, so errors are not weighted by the true cell sizes"
        )
    low, step = float(points.min()), float(abs(step))
    boundary = "periodic" if periodic else "free"
    # Cells usually start at zero, or lie symmetrically about it with a round total length.
    length = len(points) * step
    symmetric = _close(-low, length / 2 - step / 2, step)
    if name != "t" and (
        _close(low, step / 2, step) or (symmetric and _is_round(length, length - step))
    ):
        origin = -_tidy(length) / 2 if symmetric else 0.0
        return Axis(name, _tidy(length), origin, "centres", boundary)
    if periodic:
        return Axis(name, _tidy(length), _tidy(low), "left", boundary)
    return Axis(name, _tidy(length - step), _tidy(low), "endpoints", boundary)


def _close(a: float, b: float, step: float) -> bool:
    return abs(a - b) < 1e-3 * step


def _is_round(length: float, rival: float) -> bool:
    """Whether `length` is written with fewer digits than `rival`."""
    return len(f"{length:.5g}") < len(f"{rival:.5g}")


def _tidy(value: float) -> float:
    """Without the noise of float32 coordinates, so that equal domains compare equal."""
    short = float(f"{value:.5g}")
    return short if abs(short - value) <= 3e-7 * abs(value) else value
