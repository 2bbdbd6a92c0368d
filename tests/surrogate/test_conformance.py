"""What every network has to do."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from oplearn import Dataset, Grid, Surrogate
from oplearn.operators.networks import NETWORKS, ON_GRIDS

STORED = Path(__file__).parents[1] / "stored"
VARIANTS = [*((name, {}) for name in ON_GRIDS), ("deeponet", {"pod": True})]


@pytest.fixture(scope="module", params=VARIANTS, ids=lambda pair: "-".join([pair[0], *pair[1]]))
def fit(request, quick_fit):
    network, recipe = request.param

    def fit(data, epochs=2, **options):
        sizes = {"width": 16, "batch_size": 16} if NETWORKS[network].iterative else {}
        return quick_fit(data, epochs, network, sizes | recipe, **options)

    return fit


@pytest.fixture(scope="module")
def model(fit, toy):
    return fit(toy(160, (17,)), 25)


def test_it_learns(model, toy):
    test = toy(40, (17,), seed=1)
    truth, guess = test.outputs["u"], model.predict(test)["u"]
    errors = np.linalg.norm(guess - truth, axis=1) / np.linalg.norm(truth, axis=1)
    assert model.evaluate(test).relative_l2["u"] == pytest.approx(errors.mean())
    assert errors.mean() < (0.1 if model._engine.operator.name in ("fno", "cno", "rno") else 0.35)
    train = toy(160, (17,))
    ones = [np.c_[part.inputs["a"], np.ones(len(part))] for part in (train, test)]
    best_linear = ones[1] @ np.linalg.lstsq(ones[0], train.outputs["u"], 1e-6)[0]
    linear = np.mean(np.linalg.norm(best_linear - truth, axis=1) / np.linalg.norm(truth, axis=1))
    if model._engine.operator.name == "linear":  # the map is not linear, so it has to fail
        assert errors.mean() == pytest.approx(linear, rel=0.1)
    else:
        assert errors.mean() < (0.6 if model._engine.operator.flat else 0.2) * linear


@pytest.mark.parametrize("nodes", [11, 33, 50])
def test_it_is_as_good_on_other_grids(model, toy, nodes):
    usual, other = (model.evaluate(toy(40, (n,), seed=1)).relative_l2["u"] for n in (17, nodes))
    assert other < 1.5 * usual + 0.01


def test_points_on_the_nodes_give_the_values_on_the_grid(model, toy):
    inputs = toy(3, (17,)).inputs
    at = model.predict(inputs, at=[1.0, 0.25, 0.0])["u"]
    assert at == pytest.approx(model.predict(inputs)["u"][:, [16, 4, 0]], abs=1e-5)


def test_scores_do_not_depend_on_the_batch_size(model, toy):
    scores = [model.evaluate(toy(10, (17,)), batch_size=n).relative_l2["u"] for n in (1, 3, 10)]
    assert scores == pytest.approx([scores[0]] * 3, rel=1e-5)


def test_its_file_predicts_the_same(model, toy, tmp_path):
    model.save(tmp_path / "m.safetensors")
    loaded, inputs = Surrogate.load(tmp_path / "m.safetensors", device="cpu"), toy(3, (23,)).inputs
    assert np.array_equal(loaded.predict(inputs)["u"], model.predict(inputs)["u"])
    assert loaded.record == json.loads(json.dumps(model.record))


def test_its_forward_is_differentiable(model, toy):
    a = torch.tensor(toy(1, (17,)).inputs["a"])[..., None].requires_grad_()

    def total(a):
        return model._engine.forward({"a": a}, {"u": (17,)})["u"].sum()

    (slope,) = torch.autograd.grad(total(a), a)
    difference = (total(a + 1e-2) - total(a - 1e-2)) / 2e-2
    assert slope.sum().item() == pytest.approx(difference.item(), rel=0.02)


def test_a_seed_repeats_to_the_bit_and_leaves_the_global_generator_alone(fit, toy):
    before = torch.get_rng_state()
    models = [fit(toy(), seed=seed) for seed in (1, 1, 2)]
    first, second, other = (model.predict(toy(2))["u"] for model in models)
    assert np.array_equal(first, second)
    # A closed form learns from all runs, so its seed draws only the folds.
    assert np.array_equal(first, other) == (models[0].record["training"]["steps"] == 0)
    assert models[0].record["held_out"] != models[2].record["held_out"]
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.filterwarnings("ignore:Samples unlike")
def test_every_kind_of_field_keeps_its_axes(fit):
    random = np.random.default_rng(0)
    inputs = {"mask": random.random((12, 7, 6)) > 0.5, "line": random.integers(9, size=(12, 6))}
    inputs["rate"] = random.random((12, 1))
    outputs = {"v": random.random((12, 2, 7, 6)), "s": random.random((12, 5, 6, 1))}
    outputs["drag"] = random.random(12)
    axes = {"mask": "n y x", "v": "n c y x", "s": "n t x"}
    model = fit(Dataset(inputs, outputs, axes=axes, domain=Grid((3, 4, 2))))
    assert {k: v.shape for k, v in model.predict(inputs).items()} == {
        k: v.shape for k, v in outputs.items()
    }
    finer = {"mask": np.ones((2, 14, 12)), "line": np.ones((2, 12)), "rate": 0.5}
    found = model.predict(finer, at={"s": [[3, 2], [0, 1], [1, 1], [2, 0]]})
    assert {k: v.shape for k, v in found.items()} == {
        "v": (2, 2, 14, 12),
        "s": (2, 4),
        "drag": (2,),
    }


def test_three_dimensions(fit, toy):
    model = fit(toy(8, (5, 6, 7)), 1)
    assert model.predict(toy(2, (9, 11, 13)))["u"].shape == (2, 9, 11, 13)


def test_it_steps_in_time(fit, heat, tmp_path):
    u = heat(110, 3)
    fit(Dataset.trajectories({"u": u[:100]}, domain=Grid(boundary="periodic")), 8).save(
        tmp_path / "m"
    )
    model = Surrogate.load(tmp_path / "m", device="cpu")
    found = model.evaluate(Dataset.trajectories({"u": u[100:]}))
    assert found.by_step["u"][-1] < 0.8 * found.persistence_by_step["u"][-1]


@pytest.mark.filterwarnings("ignore:Samples unlike")  # to reach the limit on detail of revision 2
@pytest.mark.parametrize("path", sorted(STORED.glob("model-*.safetensors")), ids=lambda p: p.stem)
def test_stored_models_predict_what_they_always_did(path):
    """These files are never made again."""
    expected = np.load(path.with_suffix(".npz"))
    found = Surrogate.load(path, device="cpu").predict({k: expected[k] for k in ("k", "rate")})
    found |= found.pop("cells", {})  # of the mesh that a morph makes
    for name, values in found.items():
        np.testing.assert_allclose(
            values, expected[name], atol=1e-4 * np.ptp(expected[name]), rtol=0
        )


@pytest.mark.parametrize("kind", NETWORKS.values(), ids=NETWORKS)
def test_every_revision_of_every_network_is_stored(kind):
    for revision in range(1, kind.revision + 1):
        assert (STORED / f"model-{kind.name}-r{revision}.safetensors").exists()
