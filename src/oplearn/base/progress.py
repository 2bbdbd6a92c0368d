"""Live progress and notices on standard error, for work that takes a while."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Update = Callable[[float, str], None]

LOG_SECONDS = 15

_hidden = ContextVar("hidden", default=False)


@contextmanager
def silenced(quiet: bool) -> Iterator[None]:
    """If `quiet`, hide the progress and the notices of all work within, however deep it lies."""
    token = _hidden.set(quiet or _hidden.get())
    try:
        yield
    finally:
        _hidden.reset(token)


def notify(message: str) -> None:
    """Print a line for the user, unless the work is `silenced`."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not _hidden.get():
        console.print(message)


@contextmanager
def progress(title: str, *, show: bool = True) -> Iterator[Update]:
    """Yield `update(share done, remark)`: a bar in a terminal, an occasional line in a log."""
    console = Console(stderr=True)
    if not show or _hidden.get():
        yield lambda share, remark: None
    elif console.is_terminal or console.is_jupyter:
        title_column = TextColumn("{task.description}", markup=False)
        remark_column = TextColumn("{task.fields[remark]}", markup=False)
        columns = (title_column, BarColumn(24), TaskProgressColumn(), TimeElapsedColumn())
        with Progress(*columns, remark_column, console=console, refresh_per_second=2) as bar:
            task = bar.add_task(title, total=1.0, remark="")
            yield lambda share, remark: bar.update(task, completed=share, remark=remark)
    else:
        printed = time.monotonic()

        def log(share: float, remark: str) -> None:
            nonlocal printed
            if time.monotonic() - printed >= LOG_SECONDS:
                printed = time.monotonic()
                notify(f"{title} {share:.0%} {remark}")

        yield log
