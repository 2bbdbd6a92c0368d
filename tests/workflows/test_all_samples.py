"""Cases that come in turn are all met, however many samples there are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oplearn
from oplearn import Dataset
from oplearn.data.dataset import spread


@pytest.mark.parametrize("period", [2, 3, 4, 12])
def test_a_selection_meets_every_case(period):
    data = Dataset({"row": np.arange(1200.0)}, {"u": np.arange(1200.0)})
    rows = spread(data, 100, 2**20).inputs["row"].astype(int)
    assert (rows // 12).tolist() == list(range(100))
    assert set(rows % period) == set(range(period))


@pytest.mark.filterwarnings("ignore:Samples unlike")  # the summary holds a selection
def test_linear_learns_from_every_sample():
    """Only one sample has the second load."""
    p = np.random.default_rng(0).normal(size=(20_000, 2)) * [1, 0]
    p[7, 1] = 1
    data = Dataset({"p": p}, {"u": 1 + p @ [1, -2]}, axes={"p": "n c"})
    model = oplearn.fit(
        data,
        validation=Dataset({"p": p[:20] / 2}, {"u": 1 + p[:20] @ [0.5, -1]}, axes={"p": "n c"}),
        network="linear",
        quiet=True,
    )
    assert_allclose(model.predict(data[5:9])["u"], data.outputs["u"][5:9], atol=1e-4)


def test_a_linear_step_learns_from_every_pair_of_frames():
    """It is the least-squares fit to all of them, which noise sets apart from any other."""
    random, u = np.random.default_rng(0), np.zeros((130, 50))
    for now in range(1, 50):
        u[:, now] = 0.5 * u[:, now - 1] + random.normal(size=130)
    data = Dataset.trajectories({"u": u})
    model = oplearn.fit(
        data[:120], validation=data[120:], network="linear", recipe={"history": 1}, quiet=True
    )
    line = np.polyfit(u[:120, :-1].ravel(), u[:120, 1:].ravel(), 1)
    found = oplearn.rollout(model, {"u": u[:3, :1]}, 1)["u"]
    assert_allclose(found[:, -1], np.polyval(line, u[:3, 0]), atol=1e-3)
