"""A local stencil whose reach is a length, not a number of pixels."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from oplearn.data.axis import Numbers, cells
from oplearn.nn.basis import Basis, along
from oplearn.nn.tables import table

_CONVOLUTIONS = (functional.conv1d, functional.conv2d, functional.conv3d)


class Stencil(nn.Module):
    """The stencil (S v)(x) = Σ_j w_j ⊙ v(x + j h) for j in {−1, 0, 1}^d, each channel by itself.

    h is 1 / `intervals` of each axis. On a grid of that spacing this is a depthwise 3 × 3
    convolution. On any other, v(x ± h) is interpolated, so that it remains the same operator.
    Beyond the ends of an axis that is not periodic, v is zero. With `fade` it falls to zero over
    the length h, so that on a finer grid the nodes near an end are not taken for the end itself.
    """

    def __init__(
        self, channels: int, bases: Sequence[Basis], intervals: Sequence[int], fade: bool = False
    ) -> None:
        super().__init__()
        self.bases, self.intervals, self.fade = tuple(bases), tuple(intervals), fade
        self.weight = nn.Parameter(torch.empty(*[3] * len(bases), channels))
        bound = 3 ** (-len(bases) / 2)
        nn.init.uniform_(self.weight, -bound, bound)

    def forward(self, v: Float[Tensor, "batch *grid width"]) -> Float[Tensor, "batch *grid width"]:
        taps = self.taps(v.shape[1:-1])
        reaches = [length // 2 for length in taps.shape[:-1]]
        lengths = self.reaches(v.shape[1:-1])
        for axis, basis in enumerate(self.bases, start=1):
            if basis.periodic:
                count, reach = v.shape[axis], reaches[axis - 1]
                v = v.index_select(
                    axis, torch.arange(-reach, count + reach, device=v.device) % count
                )
                reaches[axis - 1] = 0
            elif self.fade and lengths[axis - 1] > 1:
                v, reaches[axis - 1] = _faded(v, axis, lengths[axis - 1]), 0
        convolve = _CONVOLUTIONS[len(self.bases) - 1]
        kernel = taps.movedim(-1, 0).unsqueeze(1)
        return convolve(v.movedim(-1, 1), kernel, padding=reaches, groups=len(kernel)).movedim(
            1, -1
        )

    def taps(self, grid: Sequence[int]) -> Tensor:
        """Return the stencil's weights on a grid of that many nodes, as (*taps, channels)."""
        taps: Tensor = self.weight
        for axis, reach in enumerate(self.reaches(grid)):
            if reach != 1:
                taps = along(_interpolation(reach, taps.dtype, taps.device), taps, axis)
        return taps

    def is_compact(self, grid: Sequence[int]) -> bool:
        """Tell whether the stencil takes no more than each node's nearest neighbours on a grid."""
        return max(self.reaches(grid)) <= 1

    def reaches(self, grid: Sequence[int]) -> list[float]:
        """Return h in cells of that grid."""
        axes = zip(grid, self.bases, self.intervals, strict=True)
        return [cells(count, basis.nodes) / intervals for count, basis, intervals in axes]


def _faded(v: Tensor, axis: int, reach: float) -> Tensor:
    """Add further nodes at both ends, over which the end's value falls to zero."""
    steps = torch.arange(1, ceil(reach) + 1, dtype=v.dtype, device=v.device)
    shares = (1 - steps / reach).clamp(min=0).view(-1, *[1] * (v.ndim - axis - 1))
    first, last = v.narrow(axis, 0, 1), v.narrow(axis, v.shape[axis] - 1, 1)
    return torch.cat([first * shares.flip(0), v, last * shares], axis)


@table
def _interpolation(reach: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.from_numpy(parabola_weights(reach)).to(device, dtype)


def parabola_weights(reach: float) -> Numbers:
    """Return the (taps, 3) weights of v(−reach), v(0) and v(reach), each by a parabola."""
    radius = ceil(reach)
    t = reach - (radius - 1)
    forward = np.zeros(2 * radius + 1)
    forward[-3:] = t * (t - 1) / 2, 1 - t**2, t * (t + 1) / 2
    columns = forward[::-1], np.arange(len(forward)) == radius, forward
    return np.stack(columns, 1)
