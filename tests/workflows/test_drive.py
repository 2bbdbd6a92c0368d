"""The loop around a solver: what it finds, and that it loses and repeats no run."""

import csv
import os
import runpy
import shutil
import signal
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pytest
import pyvista as pv

import oplearn
from oplearn import OplearnError, OplearnWarning
from oplearn.base.functions import function_in
from oplearn.workflows.driving.solvers import Command
from oplearn.workflows.driving.source_code import code_of

pytestmark = pytest.mark.usefixtures("undrawn")
BEAM = {"over": {"width": (1, 4), "height": (2, 8)}, "known": {"force": 100}}
LIGHTEST = {"objective": "mass", "constraints": ["stress <= 10"]}
QUICK = {"minutes": 1e-3, "quiet": True}

SCRIPT = """
import os, subprocess, sys, time, numpy as np
here, width, height = sys.argv[1], *map(float, sys.argv[2:4])
with open(here + "/calls", "a") as calls:
    print(width, file=calls)
if os.path.exists(here + "/hang") and len(open(here + "/calls").readlines()) > 2:
    child = subprocess.Popen(["sleep", "100"])
    open(here + "/pids", "w").write(f"{os.getpid()} {child.pid}")
    time.sleep(100)
np.savez("out.npz", mass=width * height, u=np.outer(np.arange(6), np.arange(5)) * width)
"""


def beam(width, height, force):
    return {"mass": width * height, "stress": 6 * force / (width * height**2)}


def is_running(pid):
    state = Path(f"/proc/{pid}/stat")
    return state.exists() and state.read_text().split()[2] != "Z"


def test_the_lightest_beam_is_a_run_of_the_solver(tmp_path):
    """The exact optimum has the least width, and a height of √60."""
    study = oplearn.drive(beam, **BEAM, **LIGHTEST, runs=16, out=tmp_path, **QUICK)
    assert study.best.outputs == beam(**study.best.inputs)
    assert study.best.outputs["stress"] <= 10
    assert study.best.objective == pytest.approx(60**0.5, rel=0.005)
    assert study.model.record["samples"]["training"] == 16
    assert max(map(max, study.model.record["held_out"])) < 8
    again = oplearn.load(tmp_path)
    assert (again.names, list(again.outputs)) == (study.data.names, ["mass", "stress"])
    assert oplearn.Surrogate.load(tmp_path).predict(study.best.inputs)["mass"] > 0
    assert (tmp_path / "progress.png").read_bytes().startswith(b"\x89PNG")


def test_failures_are_recorded_and_avoided(tmp_path):
    def fragile(width, height, force):
        if width < 1.5:
            raise ValueError("no mesh")
        return beam(width, height, force) | ({"stress": np.nan} if height > 7.5 else {})

    study = oplearn.drive(fragile, **BEAM, **LIGHTEST, runs=24, out=tmp_path, **QUICK)
    assert study.best.objective < 1.1 * 90**0.5
    assert 0 < len(study.failed) == 24 - len(study.data) < 12
    raised = next(name for name, reason in study.failed.items() if "ValueError" in reason)
    assert "no mesh" in (tmp_path / "solver" / f"{raised}.log").read_text()
    rows = list(csv.DictReader((tmp_path / "solver/runs.csv").read_text("utf-8-sig").splitlines()))
    assert {row["run"] for row in rows if row["failure"]} == study.failed.keys()


def test_it_stops_if_the_first_runs_fail_and_starts_anew_once_that_is_mended(tmp_path):
    calls = []
    with pytest.raises(OplearnError, match=r"(?s)first 5 runs have all failed.*ZeroDivisionError"):
        oplearn.drive(lambda **_: calls.append(0) or 1 / 0, **BEAM, runs=30, out=tmp_path, **QUICK)
    assert len(calls) == 5
    assert not oplearn.drive(beam, **BEAM, runs=7, out=tmp_path, **QUICK).failed


