"""`network="auto"`, and the search for boundaries and symmetries that any network gets."""

import shlex
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from oplearn.base.progress import notify
from oplearn.data.dataset import Dataset
from oplearn.data.metrics import overall
from oplearn.fitting.boundaries import as_flags, find_boundaries, with_boundaries
from oplearn.fitting.building import scalings_for
from oplearn.fitting.closed_forms import candidates, corrections
from oplearn.fitting.folds import make_folds
from oplearn.fitting.recipe import Recipe, resolve
from oplearn.fitting.rivals import BEHIND, HOPELESS, Rivals
from oplearn.fitting.settings import ALWAYS, suiting_settings
from oplearn.fitting.start import can_guess, continuing
from oplearn.fitting.symmetry_search import can_have_symmetries, find_symmetries, with_symmetries
from oplearn.operators.grid import GridOperator
from oplearn.surrogate.engine import Engine
from oplearn.training.state import Log
from oplearn.workflows.finishing import Finish
from oplearn.workflows.run import Run

FOLDS = 10
MEMBERS = 5  # networks that share the budget, where runs are scarcer than time
JUDGES = 3  # held-out runs. On fewer, one network wins by luck and states too good an error.
CLOSED_SHARE = 0.35  # of the minutes, after which no further closed form is begun
PROBE_SHARE = 0.06  # of the budget, for the short fit that shows the symmetries
LEAST_PROBE = (2.0, 2)  # seconds and epochs. A shorter fit shows nothing.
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

    def __post_init__(self) -> None:
        self._started, stepping = time.monotonic(), self.run.recipe.stepping
        self._rivals = Rivals(self.run.splits, stepping.history if stepping else 0, self._in_time)

    def prepared(self, *, resumable: bool) -> Run:
        """The run that is left to train, which ends by choosing among all models."""
        resumed, plan, rivals, probe = bool(self.plan), self.plan, self._rivals, None
        if not resumed:
            found = find_boundaries(self.run.splits.training) if self.searching else {}
            plan |= {"boundaries": found, "symmetries": [], "vectors": [], "all samples": True}
        if boundaries := {label: tuple(pair) for label, pair in plan["boundaries"].items()}:
            note = f"Found in the data: {as_flags(boundaries, self.run.splits.training)}."
            self._describe(lambda data: with_boundaries(data, boundaries), note)
        if self.choosing:
            self._race()
        if not (resumed or rivals.settled()):
            probe, log = self._probe()
            if probe and log.ending == "interrupted":
                return self._stopped(probe, log, resumable)
            plan["symmetries"], plan["vectors"] = self._symmetries(probe)
            plan["all samples"] = probe is None or max(rivals.leads(probe)) > BEHIND
        if symmetries := plan["symmetries"]:
            flags = [f"--symmetries {shlex.quote(text)}" for text in symmetries]
            flags += [f"--vectors {','.join(plan['vectors'])}"] if plan["vectors"] else []
            note = f"Found on held-out samples: {' '.join(flags)}."
            self._describe(lambda data: with_symmetries(data, symmetries, plan["vectors"]), note)
            if plan.setdefault("images", not resumed and rivals.images_may_win(probe)):
                rivals.race_with_images()
        if plan["all samples"]:
            rivals.race_on_all_samples()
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
        found = self._rivals.folds, self._rivals.trials, members, retest
        return Finish(run, run.splits, *found, self.start, self.firsts).first_run()

    def _stopped(self, probe: Engine, log: Log, resumable: bool) -> Run:
        """After Ctrl-C in the short fit, a run without a folder ends with that network."""
        if resumable:
            raise KeyboardInterrupt
        found = self._rivals.folds, self._rivals.trials, 1, False
        run = Finish(self.run, self.run.splits, *found).first_run()
        return replace(
            run, first=probe, stopped=log, recipe=self._brief.taking_over(probe.operator)
        )

    def _describe(self, change: Callable[[Dataset], Dataset], note: str) -> None:
        self._rivals.describe(change, note)
        self.run = replace(self.run, splits=self._rivals.splits)

    def _recipe(self, minutes: float | None) -> Recipe:
        run, training = self.run, self.run.splits.training
        network, asked = run.recipe.module or run.recipe.kind.name, self.asked
        if self.firsts:
            asked = ALWAYS | asked if self.choosing else asked
            return continuing(self.firsts[0], asked, training, minutes, run.ranks.count)
        recipe = resolve(network, asked, None, training, minutes, run.ranks.count)
        if not self.choosing:
            return recipe
        asked = suiting_settings(recipe, training, asked)
        return resolve(network, asked, None, training, minutes, run.ranks.count)

    @property
    def _brief(self) -> Recipe:
        """The recipe of the short fit."""
        minutes = self.run.budget["minutes"]
        return self._recipe(minutes and minutes * PROBE_SHARE)

    def _shell(self) -> Recipe:
        """A recipe that needs no training, for a run whose winners are known."""
        stepping = self.run.recipe.stepping
        settings = {"rank": 0} | (asdict(stepping) if stepping else {})
        return resolve("linear", settings, None, self.run.splits.training, None, 1)

    def _members(self, probe: Engine | None) -> int:
        """How many networks are trained: none, one, or one for each fifth of the runs."""
        rivals = self._rivals
        if not self.choosing:
            return 1
        if rivals.settled() or (probe and min(rivals.leads(probe)) > HOPELESS):
            return 0
        if self.start and not rivals.folds:
            return len(self.firsts)
        several = self.run.coverage or len(self.firsts) > 1 or (probe and self._overfits(probe))
        several = several or (rivals.winners and len(rivals.folds[0].held_out) < JUDGES)
        return max(1, min(MEMBERS, len(rivals.folds))) if several else 1

    def _overfits(self, probe: Engine) -> bool:
        parts = self.run.watched(probe).values()
        seen, unseen = (overall(probe.score(one, quick=True).relative_l2.values()) for one in parts)
        return unseen > OVERFITTING * seen

    def _minutes_left(self) -> float | None:
        minutes = self.run.budget["minutes"]
        if not (minutes and (self.choosing or self._probe_share())):
            return minutes
        return max(minutes - (time.monotonic() - self._started) / 60, minutes / 2)

    def _in_time(self) -> bool:
        minutes = self.run.budget["minutes"]
        return not minutes or time.monotonic() - self._started < 60 * minutes * CLOSED_SHARE

    def _race(self) -> None:
        run, splits, rivals = self.run, self.run.splits, self._rivals
        rivals.folds = make_folds(splits, FOLDS if run.effort > 0.3 or run.coverage else FOLDS // 2)
        if not rivals.folds:
            return
        given = [splits.parts["validation"]] if "validation" in splits.given else []
        parts = [splits.whole.retimed, *given]
        usual = scalings_for(run.recipe, parts[0], splits.parts.get("validation"))
        asked = {key: self.asked[key] for key in self.asked.keys() & {"scaling"}}
        asked |= asdict(run.recipe.stepping) if run.recipe.stepping else {}
        asked = {k: v for k, v in asked.items() if k != "increments" or k in self.asked}
        kinds = {name: scaling.kind for name, scaling in usual.items()}
        found = [c.brief(splits.training) for c in candidates(parts, kinds, asked, run.gp_steps)]
        if self.start and can_guess(self.start, splits.training):
            found[1:1] = corrections(self.start, splits.training, run.gp_steps)
        if found:
            self._say(f"Trying {len(found)} closed-form models.")
            rivals.race(found)

    def _probe_share(self) -> float:
        """The short fit's share of the budget. It is zero if that fit could show nothing."""
        run, minutes, epochs = self.run, self.run.budget["minutes"], self.run.budget["epochs"]
        wanted = self._may_find_symmetries() or len(self._rivals.folds) > 1 or self._rivals.winners
        able = run.recipe.kind.iterative and "validation" in run.splits.parts and not self.firsts
        long = 60 * minutes / LEAST_PROBE[0] if minutes else epochs / LEAST_PROBE[1]
        return PROBE_SHARE if wanted and able and long * PROBE_SHARE >= 1 else 0.0

    def _probe(self) -> tuple[Engine | None, Log]:
        if not (share := self._probe_share()):
            return None, Log()
        self._say("Fitting a first network, briefly.")
        return replace(self.run, recipe=self._brief, share=share, quiet=True).stage(None)

    def _may_find_symmetries(self) -> bool:
        run, found = self.run, self.plan.get("symmetries")
        on_grid = issubclass(run.recipe.kind, GridOperator) and run.ranks.count == 1
        return (
            self.searching and on_grid and bool(found or can_have_symmetries(run.splits.training))
        )

    def _symmetries(self, probe: Engine | None) -> tuple[list[str], list[str]]:
        rivals, data = self._rivals, self._rivals.held_out
        judges = [engine for engine in (probe, rivals.winners) if engine]
        if not (data and judges and self._may_find_symmetries()):
            return [], []
        judge = min(judges, key=rivals.error)
        return find_symmetries(judge, data) if rivals.error(judge) < INFORMED else ([], [])

    def _say(self, text: str) -> None:
        if not self.run.quiet:
            notify(text)
