"""The cells of a mesh, and the quadrature weights that they give its points."""

from collections.abc import Mapping
from itertools import pairwise
from math import factorial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, listing
from oplearn.data.spilling import release, spilled

Cells = dict[str, NDArray[np.int64]]  # the points of each cell, by type: "triangle", "tetra10", ...

# Each type's number of corners, which VTK lists first, and its division into simplices.
_TYPES = {
    "line": (2, [(0, 1)]),
    "triangle": (3, [(0, 1, 2)]),
    "quad": (4, [(0, 1, 2), (0, 2, 3)]),
    "tetra": (4, [(0, 1, 2, 3)]),
    "pyramid": (5, [(0, 1, 2, 4), (0, 2, 3, 4)]),
    "wedge": (6, [(0, 1, 2, 3), (1, 2, 3, 4), (2, 3, 4, 5)]),
    "hexahedron": (8, [(0, 1, 3, 4), (1, 2, 3, 6), (1, 4, 5, 6), (3, 4, 6, 7), (1, 3, 4, 6)]),
}
# The division of quadratic cells that goes through the nodes on their edges, in VTK's order.
_CURVED = {
    "line3": [(0, 2), (2, 1)],
    "triangle6": [(0, 3, 5), (3, 1, 4), (5, 4, 2), (3, 4, 5)],
    "quad8": [(0, 4, 7), (1, 5, 4), (2, 6, 5), (3, 7, 6), (4, 5, 6), (4, 6, 7)],
    "quad9": [(*edge, 8) for edge in pairwise([0, 4, 1, 5, 2, 6, 3, 7, 0])],
    "tetra10": [
        *[(0, 4, 6, 7), (4, 1, 5, 8), (6, 5, 2, 9), (7, 8, 9, 3)],
        *[(6, 8, *edge) for edge in pairwise([4, 5, 9, 7, 4])],
    ],
}


def of_part(cells: Cells, part: str = "") -> Cells:
    """Return the cells of one part, among those of a mesh and its parts, such as "wall/quad"."""
    split = ((key.rpartition("/"), rows) for key, rows in cells.items())
    return {kind: rows for (owner, _, kind), rows in split if owner == part}


def read_cells(given: Any, coordinates: NDArray[Any], *, weighing: bool = False) -> Cells:
    """Return one mesh's cells of the highest dimension, from an array or a mapping by type.

    If they are `weighing` the points, no other cell may have a point of its own.
    """
    if not isinstance(given, Mapping):
        given = {_type_of(np.shape(given), coordinates.shape[1]): given}
    cells = {
        kind: _checked(kind, rows, len(coordinates))
        for kind, rows in given.items()
        if kind != "vertex"
    }
    # Files also list the edges or faces on the boundary, which have no volume.
    highest = dimension_of(cells)
    kept = {kind: rows for kind, rows in cells.items() if dimension_of({kind: rows}) == highest}
    if not weighing or len(kept) == len(cells):
        return kept
    is_held = np.zeros(len(coordinates), bool)
    for rows in kept.values():
        is_held[rows] = True
    for kind, rows in cells.items():
        if not is_held[rows].all():
            raise OplearnError(
                f"Some points lie only on cells of type {kind!r}, which have no size beside "
                f"{listing(kept)}, so no error would count them. Give such shells or beams as "
                "`parts` with points of their own, or give `weights`."
            )
    return kept


def corner_count(shape: str) -> int | None:
    """Return the number of corners of a shape such as "tetra", or None for a polygon."""
    return _TYPES[shape][0] if shape in _TYPES else None


def dimension_of(cells: Cells) -> int:
    """Return 1 for lines, 2 for surfaces and 3 for solids, or 0 if there are no cells."""
    return max((len(_simplices(kind, rows)[0]) - 1 for kind, rows in cells.items()), default=0)


def simplices(cells: Cells, *, curved: bool = False) -> NDArray[np.int64]:
    """Return all cells divided into lines, triangles or tetrahedra: `curved`, or by corners."""
    return np.concatenate(
        [
            rows[:, corners]
            for kind, rows in cells.items()
            for corners in _simplices(kind, rows, curved)
        ]
    )


