"""Which row of a table belongs to which sample."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

from oplearn.base.errors import OplearnError
from oplearn.data.lazy import held
from oplearn.io.reading import Labelled, Reading
from oplearn.io.runs.origin import Origin
from oplearn.io.tables.batches import Batches
from oplearn.io.tables.summary import refuse_summary
from oplearn.io.tables.table import MISSING, Table, parse_number, spelling

# The titles of columns that name or number the runs. pandas leaves its index without one.
KEY = re.compile(
    r"(run|case|sample|sim|simulation|file|folder)?[-_ ]?(id|index|idx|name|no\.?|nr|number|#)?",
    re.IGNORECASE,
)
# With this many runs, a column of any title that holds just their numbers is no coincidence.
BEYOND_CHANCE = 6

UNUSED_ROWS = "rows that name none of the runs"

Alias = str | int


@dataclass(frozen=True)
class TableRuns(Origin):
    """The runs of a source that has only tables: the rows of the `first`."""

    first: Table | None = field(default=None, compare=False)


def match_rows(table: Table, runs: Origin | None, parts: Sequence[Reading] = ()) -> Reading:
    """Return the table's columns as a reading, with the rows in the order of the samples.

    Args:
        parts: The source's other files, which may hold the name or the number of each sample.
    """
    keys = [name for name in table.columns if KEY.fullmatch(name)]
    if runs and len(runs.places) > 1 and set(runs.counts or ()) == {1}:
        runs = replace(runs, counts=None)  # files of one sample each
    if runs is None:
        rows = _in_file_order(table, keys)
    elif matched := _by_shared_key(table, keys, runs, parts):
        key, rows = matched
        keys += [key] * table.is_text(key)
    elif runs.counts is not None and isinstance(table, Batches):
        rows = _by_stack(table, keys, runs)
    elif runs.counts is not None:
        rows = _by_sample_number(table, keys, runs)
    elif matched := _by_run(table, runs):
        key, rows = matched
        keys.append(key)
    else:
        rows = _by_position(table, runs, len(runs.places))
        if len(rows) > 1:
            raise _unmatched(table, runs, "each run's name or number")

    reading = Reading(table.place, stacked=True)
    if runs is None:
        named = [
            table.columns[key] for key in sorted(keys, key=lambda k: not table.is_text(k)) if key
        ]
        reading.run_names = next((n for n in named if all(n) and len(set(n)) == len(n)), None)
    origin = Origin(
        tuple(map(table.where, rows)), table=table.place, batches=isinstance(table, Batches)
    )
    if unused := sorted(set(range(len(table.lines))) - set(rows)):
        more = f" and {len(unused) - 1} more" * (len(unused) > 1)
        reading.left_out[table.where(unused[0]) + more] = UNUSED_ROWS
    for name, unit in table.units.items():
        not_data = "a column that names the runs" if name in keys else ""
        entry = Labelled.of_text([_text(table.columns[name][row]) for row in rows])
        if not not_data:
            reading.as_text[name] = entry, origin
        try:
            entry = Labelled(held(table.numbers(name, rows)), (), unit=unit, not_data=not_data)
        except OplearnError as error:
            if not_data:
                reading.left_out[name] = not_data
                continue
            if not table.is_text(name):
                has_words = any(parse_number(cell) is None for cell in table.columns[name])
                hint = f" If the column is a category, add --discrete {name}." * has_words
                reading.errors[name] = f"{error}{hint}"
                continue
        reading.fields[name], reading.origins[name] = entry, origin
    return reading


def _text(cell: str) -> str:
    return "" if cell.lower() in MISSING else cell


def runs_named_by(table: Table) -> Origin:
    """Return the samples of a source that has only tables, as its first one names them."""
    for name, cells in table.columns.items():
        if name and KEY.fullmatch(name):
            return TableRuns(tuple(cells), first=table)
    return TableRuns((table.place,), (len(table.lines),), first=table)


def _unmatched(table: Table, runs: Origin, wanted: str) -> OplearnError:
    return OplearnError(
        f"No column of {table.place} names the runs, so nothing says which row belongs to which "
        f"of {runs}. Add a column 'run' with {wanted}."
    )


def _integer(cell: str) -> int | None:
    """Return the whole number in a cell, such as 7 for `7`, `7.0` or `7.0e+00`, or None."""
    value = parse_number(cell)
    return int(value) if value is not None and value.is_integer() else None


def _number(cell: str) -> int | None:
    """Return the whole number that a cell holds or ends with, such as 7 for `run_007`, or None."""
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
    refuse_summary(table, list(range(len(table.lines))))
    return list(range(len(table.lines)))


def _by_position(table: Table, runs: Origin, count: int) -> list[int]:
    if len(table.lines) != count:
        raise OplearnError(
            f"{table.place} has {len(table.lines)} rows, but there are {count} samples in {runs}."
        )
    return list(range(count))


def _by_shared_key(
    table: Table, keys: list[str], runs: Origin, parts: Sequence[Reading]
) -> tuple[str, list[int]] | None:
    """Return a column that tells the samples apart as their own files do, and each sample's row."""
    count = sum(runs.counts) if runs.counts else len(runs.places)
    for name, labels in _stated_keys(table, keys, runs, parts):
        cells: list[Any] = list(map(spelling, table.columns[name]))
        samples: dict[Any, int] = {spelling(label): sample for sample, label in enumerate(labels)}
        first = runs.first if isinstance(runs, TableRuns) else None
        if isinstance(first, Batches) and len(samples) < len(labels):  # each counts from 1
            samples = {(first.source_of(k).folder, spelling(v)): k for k, v in enumerate(labels)}
            cells = [(table.source_of(row).folder, cell) for row, cell in enumerate(cells)]
        if not len(samples) == len(labels) == count:
            continue
        named = [samples.get(cell) for cell in cells]
        names_some = name in keys and runs.counts and any(one is not None for one in named)
        if set(named) >= set(range(count)) or names_some:
            return name, _rows_of(table, name, named, Origin(tuple(labels)))
    return None


