"""Carries the fields of runs with meshes of their own onto one reference mesh, for `morph`."""

from itertools import combinations

import numpy as np
import torch
from scipy.spatial import KDTree

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch, Part
from oplearn.data.cells import simplices
from oplearn.data.dataset import evenly
from oplearn.data.field import NORMALS, POSITIONS, WEIGHTS, on_part
from oplearn.data.skins import OTHER_SHAPE, Surface, boundary_of, departure, skin_of, topology
from oplearn.operators.registration import SAMPLES, Registration, Warp
from oplearn.operators.scattered import interpolate

MOST_ADDED = 2**13  # nodes between those of the reference, which keep the detail of other meshes
_STEP = 1e-4  # of the mesh's size, for the slopes of a morph


class Reference:
    """The mesh of one run, with further nodes on some of its edges.

    A mesh with cells is morphed by its surface, and a cloud by its parts and the box around it.
    """

    def __init__(self, run: Batch, name: str) -> None:
        self._name, self._geometry = name, run.geometry
        self.nodes, self.cells = run.geometry[""].mesh(0)
        self._register = Registration(_boundaries(run, by_area=False))
        if self.cells:
            self._faces = skin_of(self.nodes, self.cells)
            self._topology = topology(self.nodes, self._faces)
            parts = simplices(self.cells, curved=True)
            edges = parts[:, list(combinations(range(parts.shape[1]), 2))].reshape(-1, 2)
            edges = np.random.default_rng(0).permutation(np.unique(np.sort(edges), axis=0))
            added = self.nodes[edges[: min(2 * len(self.nodes), MOST_ADDED)]].mean(1)
            self.nodes = np.vstack([self.nodes, added])

    def carried(self, run: Batch, name: str) -> dict[str, Numbers]:
        """Return the geometry and the fields of one run, on the nodes of the reference."""
        points, cells = run.geometry[""].mesh(0)
        if self.cells and topology(points, skin_of(points, cells)) != self._topology:
            raise OplearnError(
                f"'morph' needs shapes of one topology, and {name} has other holes or pieces than "
                f"{self._name}. Fit each kind of shape alone, or use 'transformer'."
            )
        warp, arrays_by_name = self._register(_boundaries(run, by_area=True)), dict[str, Numbers]()
        for part, theirs in run.geometry.items():
            moved = self._moved(part, warp)
            self._check(part, moved, theirs, name)
            arrays_by_name |= {on_part(part, key): values for key, values in moved.items()}
            fields = {k: one for k, one in run.fields.items() if one.space == theirs.nodes.space}
            names = [k for k, one in fields.items() if not one.is_geometry]
            if names:
                arrays = (
                    theirs.positions[0],
                    np.hstack([run[k][0] for k in names]),
                    moved[POSITIONS],
                )
                values = interpolate(*map(torch.tensor, arrays)).numpy()
                ends = np.cumsum([run.fields[k].components for k in names])[:-1]
                arrays_by_name |= dict(zip(names, np.hsplit(values, ends), strict=True))
        return arrays_by_name

    def _moved(self, part: str, warp: Warp) -> dict[str, Numbers]:
        """Return where a part goes. Without cells, its weights and normals follow the slopes."""
        ours = self._geometry[part]
        points = ours.positions[0] if part else self.nodes
        moved = {POSITIONS: warp(torch.tensor(points)).numpy(), WEIGHTS: np.ones((len(points), 1))}
        moved |= {} if ours.normals is None else {NORMALS: ours.normals[0]}
        if ours.mesh(0)[1] or (ours.weights == 1).all():
            return moved
        steps = _STEP * np.ptp(self.nodes, axis=0).max() * np.eye(points.shape[1])
        changes = [warp(torch.tensor(points + step)).numpy() - moved[POSITIONS] for step in steps]
        slopes = np.stack(changes, 1) / steps.max()
        moved[WEIGHTS] = ours.weights[0] * np.abs(np.linalg.det(slopes))[:, None]
        if ours.normals is not None:  # Nanson's formula
            vectors = np.linalg.solve(slopes, ours.normals[0][..., None])[..., 0]
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
            moved |= {WEIGHTS: moved[WEIGHTS] * lengths, NORMALS: vectors / lengths}
        return moved

    def _check(self, part: str, moved: dict[str, Numbers], theirs: Part, name: str) -> None:
        """Refuse a morph that has not reached the boundary which it went by."""
        if self.cells and not part:
            ours = Surface.of(moved[POSITIONS], self._faces)
        elif NORMALS in moved and not self.cells:
            ours = Surface(moved[POSITIONS], moved[NORMALS])
        else:
            return
        wanted = boundary_of(theirs, 0)
        if wanted and not (gap := departure(wanted, ours)) < OTHER_SHAPE:
            raise OplearnError(
                f"The morph of {self._name} onto {name} failed: their surfaces stay {gap:.1%} of "
                "their size apart. Leave that run out, or use 'transformer'."
            )


def _boundaries(run: Batch, *, by_area: bool) -> list[Surface]:
    """Return the surfaces by which a run is morphed, as tensors."""
    points, cells = run.geometry[""].mesh(0)
    parts = [part for name, part in run.geometry.items() if bool(name) != bool(cells)]
    count = SAMPLES[points.shape[1]]
    surfaces = [one for part in parts if (one := boundary_of(part, 0, count, by_area=by_area))]
    if not cells:
        surfaces.append(_far_field(points, np.vstack([one.positions for one in surfaces]), count))
    return [Surface(torch.tensor(one.positions), torch.tensor(one.normals)) for one in surfaces]


def _far_field(points: Numbers, others: Numbers, count: int) -> Surface:
    """Return the outermost points of a cloud, moved onto the box around it and the others."""
    spacings, positions, normals = KDTree(points).query(points, [2])[0][:, 0], [], []
    for normal in np.vstack([np.eye(points.shape[1]), -np.eye(points.shape[1])]):
        heights = points @ normal
        outer = np.flatnonzero(heights > heights.max() - spacings)
        outer = outer[evenly(len(outer), count // (2 * len(normal)))]
        top = max(heights.max(), (others @ normal).max())
        positions.append(points[outer] + np.outer(top - heights[outer], normal))
        normals.append(np.tile(normal, (len(outer), 1)))
    return Surface(np.vstack(positions), np.vstack(normals))
