"""One run on a mesh: its last frame in memory, and the earlier ones unread."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, listing, lookup
from oplearn.data.lazy import Box, LazyArray, held
from oplearn.data.spilling import spilled
from oplearn.io.formats.meshes import Arrays, Frame, frame_of
from oplearn.io.formats.vtk_files import Series
from oplearn.io.mesh import Mesh

# The field data with which solvers stamp a file with its time or step.
TIME_STAMPS = ("TimeValue", "TIME", "Time", "time")
STEP_STAMPS = ("CYCLE",)


@dataclass(frozen=True)
class MeshField:
    """Values of shape ([frames], nodes or cells, [components]), and the frames' times if any."""

    values: LazyArray
    times: NDArray[np.float64] | None = None

    def frames(self) -> Iterator[NDArray[Any]]:
        """Read its frames one by one, from the last to the first."""
        if self.times is None:
            return iter([self.values.whole()])
        return (self.values[number] for number in reversed(range(len(self.times))))


@dataclass
class MeshRun:
    """The fields of one run.

    Attributes:
        path: Its file or case folder; None for a mesh in memory.
        constants, left_out, kinds, has_gradients, component_names: As in `Frame`.
        parts: Its named parts, each as a run of its own.
        has_moved: Whether its nodes move in time. `mesh` then has them where they started.
    """

    place: str
    path: Path | None
    mesh: Mesh
    on_nodes: dict[str, MeshField]
    on_cells: dict[str, MeshField]
    constants: Arrays = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    has_gradients: bool = False
    component_names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    has_moved: bool = False
    parts: dict[str, "MeshRun"] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        return {*self.on_nodes, *self.on_cells}

    def field_of(self, name: str) -> MeshField:
        return self.on_nodes.get(name) or self.on_cells[name]


def read_run(series: Series, place: str, path: Path | None) -> MeshRun:
    """Return the run on the cells of its last frame, and on the nodes as they were at first."""
    final, ends, opening = max(len(series.times) - 1, 0), dict[int, Frame](), True

    def frames(numbers: Iterable[int]) -> Iterator[Frame]:
        """Yield whole frames. The first and the last are read once, for the mesh and all parts."""
        numbers = list(numbers)
        kept = dict(ends)
        unread = series.read(number for number in numbers if number not in kept)
        for number in numbers:
            frame = kept.get(number) or frame_of(next(unread), place)
            if number == final:
                for arrays in (frame.on_nodes, frame.on_cells):
                    arrays |= {name: spilled(values) for name, values in arrays.items()}
            if number == final or (number == 0 and opening):
                ends[number] = frame
            yield frame

    def of_part(name: str, numbers: Iterable[int]) -> Iterator[Frame]:
        return (lookup("part", name, frame.parts, place) for frame in frames(numbers))

    run, last = _run_of(frames, series, place, path), ends[final]
    run.parts = {k: _run_of(partial(of_part, k), series, place, path) for k in last.parts}
    for name in {name for part in run.parts.values() for name in part.names}:
        values = (last.on_nodes | last.on_cells).get(name)
        if values is None or not np.nan_to_num(values).any():
            _leave_to_parts(run, name, last)
    opening, ends = False, {final: last}
    return run


def _leave_to_parts(run: MeshRun, name: str, last: Frame) -> None:
    """Take a field from the whole mesh, where it is blank, if it has values on some parts."""
    arrays = {k: (part.on_nodes | part.on_cells).get(name, 0) for k, part in last.parts.items()}
    if names := [f"{k}/{name}" for k, values in arrays.items() if np.nan_to_num(values).any()]:
        run.on_nodes.pop(name, None)
        run.on_cells.pop(name, None)
        run.left_out[name] = f"its values lie on the boundary. Ask for {listing(names)}"


def _run_of(
    any_frames: Callable[[Iterable[int]], Iterator[Frame]],
    series: Series,
    place: str,
    path: Path | None,
) -> MeshRun:
    times = np.array(series.times, np.float64)
    last = next(any_frames([max(len(times) - 1, 0)]))
    run = MeshRun(
        place,
        path,
        last.mesh,
        {},
        {},
        last.constants,
        last.left_out,
        last.kinds,
        last.has_gradients,
        last.component_names,
    )

    def frames(numbers: Iterable[int]) -> Iterator[Frame]:
        numbers = list(numbers)
        for number, frame in zip(numbers, any_frames(numbers), strict=True):
            if frame.mesh is not last.mesh:
                raise OplearnError(
                    f"The mesh of {place} at time {times[number]:g} is not that at time "
                    f"{times[-1]:g}. A trajectory needs one mesh: resample the frames to it."
                )
            yield frame

    def read(table: str, name: str, field_times: NDArray[Any], box: Box) -> NDArray[Any]:
        numbers, block = np.searchsorted(times, field_times[box[0]]), []
        for number, frame in zip(numbers, frames(numbers), strict=True):
            values = getattr(frame, table).get(name)
            if values is None or values.shape != getattr(last, table)[name].shape:
                raise OplearnError(
                    f"{place} has no {name!r} at time {times[number]:g} like that at its end."
                )
            block.append(values[box[1:]])
        return np.array(block, _float_type(getattr(last, table)[name]))

    # A solver may write its given fields once, with the first frame. If an early frame cannot be
    # read, the error comes when it is needed.
    first = second = last
    if len(times) > 1:
        with suppress(OplearnError):
            early = next(any_frames([0]))
            if early.mesh.has_cells_of(last.mesh):
                # A deformed mesh as the input would hold the displacement that is to be learned.
                first, run.mesh, run.has_moved = early, early.mesh, early.mesh is not last.mesh
    if len(times) > 2 and {*first.on_nodes, *first.on_cells} - {*last.on_nodes, *last.on_cells}:
        with suppress(OplearnError):
            (second,) = frames([1])
    for table in ("on_nodes", "on_cells"):
        fields = getattr(run, table)
        for name, values in getattr(last, table).items():
            field_times = np.array(series.own_times.get(name, times), np.float64)
            fields[name] = MeshField(held(values))
            if len(field_times) > 1 or len(field_times) == len(times) == 1:
                shape, reader = (
                    (len(field_times), *values.shape),
                    partial(read, table, name, field_times),
                )
                fields[name] = MeshField(LazyArray(shape, _float_type(values), reader), field_times)
        for name, values in getattr(first, table).items():
            if name not in fields and name in getattr(second, table):
                run.left_out[name] = f"it is missing at the last time of {place}, {times[-1]:g}"
            elif name not in fields:
                fields[name] = MeshField(held(values))
    return run


def _float_type(values: NDArray[Any]) -> np.dtype[Any]:
    """Return the floating-point type for a series that has this frame.

    A frame of whole numbers does not show that the other frames are whole.
    """
    return values.dtype if values.dtype.kind == "f" else np.dtype(np.float64)


def time_stamp(constants: Arrays) -> float | None:
    """Return the time that a file's field data state, if any."""
    stamps = (constants[name] for name in TIME_STAMPS if name in constants)
    return next((float(stamp.item()) for stamp in stamps if stamp.size == 1), None)
