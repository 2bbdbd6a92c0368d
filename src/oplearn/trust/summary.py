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

from oplearn.data.batch import Batch, filled
from oplearn.data.dataset import Dataset, blocks, from_fields, packed, spread
from oplearn.data.field import WEIGHTS, Field
from oplearn.data.schema import Schema
from oplearn.data.screening import Screened
from oplearn.data.transfer import inactive, leaves_grid, to_model_frames, to_model_nodes
from oplearn.operators.scaling import Scaling
from oplearn.operators.symmetries import Group
from oplearn.trust.novelty import (
    REASONS,
    Measures,
    Values,
    false_alarm_chance,
    limits,
    measure,
    measure_against,
    short_of_zero,
    untested_gap,
)
from oplearn.trust.prior import COMPONENTS, Prior

SUMMARISED = (1024, 2**26)  # samples and values
_FEWEST_FOR_COMPONENTS = 8  # samples
_MESH_VALUES = 2**15  # the most in a sample on a shared mesh that gets a prior
_LISTED = 16  # the most values of an input that may be a list of parameters
_RUNS = 4096  # the most whose parameters are kept


@dataclass(frozen=True)
class Summary:
    """In scaled units, except `runs`. A model that was saved without one has an empty summary.

    Attributes:
        limits: For each input and kind of measure, the values beyond which a sample is unusual.
            A scalar may also have a "gap", within which it is.
        priors: For each scalar input, and each on a grid or on a mesh that all runs share.
        errors: What `analysis.model_errors` found on held-out samples.
        keys: Of each training and validation sample, one of its `Screened` keys.
        seen: In their place in format 1, a checksum of each of up to 1024 training samples.
        runs: What `parameters_of` gives for the training samples. Older files lack it.
        spared: Those of `keys` whose samples only validated.
        sketches: Of the training samples, by which they are recognised on other nodes.
    """

    limits: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    priors: dict[str, Prior] = field(default_factory=dict)
    errors: dict[str, Any] = field(default_factory=dict)
    keys: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64))
    seen: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64))
    runs: dict[str, Tensor] = field(default_factory=dict)
    spared: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64))
    sketches: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def learn(cls, data: Dataset, schema: Schema, scalings: Mapping[str, Scaling]) -> Self:
        group = Group(schema, torch.device("cpu")) if schema.symmetries else None
        found = defaultdict(list)
        for block in blocks(spread(data, *SUMMARISED)):
            scaled = measurable(block, schema, scalings)
            if group:  # training has seen those images too. Taken in turn, they could miss a case.
                drawn = np.random.default_rng(block.rows[0]).integers(len(group), size=block.count)
                tensors = {name: torch.from_numpy(values) for name, values in scaled.items()}
                scaled = {
                    k: v.numpy() for k, v in group.apply(tensors, torch.tensor(drawn)).items()
                }
            for name, described in _judged(schema):
                found[name].append(measure(described, scaled[name], scaled.get(WEIGHTS)))

        summary, measured = cls(runs=parameters_of(data)), {}
        for name, parts in found.items():
            measures = measured[name] = _joined([own for own, _ in parts])
            if _has_prior(schema, name):
                modes = torch.from_numpy(np.concatenate([modes for _, modes in parts]))
                high, low = torch.from_numpy(measures["range"].max(0)).chunk(2)
                summary.priors[name] = Prior.learn(modes.flatten(0, 1), torch.stack([-low, high]))
                if modes.shape[2] > 1 and len(modes) >= _FEWEST_FOR_COMPONENTS:
                    measures |= _held_out(modes, summary.priors[name])

        chance = false_alarm_chance(sum(v.shape[1] for m in measured.values() for v in m.values()))
        for name, measures in measured.items():
            seen = {kind: torch.from_numpy(values) for kind, values in measures.items()}
            ends = summary.limits[name] = {k: limits(k, v, chance) for k, v in seen.items()}
            if not schema.fields[name].shape and scalings[name].kind == "affine":
                ends["range"] = short_of_zero(ends["range"], seen["range"], scalings[name], chance)
            if not schema.fields[name].layout and (gap := untested_gap(seen["range"][:, 0])):
                ends["gap"] = torch.tensor(gap)
        return summary

    def strange(
        self, scaled: Mapping[str, Values], schema: Schema
    ) -> Iterator[tuple[str, str, list[int]]]:
        """Each field, reason and the rows of these samples for which that is the first reason."""
        for name, described in _judged(schema) if self.limits else ():
            measures, modes = measure(described, scaled[name], scaled.get(WEIGHTS))
            if name in self.priors and modes.shape[-1] == len(self.priors[name].mean):
                measures |= measure_against(self.priors[name], modes)
            ends, usual = self.limits[name], np.ones(len(scaled[name]), bool)
            for kind in (kind for kind in REASONS if kind in ends and kind in measures):
                within = measures[kind] <= ends[kind].numpy()
                if not within.all() and (beyond := usual & ~within.all(1)).any():
                    usual &= ~beyond
                    yield name, REASONS[kind][0], np.flatnonzero(beyond).tolist()
            if "gap" in ends:
                low, high = ends["gap"].tolist()
                if rows := np.flatnonzero((low < scaled[name]) & (scaled[name] < high)).tolist():
                    yield name, "lies between the only two levels of training", rows

    def recognises(self, screened: Screened, schema: Schema) -> NDArray[np.bool_]:
        """For each sample, whether the model was trained or validated on it."""
        known = screened.among(self.keys.numpy())
        if len(self.seen):
            sums = [one for batch in blocks(screened.data) for one in _checksums(batch, schema)]
            known |= np.isin(sums, self.seen.numpy())
        return known


