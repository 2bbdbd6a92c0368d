"""The network `morph`: Gaussian processes for the fields on a reference mesh, and for its nodes.

It follows the mesh morphing Gaussian process of Casenave, Staber and Roynard (2023), but learns the
shape from the parameters, so that it needs no mesh.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from oplearn.base.errors import OplearnError
from oplearn.data.cells import Cells
from oplearn.data.describe import Shapes
from oplearn.data.field import NUMBERS, POSITIONS
from oplearn.data.schema import Schema
from oplearn.operators.gp import GPOperator
from oplearn.operators.operator import Fields, Operator, Resources, Space, Wrapper
from oplearn.operators.scattered import interpolate

_SAME = 1e-5  # in scaled positions, which is what float32 leaves of the model's own nodes


class MorphOperator(Operator):
    """Takes the arguments of `gp`. It is fitted to runs that have been morphed onto one reference.

    A fitted one adds under "mesh" the shape of each array of cells. The nodes that no cell holds
    come last, and only serve the interpolation.
    """

    name = "morph"
    iterative = False
    takes_points = True

    def __init__(
        self, schema: Schema, arguments: dict[str, Any], revision: int | None = None
    ) -> None:
        super().__init__(schema, arguments, revision)
        if POSITIONS not in schema.inputs or not schema.on_points:
            raise OplearnError("The network 'morph' needs meshes that differ. Use 'gp'.")
        self._process, cells = GPOperator(_on_reference(schema), arguments), nn.Module()
        for kind, shape in arguments.get("mesh", {}).items():
            cells.register_buffer(kind, torch.zeros(shape, dtype=torch.int64))
        self.network = nn.ModuleDict({"process": self._process.network, "cells": cells})

    @classmethod
    def default_arguments(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        return GPOperator.default_arguments(schema, resources) | {"modes": 32}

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
        if not (cells := schema.geometry.cells):
            raise OplearnError("The network 'morph' is fitted by `fit`, which morphs the runs.")
        process = GPOperator.create(_on_reference(schema), arguments, some)
        shapes = {kind: list(rows.shape) for kind, rows in cells.items()}
        operator = cls(schema, process.arguments | {"mesh": shapes}, revision)
        operator._process.load_state_dict(process.state_dict())
        operator._cells.load_state_dict({kind: torch.tensor(rows) for kind, rows in cells.items()})
        return operator

    @property
    def cells(self) -> Cells:
        """Return the cells of the reference."""
        return {kind: rows.cpu().numpy().copy() for kind, rows in self._cells.named_buffers()}

    def nodes(self, inputs: Fields) -> Tensor:
        """Return the scaled positions of the mesh's nodes for these parameters."""
        return self._on_nodes(inputs)[POSITIONS][:, : self._count]

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        found, points = self._on_nodes(inputs), inputs[POSITIONS]
        nodes = found.pop(POSITIONS)
        names = [name for name, field in self.schema.outputs.items() if field.on_points]
        values = torch.cat([found[name] for name in names], 2)
        if self._is_own(points, nodes):
            values = values[:, : self._count]
        else:
            samples = zip(nodes.double(), values.double(), points.double(), strict=True)
            values = torch.stack([interpolate(*one) for one in samples]).to(values.dtype)
        components = [self.schema.outputs[name].components for name in names]
        return found | dict(zip(names, values.split(components, 2), strict=True))

    @property
    def _cells(self) -> nn.Module:
        return self.network.get_submodule("cells")

    @property
    def _count(self) -> int:
        return 1 + max(int(rows.max()) for rows in self._cells.buffers())

    def _on_nodes(self, inputs: Fields) -> Fields:
        return self._process(inputs, self._process.schema.output_shapes)

    def _is_own(self, points: Tensor, nodes: Tensor) -> bool:
        """Tell whether the points are its own nodes, and no slope is wanted between them."""
        if points.requires_grad or nodes.requires_grad or points.shape[1] != self._count:
            return False
        return torch.allclose(points, nodes[:, : self._count], 0, _SAME)


def morph_in(operator: Operator) -> MorphOperator | None:
    """Return the operator, or the one that it wraps, if that is a `morph`."""
    while isinstance(operator, Wrapper):
        operator = operator.inner
    return operator if isinstance(operator, MorphOperator) else None


def _on_reference(schema: Schema) -> Schema:
    """Return the schema in which the positions of the nodes are one more output."""
    inputs = {name: field for name, field in schema.inputs.items() if not field.on_points}
    positions = replace(schema.inputs[POSITIONS], kind=NUMBERS)
    return replace(schema, inputs=inputs, outputs={**schema.outputs, POSITIONS: positions})
