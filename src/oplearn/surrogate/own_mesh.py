"""The mesh that a `morph` makes from the parameters, and how a given shape compares with it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.cells import Cells, dimension_of, to_points
from oplearn.data.dataset import Dataset, cells_of, from_fields, set_provenance, source_rows
from oplearn.data.field import POSITIONS, WEIGHTS
from oplearn.data.points import CELLS
from oplearn.data.schema import Schema
from oplearn.data.skins import departure, skin_of, topology
from oplearn.operators.blend import Member, part_of
from oplearn.operators.morph import morph_in
from oplearn.surrogate.engine import Engine, members_of
from oplearn.surrogate.match import match_to_model
from oplearn.trust.region import PLACE, Finding, Verdict

# How far two surfaces lie apart, as a share of their size. The facets of a CAD export stay below.
SAME_SHAPE, OTHER_SHAPE = 0.005, 0.01


def makes_mesh(engine: Engine) -> bool:
    """Tell whether all the model's fields on meshes come from a `morph`."""
    on_mesh = [one.operator for one in members_of(engine) if one.operator.schema.on_points]
    return 0 < len(on_mesh) == len(morphs_of(engine))


def morphs_of(engine: Engine) -> list[Member]:
    """Return the members that are a `morph`."""
    return [one for one in members_of(engine) if morph_in(one.operator) is not None]


def parameters_of(schema: Schema) -> Schema:
    """Return the schema of the inputs other than the mesh."""
    return part_of(schema, [name for name, one in schema.inputs.items() if not one.on_points])


@torch.no_grad()
def own_meshes(engine: Engine, given: Mapping[str, Any]) -> tuple[Numbers, Cells]:
    """Return the nodes of each sample and their cells, for packed parameters."""
    member = morphs_of(engine)[0]
    morph, scalings = morph_in(member.operator), member.scalings
    assert morph is not None
    scaled = {
        # A value that has no logarithm is refused by its name, once there is a mesh to check.
        name: scalings[name].encode(torch.tensor(np.array(given[name])), torch.float64)
        for name, one in member.operator.schema.inputs.items()
        if not one.on_points
    }
    usable = {name: values.nan_to_num(0, 0, 0).to(engine.device) for name, values in scaled.items()}
    return scalings[POSITIONS].decode(morph.nodes(usable).cpu()).numpy(), morph.cells


def mesh_for(engine: Engine, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the points and the cells for one or more designs, as `predict` takes them."""
    points, cells = own_meshes(engine, parameters_in(_parameters(engine, inputs)))
    return {POSITIONS: points, CELLS: cells}


def on_own_mesh(engine: Engine, inputs: Mapping[str, Any] | Dataset) -> Dataset:
    """Return the parameters among the inputs, with the mesh that the model makes for them."""
    data = _parameters(engine, inputs)
    points, cells = own_meshes(engine, parameters_in(data))
    weights = np.stack([to_points(cells, one) for one in points])
    fields = {k: engine.schema.inputs[k].on_mesh_of(points.shape[1]) for k in (POSITIONS, WEIGHTS)}
    values = data.inputs | {POSITIONS: points, WEIGHTS: weights}
    whole = from_fields(values, data.fields | fields, values, data)
    return set_provenance(whole, cells=[cells] * (max(source_rows(whole)) + 1))


def other_shapes(engine: Engine, data: Dataset, batch: Batch) -> Iterator[Finding]:
    """Yield the samples whose mesh is not the shape that the model has for their parameters."""
    made, cells = own_meshes(engine, batch)
    for index, (row, nodes) in enumerate(zip(batch.rows, made, strict=True)):
        points, theirs = batch.own(POSITIONS, index), cells_of(data, row)
        if points.shape == nodes.shape and np.allclose(points, nodes, 0, 1e-6 * np.ptp(nodes)):
            continue
        if dimension_of(theirs) < points.shape[1] - 1:
            text = f"The model needs the cells of {PLACE}. For single positions, use at=."
            yield Finding((POSITIONS,), text, [index], Verdict.IMPOSSIBLE)
            continue
        surfaces = (nodes, skin_of(nodes, cells)), (points, skin_of(points, theirs))
        if (gap := departure(*surfaces)) > SAME_SHAPE:
            text = (
                f"The surface of {PLACE} lies {gap:.1%} of its size from the shape that its "
                "parameters give, and the fields are those of that shape. Is it whole, and the "
                "same design in the same coordinates?"
            )
            found = Finding((POSITIONS,), text, [index])
            other = gap > OTHER_SHAPE or len({topology(*one) for one in surfaces}) > 1
            yield replace(found, verdict=Verdict.FAR) if other else found


def _parameters(engine: Engine, inputs: Mapping[str, Any] | Dataset) -> Dataset:
    schema = parameters_of(engine.schema)
    if isinstance(inputs, Dataset):
        values = {k: v for k, v in (inputs.inputs | inputs.outputs).items() if k in schema.inputs}
        inputs = from_fields(values, inputs.fields, values, inputs) if values else inputs
    return match_to_model(inputs, schema, outputs=False)


def parameters_in(data: Dataset) -> dict[str, Numbers]:
    """Return the packed inputs that do not lie on the mesh."""
    names = (name for name in data.inputs if not data.fields[name].on_points)
    return {name: data.fields[name].pack(data.inputs[name][:]) for name in names}
