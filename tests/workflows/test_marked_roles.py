"""The marks of failed runs show which columns of a table are results."""

import numpy as np

from oplearn.workflows.roles import split_scalars


def test_marked_columns_are_results_even_if_the_inputs_correlate():
    random = np.random.default_rng(3)
    a, b = random.random((2, 120))
    b = b - 0.3 * a
    results = np.array([4 * a + b, 2 + b])
    results[:, ::4] = -1
    columns = {"a": a, "b": b, "f": results[0], "g": results[1]}
    assert split_scalars(columns, []) == (["a", "b"], ["f", "g"])
