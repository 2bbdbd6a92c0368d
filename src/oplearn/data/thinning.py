"""Random subsets of the points of large meshes, so that a training step has a bounded cost."""

from collections.abc import Sequence

import numpy as np

from oplearn.data.dataset import Dataset, from_fields
from oplearn.data.ragged import Ragged


def some_points(data: Dataset, count: int, seeds: Sequence[Sequence[int]]) -> Dataset:
    """Return each sample on a random subset of its points, which keep their weights."""
    values, fields = data.inputs | data.outputs, dict(data.fields)
    for name, field in data.fields.items():
        if field.on_points and field.space.shape[0] > count:
            axis, samples = field.layout.index("p"), Ragged()
            for sample, seed in zip(values[name], seeds, strict=True):
                points = sample.shape[axis]  # The fields of one part draw the same points.
                random = np.random.default_rng(seed)
                chosen = random.choice(points, min(points, count), replace=False)
                samples.append(np.take(sample, chosen, axis))
            values[name], fields[name] = samples, field.on_mesh_of(count)
    return from_fields(values, fields, data.inputs, data)
