"""The commands that take a model and samples: `predict`, `rollout`, `evaluate` and `calibrate`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from oplearn.cli import options
from oplearn.cli.reading import selection

RESULTS = "For the results: .h5, .npz, .nc, .zarr, .vtu, .pvd (time) or .csv (scalars)."
Strict = Annotated[bool, Option("--strict", help="Refuse out-of-distribution inputs.")]
BatchSize = Annotated[
    int | None, Option(metavar="N", help="How many samples to predict at a time.")
]


@options.including(selection)
def predict(
    model: options.Model,
    source: options.Sources,
    out: Annotated[Path, Option(metavar="FILE", help=f"{RESULTS} Or an OpenFOAM case to start.")],
    selection: dict[str, Any],
    strict: Strict = False,
    extrapolate: options.Extrapolate = False,
    quiet: options.Quiet = False,
    batch_size: BatchSize = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    force: options.Force = False,
) -> None:
    """Write a model's predictions beside their inputs, with the error bars if it has them."""
    from oplearn.io.formats.openfoam import is_openfoam_case
    from oplearn.io.writers.save import written_to
    from oplearn.surrogate.surrogate import engine_of
    from oplearn.workflows.initial_fields import start_case
    from oplearn.workflows.predict import Writing, predict_to_file

    surrogate = options.load_model(model, device, force=force)
    if is_openfoam_case(out):
        checks = {"strict": strict, "extrapolate": extrapolate}
        files = start_case(engine_of(surrogate), source, out, selection, **checks)
        if not quiet:
            typer.echo(f"Wrote the initial fields {' and '.join(map(str, files))}.")
        return
    writing = Writing(strict, extrapolate, overwrite, batch_size)
    names, promise = predict_to_file(surrogate, source, out, writing, **selection)
    if not quiet:
        typer.echo(f"Wrote {written_to(out, names)}. Samples: {len(names)}. {promise}".strip())


@options.including(selection)
def rollout(
    model: options.Model,
    source: options.Sources,
    steps: Annotated[int, Option(metavar="N", help="How many new frames.")],
    out: Annotated[Path, Option(metavar="FILE", help=RESULTS)],
    selection: dict[str, Any],
    given: Annotated[
        int | None, Option(metavar="N", help="The frames to start from. Default: as in training.")
    ] = None,
    strict: Strict = False,
    extrapolate: options.Extrapolate = False,
    quiet: options.Quiet = False,
    batch_size: BatchSize = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    force: options.Force = False,
) -> None:
    """Step on in time from the first frames of a source, and compare with its later ones."""
    from oplearn.cli.show_model import show_steps
    from oplearn.io.writers.save import written_to
    from oplearn.workflows.predict import Writing, rollout_to_file

    surrogate = options.load_model(model, device, force=force)
    writing = Writing(strict, extrapolate, overwrite, batch_size)
    names, evaluation = rollout_to_file(
        surrogate, source, out, steps, writing, given=given, **selection
    )
    if quiet:
        return
    typer.echo(f"Wrote {steps} new frames to {written_to(out, names)}. Samples: {len(names)}.")
    if evaluation:
        show_steps(evaluation.by_step, evaluation.persistence_by_step)


@options.including(selection)
def evaluate(
    model: options.Model,
    source: options.Sources,
    selection: dict[str, Any],
    skip_bad: options.SkipBad = False,
    batch_size: BatchSize = None,
    device: options.Device = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score a model on samples whose outputs are known."""
    from oplearn.cli.show_model import show_evaluation
    from oplearn.surrogate.surrogate import Surrogate, engine_of, evaluated
    from oplearn.workflows.sources import open_for

    engine = engine_of(Surrogate.load(model, device=device))
    data = open_for(source, engine.schema, **selection)
    evaluation = evaluated(engine, data, batch_size=batch_size, skip_bad=skip_bad)
    show_evaluation(evaluation, engine.record, json=json)


@options.including(selection)
def calibrate(
    model: options.Model,
    source: options.Sources,
    out: Annotated[Path, Option(metavar="FILE", help="The new model file.")],
    selection: dict[str, Any],
    coverage: Annotated[
        float,
        Option(metavar="SHARE", help="The share of new runs that the error bars are to contain."),
    ] = 0.9,
    pointwise: Annotated[
        bool,
        Option("--pointwise", help="Contain that share of all nodes, instead of whole fields."),
    ] = False,
    skip_bad: options.SkipBad = False,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    force: options.Force = False,
) -> None:
    """Give a model error bars, from samples that it has never seen."""
    from oplearn.analysis import calibration
    from oplearn.surrogate.surrogate import engine_of
    from oplearn.workflows.calibrated_file import check_calibrated_target, save_calibrated
    from oplearn.workflows.sources import open_for

    check_calibrated_target(out, model, overwrite=overwrite)
    surrogate = options.load_model(model, device, force=force, whole=True)
    unseen = open_for(source, engine_of(surrogate).schema, **selection)
    surrogate = calibration.calibrate(
        surrogate, unseen, coverage=coverage, pointwise=pointwise, skip_bad=skip_bad
    )
    save_calibrated(surrogate, out)
    typer.echo(f"Wrote {out}. {surrogate.promise}")
