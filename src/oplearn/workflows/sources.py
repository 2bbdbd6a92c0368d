"""A SOURCE is files, or the name of a problem, whose samples are generated once and then cached."""

import hashlib
import os
from collections.abc import Mapping
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from oplearn import problems
from oplearn.base.errors import OplearnError, listing
from oplearn.base.files import locked, write_text
from oplearn.data.dataset import Dataset
from oplearn.data.schema import Schema
from oplearn.io.load import read
from oplearn.io.request import Request
from oplearn.io.runs.sources import Source, find_files
from oplearn.io.writers.save import save


def problem_named(source: object) -> str | None:
    """Return `source` if it is a problem's bare name, and else None.

    "./darcy" and Path("darcy") are files.
    """
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    return source if isinstance(source, str) and source in problems.names() else None


def files_of(source: Source, split: str, resolution: int | None = None) -> Source:
    """Return the files themselves, or the cached `split` of a problem."""
    if name := problem_named(source):
        return cached_split(problems.get(name), split, resolution)
    if isinstance(source, Mapping | np.ndarray):
        raise OplearnError("Give arrays as oplearn.Dataset(inputs={...}, outputs={...}).")
    for word in source if isinstance(source, list | tuple) else [source]:
        if isinstance(word, str) and word.replace("-", "").isalpha() and not glob(word):  # noqa: PTH207
            raise OplearnError(
                f"{word!r} is neither a file, a folder nor a problem. The problems are: "
                f"{listing(problems.names())}."
            )
    if resolution is not None:
        raise OplearnError("A resolution applies to a problem's name. Thin files with a stride.")
    return source


def files_read(source: Source | Dataset) -> list[Path]:
    """Return the user's files that a source stands for; none for a problem's name."""
    return [] if isinstance(source, Dataset) or problem_named(source) else find_files(source)


def open_source(source: Source | Dataset, split: str, **options: Any) -> Dataset:
    """Return a source's samples to train on.

    The options are `resolution` and those of `Request`.
    """
    if isinstance(source, Dataset):
        return source
    return read(files_of(source, split, options.pop("resolution", None)), Request(**options))


def open_for(
    source: Source | Dataset,
    schema: Schema,
    split: str | None = None,
    *,
    outputs: bool = True,
    **options: Any,
) -> Dataset:
    """Load files for a trained model. Takes `resolution`, and the attributes of `Request`."""
    if isinstance(source, Dataset):
        return source
    if split and not problem_named(source):
        raise OplearnError("--split applies to a problem's name. Choose from files with --samples.")
    files = files_of(source, split or "test", options.pop("resolution", None))
    return read(files, Request(**options), schema, truth=outputs)


def cached_split(problem: problems.Problem, split: str, resolution: int | None = None) -> Path:
    """Return the file of a problem's split, which is generated if it is missing or damaged."""
    nodes = problem.resolution if resolution is None else resolution
    key = hashlib.sha256(repr((problem, problem._revision, problem.sizes)).encode()).hexdigest()
    folder = Path(os.environ.get("OPLEARN_CACHE") or user_cache_path("oplearn"))
    path = folder / f"{problem.name}-{split}-{nodes}-{key[:12]}.h5"
    checksum = path.with_suffix(".sha256")
    if not _is_intact(path, checksum):
        with locked(path.with_suffix(".lock"), wait=True):
            if not _is_intact(path, checksum):  # or another process has made it meanwhile
                save(problem.split(split, resolution=nodes), path)
                write_text(checksum, _sha256(path))
    return path


def _is_intact(path: Path, checksum: Path) -> bool:
    try:
        return checksum.read_bytes() == _sha256(path).encode()
    except OSError:
        return False


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
