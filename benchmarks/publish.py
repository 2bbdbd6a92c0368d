"""Fill the docs' tables from `benchmarks/results`.

A table stands between `<!-- table NAME -->` and `<!-- end -->`. With `--check`, nothing is written,
and a page that is out of date is an error.
"""

import re
import sys

from benchmarks import (
    defaults,
    design,
    driving,
    ensembles,
    false_alarms,
    foreign,
    honesty,
    large_meshes,
    many_points,
    memory,
    physics,
    prediction,
    rollouts,
    scalar_inputs,
    shapes,
    start,
    step,
    suggest,
    time_to_accuracy,
    transformer,
    transforms,
    trust,
)
from benchmarks.common import DOCS, figure, markdown, recorded
from oplearn.base.files import write_text
from oplearn.report.benchmark_table import PHYSICAL, UNIT_RANGE, table

COMPARED = ("fno", "fno-large", "fno-local")


def rows(keep):
    return [row for row in recorded("accuracy")["rows"] if keep(row["network"], row["published"])]


def plain():
    tuned = {row["problem"]: row for row in rows(lambda name, _: name in ("fno", "fno-large"))}
    cells = []
    for row in recorded("plain")["rows"]:
        other, chosen = tuned[row["problem"]], defaults.chosen(row["chosen"])
        figures = figure(row["relative_l2"]), chosen
        cells.append(
            [
                row["problem"],
                *figures,
                f"{figure(other['relative_l2'])} in {other['minutes']:g} min",
            ]
        )
    return markdown(["problem", "plain arrays, no option", "chosen", "tuned FNO"], cells)


def headline():
    shown = {
        "vorticity": ", 40 steps",
        "poisson-shapes": ", new meshes",
    }
    firsts = {row["problem"]: row for row in reversed(recorded("accuracy")["rows"])}
    cells = []
    for name, remark in shown.items():
        row = firsts[name]
        trivial = min(error for error in row["baselines"].values() if error is not None)
        figures = figure(row["relative_l2"]), f"{row['minutes']:g}", figure(trivial)
        cells.append([name + remark, row["network"], *figures])
    return markdown(
        ["problem", "network", "error", "minutes of training", "best trivial baseline"], cells
    )


TABLES = {
    "fno": lambda: table(PHYSICAL, rows(lambda name, known: known and name.startswith("fno"))),
    "published": lambda: table(UNIT_RANGE, rows(lambda name, known: known and name in COMPARED)),
    "others": lambda: table(PHYSICAL, rows(lambda name, known: known and "fno" not in name)),
    "further": lambda: table(PHYSICAL, rows(lambda name, known: not known)),
    "step": lambda: step.table(recorded("step-cpu")),
    "time-to-accuracy": lambda: time_to_accuracy.table(recorded("time-to-accuracy")),
    "transforms": lambda: transforms.table(recorded("transforms")),
    "headline": headline,
    "plain": plain,
    "studies": lambda: defaults.table(recorded("studies")),
    "jobs": lambda: defaults.table(recorded("jobs")),
    "bracket": lambda: shapes.bracket_table(recorded("shapes")),
    "channel": lambda: shapes.channel_table(recorded("shapes")),
    "honesty": lambda: honesty.table(recorded("honesty")),
    "start": lambda: start.table(recorded("start")),
    "physics": lambda: physics.table(recorded("physics")),
    "prediction": lambda: prediction.table(recorded("prediction")),
    "overheads": lambda: prediction.overheads_table(recorded("prediction")),
    "foreign": lambda: foreign.table(recorded("foreign")),
    "design": design.table,
    "driving-search": lambda: driving.search_table(recorded("driving-search")),
    "driving-learning": lambda: driving.learning_table(recorded("driving-learning")),
    "driving-iterations": lambda: driving.iterations_table(recorded("driving-iterations")),
    "large-meshes": lambda: large_meshes.table(recorded("large-meshes")),
    "scalar-inputs": lambda: scalar_inputs.table(recorded("scalar-inputs")),
    "ensembles": lambda: ensembles.table(recorded("ensembles")),
    "transformer": lambda: transformer.table(recorded("transformer")),
    "suggest": lambda: suggest.table(recorded("suggest")),
    "many-points": lambda: many_points.table(recorded("many-points")),
    "coverage": lambda: trust.coverage_table(recorded("coverage")),
    "false-alarms": lambda: false_alarms.table(recorded("false-alarms")),
    "warning": lambda: trust.warning_table(recorded("warning")),
    "inversion": lambda: trust.inversion_table(recorded("inversion")),
    **{
        f"rollout-{part}": lambda part=part: rollouts.table(recorded(f"rollout-{part}"))
        for part in ("settings", "memory", "burgers16", "vorticity", "cylinder")
    },
    "memory": lambda: memory.table(recorded("memory")),
}


def filled(text):
    def block(match):
        return f"<!-- table {match[1]} -->\n\n{TABLES[match[1]]()}\n<!-- end -->"

    return re.sub(r"<!-- table (\S+) -->.*?<!-- end -->", block, text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        text = page.read_text(encoding="utf-8")
        if "--check" not in sys.argv:
            write_text(page, filled(text))
        elif filled(text) != text:
            sys.exit(f"{page.name} is out of date. Run: python -m benchmarks.publish")
