"""The convolutional neural operator (Raonić et al. 2023), for 1, 2 and 3 dimensions."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError
from oplearn.nn.basis import along
from oplearn.nn.sizes import check_grid_input, per_axis

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_SMALLEST = 4  # nodes along an axis, below which a level is not halved further
_LOBES = 3


class CNO(nn.Module):
    """A U-Net on band-limited functions, from (batch, channels, *grid) to the same.

    An activation creates frequencies that the grid cannot hold. So each one runs on a grid twice as
    fine, and a windowed sinc filter removes them on the way back; changes of level use the same
    filter. Inputs on another grid are filtered to `shape`, and the result is brought back.

    Args:
        shape: The grid that sets the band limit.
        width: The number of channels on that grid. They double at each coarser level.
        depth: How often the grid is halved.
        blocks: The number of residual blocks on the coarsest level.
        periodic: Whether filters and convolutions wrap around, for all axes or for each.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        shape: Sequence[int] = (64, 64),
        width: int = 16,
        depth: int = 3,
        *,
        blocks: int = 2,
        periodic: bool | Sequence[bool] = False,
    ) -> None:
        super().__init__()
        check_counts(in_channels=in_channels, out_channels=out_channels, width=width, depth=depth)
        check_counts(0, blocks=blocks)
        if not isinstance(shape, Sequence) or not 1 <= len(shape) <= 3:
            raise OplearnError(f"shape={shape!r} should list 1, 2 or 3 axes, as in (64, 64).")
        for count in shape:
            check_counts(shape=count)
        self.in_channels = in_channels
        self._periodic = per_axis("periodic", periodic, len(shape))
        self._grids = [
            tuple(max(-(-count // 2**level), min(count, _SMALLEST)) for count in shape)
            for level in range(depth + 1)
        ]

        def convolutions(*sizes: tuple[int, int]) -> nn.ModuleList:
            return nn.ModuleList(_Convolution(*pair, self._periodic) for pair in sizes)

        widths = [width * 2**level for level in range(depth + 1)]
        self.lift = _Convolution(in_channels, width, self._periodic)
        self.down = convolutions(*((w, 2 * w) for w in widths[:-1]))
        self.neck = convolutions(*[(widths[-1], widths[-1])] * (2 * blocks))
        self.up = convolutions(*((2 * w, w) for w in widths[:-1]))
        self.merge = convolutions(*((w, w) for w in widths[:-1]))
        self.project = _Convolution(width, out_channels, self._periodic)

    def forward(self, a: Float[Tensor, "batch _ *grid"]) -> Float[Tensor, "batch _ *grid"]:
        check_grid_input("CNO", a, self.in_channels, len(self._periodic))
        v = self.lift(self._resample(a.movedim(1, -1), self._grids[0]))
        skips = []
        for down, coarser in zip(self.down, self._grids[1:], strict=True):
            skips.append(v)
            v = down(self._activate(v, coarser))
        for first, second in zip(self.neck[::2], self.neck[1::2], strict=True):
            v = v + second(self._activate(first(v), self._grids[-1]))
        for level in reversed(range(len(skips))):
            v = skips[level] + self._activate(self.up[level](v), self._grids[level])
            v = v + self.merge[level](self._activate(v, self._grids[level]))
        return self._resample(self.project(v), a.shape[2:]).movedim(-1, 1)

    def _activate(self, v: Tensor, grid: Sequence[int]) -> Tensor:
        """Return σ(v) without aliasing, on `grid`."""
        fine = self._resample(v, [2 * count for count in v.shape[1:-1]])
        return self._resample(functional.leaky_relu(fine, 0.2), grid)

    def _resample(self, v: Tensor, grid: Sequence[int]) -> Tensor:
        for axis, (count, wraps) in enumerate(zip(grid, self._periodic, strict=True), start=1):
            if count != v.shape[axis]:
                v = along(low_pass(v.shape[axis], count, wraps, v.dtype, v.device), v, axis)
        return v


class _Convolution(nn.Module):
    """A convolution with three taps along each axis, on channels-last fields."""

    def __init__(self, inputs: int, outputs: int, periodic: Sequence[bool]) -> None:
        super().__init__()
        self.wrapped = [axis for axis, wraps in enumerate(periodic, start=1) if wraps]
        zeros = tuple(int(not wraps) for wraps in periodic)
        self.taps = _CONVOLUTIONS[len(periodic) - 1](inputs, outputs, 3, padding=zeros)  # type: ignore[arg-type]

    def forward(self, v: Tensor) -> Tensor:
        for axis in self.wrapped:
            v = torch.cat([v.narrow(axis, -1, 1), v, v.narrow(axis, 0, 1)], axis)
        return self.taps(v.movedim(-1, 1)).movedim(1, -1)


@lru_cache(maxsize=128)
@torch.inference_mode(False)  # a cached tensor may be needed for gradients later
def low_pass(
    source: int, target: int, periodic: bool, dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Return the Lanczos matrix that resamples cell centres, up to the coarser grid's limit."""
    distance = (np.arange(target)[:, None] + 0.5) / target - (np.arange(source) + 0.5) / source
    images = np.arange(-_LOBES, _LOBES + 1) if periodic else np.zeros(1)
    t = (distance + images[:, None, None]) * min(source, target)
    weights = (np.sinc(t) * np.sinc(t / _LOBES) * (np.abs(t) < _LOBES)).sum(0)
    return torch.from_numpy(weights / weights.sum(1, keepdims=True)).to(device, dtype)
