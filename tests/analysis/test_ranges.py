from dataclasses import replace

import numpy as np
import pytest
import torch

import oplearn
from oplearn import OplearnError
from oplearn.analysis.ranges import ranges_of
from oplearn.surrogate.surrogate import engine_of

random = np.random.default_rng(0)
INPUTS = {
    "a": random.uniform(8, 28, 9),
    "k": np.logspace(-6, -2, 9),
    "g": np.full(9, 9.81),
    "loads": random.uniform([0, 100, 5], [1, 200, 5], (9, 3)),
    "source": random.normal(size=(9, 12)),
}
KNOWN = {"source": np.ones(12)}


@pytest.fixture(scope="module")
def engine(quick_fit, tmp_path_factory):
    data = oplearn.Dataset(INPUTS, {"u": INPUTS["source"] * INPUTS["a"][:, None]})
    path = tmp_path_factory.mktemp("ranges") / "model.safetensors"
    quick_fit(data, network="linear").save(path)
    return engine_of(oplearn.Surrogate.load(path))


def test_the_ranges_are_those_of_the_runs_and_a_constant_is_held(engine):
    ranges, runs = ranges_of(engine, known=KNOWN), engine.summary.runs
    assert ranges.labels == ["a", "k", "loads[0]", "loads[1]"]
    assert len(runs["a"]) >= 7
    assert np.isin(runs["a"], INPUTS["a"]).all()
    table = np.c_[runs["a"], runs["k"], runs["loads"][:, :2]]
    np.testing.assert_array_equal(ranges.bounds, [table.min(0), table.max(0)])
    inputs = ranges.inputs(torch.tensor(table))
    np.testing.assert_array_equal(inputs["loads"], runs["loads"])
    np.testing.assert_array_equal(inputs["g"], np.full(len(table), 9.81))
    assert inputs["source"].shape == (len(table), 12)


def test_bounds_and_values_by_name_or_by_entry(engine):
    over = {"k": (1e-5, 1e-3), "loads[1]": (120, 400)}
    ranges = ranges_of(engine, over, KNOWN | {"a": 20, "loads[0]": 0.5, "g": 9.81})
    unit = torch.full((1, 2), 0.5, dtype=torch.float64)
    designs = ranges.from_unit(unit)
    np.testing.assert_allclose(designs, [[1e-4, 260]])
    np.testing.assert_allclose(ranges.values(designs)["loads"], [[0.5, 260, 5]])
    assert [one.text.split()[1] for one in ranges.findings(designs + torch.tensor([0, 140]))] == [
        "'loads[1]'"
    ]


@pytest.mark.parametrize(
    ("over", "known", "message"),
    [
        ({}, {}, "one sample of source"),
        ({"load": (0, 1)}, KNOWN, "Did you mean 'loads'"),
        ({"source": (0, 1)}, {}, "only scalars"),
        ({"g": (9, 10)}, KNOWN, "was 9.81 in all"),
        ({}, KNOWN | {"g": 1.6}, "was 9.81 in all"),
        ({"a": (28, 8)}, KNOWN, "lower one first"),
        ({"a": (8, np.inf)}, KNOWN, "finite"),
        ({"a": 8}, KNOWN, r"\(low, high\)"),
        ({"k": (0, 1)}, KNOWN, "positive"),
        ({"a": (8, 9)}, KNOWN | {"a": 8}, "twice"),
        ({}, KNOWN | {"a": 9, "k": 1e-3, "loads": [0.5, 150, 5]}, "nothing to vary"),
    ],
)
def test_a_mistake_is_named(engine, over, known, message):
    with pytest.raises(OplearnError, match=message):
        ranges_of(engine, over, known)


def test_a_file_without_the_runs_has_the_ranges_of_scalars_but_not_of_lists(engine):
    older = replace(engine, summary=replace(engine.summary, runs={}))
    with pytest.raises(OplearnError, match=r"range of training of loads\[0\]"):
        ranges_of(older, known=KNOWN)
    known = KNOWN | {"loads": [0.5, 150, 5]}
    bounds = [ranges_of(one, known=known).bounds for one in (older, engine)]
    np.testing.assert_allclose(*bounds, rtol=1e-5)
