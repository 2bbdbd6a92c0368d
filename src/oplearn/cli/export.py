"""`oplearn export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from oplearn.cli import options


def export(
    model: options.Model,
    out: Annotated[Path, Option(metavar="FILE", help="The .onnx file.")],
    steps: Annotated[
        int, Option(metavar="N", help="New frames in each call, of a model that steps in time.")
    ] = 1,
    overwrite: options.Overwrite = False,
    force: options.Force = False,
) -> None:
    """Write a model as ONNX, scaling included, and check it under onnxruntime."""
    import oplearn
    from oplearn.base.errors import optional
    from oplearn.base.overwrite import check_replaceable

    onnx = optional("onnx", "export")

    def is_exported(path: Path) -> bool:
        graph = onnx.load(path, load_external_data=False)
        return any(entry.key == "oplearn" for entry in graph.metadata_props)

    check_replaceable([out], "export", is_exported, overwrite=overwrite, sources=[model])
    difference = oplearn.export(options.load_model(model, "cpu", force=force), out, steps=steps)
    typer.echo(f"Wrote {out}. Under onnxruntime it agrees with PyTorch to {difference:.1e}.")
