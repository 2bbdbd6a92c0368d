"""Fits the closed forms fold by fold, and drops those that fall behind."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from oplearn.fitting.baselines import mean_field
from oplearn.fitting.clock import Clock
from oplearn.fitting.closed_forms import Learner
from oplearn.fitting.folds import FEWEST, Fold
from oplearn.fitting.split import Split
from oplearn.fitting.stacking import (
    FAR,
    Weights,
    error_ratio,
    is_better,
    is_ruled_out,
    stacking_weights,
)
from oplearn.fitting.table import MEAN, Table
from oplearn.surrogate.engine import Engine


@dataclass
class Race:
    """Fills the table with the closed forms, and reads from it who leads.

    Attributes:
        learners: The learners that are still in the race, the preferred first.
        needed: The held-out runs that the leaders have to score, however long that takes.
        seconds: How long each learner took for its last fold.
        meshless: The models of the table that need no mesh, and are no learners.
    """

    split: Split
    table: Table
    clock: Clock
    learners: list[Learner]
    needed: int = FEWEST
    seconds: dict[str, float] = field(default_factory=dict)
    meshless: set[str] = field(default_factory=set)
    _first_models: dict[str, Engine] = field(default_factory=dict)

    @property
    def groups(self) -> list[list[str]]:
        """Return the outputs that choose together. The states of a trajectory share one model."""
        outputs = list(self.table.schema.outputs)
        return [outputs] if self.table.schema.history else [[name] for name in outputs]

    def run(self, folds: Sequence[Fold], share: float, only: Sequence[Learner] = ()) -> None:
        """Try the learners, or `only` these, until that share of the minutes is spent."""
        for fold in folds:
            entered = [one for one in self.learners if one in (only or self.learners)]
            for learner in sorted(entered, key=lambda one: not one.is_quick):
                if self._is_due(learner, fold, share):
                    self.enter(learner, fold)
            self.learners = [one for one in self.learners if not self._is_behind(one.name)]

    def within(self, ratio: float, network: str) -> list[Learner]:
        """Return the learners that come within this ratio of a network, in some output.

        If too few runs show that, or the network has not been tried, all that have been do.
        """
        close = set()
        for names in self.groups:
            for model in self._tried_on(names):
                errors = (self._errors({one: 1.0}, names) for one in (model, network))
                behind, _, count = error_ratio(*errors)
                if behind < ratio or count < FEWEST:
                    close.add(model)
        return [one for one in self.learners if one.name in close]

    def enter(self, learner: Learner, fold: Fold) -> None:
        """Fit a learner to a fold, and enter its predictions in the table."""
        self.clock.show(f"trying {learner.name}")
        self.enter_mean(fold)
        started, engine = time.monotonic(), learner.fit(self.split.parts(fold)[0])
        self.table.add(learner.name, engine, fold.held_out)
        self.seconds[learner.name] = time.monotonic() - started
        if fold is self.split.folds.all[0]:
            self._first_models[learner.name] = engine

    def enter_mean(self, fold: Fold) -> None:
        """Enter the mean field for the rows of a fold that lack it."""
        rows = np.setdiff1d(fold.held_out, self.table.rows([MEAN]))
        if len(rows):
            training, held_out = self.split.parts(fold)[0], self.split.validation[rows]
            self.table.add(MEAN, mean_field(training, held_out, self.table.schema), rows)

    def first_model(self, learner: Learner) -> Engine:
        """Return a learner's model of the first fold."""
        if learner.name not in self._first_models:
            training = self.split.parts(self.split.folds.all[0])[0]
            self._first_models[learner.name] = learner.fit(training)
        return self._first_models[learner.name]

    def final_model(self, learner: Learner) -> Engine:
        """Return a learner's model as it is delivered."""
        if self.split.whole or not self.split.folds.all:
            return learner.fit(self.split.final)
        return self.first_model(learner)

    def reserve_refits(self, models: Collection[str]) -> None:
        """Keep the time that these learners will take to learn from all runs."""
        seconds = sum(self.seconds.get(model, 0.0) for model in models)
        self.clock.reserved["refits"] = seconds if self.split.whole else 0.0

    def weights(self, network: str | None = None) -> dict[str, Weights]:
        """Weigh the models for each output that has any. `network` names one more to compete."""
        weights = self._weights(self.groups, network, FAR)
        on_mesh = [name for name in weights if name not in self.table.schema.off_mesh]
        if not self.spares_mesh(model for name in on_mesh for model in weights[name]):
            # One field needs the mesh, so the others gain nothing by doing without.
            groups = [names for names in self.groups if names[0] in on_mesh]
            weights |= self._weights(groups, network, 1.0)
        return weights

    def _weights(
        self, groups: list[list[str]], network: str | None, mesh: float
    ) -> dict[str, Weights]:
        weights: dict[str, Weights] = {}
        for names in groups:
            errors_of = partial(self._errors, names=names, mesh=mesh)
            if chosen := stacking_weights(errors_of, self._tried_on(names), network):
                weights |= dict.fromkeys(names, chosen)
        return weights

    def leads(self, model: str) -> list[float]:
        """Return for each output the error of a model over that of the best closed form."""
        weights = self.weights()
        return [
            self.ratio({model: 1.0}, weights[names[0]], names) if names[0] in weights else 0.0
            for names in self.groups
        ]

    def beats(self, first: Weights, second: Weights, names: list[str]) -> bool:
        """Tell whether the first blend is the better one for these outputs."""
        return is_better(self._errors(first, names), self._errors(second, names))

    def spares_mesh(self, models: Iterable[str]) -> bool:
        """Tell whether none of these models needs a solver's mesh."""
        return {*models} <= {one.name for one in self.learners if one.spares_mesh} | self.meshless

    def ratio(self, first: Weights, second: Weights, names: Sequence[str]) -> float:
        """Return the ratio of two blends' errors in these outputs."""
        return error_ratio(self.table.errors(first, names), self.table.errors(second, names))[0]

    def _errors(self, blend: Weights, names: list[str], mesh: float = FAR) -> np.ndarray:
        """Return the errors that decide, in which one that needs a mesh has to be far ahead."""
        errors = self.table.errors(blend, names)
        if len(blend) > 1 and self.table.schema.history:
            return errors * np.inf  # states are fed back, so a blend would take another path
        return errors if self.spares_mesh(blend) else errors * mesh

    def _is_due(self, learner: Learner, fold: Fold, share: float) -> bool:
        """Tell whether a learner takes this fold. Out of time, only a leader or a first may."""
        rows = self.table.rows([learner.name])
        if np.isin(fold.held_out, rows).all():
            return False
        if not len(rows) and fold is not self.split.folds.all[0]:
            return False
        expected = self.seconds.get(learner.name, max(self.seconds.values(), default=0.0))
        if self.clock.allows(expected, share):
            return True
        weights, outputs = self.weights(), self.table.schema.outputs
        if any(learner.gives(k) and k not in weights for k in outputs):
            return True
        leads = any(learner.name in blend for blend in weights.values())
        return leads and len(np.unique(self.split.designs[rows])) < self.needed

    def _is_behind(self, model: str) -> bool:
        """Tell whether a model is ruled out in every output that it has been tried on."""
        verdicts = []
        for names in self.groups:
            errors = {one: self._errors({one: 1.0}, names) for one in self._tried_on(names)}
            if model in errors:
                verdicts.append(is_ruled_out(errors.pop(model), list(errors.values())))
        return bool(verdicts) and all(verdicts)

    def _tried_on(self, names: list[str]) -> list[str]:
        return [one.name for one in self.learners if names[0] in self.table.outputs(one.name)]
