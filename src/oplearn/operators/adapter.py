"""Shows a network plain fields, whatever masks, frames and mesh the data have."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from oplearn.base.errors import OplearnError
from oplearn.data.batch import filled
from oplearn.data.describe import Shapes
from oplearn.data.field import NUMBERS, Field
from oplearn.data.labels import COMPONENTS
from oplearn.data.schema import Schema
from oplearn.operators.operator import Fields, Operator, Wrapper

MASK = "{} (mask)"
_RIDGE = 1e-3


def folded(field: Field, frames: int) -> Field:
    """Return the field with so many frames as further components."""
    layout, components = (*field.space.labels, COMPONENTS), frames * field.components
    return replace(field, layout=layout, frames=None, components=components, kind=NUMBERS)


def plain_schema(schema: Schema, kind: type[Operator] | Operator) -> Schema:
    """Return the schema that a network of this kind sees in one pass, or one step in time.

    Frames are components, each distinct mask is one more input, and what cannot tell the network
    anything is left out.
    """
    geometry = schema.geometry
    if schema.on_points and not (kind.takes_points or (kind.flat and geometry.cells is not None)):
        others = "'gp', 'linear', 'mlp' and 'deeponet' need meshes that are numbered alike"
        raise OplearnError(
            f"The network {kind.name!r} cannot take these scattered points. Use 'transformer'; "
            f"{others}."
        )

    def useful(name: str, field: Field) -> bool:
        if field.is_measured or (field.is_geometry and field.part):
            return schema.on_points and kind.takes_points
        return not (kind.flat and name in geometry.mesh)

    inputs, outputs = (
        {k: folded(f, f.frames.count) if f.frames else f for k, f in side.items() if useful(k, f)}
        for side in (schema.inputs, schema.outputs)
    )
    seen = set()
    for name, mask in geometry.masks.items():
        field = schema.fields[name]
        key = field.space, mask.follows, None if mask.fixed is None else mask.fixed.tobytes()
        if key not in seen and (mask.follows or not kind.flat):
            seen.add(key)
            inputs[MASK.format(name)] = Field(field.space.labels, field.space)
    if not inputs:
        raise OplearnError("All runs share one mesh, and there is no other input to learn from.")
    symmetries = () if any(field.frames for field in schema.fields.values()) else schema.symmetries
    return replace(
        schema,
        inputs=inputs,
        outputs=outputs,
        symmetries=symmetries,
        history=0,
        geometry=replace(geometry, masks={}),
    )


def adapted(schema: Schema, inner: Operator) -> Operator:
    """Return an operator of `schema`, made from an operator of its `plain_schema`."""
    same = inner.schema.fields == schema.fields and not schema.geometry.masks
    return inner if same else Adapter(schema, inner)


def plain_samples(schema: Schema, plain: Schema, fields: Fields) -> Fields:
    """Return training samples as a closed-form fit takes them.

    Inactive outputs copy their neighbours.
    """
    outputs = {}
    for name, field in schema.outputs.items():
        values = fields[name]
        if field.frames:
            absent = field.frames.count - values.shape[-2]
            values = torch.nn.functional.pad(values, (0, 0, 0, absent), value=torch.nan)
            values = _completed(values)
        if field.frames or name in schema.geometry.masks:
            values = torch.from_numpy(filled(values.numpy()))
        outputs[name] = values.flatten(-2) if field.frames else values
    return _plain_inputs(schema, plain, fields) | outputs


def _completed(values: Tensor) -> Tensor:
    """Return histories in which each run that ends early goes on as the longer runs suggest.

    The change to the next frame is regressed on the frame before it, among the runs that have both.
    """
    values = values.to(torch.float64, copy=True)
    for frame in range(1, values.shape[-2]):
        last, new = values[..., frame - 1, :], values[..., frame, :]
        ended = new.isnan().flatten(1).all(1)
        if ended.any() and not ended.all():
            X, change = last.flatten(1).nan_to_num(), (new - last)[~ended].flatten(1).nan_to_num()
            X, mean = X - X[~ended].mean(0), change.mean(0)
            gram = X[~ended] @ X[~ended].T
            ridge = (_RIDGE * gram.diag().mean() + 1e-12) * torch.eye(len(gram))
            guess = mean + X[ended] @ X[~ended].T @ torch.linalg.solve(gram + ridge, change - mean)
            new[ended] = last[ended] + guess.view_as(last[ended])
    return values.float()


class Adapter(Wrapper):
    """A wrapper that shows a network plain fields, without masks or frames.

    Inactive nodes are NaN outside it. Inside they are zero, which is a scaled field's mean.
    """

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        return self._restored(self.inner(*self._plain(inputs, shapes)), inputs, shapes)

    def predict(self, inputs: Fields, shapes: Shapes) -> Fields:
        return self._restored(self.inner.predict(*self._plain(inputs, shapes)), inputs, shapes)

    def step(self, inputs: Fields, shapes: Shapes, memory: Any) -> tuple[Fields, Any]:
        outputs, memory = self.inner.step(*self._plain(inputs, shapes), memory)
        return self._restored(outputs, inputs, shapes), memory

    def fit_all(self, batches: Callable[[], Iterable[Fields]]) -> None:
        plain = self.inner.schema
        self.inner.fit_all(lambda: (plain_samples(self.schema, plain, one) for one in batches()))

    def _plain(self, inputs: Fields, shapes: Shapes) -> tuple[Fields, Shapes]:
        spaces = {k: shapes[k][: len(f.space.shape)] for k, f in self.schema.outputs.items()}
        return _plain_inputs(self.schema, self.inner.schema, inputs), spaces

    def _restored(self, outputs: Fields, inputs: Fields, shapes: Shapes) -> Fields:
        restored = {}
        for name, field in self.schema.outputs.items():
            values = outputs[name]
            if name in self.schema.geometry.masks:
                values = values.masked_fill(_inactive(self.schema, name, inputs), torch.nan)
            if field.frames:
                values = values.unflatten(-1, (-1, field.components))[..., : shapes[name][-1], :]
            restored[name] = values
        return restored


def _plain_inputs(schema: Schema, plain: Schema, inputs: Fields) -> Fields:
    arrays, masks, first = {}, schema.geometry.masks, next(iter(inputs.values()))
    for name in (name for name in plain.inputs if name in schema.inputs):
        values = inputs[name]
        if schema.inputs[name].frames:  # a run that ends early is padded
            absent = plain.inputs[name].components - values.shape[-2] * values.shape[-1]
            values = torch.nn.functional.pad(values.flatten(-2), (0, absent)).nan_to_num()
        if name in masks:
            values = values.masked_fill(_inactive(schema, name, inputs) | values.isnan(), 0.0)
        arrays[name] = values
    for name in (name for name in masks if MASK.format(name) in plain.inputs):
        flags = _inactive(schema, name, inputs).to(first.dtype)
        nodes = [n if n > 1 else -1 for n in schema.fields[name].space.shape]
        sizes = [size if size != 1 else n for size, n in zip(flags.shape[1:-1], nodes, strict=True)]
        arrays[MASK.format(name)] = flags.expand(first.shape[0], *sizes, 1)
    return arrays


def _inactive(schema: Schema, name: str, inputs: Fields) -> Tensor:
    return schema.geometry.masks[name].inactive(name, inputs, schema.fields).unsqueeze(-1)
