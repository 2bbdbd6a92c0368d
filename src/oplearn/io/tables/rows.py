"""Which row of a table belongs to which sample."""

import re
from collections import Counter
from pathlib import PurePath, PureWindowsPath

from oplearn.base.errors import OplearnError
from oplearn.io.reading import Labelled, Reading
from oplearn.io.runs.origin import Origin
from oplearn.io.stored import held
from oplearn.io.tables.table import Table, parse_number

# The titles of columns that name or number the runs. pandas leaves its index without one.
KEY = re.compile(
    r"(run|case|sample|sim|simulation|file|folder)?[-_ ]?(id|index|idx|name|no\.?|nr|number|#)?",
    re.IGNORECASE,
)
# With this many runs, a column of any title that holds just their numbers is no coincidence.
BEYOND_CHANCE = 6

Alias = str | int


def match_rows(table: Table, runs: Origin | None) -> Reading:
    """The table's numeric columns, in the order of the samples."""
    keys = [name for name in table.columns if KEY.fullmatch(name)]
    caution = ""
    if runs is None:
        rows = _in_file_order(table, keys)
    elif runs.counts is not None:
        rows = _by_sample_number(table, keys, runs)
    elif matched := _by_run(table, runs):
        key, rows = matched
        keys.append(key)
    else:
        rows = _by_position(table, runs, len(runs.places))
        caution = _unmatched(table, runs)

    reading = Reading(table.place, stacked=True)
    places = tuple(f"line {table.lines[row]} of {table.place}" for row in rows)
    for name, unit in table.units.items():
        aside = "a column that names the runs" if name in keys else ""
        try:
            values = held(table.numbers(name, rows))
        except OplearnError as error:
            if aside or table.is_text(name):
                reading.remarks[name] = aside or "text"
            else:
                reading.faults[name] = str(error)
        else:
            reading.fields[name] = Labelled(values, (), unit=unit, aside=aside, caution=caution)
            reading.origins[name] = Origin(places, table=table.place)
    return reading


def runs_named_by(table: Table) -> Origin:
    """Where a source has only tables, the first one says what the samples are."""
    for name, cells in table.columns.items():
        if name and KEY.fullmatch(name):
            return Origin(tuple(cells))
    return Origin((table.place,), (len(table.lines),))


def _unmatched(table: Table, runs: Origin) -> str:
    if len(runs.places) == 1:
        return ""
    return (
        f"no column of {table.place} names the runs, so its rows are taken to follow the order "
        f"{', '.join(runs.places[:3])} and so on. Add a column 'run' with each run's name or number"
    )


def _integer(cell: str) -> int | None:
    """Seven, of `7`, `7.0` or `7.0e+00`."""
    value = parse_number(cell)
    return int(value) if value is not None and value.is_integer() else None


def _number(cell: str) -> int | None:
    """Seven, of those and also of `run_007`."""
    match = re.fullmatch(r"\D*(\d+)", cell)
    return int(match[1]) if match else _integer(cell)


def _counts_rows(table: Table, name: str) -> bool:
    numbers = [_integer(cell) for cell in table.columns[name]]
    return numbers in ([*range(len(table.lines))], [*range(1, len(table.lines) + 1)])


def _in_file_order(table: Table, keys: list[str]) -> list[int]:
    for name in keys:
        numbered = [_number(cell) is not None for cell in table.columns[name]]
        if numbered.count(False) == 1 < numbered.count(True) and not numbered[-1]:
            raise table.refusal(name, -1, "looks like a summary and not a run. Remove that row")
    return list(range(len(table.lines)))


def _by_position(table: Table, runs: Origin, count: int) -> list[int]:
    if len(table.lines) != count:
        raise OplearnError(
            f"{table.place} has {len(table.lines)} rows, but there are {count} samples in {runs}."
        )
    return list(range(count))


def _by_sample_number(table: Table, keys: list[str], runs: Origin) -> list[int]:
    """Beside a stack, whose samples have no names, only numbers can give an order."""
    rows = _by_position(table, runs, sum(runs.counts or ()))
    for name in sorted(keys, key=lambda name: _counts_rows(table, name)):
        numbers = [n for cell in table.columns[name] if (n := _number(cell)) is not None]
        if len(numbers) < len(rows):
            continue
        if sorted(numbers) in (rows, [row + 1 for row in rows]):
            return sorted(rows, key=numbers.__getitem__)
        if numbers != sorted(set(numbers)):
            raise OplearnError(
                f"Column {name!r} of {table.place} is not in order, and does not number the "
                f"samples of {runs} from 0 or 1, so its rows cannot be matched to them."
            )
    return rows


def _by_run(table: Table, runs: Origin) -> tuple[str, list[int]] | None:
    """The column that names the runs, and each run's row; None if there is no such column."""
    aliases = _aliases(runs)
    candidates = []
    for name, cells in table.columns.items():
        titled = bool(KEY.fullmatch(name))
        numeric = None not in map(_integer, cells)
        named = [_run_of(cell, aliases, by_number=titled or numeric) for cell in cells]
        counts_rows = _counts_rows(table, name)
        exact = Counter(named) == Counter(range(len(runs.places)))
        if not numeric:
            is_key = set(named) != {None} or (titled and None not in map(_number, cells))
        elif not titled:
            is_key = exact and len(cells) >= BEYOND_CHANCE
        else:
            # pandas counts the rows from 0, whatever the runs are called.
            is_key = exact or bool(name) or not counts_rows
        if is_key:
            # A title outranks a coincidence, and anything outranks a mere count of the rows.
            candidates.append(((numeric and not titled, counts_rows, numeric), name, named))
    if not candidates:
        return None
    _, name, named = min(candidates, key=lambda candidate: candidate[0])
    return name, _rows_of(table, name, named, runs)


def _aliases(runs: Origin) -> dict[Alias, int]:
    """Every name and number that stands for just one of the runs."""
    names: list[set[Alias]] = []
    for place, key in zip(runs.places, runs.keys(), strict=True):
        path = PurePath(place.lower())
        numbers = re.findall(r"\d+", key)[:1] or re.findall(r"\d+", path.stem)[-1:]
        words = {path.name, path.stem, path.parent.name, key.lower()} - {""}
        names.append({*(word for word in words if not word.isdecimal()), *map(int, numbers)})
    counts = Counter(alias for some in names for alias in some)
    return {alias: run for run, some in enumerate(names) for alias in some if counts[alias] == 1}


def _run_of(cell: str, aliases: dict[Alias, int], *, by_number: bool) -> int | None:
    path = PureWindowsPath(cell.lower())  # which reads either kind of slash
    spellings = [path.name, path.stem, path.parent.name, _number(cell) if by_number else None]
    return next((aliases[one] for one in spellings if one is not None and one in aliases), None)


def _rows_of(table: Table, name: str, run_of_row: list[int | None], runs: Origin) -> list[int]:
    rows: dict[int, int] = {}
    for row, run in enumerate(run_of_row):
        if run is not None and rows.setdefault(run, row) != row:
            raise table.refusal(name, row, f"names the same run as line {table.lines[rows[run]]}")
    for run, place in enumerate(runs.places):
        if run not in rows:
            raise OplearnError(f"Column {name!r} of {table.place} has no row for {place}.")
    return [rows[run] for run in range(len(runs.places))]
