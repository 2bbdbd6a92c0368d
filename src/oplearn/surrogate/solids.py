"""Stands in for the solver's mesh where a model is given only a surface, or loose points."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import qmc

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.cells import to_points
from oplearn.data.dataset import Dataset
from oplearn.data.field import POSITIONS, WEIGHTS
from oplearn.data.skins import SAME_SHAPE, Surface, boundary_of, enclosed, is_closed, skin_of
from oplearn.data.surfaces import is_boundary
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.own_mesh import makes_mesh, own_geometry

_INSIDE, _ON_SURFACE = 2**13, 2**12  # points that fill a surface, and that lie on it
_MOST_DRAWN = 2**18
_TRACE = 1e-9  # of a point's weight, so that those on the surface count for a peak alone


def one_by_one(engine: Engine, data: Dataset) -> bool:
    """Tell whether some of these samples may lack a solid, so that each needs its own batch."""
    return makes_mesh(engine) or engine.has_surfaces(data)


def lacks_solid(engine: Engine, batch: Batch) -> bool:
    """Tell whether a batch's one sample has no mesh like the solver's, but can be given one."""
    if "" not in batch.geometry or not engine.operator.takes_any_mesh:
        return False
    schema, (points, cells) = engine.schema, batch.geometry[""].mesh(0)
    if makes_mesh(engine):
        is_loose = not cells and engine.had_weights and bool((batch[WEIGHTS] == 1).all())
        return is_loose or engine.is_surface(cells)
    on_mesh = schema.given.keys() - {*schema.off_mesh, POSITIONS, WEIGHTS}
    return engine.is_surface(cells) and is_boundary(cells, points.shape[1]) and not on_mesh


class Solid:
    """One sample's given points, then further positions, and then points that stand for the solid.

    Args:
        at: The positions at which outputs are wanted, by name. The others get the given points.

    Attributes:
        batch: The sample on all those points.
    """

    def __init__(self, engine: Engine, given: Batch, at: Mapping[str, Numbers], place: str) -> None:
        points, cells = given.geometry[""].mesh(0)
        if makes_mesh(engine):
            geometry = own_geometry(engine, given)
            nodes, own_cells = geometry[""].mesh(0)
            weights = to_points(own_cells, nodes) if own_cells else geometry[""].weights[0, :, 0]
            parts = [part for name, part in geometry.items() if bool(name) != bool(own_cells)]
            self._boundaries = [one for part in parts if (one := boundary_of(part, 0))]
            self._cloud = None if own_cells else KDTree(nodes)
        else:
            faces = skin_of(points, cells)
            if not is_closed(points, faces):
                raise OplearnError(
                    f"The surface of {place} is open: some faces have no neighbour. A model of "
                    "solids needs a closed surface, or the solver's mesh."
                )
            self._boundaries, self._cloud = [Surface.of(points, faces)], None
            nodes, weights = _filling(self._boundaries[0], enclosed(points, faces))

        asked, self._size = np.vstack([points, *at.values()]), np.ptp(nodes, axis=0).max()
        ends = np.cumsum([len(points), *map(len, at.values())])
        self._rows = dict(zip(at, map(slice, ends, ends[1:]), strict=False))
        self._given, self._outside = slice(len(points)), self._lie_outside(asked)
        self._outside[self._given] &= not cells
        arrays = {
            POSITIONS: np.vstack([asked, nodes])[None],
            WEIGHTS: np.append(np.zeros(len(asked)), weights)[None, :, None],
        }
        shapes = {name: shape for name, shape in given.shapes.items() if name not in arrays}
        self.batch = replace(given, arrays={**given, **arrays}, shapes=shapes)

    def read(self, name: str, values: Numbers) -> Numbers:
        """Return an output on the mesh where it was asked for, with NaN outside the solid."""
        rows = self._rows.get(name, self._given)
        values = values[:, rows].copy()
        values[:, self._outside[rows]] = np.nan
        return values

    def _lie_outside(self, positions: Numbers) -> np.ndarray:
        """Flag the positions beyond a boundary. In a cloud, that is only the nearest thing."""
        flags = np.zeros(len(positions), bool)
        for boundary in self._boundaries:
            beyond = boundary.heights(positions) > SAME_SHAPE * self._size
            if self._cloud:
                beyond &= boundary.tree.query(positions)[0] < self._cloud.query(positions)[0]
            flags |= beyond
        return flags


def _filling(surface: Surface, volume: float) -> tuple[Numbers, Numbers]:
    """Return points that fill a closed surface and cover it, with their weights."""
    low, sizes = surface.positions.min(0), np.ptp(surface.positions, axis=0)
    count = min(_MOST_DRAWN, int(_INSIDE * sizes.prod() / max(volume, 1e-300)))
    drawn = low + sizes * qmc.Halton(len(low), seed=0).random(count)
    inside = drawn[surface.heights(drawn) < 0]
    if not (volume > 0 and len(inside)):
        raise OplearnError("The surface encloses no volume. A model of solids needs one.")
    on_surface = surface.positions[:: max(1, len(surface.positions) // _ON_SURFACE)]
    weights = np.append(np.ones(len(inside)), np.full(len(on_surface), _TRACE))
    return np.vstack([inside, on_surface]), weights * volume / len(inside)
