"""The network of a fit: its candidate recipes, and the stages in which it is trained."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from oplearn.data.dataset import Dataset, packed, spread
from oplearn.data.schema import Schema
from oplearn.data.symmetry import symmetry_group
from oplearn.fitting.boundaries import loose_inputs
from oplearn.fitting.building import scalings_for
from oplearn.fitting.closed_forms import BRIEF
from oplearn.fitting.folds import MANY, Fold
from oplearn.fitting.race import Race
from oplearn.fitting.recipe import Recipe, resolve
from oplearn.fitting.split import Split
from oplearn.fitting.stacking import is_better, is_worth_passes
from oplearn.fitting.start import continuing
from oplearn.fitting.symmetry_search import with_symmetries
from oplearn.fitting.trainer import LEAST_SHARE, Stage, Trainer
from oplearn.operators.grid import common_grid
from oplearn.operators.scaling import DECADES
from oplearn.report.verdict import CLEARLY
from oplearn.surrogate.engine import Engine

# A mesh is fine where the answer matters, so its small cells count for more than their size.
ALWAYS = {"amplitudes": True, "cell_power": 0.5}

# The stages beside the main one, as shares of that.
TRIAL_SHARE = 0.06  # for the short trial of a candidate, which shows the symmetries too
RETEST_SHARE = 0.05  # for training on without the symmetries
ALL_RUNS_SHARE = 0.2  # for training on with the held-out runs too
SHORTEST_TRIAL = 2  # seconds or epochs. A shorter one shows nothing.


@dataclass
class Plan:
    """What a fit has found and decided before its network trains. A checkpoint keeps it.

    Attributes:
        variant: The number of the network's recipe among its candidates.
        members: How many networks are trained, each on its own fold.
        learners: The names of the closed forms that still compete.
        short_of_time: The outputs for which the time did not allow a Gaussian process.
        seconds, minutes: The time that was spent, and the time that the network's size is for.
        revision: The network's revision, if it is not the newest.
    """

    boundaries: dict[str, Any] = field(default_factory=dict)
    symmetries: list[str] = field(default_factory=list)
    vectors: list[str] = field(default_factory=list)
    variant: int = 0
    members: int = 1
    learners: list[str] | None = None
    short_of_time: list[str] = field(default_factory=list)
    seconds: float = 0.0
    minutes: float | None = None
    revision: int | None = None


@dataclass
class Networks:
    """Trains one network, or an ensemble, on the folds of a fit.

    Attributes:
        usual: The recipe as it was asked for, and `asked` the user's own settings in it.
        choosing: Whether the recipe may be changed, as `auto` does.
        firsts: The networks of a start, which train further.
        note: Tells the user of a finding.
    """

    split: Split
    trainer: Trainer
    usual: Recipe
    asked: dict[str, Any]
    choosing: bool
    firsts: list[Engine]
    note: Callable[[str], None]

    @property
    def name(self) -> str:
        return self.usual.kind.name

    def fixed_settings(self) -> dict[str, Any]:
        """Return the settings that make a named closed form the same model on every fold."""
        scalings = scalings_for(self.usual, self.split.final, self.split.validation)
        stepping = asdict(self.usual.stepping) if self.usual.stepping else {}
        kinds = {name: scaling.kind for name, scaling in scalings.items()}
        return self.asked | stepping | {"network": self.name, "scaling": kinds}

    def minutes_left(self) -> float | None:
        """Return the minutes that the network's size should suit."""
        clock = self.trainer.clock
        left = self.trainer.ranks.from_leader(clock.seconds_left) / 60
        return clock.minutes and max(left, LEAST_SHARE * clock.minutes)

    def can_try(self) -> bool:
        """Tell whether a short trial would be long enough to show anything."""
        clock = self.trainer.clock
        length = TRIAL_SHARE * (clock.epochs or 60 * (clock.minutes or 0))
        return self.usual.kind.iterative and not self.firsts and length >= SHORTEST_TRIAL

    def trials(self, plan: Plan, fold: Fold) -> Iterator[tuple[Engine, float]]:
        """Train each candidate briefly, and yield it with its number of passes over the runs.

        After Ctrl-C, the fit ends with what it has.
        """
        minutes = self.trainer.clock.minutes
        for recipe in self._recipes(plan, minutes and minutes * TRIAL_SHARE):
            stage = Stage("a short trial", recipe, *self.split.parts(fold), TRIAL_SHARE)
            engine, log = self.trainer.trial(stage)
            if log.ending == "interrupted" and self.trainer.checkpoints:
                raise KeyboardInterrupt
            yield engine, log.steps * recipe.training.batch_size / len(stage.training)
            if log.ending == "interrupted":
                self.trainer.logs[stage.name] = log
                return

    def recipe(self, plan: Plan) -> Recipe:
        """Return the recipe that the plan has chosen."""
        minutes = plan.minutes and plan.minutes / max(1, plan.members)
        return self._recipes(plan, minutes)[plan.variant].at_revision(plan.revision)

    def stages(self, plan: Plan) -> list[Stage]:
        """Return the main stage of each network."""
        turns, recipe, stages = self._turns(plan), self.recipe(plan), []
        whole = self.split.whole and self.described(plan, self.split.whole)
        for member in range(plan.members):
            training, held_out = self.split.parts(turns[member] if turns else None)
            first = self.firsts[member % len(self.firsts)] if self.firsts else None
            stage = Stage(f"network {member + 1}", recipe, self.described(plan, training), held_out)
            changes = {"member": member, "first": first, "whole": whole}
            stages.append(replace(stage, share=1 / plan.members, **changes))  # type: ignore[arg-type]
        return stages

    def stand_in(self) -> Stage:
        """Return a stage that needs no training, and scales the data as the network would."""
        settings = asdict(self.usual.stepping) if self.usual.stepping else {}
        settings["scaling"] = self.usual.training.scaling
        if Schema.of(self.split.final).common_nodes:
            settings |= {"network": "linear", "rank": 0}
        recipe = resolve(None, settings, self.split.final)
        return Stage("", recipe, self.split.final, self.split.validation)

    def cross_validate(self, plan: Plan, race: Race) -> list[Engine]:
        """Train a network on each of its folds, and enter its predictions in the table."""
        turns, stages = self._turns(plan), self.stages(plan)
        self.trainer.planned = 1 + RETEST_SHARE * bool(plan.symmetries)
        self.trainer.planned += ALL_RUNS_SHARE * bool(self.split.whole)
        members = self._run(stages)
        for fold, engine in zip(turns, members, strict=False):
            race.enter_mean(fold)
            race.table.add(self.name, engine, fold.held_out)
        if plan.symmetries:
            members = self._retest_symmetries(plan, race, stages, members)
        if plan.symmetries and "average" not in self.asked and not self.trainer.stop:
            self._choose_passes(plan, race, members)
        return members

    def _choose_passes(self, plan: Plan, race: Race, members: list[Engine]) -> None:
        """Keep the mean over the symmetries that were found only if it is worth its passes."""
        if not members[0].operator.arguments.get("average"):
            return
        for fold, engine in zip(self._turns(plan), members, strict=True):
            race.table.add("one pass", partial(engine.run, quick=True), fold.held_out)
        schema = members[0].schema
        averaged, single = (
            race.table.errors({name: 1.0}, list(schema.outputs)) for name in (self.name, "one pass")
        )
        passes = len(symmetry_group(schema.symmetries, schema.fields))
        average = is_worth_passes(averaged, single, passes)
        race.table.rename("one pass", None if average else self.name)
        for engine in members:
            engine.operator.arguments["average"] = average

    def _retest_symmetries(
        self, plan: Plan, race: Race, stages: list[Stage], members: list[Engine]
    ) -> list[Engine]:
        """Train on without the symmetries, and return those networks if they are clearly better.

        A symmetry that is broken by less than the first test could see sets a floor to the error.
        """
        turns = self._turns(plan)
        free = [replace(one, training=with_symmetries(one.training, [], [])) for one in stages]
        freed = self._run(_continued(free, members, "without symmetries", RETEST_SHARE))
        if len(freed) < len(stages) or self.trainer.stop:
            return members
        for fold, engine in zip(turns, freed, strict=True):
            race.table.add("freed", engine, fold.held_out)
        outputs = list(race.table.schema.outputs)
        before, after = (race.table.errors({name: 1.0}, outputs) for name in (self.name, "freed"))
        broken = is_better(after, before, by=CLEARLY)
        race.table.rename("freed", self.name if broken else None)
        if broken:
            self.note("The symmetries are only nearly true, so the training ended without them.")
            plan.symmetries = []
        return freed if broken else members

    def finish(self, plan: Plan, members: list[Engine], *, several: bool) -> list[Engine]:
        """Return the networks to deliver, after they have learned from the held-out runs too."""
        members = members if several else members[:1]
        if len(members) > 1:
            self.note(f"The network is the mean of {len(members)}, each validated on its own fold.")
        if not self.split.whole or self.trainer.stop:
            return members
        whole = self.described(plan, self.split.whole)
        stage = Stage("network", self.recipe(plan), whole, None)
        stages = [replace(stage, name=f"network {k + 1}", member=k) for k in range(len(members))]
        finished = self._run(_continued(stages, members, "on all runs", ALL_RUNS_SHARE))
        return members if self.trainer.stop else finished

    def described(self, plan: Plan, data: Dataset) -> Dataset:
        """Return the data with the symmetries that were found."""
        if not (plan.symmetries or plan.vectors):
            return data
        return with_symmetries(data, plan.symmetries, plan.vectors)

    def _turns(self, plan: Plan) -> Sequence[Fold]:
        folds = self.split.folds
        return folds.fewest if plan.members == len(folds.fewest) else folds.ensemble

    def _run(self, stages: Sequence[Stage]) -> list[Engine]:
        return [self.trainer.run(stage) for stage in stages if not self.trainer.stop]

    def _recipes(self, plan: Plan, minutes: float | None) -> list[Recipe]:
        data, ranks = self.described(plan, self.split.parts(None)[0]), self.trainer.ranks.count
        network, asked = self.usual.module or self.name, self.asked
        if self.firsts:
            asked = ALWAYS | asked if self.choosing else asked
            return [continuing(self.firsts[0], asked, data, minutes, ranks)]
        recipe = resolve(network, asked, data, minutes, ranks)
        if not self.choosing:
            return [recipe]
        candidates = network_candidates(recipe, data, asked)
        return [resolve(network, one, data, minutes, ranks) for one in candidates]


