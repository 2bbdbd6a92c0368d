"""Inputs that no solver has run: what their outputs look like, and their data set once solved."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, listing
from oplearn.data.batch import Batch
from oplearn.data.compare import same_number
from oplearn.data.dataset import (
    Dataset,
    blocks,
    from_fields,
    locate,
    packed,
    set_provenance,
    set_times,
    source_rows,
    times_of,
)
from oplearn.data.field import Field
from oplearn.data.geometry import Flags, covers, spread_over
from oplearn.data.labels import COMPONENTS, DROPPED
from oplearn.data.schema import Schema
from oplearn.data.times import frame_counts, step_of
from oplearn.physics.samples import fixed_values
from oplearn.physics.system import (
    Packed,
    Residual,
    Samples,
    System,
    UnknownField,
    largest,
    unknown_shape,
)
from oplearn.surrogate.match import match_to_model

STEPS = 32  # of a trajectory whose length nothing tells
_MOST_OUTPUTS = 16
_IN_TIME = (
    "For a step in time, give the first frames as Dataset.trajectories({'u': u[:, None]}, "
    "time_step=...) (--trajectories)."
)


@dataclass(frozen=True)
class Unlabelled:
    """Inputs, or the first frames of trajectories.

    Attributes:
        schema: The schema of the runs that they are to become, on their grid.
        steps: The number of steps that each trajectory is to take.
    """

    data: Dataset
    schema: Schema
    steps: int

    @classmethod
    def matching(cls, given: Any, known: Schema, *, same_grid: bool) -> "Unlabelled":
        """Match the inputs to the known runs. With `same_grid`, they have to lie on their nodes."""
        if isinstance(given, Mapping):
            given = {k: _with_frames(v, known, k) for k, v in given.items()}
        try:
            data = match_to_model(given, known, outputs=False)
        except OplearnError as error:
            raise OplearnError(f"In the unlabelled inputs: {error}") from error
        if not len(data):
            raise OplearnError("The unlabelled inputs have no samples.")
        for name, field in data.fields.items() if same_grid else ():
            if field.space.shape != known.fields[name].space.shape:
                raise OplearnError(
                    f"The unlabelled {name!r} is {field.space.describe()}, and that of the solved "
                    f"runs {known.fields[name].space.describe()}. They need one grid."
                )
        if same_grid:
            _refuse_new_gaps(data, known)
        steps = _steps(data, known) if known.history else 0
        if not same_grid:
            inputs = {name: data.fields[name] for name in known.inputs}
            known = replace(known, inputs=inputs, outputs=known.outputs_for(data.fields))
        inputs, outputs = (
            {k: _with_steps(field, steps) for k, field in side.items()}
            for side in (known.inputs, known.outputs)
        )
        return cls(data, replace(known, inputs=inputs, outputs=outputs), steps)

    def differing_from(self, solved: Dataset) -> Flags:
        """Flag the inputs that are not those of a solved run."""
        known = set(self._keys(solved))
        return np.array([key not in known for key in self._keys(self.data)])

    def labelled(self, rows: Any, outputs: Packed) -> Dataset:
        """Return the data set of these inputs, with their packed `outputs`."""
        schema, origin = self.schema, self.data[rows]
        values = {
            name: field.unpack(_cut(values, field))
            for name, values in {**packed(origin), **outputs}.items()
            for field in [schema.fields[name]]
        }
        values = {name: values[name] for name in schema.fields}
        data = from_fields(
            values, schema.fields, schema.inputs, origin, symmetries=schema.symmetries
        )
        count = max(source_rows(data)) + 1
        unused = {name: np.full(count, value) for name, value in schema.constants.items()}
        data = set_provenance(data, predicted=False, unused=unused, time_unit=schema.time_unit)
        return set_times(data, {}) if schema.history else data

    def _keys(self, data: Dataset) -> list[int]:
        states = self.schema.outputs
        return [
            hash(
                tuple(
                    (v[row, ..., 0, :] if k in states else v[row]).astype(np.float32).tobytes()
                    for k, v in batch.only(self.schema.given).items()
                )
            )
            for batch in blocks(data)
            for row in range(batch.count)
        ]


def with_asked_outputs(data: Dataset, residual: Residual) -> Schema:
    """Return the schema with an output for each other name that the residual reads.

    Each such output is one number at each node.
    """
    schema, batch = Schema.of(data), packed(data, np.zeros(2, np.intp))
    like = largest(schema.inputs)
    if not like.axes:
        raise OplearnError(
            "No input lies on a grid, so nothing tells that of the outputs. Give `unlabelled` as a "
            "Dataset with outputs of the right shape, such as zeros."
        )
    layout = tuple(label for label in like.layout if label not in (COMPONENTS, DROPPED))
    field = Field(layout, like.space, like.frames, flipped=like.flipped)
    outputs = {"": field}  # stands in until the first is known
    while len(outputs) <= _MOST_OUTPUTS:
        trial = replace(schema, outputs=outputs)
        system = System(residual, trial, fixed_values(trial))
        try:
            system.adapt(Samples(dict(batch), np.ones((2, len(system.free)))))
        except UnknownField as error:
            outputs = {**{k: f for k, f in outputs.items() if k}, error.name: field}
        except OplearnError as error:
            if "" not in outputs:
                raise
            raise OplearnError(f"{error} It had read no output by then. {_IN_TIME}") from error
        else:
            if "" not in outputs:
                return trial
            break
    raise OplearnError(
        f"The residual has to read an output, beside {listing(schema.inputs)}. {_IN_TIME}"
    )


def with_gaps(schema: Schema, given: Batch, guesses: Packed) -> Packed:
    """Return `guesses` for each sample, with NaN at its inactive nodes.

    Where no mask is known, those are the nodes at which an input is NaN.
    """
    outputs = {}
    for name, field in schema.outputs.items():
        flags: Any = np.zeros((given.count, *field.space.shape), bool)
        if mask := schema.geometry.masks.get(name):
            flags |= mask.inactive(name, given, schema.fields)
        for other, source in () if schema.geometry.masks else schema.inputs.items():
            if covers(source, field):
                gaps = np.isnan(given[other]).reshape(given.count, *source.space.shape, -1)
                flags |= spread_over(gaps.all(-1), source, field)
        further = len(unknown_shape(schema, name)) + 1 - flags.ndim
        outputs[name] = np.where(flags[..., *[None] * further], np.nan, guesses[name])
    return outputs


def _refuse_new_gaps(data: Dataset, known: Schema) -> None:
    """Refuse NaN in an input that has no mask in the solved runs: they would be an obstacle."""
    names = [k for k, f in known.inputs.items() if not (f.frames or k in known.geometry.masks)]
    for batch in blocks(data):
        for name in names:
            if (gaps := np.isnan(batch[name]).reshape(batch.count, -1).any(1)).any():
                place = locate(data, name, batch.rows[gaps.argmax()])
                raise OplearnError(
                    f"The unlabelled {name!r} holds NaN in {place}, and the solved runs have no "
                    "mask there. Mend that input, or leave it out."
                )


def _with_frames(values: Any, schema: Schema, name: str) -> Any:
    """Return an input's values, with an axis of frames added to a state that came without one."""
    field = schema.outputs.get(name) if schema.history else None
    if field and np.ndim(values) == len(field.layout):
        return np.expand_dims(values, 1 + field.layout.index("t"))
    return values


def _steps(data: Dataset, known: Schema) -> int:
    """Return the known runs' number of steps, or else these, as far as the forcing covers."""
    stored, step = data.inputs | data.outputs, known.frames and known.frames.step
    counts = {k: min(frame_counts(stored[k], f)) for k, f in data.fields.items() if f.frames}
    for name, times in times_of(data).items():
        if name in known.inputs and not (step and same_number(step_of(times) or 0, step)):
            raise OplearnError(f"The unlabelled forcing {name!r} needs a frame for every step.")
    steps = known.frame_count - 1 or counts[next(iter(known.outputs))] - 1 or STEPS
    steps = min([steps, *(count - 1 for name, count in counts.items() if name in known.inputs)])
    if not steps:
        raise OplearnError("The unlabelled forcing needs at least two frames.")
    return steps


def _with_steps(field: Field, steps: int) -> Field:
    return field.with_shape((*field.space.shape, steps + 1)) if steps and field.frames else field


def _cut(values: Any, field: Field) -> Any:
    return values[..., : field.frame_count, :] if field.frames else values
