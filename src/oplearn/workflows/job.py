"""What a user asked `fit` for, and the way from that to a run."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import partial
from typing import Any

from torch import nn

from oplearn.analysis.calibration import samples_needed
from oplearn.base.checks import check_amounts, check_counts
from oplearn.base.errors import OplearnError, listing, lookup
from oplearn.base.files import PathLike
from oplearn.base.progress import no_progress, notify, progress
from oplearn.data.curvature import can_have_features, features_among, with_features
from oplearn.data.dataset import Dataset
from oplearn.data.schema import Schema
from oplearn.fitting import older_runs
from oplearn.fitting.clock import Clock
from oplearn.fitting.combining import is_network
from oplearn.fitting.folds import FOLDS
from oplearn.fitting.networks import Networks
from oplearn.fitting.recipe import Recipe, Training, resolve, tuned_settings
from oplearn.fitting.runs import has_all_runs, screened_runs
from oplearn.fitting.selection import ModelSelection
from oplearn.fitting.split import Split, make_folds, with_aimed_runs
from oplearn.fitting.start import can_guess, continuing, like_start, networks_of
from oplearn.fitting.stepping import OF_TIME
from oplearn.fitting.trainer import Trainer
from oplearn.io.runs.sources import Source
from oplearn.operators.networks import NETWORKS
from oplearn.operators.own import OwnOperator
from oplearn.operators.quantities import with_quantities
from oplearn.physics.system import Residual
from oplearn.problems import Problem
from oplearn.surrogate.device import choose_device
from oplearn.surrogate.engine import Engine, members_of
from oplearn.surrogate.surrogate import Inputs, Surrogate, engine_of
from oplearn.training.ranks import join
from oplearn.workflows.physics import Physics
from oplearn.workflows.run import Run
from oplearn.workflows.run_folder import RunFolder
from oplearn.workflows.sources import open_for, open_source, problem_named

DEFAULT_MINUTES = 3.0
AUTO = "auto"

_FOR_ALL_PARTS = (
    "stride",
    "resolution",
    "points",
    "missing",
    "constants",
    "time_step",
    "changes",
    "units",
)


@dataclass(frozen=True)
class Choice:
    """What is to be fitted.

    Attributes:
        network: The one that is named, and `settings` the user's other settings.
        choosing: Whether "auto" is to choose the model.
        searching: Whether boundaries and symmetries are looked for.
        earlier: The settings of the run or study that is to go on.
    """

    network: str | nn.Module | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    choosing: bool = False
    searching: bool = False
    start: Engine | None = None
    earlier: dict[str, Any] | None = None

    @property
    def is_one_network(self) -> bool:
        """Tell whether a single network is trained, and no closed form is fitted."""
        name = self.network or self.settings.get("network")
        closed_form = isinstance(name, str) and name in NETWORKS and not NETWORKS[name].iterative
        return not (self.choosing or closed_form)


@dataclass(frozen=True)
class Job:
    """What a user asked `fit` for.

    Attributes:
        reading: Options of `open_source`, for `data` that is not loaded yet.
        command: The command line that asked, for the record.
        aimed: How many runs at the end of the data a search for the best design has chosen.
    """

    data: Dataset | Source | None
    _: KW_ONLY
    validation: Dataset | Source | None = None
    test: Dataset | Source | None = None
    network: str | nn.Module | None = None
    start: Surrogate | PathLike | None = None
    physics: Residual | Problem | str | None = None
    unlabelled: Inputs | Source | None = None
    recipe: dict[str, Any] = field(default_factory=dict)
    minutes: float | None = None
    epochs: int | None = None
    seed: int = 0
    skip_bad: bool = False
    coverage: float | None = None
    quantities: Mapping[str, str] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)
    command: str | None = None
    aimed: int = 0

    def run(
        self,
        out: PathLike | None,
        *,
        resume: bool = False,
        overwrite: bool = False,
        device: str | None = None,
        quiet: bool = False,
    ) -> Surrogate:
        """Open the data, divide them, and fit the model. With `out`, fill that folder."""
        budget, ranks, where = self._budget(), join(device), choose_device(device)
        self._check(ranks.count)
        if resume and out is None:
            raise OplearnError("resume=True needs the folder of the run, as out=.")
        folder, lead = None if out is None else RunFolder(out), ranks.from_leader
        quiet = quiet or not ranks.leads
        with ExitStack() as stack:
            if quiet:
                stack.enter_context(no_progress())
            if folder:
                lead(lambda: stack.enter_context(folder.claim(resume=resume, overwrite=overwrite)))
            choice = self._choice(
                lead(folder.earlier_settings) if folder and resume else None, device
            )
            data = self.opened(choice) if self._has_runs() else None
            choice = _without_useless_start(choice, data)
            record: dict[str, Any] = {"command": self.command}
            split = None if self.physics else self.split(data, choice)
            clock = Clock(**budget, update=stack.enter_context(progress("Fitting")))
            if split is None:
                equation = Physics(self, data or None, choice, clock, device, quiet)
                split, record["physics"] = equation.split(folder, resume=resume)

            trainer = Trainer(clock, int(self.seed), where, ranks, folder.stage if folder else None)
            selection = self._selection(choice, split, trainer, folder, quiet)
            settings = self._settings(choice, split, selection.networks.usual)
            if ranks.largest(lead(lambda: settings) != settings)[0]:
                raise OplearnError("The ranks were not all given the same data and settings.")
            plan = None
            if folder and choice.earlier:
                lead(lambda: folder.check_resumable(settings))
                if lead(lambda: folder.finished):
                    module = selection.networks.usual.module
                    return Surrogate.load(folder.model, network=module, device=device)
                if lead(folder.checkpoint.exists):
                    plan = older_runs.stored_plan(choice.earlier, split)
            record |= {"settings": settings, "notes": split.runs.notes}
            return Surrogate(Run(selection, record, folder, not resume, quiet).fit(plan))

    def split(
        self, data: Dataset | None, choice: Choice, *, tested: bool = True, share: float = 1 / FOLDS
    ) -> Split:
        """Open the validation and test samples, and divide the runs.

        A network is validated on at least that `share` of them.
        """
        assert data is not None
        given = {}
        for part, source in {"validation": self.validation, "test": self.test}.items():
            source = problem_named(self.data) if source is None else source
            if source is not None and (tested or part != "test"):
                of_problem = part if problem_named(source) else None
                given[part] = open_for(source, Schema.of(data), of_problem, **self.shared_reading)
        if choice.earlier and older_runs.is_older(choice.earlier):
            options: dict[str, Any] = {"skip_bad": self.skip_bad, "coverage": self.coverage}
            return older_runs.older_split(
                choice.earlier, data, given, choice.start, share=share, **options
            )
        runs = screened_runs(data, given, choice.start, skip_bad=self.skip_bad)
        divide = partial(
            make_folds,
            seed=self.seed,
            coverage=self.coverage,
            choosing=choice.choosing,
            one_fold=choice.is_one_network,
            share=share,
        )
        return with_aimed_runs(runs, self.aimed, divide) if self.aimed else divide(runs)

    def _check(self, ranks: int) -> None:
        if self.coverage is not None:
            samples_needed(self.coverage)
        if isinstance(self.network, str):
            lookup("network", self.network, {AUTO: None, **NETWORKS})
        if self.physics is None and (self.data is None or self.unlabelled is not None):
            raise OplearnError(
                "Give solved runs as the data. `unlabelled` inputs need a residual too, as "
                "`physics` (--physics)."
            )
        if self.physics is not None and self.quantities:
            raise OplearnError("A fit with `physics` takes no quantities. Leave those out.")
        if self.physics is not None and ranks > 1:
            raise OplearnError(
                "A fit with `physics` runs in one process, so start it without torchrun."
            )

    def _choice(self, earlier: dict[str, Any] | None, device: str | None) -> Choice:
        settings, start, alone = dict(self.recipe), self._start(device), join().count == 1
        searching = settings.pop("structure", True)
        if not isinstance(searching, bool):
            raise OplearnError(f"The setting structure is true or false, not {searching!r}.")
        asked = AUTO in (self.network, settings.get("network"))
        if settings.get("network") == AUTO:
            del settings["network"]
        network = None if self.network == AUTO else self.network
        sizes = settings.keys() - {one.name for one in fields(Training)} - OF_TIME
        if start and sizes:
            raise OplearnError(f"The start keeps its own sizes, so leave out {listing(sizes)}.")
        if asked and (network or sizes):
            raise OplearnError(
                "'auto' chooses the network and its sizes, so leave out "
                f"{listing(sizes or ['network'])}."
            )
        # A problem declares its own structure and recipe.
        declared = bool(problem_named(self.data)) or older_runs.is_first_format(earlier)
        choosing = alone and (asked or not (network or sizes or (declared and not start)))
        return Choice(network, settings, bool(choosing), searching and not declared, start, earlier)

    def _selection(
        self, choice: Choice, split: Split, trainer: Trainer, folder: RunFolder | None, quiet: bool
    ) -> ModelSelection:
        start, settings, training = choice.start, choice.settings, split.parts(None)[0]
        firsts = _to_continue(start, choice.network, training)
        if start and not (firsts or (choice.choosing and can_guess(start, training))):
            raise OplearnError(
                "The start has no network to train further, and cannot serve as a first guess "
                "on these nodes or frames. Fit all the runs without a start."
            )
        resources = training, trainer.clock.minutes, trainer.ranks.count
        if firsts:
            recipe = continuing(firsts[0], settings, *resources)
        else:
            if (problem := problem_named(self.data)) and not choice.choosing:
                tuned = tuned_settings(problem, choice.network, settings, training)
                began = older_runs.as_it_began(choice.earlier, choice.network)
                settings = (began or tuned) | settings
            recipe = resolve(choice.network, settings, *resources)

        def note(text: str) -> None:
            split.runs.notes.append(text)
            if not quiet:
                notify(text)

        networks = Networks(split, trainer, recipe, settings, choice.choosing, firsts, note)
        searching, table = choice.searching and not firsts, folder.table if folder else None
        return ModelSelection(
            split, networks, choice.choosing, searching, self.coverage, start, table, note
        )

    def _settings(self, choice: Choice, split: Split, resolved: Recipe) -> dict[str, Any]:
        """Return all that decides the weights and the scores."""
        recipe = (self.recipe | {"network": AUTO}) if choice.choosing else resolved.to_json()
        if self.recipe.get("structure") is False:
            recipe["structure"] = False
        asked = {"seed": int(self.seed), **self._budget(), "coverage": self.coverage}
        return split.runs.fingerprints | asked | {"recipe": recipe}

    def _start(self, device: str | None) -> Engine | None:
        start = self.start
        if isinstance(start, str | os.PathLike):
            module = self.network if isinstance(self.network, nn.Module) else None
            start = Surrogate.load(start, network=module, device=device)
        return None if start is None else engine_of(start)

    def _budget(self) -> dict[str, Any]:
        check_counts(0, seed=self.seed)
        if self.epochs is None:
            minutes = DEFAULT_MINUTES if self.minutes is None else self.minutes
            check_amounts(minutes=minutes)
            return {"minutes": float(minutes), "epochs": None}
        if self.minutes is not None:
            raise OplearnError("Give the budget in minutes or in epochs, not both.")
        check_counts(epochs=self.epochs)
        return {"minutes": None, "epochs": int(self.epochs)}

    @property
    def shared_reading(self) -> dict[str, Any]:
        """Return the data's options that also apply to validation, test and unlabelled files."""
        return {key: value for key, value in self.reading.items() if key in _FOR_ALL_PARTS}

    def _has_runs(self) -> bool:
        if self.physics is not None and isinstance(self.data, Dataset):
            return bool(len(self.data) and self.data.outputs)
        return self.data is not None

    def opened(self, choice: Choice) -> Dataset:
        """Return the data, with the fields of the start if there is one."""
        assert self.data is not None
        start = choice.start
        if start and not (self.reading.get("inputs") or self.reading.get("outputs")):
            part = "train" if problem_named(self.data) else None
            reading = {k: v for k, v in self.reading.items() if k not in ("inputs", "outputs")}
            data = open_for(self.data, start.schema, part, **reading)
        else:
            data = open_source(self.data, "train", **self.reading)
        if start and self.quantities and self.quantities != start.schema.quantities:
            raise OplearnError("The start keeps its own quantities. Leave those out, or the start.")
        wanted = bool(self.quantities) or choice.choosing
        if start or older_runs.is_older(choice.earlier):
            wanted = bool(start and features_among(start.schema.inputs))
        if wanted and can_have_features(data):
            data = with_features(data)
        data = with_quantities(data, self.quantities or (start.schema.quantities if start else {}))
        return like_start(data, start) if start else data


def _without_useless_start(choice: Choice, data: Dataset | None) -> Choice:
    """Drop a closed form whose runs all come again, since they could not validate beside it."""
    start = choice.start
    closed = start and choice.choosing and not any(map(is_network, members_of(start)))
    return (
        replace(choice, start=None)
        if start and closed and data and has_all_runs(data, start)
        else choice
    )


def _to_continue(
    start: Engine | None, network: str | nn.Module | None, data: Dataset
) -> list[Engine]:
    """Return the start's networks that train further: only `network`, if that is named."""
    firsts = networks_of(start, data) if start else []
    if start is None or network is None:
        return firsts
    name = network if isinstance(network, str) else OwnOperator.name
    if not (named := [first for first in firsts if first.operator.name == name]):
        raise OplearnError(
            f"The start has no network {name!r} that can train further on these data. Leave out "
            "the network, and the start serves as a first guess."
        )
    return named[:1]
