"""`oplearn.calibrate`: split conformal prediction, with the sample as the exchangeable unit."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from numbers import Real

import numpy as np

from oplearn.analysis.widths import constant_widths, learn_widths, usual_shapes
from oplearn.base.errors import OplearnError
from oplearn.data.dataset import SMALL, Dataset, in_memory, spread
from oplearn.data.schema import Schema
from oplearn.data.screening import screen
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.inputs import find_outside, tell, unusable_warnings
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.model_file import band_to_json
from oplearn.surrogate.surrogate import Surrogate, engine_of
from oplearn.trust.band import Array, Band
from oplearn.trust.places import places_of, places_to_json

SHAPING = (128, 2**22)  # the most samples and values that the width is learned from
FEWEST_TO_SHAPE = 4
_STRAYS = 0.1  # of the samples. So few unusual ones may be chance.
_QUANTILES = 1024  # of a sample's points, which stand for them all


def calibrate(
    model: Surrogate,
    unseen: Dataset,
    *,
    coverage: float = 0.9,
    pointwise: bool = False,
    skip_bad: bool = False,
) -> Surrogate:
    """Return a copy of the model whose `interval` gives each output a prediction interval.

    It is found by conformal prediction, on samples that the model has never seen.

    Args:
        unseen: Samples like those to come, unseen in training and validation. Any others,
            and copies, are left out and counted.
        coverage: The share of new samples whose whole field the band is to hold.
        pointwise: It is to hold that share of their points instead, which makes it much narrower.
        skip_bad: Leave out the failed runs, instead of refusing.

    Returns:
        A model that predicts the same, and has `interval`.
    """
    engine = engine_of(model)
    needed, data = samples_needed(coverage), match_to_model(unseen, engine.schema, outputs=True)
    screened = screen(in_memory(data, SMALL), engine.schema, skip_bad=skip_bad)
    seen = engine.summary.recognises(screened, engine.schema)
    firsts = np.unique(screened.identities, return_index=True)[1]
    copies = ~seen & ~np.isin(np.arange(len(seen)), firsts)
    warnings = unusable_warnings(engine)
    if left := int((seen | copies).sum()):
        cause = (
            f"Of these {len(seen)} samples, the model was trained or validated on {seen.sum()}, "
            f"and {copies.sum()} are copies of others."
        )
        if len(seen) - left < needed:
            raise OplearnError(f"{cause} A coverage of {coverage:g} needs {needed} unseen ones.")
        warnings.append(f"{cause} They are left out, since they would make the band too narrow.")
    data = screened.only(~seen & ~copies).data
    findings = find_outside(engine, data, extrapolate=True)
    many = len({row for one in findings for row in one.rows}) > max(1, _STRAYS * len(data))
    tell(data, findings if many else [], warnings, strict=False)
    engine = calibrated(engine, data, float(coverage), pointwise=bool(pointwise))
    engine.record["band"]["left_out"] = left
    return Surrogate(engine)


def samples_needed(coverage: float) -> int:
    """Return the least n for which n / (n + 1) reaches `coverage`."""
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise OplearnError(f"coverage is a share between 0 and 1, such as 0.9, not {coverage!r}.")
    return max(1, ceil(coverage / (1 - coverage) * (1 - 1e-9)))


def calibrated(engine: Engine, data: Dataset, coverage: float, *, pointwise: bool) -> Engine:
    """Return the model with a band, which up to a third of `data` shapes and the rest scales."""
    needed = samples_needed(coverage)
    if len(data) < needed:
        raise OplearnError(
            f"A coverage of {coverage:g} needs at least {needed} unseen samples, and there are "
            f"{len(data)}. Add samples, or ask for less coverage."
        )
    count = min(len(data) // 3, len(data) - needed, len(spread(data, *SHAPING)))
    count = count if count >= FEWEST_TO_SHAPE else 0
    order = np.random.default_rng(0).permutation(len(data))
    shaping, scaling = data[np.sort(order[:count])], data[np.sort(order[count:])]
    shapes = usual_shapes(engine.schema, data)
    widths = (
        learn_widths(engine, shaping, shapes, pointwise)
        if count
        else constant_widths(engine, data, shapes)
    )
    steps = Schema.of(data).frame_count - engine.schema.history if engine.schema.history else 1
    band = Band(coverage, pointwise, len(data), widths, steps)

    ratios = list(_ratios(replace(engine, band=band), scaling, _QUANTILES if pointwise else 1))
    for name, width in widths.items():
        factor = conformal_factor(np.concatenate([block[name] for block in ratios]), coverage)
        if not np.isfinite(factor):
            raise OplearnError(
                f"No band can hold {name!r}: too many predictions are not finite, or blow up."
            )
        # The margin keeps a sample whose ratio equals the factor inside, despite rounding.
        widths[name] = replace(width, size=width.size * factor * (1 + 1e-9))
    places = places_to_json(places_of(engine.schema, data, steps, engine.schema.history))
    entry = band_to_json(band) | {"promise": band.promise, "places": places}
    record = copy.deepcopy(engine.record) | {"band": entry}
    return replace(engine, band=band, record=record)


def conformal_factor(ratios: Array, coverage: float) -> float:
    """Return the least factor by which the band's widths reach `coverage`.

    It leaves (n · the mean share missed + 1) / (n + 1) within 1 − coverage.

    `ratios` is (samples, k), and each stands for 1/k of its sample. With k = 1 this is the usual
    conformal quantile. Otherwise it is conformal risk control (Angelopoulos et al.).
    """
    count, each = ratios.shape
    held = ceil(coverage * (count + 1) * each * (1 - 1e-9))
    return float(np.sort(ratios, None)[min(held, ratios.size) - 1])


def _ratios(engine: Engine, data: Dataset, count: int) -> Iterator[dict[str, Array]]:
    """Return each sample's largest ratio of error to half-width, in `count` equal shares of it."""
    levels = np.arange(1, count + 1) / count
    for given, truth, predicted in engine.comparisons(data):
        largest = {}
        for name, half in engine.half_widths(given, predicted).items():
            with np.errstate(all="ignore"):
                ratios = np.abs(predicted[name] - truth[name]) / half
            ratios = np.nan_to_num(ratios, nan=np.inf, posinf=np.inf).reshape(len(half), -1)
            weights = truth.shares(name).reshape(ratios.shape)
            ratios = np.where(weights > 0, ratios, 0)
            largest[name] = np.quantile(ratios, levels, 1, weights=weights, method="inverted_cdf").T
        yield largest
