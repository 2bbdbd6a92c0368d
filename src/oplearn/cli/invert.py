"""`oplearn invert`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from oplearn.base.errors import OplearnError
from oplearn.cli import options


def invert(
    model: options.Model,
    readings: Annotated[
        Path, Argument(metavar="READINGS", help="A CSV file with columns such as x, y and u.")
    ],
    out: Annotated[
        Path, Option(metavar="FILE", help="For the estimate: .h5, .npz, .nc, .zarr, .vtu or .csv.")
    ],
    noise: Annotated[
        list[str] | None,
        Option(metavar="[OUTPUT=]SIGMA", help="The readings' standard deviation, in their unit."),
    ] = None,
    known: Annotated[
        list[str] | None,
        Option(metavar="INPUT=VALUE", help="A number, or a file that holds it. Repeatable."),
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    force: options.Force = False,
) -> None:
    """Find the inputs that explain noisy readings of an output."""
    from oplearn.cli.show_model import show_inversion
    from oplearn.workflows.inversion import invert_to_file

    surrogate = options.load_model(model, device, force=force)
    deviations, given = _noise(noise), options.pairs(known, "--known")
    inversion = invert_to_file(
        surrogate, readings, out, deviations, given, seed, overwrite=overwrite
    )
    typer.echo(f"Wrote {out}.")
    show_inversion(inversion)


def _noise(texts: list[str] | None) -> float | dict[str, float] | None:
    try:
        if texts and len(texts) == 1 and "=" not in texts[0]:
            return float(texts[0])
        return {name: float(text) for name, text in options.pairs(texts, "--noise").items()} or None
    except ValueError:
        raise OplearnError(f"--noise takes numbers such as 0.01, not {texts}.") from None
