"""What a user asked `fit` for, and the way from that to a run."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

from torch import nn

from oplearn.analysis.calibration import samples_needed
from oplearn.base.checks import check_amounts, check_counts
from oplearn.base.errors import OplearnError, lookup
from oplearn.base.files import PathLike
from oplearn.base.progress import progress, silenced
from oplearn.data.curvature import can_have_features, features_among, with_features
from oplearn.data.dataset import Dataset
from oplearn.data.schema import Schema
from oplearn.fitting import older_runs
from oplearn.fitting.choice import AUTO, Choice
from oplearn.fitting.clock import Clock
from oplearn.fitting.folds import FOLDS
from oplearn.fitting.networks import Networks
from oplearn.fitting.recipe import tuned_settings
from oplearn.fitting.runs import is_superseded, screened_runs
from oplearn.fitting.selection import ModelSelection
from oplearn.fitting.split import Split, make_folds, with_aimed_runs
from oplearn.fitting.start import like_start
from oplearn.fitting.trainer import Trainer
from oplearn.io.runs.sources import Source
from oplearn.operators.networks import NETWORKS
from oplearn.operators.quantities import with_quantities
from oplearn.physics.system import Residual
from oplearn.problems import Problem
from oplearn.surrogate.device import choose_device
from oplearn.surrogate.surrogate import Inputs, Surrogate, engine_of
from oplearn.training.ranks import join
from oplearn.workflows.physics import Physics
from oplearn.workflows.run import Run
from oplearn.workflows.run_folder import RunFolder
from oplearn.workflows.sources import open_for, open_source, problem_named

DEFAULT_MINUTES = 3.0

# These options of reading also apply to validation, test and unlabelled files.
_FOR_ALL_PARTS = {"stride", "resolution", "points", "missing", "constants", "time_step"}
_FOR_ALL_PARTS |= {"changes", "units"}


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
        with silenced(quiet or not ranks.leads), ExitStack() as stack:
            if folder:
                lead(lambda: stack.enter_context(folder.claim(resume=resume, overwrite=overwrite)))
            earlier = lead(folder.earlier_settings) if folder and resume else None
            choice = self._choice(earlier, device)
            data = self.opened(choice) if self._has_runs() else None
            if choice.choosing and choice.start and data and is_superseded(choice.start, data):
                choice = replace(choice, start=None)
            record: dict[str, Any] = {"command": self.command}
            split = None if self.physics else self.split(data, choice)
            clock = Clock(**budget, update=stack.enter_context(progress("Fitting")))
            if split is None:
                equation = Physics(self, data or None, choice, clock, device)
                split, record["physics"] = equation.split(folder, resume=resume)

            trainer = Trainer(clock, int(self.seed), where, ranks, folder.stage if folder else None)
            networks = Networks(split, self._tuned(choice, split), trainer)
            settings = self._settings(networks)
            if ranks.largest(lead(lambda: settings) != settings)[0]:
                raise OplearnError("The ranks were not all given the same data and settings.")
            plan = None
            if folder and earlier:
                lead(lambda: folder.check_resumable(settings))
                if lead(lambda: folder.finished):
                    module = networks.usual.module
                    return Surrogate.load(folder.model, network=module, device=device)
                if lead(folder.checkpoint.exists):
                    plan = older_runs.stored_plan(earlier, split)
            record |= {"settings": settings, "notes": split.runs.notes}
            selection = ModelSelection(networks, self.coverage, folder.table if folder else None)
            return Surrogate(Run(selection, record, folder, fresh=not resume).fit(plan))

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
        start = self.start
        if isinstance(start, str | os.PathLike):
            module = self.network if isinstance(self.network, nn.Module) else None
            start = Surrogate.load(start, network=module, device=device)
        declared = bool(problem_named(self.data)) or older_runs.is_first_format(earlier)
        engine = None if start is None else engine_of(start)
        choice = Choice.of(self.network, self.recipe, engine, declared=declared)
        return replace(choice, choosing=choice.choosing and join().count == 1, earlier=earlier)

    def _tuned(self, choice: Choice, split: Split) -> Choice:
        """Lay the user's settings over the tuned recipe, if the data are a problem's name."""
        if choice.choosing or choice.start or not (problem := problem_named(self.data)):
            return choice
        tuned = tuned_settings(problem, choice.network, choice.settings, split.final)
        began = older_runs.as_it_began(choice.earlier, choice.network)
        return replace(choice, settings=(began or tuned) | choice.settings)

    def _settings(self, networks: Networks) -> dict[str, Any]:
        """Return all that decides the weights and the scores."""
        recipe = self.recipe | {"network": AUTO}
        if not networks.choice.choosing:
            recipe = networks.usual.to_json()
        if self.recipe.get("structure") is False:
            recipe["structure"] = False
        asked = {"seed": int(self.seed), **self._budget(), "coverage": self.coverage}
        return networks.split.runs.fingerprints | asked | {"recipe": recipe}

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
