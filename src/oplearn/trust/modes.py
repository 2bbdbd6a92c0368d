"""A field's low modes, which are the same on every grid that holds them."""

from functools import reduce

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oplearn.data.field import Field
from oplearn.nn.basis import Basis, capacity
from oplearn.nn.tables import table
from oplearn.operators.interpolation import regrid

# The most functions along an axis, by the number of axes.
FEW = {1: 64, 2: 16, 3: 6}
MANY = {1: 64, 2: 32, 3: 12}


class Modes:
    """Orthonormal cosines, or waves on a periodic axis, up to half of what the field's grid holds.

    A scalar is its own mode, and so is each point of a mesh.
    """

    def __init__(self, field: Field, most: dict[int, int] = FEW) -> None:
        self._field, bases = field, []
        for axis, count in zip(field.axes, field.shape, strict=False):
            kind = "fourier" if axis.periodic else "cosine"
            half = (capacity(kind, count, axis.nodes) + 1) // 2
            modes = min(half, most[len(field.axes)] // (1 + axis.periodic))
            bases.append(Basis(kind, max(1, modes), axis.nodes))
        self._bases = tuple(bases)
        self._norms = _norms(self._bases)

    def analyse(self, values: Tensor) -> Tensor:
        """Turn (batch, *grid, components) into (batch, *functions, components)."""
        if not all(map(Basis.holds, self._bases, values.shape[1:-1])):
            values = regrid(values, self._field.axes, self._field.shape)
        for axis, basis in enumerate(self._bases, start=1):
            values = basis.analyse(values, axis)
        return values * self._norms

    def synthesise(self, coefficients: Tensor, shape: tuple[int, ...]) -> Tensor:
        """Turn coefficients, flat or as `analyse` gives them, into values on `shape`."""
        functions = self._norms.shape[:-1] if self._bases else shape
        values = coefficients.reshape(len(coefficients), *functions, -1) / self._norms
        for axis, (basis, count) in enumerate(zip(self._bases, shape, strict=False), start=1):
            values = basis.synthesise(values, axis, count)
        return values

    def matrices(self, grid: tuple[int, ...]) -> list[Tensor]:
        """Return a matrix (nodes, functions) for each axis, which analyses values on `grid`."""
        by_axis, field = [], self._field
        for basis, axis, trained, count in zip(
            self._bases, field.axes, field.shape, grid, strict=True
        ):
            norms = _norms((basis,))
            matrix = basis.matrices(count if basis.holds(count) else trained, norms)[0] * norms
            if not basis.holds(count):
                matrix = (
                    matrix
                    @ torch.tensor(axis.interpolation(count, axis.positions(trained))).float()
                )
            by_axis.append(matrix.T.contiguous())
        return by_axis

    def places_of(self, fewer: "Modes") -> NDArray[np.int64]:
        """Return where the functions of `fewer` stand among these, with the axes flattened."""
        lines = [
            np.add.outer(ours.modes * np.arange(ours.parts), np.arange(theirs.modes)).ravel()
            for ours, theirs in zip(self._bases, fewer._bases, strict=True)
        ]
        return np.ravel_multi_index(np.ix_(*lines), self._norms.shape[:-1]).ravel()

    def waves(self) -> Tensor:
        """Return how many waves across the domain each function makes."""
        lines = [torch.arange(b.modes).repeat(b.parts) * b.parts / 2 for b in self._bases]
        return torch.stack(torch.meshgrid(*lines, indexing="ij")).norm(dim=0)


@table
def _norms(bases: tuple[Basis, ...]) -> Tensor:
    norms = [np.sqrt(basis.functions(2)[1]) for basis in bases]
    return torch.tensor(reduce(np.multiply.outer, [*norms, np.ones(1)])).float()
