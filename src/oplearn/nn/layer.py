"""The one kind of layer that an FNO is made of, from its lifting to its projection."""

from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from oplearn.nn.spectral import SpectralConvolution
from oplearn.nn.stencil import Stencil


class Layer(nn.Module):
    """The layer v + V σ(F⁻¹ R F v + S v + W v + b) + c, on channels-last fields.

    σ is GELU. `inner` is W and b, `outer` V and c. Each term but W v + b is optional.
    """

    def __init__(
        self,
        inner: nn.Linear,
        outer: nn.Linear | None = None,
        *,
        spectral: SpectralConvolution | None = None,
        stencil: Stencil | None = None,
        activated: bool = True,
        residual: bool = False,
    ) -> None:
        super().__init__()
        self.inner, self.outer = inner, outer
        self.spectral, self.stencil = spectral, stencil
        self.activated, self.residual = activated, residual

    def forward(self, v: Float[Tensor, "batch *grid _"]) -> Float[Tensor, "batch *grid _"]:
        z = self.inner(v)
        if self.spectral is not None:
            z = z + self.spectral(v)
        if self.stencil is not None:
            z = z + self.stencil(v)
        if self.activated:
            z = functional.gelu(z)
        if self.outer is not None:
            z = self.outer(z)
        return v + z if self.residual else z
