"""Everything that the report shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.data.batch import Batch
from oplearn.data.cells import Cells
from oplearn.data.schema import Schema

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Example:
    """One sample: where it is stored, its fields, the prediction, and each output's error."""

    place: str
    given: Batch
    truth: Batch
    prediction: Batch
    errors: Mapping[str, float]
    cells: Cells


@dataclass(frozen=True)
class Spectrum:
    """Amplitudes at wavenumbers 0, 1, 2 and so on, as shares of the truth's norm."""

    truth: Array
    error: Array


@dataclass(frozen=True)
class Findings:
    """A model's record, and how it did on the samples that it was scored on.

    Attributes:
        schema: With the grids of those samples.
        errors: Each output's relative error in each sample.
        examples: The "best", "median" and "worst" sample.
        scalars: The true and the predicted values of each scalar output.
    """

    record: Mapping[str, Any]
    weights: int
    schema: Schema
    logarithmic: set[str]
    errors: Mapping[str, Array]
    examples: Mapping[str, Example]
    spectra: Mapping[str, Spectrum]
    scalars: Mapping[str, tuple[Array, Array]]
