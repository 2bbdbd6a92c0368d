"""`oplearn fit` and `oplearn tune`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from oplearn.base.errors import OplearnError
from oplearn.cli import options
from oplearn.cli.reading import Texts, reading

Validation = Annotated[
    Texts, Option(metavar="SOURCE", help="Samples that choose the model. Default: held-out runs.")
]
Network = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="auto (default of fit), fno, deeponet, cno, rno, transformer, mlp, gp, morph, linear.",
    ),
]
Recipe = Annotated[
    Path | None, Option(metavar="FILE", help="A TOML file of sizes and training settings.")
]
Settings = Annotated[
    Texts, Option("--set", metavar="KEY=VALUE", help="One setting, such as width=16. Repeatable.")
]


@options.including(reading)
def fit(
    source: Annotated[
        Texts,
        typer.Argument(metavar="SOURCE...", help="A problem's name, or files, folders and globs."),
    ] = None,
    *,
    reading: dict[str, Any],
    quantity: Annotated[
        Texts, Option(metavar="NAME=FORMULA", help="A scalar output such as 'peak=max(mises(S))'.")
    ] = None,
    test: Annotated[Texts, Option(metavar="SOURCE", help="Samples to score at the end.")] = None,
    validation: Validation = None,
    network: Network = None,
    start: Annotated[
        Path | None,
        # torchrun takes --start for an abbreviation of its own --start-method.
        Option(
            "--start",
            "--start-from",
            metavar="MODEL",
            help="A model or a run's folder to fine-tune.",
        ),
    ] = None,
    physics: Annotated[str | None, Option(metavar="FILE.py:NAME", help=options.PHYSICS)] = None,
    unlabelled: Annotated[
        Texts, Option(metavar="SOURCE", help="Inputs without outputs, to learn from the residual.")
    ] = None,
    minutes: Annotated[
        float | None, Option(metavar="M", help="A budget of wall time. Default: 3 minutes.")
    ] = None,
    epochs: options.Epochs = None,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The run's folder. Default: a new one under results/."),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with a run that was stopped.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier run.")] = False,
    coverage: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="Give prediction intervals with this coverage, such as 0.9.",
        ),
    ] = None,
    skip_bad: options.SkipBad = False,
    recipe: Recipe = None,
    setting: Settings = None,
    learning_rate: Annotated[
        float | None, Option(metavar="R", help="The highest learning rate of the schedule.")
    ] = None,
    batch_size: Annotated[
        int | None, Option(metavar="N", help="The samples in one training step.")
    ] = None,
    device: options.Device = None,
    quiet: options.Quiet = False,
) -> None:
    """Train a surrogate, and write the model, its metrics, a picture and a report."""
    with options.telling_of_interruption():
        from oplearn.cli.show_model import show_scores
        from oplearn.fitting.recipe import read_recipe
        from oplearn.surrogate.engine import usable_part
        from oplearn.surrogate.surrogate import engine_of
        from oplearn.training.ranks import join
        from oplearn.workflows.job import Job
        from oplearn.workflows.run_folder import RunFolder, default_folder

        if not (named := source or unlabelled):
            raise typer.BadParameter(
                "Name the files of the runs, or a problem.", param_hint="SOURCE"
            )
        if overwrite and out is None:
            raise OplearnError("Name the run that --overwrite is to replace, with --out.")
        settings = read_recipe(recipe) | options.settings(setting)
        words = [word for word in sys.argv[1:] if word not in ("--resume", "--overwrite")]
        job = Job(
            source or None,
            validation=validation,
            test=test,
            network=network,
            start=start,
            physics=physics,
            unlabelled=unlabelled or None,
            recipe=read_recipe(settings, learning_rate=learning_rate, batch_size=batch_size),
            minutes=minutes,
            epochs=epochs,
            seed=seed,
            skip_bad=skip_bad,
            coverage=coverage,
            quantities=options.pairs(quantity, "--quantity"),
            reading=reading,
            command=options.recorded_command(words),
        )
        folder = RunFolder(out or default_folder(named[0], reuse=resume))
        model = job.run(folder.path, resume=resume, overwrite=overwrite, device=device, quiet=quiet)

    if not join().leads:
        return
    if "scored_on" not in model.record:
        raise OplearnError(f"The model has no scores. It is in {folder.model}.")
    if not quiet:
        show_scores(model.record)
        typer.echo(
            f"\nModel:   {folder.model}\nPicture: {folder.picture}\nReport:  {folder.report}"
        )
    if model.record["training"]["ending"] == "diverged" or usable_part(engine_of(model)).unusable:
        raise typer.Exit(1)


@options.including(reading)
def tune(
    source: options.Sources,
    out: Annotated[Path, Option(metavar="DIR", help="The study's folder.")],
    reading: dict[str, Any],
    validation: Validation = None,
    network: Network = None,
    minutes: Annotated[
        float | None, Option(metavar="M", help="The time of all trials together. Default: 10.")
    ] = None,
    trial_minutes: Annotated[
        float | None,
        Option(metavar="M", help="The minutes of one trial. Default: a sixteenth of --minutes."),
    ] = None,
    seed: options.Seed = 0,
    skip_bad: options.SkipBad = False,
    recipe: Recipe = None,
    setting: Settings = None,
    device: options.Device = None,
    quiet: options.Quiet = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Search a network's sizes and training settings, and write the best recipe for `fit`.

    Settings that you give stay fixed. Repeat the command to go on after a stop, or to add a worker.
    """
    with options.telling_of_interruption():
        from oplearn.fitting.recipe import read_recipe
        from oplearn.workflows.job import Job
        from oplearn.workflows.tune import Tuning

        job = Job(
            source,
            validation=validation,
            network=network,
            recipe=read_recipe(recipe) | options.settings(setting),
            minutes=minutes,
            seed=seed,
            skip_bad=skip_bad,
            reading=reading,
        )
        _, study = Tuning(job, out, trial_minutes, device, quiet, overwrite).run()
    if quiet:
        return
    scores = study.scores()
    whole = [score for score in scores.values() if score is not None]
    typer.echo(
        f"Trials: {len(scores)}, of which {len(scores) - len(whole)} were pruned. The best has a "
        f"validation error of {min(whole):.3g}, and the first, with the defaults, {whole[0]:.3g}.\n"
        f"Train with it: oplearn fit ... --recipe {shlex.quote(str(study.recipe))}"
    )
