"""The first screen of the report, in the words and the units of its reader."""

from collections.abc import Iterable

import numpy as np

from oplearn.data.field import POSITIONS
from oplearn.report.findings import Findings
from oplearn.report.verdict import next_step

Table = tuple[list[str], list[list[str]]]


def in_words(names: Iterable[str], most: int = 10) -> str:
    """`a, b and c`."""
    words = list(names)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def inputs_in_words(findings: Findings) -> str:
    schema = findings.schema
    names = [name for name, field in schema.inputs.items() if not field.is_geometry]
    mesh = POSITIONS in schema.inputs and schema.inputs[POSITIONS].is_geometry
    names += ["the mesh"] if mesh and not schema.geometry.mesh else []
    return in_words((["its first frames"] if schema.history else []) + names)


def accuracy_table(findings: Findings) -> Table:
    """For each output: its values, its errors in its own unit, and what to do next."""
    record, rows = findings.record, []
    for name, field in findings.schema.outputs.items():
        errors = [
            record[key][record["scored_on"]][name] for key in ("rmse", "max_error", "peak_error")
        ]
        cells = [amount(error, field.unit, 2) for error in errors]
        cells[2] = cells[2] if field.shape else ""
        values = span(*findings.parities[name].ends, field.unit, 3)
        rows.append([name, values, *cells, next_step(record, name)])
    return [
        "output",
        "true values",
        "usual error",
        "worst error",
        "error of the peak",
        "what to do next",
    ], rows


def valid_ranges(findings: Findings) -> dict[str, str]:
    return {name: span(*ends, digits=4) for name, ends in findings.ranges.items()}


def span(low: float, high: float, unit: str, digits: int) -> str:
    """With enough digits to tell the two ends apart."""
    if not np.isfinite([low, high]).all():
        return "not finite"
    if not high > low:
        return f"only {amount(low, unit, 6)}"
    digits += max(0, int(np.log10(max(abs(low), abs(high)) / (high - low))))
    low = 0 if abs(low) < 1e-12 * high else low
    return f"{amount(low, '', digits)} to {amount(high, unit, digits)}"


def amount(value: float | None, unit: str, digits: int) -> str:
    """`1200 MPa` or `3.4e-07 m`."""
    if value is None or not np.isfinite(value):
        return "not finite"
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:.{max(digits, 6)}g} {unit}".strip()
