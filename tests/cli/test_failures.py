"""A machine that fails gives one line, and nothing stays behind."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

import oplearn
from oplearn.base.files import atomic_write, write_text
from oplearn.workflows.sources import cached_split

posix = pytest.mark.skipif(os.name != "posix", reason="needs resource limits and signals")

FULL_DISK = """
import resource, signal, numpy as np, oplearn
from oplearn.io.writers.save import save_blocks
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
x = [np.ones((300 + i, 2)).cumsum(0) for i in range(9)]
meshes = oplearn.Dataset({}, {"u": [one[:, 0] for one in x]}, domain=oplearn.Points(x))
def blocks(data, cap, late):
    yield from [data] * late
    resource.setrlimit(resource.RLIMIT_FSIZE, (cap, resource.RLIM_INFINITY))
    yield from [data] * (not late)
for data in (meshes, oplearn.Dataset({"a": np.ones((50, 100))})):
    for cap, late in [(100, False), (6000, False), (30000, False), (100, True)]:
        try:
            save_blocks(blocks(data, cap, late), len(data), "o.h5")
        except oplearn.OplearnError as error:
            print(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
"""


def python(code, folder):
    line = [sys.executable, "-c", code]
    return subprocess.run(line, cwd=folder, capture_output=True, text=True, timeout=100)


@posix
def test_a_disk_that_fills_during_the_values_or_at_the_close(tmp_path):
    done = python(FULL_DISK, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert [line[:18] for line in done.stdout.splitlines()] == ["Cannot write o.h5:"] * 8
    assert not list(tmp_path.iterdir())


def test_pytorch_out_of_memory(run, monkeypatch):
    monkeypatch.setattr(oplearn.Surrogate, "load", lambda *_, **__: torch.empty(2**58))
    message = run("evaluate", "m", "darcy")[0]
    assert message.startswith("Error: Out of memory")
    assert "\n" not in message


def test_output_in_a_narrow_encoding(tmp_path, command, monkeypatch):
    np.savez(tmp_path / "a.npz", **{"κ": np.arange(9.0), "θ": np.ones((9, 12))})
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    with command("inspect", "a.npz", wait=False) as process:
        text = process.stdout.buffer.read().decode("cp1252")
    assert (process.returncode, r"\u03b8" in text) == (0, True)


def test_the_next_write_removes_dead_drafts_and_no_live_one(tmp_path):
    killed = "import os, oplearn.base.files as f; os.fsync = os._exit; f.write_text('a', 'x')"
    python(killed, tmp_path)
    assert [path.suffix for path in tmp_path.iterdir()] == [".partial"]
    with atomic_write(tmp_path / "b") as draft:
        draft.write_text("first")
        write_text(tmp_path / "c", "second")
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"b": "first", "c": "second"}


@posix
def test_workers_end_with_a_killed_parent(tmp_path):
    code = (
        "import os, time; from oplearn.problems.parallel import parallel_map\n"
        "for _ in parallel_map(time.sleep, [0, 40, 40], workers=2): os.kill(os.getpid(), 9)"
    )
    start = time.monotonic()
    # The workers share the pipes, which close only once all have ended.
    assert python(code, tmp_path).returncode == -9
    assert time.monotonic() - start < 35


def test_a_damaged_cache_file_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("OPLEARN_CACHE", str(tmp_path))
    problem = oplearn.problems.get("wave")
    path = cached_split(problem, "test", 16)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 4)
        file.write(bytes(64))
    found, exact = (
        oplearn.load(cached_split(problem, "test", 16)),
        problem.split("test", resolution=16),
    )
    assert np.array_equal(found.inputs["u0"][:], exact.inputs["u0"])
