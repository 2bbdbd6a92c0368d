"""From the text of a table to its header and its rows of cells."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from oplearn.base.errors import OplearnError
from oplearn.io.formats.file import File
from oplearn.io.tables.exports import TECPLOT, Rows, tecplot_rows, workbook_rows

SEPARATORS, SPACES = "\t;,", " "
# Suffixes of tables, and those that logs and notes have too. Only these may be split at spaces.
TABLES, TEXTS = (".csv", ".tsv", ".xlsx"), (".txt", ".dat")

# A title among others with only spaces between them, such as `T (K) @ t=0, k=2`.
_SPACED_TITLE = re.compile(
    r'"[^"]*"|\S+(?: \(\S*\)| \[[^\]]*\])?(?: @ (?:\d+: )?(?:\S+=[^\s,;]+(?: \S+)??[,;] )*\S+=\S+)?'
)
_HEAD = 2**14  # the characters within which a Tecplot file names its variables
_FIRST_COORDINATE = re.compile(r"%\s*[xr]\b", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class TableText:
    """A table's cells, before any is read as a name or a number.

    Attributes:
        body: The rows below the header, by line number.
        settings: What COMSOL or Tecplot states above the header, such as {"Dimension": "2"}.
    """

    place: str
    separator: str
    header: list[str]
    body: Rows
    settings: dict[str, str] = field(default_factory=dict)


def read_text(path: Path) -> TableText:
    file = File(path)
    with file.reading():
        is_workbook = path.suffix.lower() == ".xlsx"
        try:
            text = "" if is_workbook else path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise OplearnError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
        if TECPLOT.search(text[:_HEAD]):
            return TableText(str(file), SPACES, *tecplot_rows(text, str(file)), {"Zone": "POINT"})
        lines = text.split("\n")
        separator = _separator(lines, spaces=path.suffix.lower() in TEXTS)
        rows = workbook_rows(path) if is_workbook else _rows(lines, separator)
    # COMSOL starts each line above its numbers with %, and the last of them is the header.
    above = takewhile(lambda line: not _NUMBER.fullmatch(rows[line][0]), rows)
    comments = [line for line in above if rows[line][0].startswith("%")]
    widths = {line: _width(row) for line, row in rows.items()}
    counts = Counter(widths.values())
    commonest_width = max(counts, key=lambda width: (counts[width], width), default=0)
    # The header is the first row that reaches the last column, so titles above it are skipped.
    wide = [line for line in rows if widths[line] >= commonest_width]
    start = next(iter(wide), 0)
    # Ansys Workbench describes the columns in a comment, and names them below it.
    named = next((line for line in wide if not _is_comment(rows[line][0])), start)
    if named > start and rows[start][0] == "#" and not any(map(_NUMBER.fullmatch, rows[named])):
        start = named
    last = rows[comments[-1]] if comments else [""]
    titled = len(comments) > 1 or _FIRST_COORDINATE.match(" ".join(last))  # unlike "% load"
    comments = comments if titled and len(last) >= commonest_width else []
    start = comments[-1] if comments else start
    body = {k: row for k, row in rows.items() if k > start and not _is_comment(row[0])}
    if not body:
        raise OplearnError(f"{file} needs a header with names, and below it a row for each run.")

    header = rows[start][: widths[start]]
    if separator == SPACES:
        header = _spaced_header(lines[start - 1].lstrip("%# "), commonest_width)
    # np.savetxt writes "# " before the header.
    header[0] = header[0].lstrip("% ") if comments else header[0].removeprefix("# ")
    header = _with_whole_titles(header)
    for line, row in body.items():
        if not widths[line] <= len(header) <= len(row):
            raise OplearnError(
                f"Line {line} of {file} has {widths[line]} values, but the header on line "
                f"{start} has {len(header)} names."
            )
    stated = (
        re.fullmatch(r"%\s*([\w ]+?)[:\t](.*)", _joined(rows[k], separator)) for k in comments
    )
    settings = {match[1]: match[2].strip() for match in stated if match}
    return TableText(str(file), separator, header, body, settings)


def has_no_header(text: TableText) -> bool:
    """Tell whether the first row is numbers. Those from 0 up are the titles that pandas gives."""
    counts = text.header == list(map(str, range(len(text.header))))
    return all(_NUMBER.fullmatch(cell) or cell == "nan" for cell in text.header) and not counts


def _separator(lines: list[str], *, spaces: bool) -> str:
    """Return the first of the known separators that splits most rows."""
    sample = [line for line in lines if line.strip() and not line.startswith(("%", '"%'))][:1000]
    for separator in SEPARATORS:
        rows = _rows(sample, separator)
        if 2 * sum(len(row) > 1 for row in rows.values()) > len(rows):
            return separator
    return SPACES if spaces else SEPARATORS[-1]


def _rows(lines: list[str], separator: str) -> Rows:
    """Return the rows that hold anything, by line number."""
    if separator == SPACES:
        return {number: row for number, line in enumerate(lines, 1) if (row := line.split())}
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return {line: row for line, row in rows if any(row)}


def _width(row: list[str]) -> int:
    return len(row) if row[-1] else max(i for i, cell in enumerate(row) if cell) + 1


def _is_comment(cell: str) -> bool:
    return cell == "#" or cell.startswith("# ")


def _joined(row: list[str], separator: str) -> str:
    return (" " if separator == SPACES else "\t").join(row)


def _spaced_header(line: str, count: int) -> list[str]:
    titles = re.split(r"\s{2,}", line.strip())
    titles = titles if len(titles) == count else _SPACED_TITLE.findall(line)
    return [title.strip('"') for title in titles] or [""]


def _with_whole_titles(header: list[str]) -> list[str]:
    """Return the header with `T @ k=1` and `h=2` joined, where a separator has cut a title."""
    titles: list[str] = []
    for cell in header:
        if titles and "@" in titles[-1] and "=" in cell and "@" not in cell:
            titles[-1] += f", {cell}"
        else:
            titles.append(cell)
    return titles
