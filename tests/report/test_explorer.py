import io
import re
import signal
import socket
from concurrent.futures import wait
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest
from bokeh.document import Document
from bokeh.models import LogColorMapper
from playwright.sync_api import expect

import oplearn
from oplearn import Dataset, OplearnError, Points
from oplearn.report.canvas import canvas_of, triangles_of
from oplearn.report.explorer_page import Page
from oplearn.workflows.explorer import Explorer

NAME = '<img src=x onerror="document.title=1">$$a$$'


def page_of(model, source=None):
    return Page(Explorer(model, source), Document())


def settle(page):
    """Do what the server's loop would."""
    while page.pending:
        wait([page.pending])
        page._predicted()
    page._draw()


def plot_of(page, part=0):
    return next(iter(page.panels.values())).parts[part]


@pytest.fixture(scope="module")
def study(quick_fit):
    """u = load · x · t on a grid and in time, and its total: a model, and its runs."""
    load = np.linspace(10, 20, 40)
    u = np.einsum("n,x,y,t->nxyt", load, np.linspace(0, 1, 7), np.ones(6), np.arange(1.0, 4))
    noise = 1e-3 * np.random.default_rng(0).normal(size=u.shape)
    data = Dataset(
        {NAME: load},
        {"u": u + noise, "total": 3 * load + noise[:, 0, 0, 0]},
        axes={"u": "n x y t"},
        units={"total": "<b>N</b>"},
    )
    return quick_fit(data, network="linear", coverage=0.8), data


def test_a_view_is_the_prediction_and_flags_what_is_outside(study):
    explorer = Explorer(study[0], None)
    assert [(dial.label, dial.low, dial.high) for dial in explorer.dials] == [(NAME, 10, 20)]
    view = explorer.predict(0, [12.0])
    total = view.outputs["total"]
    assert total.values == pytest.approx(36, abs=0.01)
    assert total.bounds[0] < total.values < total.bounds[1]
    assert not view.flags
    assert "outside the range of training (10 to 20)" in explorer.predict(0, [23]).flags[0]


def test_the_slider_of_time_moves_along_a_grid_axis_too(study):
    page = page_of(study[0])
    image = plot_of(page).source
    assert np.nanmax(image.data["image"][0]) == pytest.approx(45, rel=0.01)
    page.controls.time.value = 0
    settle(page)
    assert np.nanmax(image.data["image"][0]) == pytest.approx(15, rel=0.01)
    assert "to 15</td>" in page.numbers.text
    assert plot_of(page, 1).colours.low == 0  # or an even band shows its rounding


def test_changes_during_a_prediction_are_merged_and_a_typed_value_stays(study, monkeypatch):
    explorer, asked = Explorer(study[0], None), []
    page, predict = Page(explorer, Document()), explorer.predict
    monkeypatch.setattr(
        explorer, "predict", lambda *design: asked.append(design) or predict(*design)
    )
    for position in range(101, 150):
        page.dials[0].slider.value = position
    page.dials[0].box.value = "12.3456"
    assert page.flag.text == "Predicting…"
    settle(page)
    assert asked == [(0, [15.05]), (0, [12.3456])]
    assert page.dials[0].box.value == "12.346"


@pytest.mark.parametrize(
    ("text", "words"), [("1,5", "is not a number, so"), ("900", "far outside the range")]
)
def test_a_bad_value_gets_a_message_about_itself(study, tmp_path, text, words):
    oplearn.save(study[1], tmp_path / "runs.h5")
    page = page_of(study[0], tmp_path / "runs.h5")
    page.dials[0].box.value = text
    settle(page)
    assert words in page.flag.text
    assert "runs.h5" not in page.flag.text


def test_a_line_of_points_is_a_curve_and_narrow_ranges_keep_their_digits(quick_fit):
    east, z = np.linspace(500_010, 500_020, 12), np.linspace(0, 3, 5)
    u = 101_325 + np.outer(east - 500_010, z)
    data = Dataset({"east": east}, {"u": u}, domain=Points(np.outer(z, [0, 0, 1])))
    explorer = Explorer(quick_fit(data, network="linear"), None)
    page = Page(explorer, Document())
    assert page.dials[0].box.value == "500015"
    assert "101325 to 101340" in page.numbers.text
    assert "500010 to 500020" in explorer.predict(0, [500_024.9]).flags[0]
    np.testing.assert_allclose(plot_of(page).source.data["x"], z)


