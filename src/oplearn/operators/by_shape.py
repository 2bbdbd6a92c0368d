"""Gaussian processes that take a shape, as the nodes of a reference that was morphed onto it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from oplearn.data.describe import Shapes
from oplearn.data.field import POSITIONS, SCALAR, Field
from oplearn.data.labels import COMPONENTS
from oplearn.data.regression import principal_components
from oplearn.data.schema import Schema
from oplearn.data.space import Lattice
from oplearn.nn.gp import Basis
from oplearn.operators.gp import GPOperator
from oplearn.operators.operator import Fields, Operator

_SIZE = "{} (size)"


class ShapeProcess(Operator):
    """Gaussian processes that take a shape as the positions of its nodes.

    The first principal components of the nodes stand in for the parameters of the shape.

    No power law of those is known. So a field's size about its level is learned apart from its
    pattern, as a logarithm. A fitted one adds the "levels" and the "components" to its arguments.
    """

    def __init__(self, schema: Schema, arguments: dict[str, Any]) -> None:
        super().__init__(schema, arguments)
        count = arguments.get("components", 1)
        self._process = GPOperator(_reduced(schema, count), arguments)
        self._basis = Basis(schema.inputs[POSITIONS].size, count)
        self.network = nn.ModuleDict({"process": self._process.network, "shapes": self._basis})

    @classmethod
    def create(
        cls,
        schema: Schema,
        arguments: dict[str, Any],
        some: Callable[[], Fields],
        revision: int | None = None,
    ) -> Self:
        fields = dict(some())
        nodes = fields[POSITIONS].flatten(1).double()
        # Ten were as good as the true number of parameters, and fewer than that were far worse.
        most = min(max(10, len(nodes) // 5), len(nodes) // 2, 32)
        pca = principal_components(nodes.numpy(), max(1, most))
        mean, directions = (torch.tensor(one).double() for one in (pca.mean, pca.directions))
        directions = directions if len(directions) else torch.zeros_like(nodes[:1])
        fields[POSITIONS], levels = (nodes - mean) @ directions.T, {}
        for name in _with_size(schema):
            levels[name] = _level(fields[name])
            offsets = fields[name] - levels[name]
            sizes = offsets.square().mean((1, 2)).sqrt()
            sizes = sizes.clamp(min=1e-3 * float(sizes.mean()) or 1)
            fields |= {
                name: offsets / sizes[:, None, None],
                _SIZE.format(name): sizes.log()[:, None],
            }
        process = GPOperator.create(_reduced(schema, len(directions)), arguments, lambda: fields)
        more = {"components": len(directions), "levels": {k: v.tolist() for k, v in levels.items()}}
        operator = cls(schema, process.arguments | more)
        operator._process.load_state_dict(process.state_dict())
        operator._basis.load_state_dict({"mean": mean, "directions": directions})
        return operator

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        components = self._basis.project(inputs[POSITIONS].flatten(1)).to(inputs[POSITIONS])
        outputs = self._process(
            inputs | {POSITIONS: components}, self._process.schema.output_shapes
        )
        for name, level in self.arguments["levels"].items():
            sizes = outputs.pop(_SIZE.format(name)).exp()[:, None]
            outputs[name] = outputs[name].new_tensor(level) + sizes * outputs[name]
        return outputs


def _with_size(schema: Schema) -> list[str]:
    return [name for name in schema.outputs if name not in schema.off_mesh]


def _reduced(schema: Schema, count: int) -> Schema:
    """Return the schema with so many numbers in place of the nodes, and with the sizes."""
    numbers = Field((COMPONENTS,), Lattice(), components=count)
    sizes = {_SIZE.format(name): SCALAR for name in _with_size(schema)}
    inputs, outputs = {**schema.inputs, POSITIONS: numbers}, {**schema.outputs, **sizes}
    return replace(schema, inputs=inputs, outputs=outputs)


def _level(values: Tensor) -> Tensor:
    """Return what each component's mean tends to as the field's variation in space vanishes."""
    means = values.mean(1)
    spreads = (values - means[:, None]).square().mean((1, 2)).sqrt()
    offsets = spreads - spreads.mean()
    slopes = offsets @ means / (offsets @ offsets + 1e-2 * spreads @ spreads + 1e-30)
    return means.mean(0) - slopes * spreads.mean()
