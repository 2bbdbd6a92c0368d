"""What a study ends with: its best run, a table of all runs, and a picture."""

import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oplearn.analysis.design_values import plain
from oplearn.base.files import atomic_write, write_text
from oplearn.data.dataset import Dataset
from oplearn.io.record import spreadsheet_text
from oplearn.report.drawing import png
from oplearn.report.progress import learning_figure, search_figure
from oplearn.surrogate.surrogate import Surrogate
from oplearn.workflows.driving.choosing import Evidence
from oplearn.workflows.driving.study_folder import StudyFolder


@dataclass(frozen=True, eq=False)
class SolverRun:
    """One run of the solver. Its fields have no sample axis, and a scalar is a float.

    Attributes:
        inputs: The design with the known inputs, and the mesh if the solver gave one.
        outputs: The solver's own results, and the quantities that follow from them.
        objective, constraints: The objective's value, and the least value of each constraint.
    """

    name: str
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    objective: float
    constraints: list[float]


@dataclass(frozen=True, eq=False)
class Study:
    """What `oplearn.drive` returns.

    Attributes:
        model: The surrogate of all sound runs.
        data: Those runs.
        best: The one with the least objective among those that meet the constraints, if any.
        failed: The reason for each other run, by its name.
    """

    model: Surrogate
    data: Dataset
    best: SolverRun | None
    failed: dict[str, str]


def best_run(evidence: Evidence, folder: StudyFolder) -> SolverRun | None:
    if evidence.objective is None or (row := evidence.best) is None:
        return None
    data = evidence.data[row]
    inputs, outputs = (
        {k: plain(v[0]) for k, v in side.items() if not data.fields[k].is_measured}
        for side in (data.inputs, data.outputs)
    )
    inputs |= next((run.design for run in folder.runs if run.name == data.names[0]), {})
    objective, *constraints = evidence.outcomes.values[row].tolist()
    return SolverRun(data.names[0], inputs, outputs, objective, constraints)


def write_table(folder: StudyFolder, data: Dataset | None, failures: Mapping[str, str]) -> None:
    """List each run with its design, and with its scalar outputs or the reason why it has none."""
    fields, rows = (
        data.fields if data else {},
        {k: i for i, k in enumerate(data.names if data else ())},
    )
    scalars = {k: v[:] for k, v in data.outputs.items() if fields[k].size == 1} if data else {}
    inputs, buffer = list(folder.runs[0].design) if folder.runs else [], io.StringIO()
    table = csv.writer(buffer, lineterminator="\n")
    table.writerow(map(spreadsheet_text, ["run", *inputs, *scalars, "failure"]))
    for run in folder.runs:
        results = [plain(v[rows[run.name]]) if run.name in rows else "" for v in scalars.values()]
        cells = [run.name, *map(run.design.get, inputs), *results, failures.get(run.name, "")]
        table.writerow(spreadsheet_text(one) if isinstance(one, str) else one for one in cells)
    write_text(folder.table, f"\ufeff{buffer.getvalue()}")


def draw_progress(folder: StudyFolder, evidence: Evidence, failures: Mapping[str, str]) -> None:
    if evidence.objective is None:
        figure = learning_figure({int(count): errors for count, errors in folder.errors.items()})
    else:
        numbers = {run.name: number for number, run in enumerate(folder.runs, 1)}
        figure = search_figure(
            evidence.objective if isinstance(evidence.objective, str) else "objective",
            np.array([numbers.get(name, 0) for name in evidence.data.names]),
            evidence.outcomes.values[:, 0],
            evidence.outcomes.feasible & evidence.counted,
            [numbers[name] for name in failures],
        )
    with atomic_write(folder.picture) as draft:
        draft.write_bytes(png(figure))
