"""Categories and discrete numbers, from the files to a design."""

from pathlib import Path

import numpy as np
import pytest
from bokeh.document import Document

import oplearn
from oplearn import Dataset, OplearnError, Surrogate
from oplearn.report.explorer_page import Page
from oplearn.workflows.explorer import Explorer

DENSITY = {"steel": 7.8, "Al": 2.7, "=Ti": 4.5}
STRENGTH = {"steel": 400, "Al": 150, "=Ti": 600}


def study(count=60):
    random = np.random.default_rng(0)
    alloy, ribs = np.resize(list(DENSITY), count), random.integers(1, 4, count)
    wall = random.uniform(0.5, 3, count)
    density, strength = ([table[name] for name in alloy] for table in (DENSITY, STRENGTH))
    outputs = {"mass": density * wall * ribs**2, "usage": 900 / (strength * wall * ribs)}
    return Dataset(
        {"alloy": alloy.tolist(), "ribs": ribs, "wall": wall}, outputs, discrete=["ribs"]
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    logs = dict.fromkeys(["ribs", "wall", "mass", "usage"], "log")  # then both laws are linear
    path = tmp_path_factory.mktemp("choices") / "run"
    oplearn.fit(study(), network="linear", recipe={"scaling": logs}, quiet=True, out=path)
    assert "only =Ti, Al and steel" in (path / "report.html").read_text("utf-8")
    return Surrogate.load(path)


def test_a_category_is_predicted_and_an_unknown_one_refused(model):
    design = {"alloy": ["Al", " steel"], "ribs": 2, "wall": 1.5}
    for predict in (model.predict, model.module()):
        np.testing.assert_allclose(predict(design)["mass"], [16.2, 46.8], rtol=1e-3)
        assert predict(design | {"alloy": "Al"})["mass"].shape == (1,)
        with pytest.raises(OplearnError, match="no 'gold' as 'alloy'.* '=Ti', 'Al', 'steel'"):
            predict(design | {"alloy": "gold"})
        with pytest.raises(OplearnError, match="'ribs' takes only the values 1, 2, 3"):
            predict(design | {"ribs": 2.5})
    only_steel = Dataset({"alloy": ["steel"], "ribs": [2], "wall": [1.5]})
    assert model.predict(only_steel)["mass"] == pytest.approx(46.8, rel=1e-3)
    assert "levels" not in " ".join(model.record["notes"])


def test_a_category_that_no_run_had_is_unknown(quick_fit):
    data = study()
    model = quick_fit(data[data.inputs["alloy"] != "Al"], network="linear")
    with pytest.raises(OplearnError, match="no 'Al' as 'alloy'. Its runs had: '=Ti', 'steel'"):
        model.predict({"alloy": "Al", "ribs": 2, "wall": 1.5})


def test_designs_keep_to_the_choices(model):
    best = oplearn.minimize(model, "mass", constraints=["usage <= 1"], starts=1).inputs
    assert best == {"alloy": "=Ti", "ribs": 1, "wall": pytest.approx(1.5, rel=1e-3)}
    over = {"alloy": ["Al", "steel"]}
    best = oplearn.minimize(model, "mass", over=over, constraints=["usage <= 1"], starts=1).inputs
    assert best == {"alloy": "steel", "ribs": 1, "wall": pytest.approx(2.25, rel=1e-3)}
    more = oplearn.suggest(model, 12)
    assert (set(more["alloy"]), set(more["ribs"])) == (set(DENSITY), {1, 2, 3})
    found = oplearn.sensitivity(model, "log(mass)", known={"wall": 1}, samples=1024, quiet=True)
    variances = np.log(list(DENSITY.values())).var(), np.log([1, 4, 9]).var()
    assert found.first["alloy"] == pytest.approx(variances[0] / sum(variances), abs=0.02)


def test_a_few_whole_numbers_are_kept_unless_they_have_bounds(quick_fit, capsys):
    ribs, wall = np.tile([1, 2, 3], 10), np.random.default_rng(0).uniform(1, 2, 30)
    model = quick_fit(Dataset({"ribs": ribs, "wall": wall}, {"u": ribs + wall}), network="linear")
    options = {"objective": "(u - 3.3)**2", "known": {"wall": 1.1}, "starts": 1}
    assert oplearn.minimize(model, **options).inputs["ribs"] == 2
    assert "ribs keeps to the values of the runs: 1, 2, 3" in capsys.readouterr().err
    free = oplearn.minimize(model, over={"ribs": (1, 3)}, **options)
    assert free.inputs["ribs"] == pytest.approx(2.2, abs=1e-3)


@pytest.mark.parametrize("suffix", [".h5", ".npz", ".csv", ".nc", ".zarr"])
def test_files_keep_a_category(suffix, tmp_path):
    data = study(12)
    oplearn.save(data, tmp_path / f"runs{suffix}")
    again = oplearn.load(tmp_path / f"runs{suffix}", inputs=list(data.inputs), outputs=["mass"])
    assert again.inputs["alloy"].tolist() == data.inputs["alloy"].tolist()
    assert again.fields["ribs"].is_choice == (suffix in (".h5", ".npz"))


@pytest.mark.parametrize("suffix", [".npz", ".vtu", ".h5"])
def test_each_run_may_hold_its_own_text(suffix, tmp_path):
    alloys = ["Al", "titanium", "Al", "titanium"]
    for run, alloy in enumerate(alloys):
        path, u = tmp_path / f"run{run}{suffix}", np.arange(8.0) * run
        if suffix == ".npz":
            np.savez(path, alloy=alloy, u=u)
        elif suffix == ".h5":
            with pytest.importorskip("h5py").File(path, "w") as file:
                file["alloy"], file["u"] = alloy, u
        else:
            mesh = pytest.importorskip("pyvista").ImageData(dimensions=(2, 2, 2)).to_tetrahedra()
            mesh.clear_data()
            mesh["u"], mesh.field_data["alloy"] = u, [alloy]
            mesh.save(path)
    data = oplearn.load(tmp_path, inputs=["alloy"], outputs=["u"])
    assert data.inputs["alloy"].tolist() == alloys
    (tmp_path / "again").mkdir()
    oplearn.save(data, tmp_path / "again" / f"all{suffix}")
    again = oplearn.load(tmp_path / "again", inputs=["alloy"], outputs=["u"])
    assert again.inputs["alloy"].tolist() == alloys


def test_the_commands(model, run):
    model.save("m.safetensors")
    assert not run("suggest", "m.safetensors", 3, "--over", "alloy=Al,=Ti", "--out", "next.csv")[0]
    assert not run("predict", "m.safetensors", "next.csv", "--out", "p.csv")[0]
    assert '"\'=Ti"' in Path("p.csv").read_text()  # and so no formula
    words = "minimize", "m.safetensors", "mass", "--starts", 1, "--out", "best.csv"
    assert "steel" in run(*words, "--known", "alloy=steel")[1]
    assert "=Ti, Al, steel" in run("sensitivity", "m.safetensors", "mass", "--samples", 16)[1]


def test_names_that_start_with_digits_need_to_be_declared(run):
    rows = [f"{alloy},{k},{k * len(alloy)}\n" for k in range(8) for alloy in ("316L", "7075", "Al")]
    Path("runs.csv").write_text("alloy,load,sag\n" + "".join(rows))
    with pytest.raises(OplearnError, match="add --discrete alloy"):
        oplearn.load("runs.csv", inputs=["alloy", "load"], outputs=["sag"])
    data = oplearn.load("runs.csv", inputs=["alloy", "load"], outputs=["sag"], discrete=["alloy"])
    oplearn.fit(data, network="gp", minutes=1e-4, quiet=True).save("m.safetensors")
    Path("new.csv").write_text("alloy,load\n7075,3\n")
    assert not run("predict", "m.safetensors", "new.csv", "--out", "o.npz")[0]
    assert np.load("o.npz")["sag"] == pytest.approx(12, rel=0.05)


def test_a_text_that_recurs_is_never_passed_over(run):
    rows = [f"r{k},{'AB'[k % 2]},{k},{k * (1 + k % 2)}\n" for k in range(10)]
    Path("runs.csv").write_text("note,grade,load,sag\n" + "".join(rows))
    with pytest.raises(OplearnError, match="Say which fields"):
        oplearn.load("runs.csv", outputs=["sag"])
    assert "--inputs grade,load --outputs sag" in run("inspect", "runs.csv")[1]


def test_joined_data_sets_have_all_categories():
    parts = [Dataset({"alloy": names}, {"u": [1, 2]}) for names in (["a", "b"], ["c", "c"])]
    assert Dataset.concatenate(parts).fields["alloy"].categories == ("a", "b", "c")


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        (["Al", "al"], [1, 2], "both 'Al' and 'al'"),
        (["Al", None], [1, 2], "empty in sample 1"),
        ([1, 2], ["ok", "failed"], "Only an input can be text"),
        ([f"run {k}" for k in range(99)], range(99), "If they name the runs"),
    ],
)
def test_refusals(inputs, outputs, message):
    with pytest.raises(OplearnError, match=message):
        Dataset({"alloy": inputs}, {"u": list(outputs)})


