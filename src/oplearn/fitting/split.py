"""Divides the runs of a fit into folds that suit the study's layout."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from oplearn.analysis.calibration import samples_needed
from oplearn.base.errors import listing
from oplearn.data.dataset import Dataset, set_times, spread
from oplearn.data.retiming import cut_frames
from oplearn.data.schema import Schema
from oplearn.data.screening import Keys
from oplearn.data.times import frame_counts
from oplearn.fitting import folds as folding
from oplearn.fitting.folds import ENOUGH, FEWEST, HELD_OUT, MANY, Fold, Folds, Levels, scored_rows
from oplearn.fitting.layout import Layout, layout_of
from oplearn.fitting.runs import Runs
from oplearn.trust.sketches import SKETCHED, sketches_of
from oplearn.trust.summary import Summary, parameters_of

TOO_FEW = f"With fewer than {FEWEST} samples{{}}, none could be held out to measure an error."


@dataclass(frozen=True)
class Split:
    """The folds of a fit, with the data sets that their rows refer to.

    Attributes:
        training, validation: A fold learns from rows of the one, and scores rows of the other.
        designs: The number of the design of each validation row.
        whole: All runs, if the delivered model learns from them at the end. Without them, the
            model of the first fold is delivered.
        calibration: The runs that are set aside for a band, if the user gave the validation.
        solved: Runs of the user's solver, if the validation runs are a residual's solutions.
        drawn: Whether the fit drew the validation runs, and the user did not give them.
        unknown: The reason why no error of a new design can be stated, if there is one.
    """

    runs: Runs
    training: Dataset
    validation: Dataset
    designs: Keys
    folds: Folds
    whole: Dataset | None = None
    test: Dataset | None = None
    calibration: Dataset | None = None
    solved: Dataset | None = None
    drawn: bool = True
    unknown: str = ""

    @property
    def final(self) -> Dataset:
        """Return the runs that the delivered model learns from."""
        return self.whole or self.parts(None)[0]

    def parts(self, fold: Fold | None) -> tuple[Dataset, Dataset | None]:
        """Return the training and the held-out runs of a fold; by default of a network's first."""
        fold = fold or next(iter(self.folds.fewest), None)
        if fold is None:
            return self.training, None
        everything = len(fold.training) == len(self.training)
        training = self.training if everything else self.training[fold.training]
        return training, self.validation[fold.held_out]

    def changed(self, change: Callable[[Dataset], Dataset]) -> "Split":
        """Return this split with each of its data sets described anew."""
        parts = {k: change(v) for k, v in vars(self).items() if isinstance(v, Dataset)}
        return replace(self, **parts)  # type: ignore[arg-type]

    def remembered(self) -> Summary:
        """Return what a model needs to recognise the runs that it has seen."""
        runs, start = self.runs, self.runs.start
        spared = np.zeros(0, np.int64)
        if not self.whole and "validation" not in runs.given:
            spared = runs.sound.identities[scored_rows(self.folds.fewest)]
        values = parameters_of(runs.retimed)
        if values and values.keys() == start.runs.keys():
            tables = [torch.cat([one[name] for name in values], 1) for one in (start.runs, values)]
            widths = [columns.shape[1] for columns in values.values()]
            merged = torch.cat(tables).unique(dim=0).split(widths, 1)
            values = {name: columns.clone() for name, columns in zip(values, merged, strict=True)}
        trained = spread(self.final, *SKETCHED)
        schema = Schema.of(trained)
        shaped = any(one.shape for one in schema.given.values())  # scalars have their keys
        return Summary(
            keys=torch.tensor(np.union1d(runs.keys, start.keys.numpy())),
            seen=start.seen,
            runs=values,
            spared=torch.tensor(np.unique(spared).tolist(), dtype=torch.int64),
            sketches=sketches_of(trained, schema) if shaped else {},
        )


