"""Attention through a few learned tokens, after Transolver (Wu et al. 2024) and FLARE."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError
from oplearn.nn.compiled import tokens as compiled
from oplearn.nn.mlp import MLP

_EMPTY = 1e-4  # of the domain: a token with a smaller share of it fades out
_AT_ONCE = 2**12  # points of a large cloud, which then stay in the processor's cache


class Transformer(nn.Module):
    """A network from (batch, points, in_channels) to (batch, points, out_channels), at linear cost.

    In each layer every point x spreads itself over the tokens, with shares s_k(x) that it computes
    from its own features v(x). A token is the mean t_k = ∫ s_k v / ∫ s_k. The tokens attend to one
    another, and each point reads back Σ_k s_k(x) t_k. The integrals are sums with quadrature
    weights, so neither the order of the points nor their density matters. Positions are channels
    like any other.

    Args:
        width: The number of channels between the lifting and the projection.
        depth: The number of layers.
        tokens: The number of tokens in each layer.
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
        self.layout = compiled.contents_of(self)[0]

    def forward(
        self,
        a: Float[Tensor, "batch points _"],
        weights: Float[Tensor, "#batch points"] | None = None,
    ) -> Float[Tensor, "batch points _"]:
        """Return the output at each point, from the input `a` and the quadrature `weights`.

        `weights` may have any scale, and are equal by default. A weight of zero is padding.
        """
        if a.ndim != 3 or a.shape[2] != self.in_channels:
            raise OplearnError(
                f"This Transformer takes (batch, points, {self.in_channels}), not {tuple(a.shape)}."
            )
        weights = a.new_ones(1, a.shape[1]) if weights is None else weights
        weights = weights / weights.sum(1, keepdim=True)
        if weights.shape[1] == a.shape[1] and (y := compiled.run(self, a, weights)) is not None:
            return y
        weights = weights.unsqueeze(2)
        whole = torch.is_grad_enabled() or torch.compiler.is_compiling() or not a.is_cpu
        if whole:
            pieces, sizes = [self.lift(a)], [weights]
        else:
            pieces, sizes = (
                list(map(self.lift, a.split(_AT_ONCE, 1))),
                [*weights.split(_AT_ONCE, 1)],
            )
        for layer in self.layers:
            layer(pieces, sizes)
        return torch.cat(list(map(self.project, pieces)), 1)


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

    def forward(self, pieces: list[Tensor], weights: list[Tensor]) -> None:
        """Update each piece of the cloud in its place, against the tokens of the whole."""
        sums: Any = 0
        sizes: Any = 0
        for v, piece_weights in zip(pieces, weights, strict=True):
            normed, s = self._shared_out(v)
            weighted = (s * piece_weights).mT
            sums, sizes = sums + weighted @ normed, sizes + weighted.sum(2, keepdim=True)
        t = self._tokens(sums, sizes)
        for index, v in enumerate(pieces):
            if len(pieces) > 1:  # To keep these for all pieces would triple the memory.
                normed, s = self._shared_out(v)
            pieces[index] = v + self.pointwise(normed.baddbmm(s, t))

    def _shared_out(self, v: Tensor) -> tuple[Tensor, Tensor]:
        normed = self.norm(v)
        return normed, self.shares(normed).unflatten(2, (self.heads, -1)).softmax(3).flatten(2)

    def _tokens(self, sums: Tensor, sizes: Tensor) -> Any:
        """Return the tokens after their attention, from the integrals of s v and of s."""
        t = sums / (sizes + _EMPTY) + self.identity.weight
        q, k, u = (
            linear(t).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for linear in (self.query, self.key, self.value)
        )
        # PyTorch's fused attention has no second derivative.
        attention = (q @ k.mT * q.shape[-1] ** -0.5).softmax(3)
        return self.out(t + (attention @ u).transpose(1, 2).flatten(2))
