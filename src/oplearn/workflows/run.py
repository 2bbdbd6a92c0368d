"""One training run, from its samples and its recipe to a scored surrogate."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from importlib.metadata import version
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
from oplearn.surrogate.engine import CPU, Engine
from oplearn.surrogate.inputs import check_inputs, unusable_warnings
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.model_file import write_model
from oplearn.training.budget import Budget
from oplearn.training.loop import train
from oplearn.training.ranks import ALONE, Ranks
from oplearn.training.state import CHECKPOINT, Checkpoint, Log
from oplearn.trust.summary import Summary
from oplearn.workflows.results import write_results
from oplearn.workflows.run_folder import RunFolder
from oplearn.workflows.scoring import Chosen, Scoring

# Bounds on work that is repeated or held in memory, as (samples, values).
VALIDATING = (1024, 2**22)
LEARNING_CURVE = (32, 2**19)
VALIDATED_STEPS = 64  # of a rollout during training, at most


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, which is saved and can be resumed."""


@dataclass(frozen=True)
class Run:
    """One network's training, and all that follows it.

    Attributes:
        asked: The budget and the recipe as the user asked for them, if not as they are run.
        plan: What was found and decided before the training. A checkpoint keeps it.
        choose: Makes the final model, from the trained one and any others.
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
    choose: Callable[[Engine], Chosen] | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the weights and the scores."""
        asked = {"seed": self.seed, **self.budget, "coverage": self.coverage}
        return {**self.splits.fingerprints, **asked, "recipe": self.recipe.to_json()} | self.asked

    @property
    def effort(self) -> float:
        """The share of their full search that closed forms get: all from a minute or 100 epochs."""
        return min(1.0, self.budget["minutes"] or self.budget["epochs"] / 100)

    def train(self, folder: RunFolder | None, *, fresh: bool = False) -> Engine:
        """With `fresh`, an earlier run in `folder` is removed, once nothing can be refused."""
        splits, lead, recipe = self.splits, self.ranks.from_leader, self.recipe
        if folder and not fresh and lead(folder.checkpoint.exists):
            recipe = recipe.resumed(lead(lambda: CHECKPOINT.read(folder.checkpoint)[0]["settings"]))
        with self._seeded():
            engine = self._untrained(recipe)
            self._announce(engine)
            summary = Summary.learn(splits.training, engine.schema, engine.scalings)
            engine = replace(engine, summary=replace(summary, keys=torch.from_numpy(splits.keys)))
            scoring = Scoring(splits, engine, self.effort)
            if folder and fresh:
                lead(folder.clear)
            log, watched = self._optimise(engine, folder)

        machine = {"device": self.device.type, "threads": torch.get_num_threads()}
        engine.record["training"] = log.to_json() | machine | {"ranks": self.ranks.count}
        engine.record["training"]["seconds"] += self.plan.get("seconds", 0)
        warnings = [*splits.warnings, *self._warnings(log)]
        if folder and log.ending == "interrupted":
            scoring.judge(engine, watched)
            lead(lambda: write_model(folder.model, engine))
            raise Interrupted(
                f"Stopped at step {log.steps}. {folder.model} has the best weights so far. To go "
                "on, repeat the command with --resume (resume=True)."
            )
        engine.record["notes"] += warnings
        try:
            plain = Chosen(engine, engine, splits.parts.get("validation"), splits.calibration)
            chosen = self.choose(engine) if self.choose else plain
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

    def trial(self, watch: Callable[[float], None]) -> float:
        """Only train, and return the best validation score. `watch` sees each, and may raise."""
        with self._seeded():
            engine = self._untrained(self.recipe)
            log, _ = self._optimise(engine, None, watch)
        if log.ending == "interrupted":
            raise KeyboardInterrupt
        if log.history:
            return log.history[log.best]["score"]
        return overall(engine.score(self.splits.parts["validation"]).relative_l2.values())

    def probe(self) -> Engine:
        """Only train, and return the engine."""
        with self._seeded():
            engine = self._untrained(self.recipe)
            if self._optimise(engine, None)[0].ending == "interrupted":
                raise KeyboardInterrupt
        return engine

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """The caller's random numbers stay as they were."""
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(self.seed % 2**63)
            yield

    def _untrained(self, recipe: Recipe) -> Engine:
        splits = self.splits
        schema = Schema.of(splits.training)
        scalings = scalings_for(recipe, splits.training, splits.parts.get("validation"))
        operator = build_engine(recipe, splits.training, scalings, even=splits.is_format_1).operator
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
            notify("\n".join([f"{first} Samples: {counts}.", *notes]))

    def _optimise(
        self, engine: Engine, folder: RunFolder | None, watch: Callable[[float], object] = float
    ) -> tuple[Log, Dataset]:
        """The course of the training, and the samples that chose its best weights."""
        settings, minutes, epochs = (
            self.recipe.training,
            self.budget["minutes"],
            self.budget["epochs"],
        )
        if not self.recipe.kind.iterative:
            return Log(), list(self._watched(engine, Budget(seconds=0)).values())[-1]
        batches = Batches(
            self.splits.training,
            engine,
            settings.batch_size,
            self.seed,
            self.ranks,
            self.recipe.stepping,
        )
        budget = (
            Budget(steps=epochs * batches.per_epoch) if epochs else Budget(seconds=60 * minutes)
        )
        watched = self._watched(engine, budget)

        def validate() -> dict[str, Any]:
            errors = {k: engine.score(data, quick=True).relative_l2 for k, data in watched.items()}
            score = overall(errors[list(errors)[-1]].values())
            watch(score)
            return errors | {"score": score}

        stored = self.settings | {"revision": engine.operator.revision, "plan": self.plan}
        with progress("Training", show=not self.quiet) as update:
            log = train(
                engine.operator,
                batches,
                Objective(engine, settings.derivative_weight),
                validate,
                budget,
                learning_rate=settings.learning_rate,
                weight_decay=settings.weight_decay,
                execution=settings,
                ranks=self.ranks,
                checkpoint=Checkpoint(folder.checkpoint, stored) if folder else None,
                update=update,
            )
        return log, list(watched.values())[-1]

    def _watched(self, engine: Engine, budget: Budget) -> dict[str, Dataset]:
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
            warnings.append(
                f"With fewer than {FEWEST_TO_HOLD_OUT} samples, none could be held out for "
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
