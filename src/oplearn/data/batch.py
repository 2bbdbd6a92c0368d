"""Some samples of a data set, packed, with all that is needed to weigh and to place them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from oplearn.data.axis import Numbers
from oplearn.data.field import Field
from oplearn.data.geometry import covers, like, spread_over

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Batch(Mapping[str, Any]):
    """Maps names to arrays or tensors (samples, *space, [frames], components).

    A value that does not count has the weight zero: at an inactive node and after a run's last
    frame it is NaN, and a short mesh is padded with copies of its own points.

    Attributes:
        fields: Describes the values, and perhaps other fields of the same samples.
        rows: Where the samples stand in their data set.
        times: For each field whose frames have stated times, those of each sample.
        shapes: For each field that is padded, each sample's own `Field.shape`.
        mesh: The positions, weights and normals of each part, if those are fields.
    """

    arrays: Mapping[str, Any]
    fields: Mapping[str, Field]
    rows: Sequence[int] = ()
    times: Mapping[str, Sequence[Numbers]] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[Shape]] = field(default_factory=dict)
    mesh: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        own = {name: v for name, v in self.arrays.items() if self.fields[name].is_geometry}
        object.__setattr__(self, "mesh", {**self.mesh, **own})

    def __getitem__(self, name: str) -> Any:
        return self.arrays[name]

    def __iter__(self) -> Any:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    @property
    def count(self) -> int:
        """The number of samples."""
        return len(next(iter(self.arrays.values())))

    def holding(self, arrays: Mapping[str, Any]) -> "Batch":
        """The same samples with these values, such as some of the fields or their predictions."""
        return replace(self, arrays=arrays)

    def only(self, names: Iterable[str]) -> "Batch":
        return self.holding({name: self[name] for name in names})

    def own(self, name: str, row: int) -> Any:
        """One sample of a field, without its padding."""
        shape = self.shapes[name][row] if name in self.shapes else ()
        return self[name][row][tuple(map(slice, shape))]

    def sizes(self, name: str, *, integral: bool = False) -> Any:
        """The size of each node's cell, in any unit. It broadcasts against the field.

        For an `integral`, a node on the boundary has only the part of its cell that lies inside.
        """
        described, values = self.fields[name], self[name]
        space = described.with_shape(values.shape[1:-1]).space
        sizes = like((space.quadrature() if integral else space.cell_sizes())[None], values)
        if (own := described.weights) in self.mesh and covers(self.fields[own], described):
            sizes = sizes * spread_over(self.mesh[own][..., 0], self.fields[own], described)
        return sizes[..., *[None] * (values.ndim - sizes.ndim)]

    def weights(self, name: str, *, integral: bool = False) -> Any:
        """What each value of a field counts for, in the field's shape."""
        return self.sizes(name, integral=integral) * (self[name] == self[name])

    def shares(self, name: str) -> Any:
        """The weights, scaled so that those of a sample add up to one."""
        weights = self.weights(name)
        return weights / weights.sum(tuple(range(1, weights.ndim)), keepdims=True)

    def positions(self, name: str) -> Numbers:
        """The physical coordinates of a field's nodes: (samples or 1, *space, dimensions)."""
        described = self.fields[name]
        own = described.positions
        if own in self.mesh and self.fields[own].space.labels == described.space.labels:
            return self.mesh[own]
        pairs = zip(described.axes, described.space.shape, strict=True)
        lines = np.meshgrid(*(axis.coordinates(count) for axis, count in pairs), indexing="ij")
        return np.stack(lines, -1)[None]


def filled(values: NDArray[Any]) -> NDArray[Any]:
    """Packed values in which each NaN has taken the value of the nearest node that has one."""
    absent = np.isnan(values[..., 0])
    if not absent.any():
        return values
    values = values.copy()
    for sample, flags in zip(values, absent, strict=True):
        if flags.any() and not flags.all():
            nearest = ndimage.distance_transform_edt(flags, None, False, True)
            sample[:] = sample[tuple(nearest)]
    return values
