"""`network="auto"`, and the search for boundaries and symmetries that any network gets."""

import shlex
import time
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch

from oplearn.base.progress import notify
from oplearn.data.dataset import Dataset, source_rows, spread
from oplearn.data.metrics import overall, score
from oplearn.data.schema import Schema
from oplearn.fitting.baselines import mean_field, score_baselines
from oplearn.fitting.boundaries import as_flags, find_boundaries, with_boundaries
from oplearn.fitting.building import scalings_for
from oplearn.fitting.choosing import combined, cross_validated, make_folds, one_winner, shares_of
from oplearn.fitting.closed_forms import Candidate, Fold, Trial, best, candidates, race
from oplearn.fitting.recipe import Recipe, resolve
from oplearn.fitting.stepping import windows
from oplearn.fitting.symmetry_search import can_have_symmetries, find_symmetries, with_symmetries
from oplearn.operators.grid import GridOperator
from oplearn.report.verdict import chosen_lines
from oplearn.surrogate.engine import Engine
from oplearn.trust.summary import Summary
from oplearn.workflows.run import Run
from oplearn.workflows.scoring import Chosen

FOLDS = 10
CLOSED_SHARE = 0.35  # of the minutes, at most, for the closed-form models
PROBE_SHARE = 0.06  # of the budget, for the short fit that shows the symmetries
LEAST_PROBE = (2.0, 2)  # seconds and epochs. A shorter fit shows nothing.
SETTLED = 3e-4  # of the mean field's error. No network gets below it.
HOPELESS = 25  # times a closed form's error after the short fit. No network makes that up.
INFORMED = 0.8  # of the mean field's error. A model above it cannot tell a symmetry.


