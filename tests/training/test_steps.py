"""However a step is computed, it is the same step."""

from dataclasses import replace

import pytest
import torch
from torch import nn

from oplearn import OplearnError, Surrogate
from oplearn.fitting.batches import Batches
from oplearn.fitting.objective import Objective
from oplearn.training.gradient import Execution, Gradient
from oplearn.training.ranks import ALONE
from oplearn.training.soap import Soap

ITERATIVE = ["fno", "deeponet", "cno", "mlp"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


class Cramped(nn.Conv1d):
    """Has memory for only so many training samples."""

    def __init__(self, room):
        super().__init__(1, 1, 1)
        self.room = room

    def forward(self, a):
        if self.training and len(a) > self.room:
            raise torch.OutOfMemoryError
        return super().forward(a)


def gradient_of(model, data, **execution):
    gradient = Gradient(
        model._engine.operator.train(), Objective(model._engine, 0.2), Execution(**execution), ALONE
    )
    gradient(Batches(data, model._engine, 7, 0)(0))
    found = torch.cat(
        [parameter.grad.flatten() for parameter in model._engine.operator.parameters()]
    )
    model._engine.operator.zero_grad()
    return found


@pytest.mark.parametrize("size", [1, 3])
def test_micro_batches(toy, quick_fit, size):
    model, data = quick_fit(toy()), toy(7)
    torch.testing.assert_close(gradient_of(model, data, micro_batch=size), gradient_of(model, data))


def test_a_full_device_halves_the_micro_batch(toy, quick_fit):
    model, data = quick_fit(toy(), network=Cramped(100)), toy(7)
    whole = gradient_of(model, data)
    model.network.room = 2
    torch.testing.assert_close(gradient_of(model, data), whole)
    model.network.room = 0
    with pytest.raises(OplearnError, match="out of memory with 1 samples"):
        gradient_of(model, data)


@pytest.mark.parametrize("network", ITERATIVE)
def test_bf16_gives_nearly_the_same_gradient(toy, quick_fit, network):
    model, data = quick_fit(toy(), network=network), toy(7)
    exact, rough = gradient_of(model, data), gradient_of(model, data, precision="bf16")
    assert 0 < (rough - exact).norm() < 0.1 * exact.norm()


@pytest.mark.parametrize("network", ITERATIVE)
def test_a_step_never_reads_from_the_device(toy, quick_fit, network):
    """Tensors on the meta device have no values, so whatever would wait for a GPU fails there."""
    data = toy(16, (8, 8), symmetries=["flip x"])
    trained, device = quick_fit(data, 1, network), torch.device("meta")
    model = Surrogate(replace(trained._engine, device=device))
    gradient = Gradient(model._engine.operator, Objective(model._engine, 0.2), Execution(), ALONE)
    loss = gradient(Batches(data, model._engine, 4, 0)(0))
    Soap(model._engine.operator.parameters()).step(0.01)
    assert loss.is_meta


@needs_gpu
@pytest.mark.parametrize("network", [*ITERATIVE, "linear"])
def test_a_model_from_the_gpu_predicts_the_same_on_the_cpu(toy, quick_fit, network, tmp_path):
    data = toy(32, (12, 12), symmetries=["flip x"])
    model = quick_fit(data, 3, network, device="cuda")
    model.save(tmp_path / "m.safetensors")
    on_cpu = Surrogate.load(tmp_path / "m.safetensors", device="cpu")
    assert on_cpu.predict(data)["u"] == pytest.approx(model.predict(data)["u"], abs=5e-3)


@needs_gpu
@pytest.mark.parametrize(
    "recipe", [{"precision": "tf32"}, {"precision": "bf16"}, {"compile": True}]
)
def test_the_gpu_options_learn(toy, quick_fit, recipe):
    record = quick_fit(toy(128), 30, recipe=recipe, device="cuda").record
    assert record["relative_l2"]["validation"]["u"] < record["baselines"]["linear"]["u"]
