"""What `oplearn explore` shows: one run's inputs with other scalars, and their prediction."""

import tempfile
import warnings
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from oplearn.analysis.ranges import Parameter, trained_parameters
from oplearn.base.errors import OplearnError, OplearnWarning, listing
from oplearn.data.dataset import Dataset, blocks, cells_of, from_fields, in_memory, packed, spread
from oplearn.data.field import POSITIONS
from oplearn.io.runs.sources import Source
from oplearn.report.findings import Dial, View
from oplearn.report.summary import span
from oplearn.surrogate.engine import Engine, without_mesh
from oplearn.surrogate.inputs import check_inputs, unusable_warnings
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.outputs import output_fields, output_times, predictions
from oplearn.surrogate.starts import start_of
from oplearn.surrogate.surrogate import Surrogate, engine_of
from oplearn.trust.summary import parameter_names
from oplearn.workflows.predict import write_predictions
from oplearn.workflows.sources import open_for

_STUDIED = (128, 2**22)  # runs and values
_SIGNIFICANT = 6  # standard errors of a scalar's effect on the mesh


class Explorer:
    """Without a source, the model may need no input but scalars.

    Attributes:
        runs: The names of the runs that give the input fields and the mesh.
        dials: The scalars that varied in training.
    """

    def __init__(self, model: Surrogate, source: Source | Dataset | None, **reading: Any) -> None:
        engine = engine_of(model)
        engine = self._engine = engine if source else without_mesh(engine) or engine
        schema, self._parameters = engine.schema, trained_parameters(engine)
        given = open_for(source, schema, outputs=False, **reading) if source else self._middle()
        self._steps = 1
        if schema.history:
            self._steps = engine.band.steps if engine.band else schema.frame_count - schema.history
            self._data = start_of(given, engine, self._steps)
        else:
            self._data = match_to_model(given, schema, outputs=False)
        self._varied = [one for one in self._parameters if one.varies]
        self._shaping = _mesh_parameters(engine, self._data, self._varied)
        self._run = lru_cache(maxsize=4)(lambda run: in_memory(self._data[run]))
        self.runs = self._data.names if source else []
        self.dials = [
            Dial(one.label, schema.inputs[one.name].unit, one.low, one.high, one.log)
            for one in self._varied
        ]
        self.promise, self.warnings = model.promise, unusable_warnings(engine)

    def values(self, run: int) -> list[float]:
        """Of the dials, as that run has them."""
        return _columns(self._run(run), self._varied)[0].tolist()

    def view(self, run: int, values: Sequence[float]) -> View:
        engine, data, steps = self._engine, self._changed(run, values), self._steps
        flags = list(self._flags(run, values, data))
        fields = output_fields(engine, data, steps, bounds=False)
        banded = bool(engine.band) and not engine.uncalibrated(data, fields, steps)
        (found,) = predictions(engine, data, steps=steps, bounds=banded)
        fields = output_fields(engine, data, steps, bounds=banded)
        arrays = {name: fields[name].pack(values)[0] for name, values in found.items()}
        times = {name: runs[0] for name, runs in output_times(engine, data, steps).items()}
        outputs = {name: fields[name] for name in engine.schema.outputs}
        given = packed(data)
        given = type(given)(dict(given), {**data.fields, **outputs})
        logarithmic = {name for name in outputs if engine.scalings[name].kind == "log"}
        varied = {name: list(map(bool, engine.scalings[name].scale)) for name in outputs}
        return View(outputs, arrays, times, given, cells_of(data, 0), flags, logarithmic, varied)

    def file(self, run: int, values: Sequence[float]) -> bytes:
        """The .npz file that `oplearn predict` would write."""
        with (
            tempfile.TemporaryDirectory() as folder,
            warnings.catch_warnings(
                action="ignore", category=OplearnWarning
            ),  # the page shows them
        ):
            path, data = Path(folder, "prediction.npz"), self._changed(run, values)
            write_predictions(self._engine, data, self._steps, path, sources=[])
            return path.read_bytes()

    def _middle(self) -> dict[str, Any]:
        schema = self._engine.schema
        if fields := schema.given.keys() - {*parameter_names(schema), *schema.geometry.mesh}:
            needed = listing(name for name in fields if schema.fields[name].kind != "weights")
            raise OplearnError(f"The model needs {needed}. Name runs that hold that, as SOURCE.")
        middles: dict[str, list[float]] = {}
        for one in self._parameters:
            middles.setdefault(one.name, []).append((one.low + one.high) / 2)
        return {k: np.reshape(v, (1, *schema.inputs[k].array_shape)) for k, v in middles.items()}

    def _changed(self, run: int, values: Sequence[float]) -> Dataset:
        data = self._run(run)
        stored: dict[str, Any] = {**data.inputs, **data.outputs}
        stored |= {one.name: np.array(stored[one.name], float) for one in self._varied}
        for one, value in zip(self._varied, values, strict=True):
            stored[one.name].flat[_entry(one)] = value
        return from_fields(stored, data.fields, data.inputs, data)

    def _flags(self, run: int, values: Sequence[float], data: Dataset) -> Any:
        """Why the prediction is not to be trusted."""
        outside = set()
        for one, value, own in zip(self._varied, values, self.values(run), strict=True):
            slack = 1e-6 * (one.high - one.low)
            if not one.low - slack <= value <= one.high + slack:
                outside.add(one.name)
                ends = span(one.low, one.high, "", 4)
                yield f"{one.label} is outside its range of training, {ends}."
            if one.label in self._shaping and abs(value - own) > slack:
                yield (
                    f"{one.label} seems to shape the mesh, which is still that of the run, with "
                    f"{own:.4g}. What depends on the mesh does not hold for this value."
                )
        for name, reason in check_inputs(self._engine, data, novelty=True):
            if name not in outside:
                yield f"{name} {reason} (out of distribution)."


