import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from oplearn import Dataset, Grid
from oplearn.data.axis import positions
from oplearn.data.metrics import Evaluation, relative_errors
from oplearn.data.regression import principal_components, ridge
from oplearn.data.spectrum import power_by_wavenumber
from oplearn.data.symmetry import symmetry_group


@pytest.mark.parametrize("nodes", ["endpoints", "left", "centres"])
@pytest.mark.parametrize("boundary", ["free", "periodic"])
def test_interpolation_is_of_fourth_order(nodes, boundary):
    (axis,), targets = Grid(boundary=boundary, nodes=nodes).axes, np.linspace(0, 1, 997)

    def error(count):
        values = np.sin(2 * np.pi * positions(count, nodes) + 1)
        exact = np.sin(2 * np.pi * targets + 1)
        return np.abs(axis.interpolation(count, targets) @ values - exact).max()

    assert np.log2(error(80) / error(160)) == pytest.approx(4, abs=0.25)


@given(st.integers(-250, 250))
def test_the_relative_error_has_no_unit(exponent):
    truth, guess = np.array([[3.0, 4.0], [0, 0]]), np.array([[3.0, 5.0], [1, 1]])
    errors = relative_errors(guess * 10.0**exponent, truth * 10.0**exponent)
    found = Evaluation({"u": errors})
    assert found.relative_l2["u"] == pytest.approx(0.2)
    assert found.zero_targets == {"u": 1}


def test_a_broken_prediction_is_not_taken_for_a_zero_target():
    assert relative_errors(np.array([[np.nan, 1]]), np.ones((1, 2))) == np.inf


def test_principal_components_agree_with_scikit_learn():
    X = np.random.default_rng(0).normal(size=(30, 2500)) * np.linspace(5, 1, 30)[:, None] + 7
    ours, theirs = principal_components(X, 6), PCA(6, svd_solver="full").fit(X)
    assert np.allclose(ours.singular, theirs.singular_values_)
    assert np.allclose(np.abs(ours.directions @ theirs.components_.T), np.eye(6), atol=1e-5)


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-5), (1, 0.3)])
def test_ridge_recovers_a_linear_map_and_shrinks_under_noise(noise, tolerance):
    random = np.random.default_rng(1)
    X, W = random.normal(size=(80, 20)), random.normal(size=(20, 1500))
    Y = X @ W + 3 + noise * random.normal(size=(80, 1500))
    components = principal_components(X, 80)
    found = components.directions.T @ ridge(components, Y)[1]
    plain = np.linalg.lstsq(X - X.mean(0), Y - Y.mean(0))[0]
    assert np.linalg.norm(found - W) < tolerance * np.linalg.norm(W)
    assert not noise or np.linalg.norm(found - W) < np.linalg.norm(plain - W)


@pytest.mark.parametrize("grid", [Grid(boundary="periodic"), Grid(nodes="centres")])
def test_a_wave_has_all_its_power_at_its_wavenumber(grid):
    x = grid.axes[0].coordinates(32)
    wave = np.outer(np.cos(2 * np.pi * 3 * x), np.cos(2 * np.pi * 4 * x))[None]
    power = power_by_wavenumber(Dataset({"u": wave}, domain=grid).fields["u"], wave[..., None])
    assert power[5] == pytest.approx(np.square(wave).sum())


def test_two_mirrors_generate_the_eight_symmetries_of_the_square():
    a = np.arange(25).reshape(5, 5)
    group = symmetry_group(["flip x", "swap x y"], Dataset({"a": a[None]}).fields)
    expected = {np.rot90(side, turns).tobytes() for side in (a, a.T) for turns in range(4)}
    assert {a.ravel()[element["a"].source].tobytes() for element in group} == expected
