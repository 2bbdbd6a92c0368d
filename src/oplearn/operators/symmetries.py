"""A schema's symmetries, as they act on batches of packed fields."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from oplearn.base.errors import OplearnError
from oplearn.data.describe import Shapes
from oplearn.data.schema import Schema
from oplearn.data.symmetry import Symmetry, symmetry_group


class Group:
    """The symmetries that apply on grids of the given `shapes`. Element 0 is the identity."""

    def __init__(self, schema: Schema, device: torch.device, shapes: Shapes | None = None) -> None:
        fields = schema.fields
        for name, shape in (shapes or {}).items():
            fields[name] = fields[name].with_shape(shape)
        generators = []
        for text in schema.symmetries:
            with suppress(OplearnError):  # such as a swap on a grid that is no longer square
                symmetry_group([text], fields)
                generators.append(text)
        group = symmetry_group(generators, fields)
        self.elements = torch.arange(len(group), device=device)
        self.inverses = torch.tensor([_inverse(g, group) for g in group], device=device)
        self._tables = {}
        for name in fields:
            sources = torch.from_numpy(np.stack([g[name].source.ravel() for g in group]))
            turns = torch.from_numpy(np.stack([g[name].turn for g in group])).float()
            self._tables[name] = sources[:, :, None].to(device), turns.to(device)

    def __len__(self) -> int:
        return len(self.elements)

    def apply(self, fields: Mapping[str, Tensor], elements: Tensor) -> dict[str, Tensor]:
        """Change each sample by its own element."""
        changed = {}
        for name, values in fields.items():
            source, turn = (table[elements] for table in self._tables[name])
            flat = values.reshape(values.shape[0], source.shape[1], -1)
            moved, size = flat.gather(1, source.expand_as(flat)), turn.shape[-1]
            if size > 1:
                moved = moved.reshape(turn.shape[0], -1, size) @ turn.to(moved.dtype)
            changed[name] = (moved if size > 1 else moved * turn).view(values.shape)
        return changed


def _inverse(element: Symmetry, group: list[Symmetry]) -> int:
    """Return the index of the symmetry that undoes most of `element`.

    A node that repeats another comes back as that other.
    """

    def undone(other: Symmetry) -> int:
        total = 0
        for name, change in element.items():
            nodes = np.arange(0, change.source.size, 1 + 2 * (change.source.size // 1024))
            back = change.source.ravel()[other[name].source.ravel()[nodes]]
            total += np.array_equal(change.turn.T, other[name].turn) * int((back == nodes).sum())
        return total

    return int(np.argmax([undone(other) for other in group]))
