"""A guess at the task that the fields of a source stand for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from oplearn.data.axis import Numbers
from oplearn.data.labels import COMPONENTS
from oplearn.io.assemble import labels_text
from oplearn.io.runs.sample_axis import SHORT
from oplearn.io.task import Task
from oplearn.workflows.roles import Columns, is_counter, is_determined, split_scalars

# Words in the names that results of a simulation tend to have. They only ever make a guess.
RESULTS = {
    *("output", "outputs", "target", "targets", "sol", "solution", "result", "head", "flux"),
    *("pressure", "press", "velocity", "temperature", "stress", "strain", "displacement"),
    *("mises", "peak", "drag", "lift", "disp", "temp", "deflection"),
}
# Such names that are a single letter, and mean a result only if the field is no scalar.
LETTERS = ("u", "y", "U", "Y", "T", "p")
_GIVEN = {"inlet", "initial", "ambient", "wall", "boundary", "in", "0"}


@dataclass(frozen=True)
class FieldSummary:
    """One field, after the stride and the choice of samples.

    Attributes:
        shape: The array's shape, samples first. If samples differ in size, the largest lengths.
        axes: Labels such as "n x y"; empty where they are ambiguous.
        minimum, maximum: The ends of the finite values; None if there are none.
        bad_samples: Where each sample is stored that has infinity, or NaN that are no mask.
        zero_samples: Where each sample is stored that is zero at every node.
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
        """Return the lengths of a sample's axes, other than one. A scalar has none."""
        return [length for length in self.shape[1:] if length != 1]

    @property
    def varies(self) -> bool:
        return self.minimum != self.maximum or len(self.categories) > 1


def typical_values(rows: Numbers) -> Numbers:
    """Return a number for each row of samples: a scalar's value, or a field's root mean square."""
    if rows.shape[1] == 1:
        return rows[:, 0]
    squares = np.ma.masked_invalid(rows) ** 2
    return np.asarray(np.sqrt(squares.mean(1).filled(np.nan)))


def guess_task(fields: Mapping[str, FieldSummary], columns: Columns, *, shape_varies: bool) -> Task:
    """Return the inputs and outputs that the data and the names show; no outputs if they do not.

    Args:
        columns: The `typical_values` of each field, or its texts.
        shape_varies: Whether the runs differ in their points, which can then be the only input.
    """
    varying = {k: one for k, one in fields.items() if one.varies and not is_counter(k, columns[k])}
    if len(varying) < 2:
        return [], list(varying) if shape_varies else []
    spatial = [name for name, one in varying.items() if one.lengths and one.axes != "n t"]
    scalars = [name for name, one in varying.items() if not one.lengths]
    others = [name for name in varying if name not in spatial + scalars]  # histories
    named = [name for name, one in varying.items() if _is_result(one) and not one.categories]
    given, results = split_scalars({name: columns[name] for name in scalars}, named)
    if scalars and not given and set(scalars) - set(named):
        return [], []
    if not spatial:
        return (given + others, results) if results else (given, others if given else [])

    causes = {name: columns[name] for name in given}
    follow = [name for name in spatial if is_determined(columns[name], causes)]
    outputs = [name for name in spatial if name in named + follow]
    outputs = outputs or [k for k in spatial if 0 < len(fields[k].bad_samples) < fields[k].shape[0]]
    outputs = outputs or (spatial[-1:] if len(spatial) <= 2 else [])
    rest = [name for name in spatial if name not in outputs]
    # Beside results that the scalars explain, or among several others, a field may be a result too.
    inputs = given + others + (rest if len(rest) == 1 and not follow else [])
    if not outputs or (len(rest) > 1 and not follow) or not (inputs or shape_varies):
        return rest, []
    return [k for k in varying if k in inputs], [k for k in varying if k in outputs + results]


def guess_axes(lengths: list[int]) -> str:
    """Return labels for ambiguous axes, or "" if none can fit.

    The short axis that made them ambiguous is taken to hold components.
    """
    space = "xyz"[: len(lengths) - 1]
    if not lengths or len(space) < len(lengths) - 1 or min(lengths[0], lengths[-1]) > SHORT:
        return ""
    return labels_text(space + COMPONENTS if lengths[-1] <= SHORT else COMPONENTS + space)


def _is_result(field: FieldSummary) -> bool:
    if field.name in LETTERS:
        return bool(field.lengths) or field.name in ("u", "y")
    words = set(re.split(r"[\W_]+", field.name.lower()))
    return bool(words & RESULTS) and not words & _GIVEN and field.axes != "n t"
