"""What a model keeps of its training samples, to tell which inputs are out of distribution."""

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
    false_alarm_chance,
    limits,
    measure,
    measure_against,
    short_of_zero,
)
from oplearn.trust.prior import COMPONENTS, Prior

SUMMARISED = (1024, 2**26)  # samples and values
_FEWEST_FOR_COMPONENTS = 8  # samples


@dataclass(frozen=True)
class Summary:
    """All in scaled units. A model that was saved without one has an empty summary.

    Attributes:
        limits: For each input and kind of measure, the values beyond which a sample is unusual.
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
            if group:  # training has seen those images too. Taken in turn, they could miss a case.
                drawn = np.random.default_rng(done).integers(len(group), size=len(seen) - done)
                scaled = group.apply(scaled, torch.from_numpy(drawn))
            for name, described in _judged(schema):
                found[name].append(measure(described, scaled[name], scaled.get(WEIGHTS)))

        summary, measured = cls(seen=torch.tensor(seen)), {}
        for name, parts in found.items():
            measures = measured[name] = _joined([own for own, _ in parts])
            if parts[0][1] is not None:
                modes = torch.cat([modes for _, modes in parts if modes is not None])
                high, low = measures["range"].amax(0).chunk(2)
                summary.priors[name] = Prior.learn(modes.flatten(0, 1), torch.stack([-low, high]))
                if modes.shape[2] > 1 and len(modes) >= _FEWEST_FOR_COMPONENTS:
                    measures |= _held_out(modes, summary.priors[name].ends)

        chance = false_alarm_chance(sum(v.shape[1] for m in measured.values() for v in m.values()))
        for name, measures in measured.items():
            ends = summary.limits[name] = {k: limits(k, v, chance) for k, v in measures.items()}
            if not schema.fields[name].axes and scalings[name].kind == "affine":
                ends["range"] = short_of_zero(
                    ends["range"], measures["range"], scalings[name], chance
                )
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
    """The measures of each sample against the components of others, since its own fit it too well.

    The faintest components of few samples change much with their number, so few are left out.
    """
    count = min(len(modes), 16) if modes.shape[0] * modes.shape[1] <= 4 * COMPONENTS else 4
    folds = torch.arange(len(modes)) * count // len(modes)
    priors = (Prior.learn(modes[folds != fold].flatten(0, 1), ends) for fold in range(count))
    return _joined([measure_against(p, modes[folds == fold]) for fold, p in enumerate(priors)])


def _joined(parts: list[Measures]) -> Measures:
    return {kind: torch.cat([part[kind] for part in parts]) for kind in parts[0]}
