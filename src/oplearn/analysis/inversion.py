"""`oplearn.invert`: from noisy readings of an output back to the inputs that caused it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, stats
from torch import Tensor

from oplearn.analysis.readings import Readings
from oplearn.base.checks import check_counts
from oplearn.base.errors import OplearnError, listing, lookup, warn
from oplearn.data.dataset import packed
from oplearn.data.field import POSITIONS
from oplearn.data.points import CELLS, is_cells
from oplearn.data.transfer import to_model_frames, to_model_nodes
from oplearn.data.values import check_named
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.inputs import find_outside, unusable_warnings
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.module import SurrogateModule
from oplearn.surrogate.surrogate import Surrogate, engine_for, engine_of
from oplearn.trust.modes import Modes
from oplearn.trust.prior import Prior

Fields = dict[str, NDArray[np.float64]]
Misfits = Callable[[Tensor], Tensor]

UNLIKELY = 1e-3  # a misfit that is rarer than this is not explained
_ITERATIONS = 80
_FEW = 12  # scores, for which a least-squares solver in float64 is worth its many passes
_DRAWS = 256
_EXAMPLES = 4  # outputs that show the error of interpolation
_MARGIN = 0.1  # of the range of training
_NUDGE = 0.25  # of the prior's deviation, for the slopes of the readings


@dataclass(frozen=True, eq=False)
class Inversion:
    """What `oplearn.invert` returns: the estimated inputs, and how well they fit.

    Fields are in physical units, on the training grid, and without a sample axis.

    Attributes:
        estimate: The most probable value of each unknown input.
        spread: Its standard deviation at each node, given the readings.
        prior_mean: What would be guessed without any readings.
        readings: What the model reads at the sensors, for the estimate.
        misfit: χ² per reading. It is near 1 or below if the errors are as assumed.
        explained: False if the misfit is too large to be noise (a χ² test at p = 0.001).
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
        known: The other inputs, without a sample axis. Where meshes differ by run, this case's
            "points" and "cells" are among them.
        seed: Of the draws that measure the spread.

    Returns:
        An `Inversion`: the estimated inputs, and their spread.
    """
    check_counts(0, seed=seed)
    known = dict(known or {})
    engine = _engine_for_case(engine_of(model), readings, known)
    unknown = _Unknown(engine, known)
    for message in unusable_warnings(engine):
        warn(message)
    module, scores = SurrogateModule(engine), sum(unknown.sizes.values())
    few, batch_size = scores <= _FEW, engine.batch_size(unknown.data)

    def outputs(z: Tensor) -> dict[str, Tensor]:
        # In one pass, as the model's errors were measured.
        return module.unchecked(unknown.inputs(z), unknown.case.fields, quick=True, precise=few)

    with torch.no_grad():
        examples = outputs(_around_mean(scores, _EXAMPLES))
    observed = Readings(engine, readings, at, noise, list(unknown.sizes), unknown.case, examples)

    def misfits(z: Tensor) -> Tensor:
        """Return the misfits of each row of scores. Those of the truth are standard normal."""
        return torch.cat([observed.whitened(outputs(some)) for some in z.split(batch_size)])

    z, chi_square = _least_squares(misfits, scores) if few else _most_probable(misfits, scores)
    count, freedom = len(observed.values), observed.freedom
    misfit = chi_square / count
    # The errors' size is known from a few samples only, so they follow Student's law.
    widening = max(1, (freedom + chi_square) / (freedom + count - 2)) ** 0.5
    explained = bool(misfit <= stats.f.isf(UNLIKELY, count, freedom))
    with torch.no_grad():
        draws = _draws(lambda z: misfits(z) / widening, z, seed)
        fitted = observed.read(outputs(z))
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


def _engine_for_case(engine: Engine, readings: Any, known: Mapping[str, Any]) -> Engine:
    """Return the engine, or its part that needs no mesh if that gives all the readings."""
    schema = engine.schema
    if schema.history:
        raise OplearnError("Inversion needs a model that does not step in time.")
    for name in known.keys() - set(schema.extras):
        lookup("input", name, schema.inputs, "the model")
    if not schema.mesh_varies or POSITIONS in known:
        return engine
    part = engine_for(engine, known)
    if part is engine or check_named("readings", readings).keys() - part.schema.outputs.keys():
        raise OplearnError(
            f"The meshes of training differ by run, so give this case's {POSITIONS!r} and "
            f"{CELLS!r} with known= (--known {POSITIONS}=FILE)."
        )
    return part


def _around_mean(count: int, rows: int) -> Tensor:
    """Return scores that spread evenly, with the prior's variance."""
    return torch.tensor(3**0.5 * (2 * stats.qmc.Sobol(count, seed=0).random(rows) - 1))


