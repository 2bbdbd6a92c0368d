"""Print what `oplearn inspect` found in a source."""

from oplearn.base.errors import listing
from oplearn.cli.printing import heading, section, table
from oplearn.workflows.inspection import SourceSummary
from oplearn.workflows.task_guess import FieldSummary

LISTED_SAMPLES = 5


def show_source(summary: SourceSummary) -> None:
    count = f"{summary.samples} sample{'s' * (summary.samples != 1)}"
    heading(f"{listing(summary.source, 3)}: {count}, {summary.layout}")
    fields = summary.fields.values()
    if fields:
        table("Fields", ("field", "shape", "axes", "type", "unit", "min", "max"), map(_row, fields))
    section(
        "Samples with NaN or infinity",
        (_samples(one, one.bad_samples) for one in fields if one.bad_samples),
    )
    section(
        "Samples that are zero everywhere",
        (_samples(one, one.zero_samples) for one in fields if one.zero_samples),
    )
    texts = (f"{one.name}: {listing(one.categories)}" for one in fields if one.categories)
    section("Categories", texts)
    section(
        "Parts",
        (f"{part}: {', '.join(names) or 'no fields'}" for part, names in summary.parts.items()),
    )
    section("Left out", (f"{name}: {why}" for name, why in summary.left_out.items()))
    section("Notes", summary.notes)
    section("Warnings", summary.warnings)
    section("Suggested command", [summary.command] if summary.command else [])
    section("Check before you run it", summary.guesses)


def _row(one: FieldSummary) -> tuple[str, ...]:
    extremes = ("" if value is None else f"{value:.6g}" for value in (one.minimum, one.maximum))
    return one.name, str(one.shape), one.axes or "?", one.dtype, one.unit, *extremes


def _samples(one: FieldSummary, places: tuple[str, ...]) -> str:
    return f"{one.name}, {len(places)} of {one.shape[0]}: {listing(places, LISTED_SAMPLES)}"
