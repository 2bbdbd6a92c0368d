from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oplearn
from oplearn import Dataset, Grid, OplearnError, OplearnWarning, invert

X = np.linspace(0, 1, 33)
K = np.arange(4)
WAVES = np.cos(np.pi * np.outer(K, X))
SENSORS = 10 + 200 * X[[2, 9, 20, 30]]


def samples(count, seed, unlearnable=0.0):
    """Each of four standard normal modes is damped, and `rate` adds a slope."""
    random = np.random.default_rng(seed)
    c, rate = random.normal(size=(count, 4)), random.normal(5, 1, count)
    u = (c / (1 + K)) @ WAVES + np.outer(rate, X) + unlearnable * random.normal(size=(count, 33))
    return Dataset(
        {"a": c @ WAVES, "rate": rate}, {"u": u}, domain=Grid(200, origin=10), units={"u": "m"}
    )


@pytest.fixture(scope="module")
def model():
    return oplearn.fit(samples(1000, 0), network="linear", quiet=True)


def case(seed, **options):
    data = samples(1, seed, **options)
    return data.inputs["a"][0], data.inputs["rate"][0], data.outputs["u"][0, [2, 9, 20, 30]]


def test_it_is_the_exact_posterior_of_a_linear_gaussian_problem(model):
    _, rate, readings = case(1)
    found = invert(model, {"u": readings}, at=SENSORS, noise=0.2, known={"rate": rate})
    G = (WAVES / (1 + K[:, None]))[:, [2, 9, 20, 30]].T
    covariance = np.linalg.inv(np.eye(4) + G.T @ G / 0.2**2)
    mean = covariance @ G.T @ (readings - rate * X[[2, 9, 20, 30]]) / 0.2**2
    assert_allclose(found.estimate["a"], mean @ WAVES, atol=0.1)
    assert_allclose(found.spread["a"], np.sqrt(np.diag(WAVES.T @ covariance @ WAVES)), rtol=0.15)
    assert_allclose(found.readings["u"], readings, atol=0.2)
    assert found.explained


def test_a_scalar_beside_a_known_field(model):
    a, rate, readings = case(2)
    found = invert(model, {"u": readings}, at=SENSORS, noise=0.01, known={"a": a})
    assert found.estimate == {"rate": pytest.approx(rate, abs=1e-3)}
    assert found.spread["rate"] == pytest.approx(0.01 / np.linalg.norm(X[[2, 9, 20, 30]]), rel=0.15)


def test_the_models_own_error_is_allowed_for():
    model, scores = oplearn.fit(samples(600, 0, 0.3), network="linear", quiet=True), []
    for seed in range(1, 13):
        a, rate, readings = case(seed, unlearnable=0.3)
        found = invert(model, {"u": readings}, at=SENSORS, noise=0, known={"a": a})
        scores.append((found.estimate["rate"] - rate) / found.spread["rate"])
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.6


def test_readings_that_nothing_explains(model):
    with pytest.warns(OplearnWarning, match="explains the readings"):
        assert not invert(model, {"u": 1000 * case(1)[2]}, at=SENSORS, noise=0.1).explained


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("outside the domain", {"at": X[:4]}),
        ("call for", {"at": SENSORS[:3]}),
        ("where the sensors", {"at": None}),
        ("standard deviation", {"noise": -1}),
        ("Reading 1 of 'u'", {"readings": {"u": [1, np.nan, 1, 1]}}),
        ("no output 'a'", {"readings": {"a": [1] * 4}}),
        ("no input 'u'", {"known": {"u": 1}}),
        ("Nothing is left", {"known": {"a": 0, "rate": 5}}),
    ],
)
def test_refusals(model, message, changes):
    with pytest.raises(OplearnError, match=message):
        invert(model, **{"readings": {"u": [1] * 4}, "at": SENSORS, "noise": 0.1} | changes)


def test_the_command_reads_a_spreadsheets_table(model, run):
    def inverted(text, *options):
        Path("wells.csv").write_text(text, encoding="utf-8-sig")
        return run("invert", "m.safetensors", "wells.csv", "--out", "found.npz", *options)

    a, rate, readings = case(3)
    model.save("m.safetensors")
    np.save("a.npy", a[None])
    rows = [
        f"W{i};{x};{u:.6f};0,01" for i, (x, u) in enumerate(zip(SENSORS, readings, strict=True))
    ]
    table = "\r\n".join(["Survey", "well;X;u [m];noise", *rows, "dry;50;;"]).replace(".", ",")
    assert "It explains" in inverted(table, "--known", "a=a.npy")[1]
    assert np.load("found.npz")["rate"] == pytest.approx([rate], abs=1e-3)
    assert "is in cm" in inverted(table.replace("[m]", "[cm]"))[0]
    assert "needs a column 'x'" in inverted("y,u\n1,2", "--noise", 1)[0]
    assert "line 3" in inverted("x,u\n20,1\n,2", "--noise", 1)[0]
    assert "once" in inverted(table, "--noise", 1)[0]


def test_a_scalar_may_leave_the_range_of_training_but_not_in_silence(model):
    a, rate, readings = case(2)
    readings = readings + (10 - rate) * X[[2, 9, 20, 30]]
    with pytest.warns(OplearnWarning, match="outside the range of training|explains"):
        found = invert(model, {"u": readings}, at=SENSORS, noise=0.01, known={"a": a})
    assert found.estimate["rate"] == pytest.approx(10, abs=0.01)


@pytest.mark.filterwarnings("ignore:No input like", "ignore:The estimate")
def test_other_units_of_positions_and_of_known_inputs_are_noticed(model):
    _, rate, readings = case(2)
    with pytest.warns(OplearnWarning, match="in one corner"):
        invert(model, {"u": readings}, at=10 + SENSORS / 1000, noise=0.1)
    with pytest.warns(OplearnWarning, match="'rate' has values far outside .* in what is known"):
        invert(model, {"u": readings}, at=SENSORS, noise=0.1, known={"rate": 1000 * rate})


def test_each_output_has_its_own_noise_and_a_constant_one_tells_nothing(run):
    rate = np.linspace(1, 2, 40)
    data = Dataset({"rate": rate}, {"p": 1e5 * rate, "q": 1e-7 * rate, "z": 0 * rate})
    model = oplearn.fit(data, network="linear", quiet=True)
    with pytest.raises(OplearnError, match="each of p, q needs its own noise"):
        invert(model, {"p": 1.2e5, "q": 1.4e-7}, noise=1)
    with pytest.raises(OplearnError, match="'z' never varied"):
        invert(model, {"z": 5}, noise=1)
    model.save("m.safetensors")
    Path("s.csv").write_text("p,q\n1.2e5,1.4e-7\n1.2e5,1.4e-7\n")
    noise = ["--noise", "p=1e5", "--noise", "q=1e-11"]
    assert run("invert", "m.safetensors", "s.csv", *noise, "--out", "found.npz")[0] == 0
    assert np.load("found.npz")["rate"] == pytest.approx(1.4, abs=1e-3)
