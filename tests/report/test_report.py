import base64
import io
import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from matplotlib.image import imread
from playwright.sync_api import expect

import oplearn
from oplearn import Dataset
from oplearn.analysis.validity import influences
from oplearn.data.field import Field
from oplearn.data.schema import Schema
from oplearn.data.space import Cloud, Lattice
from oplearn.fitting import race
from oplearn.fitting.scoring import Scored
from oplearn.fitting.table import Table
from oplearn.operators.invariants import von_mises
from oplearn.report import panels
from oplearn.report.benchmark_table import _figure
from oplearn.report.canvas import canvas_of
from oplearn.report.shown import Shown, dips, scale_of, shown_in
from oplearn.report.verdict import next_step, verdict
from oplearn.workflows.findings import findings_of


def found_by(model, data):
    return findings_of(model._engine, Scored(model._engine, data, model.evaluate(data)))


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
    assert len(page.links) == 8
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
    findings = found_by(model, data)
    median = model.evaluate(data).per_sample["u"].argsort()[len(data) // 2]
    figure = panels.prediction_figure(findings)
    given, truth, guess, error = (axes.collections[0] for axes in figure.axes[:4])
    assert np.array_equal(given.get_array(), data.inputs["a"][median])
    assert truth.get_clim() == guess.get_clim()
    assert np.allclose(error.get_array(), guess.get_array() - truth.get_array())
    assert all(mesh.colorbar for mesh in (given, truth, guess, error))


@pytest.mark.parametrize(
    ("test", "training", "linear", "words"),
    [
        (0.01, 0.009, 0.1, ["10 times below that of linear regression", "more time should help"]),
        (0.05, 0.005, 0.1, ["beats every other", "overfitting", "more data would help"]),
        (0.05, 0.05, 0.001, ["linear regression is better"]),
        (0.1, 0.1, 0.1, ["as good as linear regression"]),
        (0.49, 0.1, 0.6, ["does not clearly beat the mean field"]),
        (0.51, 0.1, 0.6, ["does not beat the mean field"]),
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
    trained = np.abs(model.predict(data[:20])["u"] - u[:20])
    worst = max(errors.max(), trained.max())
    assert f"0 to {u.max():.3g} MPa{np.sqrt(np.mean(errors**2)):.2g} MPa{worst:.2g} MPa" in first
    assert f"{load[:20].min():.4g} to {load[:20].max():.4g} kN" in first
    assert influences(model._engine, "u")["load"] > 0.99
    findings = found_by(model, data)
    titles = [axes.get_title() for axes in panels.prediction_figure(findings).axes]
    assert [title for title in titles if "true" in title] == ["true u[0] (MPa)", "true u[1] (MPa)"]


def test_a_vector_is_drawn_as_its_length_with_arrows(quick_fit):
    speed = np.linspace(1, 2, 12)
    v = speed[:, None, None, None] * np.ones((9, 8, 2)) * [3, -4]
    data = Dataset({"speed": speed}, {"v": v}, axes={"v": "n x y c"}, vectors=["v"])
    model = quick_fit(data, network="linear")
    findings = found_by(model, data)
    lengths, arrows = panels.prediction_figure(findings).axes[0].collections
    own = findings.median.given["speed"].item()
    assert np.allclose(lengths.get_array(), 5 * own)
    assert np.allclose([arrows.U / 3, arrows.V / -4], own)


def test_a_scalar_state_is_drawn_at_the_times_after_its_start(quick_fit):
    decay = np.outer(np.linspace(1, 2, 12), 0.8 ** np.arange(4))
    data = Dataset.trajectories({"e": decay}, time_step=0.5)
    model = quick_fit(data, network="linear")
    findings = found_by(model, data)
    given, truth = (axes.lines[0] for axes in panels.prediction_figure(findings).axes[:2])
    assert (list(given.get_xdata()), given.get_marker()) == ([0], "o")
    assert list(truth.get_xdata()) == [0.5, 1, 1.5]


def test_a_hot_spot_on_a_face_of_a_block_is_shown_and_named(quick_fit, tmp_path):
    power = np.linspace(1, 2, 12)
    T = np.full((12, 5, 6, 7), 300.0)
    T[:, 1, 5, 6] += 50 * power**2
    labels = {"domain": oplearn.Grid((4, 10, 3)), "units": {"T": "K"}}
    data = Dataset(
        {"power": power}, {"T": T, "cool": T[:, 1, 5, 6] - 5, "top": T[:, 1, 5, 6]}, **labels
    )
    model = quick_fit(data, network="linear", out=tmp_path)
    text = Page(tmp_path / "report.html").text
    assert text.count("at x = 1, y = 10, z = 3") == 2
    assert "For the peak of T, trust" in text
    assert "top is off by" in text
    true, predicted, error = panels.prediction_figure(found_by(model, data)).axes[:3]
    assert min(axes.collections[0].get_array().max() for axes in (true, predicted)) > 350
    assert np.abs(error.collections[0].get_array()).max() > 0.1
    assert list(true.lines[0].get_xydata()[0]) == [1, 10]


def test_a_well_is_ringed_and_its_error_is_stated(quick_fit, tmp_path):
    rate = np.linspace(1, 2, 12)
    head = np.full((12, 5, 6), 50.0)
    head[:, 3, 1] -= 4 * rate**2
    data = Dataset({"rate": rate}, {"head": head}, domain=oplearn.Grid((4, 5)), units={"head": "m"})
    model = quick_fit(data[::2], network="linear", test=data[1::2], out=tmp_path)
    error = np.abs(model.predict(data[1::2])["head"] - head[1::2])[:, 3, 1].mean()
    text = Page(tmp_path / "report.html").text
    assert "The lowest value of head is 34 m, at x = 3, y = 1" in text
    assert f"of the lowest value, {error:.2g} m" in text


def test_each_output_has_its_own_worst_run_and_the_side_of_its_peak(quick_fit, tmp_path):
    a, x = np.linspace(1, 2, 24), np.linspace(0, 1, 5)
    u, v = np.outer(a, x), np.outer(a, 1 - x)
    data = Dataset({"a": a}, {"u": u, "v": v}, names=[f"case{k}" for k in range(24)])
    u, v = u[1::2].copy(), v[1::2].copy()
    u[:, 4] += 0.01
    u[3, 4], v[8, 1] = 9, 5
    test = Dataset({"a": a[1::2]}, {"u": u, "v": v}, names=data.names[1::2])
    quick_fit(data[::2], network="linear", test=test, out=tmp_path)
    text = Page(tmp_path / "report.html").text
    assert "The worst run for u case7" in text
    assert "The worst run for v case17" in text
    assert f"Its largest error is {0.75 * a[17] - 5:.2g}, at x = 0.25" in text
    assert "too low in 12 of 12 runs" in text


def test_the_influences_are_those_of_sensitivity(quick_fit):
    a, b = np.random.default_rng(0).uniform(0, 1, (2, 40))
    model = quick_fit(Dataset({"a": a, "b": b}, {"y": 2 * a + b}), network="linear")
    shares = influences(model._engine, "y")
    assert shares == pytest.approx(oplearn.sensitivity(model, "y", samples=512).total)
    assert shares == pytest.approx({"a": 0.8, "b": 0.2}, abs=0.04)


def test_a_history_is_shown_at_its_peak_with_its_valid_times(quick_fit, tmp_path):
    a, times = np.linspace(1, 2, 6), np.array([0, 10, 20, 40.0])
    u = np.einsum("n,t,p->ntp", a, [0, 3, 2, 1], [1, 2, 4, 3])
    square = oplearn.Points([[0, 0], [2, 0], [2, 1], [0, 1]], cells=[[0, 1, 2], [0, 2, 3]])
    labels = {"axes": {"u": "n t p"}, "units": {"points": "mm"}}
    quick_fit(Dataset({"a": a}, {"u": u}, domain=square, times=times, **labels), out=tmp_path)
    text = Page(tmp_path / "report.html").text
    assert "at x = 2 mm, y = 1 mm, t = 10." in text
    assert "time 0 to 40" in text
    assert "runs are too few to learn" in text.partition("How far off")[0]


def test_nothing_is_said_of_a_network_that_was_discarded(tmp_path):
    a = np.random.default_rng(0).uniform(0, 1, 30)
    noise = 0.01 * np.random.default_rng(1).normal(size=30)
    model = oplearn.fit(Dataset({"a": a}, {"y": a + noise}), epochs=1, out=tmp_path, quiet=True)
    assert model.record["training"]["history"]
    assert "mlp" not in model.record["chosen"]["y"]
    text = Page(tmp_path / "report.html").text
    assert not any(words in text for words in ("Learning curves", "Training steps", "try '"))


def test_nothing_is_said_of_networks_that_a_formula_has_replaced(monkeypatch):
    usual = race.Race.weights
    monkeypatch.setattr(
        race.Race,
        "weights",
        lambda self, net=None: usual(self) | ({"top": {net: 1.0}} if net else {}),
    )
    random = np.random.default_rng(0)
    a = random.normal(size=(20, 1)) * np.linspace(0, 1, 8) + random.normal(size=(20, 1))
    data = Dataset({"a": a}, {"u": 2 * a})
    record = oplearn.fit(data, quantities={"top": "max(u)"}, epochs=1, quiet=True).record
    assert len(record["training"]["stages"]) > 1
    assert record["chosen"]["top"] == {"its formula": 1.0}
    assert not [note for note in record["notes"] if "network" in note]


def test_an_exact_model_gets_no_advice_to_try_another(tmp_path):
    a = np.linspace(1, 2, 20)
    oplearn.fit(Dataset({"a": a}, {"y": 3 * a + 1e-5 * a**2}), network="linear", out=tmp_path)
    text = Page(tmp_path / "report.html").text
    assert "is better on these runs" in text
    assert "try '" not in text


def test_a_network_that_had_no_time_is_not_taken_for_one_that_lacks_runs():
    a = np.random.default_rng(0).normal(size=(30, 32))
    model = oplearn.fit(Dataset({"a": a}, {"u": a + np.tanh(a) ** 2}), epochs=1, quiet=True)
    assert next_step(model.record, "u") == "more time"
    model.record["training"]["history"][-1]["training"]["u"] /= 10  # Now its curves part.
    assert "too short" not in verdict(model.record)["u"]


def test_the_round_off_of_a_plane_flow_is_not_drawn():
    field = Field(("p", "c"), Cloud((3,)), components=3)
    U = np.array([[1, 0.1, 1e-17], [2, -0.1, -3e-17], [3, 0, 0]])
    assert [one.title for one in shown_in("U", field, U)] == ["U[0]", "U[1]"]


def test_von_mises_and_the_bound_on_its_change():
    shown = Shown("S", Field((), Lattice(), components=6, kind="tensor"), None)
    assert shown.of(np.array([[7.0, 0, 0, 0, 0, 0], [5, 5, 5, 0, 0, 1]])) == pytest.approx(
        [7, 3**0.5]
    )
    stress, change = np.random.default_rng(0).normal(size=(2, 1000, 6))
    assert shown.of(stress) == pytest.approx(von_mises(torch.tensor(stress)).numpy().ravel())
    moved = np.abs(shown.of(stress + change) - shown.of(stress))
    assert (moved <= shown.most_of(np.abs(change))).all()


def test_logarithmic_colours_do_not_flatten_a_hot_spot():
    values = np.append(np.linspace(1, 3, 99), 900)
    assert scale_of(values, True)(3) < 0.01
    assert scale_of(np.geomspace(1e-6, 1e-2, 101), True)(1e-4) == pytest.approx(0.5, abs=0.01)


def test_a_component_that_is_always_zero_has_no_wider_band_than_the_others(quick_fit):
    a = np.linspace(1, 2, 10)
    v = 1e-6 * a[:, None, None] ** 2 * np.ones((5, 3)) * [1, 2, 0]
    model = quick_fit(Dataset({"a": a}, {"v": v}, axes={"v": "n x c"}), network="linear")
    new = Dataset({"a": a + 0.01}, {"v": v}, axes={"v": "n x c"})
    lower, upper = oplearn.calibrate(model, new, coverage=0.9).interval({"a": 1.5})["v"]
    assert (upper - lower)[..., 2].max() < 1.001 * (upper - lower)[..., 1].max() < 1e-5


def test_units_may_be_listed_with_commas(run, toy, undrawn):
    oplearn.save(toy(6), "runs.h5")
    run("fit", "runs.h5", "--units", "a=m,u=kPa", "--network", "linear", "--out", "model")
    assert oplearn.Surrogate.load("model").record["units"] == {"u": "kPa"}


@pytest.mark.parametrize("widest", [0.2, 0.6])
def test_points_in_rows_that_are_far_apart_leave_no_stripes(widest):
    x, y = np.meshgrid(np.cumsum(np.geomspace(0.02, widest, 60)), np.linspace(0, 1, 25))
    canvas = canvas_of(np.c_[x.ravel(), y.ravel()], {})
    assert np.isfinite(canvas.image(x)).all()


def test_more_time_is_advised_where_no_gaussian_process_was_tried():
    a = np.random.default_rng(0).uniform(-1, 1, (2, 30))
    data = Dataset({"a": a[0], "b": a[1]}, {"y": a[0] + np.sin(2 * a[1]) / 3})
    record = oplearn.fit(data, minutes=1e-4, quiet=True).record
    assert record["chosen"] == {"y": {"linear": 1.0}}
    assert next_step(record, "y") == "more time"


@pytest.mark.slow
def test_the_report_in_a_browser(quick_fit, visit, tmp_path):
    """Six runs of a block with a hot face and of nine scalars, and a test run that is too hot."""
    name, power = "<b>T</b>", np.linspace(1, 2, 12)
    T = np.full((12, 5, 6, 7), 300.0)
    T[:, 1, 5, 6] += 50 * power + np.arange(12) % 2 + 6 * (power == 2)
    outputs = {name: T} | {f"flux{k}": k * power for k in range(1, 10)}
    labels = {"domain": oplearn.Grid((4, 10, 3)), "units": {name: "K", "power": "W"}}
    data = Dataset({"power": power}, outputs, names=[f"case{k}" for k in range(12)], **labels)
    quick_fit(data[::2], network="linear", test=data[1::2], out=tmp_path)

    with visit((tmp_path / "report.html").as_uri()) as page:
        expect(page.get_by_text("6 runs are too few")).to_be_in_viewport()
        rows = page.locator(".accuracy tr")
        expect(rows).to_have_count(1 + 10)
        expect(rows.last).to_be_in_viewport(ratio=1)
        cells = [name, "300 to 407 K", "7 K, in case11", "2 K, too low in 6 of 6 runs"]
        expect(rows.nth(1).get_by_role("cell")).to_contain_text(cells)
        expect(page.get_by_role("heading", name=f"The worst run for {name} case11")).to_be_visible()
        expect(page.get_by_text("is -7 K, at x = 1, y = 10, z = 3")).to_be_visible()
        widths = page.get_by_role("img").evaluate_all("all => all.map(one => one.naturalWidth)")
        assert len(widths) >= 2 * 10 + 3
        assert min(widths) > 200


def test_a_model_that_had_only_the_easy_runs_does_not_look_better():
    a = np.arange(1.0, 5)
    data = Dataset({"a": a}, {"u": a})
    table = Table(data, np.arange(4), Schema.of(data))
    for model, errors in {"chosen": [0.1, 0.1, 0.5, 0.5], "rival": [0.2, 0.2]}.items():
        table.enter(model, "u", {k: np.array([[a[k] * (1 + e)]]) for k, e in enumerate(errors)})
    assert table.error_beside("chosen", {"chosen": 1.0}, "u") == pytest.approx(0.3)
    assert table.error_beside("rival", {"chosen": 1.0}, "u") == pytest.approx(0.6)
    assert table.error_beside("chosen", {"rival": 1.0}, "u") == pytest.approx(0.1)


@pytest.mark.parametrize("runs", [7, 24])
def test_a_model_has_one_error_in_all_tables(runs):
    """With seven runs, the figures are a bound."""
    a, b = np.random.default_rng(0).uniform(0.1, 2, (2, runs))
    record = oplearn.fit(Dataset({"a": a, "b": b}, {"u": a**2 * b}), epochs=1, quiet=True).record
    tried, (chosen,) = record["tried"]["u"], record["chosen"]["u"]
    assert tried[chosen] == pytest.approx(record["relative_l2"]["validation"]["u"])
    for name in tried.keys() & record["baselines"].keys():
        assert tried[name] == pytest.approx(record["baselines"][name]["u"])


def test_no_label_is_cut_off_at_the_edge_of_a_picture(quick_fit, tmp_path):
    a, x = np.linspace(1, 2, 12), np.linspace(0, 1, 8)
    data = Dataset(
        {"a": a}, {"u": 50 + a[:, None, None] * np.outer(x, x)}, domain=oplearn.Grid((5, 8))
    )
    quick_fit(data, network="linear", out=tmp_path)
    for link in Page(tmp_path / "report.html").links:
        image = imread(io.BytesIO(base64.b64decode(link.partition(",")[2])))
        assert image[:, [0, -1]].min() == image[[0, -1]].min() == 1


def test_the_band_is_stated_where_it_is_widest_too(quick_fit, tmp_path):
    random, a = np.random.default_rng(0), np.linspace(1, 2, 60)
    u = a[:, None] + random.normal(size=(60, 10)) * np.where(np.arange(10) < 9, 0.001, 0.1)
    model = quick_fit(Dataset({"a": a}, {"u": u}), network="linear", coverage=0.9, out=tmp_path)
    lower, upper = model.interval({"a": a[np.concatenate(model.record["held_out"])]})["u"]
    stated = re.search(
        r">([\d.]+) wide, and up to ([\d.]+)<", (tmp_path / "report.html").read_text("utf-8")
    )
    widths = [(upper - lower).mean(), (upper - lower).max()]
    assert list(map(float, stated.groups())) == pytest.approx(widths, rel=0.1)


def test_neither_a_speed_at_a_wall_nor_a_slope_is_a_dip():
    y = (np.arange(24) + 0.5) / 24
    assert not dips(4 * y * (1 - y))
    assert not dips(50 + y**0.9)
    assert dips(50 + y - 0.4 * np.exp(-2000 * (y - 0.1) ** 2))  # a well on that slope
