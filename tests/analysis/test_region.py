"""One region and one checker stand behind every way to use a model."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial import Delaunay

import oplearn
from oplearn import Dataset, OplearnError, OplearnWarning, Points, Surrogate
from oplearn.trust.margins import likely_ends
from oplearn.trust.relations import find_relations
from oplearn.workflows.explorer import Explorer


def tubes(count, seed=0):
    random = np.random.default_rng(seed)
    outer = random.uniform(40, 100, count)
    inner, load = outer - 2 * random.uniform(2, 8, count), random.uniform(200, 500, count)
    return {"outer": outer, "inner": inner, "load": load}


def solved(outer, inner, load):
    return {"mass": outer**2 - inner**2, "stress": 3e4 * load * outer / (outer**4 - inner**4)}


@pytest.fixture(scope="module")
def model(quick_fit):
    recipe = {"steps": 30, "scaling": {"load": "log", "stress": "log"}}
    runs = tubes(50)
    return quick_fit(Dataset(runs, solved(**runs)), network="gp", recipe=recipe, coverage=0.8)


def without_load(design):
    return {"known": {name: value for name, value in design.items() if name != "load"}}


def around(design):
    return without_load(design) | {"over": {"load": np.sort(design["load"] * np.array([1, 1.001]))}}


def explored(model, design, extrapolate=False):
    view = Explorer(model, None, extrapolate=extrapolate).predict(0, list(design.values()))
    for flag in view.flags:
        oplearn.base.errors.warn(flag)


ENTRIES = {
    "predict": lambda m, design, **o: m.predict(design, **o),
    "a Dataset": lambda m, design, **o: m.predict(
        Dataset({k: [v] for k, v in design.items()}), **o
    ),
    "interval": lambda m, design, **o: m.interval(design, **o),
    "module": lambda m, design, **o: m.module(**o)(design),
    "minimize": lambda m, design, **o: oplearn.minimize(m, "load", starts=1, **around(design), **o),
    "sensitivity": lambda m, design, **o: oplearn.sensitivity(
        m, "stress", samples=16, quiet=True, **around(design), **o
    ),
    "explorer": explored,
}
USUAL = {"outer": 70.0, "inner": 60.0, "load": 300.0}


@pytest.mark.parametrize("entry", ENTRIES)
def test_every_entry_gives_the_same_three_answers(model, entry):
    def use(change, **options):
        return ENTRIES[entry](model, USUAL | change, **options)

    use({})
    with pytest.warns(OplearnWarning, match="'load' has values outside"):
        use({"load": 590.0})
    with pytest.warns(OplearnWarning, match="'outer', 'inner' were related"):
        use({"inner": 70.5})
    with pytest.raises(
        OplearnError, match=r"'load' .* far outside .*\(20\d.* to 48\d.*extrapolate"
    ):
        use({"load": 900.0})
    with pytest.warns(OplearnWarning, match="'load' has values far outside"):
        use({"load": 900.0}, extrapolate=True)
    for options in ({}, {"extrapolate": True}):
        with pytest.raises(OplearnError, match="positive"):
            use({"load": -300.0}, **options)
        for broken in (np.nan, np.inf):
            with pytest.raises(OplearnError, match="NaN|finite"):
                use({"outer": broken}, **options)


def test_evaluate_never_refuses_a_far_run(model):
    runs = {"outer": np.full(2, 70.0), "inner": np.full(2, 60.0), "load": np.array([2000, -300])}
    with pytest.warns(OplearnWarning, match="no finite answer"):
        errors = model.evaluate(Dataset(runs, solved(**runs))).per_sample["stress"]
    assert np.isfinite(errors).tolist() == [True, False]


@pytest.mark.filterwarnings("default:Samples unlike")
def test_the_commands_refuse_and_flag(model, run):
    model.save("m.safetensors")
    Path("new.csv").write_text("outer,inner,load\n70,60,300\n70,60,900\n")
    words = "predict", "m.safetensors", "new.csv", "--out", "o.npz"
    assert "--extrapolate" in run(*words)[0]
    assert not Path("o.npz").exists()
    assert "nothing for the 1 flagged" in run(*words, "--extrapolate")[1]
    assert np.load("o.npz")["oplearn_out_of_distribution"].tolist() == [False, True]


def test_designs_stay_among_the_runs(model):
    known = {"load": 300}
    best = oplearn.minimize(model, "mass", known=known, constraints=["stress <= 150"], starts=2)
    assert (best.inputs["outer"] - best.inputs["inner"]) / 2 > 1.4
    assert solved(**best.inputs)["stress"] < 160
    more = oplearn.suggest(model, 20)
    walls = (more["outer"] - more["inner"]) / 2
    assert 1.4 < walls.min() < walls.max() < 8.6
    free = oplearn.suggest(model, 20, extrapolate=True)
    assert (free["outer"] < free["inner"]).any()


def test_sensitivity_refuses_related_inputs_until_one_is_held(model):
    with pytest.raises(OplearnError, match="did not vary 'outer', 'inner' independently"):
        oplearn.sensitivity(model, "mass", samples=64)
    found = oplearn.sensitivity(model, "mass", known={"outer": 70}, samples=64, quiet=True)
    assert 53 < found.draws["inner"].min() < 56 < 64 < found.draws["inner"].max() < 67


def test_a_study_that_changed_one_input_at_a_time(quick_fit):
    line, base = np.linspace(1, 3, 7), np.full(7, 2.0)
    runs = {"a": np.r_[line, base], "b": np.r_[base, line]}
    with pytest.warns(OplearnWarning, match="one input at a time"):
        model = quick_fit(Dataset(runs, {"u": runs["a"] + 2 * runs["b"]}), network="linear")
    model.predict({"a": 2.9, "b": 2.0}, strict=True)
    with pytest.raises(OplearnError, match="changed 'a', 'b' one at a time"):
        model.predict({"a": 2.4, "b": 2.4}, strict=True)
    best = oplearn.minimize(model, "u", starts=2).inputs
    assert (best["a"], best["b"]) == pytest.approx((2, 1), abs=0.05)


RELATED = {
    "a product": lambda r, n: np.c_[(a := r.uniform(1, 3, (n, 2))), a.prod(1)],
    "a mixture": lambda r, n: r.dirichlet([1] * 4, n),
    "a ring": lambda r, n: np.c_[np.cos(t := r.uniform(0, 2 * np.pi, n)), np.sin(t)],
}


@pytest.mark.parametrize("kind", RELATED)
def test_relations_hold_new_runs_and_leave_out_most_others(kind):
    random = np.random.default_rng(0)
    runs, new = (RELATED[kind](random, count) for count in (150, 500))
    relations = find_relations(runs, [[k] for k in range(runs.shape[1])])

    def share_inside(designs):
        return np.all([one.is_usual(designs) for one in relations], 0).mean()

    assert share_inside(new) > 0.97
    assert share_inside(random.permuted(new, axis=0)) < 0.6


@pytest.mark.parametrize("seed", range(4))
def test_sweeps_copies_and_few_shapes_under_many_loads_are_no_relation(seed):
    random = np.random.default_rng(seed)
    sweep = np.stack(np.meshgrid(*[np.linspace(1, 2, 4)] * 3), -1).reshape(-1, 3)
    doubled = np.repeat(random.uniform(1, 2, (20, 3)), 2, 0) + random.normal(0, 1e-4, (40, 3))
    shapes = np.c_[np.repeat(random.uniform(1, 2, (5, 2)), 12, 0), random.uniform(1, 2, 60)]
    for runs in (sweep, doubled, shapes):
        assert not find_relations(runs, [[0], [1], [2]])


def test_the_margin_of_a_uniform_input_is_that_of_the_theory():
    values = np.linspace(200, 220, 30)
    margin = (likely_ends([values], 1e-3)[1, 0] - 220) / 20
    assert (1 + margin) ** -29 / 31 == pytest.approx(1e-3, rel=0.05)


def test_a_stored_model_has_a_region(pytestconfig):
    model = Surrogate.load(pytestconfig.rootpath / "tests/stored/blend-v2.safetensors")
    with pytest.raises(OplearnError, match="'a' has values far outside"):
        model.predict({"a": 30.0, "b": 1.5})


def test_a_power_law_is_never_clamped(quick_fit):
    force = np.linspace(300, 1000, 20)
    data = Dataset({"force": force}, {"w": np.outer(force, np.arange(5))})
    model = quick_fit(data, network="gp", recipe={"amplitudes": True})
    with pytest.raises(OplearnError, match="power of it"):
        model.predict({"force": -10.0}, extrapolate=True)


def test_gradients_pass_the_checks(model):
    module = model.module()

    def stress(load):
        return module(USUAL | {"load": load})["stress"].sum()

    loads = torch.tensor([[300.0], [400.0]]).double()
    slopes = torch.func.vmap(torch.func.grad(stress))(loads)
    np.testing.assert_allclose(slopes, solved(70, 60, 1)["stress"], rtol=0.1)


@pytest.mark.parametrize("trajectories", [1, 20])
@pytest.mark.filterwarnings("default:Samples unlike")
def test_a_rollout_is_flagged_where_it_leaves_the_states_of_training(trajectories, run):
    u = np.random.default_rng(0).uniform(1, 2, (trajectories, 1)) * 1.05 ** np.arange(30)
    with pytest.warns() if trajectories == 1 else np.errstate():
        model = oplearn.fit(Dataset.trajectories({"u": u}), network="linear", quiet=True)
    oplearn.rollout(model, {"u": u[:1, :1]}, 29, strict=True)
    with pytest.raises(OplearnError, match="leaves the range of the states"):
        oplearn.rollout(model, {"u": u[:1, :1]}, 60, strict=True)
    with pytest.warns(OplearnWarning, match="leaves the range of the states"):
        model.module(steps=60)({"u": u[:1, :1]})
    model.save("m.safetensors")
    oplearn.save(Dataset.trajectories({"u": u[:1]}), "u.h5")
    run("rollout", "m.safetensors", "u.h5", "--steps", 60, "--out", "o.npz")
    assert np.load("o.npz")["oplearn_out_of_distribution"].all()


UNIT = np.stack(np.meshgrid(np.linspace(0, 1, 7), np.linspace(0, 1, 5)), -1).reshape(-1, 2)
CELLS = Delaunay(UNIT).simplices


def test_a_mesh_has_to_suit_the_model_and_its_scalars(quick_fit, tmp_path):
    length, force = np.random.default_rng(0).uniform(1, 2, (2, 30))
    points = UNIT * np.c_[length, np.ones(30)][:, None]
    u, domain = force[:, None] * points[..., 0], Points(points, cells=CELLS)
    data = Dataset({"length": length, "force": force}, {"u": u}, domain=domain)
    quick_fit(data, network="gp").save(tmp_path / "m")
    model = Surrogate.load(tmp_path / "m")
    assert model._engine.summary.shapes(model._engine.schema).shaping == ["length"]
    design = {"length": 1.5, "force": 1.5, "points": UNIT * [1.5, 1]}
    for usual in (design, design | {"cells": CELLS}):
        model.predict(usual, strict=True)
    for change, message in [
        ({"length": 1.9}, "followed 'length' in training"),
        ({"points": design["points"] + [0, 0.1]}, "lies elsewhere"),
        ({"points": design["points"][::-1]}, "another order"),
        ({"points": np.roll(design["points"], 3, 0)}, "another order"),
        ({"cells": CELLS[:, :2]}, "trained on meshes of surface cells, and there are lines"),
    ]:
        with pytest.raises(OplearnError, match=message):
            model.predict(design | change, strict=True)


def test_coordinates_in_another_unit(tmp_path, quick_fit):
    xarray = pytest.importorskip("xarray")

    def runs(unit):
        a = np.random.default_rng(0).normal(size=(12, 6))
        fields = {"a": (("run", "x"), a), "u": (("run", "x"), 2 * a)}
        whole = xarray.Dataset(fields, {"x": ("x", np.arange(6.0), {"units": unit})})
        return oplearn.load(whole)

    quick_fit(runs("m"), network="linear").save(tmp_path / "m")
    model = Surrogate.load(tmp_path / "m")
    model.predict(runs("metres"))
    with pytest.raises(OplearnError, match="coordinates are in 'm', and these are in 'mm'"):
        model.predict(runs("mm"))


@pytest.mark.parametrize("limit", ["max(u) <= 5", lambda f: 5 - f["u"]])
def test_a_limit_on_a_peak_counts_its_held_out_error(quick_fit, limit):
    load = np.linspace(1, 4, 20)
    model = quick_fit(
        Dataset({"load": load}, {"u": np.outer(load, [1, 1, 2, 1, 1])}), network="linear"
    )
    errors = model.record["extreme_errors"]
    model.record["peak_error"]["validation"]["u"], errors["u"] = 1.0, [0.5, 0.05]
    best = oplearn.minimize(model, "0 - load", constraints=[limit], starts=1)
    assert best.inputs["load"] == pytest.approx(5 / 2.05, rel=1e-3)
    errors["u"] = [0, 0.2]
    with pytest.raises(OplearnError, match="peaks of 'u' were off by 20%"):
        oplearn.minimize(model, "0 - load", constraints=[limit], starts=1)
    assert oplearn.minimize(model, "0 - load", constraints=["mean(u) <= 3"], starts=1).feasible


@pytest.mark.parametrize(("offset", "sign"), [(0, 1), (273, 1), (400, -1)])
def test_a_limit_on_a_missed_extreme_is_refused_in_any_unit(quick_fit, offset, sign):
    x, (a, place) = np.linspace(0, 1, 65), np.random.default_rng(0).uniform(0.2, 0.8, (2, 60, 1))
    spot = (1 + a) * (60 * np.sin(np.pi * x) + 40 * np.exp(-(((x - place) / 0.01) ** 2)))
    data = Dataset({"a": a[:, 0], "place": place[:, 0]}, {"T": offset + sign * spot})
    limit = f"max(T) <= {offset + 130}" if sign > 0 else f"min(T) >= {offset - 130}"
    with pytest.raises(OplearnError, match="cannot judge a limit"):
        oplearn.minimize(quick_fit(data, network="linear"), "0 - a", constraints=[limit], starts=1)


def test_one_run_that_changes_two_inputs_does_not_open_the_corners():
    runs = np.vstack([1.5 + np.kron(np.eye(3), np.linspace(-0.5, 0.5, 11)).T, [1.6, 1.6, 1.5]])
    (relation,) = find_relations(np.unique(runs, axis=0), [[0], [1], [2]])
    assert relation.is_usual(runs).all()
    assert not relation.is_usual(np.array([[2.0, 2, 2], [1, 2, 1.5]])).any()
