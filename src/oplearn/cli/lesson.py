"""`oplearn lesson`."""

from pathlib import Path
from typing import Annotated

import typer

from oplearn.cli import options


def lesson(
    name: Annotated[
        str | None, typer.Argument(help="The lesson to run. Leave it out to list them.")
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the lesson's figures.")
    ] = Path("results/lessons"),
    overwrite: options.Overwrite = False,
) -> None:
    """Run a lesson of the course, from linear regression to the Fourier layer."""
    from oplearn.base.errors import lookup
    from oplearn.base.overwrite import check_replaceable, write_picture
    from oplearn.foundations.lessons import LESSONS, run_lesson

    if name is None:
        for known, summary in LESSONS.items():
            typer.echo(f"{known:<17}{summary}")
        return
    lookup("lesson", name, LESSONS)

    def figures() -> dict[Path, int]:
        """Return the files that are named like the lesson's figures, and when each was written."""
        files = [*out.glob(f"{name}.png"), *out.glob(f"{name}-*.png")]
        return {file: file.lstat().st_mtime_ns for file in files}

    earlier = figures()
    check_replaceable(earlier, "lesson", overwrite=overwrite)
    for finding in run_lesson(name, out):
        for file, _ in figures().items() - earlier.items():
            write_picture(file, file.read_bytes(), "lesson")
        earlier = figures()
        typer.echo(finding)
