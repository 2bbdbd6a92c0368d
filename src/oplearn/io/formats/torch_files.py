"""PyTorch's .pt: a tensor, or dicts and lists of tensors."""

import pickle
import zipfile
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError
from oplearn.io.formats.file import BARE, Contents, File


def read_pt(file: File) -> Contents:
    contents = Contents(file)
    for name, value in _entries(_load(file)):
        if hasattr(value, "element_size"):
            contents.check_claim(name, tuple(value.shape), value.element_size())
        contents.add_decoded(name, _array(value), partial(_read_again, file, name))
    return contents


def _read_again(file: File, name: str) -> NDArray[Any]:
    with file.reading():
        return _array(dict(_entries(_load(file)))[name])


def _load(file: File) -> Any:
    import torch

    # The map lasts only until one tensor is copied out, and spares reading the others.
    mapped = zipfile.is_zipfile(file.path)
    try:
        return torch.load(file.path, map_location="cpu", weights_only=True, mmap=mapped)
    except pickle.UnpicklingError as error:
        # torch's own message advises weights_only=False, which would run the file.
        unsafe_names = (
            torch.serialization.get_unsafe_globals_in_checkpoint(file.path) if mapped else []
        )
        what = (
            f"a pickled object ({unsafe_names[0]})"
            if unsafe_names
            else "no plain tensors, or a pickled object"
        )
        raise OplearnError(
            f"{file} holds {what}, and reading a pickle can run code. "
            "Save plain tensors instead, as in torch.save({'x': x, 'y': y}, path)."
        ) from error


def _entries(value: Any, name: str = BARE) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple) and not all(isinstance(v, int | float) for v in value):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, entry in value.items():
            yield from _entries(entry, f"{name}/{key}" if name else str(key))
    else:
        yield name, value


def _array(value: Any) -> NDArray[Any]:
    import torch

    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    tensor = value.detach().to_dense().resolve_conj()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # NumPy lacks bfloat16
    return tensor.numpy()
