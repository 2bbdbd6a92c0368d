"""Tables that each list some of the runs, as one table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, listing
from oplearn.data.units import same_unit
from oplearn.io.tables.summary import refuse_summary
from oplearn.io.tables.table import Table, spelling


@dataclass(frozen=True)
class Batches(Table):
    """The rows of several tables, in the columns that they share.

    Attributes:
        rows: The table of each row, and the row's number there. Each table reads its own numbers,
            since one may have decimal commas and another not.
    """

    rows: list[tuple[Table, int]] = field(default_factory=list)

    def numbers(self, name: str, rows: list[int]) -> NDArray[np.float64]:
        sources = (self.rows[row] for row in rows)
        return np.concatenate([table.numbers(name, [row]) for table, row in sources])

    def source_of(self, row: int) -> Table:
        return self.rows[row][0]


def in_batches(
    tables: Sequence[Table],
    wanted: Collection[str],
    outputs: Collection[str],
) -> list[Table]:
    """Return the tables, with those joined that hold the same columns for different runs.

    Those in different folders are taken to list different runs.

    Args:
        wanted: The names that will be used. Batches may differ in their other columns.
        outputs: Those of the results, in which two versions of a table may differ.
    """
    groups: list[list[Table]] = []
    for table in tables:
        for group in groups:
            alike = _signature(group[0], wanted) == _signature(table, wanted)
            apart = table.folder not in [other.folder for other in group]
            if alike and (
                apart
                or not any(_same_runs(table, other, {*wanted} - {*outputs}) for other in group)
            ):
                group.append(table)
                break
        else:
            groups.append([table])
    return [_joined(group) if group[1:] else group[0] for group in groups]


def _signature(table: Table, wanted: Collection[str]) -> set[str]:
    return table.columns.keys() & wanted or set(table.columns)


def _same_runs(first: Table, second: Table, inputs: Collection[str]) -> bool:
    """Tell whether most rows of one table have the inputs of the other's, as in a revised copy."""
    shared = [name for name in first.columns if name in second.columns]
    shared = [name for name in shared if name in inputs] or shared[:-1] or shared
    ours, theirs = (
        set(zip(*(map(spelling, table.columns[name]) for name in shared), strict=True))
        for table in (first, second)
    )
    return 2 * len(ours & theirs) > min(len(ours), len(theirs))


def _joined(tables: Sequence[Table]) -> Batches:
    shared = [name for name in tables[0].columns if all(name in one.columns for one in tables)]
    stating = {name: max(tables, key=lambda one: bool(one.units[name])) for name in shared}
    for table in tables:
        for name, other in stating.items():
            if not same_unit(table.units[name], other.units[name]):
                raise OplearnError(
                    f"Column {name!r} is in {table.units[name]!r} in {table.place}, but in "
                    f"{other.units[name]!r} in {other.place}. Save all tables with one unit."
                )
        refuse_summary(table, list(range(len(table.lines))))
    return Batches(
        listing((table.place for table in tables), 4),
        "",
        {name: [cell for table in tables for cell in table.columns[name]] for name in shared},
        {name: stating[name].units[name] for name in shared},
        [line for table in tables for line in table.lines],
        rows=[(table, row) for table in tables for row in range(len(table.lines))],
    )
