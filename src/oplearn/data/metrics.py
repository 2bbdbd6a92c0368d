"""The errors of predictions, in physical units. Each value counts with its weight."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from oplearn.base.display import Rows, Tabular
from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.dataset import Dataset, blocks, numbered_alike
from oplearn.data.describe import Shapes
from oplearn.data.field import Field
from oplearn.data.schema import Schema
from oplearn.data.transfer import Packed, Predictor, answer

Errors = Mapping[str, Numbers]
Figures = Mapping[str, float]
Comparison = tuple[Batch, Batch, Batch]  # what is given, the truth, and the prediction

PHYSICAL = ("rmse", "max_error", "peak_error", "r2")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Tabular):
    """The errors of each output field. Inactive nodes do not count.

    Attributes:
        per_sample: Each sample's ‖prediction − truth‖ / ‖truth‖; NaN where the truth is zero.
        rmse: The root mean square error over all samples, in the field's unit.
        max_error: The largest error at any node of any sample, in the field's unit.
        largest: Each sample's largest error at any node.
        peak_error: The mean over samples of |max |prediction| − max |truth||, in the field's unit.
        peak_bias: The same mean with its sign, which is negative where the peaks are too low.
        peak_distance: For each field in space, the mean distance between those two peaks.
        extreme_errors: The mean errors of a field's least and greatest value, over its mean range.
        r2: 1 − (squared error) / (squared distance of the truth from the samples' mean field).
            1 is perfect, and 0 is no better than that mean. It is NaN if the truth never varies.
        skipped: The number of failed runs, which were not scored.
        by_step: The mean error of each new frame of a rollout. It is infinite after a blow-up.
        persistence_by_step: The same errors for repeating the last frame that was given.
        coverage: The share of samples, or of points, that a calibrated model's band holds.
    """

    per_sample: Errors
    skipped: int = 0
    by_step: Errors = field(default_factory=dict)
    persistence_by_step: Errors = field(default_factory=dict)
    coverage: Figures = field(default_factory=dict)
    rmse: Figures = field(default_factory=dict)
    max_error: Figures = field(default_factory=dict)
    peak_error: Figures = field(default_factory=dict)
    r2: Figures = field(default_factory=dict)
    peak_bias: Figures = field(default_factory=dict)
    peak_distance: Figures = field(default_factory=dict)
    extreme_errors: dict[str, list[float]] = field(default_factory=dict)
    largest: Errors = field(default_factory=dict)

    @property
    def samples(self) -> int:
        return len(next(iter(self.per_sample.values())))

    @property
    def relative_l2(self) -> dict[str, float]:
        """Return each output's mean of `per_sample`. It is NaN only if every truth is zero."""
        return {name: float(_mean(errors)) for name, errors in self.per_sample.items()}

    @property
    def zero_targets(self) -> dict[str, int]:
        """Count the samples that `relative_l2` leaves out, since their truth is all zero."""
        return {name: int(np.isnan(errors).sum()) for name, errors in self.per_sample.items()}

    def _summary(self) -> tuple[str, Rows]:
        columns = {"relative_l2": self.relative_l2} | physical_errors(self)
        columns = {
            head: one for head, one in (columns | {"coverage": self.coverage}).items() if one
        }
        rows = [[k, *(f"{one[k]:.4g}" for one in columns.values())] for k in self.per_sample]
        return f"Evaluation on {self.samples} samples", [["output", *columns], *rows]


def physical_errors(found: Evaluation) -> dict[str, Figures]:
    """Return the errors in physical units, by the keys of `PHYSICAL`."""
    figures = found.rmse, found.max_error, found.peak_error, found.r2
    return dict(zip(PHYSICAL, figures, strict=True))


def relative_errors(prediction: Numbers, truth: Numbers, order: int = 2) -> Numbers:
    """Return each sample's relative error in the L2 or L1 norm.

    It is NaN for a zero truth, and ∞ for a broken prediction.
    """
    with np.errstate(all="ignore"):
        difference, truth = (a.reshape(len(truth), -1) for a in (prediction - truth, truth))
        # Squares of values near 1e±200 would leave the range of floats.
        peak = np.abs(truth).max(1, keepdims=True)
        error, size = (np.linalg.norm(a / peak, order, 1) for a in (difference, truth))
        errors = error / size
    return np.where(peak[:, 0] == 0, np.nan, np.nan_to_num(errors, nan=np.inf, posinf=np.inf))


def comparisons(
    predict: Predictor, data: Dataset, schema: Schema, batch_size: int | None = None
) -> Iterator[Comparison]:
    """Yield the inputs, the truth and the prediction for `data`, a batch at a time."""
    for batch in blocks(data, batch_size):
        given, truth = schema.split(batch)
        wanted = {k: data.fields[k].with_shape(values.shape[1:-1]) for k, values in truth.items()}
        predicted = answer(predict, schema, given, wanted)
        for name in predicted.keys() & truth.shapes.keys():  # nothing follows the end of a run
            predicted[name] = np.where(np.isnan(truth[name]), np.nan, predicted[name])
        yield given, truth, truth.holding(predicted)


def score(
    predict: Predictor, data: Dataset, schema: Schema, batch_size: int | None = None
) -> Evaluation:
    """Compare `predict` with the outputs of `data`."""
    return tally(comparisons(predict, data, schema, batch_size), data, schema)


def tally(compared: Iterable[Comparison], data: Dataset, schema: Schema) -> Evaluation:
    """Return the errors of these comparisons, which are of the samples of `data`."""
    pooled = not numbered_alike(data)
    tallies = {name: _Tally(data.fields[name], pooled=pooled) for name in schema.outputs}
    steps: dict[str, list[Numbers]] = {name: [] for name in schema.outputs if schema.history}
    distances: dict[str, list[Numbers]] = {}
    for given, truth, predicted in compared:
        for name, sums in tallies.items():
            weights = truth.weights(name)
            true, guess = (np.where(weights > 0, side[name], 0) for side in (truth, predicted))
            sums.add(guess, true, weights)
            if truth.fields[name].space.shape:
                distances.setdefault(name, []).append(_peak_distances(guess, true, truth, name))
            if name in steps:
                still = np.where(weights > 0, given[name][..., -1:, :], 0)
                steps[name].append(_by_frame([guess, still], true, weights, data.fields[name]))
    curves = {
        k: _mean(np.concatenate(parts, -1))[:, : -schema.history] for k, parts in steps.items()
    }
    figures = {name: sums.figures() for name, sums in tallies.items()}
    return Evaluation(
        {name: np.concatenate(sums.relative) for name, sums in tallies.items()},
        by_step={name: pair[0] for name, pair in curves.items()},
        persistence_by_step={name: pair[1] for name, pair in curves.items()},
        **{key: {name: figures[name][key] for name in figures} for key in PHYSICAL},  # type: ignore[arg-type]
        peak_bias={name: figures[name]["peak_bias"] for name in distances},
        peak_distance={
            name: float(np.concatenate(parts).mean()) for name, parts in distances.items()
        },
        extreme_errors={name: one.extreme_errors() for name, one in tallies.items()},
        largest={name: np.concatenate(sums.largest) for name, sums in tallies.items()},
    )


class _Tally:
    """The sums behind one field's errors. With `pooled`, the mean field is a constant."""

    def __init__(self, field: Field, *, pooled: bool) -> None:
        self.relative: list[Numbers] = []
        self.largest: list[Numbers] = []
        self._peaks: list[Numbers] = []
        self._ends: list[Numbers] = []  # (guess and truth, least and greatest, samples)
        self._summed = (0, 1) if pooled and field.space.shape else (0,)
        # Of the weights, the truth and its square, in units of `_size` and from `_origin`.
        shape = (*field.shape, field.components)[len(self._summed) - 1 :]
        self._moments, self._origin = np.zeros((3, *shape)), np.full(shape, np.nan)
        self._size, self._squares, self._worst = 0.0, 0.0, 0.0

    @np.errstate(all="ignore")
    def add(self, guess: Numbers, true: Numbers, weights: Numbers) -> None:
        roots = np.sqrt(weights)
        self.relative.append(relative_errors(roots * guess, roots * true))
        guess = np.nan_to_num(guess, nan=np.inf, posinf=np.inf, neginf=-np.inf)
        ours, theirs = (np.abs(side).reshape(len(side), -1).max(1) for side in (guess, true))
        self._peaks.append(ours - theirs)
        active = [
            np.where(weights > 0, side, np.nan).reshape(len(side), -1) for side in (guess, true)
        ]
        self._ends.append(np.array([[np.fmin.reduce(v, 1), np.fmax.reduce(v, 1)] for v in active]))
        error = np.abs(guess - true)
        self.largest.append(error.reshape(len(error), -1).max(1))
        self._worst = max(self._worst, float(error.max()))
        self._size = self._size or float(theirs.max()) or self._worst
        unit = self._size if 0 < self._size < np.inf else 1.0
        self._squares += float((weights * np.square(error / unit)).sum())

        total = weights.sum(self._summed)
        part = tuple(map(slice, total.shape))
        origin = self._origin[part]
        np.copyto(origin, (weights * true).sum(self._summed) / total, where=np.isnan(origin))
        shifted = (true - np.nan_to_num(origin)) / unit
        sums = [(weights * shifted**power).sum(self._summed) for power in (1, 2)]
        self._moments[:, *part] += [total, *sums]

    @np.errstate(all="ignore")
    def extreme_errors(self) -> list[float]:
        guess, true = np.concatenate(self._ends, -1)
        size = np.mean(true[1] - true[0])
        return (np.abs(guess - true).mean(1) / size).tolist() if size > 0 else [0.0, 0.0]

    @np.errstate(all="ignore")
    def figures(self) -> dict[str, float]:
        weights, sums, squares = self._moments
        variation = float(np.nansum(squares - sums**2 / weights))
        varies = variation > 1e-28 * weights.sum()
        return {
            "rmse": float((self._size or 1.0) * np.sqrt(self._squares / weights.sum())),
            "max_error": self._worst,
            "peak_error": float(np.abs(np.hstack(self._peaks)).mean()),
            "peak_bias": float(np.hstack(self._peaks).mean()),
            "r2": 1 - self._squares / variation if varies else np.nan,
        }


def _peak_distances(guess: Numbers, true: Numbers, batch: Batch, name: str) -> Numbers:
    """Return for each sample how far apart in space its two largest absolute values lie."""
    field = batch.fields[name].with_shape(true.shape[1:-1])
    places = replace(batch, fields={**batch.fields, name: field}).positions(name)
    in_space = [label != "t" for label in field.space.labels] if field.axes else slice(None)
    places = places.reshape(len(places), -1, places.shape[-1])
    places = places[..., in_space] if places.shape[-1] == len(field.axes) else places
    rows = np.arange(len(true)) % len(places)
    ours, theirs = (
        places[rows, np.abs(side).reshape(len(side), places.shape[1], -1).max(2).argmax(1)]
        for side in (guess, true)
    )
    return np.linalg.norm(ours - theirs, axis=1)


def blow_ups(found: Evaluation) -> list[str]:
    return [
        f"A rollout of {name!r} blows up at step {1 + np.isinf(errors).argmax()}."
        for name, errors in found.by_step.items()
        if np.isinf(errors).any()
    ]


def persistence(given: Batch, shapes: Shapes) -> Packed:
    """Return the forecast that nothing changes: the last given frame, repeated."""
    return {name: given[name][..., -1:, :].repeat(shape[-1], -2) for name, shape in shapes.items()}


def _by_frame(guesses: list[Numbers], true: Numbers, weights: Numbers, field: Field) -> Numbers:
    """Return the relative errors as (guesses, frames, samples), with NaN after a run's end."""
    roots, errors = np.sqrt(weights), np.full((len(guesses), field.frame_count, len(true)), np.nan)
    for guess_errors, guess in zip(errors, guesses, strict=True):
        pair = [
            np.moveaxis(roots * side, -2, 0).reshape(true.shape[-2] * len(true), -1)
            for side in (guess, true)
        ]
        guess_errors[: true.shape[-2]] = relative_errors(pair[0], pair[1]).reshape(-1, len(true))
    return errors


def _mean(errors: Numbers) -> Numbers:
    """Return the mean over the last axis, without its NaN."""
    with np.errstate(all="ignore"):
        return np.nansum(errors, -1) / (~np.isnan(errors)).sum(-1)


def overall(errors: Iterable[float]) -> float:
    """Return the geometric mean of several fields' errors, in which each field counts alike."""
    telling = [error for error in errors if error > 0]
    return float(np.exp(np.mean(np.log(telling)))) if telling else 0.0
