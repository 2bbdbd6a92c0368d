"""`network="auto"`, and the search for boundaries and symmetries that any network gets."""

import shlex
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from oplearn.base.progress import notify
from oplearn.data.dataset import Dataset, spread
from oplearn.data.metrics import overall, score
from oplearn.data.schema import Schema
from oplearn.fitting.baselines import mean_field
from oplearn.fitting.boundaries import as_flags, find_boundaries, with_boundaries
from oplearn.fitting.building import scalings_for
from oplearn.fitting.choosing import Contest
from oplearn.fitting.closed_forms import Candidate, candidates, corrections
from oplearn.fitting.folds import Fold, make_folds
from oplearn.fitting.recipe import Recipe, resolve
from oplearn.fitting.settings import ALWAYS, suiting_settings
from oplearn.fitting.start import can_guess, continuing
from oplearn.fitting.stepping import windows
from oplearn.fitting.symmetry_search import can_have_symmetries, find_symmetries, with_symmetries
from oplearn.fitting.trials import Trial, race
from oplearn.operators.grid import GridOperator
from oplearn.surrogate.engine import Engine
from oplearn.training.state import Log
from oplearn.workflows.finishing import Finish
from oplearn.workflows.run import Run

FOLDS = 10
MEMBERS = 5  # networks that share the budget, where runs are scarcer than time
CLOSED_SHARE = 0.35  # of the minutes, at most, for the closed-form models
PROBE_SHARE = 0.06  # of the budget, for the short fit that shows the symmetries
LEAST_PROBE = (2.0, 2)  # seconds and epochs. A shorter fit shows nothing.
SETTLED = 3e-4  # of the mean field's error. No network gets below it.
HOPELESS = 25  # times a closed form's error after the short fit. No network makes that up.
INFORMED = 0.8  # of the mean field's error. A model above it cannot tell a symmetry.
OVERFITTING = 2.5  # the short fit's validation error over its training error


