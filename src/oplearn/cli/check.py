"""`oplearn check`."""

from typing import Annotated, Any

import typer
from typer import Option

from oplearn.cli import options
from oplearn.cli.reading import selection


@options.including(selection)
def check(
    model: options.Model,
    source: options.Sources,
    physics: Annotated[str, Option(metavar="FILE.py:NAME", help=options.PHYSICS)],
    selection: dict[str, Any],
    steps: Annotated[int, Option(metavar="N", help="Of a rollout: how many new frames.")] = 1,
    device: options.Device = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Estimate the error of each prediction from the equation's residual, with no solved run."""
    from oplearn.analysis.residual_error import estimate_error
    from oplearn.base.files import to_json
    from oplearn.cli.printing import table
    from oplearn.report.verdict import number
    from oplearn.surrogate.surrogate import Surrogate, engine_of
    from oplearn.workflows.equation import open_residual
    from oplearn.workflows.sources import open_for

    surrogate, residual = Surrogate.load(model, device=device), open_residual(physics)
    data = open_for(source, engine_of(surrogate).schema, outputs=False, **selection)
    errors = estimate_error(surrogate, data, residual, steps=steps)
    if json:
        error_lists = {name: values.tolist() for name, values in errors.items()}
        typer.echo(to_json({"runs": data.names, "relative_l2": error_lists}, 2))
        return
    rows = (
        [run, *map(number, run_errors)]
        for run, *run_errors in zip(data.names, *errors.values(), strict=True)
    )
    table("Estimated relative L2 error", ["run", *errors], rows)
