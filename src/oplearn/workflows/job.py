"""What a user asked `fit` for, and the way from that to a run."""

import os
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any

import numpy as np
from torch import nn

from oplearn.analysis.calibration import samples_needed
from oplearn.base.checks import check_amounts, check_counts
from oplearn.base.errors import OplearnError, listing, lookup
from oplearn.base.files import PathLike
from oplearn.base.progress import no_progress
from oplearn.data.dataset import Dataset
from oplearn.data.schema import Schema
from oplearn.fitting.combining import is_network, members_of
from oplearn.fitting.fingerprints import is_format_1
from oplearn.fitting.folds import are_few, make_folds
from oplearn.fitting.recipe import Training, resolve
from oplearn.fitting.splits import HELD_OUT, Splits, has_all_runs, split
from oplearn.fitting.start import can_guess, continuing, like_start, networks_of
from oplearn.fitting.stepping import Stepping
from oplearn.io.runs.sources import Source
from oplearn.operators.networks import NETWORKS
from oplearn.operators.own import OwnOperator
from oplearn.physics.system import Residual
from oplearn.problems import Problem
from oplearn.surrogate.device import choose_device
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.surrogate import Inputs, Surrogate, engine_of
from oplearn.training.ranks import join
from oplearn.workflows.auto import Expert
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
class Job:
    """What a user asked `fit` for.

    Attributes:
        reading: Options of `open_source`, for `data` that is not loaded yet.
        command: The command line that asked, for the record.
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
    reading: dict[str, Any] = field(default_factory=dict)
    command: str | None = None

    def run(
        self,
        out: PathLike | None,
        *,
        resume: bool = False,
        overwrite: bool = False,
        device: str | None = None,
        quiet: bool = False,
    ) -> Surrogate:
        budget, ranks = self._budget(), join(device)
        lead, where = ranks.from_leader, choose_device(device)
        if self.coverage is not None:
            samples_needed(self.coverage)
        if isinstance(self.network, str):
            lookup("network", self.network, {AUTO: None, **NETWORKS})
        if self.physics is None and (self.data is None or self.unlabelled is not None):
            raise OplearnError(
                "Give solved runs as the data. `unlabelled` inputs need a residual too, as "
                "`physics` (--physics)."
            )
        if self.physics is not None and ranks.count > 1:
            raise OplearnError(
                "A fit with `physics` runs in one process, so start it without torchrun."
            )
        if resume and out is None:
            raise OplearnError("resume=True needs the folder of the run, as out=.")
        folder = None if out is None else RunFolder(out)
        with ExitStack() as stack:
            if quiet:
                stack.enter_context(no_progress())
            if folder:
                lead(lambda: stack.enter_context(folder.claim(resume=resume, overwrite=overwrite)))
            earlier = lead(folder.earlier_settings) if folder and resume else None
            settings, problem = dict(self.recipe), problem_named(self.data)
            # A problem declares its own structure, and a run of format 1 goes on as it began.
            plain = bool(problem) or is_format_1(earlier and earlier["data"])
            searching = settings.pop("structure", True)
            if not isinstance(searching, bool):
                raise OplearnError(f"The setting structure is true or false, not {searching!r}.")
            start = self._start(device)
            network, choosing = self._network(settings, start, usual=plain or ranks.count > 1)
            data, physics = self._opened(start) if self._has_runs() else None, dict[str, Any]()
            closed = choosing and start and not any(map(is_network, members_of(start)))
            if start and closed and data and has_all_runs(data, start):
                start = None  # it has nothing to add, and its runs could not be held out
            if self.physics is None:
                known = earlier and earlier["data"]
                splits = self.splits(data, earlier=known, folds=choosing, start=start)
            else:
                equation = Physics(self, data or None, start, device, quiet)
                splits, physics = equation.splits(budget, folder, resume=resume, folds=choosing)
            firsts, minutes = _to_continue(start, network, splits.training), budget["minutes"]
            if start and not (firsts or (choosing and can_guess(start, splits.training))):
                raise OplearnError(
                    "The start has no network to train further, and cannot serve as a first guess "
                    "on these nodes or frames. Fit all the runs without a start."
                )
            searching, problem = searching and not (plain or firsts), None if choosing else problem
            if problem and not firsts and (began := _as_it_began(earlier, network)):
                settings, problem = began | settings, None
            if firsts:
                recipe = continuing(firsts[0], settings, splits.training, minutes, ranks.count)
            else:
                recipe = resolve(network, settings, problem, splits.training, minutes, ranks.count)
            run = Run(
                splits,
                recipe,
                _left_of(budget, physics.get("seconds", 0)),
                int(self.seed),
                coverage=self.coverage,
                command=self.command,
                device=where,
                ranks=ranks,
                quiet=quiet or not ranks.leads,
                physics=physics,
            )
            asked = self.recipe | {"network": AUTO} if choosing else run.settings["recipe"]
            asked = asked | {k: v for k, v in self.recipe.items() if k == "structure" and not v}
            run = replace(run, asked=budget | {"recipe": asked})
            if ranks.largest(lead(lambda: run.settings) != run.settings)[0]:
                raise OplearnError("The ranks were not all given the same data and settings.")
            if folder and resume:
                lead(lambda: folder.check_resumable(run.settings))
                if lead(lambda: folder.finished):
                    return Surrogate.load(folder.model, network=recipe.module, device=device)
            if choosing or searching:
                plan = dict((earlier or {}).get("plan", {}))
                expert = Expert(run, settings, choosing, searching, plan, start, firsts)
                run = expert.prepared(resumable=folder is not None)
            elif firsts:
                run = replace(run, first=firsts[0])
            return Surrogate(run.train(folder, fresh=not resume))

    def _start(self, device: str | None) -> Engine | None:
        start = self.start
        if isinstance(start, str | os.PathLike):
            own = self.network if isinstance(self.network, nn.Module) else None
            start = Surrogate.load(start, network=own, device=device)
        return None if start is None else engine_of(start)

    def _network(
        self, settings: dict[str, Any], start: Engine | None, *, usual: bool
    ) -> tuple[str | nn.Module | None, bool]:
        """The network that is named, and whether "auto" is to choose. It leaves `settings` then.

        With `usual`, the default is the usual network for the data.
        """
        asked = AUTO in (self.network, settings.get("network"))
        usual = usual and not (start and join().count == 1)
        if settings.get("network") == AUTO:
            del settings["network"]
        network = None if self.network == AUTO else self.network
        sizes = settings.keys() - {one.name for one in (*fields(Training), *fields(Stepping))}
        if start and sizes:
            raise OplearnError(f"The start keeps its own sizes, so leave out {listing(sizes)}.")
        if asked and (network or sizes):
            raise OplearnError(
                "'auto' chooses the network and its sizes, so leave out "
                f"{listing(sizes or ['network'])}."
            )
        return network, (asked and join().count == 1) or not (usual or network or sizes)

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
        """The options of the data that describe the validation, test and unlabelled files too."""
        return {key: value for key, value in self.reading.items() if key in _FOR_ALL_PARTS}

    def _has_runs(self) -> bool:
        if self.physics is not None and isinstance(self.data, Dataset):
            return bool(len(self.data) and self.data.outputs)
        return self.data is not None

    def _opened(self, start: Engine | None) -> Dataset:
        assert self.data is not None
        if start and not (self.reading.get("inputs") or self.reading.get("outputs")):
            part = "train" if problem_named(self.data) else None
            reading = {k: v for k, v in self.reading.items() if k not in ("inputs", "outputs")}
            data = open_for(self.data, start.schema, part, **reading)
        else:
            data = open_source(self.data, "train", **self.reading)
        return like_start(data, start) if start else data

    def splits(
        self,
        data: Dataset | None = None,
        *,
        tested: bool = True,
        earlier: str | None = None,
        folds: bool = False,
        start: Engine | None = None,
        share: float = HELD_OUT,
    ) -> Splits:
        """`earlier` is the fingerprint of a stored run or study that is to go on.

        With `folds`, error bars may come from cross-validation if the runs are few.
        """
        data = self._opened(start) if data is None else data
        grid, held = self.shared_reading, []
        for part, given in {"validation": self.validation, "test": self.test}.items():
            source = problem_named(self.data) if given is None else given
            source = source if tested or part != "test" else None
            own = part if problem_named(source) else None
            held.append(None if source is None else open_for(source, Schema.of(data), own, **grid))
        options: dict[str, Any] = {"seed": self.seed, "earlier": earlier, "start": start}
        options |= {"skip_bad": self.skip_bad, "share": share}
        if self.coverage and folds and self.validation is None and are_few(data):
            splits = split(data, *held, **options)
            runs = len(np.unique(splits.whole.runs[splits.whole.unseen]))
            if runs >= samples_needed(self.coverage) and len(make_folds(splits, 2)) > 1:
                return splits
        return split(data, *held, coverage=self.coverage, **options)


def _as_it_began(earlier: dict[str, Any] | None, network: object) -> dict[str, Any]:
    """The settings of a stopped run of a problem, whose tuned recipe may have changed since."""
    if not earlier or network not in (None, earlier["recipe"]["network"]):
        return {}
    return {key: value for key, value in earlier["recipe"].items() if key != "structure"}


def _left_of(budget: dict[str, Any], spent: float) -> dict[str, Any]:
    """The budget after so many seconds, of which at least half stays."""
    minutes = budget["minutes"]
    return budget | {"minutes": minutes and max(minutes - spent / 60, minutes / 2)}


def _to_continue(
    start: Engine | None, network: str | nn.Module | None, data: Dataset
) -> list[Engine]:
    """The networks of the start that train further. Only `network`, if that is named."""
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
