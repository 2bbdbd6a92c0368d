"""A trained operator in physical units, as users see it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from torch import nn

from oplearn.base.display import Rows, Tabular
from oplearn.base.errors import OplearnError, warn
from oplearn.base.files import PathLike
from oplearn.data.axis import Numbers
from oplearn.data.dataset import SMALL, Dataset, in_memory
from oplearn.data.field import POSITIONS
from oplearn.data.metrics import Evaluation, blow_ups
from oplearn.data.screening import screen
from oplearn.surrogate.completing import completed
from oplearn.surrogate.device import choose_device
from oplearn.surrogate.engine import Engine, usable_part, without_mesh
from oplearn.surrogate.inputs import check_inputs, has_scalars, unusable_warnings
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.model_file import FILE_NAME, read_model, write_model
from oplearn.surrogate.module import SurrogateModule
from oplearn.surrogate.outputs import LOWER, UPPER, Outputs, checked_predictions, described
from oplearn.surrogate.own_mesh import makes_mesh
from oplearn.surrogate.shortcut import Shortcut
from oplearn.surrogate.starts import start_of

Inputs = Mapping[str, Any] | Dataset


class Surrogate(Tabular):
    """A trained model, as `oplearn.fit` returns it and `Surrogate.load` reads it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._shortcut: Shortcut | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_shortcut": None}  # it holds functions, which cannot be pickled

    @classmethod
    def load(
        cls, path: PathLike, *, network: nn.Module | None = None, device: str | None = None
    ) -> Self:
        """Read a model file, or that of a run's folder.

        One that was trained with your own module needs it again, as `network`.
        """
        path = Path(path, FILE_NAME) if Path(path).is_dir() else path
        return cls(read_model(path, network, choose_device(device)))

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, which holds all that `load` needs."""
        write_model(path, self._engine)

    @property
    def network(self) -> nn.Module:
        """Return the torch module inside. It works on scaled values."""
        return self._engine.operator.network

    @property
    def record(self) -> dict[str, Any]:
        """Return how the model was trained and what it scored, as plain JSON values."""
        return self._engine.record

    @property
    def promise(self) -> str | None:
        """Return what the band of `interval` holds, as a sentence, or None before calibration."""
        return self._engine.band.promise if self._engine.band else None

    @property
    def times(self) -> dict[str, Numbers]:
        """Return the frames' times for each history that the model takes or gives in one pass."""
        fields = self._engine.schema.fields.items()
        return {k: np.array(f.frames.times) for k, f in fields if f.frames and f.frames.times}

    @property
    def time_step(self) -> float | None:
        """Return the time between the frames of a rollout, if it is known."""
        schema = self._engine.schema
        return schema.frames.step if schema.history and schema.frames else None

    def predict(
        self,
        inputs: Inputs,
        *,
        at: ArrayLike | Mapping[str, ArrayLike] | None = None,
        times: Any = None,
        batch_size: int | None = None,
        strict: bool = False,
        extrapolate: bool = False,
    ) -> Outputs:
        """Predict the outputs in physical units, with the axes of training.

        They are NaN at inactive nodes.

        Args:
            inputs: Arrays by name, samples first, on any number of nodes. A bare number holds for
                all samples. An output that shared an input's grid in training follows that input.
                A model of solids takes a closed surface in place of the mesh. Without either, a
                `morph` makes a mesh, and with a surface it needs no parameters of the shape. What
                it has added is in the result too. Any other model gives the scalars that need none.
            at: Physical coordinates (points, axes), for all outputs that have a domain or by name.
                The columns are in the order x, y, z, t, however the arrays are stored.
                Those outputs come back as (samples, points), or (samples, points, components).
            times: The times at which to give a history, or a mapping with those of any inputs too.
                The default is those of a `Dataset`, and else the model's `times`.
            strict: Refuse, instead of warning, out-of-distribution inputs and an unusable model.
                If only some outputs are unusable, those are left out.
            extrapolate: Predict and warn, instead of refusing, where a scalar lies far outside its
                range of training.

        Returns:
            Each output by name, in float64 and physical units, with the samples first.
        """
        if at is None and times is None and batch_size is None and not makes_mesh(self._engine):
            if self._shortcut is None or self._shortcut.is_stale():
                self._shortcut = Shortcut(without_mesh(self._engine) or self._engine)
            if quick := self._shortcut(inputs):
                return quick
        engine, given, added = self._completed(inputs, strict=strict)
        refuse_stepper(engine)
        data = match_to_model(given, engine.schema, outputs=False, times=times)
        options = {"at": at, "batch_size": batch_size, "precise": has_scalars(engine, inputs)}
        outputs = checked_predictions(
            engine, data, strict=strict, extrapolate=extrapolate, **options
        )
        return outputs if at is not None else described(engine, data, outputs | added)

    def module(self, *, steps: int = 1, extrapolate: bool = False) -> nn.Module:
        """Return `predict` as a torch module, from a mapping of tensors to another.

        Use it to take gradients.

        Values are physical and have the user's axes. It is differentiable in every input, the
        "points" of a mesh included, and in float64 if its inputs are. It holds its own frozen
        weights, and checks its inputs as `predict` does.

        Args:
            steps: How many new frames each call gives, if the model steps in time.
            extrapolate: As in `predict`.
        """
        for message in unusable_warnings(self._engine):
            warn(message)
        return SurrogateModule(self._engine, steps, extrapolate=extrapolate)

    def interval(
        self,
        inputs: Inputs,
        *,
        at: ArrayLike | Mapping[str, ArrayLike] | None = None,
        times: Any = None,
        batch_size: int | None = None,
        strict: bool = False,
        extrapolate: bool = False,
    ) -> dict[str, tuple[Any, Any]]:
        """Return each output's prediction interval (lower, upper), from a calibrated model.

        If the model steps in time, the intervals hold a rollout as long as the calibration's.
        `times` is as in `predict` or `rollout`, and has to match those of the calibration.
        `at` is as in `predict`: the interval of the nodes is interpolated to those positions.
        The band promises nothing for a sample that is flagged as out of distribution.
        """
        engine, given, _ = self._completed(inputs, strict=strict)
        if engine.band is None:
            raise OplearnError(
                "The model has no error bars yet. Get them from oplearn.calibrate(model, unseen), "
                "or train with coverage=0.9."
            )
        steps = engine.band.steps
        if engine.schema.history:
            data = start_of(inputs, engine, steps, times=times)
        else:
            data = match_to_model(given, engine.schema, outputs=False, times=times)
        options = {"at": at, "batch_size": batch_size, "precise": has_scalars(engine, inputs)}
        options |= {"steps": steps, "bounds": True}
        ends = checked_predictions(engine, data, strict=strict, extrapolate=extrapolate, **options)
        return {k: (ends[LOWER.format(k)], ends[UPPER.format(k)]) for k in engine.schema.outputs}

    def evaluate(
        self, data: Dataset, *, batch_size: int | None = None, skip_bad: bool = False
    ) -> Evaluation:
        """Compare predictions with the outputs of `data`, on whatever grid it has.

        Trajectories are rolled out from their first frames, which are not scored, to their end.

        Args:
            skip_bad: Leave out and count the failed runs, instead of refusing.

        Returns:
            An `Evaluation`, with the errors of each output.
        """
        evaluation = evaluated(self._engine, data, batch_size=batch_size, skip_bad=skip_bad)
        for message in unusable_warnings(self._engine):
            warn(message)
        return evaluation

    def _completed(self, inputs: Inputs, *, strict: bool) -> tuple[Engine, Inputs, Outputs]:
        """Return the engine that suits the inputs, the completed inputs, and what was added."""
        engine = usable_part(self._engine) if strict else self._engine
        if makes_mesh(engine):
            return engine, *completed(engine, inputs)
        return engine_for(engine, inputs), inputs, {}

    def _summary(self) -> tuple[str, Rows]:
        engine, record = self._engine, self._engine.record
        schema, part = engine.schema, record.get("scored_on", "validation")
        scores = [record.get(key, {}).get(part, {}) for key in ("relative_l2", "rmse")]
        rows = [["field", "role", "nodes", "unit", f"{part} relative_l2", "rmse"]]
        for name, one in schema.fields.items():
            role = "input" if name in schema.inputs else "state" if schema.history else "output"
            errors = ["" if score.get(name) is None else f"{score[name]:.3g}" for score in scores]
            if name not in schema.geometry.mesh:
                rows.append([name, role, one.describe(), one.unit, *errors])
        band = f", error bars for {engine.band.coverage:.0%}" if engine.band else ""
        return f"Surrogate: {engine.operator.name}, {engine.weights:,} weights{band}", rows


