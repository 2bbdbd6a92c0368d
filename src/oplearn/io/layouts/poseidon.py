"""Poseidon's netCDF files: (N, T[, C], X, Y) in time, or `source` and `solution` (N, X, Y)."""

from dataclasses import replace

import numpy as np

from oplearn.data.lazy import LazyArray
from oplearn.io.formats.file import Contents
from oplearn.io.layouts.plain import read_plain
from oplearn.io.reading import Labelled, Reading

NAME = "Poseidon"
NODES = 128
LABELS = {3: ("x", "y"), 4: ("t", "x", "y"), 5: ("t", "c", "x", "y")}
# The arrays of each kind of file, with their numbers of axes.
KINDS = (
    {"velocity": 5},
    {"data": 5},
    {"solution": 5},
    {"solution": 4},
    {"solution": 4, "c": 3},
    {"source": 3, "solution": 3},
)


def read_poseidon(contents: Contents) -> Reading | None:
    """Read a file in Poseidon's layout, or return None.

    A name such as `solution` is not enough: the file must have more of Poseidon's traits.
    """
    kind = {name: array.ndim for name, array in contents.arrays.items() if array.ndim > 1}
    if contents.file.path.suffix != ".nc" or kind not in KINDS:
        return None
    reading = read_plain(contents)
    fields = {name: reading.fields[name] for name in kind}
    shapes = [contents.arrays[name].shape for name in kind]
    if contents.arrays.keys() != kind.keys() and shapes[0][-1] != NODES:
        return None
    if any(entry.unit for entry in fields.values()) or any(s[-1] != s[-2] for s in shapes):
        return None
    named = reading.dimensions is not None
    if kind == {"solution": 4} and shapes[0][1] == 2:
        # The airfoils are steady: their two frames are the body's mask and the flow's density.
        both = fields["solution"]
        if not named or (shapes[0][-1] == NODES and _is_mask(contents.arrays["solution"])):
            del reading.fields["solution"]
            for index, name in enumerate(("mask", "density")):
                values = contents.arrays["solution"].take(1, index)
                reading.fields[name] = Labelled(values, LABELS[3], warning=both.warning)
            return replace(reading, layout=NAME, stacked=True, inputs=["mask"], outputs=["density"])
    for name, entry in fields.items():
        unlabelled = entry.labels is None and (not named or shapes[0][-1] == NODES)
        if not (unlabelled or entry.labels == LABELS[kind[name]]):
            return None
    for name, entry in fields.items():
        reading.fields[name] = replace(entry, labels=LABELS[kind[name]], evolves=kind[name] > 3)
    inputs = [name for name in kind if name in ("source", "c")]
    outputs = [name for name in kind if name not in inputs]
    return replace(reading, layout=NAME, stacked=True, inputs=inputs, outputs=outputs)


def _is_mask(solution: LazyArray) -> bool:
    """Tell whether the first frame of the first sample is 1 on a body and 0 around it."""
    frame = solution[0, 0]
    return bool(frame.min() == 0 and frame.max() == 1 and np.isin(frame, (0, 1)).mean() > 0.9)
