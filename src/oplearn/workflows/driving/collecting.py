"""Reads what the solver has left, and keeps the sound runs of a study as one data set."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oplearn.analysis.ranges import Ranges
from oplearn.base.errors import OplearnError, listing
from oplearn.data.dataset import Dataset, from_fields, in_memory, packed, set_provenance, unused_of
from oplearn.data.field import with_thin_parts
from oplearn.data.points import part_named_by
from oplearn.data.screening import MarkedRuns, screen
from oplearn.io.load import open_reading, read
from oplearn.io.points import parts_in
from oplearn.io.reading import Reading
from oplearn.io.request import Request
from oplearn.io.writers.save import save
from oplearn.workflows.driving.calling import PLACEHOLDER, RETURNED
from oplearn.workflows.driving.study_folder import Planned, StudyFolder
from oplearn.workflows.sources import open_source

EARLIER = "earlier"  # the name of the file with the runs that the user gave
_ECHO = 5e-3  # by which an input may differ when the solver prints it, with three digits
_MARK = (
    "If the solver marks a failure so, repeat the command with that value as missing= (--missing). "
    "If the value is true, give nan there."
)


class Results:
    """The runs that are over.

    Args:
        outputs, formulas: The names of outputs, and the texts that may name more. Without any of
            the former, all that the solver leaves is kept, but for the fields on parts.
        reading: Further options of `load`.

    Attributes:
        failures: The reason for each run that has no sound result.
        unread: The failed runs whose files are there, and might be read with other options.
    """

    def __init__(
        self,
        folder: StudyFolder,
        ranges: Ranges,
        outputs: Sequence[str],
        formulas: Sequence[str],
        reading: dict[str, Any],
    ) -> None:
        self._folder, self._ranges, self._request = folder, ranges, Request(**reading)
        self._outputs, self._formulas = outputs, formulas
        self._sound: dict[str, Dataset] = {}
        self.failures: dict[str, str] = {}
        self.unread: set[str] = set()
        if folder.result(EARLIER).exists():
            self._sound[EARLIER] = read(folder.result(EARLIER), Request())

    def take_earlier(self, source: Any) -> None:
        """Keep the user's own runs in the study, unless it has begun."""
        if EARLIER in self._sound:
            return
        if self._sound or any(self._folder.result(run.name).exists() for run in self._folder.runs):
            raise OplearnError("The study has begun without these runs. Give it a new folder.")
        inputs = [one.name for one in self._ranges.parameters]
        held = {one.name: one.low for one in self._ranges.parameters if not one.varies}
        if not isinstance(source, Dataset):
            reading = open_reading(source, self._request)
            names = reading.data_fields()
            options = {"inputs": inputs, "outputs": self._chosen(reading, parts_in(reading.fields))}
            options["constants"] = {k: v for k, v in held.items() if k not in names}  # type: ignore[assignment]
            source = open_source(source, "train", **vars(self._request) | options)
        stated = [name for name, field in source.fields.items() if not field.is_geometry]
        if {name for name in stated if name in source.inputs} != set(inputs):
            raise OplearnError(
                f"The given runs need just the inputs of the study: {listing(inputs)}."
            )
        self._folder.save()
        save(screen(source, skip_bad=True).data, self._folder.result(EARLIER))
        self._sound[EARLIER] = read(self._folder.result(EARLIER), Request())

    def collect(self) -> None:
        """Read the runs that have ended since the last call."""
        for run in self._folder.runs:
            if (
                run.name in self._sound
                or run.name in self.failures
                or not self._folder.is_over(run)
            ):
                continue
            try:
                self._sound[run.name] = self._stored(run)
            except OplearnError as error:
                self._fail(run.name, str(error))

    def check_unmarked(self, name: str) -> None:
        """Refuse a run with one value in all its results, unless the user has explained that."""
        if self._request.missing is None and name in self._sound:
            batch = packed(self._sound[name])
            values = np.concatenate([batch[k].ravel() for k in self._sound[name].outputs])
            if len(values) > 1 and np.ptp(values) == 0:
                raise OplearnError(f"All results of {name} are {values[0]:g}. {_MARK}")

    def _fail(self, name: str, reason: str) -> None:
        """Record a failure, and take the run's file out of the study's data."""
        self.failures[name] = reason
        self._sound.pop(name, None)
        if (path := self._folder.result(name)).exists():
            path.replace(self._folder.table.with_name(path.name))

    def data(self) -> Dataset | None:
        """Return the sound runs, in their order and with their names."""
        if not self._sound:
            return None
        planned = [run.name for run in self._folder.runs if run.name in self._sound]
        earlier = self._sound[EARLIER].names if EARLIER in self._sound else []
        parts = [self._sound[name] for name in [*[EARLIER] * bool(earlier), *planned]]
        names = [*(f"{EARLIER} {name}" for name in earlier), *planned]
        data = set_provenance(
            Dataset.concatenate(parts), names=names, missing=self._request.missing
        )
        try:
            data = screen(data, skip_bad=True).data
        except MarkedRuns as error:
            raise OplearnError(
                f"Several runs have one value in all their results. {_MARK}"
            ) from error
        for name in set(planned) - set(data.names):
            self._fail(name, "its results hold NaN where those of other runs do not")
        return data

    def _stored(self, run: Planned) -> Dataset:
        """Return one run from its file in the study, which is written first if need be."""
        path, files = self._folder.result(run.name), self._folder.files(run)
        if path.exists():
            return self._finite(in_memory(read(path, Request()), 2**16))
        if reason := files.status.read_text(encoding="utf-8"):
            raise OplearnError(reason)
        try:
            left = self._left_by(run)
        except OplearnError:
            if any(files.folder.glob("*")):
                self.unread.add(run.name)
            raise
        for name, reported in unused_of(left).items():
            asked = run.design.get(name)
            if isinstance(asked, int | float) and not np.allclose(reported, asked, _ECHO, 0):
                raise OplearnError(f"its files have {name} = {reported.flat[0]:g}, not {asked:g}")
        data = self._finite(self._with_design(left, run))
        Dataset.concatenate([*list(self._sound.values())[:1], data])
        save(data, path)
        return in_memory(read(path, Request()), 2**16)

    def _finite(self, data: Dataset) -> Dataset:
        """Return a run, or refuse it if an output has no value."""
        batch = packed(data)
        for name in data.outputs:
            absent = np.isnan(batch[name]) | (batch[name] == self._request.missing)
            if np.isinf(batch[name]).any() or absent.all():
                raise OplearnError(f"its {name!r} is not finite")
        return data

    def _left_by(self, run: Planned) -> Dataset:
        folder = self._folder.files(run).folder
        source = folder / RETURNED if (folder / RETURNED).exists() else folder
        request = replace(self._request, one_run=True, constants={PLACEHOLDER: 0.0})
        if self._sound:
            outputs = list(next(iter(self._sound.values())).outputs)
        else:
            reading = open_reading(source, request)
            parts = parts_in(reading.fields) if source == folder else []
            outputs = self._chosen(reading, parts)
        data = read(source, replace(request, inputs=[PLACEHOLDER], outputs=outputs))
        if len(data) > 1:
            raise OplearnError(f"its files hold {len(data)} runs, and not one")
        return in_memory(data)

    def _chosen(self, reading: Reading, parts: list[str]) -> list[str]:
        """Return the outputs among the fields of a source."""
        names = [k for k in reading.data_fields() if k not in (PLACEHOLDER, *self._ranges.shapes)]
        text = " ".join(self._formulas)
        named = [k for k in names if re.search(rf"(?<![\w/]){re.escape(k)}(?![\w/])", text)]
        outputs = self._outputs or [name for name in names if not part_named_by(name, parts)]
        if not (outputs := list(dict.fromkeys([*outputs, *named]))):
            raise OplearnError("it has left no outputs")
        # The lines from which a mesh was built may be in its file too, without any values.
        return [
            name
            for name in with_thin_parts(outputs, names)
            if name in outputs or not np.isnan(reading.fields[name].values[0]).all()
        ]

    def _with_design(self, data: Dataset, run: Planned) -> Dataset:
        """Return the run with its design as the inputs, in the units of the other runs."""
        discrete = [k.name for k in self._ranges.varied if k.choices and not k.categories]
        design = Dataset({k: [v] for k, v in run.design.items()}, discrete=discrete)
        fields = dict(design.fields)
        for first in list(self._sound.values())[:1]:
            fields = {k: v if v.categories else first.fields[k] for k, v in fields.items()}
        inputs = design.inputs | {k: v for k, v in data.inputs.items() if k != PLACEHOLDER}
        whole = from_fields(inputs | data.outputs, data.fields | fields, inputs, data)
        return set_provenance(whole, names=[run.name], unused={})
