"""The race of the closed-form models, and whether it leaves a network anything to gain."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from oplearn.data.dataset import Dataset, spread
from oplearn.data.metrics import Evaluation, overall, score
from oplearn.data.schema import Schema
from oplearn.fitting.baselines import mean_field
from oplearn.fitting.choosing import Contest
from oplearn.fitting.closed_forms import Candidate
from oplearn.fitting.folds import Fold
from oplearn.fitting.splits import Splits
from oplearn.fitting.stepping import windows
from oplearn.fitting.trials import Trial, race
from oplearn.surrogate.engine import Engine

SETTLED = 3e-4  # of the mean field's error. No network gets below it.
HOPELESS = 25  # times a closed form's error after a short fit. No network makes that up.
BEHIND = 2  # times a closed form's error after a short fit. A network nearer than that will win.


@dataclass
class Rivals:
    """The closed forms that are in the race. It also compares models on the validation samples.

    Attributes:
        history: The frames that a rollout starts from, or zero.
        in_time: Whether there is time to fit another closed form.
        winners: Of the first fold, as one engine, if there is one for each output.
    """

    splits: Splits
    history: int
    in_time: Callable[[], bool]
    folds: list[Fold] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    winners: Engine | None = None
    _linear: Engine | None = None
    _lead: Evaluation | None = None  # the scores of the winners
    _scores: dict[Engine, Mapping[str, float]] = field(default_factory=dict)

    @property
    def held_out(self) -> Dataset | None:
        """The samples on which first models are compared: of trajectories, short stretches."""
        if (data := self.splits.parts.get("validation")) is None:
            return None
        return windows(data, self.history + 4, 48) if self.history else spread(data, 48, 2**20)

    def describe(self, change: Callable[[Dataset], Dataset], note: str) -> None:
        """Describe all samples anew, with what has been found out about them."""
        self.splits = self.splits.changed(change, [note])
        self.folds = [
            replace(fold, training=change(fold.training), held_out=change(fold.held_out))
            for fold in self.folds
        ]

    def race(self, candidates: list[Candidate]) -> None:
        """Linear regression goes first. If it is exact, no other is tried."""
        trials = [Trial(one.label, one) for one in candidates]
        self._enter(race(trials[:1], self.folds[:1], self.in_time))
        if trials and not (candidates[0].fields or candidates[0].guess):
            self._linear = trials[0].engines[0]
        exact = self.settled(SETTLED / 30)
        self._enter(race(trials[:1] if exact else trials, self.folds, self.in_time))

    def race_on_all_samples(self) -> None:
        """The Gaussian processes that were tried on some of many samples get all of them."""
        brief = [t.candidate for t in self.trials if t.candidate and t.candidate.some]
        if brief and self.in_time() and not self.settled():
            whole = [Trial(one.label, replace(one, some=False)) for one in brief]
            raced = {t.label: t for t in race(whole, self.folds, self.in_time)}
            self._enter([raced.get(trial.label, trial) for trial in self.trials])

    def images_may_win(self, network: Engine | None) -> bool:
        """Whether linear regression is near enough to the best to be tried with symmetries."""
        others = [self.error(engine) for engine in (network, self.winners) if engine]
        if self._linear is None or self.history:
            return False
        return bool(self.error(self._linear) < 2 * min(others, default=np.inf))

    def race_with_images(self) -> None:
        """Linear regression gains from symmetries where there are fewer samples than modes."""
        label = "linear with symmetries"
        trial = Trial(label, Candidate(label, {"network": "linear"}, symmetric=True))
        for fold in self.folds[: len(self.trials[0].errors)]:
            trial.add(fold)
        self._enter([*self.trials, trial])

    def error(self, engine: Engine) -> float:
        """Its error over that of the mean field, as one figure for all outputs."""
        found = self._errors(engine)
        return overall(found[name] / error for name, error in self._trivial.items() if error)

    def settled(self, limit: float = SETTLED) -> bool:
        """Whether the closed forms leave a network nothing to gain, in any output."""
        return (lead := self._lead) is not None and all(
            error <= limit * self._trivial[name] or lead.relative_l2[name] < 1e-7
            for name, error in lead.rmse.items()
        )

    def leads(self, network: Engine) -> list[float]:
        """For each output, the error of a network over that of the closed forms, if any."""
        if self._lead is None:
            return [0.0]
        found = self._errors(network)
        return [found[k] / error if error else np.inf for k, error in self._lead.rmse.items()]

    def _enter(self, trials: list[Trial]) -> None:
        self.trials, self.winners, self._lead = trials, None, None
        contest, data = Contest(self.folds, trials), self.held_out
        if trials and data and (shares := contest.shares()).keys() == data.outputs.keys():
            self.winners = contest.of_fold(0, shares)
            self._lead = self.winners.score(data)

    def _errors(self, engine: Engine) -> Mapping[str, float]:
        if engine not in self._scores:
            assert self.held_out is not None
            self._scores[engine] = engine.score(self.held_out, quick=True).rmse
        return self._scores[engine]

    @cached_property
    def _trivial(self) -> Mapping[str, float]:
        """The errors of the mean field."""
        training, data = self.splits.training, self.held_out
        assert data is not None
        schema = Schema.of(training, self.history or 1)
        return score(mean_field(spread(training, 256, 2**22), [data], schema), data, schema).rmse
