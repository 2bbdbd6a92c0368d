"""`oplearn drive`."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from oplearn.base.errors import OplearnError, optional
from oplearn.base.functions import function_in
from oplearn.cli import options
from oplearn.cli.printing import heading, section, table
from oplearn.cli.reading import Texts
from oplearn.cli.varying import Constraints, Objective, read_range


def drive(
    command: Annotated[
        list[str],
        Argument(
            metavar="-- SOLVER...",
            help="A command with {INPUT} or {table} in its words, or a function as FILE.py:NAME.",
        ),
    ],
    over: Annotated[
        list[str], Option(metavar="INPUT=LOW:HIGH", help="Bounds, or choices as a,b,c. Repeatable.")
    ],
    runs: Annotated[int, Option(metavar="N", help="The most runs of the solver.")],
    out: Annotated[Path, Option(metavar="DIR", help="The study's folder.")],
    known: Annotated[
        Texts, Option(metavar="INPUT=VALUE", help="Hold an input. Repeatable.")
    ] = None,
    objective: Objective = None,
    constraint: Constraints = None,
    outputs: Annotated[
        str | None, Option(metavar="NAMES", help="Those to keep and to learn. Default: all.")
    ] = None,
    quantity: Annotated[
        Texts, Option(metavar="NAME=FORMULA", help="A scalar output such as 'peak=max(mises(S))'.")
    ] = None,
    error: Annotated[
        float | None, Option(metavar="E", help="Stop once the model states this relative error.")
    ] = None,
    data: Annotated[Texts, Option(metavar="SOURCE", help="Runs that you have already.")] = None,
    jobs: Annotated[int, Option(metavar="N", help="How many runs go side by side.")] = 1,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers make the runs.")
    ] = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="After which a run counts as failed.")
    ] = None,
    missing: Annotated[
        float | None, Option(metavar="VALUE", help="What the solver writes if it has no result.")
    ] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="The budget of the fit.")] = None,
    coverage: Annotated[
        float | None, Option(metavar="SHARE", help="Give the model prediction intervals.")
    ] = None,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
) -> None:
    """Run your solver in a loop, to find the best design or to make a model accurate.

    Repeat the command to go on after a stop.
    """
    with options.telling_of_interruption(), ExitStack() as stack:
        import joblib

        import oplearn

        if scheduler:
            stack.enter_context(optional("distributed", "cluster").Client(scheduler))
            stack.enter_context(joblib.parallel_config(backend="dask"))
        is_function = len(command) == 1 and re.fullmatch(r".*\.py:\w+", command[0])
        study = oplearn.drive(
            function_in(command[0]) if is_function else command,
            over={k: _stated(k, text) for k, text in options.pairs(over, "--over").items()},
            runs=runs,
            known={k: _value(text) for k, text in options.pairs(known, "--known").items()},
            out=out,
            objective=objective,
            constraints=constraint or (),
            outputs=options.names(outputs) or (),
            quantities=options.pairs(quantity, "--quantity"),
            error=error,
            data=data or None,
            jobs=jobs,
            timeout=timeout,
            missing=missing,
            minutes=minutes,
            coverage=coverage,
            seed=seed,
            quiet=quiet,
        )
    if not quiet:
        _show(study, objective, constraint or [], out)
    if objective and study.best is None:
        raise typer.Exit(1)


def _stated(name: str, text: str) -> Any:
    """Return the bounds or the choices of `--over`."""
    if ":" in text:
        return read_range(name, text)
    choices = [_value(word) for word in options.names(text) or ()]
    if any(isinstance(one, str) for one in choices):
        return options.names(text)
    if len(choices) < 3:  # 8,28 may well be meant as bounds, and 0,5 as a half
        raise OplearnError(
            f"--over takes bounds as {name}=LOW:HIGH. For a choice between two numbers, name one "
            "of them twice."
        )
    return set(choices)


def _value(text: str) -> Any:
    try:
        return int(text) if re.fullmatch(r"-?\d+", text) else float(text)
    except ValueError:
        return text


def _show(study: Any, objective: str | None, constraints: list[str], out: Path) -> None:
    from oplearn.cli.show_model import show_scores

    show_scores(study.model.record)
    section("Failed runs", [f"{name}: {reason}" for name, reason in study.failed.items()][:12])
    if best := study.best:
        typer.echo()
        heading(f"Least {objective}: {best.objective:.6g}, in the solver's {best.name}")
        for title, values in {"input": best.inputs, "output": best.outputs}.items():
            rows = [
                [name, value if isinstance(value, str) else f"{value:.6g}"]
                for name, value in values.items()
                if isinstance(value, str | int | float)
            ]
            table(f"Its {title}s", [title, "value"], rows)
        pairs = zip(constraints, best.constraints, strict=True)
        section("Constraints", [f"{text}: margin {margin:.3g}" for text, margin in pairs])
    typer.echo(
        f"\nModel:    {out}\nReport:   {out / 'report.html'}\nProgress: {out / 'progress.png'}\n"
        f"All runs: {out / 'solver' / 'runs.csv'}"
    )
