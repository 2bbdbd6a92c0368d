"""What a source holds, and an `oplearn fit` command whose data has been loaded and screened."""

import shlex
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn import problems
from oplearn.base.errors import OplearnError, OplearnWarning, listing
from oplearn.data import dataset
from oplearn.data.axis import Numbers
from oplearn.data.dataset import Dataset, blocks, provenance_of
from oplearn.data.field import with_thin_parts
from oplearn.data.labels import DROPPED
from oplearn.data.masks import FillValues, Gaps
from oplearn.data.points import part_named_by
from oplearn.data.ragged import Ragged
from oplearn.data.retiming import on_model_frames
from oplearn.data.schema import Schema
from oplearn.data.screening import MarkedRuns, screen
from oplearn.data.values import Values
from oplearn.fitting.notes import mask_notes
from oplearn.io.assemble import assemble, choose_rows, labels_text, main_count, values_of
from oplearn.io.load import choose, in_view, open_reading
from oplearn.io.points import OF_THE_MESH, looks_like_points, parts_in
from oplearn.io.request import Request, Samples
from oplearn.io.runs.sources import Source, as_paths
from oplearn.io.task import Task, left_out_of, suggest_task
from oplearn.workflows.sources import files_of, problem_named
from oplearn.workflows.task_guess import FieldSummary, guess_axes, guess_task, typical_values


@dataclass
class SourceSummary:
    """What `oplearn inspect` shows of a source.

    Attributes:
        layout: The name of the known layout, or "plain arrays".
        parts: The names of the fields on each part of the mesh, such as a patch.
        left_out: The reason for each entry that is not among `fields`.
        notes: How the source is read: its masks, its times, its copies.
        warnings: What `fit` would ask or warn about, and why there is no command.
        command: A line for a POSIX shell; empty if none was found that can work.
        guesses: The parts of `command` that the files do not settle, each as a sentence.
    """

    source: tuple[str, ...]
    layout: str
    samples: int
    fields: dict[str, FieldSummary] = field(default_factory=dict)
    parts: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    command: str = ""
    guesses: list[str] = field(default_factory=list)


