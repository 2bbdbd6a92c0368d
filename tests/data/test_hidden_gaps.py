"""Inactive nodes and axis orders survive lists and joins, or the data are refused."""

import numpy as np
import pytest

import oplearn
from oplearn import Dataset, OplearnError

K = np.random.default_rng(0).uniform(1, 2, (12, 6, 6))
LAND = np.broadcast_to(np.eye(6, dtype=bool), K.shape)


@pytest.mark.parametrize("nested", [False, True])
def test_a_list_of_masked_arrays_keeps_its_masks(nested):
    runs = [list(run) if nested else run for run in np.ma.masked_array(K, LAND)]
    found = Dataset({"k": K}, {"u": runs}).outputs["u"]
    np.testing.assert_array_equal(found, np.where(LAND, np.nan, K))


@pytest.mark.parametrize("named", [-9999, 0])
def test_a_second_fill_value_is_not_learned(named):
    data = Dataset({"k": K}, {"u": np.where(LAND, 1e20, K)}, missing=named)
    with pytest.raises(OplearnError, match="beside the one that was named"):
        oplearn.fit(data, network="linear")


def test_unlabelled_runs_are_not_transposed_by_a_join():
    parts = [Dataset({"k": K}, axes="n y x"), Dataset({"k": K})]
    for order in (parts, parts[::-1]):
        with pytest.raises(OplearnError, match="no labels in the other"):
            Dataset.concatenate(order)
    joined = Dataset.concatenate([Dataset({"k": K}, axes="n x y"), parts[1]])
    np.testing.assert_array_equal(joined.inputs["k"][12:], K)
