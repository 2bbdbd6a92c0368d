"""Scaled, shuffled and augmented training batches."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from oplearn.data.dataset import Dataset, blocks, numbered_alike, packed
from oplearn.data.ragged import Ragged
from oplearn.data.retiming import cut_frames
from oplearn.data.schema import Schema
from oplearn.data.thinning import some_points
from oplearn.fitting.stepping import Stepping, window_counts
from oplearn.operators.operator import Fields
from oplearn.operators.scaling import Scaling, encode
from oplearn.operators.symmetries import Group
from oplearn.operators.transformer import POINTS_A_STEP
from oplearn.surrogate.engine import Engine
from oplearn.training.gradient import Share
from oplearn.training.ranks import ALONE, Ranks

# A data set of at most so many values is kept on the device. A larger one is read as needed.
RESIDENT_VALUES = {"cpu": 2**24, "other": 2**29}


def scaled(data: Dataset, scalings: Mapping[str, Scaling]) -> Fields:
    """Return all of `data`, scaled and in float32."""
    if any(isinstance(values, Ragged) for values in (data.inputs | data.outputs).values()):
        return encode(packed(data), scalings)  # in one batch, so that all are padded alike
    fields = {k: torch.empty(len(data), *f.shape, f.components) for k, f in data.fields.items()}
    for batch in blocks(data):
        for name, values in encode(batch, scalings).items():
            fields[name][batch.rows[0] : batch.rows[-1] + 1] = values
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
        self._stepped = [name for name, field in data.fields.items() if stepping and field.frames]
        counts = window_counts(data, self._window) if stepping else [1] * len(data)
        self._ends = torch.tensor(counts).cumsum(0)
        self._count = int(self._ends[-1])
        self.per_epoch = -(-self._count // size)
        self._group = Group(self._schema, self._device) if data.symmetries else None
        self._epoch, self._resident = -1, {}
        values = len(data) * sum(field.size for field in data.fields.values())
        is_large = Schema.of(data).most_points > POINTS_A_STEP
        self._thinning = engine.operator.takes_any_mesh and is_large
        # Meshes that differ are padded batch by batch, which is less than padding to the largest.
        if values <= _room(self._device) and numbered_alike(data) and not self._thinning:
            self._resident = {
                k: v.to(self._device) for k, v in scaled(data, self._scalings).items()
            }

    def __call__(self, step: int) -> Share:
        epoch, position = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            self._shuffle(epoch)
        # Batches differ by at most one sample, so that no epoch ends on a noisy step.
        whole = _part(range(self._count), position, self.per_epoch)
        rank_rows = _part(whole, self._ranks.index, self._ranks.count)
        chosen = (
            slice(rank_rows.start, rank_rows.stop)
            if rank_rows
            else slice(whole.start, whole.start + 1)
        )
        take = self._from_memory if self._resident else self._from_data
        batch = take(self._rows[chosen], self._first_frames[chosen])
        if self._group:
            batch = self._group.apply(batch, self._elements[chosen])
        if self._noise:
            self._disturb(batch, step, slice(chosen.start - whole.start, chosen.stop - whole.start))
        return Share(batch, len(whole), idle=not rank_rows)

    def _shuffle(self, epoch: int) -> None:
        random = np.random.default_rng([self._seed, epoch])
        order = torch.from_numpy(random.permutation(self._count))
        elements = torch.from_numpy(random.integers(len(self._group or [0]), size=self._count))
        rows = torch.searchsorted(self._ends, order, right=True)
        starts = order - torch.cat([torch.zeros(1, dtype=torch.int64), self._ends])[rows]
        device = self._device if self._resident else order.device
        self._rows, self._first_frames = rows.to(device), starts.to(device)
        self._epoch, self._elements = epoch, elements.to(self._device)

    def _from_memory(self, rows: Tensor, starts: Tensor) -> Fields:
        batch = {k: values[rows] for k, values in self._resident.items() if k not in self._stepped}
        for name in self._stepped:
            frames = starts.unsqueeze(1) + torch.arange(self._window, device=starts.device)
            # Indexing puts the frames next to the samples.
            window = self._resident[name][rows.unsqueeze(1), ..., frames, :]
            batch[name] = window.movedim(1, -2).contiguous()
        return batch

    def _from_data(self, rows: Tensor, starts: Tensor) -> Fields:
        """Read a batch from the data set. Of a trajectory, only the window is read."""
        counts = dict.fromkeys(self._stepped, self._window)
        data = cut_frames(self._data[rows.numpy()], counts, starts.tolist())
        if self._thinning:
            seeds = [[self._seed, self._epoch, row] for row in rows.tolist()]
            data = some_points(data, POINTS_A_STEP, seeds)
        batch = packed(data)
        fields = encode(batch, self._scalings)
        return {k: values.to(self._device, non_blocking=True) for k, values in fields.items()}

    def _disturb(self, batch: Fields, step: int, rows: slice) -> None:
        for index, name in enumerate(self._schema.outputs):
            given = batch[name][..., : self._schema.history, :]
            random = np.random.default_rng([self._seed, step, index, 1])
            noise = random.standard_normal((rows.stop, *given.shape[1:]), np.float32)[rows]
            given += self._noise * torch.from_numpy(noise).to(self._device, non_blocking=True)


def _room(device: torch.device) -> int:
    """Return how many values may stay on a device.

    Most of a GPU's free memory is left for the steps.
    """
    most = RESIDENT_VALUES["cpu" if device.type == "cpu" else "other"]
    if device.type != "cuda":
        return most
    return min(most, torch.cuda.mem_get_info(device)[0] // 4 // torch.float32.itemsize)


def _part(rows: range, index: int, parts: int) -> range:
    return rows[index * len(rows) // parts : (index + 1) * len(rows) // parts]
