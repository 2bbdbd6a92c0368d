"""The benchmark's rows as Markdown."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

Row = Mapping[str, Any]
Columns = Mapping[str, Callable[[Row], str]]


def _figure(value: float | None, digits: int = 2) -> str:
    if value is None:
        return ""
    if value < 1e-5:
        return f"{value:.0e}"
    return f"{Decimal(f'{value:.{digits - 1}e}'):f}"


def _published(key: str) -> Callable[[Row], str]:
    return lambda row: str(row["published"].get(key, ""))


def _training(row: Row) -> str:
    if not row["steps"]:
        return "closed form"
    return f"{row['training_seconds']:.0f} s" + ", diverged" * (row["ending"] == "diverged")


_NAMES: Columns = {"problem": lambda row: row["problem"], "network": lambda row: row["network"]}
PHYSICAL: Columns = {
    **_NAMES,
    "test": lambda row: f"**{_figure(row['relative_l2'], 3)}**",
    "shifted": lambda row: _figure(row["shifted"]["relative_l2"]),
    "mean field": lambda row: _figure(row["baselines"]["mean"]),
    "linear regression": lambda row: _figure(row["baselines"]["linear"]),
    "parameters": lambda row: f"{row['parameters']:,}",
    "training time": _training,
    "threads": lambda row: str(row["threads"]),
    "prediction, ms": lambda row: _figure(1e3 * row["prediction_seconds"]),
    "solver, ms": lambda row: _figure(1e3 * row["solver_seconds"]),
    "making a sample, ms": lambda row: _figure(1e3 * row["generation_seconds"]),
}
UNIT_RANGE: Columns = {
    **_NAMES,
    "mean L2": lambda row: f"**{_figure(row['unit_range_mean_l2'])}**",
    "reference FNO": _published("reference_fno"),
    "best published": _published("best_l2"),
    "median L1": lambda row: f"**{_figure(row['unit_range_median_l1'])}**",
    "best published L1": _published("best_l1"),
    "shifted median L1": lambda row: f"**{_figure(row['shifted']['unit_range_median_l1'])}**",
    "best published, shifted": _published("best_shifted_l1"),
}


def table(columns: Columns, rows: Sequence[Row]) -> str:
    lines = [list(columns), ["---"] * len(columns)]
    lines += [[cell(row) for cell in columns.values()] for row in rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def markdown(rows: Sequence[Row]) -> str:
    text = (
        "Mean relative L2 error in physical units. The last columns are the time of a prediction, "
        "of a solve on the same grid, and of making a sample of the data:\n\n"
    )
    text += table(PHYSICAL, rows)
    if compared := [row for row in rows if row["published"]]:
        text += (
            "\nRelative errors with the output mapped to [0, 1], as the published ones are. Those "
            "are on the original data, and ours on regenerated data:\n\n"
        ) + table(UNIT_RANGE, compared)
    return text