def _stated_keys(
    table: Table, keys: list[str], runs: Origin, parts: Sequence[Reading]
) -> list[tuple[str, list[str]]]:
    """Return columns of the table, each with what the other files may call the samples in it."""
    candidates = []
    if isinstance(runs, TableRuns) and runs.first:
        # A count of the rows says nothing where another column names the runs.
        others = any(key and not _counts_rows(table, key) for key in keys)
        for name in filter(None, runs.first.columns):
            if name in table.columns and not (others and _counts_rows(table, name)):
                candidates.append((name, runs.first.columns[name]))
        candidates.sort(key=lambda pair: _counts_rows(table, pair[0]))
    for part in parts if runs.counts else ():
        if (names := part.run_names) and names != [str(row) for row in range(len(names))]:
            candidates += [
                (k, names) for k in table.columns if k and (k in keys or table.is_text(k))
            ]
        for name in filter(None, keys):
            if (entry := part.fields.get(name)) and entry.is_scalar:
                candidates.append((name, list(map(str, entry.values.whole().ravel()))))
    return candidates


def _by_sample_number(table: Table, keys: list[str], runs: Origin) -> list[int]:
    """Return the row of each sample of a stack.

    The samples have no names, so only numbers can give an order.
    """
    rows = _by_position(table, runs, sum(runs.counts or ()))
    refuse_summary(table, rows)
    for name in sorted(table.columns, key=lambda name: _counts_rows(table, name)):
        numbers = [n for cell in table.columns[name] if (n := _number(cell)) is not None]
        complete = sorted(numbers) in (rows, [row + 1 for row in rows])
        if name not in keys:
            if complete and numbers != sorted(numbers) and len(rows) >= BEYOND_CHANCE:
                if table.is_text(name):  # such as design_7
                    return sorted(rows, key=numbers.__getitem__)
                if not any(keys):
                    raise OplearnError(
                        f"Column {name!r} of {table.place} may number the samples of {runs}, in "
                        "another order than the rows. Call it 'run' if it does, and otherwise add "
                        "a column 'run' with each sample's number."
                    )
        elif complete and (name or numbers != sorted(numbers)):
            return sorted(rows, key=numbers.__getitem__)
        elif len(numbers) == len(rows) and numbers != sorted(set(numbers)):
            raise OplearnError(
                f"Column {name!r} of {table.place} is not in order, and does not number the "
                f"samples of {runs} from 0 or 1, so its rows cannot be matched to them."
            )
    if len(runs.places) > 1 and not (rows := _by_file(table, runs)):
        raise _unmatched(table, runs, "each sample's file, or its number from 0 or 1")
    return rows