def test_the_explorer_has_a_menu(model):
    explorer = Explorer(model, None)
    page = Page(explorer, Document())
    menu = page.dials[0].menu
    assert [text for _, text in menu.options] == ["=Ti", "Al", "steel"]
    assert explorer.predict(0, [2.0, 2.0, 1.5]).outputs["mass"].values == pytest.approx(
        46.8, rel=1e-3
    )


def fitted(quick_fit, inputs, truth, **options):
    return quick_fit(oplearn.Dataset(inputs, {"y": truth}, **options), network="linear")


def test_a_search_keeps_to_the_combinations_that_occurred(quick_fit):
    alloy, t = np.tile(["Al", "steel"], 20), np.random.default_rng(0).uniform(1, 2, 40)
    stiffness = np.where(alloy == "Al", 70.3, 210.5)
    model = fitted(quick_fit, {"alloy": alloy, "E": stiffness, "t": t}, 500 - stiffness - 9 * t)
    with pytest.raises(oplearn.OplearnError, match="'alloy', 'E' were related"):
        model.predict({"alloy": "Al", "E": 210.5, "t": 1.5}, strict=True)
    best = oplearn.minimize(model, "y", known={"alloy": "Al"}, starts=1)
    assert best.inputs["E"] == pytest.approx(70.3, rel=0.01)


