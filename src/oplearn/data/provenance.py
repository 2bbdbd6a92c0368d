"""What is known of a data set's runs beside their fields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from oplearn.data.cells import Cells

Locator = Callable[[str, int], str]


def _by_number(name: str, row: int) -> str:
    return f"sample {row}"


@dataclass(frozen=True, eq=False)
class Provenance:
    """Rows count as in the whole source, however a data set was indexed afterwards.

    Attributes:
        names: Each run's name. Without names, runs go by their number.
        locate: Says where a field of a run is stored, such as "sample 3 of runs.h5".
        cells: The cells of each run's mesh.
        unused: The source's scalars that were not chosen as fields, with a value for each run.
        predicted: Whether the outputs came from a model, so that they are no truth.
    """

    names: Sequence[str] | None = None
    locate: Locator = _by_number
    cells: Sequence[Cells] | None = None
    unused: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    predicted: bool = False
