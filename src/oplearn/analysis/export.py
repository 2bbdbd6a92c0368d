"""`oplearn.export`: the whole surrogate as an ONNX graph or an FMU, in physical units."""

import json
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from oplearn.analysis.fmu import fmu_of
from oplearn.analysis.graph import Graph
from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, optional, warn
from oplearn.base.files import PathLike, atomic_write, check_writable
from oplearn.data.metrics import relative_errors
from oplearn.data.stored import schema_to_json
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.inputs import unusable_warnings
from oplearn.surrogate.module import SurrogateModule
from oplearn.surrogate.own_mesh import morphs_of
from oplearn.surrogate.surrogate import Surrogate, engine_of

TOLERANCE = 1e-4
MAX_STEPS = 32
_BAND = 10  # times the tolerance, since a band follows the slopes of the prediction


def export(model: Surrogate, path: PathLike, *, steps: int = 1) -> float:
    """Write an .onnx or an .fmu file, which runs without Python.

    It takes and gives the model's fields, with the ends of the band if there is one, and
    "out_of_distribution". In ONNX they are float64 arrays with the axes and the grid of training,
    and NaN at inactive nodes. The number of samples is free. A mesh that all runs shared is built
    in; otherwise a transformer takes any number of points. An FMU has only scalars.

    Args:
        steps: Of a model that steps in time: how many new frames each call gives.

    Returns:
        The relative difference between the file, as another program runs it, and the model.
    """
    engine = engine_of(model)
    check_counts(steps=steps)
    if steps > (MAX_STEPS if engine.schema.history else 1):
        raise OplearnError(f"steps is for a model that steps in time, and at most {MAX_STEPS}.")
    if (suffix := Path(path).suffix.lower()) not in (".onnx", ".fmu"):
        raise OplearnError(f"Cannot write {path}: its name must end in .onnx or .fmu.")
    check_writable(path)
    for message in unusable_warnings(engine):
        warn(message)
    with _quiet():
        content, difference = (
            fmu_of(engine, Path(path).stem) if suffix == ".fmu" else _onnx_of(engine, steps)
        )
    if not difference <= TOLERANCE:
        raise OplearnError(
            f"The exported graph differs from the model by {difference:.2g}, and {TOLERANCE:g} is "
            f"allowed. {path} was not written."
        )
    with atomic_write(path) as draft:
        draft.write_bytes(content)
    return difference


def _onnx_of(engine: Engine, steps: int) -> tuple[bytes, float]:
    """Return the file, and how far onnxruntime's results lie from the model's."""
    if morphs_of(engine):
        raise OplearnError(
            "A 'morph' searches for nearest nodes, which ONNX cannot. Export a 'transformer', or "
            "the scalar outputs as an .fmu file."
        )
    _, runtime = optional("onnxscript", "export"), optional("onnxruntime", "export")
    graph = Graph(SurrogateModule(engine, steps).cpu())
    content = _traced(graph).SerializeToString()
    session = runtime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return content, float(np.max([_difference(graph, session, samples) for samples in (1, 3)]))


def _traced(graph: Graph) -> Any:
    fields = graph.given
    arrays = tuple(
        fields[k].unpack(torch.tensor(v)).contiguous() for k, v in graph.examples(2).items()
    )
    free = [
        {0: "samples"}
        | {
            axis: re.sub(r"\W", "_", field.positions)
            for axis, k in enumerate(field.layout, 1)
            if k == "p" and graph.any_points
        }
        for field in fields.values()
    ]
    with torch.no_grad():
        # A first pass fills the caches of matrices, which the graph then holds as constants.
        graph.eval()(*arrays)
        try:
            program = torch.onnx.export(
                graph,
                arrays,
                input_names=list(fields),
                output_names=list(graph.results),
                dynamic_shapes=(tuple(free),),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().splitlines()[0]
            raise OplearnError(f"This network cannot be written as ONNX: {cause}") from error
    assert program is not None
    program.model.metadata_props["oplearn"] = json.dumps(schema_to_json(graph.engine.schema))
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # it would name the source files on this machine
    return program.model_proto


def _difference(graph: Graph, session: Any, samples: int) -> float:
    """Return the largest relative L2 difference from what `predict` computes, physical or scaled.

    In physical units alone, any error in a pressure of 101325 ± 1 would pass.
    """
    given = graph.examples(samples)
    feeds = {k: np.ascontiguousarray(graph.given[k].unpack(values)) for k, values in given.items()}
    try:
        results = session.run(None, feeds)
    except Exception as error:  # onnxruntime's errors have no base of their own
        raise OplearnError(f"The exported graph fails on {samples} samples: {error}") from error
    with torch.no_grad():
        outputs = [values.numpy() for values in graph(*map(torch.tensor, feeds.values()))]
    exported, expected = (
        {k: f.pack(v) for (k, f), v in zip(graph.wanted.items(), side, strict=False)}
        for side in (results, outputs)
    )
    for name in graph.engine.schema.geometry.masks.keys() & expected.keys():
        both = np.isnan(exported[name]) & np.isnan(expected[name])
        mean = np.nanmean(expected[name])
        exported[name], expected[name] = (
            np.where(both, mean, side[name]) for side in (exported, expected)
        )
    errors = [relative_errors(exported[name], expected[name]).max() for name in expected]
    for pair in list(zip(results, outputs, strict=True))[len(expected) :]:  # the band and the flag
        errors.append(relative_errors(*map(np.nan_to_num, pair)).max() / _BAND)
    ours, theirs = graph.engine.scaled(expected), graph.engine.scaled(exported)
    for name, values in ours.items():
        size = max(np.linalg.norm(values), values.size**0.5)  # at least one deviation
        errors.append(np.linalg.norm(theirs[name] - values) / size)
    return float(np.nan_to_num(errors, posinf=np.inf).max())


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the exporter, which tells of its own affairs in warnings and in its log."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
