"""`oplearn.invert`: from noisy readings of an output back to the inputs that caused it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, stats
from torch import Tensor

from oplearn.analysis.model_errors import can_invert
from oplearn.analysis.readings import Readings
from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, listing, lookup, warn
from oplearn.data.dataset import packed
from oplearn.operators.scaling import encode
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.inputs import check_inputs, unusable_warnings
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.surrogate import Surrogate, engine_of
from oplearn.trust.modes import Modes

Fields = dict[str, NDArray[np.float64]]
Misfits = Callable[[Tensor], Tensor]

UNLIKELY = 1e-3  # a misfit that is rarer than this is not explained
_ITERATIONS = 80
_DRAWS = 256
_MARGIN = 0.1  # of the range of training
_NUDGE = 0.25  # of the prior's deviation, for the slopes of the readings


@dataclass(frozen=True, eq=False)
class Inversion:
    """Fields are in physical units, on the training grid, and without a sample axis.

    Attributes:
        estimate: The most probable value of each unknown input.
        spread: Its standard deviation at each node, given the readings.
        prior_mean: What would be guessed without any.
        readings: What the model reads at the sensors, for the estimate.
        misfit: χ² per reading. It is near 1 or below if the errors are as assumed.
        explained: False if chance gives so large a misfit less than once in a thousand times.
    """

    estimate: Fields
    spread: Fields
    prior_mean: Fields
    readings: Fields
    misfit: float
    explained: bool


def invert(
    model: Surrogate,
    readings: Mapping[str, ArrayLike],
    *,
    at: ArrayLike | Mapping[str, ArrayLike] | None = None,
    noise: ArrayLike | Mapping[str, ArrayLike],
    known: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
) -> Inversion:
    """Find the inputs that are not `known`, for one case.

    The prior is a Gaussian fitted to the training inputs. The likelihood allows for the noise, for
    the model's own error, and for the detail that the prior cannot express.

    Args:
        readings: By output: (sensors,) or (sensors, components). Of a scalar, its value.
            Of a history, a reading at each of `model.times`, with the axes that `at=` predicts.
        at: The sensors' physical coordinates, (sensors, axes): for all outputs, or by name.
        noise: The readings' standard deviation, in their unit: one for all, or one for each.
            With several outputs, a mapping gives each its own.
        known: The other inputs, without a sample axis.
        seed: Of the draws that measure the spread.
    """
    check_counts(0, seed=seed)
    engine = engine_of(model)
    unknown = _Unknown(engine, dict(known or {}))
    observed = Readings(engine, readings, at, noise, list(unknown.sizes), unknown.data)
    for message in unusable_warnings(engine):
        warn(message)

    def misfits(z: Tensor) -> Tensor:
        """Of each row of scores: independent and standard normal, if it is the truth."""
        return observed.whitened(engine.scaled_pass(unknown.inputs(z), engine.schema.output_shapes))

    z, chi_square = _most_probable(misfits, sum(unknown.sizes.values()))
    count, freedom = len(observed.values), observed.freedom
    misfit = chi_square / count
    # The errors' size is known from a few samples only, so they follow Student's law.
    widening = max(1, (freedom + chi_square) / (freedom + count - 2)) ** 0.5
    explained = bool(misfit <= stats.f.isf(UNLIKELY, count, freedom))
    with torch.no_grad():
        draws = _draws(lambda z: misfits(z) / widening, z, engine.batch_size(unknown.data), seed)
        fitted = observed.physical(
            engine.scaled_pass(unknown.inputs(z), engine.schema.output_shapes)
        )
    if not explained:
        warn(
            f"No input like those of training explains the readings: χ² per reading is "
            f"{misfit:.3g}. Check their unit, positions and noise, and the known inputs."
        )
    elif beyond := unknown.beyond_training(z):
        warn(
            f"The estimate of {listing(beyond)} lies outside the range of training. It is a guess."
        )
    estimate, prior_mean = unknown.physical(z), unknown.physical(0 * z)
    return Inversion(estimate, unknown.spread(draws), prior_mean, fitted, misfit, explained)


@torch.enable_grad()
def _most_probable(misfits: Misfits, count: int) -> tuple[Tensor, float]:
    """The scores z, as one row, that minimise χ² = ‖misfits(z)‖² + ‖z‖², and that minimum."""

    def objective(scores: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        z = torch.tensor(scores, requires_grad=True)
        value = misfits(z[None].float()).square().sum() + z.square().sum()
        return value.item(), torch.autograd.grad(value, z)[0].numpy()

    options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
    best = optimize.minimize(
        objective, np.zeros(count), jac=True, method="L-BFGS-B", options=options
    )
    return torch.tensor(best.x).float()[None], float(best.fun)


def _draws(misfits: Misfits, z: Tensor, batch_size: int, seed: int) -> Tensor:
    """From Laplace's approximation around z, in which the scores have the precision I + J Jᵀ."""
    identity = torch.eye(z.shape[1])
    nudged = z + _NUDGE * torch.cat([identity, -identity])
    ahead, behind = torch.cat([misfits(some) for some in nudged.split(batch_size)]).chunk(2)
    J = (ahead - behind) / (2 * _NUDGE)
    root = torch.linalg.cholesky(identity + J @ J.T)
    normal = torch.from_numpy(np.random.default_rng(seed).standard_normal((len(J), _DRAWS)))
    return z + torch.linalg.solve_triangular(root.T, normal, upper=True).T.float()


