"""The held-out samples on which models compete. Few runs take turns, in cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oplearn.data.dataset import Dataset, set_times, spread
from oplearn.data.retiming import cut_frames
from oplearn.data.schema import Schema
from oplearn.data.times import frame_counts
from oplearn.fitting.splits import Splits
from oplearn.fitting.stepping import windows

CROSS_VALIDATED = (256, 2**21)  # the most samples and values
HELD_OUT = (256, 2**22)  # the most samples and values that decide


@dataclass(frozen=True)
class Fold:
    """In cross-validation, `rows` are those of the held-out samples among all."""

    training: Dataset
    held_out: Dataset
    rows: Sequence[int] = ()


def are_few(data: Dataset) -> bool:
    """Whether these runs can be cross-validated."""
    values = len(data) * sum(field.size for field in data.fields.values())
    small = len(data) <= CROSS_VALIDATED[0] and values <= CROSS_VALIDATED[1]
    return small and not Schema.of(data).history


def make_folds(splits: Splits, count: int) -> list[Fold]:
    """The first holds out the validation samples. With few runs, `count` in all take turns.

    Trajectories that are too few to spare one hold out their last frames.
    """
    whole, training = splits.whole, splits.training
    history = Schema.of(training).history
    if "validation" not in splits.parts:
        return _last_frames(training) if history and whole.unseen.all() else []
    held_out = spread(splits.parts["validation"], *HELD_OUT)
    if history:
        return [Fold(training, windows(held_out, history + 64, len(held_out)))]
    others = np.unique(whole.runs[whole.unseen & ~whole.validating])  # a start may know them all
    if (
        "validation" in splits.given
        or splits.calibration
        or not (len(others) and are_few(whole.data))
    ):
        return [Fold(training, held_out)]
    parts = np.array_split(
        np.random.default_rng(0).permutation(others), min(len(others), count - 1)
    )
    flags = [whole.validating, *(np.isin(whole.runs, part) for part in parts)]
    return [
        Fold(whole.retimed[~held], whole.data[held], np.flatnonzero(held).tolist())
        for held in flags
    ]


def holding_out(splits: Splits, folds: Sequence[Fold]) -> Splits:
    """The splits in which the samples of these folds validate, and all the others train."""
    whole = splits.whole
    held = np.isin(np.arange(len(whole.runs)), [row for fold in folds for row in fold.rows])
    parts = {"training": whole.retimed[~held]} | ({"validation": whole.data[held]} if folds else {})
    parts |= {"test": splits.parts["test"]} if "test" in splits.parts else {}
    return replace(splits, parts=parts)


def _last_frames(data: Dataset) -> list[Fold]:
    name = next(iter(data.outputs))
    count = min(frame_counts(data.outputs[name], data.fields[name]))
    kept, stepped = count - max(2, count // 5), [k for k, f in data.fields.items() if f.frames]
    if kept < 8:
        return []
    early = cut_frames(data, dict.fromkeys(stepped, kept))
    late = cut_frames(data, dict.fromkeys(stepped, count - kept + 1), [kept - 1] * len(data))
    return [Fold(set_times(early, {}), set_times(late, {}))]
