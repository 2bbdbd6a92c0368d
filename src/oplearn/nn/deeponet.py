"""The deep operator network (Lu et al. 2021)."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError
from oplearn.nn.mlp import ACTIVATIONS, MLP


class DeepONet(nn.Module):
    """The network G(u)(y) = Σ_k branch_k(u(x_1), …, u(x_m)) · trunk_k(y) + bias.

    The output channels share the trunk, and each has its own `terms` outputs of the branch.

    Args:
        sensors: The number m of readings of the input.
        dimensions: The number of coordinates of a query point y.
        width, depth: The hidden layers of both the branch and the trunk.
        terms: The number of terms in the sum. The trunk's last layer is activated too.
    """

    def __init__(
        self,
        sensors: int,
        dimensions: int,
        out_channels: int = 1,
        *,
        width: int = 128,
        depth: int = 3,
        terms: int = 128,
        activation: str = "gelu",
    ) -> None:
        super().__init__()
        check_counts(sensors=sensors, dimensions=dimensions, out_channels=out_channels)
        check_counts(depth=depth, terms=terms)
        self.sensors, self.dimensions = sensors, dimensions
        self.branch = MLP(sensors, out_channels * terms, width, depth, activation=activation)
        trunk = MLP(dimensions, terms, width, depth - 1, activation=activation)
        self.trunk = nn.Sequential(*trunk, ACTIVATIONS[activation]())
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(
        self,
        readings: Float[Tensor, "batch sensors"],
        points: Float[Tensor, "*maybe_batch points dimensions"],
    ) -> Float[Tensor, "batch points channels"]:
        """Return G(u) at `points`, which all samples share unless they have a batch axis."""
        if readings.shape[1:] != (self.sensors,) or points.shape[-1] != self.dimensions:
            raise OplearnError(
                f"This DeepONet takes readings (batch, {self.sensors}) and points "
                f"(points, {self.dimensions}), not {tuple(readings.shape)}, {tuple(points.shape)}."
            )
        branch = self.branch(readings).unflatten(1, (len(self.bias), -1))
        return (branch @ self.trunk(points).mT).mT + self.bias
