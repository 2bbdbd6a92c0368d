"""Carries the fields of runs with meshes of their own onto one reference mesh, for `morph`."""

import hashlib
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import torch

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.cells import Cells, dimension_of, simplices
from oplearn.data.dataset import (
    Dataset,
    blocks,
    cells_of,
    from_fields,
    locate,
    numbered_alike,
    packed,
    set_provenance,
)
from oplearn.data.field import POSITIONS, WEIGHTS
from oplearn.data.geometry import Geometry
from oplearn.data.registration import Registration
from oplearn.data.schema import Schema
from oplearn.data.skins import departure, skin_of, topology
from oplearn.operators.scattered import interpolate
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.own_mesh import OTHER_SHAPE, other_shapes, parameters_in

_MOST_NODES = 2**17  # of one mesh
_MOST_ADDED = 2**13  # nodes between those of the reference, which keep the detail of other meshes
_SECONDS = (0.15, 5e-5)  # roughly, for each run and for each of its nodes on the reference


def why_no_morph(data: Dataset) -> str:
    """Return what `morph` needs and these data lack, or "" if it suits them."""
    schema = Schema.of(data)
    on_mesh = [one for one in schema.fields.values() if one.on_points and not one.is_geometry]
    if not (schema.mesh_varies and any(one.on_points for one in schema.outputs.values())):
        return "outputs on meshes that differ by run"
    if schema.parts or schema.geometry.masks or any(one.frames for one in on_mesh):
        return "steady fields without parts and masks"
    given = [one for one in schema.inputs.values() if not one.is_geometry]
    if not given or any(one.on_points for one in given):
        return "the parameters of the shape as inputs, and no input field on the mesh"
    count, dimensions = schema.inputs[POSITIONS].array_shape
    kinds = {dimension_of(cells_of(data, row)) for row in range(len(data))}
    if kinds not in ({dimensions}, {dimensions - 1}):
        return "values on the nodes of meshes that have cells"
    return f"meshes of at most {_MOST_NODES:,} nodes" if count > _MOST_NODES else ""


def seconds_to_morph(data: Dataset) -> float:
    """Estimate how long the morphs of all runs take."""
    count = data.fields[POSITIONS].shape[0]
    each = _SECONDS[0] + _SECONDS[1] * (count + min(count, _MOST_ADDED))
    return 0.0 if numbered_alike(data) else len(data) * each


def knows_shapes(morph: Engine, held_out: Dataset) -> bool:
    """Tell whether most of these runs have the shape that the model gives for their parameters."""
    others = [one for batch in blocks(held_out) for one in other_shapes(morph, held_out, batch)]
    return len(others) <= len(held_out) / 2


class Reference:
    """The mesh of a middling run, with further nodes on some of its edges."""

    def __init__(self, data: Dataset) -> None:
        table = np.hstack(
            [values.reshape(len(data), -1) for values in parameters_in(data).values()]
        )
        distances = np.square((table - np.median(table, 0)) / table.std(0).clip(1e-300)).sum(1)
        row = int(distances.argmin())
        self.name, self.cells = locate(data, POSITIONS, row), cells_of(data, row)
        self._alike = numbered_alike(data)

        points = packed(data[row])[POSITIONS][0]
        self._faces = skin_of(points, self.cells)
        self._topology, self._register = (
            topology(points, self._faces),
            Registration(points, self._faces),
        )
        parts = simplices(self.cells, curved=True)
        edges = parts[:, list(combinations(range(parts.shape[1]), 2))].reshape(-1, 2)
        edges = np.random.default_rng(0).permutation(np.unique(np.sort(edges), axis=0))
        self._edges = edges[: min(2 * len(points), _MOST_ADDED)]

    def carried(self, run: dict[str, Numbers], cells: Cells, place: str) -> dict[str, Numbers]:
        """Return the positions and the fields of one run, on the nodes of the reference."""
        if self._alike:
            return run
        points = run[POSITIONS]
        faces = skin_of(points, cells)
        if topology(points, faces) != self._topology:
            raise OplearnError(
                f"'morph' needs shapes of one topology, and {place} has other holes or pieces than "
                f"{self.name}. Fit each kind of shape alone, or use 'transformer'."
            )
        nodes = self._register(points, faces)
        if not (gap := departure((points, faces), (nodes, self._faces))) < OTHER_SHAPE:
            raise OplearnError(
                f"The morph of {self.name} onto {place} failed: their surfaces stay {gap:.1%} of "
                "their size apart. Leave that run out, or use 'transformer'."
            )
        nodes = np.vstack([nodes, nodes[self._edges].mean(1)])
        fields = {name: values for name, values in run.items() if name != POSITIONS}
        arrays = (points, np.hstack(list(fields.values())), nodes)
        found = interpolate(*map(torch.tensor, arrays)).numpy()
        ends = np.cumsum([values.shape[1] for values in fields.values()])[:-1]
        return {POSITIONS: nodes, **dict(zip(fields, np.hsplit(found, ends), strict=True))}


@dataclass(eq=False)
class Morphs:
    """Turns data into runs that are numbered alike. The first data choose the reference.

    A run's morph depends on no other run's outputs, so all folds share it.
    """

    _reference: Reference | None = None
    _known: dict[bytes, dict[str, Numbers]] = field(default_factory=dict)

    def __call__(self, data: Dataset) -> Dataset:
        if reason := why_no_morph(data):
            raise OplearnError(f"The network 'morph' needs {reason}. Use 'transformer' or 'gp'.")
        self._reference = reference = self._reference or Reference(data)
        names = [k for k, one in data.fields.items() if one.on_points and k != WEIGHTS]
        runs = []
        for row in range(len(data)):
            run = {k: values[0] for k, values in packed(data[row]).items() if k in names}
            key = hashlib.sha256(b"".join(values.tobytes() for values in run.values())).digest()
            if key not in self._known:
                place = locate(data, POSITIONS, row)
                self._known[key] = reference.carried(run, cells_of(data, row), place)
            runs.append(self._known[key])
        stacked = {name: np.stack([run[name] for run in runs]) for name in names}
        stacked[WEIGHTS] = np.ones_like(stacked[POSITIONS][..., :1])
        fields = {k: one.on_mesh_of(stacked[WEIGHTS].shape[1]) for k, one in data.fields.items()}
        values = data.inputs | data.outputs | {k: fields[k].unpack(v) for k, v in stacked.items()}
        morphed = from_fields(values, fields, data.inputs, data)
        return set_provenance(morphed, geometry=Geometry(cells=reference.cells))
