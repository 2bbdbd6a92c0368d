import json
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import oplearn
from oplearn import OplearnError, OplearnWarning, Surrogate
from oplearn.base.files import locked
from oplearn.fitting import trainer
from oplearn.fitting.batches import Batches
from oplearn.io.writers.save import save
from oplearn.training.state import CHECKPOINT
from oplearn.workflows.sources import cached_split

pytestmark = pytest.mark.usefixtures("undrawn")

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def interrupt_at(monkeypatch):
    """Sends this process one signal, in the middle of the given step."""

    def arrange(wanted, number=signal.SIGINT):
        pending = [number]

        class Signalling(Batches):
            def __call__(self, step):
                if step == wanted and pending:
                    signal.raise_signal(pending.pop())
                return super().__call__(step)

        monkeypatch.setattr(trainer, "Batches", Signalling)

    return arrange


def outcome(folder):
    record = json.loads((folder / "metrics.json").read_text())
    log = record["training"]
    scores = [(entry["step"], entry["score"]) for entry in log["history"]]
    weights = {k: v.tolist() for k, v in load_file(folder / "model.safetensors").items()}
    return weights, scores, log["best"], record["relative_l2"]


@pytest.mark.parametrize("own", [False, True])
def test_stops_and_resumes_end_bit_equal(toy, quick_fit, interrupt_at, tmp_path, own):
    data, network = toy(symmetries=["flip x"]), None
    if own:
        parts = torch.nn.Conv1d(1, 4, 1), torch.nn.BatchNorm1d(4), torch.nn.Dropout()
        network = torch.nn.Sequential(*parts, torch.nn.Conv1d(4, 1, 1))
    quick_fit(data, 40, network, out=tmp_path / "whole")
    for step, number in [(0, signal.SIGINT), (31, signal.SIGTERM), (44, signal.SIGINT)]:
        interrupt_at(step, number)
        with pytest.raises(KeyboardInterrupt, match=f"Stopped at step {step + 1}"):
            quick_fit(data, 40, network, out=tmp_path / "broken", resume=True)
        Surrogate.load(tmp_path / "broken/model.safetensors", network=network)
    quick_fit(data, 40, network, out=tmp_path / "broken", resume=True)
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


@pytest.mark.slow
def test_kill_9_and_sigterm_on_the_command_line(toy, command, run, tmp_path):
    save(toy(), tmp_path / "data.h5")
    fit = [
        "fit",
        "data.h5",
        "--epochs",
        "40",
        "--set",
        "width=8",
        "--set",
        "depth=2",
        "--device",
        "cpu",
        "--resume",
        "--out",
    ]
    checkpoint = tmp_path / "b/checkpoint.safetensors"
    for number in (signal.SIGTERM, signal.SIGKILL):
        before = checkpoint.exists() and checkpoint.stat().st_ino
        process = command(*fit, "b", wait=False, drawn=False)
        while (checkpoint.exists() and checkpoint.stat().st_ino) == before:
            assert process.poll() is None, process.communicate()
            time.sleep(0.005)
        process.send_signal(number)
        errors = process.communicate(timeout=60)[1]
        assert number == signal.SIGKILL or ("--resume" in errors and "Traceback" not in errors)
        assert not (tmp_path / "b/metrics.json").exists()
    (tmp_path / f"b/.{'0' * 32}.partial.safetensors").write_text("a write that was cut off")
    assert run(*fit, "b")[0] == run(*fit, "whole")[0] == 0
    assert outcome(tmp_path / "b") == outcome(tmp_path / "whole")
    # An empty draft may be another writer's, so it stays for some minutes.
    left = [*(tmp_path / "b").glob("*partial.*"), *(tmp_path / "b").glob("*partial/*")]
    assert {file.name for file in left} <= {".writing"}


def test_minutes_count_across_resumes(toy, interrupt_at, tmp_path, monkeypatch):
    options = {"minutes": 60, "network": "mlp", "quiet": True}
    interrupt_at(3)
    with pytest.raises(KeyboardInterrupt):
        oplearn.fit(toy(), out=tmp_path, **options)
    header, tensors = CHECKPOINT.read(tmp_path / "checkpoint.safetensors")
    header["log"]["seconds"] = 3599.9
    CHECKPOINT.write(tmp_path / "checkpoint.safetensors", header, tensors)
    model = oplearn.fit(toy(), out=tmp_path, resume=True, **options)
    assert model.record["training"]["seconds"] >= 3600


