"""Keep every n-th node in space, and say truthfully where those nodes lie."""

from dataclasses import replace

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.field import Field
from oplearn.data.grid import Axis, cells, grid_of
from oplearn.io.stored import Box

SPACE = ("x", "y", "z")


def check_stride(stride: int) -> None:
    if not isinstance(stride, int | np.integer) or stride < 1:
        raise OplearnError(f"The stride is a whole number from 1 up, not {stride!r}.")


def strided_index(field: Field, stride: int) -> Box:
    """The index that keeps those nodes, in every sample of the field's array."""
    steps = (stride if label in SPACE else 1 for label in ("n", *field.layout))
    return tuple(slice(None, None, step) for step in steps)


def strided_field(name: str, field: Field, stride: int) -> Field:
    axes, shape = [], []
    for axis, count in zip(field.axes, field.shape, strict=True):
        step = stride if axis.name in SPACE else 1
        axes.append(_strided_axis(name, axis, count, step))
        shape.append(len(range(0, count, step)))
    return replace(field, shape=tuple(shape), domain=grid_of(axes))


def _strided_axis(name: str, axis: Axis, count: int, stride: int) -> Axis:
    if stride == 1:
        return axis
    intervals = cells(count, axis.nodes)
    nodes = axis.coordinates(count)[::stride].tolist()
    divides = intervals % stride == 0
    if len(nodes) < 2 or (axis.periodic and not divides):
        fitting = [step for step in range(1, count) if intervals % step == 0][:8]
        problem = "would leave one node" if len(nodes) < 2 else "would break the period"
        raise OplearnError(
            f"A stride of {stride} {problem} of {name!r}, which has {count} nodes along "
            f"{axis.name}. These strides fit: {', '.join(map(str, fitting))}."
        )
    if divides and axis.nodes != "centres":
        return axis
    if axis.periodic:
        return replace(axis, origin=nodes[0], nodes="left", trimmed=True)
    # The kept nodes stop short of a boundary, so what was known of it no longer holds.
    return Axis(axis.name, nodes[-1] - nodes[0], nodes[0], "endpoints", "free", trimmed=True)
