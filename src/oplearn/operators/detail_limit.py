"""Keeps the fine detail of an input within what an FNO was trained on.

A layer's pointwise map passes every mode. On the modes that training held, the spectral weights
correct it. On all others nothing has set its gain, which may be a hundred times the true one.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np
import torch
from scipy.linalg import orth
from torch import Tensor

from oplearn.data.axis import quadrature
from oplearn.nn.basis import Basis, along
from oplearn.nn.tables import constant, table

_MARGIN = 2  # times the most detail in a training sample
_FAINT = 3e-3  # of a field's deviation. So little detail always passes.
# The most that the bases take of a grid's modes. The rest must suffice to see that there is no
# detail, or else to measure about as much of it as a finer grid would.
_EMPTY_FROM, _MEASURED_FROM = 0.85, 0.5
_BOUNDARIES = [*product(("sine", "cosine"), ("endpoints", "centres")), ("fourier", "left")]
_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class DetailLimit:
    """A limit on the fine detail of an input field.

    The detail of a field is what `bases` do not span. Too much of it is scaled down.

    Attributes:
        bases: A basis for each axis of the field.
        offsets: For each component, a constant that is no detail. Scaling adds one to sines.
        sizes: For each component, the largest root mean square of the detail that passes whole.
    """

    bases: tuple[Basis, ...]
    offsets: list[float]
    sizes: list[float]

    @classmethod
    def learn(cls, values: Tensor, kept: Sequence[Basis]) -> "DetailLimit":
        """Return the limit beyond the fewest modes that hold these samples, or else the `kept`."""
        families = [list(kept)]
        if any(map(_is_free, kept)):  # the user stated no boundary, but there may be one
            families += [
                [Basis(kind, b.modes, nodes) if _is_free(b) else b for b in kept]
                for kind, nodes in _BOUNDARIES
            ]
        most = 4 * max(basis.modes for basis in kept)
        if limits := [limit for f in families if (limit := cls._holding_all(values, f, most))]:
            return min(limits, key=lambda limit: prod(b.modes * b.parts for b in limit.bases))
        pairs = zip(kept, values.shape[1:-1], strict=True)
        bases = tuple(_cut(b, min(b.modes * b.parts, _MEASURED_FROM * n)) for b, n in pairs)
        return cls._measure(values, bases)

    @classmethod
    def _holding_all(
        cls, values: Tensor, family: Sequence[Basis], most: int
    ) -> "DetailLimit | None":
        """Return the limit beyond the fewest functions on each axis that leave no detail.

        Return None if even `most` functions leave some.
        """

        def limit(functions: int) -> "DetailLimit":
            pairs = zip(family, values.shape[1:-1], strict=True)
            bases = tuple(_cut(basis, min(functions, _EMPTY_FROM * n)) for basis, n in pairs)
            return cls._measure(values, bases)

        def suffice(functions: int) -> bool:
            return max(limit(functions).sizes) <= _FAINT

        return limit(bisect_left(range(most), True, 1, key=suffice)) if suffice(most) else None

    @classmethod
    def _measure(cls, values: Tensor, bases: tuple[Basis, ...]) -> Self:
        mean = values.mean(0, keepdim=True).double()
        constant = _detail(torch.ones_like(mean), bases)
        offsets = (_mean(constant * _detail(mean, bases)) / (_mean(constant**2) + 1e-9)).float()
        parts = values.split(max(1, _VALUES_AT_ONCE // mean.numel()))
        squares = torch.cat([_mean(_detail(part - offsets, bases) ** 2) for part in parts])
        sizes = (_MARGIN * squares.amax(0).sqrt()).flatten().tolist()
        return cls(bases, offsets.flatten().tolist(), [max(size, _FAINT) for size in sizes])

    def apply(self, values: Tensor) -> Tensor:
        """Return `values` (batch, *grid, components), with their detail cut down to the limit."""
        offsets, sizes = constant(self.offsets, values), constant(self.sizes, values)
        detail = _detail(values - offsets, self.bases)
        # A larger field may have larger detail.
        allowed = sizes**2 * _mean((values - detail) ** 2).clamp(min=1)
        share = (allowed / _mean(detail**2).maximum(allowed)).sqrt()
        return values - (1 - share) * detail

    def to_json(self) -> dict[str, Any]:
        bases = [[b.kind, b.modes, b.nodes, b.padding] for b in self.bases]
        return {"bases": bases, "offsets": self.offsets, "sizes": self.sizes}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        bases = tuple(Basis(*entry) for entry in stored["bases"])
        return cls(bases, stored["offsets"], stored["sizes"])


def _is_free(basis: Basis) -> bool:
    return basis.kind == "fourier" and not basis.periodic


def _cut(basis: Basis, functions: float) -> Basis:
    return replace(basis, modes=max(1, int(functions / basis.parts)))


def _mean(values: Tensor) -> Tensor:
    return values.mean(list(range(1, values.ndim - 1)), keepdim=True)


def _detail(values: Tensor, bases: Sequence[Basis]) -> Tensor:
    """Return the values minus the nearest field that `bases` span."""
    pairs = [
        _projection(basis, count, values.dtype, values.device)
        for basis, count in zip(bases, values.shape[1:-1], strict=True)
    ]
    smooth = values
    for side in (0, 1):
        for axis, matrices in enumerate(pairs, start=1):
            smooth = along(matrices[side], smooth, axis)
    return values - smooth


@table
def _projection(
    basis: Basis, count: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Return the two factors of the orthogonal projection onto a basis.

    Padded waves are not orthogonal as they are.
    """
    functions = basis.functions(count)[0]
    roots = np.sqrt(quadrature(count, basis.nodes))[:, None]
    Q = orth(functions * roots, 1e-9)
    analysis, synthesis = np.ascontiguousarray((Q * roots).T), np.ascontiguousarray(Q / roots)
    return torch.from_numpy(analysis).to(device, dtype), torch.from_numpy(synthesis).to(
        device, dtype
    )
