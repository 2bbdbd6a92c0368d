"""Recognises a run that comes again on other nodes, where its values and their hash differ."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch, filled
from oplearn.data.dataset import Dataset, blocks
from oplearn.data.field import POSITIONS, WEIGHTS
from oplearn.data.geometry import Flags
from oplearn.data.schema import Schema
from oplearn.data.transfer import leaves_grid, to_model_frames, to_model_nodes
from oplearn.trust.modes import Modes

Sketches = dict[str, Tensor]  # by input: (samples, numbers) in physical units

SKETCHED = (4096, 2**26)  # the most samples and values
_MODES = {1: 12, 2: 4, 3: 2}  # along each axis, by the number of axes
_NEAR = 0.3  # of the distance from a run to the next one
_ROUNDING = 1e-6


def sketches_of(data: Dataset, schema: Schema) -> Sketches:
    """Return a sketch of each sample's inputs, which is alike on any nodes.

    It holds scalars, a grid's lowest modes, and a mesh's shape and means.
    """
    parts = [sketched(batch.only(schema.given), schema) for batch in blocks(data)]
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def resembles(data: Dataset, schema: Schema, known: Sketches) -> Flags:
    """Flag the samples that are far closer to a `known` run than any other known run is."""
    fields = {name: data.fields[name] for name in schema.given}
    moved = any(one.on_points or one.space != schema.given[k].space for k, one in fields.items())
    if not (known and moved):
        return np.zeros(len(data), bool)
    given = sketches_of(data, schema)
    units = {name: side.std(0, correction=0).norm() for name, side in known.items()}
    if not (names := [name for name, unit in units.items() if unit > 0]):
        return np.zeros(len(data), bool)
    runs, new = (
        torch.cat([side[k] / units[k] for k in names], 1).numpy() for side in (known, given)
    )
    runs, firsts = np.unique(runs, axis=0, return_index=True)
    tree = KDTree(runs)
    distances, nearest = tree.query(new)
    alike = distances < _NEAR * tree.query(runs, 2)[0][nearest, 1]
    for name in (name for name in names if not fields[name].shape):
        alike &= np.isclose(given[name], known[name][firsts[nearest]], _ROUNDING, 0).all(1)
    return alike


def sketched(batch: Batch, schema: Schema) -> Sketches:
    """Return the sketches of these samples' inputs."""
    batch = to_model_nodes(schema, batch) if leaves_grid(schema, batch.fields) else batch
    batch, sketches = to_model_frames(schema, batch), {}
    for name, field in schema.given.items():
        values = filled(batch[name])
        if field.is_geometry and field.on_points:
            if name == POSITIONS and schema.mesh_varies:
                sketches[name] = torch.from_numpy(_shape(batch))
            continue
        if field.on_points:
            values = (batch.shares(name) * values).sum(1)
        first = torch.from_numpy(field.first_frame(values).copy())
        modes = Modes(field.frame, _MODES).analyse(first) if field.frame.axes else first
        sketches[name] = modes.flatten(1)
    return sketches


def _shape(batch: Batch) -> Numbers:
    """Describe each mesh by lengths: its bounding box, and its size, centroid and spread.

    Points without cells or weights tell only the box, since their density is the mesher's choice.
    """
    points, weights = batch[POSITIONS], batch[WEIGHTS]
    total = weights.sum(1)
    centroid = (weights * points).sum(1) / total
    spread = np.sqrt((weights * (points - centroid[:, None]) ** 2).sum(1) / total)
    moments = np.hstack([total ** (1 / points.shape[-1]), centroid, spread])
    weighed = np.any(~np.isin(weights, (0, 1)), 1)
    return np.hstack([points.min(1), points.max(1), moments * weighed])
