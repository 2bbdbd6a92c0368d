"""The inside of a surrogate. It works on packed fields that `match` has passed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, warn
from oplearn.data.dataset import Dataset, Packed, blocks
from oplearn.data.describe import Shapes
from oplearn.data.metrics import Evaluation, node_weights, score
from oplearn.data.schema import Schema, shapes_of
from oplearn.nn.precision import matmul_precision
from oplearn.operators.operator import Operator, Places
from oplearn.operators.scaling import Scaling, encode
from oplearn.surrogate.inputs import check_inputs, describe_strange, strange_samples
from oplearn.trust.band import Band
from oplearn.trust.summary import Summary

CPU = torch.device("cpu")

_NODES_AT_ONCE = {"cpu": 2**15, "cuda": 2**20}
_VALUES_AT_ONCE = 2**23  # of whole trajectories


@dataclass(frozen=True, eq=False)
class Engine:
    operator: Operator
    scalings: Mapping[str, Scaling]
    record: dict[str, Any] = field(default_factory=dict)
    device: torch.device = CPU
    summary: Summary = field(default_factory=Summary)
    band: Band | None = None

    def __post_init__(self) -> None:
        self.operator.to(self.device).eval()

    @property
    def schema(self) -> Schema:
        return self.operator.schema

    @property
    def weights(self) -> int:
        return sum(parameter.numel() for parameter in self.operator.parameters())

    @property
    def band_steps(self) -> int:
        """The length of the rollouts that calibrated the band; 1 without time."""
        assert self.band is not None
        return next(iter(self.band.widths.values())).usual.shape[-2] if self.schema.history else 1

    def forward(
        self,
        given: Mapping[str, Tensor],
        shapes: Shapes,
        places: Places | None = None,
        *,
        quick: bool = False,
    ) -> dict[str, Tensor]:
        """Packed float64 inputs to packed float64 outputs, differentiably. `quick` is one pass."""
        scaled = {k: self.scalings[k].encode(values).to(self.device) for k, values in given.items()}
        with matmul_precision(self.device):
            if places:
                outputs = self.operator.predict_at(scaled, shapes, places)
            else:
                outputs = (self.operator if quick else self.operator.predict)(scaled, shapes)
        return {name: self.scalings[name].decode(values.cpu()) for name, values in outputs.items()}

    @torch.no_grad()
    def run(
        self, given: Packed, shapes: Shapes, places: Places | None = None, *, quick: bool = False
    ) -> Packed:
        """`forward` on arrays."""
        tensors = {name: torch.from_numpy(values.copy()) for name, values in given.items()}
        outputs = self.forward(tensors, shapes, places, quick=quick)
        return {name: values.numpy() for name, values in outputs.items()}

    def comparisons(
        self, data: Dataset, batch_size: int | None = None
    ) -> Iterator[tuple[Packed, Packed, Packed]]:
        """What is given, the truth and the prediction, a batch at a time."""
        for block in blocks(data, self.batch_size(data, batch_size)):
            given, truth = self.schema.split(block)
            yield given, truth, self.run(given, shapes_of(truth))

    def score(
        self,
        data: Dataset,
        batch_size: int | None = None,
        *,
        quick: bool = False,
        schema: Schema | None = None,
    ) -> Evaluation:
        def predict(given: Packed, shapes: Shapes) -> Packed:
            return self.run(given, shapes, quick=quick)

        return score(predict, data, schema or self.schema, self.batch_size(data, batch_size))

    def scaled(self, block: Packed) -> Packed:
        return {k: values.double().numpy() for k, values in encode(block, self.scalings).items()}

    def half_widths(self, given: Packed, predicted: Packed) -> Packed:
        assert self.band is not None
        return self.band.half_widths(self.schema, self.scaled(given), self.scaled(predicted))

    def coverage(self, data: Dataset, batch_size: int | None = None) -> dict[str, float]:
        """How much of `data` the band holds, in the sense of its promise. Empty without a band."""
        if self.band is None:
            return {}
        held = dict.fromkeys(self.schema.outputs, 0.0)
        for given, truth, predicted in self.comparisons(data, batch_size):
            for name, half in self.half_widths(given, predicted).items():
                outside = ~(np.abs(predicted[name] - truth[name]) <= half)
                weights = node_weights(self.schema.outputs[name], given, outside.shape)
                missed = (weights * outside).reshape(len(half), -1).sum(1)
                held[name] += float((1 - missed if self.band.pointwise else missed == 0).sum())
        return {name: total / len(data) for name, total in held.items()}

    def check(self, data: Dataset, *, strict: bool = False, strange: bool = True) -> None:
        """Refuse inputs that cannot be scaled. Warn of doubtful ones, or with `strict` refuse."""
        doubts = check_inputs(data, self.schema, self.scalings)
        if strange:
            found = strange_samples(data, self.schema, self.scalings, self.summary)
            doubts += describe_strange(data, found)
        if strict and doubts:
            raise OplearnError(" ".join(doubts))
        for doubt in doubts:
            warn(doubt)

    def batch_size(self, data: Dataset, asked: int | None = None) -> int:
        if asked is not None:
            check_counts(batch_size=asked)
            return asked
        fields = [*data.fields.values(), *self.schema.fields.values()]
        nodes, values = max(prod(f.frame.shape) for f in fields), max(f.size for f in fields)
        most = _NODES_AT_ONCE.get(self.device.type, 2**15) // nodes
        return max(1, min(most, _VALUES_AT_ONCE // values))
