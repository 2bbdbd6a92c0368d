"""The spectral convolution F⁻¹ R F, for any number of axes and any mix of bases."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor, nn

from oplearn.base.checks import check_amounts
from oplearn.base.errors import OplearnError
from oplearn.nn.basis import Basis, along
from oplearn.nn.tables import table


class SpectralConvolution(nn.Module):
    """Multiply each kept mode k of a channels-last field by its own matrix R(k).

    `weight` is (modes, parts, channels, channels), with the modes |k| of all axes flattened. With
    f Fourier axes there are 2^f parts: for each choice of sign of the first f − 1 wavenumbers, the
    real and the imaginary part of R. Where a wavenumber is 0, its two signs are averaged. A
    `diagonal` R keeps the channels apart, and its weight is (modes, parts, 1, channels).

    A `smooth` R is a sum of a few smooth functions of k, each with a matrix, which take the place
    of the modes in `weight`. So it reaches modes that training never held.

    With a `reach` for each axis, R is the transform of a kernel that ends at that distance on the
    coarsest grid that holds the modes. Then `weight` holds the kernel at those nodes.
    """

    def __init__(
        self,
        channels: int,
        bases: Sequence[Basis],
        *,
        diagonal: bool = False,
        smooth: bool = False,
        reach: Sequence[int | float] = (),
    ) -> None:
        super().__init__()
        self.bases = tuple(bases)
        modes, parts = prod(b.modes for b in bases), prod(b.parts for b in bases)
        fan_in = 1 if diagonal else channels
        self._waves = tuple((b.modes, b.kind) for b in bases) if smooth else None
        self._taps = tuple(map(_count_taps, bases, reach))
        if self._taps and (smooth or any(basis.kind != "fourier" for basis in bases)):
            raise OplearnError("A reach needs the Fourier basis on every axis, and smooth = false.")
        if self._waves:
            modes = _smooth_functions(self._waves, torch.float32, torch.device("cpu")).shape[1]
        if self._taps:
            modes, parts = prod(self._taps), 1
        self.weight = nn.Parameter(torch.empty(modes, parts, fan_in, channels))
        bound = 0.1 * (3 / fan_in) ** 0.5
        nn.init.uniform_(self.weight, -bound, bound)

    def forward(self, v: Float[Tensor, "batch *grid width"]) -> Float[Tensor, "batch *grid width"]:
        last, axis = self.bases[-1], len(self.bases)
        rows = self.convolve_rows(last.analyse(v, axis), self._multiply)
        return last.synthesise(rows, axis, v.shape[axis])

    def convolve_rows(self, rows: Tensor, multiply: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Convolve a field whose last grid axis is already in the basis, and stays so."""
        counts = rows.shape
        others = list(enumerate(self.bases[:-1], start=1))
        for axis, basis in reversed(others):
            rows = basis.analyse(rows, axis)
        rows = multiply(rows, self.matrices())
        for axis, basis in others:
            rows = basis.synthesise(rows, axis, counts[axis])
        return rows

    def matrices(self) -> Tensor:
        """Return the matrices R, as (modes, parts, channels or 1, channels)."""
        R: Tensor = self.weight
        if self._waves:
            R = torch.tensordot(_smooth_functions(self._waves, R.dtype, R.device), R, 1)
        return self._transformed(R) if self._taps else R

    def _transformed(self, kernel: Tensor) -> Tensor:
        sums = kernel.view(1, *self._taps, -1)
        for axis, (basis, taps) in enumerate(zip(self.bases, self._taps, strict=True), start=1):
            sums = along(_waves_at_taps(basis.modes, taps, sums.dtype, sums.device), sums, axis)
        phases = _phases(len(self.bases), sums.dtype, sums.device)
        sums = by_mode(sums, self.bases).reshape(-1, len(phases), sums.shape[-1])
        return (phases @ sums).unflatten(-1, kernel.shape[2:])

    def _multiply(self, coefficients: Tensor, R: Tensor) -> Tensor:
        modes, parts, fan_in, channels = R.shape
        spread, gather = complex_product(parts, R.dtype, R.device)
        sorted_ = by_mode(coefficients, self.bases)
        u = torch.bmm(spread.expand(modes, -1, -1), sorted_.reshape(modes, parts, -1))
        u, R = u.view(modes * parts, -1, channels), R.view(modes * parts, fan_in, channels)
        v = u * R if fan_in == 1 else torch.bmm(u, R)
        v = torch.bmm(gather.expand(modes, -1, -1), v.view(modes, len(spread), -1))
        order = _order(len(self.bases))
        back = sorted(range(len(order)), key=order.__getitem__)
        return v.view(sorted_.shape).permute(back).reshape(coefficients.shape)


