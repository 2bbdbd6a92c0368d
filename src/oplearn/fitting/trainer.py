"""Trains the networks of a fit, one stage after another, within its budget."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from oplearn.data.dataset import Dataset, in_memory, spread
from oplearn.data.metrics import overall
from oplearn.fitting.batches import Batches
from oplearn.fitting.building import build_engine, scalings_for
from oplearn.fitting.clock import Clock
from oplearn.fitting.objective import Objective
from oplearn.fitting.recipe import Recipe
from oplearn.fitting.stepping import windows
from oplearn.operators.scaling import Scaling
from oplearn.surrogate.engine import CPU, Engine
from oplearn.training.budget import Budget
from oplearn.training.loop import train
from oplearn.training.ranks import ALONE, Ranks
from oplearn.training.state import Checkpoint, Log

# These bound the work of the learning curves, as (samples, values).
WATCHED = {"training": (32, 2**19), "validation": (1024, 2**22)}
VALIDATED_STEPS = 64  # of a rollout during training, at most
LEAST_SHARE = 0.25  # of the minutes, which networks get however long the rest has taken


@dataclass(frozen=True)
class Stage:
    """One training of one network.

    Attributes:
        held_out: The runs that choose the best weights. Without any, the training runs do.
        share: Its share of the epochs. The minutes are divided in proportion to the shares.
        member: Its number in an ensemble, which is added to the seed.
        first: The network to go on from, whose scalings are kept.
        whole: All runs that it will see, if it is to train on more later.
    """

    name: str
    recipe: Recipe
    training: Dataset
    held_out: Dataset | None
    share: float = 1.0
    member: int = 0
    first: Engine | None = None
    whole: Dataset | None = None


@dataclass
class Trainer:
    """Runs the stages of a fit. One whose checkpoint exists goes on from it.

    Attributes:
        checkpoints: Gives the path of a stage's checkpoint, if the fit has a folder.
        settings: What a checkpoint stores beside the weights.
        planned: The sum of the shares of the stages that are still to come.
        logs: The course of each stage so far.
        first: The network of the first stage, once it is trained.
    """

    clock: Clock
    seed: int
    device: torch.device = CPU
    ranks: Ranks = ALONE
    checkpoints: Callable[[str], Path] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    planned: float = 1.0
    logs: dict[str, Log] = field(default_factory=dict)
    first: Engine | None = None
    _waiting: dict[str, Engine] = field(default_factory=dict)

    @property
    def stop(self) -> Log | None:
        """Return the log of the stage that ended early, after which nothing else is trained."""
        return next((log for log in self.logs.values() if log.ending != "finished"), None)

    def untrained(self, stage: Stage) -> Engine:
        """Return the network that a stage starts from. It is kept for that stage's training."""
        with self._seeded(stage):
            self._waiting[stage.name] = self._built(stage)
        return self._waiting[stage.name]

    def run(self, stage: Stage) -> Engine:
        """Train a stage of the final model, with a checkpoint."""
        path = self.checkpoints(stage.name) if self.checkpoints else None
        engine, self.logs[stage.name] = self.trial(stage, path)
        self.planned, self.first = self.planned - stage.share, self.first or engine
        return engine

    def trial(
        self, stage: Stage, path: Path | None = None, watch: Callable[[float], object] = float
    ) -> tuple[Engine, Log]:
        """Train a network, and return it with its log. `watch` sees each score, and may raise."""
        with self._seeded(stage):
            engine = self._waiting.pop(stage.name, None) or self._built(stage)
            if not stage.recipe.kind.iterative:
                return engine, Log()
            started = time.monotonic()
            log = self._optimise(engine, stage, path, watch)
        self.clock.count(log.seconds - (time.monotonic() - started))
        return engine, log

    @contextmanager
    def _seeded(self, stage: Stage) -> Iterator[None]:
        """Seed PyTorch for a stage. The caller's random numbers stay as they were."""
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed((self.seed + stage.member) % 2**63)
            yield

    def _built(self, stage: Stage) -> Engine:
        scalings, first = _scalings(stage), stage.first.operator if stage.first else None
        operator = build_engine(stage.recipe, stage.training, scalings, first=first).operator
        return Engine(operator, scalings, device=self.device)

    def _optimise(
        self, engine: Engine, stage: Stage, path: Path | None, watch: Callable[[float], object]
    ) -> Log:
        settings, seed = stage.recipe.training, self.seed + stage.member
        batches = Batches(
            stage.training, engine, settings.batch_size, seed, self.ranks, stage.recipe.stepping
        )
        budget = self._budget(stage.share, batches.per_epoch)
        watched = _watched(stage, engine.schema.history, budget)

        def validate() -> dict[str, Any]:
            errors = {k: engine.score(data, quick=True).relative_l2 for k, data in watched.items()}
            score = overall(errors[list(errors)[-1]].values())
            watch(score)
            return errors | {"score": score}

        def update(share: float, remark: str) -> None:
            left = self.planned - share * stage.share
            self.clock.show(f"{stage.name}, {remark}", 0.95 - 0.9 * min(1, left))

        stored = self.settings | {"revision": engine.operator.revision}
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
            checkpoint=Checkpoint(path, stored) if path else None,
            update=update,
        )

    def _budget(self, share: float, per_epoch: int) -> Budget:
        clock = self.clock
        if not clock.minutes:
            return Budget(steps=max(1, round(share * (clock.epochs or 0) * per_epoch)))
        left = self.ranks.from_leader(clock.seconds_left) / self.planned
        return Budget(seconds=share * max(left, LEAST_SHARE * 60 * clock.minutes))


def _scalings(stage: Stage) -> Mapping[str, Scaling]:
    """Scale a stage's training runs, in a way that also suits the runs that it will see later."""
    if stage.first:
        return stage.first.scalings
    scalings = scalings_for(stage.recipe, stage.training, stage.held_out)
    for name, whole in scalings_for(stage.recipe, stage.whole, None).items() if stage.whole else ():
        if scalings[name].kind != whole.kind or not all(scalings[name].scale):
            scalings[name] = whole
    return scalings


def _watched(stage: Stage, history: int, budget: Budget) -> dict[str, Dataset]:
    """Return the samples of the learning curves. Rollouts are cut, to bound their cost."""
    watched = {}
    for part, data in {"training": stage.training, "validation": stage.held_out}.items():
        most, values = WATCHED[part]
        if data and history:
            steps = min(VALIDATED_STEPS, max(1, budget.steps_between // 6))
            fitting = 2 * stage.recipe.training.batch_size if budget.steps else 32
            data = windows(data, history + steps, max(fitting, min(most, len(data))))
        if data:
            watched[part] = in_memory(spread(data, most, values))
    return watched
