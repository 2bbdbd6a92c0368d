import numpy as np
import pytest
import torch

import oplearn
from oplearn import Dataset, OplearnError, OplearnWarning

X = dict(
    zip("abc", np.random.default_rng(0).uniform([1, 1, -3], [2, 400, 3], (40, 3)).T, strict=True)
)
WAVE = np.sin(np.linspace(0, 3, 10).reshape(5, 2) + X["c"][:, None, None] / 2)
OUTPUTS = {
    "law": X["a"] ** 3 * X["b"] ** 2,
    "sum": X["a"] + X["c"],
    "field": X["b"][:, None, None] * WAVE,
}
DATA = Dataset(X | {"fixed": np.full(40, 7.0)}, OUTPUTS, axes={"field": "n x c"})
SOME = {name: (values[:3] + values[3:6]) / 2 for name, values in X.items()} | {"fixed": 7}


@pytest.mark.parametrize("amplitudes", [False, True])
@pytest.mark.parametrize("network", ["linear", "gp"])
@pytest.mark.parametrize("scaling", ["log", "affine"])
def test_it_gives_what_the_usual_way_gives(quick_fit, network, amplitudes, scaling):
    recipe = {"amplitudes": amplitudes, "scaling": {"law": scaling, "b": scaling}}
    check(quick_fit(DATA, 20, network, recipe))


def test_a_blend_takes_it_too():
    smooth = Dataset(DATA.inputs, {name: OUTPUTS[name] for name in ("law", "sum")})
    model = oplearn.fit(smooth, epochs=1, quiet=True)
    assert model._engine.operator.name == "blend"
    check(model)


def check(model):
    quick, usual = model.predict(SOME), model.predict(SOME, batch_size=3)
    assert model._shortcut(SOME) is not None
    assert quick.fields == usual.fields
    for name, values in usual.items():
        np.testing.assert_allclose(quick[name], values, rtol=0, atol=1e-7 * np.abs(values).max())


def test_every_check_still_speaks_and_new_weights_count(quick_fit):
    model = quick_fit(DATA, network="gp")
    before = model.predict(SOME)["sum"]
    with pytest.warns(OplearnWarning, match="out of distribution"):
        model.predict(SOME | {"a": 50.0}, extrapolate=True)
    for change in ({"a": 50.0}, {"a": np.nan}, {"fixed": 8}, {"a": np.ones(2)}, {"a": "1.5"}):
        with pytest.raises(OplearnError):
            model.predict(SOME | change)
    with torch.no_grad():
        model.network.outputs[1].basis.mean += 1
    assert (model.predict(SOME)["sum"] > before + 1).all()
    model.network.outputs[1].basis.mean.data.sub_(1)
    np.testing.assert_allclose(model.predict(SOME)["sum"], before)


FIELDS = np.exp(np.random.default_rng(0).normal(size=(30, 2, 9, 1, 12)))
GRID = oplearn.Grid(coordinates={"x": np.linspace(5, 1, 12), "y": np.linspace(0, 1, 9) ** 2})


@pytest.fixture(scope="module", params=["fno", "mlp"])
def of_fields(request, quick_fit):
    inputs = {"k": FIELDS, "a": X["a"][:30], "flat": np.full((30, 2, 9, 1, 12), 3.0)}
    data = Dataset(
        inputs,
        {"u": FIELDS.cumsum(2)},
        axes=dict.fromkeys(("k", "flat", "u"), "n c y x"),
        domain=GRID,
    )
    model = quick_fit(data, 1, request.param, {"scaling": {"k": "log"}})
    model.record["unusable"] = {}
    return model, {name: values[3:5] for name, values in inputs.items()}


def test_fields_in_any_order_of_axes_give_what_the_usual_way_gives(of_fields):
    model, some = of_fields
    quick, usual = model.predict(some), model.predict(some, batch_size=2)
    assert model._shortcut(some) is not None
    assert quick.fields == usual.fields
    np.testing.assert_array_equal(quick["u"], usual["u"])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("k", np.nan, "NaN"),
        ("k", np.inf, "infin"),
        ("k", -1, "positive"),
        ("k", 1e20, "fill value"),
        ("flat", 4, "never varied"),
    ],
)
def test_every_check_of_a_field_still_speaks(of_fields, name, value, message):
    model, some = of_fields
    with pytest.warns(OplearnWarning, match="out of distribution"):
        model.predict(some | {"k": 1000 * some["k"]})
    changed = some[name].copy()
    changed[1, 0, 2, 0, 3] = value
    with pytest.raises(OplearnError, match=message):
        model.predict(some | {name: changed})
