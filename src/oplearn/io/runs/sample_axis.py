"""Is the first axis of these files' arrays the samples, or is each file one run?"""

from collections.abc import Mapping, Sequence

from oplearn.data.describe import Axes
from oplearn.io.reading import Labelled, Reading
from oplearn.io.stored import Shape

# As in a Dataset: a first or last axis up to this long may hold components.
SHORT = 4
# A few files, each with this many rows, look more like stacks than like runs.
FEW_FILES, MANY_ROWS = 10, 100


def is_stacked(readings: Sequence[Reading], axes: Axes) -> bool | None:
    """The answer of `axes`, else of the file, else of the shapes; None if both readings fit."""
    first = readings[0]
    if (answer := _from_axes(first, axes)) is not None:
        return answer
    if first.stacked is not None:
        return first.stacked
    return True if len(readings) == 1 else _from_shapes(readings)


def both_readings(readings: Sequence[Reading]) -> str:
    """The refusal for files that may be either."""
    name, entry = max(readings[0].data_fields().items(), key=lambda item: item[1].values.size)
    labels = "xyz"[: len(_long(entry.values.shape))]
    return (
        f"{name!r} has shape {entry.values.shape} in {readings[0].place}, one of {len(readings)} "
        "files, which is ambiguous. Say with axes= (--axes) whether each file is one run, "
        f"'n {' '.join(labels)}', or a stack of samples, 'n {' '.join(labels[:-1])}'."
    )


def second_thoughts(entry: Labelled, readings: Sequence[Reading]) -> str:
    """A warning for a field of files that were taken for stacks, if it speaks against that."""
    place, shape = readings[0].place, entry.values.shape
    if entry.per_file and entry.count > 1 and len(readings) == 1:
        return (
            f"it is one number, while {place} is read as a stack of {entry.count} samples. If the "
            "file is one run, label every axis of its arrays with axes= (--axes), as in 'n x y' "
            "for a matrix"
        )
    if place.endswith(".mat") and len(shape) == 3 and shape[0] == shape[1] != shape[2]:
        return (
            f"its shape is {shape}, and the samples are taken to lie along the first axis. If "
            "they lie along the last, save permute(A, [3 1 2])"
        )
    return ""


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
