"""`Surrogate.module`: the surrogate as a torch module on physical values."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError
from oplearn.data.field import POSITIONS, Field
from oplearn.data.points import CELLS
from oplearn.data.values import check_named
from oplearn.surrogate.engine import CPU, Engine, without_mesh
from oplearn.surrogate.tensors import as_tensor, match_tensors


class SurrogateModule(nn.Module):
    """Maps inputs to outputs by name: tensors in physical units, with the axes of `predict`.

    It holds a frozen copy of the weights. It answers in the type and on the device of its inputs,
    and for float64 inputs the network computes in float64 too. So `to` changes only its device.
    """

    def __init__(self, engine: Engine, steps: int = 1) -> None:
        super().__init__()
        check_counts(steps=steps)
        if steps > 1 and not engine.schema.history:
            raise OplearnError("steps is for a model that steps in time.")
        with torch.inference_mode(False):
            self.operator = copy.deepcopy(engine.operator).requires_grad_(False)
        self.steps = steps
        self._use(replace(engine, operator=self.operator))

    def forward(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs. Where the samples' meshes come in lists, so do the fields on them."""
        check_named("inputs", inputs)
        if any(map(_is_list_of_arrays, inputs.values())):
            return self._one_by_one(inputs)
        engine = self.engine_for(inputs)
        tensors = {k: v if k == CELLS else as_tensor(k, v) for k, v in inputs.items()}
        stated = [v for v in inputs.values() if isinstance(v, Tensor) and v.is_floating_point()]
        precise = not stated or any(values.dtype == torch.float64 for values in stated)
        given, fields = match_tensors(tensors, engine, self.steps)
        found = self.unchecked(given, fields, engine, precise=precise)
        device, dtype = stated[0].device if stated else CPU, torch.float64 if precise else None
        return {k: _sealed(v).to(device, dtype or stated[0].dtype) for k, v in found.items()}

    def fields(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Every input and output in float64, with the points and weights of the mesh."""
        engine = self.engine_for(inputs)
        given, fields = match_tensors(inputs, engine, self.steps)
        found = self.unchecked(given, fields, engine, precise=True)
        count, mesh = len(next(iter(given.values()))), {}
        for name, values in engine.schema.geometry.mesh.items():
            one = engine.schema.inputs[name].unpack(torch.tensor(values))
            mesh[name] = one.expand(count, *one.shape[1:])
        return {**inputs, **mesh, **given, **{k: _sealed(v) for k, v in found.items()}}

    def engine_for(self, inputs: Mapping[str, Any]) -> Engine:
        """The engine, or if the inputs lack the mesh that it needs, its part that does without."""
        return self.engine if POSITIONS in inputs else self._without_mesh or self.engine

    def unchecked(
        self,
        given: Mapping[str, Tensor],
        fields: Mapping[str, Field],
        engine: Engine | None = None,
        **options: Any,
    ) -> dict[str, Tensor]:
        """The outputs for float64 tensors that are known to fit `fields`. It can be traced.

        The `options` are those of `Engine.forward`.
        """
        engine = engine or self.engine
        packed = {name: fields[name].pack(values) for name, values in given.items()}
        count = next(iter(packed.values())).shape[0]
        for name, values in engine.schema.geometry.mesh.items():
            if name not in packed:
                packed[name] = torch.tensor(values).expand(count, *values.shape[1:])
        wanted = engine.schema.outputs_for({**engine.schema.given, **fields}, self.steps)
        found = engine.forward(packed, {k: f.shape for k, f in wanted.items()}, **options)
        return {name: field.unpack(found[name]) for name, field in wanted.items()}

    def train(self, mode: bool = True) -> Self:
        """Inside a larger network that is being trained, it still predicts."""
        return super().train(False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow a move to a device, but no cast: a Gaussian process is lost in float32."""
        self._use(replace(self.engine, device=fn(torch.zeros(0, device=self.engine.device)).device))
        return self

    def _use(self, engine: Engine) -> None:
        self.engine, self._without_mesh = engine, without_mesh(engine)

    def _one_by_one(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        def sample(name: str, values: Any, row: int) -> Any:
            if name == CELLS:
                return values[row] if _is_list_of_arrays(values) else values
            return as_tensor(name, values[row])[None] if name in counts else values

        counts = {
            name: len(values)
            for name, values in inputs.items()
            if _is_list_of_arrays(values) or (name != CELLS and as_tensor(name, values).ndim)
        }
        if len(set(counts.values())) > 1:
            raise OplearnError(f"The fields differ in their number of samples: {counts}.")
        rows = range(max(counts.values()))
        found = [self({k: sample(k, v, row) for k, v in inputs.items()}) for row in rows]
        outputs = self.engine.schema.outputs
        return {
            name: [one[name][0] for one in found]
            if outputs[name].on_points
            else torch.cat([one[name] for one in found])
            for name in found[0]
        }


def _sealed(values: Tensor) -> Tensor:
    """The same values. Whatever gradient comes back to an inactive node stops there."""
    return values.where(~values.isnan(), torch.nan)


def _is_list_of_arrays(values: Any) -> bool:
    first = values[0] if isinstance(values, list | tuple) and values else None
    return isinstance(first, Mapping) or getattr(first, "ndim", 0) > 0
