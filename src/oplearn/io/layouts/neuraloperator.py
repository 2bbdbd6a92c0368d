"""neuraloperator's .pt files: a dict of `x` and `y`, without a channel axis."""

from dataclasses import replace

from oplearn.data.axis import Axis
from oplearn.io.formats.file import Contents
from oplearn.io.layouts.plain import read_plain
from oplearn.io.reading import UNIT_PERIOD, Labelled, Reading


def read_neuraloperator(contents: Contents) -> Reading | None:
    x, y = contents.arrays.get("x"), contents.arrays.get("y")
    if contents.file.path.suffix != ".pt" or x is None or y is None or y.ndim != 3:
        return None
    reading = replace(read_plain(contents), layout="neuraloperator", stacked=True)
    reading.inputs, reading.outputs = ["x"], ["y"]
    if contents.arrays.keys() == {"x", "y"} and x.shape == y.shape and x.shape[1] == x.shape[2]:
        return reading
    if "visc" in contents.arrays and x.shape[1:] == y.shape[2:] and y.shape[1] > 2:
        # Burgers. The first frame of y repeats x, and scoring it would flatter every model.
        time = Axis("t", 1.0, 0.0, "endpoints", "free")
        reading.fields["x"] = Labelled(x, ("x",), (UNIT_PERIOD,))
        reading.fields["y"] = Labelled(y, ("t", "x"), (time, UNIT_PERIOD), evolves=True, first="x")
        return replace(reading, inputs=[])
    return None
