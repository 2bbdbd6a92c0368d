"""The mesh that a `morph` makes, and how a given shape compares with it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree

from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch, Part
from oplearn.data.cells import of_part
from oplearn.data.dataset import Dataset
from oplearn.data.field import NORMALS, POSITIONS, WEIGHTS, on_part
from oplearn.data.points import named_cells
from oplearn.data.schema import Schema
from oplearn.data.skins import OTHER_SHAPE, SAME_SHAPE, boundary_of, departure, skin_of, topology
from oplearn.operators.blend import Member
from oplearn.operators.morph import morph_in
from oplearn.operators.operator import FACES
from oplearn.surrogate.engine import Engine, faces_of, members_of
from oplearn.trust.region import PLACE, Finding, Verdict


def makes_mesh(engine: Engine) -> bool:
    """Tell whether all the model's fields on meshes come from a `morph` of the parameters."""
    on_mesh = [one.operator for one in members_of(engine) if one.operator.needs_mesh]
    return 0 < len(on_mesh) == len(morphs_of(engine)) and not engine.operator.needs_faces


def morphs_of(engine: Engine) -> list[Member]:
    """Return the members that are a `morph`."""
    return [one for one in members_of(engine) if morph_in(one.operator) is not None]


def parameters_of(schema: Schema) -> Schema:
    """Return the schema of the inputs other than the mesh."""
    return schema.only([name for name in schema.off_mesh if name in schema.inputs])


def parameters_in(data: Dataset) -> dict[str, Numbers]:
    """Return the packed inputs that do not lie on the mesh."""
    names = parameters_of(Schema.of(data)).inputs
    return {name: data.fields[name].pack(data.inputs[name][:]) for name in names}


@torch.no_grad()
def own_geometry(engine: Engine, given: Mapping[str, Any]) -> dict[str, Part]:
    """Return each part of the mesh that a `morph` makes for these packed inputs."""
    member = morphs_of(engine)[0]
    morph, scalings, schema = morph_in(member.operator), member.scalings, member.operator.schema
    assert morph is not None
    scaled = {}
    for name in [*parameters_of(schema).inputs, *[POSITIONS] * morph.needs_faces]:
        values = scalings[name].encode(torch.tensor(np.array(given[name])), torch.float64)
        # A value that has no logarithm is refused by its name, once there is a mesh to check.
        scaled[name] = values.nan_to_num(0, 0, 0).to(engine.device)
    if morph.needs_faces and isinstance(given, Batch):
        scaled[FACES] = faces_of(given)
    arrays = {k: scalings[k].decode(v.cpu()).numpy() for k, v in morph.geometry(scaled).items()}
    return {
        field.part: Part(
            field,
            arrays[name],
            arrays.get(field.weights),
            arrays.get(on_part(field.part, NORMALS)),
            cells=[of_part(morph.cells, field.part)] * len(arrays[name]),
        )
        for name, field in schema.inputs.items()
        if field.kind == POSITIONS
    }


def by_keys(geometry: Mapping[str, Part]) -> dict[str, Any]:
    """Return parts that all samples number alike, under the keys that `predict` takes."""
    named: dict[str, Any] = {}
    for name, part in geometry.items():
        named[on_part(name, POSITIONS)] = part.positions
        if part.weights is not None:
            named[on_part(name, WEIGHTS)] = part.weights[..., 0].clip(0)
        if part.normals is not None:
            named[on_part(name, NORMALS)] = part.normals
        named |= named_cells({on_part(name, kind): rows for kind, rows in part.mesh(0)[1].items()})
    return named


def other_shapes(engine: Engine, batch: Batch) -> Iterator[Finding]:
    """Yield the samples whose mesh is not the shape that the model has for them."""
    for name, ours in own_geometry(engine, batch).items():
        theirs = batch.geometry[name]
        for index in range(batch.count):
            if (gap := _gap(ours, theirs, index, engine.schema)) <= SAME_SHAPE:
                continue
            source = "the model's mesh could be morphed to"
            source = source if engine.operator.needs_faces else "its parameters give"
            text = (
                f"The {f'part {name!r}' if name else 'surface'} of {PLACE} lies {gap:.1%} of its "
                f"size from the shape that {source}, and the fields are those of that shape. Is it "
                "whole, and the same design in the same coordinates?"
            )
            meshes = [one.mesh(index) for one in (ours, theirs)]
            kinds = {topology(points, skin_of(points, cells)) for points, cells in meshes if cells}
            finding = Finding((theirs.nodes.positions,), text, [index])
            yield (
                replace(finding, verdict=Verdict.FAR)
                if gap > OTHER_SHAPE or len(kinds) > 1
                else finding
            )


def _gap(ours: Part, theirs: Part, index: int, schema: Schema) -> float:
    """Return how far two parts lie apart, as a share of their size. Loose points have no shape."""
    nodes, points = ours.mesh(index)[0], theirs.mesh(index)[0]
    size = np.ptp(nodes, axis=0).max()
    if points.shape == nodes.shape and np.allclose(points, nodes, 0, 1e-6 * size):
        return 0.0
    if (second := boundary_of(theirs, index)) and (first := boundary_of(ours, index)):
        return departure(first, second)
    if schema.common_nodes and points.shape == nodes.shape:
        return float(KDTree(nodes).query(points)[0].max() / size)
    return 0.0
