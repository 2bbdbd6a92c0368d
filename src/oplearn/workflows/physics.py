"""`fit(physics=, unlabelled=)`: the equation turns unlabelled inputs into further training runs."""

import hashlib
import warnings
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from oplearn.base.errors import OplearnWarning, listing
from oplearn.base.progress import notify
from oplearn.data.axis import Numbers
from oplearn.data.dataset import (
    Dataset,
    blocks,
    evenly,
    packed,
    provenance_of,
    set_provenance,
    spread,
)
from oplearn.data.screening import screen
from oplearn.fitting.choice import Choice
from oplearn.fitting.clock import Clock
from oplearn.fitting.fingerprints import FINGERPRINT, digest_of
from oplearn.fitting.labelling import Labeller
from oplearn.fitting.older_runs import is_older, marked_like
from oplearn.fitting.scheme_error import Remainder
from oplearn.fitting.split import Split
from oplearn.fitting.start import digest, like_start
from oplearn.nn.store import TensorFormat
from oplearn.physics.checks import sizes
from oplearn.physics.samples import Correction, solved_samples, vanishing
from oplearn.physics.system import Samples
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.surrogate import engine_of
from oplearn.workflows.equation import Task, open_task
from oplearn.workflows.run_folder import RunFolder

if TYPE_CHECKING:
    from oplearn.workflows.job import Job

SOLUTIONS = TensorFormat("solutions", 1)  # kept beside a checkpoint
EXACT = 2e-5  # of the mean field's error. A scheme that is closer to the solved runs is theirs.
SOLVING_SHARE, PLAIN_SHARE, CORRECTION_SHARE = 0.25, 0.04, 0.1  # of the minutes
HELD_OUT = 0.2  # of the solved runs, where they alone can tell the model's error
_HELPS = 0.8  # of the error without the equation
_LEARNED_FROM = (512, 2**22)  # runs or steps, and values


@dataclass
class Outcome:
    """What was made of the equation. `record` and `notes` go into the model's record.

    Attributes:
        rows, outputs: The unlabelled inputs that were solved, and their packed solutions.
    """

    record: dict[str, Any]
    notes: list[str]
    rows: Any = ()
    outputs: dict[str, Numbers] = field(default_factory=dict)