def _entry(parameter: Parameter) -> int:
    """Its place among the numbers of its input."""
    return int(parameter.label.removeprefix(parameter.name).strip("[]") or 0)


def _columns(data: Dataset, parameters: list[Parameter]) -> Any:
    stored = [np.asarray(data.inputs[one.name], float).reshape(len(data), -1) for one in parameters]
    columns = [values[:, _entry(one)] for values, one in zip(stored, parameters, strict=True)]
    return np.reshape(columns, (len(columns), len(data))).T


def _mesh_parameters(engine: Engine, data: Dataset, parameters: list[Parameter]) -> set[str]:
    """The scalars with which the moments of the runs' meshes change. Of too few runs, all."""
    mesh, some = engine.schema.inputs.get(POSITIONS), spread(data, *_STUDIED)
    if not (mesh and mesh.is_geometry and parameters) or engine.schema.geometry.mesh:
        return set()
    X = np.column_stack([np.ones(len(some)), _columns(some, parameters)])
    if (spare := len(X) - X.shape[1]) < 8:
        return {one.label for one in parameters}
    moments = []
    for batch in blocks(some, 1):
        x = batch[POSITIONS].reshape(-1, mesh.components)
        # Nodes crowd at holes and corners, so their plain moments tell of those best.
        moments.append([*x.min(0), *x.max(0), *x.mean(0), *x.std(0), batch["weights"].sum()])
        shares = batch["weights"].ravel() / batch["weights"].sum()
        moments[-1] += [*shares @ x, *np.sqrt(shares @ (x - shares @ x) ** 2)]
    Y, inverse = np.array(moments), np.linalg.pinv(X)
    noise = np.sqrt(np.square(Y - X @ (inverse @ Y)).sum(0) / spare) + 1e-9 * np.abs(Y).max(0)
    effects = np.abs(inverse @ Y) > _SIGNIFICANT * np.outer(np.linalg.norm(inverse, axis=1), noise)
    return {one.label for one, own in zip(parameters, effects[1:], strict=True) if own.any()}
