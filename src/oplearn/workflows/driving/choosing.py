"""Chooses the next designs of `drive` from the solver's own results, as `suggest` does."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import cdist

from oplearn.analysis.emulators import emulators_of, success_of
from oplearn.analysis.improvement import Improvement, Outcomes, functions_of, outcomes_of
from oplearn.analysis.ranges import Ranges, parameter_table
from oplearn.analysis.variance import most_informative
from oplearn.data.axis import Numbers
from oplearn.data.dataset import Dataset, blocks
from oplearn.data.schema import Schema
from oplearn.workflows.driving.space import Design, spelt, values_of

_CANDIDATES = 4096


@dataclass(frozen=True, eq=False)
class Evidence:
    """The sound runs of a study, the designs that failed, and what is asked of the next ones."""

    data: Dataset
    failed: list[Design]
    ranges: Ranges
    objective: Any
    constraints: Any

    @cached_property
    def outcomes(self) -> Outcomes:
        schema = Schema.of(self.data)
        runs = (
            {k: torch.tensor(run.fields[k].unpack(values).copy()) for k, values in run.items()}
            for run in blocks(self.data, 1)
        )
        return outcomes_of(functions_of(self.objective, self.constraints, schema), runs, schema)

    @cached_property
    def counted(self) -> Any:
        """Flag the runs that lie within the bounds, and have the known values."""
        values = values_of(self.ranges, self._inputs)
        is_known = [values[one.name].any(1) for one in self.ranges.parameters if one.categories]
        return np.all([self.ranges.holds(values), *is_known], 0)

    @property
    def best(self) -> int | None:
        """Return the row of the best run that meets the constraints."""
        rows = np.flatnonzero(self.outcomes.feasible & self.counted)
        return int(rows[self.outcomes.values[rows, 0].argmin()]) if len(rows) else None

    def promising(self, count: int, seed: int) -> list[Design]:
        """Return the designs that are expected to improve most on the best run."""
        span = self.ranges.columns(self._candidates(seed))
        improvement = Improvement(self._runs, self.outcomes, self.counted, self._failed, span)
        return spelt(self.ranges, improvement.within(self.ranges, count, seed))

    def telling(self, outputs: Sequence[str], count: int, seed: int) -> tuple[list[Design], Any]:
        """Return the designs that tell most of these outputs, and the present error of each."""
        designs, tried = self._candidates(seed), np.vstack([self._runs, self._failed])
        table = self.ranges.columns(designs)
        kept = cdist(table, tried, "hamming").min(1) > 0
        if len(self._failed):
            chances = success_of(self._runs, self._failed, table).log_chance(table)
            kept &= chances >= min(np.log(0.8), np.quantile(chances, 0.9))
        processes, errors = [], {}
        for name in outputs:
            runs = [np.asarray(values) for values in self.data.outputs[name]]
            emulators = emulators_of(self._runs, runs, table)
            errors[name] = sum(share * one.error**2 for one, share in emulators.items()) ** 0.5
            if kept.any():
                processes += [one.process(table[kept], share) for one, share in emulators.items()]
        rows = most_informative(processes, min(count, int(kept.sum()))) if processes else []
        return spelt(self.ranges, designs[kept][rows]), errors

    @property
    def _inputs(self) -> dict[str, Any]:
        return {name: self.data.inputs[name][:] for name in self.ranges.shapes}

    @cached_property
    def _runs(self) -> Numbers:
        return parameter_table(values_of(self.ranges, self._inputs))

    @cached_property
    def _failed(self) -> Numbers:
        if not self.failed:
            return self._runs[:0]
        columns = {name: [design[name] for design in self.failed] for name in self.ranges.shapes}
        return parameter_table(values_of(self.ranges, columns))

    def _candidates(self, seed: int) -> torch.Tensor:
        points = torch.from_numpy(self.ranges.sample(_CANDIDATES, seed))
        return self.ranges.from_unit(points).unique(dim=0)
