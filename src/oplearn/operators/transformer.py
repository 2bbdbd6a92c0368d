"""`transformer`, on scattered points or on the nodes of a grid."""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor

from oplearn.base.checks import check_counts
from oplearn.data.axis import Axis
from oplearn.data.describe import Shapes
from oplearn.data.field import on_part
from oplearn.data.points import POINTS, WEIGHTS
from oplearn.data.schema import Schema
from oplearn.data.space import Lattice
from oplearn.nn.tables import table
from oplearn.nn.transformer import Transformer
from oplearn.operators.grid import GridOperator, node_positions
from oplearn.operators.operator import Fields, Resources, Space

POINTS_A_STEP = 2**14  # of each mesh and each part. A larger one gives a random subset.

_NODES_A_SECOND = 5e4  # roughly, in training on a laptop
_MANY_SAMPLES = 30_000  # passes, from which a wider network repays its cost
_SPAN = 3.5  # standard deviations, from end to end of an evenly filled interval


class TransformerOperator(GridOperator):
    """Takes `width`, `depth`, `tokens` and `heads` of `oplearn.nn.Transformer`.

    Arguments:
        frequencies: It also sees this many sines and cosines of each coordinate.
    """

    name = "transformer"
    refines = True
    takes_points = True

    def __init__(
        self, schema: Schema, arguments: dict[str, Any], revision: int | None = None
    ) -> None:
        super().__init__(schema, arguments, revision)
        sizes = self.network_arguments
        check_counts(0, frequencies=(frequencies := sizes.pop("frequencies")))
        dimensions = schema.inputs[POINTS].components if schema.on_points else len(self.axes)
        channels = self.in_channels + 2 * frequencies * dimensions
        if schema.on_points:  # A part has a flag in place of its own positions and weights.
            channels -= 1 + len(schema.parts) * dimensions
        self.network = Transformer(channels, self.out_channels, **sizes)

    @classmethod
    def grid_of(cls, schema: Schema) -> tuple[tuple[Axis, ...], tuple[int, ...]]:
        return ((), ()) if schema.on_points else super().grid_of(schema)

    @classmethod
    def default_arguments(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        sizes = {"width": 32, "depth": 4, "tokens": 32, "heads": 2, "frequencies": 2}
        if (resources.seconds or 0) * _NODES_A_SECOND > _MANY_SAMPLES * cls._node_count(schema):
            sizes |= {"width": 48, "tokens": 64, "heads": 4}
        return {"coordinates": not schema.on_points, "average": False} | sizes

    @classmethod
    def default_training(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        size = max(1, min(8, 2**11 // cls._node_count(schema), resources.samples // 4))
        return {"batch_size": size, "learning_rate": 6e-3}

    @classmethod
    def space(cls, schema: Schema, arguments: dict[str, Any]) -> Space:
        sizes = {"width": [32, 48, 64, 96], "depth": [2, 3, 4, 6], "tokens": [32, 64, 128]}
        return {**sizes, "frequencies": [0, 2, 4, 8]}

    @classmethod
    def _node_count(cls, schema: Schema) -> int:
        return min(POINTS_A_STEP, schema.most_points) or prod(cls.grid_of(schema)[1])

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        if not self.schema.on_points:
            return super().forward(inputs, shapes)
        parts = ["", *self.schema.parts]
        channels = [self._channels(inputs, part) for part in parts]
        weights = [inputs[on_part(part, WEIGHTS)] for part in parts]
        if len(parts) == 1:
            results = [self.network(channels[0], weights[0][..., 0])]
        else:  # Each part counts as much as the volume.
            weights = [sizes / sizes.sum(1, keepdim=True) for sizes in weights]
            result = self.network(torch.cat(channels, 1), torch.cat(weights, 1)[..., 0])
            results = list(result.split([sizes.shape[1] for sizes in weights], 1))
        outputs, start = {}, 0
        for name, field in self.schema.outputs.items():
            values = results[parts.index(field.part)][
                ..., start : (start := start + field.components)
            ]
            outputs[name] = (
                values if field.shape else (values * weights[0]).sum(1) / weights[0].sum(1)
            )
        return outputs

    def _channels(self, inputs: Fields, part: str) -> Tensor:
        """Return what the points of one part see. The fields of other parts are zero there."""
        x, channels = inputs[on_part(part, POINTS)], []
        for name, field in self.schema.inputs.items():
            if name == POINTS:
                channels.append(x)
            elif field.kind == POINTS:
                channels.append(torch.full_like(x[..., :1], float(field.part == part)))
            elif not field.shape:
                channels.append(inputs[name].unsqueeze(1).expand(-1, x.shape[1], -1))
            elif field.kind != WEIGHTS:
                absent = x.new_zeros(1, 1, field.components).expand(*x.shape[:2], -1)
                channels.append(inputs[name] if field.part == part else absent)
        return torch.cat([*channels, self._waves(x / _SPAN)], 2)

    def run_network(self, channels: Tensor) -> Any:
        grid = channels.shape[2:]
        x, weights = _nodes(self.axes, grid, channels)
        values = channels.flatten(2).mT
        waves = self._waves(x).expand(values.shape[0], -1, -1)
        return self.network(torch.cat([values, waves], 2), weights).mT.unflatten(2, grid)

    def _waves(self, x: Tensor) -> Tensor:
        """Return sines and cosines of whole waves, of positions on an interval of length one."""
        k = torch.arange(1, self.arguments["frequencies"] + 1, device=x.device)
        angles = (2 * torch.pi * x.unsqueeze(-1) * k).flatten(-2)
        return torch.cat([angles.cos(), angles.sin()], -1)


def _nodes(axes: Sequence[Axis], grid: Sequence[int], like: Tensor) -> tuple[Tensor, ...]:
    """Return a grid's positions (1, nodes, axes) and weights (1, nodes)."""
    pairs = list(zip(axes, grid, strict=True))
    lines = torch.meshgrid(*(node_positions(*pair, like) for pair in pairs), indexing="ij")
    x = torch.stack(lines, -1).view(1, -1, len(axes))
    return x, _weights(Lattice(tuple(axes), tuple(grid)), x.dtype, x.device)


@table
def _weights(space: Lattice, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.from_numpy(space.quadrature().reshape(1, -1)).to(device, dtype)
