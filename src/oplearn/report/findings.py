"""Everything that the report shows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.schema import Schema
from oplearn.report.scene import Scene


@dataclass(frozen=True, eq=False)
class Example:
    """One run: its name, its fields, the prediction, and each predicted output's relative error.

    Attributes:
        input_scenes, scenes: Where the inputs and the outputs lie that are no scalars.
    """

    run: str
    given: Batch
    truth: Batch
    prediction: Batch
    errors: Mapping[str, float]
    input_scenes: Mapping[str, Scene]
    scenes: Mapping[str, Scene]


@dataclass(frozen=True)
class Spectrum:
    """Amplitudes at wavenumbers 0, 1, 2 and so on, as shares of the truth's norm."""

    truth: Numbers
    error: Numbers


@dataclass(frozen=True)
class Parity:
    """True and predicted values of one output: some from all over, and each run's peak."""

    truth: Numbers
    prediction: Numbers
    true_peaks: Numbers
    predicted_peaks: Numbers

    @property
    def peak_errors(self) -> Numbers:
        """Return each run's error of the peak, negative where that is too near to zero."""
        return np.abs(self.predicted_peaks) - np.abs(self.true_peaks)


@dataclass(frozen=True)
class Output:
    """How the model did on one output, on the runs that this was scored on.

    Attributes:
        errors: The relative error of each run.
        worst: The run with the largest error anywhere.
        ends: The least and the greatest true value in all runs, those of training too.
        peak_output: A scalar output that equals this field's peak in all runs.
        dip_error: The mean error of its lowest value, if it `dips` in some run.
        band_widths: The mean and the greatest width of its band.
        influences: The total Sobol index of each parameter for it, or for its peak.
    """

    errors: Numbers
    worst: Example
    parity: Parity
    spectrum: Spectrum | None
    ends: tuple[float, float]
    peak_output: str | None = None
    dip_error: float | None = None
    band_widths: tuple[float, float] | None = None
    influences: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Findings:
    """A model's record, and how it did on the runs that it was scored on.

    Attributes:
        schema: The model's fields, with the grids of those runs.
        median: The run whose errors are in the middle.
        needs_mesh: Whether each new design has to come with its mesh.
        ranges: For each input and for the time, its least and greatest value in training, and unit.
        choices: For each input that takes only some values, the texts of those values.
        related: The groups of inputs that did not vary independently.
    """

    record: Mapping[str, Any]
    weights: int
    schema: Schema
    logarithmic: set[str]
    outputs: Mapping[str, Output]
    median: Example
    needs_mesh: bool
    ranges: Mapping[str, tuple[float, float, str]] = field(default_factory=dict)
    choices: Mapping[str, list[str]] = field(default_factory=dict)
    related: list[list[str]] = field(default_factory=list)
