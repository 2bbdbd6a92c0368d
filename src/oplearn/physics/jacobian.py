"""The sparse Jacobian of a residual, from few evaluations, and its inverse.

Nodes that share no row can be changed together (Curtis, Powell and Reid 1974). Which those are is
found along each axis by itself, so that nothing has to be known of the residual's layout.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, product
from math import prod

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from oplearn.data.axis import Numbers
from oplearn.data.geometry import Flags
from oplearn.physics.system import Samples, System

Inverse = Callable[[Numbers], Numbers]

MOST_UNKNOWNS = {1: 2**13, 2: 2**18, 3: 2**15}  # by the number of axes
_MOST_PROBES = 600
_AT_ONCE = 2**18  # values
_RIDGE = 1e-9


@dataclass(frozen=True)
class _Colouring:
    """The colours of the positions along one axis of one output.

    Attributes:
        reaches: (rows, positions): whether a row depends on any node at that position.
        colours: The colour of each position. No row depends on two of one colour.
        owners: (colours, rows): the position of that colour which the row depends on, or −1.
    """

    reaches: sparse.csc_array
    colours: NDArray[np.intp]
    owners: NDArray[np.intp]


class Jacobian:
    """A residual's sparse Jacobian. It keeps the pattern from one sample to the next."""

    def __init__(self, system: System) -> None:
        self._system, self._random = system, np.random.default_rng(0)
        self._pattern: dict[str, list[_Colouring]] = {}
        axes = min(3, max(1, len(system.field.axes)))
        self.affordable = len(system.free) <= MOST_UNKNOWNS[axes]

    def inverse(self, sample: Samples, free: Flags, rows: Flags) -> Inverse | None:
        """Return the map from one sample's `rows` to its `free` unknowns, or None if too costly."""
        probe = self._random.uniform(1, 2, len(free)) * free
        expected = self._system.response(sample, probe[None])[0]
        slack = 1e4 * np.finfo(str(self._system.dtype).removeprefix("torch.")).eps
        matrix = self._assemble(sample, free) if self._pattern and self.affordable else None
        if matrix is None or (abs(matrix @ probe - expected) > slack * (abs(matrix) @ probe)).any():
            self._learn(sample, free)
            matrix = self._assemble(sample, free) if self.affordable else None
        return None if matrix is None else _inverse(matrix[rows][:, free])

    def _responses(self, sample: Samples, changes: Iterable[Numbers]) -> Iterator[Numbers]:
        changes = iter(changes)
        while some := list(islice(changes, max(1, _AT_ONCE // sample.x.size))):
            yield from self._system.response(sample[[0] * len(some)], np.stack(some))

    def _change(self, name: str, values: ArrayLike, free: Flags) -> Numbers:
        """Return a vector of unknowns in which only this output is not zero."""
        parts = {k: np.zeros((1, *shape)) for k, shape in self._system.shapes.items()}
        parts[name] += np.asarray(values)
        return self._system.join(parts)[0] * free

    def _learn(self, sample: Samples, free: Flags) -> None:
        for name, shape in self._system.shapes.items() if self.affordable else ():
            colourings, sizes = [], self._random.uniform(1, 2, shape)
            for dim, positions in enumerate(np.indices(shape, sparse=True)):
                slabs = (self._change(name, sizes * (positions == k), free) for k in positions.flat)
                hits = [
                    sparse.csc_array(one[:, None] != 0) for one in self._responses(sample, slabs)
                ]
                reaches = sparse.hstack(hits, format="csc")
                reaches += self._pattern[name][dim].reaches if name in self._pattern else reaches
                colourings.append(_coloured(reaches))
            self._pattern[name] = colourings
        counts = [prod(len(one.owners) for one in axes) for axes in self._pattern.values()]
        self.affordable &= sum(counts) <= _MOST_PROBES

    def _assemble(self, sample: Samples, free: Flags) -> sparse.csr_array:
        blocks = []
        for name, shape in self._system.shapes.items():
            axes, entries = self._pattern[name], []
            colours = np.ix_(*(axis.colours for axis in axes))
            choices = list(product(*(range(len(axis.owners)) for axis in axes)))
            changes = (
                self._change(
                    name,
                    prod(axis_colours == k for axis_colours, k in zip(colours, c, strict=True)),
                    free,
                )
                for c in choices
            )
            for choice, values in zip(choices, self._responses(sample, changes), strict=True):
                owners = np.array([axis.owners[k] for axis, k in zip(axes, choice, strict=True)])
                rows = np.flatnonzero((values != 0) & (owners >= 0).all(0))
                entries.append((values[rows], rows, np.ravel_multi_index(owners[:, rows], shape)))
            data, rows, columns = map(np.concatenate, zip(*entries, strict=True))
            blocks.append(sparse.csr_array((data, (rows, columns)), (len(values), prod(shape))))
        return sparse.hstack(blocks, format="csr")


def _coloured(reaches: sparse.csc_array) -> _Colouring:
    """Give each position the first colour that none of its rows has met yet."""
    colours, owners = np.zeros(reaches.shape[1], np.intp), list[NDArray[np.intp]]()
    for position, rows in enumerate(np.split(reaches.indices, reaches.indptr[1:-1])):
        unmet = (k for k, taken in enumerate(owners) if (taken[rows] < 0).all())
        colours[position] = colour = next(unmet, len(owners))
        if colour == len(owners):
            owners.append(np.full(reaches.shape[0], -1))
        owners[colour][rows] = position
    return _Colouring(reaches, colours, np.array(owners))


def _inverse(matrix: sparse.csr_array) -> Inverse | None:
    """Return a function that solves with the matrix by sparse LU, or None for an empty matrix.

    If the solution is not unique or not exact, the function gives that of least squares.
    """
    if not matrix.nnz:
        return None
    by_row = _reciprocals(abs(matrix).max(1))
    matrix = sparse.diags_array(by_row) @ matrix
    by_column = _reciprocals(abs(matrix).max(0))
    matrix = (matrix @ sparse.diags_array(by_column))[by_row > 0]
    kept, (height, width) = by_row > 0, matrix.shape
    solve = _unique_solution(matrix.tocsc()) if height == width else None
    if solve:
        return lambda rows: by_column * solve((by_row * rows)[kept])
    ridges = [_RIDGE * sparse.eye_array(count) for count in matrix.shape]
    both = splu(sparse.block_array([[ridges[0], matrix], [matrix.T, -ridges[1]]], format="csc"))
    return lambda rows: by_column * both.solve(np.pad((by_row * rows)[kept], (0, width)))[height:]


def _unique_solution(matrix: sparse.csc_array) -> Inverse | None:
    try:
        solve = splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.1).solve
    except RuntimeError:  # it is exactly singular
        return None
    probe = np.random.default_rng(0).standard_normal(matrix.shape[0])
    return solve if np.abs(solve(matrix @ probe) - probe).max() < 1e-4 else None


def _reciprocals(sizes: sparse.coo_array) -> Numbers:
    dense = sizes.toarray().ravel()
    return np.divide(1, dense, out=np.zeros_like(dense), where=dense > 0)
