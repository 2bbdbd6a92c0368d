"""A short way through `predict`, for a closed-form model that is asked about a few scalars.

It takes only plain numbers within the range of training, about which no check would say anything.
"""

from itertools import chain
from typing import Any

import numpy as np

from oplearn.data.predicted import Predicted
from oplearn.operators.in_numpy import in_numpy
from oplearn.surrogate.engine import Engine

_MOST_SAMPLES = 16


class Shortcut:
    def __init__(self, engine: Engine) -> None:
        schema, runs = engine.schema, engine.summary.runs
        self._names, self._outputs = list(schema.inputs), dict(schema.outputs)
        self._tensors = list(chain(engine.operator.parameters(), engine.operator.buffers()))
        self._versions, self._function = self._present_versions(), None
        scalars = all(not field.layout and name in runs for name, field in schema.inputs.items())
        plain = not (schema.frames or schema.geometry.vanishing or schema.missing is not None)
        if scalars and plain and not engine.unusable:
            self._function = in_numpy(engine.operator, engine.scalings, self._names)
            self._low, self._high = np.array([runs[k].aminmax() for k in self._names]).T

    def is_stale(self) -> bool:
        """Whether a user has changed the weights."""
        return bool(self._function) and self._present_versions() != self._versions

    def __call__(self, inputs: Any) -> Predicted | None:
        """None if these inputs have to take the usual way."""
        if not (self._function and type(inputs) is dict and len(inputs) == len(self._names)):
            return None
        columns = [inputs.get(name) for name in self._names]
        counts = {len(one) if one.ndim == 1 else 0 for one in columns if type(one) is np.ndarray}
        count = counts.pop() if counts else 1
        if counts or not (0 < count <= _MOST_SAMPLES and all(map(_is_numeric, columns))):
            return None
        x = np.empty((count, len(columns)))
        for index, column in enumerate(columns):
            x[:, index] = column
        if not ((self._low <= x) & (x <= self._high)).all():
            return None
        found, arrays = self._function(x), {}
        for name, field in self._outputs.items():
            if not np.isfinite(found[name]).all():
                return None
            arrays[name] = field.unpack(found[name].reshape(count, *field.shape, -1)).copy()
        return Predicted(arrays, self._outputs)

    def _present_versions(self) -> list[int]:
        return [0 if one.is_inference() else one._version for one in self._tensors]


def _is_numeric(values: Any) -> bool:
    if type(values) is np.ndarray:
        return values.dtype.kind in "fi"
    return isinstance(values, float | np.floating) or type(values) is int
