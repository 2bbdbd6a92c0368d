"""Objects that show themselves as a small table, in a terminal and in a notebook."""

from html import escape

import numpy as np

Rows = list[list[str]]

_MOST_ROWS = 24


class Tabular:
    def _summary(self) -> tuple[str, Rows]:
        """Return a title, and the table's heads followed by its rows."""
        raise NotImplementedError

    def __repr__(self) -> str:
        title, rows = self._shortened()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(["", *map(str.ljust, row, widths)]).rstrip() for row in rows)
        return "\n".join([title, *lines])

    def _repr_html_(self) -> str:
        title, (heads, *rows) = self._shortened()
        lines = ["".join(f"<th>{escape(head)}</th>" for head in heads)]
        lines += ["".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows]
        return f"<b>{escape(title)}</b><table><tr>{'</tr><tr>'.join(lines)}</tr></table>"

    def _shortened(self) -> tuple[str, Rows]:
        title, rows = self._summary()
        more = [[f"{len(rows) - _MOST_ROWS} more", *[""] * (len(rows[0]) - 1)]]
        return title, rows if len(rows) <= _MOST_ROWS + 1 else rows[:_MOST_ROWS] + more


def span(low: float, high: float, unit: str, digits: int) -> str:
    """Return "1 to 2 m", with enough digits to tell the two ends apart."""
    if not np.isfinite([low, high]).all():
        return "not finite"
    if not high > low:
        return f"only {amount(low, unit, 6)}"
    digits = digits_for(low, high, digits)
    low = 0 if abs(low) < 1e-12 * high else low
    return f"{amount(low, '', digits)} to {amount(high, unit, digits)}"


def digits_for(low: float, high: float, digits: int) -> int:
    """Return `digits`, or more for a range that is narrow beside its distance from 0."""
    if not 0 < high - low < np.inf:
        return digits
    return digits + max(0, int(np.log10(max(abs(low), abs(high)) / (high - low))))


def amount(value: float | None, unit: str, digits: int) -> str:
    """Format a value with its unit, as in `1200 MPa` or `3.4e-07 m`."""
    if value is None or not np.isfinite(value):
        return "not finite"
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:.{max(digits, 6)}g} {unit}".strip()
