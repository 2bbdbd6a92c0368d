import gc
import os
import signal
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import settings
from scipy.spatial import Delaunay

import oplearn
import oplearn.io.load
from oplearn.cli import main
from oplearn.io import record
from oplearn.io.formats.mesh_index import normal
from oplearn.io.runs.gather import gather
from oplearn.io.runs.names import without_numbers
from oplearn.io.runs.sources import list_files
from tests.undrawn import leave_undrawn

# The tests run side by side, one to a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# PyTorch, VTK and Bokeh leave millions of objects, which each full collection would walk over.
gc.set_threshold(100_000)
# A shell's background job ignores Ctrl-C, and would hand that on. `run` disables signal.signal.
HEED_CTRL_C = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("OPLEARN_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def real_data():
    """Third-party sample files, which are kept beside the repository and not in it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party sample files are not here")
    return folder


def smooth_fields(count, shape, seed):
    """Random sums of a few cosines on the unit box: the same functions on every grid."""
    values = np.random.default_rng(seed).normal(size=(count, *[3] * len(shape)))
    for nodes in shape:
        basis = np.cos(np.pi * np.outer(np.arange(3), np.linspace(0, 1, nodes)))
        values = np.tensordot(values, basis / 3**0.5, (1, 0))
    return values


@pytest.fixture(scope="session")
def toy():
    """Makes samples of u = tanh 2a + (the mean of a), which is neither linear nor local."""

    def make(count=32, shape=(12,), seed=0, **options):
        a = smooth_fields(count, shape, seed)
        mean = a
        for nodes in shape:
            mean = np.trapezoid(mean, dx=1 / (nodes - 1), axis=1)
        u = np.tanh(2 * a) + mean.reshape(-1, *[1] * len(shape))
        return oplearn.Dataset({"a": a}, {"u": u}, **options)

    return make


@pytest.fixture(scope="session")
def quick_fit():
    """`oplearn.fit` with a small network and few epochs."""

    def fit(data, epochs=2, network=None, recipe=(), **options):
        small = {"width": 8, "depth": 2} if isinstance(network, str | None) else {}
        recipe = {"linear": {}, "gp": {"steps": 4}}.get(network, small) | dict(recipe)
        options = {"quiet": True} | options
        # A Gaussian process is the same under any budget, which limits only its folds.
        options |= {"minutes": 1e-4} if network == "gp" else {"epochs": epochs}
        return oplearn.fit(data, network=network, recipe=recipe, **options)

    return fit


@pytest.fixture
def command(tmp_path):
    """Runs `oplearn …` as a process of its own in the test's folder, or only starts it."""

    def run(*words, wait=True, drawn=True):
        program = ["-m", "oplearn"] if drawn else [Path(__file__).with_name("undrawn.py")]
        line = [sys.executable, *program, *map(str, words)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        if not wait:
            return subprocess.Popen(line, cwd=tmp_path, preexec_fn=HEED_CTRL_C, **pipes)
        return subprocess.run(line, cwd=tmp_path, timeout=300, **pipes)

    return run


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, and returns its exit status and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda number, handler: handler)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["oplearn", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return run


@pytest.fixture
def undrawn(monkeypatch):
    """Leaves the pictures of a run empty. Drawing takes longer than a small run's training."""
    leave_undrawn(monkeypatch.setattr)


@pytest.fixture(scope="session")
def heat():
    """Makes exact trajectories of u_t + u_x = 0.02 u_xx on the periodic unit interval."""

    def make(count=40, frames=9, nodes=16, seed=0):
        random, k = np.random.default_rng(seed), 2 * np.pi * np.arange(3)
        modes = random.normal(size=(count, 1, 3, 2)) @ [1, 1j]
        modes = modes * np.exp(np.outer(0.05 * np.arange(frames), -1j * k - 0.02 * k**2))
        return (modes @ np.exp(1j * np.outer(k, np.arange(nodes) / nodes))).real

    return make


@pytest.fixture(scope="session")
def discs():
    """Makes meshes of discs of radius r, with u = f (r² − |x|²) / 4, which solves −Δu = f."""

    def make(count=24, points=40, seed=0):
        random, found = np.random.default_rng(seed), []
        for r, f in random.uniform(1, 2, (count, 2)):
            n = points + random.integers(points // 4)
            turns = np.arange(n) * np.pi * (3 - 5**0.5)
            x = r * np.sqrt((np.arange(n)[:, None] + 0.5) / n) * np.c_[np.cos(turns), np.sin(turns)]
            u = f * (r**2 - (x**2).sum(1)) / 4
            found.append({"points": x, "cells": Delaunay(x).simplices, "f": f, "u": u})
        return {key: [sample[key] for sample in found] for key in found[0]}

    return make


def arrays_in(path):
    """The names of a file's arrays, as its format's own library lists them."""
    if path.suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            return [name for name in archive.namelist() if not name.startswith("oplearn_")]
    if path.suffix in (".h5", ".hdf5"):
        with h5py.File(path) as file:
            return [name for name, node in file.items() if isinstance(node, h5py.Dataset)]
    return []


@pytest.fixture(autouse=True)
def complete_accounts(monkeypatch, request):
    """Whatever source a test reads, each file and array in it is used, left out or refused."""

    def checked(source, **options):
        reading, files = gather(source, **options), list_files(source)
        origins = [f"{place} {one}" for one in reading.origins.values() for place in one.places]
        told = "\n".join(
            [*origins, *map(str, [*reading.errors.items(), *reading.left_out.items()])]
        )
        known = {*map(normal, [*files.paths, *files.left_out]), *files.parts}
        for path in (path for folder in files.folders for path in folder.rglob("*")):
            hidden = any(part.startswith(".") for part in path.parts if part not in ("..", "."))
            assert hidden or path.is_dir() or known & {normal(path), *normal(path).parents}, path
        for path in files.paths:
            # The files of one run on one mesh go by the name of the first.
            merged = reading.points and str(path.parent) in told
            assert merged or without_numbers(path.name) in without_numbers(told), path
            for name in [] if reading.layout or options.get("for_model") else arrays_in(path):
                entries = {*reading.names, *reading.left_out, *record.ARRAYS}
                assert name.removesuffix(".npy") in entries, (path, name)
        return reading

    monkeypatch.setattr(oplearn.io.load, "gather", checked)
    if getattr(request.module, "gather", None) is gather:
        monkeypatch.setattr(request.module, "gather", checked)
