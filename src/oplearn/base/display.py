"""Objects that show themselves as a small table, in a terminal and in a notebook."""

from html import escape

Rows = list[list[str]]

_MOST_ROWS = 24


class Tabular:
    def _summary(self) -> tuple[str, Rows]:
        """A title, and the table's heads followed by its rows."""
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
