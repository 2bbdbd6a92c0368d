"""The options of `load`, and its siblings for a trained model and for inspection."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from oplearn import Dataset, Grid, OplearnError, OplearnWarning
from oplearn.data.schema import Schema
from oplearn.io.load import load
from oplearn.io.writers.save import save
from oplearn.surrogate.match import match_to_model
from oplearn.workflows.inspection import inspect_source
from oplearn.workflows.sources import open_for

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def sides(data):
    """What a model that was trained on `data` expects."""
    return [{name: data.fields[name] for name in side} for side in (data.inputs, data.outputs)]


@pytest.mark.parametrize("pair", [("x", "y"), ("Input", "Output"), ("X_train", "y_train")])
def test_names_that_leave_no_doubt(write, random, pair):
    data = load(write("a.npz", {name: random(4, 9) for name in reversed(pair)}))
    assert (*data.inputs, *data.outputs) == pair


@pytest.mark.parametrize("names", ["k head", "x y source", "x_train y_train x_test y_test"])
def test_other_names_are_listed_with_the_flags(write, random, names):
    path = write("a.npz", {name: random(4, 9) for name in names.split()})
    with pytest.raises(OplearnError, match=rf"--inputs a,b --outputs u.*{names.split()[1]} \(4, 9"):
        load(path)


def test_one_side_settles_the_other(write, random):
    path = write("a.npz", {"k": random(4, 9), "head": random(4, 9)})
    assert list(load(path, outputs="head").inputs) == ["k"]
    assert load(path, inputs="k", outputs=[]).outputs == {}


def test_a_misspelt_field(write, random):
    path = write("a.npz", {"k": random(4, 9), "head": random(4, 9), "solver": "cg"})
    with pytest.raises(OplearnError, match="'haed' in a.npz; there are: k, head. Did you mean"):
        load(path, inputs="k", outputs="haed")
    with pytest.raises(OplearnError, match="no field 'K' in a.npz. Did you mean 'k'.*Capitals"):
        load(path, inputs="K", outputs="head")
    assert load(path, inputs="solver", outputs="head").fields["solver"].categories == ("cg",)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"stride": 0}, "whole number"),
        ({"stride": 9}, "would leave one node"),
        ({"stride": 2, "domain": Grid(boundary="periodic")}, "break the period.*fit: 1, 3"),
        ({"samples": 2}, "a slice or a range"),
        ({"samples": range(5)}, "has samples 0 to 3"),
        ({"samples": slice(4, None)}, "has samples 0 to 3"),
        ({"axes": "n x y z t"}, "fit no field"),
        ({"units": {"z": "m"}}, "no field 'z'"),
        ({"inputs": []}, "at least one input"),
        ({"inputs": "x", "outputs": "x"}, "cannot share a name"),
    ],
)
def test_options_that_do_not_fit(write, random, option, message):
    with pytest.raises(OplearnError, match=message):
        load(write("a.npz", {"x": random(4, 9), "y": random(4, 9)}), **option)


@in_one_folder
@given(
    count=st.integers(6, 24),
    stride=st.integers(1, 5),
    nodes=st.sampled_from(["endpoints", "left", "centres"]),
    periodic=st.booleans(),
)
def test_after_a_stride_the_domain_says_where_the_nodes_are(write, count, stride, nodes, periodic):
    count = count * stride + (nodes == "endpoints") if periodic else count
    grid = Grid(3.0, origin=-1.0, nodes=nodes, boundary="periodic" if periodic else "dirichlet")
    positions = grid.axes[0].coordinates(count)
    data = load(write("p.npy", positions[None]), outputs=[], domain=grid, stride=stride)
    [axis], [kept] = data.fields["p"].axes, data.inputs["p"]
    assert_array_equal(kept, positions[::stride])
    assert_allclose(axis.coordinates(len(kept)), kept, atol=1e-12)
    assert axis.periodic == periodic
    assert axis.boundary == "free" or axis.extent == 3


def test_a_stride_spares_time_and_components(write, random):
    u = random(2, 6, 9, 4)
    data = load(write("u.npy", u), outputs=[], axes="n t x c", stride=2)
    assert_array_equal(data.inputs["u"], u[:, :, ::2])


def test_symmetries_do_not_outlive_a_stride_that_crops(write, random):
    save(Dataset({"a": random(2, 9)}, {"u": random(2, 9)}, symmetries=["flip x"]), "a.h5")
    assert load("a.h5", stride=4).symmetries == ("flip x",)
    with pytest.warns(OplearnWarning, match="symmetries are not used"):
        assert load("a.h5", stride=3).symmetries == ()


def test_options_override_the_file(write, random):
    arrays = {"a": random(2, 9, 2)}, {"u": random(2, 9, 2)}
    save(Dataset(*arrays, axes="n x c", domain=Grid(5), units={"a": "m", "u": "s"}), "a.h5")
    data = load("a.h5", axes={"a": "n x y"}, domain={"u": Grid(7)}, units={"u": "h"})
    a, u = data.fields.values()
    assert (a.labels, a.axes[0].extent, a.unit) == ("n x y", 5, "m")
    assert (u.labels, u.axes[0].extent, u.unit) == ("n x c", 7, "h")


def test_coordinate_vectors_give_the_domain(write, random):
    x, y = np.linspace(100, 400, 7), np.arange(5) * 100 + 50.0
    path = write("a.npz", {"x": x, "y": y, "a": random(7, 7, 5), "u": random(7, 7, 5)})
    expected = Grid((300, 500), origin=(100, 0), nodes=("endpoints", "centres"))
    assert load(path).fields["u"].domain == expected
    assert_array_equal(load(path, inputs="x", outputs="u").inputs["x"], x)


def test_coordinates_that_fit_either_axis_are_refused(write, random):
    coordinates = {"x": np.arange(6), "y": np.arange(6) * 2}
    path = write("a.npz", {"a": random(3, 6, 6), "u": random(3, 6, 6)} | coordinates)
    with pytest.raises(OplearnError, match="x and y are equally long"):
        load(path)
    assert load(path, axes="n y x").fields["u"].domain == Grid((5, 10))
    assert load(path, domain=Grid((2, 3))).fields["u"].domain == Grid((2, 3))


def test_runs_on_domains_of_different_sizes_have_their_own_positions(write, random):
    for run in (1, 2):
        write(f"d/{run}.npz", {"x": np.linspace(0, run, 9), "a": random(9), "u": random(9)})
    assert np.allclose(load("d").inputs["points"][..., 0], np.linspace(0, [1, 2], 9).T)


def matched(path, schema, **options):
    return match_to_model(open_for(path, schema, **options), schema, outputs=True)


@pytest.fixture
def model(random):
    data = Dataset(
        {"v": random(3, 6, 5, 2), "rate": random(3)},
        {"head": random(3, 6, 5)},
        axes={"v": "n x y c"},
        domain=Grid((300, 500)),
        units={"head": "m"},
    )
    return sides(data)


def test_a_model_supplies_what_the_file_lacks(write, random, model):
    arrays = {"v": random(4, 11, 9, 2), "rate": random(4), "head": random(4, 11, 9)}
    data = matched(write("a.npz", arrays), Schema(*model), stride=2)
    assert data.fields == model[0] | model[1]
    assert_array_equal(data.inputs["v"], arrays["v"][:, ::2, ::2])


def test_a_model_recognises_a_single_run(write, suffix, random, model):
    v = random(12, 10, 2)
    data = open_for(write(f"a{suffix}", {"v": v, "rate": 0.5}), Schema(*model), outputs=False)
    assert_array_equal(data.inputs["v"], v[None])
    assert_array_equal(data.inputs["rate"], [0.5])


def test_a_model_of_scalars_sees_one_run_beside_its_results(write, random, model):
    path = write("a.npz", {"rate": 0.5, "head": random(6, 5)})
    assert_array_equal(
        open_for(path, Schema({"rate": model[0]["rate"]}, {}), outputs=False).inputs["rate"], [0.5]
    )


def test_a_bare_array_is_the_only_input_whatever_its_name(write, random, model):
    v = random(4, 6, 5, 2)
    assert_array_equal(
        open_for(write("new.npy", v), Schema({"v": model[0]["v"]}, {}), outputs=False).inputs["v"],
        v,
    )
    with pytest.raises(OplearnError, match="no field 'v' in new.npy"):
        open_for("new.npy", Schema(*model), outputs=False)


def test_a_field_with_other_axes_than_in_training(write, random, model):
    with pytest.raises(OplearnError, match=r"a.npz: Field 'v' has shape \(4, 6, 5, 3\)"):
        open_for(
            write("a.npz", {"v": random(4, 6, 5, 3), "rate": random(4)}),
            Schema(*model),
            outputs=False,
        )


def test_the_same_stride_gives_a_model_its_own_domain(write, random):
    path = write("a.npz", {"x": random(3, 16), "y": random(3, 16)})
    train = load(path, stride=2)
    assert train.fields["x"].axes[0].extent == pytest.approx(14 / 15)
    assert open_for(path, Schema.of(train), outputs=True, stride=2).fields == train.fields


def test_a_file_keeps_its_own_coordinates_but_learns_the_boundary(write, random):
    train = Dataset({"a": random(2, 8)}, domain=Grid(4, boundary="periodic"))
    same = write("same.npz", {"x": np.arange(16) / 4, "a": random(2, 16)})
    other = write("other.npz", {"x": np.arange(16.0), "a": random(2, 16)})
    assert matched(same, Schema.of(train)).fields["a"].domain == Grid(4, boundary="periodic")
    assert open_for(other, Schema.of(train), outputs=True).fields["a"].domain == Grid(15)


def test_a_model_of_the_unit_box_refuses_other_coordinates(write, random):
    path = write("a.npz", {"x": np.geomspace(1, 9, 8), "a": random(2, 8)})
    with pytest.raises(OplearnError, match="from 1 to 9 .uneven"):
        matched(path, Schema.of(Dataset({"a": random(2, 8)})))


def test_an_inspection_asks_nothing(write, random):
    arrays = {"k": random(4, 9, 7), "v": random(4, 9, 2), "mask": random(9, 7), "x": np.arange(9)}
    path = write("a.npz", arrays | {"z": random(4) * 1j})
    found = inspect_source(path, stride=2, samples=range(1, 4))
    k, v = found.fields.values()
    assert (found.layout, k.shape, v.shape) == ("plain arrays", (3, 5, 4), (3, 9, 2))
    assert (k.maximum, v.maximum) == (arrays["k"][1:, ::2, ::2].max(), arrays["v"][1:].max())
    assert set(found.left_out) == {"mask", "x", "z"}
    assert "'v' has shape (3, 9, 2), which is ambiguous" in found.warnings[0]


def test_an_inspection_knows_what_load_would_choose(write, random):
    found = inspect_source(write("a.nc", {"velocity": random(2, 4, 2, 6, 6)}))
    assert found.layout == "Poseidon"
    assert found.command.endswith("--inputs velocity_0 --outputs velocity")
    assert [one.axes for one in found.fields.values()] == ["n c x y", "n t c x y"]
