"""Text and tables on standard output, in which users' names stay plain text."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table


def heading(text: str) -> None:
    _console().print(_visible(text), style="bold", soft_wrap=True)


def section(title: str, lines: Iterable[str]) -> None:
    """Print a heading and its indented lines, or nothing if there are no lines."""
    if lines := list(lines):
        _console().print()
        heading(title)
        for line in lines:
            # Unwrapped, so that a command or a path can be copied.
            _console().print(f"  {_visible(line)}", soft_wrap=True)


def table(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    drawn = Table(
        *(Column(head, overflow="fold") for head in heads), box=None, padding=(0, 0, 0, 2)
    )
    for row in rows:
        drawn.add_row(*map(_visible, row))
    _console().print()
    heading(title)
    _console().print(drawn)


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def _visible(text: str) -> str:
    """Spell out control characters, so that no name in a file can steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
