"""Chooses a model by stacking: closed forms and a network compete on the same held-out runs."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from oplearn.analysis.calibration import samples_needed
from oplearn.base.errors import OplearnError
from oplearn.data.dataset import spread
from oplearn.data.metrics import overall
from oplearn.data.schema import Schema
from oplearn.fitting.boundaries import as_flags, find_boundaries, with_boundaries
from oplearn.fitting.building import scalings_for
from oplearn.fitting.closed_forms import (
    Learner,
    closed_forms,
    corrections,
    first_try,
    is_large,
)
from oplearn.fitting.combining import combined
from oplearn.fitting.folds import FEWEST, scored_rows
from oplearn.fitting.morphing import morph_learner, seconds_to_morph, why_no_morph
from oplearn.fitting.networks import Networks, Plan
from oplearn.fitting.peak_floors import with_peak_floors
from oplearn.fitting.quantities import FROM_FIELDS, using_formulas, with_formulas
from oplearn.fitting.race import Race
from oplearn.fitting.stacking import (
    FAR,
    SETTLED,
    Weights,
    are_runs_scarce,
    is_hopeless,
    is_settled,
    needs_waves,
)
from oplearn.fitting.start import can_guess, with_networks
from oplearn.fitting.stepping import windows
from oplearn.fitting.symmetry_search import can_have_symmetries, find_symmetries
from oplearn.fitting.table import MEAN, Table
from oplearn.fitting.trainer import WATCHED
from oplearn.operators.grid import GridOperator
from oplearn.operators.morph import MorphOperator
from oplearn.report.verdict import CLEARLY
from oplearn.surrogate.engine import Engine

CLOSED_SHARE = 0.35  # of the minutes, for the closed forms. Without a network they get twice that.
INFORMED = 0.8  # of the mean field's error. A model above it cannot tell a symmetry.
TRIAL = "the trial"


class ModelSelection:
    """Fits the model that is delivered, and fills the table that says how good it is.

    Args:
        networks: Trains the network. A named closed form takes only its recipe from it.
        stored: Where the closed forms' table is kept for a stopped run, if anywhere.
    """

    def __init__(self, networks: Networks, coverage: float | None, stored: Path | None) -> None:
        self.networks, self.coverage, self._stored = networks, coverage, stored
        self.split, self.choice, self.trainer = networks.split, networks.choice, networks.trainer
        self._searching = self.choice.searching and not networks.firsts
        self._trial: Engine | None = None
        self._no_time_to_morph = False

    def prepare(self, plan: Plan | None) -> Plan:
        """Do all that comes before the network's training, or take it from a stopped run's plan."""
        if plan:
            self._describe(plan.boundaries)
            self._restore_race(plan)
        else:
            plan = self._make_plan()
        if plan.symmetries:
            flags = [f"--symmetries {shlex.quote(text)}" for text in plan.symmetries]
            flags += [f"--vectors {','.join(plan.vectors)}"] if plan.vectors else []
            self.split.runs.note(f"Found on held-out samples: {' '.join(flags)}.")
        return plan

    def fit(self, plan: Plan) -> tuple[Engine, dict[str, Weights]]:
        """Train the network, weigh all models, and return their blend with its weights."""
        networks, race, name = self.networks, self.race, self.networks.name
        if self._trial and self.trainer.stop:  # Ctrl-C has ended the fit in the trial
            race.table.rename(TRIAL, name)
            members = [self._trial]
        else:
            race.reserve_refits({model for blend in race.weights().values() for model in blend})
            members = networks.cross_validate(plan, race) if plan.members else []
        if not self.split.folds.all:
            return self._unjudged(members), {}

        weights = race.weights(name if members else None)
        chosen = {model for blend in weights.values() for model in blend}
        models = {}
        if members and name in chosen:
            race.reserve_refits(chosen)
            models[name] = networks.finish(plan, members, several=self._may_blend)
        models |= {one.name: [race.final_model(one)] for one in race.learners if one.name in chosen}
        described = networks.described(plan, self.split.final) if name in models else None
        model = combined(models, weights, described or self.split.final)
        weights = with_formulas(weights, race)
        model = using_formulas(model, weights, self.split.final)
        if any(name in blend for blend in weights.values()):
            for note in networks.notes:
                self.split.runs.note(note)
        if self.choice.choosing and not self.trainer.stop:
            model = with_peak_floors(model, weights, race, name)
        return model, weights

    def tried(self, weights: dict[str, Weights]) -> dict[str, dict[str, float]]:
        """Return for each output the mean held-out error of each model that was fitted."""
        table = self.race.table
        names = [*(one.name for one in self.race.learners), self.networks.name, FROM_FIELDS]
        return {
            output: {
                name: table.error_beside(name, weights[output], output)
                for name in names
                if output in table.outputs(name)
            }
            for output in table.schema.outputs
        }

    def _make_plan(self) -> Plan:
        """Race the closed forms, try the network briefly, and decide what it is to be."""
        plan = Plan(find_boundaries(self.split.final) if self._searching else {})
        self._describe(plan.boundaries)
        race, folds = self.race, self.split.folds
        if quick := [one for one in race.learners if one.is_quick]:
            race.run(folds.all, CLOSED_SHARE, quick)
        if self._is_settled(SETTLED / 30):  # a regression is exact
            race.learners = [one for one in race.learners if one.is_quick]
        rows = scored_rows(folds.fewest)
        first = [fold for fold in folds.all if np.isin(fold.held_out, rows).any()]
        race.run(first, CLOSED_SHARE)

        if not self._is_settled() and self._needs_trial():
            plan.variant = self._try_networks(plan)
            if self.trainer.stop:
                return plan
            plan.symmetries, plan.vectors = self._find_symmetries()
        self._keep_contenders(plan)
        race.run(first, CLOSED_SHARE)
        # Against one network, further folds are only worth their time for those that may win.
        alone = self._trial and self._count_members() == len(folds.fewest)
        if leaders := race.within(CLEARLY, TRIAL) if alone else race.learners:
            race.run(folds.all, CLOSED_SHARE, leaders)
        plan.members = self._count_members()
        if not plan.members:
            race.run(folds.all, 2 * CLOSED_SHARE)

        plan.learners = [one.name for one in race.learners]
        plan.short_of_time = self._short_of_time()
        plan.seconds = race.clock.elapsed
        plan.minutes = self.networks.minutes_left()
        return plan

    def _short_of_time(self) -> list[str]:
        """Name the outputs that a Gaussian process or a morph suits, though none was tried."""
        race, names = self.race, []
        for name in race.table.schema.outputs if race.clock.minutes else ():
            suited = [one for one in self._candidates if one.gives(name) and not one.is_quick]
            lacks_morph = self._no_time_to_morph and name not in race.table.schema.off_mesh
            if (suited or lacks_morph) and not any(one.name in race.seconds for one in suited):
                names.append(name)
        return names

    def _describe(self, boundaries: dict[str, Any]) -> None:
        """Give all runs these boundaries, and set up the race on them."""
        if boundaries:
            self.split.runs.note(f"Found in the data: {as_flags(boundaries, self.split.final)}.")
            self.split = self.split.changed(lambda data: with_boundaries(data, boundaries))
        split, stepping = self.split, self.networks.usual.stepping
        self.networks.split = split
        schema = Schema.of(split.training, stepping.history if stepping else 1)
        table = Table(split.validation, scored_rows(split.folds.all), schema)
        learners = self._candidates = self._learners(schema)
        if is_large(split.final):
            learners = [first_try(one) for one in learners]
        if self.networks.usual.kind is MorphOperator:
            learners = [morph_learner(split, self.networks.fixed_settings(), alone=True)]
        elif not self.networks.usual.kind.iterative:
            learners = [Learner(self.networks.name, self.networks.fixed_settings())]
        needed = max(FEWEST, samples_needed(self.coverage) if self.coverage else 0)
        self.race = Race(split, table, self.trainer.clock, learners, needed)

    def _learners(self, schema: Schema) -> list[Learner]:
        """List the closed forms that compete, the preferred first."""
        if not self.choice.choosing:
            return []
        split, recipe, asked = self.split, self.networks.usual, self.choice.settings
        steps = self.trainer.clock.kernel_steps
        settings = asdict(recipe.stepping) if recipe.stepping else {}
        if "increments" not in asked:
            settings.pop("increments", None)
        settings |= {"steps": steps, "scaling": asked.get("scaling", {})}
        parts = [split.final, split.validation]
        kinds = {name: one.kind for name, one in scalings_for(recipe, *parts).items()}
        learners = list(closed_forms(parts, schema, kinds, settings))
        learners += self._morphs({"scaling": kinds, "steps": steps})
        if self.choice.start and can_guess(self.choice.start, split.final):
            # A few new runs cannot show that a model which ignores the start is better.
            learners = [] if split.unknown else learners
            return [*corrections(self.choice.start, split.final, steps), *learners]
        return learners

    def _morphs(self, settings: dict[str, Any]) -> list[Learner]:
        """Return the `morph`, if it suits the runs and there is time to morph them."""
        data, clock = self.split.final, self.trainer.clock
        if why_no_morph(data):
            return []
        if not clock.allows(seconds_to_morph(data), CLOSED_SHARE):
            self._no_time_to_morph = True
            return []
        clock.show("morphing the meshes")
        try:
            return [morph_learner(self.split, settings, alone=False)]
        except OplearnError as error:
            self.split.runs.note(f"The model will need the mesh of each design. {error}")
            return []

    def _improved(self, plan: Plan) -> dict[str, Learner]:
        """Return the costlier form of each learner that has one, by that learner's name."""
        improved = {}
        full = {one.name: one for one in self._candidates}
        for name in (one.name for one in self.race.learners if one.most):
            improved[name] = replace(full[name], name=f"{name} of all runs")
        if plan.symmetries and "linear" in full and not self.race.table.schema.history:
            changes: dict[str, Any] = {"symmetries": plan.symmetries, "vectors": plan.vectors}
            improved["linear"] = replace(full["linear"], name="linear with symmetries", **changes)
        return improved

    def _keep_contenders(self, plan: Plan) -> None:
        """Drop the closed forms far behind the trial. Those far ahead get their costlier forms."""
        race = self.race
        if not (self.choice.choosing and self.split.folds.all) or self._is_settled():
            return
        improved, ahead = self._improved(plan), race.within(1 / FAR, TRIAL)
        costlier = [improved[one.name] for one in ahead if one.name in improved]
        race.learners = race.within(FAR, TRIAL) + costlier

    def _restore_race(self, plan: Plan) -> None:
        race = self.race
        if plan.learners and self._stored and self._stored.exists():
            learners = [*race.learners, *self._improved(plan).values()]
            race.learners = [one for one in learners if one.name in plan.learners]
            race.table.load(self._stored)
        elif plan.learners == []:
            race.learners = []
        else:
            race.run(self.split.folds.all, CLOSED_SHARE)
        race.clock.count(plan.seconds - race.clock.elapsed)

    def _is_settled(self, limit: float = SETTLED) -> bool:
        """Tell whether the closed forms leave a network nothing to gain, in any output."""
        race, weights = self.race, self.race.weights()
        errors = (
            np.nanmean(race.table.errors(weights[names[0]], names))
            if names[0] in weights
            else np.inf
            for names in race.groups
        )
        return is_settled(errors, limit)

    def _needs_trial(self) -> bool:
        wanted = self.choice.choosing or self._may_find_symmetries()
        return wanted and bool(self.split.folds.all) and self.networks.can_try()

    def _try_networks(self, plan: Plan) -> int:
        """Train each candidate network briefly, and return the number of the best."""
        table, fold = self.race.table, self.split.folds.fewest[0]
        self.race.enter_mean(fold)
        trials, outputs = list(self.networks.trials(plan, fold)), list(table.schema.outputs)
        (self._trial, passes), *others = trials
        table.add(TRIAL, self._trial, fold.held_out)
        for engine, _ in others:  # This one sees no waves.
            table.add("rival", engine, fold.held_out)
            with_waves, without = (table.errors({k: 1.0}, outputs) for k in (TRIAL, "rival"))
            if not needs_waves(with_waves, without, passes):
                table.rename("rival", TRIAL)
                self._trial = engine
                return 1
            table.rename("rival", None)
        return 0

    def _may_find_symmetries(self) -> bool:
        on_grid = issubclass(self.networks.usual.kind, GridOperator)
        alone = self.trainer.ranks.count == 1
        return self._searching and on_grid and alone and can_have_symmetries(self.split.final)

    def _find_symmetries(self) -> tuple[list[str], list[str]]:
        """Test the symmetries with the best model so far, on runs that it has not seen."""
        race, outputs = self.race, list(self.race.table.schema.outputs)
        if not self._may_find_symmetries() or self.split.unknown:
            return [], []
        learners = {
            one.name: one for one in race.learners if race.table.outputs(one.name) == outputs
        }
        errors = {k: race.ratio({k: 1.0}, {MEAN: 1.0}, outputs) for k in (TRIAL, *learners)}
        best = min(errors, key=errors.__getitem__)
        if not errors[best] < INFORMED:
            return [], []
        judge, fold = self._trial, self.split.folds.fewest[0]
        if best != TRIAL:
            judge, fold = race.first_model(learners[best]), self.split.folds.all[0]
        assert judge is not None
        held_out, history = self.split.validation[fold.held_out], judge.schema.history
        return find_symmetries(judge, windows(held_out, history + 4, 48) if history else held_out)

    @property
    def _may_blend(self) -> bool:
        return self.choice.choosing and not self.race.table.schema.history

    def _count_members(self) -> int:
        """Decide how many networks are trained: none, the fewest, or an ensemble."""
        folds, networks, trial = self.split.folds, self.networks, self._trial
        if not networks.usual.kind.iterative or self._is_settled():
            return 0
        if trial and is_hopeless(self.race.leads(TRIAL)):
            return 0
        if self.choice.start and (not folds.all or (self.split.unknown and not networks.firsts)):
            return len(networks.firsts)
        if not folds.all:
            return 1
        judges = len(scored_rows(folds.fewest)) if self.race.learners else None
        several = self._may_blend and (
            self.coverage
            or len(networks.firsts) > 1
            or are_runs_scarce(*self._trial_errors(), judges)
        )
        return len(folds.ensemble if several else folds.fewest)

    def _trial_errors(self) -> tuple[float, float]:
        """Return the trial's errors on its training runs and on held-out ones, or else zeros."""
        if self._trial is None:
            return 0.0, 0.0
        training, table = spread(self.split.parts(None)[0], *WATCHED["training"]), self.race.table
        seen = self._trial.score(training, quick=True).relative_l2.values()
        return overall(seen), overall(table.mean_error(TRIAL, k) for k in table.schema.outputs)

    def _unjudged(self, members: Sequence[Engine]) -> Engine:
        """Deliver a model that no held-out run has judged. A start keeps its shares."""
        start, data = self.choice.start, self.split.final
        if self.choice.choosing and start and can_guess(start, data):
            learners = [one for one in self.race.learners if one.guess]
            return with_networks(start, members, data) if members else learners[-1].fit(data)
        members = members or [self.race.final_model(self.race.learners[0])]
        return combined({"": members}, {name: {"": 1.0} for name in data.outputs}, data)
