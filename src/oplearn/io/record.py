"""What a file of oplearn's says beside its fields: the runs' names, and whether it is predicted."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.files import valid_text
from oplearn.base.overwrite import tail
from oplearn.io.formats.file import Contents
from oplearn.io.tables.table import Table

NAMES = "oplearn_names"
PREDICTED = "oplearn_predicted"
OUT_OF_DISTRIBUTION = "oplearn_out_of_distribution"
CHECKSUM = "oplearn_checksum"  # the column by which a command knows its own table
FIELDS = "oplearn_fields"  # the description of the fields in a .npz file
ARRAYS = (NAMES, PREDICTED, OUT_OF_DISTRIBUTION, CHECKSUM, FIELDS)
VTK_SUFFIXES = (".vtu", ".vtp", ".vti", ".vtr", ".vts", ".pvd", ".vtm")

Names = Sequence[str] | range  # of runs, or their numbers

# Spreadsheets take a cell that starts so for a formula. The apostrophe is our own escape.
_FORMULA = re.compile(r"\s*[=+\-@']|[\t\r]")

_COMMENT = re.compile(rb"<!-- oplearn (\{.*\}) -->")
_COMMENT_BYTES = 2**14


@dataclass(frozen=True)
class Record:
    """What every writer stores beside the fields.

    Attributes:
        command: The command that writes the file, and may replace it. "save" is Python's.
        names: Each sample's run; None where the runs go by their numbers.
        predicted: Whether a model made the values, so that they are no truth.
        out_of_distribution: For each sample, whether its inputs are unlike those of training.
    """

    command: str = "save"
    names: Sequence[str] | None = None
    predicted: bool = False
    out_of_distribution: NDArray[np.bool_] | None = None

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return the arrays to store, by name. Each has one entry for each sample, or no axis."""
        by_name: dict[str, NDArray[Any]] = {}
        if self.names is not None:
            by_name[NAMES] = np.array([valid_text(name) for name in self.names])
        if self.predicted:
            by_name[PREDICTED] = np.array(True)
        if self.out_of_distribution is not None:
            by_name[OUT_OF_DISTRIBUTION] = np.asarray(self.out_of_distribution, bool)
        return by_name


def xml_comment(entries: dict[str, Any]) -> str:
    """Return a comment for the end of an XML file, which `read_xml_comment` finds again."""
    text = json.dumps(entries).replace("--", r"-\u002d")  # XML allows no -- in a comment
    return f"<!-- oplearn {text} -->"


def read_xml_comment(path: Path) -> dict[str, Any]:
    match = _COMMENT.search(tail(path, _COMMENT_BYTES))
    return json.loads(match[1]) if match else {}


def take_mesh_record(path: Path | None, constants: dict[str, Any]) -> tuple[str | None, bool]:
    """Return a mesh's run name and whether it is predicted. Remove the field data that say so."""
    predicted = PREDICTED in constants
    for key in ARRAYS:
        constants.pop(key, None)
    is_xml = path is not None and path.suffix.lower() in VTK_SUFFIXES
    return read_xml_comment(path).get("name") if path and is_xml else None, predicted


def is_own_result(path: Path) -> bool:
    """Tell whether a command of oplearn wrote the file, by the mark near its end."""
    return path.is_file() and b"Written by oplearn" in tail(path, _COMMENT_BYTES)


def spreadsheet_text(text: str) -> str:
    """Return the text as a cell that no spreadsheet takes for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def take_table_record(table: Table) -> tuple[Table, bool]:
    """Return the table without oplearn's own columns and escapes, and whether it is predicted."""
    if not table.columns.keys() & ARRAYS:
        return table, False
    kept = {name: name.removeprefix("'") for name in table.columns if name not in ARRAYS}
    columns = {
        title: [cell.removeprefix("'") for cell in table.columns[name]]
        for name, title in kept.items()
    }
    units = {title: table.units[name] for name, title in kept.items()}
    return replace(table, columns=columns, units=units), PREDICTED in table.columns


def take_record(contents: Contents) -> tuple[list[str] | None, bool]:
    """Return the runs' names and whether the file is predicted. Remove the arrays that say so."""
    names, predicted = contents.texts.get(NAMES), PREDICTED in contents.arrays
    tables: list[dict[str, Any]] = [contents.arrays, contents.left_out, contents.attributes]
    for table in tables:
        for key in ARRAYS:
            table.pop(key, None)
    return names, predicted
