"""What follows the network's training: its further stages, and the choice of the final model."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oplearn.data.dataset import Dataset, source_rows, spread
from oplearn.data.metrics import overall
from oplearn.fitting.baselines import mean_field, score_baselines
from oplearn.fitting.choosing import Contest
from oplearn.fitting.closed_forms import corrections
from oplearn.fitting.combining import Shares, blended, combined, is_network, members_of
from oplearn.fitting.folds import Fold, holding_out
from oplearn.fitting.splits import FEWEST_TO_HOLD_OUT, Splits
from oplearn.fitting.start import can_guess
from oplearn.fitting.symmetry_search import with_symmetries
from oplearn.fitting.trials import Trial, race
from oplearn.report.verdict import chosen_lines
from oplearn.surrogate.engine import Engine
from oplearn.trust.summary import Summary
from oplearn.workflows.run import Run
from oplearn.workflows.run_folder import RunFolder
from oplearn.workflows.scoring import Chosen

RETEST_SHARE = 0.04  # of the network's budget, for training on without the symmetries
ALL_RUNS_SHARE = 0.15  # and for training on with the validation runs too
_BROKEN = 0.9  # the error falls to this share without a symmetry that is only nearly true


@dataclass
class Finish:
    """Turns the first trained network of a run into its final model.

    Attributes:
        run: The run of that network, with the budget of all stages.
        splits: As they were drawn. Of several networks, each has its own.
        closed: The closed forms that are still in the race.
        members: The number of networks. Several take turns to hold out the folds.
        retest: Whether the symmetries were found, and have to be tested again.
        start: The model that the run goes on from, and `firsts` its networks that train further.
    """

    run: Run
    splits: Splits
    folds: list[Fold]
    closed: list[Trial]
    members: int
    retest: bool
    start: Engine | None = None
    firsts: list[Engine] = field(default_factory=list)
    _stages: list[dict[str, Any]] = field(default_factory=list)

    def first_run(self) -> Run:
        """The run that trains the first network, and then calls this."""
        run = self._member(0) if self.members else self.run
        return replace(run, choose=self, share=run.share * (1 - self._later_shares))

    def __call__(self, trained: Engine, folder: RunFolder | None, more: bool) -> Chosen:
        """Without `more`, nothing else is trained."""
        networks = [trained] if self.members else []
        if more and self.members > 1:
            networks += [self._stage(self._member(k), folder, k) for k in range(1, self.members)]
        elif more and self.members and self.retest:
            networks = [self._retested(trained, folder)]
        if self.folds:
            chosen = self._by_contest(trained, networks, folder, more)
        else:
            final = self._completed(self._unjudged(networks), trained, self.splits.training, False)
            chosen = Chosen(
                final, final, self.splits.parts.get("validation"), self.splits.calibration
            )
        record = chosen.engine.record
        record["training"]["seconds"] += sum(stage["seconds"] for stage in self._stages)
        record["training"]["stages"] = self._stages
        return chosen

    @property
    def _few(self) -> bool:
        return len(self.folds) > 1

    @property
    def _later_shares(self) -> float:
        later = RETEST_SHARE * self.retest + ALL_RUNS_SHARE * self._few
        return later if self.members == 1 and self.run.budget["minutes"] else 0.0

    def _held_by(self, member: int) -> list[Fold]:
        if self.members == 1:
            return self.folds[:1]
        return [self.folds[i] for i in np.array_split(range(len(self.folds)), self.members)[member]]

    def _member(self, index: int) -> Run:
        run = replace(
            self.run, first=self.firsts[index % len(self.firsts)] if self.firsts else None
        )
        if self.members == 1:
            return run
        splits = holding_out(self.splits, self._held_by(index)) if self.folds else self.splits
        return replace(run, splits=splits, share=1 / self.members, seed=run.seed + index)

    def _stage(self, run: Run, folder: RunFolder | None, key: object) -> Engine:
        engine, log = run.stage(folder.stage(key) if folder else None)
        if log.ending == "interrupted":
            raise KeyboardInterrupt
        self._stages.append({"stage": key, "steps": log.steps, "seconds": log.seconds})
        return engine

    def _continued(self, first: Engine, splits: Splits, share: float) -> Run:
        """A short run, from the learning rate that the first one had with so much left to go."""
        recipe = self.run.recipe
        training = replace(recipe.training, learning_rate=share * recipe.training.learning_rate)
        recipe = replace(recipe, training=training).taking_over(first.operator)
        return replace(self.run, first=first, splits=splits, share=share, recipe=recipe)

    def _retested(self, trained: Engine, folder: RunFolder | None) -> Engine:
        """A symmetry that is broken by less than the first test could see has set a floor."""
        note = "The symmetries are only nearly true, so the training ended without them."
        free = self.splits.changed(lambda data: with_symmetries(data, [], []), [note])
        freed = self._stage(self._continued(trained, free, RETEST_SHARE), folder, "symmetries")
        held_out = spread(self.run.watched(trained)["validation"], 32, 2**20)
        before, after = (
            overall(one.score(held_out).relative_l2.values()) for one in (trained, freed)
        )
        if not after < _BROKEN * before:
            return trained
        self.splits = free
        trained.record["notes"].append(note)
        return freed

    def _unjudged(self, networks: list[Engine]) -> Engine:
        """Without a contest, a start keeps its shares, and what it has missed is corrected."""
        start, training = self.start, self.splits.training
        if not (start and can_guess(start, training)):
            return combined({"": networks}, {k: {"": 1.0} for k in training.outputs}, training)
        if not networks:
            return _corrected(start, training, self.run.gp_steps)
        members = members_of(start)
        closed = [(Engine(m.operator, m.scalings), m.shares) for m in members if not is_network(m)]
        totals = {
            k: sum(m.shares.get(k, 0) for m in members if is_network(m)) for k in training.outputs
        }
        shares = {name: total / len(networks) for name, total in totals.items() if total}
        if len(members) == 1:
            return networks[0]
        return blended([*closed, *((network, shares) for network in networks)], training)

    def _by_contest(
        self, trained: Engine, networks: list[Engine], folder: RunFolder | None, more: bool
    ) -> Chosen:
        network = Trial(trained.operator.name)
        for index, engine in enumerate(networks):
            for fold in self._held_by(index):
                network.add(fold, engine)
        contest = Contest(self.folds, self.closed, network if networks else None)
        shares, errors = contest.shares(), contest.errors
        labels = {label for own in shares.values() for label in own}
        used = [trial for trial in self.closed if trial.label in labels]
        if network.label not in labels:
            contest.network, networks = None, []
        if self.run.coverage and any(len(trial.errors) < len(self.folds) for trial in self.closed):
            contest.closed = used  # the band needs all folds, for which the race had no time
            for trial in used:
                for fold in self.folds[len(trial.errors) :]:
                    trial.add(fold)

        splits = holding_out(self.splits, []) if self._few else self.splits
        again = self._few or "validation" not in splits.parts
        engines = {
            t.label: [t.candidate.fit(splits.training) if again and t.candidate else t.engines[0]]
            for t in used
        }
        if more and self._few and len(networks) == 1:
            run = self._continued(networks[0], splits, ALL_RUNS_SHARE)
            networks = [self._stage(run, folder, "all runs")]
        engines |= {network.label: networks} if networks else {}
        final = combined(engines, shares, splits.training)
        final = self._completed(final, trained, splits.training, self._few)
        self._record_choice(final, shares, errors, len(networks))
        if not self._few:
            return Chosen(final, final, splits.parts.get("validation"), splits.calibration)
        return self._cross_validated(final, contest, trained)

    def _completed(self, final: Engine, trained: Engine, training: Dataset, whole: bool) -> Engine:
        """With the run's record, and a summary of the samples that it was trained on."""
        summary = trained.summary
        if final is not trained or whole:
            summary = Summary.learn(training, final.schema, final.scalings)
        summary = self.splits.remembered(summary, all_trained=whole)
        return replace(final, record=trained.record, summary=summary)

    def _record_choice(self, final: Engine, shares: Shares, errors: Shares, networks: int) -> None:
        record = final.record
        record.update(tried=errors, chosen=shares)
        record["notes"] += chosen_lines(shares)
        if networks > 1:
            record["notes"].append(f"The network is the mean of {networks}, each without a fold.")

    def _cross_validated(self, final: Engine, contest: Contest, trained: Engine) -> Chosen:
        whole, record = self.splits.whole, final.record
        held = contest.cross_validated(final, whole)
        rows = np.flatnonzero(np.isin(source_rows(whole.data), list(held.answers)))
        folds = self.folds[: min(len(trial.errors) for trial in contest.trials)]
        record["samples"] |= {"training": len(whole.runs), "validation": len(rows)}
        record |= {"folds": len(folds)} if len(folds) > 1 else {}
        if self.splits.headline == "validation":
            record["baselines"] = _baselines_by_fold(folds, trained, self.run.effort / 4)
        firsts = rows[np.unique(whole.runs[rows], return_index=True)[1]]
        return Chosen(final, held, whole.data[rows], whole.data[firsts])


def _corrected(start: Engine, training: Dataset, steps: int) -> Engine:
    """The start with its errors learned, unless two to four runs show that this does not help."""
    options, rows = list(corrections(start, training, steps)), np.arange(len(training))
    if not 1 < len(training) < FEWEST_TO_HOLD_OUT:
        return options[-1].fit(training)
    folds = [Fold(training[rows != row], training[rows == row]) for row in rows]
    trials = race([Trial(one.label, one) for one in (options[0], options[-1])], folds, lambda: True)
    engines = {one.label: [one.fit(training)] for one in (options[0], options[-1])}
    return combined(engines, Contest(folds, trials).shares(), training)


def _baselines_by_fold(
    folds: list[Fold], like: Engine, effort: float
) -> dict[str, dict[str, float]]:
    found = []
    for fold in folds:
        mean = mean_field(fold.training, [fold.held_out], like.schema)
        found.append(score_baselines(fold.training, fold.held_out, like, mean, effort))
    counts = [len(fold.held_out) for fold in folds]
    return {
        kind: {
            k: float(np.average([own[kind][k] for own in found], weights=counts)) for k in errors
        }
        for kind, errors in found[0].items()
    }
