"""The normals and the curvature of a mesh that is a surface, as further inputs of a model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from oplearn.base.errors import OplearnError
from oplearn.data.cells import Cells
from oplearn.data.dataset import Dataset, cells_of, from_fields
from oplearn.data.field import CURVATURE, NORMALS, POSITIONS, Field
from oplearn.data.geometry import like
from oplearn.data.ragged import Ragged
from oplearn.data.skins import Surface, skin_of
from oplearn.data.surfaces import is_boundary, weights_and_normals

SCALES = 3
_NEIGHBOURS = 32  # samples of the surface. Each coarser scale finds them among fewer samples.


def can_have_features(data: Dataset) -> bool:
    """Tell whether each run is a surface with cells, and no field has the name of a feature."""
    nodes = data.fields.get(POSITIONS)
    if not (nodes and nodes.is_geometry) or data.fields.keys() & {NORMALS, CURVATURE}:
        return False
    return all(is_boundary(cells_of(data, row), nodes.components) for row in range(len(data)))


def features_among(fields: Mapping[str, Field]) -> list[str]:
    """Name the features, if these fields have them."""
    return [NORMALS, CURVATURE] if any(one.kind == CURVATURE for one in fields.values()) else []


def with_features(data: Dataset) -> Dataset:
    """Return the data with the inputs "normal" and "curvature"."""
    if not can_have_features(data):
        raise OplearnError("The model needs the cells of the surface, for its normals.")
    nodes, points = data.fields[POSITIONS], data.inputs[POSITIONS]
    runs = [features_of(np.asarray(points[k], float), cells_of(data, k)) for k in range(len(data))]
    joined = Ragged if isinstance(points, Ragged) else np.array
    added = {name: joined([run[name] for run in runs]) for name in runs[0]}
    fields = {k: replace(nodes, kind=k, components=v.shape[-1], unit="") for k, v in added.items()}
    inputs = data.inputs | added
    return from_fields(inputs | data.outputs, data.fields | fields, inputs, data)


def features_of(points: Any, cells: Cells) -> dict[str, Any]:
    """Return both features at the nodes of one mesh, from an array or a tensor of them.

    The curvature is the angle by which the normal turns across a patch around the node.
    """
    plain = points if isinstance(points, np.ndarray) else points.numpy(force=True)
    faces = skin_of(plain, cells)
    surface, known = Surface.of(points, faces), Surface.of(plain, faces)
    sampled, nearest = np.unique(known.tree.query(plain)[1], return_inverse=True)
    curvature = like(np.zeros((len(sampled), SCALES)), points)
    for scale in range(SCALES):
        step = 2 ** (plain.shape[1] * scale)
        near = (
            step * KDTree(known.positions[::step]).query(known.positions[sampled], _NEIGHBOURS)[1]
        )
        offsets, normals = (
            surface.positions[near] - surface.positions[sampled, None],
            surface.normals[near],
        )
        turning = (offsets * (normals - normals.mean(1)[:, None])).sum((1, 2))
        curvature[:, scale] = turning / (((offsets**2).sum(2) + 1e-300) ** 0.5).sum(1)
    return {NORMALS: weights_and_normals(points, faces)[1], CURVATURE: curvature[nearest]}
