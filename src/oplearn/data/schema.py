"""The fields that an operator takes and gives."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from oplearn.base.errors import OplearnError
from oplearn.data.batch import Batch
from oplearn.data.compare import same_cells, same_number
from oplearn.data.dataset import Dataset, all_cells, numbered_alike, provenance_of, unused_of
from oplearn.data.describe import Shapes
from oplearn.data.field import POSITIONS, Field, on_part
from oplearn.data.geometry import Geometry
from oplearn.data.points import CELLS
from oplearn.data.space import Frames

MAX_VALUES = 2**28  # in one sample of one field


@dataclass(frozen=True)
class Schema:
    """A model's fields. Of trajectories, the outputs are the states, with `history` given frames.

    Attributes:
        constants: The scalars that were no fields of the training runs, and never varied in them.
        missing: The fill value that was named for them.
        on_cells: Whether their values lay on the cells, if they came from mesh files.
        time_unit, length_unit: The units of their times and coordinates, if files stated them.
        quantities: The formulas of the outputs that follow from the other fields.
    """

    inputs: Mapping[str, Field]
    outputs: Mapping[str, Field]
    symmetries: tuple[str, ...] = ()
    history: int = 0
    geometry: Geometry = field(default_factory=Geometry, compare=False)
    constants: Mapping[str, float] = field(default_factory=dict)
    missing: float | None = None
    on_cells: bool | None = None
    time_unit: str = ""
    length_unit: str = ""
    quantities: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, described in self.fields.items():
            if not 0 < described.size <= MAX_VALUES:
                raise OplearnError(
                    f"Field {name!r} is {described.describe()}; the limit is {MAX_VALUES:,} values "
                    "in a sample. Load it with a stride."
                )

    @classmethod
    def of(cls, data: Dataset, history: int = 1) -> Self:
        inputs, outputs = (
            {k: data.fields[k] for k in side} for side in (data.inputs, data.outputs)
        )
        steps = any(one.frames and one.frames.stepped for one in outputs.values())
        known = provenance_of(data)
        constants = {k: float(v[0]) for k, v in unused_of(data).items() if same_number(v, v[0])}
        history = history if steps else 0
        return cls(
            inputs,
            outputs,
            data.symmetries,
            history,
            known.geometry,
            constants,
            known.missing,
            known.on_cells,
            known.time_unit,
            known.length_unit,
            {name: text for name, text in known.quantities.items() if name in outputs},
        )

    @property
    def fields(self) -> dict[str, Field]:
        return {**self.inputs, **self.outputs}

    @property
    def given(self) -> dict[str, Field]:
        """Return the fields that a prediction starts from."""
        return self.fields if self.history else dict(self.inputs)

    @property
    def on_points(self) -> bool:
        return any(described.on_points for described in self.inputs.values())

    @property
    def off_mesh(self) -> list[str]:
        """Name the fields that do not lie on a mesh or on one of its parts."""
        return [name for name, described in self.fields.items() if not described.on_points]

    @property
    def by_part(self) -> dict[str, list[str]]:
        """Name the fields on the mesh, under "", and on each of its parts. A grid has none."""
        names: dict[str, list[str]] = {}
        for name, described in self.fields.items():
            if described.on_points:
                names.setdefault(described.part, []).append(name)
        return names

    @property
    def most_points(self) -> int:
        """Count the points of the largest mesh or part. A grid has none."""
        return max((self.fields[names[0]].shape[0] for names in self.by_part.values()), default=0)

    @property
    def mesh_varies(self) -> bool:
        """Tell whether each run has a mesh of its own, which then has to be given."""
        return self.on_points and not self.geometry.mesh

    @property
    def common_nodes(self) -> bool:
        """Tell whether a node's number means the same in every run, as it does on a grid."""
        return not self.on_points or self.geometry.cells is not None

    @property
    def extras(self) -> list[str]:
        """Return the names that may be given beside the inputs, and are no fields."""
        return [on_part(part, CELLS) for part in ("", *self.parts)] if self.on_points else []

    @property
    def parts(self) -> list[str]:
        """Return the names of the mesh's parts."""
        return [one.part for one in self.inputs.values() if one.part and one.kind == POSITIONS]

    @property
    def needed(self) -> list[str]:
        """Return the names that a prediction has to be given.

        The model has or measures the others.
        """
        return [
            k for k, one in self.given.items() if not (one.is_measured or k in self.geometry.mesh)
        ]

    @property
    def frames(self) -> Frames | None:
        """Return the frames of the outputs."""
        return next((one.frames for one in self.outputs.values() if one.frames), None)

    @property
    def frame_count(self) -> int:
        return self.frames.count if self.frames else 0

    @property
    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: described.shape for name, described in self.outputs.items()}

    def has_nodes_of(self, data: Dataset) -> bool:
        """Tell whether a node's number means the same in these runs as in those of training."""
        if not self.on_points:
            return True
        if self.geometry.cells is None or not numbered_alike(data):
            return False
        spaces = {name: data.fields[name].space for name in self.inputs}
        cells = all_cells(data, 0)
        return all(space == self.inputs[name].space for name, space in spaces.items()) and (
            not (cells and self.geometry.cells) or same_cells(cells, self.geometry.cells)
        )

    def only(self, names: Collection[str]) -> Self:
        """Return the schema of only these fields."""
        if set(names) >= self.fields.keys():
            return self
        inputs = {name: one for name, one in self.inputs.items() if name in names}
        outputs = {name: one for name, one in self.outputs.items() if name in names}
        geometry = self.geometry
        if self.on_points and not any(one.on_points for one in inputs.values()):
            geometry = Geometry()
        masks = {name: mask for name, mask in geometry.masks.items() if name in names}
        mesh = {name: values for name, values in geometry.mesh.items() if name in names}
        return replace(
            self,
            inputs=inputs,
            outputs=outputs,
            geometry=replace(geometry, masks=masks, mesh=mesh),
            quantities={name: text for name, text in self.quantities.items() if name in names},
        )

    def split(self, batch: Batch) -> tuple[Batch, Batch]:
        """Return a batch's given values and the values to predict. No frame is in both."""
        given, wanted = ({k: batch[k] for k in side} for side in (self.inputs, self.outputs))
        if self.history:
            given |= {name: values[..., : self.history, :] for name, values in wanted.items()}
            wanted = {name: values[..., self.history :, :] for name, values in wanted.items()}
        return batch.holding(given), batch.holding(wanted)

    def outputs_for(self, given: Mapping[str, Field], steps: int = 1) -> dict[str, Field]:
        """Return the descriptions of the outputs for these inputs.

        Each output follows an input whose space it shared in training.
        """
        directions = {k: k in f.flipped for f in given.values() for k in f.space.labels}
        trained = {k: k in f.flipped for f in self.given.values() for k in f.space.labels}
        turned = {
            label for label in trained if directions.get(label, trained[label]) != trained[label]
        }
        outputs = {}
        for name, described in self.outputs.items():
            spaces = {
                k: given[k].space for k, f in self.given.items() if f.space == described.space
            }
            if len({space.shape for space in spaces.values()}) > 1:
                sides = " but ".join(f"{other!r} is {given[other].describe()}" for other in spaces)
                raise OplearnError(
                    f"These inputs shared one grid in training, and must now: {sides}."
                )
            flipped = [
                k for k in described.space.labels if (k in described.flipped) != (k in turned)
            ]
            space = next(iter(spaces.values()), described.space)
            described = replace(described, space=space, flipped=tuple(flipped))
            outputs[name] = (
                described.with_shape((*space.shape, steps)) if self.history else described
            )
        return outputs


def shapes_of(fields: Mapping[str, Any]) -> Shapes:
    """Return the `Field.shape` of packed values."""
    return {name: tuple(values.shape[1:-1]) for name, values in fields.items()}
