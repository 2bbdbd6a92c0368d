"""Matches tensors to a model, as `match` and `inputs` do for arrays, and keeps their gradients."""

from collections.abc import Mapping
from math import factorial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.base.errors import OplearnError, listing, warn
from oplearn.data.cells import Cells, read_cells, simplices
from oplearn.data.compare import same_cells
from oplearn.data.field import POSITIONS, WEIGHTS, Field
from oplearn.data.points import CELLS
from oplearn.data.schema import Schema
from oplearn.data.transfer import leaves_grid
from oplearn.data.values import as_values
from oplearn.surrogate.engine import Engine

Tensors = dict[str, Tensor]

_SAME_PLACE = 1e-4  # of the mesh's extent
_SAME_VALUE = 1e-5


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
    _check_names(named, schema)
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
        weights = _weights(engine, points, named.get(CELLS), stated=WEIGHTS in values)
        if weights is not None:
            fields[WEIGHTS] = schema.inputs[WEIGHTS].with_shape(weights.shape[1:])
            values[WEIGHTS] = fields[WEIGHTS].unpack(weights[..., None])
    _check_shapes(engine, fields, steps)
    for name, tensor in values.items():
        _check_values(engine, name, fields[name].pack(tensor.detach()))
    count = max(counts.values())
    return {name: v.expand(count, *v.shape[1:]) for name, v in values.items()}, fields


def _check_names(named: Mapping[str, Any], schema: Schema) -> None:
    given = schema.given
    needed = [k for k in given if given[k].kind != WEIGHTS and k not in schema.geometry.mesh]
    if missing := [name for name in needed if name not in named]:
        raise OplearnError(f"The model needs {listing(needed)}, and lacks {listing(missing)}.")
    if unused := [k for k in named if k not in (*schema.fields, *schema.constants, CELLS)]:
        warn(f"The model does not use {listing(unused)}; its inputs are {listing(needed)}.")
    for name, usual in schema.constants.items():
        if name in named and (abs(named[name] - usual) > _SAME_VALUE * abs(usual)).any():
            raise OplearnError(f"The model cannot react to {name}, which was always {usual:.7g}.")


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


def _check_values(engine: Engine, name: str, packed: Tensor) -> None:
    scaling = engine.scalings[name]
    if scaling.kind == "log" and (packed <= 0).any():
        raise OplearnError(f"Field {name!r} is log-scaled, so it has to be positive.")
    for component in np.flatnonzero(np.equal(scaling.scale, 0)).tolist():
        shift = scaling.shift[component]
        usual = np.exp(shift) if scaling.kind == "log" else shift
        if ((packed[..., component] - usual).abs() > _SAME_VALUE * (abs(usual) or 1)).any():
            raise OplearnError(f"The model cannot react to {name}, which was always {usual:.7g}.")


def _weights(engine: Engine, points: Tensor, cells: Any, *, stated: bool) -> Tensor | None:
    """What each of the packed points stands for. None if that is `stated`, or is the model's."""
    schema, geometry = engine.schema, engine.schema.geometry
    same = points.shape[1:-1] == schema.inputs[POSITIONS].shape
    own = bool(same and geometry.mesh) and _same_places(points, geometry.mesh[POSITIONS])
    cells = {} if cells is None else read_cells(cells, np.empty(points.shape[1:]))
    takes_any = engine.operator.takes_any_mesh
    renumbered = cells and geometry.cells and not same_cells(cells, geometry.cells)
    if not takes_any and (renumbered or not (own if geometry.mesh else same)):
        what = "mesh" if geometry.mesh else "numbering of the nodes and cells"
        raise OplearnError(f"The model knows only the {what} of its training runs.")
    if stated or (own and not cells):
        return None
    if cells:
        return _shares(cells, points)
    if not schema.on_points:
        edges = torch.stack(torch.gradient(points, dim=list(range(1, points.ndim - 1))), -2)
        return _volumes(edges)
    if takes_any and engine.had_weights:
        raise OplearnError(
            "The points had cells or weights in training, and have none here, so they would "
            f"count differently. Give their {CELLS!r}, or the area of each as {WEIGHTS!r}."
        )
    return points.new_ones(points.shape[:-1])


def _same_places(points: Tensor, known: Any) -> bool:
    extent = np.ptp(known.reshape(-1, known.shape[-1]), axis=0).max()
    limit = _SAME_PLACE * extent + 2e-7 * np.abs(known).max()  # or as float32 rounds them
    return bool(((points - torch.tensor(known)).abs() <= limit).all())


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
