"""An Optuna study in a folder, which processes share through its journal."""

import json
import os
from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from oplearn.base.errors import OplearnError, optional
from oplearn.base.files import check_writable, locked, to_toml, write_text
from oplearn.base.overwrite import check_replaceable
from oplearn.operators.operator import Space

VERSION = 1
MAX_TRIALS = 2000
_RANDOM_TRIALS = 6
_UNPRUNED = 3
_FEW_COMBINATIONS = 16


class TuningStudy:
    """An Optuna study in a folder, which several processes may share.

    A running trial holds a lock file, which the system releases if its process is killed.

    Args:
        asked: What every process that takes part must have been asked.
        trial_minutes, default_minutes: The budget of a trial, if it is asked for and if it is not.
        overwrite: Whether to replace a recipe.toml that is not as the study wrote it.
    """

    def __init__(
        self,
        folder: Path,
        asked: dict[str, Any],
        trial_minutes: float | None,
        default_minutes: float,
        overwrite: bool = False,
    ) -> None:
        self._optuna = optuna = optional("optuna", "tune")
        self.folder, self.recipe = folder, folder / "recipe.toml"
        check_writable(self.recipe)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        with locked(folder / ".lock", wait=True):
            path = folder / "study.journal"
            if path.exists() and not _is_journal(path):
                raise OplearnError(f"{path} is not a study's. Choose another folder.")
            if not path.exists():
                check_replaceable([self.recipe], "tune", overwrite=overwrite)
            backend = optuna.storages.journal.JournalFileBackend(str(path), _JournalLock(path))
            self._study = optuna.create_study(
                storage=optuna.storages.JournalStorage(backend),
                study_name="oplearn",
                pruner=optuna.pruners.MedianPruner(_UNPRUNED, n_warmup_steps=3),
                load_if_exists=True,
            )
            check_replaceable([self.recipe], "tune", self._is_own, overwrite=overwrite)
            asked = json.loads(json.dumps(asked | {"version": VERSION}))
            if "asked" not in self._study.user_attrs:
                first = asked | {"trial_minutes": trial_minutes or default_minutes}
                self._study.set_user_attr("asked", first)
        earlier = self._study.user_attrs["asked"]
        self.trial_minutes, self._seed = earlier["trial_minutes"], asked["seed"]
        for key, now in (asked | {"trial_minutes": trial_minutes or self.trial_minutes}).items():
            if earlier[key] != now:
                change = f"{key} was {earlier[key]} and is now {now}"
                change = "the data differ" if key == "data" else change
                raise OplearnError(
                    f"{folder} holds another study: {change}. Choose another folder."
                )

    def trials(
        self, space: Space, usual: dict[str, Any], seconds: float
    ) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Yield new trials and their settings until the time is spent.

        The first has the `usual`.
        """
        choices = {k: v for k, v in space.items() if isinstance(v, list)}
        # Optuna takes only plain values for choices.
        texts = {k: sorted({*map(json.dumps, [*v, usual[k]])}) for k, v in choices.items()}
        with locked(self.folder / ".lock", wait=True):
            if "space" not in self._study.user_attrs:
                self._study.set_user_attr("space", space | texts)
            stated = self._study.user_attrs["space"]
        while True:
            with locked(self.folder / ".lock", wait=True):
                begun = self._living()
                spent = sum(t.user_attrs.get("seconds", 60 * self.trial_minutes) for t in begun)
                untried = _untried(stated, begun) if stated.keys() <= choices.keys() else None
                if begun and (spent >= seconds or len(begun) >= MAX_TRIALS or untried == []):
                    return
                if not begun:
                    untried = [
                        {k: json.dumps(usual[k]) if k in choices else usual[k] for k in stated}
                    ]
                if untried:
                    self._study.enqueue_trial(untried[0], {"listed": untried[0]})
                # A seed for each trial, so that no other process or restart draws the same one.
                seed = (self._seed + 7919 * len(self._study.trials)) % 2**32
                self._study.sampler = self._optuna.samplers.TPESampler(
                    n_startup_trials=_RANDOM_TRIALS, constant_liar=True, seed=seed
                )
                trial = self._study.ask()
                lock = self._lock(trial.number)
                lock.acquire()
            try:
                yield trial, {k: _suggested(trial, k, v, k in choices) for k, v in stated.items()}
            finally:
                lock.release()

    def stages(self, trial: Any) -> list[int]:
        return list(self._study.trials[trial.number].intermediate_values)

    def finish(
        self, trial: Any, recipe: dict[str, Any], score: float | None, seconds: float
    ) -> None:
        """Record a trial's result. A trial without a score was pruned."""
        trial.set_user_attr("seconds", seconds)
        trial.set_user_attr("recipe", recipe)
        states = self._optuna.trial.TrialState
        self._study.tell(trial, score, states.PRUNED if score is None else states.COMPLETE)
        self.publish(wait=False)

    def scores(self) -> dict[int, float | None]:
        """Return the scores of the trials that have ended, by number."""
        ended = (t for t in self._study.trials if t.state.name in ("COMPLETE", "PRUNED"))
        return {t.number: t.value if t.state.name == "COMPLETE" else None for t in ended}

    def publish(self, *, wait: bool = True) -> dict[str, Any]:
        """Write and return the best recipe, once the trials of other processes have ended."""
        for trial in self._study.trials if wait else ():
            if trial.state.name == "RUNNING":
                with self._lock(trial.number):
                    pass
        with locked(self.folder / ".lock", wait=True):
            if all(score is None for score in self.scores().values()):
                raise OplearnError(f"No trial of {self.folder} has ended. Repeat the command.")
            best = self._study.best_trial
            recipe = best.user_attrs["recipe"]
            score = f"# Validation error {best.value:.3g}, after {self.trial_minutes:.3g} minutes."
            write_text(self.recipe, f"{score}\n{to_toml(recipe)}\n")
        return recipe

    def _is_own(self, path: Path) -> bool:
        """Tell whether the file holds a trial's recipe, exactly as `publish` wrote it."""
        recipes = (t.user_attrs["recipe"] for t in self._study.trials if "recipe" in t.user_attrs)
        return path.read_text("utf-8").partition("\n")[2] in (f"{to_toml(r)}\n" for r in recipes)

    def _lock(self, number: int) -> FileLock:
        return FileLock(self.folder / ".running" / str(number))

    def _living(self) -> list[Any]:
        """Return the trials that have ended or are running.

        Those of dead processes are marked failed.
        """
        for trial in self._study.trials:
            if trial.state.name == "RUNNING":
                try:
                    with self._lock(trial.number).acquire(blocking=False):
                        failed = self._optuna.trial.TrialState.FAIL
                        self._study.tell(trial.number, state=failed, skip_if_finished=True)
                except Timeout:
                    continue
        return [t for t in self._study.trials if t.state.name not in ("FAIL", "WAITING")]


