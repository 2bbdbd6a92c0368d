"""Tables with a row for each node, as COMSOL, STAR-CCM+, Fluent and ParaView export them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, listing
from oplearn.data.lazy import held
from oplearn.data.points import POINTS
from oplearn.data.units import unit_symbol
from oplearn.io.reading import Labelled, Reading, axis_through
from oplearn.io.tables.exports import TecplotError
from oplearn.io.tables.table import Table, name_and_unit, parse_number, table_of
from oplearn.io.tables.text import TableText, has_no_header, read_text

NODE_TABLES = "tables of nodes"
TIME = re.compile(r"t|[Tt]imes?|TIME|(?i:(flow|physical|solution)[-_ ]time)")
RUN = re.compile(r"(run|case|sample|sim|simulation)[-_ ]?(id|name|no\.?|nr|number|#)?", re.I)

# The titles of the coordinates. Only solvers write the first kinds; x and y may be parameters too.
_SOLVERS = [("{}-coordinate", "xyz"), ("points:{}", "012"), ("points_{}", "012")]
_SOLVERS += [("{}_coordinate", "xyz"), ("{} coordinate", "xyz"), ("{} location", "xyz")]
_SOLVERS += [("position[{}]", "xyz"), ("centroid[{}]", "xyz")]
_PLAIN = [("{}", "xyz"), ("{}", "rz"), ("{}", "xz"), ("{}", "yz")]
_NUMBERING = re.compile(
    r"|id|index|(node|cell|point|vertex|element)[-_ ]?(number|id|index|no\.?)?|timestep|vtk\w+",
    re.IGNORECASE,
)
_COMPONENT = re.compile(r"(.+?)(?::(\d)|\[([ijk])\])")
_SETTING = re.compile(r"(?:\d+: *)?([^=]+?) *= *([^\s\[]+) *(.*)")

# The parameters of one run: the name, value and unit of each.
Settings = tuple[tuple[str, float, str], ...]
Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class _Column:
    """The parts of a column's title, such as `T (K) @ t=0.5, k=2`."""

    name: str
    unit: str
    settings: Settings = ()
    time: float | None = None
    time_unit: str = ""


def coordinate_columns(text: TableText) -> list[int]:
    """Return the columns that may hold the nodes' coordinates.

    There are none if the table cannot be one of nodes.
    """
    names = [_name(title) for title in text.header]
    count = text.settings.get("Dimension", "")
    if count in ("1", "2", "3") and "@" not in "".join(text.header[: int(count)]):
        return list(range(int(count)))
    return _find(names, _SOLVERS + _PLAIN) if len(text.body) > 1 else []


def is_export(text: TableText) -> bool:
    """Tell whether the header or the rows of a table show that a row is a node."""
    names = [_name(title) for title in text.header]
    if not coordinate_columns(text):
        return False
    if (column := run_column(text)) is not None:  # many rows for each run
        return 3 * len({row[column] for row in text.body.values()}) <= len(text.body)
    star = [title[:3] for title in text.header[-3:]] == ["X (", "Y (", "Z ("]
    numbered = any(re.match(r"node|vertex", name) and _NUMBERING.fullmatch(name) for name in names)
    swept = any("@" in title for title in text.header)
    stated = text.settings.keys() & {"Dimension", "Zone"}
    return bool(stated or _find(names, _SOLVERS) or star or numbered or swept)


def is_table_of_numbers(path: Path) -> bool:
    """Tell whether a .txt or .dat file is a table of nodes, of time or of bare numbers."""
    try:
        text = read_text(path)
    except OplearnError as error:
        return isinstance(error, TecplotError)  # which is to be refused, and not passed over
    timed = TIME.fullmatch(name_and_unit(text.header[0])[0])
    numeric = all(parse_number(cell) is not None for cell in next(iter(text.body.values())))
    return numeric and bool(timed or coordinate_columns(text) or has_no_header(text))


def run_column(text: TableText) -> int | None:
    return next((i for i, title in enumerate(text.header) if RUN.fullmatch(title)), None)


