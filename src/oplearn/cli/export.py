"""`oplearn export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from oplearn.cli import options


def export(
    model: options.Model,
    out: Annotated[
        Path, Option(metavar="FILE", help="An .onnx file, or for scalars an .fmu file.")
    ],
    steps: Annotated[
        int, Option(metavar="N", help="New frames in each call, of a model that steps in time.")
    ] = 1,
    overwrite: options.Overwrite = False,
    force: options.Force = False,
) -> None:
    """Write a model as ONNX or as an FMU, with its error bars, and check that file."""
    import zipfile

    import oplearn
    from oplearn.base.errors import optional
    from oplearn.base.overwrite import check_replaceable

    onnx = None if out.suffix.lower() == ".fmu" else optional("onnx", "export")

    def is_exported(path: Path) -> bool:
        if onnx is None:
            return (
                b'generationTool="oplearn'
                in zipfile.Path(path, "modelDescription.xml").read_bytes()
            )
        graph = onnx.load(path, load_external_data=False)
        return any(entry.key == "oplearn" for entry in graph.metadata_props)

    check_replaceable([out], "export", is_exported, overwrite=overwrite, sources=[model])
    difference = oplearn.export(options.load_model(model, "cpu", force=force), out, steps=steps)
    runtime = "onnxruntime" if onnx else "FMPy"
    typer.echo(f"Wrote {out}. Under {runtime} it agrees with PyTorch to {difference:.1e}.")
