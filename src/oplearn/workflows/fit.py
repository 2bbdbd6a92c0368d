"""`oplearn.fit`."""

from collections.abc import Mapping

from torch import nn

from oplearn.base.files import PathLike
from oplearn.data.dataset import Dataset
from oplearn.fitting.recipe import RecipeLike, read_recipe
from oplearn.io.runs.sources import Source
from oplearn.physics.system import Residual
from oplearn.problems import Problem
from oplearn.surrogate.surrogate import Inputs, Surrogate
from oplearn.workflows.job import Job


def fit(
    data: Dataset | Source | None = None,
    *,
    quantities: Mapping[str, str] | None = None,
    network: str | nn.Module | None = None,
    start: Surrogate | PathLike | None = None,
    physics: Residual | Problem | str | None = None,
    unlabelled: Inputs | Source | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    seed: int = 0,
    validation: Dataset | Source | None = None,
    test: Dataset | Source | None = None,
    recipe: RecipeLike | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    coverage: float | None = None,
    skip_bad: bool = False,
    out: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    quiet: bool = False,
) -> Surrogate:
    """Fit a surrogate, and return the model that did best on held-out runs.

    Args:
        data: A data set, files for `oplearn.load`, or a problem's name. A name brings the
            problem's training, validation and test samples, and its tuned recipe.
        quantities: Further scalar outputs, each with its formula of the fields, such as
            {"peak": "max(mises(S))"}. Each is learned directly or taken from the predicted fields.
        network: "auto", the default, tries closed-form models and a network, and gives each output
            its winner. Or name one: "fno", "deeponet", "cno", "rno", "transformer", "mlp", "gp",
            "morph", "linear", or your own module from (batch, channels, *grid) to the same.
        start: A model, or its file, to fine-tune: with more time, more runs, or a finer grid.
        physics: The PDE's residual: a torch function of the fields by name, which is zero for a
            solution. A built-in problem or its name stands for its own.
        unlabelled: Inputs without outputs, which are learned from the residual. With them,
            `data` may be left out.
        minutes, epochs: The budget, by default 3 minutes. Only `epochs` is exactly reproducible.
        validation: Chooses the model and states its errors. By default, runs of `data` are held
            out in turns, which `seed` draws.
        test: Is scored at the end, and chooses nothing.
        recipe: Sizes and training settings by name, such as {"width": 16}, or a TOML file of them.
        learning_rate, batch_size: In place of the recipe's.
        coverage: Give the model error bars (prediction intervals) that contain the truth in this
            share of new runs, such as 0.9.
        skip_bad: Leave out and count the failed runs, instead of refusing.
        out: A folder for checkpoints, the model, its metrics, a picture and the report.
        resume: Go on from the checkpoint in `out`. The data and settings must be the same.
        overwrite: Replace an earlier run in `out`.
        device: Such as "cpu" or "cuda:1". The default is the GPU if there is one.
        quiet: Show no progress and no notices. Warnings are still raised.

    Returns:
        The trained model. Its `record` has the errors, and what was tried and chosen.
    """
    job = Job(
        data,
        validation=validation,
        test=test,
        network=network,
        start=start,
        physics=physics,
        unlabelled=unlabelled,
        recipe=read_recipe(recipe, learning_rate=learning_rate, batch_size=batch_size),
        minutes=minutes,
        epochs=epochs,
        seed=seed,
        skip_bad=skip_bad,
        coverage=coverage,
        quantities={} if quantities is None else quantities,
    )
    return job.run(out, resume=resume, overwrite=overwrite, device=device, quiet=quiet)
