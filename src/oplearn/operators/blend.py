"""Several operators as one: each output is a weighted mean of some of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import nn

from oplearn.data.describe import Shapes
from oplearn.data.schema import Schema
from oplearn.operators.formulas import parse_quantity
from oplearn.operators.hot_spots import raised
from oplearn.operators.operator import FACES, Fields, Operator
from oplearn.operators.scaling import Scaling


@dataclass(frozen=True)
class Member:
    """An operator on some of the fields, with its own scalings and its share of each output."""

    operator: Operator
    scalings: Mapping[str, Scaling]
    shares: Mapping[str, float]

    def parts(self, physical: Fields, faces: Fields, shapes: Shapes, *, quick: bool) -> Fields:
        """Return its share of each output, from the inputs. Both are in physical units."""
        operator, scalings = self.operator, self.scalings
        dtype = next(operator.parameters()).dtype
        given = {k: scalings[k].encode(physical[k], dtype) for k in operator.schema.inputs}
        wanted = {k: shapes.get(k, field.shape) for k, field in operator.schema.outputs.items()}
        outputs = (operator if quick else operator.predict)(given | faces, wanted)
        return {k: share * scalings[k].decode(outputs[k]) for k, share in self.shares.items()}


class Blend(Operator):
    """A weighted mean of models, in physical units and float64, so an exact one stays exact.

    A quantity that no member gives is worked out from the mixed fields, by its formula.

    Attributes:
        peaks: Gives the peaks of some fields, under their names. Such a field is raised where its
            own peak is less than its share of that.
    """

    name = "blend"
    iterative = False

    def __init__(
        self,
        schema: Schema,
        scalings: Mapping[str, Scaling],
        members: Sequence[Member],
        peaks: Member | None = None,
    ) -> None:
        super().__init__(schema, {})
        self.scalings, self.members, self.peaks = scalings, list(members), peaks
        self._parts = [*members, peaks] if peaks else members
        # The first parameter tells the engine in which type to hand the inputs over.
        self.precision = nn.Parameter(torch.zeros(0, dtype=torch.float64), requires_grad=False)
        self.operators = nn.ModuleList(part.operator for part in self._parts)
        on_mesh = [member.operator for member in members if member.operator.needs_mesh]
        self.takes_points = all(one.takes_points for one in on_mesh)  # type: ignore[misc]
        self.needs_faces = any(member.operator.needs_faces for member in members)
        learned = {name for member in members for name in member.shares}
        self.formulas = {
            name: parse_quantity(text, schema)
            for name, text in schema.quantities.items()
            if name not in learned
        }
        self.flat = all(member.operator.flat for member in members)  # type: ignore[misc]

    @property
    def network(self) -> nn.Module:  # type: ignore[override]
        return nn.ModuleList(part.operator.network for part in self._parts)

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        return self._mixed(inputs, shapes, quick=True)

    def predict(self, inputs: Fields, shapes: Shapes) -> Fields:
        return self._mixed(inputs, shapes, quick=False)

    def without_mesh(self) -> "Blend | None":
        """Return a blend of the members that need no mesh, for the outputs that they give alone.

        Return None if there are no such outputs, or if no member needs a mesh.
        """
        free = [member for member in self.members if not member.operator.needs_mesh]
        bound = {k for m in self.members if m.operator.needs_mesh for k in m.shares}
        whole = [name for name in self.schema.outputs if name not in {*bound, *self.formulas}]
        if not (self.needs_mesh and whole):
            return None
        members = [
            replace(m, shares={k: m.shares[k] for k in whole if k in m.shares}) for m in free
        ]
        inputs = [name for member in free for name in member.operator.schema.inputs]
        return Blend(self.schema.only([*inputs, *whole]), self.scalings, members)

    def _mixed(self, inputs: Fields, shapes: Shapes, *, quick: bool) -> Fields:
        faces = {FACES: inputs[FACES]} if FACES in inputs else {}
        physical = {k: self.scalings[k].decode(v) for k, v in inputs.items() if k not in faces}
        mixed: Fields = {}
        for member in self.members:
            for name, part in member.parts(physical, faces, shapes, quick=quick).items():
                mixed[name] = mixed[name] + part if name in mixed else part
        floors = self.peaks.parts(physical, {}, {}, quick=quick) if self.peaks else {}
        for name in floors.keys() & mixed.keys():
            mixed[name] = raised(self.schema.outputs[name], mixed[name], floors[name])
        for name, formula in self.formulas.items():
            mixed[name] = formula.of_packed(physical | mixed).unsqueeze(1)
        return {k: self.scalings[k].encode(mixed[k], torch.float64) for k in self.schema.outputs}
