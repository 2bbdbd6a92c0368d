"""A user's own grid network."""

from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from oplearn.base.errors import OplearnError
from oplearn.data.schema import Schema
from oplearn.operators.grid import GridOperator
from oplearn.operators.operator import Resources, Space


class OwnOperator(GridOperator):
    """Runs a user's module on the training grid, by default on just the inputs' components."""

    name = "module"
    may_skip_weights = True

    def __init__(
        self,
        schema: Schema,
        arguments: dict[str, Any],
        network: nn.Module,
        revision: int | None = None,
    ) -> None:
        super().__init__(schema, arguments, revision)
        for name, entry in network.state_dict(keep_vars=True).items():
            if not isinstance(entry, torch.Tensor) or entry.is_complex() or is_lazy(entry):
                raise OplearnError(
                    f"Your module's state_dict must hold only real, initialised tensors, unlike "
                    f"{name!r}. Keep a complex weight as its two parts, with torch.view_as_real."
                )
        self.network = network

    def run_network(self, channels: torch.Tensor) -> Any:
        try:
            result = self.network(channels.contiguous())
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, TypeError, ValueError) as error:
            raise OplearnError(
                f"Your module must map {self.in_channels} channels to {self.out_channels}, as "
                f"float32 (batch, channels, *{self.shape}). It failed with: {error}"
            ) from error
        expected = (channels.shape[0], self.out_channels, *channels.shape[2:])
        if getattr(result, "shape", None) != expected:
            actual = tuple(result.shape) if torch.is_tensor(result) else type(result).__name__
            raise OplearnError(f"The network must return shape {expected} here, not {actual}.")
        return result

    @classmethod
    def default_arguments(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        return super().default_arguments(schema, resources) | {"coordinates": False}

    @classmethod
    def space(cls, schema: Schema, arguments: dict[str, Any]) -> Space:
        return {}

    @classmethod
    def default_training(cls, schema: Schema, resources: Resources) -> dict[str, Any]:
        return {"learning_rate": 3e-3}
