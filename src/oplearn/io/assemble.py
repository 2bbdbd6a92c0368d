"""From the chosen fields of a reading to arrays and their descriptions."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from oplearn.base.errors import OplearnError, warn
from oplearn.data.field import COMPONENTS, DROPPED, Field, read_layout
from oplearn.data.grid import AXIS_NAMES, Axis, Grid, grid_of
from oplearn.data.provenance import Locator
from oplearn.data.values import Values
from oplearn.io.reading import Geometry, Labelled, Reading
from oplearn.io.stride import strided_index

Samples = slice | range | None


def choose_rows(samples: Samples, count: int, place: str) -> range:
    if samples is None:
        return range(count)
    try:
        rows = samples if isinstance(samples, range) else range(count)[samples]
    except (TypeError, ValueError, IndexError):
        rows = None
    if not isinstance(rows, range):
        raise OplearnError(f"`samples` is a slice or a range, as in range(1000), not {samples!r}.")
    if not rows or not all(0 <= row < count for row in (rows[0], rows[-1])):
        raise OplearnError(f"{place} has samples 0 to {count - 1}, which {samples!r} does not fit.")
    return rows


def values_of(entry: Labelled, rows: range, whole: Field | None, stride: int) -> Values:
    """The chosen samples and nodes: unread where the file allows that, unless they are scalars."""
    stored = entry.values
    nodes = strided_index(whole, stride) if whole and stride > 1 else ()
    if stored.seekable and not entry.is_scalar:
        lazy = stored.lazy().subset(np.array(rows))
        return lazy.map(lambda block: block[nodes]) if nodes else lazy
    array = stored.whole()[nodes]
    if rows != range(entry.count):
        array = array[np.array(rows)]
    return np.require(array, array.dtype.newbyteorder("="), ["C", "W"])


def locator(reading: Reading, rows: range) -> Locator:
    origins = reading.origins
    return lambda name, row: origins[name].locate(rows[row])


def labels_text(labels: Iterable[str]) -> str:
    """The labels as `axes=` spells them."""
    return " ".join(("n", *labels))


def geometry_by_label(
    name: str, entry: Labelled, labels: str | None, time: Axis | None = None
) -> dict[str, Geometry]:
    """What the file says of each axis of the field's grid, in the order x, y, z, t.

    With the frame axis `time`, the field is a trajectory.
    """
    layout = read_layout(name, entry.values.shape, labels, frames=bool(time))
    stated = dict(zip(layout, entry.geometry_by_axis(), strict=True))
    stated |= {"t": time} if time else {}

    def along(label: str) -> Geometry:
        axis = stated[label]
        if not isinstance(axis, Axis):
            return axis
        # Seconds are not metres: an axis is time only where a label says so.
        return replace(axis, name=label) if (axis.name == "t") == (label == "t") else None

    return {label: along(label) for label in AXIS_NAMES if label in stated}


def describe(name: str, entry: Labelled, labels: str | None, time: Axis | None = None) -> Field:
    """The field as its file describes it, on the unit box where the file is silent."""
    layout = read_layout(name, entry.values.shape, labels, frames=bool(time))
    sizes = dict(zip(layout, entry.values.shape[1:], strict=True))
    axes = [
        axis if isinstance(axis, Axis) else replace(Grid().axes[0], name=label)
        for label, axis in geometry_by_label(name, entry, labels, time).items()
    ]
    shape = tuple(sizes[axis.name] for axis in axes)
    return Field(layout, shape, sizes.get(COMPONENTS, 1), grid_of(axes), entry.unit)


def cautions(name: str, entry: Labelled, geometry: Mapping[str, Geometry]) -> list[str]:
    texts = [entry.caution, *(text for text in geometry.values() if isinstance(text, str))]
    return [f"Field {name!r}: {text}." for text in dict.fromkeys(texts) if text]


def without_dropped(field: Field) -> str:
    return labels_text(label for label in field.layout if label != DROPPED)


@contextmanager
def about(reading: Reading) -> Iterator[None]:
    """Name the source in refusals that know only of fields."""
    try:
        yield
    except OplearnError as error:
        raise OplearnError(f"{reading.place}: {error}") from error


def warn_of(name: str, entry: Labelled, geometry: Mapping[str, Geometry]) -> None:
    for text in cautions(name, entry, geometry):
        warn(text)