def read_nodes(text: TableText) -> dict[str, Reading]:
    """Return the table's runs by what tells them apart: `k=2`, a name, or "" for the only run."""
    table = table_of(replace(text, header=[f"column {i + 1}" for i in range(len(text.header))]))
    table = replace(table, titles=dict(zip(table.columns, text.header, strict=True)))
    axes, key = coordinate_columns(text), run_column(text)
    groups: dict[str, list[int]] = defaultdict(list)
    for row, cells in enumerate(text.body.values()):
        groups["" if key is None else cells[key]].append(row)
    columns = {i: _column(title, text.place) for i, title in enumerate(text.header) if i != key}
    sweep = list(dict.fromkeys(c.settings for c in columns.values() if c.settings)) or [()]
    time_unit = next((column.time_unit for column in columns.values() if column.time_unit), "")
    _check_units(columns, axes, text.place)

    runs = {}
    for group, rows in groups.items():
        numbers, left_out = _numbers(table, columns, rows)
        if not all(i in numbers and np.isfinite(numbers[i]).all() for i in axes):
            names = listing(text.header[i] for i in axes)
            raise OplearnError(f"Each row of {text.place} needs numbers for {names}.")
        points = np.stack([numbers.pop(i) for i in axes], -1)
        coordinates = {columns[i].name for i in axes}  # Fluent may write them twice
        for settings in sweep:
            label = ",".join(f"{name}={value:.15g}" for name, value, _ in settings if sweep[1:])
            label = ",".join(filter(None, (group, label)))
            run_columns = [
                (columns[i], values)
                for i, values in numbers.items()
                if columns[i].settings in (settings, ()) and columns[i].name not in coordinates
            ]
            run = runs[label] = _run(
                f"{text.place} @ {label}" if label else text.place, points, run_columns
            )
            run.left_out |= left_out
            unit = columns[axes[0]].unit or text.settings.get("Length unit", "")
            run.fields[POINTS] = replace(run.fields[POINTS], unit=unit)
            run.coordinate_units.setdefault("t", time_unit)
            for name, value, unit in settings:
                run.fields.setdefault(name, Labelled(held(np.array(value)), (), unit=unit))
    return runs if len(axes) > 1 else {label: _on_a_line(run) for label, run in runs.items()}


def nodes_of(run: Reading) -> Numbers | None:
    """Return the coordinates of a run's nodes, or None if the run lies on a grid."""
    return run.fields[POINTS].values.whole() if run.points else None


def in_order_of(run: Reading, theirs: Numbers | None) -> Reading:
    """Return the run with its nodes in the order of `theirs`, if those are the same nodes."""
    if (ours := nodes_of(run)) is None or theirs is None:
        return run
    if ours.shape != theirs.shape or np.array_equal(ours, theirs):
        return run
    order = np.lexsort(ours.T)[np.argsort(np.lexsort(theirs.T))]
    if not np.array_equal(ours[order], theirs):
        return run
    fields = dict(run.fields)
    for name, entry in run.fields.items():
        if "p" in (labels := entry.labels or ("p",) * (name == POINTS)):
            fields[name] = replace(
                entry, values=held(entry.values.whole().take(order, labels.index("p")))
            )
    return replace(run, fields=fields)


def _check_units(columns: dict[int, _Column], axes: list[int], place: str) -> None:
    """Refuse titles that give the coordinates, the times, a field or a parameter in two units."""
    units: dict[str, set[str]] = defaultdict(set)
    for index, column in columns.items():
        units["the coordinates" if index in axes else repr(column.name)].add(column.unit)
        units["the times"].add(column.time_unit)
        for name, _, unit in column.settings:
            units[repr(name)].add(unit)
    for what, spelt in units.items():
        if len(stated := sorted({unit_symbol(unit): unit for unit in spelt if unit}.values())) > 1:
            raise OplearnError(
                f"The titles of {place} give {what} in {listing(stated)}. Export them in one unit."
            )


def _name(title: str) -> str:
    return (
        title if title.lower().endswith(("[x]", "[y]", "[z]")) else name_and_unit(title)[0]
    ).lower()


def _find(names: Sequence[str], spellings: Sequence[tuple[str, str]]) -> list[int]:
    for form, letters in spellings:
        titles = [form.format(letter) for letter in letters]
        if titles[0] in names and titles[1] in names:
            return [names.index(title) for title in titles if title in names]
    return []


def _column(title: str, place: str) -> _Column:
    head, _, tail = (part.strip() for part in title.partition(" @ "))
    name, unit = (head, "") if _COMPONENT.fullmatch(head) else name_and_unit(head)
    settings, time, time_unit = [], None, ""
    for part in re.split(r"[,;] *(?=[^=,;]+=)", tail) if "=" in tail else ():
        match = _SETTING.fullmatch(part)
        if not match or (value := parse_number(match[2])) is None:
            raise OplearnError(f"In the title {title!r} of {place}, {part!r} sets no real number.")
        if TIME.fullmatch(match[1]):
            time, time_unit = value, match[3].strip("[]")
        else:
            settings.append((match[1], value, match[3].strip("[]")))
    return (
        _Column(name, unit, tuple(settings), time, time_unit)
        if "=" in tail or not tail
        else _Column(title, "")
    )


