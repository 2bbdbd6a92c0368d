import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import oplearn
from oplearn import OplearnError, OplearnWarning, Surrogate
from oplearn.analysis.variance import distance_process, most_informative
from oplearn.surrogate.surrogate import engine_of

X = np.linspace(0, 1, 20)


@pytest.fixture(scope="module")
def gapped(quick_fit):
    """Models of runs that leave out 0.35 < a < 0.65. Only a matters."""
    a = np.r_[np.linspace(0, 0.35, 15), np.linspace(0.65, 1, 15)]
    b = 100 + 100 * (0.618 * np.arange(30) % 1)  # which leaves no other gap
    data = oplearn.Dataset({"a": a, "b": b}, {"u": np.sin(9 * a[:, None] + 3 * X)})
    return {name: quick_fit(data, network=name) for name in ("gp", "linear", "mlp")}


def test_each_choice_lowers_the_mean_variance_most():
    runs, designs = torch.from_numpy(np.random.default_rng(0).random((45, 2))).split([5, 40])
    process, chosen = distance_process(runs, designs, 4), []

    def variance_left(rows):
        known = torch.cat([runs, designs[rows]])
        among = process.covariance(known, known) + process.noise * torch.eye(len(known))
        cross = process.covariance(known, designs)
        return (1 - (cross * torch.linalg.solve(among, cross)).sum(0)).mean()

    for _ in range(4):
        chosen.append(min(range(40), key=lambda row: variance_left([*chosen, row])))
    assert most_informative([process], 4) == chosen


@pytest.mark.parametrize("network", ["gp", "linear", "mlp"])
def test_the_first_runs_go_into_the_gap_and_all_stay_in_range(gapped, network):
    found = oplearn.suggest(gapped[network], 6)
    assert found.method == ("uncertainty" if network == "gp" else "spread")
    assert 0.35 < found["a"][0] < 0.65
    assert len(set(found["a"])) == 6
    assert ((found["b"] > 100) & (found["b"] < 200)).all()
    assert gapped[network].predict(found)["u"].shape == (6, 20)
    np.testing.assert_array_equal(oplearn.suggest(gapped[network], 6)["a"], found["a"])


def test_bounds_and_held_inputs(gapped):
    found = oplearn.suggest(gapped["linear"], 4, over={"a": (2, 3)}, known={"b": 150})
    assert (found["b"] == 150).all()
    assert sorted(np.floor(4 * found["a"])) == [8, 9, 10, 11]


@pytest.mark.parametrize("method", ["uncertainty", "spread"])
def test_of_candidates_it_takes_no_run_again_and_no_copy(gapped, method):
    run = {k: v[0].item() for k, v in engine_of(gapped["gp"]).summary.runs.items()}
    candidates = {"a": [run["a"], 0.1, 0.5, 0.5], "b": [run["b"], 150, 150, 150]}
    found = oplearn.suggest(gapped["gp"], 2, candidates=candidates, method=method)
    assert (found.rows, found["a"].tolist()) == ([2, 1], [0.5, 0.1])
    with pytest.raises(OplearnError, match="only 2 of the 4"):
        oplearn.suggest(gapped["gp"], 3, candidates=candidates, method=method)


@pytest.mark.parametrize("network", ["gp", "fno"])
def test_candidate_fields_are_taken_one_from_each_cluster(quick_fit, toy, network):
    model, centres = quick_fit(toy(), network=network), toy(3, seed=1).inputs["a"]
    fields = np.repeat(centres, 5, 0) + 1e-3 * toy(15, seed=2).inputs["a"]
    found = oplearn.suggest(model, 3, candidates={"a": fields})
    assert sorted(row // 5 for row in found.rows) == [0, 1, 2]
    np.testing.assert_array_equal(found["a"], fields[found.rows])
    with pytest.raises(OplearnError, match="candidates="):
        oplearn.suggest(model, 3)


def test_a_file_without_its_runs_spreads_over_its_ranges_and_says_so(gapped):
    engine = engine_of(gapped["linear"])
    older = Surrogate(replace(engine, summary=replace(engine.summary, runs={})))
    with pytest.warns(OplearnWarning, match="does not hold the inputs of its runs"):
        found = oplearn.suggest(older, 4, known={"b": 150})
    assert sorted(np.floor(4 * found["a"])) == [0, 1, 2, 3]


def test_the_scalars_of_a_model_that_steps_in_time(quick_fit, heat):
    data = oplearn.Dataset.trajectories({"u": heat(12, 3)}, inputs={"nu": np.logspace(-4, -1, 12)})
    found = oplearn.suggest(quick_fit(data, network="linear"), 9)
    assert list(found) == ["nu"]
    assert set(np.floor(np.log10(found["nu"]))) == {-4, -3, -2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "at least 1"),
        ({"count": 10**6}, "At most"),
        ({"outputs": ["v"]}, "no output 'v'"),
        ({"constraints": ["a <= 1"]}, "need an objective"),
        ({"method": "spreads"}, "Did you mean 'spread'"),
        ({"candidates": {"a": [0.5]}}, "needs a, b"),
        ({"candidates": {"a": [np.nan], "b": [150]}}, "NaN"),
        ({"candidates": {"a": [0.5], "b": [150]}, "known": {"b": 150}}, "leave out"),
    ],
)
def test_a_mistake_is_named(gapped, options, message):
    with pytest.raises(OplearnError, match=message):
        oplearn.suggest(gapped["linear"], **{"count": 1} | options)