def _continued(stages: list[Stage], members: list[Engine], how: str, share: float) -> list[Stage]:
    """Return short stages, each from the learning rate that its network had with so much to go."""
    continued = []
    for stage, engine in zip(stages, members, strict=False):
        rate = share * stage.recipe.training.learning_rate
        recipe = replace(stage.recipe, training=replace(stage.recipe.training, learning_rate=rate))
        stage = replace(stage, name=f"{stage.name} {how}", share=share / len(stages), first=engine)
        continued.append(replace(stage, recipe=recipe.taking_over(engine.operator)))
    return continued


def network_candidates(usual: Recipe, data: Dataset, asked: dict[str, Any]) -> list[dict[str, Any]]:
    """List the settings that compete in short trials, which differ in their waves.

    They are changes to the `usual` recipe. What the user `asked` for stays in each.
    """
    schema, common = Schema.of(data), dict[str, Any](ALWAYS)
    if usual.kind.name == "fno" and not schema.frames and (loose := loose_inputs(data)):
        # Sines cannot carry such inputs to the boundary, where the outputs' slopes depend on them.
        # That sets a floor to the error which a short trial does not reach, so it is no candidate.
        bases, modes = list(usual.arguments["basis"]), list(usual.arguments["modes"])
        for index, axis in enumerate(common_grid(schema)[0]):
            if axis.name in loose:
                bases[index], modes[index] = "fourier", -(-modes[index] // 2)
        common |= {"basis": bases, "modes": modes, "derivative_weight": 0.6}
    candidates = [common]
    if usual.kind.name == "transformer" and len(data) <= MANY:
        candidates.append(common | {"frequencies": 0})
    scaling = dict.fromkeys(_narrow_outputs(data), "affine") | asked.get("scaling", {})
    return [candidate | asked | {"scaling": scaling} for candidate in candidates]


def _narrow_outputs(data: Dataset) -> list[str]:
    """Name the outputs that span decades at a few nodes at most, as a stress that touches zero."""
    batch = packed(spread(data, *BRIEF))
    ends = {name: np.nanquantile(batch[name], [0.01, 0.99]) for name in data.outputs}
    return [name for name, (low, high) in ends.items() if high < 10 ** DECADES[0] * low]
