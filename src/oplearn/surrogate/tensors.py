"""Matches tensors to a model, as `match` does for arrays, and keeps their gradients."""

from collections.abc import Mapping
from math import factorial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.base.errors import OplearnError
from oplearn.data.cells import Cells, read_cells, simplices
from oplearn.data.field import POSITIONS, WEIGHTS, Field
from oplearn.data.points import CELLS
from oplearn.data.schema import Schema
from oplearn.data.transfer import leaves_grid
from oplearn.data.values import as_values
from oplearn.surrogate.engine import Engine

Tensors = dict[str, Tensor]


def as_tensor(name: str, values: Any) -> Tensor:
    """A tensor as it is, and anything else as one in float64."""
    if isinstance(values, Tensor):
        return values
    return torch.from_numpy(np.array(as_values(name, values), float, order="C"))


def match_tensors(
    named: Mapping[str, Any], engine: Engine, steps: int
) -> tuple[Tensors, dict[str, Field]]:
    """What the model takes, in float64 and with equally many samples, and its description.

    A mesh that all runs shared is left out, unless it is given.
    """
    schema = engine.schema
    values = {k: _cleaned(named[k], schema) for k in schema.given if k in named}
    for name in values.keys() & {POSITIONS, WEIGHTS} if schema.on_points else ():
        if values[name].ndim == len(schema.inputs[name].layout):  # one mesh for all samples
            values[name] = values[name][None]
    fields = {k: schema.given[k].on_array(k, tuple(v.shape)) for k, v in values.items() if v.ndim}
    shapes = {schema.given[name].space: field.space.shape for name, field in fields.items()}
    for name in values.keys() - fields.keys():  # a bare number holds at every node
        known = schema.given[name]
        if known.frames and known.frames.stepped:
            raise OplearnError(f"Field {name!r} needs its frames: the axes '{known.labels}'.")
        field = fields[name] = known.with_shape(shapes.get(known.space, known.space.shape))
        values[name] = field.unpack(values[name].expand(1, *field.shape, field.components))
    counts = {name: len(tensor) for name, tensor in values.items()}
    if len(set(counts.values()) - {1}) > 1 or not all(counts.values()):
        raise OplearnError(f"The fields need one sample each, or equally many. They have {counts}.")
    if POSITIONS in fields and fields[POSITIONS].is_geometry:
        points = fields[POSITIONS].pack(values[POSITIONS])
        weights = None if WEIGHTS in values else _weights(schema, points, named.get(CELLS))
        if weights is not None:
            fields[WEIGHTS] = schema.inputs[WEIGHTS].with_shape(weights.shape[1:])
            values[WEIGHTS] = fields[WEIGHTS].unpack(weights[..., None])
    _check_shapes(engine, fields, steps)
    count = max(counts.values())
    return {name: v.expand(count, *v.shape[1:]) for name, v in values.items()}, fields


def _cleaned(values: Tensor, schema: Schema) -> Tensor:
    """In float64, with NaN for the fill value, and no gradient at a NaN."""
    values = values.cpu().double()
    absent = values.isnan()
    if schema.missing is not None:
        absent = absent | values.isclose(values.new_tensor(schema.missing), 2e-7, 0)
    return values.where(~absent, torch.nan)


def _check_shapes(engine: Engine, fields: Mapping[str, Field], steps: int) -> None:
    schema = engine.schema
    if leaves_grid(schema, fields):
        raise OplearnError(
            "With masks or uneven nodes, the module takes only the grid of training. "
            "`predict` takes others."
        )
    states = {fields[name].frame_count for name in schema.outputs if schema.history}
    if len(states) > 1 or (states and min(states) < schema.history):
        raise OplearnError(f"The states need equally many frames, and at least {schema.history}.")
    for name, field in fields.items():
        known = schema.inputs.get(name)
        if known and known.frames:
            needed = max(states) + steps if states else known.frames.count
            if field.frame_count < needed or (field.frame_count > needed and not states):
                raise OplearnError(
                    f"Field {name!r} needs {needed} frames, not {field.frame_count}."
                )


def _weights(schema: Schema, points: Tensor, cells: Any) -> Tensor | None:
    """Return what each of the packed points stands for, or None on the model's own mesh."""
    if cells is not None:
        return _shares(read_cells(cells, np.empty(points.shape[1:])), points)
    known = schema.geometry.mesh.get(POSITIONS)
    if known is not None and known.shape[1:] == points.shape[1:]:
        size = np.ptp(known) + np.abs(known).max() / 500  # float32 rounds what lies far out
        if (points - torch.tensor(known)).abs().max() <= 1e-4 * size:
            return None
    if schema.on_points:
        return points.new_ones(points.shape[:-1])
    return _volumes(torch.stack(torch.gradient(points, dim=list(range(1, points.ndim - 1))), -2))


def _shares(cells: Cells, points: Tensor) -> Tensor:
    """Each cell's size, shared equally among its points."""
    total = points.new_zeros(points.shape[:-1])
    for kind, rows in cells.items():
        corners = points[:, torch.tensor(simplices({kind: rows}))]
        edges = corners[:, :, 1:] - corners[:, :, :1]
        sizes = _volumes(edges).unflatten(1, (-1, len(rows))).sum(1) / factorial(edges.shape[2])
        shares = sizes.repeat_interleave(rows.shape[1], 1) / rows.shape[1]
        total = total.index_add(1, torch.tensor(rows.ravel()), shares)
    return total


def _volumes(edges: Tensor) -> Tensor:
    """Of the boxes that these (…, edges, dimensions) span. A flat one has no slope."""
    return torch.linalg.det(edges @ edges.mT).clamp(min=torch.finfo(edges.dtype).tiny).sqrt()
