"""The rules that choose among models, as pure functions of their errors on held-out runs.

An array of errors has an entry for each held-out run, and NaN where the model was not tried.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from oplearn.data.axis import Numbers
from oplearn.fitting.folds import ENOUGH, FEWEST

Weights = dict[str, float]  # each model's share of one output
Rule = Callable[[Numbers, Numbers], bool]  # tells from two models' errors whether the first wins

TIE = 1.03  # A smaller ratio of two errors is not worth a slower or a less simple model.
CONFIDENCE = 0.95  # of a statement that rules a model out, and of a bound
MIXES = (0.25, 0.5, 0.75)  # the shares of the network in a blend
SETTLED = 3e-4  # of the mean field's error. No network gets below it.
HOPELESS = 25  # times a closed form's error after a short trial. No network makes that up.
FAR = 2.0  # A model with so many times another's error is far behind it.
_OVERFITTING = 2.5  # a trial's held-out error over its training error
_LEARNED = 25  # passes over the runs, by which a trial has learned all but the detail
_ONE_DEVIATION = float(stats.norm.cdf(1))


def error_ratio(errors: Numbers, others: Numbers) -> tuple[float, float, int]:
    """Return the ratio of two mean errors, its standard error, and the runs that they share."""
    both = ~np.isnan(errors) & ~np.isnan(others)
    ours, theirs, count = errors[both], others[both], int(both.sum())
    if not (count and np.isfinite(ours).all()):
        return np.inf, 0.0, count
    if not np.isfinite(theirs).all():
        return 0.0, 0.0, count
    ratio = float(ours.mean() / theirs.mean())
    deviation = np.std(ours - ratio * theirs, ddof=1) if count > 1 else 0.0
    return ratio, float(deviation / count**0.5 / theirs.mean()), count


def is_better(
    errors: Numbers, others: Numbers, *, by: float = TIE, confidence: float = _ONE_DEVIATION
) -> bool:
    """Tell whether the errors are `by` times smaller, and smaller by more than chance explains.

    By default, chance is one standard error, widened as Student's t asks where runs are few.
    """
    ratio, standard_error, count = error_ratio(errors, others)
    margin = stats.t.ppf(confidence, count - 1) * standard_error if standard_error else 0.0
    return bool(ratio * by < 1 and ratio + margin < 1)


def best_of(errors: Mapping[str, Numbers]) -> str:
    """Name the best model. They are listed by preference, so a later one has to be better."""
    best, *others = errors
    for name in others:
        if is_better(errors[name], errors[best]):
            best = name
    return best


def needs_waves(with_waves: Numbers, without: Numbers, passes: float) -> bool:
    """Tell from two trials of so many passes whether a network is to see waves of the positions.

    With them it learns sooner, which a trial rewards. But over a long training it learns a few
    runs by heart, and misses the peaks of new ones. So then they have to be far ahead.
    """
    if passes < _LEARNED:
        return not is_better(without, with_waves)
    return error_ratio(without, with_waves)[0] > FAR


def is_one_pass_enough(single: Numbers, averaged: Numbers, passes: int) -> bool:
    """Tell whether a mean over so many passes gains too little on a single one.

    Each doubling of the time has to gain two ties, so eight passes have to gain a fifth.
    """
    return not is_better(averaged, single, by=TIE ** (2 * np.log2(passes)))


def is_ruled_out(errors: Numbers, rivals: Sequence[Numbers]) -> bool:
    """Tell whether enough runs show that a rival is better, so that further folds are wasted."""
    return any(
        error_ratio(rival, errors)[2] >= ENOUGH and is_better(rival, errors, confidence=CONFIDENCE)
        for rival in rivals
    )


def stacking_weights(
    errors_of: Callable[[Weights], Numbers], closed_forms: Sequence[str], network: str | None
) -> Weights:
    """Weigh the models of one output: the best closed form, the network, or a blend of the two.

    `errors_of` gives the held-out errors of a weighted mean of models.
    """
    if not closed_forms:
        return {network: 1.0} if network else {}
    closed = best_of({name: errors_of({name: 1.0}) for name in closed_forms})
    if network is None:
        return {closed: 1.0}
    blends = [{closed: 1 - mix, network: mix} for mix in MIXES]
    blend = min(blends, key=lambda weights: np.nanmean(errors_of(weights)))
    options = {"closed form": {closed: 1.0}, "network": {network: 1.0}, "blend": blend}
    return options[best_of({name: errors_of(weights) for name, weights in options.items()})]


def is_settled(errors: Iterable[Any], limit: float = SETTLED) -> bool:
    """Tell whether closed forms with these errors leave a network nothing to gain."""
    return all(error < limit for error in errors)


def is_hopeless(leads: Iterable[float]) -> bool:
    """Tell whether a network is not worth training, from its trial's errors over the best ones."""
    return all(lead > HOPELESS for lead in leads)


def are_runs_scarce(training_error: float, held_out_error: float, judges: int | None) -> bool:
    """Tell whether several networks should take turns over the runs, and each get less time.

    Args:
        judges: The runs that one network is validated on, if closed forms compete with it.
    """
    return held_out_error > _OVERFITTING * training_error or (
        judges is not None and judges < FEWEST
    )


def bound_factor(designs: int) -> float:
    """Return the factor that turns a mean error on so few designs into a bound on the true mean.

    It is the upper confidence limit of the deviation of normal errors.
    """
    return 1.0 if designs >= ENOUGH else (designs / stats.chi2.ppf(1 - CONFIDENCE, designs)) ** 0.5
