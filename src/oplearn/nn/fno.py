"""The Fourier neural operator (Li et al. 2021), for 1, 2 and 3 dimensions."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor, nn

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, unknown
from oplearn.nn.basis import Basis, capacity
from oplearn.nn.compiled.stack import run
from oplearn.nn.layer import Layer
from oplearn.nn.sizes import check_grid_input, per_axis
from oplearn.nn.spectral import SpectralConvolution
from oplearn.nn.stencil import Stencil

BLOCKS = ("residual", "plain")


class FNO(nn.Module):
    """The Fourier neural operator Q ∘ layer ∘ … ∘ layer ∘ P.

    It maps (batch, in_channels, *grid) to (batch, out_channels, *grid).
    A plain layer is σ(F⁻¹ R F v + W v + b); a residual one adds a linear map of that to v.
    Where an argument concerns the axes, give one value for all of them or one for each.

    Args:
        modes: For each axis, how many frequencies of one sign R acts on.
        width: The number of channels between the lifting P and the projection Q.
        depth: The number of layers.
        block: "residual" or "plain".
        basis: "fourier", "sine" (fields that vanish at both ends) or "cosine" (whose slope does).
        padding: Lengthens the period of a Fourier axis by this share, as padding with zeros would.
            An axis with no padding is periodic.
        nodes: Where an axis's nodes lie: "left", "endpoints" or "centres".
        diagonal: R keeps the channels apart, which makes many modes cheap.
        smooth: R is a smooth function of the wavenumber, and so reaches unseen modes.
        reach: Unless it is 0, each layer's kernel has this radius, as a share of an axis.
        stencil: Adds a three-point stencil to each layer, with a reach of 1/stencil of each axis.
        fade: On a finer grid, the stencil sees the field fade out beyond an end, and not vanish.
        lifting, projection: The hidden width of P and of Q; with 0 they are linear.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        modes: Sequence[int] = (12, 12),
        width: int = 32,
        depth: int = 4,
        *,
        block: str = "residual",
        basis: str | Sequence[str] = "fourier",
        padding: float | Sequence[float] = 0.0,
        nodes: str | Sequence[str] = "left",
        diagonal: bool = False,
        smooth: bool = False,
        reach: float | Sequence[float] = 0.0,
        stencil: int | Sequence[int] | None = None,
        fade: bool = False,
        lifting: int = 0,
        projection: int = 32,
    ) -> None:
        super().__init__()
        check_counts(in_channels=in_channels, out_channels=out_channels, width=width, depth=depth)
        check_counts(0, lifting=lifting, projection=projection)
        if not isinstance(modes, Sequence) or not 1 <= len(modes) <= 3:
            raise OplearnError(f"modes={modes!r} should list 1, 2 or 3 axes, as in (12, 12).")
        if block not in BLOCKS:
            raise unknown("block", block, BLOCKS)
        self.in_channels = in_channels
        axes = len(modes)
        kinds, places = per_axis("basis", basis, axes), per_axis("nodes", nodes, axes)
        self._bases = tuple(map(Basis, kinds, modes, places, per_axis("padding", padding, axes)))
        # The last node of such an axis repeats the first, so the layers do without it.
        self._closed = [b.periodic and b.nodes == "endpoints" for b in self._bases]
        bases = [replace(b, nodes="left") if b.periodic else b for b in self._bases]
        intervals = () if stencil is None else per_axis("stencil", stencil, axes)
        reaches = per_axis("reach", reach, axes) if reach != 0 else ()
        for count in intervals:
            check_counts(stencil=count)

        def operator_layer() -> Layer:
            return Layer(
                nn.Linear(width, width),
                nn.Linear(width, width) if block == "residual" else None,
                spectral=SpectralConvolution(
                    width, bases, diagonal=diagonal, smooth=smooth, reach=reaches
                ),
                stencil=Stencil(width, bases, intervals, fade) if intervals else None,
                residual=block == "residual",
            )

        self.layers = nn.Sequential(
            _pointwise(in_channels, lifting, width),
            *(operator_layer() for _ in range(depth)),
            _pointwise(width, projection, out_channels),
        )

    def forward(self, a: Float[Tensor, "batch _ *grid"]) -> Float[Tensor, "batch _ *grid"]:
        check_grid_input("FNO", a, self.in_channels, len(self._bases))
        self._check_modes(a.shape[2:])
        closed = [axis for axis, repeats in enumerate(self._closed, start=1) if repeats]
        v = a.movedim(1, -1)
        for axis in closed:
            v = v.narrow(axis, 0, v.shape[axis] - 1)
        v = run(self.layers, v)
        for axis in closed:
            v = torch.cat([v, v.narrow(axis, 0, 1)], axis)
        return v.movedim(-1, 1)

    def _check_modes(self, grid: Sequence[int]) -> None:
        for axis, (basis, count) in enumerate(zip(self._bases, grid, strict=True)):
            if not basis.holds(count):
                raise OplearnError(
                    f"This FNO keeps {basis.modes} {basis.kind} modes on grid axis {axis}, but "
                    f"{count} nodes hold at most {capacity(basis.kind, count, basis.nodes)}. "
                    "Use fewer modes or a finer grid."
                )


def _pointwise(inputs: int, hidden: int, outputs: int) -> Layer:
    if hidden:
        return Layer(nn.Linear(inputs, hidden), nn.Linear(hidden, outputs))
    return Layer(nn.Linear(inputs, outputs), activated=False)