def _is_journal(path: Path) -> bool:
    """Tell whether the file starts as Optuna's journals do, as far as it has been written."""
    start = b'{"op_code"'
    with path.open("rb") as file:
        return start.startswith(file.read(len(start)))


def _untried(choices: dict[str, list[str]], begun: list[Any]) -> list[dict[str, str]] | None:
    """Return the combinations that are left, or None if there are too many to try each."""
    if prod(map(len, choices.values())) > _FEW_COMBINATIONS:
        return None
    tried = [trial.user_attrs.get("listed") for trial in begun]
    every = (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
    return [one for one in every if one not in tried]


def _suggested(trial: Any, key: str, values: list[Any], listed: bool) -> Any:
    if listed:
        return json.loads(trial.suggest_categorical(key, values))
    return float(f"{trial.suggest_float(key, *values, log=True):.3g}")


class _JournalLock:
    """A lock for writing. Optuna's own outlives a killed process, as would half a line."""

    def __init__(self, journal: Path) -> None:
        self._journal, self._lock = journal, FileLock(journal.with_name(".journal.lock"))

    def acquire(self) -> bool:
        self._lock.acquire()
        with self._journal.open("r+b") as file:
            size = file.seek(0, os.SEEK_END)
            if size and file.seek(size - 1) and file.read(1) != b"\n":
                file.truncate(self._journal.read_bytes().rfind(b"\n") + 1)
        return True

    def release(self) -> None:
        self._lock.release()


def stored_settings(folder: Path) -> dict[str, Any] | None:
    """Return what the study in `folder` was asked, if there is one."""
    path, optuna = folder / "study.journal", optional("optuna", "tune")
    if not (path.is_file() and _is_journal(path)):
        return None
    backend = optuna.storages.journal.JournalFileBackend(str(path), _JournalLock(path))
    studies = optuna.storages.JournalStorage(backend).get_all_studies()
    return studies[0].user_attrs.get("asked") if studies else None
