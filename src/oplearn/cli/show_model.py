"""Print a model's schema, its record and its scores."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import typer

from oplearn.base.files import to_json
from oplearn.cli.printing import heading, section, table
from oplearn.data.metrics import Evaluation
from oplearn.data.schema import Schema
from oplearn.report.verdict import Record, error_table, number, step_table, verdict

if TYPE_CHECKING:
    from oplearn.analysis.inversion import Inversion


def show_scores(record: Record) -> None:
    part = record["scored_on"]
    title = f"Mean relative L2 error ({part} samples: {record['samples'][part]})"
    table(title, *error_table(record))
    if "rollout" in record:
        show_steps(**record["rollout"])
    section("Verdict", (f"{name}: {text}" for name, text in verdict(record).items()))
    section("Error bars", [record["band"]["promise"]] if "band" in record else [])


def show_steps(by_step: Mapping[str, Any], persistence_by_step: Mapping[str, Any]) -> None:
    table("Mean relative L2 error by step", *step_table(by_step, persistence_by_step))


def show_inversion(found: "Inversion") -> None:
    def cell(values: Any) -> str:
        numbers = np.ravel(values)
        low, high = numbers.min(), numbers.max()
        return f"{low:.5g}" if len(numbers) == 1 else f"{low:.4g} to {high:.4g}"

    columns = found.estimate, found.spread, found.prior_mean
    rows = ([name, *(cell(column[name]) for column in columns)] for name in found.estimate)
    table("Inputs", ("field", "estimate", "spread", "prior mean"), rows)
    verb = "explains" if found.explained else "does not explain"
    section("Verdict", [f"It {verb} the readings: χ² per reading is {found.misfit:.3g}."])


def show_evaluation(found: Evaluation, *, json: bool) -> None:
    if json:
        keys = ("relative_l2", "samples", "zero_targets", "skipped")
        results = {key: getattr(found, key) for key in keys}
        for key in ("by_step", "persistence_by_step", "coverage"):
            if values := getattr(found, key):
                results[key] = {name: np.asarray(one).tolist() for name, one in values.items()}
        typer.echo(to_json(results, 2))
        return
    rows = []
    for name, errors in found.per_sample.items():
        scored = errors[~np.isnan(errors)]
        spread = (np.median(scored), scored.max()) if len(scored) else (None, None)
        rows.append([name, *map(number, (found.relative_l2[name], *spread))])
    table(
        f"Relative L2 error (samples: {found.samples})", ("field", "mean", "median", "worst"), rows
    )
    if found.by_step:
        show_steps(found.by_step, found.persistence_by_step)
    section("Held by the band", (f"{name}: {share:.1%}" for name, share in found.coverage.items()))
    left_out = {f"{name} is zero everywhere": n for name, n in found.zero_targets.items()}
    left_out["NaN or infinity"] = found.skipped
    section("Samples left out", (f"{reason}: {n}" for reason, n in left_out.items() if n))


def show_model(header: dict[str, Any]) -> None:
    schema = Schema.from_json(header["schema"])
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
    grids = {k: f.frame for k, f in schema.fields.items() if f.frame.axes and not f.scattered}
    times = {field.axes[-1] for field in schema.outputs.values() if field.frames}
    steps = [f"time step: {time.extent:g}" for time in times if not time.assumed]
    section("Domains", [*(f"{name}: {field.domain}" for name, field in grids.items()), *steps])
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
