"""Folders, globs and lists: which files, in which order, and how they fit together."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oplearn import OplearnError
from oplearn.data.dataset import locate
from oplearn.io.load import load

TASK = {"inputs": ["k", "rate"], "outputs": ["head"]}


def test_a_file_per_run_in_natural_order(write, write_runs, suffix):
    runs = write_runs([1, 2, 10], suffix)
    write(f"runs/.run0{suffix}", "hidden")
    write("runs/notes.txt", "unrelated")
    write("runs/log.csv", "step,residual\n1,0.1\n")
    write("runs/mesh.npy", np.ones((8, 2)))
    for source in ("runs", f"runs/run*{suffix}"):
        data = load(source, **TASK)
        for name, values in (data.inputs | data.outputs).items():
            assert_array_equal(values, runs[name], strict=True)
        assert locate(data, "k", 2) == f"sample 2 (runs/run10{suffix})"


def test_a_list_keeps_its_order_and_reads_each_file_once(write_runs):
    write_runs([1, 2, 3])
    assert_array_equal(load(["runs/run3.npz", "runs"], **TASK).inputs["rate"], [3, 1, 2])


def test_inputs_and_outputs_in_separate_files(write, random):
    k, head = random(7, 6, 5, 1), random(7, 6, 5)
    source = [write("k.npy", k), write("out.h5", {"head": head})]
    data = load(source, inputs="k", outputs="head", samples=range(2, 7, 2), stride=2)
    assert_array_equal(data.inputs["k"], k[2::2, ::2, ::2])
    assert locate(data[1:], "k", 0) == "sample 4 of k.npy"
    assert locate(data, "head", 2) == "sample 6 of out.h5"


def test_two_files_may_share_coordinates_and_constants(write, random):
    shared = {"x": np.linspace(0, 8, 9), "nu": 0.5}
    source = [write(f"{n}.npz", {n: random(4, 9)} | shared) for n in ("a", "u")]
    data = load(source, inputs=["a", "nu"], outputs="u", axes="n x")
    assert (len(data), data.fields["u"].axes[0].extent) == (4, 8)


@pytest.mark.parametrize(
    "pattern", ["d/{name}_{run:03}.npy", "d/run{run}/{name}.npy", "d/{name}/run{run}.npy"]
)
def test_a_bare_array_for_each_run_and_field(write, random, pattern):
    arrays = {"k": random(11, 6, 5), "head": random(11, 6, 5)}
    for name, array in arrays.items():
        for run, values in enumerate(array):
            write(pattern.format(name=name, run=run), values)
    data = load("d/*", inputs="k", outputs="head")
    assert_array_equal(data.inputs["k"], arrays["k"])
    assert_array_equal(data.outputs["head"], arrays["head"])


def test_series_with_different_gaps_are_not_paired(write, random):
    for name in ("k_1", "k_2", "k_4", "head_1", "head_3", "head_4"):
        write(f"d/{name}.npy", random(6, 5))
    with pytest.raises(OplearnError, match="k_2.npy would go with d/head_3.npy"):
        load("d", inputs="k", outputs="head")


def test_a_shell_s_order_is_not_silently_paired_with_a_stack(write, write_runs, random):
    write_runs([1, 2, 10])
    as_a_shell_lists_them = [f"runs/run{number}.npz" for number in (1, 10, 2)]
    write("flux.npy", random(3, 6, 5))
    with pytest.raises(OplearnError, match="flux.npy are paired with files .* is a shell's"):
        load([*as_a_shell_lists_them, "flux.npy"], inputs="k", outputs="flux")
    assert len(load(["runs", "flux.npy"], inputs="k", outputs="flux")) == 3
    write("drag.csv", "run,drag\n1,5\n2,6\n10,7\n")
    data = load([*as_a_shell_lists_them, "drag.csv"], inputs="k", outputs="drag")
    assert_array_equal(data.outputs["drag"], [5, 7, 6])


def test_stacked_files_follow_one_another(write, random):
    k, rate = random(15, 8, 8), random(15)
    write("part1.npz", {"k": k[:9], "rate": rate[:9]})
    write("part2.npz", {"k": k[9:], "rate": rate[9:]})
    data = load("part*.npz", inputs="k", outputs="rate")
    assert_array_equal(data.inputs["k"], k)
    assert_array_equal(data.outputs["rate"], rate)
    assert locate(data, "k", 12) == "sample 12 (sample 3 of part2.npz)"


@pytest.mark.parametrize(
    ("shape", "run", "stack"), [((9, 8, 8), "n x y z", "n x y"), ((200, 8), "n x y", "n x")]
)
def test_files_that_may_be_runs_or_stacks(write, random, shape, run, stack):
    x = random(2, *shape)
    source = [write(f"part{i}.h5", {"x": x[i], "y": -x[i]}) for i in range(2)]
    with pytest.raises(OplearnError, match=f"ambiguous.*one run, '{run}', or a stack.*'{stack}'"):
        load(source)
    assert_array_equal(load(source, axes=run).inputs["x"], x)
    assert_array_equal(load(source, axes=stack).inputs["x"], np.concatenate(x))


@pytest.mark.parametrize("shape", [(9,), (1, 6, 5), (6, 5, 1), (5, 5, 5), (5, 6, 7)])
def test_shapes_that_are_runs(write, random, shape):
    k = random(3, *shape)
    for run in range(3):
        write(f"d/{run}.npz", {"k": k[run], "rate": run})
    assert_array_equal(load("d", inputs="rate", outputs="k").outputs["k"], k, strict=True)


def test_unequal_sample_counts(write, random):
    with pytest.raises(OplearnError, match=r"'x' has 5 \(x.npy\), 'y' has 4 \(y.npy\)"):
        load([write("x.npy", random(5, 9)), write("y.npy", random(4, 9))])


def test_counts_that_agree_only_in_total(write, random):
    write("part1.npz", {"x": random(5, 9), "y": random(4, 9)})
    write("part2.npz", {"x": random(4, 9), "y": random(5, 9)})
    with pytest.raises(OplearnError, match="part1.npz differ.*'x' has 5, 'y' has 4"):
        load("part*.npz", axes="n x")


@pytest.mark.parametrize("shape", [(7, 5), (5, 6)])
def test_one_run_on_another_grid(write, write_runs, random, shape):
    write_runs([2, 3, 4])
    write("runs/run1.npz", {"k": random(*shape), "head": random(*shape), "rate": 1.0})
    message = rf"'k' has the shape \({shape[0]}, {shape[1]}\) in runs/run1.npz, but \(6, 5\) in"
    with pytest.raises(OplearnError, match=message):
        load("runs", **TASK)


@pytest.mark.parametrize("rest", [{}, {"haed": np.ones((6, 5))}])
def test_a_field_missing_from_one_run(write, write_runs, random, rest):
    write_runs([1, 3])
    write("runs/run2.npz", {"k": random(6, 5), "rate": 2.0} | rest)
    with pytest.raises(OplearnError, match="'head' is missing from runs/run2.npz.*run1.npz has it"):
        load("runs", **TASK)
    assert len(load("runs", inputs="k", outputs="rate")) == 3


def test_a_failed_run_is_loaded_and_can_be_found(write, write_runs):
    write_runs([1, 2, 3])
    write("runs/run7.npz", {"k": np.ones((6, 5)), "head": np.full((6, 5), np.nan), "rate": 7.0})
    data = load("runs", samples=slice(2, None), **TASK)
    assert np.isnan(data.outputs["head"][1]).all()
    assert locate(data, "head", 1) == "sample 3 (runs/run7.npz)"


def test_a_damaged_run_is_named(write, write_runs):
    write_runs([1, 2])
    write("runs/run3.npz", "not an archive")
    with pytest.raises(OplearnError, match="runs/run3.npz: it is cut short, damaged"):
        load("runs", **TASK)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nowhere", "no file or folder nowhere"),
        ("d/*.npz", r"no file or folder d/\*.npz"),
        ("d", r"d has no file of a known format.*'d/\*'"),
        ("d/e/notes.doc", "notes.doc: the known formats are .csv, .tsv, .xlsx, .txt, .dat, .h5"),
        ([], "A source is a path"),
        (np.ones(3), "A source is a path"),
    ],
)
def test_sources_without_data(write, source, message):
    write("d/e/notes.txt", "hello")
    Path("d/e/notes.doc").touch()
    with pytest.raises(OplearnError, match=message):
        load(source)
