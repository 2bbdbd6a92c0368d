"""Poseidon's NetCDF files: (N, T[, C], X, Y) in time, or `source` and `solution` (N, X, Y)."""

from dataclasses import replace

from oplearn.io.formats.file import Contents
from oplearn.io.layouts.plain import read_plain
from oplearn.io.reading import Labelled, Reading

NAME = "Poseidon"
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
    kind = {name: array.ndim for name, array in contents.arrays.items() if array.ndim > 1}
    if contents.file.path.suffix != ".nc" or kind not in KINDS:
        return None
    reading = read_plain(contents)
    fields = {name: reading.fields[name] for name in kind}
    if kind == {"solution": 4} and fields["solution"].values.shape[1] == 2:
        # The airfoils are steady: their two frames are the body's mask and the flow's density.
        both = reading.fields.pop("solution").values
        for index, name in enumerate(("mask", "density")):
            reading.fields[name] = Labelled(both.take(1, index), LABELS[3])
        return replace(reading, layout=NAME, stacked=True, inputs=["mask"], outputs=["density"])
    if any(entry.labels not in (None, LABELS[kind[name]]) for name, entry in fields.items()):
        return None  # someone's own file, whose dimensions say otherwise
    for name, entry in fields.items():
        reading.fields[name] = replace(entry, labels=LABELS[kind[name]], evolves=kind[name] > 3)
    inputs = [name for name in kind if name in ("source", "c")]
    outputs = [name for name in kind if name not in inputs]
    return replace(reading, layout=NAME, stacked=True, inputs=inputs, outputs=outputs)
