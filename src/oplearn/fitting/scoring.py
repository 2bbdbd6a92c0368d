"""States a model's errors beside those of its baselines, judges it, and gives it its band."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oplearn.analysis.calibration import calibrated
from oplearn.analysis.model_errors import model_errors
from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.dataset import Dataset, source_rows, spread
from oplearn.data.metrics import PHYSICAL, Evaluation, score, tally
from oplearn.data.screening import Keys
from oplearn.fitting.baselines import baseline, baseline_names, mean_field
from oplearn.fitting.combining import is_network
from oplearn.fitting.judging import why_unusable
from oplearn.fitting.race import Race
from oplearn.fitting.stacking import Weights, bound_factor
from oplearn.fitting.table import MEAN, HeldOut, Table
from oplearn.surrogate.engine import Engine, members_of

TRAINING_SCORE = (256, 2**21)  # the most samples and values

Figures = dict[str, dict[str, float]]  # by model or by part, and then by output


@dataclass(frozen=True)
class Scored:
    """Samples, the engine that predicts them as if they were new, and its errors on them.

    Attributes:
        by_output: The same for single outputs, whose models may have been scored on more runs.
        runs: All the runs of the fit.
    """

    engine: Engine
    data: Dataset
    errors: Evaluation
    by_output: Mapping[str, "Scored"] = field(default_factory=dict)
    runs: Sequence[Dataset] = ()


def fit_baselines(race: Race, like: Engine) -> Figures:
    """Enter the baselines in the table, and return their errors on the test samples, if any."""
    split, table, steps = race.split, race.table, race.clock.kernel_steps
    race.clock.show("baselines")
    if split.test is None and not split.unknown:
        for name in baseline_names(split.validation, like.schema):
            for fold in () if table.outputs(name) else split.folds.fewest:
                race.enter_mean(fold)
                training, held_out = split.parts(fold)[0], split.validation[fold.held_out]
                table.add(name, baseline(name, training, held_out, like, steps), fold.held_out)
        return {}
    scored = split.test or spread(split.final, *TRAINING_SCORE)
    fitted = {one.name: one for one in race.learners if not (split.whole or split.unknown)}
    models = {MEAN: mean_field(split.final, scored, like.schema)} | {
        name: race.first_model(fitted[name])
        if name in fitted
        else baseline(name, split.final, scored, like, steps)
        for name in baseline_names(scored, like.schema)
    }
    predictors = {k: one.run if isinstance(one, Engine) else one for k, one in models.items()}
    size = like.batch_size(scored)
    return {k: score(one, scored, like.schema, size).relative_l2 for k, one in predictors.items()}


def score_model(model: Engine, weights: Mapping[str, Weights], race: Race) -> Scored:
    """Put the model's errors and its verdict into its record. Return what the report shows."""
    split, table, record = race.split, race.table, model.record
    training = spread(split.final, *TRAINING_SCORE)
    shown = Scored(model, training, model.score(training))
    scores = {"training": dict.fromkeys(model.schema.outputs, shown.errors)}
    if split.unknown:  # then the verdict rests on the training runs
        table = Table(training, np.arange(len(training)), model.schema)
        table.add(MEAN, mean_field(split.final, training, model.schema), table.rows([]))
        table.add("model", model, table.rows([]))
        weights = {name: {"model": 1.0} for name in model.schema.outputs}
        record["samples"]["training"] = len(split.final)
    else:
        by_output = {name: held_out(model, {name: blend}, table) for name, blend in weights.items()}
        scores["validation"] = _validate(model, weights, race, by_output)
        shown = replace(held_out(model, weights, table), by_output=by_output)
    record["unusable"] = _unusable(model, weights, table, scores["training"])
    model.summary.errors.update(model_errors(model, shown.data, shown.engine))
    if split.test:
        shown = Scored(model, split.test, model.score(split.test))
        scores["test"] = dict.fromkeys(model.schema.outputs, shown.errors)
    _record_scores(record, scores)
    return replace(shown, runs=[data for data in (split.final, shown.data) if data])


def held_out(model: Engine, weights: Mapping[str, Weights], table: Table) -> Scored:
    """Return the runs that the table has for these outputs, with the model's stand-in for them."""
    rows = _common_rows(weights, table)
    data, answers = table.data[rows], list(table.comparisons(weights, rows))
    by_run = dict(zip(source_rows(data), answers, strict=True))
    engine = HeldOut(model.operator, model.scalings, model.record, model.device, answers=by_run)
    return Scored(
        engine, data, tally(answers, data, model.schema.only([*model.schema.inputs, *weights]))
    )


