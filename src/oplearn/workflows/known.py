"""The inputs that a command is given for a model: as numbers, or in files."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from oplearn.base.errors import OplearnError, lookup
from oplearn.data.dataset import Dataset, all_cells
from oplearn.data.points import named_cells
from oplearn.data.schema import Schema
from oplearn.io.runs.gather import gather
from oplearn.io.runs.sources import Source, is_in_memory, is_table
from oplearn.workflows.sources import files_read, open_for


def read_known(schema: Schema, texts: Mapping[str, str]) -> dict[str, Any]:
    """Return the values of `--known`, each a number, a category or one sample in a file.

    Points bring their cells.
    """
    values: dict[str, Any] = {}
    for name, text in texts.items():
        if (value := _plain_value(schema, name, text)) is not None:
            values[name] = value
            continue
        field = lookup("input", name, schema.inputs, "the model")
        on_mesh = field.on_points or field.is_geometry
        mesh = [k for k, one in schema.inputs.items() if one.is_geometry and on_mesh]
        data = open_for(text, only_inputs(schema, [name, *mesh]), outputs=False)
        if len(data) != 1:
            raise OplearnError(f"{text} holds {len(data)} samples of {name!r}, and one is needed.")
        values[name] = data.inputs[name][0]
        if field.is_geometry and field.on_points:
            values |= {key: data.inputs[key][0] for key in mesh}
            values |= named_cells(all_cells(data, 0))
    return values


def known_files(schema: Schema, texts: Mapping[str, str]) -> list[Path]:
    """Return the files that `read_known` reads."""
    paths = [text for name, text in texts.items() if _plain_value(schema, name, text) is None]
    return [file for path in paths for file in files_read(path)]


def open_inputs(source: Source, schema: Schema, scalars: Collection[str]) -> Dataset:
    """Open a model's inputs, and return them as a data set.

    From a source that is only a table of runs, just the `scalars` are read.
    """
    only_scalars = bool(scalars) and is_table_of_runs(source)
    return open_for(source, only_inputs(schema, scalars) if only_scalars else schema, outputs=False)


def is_table_of_runs(source: Source) -> bool:
    """Tell whether a source holds nothing but tables of scalars, with a row for each run."""
    files = [] if is_in_memory(source) else files_read(source)
    if not (files and all(map(is_table, files))):
        return False
    reading = gather(source)
    return not reading.points and all(entry.is_scalar for entry in reading.fields.values())


def only_inputs(schema: Schema, names: Collection[str]) -> Schema:
    return replace(schema.only(names), history=0)


def _plain_value(schema: Schema, name: str, text: str) -> float | str | None:
    """Return the category or the number that a text states, or None if it names a file."""
    if name in schema.inputs and schema.inputs[name].categories:
        return text
    with suppress(ValueError):
        return float(text)
    if re.fullmatch(r"[-+\d,.eE]+", text):
        raise OplearnError(f"Write {name}={text} with a decimal point, and no comma.")
    return None
