"""The files of one run of the solver."""

import shutil
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunFiles:
    """The files of one run.

    The solver has the `folder` to itself, and all else lies beside that.
    """

    folder: Path

    @property
    def status(self) -> Path:
        """Return the file that exists once the run is over, with the reason if it has failed."""
        return self.folder.with_suffix(".status")

    @property
    def log(self) -> Path:
        return self.folder.with_suffix(".log")

    @property
    def table(self) -> Path:
        """Return the file that holds the design, for a command that takes it so."""
        return self.folder.with_suffix(".csv")

    @property
    def call(self) -> Path:
        """Return the file that hands a Python function to another process."""
        return self.folder.with_suffix(".call")

    @property
    def lock(self) -> Path:
        return self.folder.with_name(f".{self.folder.name}.lock")

    def clear(self) -> None:
        """Make the folder anew, without what an attempt that was cut off has left."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
