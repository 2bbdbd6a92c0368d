"""No run is on both sides of a split, or counts as unseen after training."""

import numpy as np
import pytest

import oplearn
from oplearn import Dataset, OplearnError, OplearnWarning
from oplearn.fitting.runs import screened_runs
from oplearn.fitting.split import make_folds


@pytest.fixture(scope="module")
def model(toy, quick_fit):
    return quick_fit(toy(), network="linear")


@pytest.mark.parametrize("seed", range(3))
def test_copies_stay_together(seed, toy):
    runs = screened_runs(Dataset.concatenate([toy(40)] * 3), {}, None, skip_bad=False)
    split = make_folds(runs, seed, 0.8, choosing=True, one_fold=False, share=0.1)
    for fold in [*split.folds.all, *split.folds.fewest, *split.folds.ensemble]:
        sides = [{row.tobytes() for row in part.inputs["a"]} for part in split.parts(fold)]
        assert sum(map(len, sides)) == len(set().union(*sides)) == 40


def test_training_runs_among_the_test_samples_are_left_out(toy):
    test = Dataset.concatenate([toy()[:4], toy(6, seed=1)])
    runs = screened_runs(toy(), {"test": test}, None, skip_bad=False)
    assert (runs.left_out, len(runs.given["test"])) == ({"test": 4}, 6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_evaluate_counts_the_runs_that_it_recognises(dtype, model, toy):
    data = Dataset.concatenate([toy()[:5], toy(6, seed=1)])
    saved = Dataset({"a": data.inputs["a"].astype(dtype)}, {"u": data.outputs["u"].astype(dtype)})
    with pytest.warns(OplearnWarning, match="on 5 of these 11"):
        model.evaluate(saved)


def test_calibration_leaves_out_seen_runs_and_copies(model, toy):
    with pytest.raises(OplearnError, match="trained or validated on 32"):
        oplearn.calibrate(model, toy())
    mixed = Dataset.concatenate([toy(), toy(20, seed=1), toy(20, seed=1)[:3]])
    with pytest.warns(OplearnWarning, match="3 are copies"):
        assert oplearn.calibrate(model, mixed).record["band"]["left_out"] == 35


def test_the_start_of_a_training_trajectory_is_recognised(heat, quick_fit):
    model = quick_fit(Dataset.trajectories({"u": heat()}), network="linear")
    with pytest.warns(OplearnWarning, match="on 3 of these 3"):
        model.evaluate(Dataset.trajectories({"u": heat()[:3, :4]}))
