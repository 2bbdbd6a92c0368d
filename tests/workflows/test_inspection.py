"""What `oplearn inspect` finds in a source, suggests and prints."""

import shlex
import subprocess
import sys
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

from oplearn import Dataset
from oplearn.cli.show_source import show_source
from oplearn.io.load import load
from oplearn.io.writers.save import save
from oplearn.workflows.inspection import inspect_source


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def random(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.fixture
def runs():
    """Runs 1 to 10, of which the seventh failed."""
    Path("my runs").mkdir()
    for run in range(1, 11):
        k, level = np.full((6, 5), 7 * run % 11 * 1e-12), np.full((6, 5), 100.0 + 7 * run % 11)
        if run == 7:
            level[2, 3], level[0, 0] = np.nan, -np.inf
        np.savez(f"my runs/run{run}.npz", level=level, k=k, rate=run, g=9.81, solver="cg")
    return "my runs"


def test_fields_ranges_and_bad_samples(runs, monkeypatch):
    monkeypatch.setattr("oplearn.data.dataset.BLOCK_VALUES", 4 * 30)
    summary = inspect_source(runs)
    level, k, rate, _ = summary.fields.values()
    assert (summary.samples, summary.layout) == (10, "plain arrays")
    assert (level.shape, level.dtype, level.axes) == ((10, 6, 5), "float64", "n x y")
    assert (level.minimum, level.maximum) == (101, 110)
    assert (k.minimum, k.maximum, k.bad_samples) == (1e-12, 10 * 1e-12, ())
    assert level.bad_samples == ("sample 6 (my runs/run7.npz)",)
    assert (rate.shape, rate.dtype) == ((10,), "int64")
    assert summary.left_out == {"solver": "text"}


def test_a_guessed_task_is_marked(runs):
    summary = inspect_source(runs)
    assert summary.command == "oplearn fit 'my runs' --inputs k,rate --outputs level --skip-bad"
    assert "--inputs and --outputs are a guess" in summary.guesses[0]


def test_stride_and_samples_apply_and_are_passed_on(runs):
    summary = inspect_source(runs, stride=2, samples=slice(-3, None))
    assert summary.fields["level"].shape == (3, 3, 3)
    assert summary.command.endswith("--stride 2 --samples 7:10")
    assert "--skip-bad" not in summary.command


def test_a_known_task_is_no_guess():
    save(Dataset({"a": random(4, 9)}, {"b's": random(4, 9)}, units={"a": "m"}), "-d.h5")
    summary = inspect_source(Path("-d.h5"))
    assert shlex.split(summary.command)[2:] == ["./-d.h5", "--inputs", "a", "--outputs", "b's"]
    assert (summary.layout, summary.fields["a"].unit, summary.guesses) == ("oplearn", "m", [])


def test_a_name_with_a_comma_is_left_to_the_layout():
    save(Dataset({"a,b": random(4, 9)}, {"u": random(4, 9)}), "d.h5")
    assert inspect_source("d.h5").command == "oplearn fit d.h5"


def test_a_folder_named_like_a_problem():
    Path("darcy").mkdir()
    np.savez("darcy/a.npz", x=random(4, 9), y=random(4, 9), unused=np.full(4, np.nan))
    summary = inspect_source(Path("darcy"))
    assert summary.command == "oplearn fit ./darcy --inputs x --outputs y"
    assert summary.fields["unused"].minimum is None


@pytest.mark.parametrize(
    ("shape", "files", "axes"),
    [((7, 6, 5, 2), 1, "n x y c"), ((7, 3, 6, 5), 1, "n c x y"), ((9, 8, 8), 2, "n x y z")],
)
def test_guessed_axes_are_marked_and_load(shape, files, axes):
    for file in range(files):
        np.savez(f"{file}.npz", x=random(*shape), y=random(*shape))
    summary = inspect_source("*.npz")
    assert summary.command == (
        f"oplearn fit '*.npz' --inputs x --outputs y --axes 'x={axes}' --axes 'y={axes}'"
    )
    assert "ambiguous" in summary.warnings[0]
    assert "The axes of 'x' are a guess." in summary.guesses
    assert load("*.npz", axes={"x": axes, "y": axes}).fields["y"].labels == axes


def test_no_command_is_suggested_where_none_can_work():
    np.save("k.npy", random(4, 9))
    summary = inspect_source("k.npy")
    assert not summary.command
    assert "needs an input and an output that vary" in summary.warnings[-1]
    np.savez("a.npz", x=random(2, 9), y=random(2, 5, 5, 5, 5))
    summary = inspect_source("a.npz")
    assert not summary.command
    assert "more than three axes" in summary.warnings[-1]


def test_samples_that_were_never_written_show_as_zero():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("u", (4, 9), "f4")[:3] = 1
    assert inspect_source("a.h5").fields["u"].zero_samples == ("sample 3 of a.h5",)


def test_a_field_that_cannot_be_read_is_left_out(monkeypatch):
    monkeypatch.setattr("oplearn.io.formats.matlab.DECODED_VALUES", 10)
    scipy.io.savemat("a.mat", {"x": random(4, 9), "y": random(4, 9) * 1j})
    summary = inspect_source("a.mat")
    assert list(summary.fields) == ["x"]
    assert "complex" in summary.left_out["y"]
    assert not summary.command


def test_a_source_without_fields(capsys):
    np.savez("a.npz", X=np.array([{}, None]))
    show_source(inspect_source("a.npz"))
    printed = capsys.readouterr().out
    assert "pickled object" in printed
    assert "oplearn fit" not in printed


def test_memory_does_not_grow_with_the_samples(monkeypatch):
    monkeypatch.setattr("oplearn.data.dataset.BLOCK_VALUES", 4 * 64 * 64)
    peaks = []
    for count in (10, 100):
        np.save("k.npy", random(count, 64, 64))
        tracemalloc.start()
        try:
            inspect_source("k.npy")
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_the_printout(runs, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    summary = inspect_source(runs)
    show_source(summary)
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert summary.command in lines
    assert "level, 1 of 10: sample 6 (my runs/run7.npz)" in lines
    assert "solver: text" in lines


def test_names_stay_text(capsys):
    fields = {"[/b]:smile:": random(4, 9)}, {"\x1b[2Ju": random(4, 9)}
    save(Dataset(*fields, units={"[/b]:smile:": "[m]"}), "[red]a.h5")
    show_source(inspect_source("[red]a.h5"))
    printed = capsys.readouterr().out
    assert printed.count("[/b]:smile:") == printed.count("[red]a.h5") == 2
    assert "[m]" in printed
    assert "\\x1b[2Ju" in printed


def test_torch_is_not_imported(runs):
    script = (
        "import sys; from oplearn.cli.show_source import show_source;"
        "from oplearn.workflows.inspection import inspect_source;"
        f"show_source(inspect_source({runs!r})); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def write_table(columns):
    rows = np.transpose(list(columns.values()))
    np.savetxt("runs.csv", rows, delimiter=",", header=",".join(columns), comments="")
    return "runs.csv"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("results_first", [False, True])
def test_columns_that_the_others_determine_are_results(seed, results_first):
    w, t, force = np.random.default_rng(seed).uniform(1, 2, (3, 40))
    given, results = {"w": w, "t": t, "force": force}, {"m": w * t, "sag": force / (w * t**3)}
    columns = results | given if results_first else given | results
    command = inspect_source(write_table({"eval_id": np.arange(40), **columns})).command
    assert command == "oplearn fit runs.csv --inputs w,t,force --outputs m,sag"


def test_roles_that_the_data_do_not_show_are_left_blank():
    summary = inspect_source(write_table(dict(zip("abc", random(3, 30), strict=True))))
    assert not summary.command
    assert "do not show which of a, b, c are inputs" in summary.warnings[0]


def test_fields_that_follow_from_the_parameters_are_results():
    speed = np.linspace(1, 2, 12)
    fields = {name: np.multiply.outer(speed**2, random(6, 5)) for name in ("U", "k", "nut")}
    np.savez("all.npz", speed=speed, **fields)
    assert inspect_source("all.npz").command.endswith("--inputs speed --outputs U,k,nut")


def test_runs_that_are_marked_as_failed_are_left_out():
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 40))
    results = np.where(np.arange(40) % 5, [a * b, 300 + a + b], -1)
    command = inspect_source(
        write_table({"a": a, "b": b, "r": results[0], "s": results[1]})
    ).command
    assert command.endswith("--inputs a,b --outputs r,s --missing=-1 --skip-bad")


def test_in_a_full_sweep_every_other_column_is_a_result():
    a, b = (values.ravel() for values in np.mgrid[1:6, 1:6])
    columns = {"a": a, "b": b, "cpu_time": random(25), "f": np.sin(3 * a * b), "g": a * b}
    assert inspect_source(write_table(columns)).command.endswith("--inputs a,b --outputs f,g")


def test_too_few_runs_show_no_roles():
    assert not inspect_source(
        write_table(dict(zip(["a", "b", "dp", "drag"], random(4, 6), strict=True)))
    ).command
