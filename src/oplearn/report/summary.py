"""The first screen of the report, in the words and the units of its reader."""

from collections.abc import Iterable, Iterator

import numpy as np

from oplearn.base.display import amount, span
from oplearn.data.axis import Numbers
from oplearn.report.findings import Findings
from oplearn.report.verdict import CLEARLY, is_bound, next_step

Table = tuple[list[str], list[list[str]]]


def in_words(names: Iterable[str], most: int = 10) -> str:
    """Return the names as a list in words, such as `a, b and c`."""
    words = list(names)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def inputs_in_words(findings: Findings) -> str:
    schema = findings.schema
    names = [name for name, field in schema.inputs.items() if not field.is_geometry]
    names += ["the mesh"] if findings.needs_mesh else []
    return in_words((["its first frames"] if schema.history else []) + names)


def accuracy_table(findings: Findings) -> Table:
    """Tabulate each output's values, its errors in its own unit, and what to do next."""
    record, rows = findings.record, []
    for name, field in findings.schema.outputs.items():
        output = findings.outputs[name]
        rows.append(
            {
                "output": name,
                "values in the runs": span(*output.ends, field.unit, 3),
                "usual error": amount(record["rmse"][record["scored_on"]][name], field.unit, 2),
                "worst error": _worst_error(findings, name),
                "error of the peak": _peak_error(findings, name) if field.shape else "",
                "error bar": _band_width(output.band_widths, field.unit),
                "what to do next": next_step(record, name),
            }
        )
    heads = [head for head in rows[0] if any(row[head] for row in rows)]
    return heads, [[row[head] for head in heads] for row in rows]


def peak_advice(findings: Findings) -> Iterator[str]:
    """Say for each field whose peak is a scalar output too, which of the two gives it better."""
    for name, output in findings.outputs.items():
        if (scalar := output.peak_output) and not {name, scalar} & {*findings.record["unusable"]}:
            unit = findings.schema.outputs[name].unit
            errors = [np.abs(_peak_errors(findings, one)).mean() for one in (scalar, name)]
            better = f"the output {scalar}" if errors[0] <= errors[1] else "the field itself"
            if max(errors) <= CLEARLY * min(errors):
                better = "either"
            direct, indirect = (amount(error, unit, 2) for error in errors)
            yield (
                f"For the peak of {name}, trust {better}: {scalar} is off by {direct} on average, "
                f"and the field's peak by {indirect}."
            )


def _worst_error(findings: Findings, name: str) -> str:
    """Return the largest error in any run that was scored, and name that run."""
    record, unit = findings.record, findings.schema.outputs[name].unit
    errors = {part: record["max_error"][part][name] for part in (record["scored_on"], "training")}
    part = max(errors, key=lambda part: np.inf if errors[part] is None else errors[part])
    run = findings.outputs[name].worst.run if part == record["scored_on"] else "a training run"
    if "physics" in record:  # The figure may be from the solver's runs, which the page lacks.
        return amount(errors[part], unit, 2)
    bound = part != "training" and is_bound(record, name)
    return f"{amount(errors[part], unit, 2)}, {'a bound from' if bound else 'in'} {run}"


def _band_width(widths: tuple[float, float] | None, unit: str) -> str:
    if widths is None:
        return ""
    mean, greatest = (amount(width, unit, 2) for width in widths)
    return f"{mean} wide" if mean == greatest else f"{mean} wide, and up to {greatest}"


def _peak_error(findings: Findings, name: str) -> str:
    errors, unit = _peak_errors(findings, name), findings.schema.outputs[name].unit
    count, side = max(((errors < 0).sum(), "low"), ((errors > 0).sum(), "high"))
    sides = f", too {side} in {count} of {len(errors)} runs" if count else ""
    text = amount(np.abs(errors).mean(), unit, 2) + (sides if np.isfinite(errors).all() else "")
    if (dip := findings.outputs[name].dip_error) is not None:
        text += f"; of the lowest value, {amount(_bound_factor(findings, name) * dip, unit, 2)}"
    return text


def _peak_errors(findings: Findings, name: str) -> Numbers:
    return _bound_factor(findings, name) * findings.outputs[name].parity.peak_errors


def _bound_factor(findings: Findings, name: str) -> float:
    return findings.record["bound"][name] if is_bound(findings.record, name) else 1.0


def valid_ranges(findings: Findings) -> dict[str, str]:
    spans = {name: span(*ends, digits=4) for name, ends in findings.ranges.items()}
    return spans | {name: f"only {in_words(texts)}" for name, texts in findings.choices.items()}
