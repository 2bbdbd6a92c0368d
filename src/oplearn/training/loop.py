"""The training loop."""

import signal
import time
from collections.abc import Callable
from math import isfinite
from typing import Any

import torch
from torch import Tensor, nn

from oplearn.base.errors import OplearnError
from oplearn.base.progress import Update
from oplearn.training.budget import Budget, schedule
from oplearn.training.gradient import Execution, Gradient, Objective, Share
from oplearn.training.ranks import ALONE, Ranks
from oplearn.training.signals import deferred
from oplearn.training.soap import Soap
from oplearn.training.state import Checkpoint, Log, State

Validate = Callable[[], dict[str, Any]]

CHECK_EVERY = 16  # steps between looks at the loss, each of which waits for a GPU
BLOW_UP = 1e3  # times the first loss
CHECKPOINT_SECONDS = 3
CHECKPOINT_SHARE = 0.01  # of the time, at most


def train(
    module: nn.Module,
    batches: Callable[[int], Share],
    objective: Objective,
    validate: Validate,
    budget: Budget,
    *,
    learning_rate: float,
    weight_decay: float = 0.0,
    execution: Execution | None = None,
    ranks: Ranks = ALONE,
    checkpoint: Checkpoint | None = None,
    update: Update = lambda share, note: None,
) -> Log:
    """Minimise the mean of `objective`, and leave `module` with its best weights.

    Args:
        batches: A function that gives each step's samples. It depends on the step alone, so that
            a resumed run sees what an unbroken one does.
        validate: A function that returns JSON values for the history. The lowest "score" marks
            the best weights.
        checkpoint: Training goes on from it if it exists, and keeps it up to date.
    """
    gradient = Gradient(module, objective, execution or Execution(), ranks)
    state = State(module, Soap(module.parameters(), weight_decay=weight_decay), ranks)
    state.begin(checkpoint)
    log, losses = state.log, []
    if not log.history:
        _validate(state, validate, 0.0)
    started, next_save = time.monotonic() - log.seconds, log.seconds

    module.train()
    # Without a checkpoint, a process that is told to end has nothing to save first.
    signals = [signal.SIGINT, signal.SIGTERM] if checkpoint else [signal.SIGINT]
    with deferred(signals) as stop:
        share = max(budget.share(log.steps, log.seconds), float(log.history[-1]["share"] >= 1))
        while share < 1 and log.ending == "finished":
            try:
                batch = batches(log.steps)
            except OplearnError as error:
                if ranks.count > 1 or not log.steps:
                    raise
                _validate(state, validate, share)
                log.ending, log.error = "unreadable", str(error)
                break
            losses.append(gradient(batch))
            state.optimiser.step(learning_rate * schedule(share))
            clock = (time.monotonic() - started) * ranks.leads
            log.steps, (log.seconds, stopped) = log.steps + 1, ranks.largest(clock, stop.is_set())
            share = budget.share(log.steps, log.seconds)

            validating = budget.validation_due(share, log.history[-1])
            stopping = stopped and share < 1
            saving = checkpoint is not None and (log.seconds >= next_save or stopping or share >= 1)
            if not (validating or saving or stopping or len(losses) >= CHECK_EVERY):
                continue
            kept = validating or saving or stopping
            if ranks.largest(_blown_up(log, losses) or (kept and not state.is_finite()))[0]:
                log.ending = "diverged"
                break
            if validating:
                _validate(state, validate, share)
            if checkpoint and saving:
                cost = state.save(checkpoint)
                next_save = log.seconds + max(CHECKPOINT_SECONDS, cost / CHECKPOINT_SHARE)
            if stopping:
                # After the checkpoint: an unbroken run would not have validated here.
                _validate(state, validate, share)
                log.ending = "interrupted"
            update(share, f"step {log.steps}, error {log.history[-1]['score']:.3g}")
    if ranks.largest(stop.is_set())[0] and log.ending == "finished":  # during the last step
        log.ending = "interrupted"
    module.load_state_dict(state.best_weights)
    module.eval()
    return log


def _blown_up(log: Log, losses: list[Tensor]) -> bool:
    values = torch.stack(losses).tolist()
    losses.clear()
    if log.first_loss is None:
        log.first_loss = values[0]
    return not all(isfinite(v) and v <= BLOW_UP * max(log.first_loss, 1.0) for v in values)


def _validate(state: State, validate: Validate, share: float) -> None:
    def entry() -> dict[str, Any]:
        start = time.monotonic()
        scores = validate()
        if not isfinite(scores["score"]):
            scores["score"] = torch.finfo(torch.float32).max  # JSON has no infinity
        return scores | {"cost": time.monotonic() - start}

    log = state.log
    state.module.eval()
    validation = state.ranks.from_leader(entry)
    state.module.train()
    state.synchronise()
    log.history.append({"step": log.steps, "seconds": log.seconds, "share": share} | validation)
    if validation["score"] <= log.history[log.best]["score"]:
        log.best = len(log.history) - 1
        state.keep_weights()
