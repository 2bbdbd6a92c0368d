"""The folder of a study that `drive` runs: its designs, the solver's files and the results.

Each design is stored before it runs, and each step after that leaves a file that appears whole.
So the folder alone tells what is left to do.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from oplearn.base.errors import OplearnError
from oplearn.base.files import PathLike, locked, to_json, write_text
from oplearn.io.runs.ledger import PLAN
from oplearn.workflows.driving.run_files import RunFiles

VERSION = 1


@dataclass(frozen=True)
class Planned:
    """A run's name and design, and whether a search chose it or it belongs to a first design."""

    name: str
    design: dict[str, Any]
    aimed: bool = False


@dataclass
class StudyFolder:
    """Holds the runs of one solver.

    Attributes:
        solver: The words of the command, or the name of the function.
        errors: For some numbers of runs, the search's own estimate of each output's error.
        fitted: All that decided the model which the folder holds.
    """

    path: Path
    solver: list[str] = field(default_factory=list)
    runs: list[Planned] = field(default_factory=list)
    errors: dict[str, dict[str, float]] = field(default_factory=dict)
    fitted: Any = None

    @classmethod
    @contextmanager
    def claim(cls, path: PathLike) -> Iterator["StudyFolder"]:
        """Hold the folder for one `drive`. When that ends, so do its solvers."""
        folder = cls(Path(path).absolute())
        with locked(folder.path / ".drive.lock", wait=False):
            folder._read()
            folder.alive.touch()
            try:
                yield folder
            finally:
                folder.alive.unlink()
                for run in map(folder.files, folder.pending):
                    with locked(run.lock, wait=True):
                        pass

    @property
    def alive(self) -> Path:
        """Return the file that exists as long as solvers are to go on."""
        return self.path / ".driving"

    @property
    def picture(self) -> Path:
        return self.path / "progress.png"

    @property
    def table(self) -> Path:
        """Return the file that lists all runs. At the top, `load` would take it for data."""
        return self.path / "solver" / "runs.csv"

    @property
    def checksum(self) -> Path:
        """Return the file that has the hash of the code with which the runs were made."""
        return self.path / ".code.sha256"

    @property
    def pending(self) -> list[Planned]:
        return [run for run in self.runs if not self.is_over(run)]

    def is_over(self, run: Planned) -> bool:
        """Tell whether a run has ended. The solver's own files may have been cleared since."""
        return self.files(run).status.exists() or self.result(run.name).exists()

    def files(self, run: Planned) -> RunFiles:
        return RunFiles(self.path / "solver" / run.name)

    def result(self, name: str) -> Path:
        """Return the file of a sound run's inputs and outputs."""
        return self.path / f"{name}.h5"

    def plan(self, designs: list[dict[str, Any]], *, aimed: bool) -> None:
        for design in designs:
            self.runs.append(Planned(f"run_{len(self.runs) + 1:03}", design, aimed))
        self.save()

    def save(self) -> None:
        entries = {key: value for key, value in asdict(self).items() if key != "path"}
        write_text(self.path / PLAN, to_json({"format_version": VERSION} | entries, 1))
        self.table.parent.mkdir(exist_ok=True)

    def _read(self) -> None:
        plan = self.path / PLAN
        if not plan.exists():
            if any(not entry.name.startswith(".") for entry in self.path.iterdir()):
                raise OplearnError(
                    f"{self.path} holds other files. Give a study a new folder, and name runs "
                    "that you have with data= (--data)."
                )
            return
        try:
            entries = json.loads(plan.read_bytes())
            if entries["format_version"] > VERSION:
                raise OplearnError(f"{plan} needs a newer oplearn.")
            self.runs = [Planned(**run) for run in entries["runs"]]
            self.solver, self.errors, self.fitted = (
                entries[k] for k in ("solver", "errors", "fitted")
            )
        except (KeyError, TypeError, ValueError) as error:
            raise OplearnError(f"{plan} is not the plan of a study ({error!r}).") from error
