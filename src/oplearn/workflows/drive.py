"""`oplearn.drive`."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from oplearn.analysis.calibration import samples_needed
from oplearn.analysis.improvement import as_list
from oplearn.base.checks import check_amounts, check_counts
from oplearn.base.errors import OplearnError
from oplearn.base.files import PathLike
from oplearn.base.progress import silenced
from oplearn.data.dataset import Dataset
from oplearn.io.runs.sources import Source
from oplearn.operators.formulas import Function
from oplearn.workflows.driving import solvers
from oplearn.workflows.driving.collecting import Results
from oplearn.workflows.driving.loop import Loop
from oplearn.workflows.driving.space import ranges_from
from oplearn.workflows.driving.study_folder import StudyFolder
from oplearn.workflows.driving.summary import Study

MOST_RUNS = 1000


def drive(
    solver: Callable[..., Any] | Sequence[PathLike],
    *,
    over: Mapping[str, Any],
    runs: int,
    known: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    objective: Function | str | None = None,
    constraints: Sequence[Function | str] = (),
    outputs: Sequence[str] = (),
    quantities: Mapping[str, str] | None = None,
    error: float | None = None,
    data: Dataset | Source | None = None,
    jobs: int = 1,
    timeout: float | None = None,
    missing: float | None = None,
    minutes: float | None = None,
    coverage: float | None = None,
    seed: int = 0,
    quiet: bool = False,
) -> Study:
    """Run the solver on designs that are chosen one batch after another, and fit a model to them.

    With an objective it looks for the best design, and else it lowers the model's error. After a
    stop of any kind, a call with the same `out` goes on.

    Args:
        solver: A function that takes the inputs by name, and returns the outputs by name. Or the
            words of a command, which runs in a new folder for each design and leaves files that
            `load` reads. In those words, {NAME} stands for an input and {table} for a table of all.
        over: For each input that varies: bounds (low, high), a set of numbers or a list of texts.
        runs: The most runs of the solver in this study, failed ones too.
        known: The inputs that are held.
        out: The study's folder. The default is a new one under results/.
        objective, constraints: As in `minimize`, but worked out from the solver's own results.
        outputs: Those to keep and to lower the error of. The default is all.
        quantities, minutes, coverage: As in `fit`. A model of scalars gets six seconds by default.
        error: Stop once the model states this relative L2 error for the outputs, or less.
        data: Runs that you have already, which take the place of the first design.
        jobs: How many runs go side by side, through joblib.
        timeout: The seconds after which a run counts as failed.
        missing: The value with which the solver marks a result that it has not got, such as −1.
        quiet: Show no progress.

    Returns:
        The model, the sound runs, the best of them, and why the others failed.
    """
    check_counts(runs=runs, jobs=jobs)
    check_counts(0, seed=seed)
    amounts = {"error": error, "timeout": timeout, "minutes": minutes}
    check_amounts(**{name: amount for name, amount in amounts.items() if amount is not None})
    if coverage is not None:
        samples_needed(coverage)
    if runs > MOST_RUNS:
        raise OplearnError(f"A study has at most {MOST_RUNS} runs, not {runs}.")
    if objective is None and constraints:
        raise OplearnError("Constraints need an objective.")
    if objective is not None and error is not None:
        raise OplearnError("A study aims either at an objective or at an error. Leave one out.")

    ranges, quantities = ranges_from(over, known or {}), quantities or {}
    outputs = [outputs] if isinstance(outputs, str) else list(outputs)
    listed = as_list(constraints)
    formulas = [one for one in (objective, *listed, *quantities.values()) if isinstance(one, str)]
    runner: solvers.Command | solvers.Function
    if callable(solver):
        runner = solvers.Function(solver, apart=jobs > 1 or timeout is not None)
    else:
        runner = solvers.Command.of(solver, over, known or {})

    with silenced(quiet), StudyFolder.claim(out or _new_folder()) as folder:
        read = [name for name in outputs if name not in quantities]
        results = Results(folder, ranges, read, formulas, {"missing": missing})
        if data is not None:
            results.take_earlier(data)
        return Loop(
            folder,
            results,
            runner,
            ranges,
            runs=runs,
            objective=objective,
            constraints=listed,
            outputs=outputs,
            error=error,
            jobs=jobs,
            timeout=timeout,
            seed=seed,
            quantities=quantities,
            fitting={"minutes": minutes, "coverage": coverage},
        ).run()


def _new_folder() -> Path:
    names = (f"study-{number}" if number > 1 else "study" for number in count(1))
    return next(path for name in names if not (path := Path("results", name)).exists())
