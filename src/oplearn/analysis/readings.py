"""Readings at sensors, and how far a model's outputs may be from them by chance."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from torch import Tensor

from oplearn.analysis.between_nodes import by_splines, steepness
from oplearn.base.errors import OplearnError, listing, lookup, warn
from oplearn.data.batch import Batch
from oplearn.data.values import as_values, check_named
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.probes import Probe, probes_for
from oplearn.trust.modes import Modes

MAX_READINGS = 4096
_SHRINKAGE = 3  # samples' worth of uncertainty about the errors' correlations
_REACH = 0.2  # of the extent: how far errors go together, where that was not measured
_MOST_FREEDOM = 8  # and how many samples that guess is worth, at most
_CORNER = 0.02  # of each extent
_UNIT = "Are their positions in the unit of that domain?"


class Readings:
    """All sensors' readings as one vector of `values`, in scaled units.

    Their covariance is that of the noise, of the model's own error, and of the effect of what the
    priors of the `unknown` inputs leave out. `freedom` counts the samples that measured those.
    To that comes the error of reading between the nodes, as some `examples` of outputs show it.
    """

    def __init__(
        self,
        engine: Engine,
        readings: Any,
        at: Any,
        noise: Any,
        unknown: Sequence[str],
        case: Batch,
        examples: Mapping[str, Tensor],
    ) -> None:
        if not check_named("readings", readings):
            raise OplearnError("Give the readings of at least one output.")
        given = case.fields
        outputs = engine.schema.outputs_for(given)
        self._fields = {name: lookup("output", name, outputs, "the model") for name in readings}
        self._scalings, self._case = engine.scalings, case
        self._probes: dict[str, Probe] = {}
        placed = {name: field for name, field in self._fields.items() if field.space.shape}
        if len(readings) > 1 and not isinstance(noise, Mapping) and np.any(noise):
            raise OplearnError(
                f"Outputs differ in size and unit, so each of {listing(readings)} needs its own "
                f"noise, as in noise={{{next(iter(readings))!r}: 0.1, ...}} (--noise OUTPUT=SIGMA)."
            )
        if isinstance(at, Mapping):
            at = {k: v for k, v in at.items() if k in placed or k not in outputs} or None
        if placed:
            self._probes = (
                {}
                if at is None
                else probes_for(at, placed, replace(engine.schema, inputs=given, outputs=outputs))
            )
            for name in placed.keys() - self._probes.keys():
                raise OplearnError(f"Say where the sensors of {name!r} are, with at=.")
        self._places = {name: probe.places for name, probe in self._probes.items()}
        for name, probe in self._probes.items():
            if not probe.on_mesh and len(probe.places) > 1 and np.abs(probe.places).max() < _CORNER:
                warn(f"All sensors of {name!r} lie in one corner of {placed[name].domain}. {_UNIT}")
        pairs = [self._scaled(name, values, noise) for name, values in readings.items()]
        self.values, deviations = (torch.cat(parts) for parts in zip(*pairs, strict=True))
        if len(self.values) > MAX_READINGS:
            raise OplearnError(
                f"{len(self.values):,} readings are over the limit of {MAX_READINGS:,}."
            )

        if errors := engine.summary.errors:
            separate = errors.get("priors", {})
            sources = [errors["own"], *(e for k, e in separate.items() if k in unknown)]
            if any(engine.schema.inputs[name].shape and name not in separate for name in unknown):
                sources.append(errors["other priors"])
            covariance = sum(map(self._covariance, sources))
            self.freedom = max(3, len(errors["own"][next(iter(readings))]["modes"]))
        else:
            covariance = torch.block_diag(
                *(self._assumed(k, engine.record, v) for k, v in self._encoded(examples).items())
            )
            self.freedom = max(3, min(_MOST_FREEDOM, engine.record["samples"]["validation"]))
        covariance = covariance + self._between_nodes(examples)
        self._root = torch.linalg.cholesky(covariance + torch.diag(deviations.square() + 1e-12))

    def whitened(self, outputs: Mapping[str, Tensor]) -> Tensor:
        """Return the readings' differences from the module's `outputs`, made standard normal."""
        differences = self._read(self._encoded(outputs)) - self.values
        return torch.linalg.solve_triangular(self._root, differences.T, upper=False).T

    def read(self, outputs: Mapping[str, Tensor]) -> dict[str, NDArray[np.float64]]:
        """Return what the sensors read in the first sample of the module's `outputs`."""
        readings = {}
        for name, scaled in self._encoded(outputs).items():
            values = self._scalings[name].decode(self._at(name, scaled))[0]
            values = values.transpose(0, 1) if self._fields[name].frames_first else values
            readings[name] = values.squeeze(-1).numpy()
        return readings

    def _encoded(self, outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: self._scalings[name].encode(field.pack(outputs[name]), torch.float64)
            for name, field in self._fields.items()
        }

    def _at(self, name: str, values: Tensor) -> Tensor:
        probed = self._probes[name](values, self._case) if name in self._probes else values
        if name in self._probes and (lost := probed[0].isnan().flatten(1).any(1)).any():
            raise OplearnError(
                f"Sensor {int(lost.nonzero()[0, 0])} of {name!r} lies where it is inactive."
            )
        return probed

    def _read(self, outputs: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([self._at(k, outputs[k]).flatten(1) for k in self._fields], 1).double()

    def _covariance(self, errors: Mapping[str, Mapping[str, Tensor]]) -> Tensor:
        smooth, rest = {}, []
        for name, field in self._fields.items():
            values = Modes(field.frame).synthesise(errors[name]["modes"], field.space.shape)
            smooth[name] = values.reshape(-1, *field.shape, field.components)
            rest.append(errors[name]["rest"].repeat(len(self._places.get(name, [0]))))
        E = self._read(smooth)
        moments = E.T @ E / len(E)
        return moments + torch.diag(_SHRINKAGE / len(E) * moments.diag() + torch.cat(rest).square())

    def _between_nodes(self, examples: Mapping[str, Tensor]) -> Tensor:
        """Return the covariance of the interpolation's error, from a smoother one's difference."""
        errors = []
        for name, values in self._encoded(examples).items():
            smoother = read = self._at(name, values)
            if name in self._probes:
                nodes, places = self._coordinates(name)
                flat = values.reshape(len(values), len(nodes), *read.shape[2:])
                smoother = by_splines(nodes, flat, places)
            errors.append((read - smoother).flatten(1))
        E = torch.cat(errors, 1)
        moments = E.T @ E / len(E)
        return moments + torch.diag(moments.diag())

    def _coordinates(self, name: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the coordinates of an output's nodes and sensors. A straight grid counts cells."""
        field, places = self._fields[name], self._places[name]
        if self._probes[name].on_mesh:
            return self._case[field.positions].reshape(-1, places.shape[1]), places
        counts = field.space.shape
        lines = [axis.positions(n) * n for axis, n in zip(field.axes, counts, strict=True)]
        nodes = np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, len(counts))
        return nodes, np.where([axis.periodic for axis in field.axes], places % 1, places) * counts

    def _assumed(self, name: str, record: Mapping[str, Any], examples: Tensor) -> Tensor:
        """Return the covariance of an output's errors, of which only the size is known.

        That is so where meshes differ by run. Some of the error is taken to be common to all
        readings, some to those that lie close together, and some to be each one's own. It is
        greater where the field is steep.
        """
        scaling, field = self._scalings[name], self._fields[name]
        by_part = record.get("relative_l2" if scaling.kind == "log" else "rmse", {})
        size = by_part.get("validation", by_part.get("training", {})).get(name)
        if size is None:
            raise OplearnError(
                "The model holds no measure of its errors. Finish or repeat its run."
            )
        near = np.ones((1, 1))
        if name in self._places:
            nodes, places = self._coordinates(name)
            reach = _REACH * np.ptp(nodes, axis=0).max()
            close = np.exp(-cdist(places, places, "sqeuclidean") / (2 * reach**2))
            near = (1 + close + np.eye(len(places))) / 3
            if field.on_points:
                weights = self._case[field.weights].ravel()
                sizes = np.sqrt((1 + steepness(nodes, examples, weights, places)) / 2)
                near = near * np.outer(sizes, sizes)
        frames = (1 + np.eye(field.frame_count or 1)) / 2
        scale = np.where(np.equal(scaling.scale, 0), np.inf, scaling.scale)
        return torch.tensor(np.kron(np.kron(near, frames), np.diag((size / scale) ** 2)))

    def _scaled(self, name: str, given: Any, noise: Any) -> tuple[Tensor, Tensor]:
        scaling, field = self._scalings[name], self._fields[name]
        shape = [len(self._places.get(name, [0])), field.components]
        if field.frames:
            shape.insert(0 if field.frames_first else 1, field.frame_count)
        if not any(scaling.scale):
            raise OplearnError(f"{name!r} never varied in training, so its readings tell nothing.")
        values = np.asarray(as_values(name, given), np.float64)
        if [n for n in values.shape if n != 1] != [n for n in shape if n != 1]:
            raise OplearnError(
                f"The readings of {name!r} have shape {values.shape}. Its sensors, any frames "
                f"and its components call for {tuple(shape)}."
            )
        noise = lookup("output", name, noise, "`noise`") if isinstance(noise, Mapping) else noise
        noise = np.asarray(as_values("noise", noise), np.float64)
        if noise.size not in (1, values.size) or not (np.isfinite(noise) & (noise >= 0)).all():
            raise OplearnError(
                f"The noise of {name!r} is a standard deviation, zero or more: one for all its "
                f"readings, or one for each, in the shape {values.shape}."
            )
        values, noise = values.reshape(shape), np.resize(noise, shape)
        if field.frames_first:
            values, noise = values.swapaxes(0, 1), noise.swapaxes(0, 1)
        logarithmic = scaling.kind == "log"
        if (bad := ~np.isfinite(values) | (logarithmic & (values <= 0))).any():
            wanted = "positive, since it is log-scaled" if logarithmic else "a finite number"
            raise OplearnError(f"Reading {np.argwhere(bad)[0, 0]} of {name!r} must be {wanted}.")
        scale = np.where(np.equal(scaling.scale, 0), np.inf, scaling.scale)
        deviations = torch.from_numpy(noise / scale / (values if logarithmic else 1))
        scaled = scaling.encode(torch.from_numpy(values.copy()), torch.float64)
        return scaled.flatten(), deviations.flatten()
