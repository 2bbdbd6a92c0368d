"""`oplearn generate`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from oplearn.cli import options


def generate(
    problem: Annotated[str, Argument(help="Such as darcy, poisson or navier-stokes.")],
    samples: Annotated[int, Option(metavar="N", help="How many to draw.")],
    out: Annotated[
        Path, Option(metavar="FILE", help="A .h5, .npz, .nc, .zarr, .vtu or .pvd file.")
    ],
    seed: options.Seed = 0,
    resolution: options.Resolution = None,
    shifted: Annotated[bool, Option("--shifted", help="Draw out-of-distribution inputs.")] = False,
    constant: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A physical constant, such as speed=0.2."),
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Processes. Default: one for each core.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Solve a built-in problem for random inputs, and write the samples."""
    from oplearn import problems
    from oplearn.io.record import Record
    from oplearn.io.writers.result import Result
    from oplearn.io.writers.save import check_format, check_place, save_blocks, written_to

    equation = problems.get(problem, **options.settings(constant))
    check_place(out, range(samples), "generate", overwrite=overwrite)
    draw = partial(equation.generate, seed=seed, resolution=resolution, shifted=shifted)
    first = draw(min(samples, 1), workers=1)  # shows the fields, before the long work
    check_format(Result(first, first.fields, first.outputs), out)
    data = draw(samples, workers=workers)
    save_blocks([data], samples, out, Record("generate"))
    typer.echo(f"Wrote {written_to(out, range(samples))}. Samples: {samples}.")