def _numbers(
    table: Table, columns: dict[int, _Column], rows: list[int]
) -> tuple[dict[int, Numbers], dict[str, str]]:
    """Return the columns of numbers, and the reason why each other column is left out."""
    numbers, left_out, names = {}, {}, list(table.columns)
    for index, column in columns.items():
        if _NUMBERING.fullmatch(column.name):
            left_out[column.name or names[index]] = "a numbering of the mesh"
        elif not table.is_plain and _has_words(table, names[index]):
            left_out[column.name] = "text"
        else:
            numbers[index] = table.numbers(names[index], rows)
    return numbers, left_out


def _has_words(table: Table, name: str) -> bool:
    """Tell whether the column is text, and not merely empty or NaN throughout."""
    return table.is_text(name) and any(parse_number(cell) is None for cell in table.columns[name])


def _run(place: str, points: Numbers, columns: list[tuple[_Column, Numbers]]) -> Reading:
    reading = Reading(place, layout=NODE_TABLES, stacked=False, points=POINTS)
    for column, times in [pair for pair in columns if TIME.fullmatch(pair[0].name)][:1]:
        if np.ptp(times) and len(np.unique(points, axis=0)) == len(points):
            continue  # no node comes again, so it is a field, such as a thickness
        reading.left_out[column.name] = "the time of the rows"
        columns = [pair for pair in columns if pair[0] is not column]
        if np.ptp(times):
            reading.coordinate_units["t"] = column.unit
            points, columns = _frames_of_rows(place, points, columns, times)
    reading.fields[POINTS] = Labelled(held(points))

    frames_by_field: dict[str, dict[Any, dict[str, Numbers]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    units = {}
    for column, values in columns:
        match = _COMPONENT.fullmatch(column.name)
        name, component = (match[1], match[2] or match[3]) if match else (column.name, "")
        earlier = frames_by_field[name][column.time].setdefault(component, values)
        units[name] = column.unit
        if name == POINTS or not np.array_equal(earlier, values, equal_nan=True):
            reading.errors[name] = (
                f"{place} has {column.name!r} twice, with different values. Rename one, or if they "
                "belong to different times or parameters, export those with more digits."
            )
    for name, frames in frames_by_field.items():
        if len({tuple(sorted(components)) for components in frames.values()}) > 1 or (
            None in frames and len(frames) > 1
        ):
            reading.errors[name] = f"The columns of {name!r} in {place} differ from time to time."
        if name not in reading.errors:
            reading.fields[name] = _field(frames, units[name])
    return reading


def _field(frames: dict[Any, dict[str, Numbers]], unit: str) -> Labelled:
    """Build one field from its columns by time and by component."""
    times = sorted(frames)
    values = np.array([[frames[t][c] for c in sorted(frames[t])] for t in times]).swapaxes(1, 2)
    values, labels = (values, ("p", "c")) if values.shape[2] > 1 else (values[..., 0], ("p",))
    if times == [None]:
        return Labelled(held(values[0]), labels, unit=unit)
    return Labelled(held(values), ("t", *labels), unit=unit, times=(np.array(times, float),))


def _frames_of_rows(
    place: str, points: Numbers, columns: list[tuple[_Column, Numbers]], times: Numbers
) -> tuple[Numbers, list[tuple[_Column, Numbers]]]:
    """Return the nodes and a column for each time, from a table that lists all nodes each time."""
    rows = {float(time): np.flatnonzero(times == time) for time in np.unique(times)}
    first = points[next(iter(rows.values()))]
    if len(first) < 2 or not all(
        np.array_equal(points[frame_rows], first) for frame_rows in rows.values()
    ):
        raise OplearnError(
            f"{place} has a column of times, but does not list the same nodes in the same order at "
            "each. If that column is a field, rename it."
        )
    return first, [
        (replace(c, time=t), values[frame_rows])
        for c, values in columns
        for t, frame_rows in rows.items()
    ]


def _on_a_line(run: Reading) -> Reading:
    """Return a run whose nodes have one coordinate as a run on a grid."""
    run.coordinate_units["x"] = run.fields[POINTS].unit
    x = run.fields.pop(POINTS).values.whole()[:, 0]
    order = np.argsort(x, kind="stable")
    for name, entry in run.fields.items():
        if "p" in (labels := entry.labels or ()):
            run.fields[name] = replace(
                entry,
                values=held(entry.values.whole().take(order, labels.index("p"))),
                labels=tuple("x" if label == "p" else label for label in labels),
                geometry=tuple(axis_through("x", x[order]) if k == "p" else None for k in labels),
            )
    return replace(run, points="")
