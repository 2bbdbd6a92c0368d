"""Independent tasks on every core, with results in the order of the tasks."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from joblib import Parallel, delayed
from joblib.parallel import LokyBackend, get_active_backend

T = TypeVar("T")
R = TypeVar("R")


def parallel_map(work: Callable[[T], R], tasks: Iterable[T], *, workers: int | None) -> Iterable[R]:
    """Compute `map(work, tasks)` in parallel.

    With `workers=None`, `joblib.parallel_config` decides, or else all cores are used.
    """
    if workers == 1:
        return map(work, tasks)
    backend, configured = get_active_backend()
    # Results that arrive one by one keep the progress bar moving; not every back end can do that.
    return_as = "generator" if backend.supports_return_generator else "list"
    local = isinstance(backend, LokyBackend) and os.name == "posix"
    setup = {"initializer": _end_with_parent, "initargs": (os.getpid(),)} if local else {}
    parallel = Parallel(workers or configured or -1, return_as=return_as, **setup)
    return parallel(delayed(work)(task) for task in tasks)


def _end_with_parent(parent: int) -> None:
    """Make this worker exit once its parent is gone. After `kill -9` it would wait for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
