"""A guess at the task that the fields of a source stand for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from oplearn.data.field import COMPONENTS
from oplearn.io.assemble import labels_text
from oplearn.io.runs.sample_axis import SHORT
from oplearn.io.task import Task

# Words in the names that results of a simulation tend to have. They only ever make a guess.
RESULTS = {
    *("output", "outputs", "target", "targets", "sol", "solution", "result", "head", "flux"),
    *("pressure", "press", "velocity", "temperature", "stress", "strain", "displacement"),
    *("mises", "peak", "drag", "lift"),
}
# Such names that are a single letter, and mean a result only if the field is no scalar.
LETTERS = ("u", "y", "U", "Y", "T", "p")
_GIVEN = {"inlet", "initial", "ambient", "wall", "boundary", "in", "0"}


@dataclass(frozen=True)
class FieldSummary:
    """One field, after the stride and the choice of samples.

    Attributes:
        shape: Samples first. Of samples that differ in size, the largest lengths.
        axes: Labels such as "n x y"; empty where they are ambiguous.
        minimum, maximum: Of the finite values; None if there are none.
        bad_samples: Where each sample is stored that has infinity, or NaN that are no mask.
        zero_samples: Likewise for those that are zero at every node.
        categories: The texts that it holds, in place of numbers.
    """

    name: str
    shape: tuple[int, ...]
    dtype: str
    axes: str
    unit: str
    minimum: float | None
    maximum: float | None
    bad_samples: tuple[str, ...]
    zero_samples: tuple[str, ...]
    categories: tuple[str, ...] = ()

    @property
    def lengths(self) -> list[int]:
        """Those of a sample's axes, other than one. A scalar has none."""
        return [length for length in self.shape[1:] if length != 1]

    @property
    def varies(self) -> bool:
        return self.minimum != self.maximum or len(self.categories) > 1


def guess_task(fields: Mapping[str, FieldSummary], *, shape_varies: bool) -> Task:
    """The outputs are named like results or fail in some runs; else they are the last field.

    With `shape_varies`, the points alone can be the input.
    """
    varying = [one for one in fields.values() if one.varies]
    if len(varying) < 2:
        return [], [one.name for one in varying if shape_varies]
    numbers = [one for one in varying if not one.categories]
    spatial = [one for one in varying if one.lengths and one.axes != "n t"]
    outputs = [one.name for one in numbers if _is_result(one)]
    outputs = outputs or [one.name for one in spatial if 0 < len(one.bad_samples) < one.shape[0]]
    if not outputs or (len(outputs) == len(varying) and not shape_varies):
        outputs = [one.name for one in (spatial or numbers)[-1:]]
    return [one.name for one in varying if one.name not in outputs], outputs


def guess_axes(lengths: list[int]) -> str:
    """The short axis that made them ambiguous holds components. Empty if no labels can fit."""
    space = "xyz"[: len(lengths) - 1]
    if not lengths or len(space) < len(lengths) - 1 or min(lengths[0], lengths[-1]) > SHORT:
        return ""
    return labels_text(space + COMPONENTS if lengths[-1] <= SHORT else COMPONENTS + space)


def _is_result(field: FieldSummary) -> bool:
    if field.name in LETTERS:
        return bool(field.lengths) or field.name in ("u", "y")
    words = set(re.split(r"[\W_]+", field.name.lower()))
    return bool(words & RESULTS) and not words & _GIVEN and field.axes != "n t"
