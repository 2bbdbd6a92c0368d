"""The models that are fitted in closed form, and their trial on held-out samples."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oplearn.data.axis import Numbers
from oplearn.data.batch import Batch
from oplearn.data.dataset import Dataset, from_fields, set_provenance
from oplearn.data.schema import Schema
from oplearn.fitting.building import affordable_images, build_engine, scalings_for
from oplearn.fitting.recipe import resolve
from oplearn.operators.blend import part_of
from oplearn.operators.scaling import ranges
from oplearn.surrogate.engine import Engine

_SPAN = 1.2  # greatest over least value. Below it, a logarithm is all but a straight line.
_CLEAR_OF_ZERO = 1e-3  # least over greatest value of a field that may be one of powers
_ROUNDING = 1e-6  # what float32 leaves. Errors that differ by less are a tie.
_RACED, _BEHIND = 10, 1.3  # after so many samples, a model so many times behind is dropped


@dataclass(frozen=True, eq=False)
class Candidate:
    """One closed-form model.

    Attributes:
        settings: Its recipe.
        fields: The fields that it takes and gives, if not all.
        symmetric: Whether it also learns from the samples' images under the symmetries.
    """

    label: str
    settings: dict[str, Any]
    fields: tuple[str, ...] = ()
    symmetric: bool = False

    def view(self, data: Dataset) -> Dataset:
        if not self.fields:
            return data
        values = {k: v for k, v in (data.inputs | data.outputs).items() if k in self.fields}
        geometry = part_of(Schema.of(data), self.fields).geometry
        return set_provenance(
            from_fields(values, data.fields, data.inputs, data), geometry=geometry
        )

    def fit(self, training: Dataset) -> Engine:
        data, settings = self.view(training), dict(self.settings)
        images = affordable_images(data) if self.symmetric else 1
        if images > 1:
            settings["rank"] = min(1024, images * len(data) - 1)
        recipe = resolve(None, settings, None, data, None, 1)
        return build_engine(recipe, data, scalings_for(recipe, data, None), images=images)


@dataclass(frozen=True)
class Fold:
    training: Dataset
    held_out: Dataset


@dataclass
class Trial:
    """A candidate's models and the errors of each held-out sample, by fold and then by output."""

    candidate: Candidate
    engines: list[Engine] = field(default_factory=list)
    errors: list[dict[str, Numbers]] = field(default_factory=list)

    def add(self, fold: Fold) -> None:
        self.engines.append(engine := self.candidate.fit(fold.training))
        batches = list(engine.comparisons(self.candidate.view(fold.held_out)))
        truths, guesses = ([batch[side] for batch in batches] for side in (1, 2))
        self.errors.append({k: sample_errors(truths, guesses, k) for k in engine.schema.outputs})

    def error(self, name: str, without: int | None = None) -> float:
        """The mean error of an output, perhaps without one fold's samples."""
        parts = [own[name] for i, own in enumerate(self.errors) if i != without and name in own]
        return float(np.concatenate(parts).mean()) if parts else np.inf


