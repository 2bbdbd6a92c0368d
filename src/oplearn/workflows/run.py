"""One training run, from its samples and its recipe to a scored surrogate."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

import torch

from oplearn.analysis.calibration import calibrated
from oplearn.analysis.model_errors import model_errors
from oplearn.base.errors import OplearnError, warn
from oplearn.base.progress import notify, progress
from oplearn.data.dataset import in_memory, spread
from oplearn.data.metrics import Evaluation, blow_ups, overall
from oplearn.data.schema import Schema
from oplearn.data.symmetry import negated
from oplearn.fitting.baselines import score_baselines
from oplearn.fitting.batches import Batches, scaled
from oplearn.fitting.objective import Objective
from oplearn.fitting.recipe import Recipe
from oplearn.fitting.splits import FEWEST_TO_HOLD_OUT, Splits
from oplearn.operators.scaling import fit_scalings, ranges
from oplearn.surrogate.engine import CPU, Engine
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.model_file import write_model
from oplearn.training.budget import Budget
from oplearn.training.loop import train
from oplearn.training.ranks import ALONE, Ranks
from oplearn.training.state import CHECKPOINT, Checkpoint, Log
from oplearn.trust.summary import Summary
from oplearn.workflows.results import write_results
from oplearn.workflows.run_folder import RunFolder

# Bounds on work that is repeated or held in memory, as (samples, values).
CLOSED_FORM = (4096, 2**26)
VALIDATING = (1024, 2**22)
LEARNING_CURVE = (32, 2**19)
TRAINING_SCORE = (256, 2**19)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, which is saved and can be resumed."""


