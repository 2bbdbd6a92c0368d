"""What a source holds, and the `oplearn fit` command that would suit it."""

import shlex
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from oplearn import problems
from oplearn.base.errors import OplearnError
from oplearn.data.dataset import BLOCK_VALUES
from oplearn.data.field import COMPONENTS, DROPPED
from oplearn.io.assemble import labels_text
from oplearn.io.request import Samples
from oplearn.io.runs.sample_axis import SHORT
from oplearn.io.runs.sources import Source, as_paths
from oplearn.io.survey import Survey, survey
from oplearn.io.task import Task
from oplearn.workflows.sources import files_of, problem_named

# What the results of a simulation tend to be called. They only ever make a guess.
RESULTS = (
    *("u", "y", "output", "outputs", "target", "targets", "sol", "solution", "result"),
    *("head", "flux", "pressure", "press", "velocity", "temperature", "stress", "displacement"),
)


@dataclass(frozen=True)
class FieldSummary:
    """One field, after the stride and the choice of samples.

    Attributes:
        shape: Samples first.
        axes: Labels such as "n x y"; empty where they are ambiguous.
        minimum, maximum: Of the finite values; None if there are none.
        bad_samples: Where each sample with a NaN or an infinity is stored.
        zero_samples: Likewise for those that are zero at every node.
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

    @property
    def lengths(self) -> list[int]:
        """Those of a sample's axes, other than one. A scalar has none."""
        return [length for length in self.shape[1:] if length != 1]


@dataclass(frozen=True)
class SourceSummary:
    """What `oplearn inspect` shows of a source.

    Attributes:
        layout: The name of the known layout, or "plain arrays".
        left_out: The reason for each entry that is not among `fields`.
        doubts: What `fit` would ask or warn about.
        command: A line for a POSIX shell; empty if there is no field.
        guesses: The parts of `command` that the files do not settle, each as a sentence.
    """

    source: tuple[str, ...]
    layout: str
    samples: int
    fields: dict[str, FieldSummary]
    left_out: dict[str, str]
    doubts: list[str]
    command: str = ""
    guesses: list[str] = field(default_factory=list)


def inspect_source(source: Source, *, stride: int = 1, samples: Samples = None) -> SourceSummary:
    """Read every value once: field by field, and in blocks where the format allows."""
    found = survey(files_of(source, "train"), stride=stride, samples=samples)
    fields, left_out = {}, dict(found.left_out)
    for name in found.fields:
        try:
            fields[name] = _summarise(found, name)
        except OplearnError as error:
            left_out[name] = str(error)
    paths = tuple(as_paths(source))
    summary = SourceSummary(paths, found.layout, len(found.rows), fields, left_out, found.doubts)
    if not fields:
        return summary

    options, guesses = ([], []) if problem_named(source) else _suggest(found, fields)
    if stride != 1:
        options += ["--stride", str(stride)]
    if samples is not None:
        rows = found.rows
        options += ["--samples", f"{rows.start}:{rows.stop}:{rows.step}".removesuffix(":1")]
    words = paths if problem_named(source) else map(_as_argument, paths)
    command = shlex.join(["oplearn", "fit", *words, *options])
    return replace(summary, command=command, guesses=guesses)


def _summarise(found: Survey, name: str) -> FieldSummary:
    entry = found.fields[name]
    values = entry.read()
    size = prod(values.shape[1:])
    step = max(1, BLOCK_VALUES // size)
    extremes: list[float] = []
    bad: list[int] = []
    zero: list[int] = []
    for start in range(0, len(values), step):
        block = values[start : start + step].reshape(-1, size)
        finite = np.isfinite(block)
        if (numbers := block[finite]).size:
            extremes += [float(numbers.min()), float(numbers.max())]
        bad += (start + np.flatnonzero(~finite.all(axis=1))).tolist()
        if size > 1:
            zero += (start + np.flatnonzero(~block.any(axis=1))).tolist()
    axes = labels_text(k for k in entry.field.layout if k != DROPPED) if entry.field else ""
    if found.points:
        axes = labels_text(["p", COMPONENTS][: sum(length != 1 for length in values.shape[1:])])
    return FieldSummary(
        name,
        values.shape,
        values.dtype.name,
        axes,
        entry.unit,
        minimum=min(extremes, default=None),
        maximum=max(extremes, default=None),
        bad_samples=tuple(found.locate(name, row) for row in bad),
        zero_samples=tuple(found.locate(name, row) for row in zero),
    )


def _suggest(found: Survey, fields: dict[str, FieldSummary]) -> tuple[list[str], list[str]]:
    """The options of `fit` that describe the fields, and which of them are guesses."""
    guesses: list[str] = []
    if found.task and all(name in fields for side in found.task for name in side):
        inputs, outputs = found.task
        # A list on the command line cannot spell such a name, and `fit` knows this task anyway.
        spelt = not any("," in name for name in inputs + outputs)
    else:
        (inputs, outputs), spelt = _guess_task(fields), True
        if found.points and not outputs and len(fields) == 1:
            outputs = list(fields)
        if inputs and outputs:
            guesses.append(
                "--inputs and --outputs are a guess: the files do not say. Check that no result "
                "of the simulation is among the inputs."
            )
    options = ["--points", found.points] * found.guessed_points
    guesses += [f"That the fields lie on the points {found.points!r} is a guess."] * bool(options)
    for side, names in {"inputs": inputs, "outputs": outputs}.items():
        if side == "inputs" and not names and outputs and (found.points or found.task):
            continue  # the shape, or the state itself, is all that goes in
        options += [f"--{side}", ",".join(names) or side.upper()] if spelt else []
        if not names:
            guesses.append(f"{side.upper()} is a placeholder for names, separated by commas.")

    used = [fields[name] for name in inputs + outputs]
    for one in used:
        if one.axes and not (found.assumes_runs and one.lengths):
            continue
        labels = one.axes or _guess_axes(one.lengths)
        options += ["--axes", f"{one.name}={labels or 'AXES'}"]
        guesses.append(
            f"The axes of {one.name!r} are a guess."
            if labels
            else f"AXES is a placeholder: {one.name!r} has more axes than a grid can have."
        )
    if found.assumes_runs:
        guesses.append("That each file is one run, and not a stack of samples, is a guess.")
    if any(one.bad_samples for one in used):
        options.append("--skip-bad")
    return options, guesses


def _guess_task(fields: dict[str, FieldSummary]) -> Task:
    """The outputs are named like results or fail in some runs; else they are the last field."""
    varying = [one for one in fields.values() if one.minimum != one.maximum]
    if len(varying) < 2:
        return [], []
    gridded = [one for one in varying if one.lengths]
    outputs = [
        one.name
        for one in varying
        if one.name.lower() in RESULTS or (one.lengths and one.bad_samples)
    ]
    if len(outputs) in (0, len(varying)):
        outputs = [(gridded or varying)[-1].name]
    return [one.name for one in varying if one.name not in outputs], outputs


def _guess_axes(lengths: list[int]) -> str:
    """The short axis that made them ambiguous holds components. Empty if no labels can fit."""
    space = "xyz"[: len(lengths) - 1]
    if len(space) < len(lengths) - 1 or min(lengths[0], lengths[-1]) > SHORT:
        return ""
    return labels_text(space + COMPONENTS if lengths[-1] <= SHORT else COMPONENTS + space)


def _as_argument(path: str) -> str:
    """The path, spelt so that `fit` takes it for neither a problem nor an option."""
    return f"./{path}" if path in problems.names() or path.startswith("-") else path
