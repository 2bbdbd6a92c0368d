"""The objective and the constraints of designs, as a model predicts them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.analysis.named_fields import call_with, numbers_of
from oplearn.analysis.peaks import Peaks
from oplearn.analysis.ranges import Ranges
from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.points import Points, attach, is_cells, named_cells
from oplearn.operators.formulas import Function
from oplearn.surrogate.module import SurrogateModule
from oplearn.surrogate.tensors import as_tensor

Mesher = Callable[[dict[str, Any]], Points | Mapping[str, Any] | None]
Tensors = dict[str, Tensor]
Band = dict[str, tuple[Tensor, Tensor]]

_WORST = 8  # of a constraint's many values are followed, since their least alone has kinks
_NODES_AT_ONCE = 2**15
_NO_MESH = (
    "In Python, give a function that makes it as mesh=. Or fit scalar outputs from the table of "
    "runs alone."
)


class DesignValues:
    """Works out the functions at points of the unit cube, which stand for designs.

    Args:
        functions: The objective, and then the constraints.
        mesh: Makes the mesh of a design, if the functions need one.
        safe: Take each constraint at its worst within the band.
    """

    def __init__(
        self,
        module: SurrogateModule,
        ranges: Ranges,
        functions: Sequence[Function],
        mesh: Mesher | None,
        *,
        safe: bool,
    ) -> None:
        self._module, self._ranges, self._functions = module, ranges, functions
        self.mesh, self._safe, self.schema = mesh, safe, module.engine.schema
        self._peaks = Peaks(module.engine)
        self._counts: list[int] = []  # of each function's values that are followed

    @torch.no_grad()
    def __call__(self, points: Numbers) -> Numbers:
        """Return a row for each point: the objective, the constraints' worst values, the margins.

        Those keep a design within the relations of the runs.
        """
        rows = [self._row(*one) if one[0] else None for one in self._each(torch.tensor(points))]
        blank = np.full(max(1, sum(self._counts)), np.nan)
        table = np.array([blank if row is None else row.numpy() for row in rows])
        return np.hstack([table, self._ranges.margins(points)]) if self._ranges.relations else table

    @torch.enable_grad()
    def slopes(self, point: Numbers) -> Numbers:
        """Return the derivatives of a row.

        They are NaN if a function leaves torch, as for NumPy.
        """
        x = torch.tensor(point, requires_grad=True)
        try:
            row = self._row(*next(self._each(x[None])))
            gradients = [torch.autograd.grad(value, x, retain_graph=True)[0] for value in row]
        except RuntimeError:
            return np.full((1, len(point)), np.nan)
        slopes = torch.stack(gradients).numpy()
        if self._ranges.relations:
            slopes = np.vstack([slopes, self._ranges.margin_slopes(point[None])[0]])
        return slopes

    @torch.no_grad()
    def check_peaks(self, point: Numbers) -> None:
        """Refuse a limit on peaks that the model gets far wrong, unless a band holds them."""
        fields, band = next(self._each(torch.tensor(point)[None]))
        for function in self._functions[1:] if fields and not self._holds_peaks(band) else ():
            self._peaks.check(partial(self._least_value, function), fields)

    def _least_value(self, function: Function, fields: Mapping[str, Tensor]) -> float:
        return float(self._called(function, dict(fields)).nan_to_num(torch.inf).min())

    def _holds_peaks(self, band: Band) -> bool:
        calibrated = self._module.engine.band
        return bool(band and calibrated and not calibrated.pointwise)

    def by_function(self, points: Numbers) -> Numbers:
        """Return the objective and each constraint's worst value, as (points, functions)."""
        return self(points)[:, np.cumsum([0, *self._counts[:-1]])]

    def designs(self, points: Tensor) -> Tensor:
        """Return the designs of `from_unit` with its slopes, but exactly on any bound."""
        designs, (low, high) = self._ranges.from_unit(points), torch.tensor(self._ranges.bounds)
        exact = torch.where(points < 1e-9, low, torch.where(points > 1 - 1e-9, high, designs))
        return exact.detach() + (designs - designs.detach())

    def inputs(self, points: Tensor, mesh: Mesher | None) -> dict[str, Any]:
        """Return the model's inputs for the designs at these points.

        With `mesh` there is one point, and the result is empty if that design has no mesh.
        """
        designs = self.designs(points)
        inputs = self._ranges.inputs(designs)
        if mesh is None:
            return inputs
        scalars = self._ranges.arrays(self._ranges.values(designs))
        made = mesh({name: plain(values[0]) for name, values in scalars.items()})
        if made is None:
            return {}
        if isinstance(made, Points):
            values, _, cells = attach(made, {}, {}, ())
            made = {name: one[0] for name, one in values.items()}
            made |= named_cells(cells[0]) if cells else {}
        if not isinstance(made, Mapping):
            raise OplearnError(
                "The mesh function returns oplearn.Points, or a mapping with 'points', 'cells' and "
                f"any input fields, but not a {type(made).__name__}."
            )
        return inputs | {k: v if is_cells(k) else as_tensor(k, v)[None] for k, v in made.items()}

    def _each(self, points: Tensor) -> Iterator[tuple[Tensors, Band]]:
        """Yield each design's fields and band as a batch of one, so no function mixes designs."""
        largest = max(prod(field.shape) for field in self.schema.fields.values())
        for some in points.split(1 if self.mesh else max(1, _NODES_AT_ONCE // largest)):
            inputs = self.inputs(some, self.mesh)
            fields = self._module.fields(inputs) if inputs else {}
            band = self._band(fields) if fields and self._safe else {}
            for row in (slice(index, index + 1) for index in range(len(some))):
                design = {
                    name: values[row] for name, values in fields.items() if not is_cells(name)
                }
                yield design, {name: (low[row], high[row]) for name, (low, high) in band.items()}

    def _row(self, fields: Tensors, band: Band) -> Tensor:
        objective, *constraints = self._functions
        results = [self._called(objective, fields)]
        if len(results[0]) != 1:
            raise OplearnError(
                f"The objective gives {len(results[0])} values for a design, and has to give one. "
                "Take their largest or their mean."
            )
        sharp = self._peaks.sharpened(fields) if constraints and not self._holds_peaks(band) else {}
        for function in constraints:
            values = self._least(function, fields, band) if band else self._called(function, fields)
            if sharp:
                values = torch.minimum(values, self._called(function, fields | sharp))
            if self.schema.geometry.masks and not values.isnan().all():
                values = values[~values.isnan()]
            results.append(values.sort().values if not values.isnan().any() else values + torch.nan)
        self._counts = self._counts or [min(_WORST, len(values)) for values in results]
        pairs = zip(results, self._counts, strict=True)
        return torch.cat([v[torch.arange(count).clamp(max=len(v) - 1)] for v, count in pairs])

    def _called(self, function: Function, fields: Tensors) -> Tensor:
        return numbers_of(call_with(function, fields, self.schema, _NO_MESH))

    def _band(self, fields: Tensors) -> Band:
        """Return the lower and the upper end of each output."""
        engine = self._module.engine_for(fields)
        schema, ends = engine.schema, {}
        given, outputs = (
            {name: field.pack(fields[name]).numpy() for name, field in side.items()}
            for side in (schema.inputs, schema.outputs)
        )
        for name, half in engine.half_widths(given, outputs).items():
            half = schema.outputs[name].unpack(torch.tensor(half))
            least = 0 if engine.scalings[name].kind == "log" else -torch.inf
            ends[name] = (fields[name] - half).clamp(min=least), fields[name] + half
        return ends

    @torch.enable_grad()
    def _least(self, constraint: Function, fields: Tensors, band: Band) -> Tensor:
        """Return a constraint's least values: at the prediction, and at the band's ends.

        From each end, every value goes over to the other end if its slope says that that is worse.
        """
        cases = [self._called(constraint, fields)]
        for side in (0, 1):
            ends = {name: pair[side].clone().requires_grad_() for name, pair in band.items()}
            cases.append(values := self._called(constraint, fields | ends))
            if values.requires_grad:
                slopes = torch.autograd.grad(values.nansum(), ends, materialize_grads=True)
                mixed = {
                    name: low.where(slopes[name] > 0, high.where(slopes[name] < 0, ends[name]))
                    for name, (low, high) in band.items()
                }
                cases.append(self._called(constraint, fields | mixed))
        return torch.stack(cases).amin(0).detach()


def plain(values: Any) -> Any:
    """Return one sample as a float or a text, or else as an array."""
    array = np.array(values.detach().numpy() if isinstance(values, Tensor) else values)
    return array.item() if array.size == 1 else array