def test_ctrl_c_without_a_folder_returns_the_best_weights(toy, quick_fit, interrupt_at):
    interrupt_at(40)
    with pytest.warns(OplearnWarning, match="interrupted at step 41"):
        model = quick_fit(toy(), 100)
    assert model.evaluate(toy()).relative_l2["u"] < 0.6


def test_an_earlier_run_is_never_lost_unasked(toy, quick_fit, interrupt_at, tmp_path):
    def refused(message, data=None, epochs=4, **options):
        before = {path: path.read_bytes() for path in tmp_path.glob("[!.]*")}
        with pytest.raises(OplearnError, match=message):
            quick_fit(data or toy(), epochs, out=tmp_path, **options)
        assert before == {path: path.read_bytes() for path in tmp_path.glob("[!.]*")}

    interrupt_at(2)
    with pytest.raises(KeyboardInterrupt):
        quick_fit(toy(), 4, out=tmp_path)
    refused("unfinished run")
    changed = toy()
    changed.inputs["a"][17, 3] += 1e-9
    refused("the data differ", changed, resume=True)
    refused("epochs was 4 and is now 5", epochs=5, resume=True)
    refused("width was 8 and is now 16", recipe={"width": 16}, resume=True)

    finished = quick_fit(toy(), 4, out=tmp_path, resume=True)
    refused("already holds")
    refused("the test samples differ", test=toy(3), resume=True)
    refused("seed was 0 and is now 1", seed=1, resume=True)
    refused("no setting 'nonsense'", recipe={"nonsense": 1}, overwrite=True)
    with locked(tmp_path / ".lock", wait=False):
        refused("Another process", overwrite=True)
    assert quick_fit(toy(), 4, out=tmp_path, resume=True).record == finished.record
    assert quick_fit(toy(), 1, out=tmp_path, overwrite=True).record["settings"]["epochs"] == 1


@pytest.mark.parametrize("obstacle", ["run", "run/report.html/x"])
def test_an_unwritable_path_is_found_before_training(toy, tmp_path, monkeypatch, obstacle):
    (tmp_path / obstacle).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / obstacle).touch()
    monkeypatch.setattr(trainer, "train", None)
    with pytest.raises(OplearnError, match="Cannot write"):
        oplearn.fit(toy(), out=tmp_path / "run")


@pytest.mark.slow
def test_two_processes_fill_the_cache_at_once(tmp_path, monkeypatch, command):
    monkeypatch.setenv("OPLEARN_CACHE", str(tmp_path / "cache"))
    processes = [command("inspect", "poisson", wait=False) for _ in range(2)]
    assert [(p.communicate(timeout=120)[1], p.returncode) for p in processes] == [("", 0)] * 2
    (path,) = (tmp_path / "cache").glob("*.h5")
    expected = oplearn.problems.get("poisson").split("train")
    assert np.array_equal(oplearn.load(path).outputs["u"], expected.outputs["u"])


def test_the_cache_is_used_and_mends_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("OPLEARN_CACHE", str(tmp_path))
    path = cached_split(oplearn.problems.get("wave"), "test", 16)
    made = path.stat().st_mtime_ns
    assert cached_split(oplearn.problems.get("wave"), "test", 16).stat().st_mtime_ns == made
    assert cached_split(oplearn.problems.get("wave", speed=0.2), "test", 16) != path
    path.write_bytes(path.read_bytes()[:3000])
    assert len(oplearn.load(cached_split(oplearn.problems.get("wave"), "test", 16))) == 256


def test_the_stored_run_of_format_1_resumes(tmp_path):
    """This folder is never made again."""
    folder = shutil.copytree(STORED / "run-v1", tmp_path / "run")
    recipe = Surrogate.load(folder / "model.safetensors").record["settings"]["recipe"]
    options = {"epochs": 20, "recipe": recipe, "resume": True, "quiet": True}
    earlier = CHECKPOINT.read(folder / "checkpoint.safetensors")[0]["log"]["history"]
    log = oplearn.fit(folder / "data.h5", out=folder, **options).record["training"]
    assert log["steps"] == 40
    assert log["history"][: len(earlier)] == earlier
