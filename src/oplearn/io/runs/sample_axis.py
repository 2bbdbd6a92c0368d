"""Which axis of these files' arrays counts the samples, or is each file one run?"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from oplearn.data.describe import Axes
from oplearn.data.lazy import Shape
from oplearn.io.formats.tiles import moved_to_front
from oplearn.io.reading import Labelled, Reading, axis_through
from oplearn.io.runs.units import check_coordinate_units

COORDINATE = re.compile(r"(?:.*/)?(?:grid_?)?([xyzt])(?:imes?|s|[-_]?(?:grid|coord\w*))?", re.I)
# As in a Dataset: a first or last axis up to this long may hold components.
SHORT = 4
# A few files, each with this many rows, look more like stacks than like runs.
FEW_FILES, MANY_ROWS = 10, 100


def coordinate_label(name: str) -> str:
    """Return x, y, z or t for a name such as `grid_x` or `time`, and "" for any other."""
    match = COORDINATE.fullmatch(name)
    return match[1].lower() if match else ""


def samples_first(axes: Axes) -> Axes:
    """Return the arrays' labels once `arrange` has moved their samples: "n x y" for "x y n"."""

    def moved(text: str) -> str:
        words = str(text).split()
        if words.count("n") != 1:
            return text
        return " ".join(["n", *(word for word in words if word != "n")])

    if isinstance(axes, Mapping):
        return {name: moved(text) for name, text in axes.items()}
    return moved(axes) if isinstance(axes, str) else axes


def arrange(readings: Sequence[Reading], axes: Axes) -> list[Reading]:
    """Put the samples of each reading first, and give coordinates to the axes that `axes` labels.

    Raises:
        OplearnError: If the files give a coordinate in different units.
    """
    check_coordinate_units(readings)
    if axes is None:
        return list(readings)
    moved = [with_samples_first(reading, axes) for reading in readings]
    return [_with_coordinates(reading, samples_first(axes)) for reading in moved]


def labels_of(name: str, shape: Shape, axes: Axes, without: str = "") -> list[str]:
    """Return a label for each axis of this array, or no labels if those in `axes` do not fit.

    An axis of length one that `axes` leaves out gets the label "".
    """
    text = axes.get(name, "") if isinstance(axes, Mapping) else axes
    given = [word for word in str(text).split() if word != without]
    for words in (given, [word for word in given if word != "c"]):
        if len(words) == len(shape):
            return words
        if len(words) == len(_long(shape)):
            remaining = iter(words)
            return [next(remaining) if length != 1 else "" for length in shape]
    return []


def with_samples_first(reading: Reading, axes: Axes, shared: Collection[str] = ()) -> Reading:
    """Return the reading with the axis that `axes` labels n in front, but for `shared` arrays."""
    if reading.origins or (reading.dimensions and reading.stacked):
        return reading  # the file itself says where its samples lie
    fields = {k: entry for k, entry in reading.data_fields().items() if k not in shared}
    labels = {name: labels_of(name, entry.values.shape, axes) for name, entry in fields.items()}
    at = {name: words.index("n") for name, words in labels.items() if words.count("n") == 1}
    if not any(at.values()):
        return reading
    largest = max(at, key=lambda name: fields[name].values.size)
    count, last = fields[largest].values.shape[at[largest]], labels[largest][-1] == "n"
    # The other arrays, such as a matrix of parameters, follow where their shapes allow.
    for name in fields.keys() - at.keys():
        fitting = [axis for axis, n in enumerate(fields[name].values.shape) if n == count]
        at[name] = fitting[-1 if last else 0] if fitting else 0
    moved = dict(reading.fields)
    for name, axis in at.items():
        entry = fields[name]
        if axis:
            geometry = list(((None,) * entry.values.ndim + entry.geometry)[-entry.values.ndim :])
            del geometry[axis]
            values = moved_to_front(entry.values, [axis])
            moved[name] = replace(entry, values=values, labels=None, geometry=tuple(geometry))
    return replace(reading, fields=moved, stacked=True)


def _with_coordinates(reading: Reading, axes: Axes) -> Reading:
    """Return the reading with each labelled axis on the vector of that name, as x on `grid_x`."""
    vectors = {
        (coordinate_label(name), entry.values.size): entry.values
        for name, entry in reading.fields.items()
        if entry.not_data and entry.values.ndim == 1 and coordinate_label(name)
    }
    if not vectors or reading.layout or reading.dimensions:
        return reading
    fields = dict(reading.fields)
    for name, entry in reading.data_fields().items():
        shape = entry.values.shape
        if words := labels_of(name, shape, axes) or labels_of(name, shape, axes, without="n"):
            stated = ((None,) * len(shape) + entry.geometry)[-len(shape) :]
            geometry = tuple(
                axis_through(word, np.asarray(vectors[word, n])) if (word, n) in vectors else axis
                for word, n, axis in zip(words, shape, stated, strict=True)
            )
            fields[name] = replace(entry, geometry=geometry)
    return replace(reading, fields=fields)


