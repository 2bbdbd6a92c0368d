"""Tells whether a model is of any use: it has to beat the mean field on held-out runs."""

import numpy as np

from oplearn.data.axis import Numbers
from oplearn.fitting.stacking import CONFIDENCE, error_ratio, is_better
from oplearn.report.verdict import CLEARLY

_ROUNDING = 1e-5  # a relative error. A model of an output that never varies has no less.


def why_unusable(errors: Numbers, trivial: Numbers, training_error: float, *, network: bool) -> str:
    """Say why a model should not be used for an output, or return nothing if it may be.

    Args:
        errors, trivial: Its relative errors on held-out runs, and those of the mean field.
        training_error: Its mean relative error on the runs that it has learned from.
        network: Whether it is trained in steps, of which it may have had too few.
    """
    if np.isinf(errors).any():
        return "some of its predictions blow up or are not finite"
    baseline = float(np.nanmean(trivial))
    if baseline < 1e-12 and np.nanmean(errors) < _ROUNDING:
        return ""
    errors, trivial = errors + 1e-300, trivial + 1e-300
    if is_better(errors, trivial, by=CLEARLY, confidence=CONFIDENCE):
        return ""
    ratio, _, count = error_ratio(errors, trivial)
    measured = f"on {count} run{'s' * (count > 1)} its error is {ratio:.2g} times the mean field's"
    if network and CLEARLY * training_error > baseline / 2:
        cause = "it has hardly learned its own training runs, so train for longer"
    elif CLEARLY * ratio < 1:
        cause = "these runs are too few to tell that from luck, so add more"
    else:
        cause = "the runs or their levels are too few, or their outputs belong to other inputs"
    return f"it does not {'clearly ' * (ratio < 1)}beat the mean field ({measured}): {cause}"
