"""What the tables of a source are: runs on nodes, histories of single runs, or lists of runs."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.lazy import held
from oplearn.io.formats.file import BARE
from oplearn.io.reading import Labelled, Reading
from oplearn.io.record import take_table_record
from oplearn.io.runs.ledger import by_kind
from oplearn.io.runs.names import run_names, without_numbers
from oplearn.io.runs.origin import Origin
from oplearn.io.runs.sample_axis import arrange
from oplearn.io.runs.series import add_sample_axis, join
from oplearn.io.runs.units import check_coordinate_units, refuse_other_time_units
from oplearn.io.tables.batches import Batches, in_batches
from oplearn.io.tables.nodes import (
    TIME,
    Numbers,
    coordinate_columns,
    in_order_of,
    is_export,
    nodes_of,
    read_nodes,
    run_column,
)
from oplearn.io.tables.rows import KEY, UNUSED_ROWS, TableRuns, match_rows, runs_named_by
from oplearn.io.tables.table import Table, name_and_unit, table_of
from oplearn.io.tables.text import TableText, read_text


def read_tables(paths: Sequence[Path]) -> dict[Path, TableText | OplearnError]:
    """Return each table's cells, or the refusal that is raised if that table is needed."""
    texts: dict[Path, TableText | OplearnError] = {}
    for path in paths:
        try:
            texts[path] = read_text(path)
        except OplearnError as error:
            texts[path] = error
    return texts


def read_matrix(text: TableText) -> Reading:
    """Return a table without a header as one array, like that of a .npy file."""
    titles = [f"column {number + 1}" for number in range(len(text.header))]
    table = table_of(
        replace(text, header=titles, body={min(text.body) - 1: text.header} | text.body)
    )
    rows = list(range(len(table.lines)))
    values = np.stack([table.numbers(title, rows) for title in titles], -1)
    note = "A table without a header is one array, which is named after its file."
    return Reading(text.place, {BARE: Labelled(held(values).squeeze())}, notes=[note])