@dataclass
class Expert:
    """Does for one run what an expert would do by hand, and records what it found.

    Attributes:
        run: The run as it was asked for, with the recipe of its network.
        asked: The user's own settings.
        choosing: Whether closed-form models compete with the network.
        searching: Whether boundaries and symmetries are looked for.
        plan: What an earlier try at this run had found and decided, if there was one.
        start: The model that the run goes on from, and `firsts` its networks that train further.
    """

    run: Run
    asked: dict[str, Any]
    choosing: bool
    searching: bool
    plan: dict[str, Any] = field(default_factory=dict)
    start: Engine | None = None
    firsts: list[Engine] = field(default_factory=list)
    _trials: list[Trial] = field(default_factory=list)
    _folds: list[Fold] = field(default_factory=list)
    _started: float = field(default_factory=time.monotonic)

    def prepared(self, *, resumable: bool) -> Run:
        """The run that is left to train, which ends by choosing among all models."""
        resumed, plan, probe = bool(self.plan), self.plan, None
        if not resumed:
            found = find_boundaries(self.run.splits.training) if self.searching else {}
            plan |= {"boundaries": found, "symmetries": [], "vectors": []}
        if boundaries := {label: tuple(pair) for label, pair in plan["boundaries"].items()}:
            note = f"Found in the data: {as_flags(boundaries, self.run.splits.training)}."
            self._describe(lambda data: with_boundaries(data, boundaries), note)
        if self.choosing:
            self._race()
        if not (resumed or self._settled()):
            probe, log = self._probe()
            if log.ending == "interrupted":
                if resumable:
                    raise KeyboardInterrupt
                finish = Finish(self.run, self.run.splits, self._folds, self._trials, 1, False)
                return replace(finish.first_run(), first=probe, stopped=log, recipe=self._probed)
            plan["symmetries"], plan["vectors"] = self._symmetries(probe)
        if symmetries := plan["symmetries"]:
            flags = [f"--symmetries {shlex.quote(text)}" for text in symmetries]
            flags += [f"--vectors {','.join(plan['vectors'])}"] if plan["vectors"] else []
            note = f"Found on held-out samples: {' '.join(flags)}."
            self._describe(lambda data: with_symmetries(data, symmetries, plan["vectors"]), note)
            self._race_symmetric(probe, resumed)
        if not resumed:
            plan["members"], plan["minutes"] = self._members(probe), self._minutes_left()
            plan["seconds"] = time.monotonic() - self._started
        return self._planned()

    def _planned(self) -> Run:
        plan, members = self.plan, self.plan["members"]
        minutes = plan["minutes"] and plan["minutes"] / max(1, members)
        recipe = self._recipe(minutes) if members else self._shell()
        budget = self.run.budget | {"minutes": plan["minutes"]}
        run = replace(self.run, recipe=recipe, budget=budget, plan=plan)
        retest = bool(plan["symmetries"]) and recipe.kind.iterative
        if not (self.choosing or retest or self.start):
            return run
        found = self._folds, self._trials, members, retest
        return Finish(run, run.splits, *found, self.start, self.firsts).first_run()

    def _describe(self, change: Callable[[Dataset], Dataset], note: str) -> None:
        self.run = replace(self.run, splits=self.run.splits.changed(change, [note]))
        self._folds = [
            replace(fold, training=change(fold.training), held_out=change(fold.held_out))
            for fold in self._folds
        ]

    def _recipe(self, minutes: float | None) -> Recipe:
        run, training = self.run, self.run.splits.training
        network, asked = run.recipe.module or run.recipe.kind.name, self.asked
        if self.firsts:
            asked = ALWAYS | asked if self.choosing else asked
            return continuing(self.firsts[0], asked, training, minutes, run.ranks.count)
        recipe = resolve(network, asked, None, training, minutes, run.ranks.count)
        if not self.choosing:
            return recipe
        return resolve(
            network, suiting_settings(recipe, training, asked), None, training, minutes, 1
        )

    def _shell(self) -> Recipe:
        """A recipe that needs no training, for a run whose winners are known."""
        stepping = self.run.recipe.stepping
        settings = {"rank": 0} | (asdict(stepping) if stepping else {})
        return resolve("linear", settings, None, self.run.splits.training, None, 1)

    def _members(self, probe: Engine | None) -> int:
        """How many networks are trained: none, one, or one for each fifth of the runs."""
        if not self.choosing:
            return 1
        if self._settled() or self._hopeless(probe):
            return 0
        if self.start and not self._folds:
            return len(self.firsts) or int(not self._guesses())
        scarce = len(self.firsts) > 1 or bool(probe and self._overfits(probe))
        several = len(self._folds) > 1 and (scarce or self.run.coverage)
        return min(MEMBERS, len(self._folds)) if several else 1

    def _minutes_left(self) -> float | None:
        minutes = self.run.budget["minutes"]
        if not (minutes and (self.choosing or self._probe_share())):
            return minutes
        return max(minutes - (time.monotonic() - self._started) / 60, minutes / 2)

    def _in_time(self) -> bool:
        minutes = self.run.budget["minutes"]
        return not minutes or time.monotonic() - self._started < 60 * minutes * CLOSED_SHARE

    def _guesses(self) -> bool:
        return self.start is not None and can_guess(self.start, self.run.splits.training)

    def _race(self) -> None:
        run, splits = self.run, self.run.splits
        self._folds = make_folds(splits, FOLDS if run.effort > 0.3 or run.coverage else FOLDS // 2)
        if not self._folds:
            return
        given = [splits.parts["validation"]] if "validation" in splits.given else []
        parts = [splits.whole.retimed, *given]
        usual = scalings_for(run.recipe, parts[0], splits.parts.get("validation"))
        asked = {key: self.asked[key] for key in self.asked.keys() & {"scaling"}}
        asked |= asdict(run.recipe.stepping) if run.recipe.stepping else {}
        kinds = {name: scaling.kind for name, scaling in usual.items()}
        found = list(candidates(parts, kinds, asked, run.gp_steps))
        if self.start and self._guesses():
            found[1:1] = corrections(self.start, splits.training, run.gp_steps)
        trials = [Trial(candidate.label, candidate) for candidate in found]
        self._say(f"Trying {len(trials)} closed-form models." if trials else "")
        self._trials = race(trials[:1], self._folds[:1], self._in_time)
        if self._settled(SETTLED / 30):  # a linear map needs no Gaussian process
            trials = trials[:1]
        self._trials = race(trials, self._folds, self._in_time)

    def _race_symmetric(self, probe: Engine | None, resumed: bool) -> None:
        """Linear regression gains from symmetries where there are fewer samples than modes."""
        if not self._trials or Schema.of(self.run.splits.training).history:
            return
        if not resumed:
            linear = Candidate("linear", {"network": "linear"}).fit(self._folds[0].training)
            rivals = [self._error(engine) for engine in (probe, self._winners()) if engine]
            self.plan["images"] = bool(self._error(linear) < 2 * min(rivals, default=np.inf))
        if self.plan["images"]:
            label = "linear with symmetries"
            trial = Trial(label, Candidate(label, {"network": "linear"}, symmetric=True))
            for fold in self._folds[: len(self._trials[0].errors)]:
                trial.add(fold)
            self._trials.append(trial)

    def _held_out(self) -> Dataset | None:
        """The samples on which a first model is judged: of trajectories, short stretches."""
        data = self.run.splits.parts.get("validation")
        history = self.run.recipe.stepping.history if self.run.recipe.stepping else 0
        if data is None:
            return None
        return windows(data, history + 4, 48) if history else spread(data, 48, 2**20)

    def _trivial(self, data: Dataset, schema: Schema) -> Mapping[str, float]:
        mean = mean_field(spread(self.run.splits.training, 256, 2**22), [data], schema)
        return score(mean, data, schema).rmse

    def _error(self, engine: Engine) -> float:
        """Its error over that of the mean field, as one figure for all outputs."""
        if (data := self._held_out()) is None:
            return np.inf
        trivial, found = self._trivial(data, engine.schema), engine.score(data, quick=True).rmse
        return overall(found[name] / error for name, error in trivial.items() if error)

    def _winners(self) -> Engine | None:
        """The best closed forms of the first fold, if there is one for each output."""
        if not self._trials:
            return None
        contest = Contest(self._folds, self._trials)
        shares = contest.shares()
        whole = shares.keys() == self.run.splits.training.outputs.keys()
        return contest.of_fold(0, shares) if whole else None

    def _settled(self, limit: float = SETTLED) -> bool:
        """Whether closed forms leave a network nothing to gain, in any output."""
        data, engine = self._held_out(), self._winners()
        if data is None or engine is None:
            return False
        trivial, found = self._trivial(data, engine.schema), engine.score(data)
        return all(
            found.rmse[k] <= limit * trivial[k] or found.relative_l2[k] < 1e-7 for k in trivial
        )

    def _hopeless(self, probe: Engine | None) -> bool:
        data, engine = self._held_out(), self._winners()
        if not (probe and data and engine):
            return False
        ours, theirs = probe.score(data, quick=True).rmse, engine.score(data).rmse
        return all(ours[name] > HOPELESS * theirs[name] for name in ours)

    def _overfits(self, probe: Engine) -> bool:
        watched = self.run.watched(probe).values()
        seen, unseen = (
            overall(probe.score(one, quick=True).relative_l2.values()) for one in watched
        )
        return unseen > OVERFITTING * seen

    def _probe_share(self) -> float:
        """The short fit's share of the budget. It is zero if that fit could show nothing."""
        run, minutes, epochs = self.run, self.run.budget["minutes"], self.run.budget["epochs"]
        wanted = self._may_find_symmetries() or len(self._folds) > 1 or self._winners() is not None
        able = run.recipe.kind.iterative and "validation" in run.splits.parts and not self.firsts
        long = 60 * minutes / LEAST_PROBE[0] if minutes else epochs / LEAST_PROBE[1]
        return PROBE_SHARE if wanted and able and long * PROBE_SHARE >= 1 else 0.0

    def _may_find_symmetries(self) -> bool:
        run, found = self.run, self.plan.get("symmetries")
        on_grid = issubclass(run.recipe.kind, GridOperator) and run.ranks.count == 1
        return (
            self.searching and on_grid and bool(found or can_have_symmetries(run.splits.training))
        )

    @property
    def _probed(self) -> Recipe:
        minutes = self.run.budget["minutes"]
        return self._recipe(minutes and minutes * PROBE_SHARE)

    def _probe(self) -> tuple[Engine | None, Log]:
        if not (share := self._probe_share()):
            return None, Log()
        self._say("Fitting a first network, briefly.")
        return replace(self.run, recipe=self._probed, share=share, quiet=True).stage(None)

    def _symmetries(self, probe: Engine | None) -> tuple[list[str], list[str]]:
        data = self._held_out()
        if not (data and self._may_find_symmetries()):
            return [], []
        errors = {engine: self._error(engine) for engine in (probe, self._winners()) if engine}
        informed = min(errors.values(), default=1) < INFORMED
        return find_symmetries(min(errors, key=errors.__getitem__), data) if informed else ([], [])

    def _say(self, text: str) -> None:
        if text and not self.run.quiet:
            notify(text)
