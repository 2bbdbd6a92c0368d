"""Writes initial fields into an OpenFOAM case that has a mesh and no results."""

import gzip
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from oplearn.base.errors import OplearnError, listing
from oplearn.base.files import atomic_write
from oplearn.base.overwrite import mark
from oplearn.data.axis import Numbers
from oplearn.io.formats.openfoam import time_folders

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_INTERNAL = re.compile(r"(?<![\w$:./])internalField\s+([^;]*);")
_REFERENCE = re.compile(r"\$\{?[:/]?internalField\}?")
_KINDS = {"Scalar": 1, "Vector": 3, "SymmTensor": 6, "Tensor": 9}
_SYMMETRIC = [0, 3, 5, 1, 4, 2]  # from xx, yy, zz, xy, yz, xz to OpenFOAM's order
_EARLIER = re.compile(rf"// {re.escape(mark('predict'))} It was: (.*)\n")


def initial_files(case: Path, names: list[str]) -> dict[str, Path]:
    """Return the file in which the case starts each of these fields. It may lack some."""
    times = time_folders(case)
    if len(times) > 1 or any(case.glob("processor*")):
        cause = f"results at the time {max(times):g}" if len(times) > 1 else "been decomposed"
        raise OplearnError(f"{case} has {cause}. Give a case that has only its mesh and its start.")
    if not times:
        raise OplearnError(f"{case} has no folder 0 with its boundary conditions. Copy 0.orig.")
    (folder,) = times.values()
    paths = ((name, folder / f"{name}{suffix}") for name in names for suffix in (".gz", ""))
    files = {name: path for name, path in paths if path.is_file()}
    if not files:
        raise OplearnError(f"{folder} has no file for {listing(names)}.")
    return files


def write_initial_fields(files: Mapping[str, Path], fields: Mapping[str, Numbers]) -> None:
    """Replace the uniform internal field in each file by (cells, components). All else stays."""
    texts = {path: _with_values(path, fields[name]) for name, path in files.items()}
    for path, text in texts.items():
        content = text.encode("latin-1")
        with atomic_write(path) as draft:
            draft.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def _with_values(path: Path, values: Numbers) -> str:
    content = path.read_bytes()
    text = (gzip.decompress(content) if path.suffix == ".gz" else content).decode("latin-1")
    code = _COMMENT.sub(lambda comment: " " * len(comment[0]), text)
    entry, kind = _INTERNAL.search(code), re.search(r"\bclass\s+vol(\w+)Field\s*;", code)
    if not (entry and kind and _KINDS.get(kind[1]) == values.shape[1]):
        raise OplearnError(f"{path} is no field on cells with {values.shape[1]} components.")
    earlier = _EARLIER.search(text, entry.start(), entry.end())
    uniform = earlier[1] if earlier else " ".join(entry[1].split())
    if uniform.startswith("nonuniform"):
        raise OplearnError(f"{path} holds values for each cell, which may be a result. Reset it.")
    before, after = text[: entry.start()], text[entry.end() :]
    if re.search(r"\bformat\s+binary", code):
        if "nonuniform" in code:
            raise OplearnError(f"{path} holds binary lists. Convert it with foamFormatConvert.")
        before = re.sub(r"\b(format\s+)binary", r"\1ascii", before)
    # A patch that starts from the internal field needs the one value that this had.
    if re.search(r"#include(?!Etc)", code[entry.end() :]):
        raise OplearnError(f"{path} includes its boundary conditions. Put them into the file.")
    after = _REFERENCE.sub(lambda _: uniform, after)

    values = values[:, _SYMMETRIC] if kind[1] == "SymmTensor" else values
    rows = (" ".join(f"{value:.9g}" for value in row) for row in np.asarray(values).tolist())
    lines = "\n".join(rows if kind[1] == "Scalar" else (f"({row})" for row in rows))
    name = kind[1][0].lower() + kind[1][1:]
    note = f"// {mark('predict')} It was: {uniform}"
    field = f"nonuniform List<{name}>\n{len(values)}\n(\n{lines}\n)"
    return f"{before}internalField {note}\n{field}\n;{after}"
