"""Rows such as "Total" or "Average", which a spreadsheet has beside the rows of its data."""

import re

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.io.tables.table import Table, parse_number

SUMMARY = re.compile(
    r"((grand|overall|column) )?((sub)?totals?|sums?|mean|averages?|avg|median|min(imum)?"
    r"|max(imum)?|st(an)?d(ard)?\.? ?(dev\w*)?|stdev|variance|count|[σ∑]"
    r"|summe|gesamt|mittelwert|durchschnitt|somme|moyenne|suma|promedio|totale|totaal)"
    r"( (values?|of all|all))?[.:]?",
    re.IGNORECASE,
)
_REMEDY = "Remove that row, or rename it if it holds data"
# The rows above it that show a last row to be their sum or mean, if it is labelled and if not.
_FEWEST_LABELLED, _FEWEST_UNLABELLED = 2, 5


def refuse_summary(table: Table, rows: list[int]) -> None:
    """Refuse a summary among these rows: by its label, or as a last row that adds up the rest."""
    labels = _label_columns(table, rows)
    for name in labels:
        for row in rows if len(rows) > 1 else ():
            if SUMMARY.fullmatch(table.columns[name][row]):
                raise table.refusal(name, row, f"looks like a summary of other rows. {_REMEDY}")
    if len(rows) <= _FEWEST_LABELLED:
        return
    *above, last = rows
    for name in labels:
        cells = table.columns[name]
        numbered = [any(map(str.isdigit, cells[row])) for row in rows]
        unlike = (all(numbered[:-1]) and not numbered[-1]) or (
            not cells[last] and all(cells[row] for row in above)
        )
        if unlike and _adds_up(table, above, last, 0.02):
            raise table.refusal(name, last, f"looks like a summary of other rows. {_REMEDY}")
    if not labels and len(above) >= _FEWEST_UNLABELLED and _adds_up(table, above, last, 0.001):
        raise OplearnError(
            f"Line {table.lines[last]} of {table.place} holds the sum or the mean of the rows "
            "above it. Remove that row, or move it up if it holds data."
        )


def _label_columns(table: Table, rows: list[int]) -> list[str]:
    """Return the columns that can label a row: the first, unless it is all numbers, and texts."""
    first, cells = next(iter(table.columns.items()))
    worded = any(not cells[row] or parse_number(cells[row]) is None for row in rows)
    # A text that repeats, such as the kind "mean", is a category and no label.
    texts = [
        name
        for name, column in table.columns.items()
        if table.is_text(name) and len({column[row] for row in rows}) == len(rows)
    ]
    return list(dict.fromkeys([first] * worded + texts))


def _adds_up(table: Table, above: list[int], last: int, tolerance: float) -> bool:
    """Tell whether all varying numbers of row `last` are their column's sum or mean.

    There must be at least two such numbers.
    """
    agree = []
    for cells in table.columns.values():
        numbers = np.array([parse_number(cells[row]) for row in (*above, last)], float)
        values, stated = numbers[:-1], numbers[-1]
        if np.isfinite(numbers).all() and values.std():
            nearest = min(abs(stated - values.sum()), abs(stated - values.mean()))
            agree.append(nearest <= tolerance * values.std())
    return len(agree) > 1 and all(agree)
