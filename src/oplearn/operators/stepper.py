"""Any operator as a step in time: it predicts the increment, and its result is fed back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from oplearn.data.batch import Batch
from oplearn.data.describe import Shapes
from oplearn.data.schema import Schema
from oplearn.nn.tables import constant
from oplearn.operators.adapter import folded
from oplearn.operators.operator import Fields, Operator, Wrapper

PAST = "{} (past)"
BLOW_UP = 20  # times the largest departure from the mean, in training or in the given frames
GROWTH = 3  # usual increments, by which that limit rises with each step
_PAIRS = (2048, 2**23)  # of frames, and their values, for a network that is fitted in closed form


@dataclass(frozen=True)
class StateScale:
    """Each component's usual increment, and the largest value of any, in scaled units."""

    increment: list[float]
    peak: float


def step_schema(schema: Schema, recurrent: bool) -> Schema:
    """Return the schema of one step, whose past frames and forcing are components.

    A task without time is its own step.
    """
    if not schema.history:
        return schema
    past, names = 1 if recurrent else schema.history, {k: PAST.format(k) for k in schema.outputs}
    inputs = {names[name]: folded(field, past) for name, field in schema.outputs.items()}
    inputs |= {k: folded(field, 2) if field.frames else field for k, field in schema.inputs.items()}
    masks = {
        key: replace(mask, follows=tuple(names.get(other, other) for other in mask.follows))
        for name, mask in schema.geometry.masks.items()
        for key in (name, names.get(name, name))
    }
    outputs = {name: field.frame for name, field in schema.outputs.items()}
    return Schema(inputs, outputs, geometry=replace(schema.geometry, masks=masks))


class Stepper(Wrapper):
    """Continues given frames (batch, *space, frames, components) by as many as are asked for.

    Outside training, a sample that blows up is NaN from that step on.

    Args:
        inner: An operator of `step_schema`.
        conserve: Every increment has a mean of zero.
        increments: If false, `inner` predicts the next state itself.
    """

    def __init__(
        self,
        schema: Schema,
        inner: Operator,
        scales: dict[str, StateScale],
        conserve: bool,
        increments: bool = True,
    ) -> None:
        super().__init__(schema, inner)
        self.scales, self.conserve, self.increments = scales, conserve, increments

    @classmethod
    def around(
        cls,
        create: Callable[[Schema, Callable[[], Fields]], Operator],
        schema: Schema,
        some: Fields,
        *,
        recurrent: bool,
        conserve: bool,
        increments: bool = True,
    ) -> Self:
        """Return a new stepper, scaled to suit `some` trajectories.

        `create` makes the inner operator.
        """
        scales = {name: _scale(some[name]) for name in schema.outputs}
        pairs = partial(_pairs, schema, scales, some, increments)
        inner = create(step_schema(schema, recurrent), pairs)
        return cls(schema, inner, scales, conserve, increments)

    def fit_all(self, batches: Callable[[], Iterable[Fields]]) -> None:
        steps = partial(_steps, self.schema, self.scales, increments=self.increments)
        self.inner.fit_all(lambda: map(steps, batches()))

    def forward(self, inputs: Fields, shapes: Shapes) -> Fields:
        frames = {name: list(inputs[name].unbind(-2)) for name in self.schema.outputs}
        grids = {name: shape[:-1] for name, shape in shapes.items()}
        first = next(iter(frames))
        given, steps = len(frames[first]), shapes[first][-1]
        memory = self._stale(frames, inputs, grids) if self.recurrent and self.training else None
        seen = 1 if self.recurrent else self.schema.history
        for now in range(0 if self.recurrent else given - 1, given - 1 + steps):
            past = {name: some[now + 1 - seen : now + 1] for name, some in frames.items()}
            step = _step_inputs(self.schema, self.scales, past, inputs, now)
            outputs, memory = self.inner.step(step, grids, memory)
            if now + 1 >= given:  # earlier frames only fill the memory
                for name, some in frames.items():
                    some.append(some[-1] + self._increment(name, outputs[name], some[-1], inputs))
        new = {name: torch.stack(some[given:], -2) for name, some in frames.items()}
        return new if self.training else {k: self._guard(k, new[k], inputs[k]) for k in new}

    @torch.no_grad()
    def _stale(self, frames: dict[str, list[Tensor]], inputs: Fields, grids: Shapes) -> Tensor:
        """Return a misleading memory for half of the samples, from their frames in reverse.

        Trained only from an empty one, a cell learns to count its steps, and is lost once a rollout
        is longer than the windows of training. This way it learns to forget.
        """
        memory: Any = None
        for now in reversed(range(self.schema.history)):
            past = {name: some[now : now + 1] for name, some in frames.items()}
            step = _step_inputs(self.schema, self.scales, past, inputs, now)
            memory = self.inner.step(step, grids, memory)[1]
        chosen = torch.rand(len(memory), *[1] * (memory.ndim - 1)) < 0.5
        return memory * chosen.to(memory.device, non_blocking=True)

    def _increment(self, name: str, output: Tensor, last: Tensor, inputs: Fields) -> Tensor:
        scaled = output if self.increments else _in_increments(output - last, self.scales[name])
        if self.conserve and scaled.ndim > 2:
            fields = self.inner.schema.fields
            mesh = {k: inputs[k] for k, field in fields.items() if field.is_geometry}
            weights = Batch(mesh | {name: scaled}, fields).weights(name, integral=True)
            space = list(range(1, scaled.ndim - 1))
            total = (scaled.where(weights > 0, 0.0) * weights).sum(space, keepdim=True)
            scaled = scaled - total / weights.sum(space, keepdim=True)
        return scaled * constant(self.scales[name].increment, scaled)

    def _guard(self, name: str, new: Tensor, given: Tensor) -> Tensor:
        active = new
        if name in self.schema.geometry.masks:
            given, active = given.nan_to_num(), new.masked_fill(new[..., :1, :].isnan(), 0.0)
        limit = BLOW_UP * given.abs().flatten(1).amax(1, keepdim=True).clamp(self.scales[name].peak)
        steps = torch.arange(new.shape[-2], device=new.device)
        limit = limit + GROWTH * max(self.scales[name].increment) * steps
        peaks = active.abs().movedim(-2, 1).flatten(2).amax(2)
        lost = (~(peaks <= limit)).cumsum(1) > 0
        return new.masked_fill(lost.view(-1, *[1] * (new.ndim - 3), new.shape[-2], 1), torch.nan)