@torch.no_grad()
def _least_squares(misfits: Misfits, count: int) -> tuple[Tensor, float]:
    """Find the most probable scores where they are few. It can follow a narrow valley.

    It starts from the prior's mean, and from the best few of many points around that.
    """

    def residuals(z: Tensor) -> Tensor:
        return torch.cat([misfits(z), z], 1)

    def jacobian(scores: NDArray[np.float64]) -> NDArray[np.float64]:
        return _slopes(residuals, torch.tensor(scores)[None], 1e-3).T.numpy()

    drawn = _around_mean(count, 32)
    starts = [torch.zeros(count), *drawn[residuals(drawn).norm(dim=1).argsort()[:5]]]
    fits = [
        optimize.least_squares(
            lambda scores: residuals(torch.tensor(scores)[None])[0].numpy(),
            start.double().numpy(),
            jacobian,
            ftol=1e-6,
            max_nfev=_ITERATIONS // 2,
        )
        for start in starts
    ]
    best = min(fits, key=lambda one: one.cost)
    return torch.tensor(best.x)[None], float(2 * best.cost)


@torch.enable_grad()
def _most_probable(misfits: Misfits, count: int) -> tuple[Tensor, float]:
    """Return the scores z, as one row, with the least χ² = ‖misfits(z)‖² + ‖z‖², and that χ²."""

    def objective(scores: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        z = torch.tensor(scores, requires_grad=True)
        value = misfits(z[None]).square().sum() + z.square().sum()
        return value.item(), torch.autograd.grad(value, z)[0].numpy()

    options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
    best = optimize.minimize(
        objective, np.zeros(count), jac=True, method="L-BFGS-B", options=options
    )
    return torch.tensor(best.x)[None], float(best.fun)


def _slopes(function: Misfits, z: Tensor, step: float) -> Tensor:
    """Return central differences about the one row z, as (scores, values)."""
    steps = step * torch.eye(z.shape[1], dtype=z.dtype)
    ahead, behind = function(z + torch.cat([steps, -steps])).chunk(2)
    return (ahead - behind) / (2 * step)


def _draws(misfits: Misfits, z: Tensor, seed: int) -> Tensor:
    """Draw from Laplace's approximation around z, whose precision is I + J Jᵀ."""
    J = _slopes(misfits, z, _NUDGE)
    root = torch.linalg.qr(torch.cat([torch.eye(len(J)), J.T])).R
    root = root * root.diag().sign()[:, None]
    normal = torch.from_numpy(np.random.default_rng(seed).standard_normal((len(J), _DRAWS)))
    return z + torch.linalg.solve_triangular(root, normal, upper=True).T


class _Unknown:
    """The model's inputs, as a function of the scores of those that are not known.

    Attributes:
        sizes: The number of scores of each unknown input.
        data: The case, with the prior's mean for what is unknown.
        case: The same, packed, on the grid and at the times of training.
    """

    def __init__(self, engine: Engine, known: dict[str, Any]) -> None:
        schema, self._engine = engine.schema, engine
        self._priors = {
            name: Prior(**{key: values.double() for key, values in vars(prior).items()})
            for name, prior in engine.summary.priors.items()
        }
        self._fields = {
            name: field
            for name, field in schema.inputs.items()
            if name not in known and not field.is_geometry
        }
        for name, field in self._fields.items():
            if field.frames or field.is_choice:
                kind = "a history" if field.frames else "a choice"
                raise OplearnError(f"The input {name!r} is {kind}, so it has to be known.")
            if name not in self._priors or (
                name in schema.geometry.masks and schema.geometry.masks[name].follows
            ):
                raise OplearnError(
                    f"The nodes of {name!r} differ by run, or are too many for a prior, so it has "
                    "to be known."
                )
        self._bases = {name: Modes(field) for name, field in self._fields.items()}
        self.sizes = {name: len(self._priors[name].deviations) for name in self._fields}
        if not any(self.sizes.values()):
            raise OplearnError(
                f"Nothing is left to find: each input ({listing(schema.inputs)}) is known, or "
                "never varied in training."
            )
        means = self.physical(torch.zeros(1, sum(self.sizes.values())).double())
        given = {
            name: values if is_cells(name) or np.ndim(values) == 0 else np.asanyarray(values)[None]
            for name, values in (means | known).items()
            if name in schema.inputs or name in schema.extras
        }
        self.data = data = match_to_model(given, schema, outputs=False)
        for finding in find_outside(engine, data, extrapolate=True):
            if known.keys() >= set(finding.names):
                warn(f"{finding.at('what is known')} Check its unit.")
        case = to_model_frames(schema, to_model_nodes(schema, packed(data)))
        fields = {k: case.fields[k].with_shape(v.shape[1:-1]) for k, v in case.items()}
        self.case = replace(case, fields=fields)
        self._known = {name: torch.tensor(values.copy()) for name, values in case.items()}

    def inputs(self, z: Tensor) -> dict[str, Tensor]:
        arrays = {k: values.expand(len(z), *values.shape[1:]) for k, values in self._known.items()}
        arrays |= {k: self._engine.scalings[k].decode(v) for k, v in self._values(z).items()}
        return {name: self.case.fields[name].unpack(values) for name, values in arrays.items()}

    def physical(self, z: Tensor) -> Fields:
        return self._unpacked(
            {k: self._engine.scalings[k].decode(v) for k, v in self._values(z).items()}
        )

    def beyond_training(self, z: Tensor) -> list[str]:
        names = []
        for name, values in self._values(z).items():
            low, high = self._priors[name].ends
            if ((values - values.clamp(low, high)).abs() > _MARGIN * (high - low) + 1e-6).any():
                names.append(name)
        return names

    def spread(self, draws: Tensor) -> Fields:
        """Return the spread of the draws, with that of the detail which no reading bears on."""
        sums = {name: torch.zeros(()) for name in self._fields}
        centre = {k: v.double() for k, v in self._values(draws.mean(0, keepdim=True)).items()}
        signs, detail = torch.tensor([1.0, -1.0] * 4), self._engine.summary.errors.get("detail", {})
        for some in draws.split(len(signs)):
            for name, values in self._values(some).items():
                decode = self._engine.scalings[name].decode
                values = values + signs.view(-1, *[1] * (values.ndim - 1)) * detail.get(name, 0)
                departure = decode(values) - decode(centre[name])
                sums[name] = sums[name] + departure.square().sum(0, keepdim=True)
        return self._unpacked({name: (total / len(draws)).sqrt() for name, total in sums.items()})

    def _values(self, z: Tensor) -> dict[str, Tensor]:
        parts = zip(self._fields.items(), z.split(list(self.sizes.values()), 1), strict=True)
        return {k: self._priors[k].values(part, self._bases[k], f.shape) for (k, f), part in parts}

    def _unpacked(self, fields: Mapping[str, Tensor]) -> Fields:
        arrays, masks = {}, self._engine.schema.geometry.masks
        for name, values in fields.items():
            fixed = masks[name].fixed if name in masks else None
            array = values.numpy() if fixed is None else np.where(fixed[..., None], np.nan, values)
            arrays[name] = self._fields[name].unpack(array)[0]
        return arrays
