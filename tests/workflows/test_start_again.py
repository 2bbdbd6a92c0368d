"""`fit(data, start=model)` with the same runs again, or with a few new ones alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oplearn
from oplearn import Dataset, OplearnWarning

pytestmark = pytest.mark.usefixtures("undrawn")


def bars(count, seed=0, high=2.0):
    """The plastic strain is zero below a load of 1.5."""
    load, width = np.random.default_rng(seed).uniform(1, [high, 2], (count, 2)).T
    outputs = {"stress": np.sin(2 * load) + 3 / width, "strain": (load - 1.5).clip(0) ** 2}
    return Dataset({"load": load, "width": width}, outputs)


@pytest.fixture(scope="module")
def start():
    model = oplearn.fit(bars(60), network="gp", epochs=20, quiet=True)
    return oplearn.calibrate(model, bars(12, 1), coverage=0.8)


def test_more_time_on_the_same_runs_validates_as_the_start_did():
    first = oplearn.fit(bars(20), network="mlp", epochs=2, quiet=True)
    model = oplearn.fit(bars(20), start=first, epochs=2, quiet=True)
    assert model.record["samples"] == first.record["samples"]


def test_a_start_that_wins_as_it_is_loses_its_band(start):
    data = bars(6, 2)
    exact = Dataset(data.inputs, {k: np.array(v) for k, v in start.predict(data).items()})
    model = oplearn.fit(exact, start=start, epochs=1, quiet=True)
    assert all(own == {"the start": 1.0} for own in model.record["chosen"].values())
    assert (start.promise is not None, model.promise) == (True, None)


@pytest.mark.filterwarnings("ignore:Samples unlike")
def test_an_output_that_is_constant_in_the_new_runs_alone_still_varies(start):
    with pytest.warns(OplearnWarning, match="fewer than 5"):
        model = oplearn.fit(bars(2, 3, high=1.4), start=start, epochs=1, quiet=True)
    assert_allclose(model.predict({"load": 1.9, "width": 1.5})["strain"], 0.16, atol=0.02)
