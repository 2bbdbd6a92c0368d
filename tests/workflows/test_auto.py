"""`fit` with no options: the choice of a model, and the structure that it finds."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oplearn
from oplearn import Dataset, Grid, OplearnError, Points, Surrogate
from oplearn.fitting.boundaries import find_boundaries
from oplearn.fitting.combining import blended
from oplearn.fitting.symmetry_search import find_symmetries
from oplearn.training import loop

pytestmark = pytest.mark.usefixtures("undrawn")


def study(count, seed=0):
    """A smooth field, and a scalar that is a power law."""
    a, b = np.random.default_rng(seed).uniform(1, 3, (2, count))
    u = 2 + b[:, None] * np.sin(a[:, None] * np.linspace(0.3, 1, 10))
    return Dataset({"a": a, "b": b}, {"u": u, "stress": a**2 / b**3})


@pytest.fixture(scope="module")
def model():
    return oplearn.fit(study(30), epochs=8, coverage=0.9, quiet=True)


def test_each_output_gets_its_own_winner_and_a_power_law_is_exact(model):
    (field,), (scalar,) = map(model.record["chosen"].get, ("u", "stress"))
    assert field.startswith("gp")
    assert scalar.endswith("of logs")
    errors = model.evaluate(study(50, 1)).relative_l2
    assert errors["stress"] < 1e-5
    assert errors["u"] < 0.1 * model.record["baselines"]["linear"]["u"]


def test_few_runs_all_train_and_all_validate(model):
    assert model.record["samples"] == {
        "training": 30,
        "validation": 30,
        "skipped": 0,
    }
    found = model.evaluate(study(300, 1))
    assert found.relative_l2["u"] < 2 * model.record["relative_l2"]["validation"]["u"]
    assert found.coverage["u"] > 0.8
    with pytest.raises(OplearnError, match="trained or validated on 30"):
        oplearn.calibrate(model, study(30))


def test_a_blend_is_saved_and_inverted(model, tmp_path):
    model.save(tmp_path / "m.safetensors")
    loaded, case = Surrogate.load(tmp_path / "m.safetensors"), {"a": 2.0, "b": 1.5}
    assert_array_equal(loaded.predict(case)["u"], model.predict(case)["u"])
    found = oplearn.invert(loaded, {"stress": [4 / 1.5**3]}, noise=1e-3, known={"b": 1.5})
    assert found.estimate["a"] == pytest.approx(2, abs=0.01)


@pytest.mark.slow
def test_a_blend_is_exported(tmp_path):
    a, b = np.random.default_rng(0).uniform(1, 3, (2, 20))
    data, scaling = Dataset({"a": a, "b": b}, {"u": a**2 / b}), dict.fromkeys("abu", "log")
    parts = [
        (oplearn.fit(data, network="linear", recipe=recipe, quiet=True)._engine, {"u": 0.5})
        for recipe in ({"amplitudes": True}, {"scaling": scaling})
    ]
    model = Surrogate(blended(parts, data))
    assert oplearn.export(model, tmp_path / "m.onnx") < 1e-5


def test_a_stored_blend(pytestconfig):
    loaded = Surrogate.load(pytestconfig.rootpath / "tests/stored/blend-v2.safetensors")
    truth = study(5, 2)
    assert_allclose(loaded.predict(truth)["stress"], truth.outputs["stress"], rtol=1e-4)
    assert_allclose(loaded.predict(truth)["u"], truth.outputs["u"], rtol=0.02)


def test_a_linear_map_needs_no_network(toy):
    a = toy(300).inputs["a"]
    model = oplearn.fit(Dataset({"a": a}, {"u": a.cumsum(1)}), quiet=True)
    assert model.record["training"]["steps"] == 0
    assert model.record["relative_l2"]["validation"]["u"] < 1e-5


def noise(count, seed=0):
    """A pointwise law of noise, which a network learns and a closed form cannot."""
    a = np.random.default_rng(seed).normal(size=(count, 64))
    return Dataset({"a": a}, {"u": np.abs(a)})


def test_a_network_wins_where_it_should_and_a_kill_changes_no_bit(tmp_path, monkeypatch):
    options = {"epochs": 12, "quiet": True}
    whole = oplearn.fit(noise(24), **options)
    assert whole.record["chosen"] == {"u": {"fno": 1}}

    def dying(state, checkpoint, save=loop.State.save):
        save(state, checkpoint)
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):  # noqa: PT012
        patch.setattr(loop.State, "save", dying)
        oplearn.fit(noise(24), out=tmp_path, **options)
    resumed = oplearn.fit(noise(24), out=tmp_path, resume=True, **options)
    assert_array_equal(resumed.predict(noise(3, 1))["u"], whole.predict(noise(3, 1))["u"])
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["settings"]["recipe"] == {"network": "auto"}


def test_a_scalar_is_predicted_without_the_mesh(discs):
    runs = discs(20, 20)
    r = np.array([np.hypot(*x.T).max() for x in runs["points"]])
    outputs = {"u": runs["u"], "peak": runs["f"] * r**2 / 4}
    domain = Points(runs["points"], cells=runs["cells"])
    model = oplearn.fit(
        Dataset({"f": runs["f"], "r": r}, outputs, domain=domain), epochs=2, quiet=True
    )
    assert model.predict({"f": 1.5, "r": 1.6}) == {"peak": pytest.approx([0.96], rel=1e-4)}


def test_one_trajectory_is_judged_on_its_last_frames(heat):
    u = heat(1, 60)
    with pytest.warns(oplearn.OplearnWarning, match="fewer than 5"):
        model = oplearn.fit(Dataset.trajectories({"u": u[:, :40]}), epochs=1, quiet=True)
    assert_allclose(oplearn.rollout(model, {"u": u[:, 39:40]}, 20)["u"], u[:, 40:], atol=1e-3)


def test_sizes_belong_to_a_named_network(toy):
    with pytest.raises(OplearnError, match="leave out width"):
        oplearn.fit(toy(), network="auto", recipe={"width": 8})


def waves(function, x, count=20):
    return np.random.default_rng(0).normal(size=(count, 4)) @ function(np.arange(1, 5)[:, None] * x)


PLACES = {
    "endpoints": np.linspace(0, 1, 33),
    "left": np.arange(32) / 32,
    "centres": (np.arange(32) + 0.5) / 32,
}


@pytest.mark.parametrize(
    ("function", "nodes", "boundary"),
    [
        *((lambda kx: np.sin(np.pi * kx), nodes, "dirichlet") for nodes in PLACES),
        *(
            (lambda kx: np.cos(2 * np.pi * kx + np.arange(4)[:, None]), k, "periodic")
            for k in ("endpoints", "left")
        ),
        (lambda kx: np.cos(np.pi * kx), "endpoints", None),
        (lambda kx: np.sin(2.5 * kx), "endpoints", None),
    ],
)
def test_boundaries_and_nodes_show_in_the_data(function, nodes, boundary):
    u = waves(function, PLACES[nodes])
    assert find_boundaries(Dataset({"a": 2 * u}, {"u": u})) == (
        {"x": (boundary, nodes)} if boundary else {}
    )
    assert not find_boundaries(Dataset({"a": 2 * u}, {"u": u}, domain=Grid(boundary="free")))


def test_a_named_network_is_told_the_boundary_unless_the_recipe_says_no(quick_fit):
    u = waves(lambda kx: np.sin(np.pi * kx), PLACES["endpoints"])
    data = Dataset({"a": u}, {"u": u**3})
    record = quick_fit(data).record
    assert "Found in the data: --boundary dirichlet --nodes endpoints." in record["notes"]
    assert record["recipe"]["basis"] == ["sine"]
    assert quick_fit(data, recipe={"structure": False}).record["recipe"]["basis"] == ["fourier"]


@pytest.mark.parametrize(
    ("law", "symmetries"),
    [
        (lambda a: a + np.roll(a, 1, 1) + np.roll(a, -1, 1), ["negate a u", "flip x"]),
        (lambda a: np.roll(a, 1, 1) - np.roll(a, -1, 1), ["negate a u", "flip x + negate a"]),
        (lambda a: a * np.linspace(1, 1.04, 8), ["negate a u"]),
        (lambda a: a + 0.02, ["flip x"]),
    ],
)
def test_true_symmetries_are_found_and_nearly_true_ones_are_not(law, symmetries):
    random = np.random.default_rng(0)
    a = random.normal(size=(248, 8))
    data = Dataset({"a": a}, {"u": law(a) + 0.005 * random.normal(size=a.shape)})
    judge = oplearn.fit(data[:200], network="linear", quiet=True)._engine
    assert find_symmetries(judge, data[200:]) == (symmetries, [])


def test_a_gradient_is_found_to_be_a_vector():
    random = np.random.default_rng(0)
    a = random.normal(size=(448, 6, 6))
    v = np.stack(np.gradient(a, axis=(1, 2)), -1) + 0.01 * random.normal(size=(448, 6, 6, 2))
    data = Dataset({"a": a}, {"v": v}, axes={"v": "n x y c"})
    judge = oplearn.fit(data[:400], network="linear", quiet=True)._engine
    assert find_symmetries(judge, data[400:]) == (
        ["negate a v", "flip x", "flip y", "swap x y"],
        ["v"],
    )


def test_a_local_law_takes_a_few_runs_however_rough_the_input(tmp_path):
    random = np.random.default_rng(0)
    wind, season = random.normal(size=(16, 6, 5)), random.normal(size=16)
    sst = np.linspace(1, 2, 5) * wind + season[:, None, None]
    sst[:, :2, :2] = np.nan
    data = oplearn.Dataset({"wind": wind, "season": season}, {"sst": sst})
    oplearn.fit(data[:10], epochs=1, quiet=True).save(tmp_path / "model")
    assert oplearn.Surrogate.load(tmp_path / "model").evaluate(data[10:]).max_error["sst"] < 1e-4


def test_a_flat_end_does_not_wrap_onto_a_steep_one():
    place = np.random.default_rng(0).uniform(1.1, 1.5, 30)
    u = 20 + 30 * np.exp(-((np.linspace(0, 2, 14) - place[:, None]) ** 2) / 0.2)
    assert not find_boundaries(Dataset({"place": place}, {"u": u}))