def test_a_stopped_or_finished_study_goes_on_without_repeating_a_run(tmp_path):
    calls = []

    def counted(**design):
        calls.append(design)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return beam(**design)

    task = BEAM | LIGHTEST | QUICK | {"out": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        oplearn.drive(counted, runs=10, **task)
    for runs in (10, 10, 11):
        assert len(oplearn.drive(counted, runs=runs, **task).data) == runs == len(calls) - 1
    assert calls[3] == calls[4]
    with pytest.raises(OplearnError, match="have other inputs"):
        oplearn.drive(counted, over={"width": (1, 2)}, runs=12, out=tmp_path)


def test_results_outlive_the_solvers_files_and_another_solver_is_refused(tmp_path):
    calls, task = [], {"over": {"x": np.linspace(0.1, 0.5, 5)}, "out": tmp_path} | QUICK

    def solver(x):
        calls.append(x)
        return {"y": (x - 0.3) ** 2}

    assert oplearn.drive(solver, runs=5, objective="y", **task).best.objective < 1e-20
    shutil.rmtree(tmp_path / "solver")
    assert oplearn.drive(solver, runs=5, objective="y", **task).best.objective < 1e-20
    assert len(calls) == len(set(calls)) == 5
    with pytest.raises(OplearnError, match="of another solver"):
        oplearn.drive(lambda x: {"y": x}, runs=6, **task)


@pytest.mark.parametrize("is_command", [False, True])
def test_the_runs_of_an_edited_solver_are_not_taken_for_its_own(tmp_path, is_command):
    script, checksum = tmp_path / "solve.py", tmp_path / "study" / ".code.sha256"
    code = """
import sys
def solve(x):
    return {"y": FACTOR * x}
if __name__ == "__main__":
    open("y.csv", "w").write(f"y\\n{solve(float(sys.argv[1]))['y']}\\n")
"""

    def drive(factor):
        script.write_text(f"FACTOR = {factor}{code}")
        solver = [sys.executable, script, "{x}"] if is_command else function_in(f"{script}:solve")
        return oplearn.drive(solver, over={"x": (1, 2)}, runs=5, out=tmp_path / "study", **QUICK)

    first = drive("2").data.outputs["y"]
    with pytest.raises(OplearnError, match="code has changed .* delete .*code.sha256"):
        drive("3")
    checksum.unlink()
    assert np.array_equal(drive("2.0").data.outputs["y"], first)
    with pytest.raises(OplearnError, match="code has changed"):
        drive("3")


@pytest.mark.parametrize(
    "solver", ["solve", "Model()", "partial(solve, k=1)", "lambda x: solve(x)"]
)
def test_the_code_of_a_solver_changes_with_its_results_and_not_with_the_study(tmp_path, solver):
    program = f"""
from functools import partial
SIZE = 2
FACTOR, RUNS = 2 * SIZE, 40
LIMIT = 150
def helper(x):
    return FACTOR * x
def solve(x, k=0):
    return helper(x) + k
class Model:
    def __call__(self, x):
        return solve(x)
def drive(solver, **options):
    return solver
found = drive({solver}, runs=20, constraints=[LIMIT])
"""

    def code(old="", new=""):
        (tmp_path / "study.py").write_text(program.replace(old, new))
        return code_of(runpy.run_path(str(tmp_path / "study.py"))["found"])

    for edit in [("runs=20", "runs=30"), ("150", "160"), ("SIZE = 2", "SIZE = 2  # mm")]:
        assert code(*edit) == code()
    for edit in [("SIZE = 2", "SIZE = 3"), ("FACTOR * x", "FACTOR / x"), ("k=", "k=2 + ")]:
        assert code(*edit) != code()


def test_a_program_that_is_a_script_is_watched_too(tmp_path):
    program = tmp_path / "Allrun"
    program.write_text("#!/bin/sh\necho 2")
    program.chmod(0o755)
    assert Command.of([program, "{x}"], ["x"], []).code == program.read_bytes()


def test_a_mark_of_failure_never_wins(tmp_path):
    def marking(width, height, force):
        return {"mass": -1, "stress": -1} if width < 1.6 else beam(width, height, force)

    task = BEAM | LIGHTEST | QUICK | {"out": tmp_path, "runs": 9}
    with pytest.raises(OplearnError, match="--missing"):
        oplearn.drive(marking, **task)
    study = oplearn.drive(marking, missing=-1, **task)
    assert study.best.objective > 0
    assert oplearn.load(tmp_path).names == study.data.names


def test_a_solver_that_gave_nan_runs_again_once_it_is_mended(tmp_path):
    factors = [np.nan]

    def solver(x):
        return {"y": factors[0] * x}

    task = {"over": {"x": (0, 1)}, "runs": 5, "out": tmp_path} | QUICK
    with pytest.raises(OplearnError, match="have all failed"):
        oplearn.drive(solver, **task)
    factors[0] = 2
    assert not oplearn.drive(solver, **task).failed


def test_earlier_runs_do_not_win_for_a_solver_that_solves_other_designs(tmp_path):
    x = np.linspace(0, 1, 6)
    task = {"over": {"x": (0.1, 0.9)}, "data": oplearn.Dataset({"x": x}, {"y": x}), "runs": 2}
    with pytest.raises(OplearnError, match="its files have x = 7, not"):
        oplearn.drive(lambda x: {"x": 7, "y": 7}, **task, objective="y", out=tmp_path, **QUICK)


def test_earlier_runs_seed_it_but_only_those_with_the_known_values_can_win(tmp_path):
    width, height = np.random.default_rng(0).uniform([1, 2], [4, 8], (2, 12, 2))[0].T
    inputs = {"width": width, "height": height, "force": np.linspace(1, 90, 12)}
    earlier = oplearn.Dataset(inputs, beam(**inputs), units={"mass": "kg"})
    study = oplearn.drive(beam, **BEAM, **LIGHTEST, runs=5, data=earlier, out=tmp_path, **QUICK)
    assert (len(study.data), study.best.inputs["force"]) == (17, 100)
    assert study.best.objective == pytest.approx(60**0.5, rel=0.02)
    assert len(oplearn.load(tmp_path)) == 17


def test_choices_and_a_limit_on_a_field(tmp_path):
    def ribbed(alloy, ribs, thickness):
        assert type(ribs) is int
        strength, density = {"Al": (1, 1), "Ti": (3, 1.6)}[alloy]
        bending = np.linspace(0, 1, 9) / (strength * thickness * ribs)
        return {"mass": density * (thickness + 0.2 * ribs), "sag": bending}

    over = {"alloy": ["Al", "Ti"], "ribs": {1, 2, 4}, "thickness": (0.2, 2)}
    task = {"objective": lambda f: f["mass"], "constraints": [lambda f: 0.4 - f["sag"]]}
    best = oplearn.drive(ribbed, over=over, runs=20, out=tmp_path, **task, **QUICK).best
    assert best.outputs["sag"].max() <= 0.4
    assert best.objective < 1.05 * 1.6 * (1 / 2.4 + 0.4)


def test_without_a_feasible_run_there_is_no_best(tmp_path):
    task = {"objective": "mass", "constraints": "stress <= 0.1", "runs": 7}
    with pytest.warns(OplearnWarning, match="No run has met"):
        assert oplearn.drive(beam, **BEAM, **task, out=tmp_path, **QUICK).best is None


def test_it_ends_at_the_stated_error(tmp_path):
    study = oplearn.drive(beam, **BEAM, runs=60, error=0.01, out=tmp_path, minutes=0.02, quiet=True)
    assert len(study.data) < 60
    assert study.model.predict({"width": 2, "height": 5, "force": 100})["stress"] == pytest.approx(
        12, 0.01
    )


def test_aimed_runs_resolve_the_named_output(tmp_path):
    def solver(a, b):
        return {"wavy": np.sin(9 * a), "other": np.sin(9 * b)}

    over = {"a": (0, 1), "b": (0, 1)}
    study = oplearn.drive(
        solver, over=over, outputs=["wavy"], runs=16, out=tmp_path, quiet=True, minutes=0.1 / 6
    )
    assert list(study.data.outputs) == ["wavy"]
    a = np.linspace(0.05, 0.95, 30)
    assert study.model.predict({"a": a, "b": 0.5})["wavy"] == pytest.approx(np.sin(9 * a), abs=0.05)


def test_a_solver_with_meshes(tmp_path):
    def strip(length):
        mesh = pv.Plane(i_size=length, i_resolution=int(3 * length), j_resolution=2).triangulate()
        points = mesh.points[:, :2]
        return {"points": points, "cells": mesh.regular_faces, "u": points[:, 0] ** 2}

    task = {"quantities": {"peak": "max(u)"}, "objective": "0 - length", "constraints": "peak <= 1"}
    study = oplearn.drive(strip, over={"length": (1, 3)}, runs=9, out=tmp_path, **task, **QUICK)
    assert study.best.inputs["length"] == pytest.approx(2, abs=0.02)
    assert len(study.best.outputs["u"]) == len(study.best.inputs["points"])


@pytest.mark.skipif(sys.platform != "linux", reason="it looks for the solver in /proc")
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_no_solver_outlives_a_stop_and_the_same_command_goes_on(tmp_path, command, run, number):
    (tmp_path / "my solver.py").write_text(SCRIPT)
    (tmp_path / "hang").touch()
    words = ["drive", "--over", "width=1:4", "--over", "height=2:8", "--runs", 6, "--out", "study"]
    words += [
        "--minutes",
        0.001,
        "--",
        sys.executable,
        "my solver.py",
        "{here}",
        "{width}",
        "{height}",
    ]
    driver, pids = command(*words, wait=False), tmp_path / "pids"
    while not (pids.exists() and pids.read_text()):
        assert driver.poll() is None, driver.communicate()
        time.sleep(0.01)
    driver.send_signal(number)
    driver.communicate(timeout=30)
    assert not any(map(is_running, pids.read_text().split()))

    (tmp_path / "hang").unlink()
    assert not run(*words)[0]
    calls = (tmp_path / "calls").read_text().split()
    assert (len(calls), len(set(calls)), calls[2]) == (7, 6, calls[3])
    assert oplearn.load(tmp_path / "study").outputs["u"].shape == (6, 6, 5)


@pytest.mark.slow
def test_a_run_that_hangs_fails_and_a_value_stays_one_argument(tmp_path):
    script = 'test "$2" = "a; b" && echo "y,z\n$1,1" > out.csv; case $1 in 0.9*) sleep 50;; esac'
    solver = ["sh", "-c", script, "solver", "{x}", "{label}"]
    task = {"over": {"x": (0, 1)}, "known": {"label": "a; b"}, "objective": "y", "runs": 20}
    study = oplearn.drive(solver, **task, timeout=0.5, jobs=5, out=tmp_path, **QUICK)
    assert set(study.failed.values()) == {"the solver took over 0.5 s"}
    assert study.best.objective == study.best.inputs["x"] < 0.05


@pytest.mark.slow
def test_a_dask_cluster_makes_the_runs(tmp_path):
    distributed = pytest.importorskip("distributed")
    cluster = {
        "processes": False,
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
    }
    with distributed.Client(**cluster) as client, joblib.parallel_config(backend="dask"):
        with distributed.get_task_stream(client) as tasks:
            study = oplearn.drive(
                lambda x: {"y": x, "pid": os.getpid()},
                over={"x": (0, 1)},
                runs=6,
                jobs=2,
                out=tmp_path,
                **QUICK,
            )
        assert len(tasks.data) == len(study.data) == 6
    assert os.getpid() not in study.data.outputs["pid"][:]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"solver": "python solve.py"}, "list of words"),
        ({"solver": ["sh", "{widht}"]}, "Did you mean 'width'"),
        ({"solver": ["sh", "{width}"]}, "does not get height, force"),
        ({"solver": ["no-such-program", "{table}"]}, "no program"),
        ({"over": {"width": (4, 1)}}, "takes bounds"),
        ({"constraints": ["mass <= 1"]}, "need an objective"),
        ({"objective": "weight"}, "no field 'weight'"),
        ({"runs": 10**6}, "at most"),
    ],
)
def test_a_mistake_is_named_after_one_run_at_most(tmp_path, change, message):
    with pytest.raises(OplearnError, match=message):
        oplearn.drive(**{"solver": beam, "runs": 9} | BEAM | change, out=tmp_path, quiet=True)
    assert len(list(tmp_path.glob("solver/*.status"))) <= 1


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(OplearnError, match="holds other files"):
        oplearn.drive(beam, **BEAM, runs=6, out=tmp_path)