def is_stacked(readings: Sequence[Reading], axes: Axes) -> bool | None:
    """Tell whether each file is a stack of samples, and not one run; None if both would fit.

    The answer comes from `axes`, or else from the file, or else from the shapes.
    """
    first = readings[0]
    if (answer := _from_axes(first, axes)) is not None:
        return answer
    if first.stacked is not None:
        return first.stacked
    return True if len(readings) == 1 else _from_shapes(readings)


def both_readings(readings: Sequence[Reading]) -> str:
    """Return the refusal for files that may be either single runs or stacks of samples."""
    name, entry = max(readings[0].data_fields().items(), key=lambda item: item[1].values.size)
    labels = "xyz"[: len(_long(entry.values.shape))]
    return (
        f"{name!r} has shape {entry.values.shape} in {readings[0].place}, one of {len(readings)} "
        "files, which is ambiguous. Say with axes= (--axes) whether each file is one run, "
        f"'n {' '.join(labels)}', or a stack of samples, 'n {' '.join(labels[:-1])}'."
    )


def first_axis_warning(entry: Labelled, readings: Sequence[Reading]) -> str:
    """Return the warning for a field whose first axis was taken for the samples on weak evidence.

    For any other field, return the warning that it has already.
    """
    place, shape = readings[0].place, entry.values.shape
    if entry.per_file and entry.count > 1 and len(readings) == 1:
        return (
            f"it is one number, while {place} is read as a stack of {entry.count} samples. If the "
            "file is one run, label every axis of its arrays with axes= (--axes), as in 'n x y' "
            "for a matrix"
        )
    if len(readings) == 1 and _may_have_samples_last(entry, readings[0]):
        labels = " ".join("xyz"[: len(shape) - 1])
        return (
            f"its shape is {shape}, and the samples are taken to lie along the first axis. If "
            f"they lie along the last, say axes='{labels} n' (--axes), which permutes the axes"
        )
    return entry.warning


def _may_have_samples_last(entry: Labelled, reading: Reading) -> bool:
    """Tell whether a field's last axis may be the one that counts the samples.

    It may if it is as long as a vector of data, or follows a square or a cube.
    """
    shape = entry.values.shape
    if not 2 <= len(shape) <= 4 or shape[0] in (1, shape[-1]) or shape[-1] <= SHORT:
        return False
    if entry.geometry_by_axis()[-1]:
        return False  # it has coordinates
    shapes = [_long(other.values.shape) for other in reading.data_fields().values()]
    if shape[:1] in shapes:
        return False
    return shape[-1:] in shapes or (len(shape) > 2 and len(set(shape[:-1])) == 1)


def _long(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def _from_axes(reading: Reading, axes: Axes) -> bool | None:
    for name, entry in sorted(reading.data_fields().items(), key=lambda item: -item[1].values.ndim):
        text = axes.get(name) if isinstance(axes, Mapping) else axes
        shape = entry.values.shape
        if text is None or not _long(shape) or (reading.layout and entry.labels is not None):
            continue
        labels = str(text).split()[1:]
        # A label may stand for an axis of length one, but hardly a spatial label.
        spelt_out = len(labels) == len(shape) - 1 and all(
            length > 1 or label in "ct" for label, length in zip(labels, shape[1:], strict=True)
        )
        if spelt_out or len(labels) == len(_long(shape[1:])):
            return True
        if len(labels) in (len(shape), len(_long(shape))):
            return False
    return None


def _from_shapes(readings: Sequence[Reading]) -> bool | None:
    files = [[e.values.shape for e in reading.data_fields().values()] for reading in readings]
    for shapes in files:
        if len({shape[0] for shape in shapes if len(_long(shape)) > 1}) != 1:
            return False
    shapes = files[0]
    widest = max(shapes, key=lambda shape: len(_long(shape)))
    rows, long = widest[0], _long(widest)
    has_scalars = any(not _long(shape) for shape in shapes)
    has_columns = any(_long(shape) == (rows,) for shape in shapes) and not has_scalars
    if rows == 1:
        return False
    if len(long) > 3:
        return min(long[0], long[-1]) > SHORT or has_columns
    if len(long) == 3 and has_columns:
        return True
    if len(long) == 3:
        # With a short axis the Dataset asks, as it does for any such array.
        like_a_stack = long[1] == long[2] and len(files) < rows
        is_run = len(set(long)) == 1 or long[-1] <= SHORT or (has_scalars and not like_a_stack)
        return False if is_run else None
    few_and_long = len(files) < FEW_FILES and rows >= MANY_ROWS and long[0] != long[1]
    return None if has_columns or (few_and_long and not has_scalars) else False
