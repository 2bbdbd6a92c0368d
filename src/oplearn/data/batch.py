"""Some samples of a data set, packed, with all that is needed to weigh and to place them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from oplearn.data.axis import Numbers
from oplearn.data.cells import Cells, of_part
from oplearn.data.field import NORMALS, POSITIONS, Field, on_part
from oplearn.data.geometry import covers, like, spread_over

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Part:
    """The geometry of a mesh, of one of its parts or of a curvilinear grid, in some samples.

    Attributes:
        nodes: The field of the positions.
        positions, weights, normals: Packed arrays or tensors. Only a boundary has normals.
        shapes: Each sample's own numbers of nodes, if they are padded.
        cells: The cells of each sample, if they are known.
    """

    nodes: Field
    positions: Any
    weights: Any = None
    normals: Any = None
    shapes: Sequence[Shape] = ()
    cells: Sequence[Cells] = ()

    def own(self, values: Any, index: int) -> Any:
        """Return one sample of values on these nodes, without its padding."""
        return values[index][tuple(map(slice, self.shapes[index] if self.shapes else ()))]

    def mesh(self, index: int) -> tuple[Any, Cells]:
        """Return the positions and the cells of one sample."""
        return self.own(self.positions, index), self.cells[index] if self.cells else {}


@dataclass(frozen=True, eq=False)
class Batch(Mapping[str, Any]):
    """Maps names to arrays or tensors (samples, *space, [frames], components).

    A value that does not count has the weight zero: at an inactive node and after a run's last
    frame it is NaN, and a short mesh is padded with copies of its own points.

    Attributes:
        fields: Describes the values, and perhaps other fields of the same samples.
        rows: Where the samples stand in their data set.
        times: For each field whose frames have stated times, the times of each sample.
        shapes: For each field that is padded, each sample's own `Field.shape`.
        cells: Each sample's cells, with those of a part under keys such as "wall/triangle".
        geometry: The geometry of each part by its name, which is "" for the whole mesh. It comes
            from the arrays, and stays when the batch goes on to hold others.
    """

    arrays: Mapping[str, Any]
    fields: Mapping[str, Field]
    rows: Sequence[int] = ()
    times: Mapping[str, Sequence[Numbers]] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[Shape]] = field(default_factory=dict)
    cells: Sequence[Cells] = ()
    geometry: Mapping[str, Part] = field(default_factory=dict)

    def __post_init__(self) -> None:
        geometry, arrays = dict(self.geometry), self.arrays
        for name in arrays:
            if (nodes := self.fields[name]).kind == POSITIONS:
                geometry[nodes.part] = Part(
                    nodes,
                    arrays[name],
                    self._measured(nodes.weights),
                    self._measured(on_part(nodes.part, NORMALS)),
                    self.shapes.get(name, ()),
                    [of_part(cells, nodes.part) for cells in self.cells],
                )
        object.__setattr__(self, "geometry", geometry)

    def _measured(self, name: str) -> Any:
        return self[name] if name in self.arrays and self.fields[name].is_measured else None

    def __getitem__(self, name: str) -> Any:
        return self.arrays[name]

    def __iter__(self) -> Any:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    @property
    def count(self) -> int:
        """Return the number of samples."""
        return len(next(iter(self.arrays.values())))

    def holding(self, arrays: Mapping[str, Any]) -> "Batch":
        """Return the same samples with these values, such as some fields or their predictions."""
        return replace(self, arrays=arrays)

    def only(self, names: Iterable[str]) -> "Batch":
        return self.holding({name: self[name] for name in names})

    def own(self, name: str, row: int) -> Any:
        """Return one sample of a field, without its padding."""
        shape = self.shapes[name][row] if name in self.shapes else ()
        return self[name][row][tuple(map(slice, shape))]

    def placed(self, field: Field) -> Field:
        """Return a field on the points that these samples are padded to, if it lies on a mesh."""
        if not field.on_points:
            return field
        return field.on_mesh_of(self.geometry[field.part].positions.shape[1])

    def point_counts(self, field: Field) -> list[int]:
        """Count each sample's own points under a field, if that lies on padded meshes."""
        return (
            [shape[0] for shape in self.shapes.get(field.positions, ())] if field.on_points else []
        )

    def sizes(self, name: str, *, integral: bool = False) -> Any:
        """Return the size of each node's cell, in any unit. It broadcasts against the field.

        For an `integral`, a node on the boundary has only the part of its cell that lies inside.
        """
        described, values = self.fields[name], self[name]
        space = described.with_shape(values.shape[1:-1]).space
        sizes = like((space.quadrature() if integral else space.cell_sizes())[None], values)
        part = self.geometry.get(described.part)
        if part and part.weights is not None and covers(part.nodes, described):
            sizes = sizes * spread_over(part.weights[..., 0], part.nodes, described)
        return sizes[..., *[None] * (values.ndim - sizes.ndim)]

    def weights(self, name: str, *, integral: bool = False) -> Any:
        """Return the weight of each value of a field, in the field's shape."""
        return self.sizes(name, integral=integral) * (self[name] == self[name])

    def shares(self, name: str) -> Any:
        """Return a field's weights, scaled so that those of a sample add up to one."""
        weights = self.weights(name)
        return weights / weights.sum(tuple(range(1, weights.ndim)), keepdims=True)

    def cells_under(self, field: Field) -> Cells:
        """Return the cells that a field lies on in the first sample. A grid has none."""
        return self.geometry[field.part].mesh(0)[1] if field.part in self.geometry else {}

    def positions(self, name: str) -> Numbers:
        """Return the physical coordinates of a field's nodes.

        Their shape is (samples or 1, *space, dimensions).
        """
        described = self.fields[name]
        part = self.geometry.get(described.part)
        if part and part.nodes.space.labels == described.space.labels:
            return part.positions
        pairs = zip(described.axes, described.space.shape, strict=True)
        lines = np.meshgrid(*(axis.coordinates(count) for axis, count in pairs), indexing="ij")
        return np.stack(lines, -1)[None]


def filled(values: NDArray[Any]) -> NDArray[Any]:
    """Return packed values with each NaN replaced by the value of the nearest active node."""
    absent = np.isnan(values[..., 0])
    if not absent.any():
        return values
    values = values.copy()
    for sample, flags in zip(values, absent, strict=True):
        if flags.any() and not flags.all():
            nearest = ndimage.distance_transform_edt(flags, None, False, True)
            sample[:] = sample[tuple(nearest)]
    return values
