"""A CSV file with a header and one row for each run."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, listing
from oplearn.io.formats.file import File

SEPARATORS = "\t;,"
MISSING = ("", "nan", "na", "n/a", "#n/a", "null")
WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(MISSING, np.nan)
NAME_AND_UNIT = re.compile(r"(.+?)\s*\[(.*)\]|(.+?)\s+\((.*)\)")
DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?")
# 1,234 and 1.234 are over a thousand in one country and about one in another.
AMBIGUOUS = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}")
GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}([.,'\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
# The start of something that was meant as a number, such as "5 %" or "$12".
NUMERIC = re.compile(r"\W{0,2}\d")
DATE_OR_TIME = re.compile(r"\d+[-/]\w+[-/]\d|\d\d?\.\d\d?\.\d\d|\d+:\d\d")

Rows = dict[int, list[str]]


@dataclass(frozen=True)
class Table:
    """Cells as text. `lines` has the line of the file on which each row stands."""

    place: str
    separator: str
    columns: dict[str, list[str]]
    units: dict[str, str]
    lines: list[int]

    def is_text(self, name: str) -> bool:
        cells = [cell for cell in self.columns[name] if cell.lower() not in MISSING]
        cells = [cell for cell in cells if not DATE_OR_TIME.match(cell)]
        return not any(NUMERIC.match(cell) or parse_number(cell) is not None for cell in cells)

    def numbers(self, name: str, rows: list[int]) -> NDArray[np.float64]:
        """The values of a column in these rows."""
        return np.array([self._number(name, row) for row in rows])

    def refusal(self, name: str, row: int, problem: str) -> OplearnError:
        where = f"line {self.lines[row]} of {self.place}"
        return OplearnError(f"{self.columns[name][row]!r} in column {name!r}, {where}, {problem}.")

    def _number(self, name: str, row: int) -> float:
        cell = self.columns[name][row]
        if (value := parse_number(cell)) is None:
            raise self.refusal(name, row, "is not a plain number, such as 1234.5 or 1e-12")
        if not (match := AMBIGUOUS.fullmatch(cell)):
            return value
        mark, (decimals, thousands) = match[1], self._marks
        if decimals == {mark}:
            return value
        if mark in thousands - decimals:
            return float(round(1000 * value))
        raise self.refusal(
            name,
            row,
            f"is ambiguous: its {mark!r} may mark decimals or thousands. Save the table with "
            "commas between the columns, and numbers such as 1234.5",
        )

    @cached_property
    def _marks(self) -> tuple[set[str], set[str]]:
        """The marks of decimals and of thousands in the table's unambiguous numbers."""
        cells = (cell for column in self.columns.values() for cell in column)
        clear = [c for c in cells if parse_number(c) is not None and not AMBIGUOUS.fullmatch(c)]
        decimals = set("".join(map(_ungrouped, clear))) & set(".,")
        thousands = {match[1] for cell in clear if (match := GROUPED.fullmatch(cell))}
        # Semicolons come from spreadsheets that write decimal commas.
        usual = set() if self.separator == ";" else {"."} - thousands
        return decimals or usual, thousands


def read_table(path: Path) -> Table:
    file = File(path)
    with file.reading():
        try:
            lines = path.read_text(encoding="utf-8-sig").split("\n")
        except UnicodeDecodeError as error:
            raise OplearnError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
        for separator in SEPARATORS:
            rows = _rows(lines, separator)
            if 2 * sum(len(row) > 1 for row in rows.values()) > len(rows):
                break
    header, body = _split_header(rows, str(file))

    columns: dict[str, list[str]] = {}
    units = {}
    for index, title in enumerate(header):
        cells = [row[index] for row in body.values()]
        match = NAME_AND_UNIT.fullmatch(title)
        name, unit = (match[1] or match[3], match[2] or match[4] or "") if match else (title, "")
        if name in columns or (NUMERIC.match(name) and parse_number(name) is not None):
            raise OplearnError(
                f"{file} needs a header with a different name for each column, but it starts "
                f"with {listing(header)}."
            )
        if name or any(cells):
            columns[name], units[name] = cells, unit
    return Table(str(file), separator, columns, units, list(body))


def parse_number(cell: str) -> float | None:
    """The cell's value, or None. The mark of an ambiguous number is read as a decimal one."""
    text = _ungrouped(cell).replace("−", "-").lower()
    if text in WORDS:
        return WORDS[text]
    try:
        number = float(text.replace(",", ".") if DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return None
    return None if "_" in text else number  # float() reads 1_2 as twelve


def _ungrouped(cell: str) -> str:
    """1234.5 of 1,234.5."""
    match = GROUPED.fullmatch(cell)
    return cell.replace(match[1], "") if match and not AMBIGUOUS.fullmatch(cell) else cell


def _rows(lines: list[str], separator: str) -> Rows:
    """The rows that hold anything, by line number."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return {line: row for line, row in rows if any(row)}


def _split_header(rows: Rows, place: str) -> tuple[list[str], Rows]:
    """The header is the first row that reaches the last column, so titles above it are skipped."""
    widths = {line: max(i for i, cell in enumerate(row) if cell) + 1 for line, row in rows.items()}
    counts = Counter(widths.values())
    usual = max(counts, key=lambda width: (counts[width], width), default=0)
    start = next((line for line in rows if widths[line] >= usual), 0)
    body = {line: row for line, row in rows.items() if line > start and not row[0].startswith("# ")}
    if not body:
        raise OplearnError(f"{place} needs a header with names, and below it a row for each run.")
    header = rows[start][: widths[start]]
    header[0] = header[0].removeprefix("# ")  # as np.savetxt writes it
    for line, row in body.items():
        if not widths[line] <= len(header) <= len(row):
            raise OplearnError(
                f"Line {line} of {place} has {widths[line]} values, but the header on line "
                f"{start} has {len(header)} names."
            )
    return header, body
