"""A short way through `predict`, for a few samples that are just like those of training.

It takes only plain arrays of the training shapes, about which the checker finds nothing.
"""

from collections.abc import Mapping
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from oplearn.data.axis import Numbers
from oplearn.data.masks import is_fill_value
from oplearn.data.predicted import Predicted
from oplearn.operators.in_numpy import in_numpy
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.inputs import findings_of, has_scalars

_MOST_SAMPLES = 16
_MOST_NODES = 2**15  # of several samples


class Shortcut:
    """Predicts from tables that are made once. A closed form of scalars runs in NumPy."""

    def __init__(self, engine: Engine) -> None:
        schema = engine.schema
        self._engine, self._inputs, self._outputs = engine, schema.inputs, dict(schema.outputs)
        self._precise, self._output_shapes = has_scalars(engine, {}), schema.output_shapes
        self._shapes = {name: field.array_shape for name, field in schema.inputs.items()}
        nodes = max(prod(field.shape) for field in schema.fields.values())
        self._most = min(_MOST_SAMPLES, max(1, _MOST_NODES // nodes))
        plain = not any(f.frames or f.is_geometry or f.categories for f in schema.fields.values())
        self._open = plain and not (schema.geometry.masks or engine.unusable)
        self._open &= schema.missing is None

        self._tensors = list(chain(engine.operator.parameters(), engine.operator.buffers()))
        self._function = None
        scalars = [one.name for one in engine.region.columns if not one.described.layout]
        if self._open and scalars == list(self._inputs) and not schema.geometry.vanishing:
            self._function = in_numpy(engine.operator, engine.scalings, scalars)
            self._floors = np.hstack([engine.floors.get(name, -np.inf) for name in scalars])
        self._copied = self._weights()

    def is_stale(self) -> bool:
        """Tell whether a user has changed the weights that the shortcut has copied."""
        return self._weights() != self._copied

    def __call__(self, inputs: Any) -> Predicted | None:
        """Return the prediction, or None if these inputs have to take the usual way."""
        if not (self._open and type(inputs) is dict and (count := self._count(inputs))):
            return None
        outputs = (self._in_numpy if self._function else self._by_engine)(inputs, count)
        if outputs is None or not all(np.isfinite(values).all() for values in outputs.values()):
            return None
        arrays = {
            name: field.unpack(outputs[name].reshape(count, *field.shape, -1)).copy()
            for name, field in self._outputs.items()
        }
        return Predicted(arrays, self._outputs)

    def _count(self, inputs: dict[str, Any]) -> int:
        """Return the number of samples, or 0 if an input is not as in training."""
        if inputs.keys() != self._shapes.keys():
            return 0
        counts = set()
        for name, shape in self._shapes.items():
            values = inputs[name]
            if type(values) is np.ndarray:
                fits = values.ndim and values.shape[1:] == shape and values.dtype.kind in "fi"
                counts.add(len(values) if fits else 0)
            elif shape or not (isinstance(values, float | np.floating) or type(values) is int):
                return 0
        count = counts.pop() if counts else 1
        return 0 if counts or count > self._most else count

    def _in_numpy(self, inputs: dict[str, Any], count: int) -> Mapping[str, Numbers] | None:
        assert self._function is not None
        x = np.empty((count, len(inputs)))
        for index, name in enumerate(self._inputs):
            x[:, index] = inputs[name]
        inside = (x > self._floors).all() and not any(self._engine.region.findings(x))
        return self._function(x) if inside else None

    def _by_engine(self, inputs: dict[str, Any], count: int) -> Mapping[str, Numbers] | None:
        engine, given, scaled = self._engine, {}, {}
        for name, field in self._inputs.items():
            values = inputs[name]
            values = given[name] = field.pack(values if np.ndim(values) else np.full(count, values))
            low, high = float(values.min()), float(values.max())
            if not np.isfinite([low, high]).all() or is_fill_value(low) or is_fill_value(high):
                return None
            scaled[name] = engine.scalings[name].encode_array(values)
        if any(findings_of(engine, given, scaled)):
            return None
        return engine.run(given, self._output_shapes, precise=self._precise)

    def _weights(self) -> list[bytes]:
        """Return the weights' bytes, since PyTorch does not count a change of `weight.data`."""
        return [one.numpy(force=True).tobytes() for one in self._tensors] if self._function else []
