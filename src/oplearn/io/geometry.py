"""Change some properties of the domains that files state, and keep the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from oplearn.base.errors import OplearnError
from oplearn.data.dataset import Dataset
from oplearn.data.grid import AXIS_NAMES, Axis, Grid, cells, grid_of, positions


def changed_domains(data: Dataset, changes: Mapping[str, Sequence[Any]]) -> dict[str, Grid]:
    """`changes` lists, for some arguments of `Grid`, one value for all axes or one for each."""
    if any(field.scattered for field in data.fields.values()):
        raise OplearnError(f"--{next(iter(changes))} needs a grid, and these fields lie on points.")
    present = {axis.name for field in data.fields.values() for axis in field.frame.axes}
    by_axis: dict[str, dict[str, Any]] = {name: {} for name in AXIS_NAMES if name in present}
    for key, values in changes.items():
        if len(values) not in (1, len(by_axis)):
            raise OplearnError(
                f"--{key} has {len(values)} values, but the fields have {len(by_axis)} axes "
                f"({' '.join(by_axis)})."
            )
        for index, change in enumerate(by_axis.values()):
            change[key] = values[index % len(values)]
    frames = {name: field.frame for name, field in data.fields.items()}
    return {
        name: grid_of(_changed(a, n, by_axis[a.name]) for a, n in zip(f.axes, f.shape, strict=True))
        for name, f in frames.items()
    }


def _changed(axis: Axis, count: int, change: dict[str, Any]) -> Axis:
    wraps_now = change.get("boundary") == "periodic" and not axis.periodic
    nodes = change.get("nodes", "left" if wraps_now and axis.nodes == "endpoints" else axis.nodes)
    moved = replace(axis, nodes=nodes)
    if nodes != axis.nodes and replace(axis, name="x") != Grid().axes[0]:
        # The file said where its nodes lie, so it is the ends of the domain that move.
        extent = axis.extent * cells(count, nodes) / cells(count, axis.nodes)
        origin = axis.coordinates(count)[0] - extent * positions(count, nodes)[0]
        moved = replace(moved, extent=extent, origin=float(origin))
    return replace(moved, **change)
