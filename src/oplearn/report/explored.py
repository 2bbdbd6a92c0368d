"""What the explorer's page needs of a model, and of one prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from oplearn.base.display import digits_for
from oplearn.data.axis import Numbers
from oplearn.report.scene import Scene
from oplearn.report.shown import Shown

STEPS = 200  # of a slider


@dataclass(frozen=True)
class Dial:
    """A scalar input, with its range of training. With `log` it spans decades.

    If it has `choices`, it takes only those values, each of which has a text.
    """

    label: str
    unit: str
    low: float
    high: float
    log: bool = False
    choices: Mapping[float, str] = field(default_factory=dict)

    def position(self, value: float) -> int:
        """Return the step of its slider that is nearest to this value."""
        return int(np.abs(self._values() - value).argmin())

    def value_at(self, position: float) -> float:
        """Return the value at a step of its slider, with just the digits that are shown."""
        return float(self.spelt(self._values()[round(position)]))

    def spelt(self, value: float) -> str:
        return self.choices.get(value) or f"{value:.{digits_for(self.low, self.high, 5)}g}"

    def _values(self) -> Numbers:
        return (np.geomspace if self.log else np.linspace)(self.low, self.high, STEPS + 1)


@dataclass(frozen=True)
class Drawn:
    """An input or an output in one prediction, packed and without the sample axis.

    Attributes:
        scene: Where it lies, unless it is a scalar.
        bounds: The lower and the upper end of its band, or nothing.
    """

    values: Numbers
    scene: Scene | None
    logarithmic: bool
    bounds: Sequence[Numbers] = ()


@dataclass(frozen=True)
class Prediction:
    """The outputs and the input fields by name, and why they are not to be trusted, if so."""

    outputs: Mapping[str, Drawn]
    inputs: Mapping[str, Drawn]
    flags: list[str]


class Explored(Protocol):
    """A model, and the runs that give its input fields.

    Attributes:
        usual: What is shown of each output at first.
        others: The other components of the outputs, and `inputs` those of the input fields.
    """

    runs: list[str]
    dials: list[Dial]
    promise: str | None
    warnings: list[str]
    usual: list[Shown]
    others: list[Shown]
    inputs: list[Shown]

    def values(self, run: int) -> list[float]: ...
    def predict(self, run: int, values: Sequence[float]) -> Prediction: ...
    def file(self, run: int, values: Sequence[float]) -> bytes: ...
