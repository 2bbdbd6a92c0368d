"""What a file of oplearn's says beside its fields: the runs' names, and whether it is predicted."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from oplearn.base.files import valid_text
from oplearn.base.overwrite import tail
from oplearn.io.formats.file import Contents

NAMES = "oplearn_names"
PREDICTED = "oplearn_predicted"
OUT_OF_DISTRIBUTION = "oplearn_out_of_distribution"
ARRAYS = (NAMES, PREDICTED, OUT_OF_DISTRIBUTION)

_COMMENT = re.compile(rb"<!-- oplearn (\{.*\}) -->")
_COMMENT_BYTES = 2**14


@dataclass(frozen=True)
class Record:
    """What every writer stores beside the fields.

    Attributes:
        command: The command that writes the file, and may replace it. "save" is Python's.
        names: Each sample's run; None where the runs go by their numbers.
        predicted: Whether a model made the values, so that they are no truth.
        out_of_distribution: For each sample, whether its inputs are unlike those of training.
    """

    command: str = "save"
    names: Sequence[str] | None = None
    predicted: bool = False
    out_of_distribution: NDArray[np.bool_] | None = None

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays to store, by name. Each has one entry for each sample, or no axis."""
        found: dict[str, NDArray[Any]] = {}
        if self.names is not None:
            found[NAMES] = np.array([valid_text(name) for name in self.names])
        if self.predicted:
            found[PREDICTED] = np.array(True)
        if self.out_of_distribution is not None:
            found[OUT_OF_DISTRIBUTION] = np.asarray(self.out_of_distribution, bool)
        return found


def xml_comment(entries: dict[str, Any]) -> str:
    """A comment for the end of an XML file, which `read_xml_comment` finds again."""
    text = json.dumps(entries).replace("--", r"-\u002d")  # XML allows no -- in a comment
    return f"<!-- oplearn {text} -->"


def read_xml_comment(path: Path) -> dict[str, Any]:
    match = _COMMENT.search(tail(path, _COMMENT_BYTES))
    return json.loads(match[1]) if match else {}


def take_mesh_record(path: Path | None, constants: dict[str, Any]) -> tuple[str | None, bool]:
    """A mesh's run name, and whether it is predicted. Removes the field data that say so."""
    predicted = PREDICTED in constants
    for key in ARRAYS:
        constants.pop(key, None)
    is_vtu = path is not None and path.suffix.lower() == ".vtu"
    return read_xml_comment(path).get("name") if path and is_vtu else None, predicted


def take_record(contents: Contents) -> tuple[list[str] | None, bool]:
    """The runs' names, and whether the file is predicted. Removes the arrays that say so."""
    path, names = contents.file.path, None
    predicted = PREDICTED in contents.arrays
    if NAMES in contents.remarks and path.suffix.lower() == ".npz":
        with np.load(path) as arrays:
            names = arrays[NAMES].astype(str).ravel().tolist()
    elif NAMES in contents.remarks and path.suffix.lower() in (".h5", ".hdf5"):
        with h5py.File(path) as root:
            names = root[NAMES].asstr()[:].tolist()
    tables: list[dict[str, Any]] = [contents.arrays, contents.remarks]
    for table in tables:
        for key in ARRAYS:
            table.pop(key, None)
    return names, predicted
