import base64
import io
import json
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.image import imread

import oplearn
from oplearn import Dataset
from oplearn.analysis.validity import influences
from oplearn.report import panels
from oplearn.report.benchmark_table import _figure
from oplearn.report.verdict import verdict
from oplearn.workflows import results


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text, self.code = set(), [], "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]
        self.code += [""] * (tag == "pre")

    def handle_data(self, data):
        self.text += data
        if self.lasttag == "pre" and not self.code[-1]:
            self.code[-1] = data


@pytest.mark.parametrize("shape", [(12,), (8, 9), (5, 6, 7)], ids=str)
def test_the_page_holds_its_own_pictures(toy, quick_fit, tmp_path, shape):
    quick_fit(toy(30, shape), 1, out=tmp_path)
    page = Page(tmp_path / "report.html")
    assert len(page.links) == 6
    for link in page.links:
        picture = imread(io.BytesIO(base64.b64decode(link.removeprefix("data:image/png;base64,"))))
        assert picture.std() > 0.05


def test_names_stay_text_and_the_run_can_be_repeated(toy, quick_fit, tmp_path, monkeypatch):
    data, names = toy(12), ["<script>alert(1)</script>", r"$\frac{$ 圧力", '"><img src=x>']
    outputs = {names[1]: data.outputs["u"] + 9, names[2]: data.outputs["u"][:, 0]}
    data = Dataset({names[0]: data.inputs["a"]}, outputs, units={names[0]: "<b>$m$</b>"})
    model = quick_fit(data, recipe={"scaling": {names[1]: "log"}}, seed=4, out=tmp_path)
    page = Page(tmp_path / "report.html")
    assert not page.tags & {"script", "b"}
    assert all(link.startswith("data:") for link in page.links)
    assert all(name in page.text for name in names)

    call, recipe = page.code
    monkeypatch.chdir(tmp_path)
    (tmp_path / "recipe.toml").write_text(recipe, encoding="utf-8")
    again = eval(call.replace(")", ", device='cpu')"), {"oplearn": oplearn, "data": data})
    assert again.record["relative_l2"] == json.loads(json.dumps(model.record))["relative_l2"]


def test_truth_and_prediction_share_a_scale(toy, quick_fit):
    data = toy(12, (8, 9))
    model = quick_fit(data)
    findings = results._findings(model._engine, data, model.evaluate(data))
    worst = model.evaluate(data).per_sample["u"].argmax()
    figure = panels.prediction_figure(findings, "worst")
    given, truth, guess, error = (axes.collections[0] for axes in figure.axes[:4])
    assert np.array_equal(given.get_array(), data.inputs["a"][worst])
    assert truth.get_clim() == guess.get_clim()
    assert np.allclose(error.get_array(), guess.get_array() - truth.get_array())
    assert all(mesh.colorbar for mesh in (given, truth, guess, error))


@pytest.mark.parametrize(
    ("test", "training", "linear", "words"),
    [
        (0.01, 0.009, 0.1, ["10 times below that of linear regression", "more time should help"]),
        (0.05, 0.005, 0.1, ["beats every", "overfitting", "more data would help"]),
        (0.05, 0.05, 0.001, ["linear regression is better"]),
        (0.1, 0.1, 0.1, ["as good as linear regression"]),
        (0.49, 0.1, 0.6, ["does not beat the mean field"]),
        (None, 0.1, 0.1, ["not finite"]),
    ],
)
def test_the_verdict(test, training, linear, words):
    record = {
        "scored_on": "test",
        "relative_l2": {"test": {"u": test}, "training": {"u": training}},
        "baselines": {"mean": {"u": 0.5}, "linear": {"u": linear}},
        "samples": {"test": 100},
        "zero_targets": {"u": 0},
        "training": {"ending": "finished", "history": [{}]},
    }
    assert all(phrase in verdict(record)["u"] for phrase in words)


@pytest.mark.parametrize(
    ("value", "digits", "text"), [(0.12, 3, "0.120"), (1630.0, 2, "1600"), (0.99e-4, 1, "0.0001")]
)
def test_the_benchmarks_figures_have_the_digits_asked_for(value, digits, text):
    assert _figure(value, digits) == text


def test_the_first_screen_has_errors_in_units_valid_ranges_and_what_matters(quick_fit, tmp_path):
    load, idle = np.random.default_rng(0).uniform([100, 1], [200, 2], (30, 2)).T
    u = load[:, None, None, None] ** 2 * np.ones((6, 5, 3)) * [1, 2, 0] / 100
    labels = {"axes": {"u": "n x y c"}, "units": {"u": "MPa", "load": "kN"}}
    data = Dataset({"load": load, "idle": idle}, {"u": u}, **labels)
    model = quick_fit(data[:20], network="linear", test=data[20:], out=tmp_path)
    errors = np.abs(model.predict(data[20:])["u"] - u[20:])
    first = Page(tmp_path / "report.html").text.partition("Predicted against true")[0]
    assert "from load and idle" in first
    assert f"{np.sqrt(np.mean(errors**2)):.2g} MPa{errors.max():.2g} MPa" in first
    assert f"{load[:20].min():.4g} to {load[:20].max():.4g} kN" in first
    assert influences(model._engine, data)["u"]["load"] > 0.99
    findings = results._findings(model._engine, data, model.evaluate(data))
    titles = [axes.get_title() for axes in panels.prediction_figure(findings, "worst").axes]
    assert [title for title in titles if "true" in title] == ["true u[0] (MPa)", "true u[1] (MPa)"]


def test_a_vector_is_drawn_as_its_length_with_arrows(quick_fit):
    speed = np.linspace(1, 2, 12)
    v = speed[:, None, None, None] * np.ones((9, 8, 2)) * [3, -4]
    data = Dataset({"speed": speed}, {"v": v}, axes={"v": "n x y c"}, vectors=["v"])
    model = quick_fit(data, network="linear")
    findings = results._findings(model._engine, data, model.evaluate(data))
    lengths, arrows = panels.prediction_figure(findings, "median").axes[0].collections
    own = findings.examples["median"].given["speed"].item()
    assert np.allclose(lengths.get_array(), 5 * own)
    assert np.allclose([arrows.U / 3, arrows.V / -4], own)


def test_a_scalar_state_is_drawn_at_the_times_after_its_start(quick_fit):
    decay = np.outer(np.linspace(1, 2, 12), 0.8 ** np.arange(4))
    data = Dataset.trajectories({"e": decay}, time_step=0.5)
    model = quick_fit(data, network="linear")
    findings = results._findings(model._engine, data, model.evaluate(data))
    given, truth = (axes.lines[0] for axes in panels.prediction_figure(findings, "worst").axes[:2])
    assert (list(given.get_xdata()), given.get_marker()) == ([0], "o")
    assert list(truth.get_xdata()) == [0.5, 1, 1.5]
