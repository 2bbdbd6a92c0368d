"""The adapter for networks that map one vector to another, and the two plain ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from oplearn.base.checks import check_counts
from oplearn.data.describe import Shapes
from oplearn.data.field import Field
from oplearn.data.regression import Matrix, principal_components, ridge, ridge_in_batches
from oplearn.data.schema import Schema
from oplearn.nn.mlp import MLP
from oplearn.operators.interpolation import regrid
from oplearn.operators.local import LocalRegression
from oplearn.operators.operator import Fields, Operator, Resources, Space

_SQUARED_LENGTH = 16


def size_of(fields: Mapping[str, Field]) -> int:
    return sum(field.size for field in fields.values())


def readings(schema: Schema, inputs: Fields) -> Tensor:
    """Return all inputs at their training nodes, as one vector in which each weighs the same.

    Its length is bounded: neighbouring nodes move together, so with thousands of them at full size
    every step of the first layer's weights would overshoot.
    """
    share = min(size_of(schema.inputs), _SQUARED_LENGTH) / len(schema.inputs)
    parts = [
        regrid(inputs[name], field.axes, field.shape).flatten(1) * (share / field.size) ** 0.5
        for name, field in schema.inputs.items()
    ]
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


def targets(schema: Schema, fields: Fields) -> Tensor:
    parts = [fields[name].flatten(1) for name in schema.outputs]
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


def split_outputs(schema: Schema, vector: Tensor, shapes: Shapes) -> Fields:
    """Return the outputs in a vector, interpolated to `shapes`. This undoes `targets`."""
    parts = vector.split([field.size for field in schema.outputs.values()], 1)
    return {
        name: regrid(part.unflatten(1, (*field.shape, -1)), field.axes, shapes[name])
        for (name, field), part in zip(schema.outputs.items(), parts, strict=True)
    }


class FlatOperator(Operator):
    """An operator that takes all nodes of its inputs as one vector."""

    flat = True

    @classmethod
    def default_training(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        return {"batch_size": min(64, max(4, resources.samples // 4)), "derivative_weight": 0.0}

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        return split_outputs(self.schema, self.network(readings(self.schema, inputs)), shapes)


class MLPOperator(FlatOperator):
    """`oplearn.nn.MLP` on the flattened fields."""

    name = "mlp"

    def __init__(
        self, schema: Schema, arguments: dict[str, Any], revision: int | None = None
    ) -> None:
        super().__init__(schema, arguments, revision)
        self.network = MLP(size_of(schema.inputs), size_of(schema.outputs), **arguments)

    @classmethod
    def default_arguments(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        width = 64 if size_of(schema.fields) < 256 else 128
        return {"width": width, "depth": 3, "activation": "gelu"}

    @classmethod
    def space(cls, schema: Schema, arguments: dict[str, Any]) -> Space:
        return {"width": [32, 64, 128, 256], "depth": [1, 2, 3, 4], "activation": ["gelu", "tanh"]}


class LinearOperator(FlatOperator):
    """Ridge regression on at most `rank` principal components of the inputs.

    With `local`, each node's outputs are regressed on that node's inputs instead.
    """

    name = "linear"
    iterative = False

    def __init__(
        self, schema: Schema, arguments: dict[str, Any], revision: int | None = None
    ) -> None:
        super().__init__(schema, arguments, revision)
        check_counts(0, rank=arguments["rank"])
        sizes = size_of(schema.inputs), arguments["rank"], size_of(schema.outputs)
        self.network = LocalRegression(schema) if arguments.get("local") else _LowRank(*sizes)
        self._rank_limit, self._samples_used = arguments["rank"], 0

    @classmethod
    def default_arguments(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        return {"rank": min(resources.samples - 1, size_of(schema.inputs), 1024), "local": False}

    @classmethod
    def space(cls, schema: Schema, arguments: dict[str, Any]) -> Space:
        return {"rank": sorted({-(-arguments["rank"] // 2**halvings) for halvings in range(6)})}

    @classmethod
    def create(
        cls,
        schema: Schema,
        arguments: dict[str, Any],
        some: Callable[[], Fields],
        revision: int | None = None,
    ) -> Self:
        operator, fields = cls(schema, arguments | {"rank": 0}, revision), some()
        if isinstance(operator.network, LocalRegression):
            operator.network.fit(fields)
            return operator
        components = principal_components(readings(schema, fields).numpy(), arguments["rank"])
        mean, weights = ridge(components, targets(schema, fields).numpy())
        operator._take(components.mean, components.directions, mean, weights)
        operator._rank_limit, operator._samples_used = arguments["rank"], len(components.scores)
        return operator

    def fit_all(self, batches: Callable[[], Iterable[Fields]]) -> None:
        def matrices() -> Iterator[tuple[Matrix, Matrix]]:
            for fields in batches():
                yield readings(self.schema, fields).numpy(), targets(self.schema, fields).numpy()

        local = isinstance(self.network, LocalRegression)
        if not local and sum(len(X) for X, _ in matrices()) > self._samples_used:
            self._take(*ridge_in_batches(matrices, self._rank_limit))

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        if isinstance(self.network, LocalRegression):
            return split_outputs(self.schema, self.network(inputs), shapes)
        return super().forward(inputs, shapes)

    def _take(self, centre: Matrix, directions: Matrix, b: Matrix, W: Matrix) -> None:
        self.arguments["rank"] = len(W)
        self.network = _LowRank(len(centre), len(W), len(b))
        arrays = {"centre": centre, "directions": directions, "W": W, "b": b}
        tensors = {name: torch.from_numpy(values).float() for name, values in arrays.items()}
        self.network.load_state_dict(tensors, assign=True)


class _LowRank(nn.Module):
    """An affine map through a few principal directions of its input."""

    def __init__(self, inputs: int, rank: int, outputs: int) -> None:
        super().__init__()
        self.centre = nn.Parameter(torch.empty(inputs))
        self.directions = nn.Parameter(torch.empty(rank, inputs))
        self.W = nn.Parameter(torch.empty(rank, outputs))
        self.b = nn.Parameter(torch.empty(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.centre) @ self.directions.T @ self.W + self.b
