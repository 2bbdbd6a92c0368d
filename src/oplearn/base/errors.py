"""The bases of every refusal and warning, and the phrases that they share."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")

_NOT_CALLERS = ("oplearn", "contextlib")


class OplearnError(Exception):
    """A refusal. Its message names the cause and, where there is one, the remedy."""


class OplearnWarning(UserWarning):
    """A warning that the work goes on, but its result may not be what you expect."""


def warn(message: str) -> None:
    """Warn at the line that called into oplearn, and every time, even from a loop."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _NOT_CALLERS:
        frame = frame.f_back
    place = frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__")
    warnings.warn_explicit(message, OplearnWarning, *place)


def listing(names: Iterable[object], limit: int = 12) -> str:
    """Return the names as a text such as `a, b, c`, cut off after `limit` names."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + rest if words else "none"


def unknown(kind: str, name: object, known: Iterable[str], where: str = "") -> OplearnError:
    """Return the refusal of a misspelt name, with the known names and the nearest match."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name), known, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    place = f" in {where}" if where else ""
    return OplearnError(
        f"There is no {kind} {name!r}{place}; there are: {listing(known, 30)}.{hint}"
    )


def optional(module: str, extra: str) -> Any:
    """Import a package that comes with one of oplearn's extras."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise OplearnError(
            f"This needs the package {error.name}. Install it with: pip install 'oplearn[{extra}]'"
        ) from error


def lookup(kind: str, name: str, table: Mapping[str, T], where: str = "") -> T:
    """Return `table[name]`, or raise a refusal that lists the choices."""
    if name not in table:
        raise unknown(kind, name, table, where)
    return table[name]
