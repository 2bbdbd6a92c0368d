"""`Surrogate.module`: the surrogate as a torch module on physical values."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError
from oplearn.data.choices import is_text, known_texts
from oplearn.data.dataset import Dataset
from oplearn.data.field import POSITIONS, Field
from oplearn.data.schema import Schema
from oplearn.data.values import check_named
from oplearn.operators.operator import FACES
from oplearn.surrogate.engine import CPU, Engine, without_mesh
from oplearn.surrogate.inputs import find_outside, tell
from oplearn.surrogate.match import check_names, match_to_model
from oplearn.surrogate.tensors import as_tensor, match_tensors, values_of


class SurrogateModule(nn.Module):
    """Maps inputs to outputs by name: tensors in physical units, with the axes of `predict`.

    It holds a frozen copy of the weights. It answers in the type and on the device of its inputs,
    and for float64 inputs the network computes in float64 too. So `to` changes only its device.
    """

    def __init__(self, engine: Engine, steps: int = 1, *, extrapolate: bool = False) -> None:
        super().__init__()
        check_counts(steps=steps)
        if steps > 1 and not engine.schema.history:
            raise OplearnError("steps is for a model that steps in time.")
        with torch.inference_mode(False):
            self.operator = copy.deepcopy(engine.operator).requires_grad_(False)
        self.steps, self.extrapolate = steps, extrapolate
        self._use(replace(engine, operator=self.operator))

    def forward(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the outputs by name.

        Where the samples' meshes come in lists, so do the fields on them.
        """
        check_named("inputs", inputs)
        if any(map(_is_list_of_arrays, inputs.values())):
            return self._one_by_one(inputs)
        engine = self.engine_for(inputs)
        check_names(inputs, engine.schema.given, engine.schema)
        tensors = {
            k: v if k in engine.schema.extras else _numbers(k, v, engine.schema)
            for k, v in inputs.items()
        }
        stated = [v for v in inputs.values() if isinstance(v, Tensor) and v.is_floating_point()]
        precise = not stated or any(values.dtype == torch.float64 for values in stated)
        given, fields = match_tensors(tensors, engine, self.steps)
        data = None
        if not torch.compiler.is_compiling():
            with _readable():
                data = self._checked({**tensors, **given}, engine)
        outputs = self.unchecked(given, fields, engine, precise=precise)
        if data and engine.schema.history:
            with _readable():
                packed = {name: fields[name].pack(values_of(v)) for name, v in outputs.items()}
                tell(data, list(engine.summary.strange_steps(engine.scaled(packed))), strict=False)
        device, dtype = stated[0].device if stated else CPU, torch.float64 if precise else None
        return {k: _sealed(v).to(device, dtype or stated[0].dtype) for k, v in outputs.items()}

    def fields(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return every input and output in float64, with the mesh. The caller checks the inputs."""
        engine = self.engine_for(inputs)
        given, fields = match_tensors(inputs, engine, self.steps)
        outputs = self.unchecked(given, fields, engine, precise=True)
        count, mesh = len(next(iter(given.values()))), {}
        for name, values in engine.schema.geometry.mesh.items():
            one = engine.schema.inputs[name].unpack(torch.tensor(values))
            mesh[name] = one.expand(count, *one.shape[1:])
        given.pop(FACES, None)
        return {**inputs, **mesh, **given, **{k: _sealed(v) for k, v in outputs.items()}}

    def engine_for(self, inputs: Mapping[str, Any]) -> Engine:
        """Return the engine, or its part that needs no mesh if the inputs lack the mesh."""
        return self.engine if POSITIONS in inputs else self._without_mesh or self.engine

    def unchecked(
        self,
        given: Mapping[str, Tensor],
        fields: Mapping[str, Field],
        engine: Engine | None = None,
        **options: Any,
    ) -> dict[str, Tensor]:
        """Return the outputs for float64 tensors that are known to fit `fields`. It can be traced.

        The `options` are those of `Engine.forward`.
        """
        engine = engine or self.engine
        packed = {k: v if k == FACES else fields[k].pack(v) for k, v in given.items()}
        count = next(iter(packed.values())).shape[0]
        for name, values in engine.schema.geometry.mesh.items():
            if name not in packed:
                packed[name] = torch.tensor(values).expand(count, *values.shape[1:])
        wanted = engine.schema.outputs_for({**engine.schema.given, **fields}, self.steps)
        outputs = engine.forward(packed, {k: f.shape for k, f in wanted.items()}, **options)
        return {name: field.unpack(outputs[name]) for name, field in wanted.items()}

    def train(self, mode: bool = True) -> Self:
        """Keep predicting as in evaluation, even inside a larger network that is being trained."""
        return super().train(False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow a move to a device, but no cast: a Gaussian process is lost in float32."""
        self._use(replace(self.engine, device=fn(torch.zeros(0, device=self.engine.device)).device))
        return self

    def _checked(self, given: Mapping[str, Any], engine: Engine) -> Dataset | None:
        """Check the values as `predict` does, unless `vmap` has given them another shape."""
        schema = engine.schema
        arrays = {k: values_of(given[k]) for k in (*schema.given, *schema.constants) if k in given}
        if any(values.shape != given[name].shape for name, values in arrays.items()):
            return None
        arrays |= {name: given[name] for name in schema.extras if name in given}
        data = match_to_model(arrays, schema, outputs=False)
        tell(data, find_outside(engine, data, extrapolate=self.extrapolate), strict=False)
        return data

    def _use(self, engine: Engine) -> None:
        self.engine, self._without_mesh = engine, without_mesh(engine)

    def _one_by_one(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        def sample(name: str, values: Any, row: int) -> Any:
            if name in self.engine.schema.extras:
                return values[row] if _is_list_of_arrays(values) else values
            if is_text(values):
                return values if isinstance(values, str) else values[row]
            return as_tensor(name, values[row])[None] if name in counts else values

        counts = {
            name: len(values)
            for name, values in inputs.items()
            if _is_list_of_arrays(values)
            or (name not in self.engine.schema.extras and np.ndim(values))
        }
        if len(set(counts.values())) > 1:
            raise OplearnError(f"The fields differ in their number of samples: {counts}.")
        rows = range(max(counts.values()))
        results = [self({k: sample(k, v, row) for k, v in inputs.items()}) for row in rows]
        outputs = self.engine.schema.outputs
        return {
            name: [one[name][0] for one in results]
            if outputs[name].on_points
            else torch.cat([one[name] for one in results])
            for name in results[0]
        }


def _numbers(name: str, values: Any, schema: Schema) -> Tensor:
    """Return an input as a tensor, and a category as its one-hot numbers."""
    field = schema.inputs.get(name)
    if field and field.categories and not isinstance(values, Tensor):
        values = field.pack(np.atleast_1d(known_texts(name, values, field.categories)))
    return as_tensor(name, values)


def _readable() -> Any:
    """Return a context in which values can be read, also inside a transform of `torch.func`."""
    return torch._C._DisableFuncTorch()


def _sealed(values: Tensor) -> Tensor:
    """Return the same values, but stop any gradient that comes back to an inactive node."""
    return values.where(~values.isnan(), torch.nan)


def _is_list_of_arrays(values: Any) -> bool:
    first = values[0] if isinstance(values, list | tuple) and values else None
    return isinstance(first, Mapping) or getattr(first, "ndim", 0) > 0
