"""The learner `morph`: which data it suits, and whether it goes by the parameters or the shape."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.cells import dimension_of
from oplearn.data.curvature import features_among
from oplearn.data.dataset import (
    Dataset,
    all_cells,
    blocks,
    cells_of,
    from_fields,
    locate,
    numbered_alike,
    packed,
    set_provenance,
)
from oplearn.data.field import NORMALS, POSITIONS
from oplearn.data.geometry import Geometry
from oplearn.data.schema import Schema
from oplearn.fitting.closed_forms import Learner, only_fields
from oplearn.fitting.combining import blended
from oplearn.fitting.reference import MOST_ADDED, Reference
from oplearn.fitting.split import Split
from oplearn.operators.morph import MorphOperator, morph_in
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.own_mesh import other_shapes, parameters_in
from oplearn.trust.sketches import sketches_of

_MOST_NODES = 2**17  # of one mesh
_SECONDS = (0.05, 2e-5)  # roughly, for each run and for each of its nodes on the reference


def why_no_morph(data: Dataset) -> str:
    """Return what `morph` needs and these data lack, or "" if it suits them."""
    schema = Schema.of(data)
    on_mesh = {k: one for k, one in schema.fields.items() if k not in schema.off_mesh}
    if not (schema.mesh_varies and on_mesh.keys() & schema.outputs.keys()):
        return "outputs on meshes that differ by run"
    if schema.geometry.masks or any(one.frames for one in on_mesh.values()):
        return "steady fields without masks"
    if any(not one.is_geometry for name, one in on_mesh.items() if name in schema.inputs):
        return "inputs that are parameters, and no input field on the mesh"
    has_boundary = any(one.kind == NORMALS and one.part for one in on_mesh.values())
    is_known = _has_surface(data) or has_boundary or schema.common_nodes
    if not (_can_go_by_shape(data) or (is_known and parameters_in(data))):
        return "meshes with cells, or else the parameters of the shape and a field on its boundary"
    too_large = schema.inputs[POSITIONS].shape[0] > _MOST_NODES
    return f"meshes of at most {_MOST_NODES:,} nodes" if too_large else ""


def seconds_to_morph(data: Dataset) -> float:
    """Estimate how long the morphs of all runs take."""
    count = data.fields[POSITIONS].shape[0]
    each = _SECONDS[0] + _SECONDS[1] * (count + min(count, MOST_ADDED))
    return 0.0 if numbered_alike(data) and parameters_in(data) else len(data) * each


def morph_learner(split: Split, settings: dict[str, Any], *, alone: bool) -> Learner:
    """Return a `morph` of the parameters if those determine the shape, and else one of the shape.

    Unless it stands `alone`, the first kind leaves the scalar outputs to other learners.
    """
    data, schema = split.final, Schema.of(split.final)
    if reason := why_no_morph(data):
        raise OplearnError(f"The network 'morph' needs {reason}. Use 'transformer' or 'gp'.")
    names = [name for name in data.fields if name not in features_among(data.fields)]
    morphs = Morphs(only_fields(data, names))

    def learner(names: list[str], **more: Any) -> Morphed:
        scaling = {k: kind for k, kind in settings["scaling"].items() if k in names}
        recipe = (
            {"amplitudes": True} | settings | {"network": MorphOperator.name, "scaling": scaling}
        )
        return Morphed(MorphOperator.name, recipe | more, names, spares_mesh=True, morphs=morphs)

    if parameters_in(data) and not settings.get("by_shape"):
        on_mesh = [name for name in names if name in data.inputs or name not in schema.off_mesh]
        first = learner(names if alone else on_mesh)
        if not split.folds.all or _knows_shapes(first, split):
            return first
    if not _can_go_by_shape(data):
        raise OplearnError(
            "The inputs do not determine the shape well enough for 'morph'. Name all its "
            "parameters, or use 'transformer'."
        )
    second = learner(names, by_shape=True, amplitudes=False)
    morphs.on_reference(only_fields(data, names), by_shape=True)  # so that a failure shows now
    is_solid = dimension_of(cells_of(data, 0)) == data.fields[POSITIONS].components
    return replace(second, spares_mesh=is_solid)


class Morphs:
    """Turns data into runs that are numbered alike, on the mesh of the most usual of these runs.

    A run's morph depends on no other run's outputs, so all folds share it.
    """

    def __init__(self, data: Dataset) -> None:
        sketches = sketches_of(data, Schema.of(data))
        table = torch.cat(list(sketches.values()), 1).numpy()
        offsets = (table - np.median(table, 0)) / table.std(0).clip(1e-9 * np.abs(table).max())
        self._run, self._alike = data[int(np.square(offsets).sum(1).argmin())], numbered_alike(data)
        self._known: dict[bytes, dict[str, Numbers]] = {}

    @cached_property
    def reference(self) -> Reference:
        return Reference(packed(self._run), locate(self._run, POSITIONS, 0))

    def on_reference(self, data: Dataset, *, by_shape: bool) -> Dataset:
        """Return the data on the reference. A new shape has to be morphed just as these were."""
        if self._alike and not by_shape:
            return data
        runs, off_mesh = [], Schema.of(data).off_mesh
        for row, run in enumerate(blocks(data, 1)):
            arrays = (run[name].tobytes() for name in run if name not in off_mesh)
            key = hashlib.sha256(b"".join(arrays)).digest()
            if key not in self._known:
                self._known[key] = self.reference.carried(run, locate(data, POSITIONS, row))
            runs.append(self._known[key])
        stacked = {name: np.stack([run[name] for run in runs]) for name in runs[0]}
        fields = {k: data.fields[k].on_mesh_of(values.shape[1]) for k, values in stacked.items()}
        values = data.inputs | data.outputs | {k: fields[k].unpack(v) for k, v in stacked.items()}
        morphed = from_fields(values, data.fields | fields, data.inputs, data)
        return set_provenance(morphed, geometry=Geometry(cells=all_cells(self._run, 0)))


@dataclass(frozen=True, eq=False)
class Morphed(Learner):
    """A closed form that learns on the reference mesh."""

    morphs: Morphs = field(kw_only=True)

    def _fitted(self, data: Dataset) -> Engine:
        by_shape = self.settings.get("by_shape", False)
        engine = super()._fitted(self.morphs.on_reference(data, by_shape=by_shape))
        if by_shape and (morph := morph_in(engine.operator)):
            morph.reference.copy_(torch.from_numpy(self.morphs.reference.nodes))
        return blended([(engine, dict.fromkeys(data.outputs, 1.0))], data)


def _has_surface(data: Dataset) -> bool:
    """Tell whether all runs have cells that fill their space, or all are surfaces in it."""
    dimensions = data.fields[POSITIONS].components
    kinds = {dimension_of(cells_of(data, row)) for row in range(len(data))}
    return kinds in ({dimensions}, {dimensions - 1})


def _can_go_by_shape(data: Dataset) -> bool:
    return _has_surface(data) and not Schema.of(data).parts


def _knows_shapes(learner: Learner, split: Split) -> bool:
    """Tell whether most held-out runs have the shape that it gives for their parameters."""
    training, held_out = split.parts(split.folds.all[0])
    assert held_out is not None
    engine = learner.fit(training)
    others = {batch.rows[0] for batch in blocks(held_out, 1) if any(other_shapes(engine, batch))}
    return len(others) <= len(held_out) / 2