def evaluated(
    engine: Engine, data: Dataset, *, batch_size: int | None, skip_bad: bool
) -> Evaluation:
    """Score an engine on `data`, and return the `Evaluation` for `Surrogate.evaluate`."""
    data = in_memory(match_to_model(data, engine.schema, outputs=True), SMALL)
    screened = screen(data, engine.schema, skip_bad=skip_bad)
    check_inputs(engine, screened.data, scoring=True)
    errors = engine.score(screened.data, batch_size)
    for message in blow_ups(errors):
        warn(message)
    if not engine.schema.history and any(np.isinf(one).any() for one in errors.per_sample.values()):
        warn("The model has no finite answer for some samples, whose errors count as infinite.")
    if seen := int(engine.summary.recognises(screened, engine.schema).sum()):
        warn(
            f"The model was trained or validated on {seen} of these {errors.samples} samples, so "
            "their errors say little of new ones."
        )
    coverage = engine.coverage(screened.data, batch_size)
    return replace(errors, skipped=screened.skipped, coverage=coverage)


def engine_for(engine: Engine, inputs: Inputs) -> Engine:
    """Return the engine, or its part that needs no mesh if the inputs lack the mesh."""
    return (without_mesh(engine) or engine) if lacks_mesh(inputs) else engine


def lacks_mesh(inputs: Inputs) -> bool:
    """Tell whether these are fields by name, with no positions among them."""
    names = inputs.fields if isinstance(inputs, Dataset) else inputs
    return isinstance(names, Mapping) and POSITIONS not in names


def engine_of(model: Surrogate) -> Engine:
    if not isinstance(model, Surrogate):
        raise OplearnError(
            f"Give a model from oplearn.fit or Surrogate.load, not a {type(model).__name__}."
        )
    return model._engine


def refuse_stepper(engine: Engine) -> None:
    if engine.schema.history:
        raise OplearnError("This model steps in time. Use oplearn.rollout, or `oplearn rollout`.")
