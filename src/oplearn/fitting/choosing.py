"""Gives each output its winner among the closed-form models and a network, on held-out samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from oplearn.data.axis import Numbers
from oplearn.data.dataset import Dataset, source_rows
from oplearn.data.metrics import Comparison, overall
from oplearn.data.schema import Schema
from oplearn.fitting.combining import Shares, combined
from oplearn.fitting.folds import Fold
from oplearn.fitting.splits import Whole
from oplearn.fitting.trials import Trial, best, first_of_best, sample_errors
from oplearn.surrogate.engine import Engine

_MIXES = (0.25, 0.5, 0.75)  # of the network in a blend
_LUCK = 3.0  # times a closed form's error. A network above that has nothing to add to it.
_MESH = 2.0  # so many times the error is worth a scalar that can be predicted without a mesh
_GAIN = 0.97  # a blend has to bring the error down to this share


@dataclass(frozen=True, eq=False)
class CrossValidated(Engine):
    """An engine that answers for each of its training runs with a model that never saw that run.

    Attributes:
        answers: By the run's row in its source.
        first: The model of the first fold, and its held-out samples.
    """

    answers: Mapping[int, Comparison] = field(default_factory=dict)
    first: tuple[Engine, Dataset] | None = None

    def comparisons(self, data: Dataset, batch_size: int | None = None) -> Iterator[Comparison]:
        for index, row in enumerate(source_rows(data)):
            given, truth, predicted = self.answers[row]
            yield replace(given, rows=[index]), replace(truth, rows=[index]), predicted


@dataclass
class Contest:
    """The `closed` forms and perhaps a `network`, each tried on one or more `folds`."""

    folds: Sequence[Fold]
    closed: Sequence[Trial]
    network: Trial | None = None
    _mixed: dict[tuple[str, str, float], list[Numbers]] = field(default_factory=dict)

    @property
    def trials(self) -> list[Trial]:
        return [*self.closed, *filter(None, [self.network])]

    @property
    def errors(self) -> Shares:
        """By output and by model."""
        return {
            name: {t.label: t.error(name) for t in self.trials if name in t.errors[0]}
            for name in self.folds[0].held_out.outputs
        }

    def shares(self, without: int | None = None) -> Shares:
        """The winners, perhaps as the other folds choose them. An output may have none."""
        errors = self.errors
        if Schema.of(self.folds[0].training).history:  # states are fed back together
            trials = self.trials
            totals = [overall(own[t.label] for own in errors.values()) for t in trials]
            return {name: {trials[first_of_best(totals)].label: 1.0} for name in errors if trials}
        return {name: own for name in errors if (own := self._shares_of(name, without))}

    def of_fold(self, index: int, shares: Shares) -> Engine:
        """The models that were tried on this fold, as one."""
        engines = {t.label: [t.engines[index]] for t in self.trials if index < len(t.engines)}
        return combined(engines, shares, self.folds[index].training)

    def cross_validated(self, final: Engine, whole: Whole) -> CrossValidated:
        """Each fold is answered by the models that the others choose, to test the choice too.

        A closed form keeps the fold's kernels, and takes in all runs but the one that it answers
        for. A tenth fewer runs may double its error.
        """
        answers, rows = dict[int, Comparison](), source_rows(whole.data)
        for index in range(min(len(trial.errors) for trial in self.trials)):
            fold, shares = self.folds[index], self.shares(without=index)
            used = [t for t in self.trials if any(t.label in own for own in shares.values())]
            for run in np.unique(whole.runs[fold.rows]):
                others = whole.retimed[whole.runs != run]
                engines = {t.label: [t.grown(index, others)] for t in used}
                engine, own = combined(engines, shares, fold.training), whole.runs == run
                found = engine.comparisons(whole.data[own], 1)
                answers |= zip(np.array(rows)[own].tolist(), found, strict=True)
        first = self.of_fold(0, self.shares(without=0)), self.folds[0].held_out
        parts = final.operator, final.scalings, final.record, final.device, final.summary
        return CrossValidated(*parts, answers=answers, first=first)

    def _shares_of(self, name: str, without: int | None) -> dict[str, float]:
        closed, network = best(self.closed, name, without), self.network
        if not (closed and network):
            return {trial.label: 1.0 for trial in (closed, network) if trial}

        def error(mix: float) -> float:
            parts = self._mixed_errors(name, closed, network, mix)
            kept = [part for index, part in enumerate(parts) if index != without] or parts
            return float(np.concatenate(kept).mean()) / (_GAIN if 0 < mix < 1 else 1)

        # The network may have been tried on few runs, and those the closed form's worst.
        lucky = network.error(name) > _LUCK * closed.error(name)
        spares_mesh = network.engines[0].schema.on_points > closed.engines[0].schema.on_points
        if lucky or (spares_mesh and error(0) < _MESH * error(1)):
            return {closed.label: 1.0}
        mix = min((0.0, 1.0, *_MIXES), key=error)
        return {k: v for k, v in {closed.label: 1 - mix, network.label: mix}.items() if v}

    def _mixed_errors(self, name: str, closed: Trial, network: Trial, mix: float) -> list[Numbers]:
        """For each fold that both were tried on."""
        if mix in (0, 1):
            pairs = zip(closed.errors, network.errors, strict=False)
            return [pair[int(mix)][name] for pair in pairs]
        if (key := (name, closed.label, mix)) not in self._mixed:
            self._mixed[key] = []
            for theirs, ours in zip(closed.answers, network.answers, strict=False):
                batches = list(zip(theirs, ours, strict=True))
                mixed = [{name: (1 - mix) * a[2][name] + mix * b[2][name]} for a, b in batches]
                self._mixed[key].append(sample_errors([b[1] for b in ours], mixed, name))
        return self._mixed[key]
