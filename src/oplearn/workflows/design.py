"""The best design, from a command's words to a file and a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from oplearn.analysis.design import Solution, describe_failure, solve
from oplearn.base.errors import OplearnError
from oplearn.base.overwrite import check_picture, write_picture
from oplearn.data.dataset import Dataset, from_fields
from oplearn.io.record import Record
from oplearn.io.writers.save import check_place, holds, save_blocks
from oplearn.report.design import MAX_COLUMNS, Profile, design_figure
from oplearn.report.drawing import png
from oplearn.surrogate.outputs import LOWER, UPPER, output_fields
from oplearn.surrogate.surrogate import Surrogate, engine_of
from oplearn.workflows.known import known_files, read_known

NAME = "best"  # of the run
_POSITIONS = 81  # along each input in the picture


def minimize_to_file(
    model: Surrogate,
    objective: str,
    constraints: Sequence[str],
    out: Path | None,
    over: Mapping[str, Any],
    known: Mapping[str, str],
    *,
    overwrite: bool,
    **options: Any,
) -> tuple[Solution, list[Path]]:
    """Find the best design, and return it with the paths of the files written.

    Those are `out` if that is given, and a picture beside it.

    An infeasible design is refused, so that no script goes on with it.
    """
    if out:
        sources, picture = known_files(engine_of(model).schema, known), out.with_suffix(".png")
        check_place(out, [NAME], "minimize", overwrite=overwrite, sources=sources)
        check_picture(picture, "minimize", overwrite=overwrite, sources=sources)
    values = read_known(engine_of(model).schema, known)
    solution = solve(model, objective, over, values, constraints, mesh=None, **options)
    if not solution.design.feasible:
        raise OplearnError(describe_failure(solution.design, list(map(repr, constraints))))
    if not out:
        return solution, []
    flags = np.array([solution.design.out_of_distribution])
    save_blocks([_as_run(solution, out)], 1, out, Record("minimize", [NAME], True, flags))
    least = [solution.design.objective, *solution.design.constraints]
    figure = design_figure([objective, *constraints], least, _profiles(solution))
    write_picture(picture, png(figure), "minimize")
    return solution, [out, picture]


def _as_run(solution: Solution, out: Path) -> Dataset:
    """Return a data set of the design's scalar inputs, and whatever else `out` can hold."""
    data, design = solution.data, solution.design
    outputs = output_fields(solution.engine, data, 1, bounds=bool(design.band))
    predicted = dict(design.outputs)
    for name, (lower, upper) in design.band.items():
        predicted |= {LOWER.format(name): lower, UPPER.format(name): upper}
    values = dict(data.inputs)
    for name, field in outputs.items():
        shape = field.unpack(np.empty((1, *field.shape, field.components))).shape
        values[name] = np.reshape(predicted[name], shape)
    fields = data.fields | outputs
    kept = {k: v for k, v in values.items() if k in solution.ranges.shapes or holds(out, fields[k])}
    return from_fields(kept, fields, data.inputs, data)


def _profiles(solution: Solution) -> list[Profile]:
    profiles, best = [], solution.values.designs(torch.tensor(solution.point)[None])[0]
    for column, one in enumerate(solution.ranges.varied[:MAX_COLUMNS]):
        count = len(one.choices) or _POSITIONS
        points = np.tile(solution.point, (count, 1))
        points[:, column] = np.linspace(0, 1, count)
        positions = solution.values.designs(torch.tensor(points))[:, column].numpy()
        unit = solution.values.schema.inputs[one.name].unit
        label = f"{one.label} [{unit}]" if unit else one.label
        values = solution.values.by_function(points)
        values[(solution.ranges.margins(points) < -1e-4).any(1)] = np.nan  # unlike any run
        texts = list(map(one.spelt, one.choices))
        profiles.append(Profile(label, one.log, positions, values, float(best[column]), texts))
    return profiles