@table
def _smooth_functions(
    axes: tuple[tuple[int, str], ...], dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Return (modes, functions) that mix 1 and 1 / (1 + |k|² / σ²), by octave σ and direction."""
    lines = [
        (np.arange(n) + (kind == "sine")) / (1 if kind == "fourier" else 2) for n, kind in axes
    ]
    k = np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, len(axes))
    squares = np.square(k).sum(1, keepdims=True)
    radial = 1 / (1 + squares / 4.0 ** np.arange(-2, 5))
    directions = np.hstack([np.ones_like(squares), (np.square(k) / squares.clip(1e-9))[:, 1:]])
    functions = (radial[:, :, None] * directions[:, None]).reshape(len(k), -1)
    functions = np.hstack([directions[:, :1], functions])
    # Mixed to be orthonormal, with every octave counting alike, since they are hard to tell apart.
    roots = (0.25 + squares) ** (-len(axes) / 4)
    factor = np.linalg.cholesky(
        (roots * functions).T @ (roots * functions) / np.square(roots).sum()
        + 1e-9 * np.eye(functions.shape[1])
    )
    functions = np.linalg.solve(factor, functions.T).T.copy()
    return torch.from_numpy(functions).to(device, dtype)


def _count_taps(basis: Basis, reach: int | float) -> int:
    """Count the nodes within `reach` of one node, where a period has 2 · modes − 1 nodes.

    With a reach of 0, all nodes count.
    """
    check_amounts(True, reach=reach)
    spacing = (1 + basis.padding) / (2 * basis.modes - 1)
    return 1 + 2 * int(min(basis.modes - 1, (reach or np.inf) / spacing))


@table
def _waves_at_taps(modes: int, taps: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return (cosines and sines, taps), scaled so that R is about as large as its kernel."""
    angles = 2 * np.pi * np.outer(range(modes), np.arange(taps) - taps // 2) / (2 * modes - 1)
    return torch.from_numpy(np.vstack([np.cos(angles), np.sin(angles)]) / taps**0.5).to(
        device, dtype
    )


@table
def _phases(axes: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return the matrix from a mode's sums with cosines and sines to the parts of its R."""
    rows = [part for phase in _signed_phases(axes) for part in (phase.real, phase.imag)]
    return torch.from_numpy(np.array(rows)).to(device, dtype)


def _signed_phases(axes: int) -> Iterator[NDArray[Any]]:
    """Yield exp(−i k·x) in products of cosines and sines, once for each choice of signs.

    The signs of all wavenumbers but one are chosen.
    """
    for signs in product((1, -1), repeat=axes - 1):
        yield reduce(np.kron, [np.array([1, -1j * sign]) for sign in (*signs, 1)])


def by_mode(coefficients: Tensor, bases: Sequence[Basis]) -> Tensor:
    """View (batch, *functions, channels) as (*modes, *parts, batch, channels)."""
    split = [length for basis in bases for length in (basis.parts, basis.modes)]
    return coefficients.reshape(-1, *split, coefficients.shape[-1]).permute(_order(len(bases)))


def _order(axes: int) -> list[int]:
    return [*range(2, 2 * axes + 1, 2), *range(1, 2 * axes, 2), 0, 2 * axes + 1]


@table
def complex_product(parts: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return two small matrices that turn real products into the complex product R(k) v(k).

    On one axis, a cos + b sin has the complex coefficient a ∓ ib at ±k. `spread` forms the real
    and imaginary part of that for each choice of signs, once for Re R and once for Im R. `gather`
    sums the four products of each, and returns to coefficients of cosines and sines.
    """
    if parts == 1:
        return (torch.ones(1, 1, dtype=dtype, device=device),) * 2
    spread, gather = [], []
    for phase in _signed_phases(parts.bit_length() - 1):
        spread += [phase.real, phase.imag] * 2
        gather += [(r * v * phase.conj()).real * 2 / parts for r in (1, 1j) for v in (1, 1j)]
    tables = torch.from_numpy(np.array([spread, gather])).to(device, dtype)
    return tables[0], tables[1].T.contiguous()
