"""A model's scalars as a functional mock-up unit: FMI 2.0, for co-simulation and model exchange.

It holds C source, and a library that is compiled from that for this platform.
"""

import io
import os
import re
import subprocess
import tempfile
import uuid
import zipfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import torch

from oplearn.analysis.graph import FLAG, Graph
from oplearn.analysis.tape import OPERATIONS, tape_of
from oplearn.base.errors import OplearnError, listing, optional
from oplearn.base.progress import notify
from oplearn.data.axis import Numbers
from oplearn.data.dataset import evenly
from oplearn.data.field import Field
from oplearn.surrogate.engine import Engine, without_mesh
from oplearn.surrogate.module import SurrogateModule

_CHECKED = 8  # runs, at which the unit is compared with the model


@dataclass(frozen=True)
class Variable:
    """One number of the unit. An input has a start, and the ends past which `predict` refuses."""

    name: str
    unit: str
    description: str = ""
    start: float | None = None
    ends: tuple[float, float] | None = None


def fmu_of(engine: Engine, stem: str) -> tuple[bytes, float]:
    """Return the file, and how far its results under FMPy lie from the model's."""
    fmpy, whole, engine = optional("fmpy", "fmu"), engine, without_mesh(engine) or engine
    graph = Graph(SurrogateModule(engine).cpu())
    kept = [index for index, field in enumerate(graph.results.values()) if not field.shape]
    fields = [name for name in graph.given if name not in engine.summary.runs]
    if fields or len(kept) == 1:
        cause = f"needs {listing(fields)}" if fields else "gives only fields"
        raise OplearnError(f"An FMU takes and gives scalars, and the model {cause}. Use .onnx.")
    results = {name: field for name, field in graph.results.items() if not field.shape}
    if left_out := [name for name in whole.schema.outputs if name not in results]:
        notify(f"An FMU has no place for {listing(left_out)}.")

    runs = engine.summary.runs
    rows = evenly(len(next(iter(runs.values()))), _CHECKED)
    arrays = [runs[k][rows].reshape(len(rows), *f.array_shape) for k, f in graph.given.items()]
    with torch.no_grad():
        predicted = graph.eval()(*arrays)
        tape = tape_of(graph, [values[:1] for values in arrays], kept)
    designs, expected = (
        torch.cat([one.reshape(len(rows), -1) for one in side], 1).numpy()
        for side in (arrays, [predicted[index] for index in kept])
    )
    name = "_" * stem[:1].isdigit() + re.sub(r"\W", "_", stem, flags=re.ASCII)
    inputs = _inputs(engine, designs[0])
    outputs = [one for key, field in results.items() for one in _variables(key, field)]
    outputs[-1] = Variable(FLAG, "", "1 if the inputs are unlike those of training, and else 0")
    values = {"name": name, "inputs": inputs, "outputs": outputs, "tape": tape}
    values |= {"operations": OPERATIONS, "guid": uuid.uuid4(), "version": version("oplearn")}
    with tempfile.TemporaryDirectory() as folder:
        _build(Path(folder), name, values | {"promise": engine.band and engine.band.promise}, fmpy)
        computed = _simulated(Path(folder), inputs, designs, fmpy)
        content = _zipped(Path(folder))
    sizes = np.maximum(expected.std(0), 1e-9 * np.abs(expected).max(0)) + 1e-300
    return content, float(np.nan_to_num(np.abs(computed - expected) / sizes, nan=np.inf).max())


def _variables(name: str, field: Field) -> list[Variable]:
    """Return a variable for each number of a field. A category has one for each of its texts."""
    ends = field.categories or (range(field.size) if field.size > 1 else ())
    return [Variable(f"{name}_{end}", field.unit) for end in ends] or [Variable(name, field.unit)]


def _inputs(engine: Engine, starts: Numbers) -> list[Variable]:
    """Return the inputs, each with the range of its values in training."""
    region, variables = engine.region, []
    for column, start, ends in zip(
        region.columns, starts.tolist(), region.far.T.tolist(), strict=True
    ):
        one = _variables(column.name, column.described)[column.entry]
        text = "Trained from {:.6g} to {:.6g}".format(*column.ends)
        if categories := column.described.categories:
            text = f"1 if {column.name} is {categories[column.entry]}, and else 0"
        variables.append(Variable(one.name, one.unit, text, start, (ends[0], ends[1])))
    return variables


def _build(folder: Path, name: str, values: dict[str, Any], fmpy: Any) -> None:
    """Write the description and the source, and compile that."""
    loader = jinja2.PackageLoader(__package__, "templates")
    templates = jinja2.Environment(loader=loader, autoescape=jinja2.select_autoescape(["xml"]))
    source = folder / "sources" / "model.c"
    library = folder / "binaries" / fmpy.platform / f"{name}{fmpy.sharedLibraryExtension}"
    for path in (source, library):
        path.parent.mkdir(parents=True)
    for path in (source, folder / "modelDescription.xml"):
        path.write_text(templates.get_template(path.name).render(values), encoding="utf-8")
    headers, compiler = Path(fmpy.__file__).parent / "c-code", os.environ.get("CC", "cc")
    line = [compiler, "-O2", "-shared", "-fPIC", f"-I{headers}", "-o", library, source, "-lm"]
    try:
        subprocess.run(line, check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "stderr", "")[-500:] or error
        raise OplearnError(f"An FMU needs a C compiler, as `cc` or in CC: {cause}") from error


def _simulated(folder: Path, inputs: list[Variable], designs: Numbers, fmpy: Any) -> Numbers:
    """Return the outputs of the unpacked unit for each design."""
    description, rows = fmpy.read_model_description(folder), []
    unit = fmpy.instantiate_fmu(str(folder), description, "CoSimulation", logger=lambda *_: None)
    for design in designs.tolist():
        unit.setReal(range(len(inputs)), design)
        rows.append(unit.getReal(range(len(inputs), len(description.modelVariables))))
    unit.freeInstance()
    return np.array(rows)


def _zipped(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            archive.write(path, path.relative_to(folder))
    return buffer.getvalue()
