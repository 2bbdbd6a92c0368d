"""The `oplearn` command. Each command imports the library only when it runs, so help is quick."""

import atexit
import gc
import io
import signal
import sys
import warnings
from typing import Annotated, Any

import typer

import oplearn
from oplearn.base.errors import OplearnError, OplearnWarning
from oplearn.cli.benchmark import benchmark
from oplearn.cli.check import check
from oplearn.cli.drive import drive
from oplearn.cli.explore import explore
from oplearn.cli.export import export
from oplearn.cli.fit import fit, tune
from oplearn.cli.generate import generate
from oplearn.cli.inspect import inspect
from oplearn.cli.invert import invert
from oplearn.cli.lesson import lesson
from oplearn.cli.minimize import minimize
from oplearn.cli.use import calibrate, evaluate, predict, rollout
from oplearn.cli.varying import sensitivity, suggest

_LESS_MEMORY = "Try a stride, a smaller batch size or a smaller network."

app = typer.Typer(
    help="Learn a fast surrogate of a PDE from its simulations, and see how far to trust it.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: tuple[Any, ...] = (
    *(fit, predict, rollout, evaluate, check, calibrate, invert, minimize, sensitivity, suggest),
    *(drive, explore, export, tune, generate, inspect, benchmark, lesson),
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
    # The imports leave millions of objects. To walk over them again and again costs two seconds.
    gc.set_threshold(max(gc.get_threshold()[0], 20_000))
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    default_show = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if issubclass(category, OplearnWarning):
            typer.echo(f"Warning: {message}", err=True)
        else:
            default_show(message, category, *rest, **more)

    warnings.showwarning = show
    try:
        app(prog_name="oplearn")
    except OplearnError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit(f"Error: Out of memory. {_LESS_MEMORY}")
    except RuntimeError as error:
        torch = sys.modules.get("torch")
        if torch and isinstance(error, torch.OutOfMemoryError):
            sys.exit(f"Error: Out of memory on the GPU. {_LESS_MEMORY}")
        if not torch or type(error) is not RuntimeError or sys.flags.dev_mode:
            raise
        # On the CPU, PyTorch has no exception of its own for a failed allocation.
        cause = str(error).partition("\n")[0]
        sys.exit(
            f"Error: Out of memory, or another failure in PyTorch: {cause}. {_LESS_MEMORY} "
            "PYTHONDEVMODE=1 shows the traceback."
        )
