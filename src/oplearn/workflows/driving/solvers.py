"""The user's solver, as a command or as a Python function, and how one run of it is made."""

import csv
import inspect
import pickle
import re
import shutil
import subprocess
import sys
import traceback
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joblib import wrap_non_picklable_objects

from oplearn.base.errors import OplearnError, listing, unknown
from oplearn.base.files import write_text
from oplearn.workflows.driving import calling, supervisor
from oplearn.workflows.driving.run_files import RunFiles
from oplearn.workflows.driving.source_code import code_of
from oplearn.workflows.driving.space import Design

_PLACEHOLDER = re.compile(r"(?<!\$)\{([^\W\d][^{}\s]*)\}")
_SCRIPTS = (".py", ".sh")


@dataclass(frozen=True)
class Command:
    """A program with its arguments, in which {NAME} stands for an input.

    {table} is the path of the design as a table, {run} the run's name, and {here} the folder in
    which `drive` was started.
    """

    words: tuple[str, ...]
    here: str

    @classmethod
    def of(cls, words: Sequence[Any], varied: Collection[str], known: Collection[str]) -> "Command":
        """Check a command. Its program and its script are found from the present folder."""
        if isinstance(words, str) or not words:
            raise OplearnError(
                "The solver is a function, or a command as a list of words, such as "
                "['python', 'solve.py', '--width', '{width}']."
            )
        program, *others = map(str, words)
        used = {name for word in others for name in _PLACEHOLDER.findall(word)}
        for name in used - {*varied, *known, "table", "run", "here"}:
            raise unknown("placeholder", name, [*varied, *known, "table", "run", "here"])
        if "table" not in used and (unused := [k for k in (*varied, *known) if k not in used]):
            raise OplearnError(
                f"The command does not get {listing(unused)}. Put {{{unused[0]}}} among its "
                "arguments, or {table} for the path of a table that holds the design."
            )
        if not (path := shutil.which(program)):
            raise OplearnError(f"There is no program {program!r}. Give each word by itself.")
        others = [
            str(Path(word).absolute()) if word.endswith(_SCRIPTS) and Path(word).is_file() else word
            for word in others
        ]
        return cls((str(Path(path).absolute()), *others), str(Path.cwd()))

    @property
    def identity(self) -> list[str]:
        """Return the words that tell this solver from another. The program may have moved."""
        return [Path(self.words[0]).name, *self.words[1:]]

    @property
    def code(self) -> bytes:
        """Return the content of the scripts among its words."""
        program, *others = (Path(word.replace("{here}", self.here)) for word in self.words)
        scripts = [path for path in others if path.suffix in _SCRIPTS and path.is_file()]
        with suppress(OSError), program.open("rb") as stream:
            scripts += [program] if stream.read(2) == b"#!" else []
        return b"".join(path.read_bytes() for path in scripts)

    def run(self, design: Design, run: RunFiles, timeout: float | None, alive: Path) -> None:
        with run.table.open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream).writerows([["run", *design], [run.folder.name, *design.values()]])
        values = {"table": run.table, "run": run.folder.name, "here": self.here, **design}
        words = [_PLACEHOLDER.sub(lambda match: str(values[match[1]]), w) for w in self.words[1:]]
        _supervised([self.words[0], *words], run.folder, run, timeout, alive)


@dataclass(frozen=True)
class Function:
    """A function of the inputs by name. If it runs `apart`, each run has a process of its own."""

    solver: Callable[..., Any]
    apart: bool

    @property
    def identity(self) -> list[str]:
        """Return the name that tells this solver from another."""
        return [getattr(self.solver, "__qualname__", type(self.solver).__qualname__)]

    @property
    def code(self) -> bytes:
        return code_of(self.solver).encode()

    def run(self, design: Design, run: RunFiles, timeout: float | None, alive: Path) -> None:
        if self.apart:
            solver = wrap_non_picklable_objects(self.solver, keep_wrapper=False)
            source = getattr(inspect.getmodule(self.solver), "__file__", None) or "."
            path = [*sys.path, str(Path(source).parent)]
            run.call.write_bytes(pickle.dumps(path) + pickle.dumps((solver, design, run.folder)))
            words = [sys.executable, "-m", calling.__name__, str(run.call)]
            _supervised(words, Path.cwd(), run, timeout, alive)
            run.call.unlink()
            return
        run.clear()
        try:
            calling.call(self.solver, design, run.folder)
        except (Exception, SystemExit) as error:  # whatever the solver raises is its failure
            write_text(run.log, traceback.format_exc())
            write_text(run.status, f"the solver raised {type(error).__name__}")
        else:
            write_text(run.status, "")


def _supervised(
    words: list[str], directory: Path, run: RunFiles, timeout: float | None, alive: Path
) -> None:
    """Run these words until they end, or until the file `alive` is gone."""
    settings = map(str, (run.folder, timeout or "inf", directory))
    line = [sys.executable, "-m", supervisor.__name__, *settings, *words]
    with subprocess.Popen(line, stdin=subprocess.PIPE, start_new_session=True) as process:
        while process.poll() is None and alive.exists():
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
