"""What `fit` states of a model holds for new designs."""

import itertools
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oplearn
from oplearn import Dataset, OplearnWarning, Points, Surrogate
from oplearn.training import loop

pytestmark = pytest.mark.usefixtures("undrawn")

X = np.linspace(0, 1, 20)
NEW = np.random.default_rng(0).uniform(size=(200, 3))


def fin(designs):
    air, rise, m = (np.array([280, 50, 1]) + designs * [20, 100, 4]).T[:, :, None]
    temperature = air + rise * np.cosh(m * (1 - X)) / np.cosh(m)
    return Dataset(dict(zip("abc", designs.T, strict=True)), {"T": temperature})


def sweep(levels):
    return np.array(list(itertools.product(np.linspace(0, 1, levels), repeat=3)))


def test_the_whole_default_path_on_a_sweep(tmp_path):
    model = oplearn.fit(fin(sweep(4)), minutes=0.06, coverage=0.9, out=tmp_path, quiet=True)
    new = model.evaluate(fin(NEW))
    assert new.max_error["T"] < model.record["max_error"]["validation"]["T"] < 30
    assert new.coverage["T"] > 0.9
    assert model.record["samples"]["training"] == 64
    assert Surrogate.load(tmp_path).record["held_out"] == model.record["held_out"]


def test_a_gaussian_process_matches_a_cubic_between_the_levels():
    model = oplearn.fit(fin(sweep(5)), validation=fin(NEW), network="gp", quiet=True)
    assert model.record["max_error"]["validation"]["T"] < 1


def test_one_input_at_a_time_gets_no_error_and_no_band():
    designs = np.vstack([np.zeros(3), np.kron(np.eye(3), np.linspace(0.2, 1, 5)[:, None])])
    with pytest.warns(OplearnWarning) as caught:
        model = oplearn.fit(fin(designs), network="linear", coverage=0.8, quiet=True)
    assert "how the inputs act together" in str(caught[0].message)
    assert (list(model.record["relative_l2"]), model.promise) == (["training"], None)


def test_a_closed_forms_error_is_that_of_its_own_folds():
    """Each run's error is worked out again, by least squares without its fold."""
    designs = np.random.default_rng(1).uniform(size=(30, 3))
    y = 3 + designs @ [1, 2, 3] + 1e-3 * np.sin(20 * designs[:, 0])
    data = Dataset(dict(zip("abc", designs.T, strict=True)), {"y": y})
    record, design = (
        oplearn.fit(data, network="linear", quiet=True).record,
        np.c_[designs, 1 + 0 * y],
    )
    misses = []
    for rows in record["held_out"]:
        slopes = np.linalg.lstsq(np.delete(design, rows, 0), np.delete(y, rows), rcond=None)[0]
        misses += list(design[rows] @ slopes - y[rows])
    assert record["rmse"]["validation"]["y"] == pytest.approx(
        np.mean(np.square(misses)) ** 0.5, 0.01
    )


@pytest.mark.parametrize("minutes", [1e-4, 0.01])
def test_the_stated_error_is_the_delivered_models_however_short_the_time(minutes):
    model = oplearn.fit(fin(NEW[:30]), minutes=minutes, quiet=True)
    stated = model.record["relative_l2"]["validation"]["T"]
    assert 1 / 30 < model.evaluate(fin(NEW[30:])).relative_l2["T"] / stated < 5


def test_under_ten_runs_a_bound_is_stated(run):
    oplearn.save(fin(NEW[:7]), "runs.npz")
    words = "--inputs", "a,b,c", "--outputs", "T", "--network", "linear", "--out", "m"
    assert "at most" in run("fit", "runs.npz", *words)[1]
    model = Surrogate.load("m")
    assert model.evaluate(fin(NEW[7:])).rmse["T"] < model.record["rmse"]["validation"]["T"]


def test_one_unusable_output_does_not_block_the_others(run):
    a, noise = np.random.default_rng(0).normal(size=(2, 40))
    np.savez("runs.npz", a=a, y=2 * a, noise=noise)
    words = "--inputs", "a", "--outputs", "y,noise", "--network", "linear", "--out", "m"
    assert not run("fit", "runs.npz", *words)[0]
    assert not run("predict", "m", "runs.npz", "--out", "p.npz")[0]
    assert_allclose(np.load("p.npz")["y"], 2 * a, atol=0.2)  # the noise raises the shared ridge
    assert "noise" not in np.load("p.npz")
    assert list(Surrogate.load("m").predict({"a": 0.5}, strict=True)) == ["y"]


