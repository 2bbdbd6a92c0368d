"""Real processes on gloo."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from oplearn.io.writers.save import save

GRADIENTS = """
import sys, torch, oplearn
from safetensors.torch import save_file
from oplearn.training.gradient import Execution, Gradient
from oplearn.training.ranks import ALONE, join
from oplearn.fitting.batches import Batches
from oplearn.fitting.objective import Objective

ranks, data, found = join(), oplearn.load("data.h5"), {}
for size, micro in [(4, 0), (5, 0), (5, 2), (1, 0)]:
    for name, group in {"together": ranks, "alone": ALONE}.items():
        model = oplearn.Surrogate.load("model.safetensors", device="cpu")
        execution = Execution(micro_batch=micro)
        gradient = Gradient(model._engine.operator, Objective(model._engine, 0.2), execution, group)
        gradient(Batches(data, model._engine, size, 0, group)(1))
        parts = [parameter.grad.flatten() for parameter in model._engine.operator.parameters()]
        found[f"{name} {size} {micro}"] = torch.cat(parts)
save_file(found, f"rank{ranks.index}.safetensors")
"""


def torchrun(folder, *words):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    line = [*launcher, "--local-addr=127.0.0.1", *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(
        line, cwd=folder, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, **pipes
    )


def finish(process):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0, output
    return output


FIT = ["fit", "data.h5", "--epochs", "20", "--set", "width=8", "--set", "depth=1", "--resume"]
UNDRAWN = Path(__file__).parents[1] / "undrawn.py"


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the ranks in /proc")
@pytest.mark.slow
def test_two_ranks_give_the_gradient_of_one_and_restart_after_one_dies(toy, quick_fit, tmp_path):
    """Batches of 4, of 5, which do not divide evenly, and of 1, which leaves a rank idle."""
    data = toy(45, symmetries=["flip x"])
    save(data, tmp_path / "data.h5")
    quick_fit(data).save(tmp_path / "model.safetensors")
    (tmp_path / "gradients.py").write_text(GRADIENTS + UNDRAWN.read_text())
    finish(torchrun(tmp_path, "gradients.py", *FIT, "--out", "whole"))
    for rank in (0, 1):
        found = load_file(tmp_path / f"rank{rank}.safetensors")
        assert len(found) == 8
        for key, gradient in found.items():
            torch.testing.assert_close(gradient, found[key.replace("together", "alone")])

    broken = torchrun(tmp_path, "--max-restarts=1", UNDRAWN, *FIT, "--out", "broken")
    while not (tmp_path / "broken/checkpoint.safetensors").exists():
        assert broken.poll() is None, broken.communicate()[0]
        time.sleep(0.01)
    ranks = Path(f"/proc/{broken.pid}/task/{broken.pid}/children").read_text().split()
    os.kill(int(ranks[-1]), signal.SIGKILL)
    printed = finish(broken)
    assert (printed.count("Training fno"), printed.count("Verdict")) == (2, 1)
    whole, resumed = (load_file(tmp_path / k / "model.safetensors") for k in ("whole", "broken"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    assert json.loads((tmp_path / "broken/metrics.json").read_text())["training"]["ranks"] == 2
