"""Print a model's schema, its record and its scores."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import typer

from oplearn.base.files import to_json
from oplearn.cli.printing import heading, section, table
from oplearn.data.metrics import PHYSICAL, Evaluation, physical_errors
from oplearn.data.stored import schema_from_json
from oplearn.report.verdict import (
    Record,
    chosen_lines,
    error_table,
    number,
    physical_table,
    step_table,
    tried_table,
    verdict,
)

if TYPE_CHECKING:
    from oplearn.analysis.inversion import Inversion


def show_scores(record: Record) -> None:
    part = record["scored_on"]
    title = f"Mean relative L2 error ({part} samples: {record['samples'][part]})"
    table(title, *error_table(record))
    if "rmse" in record:
        errors = {key: record[key][part] for key in PHYSICAL}
        table("Errors in physical units", *physical_table(errors, record["units"]))
    if "rollout" in record:
        show_steps(**record["rollout"])
    if "tried" in record:
        table("Models that were tried, and their held-out errors", *tried_table(record))
        section("Chosen", chosen_lines(record["chosen"]))
    section("Verdict", (f"{name}: {text}" for name, text in verdict(record).items()))
    section("Error bars", [record["band"]["promise"]] if "band" in record else [])


def show_steps(by_step: Mapping[str, Any], persistence_by_step: Mapping[str, Any]) -> None:
    table("Mean relative L2 error by step", *step_table(by_step, persistence_by_step))


def show_inversion(inversion: "Inversion") -> None:
    def cell(values: Any) -> str:
        numbers = np.ravel(values)
        low, high = numbers.min(), numbers.max()
        return f"{low:.5g}" if len(numbers) == 1 else f"{low:.4g} to {high:.4g}"

    columns = inversion.estimate, inversion.spread, inversion.prior_mean
    rows = ([name, *(cell(column[name]) for column in columns)] for name in inversion.estimate)
    table("Inputs", ("field", "estimate", "spread", "prior mean"), rows)
    verb = "explains" if inversion.explained else "does not explain"
    section("Verdict", [f"It {verb} the readings: χ² per reading is {inversion.misfit:.3g}."])


def show_evaluation(evaluation: Evaluation, record: Record, *, json: bool) -> None:
    if json:
        results: dict[str, Any] = {
            "relative_l2": evaluation.relative_l2,
            **physical_errors(evaluation),
        }
        results |= {
            "samples": evaluation.samples,
            "zero_targets": evaluation.zero_targets,
            "skipped": evaluation.skipped,
        }
        results |= {"unusable": record["unusable"]} if record.get("unusable") else {}
        for key in ("peak_bias", "peak_distance", "by_step", "persistence_by_step", "coverage"):
            if values := getattr(evaluation, key):
                results[key] = {name: np.asarray(one).tolist() for name, one in values.items()}
        typer.echo(to_json(results, 2))
        return
    rows = []
    for name, errors in evaluation.per_sample.items():
        scored = errors[~np.isnan(errors)]
        spread = (np.median(scored), scored.max()) if len(scored) else (None, None)
        rows.append([name, *map(number, (evaluation.relative_l2[name], *spread))])
    table(
        f"Relative L2 error (samples: {evaluation.samples})",
        ("field", "mean", "median", "worst"),
        rows,
    )
    table(
        "Errors in physical units",
        *physical_table(physical_errors(evaluation), record.get("units", {})),
    )
    if peaks := [
        [k, f"{v:+.3g}", number(evaluation.peak_distance[k])]
        for k, v in evaluation.peak_bias.items()
    ]:
        table("Peaks, on average", ("field", "predicted − true", "distance"), peaks)
    section(
        "This model should not be used",
        (f"{k}: {why}" for k, why in record.get("unusable", {}).items()),
    )
    if evaluation.by_step:
        show_steps(evaluation.by_step, evaluation.persistence_by_step)
    section(
        "Held by the band", (f"{name}: {share:.1%}" for name, share in evaluation.coverage.items())
    )
    left_out = {
        f"Of the relative error, since {name} is zero everywhere": n
        for name, n in evaluation.zero_targets.items()
    }
    left_out["NaN or infinity"] = evaluation.skipped
    section("Samples left out", (f"{reason}: {n}" for reason, n in left_out.items() if n))


def show_model(header: dict[str, Any]) -> None:
    schema = schema_from_json(header["schema"])
    network, record = header["network"], header["record"]
    heading(
        f"A model of format {header['format_version']}: {network['name']}, revision "
        f"{network['revision']}, made with oplearn {record['oplearn']}"
    )
    rows = [
        (name, role, field.describe(), field.labels, field.unit, header["scaling"][name]["kind"])
        for role, fields in {"input": schema.inputs, "output": schema.outputs}.items()
        for name, field in fields.items()
    ]
    table("Fields", ("field", "role", "nodes", "axes", "unit", "scaling"), rows)
    grids = {name: field for name, field in schema.fields.items() if field.axes}
    step = schema.history and schema.frames and schema.frames.step
    steps = [f"time step: {step:g}"] if step else []
    section("Domains", [*(f"{name}: {field.domain}" for name, field in grids.items()), *steps])
    section("Constant in training", (f"{k} = {value:g}" for k, value in schema.constants.items()))
    section("Symmetries", schema.symmetries)
    section("Recipe", (f"{k} = {to_json(v)}" for k, v in record["settings"]["recipe"].items()))
    training, samples = record["training"], record["samples"].items()
    facts = {key: record["settings"][key] for key in ("minutes", "epochs", "seed")}
    facts |= {"samples": ", ".join(f"{count} {part}" for part, count in samples if count)}
    facts |= {key: training[key] for key in ("steps", "ending", "device")}
    facts |= {"seconds": round(training["seconds"], 1), "command": record["command"]}
    section("Training", (f"{key}: {value}" for key, value in facts.items() if value is not None))
    section("Notes", record["notes"])
    if "scored_on" in record:  # an interrupted run has no scores yet
        show_scores(record)
