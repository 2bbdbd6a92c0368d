"""The loop of `drive`: plan some designs, run the solver, read its results, and again."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from joblib import Parallel, delayed

from oplearn.analysis.ranges import Ranges
from oplearn.base.errors import OplearnError, listing, lookup, warn
from oplearn.base.files import write_text
from oplearn.base.overwrite import tail
from oplearn.base.progress import notify
from oplearn.data.curvature import can_have_features, with_features
from oplearn.data.dataset import Dataset
from oplearn.fitting.folds import ENOUGH, FEWEST
from oplearn.operators.quantities import with_quantities
from oplearn.surrogate.surrogate import Surrogate
from oplearn.workflows.driving.choosing import Evidence
from oplearn.workflows.driving.collecting import Results
from oplearn.workflows.driving.solvers import Command, Function
from oplearn.workflows.driving.space import first_designs, spelt
from oplearn.workflows.driving.study_folder import Planned, StudyFolder
from oplearn.workflows.driving.summary import Study, best_run, draw_progress, write_table
from oplearn.workflows.job import Job
from oplearn.workflows.run_folder import RunFolder

_BATCHES = 5  # without an objective, each batch adds a fifth to the runs
_SCALAR_MINUTES = 0.1  # for a model without fields, which closed forms decide
_LOG_BYTES = 600


@dataclass
class Loop:
    """Takes a study from wherever its folder stands to its end. `drive` explains the attributes.

    Attributes:
        fitting: Options of the fit.
    """

    folder: StudyFolder
    results: Results
    solver: Command | Function
    ranges: Ranges
    runs: int
    objective: Any
    constraints: Any
    outputs: Sequence[str]
    error: float | None
    jobs: int
    timeout: float | None
    seed: int
    quantities: Mapping[str, str]
    fitting: dict[str, Any]
    _told: set[str] = field(default_factory=set)

    def run(self) -> Study:
        folder = self.folder
        self._check_resumable()
        self._told = {run.name for run in folder.runs if folder.is_over(run)}
        while True:
            evidence = self._evidence()
            if pending := folder.pending[: max(0, self.runs - len(self._told))]:
                # Until one has succeeded, only few run: the command may be wrong.
                self._solve(pending if self._has_succeeded else pending[: self.jobs])
            elif self._is_accurate(evidence):
                break
            elif len(folder.runs) >= self.runs:
                if self.error is not None:
                    warn(f"The runs are spent, and the stated error is not down to {self.error:g}.")
                break
            elif not self._plan(evidence):
                notify("No new design is left to try.")
                break
        if evidence is None or (self.results.failures and not self._has_succeeded):
            raise self._failure()
        return self._finished(evidence)

    @property
    def _has_succeeded(self) -> bool:
        return len(self._told) > len(self.results.failures)

    def _check_resumable(self) -> None:
        """Start anew if the solver has never worked. Else it has to be the same one."""
        folder, results = self.folder, self.results
        over = [run for run in folder.runs if folder.is_over(run)]
        is_other = self.solver.identity != folder.solver or any(
            run.design.keys() != self.ranges.shapes.keys() for run in folder.runs[:1]
        )
        results.collect()
        is_sound = len(results.failures) < len(over)
        if is_sound and is_other:
            raise OplearnError(
                f"The runs in {folder.path} are of another solver, or have other inputs. Give the "
                "study a new folder, and name the old one as data= (--data) if its runs still hold."
            )
        digest = hashlib.sha256(self.solver.code).hexdigest()
        is_edited = folder.checksum.exists() and folder.checksum.read_text() != digest
        if is_sound and is_edited:
            raise OplearnError(
                f"The solver's code has changed since the runs in {folder.path}. Give the study a "
                f"new folder. If the change alters no result, delete {folder.checksum} instead."
            )
        has_given_up = len(over) >= min(FEWEST, self.runs) and not results.unread
        if not is_sound and (is_other or is_edited or has_given_up):
            for run in over:
                folder.files(run).status.unlink(missing_ok=True)
            folder.solver, folder.runs = self.solver.identity, []
            results.failures.clear()
            results.unread.clear()
        folder.save()
        write_text(folder.checksum, digest)

    def _evidence(self) -> Evidence | None:
        """Read and tell what has ended. Stop if the first runs have all failed."""
        self.results.collect()
        data, failures, evidence = self.results.data(), self.results.failures, None
        if data:
            data = with_features(data) if self.quantities and can_have_features(data) else data
            data = with_quantities(data, self.quantities)
            for name in self.outputs:
                lookup("output", name, data.outputs, "the solver's results")
            failed = [run.design for run in self.folder.runs if run.name in failures]
            evidence = Evidence(data, failed, self.ranges, self.objective, self.constraints)
        for run in self.folder.runs:
            if run.name not in self._told and self.folder.is_over(run):
                self._told.add(run.name)
                notify(f"{run.name} of {self.runs}: {self._outcome(run, evidence)}")
        if self.folder.runs:
            write_table(self.folder, data, failures)
        if len(failures) >= FEWEST and not self._has_succeeded:
            raise self._failure()
        return evidence

    def _outcome(self, run: Planned, evidence: Evidence | None) -> str:
        if evidence is None or run.name in self.results.failures:
            return f"failed, since {self.results.failures[run.name]}".rstrip(".") + "."
        if self.objective is None:
            return "done."
        row = evidence.data.names.index(run.name)
        verdict = ""
        if not evidence.outcomes.feasible[row]:
            excess = -evidence.outcomes.values[row, 1:].min(initial=0)
            verdict = f", but it breaks a limit by {excess:.3g}"
        verdict = ", the best so far" if row == evidence.best else verdict
        return f"objective {evidence.outcomes.values[row, 0]:.6g}{verdict}."

    def _failure(self) -> OplearnError:
        run = self.folder.runs[0]
        log, reason = self.folder.files(run).log, self.results.failures[run.name].rstrip(".")
        last = tail(log, _LOG_BYTES).decode(errors="replace").strip() if log.exists() else ""
        way_out = "Mend that and repeat the command, or narrow the bounds."
        if self.results.unread:
            way_out = (
                "Their files are kept. Mend the options, or give a mended solver a new folder."
            )
        return OplearnError(
            f"The first {len(self.results.failures)} runs have all failed: {run.name} since "
            f"{reason}. {way_out}" + f" {log} ends:\n{last}" * bool(last)
        )

    def _solve(self, runs: list[Planned]) -> None:
        folder, solve = self.folder, delayed(self.solver.run)
        calls = (solve(one.design, folder.files(one), self.timeout, folder.alive) for one in runs)
        for _ in Parallel(self.jobs, prefer="threads", batch_size=1, return_as="generator")(calls):
            self._evidence()
        if lost := [run.name for run in runs if not folder.is_over(run)]:
            raise OplearnError(f"{listing(lost)} was stopped from outside. Repeat the command.")

    def _plan(self, evidence: Evidence | None) -> bool:
        """Add a batch of designs to the plan, and tell whether there was any."""
        folder, count = self.folder, len(evidence.data) if evidence else 0
        left, seed = self.runs - len(folder.runs), self.seed + len(folder.runs)
        if (missing := self._first_count() - count) > 0 and (not folder.runs or count < FEWEST):
            tried = [run.design for run in folder.runs]
            designs = spelt(self.ranges, first_designs(self.ranges, min(left, missing), seed))
            if designs := [design for design in designs if design not in tried]:
                folder.plan(designs, aimed=False)
                return True
        if evidence is None:
            return False
        if self.objective is not None:
            designs = evidence.promising(min(left, self.jobs), seed)
        else:
            designs = self._telling(evidence, min(left, max(self.jobs, count // _BATCHES)), seed)
        folder.plan(designs, aimed=self.objective is not None)
        return bool(designs)

    def _first_count(self) -> int:
        """Return the size of the first design. It is all that a search's model is validated on."""
        inputs = len(self.ranges.varied)
        wanted = 10 * inputs if self.objective is None else max(ENOUGH, 2 * inputs + 2)
        return max(FEWEST, min(wanted, self.runs // 2))

    def _telling(self, evidence: Evidence, count: int, seed: int) -> list[dict[str, Any]]:
        designs, errors = evidence.telling(self.outputs or list(evidence.data.outputs), count, seed)
        self.folder.errors[str(len(evidence.data))] = errors
        return designs

    def _is_accurate(self, evidence: Evidence | None) -> bool:
        """Tell whether a model of the runs so far states no more than the error that is asked."""
        if self.error is None or evidence is None or len(evidence.data) < self._first_count():
            return False
        stated = self._model().record["relative_l2"].get("validation", {})
        errors = [stated.get(name) for name in self.outputs or evidence.data.outputs]
        if None in errors:
            return False
        notify(f"The stated error of {len(evidence.data)} runs is {max(errors):.3g}.")
        return bool(max(errors) <= self.error)

    def _model(self) -> Surrogate:
        """Return the model of the sound runs, which is fitted unless the folder has it."""
        folder, data = self.folder, self.results.data()
        assert data is not None
        options: dict[str, Any] = {"quantities": dict(self.quantities), "seed": self.seed}
        options |= self.fitting
        if options["minutes"] is None and not any(one.shape for one in data.fields.values()):
            options["minutes"] = _SCALAR_MINUTES
        settings = options | {"runs": data.names}
        if folder.fitted == settings and RunFolder(folder.path).finished:
            return Surrogate.load(folder.path)
        notify(f"Fitting {len(data)} runs.")
        aimed = {run.name for run in folder.runs if run.aimed}
        order = sorted(range(len(data)), key=lambda row: data.names[row] in aimed)
        job = Job(data[order], aimed=len(aimed & set(data.names)), **options)
        folder.fitted = None
        folder.save()
        model = job.run(folder.path, overwrite=True, quiet=True)
        folder.fitted = settings
        folder.save()
        return model

    def _finished(self, evidence: Evidence) -> Study:
        if self.objective is None:
            self._telling(evidence, 0, self.seed)
        failures, best = self.results.failures, best_run(evidence, self.folder)
        if best:
            self.results.check_unmarked(best.name)
        draw_progress(self.folder, evidence, failures)
        model = self._model()
        if self.objective is not None and best is None:
            warn("No run has met the constraints. Add runs, widen the bounds, or loosen a limit.")
        data = self.results.data()
        assert isinstance(data, Dataset)
        return Study(model, data, best, dict(failures))