def test_decades_get_a_logarithmic_slider_and_colours(quick_fit):
    k = np.geomspace(1e-14, 1e-10, 20)
    data = Dataset({"k": k}, {"flux": k[:, None, None] * np.geomspace(1, 100, 30).reshape(5, 6)})
    page = Page(Explorer(quick_fit(data, network="linear"), None), Document())
    slider, box = page.dials[0].slider, page.dials[0].box
    slider.value = (slider.start + slider.end) / 2
    settle(page)
    assert box.value == "1e-12"
    colours = plot_of(page).colours
    assert isinstance(colours, LogColorMapper)
    assert colours.high == pytest.approx(1e-10, rel=1e-3, abs=0)


def test_the_cut_through_a_block_begins_at_the_peak_and_moves(quick_fit):
    a = np.linspace(1, 2, 12)
    u = a[:, None, None, None] * np.arange(5.0) * np.ones((6, 7, 1))
    u[..., 2] = np.nan
    page = page_of(quick_fit(Dataset({"a": a}, {"u": u}), network="linear"))
    np.testing.assert_allclose(plot_of(page).source.data["image"][0], 6, rtol=1e-3)
    page.controls.layer.value = 1
    settle(page)
    np.testing.assert_allclose(plot_of(page).source.data["image"][0], 1.5, rtol=1e-3)
    assert page.controls.layer.title == "layer at z = 0.25"
    page.controls.axis.active = 0
    settle(page)
    assert np.nanmax(plot_of(page).source.data["image"][0]) == pytest.approx(6, rel=1e-2)


CUBE = np.array([[x, y, z] for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))], float)


def cube_model(quick_fit, name="u", cells=True):
    """The field is `a` at the corner (0, 1, 0) of a cube, and zero at the others."""
    a = np.linspace(1, 2, 12)
    mesh = Points(CUBE, cells={"hexahedron": np.arange(8)[None]} if cells else None)
    data = Dataset({"a": a}, {name: np.outer(a, np.arange(8) == 3)}, domain=mesh)
    return quick_fit(data, network="linear")


@pytest.mark.parametrize("cells", [True, False])
def test_a_body_has_its_values_at_their_places_and_is_seen_from_its_peak(quick_fit, cells):
    page = page_of(cube_model(quick_fit, cells=cells))
    (figure,) = plot_of(page).figure.tags
    body, ring = figure["data"]
    places = np.column_stack([body[axis] for axis in "xyz"])
    expected = 1.5 * (places == [0, 1, 0]).all(1)
    np.testing.assert_allclose(body["customdata"], expected, atol=1e-4)
    assert [ring[axis][0] for axis in "xyz"] == [0, 1, 0]
    assert "peak at x = 0, y = 1, z = 0" in page.numbers.text
    eye = figure["layout"]["scene"]["camera"]["eye"]
    assert np.sign(list(eye.values())).tolist() == [-1, 1, -1]
    if cells:
        a, b, c = (places[body[corner]] for corner in "ijk")
        assert np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 == pytest.approx(6)


def test_each_output_is_first_seen_from_its_own_peak(quick_fit):
    a, mesh = np.linspace(1, 2, 12), Points(CUBE, cells={"hexahedron": np.arange(8)[None]})
    outputs = {f"u{corner}": np.outer(a, np.arange(8) == corner) for corner in (3, 5)}
    page = page_of(quick_fit(Dataset({"a": a}, outputs, domain=mesh), network="linear"))
    for corner, plots in zip((3, 5), page.panels.values(), strict=True):
        eye = plots.parts[0].figure.tags[0]["layout"]["scene"]["camera"]["eye"]
        assert np.sign(list(eye.values())).tolist() == (2 * np.array(CUBE[corner]) - 1).tolist()


