"""`cno`."""

from math import prod
from typing import Any

from oplearn.data.schema import Schema
from oplearn.nn.cno import CNO
from oplearn.operators.grid import GridOperator
from oplearn.operators.operator import Resources, Space


class CNOOperator(GridOperator):
    """Takes `width`, `depth` and `blocks` of `oplearn.nn.CNO`. It runs on the training grid."""

    name = "cno"

    def __init__(
        self, schema: Schema, arguments: dict[str, Any], revision: int | None = None
    ) -> None:
        super().__init__(schema, arguments, revision)
        periodic = [axis.periodic for axis in self.axes]
        sizes = self.network_arguments
        self.network = CNO(
            self.in_channels, self.out_channels, self.shape, periodic=periodic, **sizes
        )

    @classmethod
    def default_arguments(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        depth = min(3, max(1, max(cls.grid_of(schema)[1]).bit_length() - 3))
        sizes = {"width": 8, "depth": depth, "blocks": 2}
        # A pass is several times dearer than the FNO's, so it makes just one.
        return super().default_arguments(schema, resources) | sizes | {"average": False}

    @classmethod
    def space(cls, schema: Schema, arguments: dict[str, Any]) -> Space:
        return {"width": [4, 8, 16], "depth": [1, 2, 3, 4], "blocks": [0, 1, 2, 4]}

    @classmethod
    def default_training(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        small = prod(cls.grid_of(schema)[1]) < 2**15
        return {"batch_size": 2 if small else 1}
