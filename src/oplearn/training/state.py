"""All that a training run needs to go on, and the checkpoint file that holds it."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from oplearn.nn.store import TensorFormat
from oplearn.training.ranks import Ranks
from oplearn.training.soap import Soap

CHECKPOINT = TensorFormat("checkpoint", 1)


@dataclass
class Log:
    """The course of a run.

    Attributes:
        history: One entry for each validation: its step and time, and what `validate` returned.
        best: The index of the entry whose weights are kept.
        ending: "finished", "diverged", "interrupted", or "unreadable" if the samples could not
            be read.
        error: Why the samples could not be read. It is not stored, since it may name a path.
    """

    steps: int = 0
    seconds: float = 0.0
    first_loss: float | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    best: int = 0
    ending: str = "finished"
    error: str = ""

    def to_json(self) -> dict[str, Any]:
        """Return the log under the keys of checkpoints and records."""
        entry = {"steps": self.steps, "seconds": self.seconds, "first_loss": self.first_loss}
        return entry | {"history": self.history, "best": self.best, "ending": self.ending}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Log":
        keys = ("steps", "seconds", "first_loss", "history", "best", "ending")
        return cls(*(entry[key] for key in keys))


@dataclass
class Checkpoint:
    """Where a run keeps its state, and the settings that it may be resumed with."""

    path: Path
    settings: dict[str, Any]


class State:
    """The state of training. Only the leading rank touches its checkpoint, and so its disk."""

    def __init__(self, module: nn.Module, optimiser: Soap, ranks: Ranks) -> None:
        self.module, self.optimiser, self.ranks, self.log = module, optimiser, ranks, Log()
        self._device = next(module.parameters()).device
        self.keep_weights()

    def keep_weights(self) -> None:
        self.best_weights = {k: tensor.clone() for k, tensor in self.module.state_dict().items()}

    def is_finite(self) -> bool:
        return all(bool(tensor.isfinite().all()) for tensor in self.module.state_dict().values())

    def begin(self, checkpoint: Checkpoint | None) -> None:
        """Take up the checkpoint, if there is one."""

        def restore() -> dict[str, Any]:
            if not (checkpoint and checkpoint.path.exists()):
                return self.log.to_json()
            header, stored = CHECKPOINT.read(checkpoint.path)
            for name, tensor in self._tensors().items():
                tensor.copy_(stored[name])
            torch.set_rng_state(stored["random"])
            if self._device.type == "cuda" and "random/cuda" in stored:
                torch.cuda.set_rng_state(stored["random/cuda"], self._device)
            return header["log"]

        self.log = Log.from_json(self.ranks.from_leader(restore))
        self.synchronise()

    def synchronise(self) -> None:
        """Copy the leading rank's state to the other ranks.

        Machines that round differently would otherwise drift apart.
        """
        self.ranks.copy_from_leader(self._tensors().values())

    def save(self, checkpoint: Checkpoint) -> float:
        """Write the checkpoint, and return the seconds that this took."""

        def write() -> float:
            start = time.monotonic()
            header = {"settings": checkpoint.settings, "log": self.log.to_json()}
            random = {"random": torch.get_rng_state()}  # for a user's network with dropout
            if self._device.type == "cuda":
                random["random/cuda"] = torch.cuda.get_rng_state(self._device)
            CHECKPOINT.write(checkpoint.path, header, self._tensors() | random)
            return time.monotonic() - start

        return self.ranks.from_leader(write)

    def _tensors(self) -> dict[str, Tensor]:
        parts = {
            "weights": self.module.state_dict(),
            "best": self.best_weights,
            "optimiser": self.optimiser.state(),
        }
        return {f"{part}/{k}": v for part, named in parts.items() for k, v in named.items()}
