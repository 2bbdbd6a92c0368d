"""What a model keeps of its runs' geometry: their masks, and the mesh if they share it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.data.axis import Numbers
from oplearn.data.cells import Cells
from oplearn.data.field import Field

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Mask:
    """Where a field is inactive, and so NaN.

    Attributes:
        fixed: The nodes that are inactive in every run, if there are any.
        follows: The given fields whose NaN in a run mark further nodes, as of a moving obstacle.
    """

    fixed: Flags | None = None
    follows: tuple[str, ...] = ()

    def inactive(self, name: str, given: Mapping[str, Any], fields: Mapping[str, Field]) -> Any:
        """Return flags of a field's inactive nodes, which broadcast to (samples, *space).

        `given` is packed.
        """
        flags: Any = False
        if self.fixed is not None:
            flags = like(self.fixed[None], next(iter(given.values()))) > 0
        for other in self.follows:
            first = fields[other].first_frame(given[other])[..., 0]
            flags = spread_over(first != first, fields[other], fields[name]) | flags
        return flags


@dataclass(frozen=True, eq=False)
class Geometry:
    """The masks and the mesh that all runs have in common.

    Attributes:
        masks: The mask of each field that has inactive nodes.
        mesh: The positions and the weights, packed as one sample, if they never change.
        cells: If all runs number their nodes alike, their cells and those of their parts, which
            may be none. Else None.
        ignores_coordinates: Whether the model is of format 1, which saw each array in the order in
            which it was stored, and uneven nodes as if they were even.
        vanishing: The outputs whose predictions are made exactly zero on a Dirichlet boundary.
    """

    masks: Mapping[str, Mask] = field(default_factory=dict)
    mesh: Mapping[str, Numbers] = field(default_factory=dict)
    cells: Cells | None = None
    ignores_coordinates: bool = False
    vanishing: tuple[str, ...] = ()


def covers(inner: Field, outer: Field) -> bool:
    """Tell whether `outer` lies on the nodes of `inner`, and perhaps along further axes."""
    nodes = dict(zip(outer.space.labels, outer.space.shape, strict=True))
    pairs = list(zip(inner.space.labels, inner.space.shape, strict=True))
    return (
        bool(pairs)
        and inner.part == outer.part
        and all(nodes.get(label) == count for label, count in pairs)
    )


def spread_over(values: Any, inner: Field, outer: Field) -> Any:
    """Give (samples, *space of `inner`) a new axis for each further one of `outer`."""
    labels = inner.space.labels
    return values[:, *(slice(None) if label in labels else None for label in outer.space.labels)]


def like(array: NDArray[Any], values: Any) -> Any:
    """Return `array` in the form of `values`: an array, or a tensor of its type on its device."""
    if not hasattr(values, "new_tensor"):
        return array
    return values.new_tensor(array, device="cpu").to(values.device, non_blocking=True)
