"""`oplearn generate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from oplearn.cli import options


def generate(
    problem: Annotated[str, Argument(help="Such as darcy, poisson or navier-stokes.")],
    samples: Annotated[int, Option(metavar="N", help="How many to draw.")],
    out: Annotated[Path, Option(metavar="FILE", help="A .h5, .npz or .vtu file.")],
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
    from oplearn.io.writers.save import check_result, save_blocks, written_to

    equation = problems.get(problem, **options.settings(constant))
    check_result(out, samples, "generate", overwrite=overwrite)
    data = equation.generate(
        samples, seed=seed, resolution=resolution, shifted=shifted, workers=workers
    )
    save_blocks([data], samples, out, Record("generate"))
    typer.echo(f"Wrote {written_to(out, samples)}. Samples: {samples}.")
