"""The adapter for networks that map (batch, channels, *grid) to the same."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from oplearn.base.errors import OplearnError, listing
from oplearn.data.axis import Axis, cells
from oplearn.data.describe import Shapes
from oplearn.data.field import Field
from oplearn.data.grid import AXIS_NAMES, MAX_AXES
from oplearn.data.schema import Schema, shapes_of
from oplearn.nn.tables import constant, table
from oplearn.operators.interpolation import regrid
from oplearn.operators.operator import Fields, Operator, Resources
from oplearn.operators.symmetries import Group


def common_grid(schema: Schema) -> tuple[tuple[Axis, ...], tuple[int, ...]]:
    """Return every axis that any field has, and its number of nodes.

    That number is the finest output's, or else the finest input's.
    """
    finest: dict[str, tuple[Axis, int]] = {}
    for side in (schema.inputs, schema.outputs):
        pairs = [pair for f in side.values() for pair in zip(f.axes, f.shape, strict=False)]
        finest |= {axis.name: (axis, n) for axis, n in sorted(pairs, key=lambda pair: pair[1])}
    names = [name for name in AXIS_NAMES if name in finest]
    return tuple(finest[name][0] for name in names), tuple(finest[name][1] for name in names)


def has_grid(schema: Schema) -> bool:
    return 1 <= len(common_grid(schema)[0]) <= MAX_AXES


def node_positions(axis: Axis, count: int, like: Tensor) -> Tensor:
    """Return the positions of an axis's nodes on [0, 1].

    They are made on the device of `like`, since a copy to it would wait for it.
    """
    first = 0.5 if axis.nodes == "centres" else 0.0
    dtype = torch.promote_types(like.dtype, torch.float32)
    if axis.places:
        return constant(axis.positions(count).tolist(), like, dtype)
    return (torch.arange(count, dtype=dtype, device=like.device) + first) / cells(count, axis.nodes)


def position_features(axis: Axis, x: Tensor) -> list[Tensor]:
    """Return the features that tell a network of positions x on [0, 1].

    A periodic axis has no seam.
    """
    return [(2 * torch.pi * x).cos(), (2 * torch.pi * x).sin()] if axis.periodic else [2 * x - 1]


class GridOperator(Operator):
    """Lays all inputs over one grid as channels, and reads the outputs from the result.

    An input is constant along the axes that it lacks, and an output is the mean along them.
    The network never runs on a grid coarser than its training grid: inputs are interpolated to it.

    Arguments:
        coordinates: Adds the true position of each node as further channels.
        average: Predicts the mean over the data's symmetries, at the cost of a pass for each.
    """

    refines = False  # whether the network means the same on a finer grid

    def __init__(
        self, schema: Schema, arguments: dict[str, Any], revision: int | None = None
    ) -> None:
        super().__init__(schema, arguments, revision)
        self.axes, self.shape = self.grid_of(schema)
        self.in_channels = sum(field.components for field in schema.inputs.values())
        self.in_channels += arguments["coordinates"] * sum(1 + a.periodic for a in self.axes)
        self.out_channels = sum(field.components for field in schema.outputs.values())
        self._group: tuple[object, Group] | None = None

    @classmethod
    def grid_of(cls, schema: Schema) -> tuple[tuple[Axis, ...], tuple[int, ...]]:
        axes, shape = common_grid(schema)
        if not has_grid(schema):
            raise OplearnError(
                f"The network {cls.name!r} needs fields on 1 to 3 axes, and these have: "
                f"{listing(axis.name for axis in axes)}. Use 'mlp', 'deeponet' or 'linear'."
            )
        return axes, shape

    @classmethod
    def default_arguments(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        return {"coordinates": True, "average": True}

    @property
    def network_arguments(self) -> dict[str, Any]:
        return {k: v for k, v in self.arguments.items() if k not in ("coordinates", "average")}

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        return self.outputs(self.run_network(self.channels(inputs)), shapes)

    def channels(self, inputs: Fields) -> Tensor:
        grid = self._working_grid(inputs)
        channels = [self._spread(inputs[k], field, grid) for k, field in self.schema.inputs.items()]
        if self.arguments["coordinates"]:
            first = channels[0]
            make = _positions if torch.compiler.is_compiling() else _known_positions
            positions = make(self.axes, grid, first.dtype, first.device)
            channels.append(positions.expand(first.shape[0], *positions.shape))
        return torch.cat(channels, -1).movedim(-1, 1)

    def run_network(self, channels: Tensor) -> Any:
        return self.network(channels)

    def outputs(self, result: Tensor, shapes: Shapes) -> Fields:
        outputs = self.schema.outputs
        parts = result.movedim(1, -1).split([field.components for field in outputs.values()], -1)
        return {
            name: self._collect(part, field, shapes[name])
            for (name, field), part in zip(outputs.items(), parts, strict=True)
        }

    def predict(self, inputs: Fields, shapes: Shapes) -> Fields:
        if not (self.arguments["average"] and self.schema.symmetries):
            return self(inputs, shapes)
        first, grids = next(iter(inputs.values())), {**shapes_of(inputs), **shapes}
        if self._group is None or self._group[0] != (grids, first.device):
            self._group = (grids, first.device), Group(self.schema, first.device, grids)
        group, count = self._group[1], first.shape[0]
        # Small passes are the quickest, and an exported graph should hold the network just once.
        together = len(group) if torch.compiler.is_exporting() else 1
        total: dict[str, Any] = dict.fromkeys(shapes, 0)
        for some in group.elements.split(together):
            elements = some.unsqueeze(1).expand(-1, count).flatten()
            copies = {k: v.expand(together, *v.shape).flatten(0, 1) for k, v in inputs.items()}
            outputs = self(group.apply(copies, elements), shapes)
            for name, values in group.apply(outputs, group.inverses[elements]).items():
                total[name] = total[name] + values.unflatten(0, (together, -1)).sum(0)
        return {name: values / len(group) for name, values in total.items()}

    def _working_grid(self, inputs: Fields) -> tuple[int, ...]:
        """Return the training grid, refined along the axes on which an input has been."""
        counts = dict(zip((axis.name for axis in self.axes), self.shape, strict=True))
        if self.refines:
            for name, field in self.schema.inputs.items():
                given = inputs[name].shape[1:-1]
                for axis, trained, count in zip(field.axes, field.shape, given, strict=True):
                    if trained == self.shape[self._index(axis)]:
                        counts[axis.name] = max(counts[axis.name], count)
        return tuple(counts.values())

    def _index(self, axis: Axis) -> int:
        return [other.name for other in self.axes].index(axis.name)

    def _spread(self, values: Tensor, field: Field, grid: Sequence[int]) -> Tensor:
        present = [self._index(axis) for axis in field.axes]
        onto = [self.axes[index] for index in present]
        values = regrid(values, field.axes, [grid[index] for index in present], onto)
        lengths = [count if index in present else 1 for index, count in enumerate(grid)]
        return values.reshape(-1, *lengths, field.components).expand(-1, *grid, -1)

    def _collect(self, values: Tensor, field: Field, shape: Sequence[int]) -> Tensor:
        present = [self._index(axis) for axis in field.axes]
        if absent := [1 + index for index in range(len(self.axes)) if index not in present]:
            values = values.mean(absent)
        return regrid(values, [self.axes[index] for index in present], shape, field.axes)


def _positions(
    axes: tuple[Axis, ...], grid: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Return the features of the nodes' positions, as (*grid, features)."""
    channels, like = [], torch.empty(0, dtype=dtype, device=device)
    for index, (axis, count) in enumerate(zip(axes, grid, strict=True)):
        x = node_positions(axis, count, like).view(-1, *[1] * (len(grid) - index))
        channels += [feature.expand(*grid, 1) for feature in position_features(axis, x)]
    return torch.cat(channels, -1)


_known_positions = table(_positions)
