"""The network of a fit: its candidate recipes, and the stages in which it is trained."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from oplearn.data.dataset import Dataset, packed, spread
from oplearn.data.schema import Schema
from oplearn.data.symmetry import symmetry_group
from oplearn.fitting.boundaries import loose_inputs
from oplearn.fitting.building import scalings_for
from oplearn.fitting.choice import Choice
from oplearn.fitting.closed_forms import BRIEF
from oplearn.fitting.folds import MANY, Fold
from oplearn.fitting.race import Race
from oplearn.fitting.recipe import Recipe, resolve
from oplearn.fitting.split import Split
from oplearn.fitting.stacking import Rule, is_better, is_one_pass_enough
from oplearn.fitting.start import continuing, networks_to_continue
from oplearn.fitting.symmetry_search import with_symmetries
from oplearn.fitting.table import Model
from oplearn.fitting.trainer import LEAST_SHARE, Stage, Trainer
from oplearn.operators.grid import common_grid
from oplearn.operators.scaling import DECADES
from oplearn.report.verdict import CLEARLY
from oplearn.surrogate.engine import Engine

# A mesh is fine where the answer matters, so its small cells count for more than their size.
ALWAYS = {"amplitudes": True, "cell_power": 0.5}

# The stages beside the main one, as shares of that.
TRIAL_SHARE = 0.06  # for the short trial of a candidate, or of doing without the symmetries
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


class Networks:
    """Trains one network, or an ensemble, on the folds of a fit.

    Attributes:
        firsts: The networks of a start, which train further.
        usual: The recipe as it was asked for, before `auto` has changed anything.
        notes: What the user is told of the networks, if they are delivered.
    """

    def __init__(self, split: Split, choice: Choice, trainer: Trainer) -> None:
        self.split, self.choice, self.trainer = split, choice, trainer
        training, minutes = split.parts(None)[0], trainer.clock.minutes
        self.firsts = networks_to_continue(choice, training)
        self.usual = self._resolved(choice.network, choice.settings, training, minutes)
        self.notes: list[str] = []

    @property
    def name(self) -> str:
        return self.usual.kind.name

    def fixed_settings(self) -> dict[str, Any]:
        """Return the settings that make a named closed form the same model on every fold."""
        scalings = scalings_for(self.usual, self.split.final, self.split.validation)
        stepping = asdict(self.usual.stepping) if self.usual.stepping else {}
        kinds = {name: scaling.kind for name, scaling in scalings.items()}
        return self.choice.settings | stepping | {"network": self.name, "scaling": kinds}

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
        recipe, stages = self.recipe(plan), []
        whole = self.split.whole and self.described(plan, self.split.whole)
        turns, firsts = cycle(self._turns(plan) or [None]), cycle(self.firsts or [None])
        for member in range(plan.members):
            training, held_out = self.split.parts(next(turns))
            training, name = self.described(plan, training), f"network {member + 1}"
            share, first = 1 / plan.members, next(firsts)
            stages.append(Stage(name, recipe, training, held_out, share, member, first, whole))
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
        stages, trainer, note = self.stages(plan), self.trainer, self.notes.append
        trainer.planned = 1 + TRIAL_SHARE * bool(plan.symmetries)
        trainer.planned += ALL_RUNS_SHARE * bool(self.split.whole)
        members = self._run(stages)
        self._enter(self.name, members, plan, race)

        if plan.symmetries:  # One that is broken by less than the first test saw limits the error.
            free = [replace(one, training=with_symmetries(one.training, [], [])) for one in stages]
            freed = self._run(_continued(free, members, "without symmetries", TRIAL_SHARE))
            is_clearly_better = partial(is_better, by=CLEARLY)
            if not trainer.stop and self._replaces(freed, is_clearly_better, plan, race):
                note("The symmetries are only nearly true, so the training ended without them.")
                plan.symmetries, members = [], freed

        is_undecided = (
            plan.symmetries and "average" not in self.choice.settings and not trainer.stop
        )
        if is_undecided and members[0].operator.arguments.get("average"):
            passes = len(symmetry_group(plan.symmetries, members[0].schema.fields))
            single = [partial(engine.run, quick=True) for engine in members]
            if self._replaces(single, partial(is_one_pass_enough, passes=passes), plan, race):
                for engine in members:
                    engine.operator.arguments["average"] = False
        return members

    def _enter(self, name: str, models: Sequence[Model], plan: Plan, race: Race) -> None:
        for fold, model in zip(self._turns(plan), models, strict=False):
            race.enter_mean(fold)
            race.table.add(name, model, fold.held_out)

    def _replaces(self, rivals: Sequence[Model], rule: Rule, plan: Plan, race: Race) -> bool:
        """Let the rivals take the networks' place in the table, if their errors meet the rule."""
        self._enter("rival", rivals, plan, race)
        outputs = list(race.table.schema.outputs)
        wins = rule(*(race.table.errors({name: 1.0}, outputs) for name in ("rival", self.name)))
        race.table.rename("rival", self.name if wins else None)
        return wins

    def finish(self, plan: Plan, members: list[Engine], *, several: bool) -> list[Engine]:
        """Return the networks to deliver, after they have learned from the held-out runs too."""
        members = members if several else members[:1]
        if len(members) > 1:
            self.notes.append(
                f"The network is the mean of {len(members)}, each validated on its own fold."
            )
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
        """Return the recipes that compete in short trials. Usually there is only one."""
        data = self.described(plan, self.split.parts(None)[0])
        network, asked = self.usual.module or self.name, self.choice.settings
        candidates = [ALWAYS | asked if self.choice.choosing else asked]
        if self.choice.choosing and not self.firsts:
            usual = self._resolved(network, asked, data, minutes)
            candidates = network_candidates(usual, data, asked)
        return [self._resolved(network, settings, data, minutes) for settings in candidates]

    def _resolved(
        self, network: Any, settings: dict[str, Any], data: Dataset, minutes: float | None
    ) -> Recipe:
        if self.firsts:
            return continuing(self.firsts[0], settings, data, minutes, self.trainer.ranks.count)
        return resolve(network, settings, data, minutes, self.trainer.ranks.count)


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
