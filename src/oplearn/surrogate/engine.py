"""The inside of a surrogate. It works on packed fields that `match` has passed."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.cells import Cells, dimension_of
from oplearn.data.dataset import Dataset, cells_of
from oplearn.data.describe import Shapes
from oplearn.data.field import WEIGHTS, Field
from oplearn.data.metrics import Comparison, Evaluation, comparisons, score
from oplearn.data.schema import Schema
from oplearn.data.skins import skin_of
from oplearn.data.transfer import Packed
from oplearn.nn.compiled.library import weights_of
from oplearn.nn.precision import matmul_precision
from oplearn.operators.amplitudes import floors_of
from oplearn.operators.blend import Blend, Member
from oplearn.operators.formulas import Quantity
from oplearn.operators.operator import FACES, Operator, Places
from oplearn.operators.scaling import Scaling, encode
from oplearn.trust.band import Band
from oplearn.trust.places import other_places, places_of
from oplearn.trust.region import Region
from oplearn.trust.summary import Summary

CPU = torch.device("cpu")

_NODES_AT_ONCE = {"cpu": 2**15, "cuda": 2**20}
_VALUES_AT_ONCE = 2**23  # of whole trajectories


@dataclass(frozen=True, eq=False)
class Engine:
    """A trained operator with its scalings, its record, its summary and its band."""

    operator: Operator
    scalings: Mapping[str, Scaling]
    record: dict[str, Any] = field(default_factory=dict)
    device: torch.device = CPU
    summary: Summary = field(default_factory=Summary)
    band: Band | None = None
    _doubles: dict[Any, Operator] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.operator.to(self.device).eval()

    @property
    def schema(self) -> Schema:
        return self.operator.schema

    @property
    def weights(self) -> int:
        return sum(parameter.numel() for parameter in self.operator.parameters())

    @property
    def unusable(self) -> dict[str, str]:
        """Return the outputs for which the model does not beat the mean field, with the reasons."""
        return self.record.get("unusable", {})

    @property
    def formulas(self) -> Mapping[str, Quantity]:
        """Return the quantities that it works out from its own fields."""
        return self.operator.formulas if isinstance(self.operator, Blend) else {}

    @property
    def had_weights(self) -> bool:
        """Tell whether the points of training had cells or weights, and did not all count alike."""
        return not np.isclose(self.scalings[WEIGHTS].scale[0], 1, rtol=1e-9)

    @cached_property
    def region(self) -> Region:
        return self.summary.region(self.schema, self.scalings)

    @cached_property
    def floors(self) -> dict[str, Any]:
        """Return the values that inputs have to exceed, for their logarithm or their power law."""
        floors = {name: 0.0 for name in self.schema.given if self.scalings[name].kind == "log"}
        return floors_of([member.operator for member in members_of(self)]) | floors

    def forward(
        self,
        given: Mapping[str, Tensor],
        shapes: Shapes,
        places: Places | None = None,
        *,
        quick: bool = False,
        precise: bool = False,
    ) -> dict[str, Tensor]:
        """Return packed float64 outputs for packed float64 inputs, differentiably.

        Args:
            quick: Make one pass, and take no mean over symmetries.
            precise: Compute in float64, so that finite differences see the slope.
        """
        operator = self._in_float64() if precise else self.operator
        dtype = next(operator.parameters()).dtype
        if self.operator.needs_mesh and not self.had_weights:
            given = {**given, WEIGHTS: given[WEIGHTS].sign()}
        scaled = {
            k: v if k == FACES else self.scalings[k].encode(v, dtype) for k, v in given.items()
        }
        scaled = {name: values.to(self.device) for name, values in scaled.items()}
        try:
            with matmul_precision(self.device):
                if places:
                    outputs = operator.predict_at(scaled, shapes, places)
                else:
                    outputs = (operator if quick else operator.predict)(scaled, shapes)
        except OplearnError:
            if not precise:
                raise
            # A user's own module may insist on float32.
            return self.forward(given, shapes, places, quick=quick)
        outputs = {name: self.scalings[name].decode(v.cpu()) for name, v in outputs.items()}
        for name in (outputs.keys() & set(self.schema.geometry.vanishing)) - set(places or ()):
            outputs[name] = _zero_on_boundary(outputs[name], self.schema.outputs[name])
        return outputs

    def scaled_pass(self, given: Mapping[str, Tensor], shapes: Shapes) -> dict[str, Tensor]:
        """Return the outputs of one differentiable pass between scaled float32 CPU fields."""
        like = next(self.operator.parameters())
        with matmul_precision(self.device):
            outputs = self.operator(
                {name: values.to(like) for name, values in given.items()}, shapes
            )
        return {name: values.float().cpu() for name, values in outputs.items()}

    @torch.no_grad()
    def run(self, given: Mapping[str, Numbers], shapes: Shapes, **options: Any) -> Packed:
        """Return the outputs of `forward` as arrays, for inputs that are arrays."""
        tensors = {name: torch.from_numpy(values.copy()) for name, values in given.items()}
        if self.operator.needs_faces and isinstance(given, Batch):
            tensors[FACES] = faces_of(given)
        outputs = self.forward(tensors, shapes, **options)
        return {name: values.numpy() for name, values in outputs.items()}

    def comparisons(self, data: Dataset, batch_size: int | None = None) -> Iterator[Comparison]:
        """Yield the inputs, the truth and the prediction, a batch at a time."""
        return comparisons(self.run, data, self.schema, self.batch_size(data, batch_size))

    def score(
        self,
        data: Dataset,
        batch_size: int | None = None,
        *,
        quick: bool = False,
        schema: Schema | None = None,
    ) -> Evaluation:
        predict = partial(self.run, quick=quick)
        return score(predict, data, schema or self.schema, self.batch_size(data, batch_size))

    def scaled(self, block: Mapping[str, Numbers]) -> Packed:
        return {k: values.double().numpy() for k, values in encode(block, self.scalings).items()}

    def half_widths(self, given: Mapping[str, Numbers], predicted: Mapping[str, Numbers]) -> Packed:
        assert self.band is not None
        return self.band.half_widths(self.schema, self.scaled(given), self.scaled(predicted))

    def uncalibrated(
        self, data: Dataset, outputs: Mapping[str, Field], steps: int, given: int = 0
    ) -> str:
        """Return why the band promises nothing for these outputs of `data`, or "" if it holds.

        A rollout starts from `given` frames, by default all that `data` holds.
        """
        assert self.band is not None
        if self.band.pointwise and self.has_surfaces(data):
            return "it holds a share of the solid, and this is a surface"
        given = given or Schema.of(data).frame_count
        calibrated = self.record.get("band", {}).get("places", {})
        return self.band.uncalibrated(outputs) or other_places(
            calibrated, places_of(self.schema, data, steps, given)
        )

    def has_surfaces(self, data: Dataset) -> bool:
        """Tell whether some of these meshes have fewer dimensions than all those of training."""
        rows = range(len(data)) if "dimensions" in self.summary.mesh else ()
        return any(self.is_surface(cells_of(data, row)) for row in rows)

    def is_surface(self, cells: Cells) -> bool:
        """Tell whether these cells have fewer dimensions than all those of training."""
        known = self.summary.mesh.get("dimensions", torch.zeros(1)).min()
        return bool(0 < dimension_of(cells) < known)

    def has_band_for(self, data: Dataset) -> bool:
        """Tell whether it has a band that was calibrated on the nodes and times of these runs."""
        history = self.schema.history
        steps = Schema.of(data).frame_count - history
        outputs = self.schema.outputs_for(data.fields, steps) if history else data.fields
        return self.band is not None and not self.uncalibrated(data, outputs, steps, history)

    def coverage(self, data: Dataset, batch_size: int | None = None) -> dict[str, float]:
        """Return for each output the share of `data` that the band holds, as it promised it.

        The result is empty if the band promises nothing for these data.
        """
        if self.band is None or not self.has_band_for(data):
            return {}
        held = dict.fromkeys(self.schema.outputs, 0.0)
        for given, truth, predicted in self.comparisons(data, batch_size):
            for name, half in self.half_widths(given, predicted).items():
                outside = ~(np.abs(predicted[name] - truth[name]) <= half)
                missed = (truth.shares(name) * outside).reshape(len(half), -1).sum(1)
                held[name] += float((1 - missed if self.band.pointwise else missed == 0).sum())
        return {name: total / len(data) for name, total in held.items()}

    def batch_size(self, data: Dataset, asked: int | None = None) -> int:
        if asked is not None:
            check_counts(batch_size=asked)
            return asked
        fields = [*data.fields.values(), *self.schema.fields.values()]
        nodes, values = max(prod(f.space.shape) for f in fields), max(f.size for f in fields)
        most = _NODES_AT_ONCE.get(self.device.type, 2**15) // nodes
        return max(1, min(most, _VALUES_AT_ONCE // values))

    def _in_float64(self) -> Operator:
        """Return a copy of the operator, which is made again whenever its weights have changed."""
        tensors = weights_of(self.operator, buffers=True)
        if all(one.dtype == torch.float64 for one in tensors):
            return self.operator
        key = tuple((one.data_ptr(), 0 if one.is_inference() else one._version) for one in tensors)
        if key not in self._doubles:
            self._doubles.clear()
            with torch.inference_mode(False):
                self._doubles[key] = copy.deepcopy(self.operator).double()
        return self._doubles[key]


def faces_of(batch: Batch) -> Tensor:
    """Return the outward faces of these samples' meshes, as an operator takes them."""
    meshes = map(batch.geometry[""].mesh, range(batch.count))
    faces = [torch.from_numpy(skin_of(*mesh).copy()) for mesh in meshes]
    return torch.nn.utils.rnn.pad_sequence(faces, batch_first=True)


