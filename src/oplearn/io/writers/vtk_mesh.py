"""The PyVista mesh on which a run's fields are written: that of its source, or a new one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, optional
from oplearn.data.axis import Axis
from oplearn.data.dataset import Dataset, cells_of, packed, provenance_of, source_rows
from oplearn.data.field import POSITIONS, WEIGHTS, Field
from oplearn.io.dimensions import Dimensions, label_of
from oplearn.io.layouts.mesh import grid_coordinates
from oplearn.io.mesh import Mesh, as_polygons, to_pyvista, unstructured
from oplearn.io.writers.result import Result

_SUFFIXES = {"ImageData": ".vti", "RectilinearGrid": ".vtr", "StructuredGrid": ".vts"}


@dataclass(frozen=True)
class Canvas:
    """A mesh, and where values go on it.

    Attributes:
        flipped: The axes of a packed field along which the mesh descends.
        components: The names of the components of some fields, by their names on this mesh.
    """

    mesh: Any
    on_cells: bool = False
    flipped: tuple[int, ...] = ()
    components: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def suffix(self) -> str:
        """Return the suffix of the mesh's own kind of file."""
        return _SUFFIXES.get(type(self.mesh).__name__, ".vtu")

    def cast(self, suffix: str) -> Any:
        """Return a copy of the mesh for a file with this suffix, or None if that cannot hold it."""
        mesh = self.mesh.copy(deep=False)
        if suffix == ".vtu":
            return unstructured(mesh)
        if suffix == ".vtp":
            return as_polygons(mesh) if self.suffix == ".vtu" else None
        if suffix == self.suffix:
            return mesh
        if suffix == ".vts" and self.suffix != ".vtu":
            return mesh.cast_to_structured_grid()
        upright = self.suffix == ".vti" and np.array_equal(mesh.direction_matrix, np.eye(3))
        return mesh.cast_to_rectilinear_grid() if suffix == ".vtr" and upright else None

    def in_order(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return one packed frame as (nodes or cells, components)."""
        return np.flip(values, self.flipped).reshape(-1, values.shape[-1], order="F")


def has_time(field: Field) -> bool:
    """Tell whether the field has frames, or a grid with an axis of time."""
    return "t" in field.packed_labels


def nodes_of(field: Field) -> tuple[tuple[int, ...], tuple[Axis, ...]]:
    """Return the shape and the axes of the field's space, without time."""
    shape = field.shape[:-1] if has_time(field) else field.shape
    return shape, field.axes[: len(shape)]


def sample_of(run: Dataset) -> dict[str, NDArray[Any]]:
    """Return the packed fields of a data set of one sample."""
    return {name: values[0] for name, values in packed(run).items()}


def canvas_of(result: Result, run: Dataset, field: Field) -> Canvas:
    """Return the mesh on which to write a field of a data set of one sample."""
    labels = {k: f.component_labels for k, f in result.fields.items() if f.part == field.part}
    labels |= {name.removeprefix(f"{field.part}/"): texts for name, texts in labels.items()}
    return replace(_bare_canvas(result, run, field), components=labels)


def _bare_canvas(result: Result, run: Dataset, field: Field) -> Canvas:
    geometry_fields = {
        k: f for k, f in run.fields.items() if f.is_geometry and f.part == field.part
    }
    geometry = {f.kind: f.pack(run.inputs[k])[0] for k, f in geometry_fields.items()}
    meshes, on_cells = result.source.meshes, bool(provenance_of(run).on_cells)
    source: Mesh | None = meshes[source_rows(run)[0]] if meshes else None
    if field.on_points:
        source = source.parts.get(field.part) if source and field.part else source
        return _on_points(geometry, cells_of(run, 0, field.part), source, on_cells)
    shape, axes = nodes_of(field)
    points = geometry.get(POSITIONS)
    if points is not None and points.shape[:-1] != shape:
        points = _staggered_points(result, shape) if points.ndim == len(shape) + 1 else None
    stated = list(grid_coordinates(source, on_cells=on_cells).values()) if source else []
    if source and stated and stated[0].shape == shape:
        falling = [i for i, x in enumerate(stated) if np.diff(x, axis=i).flat[0] < 0]
        return Canvas(source.geometry, on_cells, tuple(falling) if points is None else ())
    return Canvas(_grid(shape, axes, points))


def _staggered_points(result: Result, shape: tuple[int, ...]) -> NDArray[Any]:
    """Return the source's positions for a field that lies between a curvilinear grid's nodes."""
    source, by_label = result.source.dimensions or Dimensions(), dict[str, NDArray[Any]]()
    for name, values in source.coordinates.items():
        labels = [source.labels.get(one, "") for one in source.of_variable[name]]
        order = np.argsort(labels)
        if tuple(np.take(np.shape(values), order)) == shape:
            label = label_of(name, source.attributes.get(name, {}))
            by_label[label] = np.asarray(values).transpose(order)
    if not by_label.keys() >= {"x", "y"}:
        raise OplearnError(
            f"A field of shape {shape} does not lie on the nodes of the curvilinear grid, and its "
            "own positions are not known. Write it as .nc or .npz."
        )
    return np.stack([by_label[label] for label in "xyz" if label in by_label], -1)


def _on_points(
    geometry: dict[str, NDArray[Any]], cells: Any, source: Mesh | None, on_cells: bool
) -> Canvas:
    points, weights = geometry[POSITIONS], geometry[WEIGHTS][:, 0]
    if source and len(points) == (source.geometry.n_cells if on_cells else len(source.points)):
        canvas = Canvas(unstructured(source.geometry).copy(deep=False), on_cells)
        measured = source.dimension > 0
    else:
        in_plane = points if points.shape[1] > 1 else np.pad(points, [(0, 0), (0, 1)])
        canvas, measured = Canvas(to_pyvista(in_plane, cells)), bool(cells)
    if not measured and (weights != 1).any():
        canvas.mesh.point_data.set_array(np.array(weights), WEIGHTS)
    return canvas


def _grid(shape: tuple[int, ...], axes: tuple[Axis, ...], points: NDArray[Any] | None) -> Any:
    pyvista = optional("pyvista", "mesh")
    if points is not None:
        grid, rows = pyvista.StructuredGrid(), points.reshape(-1, points.shape[-1], order="F")
        grid.points = np.pad(rows, [(0, 0), (0, 3 - rows.shape[1])])
        grid.dimensions = (*shape, 1, 1)[:3]
        return grid
    along = {axis.name: axis.coordinates(count) for axis, count in zip(axes, shape, strict=True)}
    lines = [along.get(label, np.zeros(1)) for label in "xyz"]
    if any(axis.places for axis in axes):
        return pyvista.RectilinearGrid(*lines)
    return pyvista.ImageData(
        dimensions=[len(line) for line in lines],
        spacing=[np.ptp(line) / (len(line) - 1) if len(line) > 1 else 1 for line in lines],
        origin=[line[0] for line in lines],
    )
