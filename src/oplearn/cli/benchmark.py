"""`oplearn benchmark`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from oplearn.cli import options


def benchmark(
    problems: Annotated[
        str | None, Option(metavar="A,B", help="Default: the seven standard problems.")
    ] = None,
    networks: Annotated[
        str,
        Option(
            metavar="A,B",
            help="As in `fit`, or fno-fourier, fno-large, fno-local. auto gets plain arrays.",
        ),
    ] = "fno",
    minutes: Annotated[
        float | None, Option(metavar="M", help="Wall time for each row. Default: 3 minutes.")
    ] = None,
    epochs: options.Epochs = None,
    seed: options.Seed = 0,
    out: Annotated[
        Path, Option(metavar="DIR", help="The rows that are already there are kept.")
    ] = Path("results/benchmark"),
    overwrite: Annotated[
        bool,
        Option("--overwrite", help="Train the chosen rows anew, and replace files in the way."),
    ] = False,
    device: options.Device = None,
) -> None:
    """Train networks on the built-in problems, and write the table of errors.

    Repeat the command to go on after a stop.
    """
    with options.telling_of_interruption():
        from oplearn.workflows.benchmark import Benchmark

        chosen = Benchmark(out, minutes, epochs, seed, overwrite, device)
        table = chosen.run(options.names(problems), options.names(networks) or [])
    typer.echo(f"{table}\nThe table, its JSON and the pictures are in {out}.")
