"""What the meshes of a model's runs were like: their kind, their numbering and their shapes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from oplearn.base.errors import listing
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.cells import Cells, dimension_of, of_part
from oplearn.data.compare import same_cells, same_places
from oplearn.data.dataset import Dataset, blocks, cells_of, evenly
from oplearn.data.field import POSITIONS, WEIGHTS, on_part
from oplearn.data.schema import Schema
from oplearn.trust.margins import likely_ends
from oplearn.trust.region import PLACE, Finding, Verdict

MeshSummary = dict[str, Tensor]

_KINDS = {1: "lines", 2: "surface cells", 3: "solid cells"}
_NODES = 1024  # by whose edges to their neighbours the order of all nodes is recognised
_SIGNIFICANT = 6  # standard errors of a scalar's effect on the mesh
_SPARE = 8  # runs beyond the number of scalars, to tell such an effect
_CHANCE = 2e-4  # that a new mesh passes one limit
# What another mesh of the same shape may change, as shares of its size: its box, and its moments.
_NOISE = (0.03, 0.007)


def summarise_meshes(data: Dataset, schema: Schema) -> MeshSummary:
    """Keep the dimension of the cells and, of meshes that move, some edges with their changes."""
    if not schema.on_points:
        return {}
    dimensions = {dimension_of(cells_of(data, row)) for row in range(len(data))}
    summary = {"dimensions": torch.tensor(sorted(dimensions))}
    if schema.mesh_varies and schema.common_nodes:
        first = _in_unit_box(next(blocks(data, 1))[POSITIONS])[0]
        nodes = evenly(len(first), _NODES)
        distances, neighbours = KDTree(first).query(first[nodes], min(5, len(first)))
        pairs = np.stack(np.broadcast_arrays(nodes[:, None], neighbours))[:, distances > 0]
        summary["pairs"] = torch.from_numpy(pairs.copy())
        summary["edges"] = torch.from_numpy(first[pairs[1]] - first[pairs[0]])
        changes = [_edge_changes(batch[POSITIONS], summary).max() for batch in blocks(data)]
        summary["change"] = torch.tensor(max(0.5, 1.5 * max(changes)))
    return summary


def other_meshes(
    batch: Batch, schema: Schema, summary: MeshSummary, *, by_number: bool
) -> Iterator[Finding]:
    """Yield why a model cannot take these meshes. It may have learned `by_number` of the nodes."""
    known = summary["dimensions"].tolist() if "dimensions" in summary else [0]
    for index in range(batch.count):
        (points, cells), text = batch.geometry[""].mesh(index), ""
        if cells and any(known) and dimension_of(cells) not in known:
            kinds = " or ".join(_KINDS[one] for one in known if one)
            text = (
                f"The model was trained on meshes of {kinds}, and there are "
                f"{_KINDS[dimension_of(cells)]} in {PLACE}. Give a mesh of the kind that it knows."
            )
        elif by_number and not (
            _is_known_mesh(points, cells, schema) and _has_known_parts(batch, index, schema)
        ):
            what = "mesh" if schema.geometry.mesh else "numbering of the nodes and cells"
            text = (
                f"The model knows only the {what} of its training runs, and {PLACE} has another. "
                "For meshes that differ, train a 'transformer' on several."
            )
        elif by_number and not (cells and schema.geometry.cells) and _is_reordered(points, summary):
            text = (
                f"The model knows the nodes by their numbers, and those of {PLACE} seem to be in "
                "another order than in training. List them in that order, with their cells."
            )
        if text:
            yield Finding((POSITIONS,), text, [index], Verdict.IMPOSSIBLE)


def _is_known_mesh(points: Numbers, cells: Cells, schema: Schema) -> bool:
    geometry, same = schema.geometry, points.shape[:-1] == schema.inputs[POSITIONS].shape
    known_cells = of_part(geometry.cells or {})
    renumbered = cells and known_cells and not same_cells(cells, known_cells)
    if renumbered or (schema.on_points and not same):
        return False
    if not geometry.mesh:
        return True
    known = geometry.mesh[POSITIONS][0]
    # A finer curvilinear grid has to span the same region.
    return same_places(points, known) if same else same_places(_box(points), _box(known), 0.05)


def _has_known_parts(batch: Batch, index: int, schema: Schema) -> bool:
    for part in schema.parts:
        name, geometry = on_part(part, POSITIONS), schema.geometry
        (points, ours), theirs = (
            batch.geometry[part].mesh(index),
            of_part(geometry.cells or {}, part),
        )
        if points.shape[:-1] != schema.inputs[name].shape or (
            ours and theirs and not same_cells(ours, theirs)
        ):
            return False
        if geometry.mesh and not same_places(points, geometry.mesh[name][0]):
            return False
    return True


def _is_reordered(points: Numbers, summary: MeshSummary) -> bool:
    return "pairs" in summary and _edge_changes(points[None], summary)[0] > float(summary["change"])


def _box(points: Numbers) -> Numbers:
    """Return the two corners of the box around these positions."""
    points = points.reshape(-1, points.shape[-1])
    return np.array([points.min(0), points.max(0)])


def _in_unit_box(points: Numbers) -> Numbers:
    sizes = np.ptp(points, axis=1, keepdims=True)
    return (points - points.min(1, keepdims=True)) / np.maximum(sizes, 1e-6 * sizes.max())


def _edge_changes(points: Numbers, summary: MeshSummary) -> Numbers:
    """Return for each mesh how far nearly all of the edges differ, as a share of their length."""
    (first, second), edges = summary["pairs"].numpy(), summary["edges"].numpy()
    points = _in_unit_box(points)
    changes = np.linalg.norm(points[:, second] - points[:, first] - edges, axis=-1)
    return np.quantile(changes / np.linalg.norm(edges, axis=-1), 0.98, 1)


@dataclass(frozen=True, eq=False)
class Shapes:
    """Where the runs' meshes lay, and how they followed the scalars. It works on their sketches.

    Attributes:
        shaping: The scalar inputs that changed the mesh. None if the runs were too few to tell.
        slopes: The slopes of the linear regression of the mesh's sketch on the `scalars`.
        places: The limits of the centre of a mesh's box.
        departures: The greatest usual errors of the regression.
    """

    dimensions: int
    scalars: list[str]
    places: Numbers
    shaping: list[str] | None = None
    slopes: Numbers | None = None
    departures: Numbers | None = None

    @classmethod
    def of(cls, sketches: Mapping[str, Tensor], scalars: list[str], dimensions: int) -> "Shapes":
        meshes = sketches[POSITIONS].numpy()
        size = np.median((meshes[:, dimensions : 2 * dimensions] - meshes[:, :dimensions]).max(1))
        noise = size * np.where(np.arange(meshes.shape[1]) < 2 * dimensions, *_NOISE)
        places = _limits(_centres(meshes, dimensions), noise[0])
        X = _with_ones(sketches, scalars)
        sizes = np.linalg.norm(X, axis=0).clip(1e-300)
        inverse = np.linalg.pinv(X / sizes, 1e-10) / sizes[:, None]
        leverage = (X * inverse.T).sum(1, keepdims=True)
        if (spare := len(np.unique(X, axis=0)) - leverage.sum()) < _SPARE - 0.5:
            return cls(dimensions, scalars, places, None if scalars else [])
        slopes = inverse @ meshes
        errors = meshes - X @ slopes
        deviations = np.sqrt(np.square(errors).sum(0) / spare) + 1e-9 * size
        doubts = np.outer(np.linalg.norm(inverse, axis=1), deviations)
        effects = (np.abs(slopes) > _SIGNIFICANT * doubts).any(1) & (np.ptp(X, axis=0) > 0)
        owners = ["", *(name for name in scalars for _ in range(sketches[name].shape[1]))]
        shaping = list(dict.fromkeys(np.array(owners)[effects].tolist()))
        unseen = np.abs(errors / (1 - leverage).clip(0.01)).max(0)  # leave-one-out
        return cls(dimensions, scalars, places, shaping, slopes, np.maximum(3 * unseen, noise))

    def findings(self, sketches: Mapping[str, Tensor]) -> Iterator[Finding]:
        """Yield the meshes that lie elsewhere, and those that their scalars do not describe."""
        meshes = sketches[POSITIONS].numpy()
        centres = _centres(meshes, self.dimensions)
        shifted = ((centres < self.places[0]) | (centres > self.places[1])).any(1)
        if shifted.any():
            text = f"The mesh lies elsewhere than those of training in {PLACE}."
            yield Finding((POSITIONS,), text, np.flatnonzero(shifted).tolist())
        if self.shaping and self.slopes is not None and self.departures is not None:
            errors = np.abs(meshes - _with_ones(sketches, self.scalars) @ self.slopes)
            errors[~meshes[:, 2 * self.dimensions :].any(1), 2 * self.dimensions :] = (
                0  # no weights
            )
            if (others := (errors > self.departures).any(1) & ~shifted).any():
                names = listing(map(repr, self.shaping))
                text = f"The mesh followed {names} in training, and has another shape in {PLACE}."
                yield Finding((POSITIONS, WEIGHTS), text, np.flatnonzero(others).tolist())


def _centres(meshes: Numbers, dimensions: int) -> Numbers:
    return (meshes[:, :dimensions] + meshes[:, dimensions : 2 * dimensions]) / 2


def _limits(table: Numbers, least: float) -> Numbers:
    low, high = likely_ends(list(table.T), _CHANCE)
    return np.array([np.minimum(low, table.min(0) - least), np.maximum(high, table.max(0) + least)])


def _with_ones(sketches: Mapping[str, Tensor], scalars: list[str]) -> Numbers:
    ones = np.ones((len(sketches[POSITIONS]), 1))
    return np.hstack([ones, *(sketches[name].numpy() for name in scalars)])
