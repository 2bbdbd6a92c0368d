"""`oplearn.calibrate`: split conformal prediction, with the sample as the exchangeable unit."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from numbers import Real

import numpy as np

from oplearn.analysis.widths import constant_widths, learn_widths
from oplearn.base.errors import OplearnError, warn
from oplearn.data.dataset import Dataset, blocks, spread
from oplearn.data.metrics import node_weights
from oplearn.data.screening import screen
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.inputs import describe_strange, strange_samples
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.surrogate import Surrogate, engine_of
from oplearn.trust.band import Array, Band
from oplearn.trust.summary import checksums

SHAPING = (128, 2**22)  # the most samples and values that the width is learned from
FEWEST_TO_SHAPE = 4
_STRAYS = 0.1  # of the samples. So few strange ones may be chance.
_QUANTILES = 1024  # of a sample's points, which stand for them all


def calibrate(
    model: Surrogate,
    unseen: Dataset,
    *,
    coverage: float = 0.9,
    pointwise: bool = False,
    skip_bad: bool = False,
) -> Surrogate:
    """A copy of the model whose `interval` gives each output a lower and an upper field.

    Args:
        unseen: Samples like those to come, which had no part in training or validation.
        coverage: The share of new samples whose whole field the band is to hold.
        pointwise: It is to hold that share of their points instead, which makes it much narrower.
        skip_bad: Leave out the samples with NaN or infinity, instead of refusing.
    """
    engine = engine_of(model)
    samples_needed(coverage)
    data = screen(match_to_model(unseen, engine.schema, outputs=True), skip_bad=skip_bad).data
    engine.check(data, strange=False)
    for doubt in _doubts(engine, data):
        warn(doubt)
    return Surrogate(calibrated(engine, data, float(coverage), pointwise=bool(pointwise)))


def samples_needed(coverage: float) -> int:
    """The least n for which n / (n + 1) reaches `coverage`."""
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise OplearnError(f"coverage is a share between 0 and 1, such as 0.9, not {coverage!r}.")
    return max(1, ceil(coverage / (1 - coverage) * (1 - 1e-9)))


def calibrated(engine: Engine, data: Dataset, coverage: float, *, pointwise: bool) -> Engine:
    """Up to a third of `data` shapes the band. The others, which that has not seen, scale it."""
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
    widths = learn_widths(engine, shaping, pointwise) if count else constant_widths(engine, data)
    band = Band(coverage, pointwise, len(data), widths)

    found = list(_ratios(replace(engine, band=band), scaling, _QUANTILES if pointwise else 1))
    for name, width in widths.items():
        factor = conformal_factor(np.concatenate([block[name] for block in found]), coverage)
        if not np.isfinite(factor):
            raise OplearnError(
                f"No band can hold {name!r}: too many predictions are not finite, or blow up."
            )
        # The margin keeps a sample whose ratio equals the factor inside, despite rounding.
        widths[name] = replace(width, size=width.size * factor * (1 + 1e-9))
    record = copy.deepcopy(engine.record) | {"band": band.to_json() | {"promise": band.promise}}
    return replace(engine, band=band, record=record)


def conformal_factor(ratios: Array, coverage: float) -> float:
    """The least factor that leaves (n · the mean share missed + 1) / (n + 1) within 1 − coverage.

    `ratios` is (samples, k), and each stands for 1/k of its sample. With k = 1 this is the usual
    conformal quantile. Otherwise it is conformal risk control (Angelopoulos et al.).
    """
    count, each = ratios.shape
    held = ceil(coverage * (count + 1) * each * (1 - 1e-9))
    return float(np.sort(ratios, None)[min(held, ratios.size) - 1])


def _doubts(engine: Engine, data: Dataset) -> Iterator[str]:
    sums = [one for block in blocks(data) for one in checksums(block, engine.schema)]
    if known := int(np.isin(sums, engine.summary.seen.numpy()).sum()):
        yield (
            f"The model was trained on {known} or more of these {len(data)} samples, so the band "
            "will be too narrow for new ones. Calibrate on samples that it has not seen."
        )
    if len(set(sums)) < len(sums):
        yield (
            f"Only {len(set(sums))} of these {len(data)} samples differ from each other. Copies "
            "make the band too narrow for new samples."
        )
    strange = strange_samples(data, engine.schema, engine.scalings, engine.summary)
    if len(set[int]().union(*strange.values())) > max(1, _STRAYS * len(data)):
        yield from describe_strange(data, strange)


def _ratios(engine: Engine, data: Dataset, count: int) -> Iterator[dict[str, Array]]:
    """Of error to half-width: for each sample, the largest in each of `count` equal shares."""
    levels = np.arange(1, count + 1) / count
    for given, truth, predicted in engine.comparisons(data):
        found = {}
        for name, half in engine.half_widths(given, predicted).items():
            with np.errstate(all="ignore"):
                ratios = np.abs(predicted[name] - truth[name]) / half
            ratios = np.nan_to_num(ratios, nan=np.inf, posinf=np.inf).reshape(len(half), -1)
            weights = node_weights(engine.schema.outputs[name], given, half.shape)
            weights = weights.reshape(ratios.shape)
            found[name] = np.quantile(ratios, levels, 1, weights=weights, method="inverted_cdf").T
        yield found
