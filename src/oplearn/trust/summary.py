"""What a model keeps of its training samples, to tell which inputs are out of distribution."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch, filled
from oplearn.data.dataset import Dataset, blocks, from_fields, packed, spread
from oplearn.data.field import POSITIONS, Field
from oplearn.data.schema import Schema
from oplearn.data.screening import Screened
from oplearn.data.transfer import inactive, leaves_grid, to_model_frames, to_model_nodes
from oplearn.operators.scaling import Scaling
from oplearn.operators.symmetries import Group
from oplearn.trust.meshes import MeshSummary, Shapes, summarise_meshes
from oplearn.trust.novelty import (
    REASONS,
    Measures,
    Values,
    false_alarm_chance,
    limits,
    measure,
    measure_against,
)
from oplearn.trust.prior import COMPONENTS, Prior
from oplearn.trust.region import PLACE, Finding, Region
from oplearn.trust.sketches import sketched

SUMMARISED = (1024, 2**26)  # samples and values
_FEWEST_FOR_COMPONENTS = 8  # samples
_MESH_VALUES = 2**15  # the most in a sample on a shared mesh that gets a prior
_LISTED = 16  # the most values of an input that may be a list of parameters
_BEYOND_STATES = 0.3  # of their range in training, by which the states of a rollout may leave it
_RUNS = 4096  # the most whose parameters are kept


@dataclass(frozen=True)
class Summary:
    """What a model keeps of its runs, in scaled units except `runs`. Older files may have none.

    Attributes:
        limits: For each input and kind of measure, the values beyond which a sample is unusual.
            Scalars have the `region` instead. Under "seen" is a field's range in training.
        priors: The prior of each input that is a scalar, or lies on a grid or a shared mesh.
        errors: What `analysis.model_errors` found on held-out samples.
        keys: One of the `Screened` keys of each training and validation sample.
        seen: A checksum of each of up to 1024 training samples, which format 1 has for `keys`.
        runs: What `parameters_of` gives for the training samples. Older files lack it.
        spared: The `keys` of the samples that only validated.
        sketches: The training samples' sketches, by which they are recognised on other nodes.
        mesh: What `summarise_meshes` gives. Older files lack it.
    """

    limits: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    priors: dict[str, Prior] = field(default_factory=dict)
    errors: dict[str, Any] = field(default_factory=dict)
    keys: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64))
    seen: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64))
    runs: dict[str, Tensor] = field(default_factory=dict)
    spared: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64))
    sketches: dict[str, Tensor] = field(default_factory=dict)
    mesh: MeshSummary = field(default_factory=dict)
    _derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def learn(cls, data: Dataset, schema: Schema, scalings: Mapping[str, Scaling]) -> Self:
        group = Group(schema, torch.device("cpu")) if schema.symmetries else None
        by_field, some = defaultdict(list), spread(data, *SUMMARISED)
        for block in blocks(some):
            scaled = measurable(block, schema, scalings)
            if group:  # training has seen those images too. Taken in turn, they could miss a case.
                drawn = np.random.default_rng(block.rows[0]).integers(len(group), size=block.count)
                tensors = {name: torch.from_numpy(values) for name, values in scaled.items()}
                scaled = {
                    k: v.numpy() for k, v in group.apply(tensors, torch.tensor(drawn)).items()
                }
            for name, described in _judged(schema):
                by_field[name].append(
                    measure(described, scaled[name], scaled.get(described.weights))
                )

        summary, measured = cls(runs=parameters_of(data), mesh=summarise_meshes(some, schema)), {}
        for name, parts in by_field.items():
            measures = measured[name] = _joined([part for part, _ in parts])
            if _has_prior(schema, name):
                modes = torch.from_numpy(np.concatenate([modes for _, modes in parts]))
                high, low = torch.from_numpy(measures["range"].max(0)).chunk(2)
                summary.priors[name] = Prior.learn(modes.flatten(0, 1), torch.stack([-low, high]))
                if modes.shape[2] > 1 and len(modes) >= _FEWEST_FOR_COMPONENTS:
                    measures |= _held_out(modes, summary.priors[name])

        measured = {k: one for k, one in measured.items() if not _is_scalar(schema, k)}
        chance = false_alarm_chance(sum(v.shape[1] for m in measured.values() for v in m.values()))
        for name, measures in measured.items():
            seen = {kind: torch.from_numpy(values) for kind, values in measures.items()}
            summary.limits[name] = {k: limits(k, v, chance) for k, v in seen.items()}
            summary.limits[name]["seen"] = seen["range"].amax(0)
        return summary

    def region(self, schema: Schema, scalings: Mapping[str, Scaling]) -> Region:
        """Return the region of the scalar inputs, which is worked out once from the runs."""
        names = tuple(parameter_names(schema))
        if names not in self._derived:
            runs = {name: self.runs[name].numpy() for name in names if name in self.runs}
            images = _images(runs, schema) if runs else None
            for name in () if runs else names:  # an older file has only the range of each scalar
                if name in self.priors and not schema.inputs[name].shape:
                    runs[name] = np.linspace(*scalings[name].decode(self.priors[name].ends).numpy())
            self._derived[names] = Region.of(runs, schema.inputs, images)
        region: Region = self._derived[names]
        return region

    def shapes(self, schema: Schema) -> Shapes | None:
        """Return what is known of the shapes of meshes that differ, if anything."""
        if not (schema.mesh_varies and POSITIONS in self.sketches):
            return None
        if POSITIONS not in self._derived:
            scalars, dimensions = parameter_names(schema), schema.inputs[POSITIONS].components
            self._derived[POSITIONS] = Shapes.of(self.sketches, scalars, dimensions)
        shapes: Shapes = self._derived[POSITIONS]
        return shapes

    def strange(self, scaled: Mapping[str, Values], schema: Schema) -> Iterator[Finding]:
        """Yield for each field the first reason for which any of these samples are unusual."""
        for name, described in _judged(schema):
            if name not in self.limits or _is_scalar(schema, name):
                continue
            measures, modes = measure(described, scaled[name], scaled.get(described.weights))
            if name in self.priors and modes.shape[-1] == len(self.priors[name].mean):
                measures |= measure_against(self.priors[name], modes)
            ends, unflagged = self.limits[name], np.ones(len(scaled[name]), bool)
            for kind in (kind for kind in REASONS if kind in ends and kind in measures):
                within = measures[kind] <= ends[kind].numpy()
                if not within.all() and (beyond := unflagged & ~within.all(1)).any():
                    unflagged &= ~beyond
                    text = f"Field {name!r} {REASONS[kind][0]} in {PLACE}."
                    yield Finding((name,), text, np.flatnonzero(beyond).tolist())

    def strange_meshes(self, given: Batch, schema: Schema) -> Iterator[Finding]:
        """Yield the samples whose mesh is shifted, or does not suit their scalars."""
        if shapes := self.shapes(schema):
            yield from shapes.findings(sketched(given, schema))

    def strange_steps(self, scaled: Mapping[str, NDArray[Any]]) -> Iterator[Finding]:
        """Yield the samples whose predicted frames leave the range of the states in training."""
        for name, values in scaled.items():
            if "seen" not in self.limits.get(name, {}):
                continue
            high, low = self.limits[name]["seen"].numpy().reshape(2, -1) * [[1], [-1]]
            margin = _BEYOND_STATES * max(1.0, (high - low).max())
            beyond = np.moveaxis((values < low - margin) | (values > high + margin), -2, 1)
            steps = beyond.reshape(*beyond.shape[:2], -1).any(2)
            if steps.any():
                text = (
                    f"The rollout of {name!r} leaves the range of the states in training in "
                    f"{PLACE}, first at step {1 + steps.any(0).argmax()}."
                )
                yield Finding((name,), text, np.flatnonzero(steps.any(1)).tolist())

    def recognises(self, screened: Screened, schema: Schema) -> NDArray[np.bool_]:
        """Flag each sample that the model was trained or validated on."""
        known = screened.among(self.keys.numpy())
        if len(self.seen):
            sums = [one for batch in blocks(screened.data) for one in _checksums(batch, schema)]
            known |= np.isin(sums, self.seen.numpy())
        return known


def parameter_names(schema: Schema) -> list[str]:
    """Name the inputs that are scalars or short lists of numbers, not fields in space or time."""
    spaces = [one.space for one in schema.outputs.values()]
    return [
        name
        for name, one in schema.inputs.items()
        if not (one.frames or one.on_points or one.is_geometry or name in schema.geometry.masks)
        and (
            not one.shape
            or one.may_be_numbers
            or (len(one.shape) == 1 and one.size <= _LISTED and one.space not in spaces)
        )
    ]


def parameters_of(
    data: Dataset, most: int = _RUNS, schema: Schema | None = None
) -> dict[str, Tensor]:
    """Return the physical values of the `parameter_names`, as (samples, entries) in float64."""
    inputs = {name: data.inputs[name] for name in parameter_names(schema or Schema.of(data))}
    if not inputs:
        return {}
    scalars = from_fields(inputs, data.fields, inputs, data)
    batch = packed(spread(scalars, len(data), SUMMARISED[1]))
    tables = {k: data.fields[k].unpack(batch[k]).reshape(batch.count, -1) for k in inputs}
    rows = np.arange(batch.count)
    if batch.count > most:  # The runs at the ends of the ranges stay.
        whole = np.hstack(list(tables.values()))
        some = np.random.default_rng(0).choice(rows, most, replace=False)
        rows = np.unique([*some, *whole.argmin(0), *whole.argmax(0)])
    return {name: torch.tensor(values[rows]) for name, values in tables.items()}


def measurable(batch: Batch, schema: Schema, scalings: Mapping[str, Scaling]) -> dict[str, Values]:
    """Return the given fields of these samples: scaled, placed as in training, without NaN."""
    given = batch.only(schema.given)
    given = to_model_nodes(schema, given) if leaves_grid(schema, given.fields) else given
    given = to_model_frames(schema, given)
    arrays = dict(given)
    for name, mask in schema.geometry.masks.items():
        if name in arrays:  # whatever stands at an inactive node is ignored
            arrays[name] = np.where(
                inactive(mask, name, given, given.fields[name]), np.nan, given[name]
            )
    return {name: scalings[name].encode_array(filled(values)) for name, values in arrays.items()}


def _checksums(batch: Batch, schema: Schema) -> list[int]:
    """Return a checksum of each sample's fields, as float32 would hold them."""
    sums = [0] * batch.count
    for name in schema.fields:
        for row in range(batch.count):
            with np.errstate(over="ignore"):
                sums[row] = zlib.crc32(batch.own(name, row).astype(np.float32).tobytes(), sums[row])
    return sums


