"""The network `morph`: Gaussian processes for the fields on a reference mesh.

It follows the mesh morphing Gaussian process of Casenave, Staber and Roynard (2023). Where the
parameters determine the shape, it learns that too, so that it needs no mesh.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from typing import Any, Self
from urllib.parse import quote

import torch
from torch import Tensor, nn

from oplearn.base.errors import OplearnError
from oplearn.data.cells import Cells, of_part
from oplearn.data.describe import Shapes
from oplearn.data.field import NUMBERS, POSITIONS, on_part
from oplearn.data.schema import Schema
from oplearn.data.skins import Surface, skin_of
from oplearn.operators.by_shape import ShapeProcess
from oplearn.operators.gp import GPOperator
from oplearn.operators.operator import FACES, Fields, Operator, Resources, Space, Wrapper
from oplearn.operators.registration import SAMPLES, Registration
from oplearn.operators.scattered import interpolate

_SAME = 1e-5  # in scaled positions, which is what float32 leaves of the model's own nodes


class MorphOperator(Operator):
    """Takes the arguments of `gp`. It is fitted to runs that have been morphed onto one reference.

    A fitted one adds under "mesh" the shape of each array of cells. The nodes that no cell holds
    come last, and only serve the interpolation.

    Arguments:
        by_shape: Whether it morphs its reference onto the given surface, and takes those nodes as
            an input. Otherwise the nodes are an output.
    """

    name = "morph"
    iterative = False
    takes_points = True

    def __init__(
        self, schema: Schema, arguments: dict[str, Any], revision: int | None = None
    ) -> None:
        super().__init__(schema, arguments, revision)
        if not schema.mesh_varies:
            raise OplearnError("The network 'morph' needs meshes that differ. Use 'gp'.")
        self.needs_faces, shapes = arguments.get("by_shape", False), arguments.get("mesh", {})
        kind = ShapeProcess if self.needs_faces else GPOperator
        self._process = kind(_on_reference(schema, shapes, self.needs_faces), arguments)
        self.network = nn.ModuleDict({"process": self._process.network, "cells": nn.Module()})
        for name, shape in shapes.items():
            self._cells.register_buffer(_key(name), torch.zeros(shape, dtype=torch.int64))
        if self.needs_faces:
            nodes = torch.zeros(schema.inputs[POSITIONS].array_shape, dtype=torch.float64)
            self.network.register_buffer("reference", nodes)

    @classmethod
    def default_arguments(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        return GPOperator.default_arguments(schema, resources) | {"modes": 32, "by_shape": False}

    @classmethod
    def space(cls, schema: Schema, arguments: dict[str, Any]) -> Space:
        return {"modes": [8, 16, 32, 128], "steps": [15, 60, 240]}

    @classmethod
    def create(
        cls,
        schema: Schema,
        arguments: dict[str, Any],
        some: Callable[[], Fields],
        revision: int | None = None,
    ) -> Self:
        if (cells := schema.geometry.cells) is None:
            raise OplearnError("The network 'morph' is fitted by `fit`, which morphs the runs.")
        by_shape = arguments["by_shape"]
        kind = ShapeProcess if by_shape else GPOperator
        process = kind.create(_on_reference(schema, cells, by_shape), arguments, some)
        shapes = {name: list(rows.shape) for name, rows in cells.items()}
        operator = cls(schema, process.arguments | {"mesh": shapes}, revision)
        operator._process.load_state_dict(process.state_dict())
        operator._cells.load_state_dict({_key(k): torch.tensor(rows) for k, rows in cells.items()})
        return operator

    @property
    def reference(self) -> Tensor:
        """Return the physical nodes of the reference, which one that goes by the shape keeps."""
        return self.network.get_buffer("reference")

    @cached_property
    def cells(self) -> Cells:
        """Return the cells of the reference, and of its parts."""
        buffers = {kind: self._cells.get_buffer(_key(kind)) for kind in self.arguments["mesh"]}
        return {kind: rows.numpy(force=True).copy() for kind, rows in buffers.items()}

    def geometry(self, inputs: Fields) -> Fields:
        """Return each part's scaled positions, and its weights and normals if it has no cells."""
        on_nodes = self._on_nodes(inputs)
        on_nodes[POSITIONS] = on_nodes[POSITIONS][:, : self._count]
        return {name: values for name, values in on_nodes.items() if name in self.schema.inputs}

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        arrays, outputs = self._on_nodes(inputs), self.schema.outputs
        for part, fields in self.schema.by_part.items():
            if not (names := [name for name in fields if name in outputs]):
                continue
            nodes, points = arrays[on_part(part, POSITIONS)], inputs[on_part(part, POSITIONS)]
            values = torch.cat([arrays[name] for name in names], 2)
            values = _carried(nodes, values, points, None if part else self._count)
            components = [outputs[name].components for name in names]
            arrays |= dict(zip(names, values.split(components, 2), strict=True))
        return {name: arrays[name] for name in outputs}

    @property
    def _cells(self) -> nn.Module:
        return self.network.get_submodule("cells")

    @cached_property
    def _count(self) -> int | None:
        """Return the number of the mesh's own nodes, if others may follow them."""
        return max((1 + int(rows.max()) for rows in of_part(self.cells).values()), default=None)

    @cached_property
    def _registration(self) -> Registration:
        with torch.inference_mode(False):
            return registration_of(self.reference.cpu().clone(), self.cells)

    def _on_nodes(self, inputs: Fields) -> Fields:
        """Return the outputs and the geometry on the nodes of the reference."""
        morphed = {}
        if self.needs_faces:
            if FACES not in inputs:
                raise OplearnError("This 'morph' finds the shape from the cells, so give those.")
            nodes, points = [], inputs[POSITIONS]
            for places, faces in zip(
                points.double().cpu(), inputs[FACES].cpu().numpy(), strict=True
            ):
                surface = Surface.of(places, faces, SAMPLES[places.shape[1]])
                nodes.append(self._registration([surface])(self.reference.cpu()))
            morphed = {POSITIONS: torch.stack(nodes).to(points)}
        return self._process(inputs | morphed, self._process.schema.output_shapes) | morphed


