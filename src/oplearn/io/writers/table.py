"""Write scalars as a CSV table, with a row for each run."""

import csv
import io
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from oplearn.base.errors import listing
from oplearn.base.files import write_text
from oplearn.data.dataset import Dataset, packed
from oplearn.data.field import Field
from oplearn.io.record import CHECKSUM, NAMES, spreadsheet_text
from oplearn.io.writers.result import Result

# The last cell of a row, of which the command and the checksum are filled in at the end.
_LAST_CELL = re.compile(r',"oplearn (\w*) (\w*)"$', re.MULTILINE)
_BLANK = ',"oplearn  "'


def holds(field: Field) -> bool:
    return not field.shape


def obstacle(result: Result, suffix: str) -> str:
    fields = result.fields
    others = [name for name in fields if not holds(fields[name])]
    if others := [name for name in others if not fields[name].is_geometry] or others:
        return f"a table holds only scalars, unlike {listing(others)}"
    return ""


def write_csv(blocks: Iterable[Dataset], result: Result, path: Path) -> None:
    flags = {name: array for name, array in result.record.arrays().items() if name != NAMES}
    titles = [title for name, field in result.fields.items() for title in _titles(name, field)]
    key = next(title for title in ("run", "case", "run_name", "") if title not in result.fields)
    buffer, names, row = io.StringIO(), result.names, 0
    table = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    table.writerow([key, *map(spreadsheet_text, titles), *flags, CHECKSUM])
    for block in blocks:
        values = packed(block)
        for index in range(len(block)):
            cells = []
            for name, field in result.fields.items():
                if field.categories:
                    cells.append(spreadsheet_text(field.categories[values[name][index].argmax()]))
                else:
                    cells += values[name][index].tolist()
            flag_cells = [int(array[row] if array.ndim else array) for array in flags.values()]
            table.writerow([spreadsheet_text(names[row]), *cells, *flag_cells, "oplearn  "])
            row += 1
    text = buffer.getvalue()
    text = text if text.isascii() else f"\ufeff{text}"  # by which Excel knows UTF-8
    write_text(path, _signed(text, result.record.command))


def written_by(path: Path, command: str) -> bool:
    """Tell whether the command wrote the table, and nobody has changed it since."""
    text = path.read_text("utf-8")
    return bool(_LAST_CELL.search(text)) and text == _signed(text, command)


def _signed(text: str, command: str) -> str:
    checksum = zlib.crc32(_LAST_CELL.sub(_BLANK, text).encode("utf-8", "backslashreplace"))
    return _LAST_CELL.sub(f',"oplearn {command} {checksum:08x}"', text)


def _titles(name: str, field: Field) -> list[str]:
    # Brackets at the end of a bare name would be read as its unit.
    unit = f" [{field.unit}]" if field.unit or name.endswith(")") else ""
    if field.components == 1 or field.categories:
        return [name + unit]
    return [f"{name}_{index}{unit}" for index in range(field.components)]