def parameter_names(schema: Schema) -> list[str]:
    """The inputs that are scalars or short lists of numbers, and not fields in space or time."""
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


def parameters_of(data: Dataset, most: int = _RUNS) -> dict[str, Tensor]:
    """The physical values of each of `parameter_names`, as (samples, entries) in float64."""
    inputs = {name: data.inputs[name] for name in parameter_names(Schema.of(data))}
    if not inputs:
        return {}
    batch = packed(spread(from_fields(inputs, data.fields, inputs, data), most, SUMMARISED[1]))
    return {
        k: torch.tensor(data.fields[k].unpack(batch[k]).copy()).reshape(batch.count, -1)
        for k in inputs
    }


def measurable(batch: Batch, schema: Schema, scalings: Mapping[str, Scaling]) -> dict[str, Values]:
    """What is given in these samples: scaled, placed as in training, and without NaN."""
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
    """One for each sample, of its fields as float32 would hold them."""
    sums = [0] * batch.count
    for name in schema.fields:
        for row in range(batch.count):
            with np.errstate(over="ignore"):
                sums[row] = zlib.crc32(batch.own(name, row).astype(np.float32).tobytes(), sums[row])
    return sums


def _judged(schema: Schema) -> list[tuple[str, Field]]:
    """A finer mesh has smaller weights, and is not unusual for that."""
    return [(name, one) for name, one in schema.given.items() if one.kind != WEIGHTS]


def _has_prior(schema: Schema, name: str) -> bool:
    described, mesh = schema.fields[name].frame, schema.geometry.mesh
    return not described.on_points or bool(
        mesh and name not in mesh and described.size <= _MESH_VALUES
    )


def _held_out(modes: Tensor, whole: Prior) -> Measures:
    """The measures of each sample against the components of others, since its own fit it too well.

    The faintest components of few samples change much with their number, so few are left out.
    With more modes than samples, a sample lies farthest out along its own components.
    """
    count = min(len(modes), 16) if modes.shape[0] * modes.shape[1] <= 4 * COMPONENTS else 4
    folds = torch.arange(len(modes)) * count // len(modes)
    priors = (Prior.learn(modes[folds != fold].flatten(0, 1), whole.ends) for fold in range(count))
    found = _joined(
        [measure_against(p, modes[folds == fold].numpy()) for fold, p in enumerate(priors)]
    )
    own = measure_against(whole, modes.numpy())["distance"]
    return found | {"distance": np.maximum(found["distance"], own)}


def _joined(parts: list[Measures]) -> Measures:
    return {kind: np.concatenate([part[kind] for part in parts]) for kind in parts[0]}
