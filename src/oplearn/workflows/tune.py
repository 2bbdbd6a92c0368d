"""`oplearn.tune`: a search for a recipe, judged on validation samples alone."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from oplearn.base.checks import check_amounts, check_counts
from oplearn.base.errors import OplearnError, optional
from oplearn.base.files import PathLike
from oplearn.base.progress import notify, silenced
from oplearn.data.dataset import Dataset
from oplearn.data.metrics import overall
from oplearn.data.schema import Schema
from oplearn.fitting.choice import Choice
from oplearn.fitting.clock import Clock
from oplearn.fitting.folds import FEWEST
from oplearn.fitting.recipe import Recipe, RecipeLike, read_recipe, resolve, tuned_settings
from oplearn.fitting.trainer import Stage, Trainer
from oplearn.io.runs.sources import Source
from oplearn.operators.operator import Space
from oplearn.surrogate.device import choose_device
from oplearn.workflows.job import Job
from oplearn.workflows.sources import problem_named
from oplearn.workflows.tuning_study import TuningStudy, stored_settings

DEFAULT_MINUTES = 10.0
TRIALS = 16  # whole ones in the budget, by default. Pruning makes room for more.
_STAGES = 8  # of a trial, at which it is compared with the others


def tune(
    data: Dataset | Source,
    *,
    out: PathLike,
    network: str | nn.Module | None = None,
    minutes: float = DEFAULT_MINUTES,
    trial_minutes: float | None = None,
    seed: int = 0,
    validation: Dataset | Source | None = None,
    recipe: RecipeLike | None = None,
    skip_bad: bool = False,
    device: str | None = None,
    quiet: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Search the network's sizes and the training settings, and return the best recipe for `fit`.

    Args:
        out: The study's folder, which also gets `recipe.toml`. Calling again goes on with it, and
            any number of processes may do so at once.
        minutes: The time of all the study's trials together, across restarts and processes.
        trial_minutes: The minutes of one trial. The default is that of the stored study, or
            else a sixteenth of `minutes`.
        recipe: Settings that are to stay as they are.
        overwrite: Replace a `recipe.toml` that the study did not write, or that was edited.

    The other arguments are those of `fit`.

    Returns:
        The best recipe, which `fit` takes as `recipe=`.
    """
    job = Job(
        data,
        validation=validation,
        network=network,
        recipe=read_recipe(recipe),
        minutes=minutes,
        seed=seed,
        skip_bad=skip_bad,
    )
    return Tuning(job, Path(out), trial_minutes, device, quiet, overwrite).run()[0]


@dataclass(frozen=True)
class Tuning:
    """A search for a recipe: the job, the study's folder, and the options of its trials."""

    job: Job
    out: Path
    trial_minutes: float | None
    device: str | None
    quiet: bool = False
    overwrite: bool = False

    def run(self) -> tuple[dict[str, Any], TuningStudy]:
        job, optuna = self.job, optional("optuna", "tune")
        minutes = DEFAULT_MINUTES if job.minutes is None else job.minutes
        check_amounts(
            minutes=minutes,
            trial_minutes=minutes if self.trial_minutes is None else self.trial_minutes,
        )
        check_counts(0, seed=job.seed)
        device, choice = choose_device(self.device), Choice(earlier=stored_settings(self.out))
        split = job.split(job.opened(choice), choice, tested=False)
        training, held_out = split.parts(None)
        if held_out is None:
            raise OplearnError(f"Tuning needs validation samples, and so {FEWEST} in all.")

        def recipe(settings: dict[str, Any], minutes: float) -> Recipe:
            tuned = tuned_settings(problem_named(job.data), job.network, job.recipe, training)
            return resolve(job.network, tuned | job.recipe | settings, training, minutes)

        asked = {"data": split.runs.fingerprints["data"], "seed": job.seed, "fixed": job.recipe}
        asked["network"] = recipe({}, minutes).kind.name
        study = TuningStudy(self.out, asked, self.trial_minutes, minutes / TRIALS, self.overwrite)
        first = recipe({}, study.trial_minutes)
        space = _space(first, Schema.of(training))
        space = {key: choices for key, choices in space.items() if key not in job.recipe}
        for trial, settings in study.trials(space, first.to_json(), 60 * minutes):
            started = time.monotonic()

            def watch(score: float, trial: Any = trial, started: float = started) -> None:
                stage = int(_STAGES * (time.monotonic() - started) / (60 * study.trial_minutes))
                if 0 < stage < _STAGES and stage not in study.stages(trial):
                    trial.report(score, stage)
                    if trial.should_prune():
                        raise optuna.TrialPruned

            chosen = recipe(settings, study.trial_minutes)
            trainer = Trainer(Clock(study.trial_minutes, None), job.seed, device)
            try:
                score = _score(trainer, Stage("a trial", chosen, training, held_out), watch)
            except optuna.TrialPruned:
                score = None
            ran = chosen.to_json()
            study.finish(trial, ran, score, time.monotonic() - started)
            with silenced(self.quiet):
                outcome = "pruned" if score is None else f"validation error {score:.3g}"
                notify(f"Trial {trial.number}: {outcome}. { {k: ran[k] for k in settings} }")
        return study.publish(), study


def _score(trainer: Trainer, stage: Stage, watch: Callable[[float], None]) -> float:
    """Train one recipe, and return its best validation score."""
    engine, log = trainer.trial(stage, watch=watch)
    if log.ending == "interrupted":
        raise KeyboardInterrupt
    if log.history:
        return log.history[log.best]["score"]
    assert stage.held_out is not None
    return overall(engine.score(stage.held_out).relative_l2.values())


def _space(recipe: Recipe, schema: Schema) -> Space:
    """Return the search space: the network's own, and training settings near their defaults."""
    space, training = recipe.kind.space(schema, recipe.arguments), recipe.training
    if not recipe.kind.iterative:
        return space
    sizes = {max(1, round(training.batch_size * factor)) for factor in (0.25, 0.5, 1, 2, 4)}
    space |= {
        "learning_rate": (training.learning_rate / 8, training.learning_rate * 3),
        "batch_size": sorted(sizes),
        "weight_decay": [0.0, 0.02, 0.1],
    }
    if any(field.axes for field in schema.outputs.values()):
        space["derivative_weight"] = [0.0, 0.2, 0.6]
    if recipe.stepping:
        longest = schema.frame_count - recipe.stepping.history
        space |= {"unroll": [n for n in (1, 2, 4, 8) if n <= longest], "noise": [0.0, 0.001, 0.01]}
    return space
