"""One training run, from its samples and its recipe to a scored surrogate."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from oplearn.base.errors import OplearnError, warn
from oplearn.base.progress import notify, progress
from oplearn.data.dataset import Dataset, in_memory, spread
from oplearn.data.metrics import overall
from oplearn.data.schema import Schema
from oplearn.fitting.batches import Batches
from oplearn.fitting.building import build_engine, scalings_for
from oplearn.fitting.objective import Objective
from oplearn.fitting.recipe import Recipe
from oplearn.fitting.splits import FEWEST_TO_HOLD_OUT, Splits
from oplearn.fitting.stepping import windows
from oplearn.nn.compiled.library import missing_note
from oplearn.surrogate.engine import CPU, Engine
from oplearn.surrogate.inputs import check_inputs, unusable_warnings
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.model_file import write_model
from oplearn.training.budget import Budget
from oplearn.training.loop import train
from oplearn.training.ranks import ALONE, Ranks
from oplearn.training.signals import deferred
from oplearn.training.state import CHECKPOINT, Checkpoint, Log
from oplearn.trust.summary import Summary
from oplearn.workflows.results import write_results
from oplearn.workflows.run_folder import RunFolder
from oplearn.workflows.scoring import Chosen, Scoring

# Bounds on work that is repeated or held in memory, as (samples, values).
VALIDATING = (1024, 2**22)
LEARNING_CURVE = (32, 2**19)
VALIDATED_STEPS = 64  # of a rollout during training, at most
_UNHURRIED = Budget(seconds=0)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, which is saved and can be resumed."""


