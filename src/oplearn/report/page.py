"""The report: one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from oplearn.base.files import to_toml
from oplearn.data.metrics import PHYSICAL
from oplearn.report.animation import rollout_animation
from oplearn.report.drawing import MAX_ROWS, png
from oplearn.report.findings import Findings
from oplearn.report.panels import prediction_figure
from oplearn.report.plots import (
    influence_figure,
    learning_figure,
    parity_figure,
    spectrum_figure,
    spread_figure,
    steps_figure,
)
from oplearn.report.summary import accuracy_table, in_words, inputs_in_words, valid_ranges
from oplearn.report.verdict import (
    error_table,
    is_bound,
    physical_table,
    runs_scored,
    step_table,
    tried_table,
    verdict,
)


def render(findings: Findings) -> str:
    record = findings.record
    figures = {"spread": spread_figure(findings), "parity": parity_figure(findings)}
    if record["training"]["history"]:
        figures["learning"] = learning_figure(findings)
    if findings.spectra:
        figures["spectrum"] = spectrum_figure(findings)
    if findings.influences:
        figures["influence"] = influence_figure(findings)
    if any(field.shape for field in findings.schema.outputs.values()):
        figures |= {rank: prediction_figure(findings, rank) for rank in findings.examples}
    images = {name: _embedded(png(figure), "png") for name, figure in figures.items()}
    if "rollout" in record:
        images["steps"] = _embedded(png(steps_figure(findings)), "png")
        if film := rollout_animation(findings):
            images["animation"] = _embedded(film, "gif")
    environment = Environment(
        loader=PackageLoader("oplearn.report", "."), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html").render(
        findings=findings,
        record=record,
        verdict=verdict(record),
        table=error_table(record),
        tried=tried_table(record) if "tried" in record else None,
        physical=physical_table(
            {key: record[key][record["scored_on"]] for key in PHYSICAL}, record["units"]
        ),
        inputs=inputs_in_words(findings),
        outputs=in_words(findings.schema.outputs),
        accuracy=accuracy_table(findings),
        runs=sorted({runs_scored(record, name) for name in findings.schema.outputs}),
        bounded=in_words(name for name in findings.schema.outputs if is_bound(record, name)),
        ranges=valid_ranges(findings),
        related=list(map(in_words, findings.related)),
        figures=images,
        steps=step_table(**record["rollout"]) if "rollout" in record else None,
        max_rows=MAX_ROWS,
        call=_call(record),
        recipe=to_toml(record["settings"]["recipe"]),
    )


def _embedded(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(image).decode()}"


def _call(record: Mapping[str, Any]) -> str:
    settings = record["settings"]
    words = ["data", 'recipe="recipe.toml"']
    words += ["network=module"] * (settings["recipe"]["network"] == "module")
    words += [
        f"{k}={settings[k]}"
        for k in ("minutes", "epochs", "seed", "coverage")
        if settings[k] is not None
    ]
    words += [f"{part}={part}" for part in record["given"]]
    words += ["skip_bad=True"] * bool(record["samples"]["skipped"])
    return f"oplearn.fit({', '.join(words)})"