def candidates(
    parts: Sequence[Dataset], kinds: Mapping[str, str], asked: dict[str, Any], steps: int
) -> Iterator[Candidate]:
    """Those that suit the first of `parts`. `kinds` are the usual scalings, `steps` those of `gp`.

    Laws of engineering are often powers, so logarithms are tried wherever all parts allow them.
    """
    schema, fixed = Schema.of(parts[0]), asked.get("scaling", {})
    ends = [ranges(part) for part in parts]
    low, high = ({k: [side[i][k] for side in ends] for k in schema.fields} for i in (0, 1))

    def logarithms(names: Iterator[str]) -> dict[str, str]:
        spans = {
            k: (np.min(low[k]), np.max(high[k]))
            for k in names
            if kinds[k] != "log" and k not in fixed
        }
        return {
            k: "log" for k, (a, b) in spans.items() if _CLEAR_OF_ZERO * b < a < b / _SPAN and a > 0
        }

    free = tuple(name for name, field in schema.fields.items() if not field.on_points)
    views: list[tuple[str, tuple[str, ...]]] = []
    varies = schema.history or schema.inputs.keys() - schema.geometry.mesh.keys()
    if varies and (not schema.on_points or schema.geometry.mesh or schema.geometry.cells):
        views.append(("", ()))
    if schema.on_points and not (schema.geometry.mesh or schema.history):
        sides = [set(free) & side.keys() for side in (schema.inputs, schema.outputs)]
        views += [(" without the mesh", free)] if all(sides) else []
    for suffix, fields in views:
        names = fields or tuple(schema.fields)
        outputs = logarithms(k for k in schema.outputs if k in names and not schema.history)
        inputs = logarithms(k for k, f in schema.inputs.items() if k in names and not f.shape)
        inputs = {} if schema.history else inputs
        variants = [
            ("linear", {}),
            ("linear of logs", inputs | outputs if inputs and outputs else None),
        ]
        variants += [("gp", {}), ("gp of log outputs", outputs or None)]
        variants += [("gp from log inputs", inputs or None), ("gp of logs", variants[1][1])]
        for label, chosen in ((label, chosen) for label, chosen in variants if chosen is not None):
            own = names
            if chosen.keys() & outputs.keys():  # the other outputs would only be fitted twice
                own = tuple(k for k in names if k in outputs or k not in schema.outputs)
            settings = asked | {"network": label.split()[0]}
            settings["scaling"] = {name: chosen.get(name, kinds[name]) for name in own}
            settings |= {"steps": steps} if label.startswith("gp") else {}
            yield Candidate(label + suffix, settings, () if len(own) == len(schema.fields) else own)


def race(trials: list[Trial], folds: Sequence[Fold], in_time: Callable[[], bool]) -> list[Trial]:
    """Fit the candidates fold by fold, and drop those that fall behind. Returns the others.

    They all end with the same folds: as many as there is time for, and at least one.
    """
    seen = 0
    for index, fold in enumerate(folds):
        if index and not in_time():
            break
        for trial in list(trials):
            covered = {name for other in trials if other.errors for name in other.errors[0]}
            if not index and covered and not in_time():
                trials = [other for other in trials if other is not trial]
            elif len(trial.errors) == index:
                trial.add(fold)
        seen += len(fold.held_out)
        if seen >= _RACED:
            trials = [trial for trial in trials if _keeps_up(trial, trials)]
    return trials


def best(trials: Sequence[Trial], name: str, without: int | None = None) -> Trial | None:
    """The trial with the least error of an output. A tie goes to the earlier, simpler one."""
    able = [trial for trial in trials if name in trial.errors[0]]
    errors = np.nan_to_num([trial.error(name, without) for trial in able], nan=np.inf)
    return able[int(np.argmax(errors <= 1.02 * errors.min() + _ROUNDING))] if able else None


def sample_errors(
    truths: Sequence[Batch], guesses: Sequence[Mapping[str, Numbers]], name: str
) -> Numbers:
    """Each sample's relative error, in which a truth near zero does not take over."""
    errors, sizes = list[Numbers](), list[Numbers]()
    for truth, guess in zip(truths, guesses, strict=True):
        shares = truth.shares(name)
        with np.errstate(all="ignore"):
            for found, values in ((errors, guess[name] - truth[name]), (sizes, truth[name])):
                weighted = np.where(shares > 0, np.sqrt(shares) * values, 0)
                found.append(np.hypot.reduce(np.abs(weighted.reshape(len(shares), -1)), 1))
    error, size = np.concatenate(errors), np.concatenate(sizes)
    return np.nan_to_num(
        error / np.maximum(size, 0.3 * size.mean() or 1.0), nan=np.inf, posinf=np.inf
    )


def _keeps_up(trial: Trial, trials: Sequence[Trial]) -> bool:
    return any(
        trial.error(name) <= _BEHIND * min(other.error(name) for other in trials) + _ROUNDING
        for name in trial.errors[0]
    )