def _judged(schema: Schema) -> list[tuple[str, Field]]:
    """Return the given fields that are checked for being unusual, with their names.

    A finer mesh has smaller weights, and is not unusual for that.
    """
    return [
        (name, one)
        for name, one in schema.given.items()
        if not (one.is_measured or (one.is_geometry and one.part))
    ]


def _is_scalar(schema: Schema, name: str) -> bool:
    return not schema.fields[name].shape and name in schema.inputs


def _images(runs: Mapping[str, Numbers], schema: Schema) -> Numbers:
    """Return the table of these runs' parameters, with its images under the symmetries."""
    tables, count = [np.hstack(list(runs.values()))], len(next(iter(runs.values())))
    if schema.symmetries:
        group, fields = Group(schema, torch.device("cpu")), schema.inputs
        tensors = {
            name: fields[name].pack(torch.tensor(values).reshape(count, *fields[name].array_shape))
            for name, values in runs.items()
        }
        for element in group.elements[1:]:
            changed = group.apply(tensors, element.expand(count))
            parts = [fields[name].unpack(changed[name]).reshape(count, -1) for name in runs]
            tables.append(torch.cat(parts, 1).numpy())
    return np.concatenate(tables)


def _has_prior(schema: Schema, name: str) -> bool:
    described, mesh = schema.fields[name].frame, schema.geometry.mesh
    return not described.on_points or bool(
        mesh and name not in mesh and described.size <= _MESH_VALUES
    )


def _held_out(modes: Tensor, whole: Prior) -> Measures:
    """Measure each sample against the components of others, since its own fit it too well.

    The faintest components of few samples change much with their number, so few are left out.
    With more modes than samples, a sample lies farthest out along its own components.
    """
    count = min(len(modes), 16) if modes.shape[0] * modes.shape[1] <= 4 * COMPONENTS else 4
    folds = torch.arange(len(modes)) * count // len(modes)
    priors = (Prior.learn(modes[folds != fold].flatten(0, 1), whole.ends) for fold in range(count))
    measures = _joined(
        [measure_against(p, modes[folds == fold].numpy()) for fold, p in enumerate(priors)]
    )
    in_sample = measure_against(whole, modes.numpy())["distance"]
    return measures | {"distance": np.maximum(measures["distance"], in_sample)}


def _joined(parts: list[Measures]) -> Measures:
    return {kind: np.concatenate([part[kind] for part in parts]) for kind in parts[0]}
