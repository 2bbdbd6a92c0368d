"""The settings of a recipe that concern time. `docs/time.md` has the measurements behind them."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from oplearn.base.checks import check_amounts, check_counts
from oplearn.base.errors import OplearnError
from oplearn.data.dataset import Dataset, evenly, packed, set_times, spread, times_of
from oplearn.data.retiming import cut_frames
from oplearn.data.schema import Schema
from oplearn.data.times import frame_counts

RECURRENT_FRAMES = 4  # given, and again unrolled
DRIFT = 1e-3  # of how much a state changes in a trajectory. A mean that moves less is conserved.
_STUDIED = (64, 2**22)  # trajectories and values


@dataclass(frozen=True)
class Stepping:
    """How an operator is trained to step.

    Attributes:
        history: The frames that a rollout starts from.
        unroll: The steps that training takes from there, feeding each result back.
        noise: The noise added to the given frames in training, as a share of the state's deviation.
        conserve: Every step keeps each state's mean.
        increments: The network predicts the change of each state, and not the next state itself.
    """

    history: int
    unroll: int
    noise: float = 0.0
    conserve: bool = False
    increments: bool = True

    @classmethod
    def suiting(cls, data: Dataset, recurrent: bool, asked: dict[str, Any]) -> Self:
        """Return the settings, with defaults in place of what is not `asked`."""
        known, default = Schema.of(data).frames, RECURRENT_FRAMES if recurrent else 1
        assert known is not None
        frames = known.count
        history = asked.get("history", 1 if known.interpolated else min(default, frames // 2))
        check_counts(history=history)
        if known.interpolated and history > 1:
            raise OplearnError("Frames that are uneven in time need history = 1.")
        defaults = {"history": history, "unroll": max(1, min(default, frames - history))}
        if "conserve" not in asked:
            defaults["conserve"] = _conserves(spread(data, *_STUDIED))
        chosen = cls(**defaults | asked)
        check_counts(unroll=chosen.unroll)
        check_amounts(True, noise=chosen.noise)
        if not (chosen.increments or history == 1):  # the past changes would amplify its errors
            raise OplearnError("increments = false needs history = 1.")
        if history + chosen.unroll > frames:
            raise OplearnError(
                f"history = {history} and unroll = {chosen.unroll} need {history + chosen.unroll} "
                f"frames, and the trajectories have {frames}."
            )
        return chosen


OF_TIME = frozenset(entry.name for entry in fields(Stepping))  # the names of these settings


def window_counts(data: Dataset, length: int) -> list[int]:
    """Return how many windows of so many frames each trajectory holds."""
    name = next(iter(data.outputs))
    return [
        max(0, count - length + 1) for count in frame_counts(data.outputs[name], data.fields[name])
    ]


def windows(data: Dataset, length: int, most: int) -> Dataset:
    """Return at most `most` stretches of `length` frames from these trajectories, as samples."""
    counts = window_counts(data, 1)
    if max(counts) <= length:
        return spread(data, most, 2**62)
    places = [
        (row, start)
        for row, count in enumerate(counts)
        for start in range(0, max(1, count - length + 1), max(1, length // 2))
    ]
    rows, starts = np.array(places)[evenly(len(places), most)].T
    data = data[rows]
    times = times_of(data)  # a forcing with times of its own is found by those
    names = [
        k for k, f in data.fields.items() if f.frames and (k in data.outputs or k not in times)
    ]
    later = {
        k: [t[at : at + length] for t, at in zip(times[k], starts, strict=True)]
        for k in names
        if k in times
    }
    return set_times(cut_frames(data, dict.fromkeys(names, length), starts), times | later)


def _conserves(data: Dataset) -> bool:
    batch = packed(data)
    for name in data.outputs:
        space = tuple(range(1, batch[name].ndim - 2))
        if not space:
            return False
        values = batch[name] / (np.nanmax(np.abs(batch[name])) or 1)
        weights = batch.weights(name, integral=True)
        with np.errstate(invalid="ignore"):  # a short run has no weight in the later frames
            means = np.nansum(weights * values, space) / weights.sum(space)
        drift = np.sqrt(np.nanmean(np.square(means - means[:, :1]), (0, 1)))
        change = (values - values[..., :1, :]).reshape(-1, values.shape[-1])
        if (drift > DRIFT * np.sqrt(np.nanmean(np.square(change), 0))).any():
            return False
    return True
