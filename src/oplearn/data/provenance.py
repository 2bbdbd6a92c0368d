"""What is known of a data set's runs beside their fields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from oplearn.data.axis import Numbers
from oplearn.data.cells import Cells
from oplearn.data.geometry import Geometry

Locator = Callable[[str, int], str]


def by_number(name: str, row: int) -> str:
    return f"sample {row}"


@dataclass(frozen=True, eq=False)
class Provenance:
    """What is known of a data set's runs beside their fields.

    Rows count as in the whole source, however a data set was indexed afterwards.

    Attributes:
        names: Each run's name. Without names, runs go by their number.
        locate: Says where a field of a run is stored, such as "sample 3 of runs.h5".
        cells: The cells of each run's mesh, and of its parts.
        unused: The source's scalars that were not chosen as fields, with a value for each run.
        missing: The fill value that was named. NaN says that there is none.
        predicted: Whether the outputs came from a model, so that they are no truth.
        on_cells: Whether values from mesh files lie on the cells. None for any other source.
        time_unit, length_unit: The symbols of the units that files stated for their coordinates.
        notes: How the source was read, for the user to know.
        source: What a writer needs to give results back in the source's form. Only `io` knows it.
        geometry: The masks and the mesh that screening found in the runs.
        quantities: The formulas of the outputs that were worked out from the other fields.
        descending: The axes along which predictions are to descend, as the runs' own outputs do.
    """

    names: Sequence[str] | None = None
    locate: Locator = by_number
    cells: Sequence[Cells] | None = None
    unused: Mapping[str, Numbers] = field(default_factory=dict)
    missing: float | None = None
    predicted: bool = False
    on_cells: bool | None = None
    time_unit: str = ""
    length_unit: str = ""
    notes: Sequence[str] = ()
    source: object = None
    geometry: Geometry = field(default_factory=Geometry)
    quantities: Mapping[str, str] = field(default_factory=dict)
    descending: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
