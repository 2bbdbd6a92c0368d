"""Everything that the report and the explorer show."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.data.batch import Batch
from oplearn.data.field import Field
from oplearn.data.schema import Schema

Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Example:
    """One sample: where it is stored, its fields, the prediction, and each output's error."""

    place: str
    given: Batch
    truth: Batch
    prediction: Batch
    errors: Mapping[str, float]


@dataclass(frozen=True)
class Spectrum:
    """Amplitudes at wavenumbers 0, 1, 2 and so on, as shares of the truth's norm."""

    truth: Array
    error: Array


@dataclass(frozen=True)
class Parity:
    """True and predicted values of one output: some from all over, and each sample's peak.

    `ends` are the least and the greatest true value.
    """

    truth: Array
    prediction: Array
    true_peaks: Array
    predicted_peaks: Array
    ends: tuple[float, float]


@dataclass(frozen=True)
class Findings:
    """A model's record, and how it did on the samples that it was scored on.

    Attributes:
        schema: With the grids of those samples.
        errors: Each output's relative error in each sample.
        examples: The "worst" and the "median" sample.
        ranges: For each input, its least and greatest value in training, and its unit.
        choices: For each input that takes only some values, those.
        related: The groups of inputs that did not vary independently.
        influences: By output and input, the share of the output's changes that it causes.
    """

    record: Mapping[str, Any]
    weights: int
    schema: Schema
    logarithmic: set[str]
    errors: Mapping[str, Array]
    examples: Mapping[str, Example]
    spectra: Mapping[str, Spectrum]
    parities: Mapping[str, Parity]
    ranges: Mapping[str, tuple[float, float, str]] = field(default_factory=dict)
    choices: Mapping[str, list[str]] = field(default_factory=dict)
    related: list[list[str]] = field(default_factory=list)
    influences: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Dial:
    """A scalar input of the explorer, with its range of training. With `log` it spans decades.

    If it has `choices`, it takes only those values, each of which has a text.
    """

    label: str
    unit: str
    low: float
    high: float
    log: bool = False
    choices: Mapping[float, str] = field(default_factory=dict)

    def position(self, value: float) -> float:
        """Where its slider stands for this value."""
        value = min(max(value, self.low), self.high)
        return float(np.log10(value)) if self.log else value

    def value_at(self, position: float) -> float:
        return min(max(10**position if self.log else position, self.low), self.high)


@dataclass(frozen=True)
class View:
    """One prediction in the explorer.

    Attributes:
        values: Packed, without the sample axis: each output, and the ends of its band if any.
        times: Those of each output's frames, where they are known.
        given: The inputs. Its fields describe the outputs too.
        flags: Why the prediction is not to be trusted.
        logarithmic: The outputs that span decades.
        varied: For each output and component, whether it varied in training.
    """

    outputs: Mapping[str, Field]
    values: Mapping[str, Array]
    times: Mapping[str, Array]
    given: Batch
    flags: list[str]
    logarithmic: set[str]
    varied: Mapping[str, list[bool]]

    def places(self, name: str) -> Array:
        return self.given.positions(name)[0]

    def frame_times(self, name: str) -> Array:
        return self.times.get(name, np.arange(1.0, 1 + self.values[name].shape[-2]))

    def bounds(self, name: str) -> list[Array]:
        """The lower and the upper end of its band, or nothing."""
        ends = [f"{name}_{end}" for end in ("lower", "upper")]
        return [self.values[end] for end in ends if end in self.values.keys() - self.outputs.keys()]