class _Unknown:
    """The model's scaled inputs, as a function of the scores of those that are not known."""

    def __init__(self, engine: Engine, known: dict[str, Any]) -> None:
        schema = engine.schema
        if not can_invert(schema):
            raise OplearnError(
                "Inversion needs a model that does not step in time, on a grid or on meshes that "
                "are all numbered alike."
            )
        if not engine.summary.errors:
            raise OplearnError(
                "The model holds no measure of its errors. Finish or repeat its run."
            )
        for name in known:
            lookup("input", name, schema.inputs, "the model")
        self._engine, self._priors = engine, engine.summary.priors
        self._fields = {
            name: field
            for name, field in schema.inputs.items()
            if name not in known and not field.is_geometry
        }
        for name, field in self._fields.items():
            if field.frames:
                raise OplearnError(f"The input {name!r} is a history, so it has to be known.")
            if name not in self._priors or (
                name in schema.geometry.masks and schema.geometry.masks[name].follows
            ):
                raise OplearnError(f"The nodes of {name!r} differ by run, so it has to be known.")
        self._bases = {name: Modes(field) for name, field in self._fields.items()}
        self.sizes = {name: len(self._priors[name].deviations) for name in self._fields}
        if not any(self.sizes.values()):
            raise OplearnError(
                f"Nothing is left to find: each input ({listing(schema.inputs)}) is known, or "
                "never varied in training."
            )
        usual = self.physical(torch.zeros(1, sum(self.sizes.values())))
        given = {
            k: v if np.ndim(v) == 0 else np.asarray(v)[None] for k, v in (usual | known).items()
        }
        self.data = match_to_model(given, schema, outputs=False)
        unusual = check_inputs(engine, self.data, novelty=True)
        for name, reason in (pair for pair in unusual if pair[0] in known):
            warn(f"The known input {name!r} {reason}. Check its unit.")
        scaled = encode(packed(self.data), engine.scalings)
        self._known = {name: scaled[name] for name in scaled.keys() - self._fields.keys()}

    def inputs(self, z: Tensor) -> dict[str, Tensor]:
        known = {
            name: values.expand(len(z), *values.shape[1:]) for name, values in self._known.items()
        }
        return known | self._values(z)

    def physical(self, z: Tensor) -> Fields:
        return self._unpacked(
            {k: self._engine.scalings[k].decode(v) for k, v in self._values(z).items()}
        )

    def beyond_training(self, z: Tensor) -> list[str]:
        found = []
        for name, values in self._values(z).items():
            low, high = self._priors[name].ends
            if ((values - values.clamp(low, high)).abs() > _MARGIN * (high - low) + 1e-6).any():
                found.append(name)
        return found

    def spread(self, draws: Tensor) -> Fields:
        """That of the draws, and of the detail beyond the prior, on which no reading bears."""
        sums = {name: torch.zeros(()) for name in self._fields}
        centre = {k: v.double() for k, v in self._values(draws.mean(0, keepdim=True)).items()}
        signs, detail = torch.tensor([1.0, -1.0] * 4), self._engine.summary.errors["detail"]
        for some in draws.split(len(signs)):
            for name, values in self._values(some).items():
                decode = self._engine.scalings[name].decode
                values = values + signs.view(-1, *[1] * (values.ndim - 1)) * detail[name]
                departure = decode(values) - decode(centre[name])
                sums[name] = sums[name] + departure.square().sum(0, keepdim=True)
        return self._unpacked({name: (total / len(draws)).sqrt() for name, total in sums.items()})

    def _values(self, z: Tensor) -> dict[str, Tensor]:
        parts = zip(self._fields.items(), z.split(list(self.sizes.values()), 1), strict=True)
        return {k: self._priors[k].values(part, self._bases[k], f.shape) for (k, f), part in parts}

    def _unpacked(self, fields: Mapping[str, Tensor]) -> Fields:
        found, masks = {}, self._engine.schema.geometry.masks
        for name, values in fields.items():
            fixed = masks[name].fixed if name in masks else None
            array = values.numpy() if fixed is None else np.where(fixed[..., None], np.nan, values)
            found[name] = self._fields[name].unpack(array)[0]
        return found
