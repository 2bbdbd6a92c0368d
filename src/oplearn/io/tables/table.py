"""A table's columns by name, with their units and their numbers."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, listing
from oplearn.io.tables.text import TableText, read_text

MISSING = ("", "nan", "na", "n/a", "#n/a", "null")
WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(MISSING, np.nan)
NAME_AND_UNIT = re.compile(r"(.+?)\s*\[(.*)\]|(.+?)\s+\(((?:[^()]|\([^()]*\))*)\)")
DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?")
# 1,234 and 1.234 are over a thousand in one country and about one in another.
AMBIGUOUS = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}")
GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}([.,'\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
# The start of something that was meant as a number, such as "5 %" or "$12".
NUMERIC = re.compile(r"\W{0,2}\d")
DATE_OR_TIME = re.compile(r"\d+[-/]\w+[-/]\d|\d\d?\.\d\d?\.\d\d|\d+:\d\d")


@dataclass(frozen=True)
class Table:
    """A table whose cells are text, by column.

    Attributes:
        lines: The line of the file on which each row stands.
        titles: What messages call a column, if not by its name.
    """

    place: str
    separator: str
    columns: dict[str, list[str]]
    units: dict[str, str]
    lines: list[int]
    titles: dict[str, str] = field(default_factory=dict)

    @property
    def is_plain(self) -> bool:
        """Tell whether every cell is a number as a program writes it."""
        return self._plain is not None

    @property
    def folder(self) -> Path:
        return Path(self.place).absolute().parent

    def is_text(self, name: str) -> bool:
        cells = (cell for cell in self.columns[name] if cell.lower() not in MISSING)
        cells = (cell for cell in cells if not DATE_OR_TIME.match(cell))
        return not any(NUMERIC.match(cell) or parse_number(cell) is not None for cell in cells)

    def numbers(self, name: str, rows: list[int]) -> NDArray[np.float64]:
        """Return the values of a column in these rows."""
        if self._plain is not None:
            return self._plain[name][rows]
        return np.array([self._number(name, row) for row in rows])

    def source_of(self, row: int) -> "Table":
        """Return the table of the file that holds this row."""
        return self

    def where(self, row: int) -> str:
        return f"line {self.lines[row]} of {self.source_of(row).place}"

    def refusal(self, name: str, row: int, problem: str) -> OplearnError:
        cell, title = self.columns[name][row], self.titles.get(name, name)
        return OplearnError(f"{cell!r} in column {title!r}, {self.where(row)}, {problem}.")

    @cached_property
    def _plain(self) -> dict[str, NDArray[np.float64]] | None:
        """Return all columns as numbers, or None if any needs a look at each cell.

        Converting whole columns is much quicker.
        """
        if self.separator == ";" or any("_" in "".join(cells) for cells in self.columns.values()):
            return None
        try:
            return {name: np.array(cells, float) for name, cells in self.columns.items()}
        except ValueError:
            return None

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
        """Return the marks of decimals and of thousands in the table's unambiguous numbers."""
        cells = (cell for column in self.columns.values() for cell in column)
        clear = [c for c in cells if parse_number(c) is not None and not AMBIGUOUS.fullmatch(c)]
        decimals = set("".join(map(_ungrouped, clear))) & set(".,")
        thousands = {match[1] for cell in clear if (match := GROUPED.fullmatch(cell))}
        # Semicolons come from spreadsheets that write decimal commas.
        default_decimals = set() if self.separator == ";" else {"."} - thousands
        return decimals or default_decimals, thousands


def read_table(path: Path) -> Table:
    return table_of(read_text(path))


def name_and_unit(title: str) -> tuple[str, str]:
    """Split a title such as `rate [m3/s]` or `rate (m3/s)` into "rate" and "m3/s"."""
    match = NAME_AND_UNIT.fullmatch(title)
    return (match[1] or match[3], match[2] or match[4] or "") if match else (title, "")


def table_of(text: TableText) -> Table:
    header, body = text.header, text.body
    columns: dict[str, list[str]] = {}
    units = {}
    for index, title in enumerate(header):
        cells = [row[index] for row in body.values()]
        name, unit = name_and_unit(title)
        if name in columns or (NUMERIC.match(name) and parse_number(name) is not None):
            raise OplearnError(
                f"{text.place} needs a header with a different name for each column, but it starts "
                f"with {listing(header)}."
            )
        if name or any(cells):
            columns[name], units[name] = cells, unit
    return Table(text.place, text.separator, columns, units, list(body))


def parse_number(cell: str) -> float | None:
    """Return the cell's value, or None.

    The mark of an ambiguous number is read as a decimal one.
    """
    text = _ungrouped(cell).replace("−", "-").lower()
    if text in WORDS:
        return WORDS[text]
    try:
        number = float(text.replace(",", ".") if DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return None
    return None if "_" in text else number  # float() reads 1_2 as twelve


def spelling(cell: str) -> str | float:
    """Return what all spellings of a cell share, such as the number of "7" and "7.0"."""
    number = parse_number(cell)
    return cell.lower() if number is None or np.isnan(number) else float(f"{number:.14g}")


def _ungrouped(cell: str) -> str:
    """Return a cell without its marks of thousands, if unambiguous: 1234.5 for 1,234.5."""
    match = GROUPED.fullmatch(cell)
    return cell.replace(match[1], "") if match and not AMBIGUOUS.fullmatch(cell) else cell
