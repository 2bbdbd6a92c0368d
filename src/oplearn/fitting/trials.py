"""Models on trial: what each predicts of the held-out samples, fold by fold."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.dataset import Dataset, blocks
from oplearn.data.metrics import Comparison
from oplearn.fitting.closed_forms import Candidate
from oplearn.fitting.folds import Fold
from oplearn.operators.scaling import encode
from oplearn.surrogate.engine import Engine

_BATCH = 8  # the same for all models, so that their predictions can be mixed
_ROUNDING = 1e-6  # what float32 leaves. Errors that differ by less are a tie.
_TIE = 1.05  # and so is a smaller ratio of two errors
_RACED = 10  # samples, after which a model that is clearly behind is dropped


@dataclass(eq=False)
class Trial:
    """One kind of model. Its lists have an entry for each fold that it has been tried on.

    Attributes:
        candidate: What makes its engines. A network has none.
        errors: Of each held-out sample, by output.
    """

    label: str
    candidate: Candidate | None = None
    engines: list[Engine] = field(default_factory=list)
    answers: list[list[Comparison]] = field(default_factory=list)
    errors: list[dict[str, Numbers]] = field(default_factory=list)

    def add(self, fold: Fold, engine: Engine | None = None) -> None:
        """Try it on one more fold: with this `engine`, or else with one fitted to the fold."""
        held_out = fold.held_out
        if self.candidate:
            engine, held_out = self.candidate.fit(fold.training), self.candidate.view(held_out)
        assert engine is not None
        self.engines.append(engine)
        self.answers.append(answers := list(engine.comparisons(held_out, _BATCH)))
        truths, guesses = ([batch[side] for batch in answers] for side in (1, 2))
        self.errors.append({k: sample_errors(truths, guesses, k) for k in engine.schema.outputs})

    def grown(self, index: int, data: Dataset) -> Engine:
        """The engine of a fold. If it is a plain closed form, its weights come from `data`."""
        engine, candidate = self.engines[index], self.candidate
        if candidate is None or candidate.guess or candidate.symmetric:
            return engine
        operator, own = copy.deepcopy(engine.operator), candidate.view(data)
        operator.fit_all(lambda: (encode(batch, engine.scalings) for batch in blocks(own)))
        return Engine(operator, engine.scalings)

    def error(self, name: str, without: int | None = None) -> float:
        """The mean error of an output, perhaps without one fold's samples."""
        parts = [own[name] for i, own in enumerate(self.errors) if i != without and name in own]
        return float(np.concatenate(parts).mean()) if parts else np.inf


def race(trials: list[Trial], folds: Sequence[Fold], in_time: Callable[[], bool]) -> list[Trial]:
    """Fit the candidates fold by fold, and drop those that fall behind. Returns the others.

    They all end with the same folds: as many as there is time for, and at least one.
    """
    seen = 0
    for index, fold in enumerate(folds):
        if index and not in_time():
            break
        for trial in list(trials):
            if not index and any(other.errors for other in trials) and not in_time():
                trials = [other for other in trials if other is not trial]
            elif len(trial.errors) == index:
                trial.add(fold)
        seen += len(fold.held_out)
        if seen >= _RACED:
            trials = [trial for trial in trials if _keeps_up(trial, trials, 1 + 2.5 / seen**0.5)]
    return trials


def best(trials: Sequence[Trial], name: str, without: int | None = None) -> Trial | None:
    """The trial with the least error of an output. A tie goes to the earlier one."""
    able = [trial for trial in trials if name in trial.errors[0]]
    return able[first_of_best([trial.error(name, without) for trial in able])] if able else None


def first_of_best(errors: Sequence[float]) -> int:
    """The place of the first error that ties with the least."""
    found = np.nan_to_num(errors, nan=np.inf, posinf=np.inf)
    return int(np.argmax(found / _TIE <= found.min() + _ROUNDING))


def sample_errors(
    truths: Sequence[Batch], guesses: Sequence[Mapping[str, Numbers]], name: str
) -> Numbers:
    """Each sample's relative error, in which a truth near zero does not take over."""
    unit = max(np.nanmax(np.abs(truth[name]), initial=0) for truth in truths) or 1.0
    errors, sizes = list[Numbers](), list[Numbers]()
    for truth, guess in zip(truths, guesses, strict=True):
        shares = truth.shares(name)
        with np.errstate(all="ignore"):
            for found, values in ((errors, guess[name] - truth[name]), (sizes, truth[name])):
                squares = np.where(shares > 0, shares * (values / unit) ** 2, 0)
                found.append(np.sqrt(squares.reshape(len(shares), -1).sum(1)))
    error, size = np.concatenate(errors), np.concatenate(sizes)
    relative = error / np.maximum(size, 0.3 * size.mean() or 1.0)
    return np.nan_to_num(relative, nan=np.inf, posinf=np.inf)


def _keeps_up(trial: Trial, trials: Sequence[Trial], ratio: float) -> bool:
    return any(
        trial.error(name) <= ratio * min(other.error(name) for other in trials) + _ROUNDING
        for name in trial.errors[0]
    )
