"""Usual inputs are rarely called out of distribution, however few the runs or many the inputs."""

import numpy as np
import pytest
import torch

from benchmarks.false_alarms import Summarised
from oplearn import Dataset
from oplearn.data.dataset import packed
from oplearn.data.schema import Schema
from oplearn.operators.scaling import fit_scalings
from oplearn.trust.novelty import measure_against
from oplearn.trust.prior import Prior
from oplearn.trust.summary import Summary, measurable

X, Y = np.meshgrid(np.linspace(0, 1, 24), np.linspace(0, 1, 20), indexing="ij")


def shares_flagged(training, *others):
    summarised = Summarised(training)
    yield from map(summarised.share_flagged, others)


def hole(random, count):
    x, y = random.uniform(0.25, 0.75, (2, count, 1, 1))
    return {"0": 1.0 * (np.hypot(X - x, Y - y) > random.uniform(0.1, 0.22, (count, 1, 1)))}


def many_scalars(random, count):
    others = {str(k): random.normal(size=count) for k in range(1, 40)}
    return {"0": random.uniform(1, 2, count)} | others


def scalars_from_zero(random, count):
    return {str(k): random.uniform(0.1 * (k == 0), 1, count) for k in range(8)}


@pytest.mark.parametrize("runs", [18, 54, 90])
@pytest.mark.parametrize("draw", [hole, many_scalars, scalars_from_zero])
def test_under_two_in_a_hundred_while_other_units_are_caught(draw, runs):
    shares = []
    for seed in range(10, 22):
        random = np.random.default_rng(seed)
        training, new = draw(random, runs), draw(random, 100)
        others = [new | {"0": factor * new["0"]} for factor in (1, 1000, 1e-3)]
        shares.append(list(shares_flagged(training, *others)))
    usual, larger, smaller = np.mean(shares, 0)
    assert usual < 0.02
    assert min(larger, smaller) >= 0.9


@pytest.mark.parametrize("runs", [20, 49, 76, 300])
@pytest.mark.parametrize("fixed", [X, Y, np.exp(2.5 * Y), 1.0 * (np.hypot(X - 0.4, Y - 0.4) > 0.2)])
def test_an_input_that_is_the_same_in_all_runs(fixed, runs):
    def repeated(values, count):
        return {"f": np.tile(values, (count, 1, 1))}

    others = [repeated(fixed, 1), repeated(fixed, 40), repeated(fixed[::-1, ::-1], 1)]
    assert list(shares_flagged(repeated(fixed, runs), *others)) == [0, 0, 1]


def test_a_stored_component_of_mere_rounding_is_no_distance():
    prior = Prior(torch.ones(3), torch.eye(1, 3), torch.tensor([2e-7]), torch.zeros(2, 1))
    assert measure_against(prior, np.ones((1, 1, 3), np.float32) + 1e-6)["distance"] == 0


def test_two_cases_in_turn_with_a_mirror_symmetry():
    places = np.random.default_rng(0).uniform(0.1, 0.2, (80, 1))
    places[1::2] += 0.2
    a = np.exp(-(((np.linspace(0, 1, 64) - places) / 0.04) ** 2))
    data = Dataset({"a": a}, {"u": a}, symmetries=["flip x"])
    schema, scalings = Schema.of(data), fit_scalings(data, {})
    summary = Summary.learn(data, schema, scalings)
    assert not list(summary.strange(measurable(packed(data), schema, scalings), schema))


@pytest.mark.parametrize("runs", [9, 18, 60])
def test_the_training_runs_themselves_are_usual_where_they_have_more_modes_than_runs(runs):
    inputs = {"f": np.random.default_rng(0).normal(size=(runs, 32, 32))}
    assert list(shares_flagged(inputs, inputs)) == [0]