@dataclass(frozen=True)
class Run:
    """One network's training, and all that follows it.

    Attributes:
        asked: The budget and the recipe as the user asked for them, if not as they are run.
        plan: What was found and decided before the training. A checkpoint keeps it.
        choose: Makes the final model from the trained one. It is told whether it may train more.
        share: Of the budget, for this network.
        first: The network to go on from, whose scalings are kept.
        stopped: The course of the training of `first`, if Ctrl-C has ended the run there.
        physics: The record of what an equation gave, with the seconds that this took.
    """

    splits: Splits
    recipe: Recipe
    budget: dict[str, Any]
    seed: int
    _: KW_ONLY
    coverage: float | None = None
    command: str | None = None
    device: torch.device = CPU
    ranks: Ranks = ALONE
    quiet: bool = True
    asked: dict[str, Any] = field(default_factory=dict)
    plan: dict[str, Any] = field(default_factory=dict)
    choose: Callable[[Engine, RunFolder | None, bool], Chosen] | None = None
    share: float = 1.0
    first: Engine | None = None
    stopped: Log | None = None
    physics: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the weights and the scores."""
        asked = {"seed": self.seed, **self.budget, "coverage": self.coverage}
        return {**self.splits.fingerprints, **asked, "recipe": self.recipe.to_json()} | self.asked

    @property
    def effort(self) -> float:
        """The share of their full search that closed forms get: all from a minute or 100 epochs."""
        return min(1.0, self.budget["minutes"] or self.budget["epochs"] / 100)

    @property
    def gp_steps(self) -> int:
        return max(4, round(60 * self.effort))

    def train(self, folder: RunFolder | None, *, fresh: bool = False) -> Engine:
        """With `fresh`, an earlier run in `folder` is removed, once nothing can be refused."""
        splits, lead, recipe = self.splits, self.ranks.from_leader, self.recipe
        if folder and not fresh and lead(folder.checkpoint.exists):
            recipe = recipe.resumed(lead(lambda: CHECKPOINT.read(folder.checkpoint)[0]["settings"]))
        with self._seeded():
            engine = self._untrained(recipe)
            self._announce(engine)
            summary = Summary.learn(splits.training, engine.schema, engine.scalings)
            engine = replace(engine, summary=splits.remembered(summary))
            scoring = Scoring(splits, engine, self.effort)
            if folder and fresh:
                lead(folder.clear)
            elif folder and not lead(folder.checkpoint.exists):
                lead(folder.clear_stages)
            log = self.stopped or self._optimise(engine, folder.checkpoint if folder else None)

        machine = {"device": self.device.type, "threads": torch.get_num_threads()}
        engine.record["training"] = log.to_json() | machine | {"ranks": self.ranks.count}
        engine.record["training"]["seconds"] += self.plan.get("seconds", 0)
        if self.physics:
            engine.record["physics"] = self.physics
            engine.record["training"]["seconds"] += self.physics["seconds"]
        watched, warnings = list(self.watched(engine).values())[-1], list(splits.warnings)
        try:
            chosen = self._chosen(engine, folder, log)
            if chosen is None:
                assert folder is not None
                with deferred([signal.SIGTERM]):
                    scoring.judge(engine, watched)
                    lead(lambda: write_model(folder.model, engine))
                raise Interrupted(
                    f"Stopped at step {log.steps}. {folder.model} has the best weights so far. To "
                    "go on, repeat the command with --resume (resume=True)."
                )
            warnings += self._warnings(log)
            engine.record["notes"] += warnings
            engine, shown, later = scoring.finish(chosen, self.coverage)
            warnings += later
            if folder:
                lead(lambda: write_results(folder, engine, shown))
        except OplearnError as error:  # a source that has changed must not cost the training
            if "unusable" not in engine.record:
                scoring.judge(engine, watched)
            if folder:
                lead(lambda: write_model(folder.model, engine))
                if "scored_on" in engine.record and not log.error:
                    raise OplearnError(f"{error} The model itself is in {folder.model}.") from error
            warnings.append(f"The model is trained, but it could not be scored. {error}")
        if log.error:
            warnings.append(log.error)
        for message in [*warnings, *unusable_warnings(engine)] if self.ranks.leads else ():
            warn(message)
        return engine

    def _chosen(self, engine: Engine, folder: RunFolder | None, log: Log) -> Chosen | None:
        """The final model, or None if the run was stopped and can be resumed."""
        if self.choose and log.ending == "finished":
            try:
                return self.choose(engine, folder, True)
            except KeyboardInterrupt:
                engine.record["training"]["ending"] = log.ending = "interrupted"
        if folder and log.ending == "interrupted":
            return None
        if self.choose:
            return self.choose(engine, folder, False)
        return Chosen(engine, engine, self.splits.parts.get("validation"), self.splits.calibration)

    def trial(self, watch: Callable[[float], None]) -> float:
        """Only train, and return the best validation score. `watch` sees each, and may raise."""
        with self._seeded():
            engine = self._untrained(self.recipe)
            log = self._optimise(engine, None, watch)
        if log.ending == "interrupted":
            raise KeyboardInterrupt
        if log.history:
            return log.history[log.best]["score"]
        return overall(engine.score(self.splits.parts["validation"]).relative_l2.values())

    def stage(self, checkpoint: Path | None) -> tuple[Engine, Log]:
        """Only train, and return the engine and the course of its training."""
        with self._seeded():
            engine = self._untrained(self.recipe)
            return engine, self._optimise(engine, checkpoint)

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """The caller's random numbers stay as they were."""
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(self.seed % 2**63)
            yield

    def _untrained(self, recipe: Recipe) -> Engine:
        splits = self.splits
        schema = Schema.of(splits.training)
        if first := self.first:
            scalings = first.scalings
        else:
            scalings = scalings_for(recipe, splits.training, splits.parts.get("validation"))
        options: dict[str, Any] = {"even": splits.is_format_1, "first": first and first.operator}
        operator = build_engine(recipe, splits.training, scalings, **options).operator
        samples = {part: len(data) for part, data in splits.parts.items()}
        samples |= {"calibration": len(splits.calibration)} if splits.calibration else {}
        record = {
            "oplearn": version("oplearn"),
            "torch": str(torch.__version__),
            "command": self.command,
            "settings": self.settings,
            "samples": samples | {"skipped": splits.skipped},
            "given": splits.given,
            "left_out": splits.left_out,
            "units": {name: field.unit for name, field in schema.outputs.items()},
            "notes": list(splits.notes),
            "recipe": recipe.to_json() if recipe.kind.iterative or not self.choose else {},
        }
        engine = Engine(operator, scalings, record, self.device)
        for held in list(splits.parts.values())[1:]:
            check_inputs(engine, match_to_model(held, engine.schema, outputs=True))
        return engine

    def _announce(self, engine: Engine) -> None:
        notes = engine.record["notes"]
        for name, scaling in engine.scalings.items():
            if scaling.kind == "log":
                notes.append(f"{name} is log-scaled.")
            if not any(scaling.scale):
                notes.append(f"{name} is constant in the training samples.")
        if not self.quiet:
            counts = ", ".join(f"{n} {part}" for part, n in engine.record["samples"].items() if n)
            network = f"{engine.operator.name} with {engine.weights:,} weights on {self.device}"
            trains = self.recipe.kind.iterative or not self.choose
            first = f"Fitting {network}." if trains else "No network can do better."
            fast = trains and self.device.type == "cpu" and engine.operator.name in ("fno", "rno")
            slow = [note] if fast and (note := missing_note()) else []
            notify("\n".join([f"{first} Samples: {counts}.", *notes, *slow]))

    def _optimise(
        self, engine: Engine, checkpoint: Path | None, watch: Callable[[float], object] = float
    ) -> Log:
        settings, epochs = self.recipe.training, self.budget["epochs"]
        if not self.recipe.kind.iterative:
            return Log()
        batches = Batches(
            self.splits.training,
            engine,
            settings.batch_size,
            self.seed,
            self.ranks,
            self.recipe.stepping,
        )
        if epochs:
            budget = Budget(steps=max(1, round(self.share * epochs * batches.per_epoch)))
        else:
            budget = Budget(seconds=60 * self.share * self.budget["minutes"])
        watched = self.watched(engine, budget)

        def validate() -> dict[str, Any]:
            errors = {k: engine.score(data, quick=True).relative_l2 for k, data in watched.items()}
            score = overall(errors[list(errors)[-1]].values())
            watch(score)
            return errors | {"score": score}

        stored = self.settings | {"revision": engine.operator.revision, "plan": self.plan}
        with progress("Training", show=not self.quiet) as update:
            return train(
                engine.operator,
                batches,
                Objective(engine, settings.derivative_weight, settings.cell_power),
                validate,
                budget,
                learning_rate=settings.learning_rate,
                weight_decay=settings.weight_decay,
                execution=settings,
                ranks=self.ranks,
                checkpoint=Checkpoint(checkpoint, stored) if checkpoint else None,
                update=update,
            )

    def watched(self, engine: Engine, budget: Budget = _UNHURRIED) -> dict[str, Dataset]:
        """The samples of the learning curves. Rollouts are cut, to bound their cost."""
        watched, history = {}, engine.schema.history
        for part, (most, values) in {"training": LEARNING_CURVE, "validation": VALIDATING}.items():
            if part in self.splits.parts:
                data = self.splits.parts[part]
                if history:
                    steps = min(VALIDATED_STEPS, max(1, budget.steps_between // 6))
                    fitting = 2 * self.recipe.training.batch_size if budget.steps else 32
                    data = windows(data, history + steps, max(fitting, min(most, len(data))))
                watched[part] = in_memory(spread(data, most, values))
        return watched

    def _warnings(self, log: Log) -> list[str]:
        warnings = []
        if "validation" not in self.splits.parts:
            told = "" if "test" in self.splits.parts else ", so the errors say nothing of new ones"
            new = "" if self.splits.whole.unseen.all() else " that are new to the start"
            warnings.append(
                f"With fewer than {FEWEST_TO_HOLD_OUT} samples{new}, none could be held out for "
                f"validation. All were trained on{told}."
            )
        if log.ending != "finished":
            kept = log.history[log.best]["step"]
            cause = {
                "interrupted": "was interrupted",
                "unreadable": "could not read its samples any more, and was stopped",
                "diverged": "diverged (the loss blew up or is not finite) and was stopped",
            }[log.ending]
            remedy = f" Try a learning rate below {self.recipe.training.learning_rate:g}."
            warnings.append(
                f"Training {cause} at step {log.steps}. The model has the last good weights, from "
                f"step {kept}.{remedy if log.ending == 'diverged' else ''}"
            )
        return warnings
