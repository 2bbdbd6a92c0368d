"""Linear regression of each node's outputs on that node's own inputs, which a few runs can give."""

import torch
from torch import Tensor, nn

from oplearn.base.errors import OplearnError
from oplearn.data.schema import Schema
from oplearn.operators.interpolation import regrid
from oplearn.operators.operator import Fields

_RIDGE = 1e-9


def is_local(schema: Schema) -> bool:
    """Tell whether all fields but scalar inputs lie on one grid, with at least one input there."""
    fields = [*schema.outputs.values(), *(one for one in schema.inputs.values() if one.shape)]
    alike = all(one.axes and not one.frames and one.space == fields[0].space for one in fields)
    return alike and len(fields) > len(schema.outputs)


class LocalRegression(nn.Module):
    """A linear map at each node, from that node's inputs to its outputs."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        if not is_local(schema):
            raise OplearnError("local = true needs an input field on the grid of all outputs.")
        self._schema, self._shape = schema, next(iter(schema.output_shapes.values()))
        inputs, outputs = (
            sum(one.components for one in side.values()) for side in (schema.inputs, schema.outputs)
        )
        self.W = nn.Parameter(torch.empty(*self._shape, inputs + 1, outputs))

    def fit(self, samples: Fields) -> None:
        X = self._features(samples).double().movedim(0, -2)
        Y = torch.cat([samples[name] for name in self._schema.outputs], -1).double().movedim(0, -2)
        ridge = _RIDGE * X.shape[-2] * torch.eye(X.shape[-1])
        self.W.data = torch.linalg.solve(X.mT @ X + ridge, X.mT @ Y).float().contiguous()

    def forward(self, inputs: Fields) -> Tensor:
        """Return all outputs as one vector."""
        outputs = (self._features(inputs).unsqueeze(-1) * self.W).sum(-2)
        parts = outputs.split([one.components for one in self._schema.outputs.values()], -1)
        return torch.cat([part.flatten(1) for part in parts], 1)

    def _features(self, inputs: Fields) -> Tensor:
        parts = []
        for name, field in self._schema.inputs.items():
            values = regrid(inputs[name], field.axes, field.shape)
            values = values if field.shape else values[:, *[None] * len(self._shape)]
            parts.append(values.expand(-1, *self._shape, -1))
        return torch.cat([*parts, torch.ones_like(parts[0][..., :1])], -1)
