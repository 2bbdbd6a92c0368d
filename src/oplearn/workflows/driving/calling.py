"""Calls a solver that is a Python function, and stores what it returns.

As a program, it does that for the call that another process has pickled.
"""

import pickle
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError
from oplearn.data.dataset import Dataset
from oplearn.data.field import GEOMETRY, POSITIONS
from oplearn.data.points import is_cells, points_named
from oplearn.io.points import parts_in
from oplearn.io.writers.save import save

RETURNED = "returned.h5"  # in the run's folder
PLACEHOLDER = "(run)"  # an input, which a data set cannot do without


def call(solver: Callable[..., Any], design: Mapping[str, Any], folder: Path) -> None:
    returned = solver(**design)
    save(returned if isinstance(returned, Dataset) else _as_run(returned), folder / RETURNED)


def _as_run(returned: Any) -> Dataset:
    if not isinstance(returned, Mapping):
        raise OplearnError(f"The solver returns its outputs by name, and not {returned!r:.60}.")
    domain, outputs = None, dict(returned)
    if POSITIONS in returned:
        domain = points_named(returned, parts_in(returned))
        names = [k for k in returned if not (is_cells(k) or k.rpartition("/")[2] in GEOMETRY)]
        outputs = {name: returned[name] for name in names}
    arrays = {name: np.ma.asarray(values)[None] for name, values in outputs.items()}
    return Dataset({PLACEHOLDER: np.zeros(1)}, arrays, domain=domain)


if __name__ == "__main__":
    with Path(sys.argv[1]).open("rb") as stream:
        sys.path[:] = pickle.load(stream)
        call(*pickle.load(stream))
