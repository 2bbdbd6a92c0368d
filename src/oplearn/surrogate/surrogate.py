"""A trained operator in physical units, as users see it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike
from torch import nn

from oplearn.base.errors import OplearnError, listing, warn
from oplearn.base.files import PathLike
from oplearn.data.dataset import Dataset
from oplearn.data.metrics import Evaluation, blow_ups
from oplearn.data.screening import screen
from oplearn.surrogate.device import choose_device
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.match import match_to_model, unit_points
from oplearn.surrogate.model_file import FILE_NAME, read_model, write_model
from oplearn.surrogate.outputs import LOWER, UPPER, Outputs, joined, predictions
from oplearn.surrogate.starts import start_of

Inputs = Mapping[str, Any] | Dataset


class Surrogate:
    """A trained model, as `oplearn.fit` returns it and `Surrogate.load` reads it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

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
        """The torch module inside. It works on scaled values."""
        return self._engine.operator.network

    @property
    def record(self) -> dict[str, Any]:
        """How it was trained and what it scored, as plain JSON values."""
        return self._engine.record

    @property
    def promise(self) -> str | None:
        """What the band of `interval` holds, as a sentence; None before calibration."""
        return self._engine.band.promise if self._engine.band else None

    def predict(
        self,
        inputs: Inputs,
        *,
        at: ArrayLike | Mapping[str, ArrayLike] | None = None,
        batch_size: int | None = None,
        strict: bool = False,
    ) -> Outputs:
        """The outputs in physical units, with the axes that they had in training.

        Args:
            inputs: Arrays by name, samples first, on any number of nodes. A bare number holds for
                all samples. An output that shared an input's grid in training follows that input.
            at: Physical coordinates (points, axes), for all outputs that have a domain or by name.
                The columns are in the order x, y, z, t, however the arrays are stored.
                Those outputs come back as (samples, points), or (samples, points, components).
            strict: Refuse inputs that are unlike those of training, instead of warning.
        """
        engine = self._engine
        refuse_stepper(engine)
        data = match_to_model(inputs, engine.schema, outputs=False)
        places = {} if at is None else unit_points(at, engine.schema.outputs)
        engine.check(data, strict=strict)
        return joined(predictions(engine, data, places=places, batch_size=batch_size), len(data))

    def interval(
        self, inputs: Inputs, *, batch_size: int | None = None, strict: bool = False
    ) -> dict[str, tuple[Any, Any]]:
        """Each output's lower and upper field, from a model that has been calibrated.

        Of a model that steps in time, they hold a rollout as long as those of the calibration.
        """
        engine = self._engine
        if engine.band is None:
            raise OplearnError(
                "The model has no error bars yet. Get them from oplearn.calibrate(model, unseen), "
                "or train with coverage=0.9."
            )
        steps = engine.band_steps
        if engine.schema.history:
            data = start_of(inputs, engine, steps)
        else:
            data = match_to_model(inputs, engine.schema, outputs=False)
        engine.check(data, strict=strict)
        batches = predictions(engine, data, steps=steps, batch_size=batch_size, bounds=True)
        found = joined(batches, len(data))
        return {k: (found[LOWER.format(k)], found[UPPER.format(k)]) for k in engine.schema.outputs}

    def evaluate(
        self, data: Dataset, *, batch_size: int | None = None, skip_bad: bool = False
    ) -> Evaluation:
        """Compare predictions with the outputs of `data`, on whatever grid it has.

        Trajectories are rolled out from their first frames, which are not scored, to their end.

        Args:
            skip_bad: Leave out and count the samples with NaN or infinity, instead of refusing.
        """
        engine = self._engine
        screened = screen(match_to_model(data, engine.schema, outputs=True), skip_bad=skip_bad)
        engine.check(screened.data, strange=False)
        found = engine.score(screened.data, batch_size)
        for message in blow_ups(found):
            warn(message)
        coverage = engine.coverage(screened.data, batch_size)
        return replace(found, skipped=screened.skipped, coverage=coverage)

    def __repr__(self) -> str:
        engine = self._engine
        sides = f"{listing(engine.schema.given)} → {listing(engine.schema.outputs)}"
        return f"<Surrogate {sides}: {engine.operator.name}, {engine.weights:,} weights>"


def engine_of(model: Surrogate) -> Engine:
    if not isinstance(model, Surrogate):
        raise OplearnError(
            f"Give a model from oplearn.fit or Surrogate.load, not a {type(model).__name__}."
        )
    return model._engine


def refuse_stepper(engine: Engine) -> None:
    if engine.schema.history:
        raise OplearnError("This model steps in time. Use oplearn.rollout, or `oplearn rollout`.")
