"""Scores a trained model beside its baselines, judges it, and gives it its error bars."""

from oplearn.analysis.calibration import calibrated
from oplearn.analysis.model_errors import model_errors
from oplearn.base.errors import OplearnError
from oplearn.data.dataset import Dataset, spread
from oplearn.data.metrics import PHYSICAL, Evaluation, blow_ups, physical_errors, score
from oplearn.fitting.baselines import mean_field, score_baselines
from oplearn.fitting.judging import unusable
from oplearn.fitting.splits import Splits
from oplearn.surrogate.engine import Engine

TRAINING_SCORE = (256, 2**19)  # the most samples and values


class Scoring:
    """It is made before the training, and puts the baselines' errors into the record at once."""

    def __init__(self, splits: Splits, engine: Engine) -> None:
        self._splits, scored = splits, splits.parts[splits.headline]
        self._mean = mean_field(splits.training, list(splits.parts.values()), engine.schema)
        engine.record["baselines"] = score_baselines(splits.training, scored, engine, self._mean)

    def judge(self, engine: Engine, data: Dataset, found: Evaluation | None = None) -> None:
        """Record the outputs for which the model does not beat the mean field on `data`."""
        trivial = score(self._mean, data, engine.schema, engine.batch_size(data))
        engine.record["unusable"] = unusable(found or engine.score(data), trivial)

    def finish(
        self, engine: Engine, coverage: float | None
    ) -> tuple[Engine, Evaluation, list[str]]:
        """The finished model, its scores on the headline part, and what to warn of."""
        splits, headline = self._splits, self._splits.headline
        parts = splits.parts | {"training": spread(splits.training, *TRAINING_SCORE)}
        parts[headline] = splits.parts[headline]
        judged = "validation" if "validation" in parts else "training"  # a test set decides nothing
        scores = {part: engine.score(data) for part, data in parts.items()}
        self.judge(engine, parts[judged], scores[judged])
        engine.summary.errors.update(model_errors(engine, splits.parts[judged]))

        found, warnings = scores[headline], blow_ups(scores[headline])
        if coverage and splits.calibration:
            try:
                engine = calibrated(engine, splits.calibration, coverage, pointwise=False)
            except OplearnError as error:  # which must not cost the training
                engine.record["notes"].append("The model has no error bars.")
                warnings.append(f"The model has no error bars. {error}")
        record = engine.record
        record["notes"] += blow_ups(found)
        record["relative_l2"] = {part: errors.relative_l2 for part, errors in scores.items()}
        for key in PHYSICAL:
            record[key] = {part: physical_errors(errors)[key] for part, errors in scores.items()}
        record.update(scored_on=headline, zero_targets=found.zero_targets)
        if found.by_step:
            curves = {"by_step": found.by_step, "persistence_by_step": found.persistence_by_step}
            record["rollout"] = {
                key: {name: errors.tolist() for name, errors in by_name.items()}
                for key, by_name in curves.items()
            }
        return engine, found, warnings
