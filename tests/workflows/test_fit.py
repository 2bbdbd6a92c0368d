import numpy as np
import pytest
import torch

import oplearn
from oplearn import Dataset, Grid, OplearnError
from oplearn.data.schema import Schema
from oplearn.fitting import batches
from oplearn.fitting.recipe import resolve, tuned_recipes
from oplearn.operators.fno import FNOOperator
from oplearn.operators.operator import Resources


def test_the_test_samples_choose_nothing(toy, quick_fit):
    plain, tested = quick_fit(toy()), quick_fit(toy(), test=toy(8, (23,), seed=5))
    torch.testing.assert_close(
        plain.network.state_dict(), tested.network.state_dict(), atol=0, rtol=0
    )
    assert (plain.record["scored_on"], tested.record["scored_on"]) == ("validation", "test")


def test_scaling_and_baselines_see_the_training_part_only(toy, quick_fit):
    data, held = toy(), toy(8, seed=1)
    held.outputs["u"] += 5
    model = quick_fit(data, validation=held)
    assert model._engine.scalings["u"].shift == pytest.approx([data.outputs["u"].mean()])
    truth = held.outputs["u"]
    errors = np.linalg.norm(truth - data.outputs["u"].mean(0), axis=1) / np.linalg.norm(
        truth, axis=1
    )
    assert model.record["baselines"]["mean"]["u"] == pytest.approx(errors.mean())


def test_the_weights_that_validated_best_are_returned(toy, quick_fit):
    contrary = Dataset(toy().inputs, {"u": -toy().outputs["u"]})
    model = quick_fit(toy(), 40, validation=contrary)
    scores = [entry["score"] for entry in model.record["training"]["history"]]
    assert min(scores) < scores[-1]
    assert model.evaluate(contrary).relative_l2["u"] == pytest.approx(min(scores))


def test_a_budget_in_minutes_runs_until_the_clock_says_so(toy):
    log = oplearn.fit(toy(), network="mlp", minutes=0.02, quiet=True).record["training"]
    assert log["seconds"] >= 0.9  # the rest of the 1.2 s is kept for the scoring
    assert log["history"][-1]["share"] == 1


def test_streamed_batches_are_the_resident_ones(toy, quick_fit, monkeypatch):
    data = toy(symmetries=["flip x"])
    resident = quick_fit(data).predict(data)["u"]
    monkeypatch.setitem(batches.RESIDENT_VALUES, "cpu", 0)
    assert np.array_equal(quick_fit(data).predict(data)["u"], resident)


@pytest.mark.parametrize(
    ("boundary", "basis", "modes"),
    [("dirichlet", "sine", 8), ("neumann", "cosine", 9), ("periodic", "fourier", 5)],
)
def test_the_basis_follows_the_boundary_and_the_modes_fit_the_grid(
    toy, quick_fit, boundary, basis, modes
):
    model = quick_fit(toy(8, (10,), domain=Grid(boundary=boundary)), 1, recipe={"modes": 99})
    recipe = model.record["settings"]["recipe"]
    assert (recipe["basis"], recipe["modes"]) == ([basis], [modes])


def test_the_default_size_follows_the_data_and_the_budget(toy):
    def weights(samples, minutes):
        schema = Schema.of(toy(1, (64, 64)))
        arguments = FNOOperator.default_arguments(schema, Resources(samples, 60 * minutes))
        return sum(p.numel() for p in FNOOperator(schema, arguments).parameters())

    assert weights(20, 3) < weights(2000, 3) < weights(2000, 60)


def test_linear_is_exact_on_poisson():
    poisson = oplearn.problems.get("poisson")
    model = oplearn.fit(poisson.generate(320, resolution=24), network="linear", quiet=True)
    assert model.evaluate(poisson.generate(8, seed=1, resolution=24)).relative_l2["u"] < 1e-5


@pytest.mark.parametrize("name", list(filter(tuned_recipes, oplearn.problems.names())))
def test_every_tuned_recipe_builds(name):
    data = oplearn.problems.get(name).generate(1)
    for variant, settings in tuned_recipes(name).items():
        recipe = resolve(None, {"network": variant} | settings, data, 1, 1)
        assert recipe.to_json().keys() >= settings.keys()


def test_a_recipe_file_as_windows_saves_it(toy, tmp_path):
    (tmp_path / "r.toml").write_bytes(b'\xef\xbb\xbfnetwork = "mlp"\r\nwidth = 5\r\n')
    model = oplearn.fit(toy(), epochs=1, recipe=tmp_path / "r.toml", quiet=True)
    assert model.network[0].out_features == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 1, "epochs": 1}, "not both"),
        ({"minutes": 0}, "minutes must be"),
        ({"minutes": float("nan")}, "minutes must be"),
        ({"epochs": 1.5}, "epochs must be"),
        ({"seed": -1}, "seed must be"),
        ({"network": "fn0"}, "Did you mean 'fno'"),
        ({"recipe": {"widht": 8}}, "Did you mean 'width'"),
        ({"recipe": {"width": "wide"}}, "width must be"),
        ({"recipe": {"width": 10**6}}, "the limit"),
        ({"recipe": {"diagonal": "no"}}, "true or false"),
        ({"recipe": {"basis": "wavelet"}}, "no basis 'wavelet'"),
        ({"recipe": {"precision": "fp8"}}, "no precision 'fp8'"),
        ({"recipe": {"scaling": {"a": "log"}}}, "not always positive"),
        ({"recipe": "absent.toml"}, "Cannot read the recipe"),
        ({"learning_rate": -1}, "learning_rate must be"),
        ({"device": "abacus"}, "Cannot use the device"),
        ({"resume": True}, "needs the folder"),
        ({"test": Dataset({"a": np.ones((2, 12))})}, "In the test samples: .* no field 'u'"),
        ({"test": "darcey"}, "neither a file, a folder nor a problem"),
    ],
)
def test_refusals(toy, options, message):
    with pytest.raises(OplearnError, match=message):
        oplearn.fit(toy(), quiet=True, **options)
