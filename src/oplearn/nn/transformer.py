"""Attention through a few learned tokens, after Transolver (Wu et al. 2024) and FLARE."""

from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError
from oplearn.nn.mlp import MLP

_EMPTY = 1e-4  # of the domain: a token with a smaller share of it fades out


class Transformer(nn.Module):
    """From (batch, points, in_channels) to (batch, points, out_channels), at linear cost.

    In each layer every point x spreads itself over the tokens, with shares s_k(x) that it computes
    from its own features v(x). A token is the mean t_k = ∫ s_k v / ∫ s_k. The tokens attend to one
    another, and each point reads back Σ_k s_k(x) t_k. The integrals are sums with quadrature
    weights, so neither the order of the points nor their density matters. Positions are channels
    like any other.

    Args:
        width: Channels between the lifting and the projection.
        depth: The number of layers.
        tokens: Their number in each layer.
        heads: The tokens form this many groups, each of which divides the whole domain.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        width: int = 64,
        depth: int = 4,
        *,
        tokens: int = 64,
        heads: int = 4,
    ) -> None:
        super().__init__()
        check_counts(in_channels=in_channels, out_channels=out_channels, width=width, depth=depth)
        check_counts(tokens=tokens, heads=heads)
        if width % heads or tokens % heads:
            raise OplearnError(f"{width=} and {tokens=} must both be multiples of {heads=}.")
        self.in_channels = in_channels
        self.lift = MLP(in_channels, width, width, 1)
        self.layers = nn.ModuleList(_Layer(width, tokens, heads) for _ in range(depth))
        self.project = MLP(width, out_channels, width, 1)

    def forward(
        self,
        a: Float[Tensor, "batch points _"],
        weights: Float[Tensor, "#batch points"] | None = None,
    ) -> Float[Tensor, "batch points _"]:
        """`weights` may have any scale, and are equal by default. A weight of zero is padding."""
        if a.ndim != 3 or a.shape[2] != self.in_channels:
            raise OplearnError(
                f"This Transformer takes (batch, points, {self.in_channels}), not {tuple(a.shape)}."
            )
        weights = a.new_ones(1, a.shape[1]) if weights is None else weights
        weights = (weights / weights.sum(1, keepdim=True)).unsqueeze(2)
        v = self.lift(a)
        for layer in self.layers:
            v = layer(v, weights)
        return self.project(v)


class _Layer(nn.Module):
    def __init__(self, width: int, tokens: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.shares = nn.Linear(width, tokens)
        nn.init.normal_(self.shares.weight, std=2 / width**0.5)  # so that tokens differ at once
        self.identity = nn.Embedding(tokens, width)
        nn.init.normal_(self.identity.weight, std=0.1)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.pointwise = MLP(width, width, width, 1)

    def forward(self, v: Tensor, weights: Tensor) -> Tensor:
        normed = self.norm(v)
        s = self.shares(normed).unflatten(2, (self.heads, -1)).softmax(3).flatten(2)
        weighted = (s * weights).mT
        t = weighted @ normed / (weighted.sum(2, keepdim=True) + _EMPTY) + self.identity.weight
        q, k, u = (
            linear(t).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for linear in (self.query, self.key, self.value)
        )
        t = t + functional.scaled_dot_product_attention(q, k, u).transpose(1, 2).flatten(2)
        return v + self.pointwise(normed.baddbmm(s, self.out(t)))
