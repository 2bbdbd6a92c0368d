"""`at=`: the values of an output at physical positions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.base.errors import OplearnError, listing, unknown
from oplearn.data.axis import Axis, Numbers
from oplearn.data.batch import Batch
from oplearn.data.cells import simplices
from oplearn.data.field import Field
from oplearn.data.geometry import covers
from oplearn.data.locating import barycentric, lattice_simplices, triangulation
from oplearn.data.schema import Schema
from oplearn.data.values import as_values
from oplearn.operators.interpolation import at_points, at_points_beside_mask


class Probe:
    """Reads one output at fixed positions. It gives NaN within a mask, and in a mesh's holes.

    Attributes:
        places: (points, axes) on the unit box of a straight grid; else the physical positions.
    """

    def __init__(self, name: str, at: Any, field: Field, schema: Schema) -> None:
        mesh = schema.inputs.get(field.positions)
        self.on_mesh = bool(mesh and mesh.is_geometry and covers(mesh, schema.outputs[name]))
        self._name, self._field, self._masked = name, field, name in schema.geometry.masks
        names = "xyz"[: mesh.components] if mesh and self.on_mesh else field.space.labels
        places = np.asarray(as_values("at", at), np.float64)
        places = places[:, None] if places.ndim == 1 and len(names) == 1 else places
        if places.shape[1:] != (len(names),) or not places.size:
            raise OplearnError(
                f"For {name!r}, at= takes (points, {len(names)}) coordinates ({' '.join(names)}), "
                f"not shape {places.shape}. A mapping gives each output its own points."
            )
        self.places, self._last = places, (None, None)
        if not self.on_mesh:
            for column, (axis, count) in enumerate(zip(field.axes, field.shape, strict=False)):
                self._check_inside(column, *_reach(axis, count), periodic=axis.periodic)
            axes = field.axes
            self.places = (places - [a.origin for a in axes]) / [a.extent for a in axes]

    def __call__(self, values: Tensor, batch: Batch) -> Tensor:
        """Read packed `values` as (samples, points, [frames], components). One mesh may do."""
        if not self.on_mesh:
            read = at_points_beside_mask if self._masked else at_points
            return read(values, self._field.axes, self.places)
        nodes, readings = values.flatten(1, batch[self._field.positions].ndim - 2), []
        for index, some in enumerate(nodes.split(1) if batch.count > 1 else [nodes]):
            corners, weights = map(torch.from_numpy, self._located(batch, index))
            near = some[:, corners]
            shares = weights.to(near).view(*weights.shape, *[1] * (near.ndim - 3)) * ~near.isnan()
            shares = shares.nan_to_num()  # a position outside every cell has none
            active = shares.sum(2)
            mean = (near.nan_to_num() * shares).sum(2) / active.clamp(min=0.1)
            readings.append(
                mean.where(active > 0.499, torch.nan)
            )  # if the active corners are nearer
        return torch.cat(readings)

    def check_within(self, points: Numbers) -> None:
        """Refuse positions that lie clearly outside the box around these points."""
        low, high = points.min(0), points.max(0)
        for column, margin in enumerate(np.full(len(low), 0.02 * (high - low).max())):
            self._check_inside(column, low[column] - margin, high[column] + margin)

    def _located(self, batch: Batch, index: int) -> Any:
        nodes, cells = batch.geometry[self._field.part].mesh(index)
        if self._last[0] is None or not np.array_equal(nodes, self._last[0]):
            points = nodes.reshape(-1, nodes.shape[-1])
            self.check_within(points)
            if not self._field.on_points:
                parts = lattice_simplices(nodes.shape[:-1])
            else:
                parts = simplices(cells) if cells else triangulation(points)
            self._last = nodes, barycentric(points, parts, self.places)  # type: ignore[assignment]
        return self._last[1]

    def _check_inside(
        self, column: int, low: float, high: float, *, periodic: bool = False
    ) -> None:
        x = self.places[:, column]
        inside = (
            np.isfinite(x) if periodic else abs(x - (low + high) / 2) <= (0.5 + 1e-6) * (high - low)
        )
        if not inside.all():
            label = "xyz"[column] if self.on_mesh else self._field.axes[column].name
            point = listing(f"{value:.10g}" for value in self.places[inside.argmin()])
            raise OplearnError(
                f"The point ({point}) lies outside the domain of {self._name!r}, whose {label} "
                f"runs from {low:.10g} to {high:.10g}."
            )


def probes_for(at: Any, outputs: Mapping[str, Field], schema: Schema) -> dict[str, Probe]:
    """Return a probe for each output that is read at positions.

    `at` holds positions for all outputs that have a domain, or by name.
    """
    if not isinstance(at, Mapping):
        at = {name: at for name, field in outputs.items() if field.space.shape and not field.part}
    for name in at.keys() - outputs.keys():
        raise unknown("output", name, outputs, "the model")
    if not at or not all(outputs[name].space.shape for name in at):
        raise OplearnError("at= needs an output that lives on a domain, or a part's by name.")
    return {name: Probe(name, places, outputs[name], schema) for name, places in at.items()}


def _reach(axis: Axis, count: int) -> tuple[float, float]:
    """Return the ends of an axis. Uneven nodes may be the centres of cells, which reach further."""
    nodes: Numbers = axis.coordinates(count)
    before, after = np.diff(nodes)[[0, -1]] / 2 if axis.places else (0.0, 0.0)
    return min(axis.origin, nodes[0] - before), max(axis.origin + axis.extent, nodes[-1] + after)
