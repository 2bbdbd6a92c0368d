"""The folder that a run keeps its checkpoint and its results in."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from glob import has_magic
from itertools import count
from pathlib import Path
from typing import Any

from oplearn.base.errors import OplearnError, listing
from oplearn.base.files import PathLike, check_writable, locked
from oplearn.base.overwrite import has_mark, passes
from oplearn.surrogate.model_file import FILE_NAME, MODEL
from oplearn.training.state import CHECKPOINT
from oplearn.workflows.calibrated_file import WRITTEN_BY

_OTHER_DATA = {"data": "the data differ", "test": "the test samples differ"}


class RunFolder:
    """The folder of one run, with its checkpoint and its results.

    A run is finished once its metrics, which are written last, replace its checkpoint.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.model = self.path / FILE_NAME
        self.picture = self.path / "prediction.png"
        self.report = self.path / "report.html"
        self.metrics = self.path / "metrics.json"
        self.solutions = self.path / ".solutions.safetensors"  # of a residual, until the run ends
        self.table = self.stage("table")  # of the closed forms' predictions, until then too
        self._files = (self.metrics, self.report, self.picture, self.model, self.checkpoint)

    @property
    def finished(self) -> bool:
        return self.metrics.exists() and self.model.exists() and not self.checkpoint.exists()

    @property
    def used(self) -> bool:
        return any(file.exists() for file in self._files)

    @contextmanager
    def claim(self, *, resume: bool, overwrite: bool) -> Iterator[None]:
        """Hold the folder for one run. Whatever would fail at its end, or lose work, fails now."""
        if resume and overwrite:
            raise OplearnError("Choose one of resume and overwrite.")
        for file in self._files:
            check_writable(file)
        with locked(self.path / ".lock", wait=False):
            if self.checkpoint.exists() and not (resume or overwrite):
                raise OplearnError(
                    f"{self.path} holds an unfinished run. Go on with --resume (resume=True), or "
                    "start again with --overwrite."
                )
            known = self.checkpoint.exists() or self.model.exists()
            if self.used and not (overwrite or (resume and known)):
                raise OplearnError(
                    f"{self.path} already holds the results of a run. Choose another folder, or "
                    "replace them with --overwrite (overwrite=True)."
                )
            if resume and not self.finished and (others := self._other_files()):
                raise OplearnError(
                    f"Resuming would replace {listing(others)}, which this run did not write. "
                    "Move that away, or start again with --overwrite (overwrite=True)."
                )
            yield

    def _other_files(self) -> list[Path]:
        """Return the files where an unfinished run's results go that it did not write itself."""
        tests = {
            self.model: self._is_own_model,
            self.picture: lambda path: has_mark(path, "fit"),
            self.report: lambda path: has_mark(path, "fit"),
            self.metrics: lambda path: {"format_version", "settings"} <= _json(path).keys(),
        }
        return [path for path, test in tests.items() if path.exists() and not passes(test, path)]

    def _is_own_model(self, path: Path) -> bool:
        header = MODEL.read(path)[0]
        settings, training = header["record"]["settings"], header["record"]["training"]
        if WRITTEN_BY in header or ("band" in header and not settings["coverage"]):
            return False  # calibrated since
        if not self.checkpoint.exists():
            return not training["steps"]  # a fit in closed form has none, and comes out the same
        earlier = CHECKPOINT.read(self.checkpoint)[0]["settings"]
        return bool(training["ending"] == "interrupted" or settings.items() <= earlier.items())

    def earlier_settings(self) -> dict[str, Any] | None:
        """Return the settings of the run that the folder holds."""
        if self.checkpoint.exists():
            return dict(CHECKPOINT.read(self.checkpoint)[0]["settings"])
        return MODEL.read(self.model)[0]["record"]["settings"] if self.model.exists() else None

    def check_resumable(self, settings: dict[str, Any]) -> None:
        if (earlier := self.earlier_settings()) is None:
            return
        before, now = (
            {**entry, **entry["recipe"], "recipe": None} for entry in (earlier, settings)
        )
        changes = [
            _OTHER_DATA.get(key, f"{key} was {before[key]} and is now {now[key]}")
            for key in before
            if key in now and before[key] != now[key]
        ]
        if changes:
            raise OplearnError(
                f"Cannot resume {self.path}: {'; '.join(changes)}. Repeat the first command, or "
                "start again in another folder."
            )

    def clear(self) -> None:
        for file in self._files:
            file.unlink(missing_ok=True)
        self.clear_stages()

    def stage(self, name: str) -> Path:
        """Return the path of a stage's checkpoint. Each further network counts from one."""
        member = name.removeprefix("network ")
        key = str(int(member) - 1) if member.isdecimal() else name
        return self.checkpoint if key == "0" else self.path / f".stage {key}.safetensors"

    def clear_stages(self) -> None:
        for file in self.path.glob(self.stage("*").name):
            file.unlink()


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def default_folder(source: str, *, reuse: bool) -> Path:
    """Return the first free folder of results/NAME, results/NAME-2, and so on.

    With `reuse`, return the last used one.
    """
    path = Path(source).absolute()
    name = next((p.stem for p in (path, *path.parents) if p.stem and not has_magic(p.name)), "fit")
    name = name.encode("utf-8", "replace").decode().replace("?", "_")
    # Not runs/, which is where users tend to keep their simulations.
    latest = Path("results", name)
    for number in count(1):
        path = Path("results", f"{name}-{number}" if number > 1 else name)
        if not RunFolder(path).used:
            break
        latest = path
    return latest if reuse else path
