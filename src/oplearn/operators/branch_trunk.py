"""`deeponet`: the inputs go to the branch, and the positions of the outputs to the trunk."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError
from oplearn.data.axis import Axis
from oplearn.data.describe import Shapes
from oplearn.data.field import POSITIONS
from oplearn.data.regression import principal_components
from oplearn.data.schema import Schema
from oplearn.nn.deeponet import DeepONet
from oplearn.nn.mlp import MLP
from oplearn.operators.flat import FlatOperator, readings, size_of, split_outputs, targets
from oplearn.operators.grid import node_positions, position_features
from oplearn.operators.operator import Fields, Places, Resources, Space

_POINTS_AT_ONCE = 2**16


class DeepONetOperator(FlatOperator):
    """Takes `width`, `depth`, `terms` and `activation` of `oplearn.nn.DeepONet`.

    Arguments:
        frequencies: The trunk also sees sines and cosines of the position, this many on each axis.
        pod: The leading principal components of the training outputs take the trunk's place
            (Lu et al. 2022). Between nodes they are interpolated.
    """

    name = "deeponet"

    def __init__(
        self, schema: Schema, arguments: dict[str, Any], revision: int | None = None
    ) -> None:
        super().__init__(schema, arguments, revision)
        sizes = {k: v for k, v in arguments.items() if k not in ("frequencies", "pod")}
        check_counts(0, frequencies=arguments["frequencies"])
        self.axes = {axis.name: axis for f in schema.outputs.values() for axis in f.axes}
        mesh = next((f for f in schema.outputs.values() if f.on_points), None)
        if mesh:  # the trunk takes the points as positions in their bounding box
            self.axes = {name: Axis.unstated(name) for name in "xyz"}
        sensors = size_of(schema.inputs)
        if not arguments["pod"] and any(field.part for field in schema.outputs.values()):
            raise OplearnError("For outputs on the parts of a mesh, 'deeponet' needs pod = true.")
        if arguments["pod"]:
            self.network = _PODNet(sensors, size_of(schema.outputs), **sizes)
        else:
            features = sum(
                1 + a.periodic + 2 * arguments["frequencies"] for a in self.axes.values()
            )
            channels = sum(field.components for field in schema.outputs.values())
            self.network = DeepONet(sensors, max(features, 1), channels, **sizes)
            if mesh:
                self.network.register_buffer("points", torch.zeros(*mesh.shape, 3))

    @classmethod
    def default_arguments(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        sizes = {"width": 96, "depth": 3, "terms": 96, "activation": "gelu"}
        return sizes | {"frequencies": 4, "pod": any(one.part for one in schema.outputs.values())}

    @classmethod
    def space(cls, schema: Schema, arguments: dict[str, Any]) -> Space:
        sizes = {"width": [48, 96, 192], "depth": [1, 2, 3, 4], "terms": [48, 96, 192]}
        return {**sizes, "frequencies": [0, 4, 8, 16], "pod": [False, True]}

    @classmethod
    def create(
        cls,
        schema: Schema,
        arguments: dict[str, Any],
        some: Callable[[], Fields],
        revision: int | None = None,
    ) -> Self:
        operator = cls(schema, arguments, revision)
        if isinstance(operator.network, _PODNet):
            operator.network.take_basis(targets(schema, some()))
        elif hasattr(operator.network, "points"):
            mesh = schema.geometry.mesh
            points = torch.tensor(mesh[POSITIONS][0]) if mesh else some()[POSITIONS].mean(0)
            points = points - points.amin(0)
            unit = points / points.amax(0).clamp(min=1e-30)
            operator.network.get_buffer("points")[:, : unit.shape[1]] = unit
        return operator

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        return self.predict_at(inputs, shapes, {})

    def predict_at(self, inputs: Fields, shapes: Shapes, points: Places) -> Fields:
        if self.arguments["pod"] and points:
            return super().predict_at(inputs, shapes, points)
        branch = readings(self.schema, inputs)
        if self.arguments["pod"]:
            return split_outputs(self.schema, self.network(branch), shapes)
        outputs, channel, results = {}, 0, {}
        for name, field in self.schema.outputs.items():
            key = name if name in points else (field.axes, shapes[name])  # one trunk pass a grid
            if key not in results:
                axes = tuple(self.axes.values()) if field.on_points else field.axes
                if field.on_points:
                    columns = self.network.get_buffer("points").unbind(1)
                elif name in points:
                    columns = torch.tensor(points[name]).to(branch).unbind(1)
                else:
                    columns = _nodes(field.axes, shapes[name], branch)
                pieces = self._features(axes, columns, branch).split(_POINTS_AT_ONCE)
                results[key] = torch.cat([self.network(branch, piece) for piece in pieces], 1)
            values = results[key][..., channel : channel + field.components]
            outputs[name] = (
                values if key == name else values.reshape(-1, *shapes[name], field.components)
            )
            channel += field.components
        return outputs

    def _features(self, axes: Sequence[Axis], columns: Sequence[Tensor], like: Tensor) -> Tensor:
        """Return the trunk's input.

        On an axis that the field lacks, its points lie in the middle.
        """
        given = {axis.name: column[:, None] for axis, column in zip(axes, columns, strict=True)}
        middle = like.new_full((len(columns[0]) if columns else 1, 1), 0.5)
        k = torch.arange(1, self.arguments["frequencies"] + 1, device=like.device)
        features = []
        for name, axis in self.axes.items():
            x = given.get(name, middle)
            angles = torch.pi * x * (2 * (k + 1) if axis.periodic else k)
            features += [*position_features(axis, x), angles.cos(), angles.sin()]
        return torch.cat(features or [middle], 1)


def _nodes(axes: Sequence[Axis], shape: Sequence[int], like: Tensor) -> tuple[Tensor, ...]:
    lines = [node_positions(axis, count, like) for axis, count in zip(axes, shape, strict=True)]
    return tuple(x.flatten() for x in torch.meshgrid(*lines, indexing="ij")) if lines else ()


class _PODNet(nn.Module):
    """A DeepONet whose trunk is a fixed basis of principal components.

    G(u) = Σ_k branch_k(u) φ_k + mean, where φ_k is scaled to the spread along it.
    """

    basis: Tensor
    mean: Tensor

    def __init__(self, sensors: int, outputs: int, *, terms: int, **sizes: Any) -> None:
        super().__init__()
        self.branch = MLP(sensors, terms, **sizes)
        self.register_buffer("basis", torch.zeros(terms, outputs))
        self.register_buffer("mean", torch.zeros(outputs))

    def take_basis(self, outputs: Tensor) -> None:
        pca = principal_components(outputs.numpy(), len(self.basis))
        scaled = pca.directions * pca.singular[:, None] / len(outputs) ** 0.5
        self.basis[: len(scaled)] = torch.from_numpy(scaled)
        self.mean[:] = torch.from_numpy(pca.mean)

    def forward(self, sensors: Tensor) -> Tensor:
        return self.branch(sensors) @ self.basis + self.mean
