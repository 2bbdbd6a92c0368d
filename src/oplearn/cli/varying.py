"""The commands that vary a model's scalar inputs: `sensitivity` and `suggest`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from oplearn.base.errors import OplearnError, listing
from oplearn.cli import options
from oplearn.cli.printing import heading, section, table

Known = Annotated[
    list[str] | None,
    Option(metavar="INPUT=VALUE", help="Fix an input: a number, a category or a file. Repeatable."),
]
Constraints = Annotated[
    list[str] | None, Option(metavar="FORMULA", help="Such as 'peak <= 150'. Repeatable.")
]
Objective = Annotated[
    str | None, Option(metavar="FORMULA", help="A quantity to minimise, such as mass.")
]
_OVER = "Its bounds, in place of those of training."
_QUANTILES = (0.05, 0.5, 0.95)


def sensitivity(
    model: options.Model,
    quantity: Annotated[
        str, Argument(metavar="FORMULA", help="One number for each run, such as 'max(abs(u))'.")
    ],
    over: Annotated[
        list[str] | None,
        Option(metavar="INPUT=LOW:HIGH", help=f"{_OVER} Or 'a=normal(18, 2)'. Repeatable."),
    ] = None,
    known: Known = None,
    samples: Annotated[
        int | None, Option(metavar="N", help="Base samples of the Sobol design, a power of two.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="For the picture: .png.")] = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    extrapolate: options.Extrapolate = False,
    seed: options.Seed = 0,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    force: options.Force = False,
) -> None:
    """Find how much a quantity varies with the scalar inputs, and which of them matter."""
    from oplearn.workflows.varying import sensitivity_to_file

    surrogate = options.load_model(model, device, force=force)
    stated = read_over(over, surrogate), options.pairs(known, "--known")
    analysis = sensitivity_to_file(
        surrogate,
        quantity,
        out,
        *stated,
        samples=samples,
        extrapolate=extrapolate,
        seed=seed,
        overwrite=overwrite,
    )
    _show_sensitivity(quantity, analysis, json=json)
    if out:
        typer.echo(f"Wrote {out}.", err=json)


def suggest(
    model: options.Model,
    count: Annotated[int, Argument(metavar="COUNT", help="How many runs.")],
    out: Annotated[
        Path, Option(metavar="FILE", help="A .csv file for the new runs. A picture goes beside it.")
    ],
    over: Annotated[
        list[str] | None, Option(metavar="INPUT=LOW:HIGH", help=f"{_OVER} Repeatable.")
    ] = None,
    known: Known = None,
    outputs: Annotated[
        str | None, Option(metavar="NAMES", help="Those whose error is to fall. Default: all.")
    ] = None,
    objective: Objective = None,
    constraint: Constraints = None,
    candidates: Annotated[
        list[str] | None,
        Option(metavar="SOURCE", help="Choose from these: a table, or files with input fields."),
    ] = None,
    method: Annotated[str, Option(metavar="NAME", help="auto, uncertainty or spread.")] = "auto",
    extrapolate: options.Extrapolate = False,
    seed: options.Seed = 0,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    force: options.Force = False,
) -> None:
    """Name the runs to simulate next."""
    from oplearn.workflows.varying import suggest_to_file

    surrogate = options.load_model(model, device, force=force)
    stated = read_over(over, surrogate), options.pairs(known, "--known"), candidates
    suggestions, written = suggest_to_file(
        surrogate,
        count,
        out,
        *stated,
        outputs=options.names(outputs) or (),
        objective=objective,
        constraints=constraint or (),
        method=method,
        extrapolate=extrapolate,
        seed=seed,
        overwrite=overwrite,
    )
    reason = {
        "improvement": "promise most",
        "uncertainty": "tell the model most",
        "spread": "fill the gaps",
    }[suggestions.method]
    typer.echo(
        f"Wrote {' and '.join(map(str, written))}. Runs: {count}, where they {reason} "
        f"(method {suggestions.method}). The most useful comes first."
    )


def read_over(texts: list[str] | None, model: Any) -> dict[str, Any]:
    """Read `--over a=8:28`, `--over 'a=normal(18, 2)'` and a category's `--over alloy=Al,Ti`."""
    from oplearn.surrogate.surrogate import engine_of

    fields, over = engine_of(model).schema.inputs, dict[str, Any]()
    for name, text in options.pairs(texts, "--over").items():
        if categories := fields[name].categories if name in fields else ():
            over[name] = [text] if text in categories else options.names(text)
        elif (
            name in fields
            and fields[name].is_choice
            and re.fullmatch(r"(-?\d+(\.\d+)?,)+-?\d+(\.\d+)?", text)
        ):
            over[name] = set(map(float, text.split(",")))
        else:
            over[name] = read_range(name, text)
    return over


def read_range(name: str, text: str) -> Any:
    """Return the bounds or the distribution that a text states."""
    from scipy import stats

    call = re.fullmatch(r"(\w+)\s*\((.*)\)", text)
    kind, words = (call[1], call[2].split(",")) if call else ("", text.split(":"))
    try:
        numbers = [float(word) for word in words]
    except ValueError:
        numbers = []
    match kind, numbers:
        case "" | "uniform", [low, high]:
            return low, high
        case "normal", [mean, deviation] if deviation > 0:
            return stats.norm(mean, deviation)
        case "lognormal", [median, deviation] if median > 0 and deviation > 0:
            return stats.lognorm(deviation, scale=median)
        case "triangular", [low, mode, high] if low <= mode <= high and low < high:
            return stats.triang((mode - low) / (high - low), low, high - low)
    raise OplearnError(
        f"Cannot read --over {name}={text}. It takes LOW:HIGH, as in {name}=0.5:2, or one of "
        "normal(MEAN, SD), lognormal(MEDIAN, SD OF THE LOG) and triangular(LOW, MODE, HIGH)."
    )


def _show_sensitivity(quantity: str, analysis: Any, *, json: bool) -> None:
    import numpy as np

    from oplearn.base.files import to_json

    def drawn(values: Any) -> str:
        if values.dtype.kind == "U":
            return listing(np.unique(values).tolist())
        return f"{values.min():.5g} to {values.max():.5g}"

    quantiles = dict(
        zip(_QUANTILES, np.quantile(analysis.values, _QUANTILES).tolist(), strict=True)
    )
    if json:
        kept = {k: v for k, v in vars(analysis).items() if k not in ("values", "draws")}
        typer.echo(to_json(kept | {"quantiles": quantiles}, 2))
        return
    heading(f"{quantity}: mean {analysis.mean:.6g}, standard deviation {analysis.std:.3g}")
    outside = "not known" if np.isnan(analysis.outside) else f"{analysis.outside:.1%}"
    lines = [
        f"Quantiles: {listing(f'{share:.0%} {value:.6g}' for share, value in quantiles.items())}.",
        f"Draws outside the region of training: {outside}.",
        "The model's own error is not in these figures.",
    ]
    rows = [
        [
            label,
            drawn(analysis.draws[label]),
            "{:.2f} ({:.2f} to {:.2f})".format(
                analysis.first[label], *analysis.first_interval[label]
            ),
            "{:.2f} ({:.2f} to {:.2f})".format(
                analysis.total[label], *analysis.total_interval[label]
            ),
        ]
        for label in sorted(analysis.total, key=analysis.total.get, reverse=True)
    ]
    heads = ["input", "drawn from", "first order", "total"]
    table("Shares of its variance (Sobol indices, with 95% intervals)", heads, rows)
    section("Spread", lines)
