"""`oplearn minimize`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from oplearn.base.errors import listing
from oplearn.cli import options
from oplearn.cli.printing import heading, section, table
from oplearn.cli.varying import Constraints, Known, read_over

if TYPE_CHECKING:
    from oplearn.analysis.design import Solution


def minimize(
    model: options.Model,
    objective: Annotated[
        str,
        Argument(
            metavar="FORMULA", help="The quantity to minimise, such as mass or 'max(stress)'."
        ),
    ],
    constraint: Constraints = None,
    over: Annotated[
        list[str] | None,
        Option(
            metavar="INPUT=LOW:HIGH",
            help="Bounds of an input, in place of its range of training. Repeatable.",
        ),
    ] = None,
    known: Known = None,
    safe: Annotated[
        bool, Option("--safe", help="Meet the constraints even at the worse end of the error bars.")
    ] = False,
    extrapolate: options.Extrapolate = False,
    starts: Annotated[
        int, Option(metavar="N", help="The number of starting points of the optimiser.")
    ] = 8,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="For the design, as in predict. A picture goes beside it."),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of tables.")] = False,
    seed: options.Seed = 0,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    force: options.Force = False,
) -> None:
    """Find the scalar inputs for which a quantity is least, under constraints."""
    from oplearn.workflows.design import minimize_to_file

    surrogate, constraints = options.load_model(model, device, force=force), constraint or []
    stated = read_over(over, surrogate), options.pairs(known, "--known")
    search: dict[str, Any] = {
        "safe": safe,
        "extrapolate": extrapolate,
        "starts": starts,
        "seed": seed,
    }
    solution, written = minimize_to_file(
        surrogate, objective, constraints, out, *stated, overwrite=overwrite, **search
    )
    if json:
        _print_json(solution)
    else:
        _show(solution, objective, constraints, surrogate.promise, safe=safe)
    if written:
        typer.echo(f"Wrote {' and '.join(map(str, written))}.", err=json)


def _print_json(solution: "Solution") -> None:
    """Print a design as JSON, with only the scalars among its fields."""
    import numpy as np

    from oplearn.base.files import to_json

    design = solution.design
    scalars = [name for name, values in design.outputs.items() if np.isscalar(values)]
    fields = {
        "inputs": {
            name: np.asarray(design.inputs[name]).tolist() for name in solution.ranges.shapes
        },
        "outputs": {name: design.outputs[name] for name in scalars},
        "band": {name: design.band[name] for name in scalars if design.band},
    }
    typer.echo(to_json(vars(design) | fields, 2))


def _show(
    solution: "Solution", objective: str, constraints: list[str], promise: str | None, *, safe: bool
) -> None:
    import numpy as np

    def span(*arrays: Any) -> str:
        low, high = np.nanmin(arrays), np.nanmax(arrays)
        return f"{low:.6g}" if low == high else f"{low:.6g} to {high:.6g}"

    design, fields, rows = solution.design, solution.values.schema.fields, []
    heading(f"Least {objective}: {design.objective:.6g}")
    values = [value for name in solution.ranges.shapes for value in np.ravel(design.inputs[name])]
    for one, value in zip(solution.ranges.parameters, values, strict=True):
        bounds = listing(map(one.spelt, one.choices)) or span(one.low, one.high)
        note = (
            "on a bound" if one.varies and not one.choices and value in (one.low, one.high) else ""
        )
        best = value if one.categories else span(value)
        rows.append(
            [one.label, best, fields[one.name].unit, bounds if one.varies else "held", note]
        )
    table("Inputs", ["input", "best", "unit", "bounds", ""], rows)
    rows = [
        [
            name,
            span(values),
            fields[name].unit,
            *([span(*design.band[name])] if design.band else []),
        ]
        for name, values in design.outputs.items()
    ]
    table("Predicted", ["output", "value", "unit", *["band"] * bool(design.band)], rows)
    where = " on the band's safe side" if safe else ""
    pairs = zip(constraints, design.constraints, strict=True)
    section("Constraints", [f"{text}: margin {margin:.3g}{where}" for text, margin in pairs])
    lines = [promise] if design.band and promise and not design.out_of_distribution else []
    section("Verdict", [*lines, "This is the model's best. Confirm it with a run of the solver."])
