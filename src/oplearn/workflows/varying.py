"""Sensitivities and suggested runs, from a command's words to files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from oplearn.analysis.parameters import trained_parameters
from oplearn.analysis.ranges import parameter_table
from oplearn.analysis.sensitivity import Sensitivity, sensitivity
from oplearn.analysis.suggestions import Suggestions, suggest
from oplearn.base.errors import OplearnError
from oplearn.base.overwrite import check_picture, write_picture
from oplearn.data.dataset import Dataset, from_fields, set_provenance
from oplearn.data.field import SCALAR
from oplearn.data.labels import COMPONENTS
from oplearn.data.space import Lattice
from oplearn.io.record import Record
from oplearn.io.writers.save import check_place, save_blocks
from oplearn.report.drawing import png
from oplearn.report.exploring import sensitivity_figure, suggestions_figure
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.surrogate import Surrogate, engine_of
from oplearn.trust.summary import parameter_names
from oplearn.workflows.known import known_files, open_inputs, read_known
from oplearn.workflows.sources import files_read

CANDIDATE = "candidate"  # the column that numbers them, in a table that has no other


def sensitivity_to_file(
    model: Surrogate,
    quantity: str,
    out: Path | None,
    over: Mapping[str, Any],
    known: Mapping[str, str],
    *,
    overwrite: bool,
    **options: Any,
) -> Sensitivity:
    """Return the sensitivity of a formula, and write its picture to `out` if that is given."""
    schema = engine_of(model).schema
    if out:
        _check_suffix(out, ".png")
        check_picture(out, "sensitivity", overwrite=overwrite, sources=known_files(schema, known))
    values = read_known(schema, known)
    result = sensitivity(model, quantity, over=over, known=values, **options)
    if out:
        indices = {
            "first order": (result.first, result.first_interval),
            "total": (result.total, result.total_interval),
        }
        write_picture(out, png(sensitivity_figure(quantity, indices, result.values)), "sensitivity")
    return result


def suggest_to_file(
    model: Surrogate,
    count: int,
    out: Path,
    over: Mapping[str, Any],
    known: Mapping[str, str],
    candidates: list[str] | None,
    *,
    overwrite: bool,
    **options: Any,
) -> tuple[Suggestions, list[Path]]:
    """Write a table of the runs to simulate next, and a picture. Returns those runs and files."""
    engine = engine_of(model)
    scalars, picture = parameter_names(engine.schema), out.with_suffix(".png")
    sources = known_files(engine.schema, known) + (files_read(candidates) if candidates else [])
    _check_suffix(out, ".csv")
    check_place(out, [], "suggest", overwrite=overwrite, sources=sources)
    if scalars:
        check_picture(picture, "suggest", overwrite=overwrite, sources=sources)
    data = open_inputs(candidates, engine.schema, scalars) if candidates else None
    values = read_known(engine.schema, known)
    chosen = suggest(model, count, over=over, known=values, candidates=data, **options)
    if data is None:
        names = [f"next_{number}" for number in range(1, count + 1)]
    else:
        names = data[np.array(chosen.rows)].names
    table = set_provenance(_as_table(engine, chosen), names=names)
    save_blocks([table], count, out, Record("suggest", names))
    if scalars:
        figure = _runs_figure(engine, {name: chosen[name] for name in scalars})
        write_picture(picture, png(figure), "suggest")
    return chosen, [out, picture] if scalars else [out]


def _as_table(engine: Engine, chosen: Suggestions) -> Dataset:
    """Return a data set of the scalar inputs, with a column for each entry of a list."""
    values, fields = {}, {}
    for name in parameter_names(engine.schema):
        field = engine.schema.inputs[name]
        if field.categories:
            values[name], fields[name] = chosen[name], field
            continue
        values[name] = np.reshape(chosen[name], (-1, field.size))
        fields[name] = replace(
            field, layout=(COMPONENTS,), space=Lattice(), components=field.size, flipped=()
        )
    if not values:
        values[CANDIDATE], fields[CANDIDATE] = np.array(chosen.rows, float), SCALAR
    return from_fields(values, fields, values)


def _runs_figure(engine: Engine, values: Mapping[str, Any]) -> Figure:
    parameters, fields = trained_parameters(engine), engine.schema.inputs

    def table(inputs: Mapping[str, Any]) -> Any:
        columns = {name: np.asarray(inputs[name]) for name in values}
        for name in (name for name in values if fields[name].categories):
            columns[name] = fields[name].pack(columns[name]).argmax(1)
        return parameter_table(columns)

    new = table(values)
    runs = table(engine.summary.runs) if engine.summary.runs else new[:0]
    labels = [
        f"{one.label} [{unit}]" if (unit := engine.schema.inputs[one.name].unit) else one.label
        for one in parameters
    ]
    return suggestions_figure(
        labels, [one.log for one in parameters], [one.categories for one in parameters], runs, new
    )


def _check_suffix(out: Path, suffix: str) -> None:
    if out.suffix.lower() != suffix:
        raise OplearnError(f"Cannot write {out}: its name must end in {suffix}.")
