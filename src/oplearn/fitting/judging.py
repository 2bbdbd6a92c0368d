"""Whether a model is of any use: it has to beat the mean field on held-out samples."""

from math import isfinite

from oplearn.data.metrics import Evaluation

CLEARLY = 1.1  # a smaller ratio of two errors is a tie
_ROUNDING = 1e-5  # a relative error. A model of an output that never varies has no less.


def unusable(model: Evaluation, mean: Evaluation) -> dict[str, str]:
    """The reason for each output that beats the mean field in neither relative error nor rmse."""
    reasons = {}
    for name, rmse in model.rmse.items():
        error, trivial = model.relative_l2[name], mean.relative_l2[name]
        exact = rmse == 0 or (error < _ROUNDING and trivial < 1e-12)
        if not isfinite(rmse):
            reasons[name] = "some of its predictions blow up or are not finite"
        elif not (exact or CLEARLY * error < trivial or CLEARLY * rmse < mean.rmse[name]):
            reasons[name] = (
                f"it does not beat the mean field (rmse {rmse:.3g} against {mean.rmse[name]:.3g}): "
                "check that inputs and outputs are in the same order, or train for longer"
            )
    return reasons
