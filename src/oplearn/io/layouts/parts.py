"""The named parts of a run's mesh, such as its patches, as fields whose names have a prefix."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from oplearn.base.errors import OplearnError
from oplearn.data.field import NORMALS, THIN_PARTS, on_part
from oplearn.data.lazy import Box, LazyArray, full_box, held
from oplearn.data.points import CELLS, POINTS, WEIGHTS
from oplearn.data.surfaces import area_vectors, inner_cells, turned_outward
from oplearn.io.formats.mesh_runs import MeshField, MeshRun
from oplearn.io.layouts.mesh import as_points
from oplearn.io.mesh import Mesh, cell_centres, connectivity, unstructured
from oplearn.io.reading import Labelled, Reading

GRADIENT = "snGrad({})"  # OpenFOAM's name for the derivative along a face's normal

_NEIGHBOURS = 8  # cells, among which one on a face's inner side is looked for
_ROUNDING = 1e-4  # of a field's size


def add_parts(reading: Reading, run: MeshRun) -> None:
    """Add the geometry and the fields of each part, on its cells if the reading's are."""
    for name, part in run.parts.items():
        if reading.on_cells and not part.mesh.dimension:
            reading.left_out[name] = "a set of nodes, while the values lie on cells"
            continue
        if reading.on_cells and part.mesh.geometry.n_cells == 1:
            reason = 'its part is a single cell. Read the values on the nodes, with points="nodes"'
            reading.left_out |= {on_part(name, key): reason for key in part.names}
            continue
        geometry = {}
        if reading.on_cells:
            geometry[POINTS] = cell_centres(part.mesh.geometry)
        if reading.on_cells and part.mesh.dimension == run.mesh.dimension - 1:
            geometry[NORMALS], inner = _faces_of(part.mesh, run.mesh)
            if part.has_gradients:
                part = _with_gradients(part, run, geometry[POINTS], geometry[NORMALS], inner)
        part_reading = as_points(replace(part, constants={}), on_cells=reading.on_cells)
        part_reading.fields |= {key: Labelled(held(values)) for key, values in geometry.items()}
        if not reading.on_cells:
            del part_reading.fields[WEIGHTS]  # `Points` finds them together with the normals
        for key, entry in part_reading.fields.items():
            kind = key.removeprefix(f"{CELLS}/")
            reading.fields[on_part(name, key) if kind == key else f"{CELLS}/{name}/{kind}"] = entry
        reading.vectors += tuple(on_part(name, key) for key in part_reading.vectors)
        reading.tensors += tuple(on_part(name, key) for key in part_reading.tensors)
        run.mesh.parts[name] = part.mesh


def cut_off_fields(run: MeshRun, names: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """Return a refusal for each of these fields whose extremes lie on shells or beams unasked for.

    On the mesh alone, such a field would pass for the whole result.
    """
    refusals, parts = {}, {k: run.parts[k] for k in THIN_PARTS.values() if k in run.parts}
    for name in run.names & set(names):
        thin = {k: part for k, part in parts.items() if name in part.names}
        unasked = [k for k in thin if on_part(k, name) not in wanted]
        if beyond := [k for k in unasked if _exceeds(thin[k].field_of(name), run.field_of(name))]:
            whole = ",".join([name, *(on_part(k, name) for k in thin)])
            refusals[name] = (
                f"{name!r} in {run.place} has an extreme on {beyond[0]}, which are no part of its "
                f"mesh. Ask for all of it: {whole}."
            )
    return refusals


def _exceeds(part: MeshField, whole: MeshField) -> bool:
    """Tell whether a part's values leave the mesh's range at some time. Zeros are no values."""
    # An early frame may have another mesh. It then gives its error where it is needed.
    with suppress(OplearnError):
        for outer, inner in zip(part.frames(), whole.frames(), strict=False):
            if outer.shape[1:] != inner.shape[1:]:  # A shell's stress may have fewer components.
                outer, inner = outer.ravel(), inner.ravel()
            low, high = np.fmin.reduce(inner), np.fmax.reduce(inner)
            margin = _ROUNDING * np.fmax(-low, high).max()
            if ((outer != 0) & ((outer < low - margin) | (outer > high + margin))).any():
                return True
    return False


def _faces_of(part: Mesh, whole: Mesh) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return for each cell of a boundary its mean outward normal, and the cell that it bounds."""
    faces, owners = part.simplices
    points, centres = part.points.astype(float), cell_centres(whole.geometry)
    inner = inner_cells(points, faces, whole.points, *connectivity(unstructured(whole.geometry)))
    flat = slice(whole.dimension)
    insides = np.where(inner[:, None] < 0, np.nan, centres[inner])
    faces = turned_outward(points[:, flat], faces, insides[:, flat])
    vectors = np.zeros((len(part.sizes), whole.dimension))
    np.add.at(vectors, owners, area_vectors(points[:, flat], faces))
    normals = np.pad(vectors, [(0, 0), (0, 3 - whole.dimension)]) / part.sizes.clip(1e-300)[:, None]

    cells = np.full(len(normals), -1)
    cells[owners] = inner
    if len(lost := np.flatnonzero(cells < 0)):  # as where the meshes of two processors meet
        places = cell_centres(part.geometry)[lost]
        near = KDTree(centres).query(places, range(1, 1 + min(_NEIGHBOURS, len(centres))))[1]
        behind = ((centres[near] - places[:, None]) * normals[lost, None]).sum(2) < 0
        cells[lost] = near[np.arange(len(lost)), behind.argmax(1)]
    return normals, cells


def _with_gradients(
    part: MeshRun, run: MeshRun, places: Any, normals: Any, inner: NDArray[np.int64]
) -> MeshRun:
    """Return the part with each field's change from the cell to the face, over their distance."""
    distances = ((places - cell_centres(run.mesh.geometry)[inner]) * normals).sum(1)

    def gradient(face: MeshField, cell: MeshField) -> MeshField:
        def read(box: Box) -> NDArray[Any]:
            frames = box[: face.times is not None]
            outer, inside = (
                one.values.read((*frames, *full_box(one.values.shape[len(frames) :])))
                for one in (face, cell)
            )
            change = outer - inside.take(inner, len(frames)).astype(float)
            divisor = distances.reshape(-1, *[1] * (change.ndim - len(frames) - 1))
            return (change / divisor)[(slice(None),) * len(frames) + box[len(frames) :]]

        return MeshField(LazyArray(face.values.shape, np.dtype(float), read), face.times)

    gradients = {
        GRADIENT.format(name): gradient(field, run.on_cells[name])
        for name, field in part.on_cells.items()
        if name in run.on_cells and np.array_equal(field.times, run.on_cells[name].times)  # type: ignore[arg-type]
    }
    kinds = {GRADIENT.format(name): kind for name, kind in part.kinds.items()}
    return replace(part, on_cells=part.on_cells | gradients, kinds=part.kinds | kinds)