class Tables:
    """The tables among a source's files.

    Args:
        texts: Each table's cells, or why it cannot be read.
        run_folders: The folders that hold one run each.
        hold_runs: Whether the runs themselves may lie in tables. Beside other files of the runs,
            tables of nodes are extracts, such as the values along a line, and are left out.
        wanted: The fields that will be used, each with its labels if those are known.
        outputs: The names of the fields that are results.
        on_points: Whether the fields are known to lie on points.
    """

    def __init__(
        self,
        texts: Mapping[Path, TableText | OplearnError],
        run_folders: Collection[Path],
        *,
        hold_runs: bool,
        wanted: Mapping[str, list[str]],
        outputs: Collection[str],
        on_points: bool,
    ) -> None:
        self._outputs, paths = outputs, list(texts)
        self._run_folders, self._wanted = run_folders, wanted
        self._only_one = hold_runs and len(paths) == 1
        self._nodes: dict[Path, dict[str, Reading]] = {}
        self._others: dict[Path, TableText] = {}
        self._errors: dict[Path, OplearnError] = {}
        self._left_out: dict[Path, str] = {}
        self._file_of_run: list[Path] = []
        kinds = Counter(map(_kind, paths))
        for path, text in texts.items():
            try:
                if isinstance(text, OplearnError):
                    raise text
                several = kinds[_kind(path)] > 1
                # The columns x and y of a single table may as well be parameters of the runs.
                if not (is_export(text) or ((several or on_points) and self._has_nodes(text))):
                    self._others[path] = text
                elif hold_runs:
                    self._nodes[path] = read_nodes(text)
                elif not several:
                    self._others[path] = text
                else:
                    self._left_out[path] = "tables of nodes, beside other files of the runs"
            except OplearnError as error:
                if self._only_one:
                    raise
                self._errors[path] = error
        if hold_runs:
            self._find_alike(paths)
        # No run may be missing in silence.
        of_runs = set(map(_kind, self._nodes))
        for path in (path for path in paths if _kind(path) in of_runs and path not in self._nodes):
            unlike = OplearnError(f"{path} is not a table of nodes, as the files like it are.")
            raise self._errors.get(path, unlike)

    def _has_nodes(self, text: TableText) -> bool:
        """Tell whether a table has columns such as x and y that nothing shows to be parameters."""
        names = {name_and_unit(text.header[column])[0] for column in coordinate_columns(text)}
        scalars = any(self._wanted.get(name) == ["n"] for name in _names(text))
        parameters = scalars or names & self._wanted.keys() or run_column(text) is not None
        return bool(names) and not parameters

    def _find_alike(self, paths: Sequence[Path]) -> None:
        """Take several tables with one header for runs too, whatever the files are called."""
        headers = Counter(tuple(text.header) for text in self._others.values())
        for path, text in list(self._others.items()):
            if headers[tuple(text.header)] > 1 and self._has_nodes(text):
                self._nodes[path] = read_nodes(self._others.pop(path))
        self._nodes = {path: self._nodes[path] for path in paths if path in self._nodes}

    def runs_on_nodes(self, order: Numbers | None) -> list[Reading]:
        """Return one reading for each run in tables of nodes.

        A run's nodes are put in `order` if those are the same nodes.
        """
        if not self._nodes:
            return []
        check_coordinate_units([run for runs in self._nodes.values() for run in runs.values()])
        # T_1.csv and p_1.csv are one run, and so are the tables in the folder of a run.
        fields = {_kind(k): frozenset(next(iter(v.values())).names) for k, v in self._nodes.items()}
        paired = len(set(fields.values())) == len(fields) > 1 and all(map(_numbers, self._nodes))
        by_file: dict[Path, dict[str, Reading]] = {}
        firsts: dict[object, Path] = {}
        for path, runs in self._nodes.items():
            key = path.parent if path.parent in self._run_folders else None
            first = firsts.setdefault(key or (_numbers(path) if paired else path), path)
            by_file[first] = runs if first == path else _merged(by_file[first], runs)
        readings: list[Reading] = []
        for path, name in zip(by_file, run_names(list(by_file), self._run_folders), strict=True):
            for label, run in by_file[path].items():
                words = (label or name,) if len(by_file) == 1 else filter(None, (name, label))
                run = in_order_of(run, nodes_of(readings[0]) if readings else order)
                readings.append(replace(run, run_names=["_".join(words)]))
                self._file_of_run.append(path)
        if len(readings) > len(by_file):
            readings[0].notes.append("Each run or set of parameters in a table is one sample.")
        return readings

    def beside(self, parts: Sequence[Reading], runs: Origin | None) -> list[Reading]:
        """Return the fields of the other tables, in the order of the `runs` that `parts` hold."""
        files = list(dict.fromkeys(self._file_of_run))
        swept = 1 < len(files) < len(self._file_of_run)
        if swept:  # a row or a history then belongs to a file, and holds for all its samples
            runs = Origin(tuple(map(str, files)))
        readings = [Reading("", left_out=by_kind(self._left_out))]
        taken = {name for part in parts for name in part.data_fields()}
        places, families = self._tables_of_runs(runs)
        for paths in families:
            readings.append(self._of_each_run(paths, places, taken))
            taken |= readings[-1].names
        refuse_other_time_units(readings, parts, self._wanted)
        if families and runs is None:
            runs = Origin(tuple(map(str, places)))
            readings[-1].run_names = run_names(places, self._run_folders)
        tables_of_runs = {path for paths in families for path in paths}
        lists = [path for path in [*self._others, *self._errors] if path not in tables_of_runs]
        readings += self._lists_of_runs(lists, runs, None if swept else [*parts, *readings])
        if swept:
            row_of = {path: row for row, path in enumerate(files)}
            return [
                _repeated(part, [row_of[path] for path in self._file_of_run]) for part in readings
            ]
        return readings

    def _lists_of_runs(
        self, paths: Sequence[Path], runs: Origin | None, parts: list[Reading] | None
    ) -> list[Reading]:
        """Return the columns of the tables that have a row for each run, beside these parts."""
        tables, readings, predicted = [], [], set[str]()
        for path in paths:
            try:
                table, is_predicted = take_table_record(self._table(path))
                tables.append(table)
                predicted |= {table.place} if is_predicted else set()
            except OplearnError as error:
                names = _names(self._others[path]) if path in self._others else ()
                readings.append(self._unread(str(path), error, names))
        for table in in_batches(tables, self._wanted, self._outputs):
            folders = {table.source_of(row).folder for row in range(len(table.lines))}
            if folders & set(map(Path.absolute, self._run_folders)) and any(
                a in b.parents for a in folders for b in folders
            ):
                raise OplearnError(
                    f"The tables {table.place} may be batches of one study, or versions of one "
                    "table. Name the files to read."
                )
            try:
                reading = match_rows(table, runs, [] if parts is None else [*parts, *readings])
                has_all = self._wanted and self._wanted.keys() <= table.columns.keys()
                if (
                    isinstance(runs, TableRuns)
                    and has_all
                    and UNUSED_ROWS in reading.left_out.values()
                ):
                    raise OplearnError(
                        f"{table.place} lists runs that {runs.first and runs.first.place} does not."
                    )
            except OplearnError as error:
                readings.append(self._unread(table.place, error, table.columns))
                continue
            if isinstance(table, Batches):
                reading.notes.append(f"The rows of {table.place} are read as one table.")
                others = {name for one, _ in table.rows for name in one.columns} - set(
                    table.columns
                )
                reading.left_out |= dict.fromkeys(others, "only some of the tables have it")
            reading.predicted = any(
                table.source_of(row).place in predicted for row in range(len(table.lines))
            )
            readings.append(reading)
            runs = runs or runs_named_by(table)
        return readings

    def _unread(self, place: str, error: OplearnError, names: Collection[str]) -> Reading:
        """Return the account of a table that cannot be used. A folder may well hold a summary."""
        if self._only_one:
            raise error
        # A table with the results may hold more runs, so it is not passed over.
        remedy = f"{error} It has results too: mend it, or name the files to read without it."
        has_results = {name.lower() for name in names} & {name.lower() for name in self._outputs}
        errors = dict.fromkeys(self._outputs if has_results else (), remedy)
        return Reading(place, errors=errors | {place: str(error)}, notes=[f"Not read: {error}"])

    def _table(self, path: Path) -> Table:
        if path in self._errors:
            raise self._errors[path]
        return table_of(self._others[path])

    def _tables_of_runs(self, runs: Origin | None) -> tuple[list[Path], list[list[Path | None]]]:
        """Return a file of each run, and the tables that belong to single runs.

        The tables come as a list for each kind, with each run's table or None.
        """
        paths = [*self._others, *self._errors]
        timed = {path for path, text in self._others.items() if _is_of_time(text)}
        if runs:
            places = [] if runs.counts else [Path(place) for place in runs.places]
        else:
            places = list(
                {p.parent: p for p in paths[::-1] if p.parent in self._run_folders}.values()
            )[::-1]
            histories = {name for name, labels in self._wanted.items() if labels == ["n", "t"]}
            asked = [p for p in paths if p in timed and _names(self._others[p]) & histories]
            places = places or [path for path in asked if _kind(path) == _kind(asked[0])]
        by_folder = {place.parent: run for run, place in enumerate(places)}
        above = {place.parent.parent: run for run, place in enumerate(places)}
        if len(above) == len(places) > 1 and not any(path.parent in by_folder for path in paths):
            by_folder = above  # as for case_1/power.csv beside case_1/VTK/u.vtu
        by_number = {_numbers(place): run for run, place in enumerate(places)}
        by_number = by_number if len(by_number) == len(places) and () not in by_number else {}
        kinds = Counter(map(_kind, paths))
        families: dict[object, list[Path | None]] = defaultdict(lambda: [None] * len(places))
        for path in paths:
            own_folder = len(by_folder) == len(places) and path.parent in by_folder
            if own_folder and (
                len(places) > 1 or path in timed or path.parent in self._run_folders
            ):
                text = self._others.get(path)
                if not (text and run_column(text) is not None and len(text.body) > 1):
                    key = _kind(path) if kinds[_kind(path)] <= len(places) else path.name
                    families[key][by_folder[path.parent]] = path
            elif (path in timed or kinds[_kind(path)] >= len(places) > 1) and _numbers(
                path
            ) in by_number:
                families[_kind(path)][by_number[_numbers(path)]] = path
        return places, list(families.values())

    def _of_each_run(
        self, paths: list[Path | None], places: list[Path], taken: set[str]
    ) -> Reading:
        """Read the histories, or the single values, that each run has in a table of its own."""
        readings, errors = [], []
        for path, place in zip(paths, places, strict=True):
            try:
                readings.append(
                    _own_table(self._table(path)) if path else Reading(f"the tables of {place}")
                )
            except OplearnError as error:
                readings.append(Reading(str(path)))
                errors.append(str(error))
        readings = arrange(readings, None)  # which compares the units of their times
        joined = join([add_sample_axis(reading, stacked=False) for reading in readings])
        first = next(filter(None, paths))
        titles = _names(self._others[first]) if first in self._others else set()
        if errors and (needed := {*joined.errors, *(titles & self._wanted.keys() - taken)}):
            joined.errors = dict.fromkeys(needed, errors[0])
        elif errors:
            joined.left_out[str(first)] = errors[0]
        for name in {*joined.data_fields(), *joined.errors} & taken:
            joined.rename(name, f"{_kind(first)[0]}/{name}")
        return joined