def sizes(kind: str, rows: NDArray[np.int64], points: Any) -> Any:
    """Return each cell's length, area or volume, from an array or tensor (…, points, axes)."""
    corners = points[..., rows[:, _simplices(kind, rows, True)], :]
    return spanned(corners[..., 1:, :] - corners[..., :1, :]).sum(-1) / factorial(
        corners.shape[-2] - 1
    )


def spanned(edges: Any) -> Any:
    """Return the sizes of the boxes that (…, edges, dimensions) span. A flat one has no slope."""
    if isinstance(edges, np.ndarray):
        return np.sqrt(np.linalg.det(edges @ edges.mT).clip(0))
    return (edges @ edges.mT).det().clip(1e-300).sqrt()


def to_points(cells: Cells, points: Any, values: Mapping[str, NDArray[Any]] | None = None) -> Any:
    """Return each cell's size, perhaps times its value, shared equally among its points."""
    points, total = points if hasattr(points, "new_zeros") else np.asarray(points, np.float64), 0
    for kind, rows in cells.items():
        amounts = sizes(kind, rows, points)[..., None]
        amounts = amounts if values is None else amounts * values[kind].reshape(len(rows), -1)
        shares = shared_out(amounts, rows, points.shape[-2])
        total = total + (shares[..., 0] if values is None or values[kind].ndim == 1 else shares)
    return total


def shared_out(amounts: Any, rows: NDArray[np.int64], count: int) -> Any:
    """Share out amounts (…, cells, components) equally among each cell's points, of `count`."""
    shape, shares = (*amounts.shape[:-2], count, amounts.shape[-1]), amounts / rows.shape[1]
    if isinstance(amounts, np.ndarray):
        total = np.zeros(shape)
        np.add.at(np.moveaxis(total, -2, 0), rows, np.moveaxis(shares, -2, 0)[:, None])
        return total
    index, repeated = (
        amounts.new_tensor(rows.ravel()).long(),
        shares.repeat_interleave(rows.shape[1], -2),
    )
    return amounts.new_zeros(shape).index_add(-2, index, repeated)


def _simplices(kind: str, rows: NDArray[Any], curved: bool = False) -> list[tuple[int, ...]]:
    if (base := kind.rstrip("0123456789")) == "polygon":
        return [(0, k, k + 1) for k in range(1, rows.shape[1] - 1)]
    return (curved and _CURVED.get(f"{base}{rows.shape[1]}")) or _TYPES[base][1]  # type: ignore[return-value]


def _type_of(shape: tuple[int, ...], dimensions: int) -> str:
    known = {2: "line", 3: "triangle"} | ({4: "quad"} if dimensions == 2 else {})
    if len(shape) != 2 or shape[1] not in known:
        raise OplearnError(
            f"Cells of shape {shape} do not show their type. Name it, as in "
            f"cells={{'tetra': array}}, or in a file as cells/tetra. The types are: "
            f"{listing(_TYPES)}, polygon."
        )
    return known[shape[1]]


def _checked(kind: str, given: Any, points: int) -> NDArray[np.int64]:
    base, rows = str(kind).rstrip("0123456789"), np.asarray(given)
    if base not in (*_TYPES, "polygon"):
        raise OplearnError(f"The cell type {kind!r} is not one of: {listing(_TYPES)}, polygon.")
    corners = _TYPES.get(base, _TYPES["triangle"])[0]
    if rows.ndim != 2 or not len(rows) or rows.shape[1] < corners or rows.dtype.kind not in "iuf":
        raise OplearnError(f"Cells of type {kind!r} are (cells, {corners}), not {rows.shape}.")
    is_whole = rows.dtype.kind != "f" or np.array_equal(rows, rows.round())
    if not (rows.min() >= 0 and rows.max() < points and is_whole):
        raise OplearnError(
            f"Cells number their points from 0 to {points - 1}, but these run from {rows.min():g} "
            f"to {rows.max():g}. If they count from 1, as in MATLAB, subtract 1."
        )
    release()
    return spilled(rows.astype(np.int64, copy=False))
