"""One fit from its folds to a scored model, and to the files in its folder."""

import signal
import time
import timeit
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from typing import Any

import torch

from oplearn.base.errors import OplearnError, warn
from oplearn.base.progress import notify
from oplearn.data.dataset import Dataset, source_rows, spread
from oplearn.data.metrics import blow_ups
from oplearn.fitting.networks import Plan
from oplearn.fitting.scoring import TRAINING_SCORE, Scored, fit_baselines, score_model, with_band
from oplearn.fitting.selection import ModelSelection
from oplearn.fitting.stacking import Weights
from oplearn.nn.compiled.library import missing_note
from oplearn.report.verdict import chosen_lines
from oplearn.surrogate.engine import Engine, members_of
from oplearn.surrogate.inputs import check_inputs, unusable_warnings
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.model_file import write_model
from oplearn.training.signals import deferred
from oplearn.training.state import Log
from oplearn.trust.summary import Summary
from oplearn.workflows.results import write_results
from oplearn.workflows.run_folder import RunFolder

DRAWING_SECONDS = 4  # which a report takes, on a laptop
_SHOWN = 16  # further predictions, for the report and for the errors that an inversion allows for


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, which is saved and can be resumed."""


@dataclass
class Run:
    """Takes a fit from its plan to its results.

    Attributes:
        record: What is known of the model before it is fitted. It grows into the model's record.
        fresh: Whether an earlier run in the folder is removed, once nothing can be refused.
    """

    selection: ModelSelection
    record: dict[str, Any]
    folder: RunFolder | None
    fresh: bool
    _warnings: list[str] = field(default_factory=list)

    def fit(self, plan: Plan | None) -> Engine:
        """Return the scored model. With a `plan`, a stopped run goes on."""
        selection, trainer = self.selection, self.selection.trainer
        self._announce_samples()
        plan = selection.prepare(plan)
        untrained = self._before_training(plan)
        try:
            model, weights = selection.fit(plan)
            trainer.clock.show("scoring", 0.95)
            with deferred([signal.SIGTERM] if trainer.stop else []):
                model, shown = self._scored(model, weights, untrained)
                self._write(model, shown)
        except OplearnError as error:  # a source that has changed must not cost the training
            model = self._salvaged(untrained, error)
        trainer.clock.show("done", 1)
        for message in [*self._warnings, *unusable_warnings(model)] if trainer.ranks.leads else ():
            warn(message)
        return model

    def _announce_samples(self) -> None:
        split, notes = self.selection.split, self.record["notes"]
        self.record |= {"oplearn": version("oplearn"), "torch": str(torch.__version__)}
        self._warnings += split.runs.warnings
        if split.unknown:
            trained = " The errors are those of the training runs, and say nothing of new ones."
            self._warnings.append(split.unknown if split.test else split.unknown + trained)
        for line in [f"Fitting {len(split.runs.retimed)} samples.", *notes]:
            notify(line)

    def _before_training(self, plan: Plan) -> Engine:
        """Do all that may refuse the fit or that reads the data, and keep time for what follows.

        Returns the network as it is before its training, or else a stand-in.
        """
        selection, networks, race = self.selection, self.selection.networks, self.selection.race
        split, trainer, started = selection.split, networks.trainer, time.monotonic()
        engine = trainer.untrained(
            networks.stages(plan)[0] if plan.members else networks.stand_in()
        )
        self._check_given(engine)
        self._fill_record(plan, engine)
        if plan.members:
            engine = replace(engine, summary=self._summary(engine))
            summarising = time.monotonic() - started
            # Each network predicts some training runs, the test samples, and a few for the report.
            each = len(spread(split.final, *TRAINING_SCORE)) + len(split.test or ()) + _SHOWN
            seconds = plan.members * each * _seconds_each(engine, split.final) + summarising
            trainer.clock.reserved["scoring"] = seconds + (DRAWING_SECONDS if self.folder else 0)
            _announce_network(engine)
        self.record["baselines"] = fit_baselines(race, engine)
        trainer.settings = self.record["settings"] | {"plan": asdict(plan)}
        if self.folder:
            trainer.ranks.from_leader(lambda: self._clear(plan))
        return engine

    def _clear(self, plan: Plan) -> None:
        """Remove what other runs have left in the folder, and store the closed forms' table."""
        assert self.folder is not None
        if self.fresh:
            self.folder.clear()
        elif not self.folder.checkpoint.exists():
            self.folder.clear_stages()
        if plan.members and plan.learners:
            self.selection.race.table.save(self.folder.table)

    def _check_given(self, engine: Engine) -> None:
        for data in self.selection.split.runs.given.values():
            check_inputs(engine, match_to_model(data, engine.schema, outputs=True))

    def _summary(self, engine: Engine) -> Summary:
        split = self.selection.split
        learned = Summary.learn(split.final, engine.schema, engine.scalings)
        return replace(
            split.remembered(), limits=learned.limits, priors=learned.priors, mesh=learned.mesh
        )

    def _fill_record(self, plan: Plan, engine: Engine) -> None:
        split, networks = self.selection.split, self.selection.networks
        samples = {
            "training": split.final,
            "validation": None if split.unknown else split.validation,
        }
        samples |= {"test": split.test, "calibration": split.calibration}
        counts = {part: len(data) for part, data in samples.items() if data}
        named = plan.members or not self.selection.choice.choosing
        self.record |= {
            "samples": counts | {"skipped": split.runs.skipped},
            "given": [k for k in split.runs.given if k == "test" or not split.drawn],
            "short_of_time": plan.short_of_time,
            "left_out": split.runs.left_out,
            "units": {name: one.unit for name, one in engine.schema.outputs.items()},
            "recipe": networks.recipe(plan).to_json() if named else {},
        }
        if split.drawn and not split.unknown:
            folds = split.folds.all
            self.record["held_out"] = [source_rows(split.validation[f.held_out]) for f in folds]

    def _scored(
        self, model: Engine, weights: dict[str, Weights], untrained: Engine
    ) -> tuple[Engine, Scored]:
        selection, race, record = self.selection, self.selection.race, self.record
        self._check_given(model)
        same = (
            untrained.summary.limits or untrained.summary.priors
        ) and model.scalings == untrained.scalings
        same = same and model.schema == untrained.schema
        summary = untrained.summary if same else self._summary(model)
        model = replace(model, record=record, summary=summary, device=untrained.device, band=None)
        self._note_scalings(model)
        for member in members_of(model):  # Whether it averages is decided after the training.
            if "average" in member.operator.arguments.keys() & record["recipe"].keys():
                record["recipe"]["average"] = member.operator.arguments["average"]
        if selection.choice.choosing and weights:
            record |= {"chosen": weights, "tried": selection.tried(weights)}
            record["notes"] += chosen_lines(weights)
        shown = score_model(model, weights, race)
        self._warnings += blow_ups(shown.errors)
        if selection.coverage:
            try:
                model = with_band(model, weights, race, selection.coverage)
            except OplearnError as error:  # which must not cost the training
                self._warnings.append(f"The model has no error bars. {error}")
        self._record_training(model.record)
        return model, shown

    def _note_scalings(self, model: Engine) -> None:
        members = members_of(model)
        for name, scaling in model.scalings.items():
            users = [m for m in members if name in m.shares or name in m.operator.schema.inputs]
            if users and all(member.scalings[name].kind == "log" for member in users):
                self.record["notes"].append(f"{name} is log-scaled.")
            if not any(scaling.scale):
                self.record["notes"].append(f"{name} is constant in the training samples.")

    def _record_training(self, record: dict[str, Any]) -> None:
        trainer = self.selection.trainer
        (_, first), *later = list(trainer.logs.items()) or [("", Log())]
        stages = [{"stage": k, "steps": log.steps, "seconds": log.seconds} for k, log in later]
        record["training"] = first.to_json() | {
            "seconds": trainer.clock.elapsed,
            "ending": (trainer.stop or first).ending,
            "stages": stages,
            "device": trainer.device.type,
            "threads": torch.get_num_threads(),
            "ranks": trainer.ranks.count,
        }
        if trainer.stop:
            self._warnings.append(_early_end(trainer.stop, record["recipe"]))
        record["notes"] += self._warnings
        if trainer.stop and trainer.stop.error:  # it may name a path, so it is no note
            self._warnings.append(trainer.stop.error)

    def _write(self, model: Engine, shown: Scored) -> None:
        folder, trainer = self.folder, self.selection.trainer
        if folder is None:
            return
        if trainer.stop and trainer.stop.ending == "interrupted":
            trainer.ranks.from_leader(lambda: write_model(folder.model, model))
            raise Interrupted(
                f"Stopped at step {trainer.stop.steps}. {folder.model} has the best weights so "
                "far. To go on, repeat the command with --resume (resume=True)."
            )
        trainer.clock.show("the report", 0.97)
        trainer.ranks.from_leader(lambda: write_results(folder, model, shown))

    def _salvaged(self, untrained: Engine, error: OplearnError) -> Engine:
        """Return the first network without scores, after the error that kept it from them."""
        trainer, folder = self.selection.trainer, self.folder
        if trainer.first is None:
            raise error
        if folder and "scored_on" in self.record:
            raise OplearnError(f"{error} The model itself is in {folder.model}.") from error
        model = replace(trainer.first, record=self.record, summary=untrained.summary)
        self._record_training(model.record)
        self._warnings.append(f"The model is trained, but it could not be scored. {error}")
        if folder:
            trainer.ranks.from_leader(lambda: write_model(folder.model, model))
        return model


def _announce_network(engine: Engine) -> None:
    name = engine.operator.name
    notify(f"Training {name} with {engine.weights:,} weights on {engine.device}.")
    has_kernels = engine.device.type == "cpu" and name in ("fno", "rno", "transformer")
    if has_kernels and (note := missing_note()):
        notify(note)


def _seconds_each(engine: Engine, data: Dataset) -> float:
    """Return the time that a prediction of one sample takes."""
    some = data[: min(4, engine.batch_size(data))]
    return min(timeit.repeat(lambda: engine.score(some), number=1, repeat=2)) / len(some)


def _early_end(log: Log, recipe: dict[str, Any]) -> str:
    cause = {
        "interrupted": "was interrupted",
        "unreadable": "could not read its samples any more, and was stopped",
        "diverged": "diverged (the loss blew up or is not finite) and was stopped",
    }[log.ending]
    message = (
        f"Training {cause} at step {log.steps}. The model has the last good weights, from step "
        f"{log.history[log.best]['step']}."
    )
    if log.ending == "diverged":
        message += f" Try a learning rate below {recipe['learning_rate']:g}."
    return message
