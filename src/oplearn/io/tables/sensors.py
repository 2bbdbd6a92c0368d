"""A CSV file with one row for each sensor: where it is, and what it read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, listing
from oplearn.data.field import Field
from oplearn.data.units import same_unit
from oplearn.io.tables.summary import refuse_summary
from oplearn.io.tables.table import Table, read_table

NOISE = "noise"

Columns = dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class Sensors:
    """The sensors of each output. `noise` is empty if the table has no such column."""

    readings: Columns
    at: Columns
    noise: Columns


def read_sensors(path: Path, outputs: Mapping[str, Field]) -> Sensors:
    """Read where the sensors of each output are, and what they read, from a table.

    A row that is empty under an output has no sensor of that output.
    """
    table, sensors = read_table(path), Sensors({}, {}, {})
    rows, noisy, used = list(range(len(table.lines))), _title(table, NOISE), set[int]()
    for name, field in outputs.items():
        titles = [f"{name}_{c}" for c in range(field.components)]
        titles = titles if titles[1:] else [name]
        if not any(_title(table, title) for title in titles):
            continue
        values = np.stack([_numbers(table, title, rows, field.unit) for title in titles], 1)
        read = np.flatnonzero(~np.isnan(values).all(1)).tolist()
        if not read:
            continue
        if not field.shape and len(np.unique(values[read], axis=0)) == 1:
            read = read[:1]  # one reading, filled down its column
        refuse_summary(table, read)
        if noisy and (shared := [row for row in read if row in used]):
            raise table.refusal(noisy, shared[0], "would serve two outputs. Give each its own row")
        used.update(read)
        in_space = ["x", "y", *(["z"] if "z" in table.columns else [])]
        coordinates = in_space if field.on_points else list(field.space.labels)
        needed = [*titles, *coordinates, *[NOISE] * bool(noisy)]
        columns = {
            title: _numbers(table, title, read, field.unit * (title == NOISE)) for title in needed
        }
        for title, numbers in columns.items():
            for row in np.flatnonzero(~np.isfinite(numbers)):
                raise table.refusal(_title(table, title), read[row], "is not a number")
        sensors.readings[name] = values[read]
        if field.shape:
            sensors.at[name] = np.stack([columns[label] for label in coordinates], 1)
        if NOISE in columns:
            sensors.noise[name] = columns[NOISE].repeat(field.components)
    if not sensors.readings:
        raise OplearnError(
            f"{table.place} has no readings in a column named after an output "
            f"({listing(outputs)}). Its columns are: {listing(table.columns)}."
        )
    return sensors


def _title(table: Table, name: str) -> str:
    """Return the title of the column of that name, if need be in other capitals, or ""."""
    alike = [title for title in table.columns if title.lower() == name.lower()]
    return name if name in alike else alike[0] if len(alike) == 1 else ""


def _numbers(table: Table, name: str, rows: list[int], unit: str) -> NDArray[np.float64]:
    if not (title := _title(table, name)):
        raise OplearnError(
            f"{table.place} needs a column {name!r}; it has: {listing(table.columns)}."
        )
    if not same_unit(table.units[title], unit):
        raise OplearnError(
            f"Column {title!r} of {table.place} is in {table.units[title]}, but the model works in "
            f"{unit}. Convert it."
        )
    return table.numbers(title, rows)
