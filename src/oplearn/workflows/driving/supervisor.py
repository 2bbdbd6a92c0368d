"""Runs one solver, as a process of its own that outlives a killed `drive` just enough to end it.

    python -m oplearn.workflows.driving.supervisor FOLDER TIMEOUT DIRECTORY WORD...

It stops the solver once its own standard input closes. If the solver ends by itself or runs out of
time, it writes FOLDER.status: empty for a success, and else the reason for the failure.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from oplearn.base.files import locked, write_text
from oplearn.workflows.driving.run_files import RunFiles

_GRACE = 2  # seconds between the request to end and the end


def supervise(run: RunFiles, timeout: float, directory: str, words: list[str]) -> None:
    abandoned = threading.Event()
    threading.Thread(target=_set_at_end_of_input, args=[abandoned], daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: abandoned.set())
    with locked(run.lock, wait=True):  # An earlier supervisor may still be at work.
        if run.status.exists() or abandoned.is_set():
            return
        run.clear()
        with run.log.open("wb") as log:
            try:
                solver = subprocess.Popen(
                    words,
                    cwd=directory,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                write_text(run.status, f"{words[0]} could not be started: {error.strerror}")
                return
        deadline = time.monotonic() + timeout
        while solver.poll() is None and time.monotonic() < deadline and not abandoned.wait(0.01):
            pass
        code = solver.poll()
        if code == 0:
            write_text(run.status, "")
        _end(solver)
        # Slurm signals all processes of a job at once, and that is no failure of the design.
        if code != 0 and not abandoned.wait(0.1):
            ending = f"took over {timeout:g} s" if code is None else f"ended with the status {code}"
            write_text(run.status, f"the solver {ending}")


def _set_at_end_of_input(event: threading.Event) -> None:
    os.read(0, 1)
    event.set()


def _end(solver: subprocess.Popen[bytes]) -> None:
    """End the solver and all that it has started. `mpirun` needs the request, to tell its ranks."""
    if not hasattr(os, "killpg"):
        solver.kill()
        return
    with suppress(ProcessLookupError):
        os.killpg(solver.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            solver.wait(_GRACE)
        os.killpg(solver.pid, signal.SIGKILL)


if __name__ == "__main__":
    supervise(RunFiles(Path(sys.argv[1])), float(sys.argv[2]), sys.argv[3], sys.argv[4:])
