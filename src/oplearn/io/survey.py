"""What a source holds, without asking the user anything."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from oplearn.base.errors import OplearnError
from oplearn.data.field import Field
from oplearn.data.grid import FRAMES, Axis
from oplearn.data.provenance import Locator
from oplearn.data.ragged import Ragged
from oplearn.data.values import Values
from oplearn.io.assemble import (
    Samples,
    cautions,
    choose_rows,
    describe,
    geometry_by_label,
    labels_text,
    locator,
    values_of,
)
from oplearn.io.frames import split_frames
from oplearn.io.points import admit_points, looks_like_points, samples_of
from oplearn.io.reading import Labelled, Reading
from oplearn.io.runs.gather import gather
from oplearn.io.runs.sources import Source
from oplearn.io.stride import check_stride, strided_field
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
    check_stride(stride)
    reading = gather(source)
    guess = "" if reading.points else looks_like_points(reading)
    if guess:
        reading = gather(source, points=guess)
    if reading.points or guess:
        reading, stride = admit_points(reading, reading.points or guess), 1
    if not reading.trajectories:
        reading = split_frames(reading)
    reading.faults |= {name: e.uneven for name, e in reading.fields.items() if e.uneven}
    reading.fields = {name: e for name, e in reading.fields.items() if not e.uneven}
    count = _main_count(reading)
    rows = choose_rows(samples if count else None, count, reading.place)

    result = Survey(reading.layout or "plain arrays", rows, locator(reading, rows))
    result.points, result.guessed_points = reading.points, bool(guess)
    result.left_out = reading.faults | left_aside(reading)
    if reading.doubt:
        result.doubts, result.assumes_runs = [reading.doubt], True
    points = reading.fields[reading.points].values.shape[-2] if reading.points else 0
    for name, entry in reading.data_fields().items():
        if entry.count == count:
            _add(result, name, entry, stride, points)
        else:
            result.left_out[name] = (
                f"{name!r} has shape {entry.values.shape} in {reading.origins[name]}, but the "
                f"other fields have {count} samples."
            )
    task = suggest_task(reading)
    if task and all(name in result.fields for side in task for name in side):
        result.task = task
    return result


def _on_points(entry: Labelled, rows: range) -> Values:
    samples = samples_of(entry)
    return Ragged(samples[row] for row in rows).padded()


def _main_count(reading: Reading) -> int:
    """The number of samples that most of the values have."""
    weights: Counter[int] = Counter()
    for entry in reading.data_fields().values():
        weights[entry.count] += entry.values.size
    return max(weights, key=weights.__getitem__, default=0)


def _add(result: Survey, name: str, entry: Labelled, stride: int, points: int) -> None:
    labels = None if entry.labels is None else labels_text(entry.labels)
    whole = strided = None
    if result.points:
        lengths = [length for length in entry.values.shape[1:] if length != 1]
        if not lengths or (len(lengths) <= 2 and points in lengths):
            result.fields[name] = Found(partial(_on_points, entry, result.rows), None, entry.unit)
        else:
            result.left_out[name] = f"it does not have a value for each point of {result.points!r}"
        return
    time = next((a for a in entry.geometry if isinstance(a, Axis) and a.nodes == FRAMES), None)
    try:
        whole = describe(name, entry, labels, time)
    except OplearnError as error:
        result.doubts.append(str(error))
    else:
        result.doubts += cautions(name, entry, geometry_by_label(name, entry, labels, time))
        strided = strided_field(name, whole, stride)
    read = partial(values_of, entry, result.rows, whole, stride)
    result.fields[name] = Found(read, strided, entry.unit)
