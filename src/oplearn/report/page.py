"""The report: one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from oplearn.base.files import to_toml
from oplearn.report import panels, plots, summary, verdict
from oplearn.report.animation import rollout_animation
from oplearn.report.drawing import png, single
from oplearn.report.findings import Example, Findings
from oplearn.report.shown import Shown
from oplearn.report.summary import in_words

MOST_PLOTS = 24  # outputs that each get a plot of a kind. The page names any others.


@dataclass(frozen=True)
class Row:
    """Some pictures side by side, and the sentences that go with them."""

    text: str
    images: list[str]


def render(findings: Findings) -> str:
    record, outputs = findings.record, findings.outputs
    names, fields = list(outputs)[:MOST_PLOTS], [k for k in outputs if k in findings.median.scenes]
    learned = [
        k for k in names if record["training"]["history"] and verdict.uses_network(record, k)
    ]
    plotted = {
        "parity": (plots.draw_parity, names),
        "spread": (plots.draw_spread, names),
        "learning": (plots.draw_learning, learned),
        "spectrum": (plots.draw_spectrum, [k for k in names if outputs[k].spectrum]),
        "influence": (plots.draw_influences, [k for k in names if outputs[k].influences]),
        "steps": (plots.draw_steps, names if "rollout" in record else []),
    }
    film = rollout_animation(findings) if "rollout" in record else b""
    environment = Environment(
        loader=PackageLoader("oplearn.report", "."), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html").render(
        findings=findings,
        record=record,
        inputs=summary.inputs_in_words(findings),
        outputs=in_words(outputs),
        too_few=record["samples"]["training"] < verdict.FEW,
        accuracy=summary.accuracy_table(findings),
        peak_advice=list(summary.peak_advice(findings)),
        runs=sorted({verdict.runs_scored(record, name) for name in outputs}),
        bounded=in_words(name for name in outputs if verdict.is_bound(record, name)),
        ranges=summary.valid_ranges(findings),
        related=list(map(in_words, findings.related)),
        plots={kind: _each(findings, *how) for kind, how in plotted.items()},
        unplotted=in_words(list(outputs)[MOST_PLOTS:], len(outputs)),
        worst={name: _worst_run(findings, name) for name in fields[: panels.MOST_ROWS]},
        undrawn=in_words(fields[panels.MOST_ROWS :], len(fields)),
        unranked=in_words(name for name in outputs if not outputs[name].influences),
        steps=verdict.step_table(**record["rollout"]) if "rollout" in record else None,
        film=film and _embedded(film, "gif"),
        verdict=verdict.verdict(record),
        trained=any(verdict.uses_network(record, name) for name in outputs),
        table=verdict.error_table(record, r2=True),
        tried=verdict.tried_table(record) if "tried" in record else None,
        call=_call(record),
        recipe=to_toml(record["settings"]["recipe"]),
    )


def _each(findings: Findings, plot: plots.Plot, names: list[str]) -> list[str]:
    """Return the images of one kind of plot, for each of these outputs."""
    figures = []
    for name in names:
        figure, axes = single()
        plot(axes, findings, name)
        figures.append(figure)
    return _images(figures)


def _worst_run(findings: Findings, name: str) -> list[Row]:
    """Return an output's worst run: its inputs, and then a row for each component."""
    example, most = findings.outputs[name].worst, panels.MOST_ROWS
    inputs, shown = list(panels.input_panels(findings, example)), panels.shown_outputs(example)
    text = panels.scalars_in_words(findings, example)
    rows = [Row(text, _images(map(panels.panel_figure, inputs[:most])))]
    rows += [_compared(findings, example, one) for one in shown[:most]]
    if others := [one.text for one in inputs[most:]] + [one.title for one in shown[most:]]:
        rows.append(Row(f"Not drawn: {in_words(others)}.", []))
    return rows


def _compared(findings: Findings, example: Example, shown: Shown) -> Row:
    three = panels.compared(findings, example, shown)
    figures = [*map(panels.panel_figure, three), *panels.history_figures(shown, *three)]
    return Row(panels.rings_in_words(shown, *three), _images(figures))


def _images(figures: Iterable[Figure]) -> list[str]:
    return [_embedded(png(figure), "png") for figure in figures]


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