def _kind(path: Path) -> tuple[str, str]:
    return without_numbers(path.stem), path.suffix.lower()


def _numbers(path: Path) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", path.stem)))


def _names(text: TableText) -> set[str]:
    return {name_and_unit(title)[0] for title in text.header}


def _is_of_time(text: TableText) -> bool:
    timed = any(map(TIME.fullmatch, _names(text)))
    lists_runs = any(KEY.fullmatch(title) for title in text.header if title not in ("", "index"))
    return timed and len(text.body) > 1 and not lists_runs


def _own_table(table: Table) -> Reading:
    """Read a single run's table: its columns as histories, or as scalars if it has one row."""
    reading, rows = Reading(table.place, stacked=False), list(range(len(table.lines)))
    clock = next((name for name in table.columns if TIME.fullmatch(name)), None)
    if len(rows) > 1:
        if clock is None:
            raise OplearnError(
                f"{table.place} is one run's, but has several rows and no column 'time' or 't'."
            )
        times = table.numbers(clock, rows)
        for row in np.flatnonzero(~np.isfinite(times)).tolist():
            raise table.refusal(clock, row, "is no time")
        for row in np.flatnonzero(np.diff(times, prepend=-np.inf) <= 0).tolist():
            raise table.refusal(clock, row, "is not later than the time above it")
        not_data = "the times of a table"
        reading.coordinate_units["t"] = table.units[clock]
        reading.fields[clock] = Labelled(
            held(times), ("t",), unit=table.units[clock], not_data=not_data
        )
    for name, unit in table.units.items():
        if not name or name in reading.fields:
            continue
        if table.is_text(name):
            if len(rows) == 1:
                reading.fields[name] = Labelled.of_text(table.columns[name][0])
            else:
                reading.left_out[name] = "text"
            continue
        try:
            values = table.numbers(name, rows)
        except OplearnError as error:
            reading.errors[name] = str(error)
        else:
            reading.fields[name] = (
                Labelled(held(values), ("t",), unit=unit, times=(times,))
                if len(rows) > 1
                else Labelled(held(values.reshape(())), (), unit=unit)
            )
    return reading


