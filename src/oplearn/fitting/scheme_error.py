"""What solved runs have beyond the residual's scheme, as a task for a small model to learn."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oplearn.data.axis import Numbers
from oplearn.data.dataset import Dataset, from_fields
from oplearn.data.field import Field
from oplearn.physics.system import Samples, System
from oplearn.surrogate.engine import Engine

_AT_ONCE = 2**15  # unknowns


@dataclass(frozen=True)
class Remainder:
    """The task of learning the true unknowns less those of some samples.

    Attributes:
        shown: Whether the samples' own unknowns are among the inputs.
    """

    system: System
    shown: bool

    def data(self, samples: Samples, truths: Numbers) -> Dataset:
        inputs = list(self._inputs(samples))
        outputs = [
            (name, name, *self._plain(name, values))
            for name, values in self.system.split(truths - samples.x).items()
        ]
        values = {name: field.unpack(array) for _, name, field, array in inputs + outputs}
        fields = {name: field for _, name, field, _ in inputs + outputs}
        sources = {name: source for source, name, *_ in inputs + outputs}
        symmetries = [_renamed(text, sources) for text in self.system.schema.symmetries]
        return from_fields(values, fields, [name for _, name, *_ in inputs], symmetries=symmetries)

    def corrected(self, engine: Engine, samples: Samples) -> Numbers:
        """Return the samples' unknowns plus the correction that `engine` has learned."""
        parts, size = [], max(1, _AT_ONCE // samples.x.shape[1])
        for first in range(0, len(samples), size):
            given = {k: v for _, k, _, v in self._inputs(samples[first : first + size])}
            outputs = engine.run(given, engine.schema.output_shapes, quick=True)
            parts.append(self.system.join(outputs))
        return samples.x + np.concatenate(parts)

    def _inputs(self, samples: Samples) -> Iterator[tuple[str, str, Field, Numbers]]:
        """Give each input with the field that it comes from, its name, description and values."""
        schema = self.system.schema
        for name, values in samples.given.items():
            if schema.history and schema.fields[name].frames:
                for frame in range(values.shape[-2]):
                    yield name, f"{name}:{frame}", *self._plain(name, values[..., [frame], :])
            else:
                yield name, name, schema.fields[name], values
        for name, values in self.system.split(samples.x).items() if self.shown else ():
            yield name, f"{name}:scheme", *self._plain(name, values)

    def _plain(self, name: str, values: Numbers) -> tuple[Field, Numbers]:
        """Return a field and its values, without the frame axis if they are of a trajectory."""
        field = self.system.schema.fields[name]
        return (field.frame, values[..., 0, :]) if self.system.schema.history else (field, values)


def _renamed(symmetry: str, sources: dict[str, str]) -> str:
    """Return the symmetry for fields that each change their sign as their source does."""
    steps = []
    for verb, *words in (step.split() for step in symmetry.split("+")):
        if verb == "negate":
            words = [name for name, source in sources.items() if source in words]
        steps.append(" ".join([verb, *words]))
    return " + ".join(steps)