def _scale(states: Tensor) -> StateScale:
    squares = [one.diff(dim=-2).square().flatten(0, -2).nanmean(0) for one in states]
    peak = float(states.nan_to_num().abs().max())
    return StateScale(torch.stack(squares).nanmean(0).sqrt().tolist(), peak)


def _step_inputs(
    schema: Schema, scales: dict[str, StateScale], past: dict[str, Any], inputs: Fields, now: int
) -> Fields:
    """Return the inputs of one step in time.

    Earlier frames go in as differences, which are too small to be seen beside the state.
    """
    step = {}
    for name, frames in past.items():
        pairs = zip(frames[1:], frames, strict=False)
        changes = [_in_increments(later - earlier, scales[name]) for later, earlier in pairs]
        step[PAST.format(name)] = torch.cat([frames[-1], *changes], -1)
    for name, field in schema.inputs.items():
        values = inputs[name]
        step[name] = values[..., now : now + 2, :].flatten(-2) if field.frames else values
    return step


def _in_increments(change: Tensor, scale: StateScale) -> Tensor:
    return change / constant([size or 1.0 for size in scale.increment], change)


def _pairs(schema: Schema, scales: dict[str, StateScale], some: Fields, increments: bool) -> Fields:
    """Return the inputs and true results of single steps from all over these trajectories."""
    first = some[next(iter(schema.outputs))]
    count = len(first) * (first.shape[-2] - schema.history)
    most = min(_PAIRS[0], _PAIRS[1] // sum(f.frame.size for f in schema.fields.values()))
    return _steps(schema, scales, some, -(-count // max(most, 2)), increments=increments)


def _steps(
    schema: Schema,
    scales: dict[str, StateScale],
    some: Fields,
    stride: int = 1,
    *,
    increments: bool,
) -> Fields:
    """Give the step from each frame, in every `stride`-th trajectory that goes on after it."""
    first, steps = some[next(iter(schema.outputs))], []
    for now in range(schema.history - 1, first.shape[-2] - 1):
        rows = torch.arange(len(first))[now % stride :: stride]
        rows = rows[~first[..., now + 1, :].flatten(1).isnan().all(1)[rows]]
        part = {
            name: values[rows] for name, values in some.items() if not schema.fields[name].frames
        }
        start = now + 1 - schema.history
        part |= {k: some[k][..., start : now + 2, :][rows] for k in some.keys() - part.keys()}
        past = {name: part[name].unbind(-2)[:-1] for name in schema.outputs}
        results = {name: part[name][..., -1, :] for name in past}
        if increments:
            results = {k: _in_increments(results[k] - past[k][-1], scales[k]) for k in past}
        steps.append(_step_inputs(schema, scales, past, part, schema.history - 1) | results)
    return {name: torch.cat([step[name] for step in steps]) for name in steps[0]}
