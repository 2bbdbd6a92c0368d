"""Tensors and a JSON header in one safetensors file, with a format version and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from oplearn.base.errors import OplearnError
from oplearn.base.files import PathLike, atomic_write, to_json

_KEY = "oplearn"


@dataclass(frozen=True)
class TensorFormat:
    """One kind of file, such as "model", and the newest version of it that this release knows."""

    kind: str
    version: int

    def write(self, path: PathLike, header: dict[str, Any], tensors: Mapping[str, Tensor]) -> None:
        header = json.loads(to_json({"kind": self.kind, "format_version": self.version} | header))
        copies = {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
        header["checksum"] = _checksum(header, copies)
        with atomic_write(path) as draft:
            draft.write_bytes(save(copies, {_KEY: json.dumps(header)}))

    def read(self, path: PathLike) -> tuple[dict[str, Any], dict[str, Tensor]]:
        if not Path(path).is_file():
            raise OplearnError(f"There is no {self.kind} file {path}.")
        try:
            content = Path(path).read_bytes()  # safetensors opens only paths that are UTF-8
            tensors = {name: tensor.clone() for name, tensor in load(content).items()}
            index = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
            header = json.loads((index.get("__metadata__") or {}).get(_KEY, "{}"))
            self._check_kind(path, header)
        except (SafetensorError, ValueError) as error:
            raise OplearnError(
                f"Cannot read {path}: it is cut short, damaged, or no {self.kind} file ({error})."
            ) from error
        except OSError as error:
            raise OplearnError(f"Cannot read {path}: {error}.") from error
        if header.pop("checksum", None) != _checksum(header, tensors):
            raise OplearnError(f"{path} is damaged: its contents do not match their checksum.")
        return header, tensors

    def _check_kind(self, path: PathLike, header: Any) -> None:
        if not isinstance(header, dict) or header.get("kind") != self.kind:
            raise OplearnError(f"{path} is a safetensors file, but not an oplearn {self.kind}.")
        version = header.get("format_version")
        if version not in range(1, self.version + 1):
            raise OplearnError(
                f"{path} has {self.kind} format {version}, and this release reads up to format "
                f"{self.version}. It needs a newer oplearn."
            )


def _checksum(header: dict[str, Any], tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(header).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
