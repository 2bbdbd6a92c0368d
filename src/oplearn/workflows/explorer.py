"""What `oplearn explore` shows: one run's inputs with other scalars, and their prediction."""

import tempfile
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import numpy as np

from oplearn.analysis.parameters import Parameter, trained_parameters
from oplearn.base.errors import OplearnError, OplearnWarning, listing
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.dataset import Dataset, from_fields, in_memory, packed, set_provenance
from oplearn.data.field import Field
from oplearn.data.schema import Schema
from oplearn.io.runs.sources import Source
from oplearn.report.explored import Dial, Drawn, Prediction
from oplearn.report.scene import Scene
from oplearn.report.shown import Shown, components_of, usually_shown
from oplearn.surrogate.completing import completed, parameters_for
from oplearn.surrogate.engine import Engine, without_mesh
from oplearn.surrogate.inputs import find_outside, unusable_warnings
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.outputs import LOWER, UPPER, output_fields, output_times, predictions
from oplearn.surrogate.own_mesh import makes_mesh, parameters_of
from oplearn.surrogate.starts import start_of
from oplearn.surrogate.surrogate import Surrogate, engine_of
from oplearn.trust.summary import parameter_names
from oplearn.workflows.predict import Writing, open_for_morph, write_predictions
from oplearn.workflows.sources import open_for


