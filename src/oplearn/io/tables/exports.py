"""The rows of tables that are more than cells between separators: workbooks and Tecplot's files."""

import re
from math import prod
from pathlib import Path

from oplearn.base.errors import OplearnError, listing

Rows = dict[int, list[str]]

TECPLOT = re.compile(r"^\s*VARIABLES\s*=(.*?)^\s*ZONE\b", re.DOTALL | re.MULTILINE | re.IGNORECASE)
_NUMBERS = re.compile(r"\s*[-+]?\.?\d")


def workbook_rows(path: Path) -> Rows:
    """Return the rows that hold anything in the workbook's one sheet, with their last values."""
    from openpyxl import load_workbook

    sheets = {}
    for sheet in load_workbook(path, data_only=True).worksheets:
        cells = (["" if v is None else str(v).strip() for v in row] for row in sheet.values)
        rows = {number: row for number, row in enumerate(cells, 1) if any(row)}
        if rows:
            sheets[sheet.title] = rows
    if len(sheets) > 1:
        raise OplearnError(
            f"{path} has the sheets {listing(sheets)}, and does not say which lists the runs. "
            "Save that one alone, as a workbook or as 'CSV UTF-8'."
        )
    return next(iter(sheets.values()), {})


class TecplotError(OplearnError):
    """A Tecplot file that cannot be read."""


def tecplot_rows(text: str, place: str) -> tuple[list[str], Rows]:
    """Return the names and the nodes' rows of a Tecplot file with one zone, point by point."""
    stated = TECPLOT.search(text)
    assert stated
    quoted = re.findall(r'"([^"]*)"', stated[1].partition("DATASETAUXDATA")[0])
    names = quoted or stated[1].replace(",", " ").split()
    lines = list(enumerate(text[stated.end() :].split("\n"), 1 + text[: stated.end()].count("\n")))
    zone = " ".join(line for _, line in lines if not _NUMBERS.match(line)).upper()
    if re.search(r"\bZONE\b|BLOCK", re.sub(r'"[^"]*"', "", zone)):
        raise TecplotError(
            f"{place} is a Tecplot file in blocks, or of several zones. Save it as one zone in "
            "the POINT format, or as .vtu from ParaView."
        )
    rows = {k: line.replace(",", " ").split() for k, line in lines[1:] if _NUMBERS.match(line)}
    sizes = re.findall(r"\b(?:N|NODES)\s*=\s*(\d+)", zone) or re.findall(
        r"\b[IJK]\s*=\s*(\d+)", zone
    )
    count = prod(map(int, sizes)) if sizes else len(rows)
    rows = dict(list(rows.items())[:count])  # the cells of a mesh follow its nodes
    if len(rows) < count or any(len(row) != len(names) for row in rows.values()):
        raise TecplotError(
            f"{place} is a Tecplot file of {count} nodes, but does not have a line of "
            f"{len(names)} values for each. Is it cut short, or not in the POINT format?"
        )
    return names, rows