def make_folds(
    runs: Runs, seed: int, coverage: float | None, *, choosing: bool, one_fold: bool, share: float
) -> Split:
    """Divide the runs.

    Args:
        choosing: Whether models compete, so that even a few runs are worth holding out.
        one_fold: Whether a single network is to be delivered as it was validated.
        share: The least share of the designs that a network is validated on.
    """
    layout, random = layout_of(runs), np.random.default_rng(seed)
    designs, steps = layout.designs, bool(Schema.of(runs.retimed).history)
    if copies := len(designs) - designs.max() - 1:
        runs.notes.append(f"Samples that repeat another run, and stay in its part: {copies}.")
    again, new = _eligible(runs, layout, random)
    order, which = np.append(again, new), " that are new to the start" if runs.known.any() else ""
    if layout.one_at_a_time.any() and not _unknown(layout):
        which += " that change several inputs"
    if "validation" in runs.given:
        aside = 0
        if coverage and layout.is_plain:
            aside = folding.calibration_count(len(new), coverage, which)
        elif coverage:  # no run could be set aside that is as new as the validation samples
            folding.calibration_count(len(runs.given["validation"]), coverage, " for validation", 1)
        return given_validation(runs, designs, new[:aside])

    cross_validates = designs.max() < MANY and not one_fold
    needed, for_band = samples_needed(coverage) if coverage else 0, 0
    if coverage and cross_validates and not (choosing and steps):
        folding.calibration_count(len(new), coverage, which, 1)
    elif coverage:
        for_band = folding.calibration_count(len(new), coverage, which)
    too_few = len(new) < FEWEST and not len(again)
    unknown = TOO_FEW.format(which) if too_few else _unknown(layout)
    split = Split(runs, runs.retimed, runs.sound.data, designs, Folds(), unknown=unknown)
    split = replace(split, test=runs.given.get("test"))
    if too_few and choosing and steps and not which:
        return last_frames(split)
    if too_few and not (choosing and len(new) > 1):
        return split

    # One network is validated on `first` designs, and the table has room for `most`.
    count = int(designs.max()) + 1
    most = max(ENOUGH, 2 * needed, len(spread(runs.retimed, *HELD_OUT)) * count // len(designs))
    first = max(min(round(share * count), most), min(FEWEST if one_fold else ENOUGH, count // 5))
    first = max(1, for_band, len(again), min(first, len(again) + len(new) // 3))
    swept = _testable(layout, runs.notes)
    if swept and not unknown:
        folds = folding.level_folds(designs, swept, random)
        folds = folding.topped_up(folds, designs, order, needed)
        folds = folding.trimmed(folds, designs, most if cross_validates else 0)
        return replace(split, folds=folds, whole=runs.retimed)
    if cross_validates:
        folds = folding.design_folds(designs, order, first, most)
        return replace(split, folds=folds, whole=runs.retimed)
    return replace(split, folds=Folds.of(folding.holding_out(np.isin(designs, order[:first]))))


def with_aimed_runs(runs: Runs, count: int, divide: Callable[[Runs], Split]) -> Split:
    """Divide all but the last so many runs, and let those train in every fold.

    A search has put them close together, so that none is as new as the user's next design.
    """
    first = len(runs.retimed) - count
    kept = np.arange(len(runs.retimed)) < first
    subset: dict[str, Any] = {"sound": runs.sound.only(kept), "retimed": runs.retimed[:first]}
    split = divide(replace(runs, known=runs.known[kept], spared=runs.spared[kept], **subset))
    runs.notes.append(f"Runs that aimed at the best design, which only train: {count}.")
    longer = {
        id(fold): replace(fold, training=np.append(fold.training, np.flatnonzero(~kept)))
        for turns in vars(split.folds).values()
        for fold in turns
    }
    folds = Folds(*([longer[id(fold)] for fold in turns] for turns in vars(split.folds).values()))
    whole = runs.retimed if split.whole else None
    return replace(split, runs=runs, training=runs.retimed, folds=folds, whole=whole)


def _eligible(runs: Runs, layout: Layout, random: np.random.Generator) -> tuple[Keys, Keys]:
    """Shuffle the designs that can be held out: those that validated the start, and new ones."""
    designs = layout.designs
    order = random.permutation(designs.max() + 1)
    order = order[~np.isin(order, designs[runs.known])]
    combined = order[~np.isin(order, designs[layout.one_at_a_time])]
    order = order if _unknown(layout) else combined
    again = np.isin(order, designs[runs.spared])
    return order[again], order[~again]


def given_validation(runs: Runs, designs: Keys, aside: Keys) -> Split:
    """Return the one fold that scores the user's validation samples.

    They may be of another kind than new designs, so a band gets the designs `aside`.
    """
    validation = spread(runs.given["validation"], *HELD_OUT)
    if len(validation) < len(runs.given["validation"]):
        runs.notes.append(f"{len(validation)} of the validation samples stand for them all.")
    rows = np.arange(len(validation))
    only = Fold(np.flatnonzero(~np.isin(designs, aside)), rows)
    split = Split(runs, runs.retimed, validation, rows, Folds.of(only), drawn=False)
    calibration = runs.sound.data[np.unique(designs, return_index=True)[1][aside]]
    return replace(split, test=runs.given.get("test"), calibration=calibration or None)


def last_frames(split: Split) -> Split:
    """Let models of a few trajectories compete on the last fifth of their frames."""
    data = split.training
    name = next(iter(data.outputs))
    count = min(frame_counts(data.outputs[name], data.fields[name]))
    kept, stepped = count - max(2, count // 5), [k for k, f in data.fields.items() if f.frames]
    if kept < 8:
        return split
    early = cut_frames(data, dict.fromkeys(stepped, kept))
    late = cut_frames(data, dict.fromkeys(stepped, count - kept + 1), [kept - 1] * len(data))
    only = Fold(np.arange(len(data)), np.arange(len(data)))
    split = replace(split, training=set_times(early, {}), validation=set_times(late, {}))
    return replace(split, folds=Folds.of(only), whole=data)


def _unknown(layout: Layout) -> str:
    """Say why no run of this layout is as new as the next design. Usually that is nothing."""
    combined = int((~layout.one_at_a_time).sum())
    if layout.never_together or (layout.one_at_a_time.any() and combined < FEWEST):
        pair = " and ".join(layout.never_together)
        few = f"none changes both {pair}" if pair else f"fewer than {FEWEST} change several"
        return (
            f"The runs change one input at a time, and {few}. Nothing is known of how the inputs "
            "act together, until you add runs that change several at once."
        )
    for levels in layout.swept:
        if levels.can_be_tested and levels.known[levels.testable].all():
            return f"The start has seen the levels of {levels.name}, so none is new to it."
    return ""


def _testable(layout: Layout, notes: list[str]) -> list[Levels]:
    """Return the swept inputs whose levels can be held out, and tell the user of all."""
    swept = [levels for levels in layout.swept if levels.can_be_tested]
    if swept:
        counts = listing(f"{one.name} ({len(one.known)})" for one in swept)
        notes.append(f"Whole levels are held out of the inputs that have few: {counts}.")
    notes += [
        f"{one.name} takes only {len(one.known)} values. The errors hold only for those."
        for one in layout.swept
        if not one.can_be_tested
    ]
    return swept
