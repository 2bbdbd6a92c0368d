"""An inversion from files to a file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from oplearn.analysis.inversion import Inversion, invert
from oplearn.base.errors import OplearnError, lookup
from oplearn.data.dataset import from_fields
from oplearn.data.schema import Schema
from oplearn.io.record import Record
from oplearn.io.tables.sensors import read_sensors
from oplearn.io.writers.save import check_result, save_blocks
from oplearn.surrogate.surrogate import Surrogate, engine_of
from oplearn.workflows.sources import files_read, open_for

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
    values = {name: _known(schema, name, text) for name, text in known.items()}
    files = [file for text in known.values() if _number(text) is None for file in files_read(text)]
    check_result(out, 1, "invert", overwrite=overwrite, sources=[table, *files])
    deviations: Any = sensors.noise or noise
    found = invert(
        model, sensors.readings, at=sensors.at, noise=deviations, known=values, seed=seed
    )
    results, fields = {}, {}
    for name, estimate in found.estimate.items():
        for key, array in [(name, estimate), (SPREAD.format(name), found.spread[name])]:
            results[key], fields[key] = np.asarray(array)[None], schema.inputs[name]
    record = Record("invert", [table.stem], predicted=True)
    save_blocks([from_fields(results, fields, results)], 1, out, record)
    return found


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _known(schema: Schema, name: str, text: str) -> Any:
    field = lookup("input", name, schema.inputs, "the model")
    if (number := _number(text)) is not None:
        return number
    if re.fullmatch(r"[-+\d,.eE]+", text):
        raise OplearnError(f"Write {name}={text} with a decimal point, and no comma.")
    data = open_for(text, Schema({name: field}, {}), outputs=False)
    if len(data) != 1:
        raise OplearnError(f"{text} holds {len(data)} samples of {name!r}. An inversion takes one.")
    return data.inputs[name][0]