class Physics:
    """Makes the split of a job that has a residual.

    Args:
        solved: The user's own runs, if there are any.
    """

    def __init__(
        self, job: "Job", solved: Dataset | None, choice: Choice, clock: Clock, device: str | None
    ) -> None:
        self._job, self._solved, self._choice, self._clock = job, solved, choice, clock
        self._device, start = device, choice.start
        self._task = open_task(job, solved, start)
        self._labeller = Labeller(self._task.residual, self._task.inputs, self._task.sound, start)

    def split(self, folder: RunFolder | None, *, resume: bool) -> tuple[Split, dict[str, Any]]:
        """Return the split, and the record of what the equation gave."""
        job, choice, labeller, solved_split = self._job, self._choice, self._labeller, None
        if labeller.distance > EXACT:  # then only the solved runs can tell the model's error
            one_fold = replace(choice, network=None, settings={}, choosing=False)
            solved_split = job.split(self._solved, one_fold, share=HELD_OUT)
        key = marked_like(choice.earlier, _key(self._task, labeller, choice.start))
        stopped = folder and resume and folder.checkpoint.exists()
        outcome = _stored(folder, key) if folder and stopped else None
        if outcome is None:
            outcome = self._solve(solved_split)
            outcome.record["seconds"] = self._clock.elapsed
            if folder and not (stopped or (resume and folder.finished)):
                _store(folder, key, outcome)

        split = (
            self._with_solutions(solved_split, outcome)
            if outcome.outputs
            else job.split(self._solved, choice)
        )
        split.runs.notes += outcome.notes
        split.runs.fingerprints["data"] = key
        zero = vanishing(labeller.system.schema, labeller.fixed)
        return split.changed(partial(_vanishing, zero)), outcome.record

    def _with_solutions(self, solved_split: Split | None, outcome: Outcome) -> Split:
        """Divide the solved runs and the residual's solutions, so that errors are the solver's."""
        job, choice, sound = self._job, self._choice, self._task.sound
        training, held_out = solved_split.parts(None) if solved_split else (self._solved, None)
        if solved_split and not held_out and not is_older(choice.earlier):
            training = None  # they are too few to spare some, so all of them check the model
        solutions = self._task.inputs.labelled(outcome.rows, outcome.outputs)
        data = Dataset.concatenate([training, solutions]) if training else solutions
        data = like_start(data, choice.start) if choice.start else data
        if not (solved_split and held_out):
            return replace(job.split(data, choice), solved=sound and spread(sound, *_LEARNED_FROM))
        job = replace(
            job, validation=held_out, test=solved_split.test, coverage=None, skip_bad=False
        )
        split = job.split(data, choice)
        notes = list(dict.fromkeys([*solved_split.runs.notes, *split.runs.notes]))
        runs = replace(split.runs, skipped=solved_split.runs.skipped, notes=notes)
        split = replace(split, runs=runs, calibration=solved_split.calibration)
        return replace(split, drawn=solved_split.drawn, unknown=solved_split.unknown)

    def _solve(self, solved_split: Split | None) -> Outcome:
        task, labeller, correction = self._task, self._labeller, None
        record: dict[str, Any] = {"unlabelled": len(task.inputs.data), "solved": 0, "failed": 0}
        record |= {"scheme_error": labeller.scheme_error, "corrected": False}
        notes, rows = list(self._findings(solved_split)), np.arange(len(task.inputs.data))
        if task.sound:
            rows = rows[task.inputs.differing_from(task.sound)]
        if not len(rows):
            return Outcome(record, [*notes, "There are no new inputs for the residual to solve."])
        if solved_split and solved_split.folds.all:
            correction, gain = self._correction(solved_split)
            if not gain < _HELPS:
                notes.append(
                    f"The equation is not used: on held-out runs its error is {gain:.2g} times "
                    "that of a short fit to the solved runs alone."
                )
                return Outcome(record, notes)
            notes += ["A model of that difference corrects its solutions."] if correction else []
        elif solved_split:
            labeller.check_trusted()
        seconds = self._clock.minutes and 60 * SOLVING_SHARE * self._clock.minutes

        def update(share: float, remark: str) -> None:
            self._clock.show(f"solving the residual, {remark}", 0.05 * share)

        kept, outputs, failed = labeller.label(rows, correction, seconds, update)
        record |= {"solved": len(kept), "failed": failed, "corrected": correction is not None}
        notes.append(f"The residual was solved for {len(kept)} of {len(rows)} unlabelled inputs.")
        notes += [f"Inputs for which that did not converge: {failed}."] if failed else []
        return Outcome(record, notes, kept, dict(outputs))

    def _findings(self, solved_split: Split | None) -> list[str]:
        labeller = self._labeller
        errors = listing(f"{error:.2g} in {name}" for name, error in labeller.scheme_error.items())
        against = "Errors and bands are against the residual's own solutions."
        if self._solved is None:
            free = [
                f"The residual leaves a constant in {k} free: its mean is 0."
                for name, flags in labeller.constants.items()
                for k in ([name] if flags.all() else [f"{name}[{i}]" for i in flags.nonzero()[0]])
            ]
            return [f"No solved run has checked the residual. {against}", *free]
        if solved_split is None:
            return ["The solved runs satisfy the residual to rounding."]
        return [f"The residual's solutions differ from the solved runs by a relative {errors}."]

    def _correction(self, solved_split: Split) -> tuple[Correction | None, float]:
        """Return a learned correction if it beats none, and the error over a plain model's."""
        labeller, system = self._labeller, self._labeller.system
        notify("Learning how the solved runs differ from the residual's solutions.")
        parts = [self._beside_scheme(part) for part in solved_split.parts(None) if part]
        (held, scheme), errors = parts[1], {}
        errors["scheme"] = sizes(system, scheme - held.x)

        def learned(task: Remainder, bases: list[Numbers], share: float) -> Correction:
            data = [
                task.data(runs.at(x), runs.x) for (runs, _), x in zip(parts, bases, strict=True)
            ]
            network = None if task.shown else self._job.network  # what would stand in its place
            engine = self._short_fit(*data, network=network, share=share)
            return partial(task.corrected, engine)

        trivial = [labeller.guesses(runs).x * bool(system.schema.history) for runs, _ in parts]
        plain = learned(Remainder(system, shown=False), trivial, PLAIN_SHARE)
        errors["plain"] = sizes(system, plain(held.at(trivial[1])) - held.x)
        correction = learned(Remainder(system, True), [x for _, x in parts], CORRECTION_SHARE)
        errors["corrected"] = sizes(system, correction(held.at(scheme)) - held.x)
        floor = 1e-9 * sizes(system, held.x) + 1e-300
        gains = {
            k: float(np.mean((v + floor) / (errors["plain"] + floor))) for k, v in errors.items()
        }
        if gains["corrected"] < gains["scheme"]:
            return correction, gains["corrected"]
        return None, gains["scheme"]

    def _beside_scheme(self, data: Dataset) -> tuple[Samples, Numbers]:
        """Return some of these runs or their steps, and the residual's solution for each."""
        labeller = self._labeller
        runs = solved_samples(labeller.system, packed(spread(data, *_LEARNED_FROM)))
        runs = runs[evenly(len(runs), _LEARNED_FROM[0])]
        return runs, labeller.solver(labeller.guesses(runs))[0]

    def _short_fit(self, *data: Dataset, network: object, share: float) -> Engine:
        minutes, epochs = self._clock.minutes and share * self._clock.minutes, self._clock.epochs
        job = type(self._job)(
            data[0],
            validation=data[1],
            network=network if isinstance(network, str) else None,
            minutes=minutes,
            epochs=epochs,
            seed=self._job.seed,
        )
        with warnings.catch_warnings(action="ignore", category=OplearnWarning):
            return engine_of(job.run(None, device=self._device, quiet=True))


def _vanishing(names: tuple[str, ...], data: Dataset) -> Dataset:
    return set_provenance(data, geometry=replace(provenance_of(data).geometry, vanishing=names))


def _key(task: Task, labeller: Labeller, start: Engine | None) -> str:
    """Return a hash of the solved runs, unlabelled inputs, residual's values and start."""
    hasher = hashlib.sha256(digest_of(screen(task.sound)).encode() if task.sound else b"")
    for batch in blocks(task.inputs.data):
        for values in batch.values():
            hasher.update(np.ascontiguousarray(values).data)
    hasher.update(labeller.signature() + (digest(start).encode() if start else b""))
    return FINGERPRINT + hasher.hexdigest()


def _store(folder: RunFolder, key: str, outcome: Outcome) -> None:
    header = {"key": key, "record": outcome.record, "notes": outcome.notes}
    tensors = {name: torch.from_numpy(values) for name, values in outcome.outputs.items()}
    SOLUTIONS.write(folder.solutions, header | {"rows": list(map(int, outcome.rows))}, tensors)


def _stored(folder: RunFolder, key: str) -> Outcome | None:
    header, tensors = SOLUTIONS.read(folder.solutions) if folder.solutions.exists() else ({}, {})
    if header.get("key") != key:
        return None
    outputs = {name: values.numpy() for name, values in tensors.items()}
    return Outcome(header["record"], header["notes"], np.array(header["rows"], int), outputs)
