import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oplearn import Dataset, Grid, OplearnError

U = np.random.default_rng(0).random((3, 5, 6))


def part(u=U, y=(0, 1, 2, 4, 8, 16), **options):
    return Dataset({"a": u[:, 0, 0]}, {"u": u}, domain=Grid(coordinates={"y": y}), **options)


def test_parts_are_stored_as_the_first_is():
    second = part(U[..., ::-1], (16, 8, 4, 2, 1, 0), names=list("def"))
    data = Dataset.concatenate([part(names=list("abc")), second[1:]])
    assert_array_equal(data.outputs["u"], np.r_[U, U[1:]])
    assert data.names == list("abcef")


def test_differences_are_refused():
    for other in (part(y=range(6)), part(units={"u": "°F"})):
        with pytest.raises(OplearnError, match="Cannot join"):
            Dataset.concatenate([part(units={"u": "°C"}), other])


def test_a_difference_between_later_parts_is_refused():
    with pytest.raises(OplearnError, match="Cannot join data sets 1 and 2"):
        Dataset.concatenate([part(), part(units={"u": "°C"}), part(units={"u": "°F"})])


def test_trajectories_keep_their_lengths_and_their_step():
    parts = [Dataset.trajectories({"u": u}, time_step=0.1) for u in (U, U[:, :3])]
    data = Dataset.concatenate(parts)
    assert [len(run) for run in data.outputs["u"]] == [5, 5, 5, 3, 3, 3]
    assert data.fields["u"].frames.step == 0.1