def with_band(model: Engine, weights: Mapping[str, Weights], race: Race, coverage: float) -> Engine:
    """Return the model with a band that one run of each held-out design has calibrated."""
    split, engine, data = race.split, model, race.split.calibration
    if data is None:
        if split.unknown:
            raise OplearnError("No error of a new design is known.")
        rows = _common_rows(weights, race.table)
        firsts = np.unique(split.designs[rows], return_index=True)[1]
        engine, data = held_out(model, weights, race.table).engine, split.validation[rows[firsts]]
    banded = calibrated(engine, data, coverage, pointwise=False)
    return replace(model, band=banded.band, record=banded.record)


def _common_rows(weights: Mapping[str, Weights], table: Table) -> Keys:
    return table.rows([model for blend in weights.values() for model in blend])


def _validate(
    model: Engine, weights: Mapping[str, Weights], race: Race, by_output: Mapping[str, Scored]
) -> dict[str, Evaluation]:
    """Return each output's stated errors, from all the runs that its own models have scored."""
    split, table, record = race.split, race.table, model.record
    stated, record["validated_on"], record["bound"] = {}, {}, {}
    solved = split.solved and _widened(model.score(split.solved), bound_factor(len(split.solved)))
    for name, blend in weights.items():
        rows = table.rows(blend)
        factor = bound_factor(len(np.unique(split.designs[rows]))) if split.drawn else 1.0
        stated[name] = _widened(by_output[name].errors, factor)
        record["validated_on"][name] = len(rows)
        if factor > 1:
            record["bound"][name] = factor
        if solved and solved.relative_l2[name] > stated[name].relative_l2[name]:
            stated[name], record["validated_on"][name] = solved, len(split.solved or ())
            record["bound"][name] = bound_factor(record["validated_on"][name])
        for other in () if split.test else [MEAN, *baseline_names(split.validation, model.schema)]:
            error = table.error_beside(other, blend, name)
            record["baselines"].setdefault(other, {})[name] = factor * error
        for other in record.get("tried", {}).get(name, ()):
            record["tried"][name][other] *= factor

    record["samples"]["validation"] = len(_common_rows(weights, table))
    scored = table.rows([MEAN])
    record["folds"] = sum(bool(np.isin(one.held_out, scored).any()) for one in split.folds.all)
    return stated


def _widened(errors: Evaluation, factor: float) -> Evaluation:
    """Return the errors that are so many times as large."""
    changes: dict[str, Any] = {
        key: {name: factor * values for name, values in getattr(errors, key).items()}
        for key in ("per_sample", "by_step", "persistence_by_step", *PHYSICAL)
    }
    changes["r2"] = {name: 1 - factor**2 * (1 - r2) for name, r2 in errors.r2.items()}
    return replace(errors, **changes)


def _unusable(
    model: Engine, weights: Mapping[str, Weights], table: Table, trained: Mapping[str, Evaluation]
) -> dict[str, str]:
    reasons = {}
    for name, blend in weights.items():
        errors, trivial = (table.relative_errors(one, name) for one in (blend, {MEAN: 1.0}))
        network = any(name in member.shares and is_network(member) for member in members_of(model))
        training_error = trained[name].relative_l2[name]
        reasons[name] = why_unusable(errors, trivial, training_error, network=network)
    return {name: reason for name, reason in reasons.items() if reason}


def _record_scores(record: dict[str, Any], scores: dict[str, dict[str, Evaluation]]) -> None:
    """Write each part's errors. The last part is the one that says most about new designs."""
    for key in ("relative_l2", *PHYSICAL):
        record[key] = {
            part: {name: getattr(errors, key)[name] for name, errors in outputs.items()}
            for part, outputs in scores.items()
        }
    record["scored_on"], outputs = list(scores.items())[-1]
    record["extreme_errors"] = {name: one.extreme_errors[name] for name, one in outputs.items()}
    record["zero_targets"] = {name: one.zero_targets[name] for name, one in outputs.items()}
    record["standard_error"] = {k: _standard_error(one.per_sample[k]) for k, one in outputs.items()}
    if any(one.by_step for one in outputs.values()):
        record["rollout"] = {
            key: {name: getattr(one, key)[name].tolist() for name, one in outputs.items()}
            for key in ("by_step", "persistence_by_step")
        }


def _standard_error(errors: Numbers) -> float | None:
    errors = errors[np.isfinite(errors)]
    return float(errors.std(ddof=1) / len(errors) ** 0.5) if len(errors) > 1 else None
