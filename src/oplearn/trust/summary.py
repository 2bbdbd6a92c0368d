"""What a model keeps of its training samples, to know them again."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from oplearn.data.dataset import Dataset, Packed, blocks, spread
from oplearn.data.field import Field
from oplearn.data.points import WEIGHTS
from oplearn.data.schema import Schema
from oplearn.operators.operator import Fields
from oplearn.operators.scaling import Scaling, encode
from oplearn.operators.symmetries import Group
from oplearn.trust.novelty import (
    REASONS,
    Measures,
    limits,
    measure,
    measure_against,
    short_of_zero,
)
from oplearn.trust.prior import Prior

SUMMARISED = (1024, 2**26)  # samples and values
_FOLDS = 4


@dataclass(frozen=True)
class Summary:
    """All in scaled units. A model that was saved without one has an empty summary.

    Attributes:
        limits: For each input and kind of measure, the values beyond which a sample is strange.
        priors: For each input on a grid, and each scalar.
        errors: What `analysis.model_errors` found on held-out samples.
        seen: A checksum of each summarised sample.
    """

    limits: dict[str, Measures] = field(default_factory=dict)
    priors: dict[str, Prior] = field(default_factory=dict)
    errors: dict[str, Any] = field(default_factory=dict)
    seen: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64))

    @classmethod
    def learn(cls, data: Dataset, schema: Schema, scalings: Mapping[str, Scaling]) -> Self:
        group = Group(schema, torch.device("cpu")) if schema.symmetries else None
        found, seen = defaultdict(list), list[int]()
        for block in blocks(spread(data, *SUMMARISED)):
            scaled, done = encode({name: block[name] for name in schema.given}, scalings), len(seen)
            seen += checksums(block, schema)
            if group:  # training has seen those images too
                scaled = group.apply(scaled, torch.arange(done, len(seen)) % len(group))
            for name, described in _judged(schema):
                found[name].append(measure(described, scaled[name], scaled.get(WEIGHTS)))

        summary = cls(seen=torch.tensor(seen))
        for name, parts in found.items():
            measures = _joined([own for own, _ in parts])
            if parts[0][1] is not None:
                modes = torch.cat([modes for _, modes in parts if modes is not None])
                high, low = measures["range"].amax(0).chunk(2)
                summary.priors[name] = Prior.learn(modes.flatten(0, 1), torch.stack([-low, high]))
                if modes.shape[2] > 1 and len(modes) >= 2 * _FOLDS:
                    measures |= _held_out(modes, summary.priors[name].ends)
            summary.limits[name] = {kind: limits(kind, values) for kind, values in measures.items()}
            if not schema.fields[name].axes and scalings[name].kind == "affine":
                ranges = summary.limits[name]["range"], measures["range"].amax(0)
                summary.limits[name]["range"] = short_of_zero(*ranges, scalings[name])
        return summary

    def strange(self, scaled: Fields, schema: Schema) -> Iterator[tuple[str, str, list[int]]]:
        """Each field, reason and the rows of these samples for which that is the first reason."""
        for name, described in _judged(schema) if self.limits else ():
            measures, modes = measure(described, scaled[name], scaled.get(WEIGHTS))
            if modes is not None:
                measures |= measure_against(self.priors[name], modes)
            usual = torch.ones(len(scaled[name]), dtype=torch.bool)
            for kind in (kind for kind in REASONS if kind in self.limits[name]):
                beyond = usual & ~(measures[kind] <= self.limits[name][kind]).all(1)
                if beyond.any():
                    usual &= ~beyond
                    yield name, REASONS[kind][0], beyond.nonzero()[:, 0].tolist()

    def to_tensors(self) -> dict[str, Any]:
        return vars(self) | {"priors": {name: vars(prior) for name, prior in self.priors.items()}}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Any]) -> Self:
        priors = {name: Prior(**parts) for name, parts in tensors.get("priors", {}).items()}
        return replace(cls(**tensors), priors=priors)


def checksums(block: Packed, schema: Schema) -> list[int]:
    """One for each sample, of its fields as float32 would hold them."""
    sums = [0] * len(next(iter(block.values())))
    for name, described in schema.fields.items():
        for row, values in enumerate(block[name]):
            real = block[WEIGHTS][row, :, 0] > 0 if described.scattered else ...
            with np.errstate(over="ignore"):
                sums[row] = zlib.crc32(values[real].astype(np.float32).tobytes(), sums[row])
    return sums


def _judged(schema: Schema) -> list[tuple[str, Field]]:
    """A finer mesh has smaller weights, and is not strange for that."""
    return [(k, one) for k, one in schema.given.items() if not (one.scattered and k == WEIGHTS)]


def _held_out(modes: Tensor, ends: Tensor) -> Measures:
    """Each sample against the components of others, since its own fit it too well."""
    folds = torch.arange(len(modes)) * _FOLDS // len(modes)
    priors = (Prior.learn(modes[folds != fold].flatten(0, 1), ends) for fold in range(_FOLDS))
    return _joined([measure_against(p, modes[folds == fold]) for fold, p in enumerate(priors)])


def _joined(parts: list[Measures]) -> Measures:
    return {kind: torch.cat([part[kind] for part in parts]) for kind in parts[0]}