def test_a_body_keeps_its_proportions_beside_a_mask_and_names_a_hidden_peak(quick_fit):
    x = np.stack(np.meshgrid(*map(np.arange, (9, 3, 3)), indexing="ij"), -1).reshape(-1, 3)
    first = np.arange(81).reshape(9, 3, 3)[:-1, :-1, :-1].reshape(-1, 1)
    mesh = Points(1.0 * x, cells={"hexahedron": first + (CUBE @ [9, 3, 1]).astype(int)})
    a, pattern = np.linspace(1, 2, 12), np.where(x[:, 0] > 2, np.nan, 0.1 + (x == 1).all(1))
    data = Dataset({"a": a}, {"u": np.outer(a, pattern)}, domain=mesh)
    (figure,) = plot_of(page_of(quick_fit(data, network="linear"))).figure.tags
    scene = figure["layout"]["scene"]
    lengths = [np.ptp(scene[f"{axis}axis"]["range"]) / scene["aspectratio"][axis] for axis in "xyz"]
    np.testing.assert_allclose(lengths, lengths[0])
    assert figure["data"][0]["x"].max() == 2
    assert [scene["annotations"][0][axis] for axis in "xyz"] == [1, 1, 1]


def test_input_fields_need_runs_and_a_rollout_has_its_times(heat, quick_fit):
    data = Dataset.trajectories({"u": heat()}, time_step=0.05)
    model = quick_fit(data, network="linear")
    with pytest.raises(OplearnError, match="needs u. Name runs"):
        Explorer(model, None)
    view = Explorer(model, data).predict(3, [])
    u = view.outputs["u"]
    np.testing.assert_allclose(u.values[..., 0].T, data.outputs["u"][3, 1:], atol=1e-3)
    np.testing.assert_allclose(u.scene.times, 0.05 * np.arange(1, 9))
    page = page_of(model, data)
    page.menu.value = ["input u"]
    settle(page)
    np.testing.assert_allclose(plot_of(page).source.data["y"], data.outputs["u"][0, 0])


def test_the_menu_of_plots_has_names_as_text(quick_fit):
    a = np.linspace(1, 2, 12)
    page = page_of(quick_fit(Dataset({"a": a}, {"<u>": np.outer(a, range(9))}), network="linear"))
    assert page.menu.options == [("<u>", "&lt;u&gt;")]


def test_a_scalar_that_shapes_the_mesh_is_flagged_once_it_leaves_that_mesh(discs, quick_fit):
    runs = discs(30)
    radii = [np.linalg.norm(x, axis=1).max() for x in runs["points"]]
    domain = Points(runs["points"], cells=runs["cells"])
    data = Dataset({"f": runs["f"], "r": radii}, {"u": runs["u"]}, domain=domain)
    explorer = Explorer(quick_fit(data, 1), data)
    f, r = explorer.values(2)
    assert not explorer.predict(2, [1.5, r]).flags
    assert "r seems to shape the mesh" in explorer.predict(2, [f, 1.5]).flags[0]


