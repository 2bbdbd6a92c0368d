"""Whether two statements of an axis, a mesh or a number agree, but for rounding."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oplearn.data.axis import UNEVENNESS, Axis, Numbers
from oplearn.data.cells import Cells
from oplearn.data.field import tensor_order

_FLOAT32 = 3e-7  # how far rounding may move a coordinate, as a share of its size
_ROUND_OFF = 1e-12  # of a field's largest component: what a solver in float64 leaves of a zero


def same_number(first: Any, second: Any) -> bool:
    return bool(np.allclose(first, second, rtol=1e-6, atol=0))


def same_cells(first: Cells, second: Cells) -> bool:
    return first is second or (
        first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)
    )


def same_places(first: Numbers, second: Numbers, share: float = 1e-5) -> bool:
    """Tell whether positions (…, dimensions) agree, to a share of the mesh's size and to float32.

    Far from the origin float32 is coarse, so rounding excuses at most a hundredth of that size.
    """
    size = np.ptp(second.reshape(-1, second.shape[-1]), axis=0).max()
    rounding = min(_FLOAT32 * np.abs(second).max(), 0.01 * size)
    return bool((np.abs(first - second) <= share * size + rounding).all())


def same_interval(first: Axis, second: Axis) -> bool:
    gaps = first.origin - second.origin, first.extent - second.extent
    return max(map(abs, gaps)) <= 1e-4 * second.extent + _rounding(second)


def same_nodes(first: Axis, second: Axis, count: int) -> bool:
    """Tell whether `count` nodes lie at the same places on both axes, in either direction."""
    ours, theirs = (replace(a, descending=False).coordinates(count) for a in (first, second))
    tolerance = np.minimum(UNEVENNESS * np.gradient(theirs), 1e-4 * second.extent)
    return bool((np.abs(ours - theirs) <= tolerance + _rounding(second)).all())


def _rounding(axis: Axis) -> float:
    return min(_FLOAT32 * (abs(axis.origin) + axis.extent), 0.01 * axis.extent)


def is_reordered(first: Sequence[str], second: Sequence[str]) -> bool:
    """Tell whether two fields have the same named components, but in different orders.

    Those of a tensor may be named in two ways, as XY and S12 are.
    """
    orders = tensor_order(first), tensor_order(second)
    if all(orders):
        return orders[0] != orders[1]
    return tuple(first) != tuple(second) and sorted(first) == sorted(second)


def is_round_off(low: Any, high: Any) -> Any:
    """Flag the components that only scatter about zero, as that of a plane flow along z does."""
    sizes = np.maximum(-low, high)
    return (low <= 0) & (high >= 0) & (sizes > 0) & (sizes < _ROUND_OFF * sizes.max())