def inspect_source(source: Source, *, stride: int = 1, samples: Samples = None) -> SourceSummary:
    """Summarise each field, and load and screen the command's data, in blocks of bounded size."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", OplearnWarning)
        summary = _Inspection(source, Request(stride=stride, samples=samples)).run()
    summary.warnings += [str(one.message) for one in caught if one.category is OplearnWarning]
    summary.warnings = list(dict.fromkeys(summary.warnings))
    summary.notes = list(dict.fromkeys(summary.notes))
    return summary


class _Inspection:
    """The inspection of one source. `request` grows into what the suggested command states."""

    def __init__(self, source: Source, request: Request) -> None:
        self.source, self.files, self.request = source, files_of(source, "train"), request
        self.whole = open_reading(self.files, request)
        guesses = []
        if guess := "" if self.whole.points else looks_like_points(self.whole):
            self.request = replace(request, points=guess)
            self.whole = open_reading(self.files, self.request)
            guesses.append(f"That the fields lie on the points {guess!r} is a guess.")
        # With all their frames, unless a known layout says what its frames are for.
        evolves = any(entry.evolves for entry in self.whole.fields.values())
        self.reading = in_view(self.whole, request) if evolves else self.whole
        self.count = main_count(self.reading)
        self.rows = choose_rows(
            request.samples if self.count else None, self.count, self.whole.place
        )
        layout = self.whole.layout or "plain arrays"
        self.summary = SourceSummary(tuple(as_paths(source)), layout, len(self.rows))
        self.summary.guesses, self.summary.notes = guesses, list(self.reading.notes)
        self.fill_values: dict[str, float] = {}
        self.columns: dict[str, NDArray[Any]] = {}  # a number or a text for each run, by field

    def run(self) -> SourceSummary:
        reading, summary = self.reading, self.summary
        summary.left_out = reading.errors | left_out_of(reading)
        summary.warnings += [reading.ambiguity] if reading.ambiguity else []
        parts = parts_in(reading.fields) if reading.points else []
        for part in parts:
            names = [k for k in reading.data_fields() if part_named_by(k, parts) == part]
            summary.parts[part] = names
        summary.left_out = {k: why for k, why in summary.left_out.items() if why != OF_THE_MESH}
        for name in (name for name in reading.data_fields() if not part_named_by(name, parts)):
            try:
                summary.fields[name] = self._summarise(name)
            except OplearnError as error:
                summary.left_out[name] = str(error)
        if summary.fields:
            try:
                summary.command = self._command()
            except OplearnError as error:
                summary.warnings.append(f"No command is suggested. {error}")
                summary.guesses = []
        return summary

    def _summarise(self, name: str) -> FieldSummary:
        values, axes, alone = self._values(name)
        if alone and (categories := alone.fields[name].categories):
            self.columns[name] = np.asarray(values)
            return FieldSummary(
                name, values.shape, "text", axes, "", None, None, (), (), categories
            )
        fills, extremes, bad, zero, sizes = FillValues(), [], [], [], []
        for start, block in _blocks(values):
            fills.add(name, block)
            finite = np.isfinite(block)
            if (numbers := block[finite]).size:
                extremes += [float(numbers.min()), float(numbers.max())]
            sizes += typical_values(block).tolist()
            bad += (start + np.flatnonzero(~finite.all(axis=1))).tolist()
            if block.shape[1] > 1:
                zero += (start + np.flatnonzero(~block.any(axis=1))).tolist()
        self.columns[name] = np.array(sizes)
        if fill := fills.first():
            self.fill_values[name] = fill[1]
        if bad and alone:
            bad = _failed_rows(alone)[name]
        return FieldSummary(
            name,
            values.shape,
            values.dtype.name,
            axes,
            self.reading.fields[name].unit,
            minimum=min(extremes, default=None),
            maximum=max(extremes, default=None),
            bad_samples=self._places(name, bad),
            zero_samples=self._places(name, zero),
        )

    def _values(self, name: str) -> tuple[Values, str, Dataset | None]:
        """Return a field's values and axes, and a data set of it alone unless those are unclear."""
        reading, entry = self.reading, self.reading.fields[name]
        if entry.uneven:
            raise OplearnError(entry.uneven)
        if entry.count != self.count:
            raise OplearnError(
                f"{name!r} has shape {entry.values.shape} in {reading.origins[name]}, but the "
                f"other fields have {self.count} samples."
            )
        try:
            alone = assemble(replace(reading, trajectories=False), [name], [], self.request)
        except OplearnError as error:
            if reading.points or entry.is_text:
                raise
            self.summary.warnings.append(str(error))
            return values_of(entry, self.rows), "", None
        axes = labels_text(label for label in alone.fields[name].layout if label != DROPPED)
        return alone.inputs[name], axes, alone

    def _places(self, name: str, rows: list[int]) -> tuple[str, ...]:
        return tuple(self.reading.origins[name].locate(self.rows[row]) for row in rows)

    def _command(self) -> str:
        """Return the suggested command, or raise the refusal that `fit` would give for it."""
        inputs, outputs = self._task()
        used = inputs + outputs
        axes = self._axes(used)
        if fills := {k: value for k, value in self.fill_values.items() if k in used}:
            missing = float(f"{next(iter(fills.values())):.8g}")
            self.request = replace(self.request, missing=missing)
            self.summary.guesses.append(
                f"That {missing:g} in {listing(fills)} is a fill value, and no result, is a guess."
            )
        outputs = with_thin_parts(outputs, self.reading.data_fields())
        request = replace(self.request, inputs=inputs or None, outputs=outputs, axes=axes or None)
        # The outputs decide between nodes and cells, and the axes between runs and stacks.
        again = axes or self.whole.meshes
        reading = open_reading(self.files, request) if again else self.whole
        try:
            skip_bad = self._screen(choose(reading, request))
        except MarkedRuns as marked:
            self.summary.guesses.append(f"That {marked.value:g} marks failed runs is a guess.")
            request = replace(request, missing=marked.value)
            skip_bad = self._screen(choose(reading, request))

        options = ["--points", request.points] if request.points else []
        options += ["--trajectories"] * request.trajectories
        if not any("," in name for name in used):
            options += ["--inputs", ",".join(inputs)] if inputs else []
            options += ["--outputs", ",".join(outputs)]
        elif suggest_task(self.reading) != (inputs, outputs):
            raise OplearnError("A name has a comma, which --inputs cannot spell. Use oplearn.load.")
        options += [word for pair in axes.items() for word in ("--axes", "=".join(pair))]
        options += [f"--missing={request.missing:.8g}"] if request.missing is not None else []
        options += ["--skip-bad"] * skip_bad
        words = [_as_argument(path) for path in self.summary.source]
        if problem_named(self.source):
            words, options, self.summary.guesses = list(self.summary.source), [], []
        options += ["--stride", str(request.stride)] * (request.stride != 1)
        if request.samples is not None:
            rows = self.rows
            options += ["--samples", f"{rows.start}:{rows.stop}:{rows.step}".removesuffix(":1")]
        return shlex.join(["oplearn", "fit", *words, *options])

    def _task(self) -> Task:
        fields, reading = self.summary.fields, self.reading
        task = suggest_task(reading)
        if task and all(name in fields for side in task for name in side):
            return task
        points = reading.fields.get(reading.points)
        moves = (
            points is not None
            and len(self.rows) > 1
            and points.values.ndim > 2
            and (bool(points.parts) or not np.array_equal(points.values[0], points.values[-1]))
        )
        # A table of the runs is where their inputs usually stand.
        listed = sorted(fields, key=lambda name: not reading.origins[name].table)
        inputs, outputs = guess_task(
            {k: fields[k] for k in listed}, self.columns, shape_varies=moves
        )
        inputs, outputs = ([k for k in fields if k in side] for side in (inputs, outputs))
        states = [k for k, one in fields.items() if one.varies and _frame_count(one) > 1]
        in_space = [name for name in states if fields[name].axes != "n t"]
        if in_space and (len(self.rows) == 1 or set(inputs) <= set(in_space)):
            self.request = replace(self.request, trajectories=True)
            self.summary.guesses.append(
                "That the model is to step these states in time is a guess. Name those that drive "
                "the others as --forcing."
            )
            return [], in_space
        if len(self.rows) == 1:
            raise OplearnError("This is one run, and a model learns from many. Give them together.")
        varying = [name for name, one in fields.items() if one.varies]
        if not outputs and len(varying) > 1:
            raise OplearnError(
                f"The data do not show which of {listing(varying, 50)} are inputs and which are "
                "results. Say so: oplearn fit SOURCE --inputs NAME,NAME --outputs NAME,NAME"
            )
        if not outputs:
            raise OplearnError(
                "A model needs an input and an output that vary, and these files hold "
                f"{listing(varying) if varying else 'neither'}. Give the "
                "other files too, such as a table with the parameters of each run."
            )
        self.summary.guesses.append(
            "--inputs and --outputs are a guess: the files do not say. Check that no result "
            "of the simulation is among the inputs."
        )
        if neither := [name for name in varying if name not in inputs + outputs]:
            self.summary.guesses.append(
                f"The command leaves out {listing(neither)}: the data show no role."
            )
        if series := [name for name in outputs if name in in_space]:
            whole = f'--axes "{series[0]}={fields[series[0]].axes}"'
            steady = in_view(reading, replace(self.request, inputs=inputs)).fields[series[0]]
            self.summary.guesses.append(
                f"{listing(series)}: the command learns "
                + (
                    "all times at once."
                    if "t" in (steady.labels or "t")
                    else f"the last time. For all times, add {whole}."
                )
                + " To step in time, add --trajectories, and name inputs with frames as --forcing."
            )
        return inputs, outputs

    def _axes(self, names: list[str]) -> dict[str, str]:
        """Return labels for those of these fields that need them."""
        axes, may_be_stacks = {}, bool(self.reading.ambiguity)
        for one in (self.summary.fields[name] for name in names):
            if one.axes and not (may_be_stacks and one.lengths):
                continue
            if labels := one.axes or guess_axes(one.lengths):
                axes[one.name] = labels
                self.summary.guesses.append(f"The axes of {one.name!r} are a guess.")
        if may_be_stacks:
            self.summary.guesses.append(
                "That each file is one run, and not a stack of samples, is a guess."
            )
        return axes

    def _screen(self, data: Dataset) -> bool:
        """Note what `fit` finds in the samples. Returns whether some are failed runs."""
        summary = self.summary
        summary.notes += provenance_of(data).notes
        sound = screen(data, skip_bad=True)
        on_model_frames(sound.data)
        failed = _failed_rows(data) if sound.skipped else {}
        for name in summary.fields.keys() & data.fields.keys():
            places = self._places(name, failed.get(name, []))
            summary.fields[name] = replace(summary.fields[name], bad_samples=places)
        summary.notes += mask_notes(provenance_of(sound.data).geometry)
        if copies := len(sound.data) - len(np.unique(sound.identities)):
            summary.notes.append(f"Samples that repeat another run: {copies}.")
        return sound.skipped > 0