class Explorer:
    """Predicts for the page. Without a source, the model may need no input but scalars.

    Attributes:
        runs: The names of the runs that give the input fields and the mesh.
        dials: The scalars that varied in training.
    """

    def __init__(
        self,
        model: Surrogate,
        source: Source | Dataset | None,
        *,
        extrapolate: bool = False,
        **reading: Any,
    ) -> None:
        engine = engine_of(model)
        self._meshing = makes_mesh(engine)
        engine = engine if source or self._meshing else without_mesh(engine) or engine
        self._engine = engine
        schema = parameters_of(engine.schema) if self._meshing else engine.schema
        self._parameters = trained_parameters(engine)
        given: Any = None if source else self._middle(schema)
        if source and self._meshing:
            given = parameters_for(engine, open_for_morph(engine, source, reading))
        elif source:
            given = open_for(source, schema, outputs=False, **reading)
        self._steps, self._scenes = 1, deque[Scene](maxlen=32)
        if schema.history:
            self._steps = engine.band.steps if engine.band else schema.frame_count - schema.history
            self._data = start_of(given, engine, self._steps)
        else:
            self._data = match_to_model(given, schema, outputs=False)
        self._varied = [one for one in self._parameters if one.varies]
        self._shaping, self._extrapolate = [] if self._meshing else _shaping(engine), extrapolate
        self._run = lru_cache(maxsize=4)(lambda run: in_memory(self._data[run]))
        self.runs = self._data.names if source else []
        self.dials = [
            Dial(
                one.label,
                schema.inputs[one.name].unit,
                one.low,
                one.high,
                one.log,
                {v: one.spelt(v) for v in one.choices if not one.guessed},
            )
            for one in self._varied
        ]
        self.promise, self.warnings = model.promise, unusable_warnings(engine)
        self.usual, self.others = self._components(engine.schema.outputs)
        fields = {k: one for k, one in engine.schema.given.items() if not one.is_geometry}
        self.inputs = [one for some in self._components(fields) for one in some]

    def values(self, run: int) -> list[float]:
        """Return each dial's value in the given run."""
        values = [_value(self._run(run), one) for one in self._varied]
        if self.runs:
            return values
        pairs = zip(self.dials, values, strict=True)  # No digit is hidden that a run does not need.
        return [value if dial.choices else float(dial.spelt(value)) for dial, value in pairs]

    def predict(self, run: int, values: Sequence[float]) -> Prediction:
        engine, data, steps = self._engine, self._changed(run, values), self._steps
        findings = find_outside(engine, data, extrapolate=self._extrapolate)
        fields = output_fields(engine, data, steps, bounds=False)
        banded = bool(engine.band) and not engine.uncalibrated(data, fields, steps)
        (predicted,) = predictions(engine, data, steps=steps, bounds=banded, findings=findings)
        flags = [*self._stale_mesh(run, values), *(one.at("this design") for one in findings)]
        fields = output_fields(engine, data, steps, bounds=banded)
        arrays = {name: fields[name].pack(values)[0] for name, values in predicted.items()}
        times = {name: runs[0] for name, runs in output_times(engine, data, steps).items()}
        given = packed(data)
        both = replace(given, fields={**data.fields, **fields})
        outputs, inputs = {}, {}
        for name in engine.schema.outputs:
            ends = [arrays[end.format(name)] for end in (LOWER, UPPER)] if banded else []
            outputs[name] = self._drawn(
                both, name, arrays[name], times.get(name), ends, engine.schema.history
            )
        for name in {one.name for one in self.inputs}:
            stated = given.times[name][0][: given[name].shape[-2]] if name in given.times else None
            inputs[name] = self._drawn(given, name, given[name][0], stated, [])
        return Prediction(outputs, inputs, flags)

    def _drawn(
        self,
        batch: Batch,
        name: str,
        values: Numbers,
        times: Numbers | None,
        ends: list[Numbers],
        first: int = 0,
    ) -> Drawn:
        """Place a field. A known scene serves if it is the same, since pixels are costly."""
        field = batch.fields[name].with_shape(values.shape[:-1])
        batch, scene = replace(batch, fields={**batch.fields, name: field}), None
        if field.shape:
            scene = Scene.of(batch, name, self._engine.schema, times, first)
            scene = next((known for known in self._scenes if known.is_like(scene)), scene)
            self._scenes.append(scene)
        return Drawn(values, scene, self._engine.scalings[name].kind == "log", ends)

    def _components(self, fields: Mapping[str, Field]) -> tuple[list[Shown], list[Shown]]:
        """Return what is shown of these fields at first, and their other components."""
        first, others = [], []
        for name, field in fields.items():
            varied = np.broadcast_to(self._engine.scalings[name].scale, field.components)
            first += usually_shown(name, field, varied)
            others += [one for one in components_of(name, field) if one not in first]
        return first, others

    def file(self, run: int, values: Sequence[float]) -> bytes:
        """Return the bytes of the .npz file that `oplearn predict` would write."""
        with (
            tempfile.TemporaryDirectory() as folder,
            warnings.catch_warnings(
                action="ignore", category=OplearnWarning
            ),  # the page shows them
        ):
            path, data = Path(folder, "prediction.npz"), self._changed(run, values)
            write_predictions(
                self._engine, data, self._steps, path, [], Writing(extrapolate=self._extrapolate)
            )
            return path.read_bytes()

    def _middle(self, schema: Schema) -> dict[str, Any]:
        if fields := schema.given.keys() - {*parameter_names(schema), *schema.geometry.mesh}:
            needed = listing(name for name in fields if schema.fields[name].kind != "weights")
            raise OplearnError(f"The model needs {needed}. Name runs that hold that, as SOURCE.")
        middles: dict[str, list[Any]] = {}
        for one in self._parameters:
            middle = one.choices[0] if one.choices else (one.low + one.high) / 2
            middles.setdefault(one.name, []).append(middle)
        # Where the inputs were related, their middles may be no design at all, unlike a run.
        runs = self._engine.summary.runs if self._engine.region.relations else {}
        inputs = {k: np.reshape(v, (1, -1)) for k, v in middles.items()}
        inputs |= {name: values[:1].numpy() for name, values in runs.items()}
        for one in (one for one in self._parameters if one.categories and not runs):
            inputs[one.name] = np.eye(len(one.categories))[[round(one.low)]]
        return {k: v.reshape(1, *schema.inputs[k].array_shape) for k, v in inputs.items()}

    def _changed(self, run: int, values: Sequence[float]) -> Dataset:
        data = self._run(run)
        stored: dict[str, Any] = {**data.inputs, **data.outputs}
        for one, value in zip(self._varied, values, strict=True):
            if one.categories:
                stored[one.name] = np.array([one.spelt(value)])
            else:
                stored[one.name] = np.array(stored[one.name], float)
                stored[one.name].flat[_entry(one)] = value
        changed = from_fields(stored, data.fields, data.inputs, data)
        changed = set_provenance(changed, locate=lambda name, row: "this design")
        return cast(Dataset, completed(self._engine, changed)[0]) if self._meshing else changed

    def _stale_mesh(self, run: int, values: Sequence[float]) -> Iterator[str]:
        """Yield a sentence for each dial that has moved, and that the mesh would have followed."""
        for one, value, original in zip(self._varied, values, self.values(run), strict=True):
            if one.name in self._shaping and abs(value - original) > 1e-6 * (one.high - one.low):
                yield (
                    f"{one.label} seems to shape the mesh, which is still that of the run, with "
                    f"{one.spelt(original)}. What depends on the mesh does not hold for this value."
                )


def _shaping(engine: Engine) -> list[str]:
    """Name the scalar inputs that the mesh followed in training, or all if that is not known."""
    schema, shapes = engine.schema, engine.summary.shapes(engine.schema)
    if not any(field.is_geometry for field in schema.inputs.values()) or schema.geometry.mesh:
        return []
    return parameter_names(schema) if shapes is None or shapes.shaping is None else shapes.shaping


def _entry(parameter: Parameter) -> int:
    """Return a parameter's place among the numbers of its input."""
    return int(parameter.label.removeprefix(parameter.name).strip("[]") or 0)


def _value(data: Dataset, parameter: Parameter) -> float:
    """Return a parameter's value in the first sample."""
    values = np.ravel(data.inputs[parameter.name][0])
    if parameter.categories:
        return float(parameter.categories.index(values[0]))
    return float(values[_entry(parameter)])
