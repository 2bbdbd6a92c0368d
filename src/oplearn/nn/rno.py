"""A recurrent neural operator, after Liu-Schiaffini et al. 2023."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from oplearn.base.checks import check_counts
from oplearn.nn.fno import FNO
from oplearn.nn.sizes import check_grid_input

Channels = Float[Tensor, "batch _ *grid"]


class RNO(nn.Module):
    """One step of a gated recurrent unit whose hidden state h is a field and whose maps are FNOs.

        z, r = σ(G(a, h));   c, y = F(a, r h);   h ← (1 − z) h + z tanh c;   u = y + W h

    Args:
        modes, width: The modes and width of both maps, which share the further `options` of `FNO`.
        depth: The number of layers of F. The gates G have one.
        memory: The number of channels of h.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        modes: Sequence[int] = (12, 12),
        width: int = 32,
        depth: int = 4,
        *,
        memory: int = 8,
        **options: Any,
    ) -> None:
        super().__init__()
        check_counts(in_channels=in_channels, out_channels=out_channels, memory=memory)
        self.in_channels, self.memory = in_channels, memory
        self.gates = FNO(in_channels + memory, 2 * memory, modes, width, 1, **options)
        self.body = FNO(in_channels + memory, memory + out_channels, modes, width, depth, **options)
        self.readout = nn.Linear(memory, out_channels, bias=False)
        self._dimensions = len(modes)

    def forward(self, a: Channels, h: Channels | None = None) -> tuple[Channels, Channels]:
        """Return the output and the next hidden state, each (batch, channels, *grid).

        At first h is 0.
        """
        check_grid_input("RNO", a, self.in_channels, self._dimensions)
        if h is None:
            h = a.new_zeros(a.shape[0], self.memory, *a.shape[2:])
        z, r = self.gates(torch.cat([a, h], 1)).sigmoid().chunk(2, 1)
        c_and_y = self.body(torch.cat([a, r * h], 1))
        h = h + z * (c_and_y[:, : self.memory].tanh() - h)
        return c_and_y[:, self.memory :] + self.readout(h.movedim(1, -1)).movedim(-1, 1), h
