"""A run on a mesh as a reading: on its nodes or its cells, as points or as a grid."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.data.field import TENSOR, VECTOR
from oplearn.data.lazy import Box, LazyArray, full_box, held
from oplearn.data.points import CELLS, POINTS, WEIGHTS
from oplearn.io.formats.mesh_runs import STEP_STAMPS, TIME_STAMPS, MeshField, MeshRun
from oplearn.io.mesh import ROUNDING, Mesh
from oplearn.io.reading import Labelled, Reading, axis_through

MESHES, GRIDS = "meshes", "VTK grids"
# The numbers by which solvers and VTK keep track of nodes, cells and pieces.
NUMBERING = {
    *("ObjectId", "GlobalNodeId", "GlobalElementId", "PedigreeNodeId", "PedigreeElementId"),
    *("cellID", "pointID", "patchID", "procID", "subdomain", "GlobalNodeIds", "GlobalCellIds"),
}

Change = Callable[[NDArray[Any]], NDArray[Any]]


def as_points(run: MeshRun, *, on_cells: bool) -> Reading:
    """Return a run as a reading on the mesh's nodes, or its cells' centres, weighted by size."""
    mesh = run.mesh
    reading = _reading(run, on_cells, ("p",), lambda values: values)
    reading.layout, reading.points = MESHES, POINTS
    mesh_arrays = {POINTS: mesh.centres if on_cells else mesh.points}
    if WEIGHTS not in run.on_nodes or on_cells:  # or the file states them
        mesh_arrays[WEIGHTS] = mesh.sizes if on_cells else mesh.weights
    if not on_cells:
        mesh_arrays |= {f"{CELLS}/{kind}": rows for kind, rows in mesh.cells.items()}
    for name, values in mesh_arrays.items():
        reading.fields[name] = Labelled(held(values))
    return reading


def as_grid(
    run: MeshRun, coordinates: dict[str, NDArray[Any]], *, on_cells: bool, curvilinear: bool
) -> Reading:
    """Return a run as a reading on a grid, with the `coordinates` that `grid_coordinates` gave."""
    shape = next(iter(coordinates.values())).shape

    def on_grid(values: NDArray[Any]) -> NDArray[Any]:
        return values.reshape(*shape, *values.shape[1:], order="F")

    reading = _reading(run, on_cells, tuple(coordinates), on_grid)
    reading.layout = GRIDS
    if curvilinear:
        reading.curvilinear = {label: f"{POINTS}/{label}" for label in coordinates}
        for label, name in reading.curvilinear.items():
            values, not_data = held(coordinates[label]), "a coordinate of the grid"
            reading.fields[name] = Labelled(values, tuple(coordinates), not_data=not_data)
        return reading
    axes = {k: axis_through(k, _line(x, axis)) for axis, (k, x) in enumerate(coordinates.items())}
    for name in run.names:
        entry = reading.fields[name]
        along = axes | {"t": axis_through("t", entry.times[0]) if entry.times else None}
        reading.fields[name] = replace(entry, geometry=tuple(map(along.get, entry.labels or ())))
    return reading


def grid_coordinates(mesh: Mesh, *, on_cells: bool) -> dict[str, NDArray[Any]]:
    """Return the coordinate arrays of a mesh by axis label.

    There are none unless the mesh is a grid that is not bent out of its line or plane.
    """
    shape = tuple(length - on_cells for length in mesh.shape if length - on_cells > 1)
    if not shape:
        return {}
    places = mesh.centres if on_cells else mesh.points
    spans = np.ptp(places, axis=0)
    varying = np.flatnonzero(spans > ROUNDING * spans.max())
    if len(varying) != len(shape):
        varying = np.flatnonzero(spans)  # a very thin grid
    if len(varying) != len(shape):
        return {}
    arrays = {"xyz"[axis]: places[:, axis].reshape(shape, order="F") for axis in varying}
    return dict(zip("xyz", arrays.values(), strict=False))


def is_rectilinear(coordinates: dict[str, NDArray[Any]]) -> bool:
    """Tell whether each coordinate changes along its own axis alone."""
    return all(
        np.ptp(np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1), axis=1).max()
        <= ROUNDING * np.ptp(x)
        for axis, x in enumerate(coordinates.values())
    )


def _line(values: NDArray[Any], axis: int) -> NDArray[Any]:
    return np.moveaxis(values, axis, -1)[(0,) * (values.ndim - 1)]


def _reading(run: MeshRun, on_cells: bool, labels: tuple[str, ...], arrange: Change) -> Reading:
    reading = Reading(run.place, stacked=False, meshes=[run.mesh], on_cells=on_cells)
    reading.left_out = dict(run.left_out)
    reading.vectors, reading.tensors = (
        tuple(name for name, declared_kind in run.kinds.items() if declared_kind == kind)
        for kind in (VECTOR, TENSOR)
    )
    if run.has_moved:
        reading.notes.append("The nodes move in time, and are taken where they lie at first.")
    for name, values in run.constants.items():
        not_data = "the time of the file" if name in (*TIME_STAMPS, *STEP_STAMPS) else ""
        if values.dtype.kind == "U":
            reading.fields[name] = Labelled.of_text(values[0])
        elif values.dtype.itemsize == 1 and values.size > 1:
            reading.left_out[name] = "text"
        elif values.size == 1:
            reading.fields[name] = Labelled(held(values.reshape(())), (), not_data=not_data)
        else:
            reading.fields[name] = Labelled(held(values.ravel()), ("c",))
    here, there = (run.on_cells, run.on_nodes) if on_cells else (run.on_nodes, run.on_cells)
    move = run.mesh.to_cells if on_cells else run.mesh.to_nodes
    count = run.mesh.geometry.n_cells if on_cells else run.mesh.geometry.n_points
    for name in run.on_nodes | run.on_cells:
        field = here.get(name) or there[name]
        timed = field.times
        row = field.values.shape[1 + (timed is not None) :]
        space = arrange(np.broadcast_to(0, (count,))).shape
        change = arrange if name in here else lambda values: arrange(move(values))
        dtype = field.values.dtype if name in here else np.dtype(np.float64)
        reading.fields[name] = Labelled(
            _changed(field, change, (*space, *row), dtype),
            ("t",) * (timed is not None) + labels + ("c",) * len(row),
            not_data=_why_not_data(name, run),
            times=() if timed is None else (timed,),
            component_names=run.component_names.get(name, ()),
        )
    return reading


def _why_not_data(name: str, run: MeshRun) -> str:
    if name in NUMBERING:
        return "a numbering of the mesh"
    # Exodus files hold disp_x and disp_y, which VTK joins.
    for whole in {name[:-1], name[:-2]} & run.names if name[-1] in "xyzXYZ" else ():
        field = run.field_of(whole)
        if field.values.ndim > 1 + (field.times is not None):
            return f"a component of {whole!r}"
    return ""


def _changed(
    field: MeshField, change: Change, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> LazyArray:
    """Return the field with `change` applied to each frame when read, which gives it `shape`."""
    if field.times is None:
        return LazyArray(shape, dtype, lambda box: change(field.values.whole())[box])

    def read(box: Box) -> NDArray[Any]:
        frames = field.values.read((box[0], *full_box(field.values.shape[1:])))
        return np.array([change(frame)[box[1:]] for frame in frames], dtype)

    return LazyArray((len(field.times), *shape), dtype, read)
