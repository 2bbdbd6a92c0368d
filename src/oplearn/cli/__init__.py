"""The `oplearn` command. Each command imports the library only when it runs, so help is quick."""

import signal
import sys
import warnings
from typing import Annotated, Any

import typer

import oplearn
from oplearn.base.errors import OplearnError, OplearnWarning
from oplearn.cli.benchmark import benchmark
from oplearn.cli.export import export
from oplearn.cli.fit import fit, tune
from oplearn.cli.generate import generate
from oplearn.cli.inspect import inspect
from oplearn.cli.invert import invert
from oplearn.cli.lesson import lesson
from oplearn.cli.use import calibrate, evaluate, predict, rollout

app = typer.Typer(
    help="Learn a fast surrogate of a PDE from its simulations, and see how far to trust it.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: tuple[Any, ...] = (
    *(fit, predict, rollout, evaluate, calibrate, invert, export, tune),
    *(generate, inspect, benchmark, lesson),
)
for command in _COMMANDS:
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"oplearn {oplearn.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if issubclass(category, OplearnWarning):
            typer.echo(f"Warning: {message}", err=True)
        else:
            usual(message, category, *rest, **more)

    warnings.showwarning = show
    try:
        app(prog_name="oplearn")
    except OplearnError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: Out of memory. Try a stride, a smaller batch size or a smaller network.")