@pytest.mark.parametrize("cells", [True, False])
def test_a_canvas_shows_each_value_at_its_place(discs, cells):
    run = {key: values[0] for key, values in discs(1, 400).items()}
    canvas = canvas_of(run["points"], {"triangle": run["cells"]} if cells else {})
    image, (left, right, bottom, top) = canvas.image(run["points"] @ [1, 2]), canvas.extent
    x, y = np.linspace(left, right, image.shape[1]), np.linspace(bottom, top, len(image))[:, None]
    assert np.nanmean(np.abs(image - x - 2 * y)) < (0.01 if cells else 0.3)
    assert np.isnan(image[0, 0])
    assert np.isfinite(image[len(y) // 2]).mean() > 0.95


def test_a_solid_shows_only_the_faces_that_look_at_the_viewer():
    canvas = canvas_of(CUBE, {"hexahedron": np.arange(8)[None]})
    x, y, z = (canvas.image(coordinate) for coordinate in CUBE.T)
    assert np.nanmax(np.minimum(np.minimum(1 - x, y), 1 - z)) < 0.02
    assert np.ptp(canvas.shadow[np.isfinite(x)]) > 0.05


@contextmanager
def in_a_browser(visit, command, *arguments):
    """Yield the explorer's page and its address."""
    server = command("explore", *arguments, "--no-browser", wait=False)
    try:
        address = re.search(r"http://localhost:\d+/", server.stdout.readline())
        assert address, server.communicate()[1]
        with visit(address[0]) as page:
            yield page, address[0]
            assert page.title() == "oplearn explore"
    finally:
        server.send_signal(signal.SIGTERM)
    assert server.wait(30) == 0


@pytest.mark.slow
def test_the_page_in_a_browser(study, visit, command, tmp_path, monkeypatch):
    study[0].save(tmp_path / "model.safetensors")
    oplearn.save(study[1], tmp_path / "runs.h5")
    monkeypatch.setenv("BOKEH_RESOURCES", "cdn")
    with in_a_browser(visit, command, "model.safetensors", "runs.h5") as (page, address):
        check_serves_only_the_page(urlsplit(address).port)
        use_the_page(page)


@pytest.mark.slow
def test_a_body_turns_in_a_browser_and_stays_turned(quick_fit, visit, command, tmp_path):
    name = "<b>u</b> %{x}"
    cube_model(quick_fit, name).save(tmp_path / "model.safetensors")
    with in_a_browser(visit, command, "model.safetensors") as (page, _):
        body = page.locator("oplearn-body")
        expect(body.locator(".gtitle")).to_have_text(name, timeout=30_000)

        def label_in_the_middle():
            box, label = body.bounding_box(), body.locator(".hovertext")
            for shift in (0, 1):
                page.mouse.move(box["x"] + 200 + shift, box["y"] + 200)
                page.wait_for_timeout(500)
            return label.text_content()

        assert label_in_the_middle() == f"{name}: 1.5x: 0y: 1z: 0"
        page.mouse.down()
        page.mouse.move(body.bounding_box()["x"] + 350, body.bounding_box()["y"] + 200, steps=5)
        page.mouse.up()
        turned = label_in_the_middle()
        assert not turned.endswith("x: 0y: 1z: 0")
        for key, top in {"Home": "1", "End": "2"}.items():
            page.get_by_role("slider").press(key)
            expect(body.locator(".colorbar text").last).to_have_text(top)
        assert label_in_the_middle()[-12:] == turned[-12:]


def check_serves_only_the_page(port):
    with socket.socket() as other:  # its own port is free at any other address of the loopback
        other.bind(("127.0.0.2", port))
    for path in ("/model.safetensors", "/static/../runs.h5", f"/static/{'../' * 12}{__file__}"):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", path)
        assert connection.getresponse().status in (403, 404)


def use_the_page(page):
    total = page.get_by_role("row").filter(has_text="total")
    expect(total).to_contain_text(
        re.compile(r"(30|29\.99).* <b>N</b>error bar .* to "), timeout=30_000
    )
    expect(page.get_by_text("$a$")).to_have_count(0)  # joiners keep the name from being typeset
    expect(page.get_by_text("<img src=x")).to_be_visible()

    box, (slider, time) = page.get_by_role("textbox").first, page.get_by_role("slider").all()
    slider.press("ArrowRight")
    expect(box).to_have_value("10.05")
    slider.press("End")
    expect(total).to_contain_text(re.compile(r"60|59\.99"))
    time.press("Home")
    expect(page.get_by_role("row").first).to_contain_text("t = 0")
    page.get_by_role("combobox").first.select_option("13")
    expect(box).to_have_value("13.333")
    box.fill("25")
    box.press("Enter")
    outside = page.get_by_text(f"{NAME}' has values outside the range of training")
    expect(outside).to_be_visible()

    page.reload()
    expect(outside).to_be_visible(timeout=30_000)
    expect(box).to_have_value("25")
    expect(page.get_by_role("row").first).to_contain_text("t = 0")
    plot = page.locator(".bk-Figure").first.bounding_box()
    page.mouse.move(plot["x"] + 200, plot["y"] + 150)
    expect(page.locator(".bk-tooltip-row-label")).to_have_text(["u: ", "x: ", "y: "])

    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    saved = np.load(io.BytesIO(download.value.path().read_bytes()))
    assert saved["total"] == pytest.approx(75, abs=0.01)
    assert saved["u_upper"].shape == (1, 7, 6, 3)


def test_a_solid_with_a_collapsed_hexahedron_has_no_hole():
    points = np.vstack([CUBE, [[2, 0, 0], [2, 0, 1]]])
    cells = {"hexahedron": np.array([range(8), [1, 8, 2, 2, 5, 9, 6, 6]])}
    a, b, c = points[triangles_of(points, cells).T]
    assert np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 == pytest.approx(7 + 2**0.5)
