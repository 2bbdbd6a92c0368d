"""The settings of a recipe that concern time. `docs/time.md` has the measurements behind them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from oplearn.base.checks import check_amounts, check_counts
from oplearn.base.errors import OplearnError
from oplearn.data.dataset import Dataset, packed, spread
from oplearn.data.grid import grid_weights
from oplearn.data.schema import Schema

RECURRENT_FRAMES = 4  # given, and again unrolled
DRIFT = 1e-3  # of how much a state changes in a trajectory. A mean that moves less is conserved.
_STUDIED = (64, 2**22)  # trajectories and values


@dataclass(frozen=True)
class Stepping:
    """How an operator is trained to step.

    Attributes:
        history: The frames that a rollout starts from.
        unroll: The steps that training takes from there, feeding each result back.
        noise: Is added to the given frames in training, as a share of the state's deviation.
        conserve: Every step keeps each state's mean.
    """

    history: int
    unroll: int
    noise: float = 0.0
    conserve: bool = False

    @classmethod
    def suiting(cls, data: Dataset, recurrent: bool, asked: dict[str, Any]) -> Self:
        """With defaults in place of what is not `asked`."""
        frames, usual = Schema.of(data).frames, RECURRENT_FRAMES if recurrent else 1
        history = asked.get("history", min(usual, frames // 2))
        check_counts(history=history)
        defaults = {"history": history, "unroll": max(1, min(usual, frames - history))}
        if "conserve" not in asked:
            defaults["conserve"] = _conserves(spread(data, *_STUDIED))
        chosen = cls(**defaults | asked)
        check_counts(unroll=chosen.unroll)
        check_amounts(True, noise=chosen.noise)
        if history + chosen.unroll > frames:
            raise OplearnError(
                f"history = {history} and unroll = {chosen.unroll} need {history + chosen.unroll} "
                f"frames, and the trajectories have {frames}."
            )
        return chosen


def _conserves(data: Dataset) -> bool:
    block = packed(data)
    for name in data.outputs:
        field, values = data.fields[name].frame, block[name] / (np.abs(block[name]).max() or 1)
        if not field.axes:
            return False
        means = np.tensordot(
            grid_weights(field.axes, field.shape), np.moveaxis(values, 0, -3), len(field.axes)
        )
        drift = np.sqrt(np.square(means - means[:, :1]).mean((0, 1)))
        change = (values - values[..., :1, :]).reshape(-1, field.components)
        if (drift > DRIFT * np.sqrt(np.square(change).mean(0))).any():
            return False
    return True