def _blocks(values: Values) -> Iterator[tuple[int, Numbers]]:
    """Yield samples as the rows of matrices of bounded size, each with its first row's number."""
    step = (
        1 if isinstance(values, Ragged) else max(1, dataset.BLOCK_VALUES // prod(values.shape[1:]))
    )
    for start in range(0, len(values), step):
        block = np.asarray(values[start])[None] if step == 1 else values[start : start + step]
        yield start, np.asarray(block, float).reshape(len(block), -1)


def _failed_rows(data: Dataset) -> dict[str, list[int]]:
    """Return for each field the samples that have infinity, or NaN that are no mask."""
    gaps, schema = Gaps(data.fields, len(data)), Schema.of(data)
    for batch in blocks(data):
        gaps.add(batch)
    failed = gaps.failed(schema, gaps.find_masks(schema))
    return {name: np.flatnonzero(flags).tolist() for name, flags in failed.items()}


def _frame_count(one: FieldSummary) -> int:
    labels = one.axes.split()[1:]
    return (
        dict(zip(labels, one.lengths, strict=True)).get("t", 0)
        if len(labels) == len(one.lengths)
        else 0
    )


def _as_argument(path: str) -> str:
    """Return the path, spelt so that `fit` takes it for neither a problem nor an option."""
    return f"./{path}" if path in problems.names() or path.startswith("-") else path
