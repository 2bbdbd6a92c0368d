"""Results that a solver never wrote, where the file does not record that.

HDF5 knows which chunks were written, and the readers use that. But an array without chunks, the
rest of a chunk, a Zarr store and a mapped .npy file only hold zeros where the solver stopped. Those
are told from true zeros by where they lie: at the end of the file, and nowhere before.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import warn
from oplearn.data.describe import Axes
from oplearn.data.lazy import Box, LazyArray
from oplearn.io.reading import Labelled, Reading
from oplearn.io.runs.origin import Origin
from oplearn.io.runs.sample_axis import labels_of

# Files, or groups in them, of the formats in which an array is created first and filled later.
PREALLOCATED = re.compile(r"\.(h5|hdf5|mat|nc4?|cdf|zarr|npy)(/[^/]+)?$", re.I)
WAY_OUT = "If the zeros are true results, save the arrays as .npz, or pass them to oplearn.Dataset."


def mark_unwritten(
    reading: Reading, outputs: Collection[str], *, axes: Axes = None, trajectories: bool = False
) -> Reading:
    """Return the reading with NaN for the samples of its outputs that were not written, and warn.

    Inputs are left alone: a load that is zero in the last runs is nothing unusual.
    """
    fields = dict(reading.fields)
    ends = {name: _last_frame(name, fields[name], axes, trajectories) for name in outputs}
    last_frames = [frame for frame in ends.values() if frame]
    for name in outputs:
        entry, origin = fields[name], reading.origins[name]
        if entry.stopped:
            fields[name] = _without_stopped(name, entry, origin)
            continue
        if entry.parts or entry.per_file or entry.values.dtype.kind != "f":
            continue
        # An older .mat file, which is not seekable, was written in one piece.
        if not (entry.values.seekable and PREALLOCATED.search(origin.places[0])):
            continue
        cut_short = _cut_short(entry, last_frames) if ends[name] else []
        if rows := sorted({*_never_begun(entry.values, origin), *cut_short}):
            warn(
                f"Field {name!r} ends in zeros in {origin.locate(rows[0])}, which is how a file "
                "reads where a solver stopped before writing. Samples like that are taken for "
                f"failed runs, and read as NaN: {len(rows)} of {entry.count}. {WAY_OUT}"
            )
            fields[name] = replace(entry, values=_with_failed(entry.values, rows))
    return replace(reading, fields=fields)


def _without_stopped(name: str, entry: Labelled, origin: Origin) -> Labelled:
    """Return the field with NaN in place of the last frames of the runs that ended early."""
    rows = [row for row, _ in entry.stopped]
    warn(
        f"Field {name!r} ends in {origin.locate(rows[0])} {entry.stopped[0][1]}. Runs like that "
        f"are taken for failed, and read as NaN: {len(rows)} of {entry.count}. If they are "
        "complete, save the last frame of each run in a file of its own."
    )
    if not entry.parts:
        return replace(entry, values=_with_failed(entry.values, rows))
    parts = (_with_failed(one, [0]) if row in rows else one for row, one in enumerate(entry.parts))
    return replace(entry, parts=tuple(parts))


def _is_blank(values: NDArray[Any]) -> bool:
    return not np.nan_to_num(values).any()


def _is_zero(values: NDArray[Any]) -> bool:
    """Tell whether an array holds zeros and nothing else but NaN.

    What is all NaN has failed already.
    """
    return _is_blank(values) and bool((values == 0).any())


def _never_begun(values: LazyArray, origin: Origin) -> list[int]:
    """Return the samples of zeros at the end of each stack, unless earlier samples are zero too."""
    if origin.counts is None:
        return []
    rows: list[int] = []
    written: list[int] = []
    for start, stop in pairwise([0, *accumulate(origin.counts)]):
        end = stop
        while end > start and _is_blank(values[end - 1]):
            end -= 1
        rows += [row for row in range(end, stop) if _is_zero(values[row])]
        written += range(start, end)
    if not rows or not written or any(_is_zero(values[row]) for row in written):
        return []
    return rows


def _cut_short(entry: Labelled, last_frames: list[LazyArray]) -> list[int]:
    """Return the few runs whose last frame is zero in every output, though their first are not."""
    rows = [row for row in range(entry.count) if all(_is_zero(last[row]) for last in last_frames)]
    rows = [row for row in rows if not _is_blank(entry.values[row])]
    return rows if 2 * len(rows) < entry.count else []


def _last_frame(name: str, entry: Labelled, axes: Axes, trajectories: bool) -> LazyArray | None:
    field_labels = entry.labels or (("t",) if trajectories else ())
    labels = labels_of(name, entry.values.shape, axes) or ["n", *field_labels]
    if "t" not in labels[: entry.values.ndim] or entry.parts or not entry.values.seekable:
        return None
    axis = labels.index("t")
    return entry.values.take(axis, entry.values.shape[axis] - 1)


def _with_failed(values: LazyArray, rows: list[int]) -> LazyArray:
    failed = np.isin(np.arange(len(values)), rows)

    def read(box: Box) -> NDArray[Any]:
        block = np.array(values.read(box))
        block[failed[box[0]]] = np.nan
        return block

    return replace(values, read=read)
