"""The network gp, against formulas, direct refits and known maps."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import gamma, kv

import oplearn
from oplearn import Dataset
from oplearn.data.schema import Schema
from oplearn.nn.gp import KERNELS, SETTINGS, bands, covariance
from oplearn.nn.gp_fitting import Kernel, _errors
from oplearn.nn.gp_likelihood import likelihood
from oplearn.operators.gp import GPOperator

pytestmark = pytest.mark.filterwarnings("ignore:Samples unlike")


def study(count, seed=0):
    """A load times a profile that depends on a stiffness, beside an input that does nothing."""
    random = np.random.default_rng(seed)
    load, k, idle = random.uniform([-1, 3, 0], [1, 10, 1], (count, 3)).T
    u = load[:, None] / (k[:, None] + 3 * np.linspace(0, 1, 12))
    return Dataset({"load": load, "k": k, "idle": idle}, {"u": u})


def tensors(data):
    fields = data.inputs | data.outputs
    return {k: torch.tensor(data.fields[k].pack(values)) for k, values in fields.items()}


def created(data, **limits):
    schema = Schema.of(data)
    arguments = GPOperator.default_arguments(schema, None) | {"steps": 30} | limits
    return GPOperator.create(schema, arguments, lambda: tensors(data))


@torch.no_grad()
def error(operator, data):
    fields = tensors(data)
    found = operator(fields, {"u": data.fields["u"].shape})["u"]
    return float((found - fields["u"]).norm() / fields["u"].norm())


@pytest.mark.parametrize(("name", "nu"), [("matern32", 1.5), ("matern52", 2.5), ("gaussian", 0)])
def test_the_covariance_follows_its_formula(name, nu):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 5, 3))
    s = dict(zip(SETTINGS, random.uniform(0.2, 2, (len(SETTINGS), 3)), strict=True))
    a, b, low, high = (np.arcsinh(s["bend"] * (v - s["pivot"])) for v in (x, y, -2, 2))
    a, b = (4 * (v - low) / (high - low) - 2 for v in (a, b))
    d = np.linalg.norm((a[:, None] - b) * s["inverse_length"], axis=2)
    r = np.sqrt(2 * nu) * d
    near = 2 ** (1 - nu) / gamma(nu) * r**nu * kv(nu, r) if nu else np.exp(-(d**2) / 2)
    expected = 1 + near * (1 + x * s["product"] ** 2 @ y.T) + x * s["linear"] ** 2 @ y.T
    expected += a * s["warped_linear"] ** 2 @ b.T
    settings = {k: torch.tensor(v) for k, v in s.items()}
    assert_allclose(covariance(name, settings, torch.tensor(x), torch.tensor(y)), expected, 1e-10)


def test_bands_hold_each_mode_once():
    for count in range(1, 70):
        assert [i for band in bands(count) for i in range(count)[band]] == list(range(count))


def test_few_runs_give_a_small_error():
    assert error(created(study(40)), study(50, 1)) < 2e-3


def test_it_contains_linear_regression():
    a = np.random.default_rng(0).normal(size=(90, 40))
    data = Dataset({"a": a}, {"u": a.cumsum(1)})
    assert error(created(data[:70]), data[70:]) < 1e-4


def test_leave_one_out_is_a_refit_without_the_sample():
    data = study(14)
    one, fields = created(data, modes=1), tensors(data)
    (process,), basis = one.network.outputs[0].processes, one.network.outputs[0].basis
    with torch.no_grad():
        x = one.network.features([fields[name] for name in data.inputs])
        y, K = basis.project(fields["u"].flatten(1)), process.covariance(x, x)
        noisy = K + process.noise * K.diagonal().mean() * torch.eye(14)
        total = 0
        for row in range(14):
            rest = np.delete(np.arange(14), row)
            direct = K[row, rest] @ torch.linalg.solve(noisy[rest][:, rest], y[rest])
            total += (direct - y[row]) ** 2
        kernel = Kernel(process.kernel, process.settings, process.noise)
        assert_allclose(_errors(kernel, x, y), total, rtol=1e-3)


def test_more_samples_help_with_the_kernels_kept():
    data, test = study(300), study(50, 1)
    operator = created(data[:20], centres=60)
    before = error(operator, test)
    operator.fit_all(lambda: (tensors(data[start : start + 70]) for start in range(0, 300, 70)))
    assert len(operator.network.centres) == 60
    assert error(operator, test) < before / 3


def test_constant_fields_and_repeated_runs():
    a = np.repeat(np.linspace(0, 1, 10), 2)
    inputs = {"a": a, "fixed": np.ones(20), "flat": np.ones((20, 40))}
    data = Dataset(inputs, {"u": a**2 + 1, "same": np.full((20, 40), 3.0)})
    found = oplearn.fit(data, network="gp", minutes=1e-4, quiet=True).predict(inputs)
    assert_allclose(found["u"], a**2 + 1, atol=1e-3)
    assert_allclose(found["same"], 3)


@pytest.mark.parametrize("name", KERNELS)
def test_the_slopes_of_the_likelihood_are_those_of_autograd(name):
    random = np.random.default_rng(0)
    x, y, shares = random.normal(size=(15, 3)), random.normal(size=(15, 2)), np.array([1, 0.4])
    settings = random.uniform(0.3, 1, (6, 3))
    settings[0, 1] = 0  # a feature that is not warped
    found = likelihood(name, settings, 0.01, x, y, shares)

    leaves = [torch.tensor(one, requires_grad=True) for one in (settings, np.array([0.01]))]
    matrix, y = Kernel(name, *leaves).matrix(torch.tensor(x)), torch.tensor(y)
    fits = (y * torch.linalg.solve(matrix, y)).sum(0)
    value = torch.tensor(shares) @ (15 * fits.log() + matrix.logdet()) / 2
    by_settings, by_noise = torch.autograd.grad(value, leaves)
    assert found.value == pytest.approx(value.item())
    assert found.settings == pytest.approx(by_settings.numpy(), rel=1e-6, abs=1e-9)
    assert found.noise == pytest.approx(by_noise.item())
