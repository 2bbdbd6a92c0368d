"""Truncated transforms along one axis. Only the modes that are kept are ever computed."""

from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, unknown
from oplearn.data.axis import NODES, cells, positions, quadrature
from oplearn.nn.tables import table

KINDS = ("fourier", "sine", "cosine")

# A matrix product costs in proportion to the modes kept, and the FFT does not.
# `benchmarks/transforms.py` measures where they cross.
FFT_FROM_MODES = 144


def capacity(kind: str, count: int, nodes: str) -> int:
    """Return the most modes that `count` nodes tell apart."""
    intervals = cells(count, nodes)
    return {"fourier": (intervals + 1) // 2, "sine": intervals - 1, "cosine": intervals}[kind]


@dataclass(frozen=True)
class Basis:
    """The first `modes` functions of a basis on [0, 1].

    fourier: cos 2πkx/L for k = 0 … modes − 1, then sin 2πkx/L, with the period L = 1 + padding.
    sine:    sin πkx for k = 1 … modes.
    cosine:  cos πkx for k = 0 … modes − 1.
    """

    kind: str
    modes: int
    nodes: str = "left"
    padding: float = 0.0

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise unknown("basis", self.kind, KINDS)
        if self.nodes not in NODES:
            raise unknown("node placement", self.nodes, NODES)
        if not 0 <= self.padding < np.inf:
            raise OplearnError(f"padding is a share of the axis's length, not {self.padding!r}.")
        check_counts(modes=self.modes)

    @property
    def parts(self) -> int:
        """Return the number of real functions for each mode."""
        return 2 if self.kind == "fourier" else 1

    @property
    def periodic(self) -> bool:
        return self.kind == "fourier" and self.padding == 0

    def holds(self, count: int) -> bool:
        return self.modes <= capacity(self.kind, count, self.nodes)

    def prefers_fft(self, count: int) -> bool:
        many = self.modes >= FFT_FROM_MODES and not torch.compiler.is_exporting()
        return self.periodic and self.nodes != "endpoints" and many

    def analyse(self, values: Tensor, axis: int) -> Tensor:
        """Replace the nodes along `axis` by the parts · modes coefficients of the basis."""
        count = values.shape[axis]
        if not (self.prefers_fft(count) and values.numel()):
            return along(self.matrices(count, values)[0], values, axis)
        spectrum = torch.fft.rfft(_whole(values), dim=axis, norm="forward").narrow(
            axis, 0, self.modes
        )
        spectrum = spectrum * _multiplicity(self.modes, values, axis)
        return torch.cat([spectrum.real, -spectrum.imag], axis)

    def synthesise(self, coefficients: Tensor, axis: int, count: int) -> Tensor:
        """Sum the series along `axis` at `count` nodes."""
        if not (self.prefers_fft(count) and coefficients.numel()):
            return along(self.matrices(count, coefficients)[1], coefficients, axis)
        cosine, sine = (
            _whole(coefficients) / _multiplicity(self.modes, coefficients, axis, 2)
        ).chunk(2, axis)
        return torch.fft.irfft(torch.complex(cosine, -sine), count, axis, norm="forward")

    def matrices(self, count: int, like: Tensor) -> tuple[Tensor, Tensor]:
        """Return the analysis and synthesis matrices, of the type and on the device of `like`.

        Their shapes are (functions, count) and (count, functions).
        """
        return _matrices(
            self.kind, self.modes, self.nodes, self.padding, count, like.dtype, like.device
        )

    def functions(self, count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the basis at the nodes (count, functions), and each function's squared norm."""
        k = np.arange(self.modes) + (self.kind == "sine")
        x = positions(count, self.nodes)[:, None]
        norms = np.where(k == 0, 1.0, 0.5)
        if self.kind != "fourier":
            return (np.sin if self.kind == "sine" else np.cos)(np.pi * k * x), norms
        # A convolution does not care where x = 0 lies, and the FFT puts it on the first node.
        period = 1 + self.padding
        angles = 2 * np.pi * k * (x - x[0]) / period
        return np.hstack([np.cos(angles), np.sin(angles)]), np.tile(norms, 2) * period


def along(matrix: Tensor, values: Tensor, axis: int) -> Tensor:
    """Multiply `values` by `matrix` along `axis`, without moving any memory."""
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    if prod(after) == 1:  # one product, in place of one for each row
        return (values.flatten(axis) @ matrix.T).view(*before, len(matrix), *after)
    stack = values.reshape(-1, values.shape[axis], prod(after))
    return torch.bmm(matrix.expand(stack.shape[0], -1, -1), stack).view(
        *before, len(matrix), *after
    )


@table
def _matrices(
    kind: str,
    modes: int,
    nodes: str,
    padding: float,
    count: int,
    dtype: torch.dtype,
    device: torch.device,
) -> tuple[Tensor, Tensor]:
    basis = Basis(kind, modes, nodes, padding)  # plain arguments, for torch.compile
    functions, norms = basis.functions(count)
    analysis = np.ascontiguousarray((functions * quadrature(count, basis.nodes)[:, None] / norms).T)
    return torch.from_numpy(analysis).to(device, dtype), torch.from_numpy(functions).to(
        device, dtype
    )


def _whole(values: Tensor) -> Tensor:
    """Return the values in at least single precision, since the FFT takes no half precision."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _multiplicity(modes: int, like: Tensor, axis: int, repeats: int = 1) -> Tensor:
    """Return 1 for the constant mode and 2 for the others, which stand for both k and −k."""
    counts = like.new_full((repeats, modes), 2.0)
    counts[:, 0] = 1
    return counts.view(-1, *[1] * (like.ndim - axis - 1))
