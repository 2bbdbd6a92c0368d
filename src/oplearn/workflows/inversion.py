"""An inversion from files to a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from oplearn.analysis.inversion import Inversion, invert
from oplearn.base.errors import OplearnError
from oplearn.data.dataset import Dataset, from_fields, set_provenance
from oplearn.data.schema import Schema
from oplearn.io.record import Record
from oplearn.io.tables.sensors import read_sensors
from oplearn.io.writers.result import Result
from oplearn.io.writers.save import check_result, save_blocks
from oplearn.surrogate.surrogate import Surrogate, engine_of
from oplearn.workflows.known import known_files, read_known

SPREAD = "{}_spread"


def invert_to_file(
    model: Surrogate,
    table: Path,
    out: Path,
    noise: float | Mapping[str, float] | None,
    known: Mapping[str, str],
    seed: int,
    *,
    overwrite: bool,
) -> Inversion:
    """Write each estimate beside its spread. A `known` input is a number or a file."""
    schema = engine_of(model).schema
    sensors = read_sensors(table, schema.outputs)
    if (noise is None) == (not sensors.noise):
        raise OplearnError(
            f"Give the readings' standard deviation once: with --noise, or in a column "
            f"'noise' of {table}."
        )
    values, files = read_known(schema, known), known_files(schema, known)
    record = Record("invert", [table.stem], predicted=True)
    unknown = {
        name: field
        for name, field in schema.inputs.items()
        if not (name in values or field.is_geometry or (field.on_points and schema.mesh_varies))
    }
    if blank := {k: f.unpack(np.zeros((1, *f.shape, f.components)))[0] for k, f in unknown.items()}:
        data = _with_spread(schema, blank, blank)
        result = Result(
            data, data.fields, [k for k, f in data.fields.items() if not f.is_geometry], record
        )
        check_result(result, out, overwrite=overwrite, sources=[table, *files])
    deviations: Any = sensors.noise or noise
    inversion = invert(
        model, sensors.readings, at=sensors.at, noise=deviations, known=values, seed=seed
    )
    save_blocks([_with_spread(schema, inversion.estimate, inversion.spread)], 1, out, record)
    return inversion


def _with_spread(schema: Schema, estimate: Mapping[str, Any], spread: Mapping[str, Any]) -> Dataset:
    """Return one sample of each estimate and its spread, on the model's mesh if they need one."""
    values, fields = {}, {}
    for name in estimate:
        for key, array in [(name, estimate[name]), (SPREAD.format(name), spread[name])]:
            values[key], fields[key] = np.asarray(array)[None], schema.inputs[name]
    if any(field.space.shape for field in fields.values()):
        for name, packed in schema.geometry.mesh.items():
            values[name], fields[name] = schema.inputs[name].unpack(packed), schema.inputs[name]
    cells = [schema.geometry.cells] if schema.geometry.cells else None
    return set_provenance(from_fields(values, fields, values), cells=cells)