def _zero_on_boundary(values: Tensor, described: Field) -> Tensor:
    for dim, axis in enumerate(described.axes, start=1):
        inside = np.ones(values.shape[dim])
        inside[list(axis.zero_ends)] = 0
        values = values * values.new_tensor(inside).view(-1, *[1] * (values.ndim - dim - 1))
    return values


def without_mesh(engine: Engine) -> Engine | None:
    """Return the part of a model of meshes that gives scalars from parameters alone, or None."""
    part = engine.operator.without_mesh() if isinstance(engine.operator, Blend) else None
    return None if part is None or engine.schema.geometry.mesh else _with_part(engine, part)


def usable_part(engine: Engine) -> Engine:
    """Return the model without its unusable outputs, unless the others need them."""
    schema = engine.schema
    usable = [name for name in schema.outputs if name not in engine.unusable]
    formulas = engine.formulas
    needed = {name for one in formulas.keys() & usable for name in formulas[one].names}
    if schema.history or needed & engine.unusable.keys() or not (usable and engine.unusable):
        return engine
    members = [
        replace(member, shares={k: v for k, v in member.shares.items() if k in usable})
        for member in members_of(engine)
    ]
    members = [member for member in members if member.shares]
    peaks = engine.operator.peaks if isinstance(engine.operator, Blend) else None
    part = Blend(schema.only([*schema.inputs, *usable]), engine.scalings, members, peaks)
    return _with_part(engine, part)


def members_of(engine: Engine) -> list[Member]:
    """Return the members of a blend. Any other engine is its own only member."""
    if isinstance(engine.operator, Blend):
        return engine.operator.members
    return [Member(engine.operator, engine.scalings, dict.fromkeys(engine.schema.outputs, 1.0))]


def _with_part(engine: Engine, part: Operator) -> Engine:
    """Return the engine for an operator that gives only some of its outputs."""
    outputs, band = part.schema.outputs, engine.band
    band = band and replace(band, widths={name: band.widths[name] for name in outputs})
    record = dict(engine.record)
    record["unusable"] = {k: v for k, v in engine.unusable.items() if k in outputs}
    if places := record.get("band", {}).get("places"):
        record["band"] = record["band"] | {"places": {k: places[k] for k in outputs if k in places}}
    return replace(engine, operator=part, band=band, record=record)
