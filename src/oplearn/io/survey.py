"""What a source holds, without asking the user anything."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from oplearn.base.errors import OplearnError
from oplearn.data.field import Field
from oplearn.data.provenance import Locator
from oplearn.data.ragged import Ragged
from oplearn.data.values import Values
from oplearn.io.assemble import assemble, choose_rows, main_count, values_of
from oplearn.io.load import open_reading
from oplearn.io.points import looks_like_points
from oplearn.io.reading import Labelled, Reading
from oplearn.io.request import Request, Samples
from oplearn.io.runs.sources import Source
from oplearn.io.task import Task, left_aside, suggest_task


@dataclass(frozen=True)
class Found:
    """One field, still unread.

    Attributes:
        read: Returns the values. A format that cannot be read in parts is then in memory whole.
        field: How `load` would describe it; None if its axes are ambiguous, or it is on points.
    """

    read: Callable[[], Values]
    field: Field | None
    unit: str


@dataclass
class Survey:
    """Every usable field of a source, all with the same number of samples.

    Attributes:
        layout: The name of the known layout, or "plain arrays".
        rows: The chosen samples.
        locate: Where a row of a field is stored, such as "sample 3 of runs.h5".
        task: The inputs and outputs that `load` would choose, or None if it would ask.
        left_out: The reason for each entry that is not among `fields`.
        doubts: What `load` would ask about the axes, or warn of.
        assumes_runs: Whether files that may be runs or stacks were taken for runs.
        points: The coordinates of the points that the fields lie on, if they do.
    """

    layout: str
    rows: range
    locate: Locator
    fields: dict[str, Found] = field(default_factory=dict)
    task: Task | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    assumes_runs: bool = False
    points: str = ""
    guessed_points: bool = False


def survey(source: Source, *, stride: int = 1, samples: Samples = None) -> Survey:
    request = Request(stride=stride, samples=samples)
    reading = open_reading(source, request)
    if guess := "" if reading.points else looks_like_points(reading):
        reading = open_reading(source, replace(request, points=guess))
    reading.faults |= {name: e.uneven for name, e in reading.fields.items() if e.uneven}
    reading.fields = {name: e for name, e in reading.fields.items() if not e.uneven}
    count = main_count(reading)
    rows = choose_rows(samples if count else None, count, reading.place)

    result = Survey(
        reading.layout or "plain arrays",
        rows,
        lambda name, row: reading.origins[name].locate(rows[row]),
    )
    result.points, result.guessed_points = reading.points, bool(guess)
    result.left_out = reading.faults | left_aside(reading)
    if reading.doubt:
        result.doubts, result.assumes_runs = [reading.doubt], True
    points = reading.fields[reading.points].values.shape[-2] if reading.points else 0
    for name, entry in reading.data_fields().items():
        if entry.count == count:
            _add(result, reading, name, request, points)
        else:
            result.left_out[name] = (
                f"{name!r} has shape {entry.values.shape} in {reading.origins[name]}, but the "
                f"other fields have {count} samples."
            )
    task = suggest_task(reading)
    if task and all(name in result.fields for side in task for name in side):
        result.task = task
    return result


def _whole(entry: Labelled, rows: range) -> Values:
    values = values_of(entry, rows)
    return values.padded() if isinstance(values, Ragged) else values


def _add(result: Survey, reading: Reading, name: str, request: Request, points: int) -> None:
    entry = reading.fields[name]
    found = Found(partial(_whole, entry, result.rows), None, entry.unit)
    if result.points:
        lengths = [length for length in entry.values.shape[1:] if length != 1]
        if not lengths or entry.labels or (len(lengths) <= 2 and points in lengths):
            result.fields[name] = found
        else:
            result.left_out[name] = f"it does not have a value for each point of {result.points!r}"
        return
    result.doubts += [f"Field {name!r}: {entry.caution}."] if entry.caution else []
    alone = replace(
        reading, fields=reading.fields | {name: replace(entry, caution="")}, trajectories=False
    )
    try:
        data = assemble(alone, [name], [], request)
    except OplearnError as error:
        result.doubts.append(str(error))
    else:
        values = data.inputs[name]
        read = values.padded if isinstance(values, Ragged) else lambda: values
        found = Found(read, data.fields[name], entry.unit)
    result.fields[name] = found
