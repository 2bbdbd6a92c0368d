import numpy as np
import pytest
import torch
from torch import nn

from oplearn import Dataset, Grid, OplearnError, OplearnWarning, Surrogate

# These tests use bare numbers and absurd values, which are rightly strange.
pytestmark = pytest.mark.filterwarnings("ignore:Samples unlike")


@pytest.fixture(scope="module")
def samples(toy):
    data, rate = toy(40, (8, 12)), np.linspace(1, 2, 40)
    inputs = {"k": 1e-12 * np.exp(2 * data.inputs["a"]), "rate": rate, "depth": np.full(40, 20.0)}
    return Dataset(inputs, data.outputs, domain=Grid((2, 3)), units={"k": "m²"})


@pytest.fixture(scope="module")
def model(samples, quick_fit):
    return quick_fit(samples)


def test_a_bare_number_holds_for_all_samples_and_nodes(model, samples):
    full = {"k": np.full((3, 8, 12), 2e-12), "rate": np.full(3, 1.5), "depth": np.full(3, 20)}
    expected = model.predict(full)["u"]
    assert np.array_equal(model.predict(full | {"k": 2e-12, "depth": 20})["u"], expected)
    assert model.predict({"k": 2e-12, "rate": 1.5, "depth": 20})["u"] == pytest.approx(expected[:1])


def test_points_are_physical_coordinates(model, samples):
    at = model.predict(samples[:2], at=[[2, 0], [0, 3], [2 / 7, 6 / 11]])["u"]
    assert at == pytest.approx(model.predict(samples[:2])["u"][:, [7, 0, 1], [0, 11, 2]], abs=1e-5)


def test_a_data_set_may_store_its_axes_in_another_order(model, samples):
    turned = samples.inputs | {"k": samples.inputs["k"].transpose(0, 2, 1)}
    found = model.predict(Dataset(turned, axes={"k": "n y x"}))
    assert np.array_equal(found["u"], model.predict(samples)["u"])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"k": np.ones((8, 12)), "rate": 1, "depth": 20}, {}, r"shape \(8, 12\).*'n x y'"),
        ({"rate": np.ones(3)}, {}, "'k' has 40, 'rate' has 3"),
        ({"rate": np.where(np.arange(40) == 7, np.nan, 1)}, {}, "'rate' holds NaN .* sample 7"),
        ({"k": 0.0}, {}, "'k' .* logarithm .* no answer for sample 0"),
        ({"rate": 1.5e308}, {}, "far outside"),
        ({"rate": 1j}, {}, "complex"),
        ({}, {"at": [[2.1, 0]]}, "outside the domain of 'u', whose x runs from 0 to 2"),
        ({}, {"at": [0.5, 0.5]}, r"takes \(points, 2\)"),
        ({}, {"batch_size": 0}, "batch_size"),
    ],
)
def test_refusals(model, samples, change, options, message):
    with pytest.raises(OplearnError, match=message):
        model.predict(samples.inputs | change, **options)


def test_a_misspelt_field_is_named_beside_the_right_one(model, samples):
    with pytest.raises(OplearnError, match="no field 'rate'.*Did you mean 'rates'"):
        model.predict({"k": samples.inputs["k"], "rates": 1, "depth": 20})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"k": np.full((40, 12, 8), 1e-12)}, None, "transposed"),
        ({"depth": 30}, None, "cannot react to depth"),
        ({}, {"units": {"k": "darcy"}}, "in darcy, but the model was trained on m²"),
        ({}, {"domain": Grid((4, 6))}, "the model knows only"),
    ],
)
def test_a_stated_difference_is_refused(model, samples, change, options, message):
    inputs = samples.inputs | change
    with pytest.raises(OplearnError, match=message):
        model.predict(inputs if options is None else Dataset(inputs, **options))


def test_an_unused_input_is_warned_of(model, samples):
    with pytest.warns(OplearnWarning, match="does not use porosity"):
        model.predict(samples.inputs | {"porosity": 0.3})


def test_averaging_makes_a_symmetry_exact(toy, quick_fit):
    data = toy(20, (9, 9), symmetries=["flip x", "swap x y", "negate a u"])
    model, a = quick_fit(data), data.inputs["a"][:2]
    turned = model.predict({"a": -np.rot90(a, axes=(1, 2))})["u"]
    assert turned == pytest.approx(-np.rot90(model.predict({"a": a})["u"], axes=(1, 2)), abs=1e-5)
    with pytest.warns(OplearnWarning, match="aspect ratio"):
        assert model.predict(toy(1, (9, 17)))["u"].shape == (1, 9, 17)


def test_your_own_module_is_trained_as_a_copy_and_needed_again(toy, quick_fit, tmp_path):
    def build(width=8):
        return nn.Sequential(nn.Conv1d(1, width, 1), nn.Dropout(0.1), nn.Conv1d(width, 1, 1))

    module, path = build(), tmp_path / "m.safetensors"
    before = module[0].weight.detach().clone()
    model = quick_fit(toy(), network=module)
    assert module[0].weight.equal(before)
    model.save(path)
    loaded = Surrogate.load(path, network=build(), device="cpu")
    assert np.array_equal(loaded.predict(toy(2))["u"], model.predict(toy(2))["u"])
    with pytest.raises(OplearnError, match="network=module"):
        Surrogate.load(path)
    with pytest.raises(OplearnError, match="do not fit the network: '0.weight'"):
        Surrogate.load(path, network=build(4))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Conv1d(1, 2, 1), r"must return shape \(\d+, 1, 12\)"),
        (nn.Conv1d(3, 1, 1), "channels"),
        (nn.Conv1d(1, 1, 1, dtype=torch.cfloat), "only real"),
        (nn.LazyConv1d(1, 1), "initialised"),
    ],
)
def test_a_module_of_the_wrong_shape_is_refused(toy, quick_fit, module, message):
    with pytest.raises(OplearnError, match=message):
        quick_fit(toy(), network=module)
