"""The table of out-of-fold predictions, from which the choice and every stated error come."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from oplearn.data.axis import Numbers
from oplearn.data.dataset import Dataset, packed, source_rows
from oplearn.data.metrics import Comparison, comparisons
from oplearn.data.schema import Schema
from oplearn.data.screening import Keys
from oplearn.data.transfer import Predictor
from oplearn.fitting.stacking import Weights
from oplearn.nn.store import TensorFormat
from oplearn.surrogate.engine import Engine

Model = Engine | Predictor

MEAN = "mean"  # the name of the mean field, against which all others are measured
TABLE = TensorFormat("table of predictions", 1)

_NEAR_ZERO = 0.3  # of the usual size of a run. A smaller one must not take over the mean error.
_ROUNDING = 1e-6  # of the mean field's error, which is what float32 leaves


class Table:
    """Holds what each model has predicted for runs that it did not learn from.

    Args:
        data, rows: The validation runs, and those of them that some fold scores.
    """

    def __init__(self, data: Dataset, rows: Keys, schema: Schema) -> None:
        self.data, self.schema = data, schema
        self._runs = {row: schema.split(packed(data[row])) for row in rows.tolist()}
        # By model, then by output, then by row. Each prediction is a batch of one run.
        self._predictions: dict[str, dict[str, dict[int, Numbers]]] = {}
        self._distances: dict[tuple[str, ...], Numbers] = {}
        self._sizes = {name: self._norms(name, self._truths(name)) for name in schema.outputs}

    def add(self, model: str, predictor: Model, rows: Keys) -> None:
        """Enter a model's predictions for these rows."""
        data, entries = self.data[rows], self._predictions.setdefault(model, {})
        if isinstance(predictor, Engine):
            batches = predictor.comparisons(data)
        else:
            batches = comparisons(predictor, data, self.schema)
        for _, truth, predicted in batches:
            for name, values in predicted.items():
                for row, one in zip(rows[list(truth.rows)].tolist(), values, strict=True):
                    unpadded = tuple(map(slice, self._runs[row][1][name].shape))
                    entries.setdefault(name, {})[row] = one[None][unpadded]
        self._forget(model)

    def enter(self, model: str, name: str, predictions: dict[int, Numbers]) -> None:
        """Enter a model's predictions of one output by row, each as a batch of one run."""
        self._predictions.setdefault(model, {})[name] = predictions
        self._forget(model)

    def rename(self, model: str, name: str | None) -> None:
        """Give a model's entries another name, or with None remove them."""
        entries = self._predictions.pop(model, {})
        self._forget(model)
        if name:
            self._predictions[name] = entries
            self._forget(name)

    def outputs(self, model: str) -> list[str]:
        """Name the outputs that a model has predicted."""
        return list(self._predictions.get(model, ()))

    def rows(self, models: Sequence[str] | Weights) -> Keys:
        """Return the rows that all of these models have predicted."""
        rows = set(self._runs)
        for model in models:
            for predicted in self._predictions.get(model, {}).values() or [{}]:
                rows &= predicted.keys()
        return np.array(sorted(rows), int)

    def relative_errors(self, weights: Weights, name: str) -> Numbers:
        """Return each row's relative error for this blend of models, or NaN if it has none."""
        sizes = self._sizes[name]
        return self._misses(weights, name) / np.fmax(sizes, _NEAR_ZERO * np.nanmean(sizes) or 1.0)

    @np.errstate(all="ignore")
    def error_beside(self, model: str, chosen: Weights, name: str) -> float:
        """Return a model's mean relative error in an output, to compare with the chosen blend's.

        It is taken on that blend's runs. If the model has predicted only some of them, it keeps
        the ratio that the two have on those, since some runs are harder than others.
        """
        sizes = np.where(self._sizes[name] > 0, self._sizes[name], np.nan)
        theirs, ours = (self._misses(one, name) / sizes for one in ({model: 1.0}, chosen))
        scored = ~np.isnan(ours)
        if not (shared := scored & ~np.isnan(theirs)).any():
            return np.nan
        hardness = ours[scored].mean() / ours[shared].mean()
        return float(theirs[shared].mean() * (hardness if 0 < hardness < np.inf else 1))

    def mean_error(self, model: str, name: str) -> float:
        """Return the mean of a model's relative errors in an output."""
        return float(np.nanmean(self.relative_errors({model: 1.0}, name)))

    def errors(self, weights: Weights, names: Sequence[str]) -> Numbers:
        """Return the errors by which models are compared: over those of the mean field.

        Of several outputs, each row has their geometric mean.
        """
        logarithms = []
        for name in names:
            trivial = self.mean_error(MEAN, name)
            errors = self.relative_errors(weights, name) / max(trivial, 1e-12)
            logarithms.append(np.log(errors + _ROUNDING))
        return np.exp(np.mean(logarithms, 0))

    def comparisons(self, weights: Mapping[str, Weights], rows: Keys) -> Iterator[Comparison]:
        """Yield each row's inputs, its truth, and its prediction by each output's blend."""
        for index, row in enumerate(rows.tolist()):
            given, truth = (replace(side, rows=[index]) for side in self._runs[row])
            predicted = {name: self._blended(one, name, row) for name, one in weights.items()}
            yield given, truth, truth.holding(predicted)

    def save(self, path: Path) -> None:
        tensors = {
            json.dumps([model, name, row]): torch.from_numpy(values.copy())
            for model, outputs in self._predictions.items()
            for name, rows in outputs.items()
            for row, values in rows.items()
        }
        TABLE.write(path, {}, tensors)

    def load(self, path: Path) -> None:
        for key, values in TABLE.read(path)[1].items():
            model, name, row = json.loads(key)
            self._predictions.setdefault(model, {}).setdefault(name, {})[row] = values.numpy()

    def _forget(self, model: str) -> None:
        self._distances = {k: v for k, v in self._distances.items() if model not in k[2:]}

    def _misses(self, weights: Weights, name: str) -> Numbers:
        """Return the size of each row's error for this blend of models, or NaN if it has none."""
        key = (name, str(weights), *weights)
        if key not in self._distances:
            truths, rows = self._truths(name), self.rows(weights).tolist()
            misses = {row: self._blended(weights, name, row) - truths[row] for row in rows}
            self._distances[key] = self._norms(name, misses)
        return self._distances[key]

    def _truths(self, name: str) -> dict[int, Numbers]:
        return {row: truth[name] for row, (_, truth) in self._runs.items()}

    def _blended(self, weights: Weights, name: str, row: int) -> Numbers:
        parts = [share * self._predictions[model][name][row] for model, share in weights.items()]
        return sum(parts[1:], parts[0])

    @np.errstate(all="ignore")
    def _norms(self, name: str, values: Mapping[int, Numbers]) -> Numbers:
        """Return the root mean square of each row's values. A broken prediction has infinity."""
        norms = np.full(len(self.data), np.nan)
        for row, one in values.items():
            shares = self._runs[row][1].shares(name)
            weighted = np.where(shares > 0, np.sqrt(shares) * one, 0)
            peak = np.abs(weighted).max() or 1.0  # squares may leave the range of floats
            norm = peak * np.linalg.norm(weighted / peak)
            norms[row] = np.inf if np.isnan(norm) else norm
        return norms


@dataclass(frozen=True, eq=False)
class HeldOut(Engine):
    """Stands in for a model on the runs that it has learned from, with the table's predictions.

    Attributes:
        answers: The comparison for each run, by its row in its source.
    """

    answers: Mapping[int, Comparison] = field(default_factory=dict)

    def comparisons(self, data: Dataset, batch_size: int | None = None) -> Iterator[Comparison]:
        for index, row in enumerate(source_rows(data)):
            given, truth, predicted = self.answers[row]
            yield replace(given, rows=[index]), replace(truth, rows=[index]), predicted