@dataclass
class Expert:
    """Does for one run what an expert would do by hand, and records what it found.

    Attributes:
        run: The run as it was asked for, with the recipe of its network.
        asked: The user's own settings.
        choosing: Whether closed-form models compete with the network.
        searching: Whether boundaries and symmetries are looked for.
        plan: What an earlier try at this run had found and decided, if there was one.
    """

    run: Run
    asked: dict[str, Any]
    choosing: bool
    searching: bool
    plan: dict[str, Any] = field(default_factory=dict)
    _trials: list[Trial] = field(default_factory=list)
    _folds: list[Fold] = field(default_factory=list)
    _started: float = field(default_factory=time.monotonic)

    def prepared(self) -> Run:
        """The run that is left to train, which ends by choosing among all models."""
        resumed, plan = bool(self.plan), self.plan
        if not resumed:
            found = find_boundaries(self.run.splits.training) if self.searching else {}
            plan |= {"boundaries": found, "symmetries": [], "vectors": [], "network": True}
        if boundaries := {label: tuple(pair) for label, pair in plan["boundaries"].items()}:
            note = f"Found in the data: {as_flags(boundaries, self.run.splits.training)}."
            self._describe(lambda data: with_boundaries(data, boundaries), note)
        if self.choosing:
            self._race()
        settled = self._settled()
        probe = None if resumed or settled else self._probe()
        if not (resumed or settled):
            plan["symmetries"], plan["vectors"] = self._symmetries(probe)
        if symmetries := plan["symmetries"]:
            flags = [f"--symmetries {shlex.quote(text)}" for text in symmetries]
            flags += [f"--vectors {','.join(plan['vectors'])}"] if plan["vectors"] else []
            note = f"Found on held-out samples: {' '.join(flags)}."
            self._describe(lambda data: with_symmetries(data, symmetries, plan["vectors"]), note)
            self._race_symmetric(probe)
        if not resumed:
            unbanded = self.run.coverage and self.run.splits.calibration is None
            plan["network"] = not (settled or unbanded or self._settled() or self._hopeless(probe))
            plan["minutes"], plan["seconds"] = (
                self._minutes_left(),
                time.monotonic() - self._started,
            )
        budget = self.run.budget | {"minutes": plan["minutes"]}
        recipe = self._recipe(plan["minutes"]) if plan["network"] else self._shell()
        choose = self._choose if self._trials else None
        return replace(self.run, recipe=recipe, budget=budget, plan=plan, choose=choose)

    def _describe(self, change: Any, note: str) -> None:
        self.run = replace(self.run, splits=self.run.splits.changed(change, [note]))
        self._folds = [Fold(change(fold.training), change(fold.held_out)) for fold in self._folds]

    def _recipe(self, minutes: float | None) -> Recipe:
        run = self.run
        network = run.recipe.module or run.recipe.kind.name
        return resolve(network, self.asked, None, run.splits.training, minutes, run.ranks.count)

    def _shell(self) -> Recipe:
        """A recipe that needs no training, for a run whose winners are known."""
        settings = {"rank": 0} | (
            asdict(stepping) if (stepping := self.run.recipe.stepping) else {}
        )
        return resolve("linear", settings, None, self.run.splits.training, None, 1)

    def _minutes_left(self) -> float | None:
        minutes = self.run.budget["minutes"]
        if not (minutes and (self.choosing or self._probe_budget())):
            return minutes
        return max(minutes - (time.monotonic() - self._started) / 60, minutes / 2)

    def _in_time(self) -> bool:
        minutes = self.run.budget["minutes"]
        return not minutes or time.monotonic() - self._started < 60 * minutes * CLOSED_SHARE

    def _race(self) -> None:
        splits, self._folds = (
            self.run.splits,
            make_folds(self.run.splits, FOLDS if self.run.effort > 0.3 else FOLDS // 2),
        )
        if not self._folds:
            return
        parts = [
            splits.whole.retimed,
            *([splits.parts["validation"]] if "validation" in splits.given else []),
        ]
        usual = scalings_for(self.run.recipe, parts[0], splits.parts.get("validation"))
        asked = {key: self.asked[key] for key in self.asked.keys() & {"scaling"}}
        if stepping := self.run.recipe.stepping:
            asked |= asdict(stepping)
        kinds = {name: scaling.kind for name, scaling in usual.items()}
        trials = list(
            map(Trial, candidates(parts, kinds, asked, max(4, round(60 * self.run.effort))))
        )
        self._say(f"Trying {len(trials)} closed-form models." if trials else "")
        self._trials = race(trials[:1], self._folds[:1], self._in_time)
        if self._settled(SETTLED / 30):  # a linear map needs no Gaussian process
            trials = trials[:1]
        self._trials = race(trials, self._folds, self._in_time)
        self._folds = self._folds[: len(self._trials[0].errors)] if trials else self._folds[:1]

    def _race_symmetric(self, probe: Engine | None) -> None:
        """Linear regression gains from symmetries where there are fewer samples than modes."""
        if not self._trials or Schema.of(self.run.splits.training).history:
            return
        first = self._folds[0]
        linear = Trial(Candidate("linear", {"network": "linear"}))
        linear.add(first)
        rivals = [self._error(engine) for engine in (probe, self._judge(probe)) if engine]
        if self._error(linear.engines[0]) < 3 * min(rivals, default=np.inf):
            trial = Trial(
                Candidate("linear with symmetries", {"network": "linear"}, symmetric=True)
            )
            for fold in self._folds:
                trial.add(fold)
            self._trials.append(trial)

    def _held_out(self) -> Dataset | None:
        """The samples on which a first model is judged: of trajectories, short stretches."""
        data = self.run.splits.parts.get("validation")
        history = self.run.recipe.stepping.history if self.run.recipe.stepping else 0
        if data is None:
            return None
        return windows(data, history + 4, 48) if history else spread(data, 48, 2**20)

    def _error(self, engine: Engine) -> float:
        """Its error over that of the mean field, as one figure for all outputs."""
        data, training = self._held_out(), self.run.splits.training
        if data is None or engine.schema.fields.keys() != data.fields.keys():
            return np.inf
        mean = mean_field(spread(training, 256, 2**22), [data], engine.schema)
        trivial, found = score(mean, data, engine.schema).rmse, engine.score(data, quick=True).rmse
        return overall(found[name] / error for name, error in trivial.items() if error)

    def _winners(self) -> Engine | None:
        """The best closed forms of the first fold, if there is one for each output."""
        training = self.run.splits.training
        chosen = {name: best(self._trials, name) for name in training.outputs}
        if not all(chosen.values()):
            return None
        shares, errors = shares_of(self._trials, None, "", self._folds[0])
        engines = {trial.candidate.label: trial.engines[0] for trial in self._trials}
        return combined(
            engines, one_winner(errors) if Schema.of(training).history else shares, training
        )

    def _settled(self, limit: float = SETTLED) -> bool:
        """Whether closed forms leave a network nothing to gain, in any output."""
        data, engine = self._held_out(), self._winners()
        if data is None or engine is None:
            return False
        mean = mean_field(spread(self.run.splits.training, 256, 2**22), [data], engine.schema)
        trivial, found = score(mean, data, engine.schema).rmse, engine.score(data)
        return all(
            found.rmse[k] <= limit * trivial[k] or found.relative_l2[k] < 1e-7 for k in trivial
        )

    def _hopeless(self, probe: Engine | None) -> bool:
        data, engine = self._held_out(), self._winners()
        if not (probe and data and engine):
            return False
        ours, theirs = probe.score(data, quick=True).rmse, engine.score(data).rmse
        return all(ours[name] > HOPELESS * theirs[name] for name in ours)

    def _probe_budget(self) -> dict[str, Any] | None:
        run = self.run
        wanted = self._may_find_symmetries() or self._winners() is not None
        if not (wanted and run.recipe.kind.iterative and "validation" in run.splits.parts):
            return None
        minutes, epochs = run.budget["minutes"], run.budget["epochs"]
        if minutes and 60 * minutes * PROBE_SHARE >= LEAST_PROBE[0]:
            return {"minutes": minutes * PROBE_SHARE, "epochs": None}
        enough = epochs and epochs * PROBE_SHARE >= LEAST_PROBE[1]
        return {"minutes": None, "epochs": int(epochs * PROBE_SHARE)} if enough else None

    def _may_find_symmetries(self) -> bool:
        run, found = self.run, self.plan.get("symmetries")
        on_grid = issubclass(run.recipe.kind, GridOperator) and run.ranks.count == 1
        return (
            self.searching and on_grid and bool(found or can_have_symmetries(run.splits.training))
        )

    def _probe(self) -> Engine | None:
        if not (budget := self._probe_budget()):
            return None
        self._say("Fitting a first network, briefly.")
        return replace(
            self.run, recipe=self._recipe(budget["minutes"]), budget=budget, quiet=True
        ).probe()

    def _judge(self, probe: Engine | None) -> Engine | None:
        engines = [engine for engine in (probe, self._winners()) if engine]
        errors = list(map(self._error, engines))
        return engines[int(np.argmin(errors))] if min(errors, default=1) < INFORMED else None

    def _symmetries(self, probe: Engine | None) -> tuple[list[str], list[str]]:
        data = self._held_out()
        judge = self._judge(probe) if self._may_find_symmetries() else None
        return find_symmetries(judge, data) if judge and data else ([], [])

    def _choose(self, trained: Engine) -> Chosen:
        """The final model, from the `trained` network and the closed forms."""
        splits, folds, trials = self.run.splits, self._folds, self._trials
        network, label = trained if self.plan["network"] else None, trained.operator.name
        shares, errors = shares_of(trials, network, label, folds[0])
        shares = one_winner(errors) if trained.schema.history else shares
        used = [
            trial
            for trial in trials
            if any(trial.candidate.label in own for own in shares.values())
        ]
        networks = (
            {label: network} if network and any(label in own for own in shares.values()) else {}
        )

        # Closed forms end on all runs that no band needs.
        crossed, whole = len(folds) > 1, splits.whole
        everything = crossed and not (networks and splits.calibration)
        training = whole.retimed if everything else splits.training
        again = crossed or "validation" not in splits.parts
        engines = {
            t.candidate.label: t.candidate.fit(training) if again else t.engines[0] for t in used
        }
        final = combined(engines | networks, shares, training)
        summary = trained.summary
        if final is not trained:
            summary = Summary.learn(training, final.schema, final.scalings)
        keys = np.union1d(splits.keys, whole.keys) if everything else splits.keys
        final = replace(
            final, record=trained.record, summary=replace(summary, keys=torch.from_numpy(keys))
        )
        final.record.update(tried=errors, chosen=shares)
        final.record["notes"] += chosen_lines(shares)
        if not (everything and used):
            return Chosen(final, final, splits.parts.get("validation"), splits.calibration)
        if networks:
            first = {trial.candidate.label: trial.engines[0] for trial in used}
            held = combined(first | networks, shares, splits.training)
            return Chosen(final, held, splits.parts["validation"], None)
        held = cross_validated(final, trials, folds)
        rows = np.flatnonzero(np.isin(source_rows(whole.data), list(held.by_row)))
        final.record["samples"] |= {
            "training": len(training),
            "validation": len(rows),
            "calibration": 0,
        }
        final.record["folds"] = len(folds)
        if splits.headline == "validation":
            final.record["baselines"] = _baselines_by_fold(folds, trained, self.run.effort / 4)
        firsts = rows[np.unique(whole.runs[rows], return_index=True)[1]]
        return Chosen(final, held, whole.data[rows], whole.data[firsts])

    def _say(self, text: str) -> None:
        if text and not self.run.quiet:
            notify(text)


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
