"""Matches tensors to a model, as `match` does for arrays, and keeps their gradients."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.base.errors import OplearnError
from oplearn.data.cells import Cells, read_cells, spanned, to_points
from oplearn.data.curvature import features_among, features_of
from oplearn.data.field import NORMALS, POSITIONS, WEIGHTS, Field, on_part
from oplearn.data.points import CELLS
from oplearn.data.schema import Schema
from oplearn.data.skins import skin_of
from oplearn.data.surfaces import is_boundary, outward_faces, weights_and_normals
from oplearn.data.transfer import leaves_grid
from oplearn.data.values import as_values
from oplearn.operators.operator import FACES
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.own_mesh import makes_mesh

Tensors = dict[str, Tensor]


def as_tensor(name: str, values: Any) -> Tensor:
    """Return a tensor as it is, and anything else as a tensor in float64."""
    if isinstance(values, Tensor):
        return values
    return torch.from_numpy(np.array(as_values(name, values), float, order="C"))


def match_tensors(
    named: Mapping[str, Any], engine: Engine, steps: int
) -> tuple[Tensors, dict[str, Field]]:
    """Return the model's inputs in float64, with equally many samples, and their descriptions.

    A mesh that all runs shared is left out, unless it is given.
    """
    schema = engine.schema
    values = {k: _cleaned(named[k], schema) for k in schema.given if k in named}
    for name in (k for k in values if schema.given[k].is_geometry and k not in schema.off_mesh):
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
    places = {f.part: f.pack(values[k]) for k, f in fields.items() if f.kind == POSITIONS}
    for part in places:
        for name, measured in _measured(schema, part, places, named).items():
            if name in schema.inputs and name not in values:
                fields[name] = schema.inputs[name].with_shape(measured.shape[1:-1])
                values[name] = fields[name].unpack(measured)
    if lacking := [name for name in schema.inputs if name not in {*values, *schema.geometry.mesh}]:
        raise OplearnError(f"The model needs {lacking[0]!r}. Give it, or the cells of that part.")
    _check_shapes(engine, fields, steps)
    count = max(counts.values())
    if "" in places and named.get(CELLS) is not None:
        points = values_of(places[""])[0]
        cells = read_cells(named[CELLS], points)
        if engine.is_surface(cells) and (engine.formulas or not makes_mesh(engine)):
            raise OplearnError("The module needs a solid mesh here. `predict` takes a surface.")
        if engine.operator.needs_faces:
            values[FACES] = torch.from_numpy(skin_of(points, cells).copy())[None]
    return {name: v.expand(count, *v.shape[1:]) for name, v in values.items()}, fields


def _cleaned(values: Tensor, schema: Schema) -> Tensor:
    """Return the tensor in float64, with NaN for the fill value, and no gradient at a NaN."""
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


def _measured(schema: Schema, part: str, places: Tensors, named: Mapping[str, Any]) -> Tensors:
    """Return a part's packed weights and perhaps normals, or nothing on the model's own mesh."""

    def first_mesh(part: str) -> tuple[Any, Cells]:
        points, cells = values_of(places[part])[0], named.get(on_part(part, CELLS))
        return points, {} if cells is None else read_cells(cells, points)

    points, weights = places[part], on_part(part, WEIGHTS)
    if named.get(on_part(part, CELLS)) is not None:
        first, cells = first_mesh(part)
        if not (part and is_boundary(cells, points.shape[-1])):
            measures = {weights: to_points(cells, points)[..., None]}
            if not part and features_among(schema.inputs):
                each = [features_of(one, cells) for one in points]
                measures |= {name: torch.stack([one[name] for one in each]) for name in each[0]}
            return measures
        faces = outward_faces(first, cells, *first_mesh("" if "" in places else part))
        sizes, normals = weights_and_normals(points, faces)
        return {weights: sizes[..., None], on_part(part, NORMALS): normals}
    known = schema.geometry.mesh.get(on_part(part, POSITIONS))
    if known is not None and known.shape[1:] == points.shape[1:]:
        size = np.ptp(known) + np.abs(known).max() / 500  # float32 rounds what lies far out
        if (points - torch.tensor(known)).abs().max() <= 1e-4 * size:
            return {}
    if schema.on_points:
        return {weights: torch.ones_like(points[..., :1])}
    edges = torch.stack(torch.gradient(points, dim=list(range(1, points.ndim - 1))), -2)
    return {weights: spanned(edges)[..., None]}


def values_of(tensor: Tensor) -> Any:
    """Return a tensor's values as an array, also inside a transform of `torch.func`."""
    with torch._C._DisableFuncTorch():
        return torch.func.debug_unwrap(tensor).detach().cpu().double().numpy()
