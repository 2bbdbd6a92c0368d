"""DeepXDE's unaligned .npz: a function, one point, and the result at that point, in each row."""

from dataclasses import replace

from oplearn.io.formats.file import Contents
from oplearn.io.layouts.plain import read_plain
from oplearn.io.reading import Reading


def read_deepxde(contents: Contents) -> Reading | None:
    for part in ("train", "test"):
        inputs, outputs = [f"X_{part}0", f"X_{part}1"], [f"y_{part}"]
        if contents.arrays.keys() == {*inputs, *outputs}:
            reading = read_plain(contents)
            point = reading.fields[inputs[1]]
            if point.values.ndim == 2:
                reading.fields[inputs[1]] = replace(point, labels=("c",))
            return replace(reading, layout="DeepXDE", stacked=True, inputs=inputs, outputs=outputs)
    return None
