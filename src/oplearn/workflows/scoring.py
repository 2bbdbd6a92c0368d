"""Scores a trained model beside its baselines, judges it, and gives it its error bars."""

from dataclasses import dataclass, replace

import numpy as np

from oplearn.analysis.calibration import calibrated
from oplearn.analysis.model_errors import model_errors
from oplearn.base.errors import OplearnError
from oplearn.data.axis import Numbers
from oplearn.data.dataset import Dataset, spread
from oplearn.data.metrics import PHYSICAL, Evaluation, blow_ups, physical_errors, score, tally
from oplearn.fitting.baselines import mean_field, score_baselines
from oplearn.fitting.choosing import CrossValidated
from oplearn.fitting.judging import unusable
from oplearn.fitting.splits import Splits
from oplearn.operators.blend import Blend, Member
from oplearn.surrogate.engine import Engine

TRAINING_SCORE = (256, 2**19)  # the most samples and values


@dataclass(frozen=True)
class Chosen:
    """A final model.

    Attributes:
        held: Stands in for it on the `validation` and `calibration` samples, if it has seen those.
    """

    engine: Engine
    held: Engine
    validation: Dataset | None
    calibration: Dataset | None


@dataclass(frozen=True)
class Scored:
    """Samples, the engine that predicted them, and its errors."""

    engine: Engine
    data: Dataset
    found: Evaluation


class Scoring:
    """It is made before the training, and puts the baselines' errors into the record at once."""

    def __init__(self, splits: Splits, engine: Engine, effort: float) -> None:
        self._splits, scored = splits, splits.parts[splits.headline]
        self._mean = mean_field(splits.training, list(splits.parts.values()), engine.schema)
        engine.record["baselines"] = score_baselines(
            splits.training, scored, engine, self._mean, effort
        )

    def judge(self, engine: Engine, data: Dataset, found: Evaluation | None = None) -> None:
        """Record the outputs for which the model does not beat the mean field on `data`."""
        trivial = score(self._mean, data, engine.schema, engine.batch_size(data))
        engine.record["unusable"] = unusable(found or engine.score(data), trivial)

    def finish(self, chosen: Chosen, coverage: float | None) -> tuple[Engine, Scored, list[str]]:
        """The finished model, its scores on the headline part, and what to warn of."""
        splits, headline, engine = self._splits, self._splits.headline, chosen.engine
        training = (
            splits.training if headline == "training" else spread(splits.training, *TRAINING_SCORE)
        )
        parts = {"training": (engine, training)}
        parts |= {"validation": (chosen.held, chosen.validation)} if chosen.validation else {}
        parts |= {"test": (engine, splits.parts["test"])} if headline == "test" else {}
        scored = {
            part: Scored(own, data, tally(own.comparisons(data), data, own.schema))
            for part, (own, data) in parts.items()
        }
        judged = scored.get("validation", scored["training"])  # a test set decides nothing
        self.judge(engine, judged.data, judged.found)
        held, unseen = chosen.held, chosen.validation or splits.training
        if isinstance(held, CrossValidated) and held.first:  # one fold stands for all
            held, unseen = held.first
        if held.scalings != engine.scalings:  # errors are kept in the final model's scaled units
            member = Member(held.operator, held.scalings, dict.fromkeys(held.schema.outputs, 1.0))
            held = Engine(
                Blend(engine.schema, engine.scalings, [member]), engine.scalings, device=held.device
            )
        engine.summary.errors.update(model_errors(replace(held, summary=engine.summary), unseen))

        found = scored[headline].found
        warnings = blow_ups(found)
        if coverage and chosen.calibration:
            try:
                banded = calibrated(chosen.held, chosen.calibration, coverage, pointwise=False)
                engine = replace(engine, band=banded.band, record=banded.record)
            except OplearnError as error:  # which must not cost the training
                engine.record["notes"].append("The model has no error bars.")
                warnings.append(f"The model has no error bars. {error}")
        record, scores = engine.record, {part: one.found for part, one in scored.items()}
        record["notes"] += blow_ups(found)
        record["relative_l2"] = {part: errors.relative_l2 for part, errors in scores.items()}
        for key in PHYSICAL:
            record[key] = {part: physical_errors(errors)[key] for part, errors in scores.items()}
        record.update(scored_on=headline, zero_targets=found.zero_targets)
        record["standard_error"] = {k: _standard_error(v) for k, v in found.per_sample.items()}
        if found.by_step:
            curves = {"by_step": found.by_step, "persistence_by_step": found.persistence_by_step}
            record["rollout"] = {
                key: {name: errors.tolist() for name, errors in by_name.items()}
                for key, by_name in curves.items()
            }
        return engine, scored[headline], warnings


def _standard_error(errors: Numbers) -> float | None:
    """Of their mean."""
    errors = errors[np.isfinite(errors)]
    return float(errors.std(ddof=1) / len(errors) ** 0.5) if len(errors) > 1 else None
