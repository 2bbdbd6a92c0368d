"""The one place that holds runs out. A held-out run is as new as the user's next design."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oplearn.analysis.calibration import samples_needed
from oplearn.base.errors import OplearnError
from oplearn.data.dataset import evenly
from oplearn.data.geometry import Flags
from oplearn.data.screening import Keys

FOLDS = 10  # A tenth of the runs is held out at a time, which costs a model little.
FEWEST = 5  # designs. On fewer, no error of a new design is stated.
ENOUGH = 10  # held-out designs. On fewer, a mean error is so rough that a bound is stated.
MANY = 256  # designs. Of more, one tenth validates, and the model learns from the others alone.
HELD_OUT = (1024, 2**23)  # the most samples and values whose predictions are kept
MEMBERS = 5  # networks that share the budget, where runs are scarcer than time


@dataclass(frozen=True)
class Levels:
    """An input that takes each of its values in several designs.

    Attributes:
        of_runs: The number of each run's level.
        testable: The levels that can stand for a new value. The least and the greatest value of
            a scalar cannot, since a new design lies between them.
        known: Which of all levels the start has seen.
    """

    name: str
    of_runs: Keys
    testable: Keys
    known: Flags

    @property
    def can_be_tested(self) -> bool:
        """Tell whether enough levels stay when one is held out. A field needs more of them."""
        ordered = len(self.testable) < len(self.known)
        return len(self.testable) >= (1 if ordered else FEWEST)


@dataclass(frozen=True)
class Fold:
    """The rows that a model learns from, and the rows that it is then scored on."""

    training: Keys
    held_out: Keys


@dataclass(frozen=True)
class Folds:
    """Three ways to take turns over the same held-out runs. Each scores a run at most once.

    Attributes:
        all: For models that are fitted in closed form.
        fewest: For one network, which has no time for more. Usually this is a single fold.
        ensemble: For several networks, which together score every run.
    """

    all: Sequence[Fold] = ()
    fewest: Sequence[Fold] = ()
    ensemble: Sequence[Fold] = ()

    @classmethod
    def of(cls, only: Fold) -> "Folds":
        """Return the folds in which every model has the same single turn."""
        return cls([only], [only], [only])


def design_folds(designs: Keys, order: Keys, first: int, most: int) -> Folds:
    """Hold out the designs in this order: the `first` for one network, and `most` in all."""
    fewest = [holding_out(np.isin(designs, order[:first]))]
    if most <= first and len(order) > FOLDS:
        return Folds.of(fewest[0])

    def turns(count: int) -> list[Fold]:
        parts = np.array_split(order, min(count, len(order)))
        parts = [part for part in parts if part[0] in order[:most]]
        return [holding_out(np.isin(designs, part)) for part in parts]

    return Folds(turns(FOLDS), fewest, turns(MEMBERS))


def level_folds(designs: Keys, swept: list[Levels], random: np.random.Generator) -> Folds:
    """Hold out whole levels: in each fold one of each input, as long as half of the runs stay.

    A run that several folds hold out is scored in the one to which most of its inputs are new.
    """
    left = {
        one.name: random.permutation(one.testable[~one.known[one.testable]]).tolist()
        for one in swept
    }
    queue, newness, needed = list(swept), list[Keys](), 0
    untested = set(left)
    while queue and (len(newness) < FOLDS or untested):
        needed += bool(untested)
        new, taken = np.zeros(len(designs), int), Counter[str]()
        while queue:
            levels = queue[0]
            more = new + np.isin(designs, designs[levels.of_runs == left[levels.name][-1]])
            # An input gives a further level only to a small fold, and only if it has many.
            is_full = np.mean(new > 0) >= 1 / FOLDS or 3 * (taken[levels.name] + 1) > len(
                levels.testable
            )
            if (taken[levels.name] and is_full) or (new.any() and np.mean(more > 0) > 1 / 2):
                break
            new, untested = more, untested - {levels.name}
            taken[levels.name] += 1
            left[levels.name].pop()
            queue = [*queue[1:], levels] if left[levels.name] else queue[1:]
        newness.append(new)
    scored_in = np.argmax(newness, 0)
    folds = [
        Fold(np.flatnonzero(new == 0), np.flatnonzero((new > 0) & (scored_in == index)))
        for index, new in enumerate(newness)
    ]
    fewest = [fold for fold in folds[:needed] if len(fold.held_out)]
    folds = [fold for fold in folds if len(fold.held_out)]
    return Folds(folds, fewest, folds[: max(MEMBERS, len(fewest))])


def trimmed(folds: Folds, designs: Keys, most: int) -> Folds:
    """Keep the folds that test each input once, and further ones up to `most` designs."""
    counts = np.cumsum([len(np.unique(designs[fold.held_out])) for fold in folds.all])
    kept = max(len(folds.fewest), int((counts <= most).sum()))
    each = max(ENOUGH, HELD_OUT[0] // kept)

    def thinned(some: Sequence[Fold]) -> list[Fold]:
        return [
            replace(one, held_out=one.held_out[evenly(len(one.held_out), each)]) for one in some
        ]

    return Folds(thinned(folds.all[:kept]), thinned(folds.fewest), thinned(folds.ensemble[:kept]))


def topped_up(folds: Folds, designs: Keys, order: Keys, needed: int) -> Folds:
    """Let each way of taking turns score the designs that a band needs.

    Where the inner levels have too few, designs at the outer ones are held out too.
    """
    turns, others = list(folds.all), order[~np.isin(order, designs[scored_rows(folds.all)])]

    def count(some: Sequence[Fold]) -> int:
        return len(np.unique(designs[scored_rows(some)]))

    missing = others[: max(0, needed - count(turns))]
    size = max(1, len(order) // MEMBERS)
    for start in range(0, len(missing), size):
        turns.append(holding_out(np.isin(designs, missing[start : start + size])))
    least = next((n for n in range(len(turns)) if count(turns[:n]) >= needed), len(turns))
    lengths = (max(least, len(some)) for some in (folds.fewest, folds.ensemble))
    return Folds(turns, *(turns[:length] for length in lengths))


def holding_out(flags: Flags) -> Fold:
    """Return the fold that scores these runs, and learns from all others."""
    return Fold(np.flatnonzero(~flags), np.flatnonzero(flags))


def scored_rows(folds: Sequence[Fold]) -> Keys:
    """Return the rows that any of these folds scores, in ascending order."""
    return np.unique(np.concatenate([np.zeros(0, int), *(fold.held_out for fold in folds)]))


def calibration_count(designs: int, coverage: float, which: str = "", share: int = 3) -> int:
    """Return how many designs a single fold spares for a band.

    That is a tenth, or twice the fewest that will do, but never over one in `share`.
    """
    needed = samples_needed(coverage)
    if share * needed > designs:
        in_all = f", and so {share * needed} in all" if share > 1 else ""
        raise OplearnError(
            f"A coverage of {coverage:g} needs {needed} samples for the calibration{in_all}. "
            f"There are {designs}{which}. Add samples, or ask for less coverage."
        )
    return min(max(round(designs / FOLDS), 2 * needed), designs // share)
