"""Opens what `physics=` and `unlabelled=` name, and finds which fields the model is to have."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from oplearn import problems
from oplearn.base.errors import OplearnError
from oplearn.base.functions import function_in
from oplearn.data.dataset import Dataset, packed
from oplearn.data.retiming import on_model_frames
from oplearn.data.schema import Schema
from oplearn.data.screening import screen
from oplearn.fitting.unlabelled import Unlabelled, with_asked_outputs
from oplearn.physics.equations import residual_of
from oplearn.physics.samples import check_suits
from oplearn.physics.system import Residual
from oplearn.surrogate.engine import Engine
from oplearn.workflows.sources import open_for, open_source, problem_named

if TYPE_CHECKING:
    from oplearn.workflows.job import Job


@dataclass(frozen=True)
class Task:
    """A residual, the inputs that it is to solve, and the solved runs.

    `sound` are the solved runs that have not failed, if there are any.
    """

    residual: Residual
    inputs: Unlabelled
    sound: Dataset | None


def open_residual(physics: Any) -> Residual:
    """Return the residual that `physics=` names.

    That is a function as it is, a problem's own residual, or for "FILE.py:NAME" that function.
    """
    if callable(physics):
        return physics
    if not isinstance(physics, str | problems.Problem):
        raise OplearnError(f"`physics` takes a function or a problem, not {physics!r}.")
    if isinstance(physics, str) and (":" in physics or physics.endswith(".py")):
        return function_in(physics)
    return residual_of(physics)


def open_task(job: "Job", solved: Dataset | None, start: Engine | None) -> Task:
    residual, sound = open_residual(job.physics), None
    given: Any = job.unlabelled
    if given is None and solved is None and not job.data:
        raise OplearnError("Without solved runs, the residual needs inputs: give `unlabelled`.")
    if given is not None and solved is None and job.data:
        raise OplearnError("The data have no outputs. Give all such inputs as `unlabelled` alone.")
    given = given if given is not None else solved or job.data
    if solved:
        sound = on_model_frames(screen(solved, skip_bad=job.skip_bad).data)
    known = Schema.of(sound) if sound else start.schema if start else None
    if known is None and isinstance(job.data, Dataset) and job.data.outputs:
        known = Schema.of(job.data)  # one without samples, which only describes the fields
    if known is None and (problem := _problem(job.physics)):
        known = replace(Schema.of(problem.generate(1)), symmetries=())
    if known is None:
        given = Dataset(given) if isinstance(given, Mapping) else given
        files = not (isinstance(given, Dataset) or problem_named(given))
        plain = files and not (job.reading.get("outputs") or job.reading.get("trajectories"))
        given = open_source(given, "train", **job.reading | ({"outputs": []} if plain else {}))
        check_suits(Schema.of(given))
        known = _with_masks(given) if given.outputs else with_asked_outputs(given, residual)
    elif not isinstance(given, Mapping):
        reading = job.shared_reading | ({} if solved else {"samples": job.reading.get("samples")})
        part = "train" if problem_named(given) else None
        given = open_for(given, known, part, outputs=False, **reading)
    if isinstance(given, Dataset) and not (sound or known.symmetries):
        known = replace(known, symmetries=given.symmetries)
    check_suits(known)
    return Task(residual, Unlabelled.matching(given, known, same_grid=bool(sound)), sound)


def _with_masks(data: Dataset) -> Schema:
    """Return the schema of data whose outputs only tell their shape and their inactive nodes."""
    first = packed(data, slice(1))
    gaps = any(np.isnan(first[name]).any() for name in first.keys() - Schema.of(data).given)
    return Schema.of(screen(data).data if gaps else data)


def _problem(physics: Any) -> problems.Problem | None:
    if isinstance(physics, problems.Problem):
        return physics
    return problems.get(physics) if problem_named(physics) else None