@dataclass(frozen=True)
class Run:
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

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the weights and the scores."""
        asked = {"seed": self.seed, **self.budget, "coverage": self.coverage}
        return {**self.splits.fingerprints, **asked, "recipe": self.recipe.to_json()}

    def train(self, folder: RunFolder | None, *, fresh: bool = False) -> Engine:
        """With `fresh`, an earlier run in `folder` is removed, once nothing can be refused."""
        splits, lead = self.splits, self.ranks.from_leader
        recipe = self.recipe
        if folder and not fresh and lead(folder.checkpoint.exists):
            recipe = recipe.resumed(lead(lambda: CHECKPOINT.read(folder.checkpoint)[0]["settings"]))
        with self._seeded():
            engine = self._untrained(recipe)
            self._announce(engine)
            summary = Summary.learn(splits.training, engine.schema, engine.scalings)
            engine, scored = replace(engine, summary=summary), splits.parts[splits.headline]
            engine.record["baselines"] = score_baselines(splits.training, scored, engine)
            if folder and fresh:
                lead(folder.clear)
            log = self._optimise(engine, folder)

        machine = {"device": self.device.type, "threads": torch.get_num_threads()}
        engine.record["training"] = asdict(log) | machine | {"ranks": self.ranks.count}
        if folder and log.ending == "interrupted":
            lead(lambda: write_model(folder.model, engine))
            raise Interrupted(
                f"Stopped at step {log.steps}. {folder.model} has the best weights so far. To go "
                "on, repeat the command with --resume (resume=True)."
            )
        summary.errors.update(model_errors(engine, splits.parts.get("validation", splits.training)))
        parts = splits.parts | {"training": spread(splits.training, *TRAINING_SCORE)}
        scores = {k: engine.score(v) for k, v in (parts | {splits.headline: scored}).items()}
        found, cautions = scores[splits.headline], self._cautions(log)
        engine.record.update(
            scored_on=splits.headline,
            relative_l2={part: errors.relative_l2 for part, errors in scores.items()},
            zero_targets=found.zero_targets,
        )
        if found.by_step:
            engine.record["rollout"] = _curves(found)
            cautions += blow_ups(found)
        if self.coverage and splits.calibration:
            try:
                engine = calibrated(engine, splits.calibration, self.coverage, pointwise=False)
            except OplearnError as error:  # which must not cost the training
                cautions.append(f"The model has no error bars. {error}")
        engine.record["notes"] += cautions
        if folder:
            lead(lambda: write_results(folder, engine, scored, found))
        for caution in cautions if self.ranks.leads else ():
            warn(caution)
        return engine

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

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """The caller's random numbers stay as they were."""
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(self.seed % 2**63)
            yield

    def _untrained(self, recipe: Recipe) -> Engine:
        splits = self.splits
        schema, kinds = Schema.of(splits.training), {}
        if held := splits.parts.get("validation"):  # a logarithm has to suit its inputs too
            lowest = ranges(held)[0]
            kinds = {name: "affine" for name in schema.given if lowest[name].min() <= 0}
        kinds |= recipe.training.scaling
        if recipe.stepping and recipe.stepping.conserve:
            if "log" in map(kinds.get, schema.outputs):
                raise OplearnError("A log-scaled state needs the setting conserve = false.")
            kinds |= dict.fromkeys(schema.outputs, "affine")
        scalings = fit_scalings(splits.training, kinds, negated(schema.symmetries))
        operator = recipe.create(
            schema, lambda: scaled(spread(splits.training, *CLOSED_FORM), scalings)
        )
        samples = {part: len(data) for part, data in splits.parts.items()}
        samples |= {"calibration": len(splits.calibration)} if splits.calibration else {}
        record = {
            "oplearn": version("oplearn"),
            "torch": str(torch.__version__),
            "command": self.command,
            "settings": self.settings,
            "samples": samples | {"skipped": splits.skipped},
            "given": splits.given,
            "notes": list(splits.notes),
        }
        engine = Engine(operator, scalings, record, self.device)
        for held in list(splits.parts.values())[1:]:
            engine.check(match_to_model(held, engine.schema, outputs=True), strange=False)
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
            notify("\n".join([f"Fitting {network}. Samples: {counts}.", *notes]))

    def _optimise(
        self, engine: Engine, folder: RunFolder | None, watch: Callable[[float], object] = float
    ) -> Log:
        if not self.recipe.kind.iterative:
            return Log()
        training, settings = self.splits.training, self.recipe.training
        batches = Batches(
            training, engine, settings.batch_size, self.seed, self.ranks, self.recipe.stepping
        )
        watched = {"training": in_memory(spread(training, *LEARNING_CURVE))}
        if "validation" in self.splits.parts:
            watched["validation"] = in_memory(spread(self.splits.parts["validation"], *VALIDATING))

        def validate() -> dict[str, Any]:
            errors = {k: engine.score(data, quick=True).relative_l2 for k, data in watched.items()}
            score = overall(errors[list(errors)[-1]].values())
            watch(score)
            return errors | {"score": score}

        minutes, epochs = self.budget["minutes"], self.budget["epochs"]
        budget = (
            Budget(steps=epochs * batches.per_epoch) if epochs else Budget(seconds=60 * minutes)
        )
        stored = self.settings | {"revision": engine.operator.revision}
        with progress("Training", show=not self.quiet) as update:
            return train(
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

    def _cautions(self, log: Log) -> list[str]:
        cautions = []
        if "validation" not in self.splits.parts:
            told = "" if "test" in self.splits.parts else ", so the errors say nothing of new ones"
            cautions.append(
                f"With fewer than {FEWEST_TO_HOLD_OUT} samples, none could be held out for "
                f"validation. All were trained on{told}."
            )
        if log.ending != "finished":
            kept = log.history[log.best]["step"]
            cause = {
                "interrupted": "was interrupted",
                "diverged": "diverged (the loss blew up or is not finite) and was stopped",
            }[log.ending]
            remedy = f" Try a learning rate below {self.recipe.training.learning_rate:g}."
            cautions.append(
                f"Training {cause} at step {log.steps}. The model has the last good weights, from "
                f"step {kept}.{remedy if log.ending == 'diverged' else ''}"
            )
        return cautions


def _curves(found: Evaluation) -> dict[str, Any]:
    curves = {"by_step": found.by_step, "persistence_by_step": found.persistence_by_step}
    return {key: {name: errors.tolist() for name, errors in c.items()} for key, c in curves.items()}