def test_a_category_of_one_run_is_flagged(quick_fit):
    t = np.linspace(1, 2, 31)
    model = fitted(quick_fit, {"alloy": ["Al", "steel"] * 15 + ["Ti"], "t": t}, t)
    with pytest.raises(oplearn.OplearnError, match="'Ti', which fewer than 3 runs had"):
        model.predict({"alloy": "Ti", "t": 2.0}, strict=True)


def test_a_sweep_over_decades_has_more_than_two_levels(quick_fit):
    a, b = (v.ravel() for v in np.meshgrid([1e-4, 1e-3, 1e-2, 0.1, 2], np.linspace(1, 2, 6)))
    best = oplearn.minimize(fitted(quick_fit, {"a": a, "b": b}, 3 + a + b), "y", starts=1)
    assert best.inputs["a"] < 1e-3


def test_a_search_over_some_discrete_values(quick_fit):
    n = np.tile([2, 4, 6, 8], 5)
    model = fitted(quick_fit, {"n": n, "t": np.linspace(1, 2, 20)}, 9.0 + n, discrete=["n"])
    assert oplearn.minimize(model, "y", over={"n": {4, 8}}, starts=1).inputs["n"] == 4


def test_categories_in_a_table_keep_their_spelling(quick_fit, tmp_path, run):
    grade = np.tile(["1.1", "1.10", "A"], 8)
    truth = np.tile([3.0, 6, 9], 8) + (t := np.linspace(1, 2, 24))
    fitted(quick_fit, {"grade": grade, "t": t}, truth).save(tmp_path / "m.safetensors")
    (tmp_path / "new.csv").write_text("grade,t\n1.10,1.5\n")
    run("predict", "m.safetensors", "new.csv", "--out", "y.npz")
    assert np.load(tmp_path / "y.npz")["y"] == pytest.approx(7.5, rel=1e-3)
