"""`oplearn predict --out CASE`: a prediction as the fields from which OpenFOAM starts."""

from pathlib import Path
from typing import Any

from oplearn.base.errors import OplearnError, listing
from oplearn.base.progress import notify
from oplearn.data.compare import same_places
from oplearn.data.dataset import Dataset, packed
from oplearn.data.field import POSITIONS
from oplearn.io.runs.sources import Source
from oplearn.io.writers.openfoam import initial_files, write_initial_fields
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.outputs import checked_predictions
from oplearn.surrogate.own_mesh import parameters_of
from oplearn.workflows.known import is_table_of_runs
from oplearn.workflows.sources import open_for


def start_case(
    engine: Engine, source: Source, case: Path, reading: dict[str, Any], **options: Any
) -> list[Path]:
    """Predict the one design of a source on the cells of a case, and return the files written."""
    schema = engine.schema
    names = [k for k, one in schema.outputs.items() if k not in schema.off_mesh and not one.part]
    if not (schema.on_cells and names) or schema.frames:
        raise OplearnError("Initial fields need a model of steady fields on the cells of a mesh.")
    files = initial_files(case, names)
    if is_table_of_runs(source):
        table = _only_run(open_for(source, parameters_of(schema), outputs=False, **reading))
        if texts := [name for name, field in table.fields.items() if field.categories]:
            raise OplearnError(f"A case cannot take {listing(texts)} from a table.")
        source, reading = case, {"constants": {k: v[0].item() for k, v in table.inputs.items()}}
    data = _only_run(open_for(source, schema, outputs=False, **reading))
    data = match_to_model(data, schema, outputs=False)

    centres = packed(open_for(case, schema.only([POSITIONS]), outputs=False))[POSITIONS]
    points = packed(data)[POSITIONS]
    if points.shape != centres.shape or not same_places(points[0], centres[0]):
        raise OplearnError(f"The source has another mesh than {case}. Give the case as the source.")
    outputs = checked_predictions(engine, data, **options)
    write_initial_fields(
        files, {name: schema.outputs[name].pack(outputs[name])[0] for name in files}
    )
    if left_out := [name for name in names if name not in files]:
        notify(f"The case does not start from {listing(left_out)}.")
    return list(files.values())


def _only_run(data: Dataset) -> Dataset:
    if len(data) != 1:
        raise OplearnError(f"A case takes one design, not {len(data)}. Choose it with --samples.")
    return data
