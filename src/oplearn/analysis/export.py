"""`oplearn.export`: the whole surrogate as an ONNX graph, from physical units to physical units."""

import json
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, optional, warn
from oplearn.base.files import PathLike, atomic_write, check_writable
from oplearn.data.field import WEIGHTS
from oplearn.data.metrics import relative_errors
from oplearn.data.stored import schema_to_json
from oplearn.data.transfer import Packed
from oplearn.surrogate.inputs import unusable_warnings
from oplearn.surrogate.module import SurrogateModule
from oplearn.surrogate.own_mesh import morphs_of
from oplearn.surrogate.surrogate import Surrogate, engine_of
from oplearn.trust.modes import Modes

TOLERANCE = 1e-4
MAX_STEPS = 32
NEXT = "{}_next"  # a state's new frames, since a graph's names must differ


def export(model: Surrogate, path: PathLike, *, steps: int = 1) -> float:
    """Write an ONNX file, and return the relative difference between onnxruntime and PyTorch.

    Its inputs and outputs are the model's fields, as float64 arrays with the axes and the grid of
    training, and NaN at inactive nodes. The number of samples is free. A mesh that all runs shared
    is built in; otherwise a transformer takes any number of points.

    Args:
        steps: Of a model that steps in time: how many new frames each call gives.
    """
    engine = engine_of(model)
    check_counts(steps=steps)
    if steps > (MAX_STEPS if engine.schema.history else 1):
        raise OplearnError(f"steps is for a model that steps in time, and at most {MAX_STEPS}.")
    if morphs_of(engine):
        raise OplearnError(
            "A 'morph' searches for nearest nodes, which ONNX cannot. Export a 'transformer'."
        )
    if not str(path).lower().endswith(".onnx"):
        raise OplearnError(f"Cannot write {path}: its name must end in .onnx.")
    check_writable(path)
    for message in unusable_warnings(engine):
        warn(message)
    _, runtime = optional("onnxscript", "export"), optional("onnxruntime", "export")
    graph = _Graph(SurrogateModule(engine, steps).cpu())
    proto = _traced(graph)
    session = runtime.InferenceSession(
        proto.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    differences = [_difference(graph, session, samples) for samples in (1, 3)]
    if not (difference := float(np.max(differences))) <= TOLERANCE:
        raise OplearnError(
            f"The exported graph differs from the model by {difference:.2g}, and {TOLERANCE:g} is "
            f"allowed. {path} was not written."
        )
    with atomic_write(path) as draft:
        draft.write_bytes(proto.SerializeToString())
    return difference


class _Graph(nn.Module):
    """The module with its fields in a fixed order, and without the mesh if all runs shared one."""

    def __init__(self, module: SurrogateModule) -> None:
        super().__init__()
        self.module, self.engine = module, module.engine
        schema, steps = module.engine.schema, module.steps
        self.given = {k: f for k, f in schema.given.items() if k not in schema.geometry.mesh}
        for name, field in self.given.items() if schema.history else ():
            frames = schema.history + steps * (name in schema.inputs)
            self.given[name] = field.with_shape((*field.space.shape, frames))
        self.wanted = schema.outputs_for(schema.given, steps)
        self.names = [NEXT.format(name) if schema.history else name for name in self.wanted]
        self.any_points = module.operator.takes_any_mesh and schema.mesh_varies

    def forward(self, *arrays: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self.given, arrays, strict=True))
        return tuple(self.module.unchecked(given, self.given).values())

    def examples(self, samples: int) -> Packed:
        """Draws from the priors, or else noise, on as many points as there are samples and more."""
        random, found = torch.Generator().manual_seed(samples), {}
        for name, field in self.given.items():
            field = field.on_mesh_of(30 + samples) if self.any_points else field
            values = torch.rand((samples, *field.shape, field.components), generator=random)
            if prior := self.engine.summary.priors.get(name):
                z = torch.randn((samples, len(prior.deviations)), generator=random)
                smooth = prior.values(z, Modes(field), field.space.shape)
                values = (smooth.unsqueeze(-2) if field.frames else smooth) + 0.01 * values
            values = values + 0.5 * (field.kind == WEIGHTS)
            found[name] = self.engine.scalings[name].decode(values).numpy()
            if (mask := self.engine.schema.geometry.masks.get(name)) and name in mask.follows:
                found[name][:, 0] = np.nan
        return found


def _traced(graph: _Graph) -> Any:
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
    with torch.no_grad(), _quiet():
        # A first pass fills the caches of matrices, which the graph then holds as constants.
        graph.eval()(*arrays)
        try:
            program = torch.onnx.export(
                graph,
                arrays,
                input_names=list(fields),
                output_names=graph.names,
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


def _difference(graph: _Graph, session: Any, samples: int) -> float:
    """The largest relative L2 difference from what `predict` computes, physical or scaled.

    In physical units alone, any error in a pressure of 101325 ± 1 would pass.
    """
    given = graph.examples(samples)
    feeds = {k: np.ascontiguousarray(graph.given[k].unpack(values)) for k, values in given.items()}
    try:
        found = session.run(None, feeds)
    except Exception as error:  # onnxruntime's errors have no base of their own
        raise OplearnError(f"The exported graph fails on {samples} samples: {error}") from error
    exported = {k: f.pack(v) for (k, f), v in zip(graph.wanted.items(), found, strict=True)}
    with torch.no_grad():
        outputs = graph(*map(torch.tensor, feeds.values()))
    expected = {
        k: f.pack(v.numpy()) for (k, f), v in zip(graph.wanted.items(), outputs, strict=True)
    }
    for name in graph.engine.schema.geometry.masks.keys() & expected.keys():
        both = np.isnan(exported[name]) & np.isnan(expected[name])
        usual = np.nanmean(expected[name])
        exported[name], expected[name] = (
            np.where(both, usual, side[name]) for side in (exported, expected)
        )
    errors = [relative_errors(exported[name], expected[name]).max() for name in expected]
    ours, theirs = graph.engine.scaled(expected), graph.engine.scaled(exported)
    for name, values in ours.items():
        size = max(np.linalg.norm(values), values.size**0.5)  # at least one deviation
        errors.append(np.linalg.norm(theirs[name] - values) / size)
    return float(np.nan_to_num(errors, posinf=np.inf).max())


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter tells of its own affairs, in warnings and in its log."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
