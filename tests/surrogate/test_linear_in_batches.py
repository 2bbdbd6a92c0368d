"""The linear network from more samples than it holds at once."""

import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from oplearn import Dataset
from oplearn.data.regression import principal_components, ridge, ridge_in_batches
from oplearn.data.schema import Schema
from oplearn.operators.flat import LinearOperator


@pytest.mark.parametrize(
    ("rows", "columns", "limit"), [(300, 5, 5), (40, 200, 39), (300, 200, 10), (50, 4, 0)]
)
def test_batches_give_what_all_rows_at_once_do(rows, columns, limit):
    random = np.random.default_rng(0)
    X = 3 + random.normal(size=(rows, columns)) / np.arange(1, columns + 1) ** 1.5
    Y = X @ random.normal(size=(columns, 7)) + 0.05 * random.normal(size=(rows, 7))
    centre, directions, mean, weights = ridge_in_batches(
        lambda: zip(np.array_split(X, 7), np.array_split(Y, 7), strict=True), limit
    )
    components = principal_components(X, limit)
    expected_mean, expected = ridge(components, Y)
    assert_allclose([*centre, *mean], [*X.mean(0), *expected_mean])
    assert_allclose(directions.T @ weights, components.directions.T @ expected, atol=2e-3)


def test_memory_does_not_grow_with_the_rows():
    def batches():
        for seed in range(100):
            X = np.random.default_rng(seed).normal(size=(200, 100))
            yield X, 2 * X[:, :3]

    tracemalloc.start()
    _, directions, _, weights = ridge_in_batches(batches, 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 100 * 200 * 100 * 8
    assert_allclose(directions.T @ weights, 2 * np.eye(100, 3), atol=1e-6)


def test_a_load_case_that_the_first_samples_lack_is_learnt():
    p = torch.randn(64, 2, generator=torch.Generator().manual_seed(0))
    p[0::2, 1] = p[1::2, 0] = 0
    fields = {"p": p, "u": 1 + p @ torch.tensor([[1.0], [-2.0]])}
    schema = Schema.of(
        Dataset({"p": p.numpy()}, {"u": fields["u"][:, 0].numpy()}, axes={"p": "n c"})
    )
    halves = [{name: values[first::2] for name, values in fields.items()} for first in (0, 1)]
    operator = LinearOperator.create(schema, {"rank": 2}, lambda: halves[0])
    operator.fit_all(lambda: halves)
    assert operator.arguments == {"rank": 2}
    assert_allclose(operator(fields, {"u": ()})["u"].detach(), fields["u"], atol=1e-5)