def registration_of(nodes: Tensor, cells: Cells) -> Registration:
    """Return what morphs a mesh onto other surfaces. Its fine regions count for more."""
    faces = skin_of(nodes.numpy(), of_part(cells))
    return Registration([Surface.of(nodes, faces, SAMPLES[nodes.shape[1]], by_area=False)])


def morph_in(operator: Operator) -> MorphOperator | None:
    """Return the operator, or the one that it wraps, if that is a `morph`."""
    while isinstance(operator, Wrapper):
        operator = operator.inner
    return operator if isinstance(operator, MorphOperator) else None


def _carried(nodes: Tensor, values: Tensor, points: Tensor, count: int | None) -> Tensor:
    """Return the values at these points. If they end in the mesh's own nodes, those are known."""
    mesh_nodes, known = nodes[:, :count], values[:, :0]
    others = points.shape[1] - mesh_nodes.shape[1]
    slopes = points.requires_grad or nodes.requires_grad
    if not slopes and others >= 0 and torch.allclose(points[:, others:], mesh_nodes, 0, _SAME):
        points, known = points[:, :others], values[:, :count]
    if not points.shape[1]:
        return known
    samples = zip(nodes.double(), values.double(), points.double(), strict=True)
    return torch.cat([torch.stack([interpolate(*one) for one in samples]).to(values), known], 1)


def _key(kind: str) -> str:
    """Return a name that a buffer may have, which is one without a full stop."""
    return quote(kind).replace(".", "%2E")


def _on_reference(schema: Schema, kinds: Collection[str], by_shape: bool) -> Schema:
    """Return the schema of the processes, for a reference that has these kinds of cells."""
    meshed = {kind.rpartition("/")[0] for kind in kinds}
    inputs = {name: field for name, field in schema.inputs.items() if not field.is_geometry}
    geometry = {
        name: replace(field, kind=NUMBERS)
        for name, field in schema.inputs.items()
        if field.kind == POSITIONS or (field.is_measured and field.part not in meshed)
    }
    if by_shape:
        return replace(schema, inputs=inputs | {POSITIONS: geometry[POSITIONS]})
    return replace(schema, inputs=inputs, outputs={**schema.outputs, **geometry})
