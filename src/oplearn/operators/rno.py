"""`rno`."""

from typing import Any

from torch import Tensor

from oplearn.data.describe import Shapes
from oplearn.data.schema import Schema
from oplearn.nn.rno import RNO
from oplearn.operators.fno import FNOOperator
from oplearn.operators.operator import Fields, Resources, Space


class RNOOperator(FNOOperator):
    """Takes the arguments of `fno`, and `memory`. Without a past, its hidden state is zero."""

    name = "rno"
    module = RNO
    recurrent = True

    @classmethod
    def default_arguments(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        return super().default_arguments(schema, resources) | {"depth": 2, "memory": 8}

    @classmethod
    def default_training(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        fno = super().default_training(schema, resources)  # but each sample takes several passes
        return fno | {"batch_size": max(1, min(16, fno["batch_size"] // 2))}

    @classmethod
    def space(cls, schema: Schema, arguments: dict[str, Any]) -> Space:
        return super().space(schema, arguments) | {"memory": [4, 8, 16]}

    def run_network(self, channels: Tensor) -> Any:
        return self.network(channels)[0]

    def step(self, inputs: Fields, shapes: Shapes, memory: Any) -> tuple[Fields, Any]:
        result, memory = self.network(self.channels(inputs), memory)
        return self.outputs(result, shapes), memory
