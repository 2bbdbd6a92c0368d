"""The rules that choose and judge a model, as pure functions of held-out errors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oplearn import Dataset
from oplearn.fitting.clock import Clock
from oplearn.fitting.closed_forms import Learner, first_try, is_large
from oplearn.fitting.judging import why_unusable
from oplearn.fitting.stacking import (
    are_runs_scarce,
    best_of,
    bound_factor,
    error_ratio,
    is_better,
    is_hopeless,
    is_one_pass_enough,
    is_ruled_out,
    is_settled,
    needs_waves,
    stacking_weights,
)

RANDOM = np.random.default_rng(0)
ERRORS = np.abs(RANDOM.normal(size=40))


def test_the_standard_error_is_the_scatter_of_the_ratio():
    random = np.random.default_rng(1)
    others = random.uniform(1, 2, (2000, 30))
    errors = others * random.uniform(0.2, 1.4, others.shape)
    ratios, stated, _ = np.transpose(
        [error_ratio(*pair) for pair in zip(errors, others, strict=True)]
    )
    assert stated.mean() == pytest.approx(ratios.std(), rel=0.06)


def test_only_the_runs_that_both_have_are_compared():
    some = np.where(np.arange(40) < 10, ERRORS / 2, np.nan)
    assert error_ratio(some, ERRORS) == (pytest.approx(0.5), pytest.approx(0), 10)


@given(st.floats(1e-12, 1e12))
def test_a_small_gain_is_a_tie_in_any_unit(unit):
    assert not is_better(0.98 * unit * ERRORS, unit * ERRORS)
    assert is_better(0.95 * unit * ERRORS, unit * ERRORS)


def test_a_gain_within_a_standard_error_is_a_tie_that_the_earlier_model_wins():
    lucky = np.array([0.1, 1.9, 0.2, 1.4])
    assert best_of({"earlier": np.ones(4), "lucky": lucky}) == "earlier"
    assert best_of({"earlier": np.ones(400), "steady": np.tile(lucky, 100)}) == "steady"


def test_a_model_that_blows_up_loses():
    broken = np.r_[np.inf, ERRORS[1:] / 100]
    assert best_of({"broken": broken, "sound": ERRORS}) == "sound"
    assert best_of({"sound": ERRORS, "broken": broken}) == "sound"


def test_it_takes_ten_runs_to_rule_a_model_out():
    assert not is_ruled_out(10 * ERRORS[:9], [ERRORS[:9]])
    assert is_ruled_out(10 * ERRORS[:10], [ERRORS[:10]])
    assert not is_ruled_out(ERRORS, [ERRORS, 2 * ERRORS])


@pytest.mark.parametrize(
    ("size", "expected"),
    [(1, {"gp": 0.5, "fno": 0.5}), (0.01, {"fno": 1.0}), (100, {"gp": 1.0})],
)
def test_independent_errors_of_one_size_are_blended(size, expected):
    misses = dict(zip(("linear", "gp", "fno"), RANDOM.normal(size=(3, 40, 50)), strict=True))
    misses["linear"] *= 3
    misses["fno"] *= size

    def errors_of(weights):
        return np.linalg.norm(sum(share * misses[k] for k, share in weights.items()), axis=1)

    assert stacking_weights(errors_of, ["linear", "gp"], "fno") == expected
    assert stacking_weights(errors_of, ["linear", "gp"], None) == {"gp": 1.0}
    assert stacking_weights(errors_of, [], "fno") == {"fno": 1.0}


@pytest.mark.parametrize("runs", range(1, 10))
def test_the_bound_holds_for_few_runs(runs):
    errors = np.abs(np.random.default_rng(runs).normal(size=(4000, runs)))
    held = bound_factor(runs) * errors.mean(1) >= (2 / np.pi) ** 0.5
    assert 0.9 < held.mean() < 0.99
    assert bound_factor(10) == 1


def test_noise_hardly_ever_passes_as_a_model_and_a_fair_model_always_does():
    random, passed = np.random.default_rng(2), []
    for truth, guess in random.normal(size=(400, 2, 24)):
        trivial = np.abs(truth)
        passed.append(not why_unusable(np.abs(truth - 0.3 * guess), trivial, 0.0, network=False))
        fair = 0.48 * np.abs(random.normal(size=(24, 20))).mean(1)  # a field with r2 = 0.77
        assert not why_unusable(fair, np.abs(random.normal(size=(24, 20))).mean(1), 0, network=True)
    assert np.mean(passed) < 0.02


@pytest.mark.parametrize(
    ("errors", "training_error", "cause"),
    [
        (np.ones(20), 0.9, "train for longer"),
        (np.ones(20), 0.01, "too few, or their outputs belong to other inputs"),
        (np.array([0.1, 1.2, 0.3]), 0.01, "too few to tell that from luck"),
        (np.array([0.1, np.inf]), 0.01, "blow up"),
    ],
)
def test_the_cause_is_named(errors, training_error, cause):
    assert cause in why_unusable(errors, np.ones(len(errors)), training_error, network=True)


def test_the_clock_never_goes_back_and_epochs_have_no_deadline():
    shown = []
    clock = Clock(None, 10, lambda share, remark: shown.append(share))
    for done in (0.2, 0.0, 0.5, 0.3, 1):
        clock.show("", done)
    assert shown == [0.2, 0.2, 0.5, 0.5, 1]
    assert clock.allows(1e9, 0.1)
    clock = Clock(1, None)
    clock.count(30)
    assert (clock.allows(5, 0.7), clock.allows(15, 0.7)) == (True, False)


def test_a_network_is_trained_if_any_output_may_gain_from_it():
    assert is_settled([1e-4, 1e-9])
    assert not is_settled([1e-3, 1e-9])
    assert is_hopeless([30, 1000])
    assert not is_hopeless([20, 1000])


def test_networks_take_turns_if_one_overfits_or_too_few_runs_would_judge_it():
    assert not are_runs_scarce(0.01, 0.02, judges=5)
    assert are_runs_scarce(0.01, 0.03, judges=5)
    assert are_runs_scarce(0.01, 0.02, judges=4)
    assert not are_runs_scarce(0.01, 0.02, judges=None)


@pytest.mark.parametrize(
    ("gain", "passes", "worth"),
    [(1.1, 2, True), (1.1, 8, False), (1.25, 8, True), (1.05, 2, False)],
)
def test_each_doubling_of_the_passes_has_to_gain_six_percent(gain, passes, worth):
    single = np.linspace(1, 2, 20)
    assert is_one_pass_enough(single, single / gain, passes) != worth


@pytest.mark.parametrize(("frames", "large"), [(30, False), (200, True)])
def test_the_steps_of_trajectories_count_towards_a_brief_first_try(frames, large):
    u = np.random.default_rng(0).normal(size=(10, frames, 6)).cumsum(1)
    data = Dataset.trajectories({"u": u})
    assert is_large(data) == large
    brief = first_try(Learner("gp", {"network": "gp", "steps": 2})).fit(data)
    assert len(brief.operator.network.centres) == 256


@pytest.mark.parametrize(
    ("without", "passes", "needed"),
    [(1.5, 5, True), (1.0, 5, True), (0.7, 5, False), (1.5, 90, False), (5, 90, True)],
)
def test_waves_have_to_be_far_ahead_only_if_the_training_will_be_long(without, passes, needed):
    assert needs_waves(ERRORS, without * ERRORS, passes) == needed