@pytest.mark.parametrize(("noise", "vectors"), [(1e-18, []), (1e-7, ["U"])])
def test_noise_in_an_unused_component_spoils_nothing(noise, vectors):
    def error(noise):
        plane = np.asarray(fin(NEW[:60]).outputs["T"]) / 400
        z = noise * np.random.default_rng(0).normal(size=plane.shape)
        inputs, outputs = fin(NEW[:60]).inputs, {"U": np.stack([plane, plane**2, z], -1)}
        data = Dataset(inputs, outputs, domain=Points(np.c_[X, X**2, X**3]), vectors=vectors)
        options = {"network": "gp", "recipe": {"steps": 8}, "quiet": True}
        return oplearn.fit(data[:30], validation=data[30:], **options).record["rmse"]["validation"]

    assert error(noise)["U"] < 1.5 * error(0)["U"]


def test_points_that_move_with_the_shape_get_a_closed_form():
    height, load = NEW[:40, :2].T[:, :, None] + 1
    points = np.stack([X + 0 * height, height * np.sin(3 * X)], -1)
    inputs = {"height": height[:, 0], "load": load[:, 0]}
    data = Dataset(inputs, {"u": load * np.exp(-height * X)}, domain=Points(points))
    model = oplearn.fit(data[:20], epochs=1, quiet=True)
    assert model.evaluate(data[20:]).relative_l2["u"] < 0.005


@pytest.mark.parametrize(
    "law",
    [lambda x: np.sin(np.pi * (23 * x + 0.5) / 24), lambda x: np.cos(2 * np.pi * 23 * x / 24 + 1)],
)
def test_a_boundary_that_is_found_moves_no_node(law):
    x, size = np.linspace(0, 1, 24), np.linspace(1, 2, 12)
    model = oplearn.fit(
        Dataset({"size": size}, {"u": np.outer(size, law(x))}), network="linear", quiet=True
    )
    assert model.record["notes"][0].startswith("Found in the data")
    assert_allclose(model.predict({"size": 1.5}, at=x[:, None])["u"][0], 1.5 * law(x), atol=1e-5)


def test_the_shapes_of_a_start_are_not_held_out_on_finer_meshes(quick_fit):
    def plates(shapes, n):
        points = [np.mgrid[0 : a : n * 1j, 0 : b : n * 1j].reshape(2, -1).T for a, b in shapes]
        return Dataset({}, {"u": [x[:, 0] for x in points]}, domain=Points(points))

    shapes = 1 + NEW[:20, :2]
    first = quick_fit(plates(shapes[:10], 4), 1, validation=plates(1 + NEW[20:22, :2], 4))
    model = oplearn.fit(plates(shapes, 6), start=first, network="transformer", epochs=1, quiet=True)
    assert min(model.record["held_out"][0]) >= 10


def test_ctrl_c_in_the_last_step_is_not_lost(toy, quick_fit, tmp_path, monkeypatch):
    def pressing(state, checkpoint, save=loop.State.save):
        if state.log.history[-1]["share"] == 1:
            signal.raise_signal(signal.SIGINT)
        return save(state, checkpoint)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="resume"):  # noqa: PT012
        patch.setattr(loop.State, "save", pressing)
        quick_fit(toy(), out=tmp_path)
    assert quick_fit(toy(), out=tmp_path, resume=True).record["training"]["ending"] == "finished"


def test_the_progress_runs_through_every_stage(toy, monkeypatch, capsys):
    monkeypatch.setattr("oplearn.base.progress.LOG_SECONDS", 0)
    oplearn.fit(toy(26), epochs=2)
    lines = [line for line in capsys.readouterr().err.splitlines() if "% " in line[:13]]
    shares = [int(line.split()[1].strip("%")) for line in lines]
    assert (shares == sorted(shares), shares[-1]) == (True, 100)
    assert all(any(word in line for line in lines) for word in ("gp", "network 1", "scoring"))


@pytest.mark.parametrize("jitter", [0, 1e-6, 2e-3])
def test_a_value_between_the_only_two_levels_is_flagged(jitter):
    a, b = 1 + np.arange(20) % 2 + jitter * NEW[:20, 0], NEW[:20, 1]
    model = oplearn.fit(Dataset({"a": a, "b": b}, {"y": a + b}), network="linear", quiet=True)
    assert "a takes only 2 values" in model.record["notes"][0]
    assert_allclose(model.predict({"a": 2.0, "b": 0.5}, strict=True)["y"], 2.5, atol=1e-4)
    with pytest.warns(OplearnWarning, match="between the only two levels"):
        model.predict({"a": 1.5, "b": 0.5})


def test_on_a_sweep_the_users_validation_samples_calibrate_the_band():
    options = {"network": "gp", "recipe": {"steps": 8}, "coverage": 0.9, "quiet": True}
    model = oplearn.fit(fin(sweep(4)), validation=fin(NEW[:60]), **options)
    assert model.evaluate(fin(NEW[60:])).coverage["T"] > 0.8
    with pytest.raises(oplearn.OplearnError, match="There are 5 for validation"):
        oplearn.fit(fin(sweep(4)), validation=fin(NEW[:5]), **options)