def _merged(ours: dict[str, Reading], theirs: dict[str, Reading]) -> dict[str, Reading]:
    """Return the runs with the fields of another table in the same run's folder added."""
    for (label, run), other in zip(ours.items(), theirs.values(), strict=False):
        other = in_order_of(other, nodes_of(run))
        same = ours.keys() == theirs.keys() and all(
            np.array_equal(run.fields[name].values, other.fields[name].values, equal_nan=True)
            for name in run.fields.keys() & other.fields.keys()
        )
        if not same:
            raise OplearnError(
                f"{run.place} and {other.place} belong to one run, but differ in their "
                "nodes or their values. Choose one kind of table with a glob, as in 'runs/*/T.csv'."
            )
        ours[label] = replace(run, fields=run.fields | other.fields)
    return ours


def _repeated(reading: Reading, rows: list[int]) -> Reading:
    """Return the reading with the samples at `rows`, which may repeat."""
    fields, origins = {}, {}
    for name, entry in reading.fields.items():
        fields[name] = replace(
            entry,
            values=entry.values.subset(rows),
            parts=tuple(entry.parts[row] for row in rows if entry.parts),
            times=tuple(entry.times[row] for row in rows if entry.times),
        )
        origin = reading.origins[name]
        origins[name] = Origin(tuple(origin.places[row] for row in rows), table=str(origin))
    return replace(reading, fields=fields, origins=origins)