def _by_stack(table: Batches, keys: list[str], runs: Origin) -> list[int]:
    """Return the rows of batches that each belong to the stack of their folder, or their name."""
    starts = [row for row, (_, batch_rows) in enumerate(table.rows) if batch_rows == 0]
    rows = []
    for place, count in zip(map(Path, runs.places), runs.counts or (), strict=True):
        near = [row for row in starts if table.source_of(row).folder == place.absolute().parent]
        named = [row for row in near if Path(table.source_of(row).place).stem == place.stem]
        if len(batch_rows := named or near) != 1 or len(starts) != len(runs.places):
            return _by_sample_number(table, keys, runs)
        alone = _by_sample_number(
            table.source_of(batch_rows[0]), keys, Origin((str(place),), (count,))
        )
        rows += [batch_rows[0] + row for row in alone]
    return rows if len(set(rows)) == len(rows) else _by_sample_number(table, keys, runs)


def _by_file(table: Table, runs: Origin) -> list[int]:
    """Return the rows sorted by the stack that a column names, and in order within each stack.

    There are no rows if no column names the stacks.
    """
    aliases, sizes = _aliases(runs), Counter(dict(enumerate(runs.counts or ())))
    for cells in table.columns.values():
        files = [_run_of(cell, aliases, by_number=False) for cell in cells]
        if Counter(files) == sizes:
            return sorted(range(len(cells)), key=lambda row: files[row] or 0)
    return []


def _by_run(table: Table, runs: Origin) -> tuple[str, list[int]] | None:
    """Return the column that names the runs and each run's row, or None without such a column."""
    # The tables of batches in folders of their own each name the runs of that folder.
    folders = [table.source_of(row).folder for row in range(len(table.lines))]
    aliases = {one: _aliases(runs, one if len(set(folders)) > 1 else None) for one in set(folders)}
    candidates = []
    for name, cells in table.columns.items():
        titled = bool(KEY.fullmatch(name))
        numeric = None not in map(_integer, cells)
        named = [
            _run_of(cell, aliases[folder], by_number=titled or numeric)
            for cell, folder in zip(cells, folders, strict=True)
        ]
        counts_rows = _counts_rows(table, name)
        exact = Counter(named) == Counter(range(len(runs.places)))
        if not numeric:
            is_key = set(named) != {None} or (titled and None not in map(_number, cells))
        elif not titled:
            is_key = exact and len(cells) >= BEYOND_CHANCE
        else:
            # pandas counts the rows from 0, whatever the runs are called.
            is_key = bool(name) or not counts_rows
        if is_key:
            # A title outranks a coincidence, and anything outranks a mere count of the rows.
            candidates.append(((numeric and not titled, counts_rows, numeric), name, named))
    if not candidates:
        return None
    _, name, named = min(candidates, key=lambda candidate: candidate[0])
    return name, _rows_of(table, name, named, runs)


def _aliases(runs: Origin, folder: Path | None = None) -> dict[Alias, int]:
    """Return every name and number that stands for just one run, of those in `folder` if any."""
    numbered = dict(enumerate(runs.places))
    within = {k: one for k, one in numbered.items() if folder in Path(one).absolute().parents}
    numbered = within or numbered
    names: dict[int, set[Alias]] = {}
    for run, key in zip(numbered, Origin(tuple(numbered.values())).keys(), strict=True):
        path = PurePath(numbered[run].lower())
        numbers = re.findall(r"\d+", key)[:1] or re.findall(r"\d+", path.stem)[-1:]
        words = {path.name, path.stem, path.parent.name, key.lower()} - {""}
        names[run] = {*(word for word in words if not word.isdecimal()), *map(int, numbers)}
    counts = Counter(alias for some in names.values() for alias in some)
    return {alias: run for run, some in names.items() for alias in some if counts[alias] == 1}


def _run_of(cell: str, aliases: dict[Alias, int], *, by_number: bool) -> int | None:
    path = PureWindowsPath(cell.lower())  # which reads either kind of slash
    spellings = [path.name, path.stem, path.parent.name, _number(cell) if by_number else None]
    return next((aliases[one] for one in spellings if one is not None and one in aliases), None)


def _rows_of(table: Table, name: str, run_of_row: list[int | None], runs: Origin) -> list[int]:
    rows: dict[int, int] = {}
    for row, run in enumerate(run_of_row):
        if run is not None and rows.setdefault(run, row) != row:
            raise table.refusal(name, row, f"names the same run as {table.where(rows[run])}")
    for run, place in enumerate(runs.places):
        if run not in rows:
            raise OplearnError(f"Column {name!r} of {table.place} has no row for {place}.")
    return [rows[run] for run in range(len(runs.places))]
