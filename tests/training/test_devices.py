"""What can be checked of GPUs and clusters on a CPU."""

import ctypes
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import oplearn
from oplearn.fitting.batches import _room
from oplearn.nn.compiled import library
from oplearn.nn.precision import matmul_precision
from oplearn.training import ranks
from oplearn.training.signals import deferred

CUDA = torch.device("cuda")


@pytest.mark.slow
def test_on_a_second_device_no_step_waits_and_the_model_is_the_same(tmp_path):
    line = [sys.executable, Path(__file__).with_name("pretend_device.py")]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    waits = json.loads(done.stdout)
    assert len(waits) == 5
    assert waits == {name: [] for name in waits}


COMPILING = """
import torch, oplearn
a = torch.randn(8, 9, 8)
data = oplearn.Dataset({"a": a}, {"u": a.tanh()})
model = oplearn.fit(data, recipe={"width": 8, "depth": 1}, epochs=1, device="cpu")
operator, given = model._engine.operator.train(), ({"a": a[..., None]}, {"u": (9, 8)})
compiled = torch.compile(operator, backend="eager", fullgraph=True)
torch.testing.assert_close(compiled(*given), operator(*given))
"""


@pytest.mark.slow
def test_the_fno_compiles_as_one_graph():
    """In a process of its own, where no shape annotation is checked."""
    done = subprocess.run([sys.executable, "-c", COMPILING], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_users_own_precision_comes_back(monkeypatch):
    matmul = torch.backends.cuda.matmul
    usual, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        with matmul_precision(CUDA):
            assert matmul.fp32_precision == torch.backends.cudnn.conv.fp32_precision == "ieee"
        assert matmul.fp32_precision == "tf32"
    finally:
        matmul.fp32_precision = usual


def test_the_data_take_at_most_a_quarter_of_a_gpus_free_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1600, 10**10))
    assert _room(CUDA) == 100


def test_kernels_that_do_not_load_are_named_and_done_without(toy, monkeypatch, capsys):
    def refuse(path):
        raise OSError("libgomp.so.1: cannot open shared object file")

    monkeypatch.setattr(ctypes, "CDLL", refuse)
    for name in ("_library", "_supported"):
        monkeypatch.setattr(library, name, getattr(library, name).__wrapped__)
    model = oplearn.fit(toy(), network="fno", epochs=1, device="cpu")
    assert model.record["training"]["steps"]
    assert "fast CPU kernels were not built, or do not load" in capsys.readouterr().err


def test_a_second_sigterm_does_not_cut_the_stop_short():
    usual = signal.signal(signal.SIGTERM, lambda *_: pytest.fail("it came through"))
    try:
        with deferred([signal.SIGINT, signal.SIGTERM]) as stop:
            for _ in range(2):
                os.kill(os.getpid(), signal.SIGTERM)
            assert stop.wait(5)
    finally:
        signal.signal(signal.SIGTERM, usual)


def test_restarted_ranks_agree_on_a_name_that_the_dead_did_not_use():
    store, names = torch.distributed.HashStore(), []
    store.set("oplearn/asks/2", "one that died before its answer")
    for order in ([0, 1, 2], [2, 1, 0], [1, 0, 2]):
        with ThreadPoolExecutor(3) as pool:
            names += set(pool.map(lambda rank: ranks.attempt_name(store, rank, 3), order))
    assert len(names) == len(set(names)) == 3


def test_ranks_on_the_cpu_leave_the_gpus_alone(monkeypatch):
    asked = []
    monkeypatch.setattr(os, "environ", os.environ | {"RANK": "0", "WORLD_SIZE": "2"})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(ranks, "_connect", lambda gpus: asked.append(gpus))
    monkeypatch.setattr(ranks, "_ranks", lambda: None)
    for device in ("cpu", None, "cuda"):
        ranks.join(device)
    assert asked == [False, True, True]
