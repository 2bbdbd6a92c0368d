"""A whole surrogate as a module that can be traced: with its band, and the flag of its region."""

import numpy as np
import torch
from torch import Tensor, nn

from oplearn.base.progress import notify
from oplearn.data.batch import filled
from oplearn.data.field import SCALAR, WEIGHTS
from oplearn.data.transfer import Packed
from oplearn.surrogate.module import SurrogateModule
from oplearn.surrogate.outputs import LOWER, UPPER
from oplearn.trust.modes import Modes

NEXT = "{}_next"  # a state's new frames, since a graph's names must differ
FLAG = "out_of_distribution"

Tensors = dict[str, Tensor]


class Graph(nn.Module):
    """The module with its fields in a fixed order, and without the mesh if all runs shared one.

    Attributes:
        given, wanted: The fields that it takes, and the model's outputs.
        results: All that it gives: those outputs, the ends of their band, and the flag.
    """

    def __init__(self, module: SurrogateModule) -> None:
        super().__init__()
        self.module, self.engine = module, module.engine
        schema, steps = module.engine.schema, module.steps
        self.given = {k: f for k, f in schema.given.items() if k not in schema.geometry.mesh}
        for name, field in self.given.items() if schema.history else ():
            frames = schema.history + steps * (name in schema.inputs)
            self.given[name] = field.with_shape((*field.space.shape, frames))
        self.wanted = schema.outputs_for(schema.given, steps)
        self.any_points = module.operator.takes_any_mesh and schema.mesh_varies

        self._band = self.engine.band
        moves = any(mask.follows for mask in schema.geometry.masks.values())
        if self._band and (
            reason := self._band.uncalibrated(self.wanted) or "a mask moves" * moves
        ):
            notify(f"The graph has no error bars, since {reason}.")
            self._band = None
        named = {NEXT.format(k) if schema.history else k: f for k, f in self.wanted.items()}
        ends = {end.format(k): f for k, f in named.items() for end in (LOWER, UPPER) if self._band}
        self.results = named | ends | {FLAG: SCALAR}

    def forward(self, *arrays: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self.given, arrays, strict=True))
        outputs = self.module.unchecked(given, self.given)
        packed = {name: self.given[name].pack(values) for name, values in given.items()}
        ends = self._ends(packed, outputs) if self._band else []
        return *outputs.values(), *ends, self._outside(given, packed)

    def examples(self, samples: int) -> Packed:
        """Return draws from the priors, or else noise. More samples have more points."""
        random, draws = torch.Generator().manual_seed(samples), {}
        for name, field in self.given.items():
            field = field.on_mesh_of(30 + samples) if self.any_points else field
            values = torch.rand((samples, *field.shape, field.components), generator=random)
            if prior := self.engine.summary.priors.get(name):
                z = torch.randn((samples, len(prior.deviations)), generator=random)
                smooth = prior.values(z, Modes(field), field.space.shape)
                values = (smooth.unsqueeze(-2) if field.frames else smooth) + 0.01 * values
            values = values + 0.5 * (field.kind == WEIGHTS)
            draws[name] = self.engine.scalings[name].decode(values).numpy()
            if (mask := self.engine.schema.geometry.masks.get(name)) and name in mask.follows:
                draws[name][:, 0] = np.nan
        return draws

    def _scaled(self, packed: Tensors) -> Tensors:
        return {k: self.engine.scalings[k].encode(v, torch.float64) for k, v in packed.items()}

    def _ends(self, given: Tensors, outputs: Tensors) -> list[Tensor]:
        """Return the lower and the upper end of each output's band."""
        assert self._band is not None
        schema, ends = self.engine.schema, list[Tensor]()
        given = {
            name: torch.tensor(values) for name, values in schema.geometry.mesh.items()
        } | given
        packed = {name: field.pack(outputs[name]) for name, field in self.wanted.items()}
        halves = self._band.traceable(schema, self._scaled(given), self._scaled(packed), self._fill)
        for name, field in self.wanted.items():
            lower, upper = packed[name] - halves[name], packed[name] + halves[name]
            if self.engine.scalings[name].kind == "log":
                lower = lower.where(~(lower < 0), 0.0)
            ends += field.unpack(lower), field.unpack(upper)
        return ends

    def _fill(self, name: str, values: Tensor) -> Tensor:
        """Give each node that is inactive in all runs the value of the nearest other."""
        mask = self.engine.schema.geometry.masks.get(name)
        if mask is None or mask.fixed is None:
            return values
        numbers = np.where(mask.fixed, np.nan, np.arange(mask.fixed.size).reshape(mask.fixed.shape))
        nearest = torch.from_numpy(filled(numbers[None, ..., None]).astype(int).ravel())
        return values.flatten(1, mask.fixed.ndim).index_select(1, nearest).reshape(values.shape)

    def _outside(self, given: Tensors, packed: Tensors) -> Tensor:
        """Return 1 for each sample whose scalars leave the region, or a field its range."""
        region, limits = self.engine.region, self.engine.summary.limits
        first, flags = next(iter(given.values())), []
        if names := dict.fromkeys(column.name for column in region.columns):
            columns = [given[name].reshape(first.shape[0], -1) for name in names]
            flags.append(region.outside(torch.cat(columns, 1)))
        for name, values in self._scaled(packed).items():
            if "range" in limits.get(name, {}) and name not in names:
                high, low = limits[name]["range"].double().chunk(2)
                beyond = (values > high) | (-values > low)
                flags.append(beyond.double().flatten(1).amax(1))
        return torch.stack(flags).amax(0) if flags else first.new_zeros(first.shape[0])
