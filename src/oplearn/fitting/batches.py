"""Scaled, shuffled and augmented training batches."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oplearn.data.dataset import Dataset, blocks, packed
from oplearn.fitting.stepping import Stepping
from oplearn.operators.operator import Fields
from oplearn.operators.scaling import Scaling, encode
from oplearn.operators.symmetries import Group
from oplearn.surrogate.engine import Engine
from oplearn.training.gradient import Share
from oplearn.training.ranks import ALONE, Ranks

# A data set of at most so many values is kept on the device. A larger one is read as needed.
RESIDENT_VALUES = {"cpu": 2**24, "other": 2**29}


def scaled(data: Dataset, scalings: Mapping[str, Scaling]) -> Fields:
    """All of `data` in float32."""
    fields = {k: torch.empty(len(data), *f.shape, f.components) for k, f in data.fields.items()}
    done = 0
    for block in blocks(data):
        for name, values in encode(block, scalings).items():
            fields[name][done : done + len(values)] = values
        done += len(values)
    return fields


class Batches:
    """Called with a step's number, gives this rank's share of its batch.

    Every epoch visits each sample once, changed by a random symmetry. Of trajectories it visits
    each window: the given frames, with `noise` added, and `unroll` more. The batches do not depend
    on the number of ranks.
    """

    def __init__(
        self,
        data: Dataset,
        engine: Engine,
        size: int,
        seed: int,
        ranks: Ranks = ALONE,
        stepping: Stepping | None = None,
    ) -> None:
        unroll, noise = (stepping.unroll, stepping.noise) if stepping else (0, 0.0)
        self._data, self._seed, self._ranks, self._noise = data, seed, ranks, noise
        self._schema, self._scalings, self._device = engine.schema, engine.scalings, engine.device
        self._window = self._schema.history + unroll
        self._starts = self._schema.frames - self._window + 1
        self._count = len(data) * self._starts
        self.per_epoch = -(-self._count // size)
        self._group = Group(self._schema, self._device) if data.symmetries else None
        self._epoch, self._resident = -1, {}
        values = len(data) * sum(field.size for field in data.fields.values())
        # Points are padded batch by batch, which is less than padding all to the largest mesh.
        room = RESIDENT_VALUES["cpu" if self._device.type == "cpu" else "other"]
        if values <= room and not self._schema.scattered:
            self._resident = {
                k: v.to(self._device) for k, v in scaled(data, self._scalings).items()
            }

    def __call__(self, step: int) -> Share:
        epoch, position = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            self._shuffle(epoch)
        # Batches differ by at most one sample, so that no epoch ends on a noisy step.
        whole = _part(range(self._count), position, self.per_epoch)
        own = _part(whole, self._ranks.index, self._ranks.count)
        chosen = slice(own.start, own.stop) if own else slice(whole.start, whole.start + 1)
        rows, starts = self._rows[chosen], self._first_frames[chosen]
        if self._resident:
            batch = self._take(self._resident, rows, starts)
        else:
            block = self._take(packed(self._data, rows.numpy()), torch.arange(len(rows)), starts)
            batch = {
                name: values.to(self._device, non_blocking=True)
                for name, values in encode(block, self._scalings).items()
            }
        if self._group:
            batch = self._group.apply(batch, self._elements[chosen])
        if self._noise:
            self._disturb(batch, step, slice(chosen.start - whole.start, chosen.stop - whole.start))
        return Share(batch, len(whole), idle=not own)

    def _shuffle(self, epoch: int) -> None:
        random = np.random.default_rng([self._seed, epoch])
        order = torch.from_numpy(random.permutation(self._count))
        elements = torch.from_numpy(random.integers(len(self._group or [0]), size=self._count))
        order = order.to(self._device) if self._resident else order
        self._rows, self._first_frames = order // self._starts, order % self._starts
        self._epoch, self._elements = epoch, elements.to(self._device)

    def _take(self, fields: Mapping[str, Any], rows: Tensor, starts: Tensor) -> dict[str, Any]:
        """These rows of packed arrays or tensors, and of their frames a window from each start."""
        taken = {}
        for name, values in fields.items():
            index: tuple[Any, ...] = (rows,)
            if self._schema.fields[name].frames:
                frames = starts.unsqueeze(1) + torch.arange(self._window, device=starts.device)
                index = (rows.unsqueeze(1), ..., frames, slice(None))
            if isinstance(values, np.ndarray):
                index = tuple(part.numpy() if torch.is_tensor(part) else part for part in index)
            # Indexing puts the frames next to the samples.
            axes = [0, *range(2, values.ndim - 1), 1, values.ndim - 1]
            taken[name] = values[index] if len(index) == 1 else _permuted(values[index], axes)
        return taken

    def _disturb(self, batch: Fields, step: int, own: slice) -> None:
        for index, name in enumerate(self._schema.outputs):
            given = batch[name][..., : self._schema.history, :]
            random = np.random.default_rng([self._seed, step, index, 1])
            noise = random.standard_normal((own.stop, *given.shape[1:]), np.float32)[own]
            given += self._noise * torch.from_numpy(noise).to(self._device, non_blocking=True)


def _permuted(values: Any, axes: list[int]) -> Any:
    return values.permute(axes).contiguous() if torch.is_tensor(values) else values.transpose(axes)


def _part(rows: range, index: int, parts: int) -> range:
    return rows[index * len(rows) // parts : (index + 1) * len(rows) // parts]
