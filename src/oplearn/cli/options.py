"""Arguments that several commands share, and the reading of their text."""

import shlex
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from glob import has_magic
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from oplearn.base.errors import OplearnError, warn
from oplearn.base.files import valid_text

Sources = Annotated[
    list[str], Argument(metavar="SOURCE...", help="A problem's name, or files, folders and globs.")
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file, or the folder of a run.")]
Stride = Annotated[int, Option(metavar="N", help="Keep every N-th node along each spatial axis.")]
Samples = Annotated[str | None, Option(metavar="START:STOP", help="Keep only these samples.")]
Resolution = Annotated[int | None, Option(metavar="N", help="A problem's nodes along each axis.")]
Points = Annotated[
    str | None, Option(metavar="NAME", help="The array of coordinates; of meshes, nodes or cells.")
]
Split = Annotated[
    str | None,
    Option(metavar="NAME", help="Of a problem: train, validation, test (default), shifted."),
]
SkipBad = Annotated[
    bool, Option("--skip-bad", help="Leave out and count failed runs (NaN or infinity).")
]
Device = Annotated[
    str | None, Option(metavar="NAME", help="cpu or cuda. The default is the GPU if there is one.")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a file that this command did not write.")
]
Seed = Annotated[int, Option(metavar="S", help="The seed of all random choices.")]
Epochs = Annotated[
    int | None, Option(metavar="E", help="A budget of passes over the data; reproducible.")
]
PHYSICS = "The equation's residual: a function in a Python file, or a built-in problem's name."
Quiet = Annotated[
    bool, Option("--quiet", help="Print only warnings and errors. The results are in the files.")
]
Extrapolate = Annotated[
    bool, Option("--extrapolate", help="Allow inputs far outside the region of the training runs.")
]
Force = Annotated[
    bool, Option("--force", help="Use a model even if it does not beat the mean field.")
]


def load_model(path: Path, device: str | None, *, force: bool, whole: bool = False) -> Any:
    """Load a surrogate. Unless the user insists, it loses the outputs that should not be used.

    It is refused if none is left. With `whole` it keeps them all, as long as one can be used.
    """
    from oplearn.surrogate.engine import usable_part
    from oplearn.surrogate.inputs import unusable_warnings
    from oplearn.surrogate.surrogate import Surrogate, engine_of

    model = Surrogate.load(path, device=device)
    for message in () if force else unusable_warnings(engine_of(model)):
        usable = usable_part(engine_of(model))
        if usable.unusable:
            raise OplearnError(f"{message} To use it regardless, add --force.")
        if not whole:
            warn(f"{message} That is left out, unless you add --force.")
            return Surrogate(usable)
    return model


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def pairs(texts: list[str] | None, flag: str) -> dict[str, str]:
    for text in texts or ():
        if "=" not in text:
            raise OplearnError(f"{flag} takes NAME=VALUE, not {text!r}.")
    return {k.strip(): v.strip() for k, _, v in (text.partition("=") for text in texts or ())}


def settings(texts: list[str] | None) -> dict[str, Any]:
    """Read the settings in flags such as `--set width=16 --set basis=sine --set scaling.k=log`."""
    by_name: dict[str, Any] = {}
    for key, text in pairs(texts, "--set").items():
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:  # a word needs no quotes
            value = text
        table, dot, entry = key.partition(".")
        if dot and not isinstance(by_name.get(table, {}), dict):
            raise OplearnError(f"--set gives both {table} and {key}.")
        by_name[table] = by_name.get(table, {}) | {entry: value} if dot else value
    return by_name


def sample_range(text: str | None) -> slice | None:
    if text is None:
        return None
    try:
        return slice(*(int(end) if end.strip() else None for end in text.split(":")))
    except (TypeError, ValueError):
        raise OplearnError(f"--samples takes START:STOP, as in 0:1000, not {text!r}.") from None


def recorded_command(words: list[str]) -> str:
    """Return the command line for a model's record, without the folders that lead to its files."""

    def shortened(word: str) -> str:
        flag, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
        path = Path(value)
        if not (path.anchor or value.startswith(("~", ".."))):
            return word
        # A glob keeps its folder, since "*.npz" alone says nothing.
        kept = 2 if has_magic(path.name) and len(path.parts) > 2 else 1
        return flag + equals + "/".join(path.parts[-kept:])

    return valid_text(shlex.join(["oplearn", *map(shortened, words)]))


def including(group: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command the flags of `group`, in place of its parameter of that name."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        flags = signature(group).parameters

        @wraps(command)
        def run(**given: Any) -> Any:
            grouped = group(**{name: given.pop(name) for name in flags})
            return command(**given, **{group.__name__: grouped})

        parameters = [
            one
            for name, parameter in signature(command).parameters.items()
            for one in (flags.values() if name == group.__name__ else [parameter])
        ]
        parameters = [one.replace(kind=Parameter.KEYWORD_ONLY) for one in parameters]
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {one.name: one.annotation for one in parameters}
        return run

    return decorate


@contextmanager
def telling_of_interruption() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as stop:
        typer.echo(str(stop) or "Stopped.", err=True)
        raise typer.Exit(130) from None
