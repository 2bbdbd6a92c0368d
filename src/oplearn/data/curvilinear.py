"""Curvilinear grids. Their nodes' positions and cell sizes become two inputs, as on `Points`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Axis, Numbers
from oplearn.data.cells import spanned
from oplearn.data.field import POSITIONS, WEIGHTS, Field
from oplearn.data.labels import COMPONENTS
from oplearn.data.space import Lattice


def mesh_fields(
    coordinates: Mapping[str, Numbers], fields: Mapping[str, Field], count: int
) -> tuple[dict[str, Numbers], dict[str, Field]]:
    """Return the values and descriptions of "points" and "weights", for `count` samples.

    The coordinates have the axes of space in the order of the field that has the most.
    """
    for name in {POSITIONS, WEIGHTS} & fields.keys():
        raise OplearnError(f"On a curvilinear grid the name {name!r} is the domain's. Rename it.")
    widest = max(fields.values(), key=lambda field: len(set(field.space.labels) - {"t"}))
    pairs = zip(widest.axes, widest.space.shape, strict=False)
    nodes = {axis.name: (axis, length) for axis, length in pairs if axis.name != "t"}
    order = tuple(label for label in widest.layout if label in nodes)
    shape = tuple(nodes[label][1] for label in order)

    def whole(name: str) -> Numbers:
        values = (
            coordinates[name] if name in coordinates else nodes[name][0].coordinates(nodes[name][1])
        )
        line = [length if label == name else 1 for label, length in zip(order, shape, strict=True)]
        forms = [(shape, shape), ((count, *shape), shape)]
        if name in nodes:
            forms += [((nodes[name][1],), tuple(line)), ((count, nodes[name][1]), tuple(line))]
        for form, sample in forms:
            if values.shape == form:
                return values.reshape(-1, *sample)
        raise OplearnError(
            f"The {name} coordinates have shape {values.shape}. The fields' axes "
            f"{' '.join(order)} call for {shape}, or {(count, *shape)} with one for each sample."
        )

    columns = [whole(name) for name in "xyz" if name in coordinates or name in nodes]
    size = (max(map(len, columns)), *shape)
    points = np.stack([np.broadcast_to(column, size) for column in columns], -1)
    space = Lattice(*map(tuple, zip(*nodes.values(), strict=True)))
    weights = Field(order, space, kind=WEIGHTS)
    positions = replace(weights, layout=(*order, COMPONENTS), components=len(columns))
    values = {POSITIONS: points, WEIGHTS: cell_sizes(points, space.axes)}
    return (
        {name: np.broadcast_to(one, (count, *one.shape[1:])) for name, one in values.items()},
        {POSITIONS: replace(positions, kind=POSITIONS), WEIGHTS: weights},
    )


def cell_sizes(points: Numbers, axes: Sequence[Axis]) -> Numbers:
    """Return the length, area or volume around each node of (samples, *grid, dimensions)."""
    edges = np.stack([np.gradient(points, axis=axis) for axis in range(1, points.ndim - 1)], -2)
    if any(axis.latitude for axis in axes):  # longitudes are angles, which jump at the date line
        for index in range(points.ndim - 2):
            longitudes = np.unwrap(points[..., 0], period=360, axis=1 + index)
            edges[..., index, 0] = np.gradient(longitudes, axis=1 + index)
        edges[..., 0] *= np.cos(np.radians(points[..., 1:2]))
    sizes = spanned(edges)
    if not sizes.reshape(len(sizes), -1).any(1).all():
        raise OplearnError("The coordinates of the curvilinear grid enclose no area or volume.")
    return sizes