def test_a_list_of_another_length_is_no_candidate(quick_fit):
    loads = np.random.default_rng(0).random((12, 6))
    model = quick_fit(oplearn.Dataset({"loads": loads}, {"y": loads.sum(1)}), network="linear")
    with pytest.raises(OplearnError, match="has 6 entries"):
        oplearn.suggest(model, 1, candidates={"loads": loads[:, :5]})


def test_the_commands_table_is_read_back_with_its_lists_and_units(quick_fit, run):
    random = np.random.default_rng(0)
    inputs = {"=a": random.random(12), "loads": random.uniform([0, 10, 50], [1, 20, 60], (12, 3))}
    data = oplearn.Dataset(inputs, {"y": inputs["loads"].sum(1)}, units={"loads": "kN"})
    model = quick_fit(data, network="linear")
    model.save("model.safetensors")
    words = ["suggest", "model.safetensors", 3, "--known", "loads[1]=15", "--out"]
    assert run(*words, "next.csv")[0] == 0
    assert Path("next.png").read_bytes().startswith(b"\x89PNG")
    read = oplearn.load("next.csv", inputs=["=a", "loads"], outputs=[])
    assert (read.names, read.fields["loads"].unit) == (["next_1", "next_2", "next_3"], "kN")
    found = oplearn.suggest(model, 3, known={"loads[1]": 15})
    for name, values in found.items():
        np.testing.assert_array_equal(read.inputs[name], values)
    assert run("predict", "model.safetensors", "next.csv", "--out", "y.csv")[0] == 0
    predicted = [float(row["y"]) for row in csv.DictReader(Path("y.csv").read_text().splitlines())]
    np.testing.assert_allclose(predicted, model.predict(found)["y"], rtol=1e-5)

    for columns, message in [
        ("01", "no field 'loads_2'"),
        ("013", "'loads_2'"),
        ("0123", "has 3 entries"),
    ]:
        header = ",".join(["=a", *(f"loads_{index} [kN]" for index in columns)])
        Path("odd.csv").write_text(f"{header}\n{','.join('1' * (1 + len(columns)))}\n")
        assert message in run("predict", "model.safetensors", "odd.csv", "--out", "y.csv")[0]

    assert "files to read" in run(*words[:3], "--candidates", "next.csv", "--out", "next.csv")[0]
    Path("next.csv").write_text(Path("next.csv").read_text().replace("15.0", "16.0"))
    Path("mine.png").write_text("mine")
    for out in ("next.csv", "mine.csv"):
        assert "did not write" in run(*words, out)[0]
    assert not Path("mine.csv").exists()


def test_a_model_keeps_its_held_out_runs_and_those_of_its_start(quick_fit):
    a = np.linspace(0, 1, 30)
    data = oplearn.Dataset({"a": a}, {"y": np.sin(3 * a)})
    first = quick_fit(data[:20], network="mlp")
    later = oplearn.fit(data[15:], start=first, epochs=1, quiet=True)
    for model, runs in [(first, a[:20]), (later, a)]:
        np.testing.assert_array_equal(np.sort(engine_of(model).summary.runs["a"][:, 0]), runs)


@pytest.mark.parametrize("network", ["gp", "mlp"])
def test_named_outputs_get_the_runs(quick_fit, network):
    """Each input has a gap, and each output depends on one of them."""
    random, values = (
        np.random.default_rng(0),
        np.r_[np.linspace(0, 0.25, 20), np.linspace(0.75, 1, 20)],
    )
    a, b = values, random.permutation(values)
    data = oplearn.Dataset({"a": a, "b": b}, {"of a": np.sin(9 * a), "of b": np.sin(9 * b)})
    model = quick_fit(data, 60, network=network)
    for name in "ab":
        found = oplearn.suggest(model, 2, outputs=[f"of {name}"])
        assert found.method == "uncertainty"
        assert abs(found[name][0] - 0.5) < 0.15


def test_an_objective_leads_to_the_constrained_optimum(quick_fit, run):
    width, height = np.random.default_rng(0).uniform([1, 2], [4, 8], (30, 2)).T
    outputs = {"mass": width * height, "stress": 600 / (width * height**2)}
    model = quick_fit(oplearn.Dataset({"width": width, "height": height}, outputs), network="gp")
    task = {"objective": "mass", "constraints": ["stress <= 10"]}
    found = oplearn.suggest(model, 3, over={"width": (1.5, 4)}, **task)
    assert (found["width"][0], found["height"][0]) == pytest.approx((1.5, 40**0.5), rel=0.03)
    assert len(set(zip(*found.values(), strict=True))) == 3
    with pytest.raises(OplearnError, match="far outside"):
        oplearn.suggest(model, 1, known={"width": 2000}, **task)
    with pytest.warns(oplearn.OplearnWarning, match="No run so far meets"):
        oplearn.suggest(model, 1, objective="mass", constraints=["stress <= 0.01"])
    candidates = {"width": [3, 1.2, 1.2], "height": [7, 5, 7.2]}
    assert oplearn.suggest(model, 1, candidates=candidates, **task).rows == [2]
    model.save("m.safetensors")
    words = "--objective", "mass", "--constraint", "stress <= 10", "--out", "next.csv"
    assert "promise most" in run("suggest", "m.safetensors", 2, *words)[1]
