"""The first screen of the report, in the words and the units of its reader."""

from collections.abc import Iterable

from oplearn.base.display import amount, span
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
    spans = {name: span(*ends, digits=4) for name, ends in findings.ranges.items()}
    return spans | {name: f"only {in_words(texts)}" for name, texts in findings.choices.items()}
