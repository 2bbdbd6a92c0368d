"""Keep every n-th node in space, and say truthfully where those nodes lie."""

from dataclasses import replace
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.axis import Axis, axis_through, cells
from oplearn.data.dataset import Dataset, from_fields
from oplearn.data.lazy import Box, LazyArray
from oplearn.data.ragged import Ragged

SPACE = ("x", "y", "z")


def check_stride(stride: int) -> None:
    if not isinstance(stride, int | np.integer) or stride < 1:
        raise OplearnError(f"The stride is a whole number from 1 up, not {stride!r}.")


def strided(data: Dataset, stride: int) -> Dataset:
    """Return `data` with every `stride`-th node in space, starting with the first one stored."""
    if stride == 1:
        return data
    values, fields = data.inputs | data.outputs, {}
    for name, field in data.fields.items():
        if field.on_points:
            raise OplearnError("Its fields lie on points, and `stride` needs a grid.")
        pairs = [
            (a, n, stride if a.name in SPACE else 1)
            for a, n in zip(field.domain.axes, field.shape, strict=False)
        ]
        axes = [_strided_axis(name, *pair) for pair in pairs]
        fields[name] = field.with_shape([len(range(0, n, step)) for _, n, step in pairs]).with_axes(
            axes
        )
        index = tuple(slice(None, None, stride if label in SPACE else 1) for label in field.layout)
        values[name] = _kept(values[name], (slice(None), *index))
    return from_fields(values, fields, data.inputs, data)


def _kept(values: Any, index: Box) -> Any:
    if isinstance(values, Ragged):
        return Ragged(_kept(sample, index[1:]) for sample in values)
    return values.sliced(index) if isinstance(values, LazyArray) else values[index].copy()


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
    if axis.places:
        uneven = axis_through(axis.name, nodes, axis.boundary if divides else "free")
        return replace(uneven, latitude=axis.latitude)
    if divides and (axis.nodes == "endpoints" or (axis.nodes == "left" and not axis.descending)):
        return axis
    low, high = min(nodes), max(nodes)
    if axis.periodic:
        return replace(axis, origin=low, nodes="left", trimmed=True)
    # The kept nodes stop short of a boundary, so what was known of it no longer holds.
    return replace(
        axis, extent=high - low, origin=low, nodes="endpoints", boundary="free", trimmed=True
    )
