"""What a writer knows of all samples, before it gets their values a block at a time."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from oplearn.data.axis import Numbers
from oplearn.data.dataset import Dataset, provenance_of, times_of
from oplearn.data.field import Field
from oplearn.data.ragged import Ragged
from oplearn.io.assemble import SourceForm
from oplearn.io.record import Record


@dataclass(frozen=True)
class Result:
    """The contents of a file to write, without the values of its fields.

    Attributes:
        runs: A data set of the same samples, with their meshes, their times and their source.
        fields: All the fields that are written.
        outputs: The names of the fields that are outputs.
    """

    runs: Dataset
    fields: Mapping[str, Field]
    outputs: Collection[str]
    record: Record = field(default_factory=Record)

    @property
    def names(self) -> list[str]:
        """Return the name or number of each run."""
        known = self.record.names
        return list(map(str, range(len(self.runs)) if known is None else known))

    @property
    def source(self) -> SourceForm:
        source = provenance_of(self.runs).source
        return source if isinstance(source, SourceForm) else SourceForm([], None)

    def times(self, name: str) -> list[Numbers] | None:
        """Return the times of a field's frames in each run, or None if they are not known."""
        described = self.fields[name]
        if frames := described.frames:
            if stated := times_of(self.runs).get(name):
                return [run_times[: frames.count] for run_times in stated]
            if frames.times or frames.step:
                run_times = frames.times or np.arange(frames.count) * float(frames.step or 1)
                return [np.array(run_times)] * len(self.runs)
        return None

    def differs_in_size(self, name: str) -> bool:
        """Tell whether the runs differ in this field's number of points or frames."""
        values = (self.runs.inputs | self.runs.outputs).get(name)
        if isinstance(values, Ragged):
            return len({sample.shape for sample in values}) > 1
        times = self.times(name) if name in self.fields else None
        return len(set(map(len, times or ()))) > 1
