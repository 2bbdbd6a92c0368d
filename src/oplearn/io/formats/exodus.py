"""What VTK's reader loses of an Exodus file: its steps, its own names, and double precision."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from oplearn.base.errors import optional
from oplearn.io.formats.file import File
from oplearn.io.formats.netcdf import opened

EXODUS = (".e", ".exo", ".ex2")
NODE_NUMBERS = "ImplicitNodeId"  # VTK's array of each node's place in the file, from 1


def continuations(path: Path) -> list[Path]:
    """Return the files in which a run goes on after its mesh has changed, such as run.e-s002."""
    later = re.compile(rf"{re.escape(path.name)}-s\d+")
    later_files = [other for other in path.parent.glob("*-s[0-9]*") if later.fullmatch(other.name)]
    return sorted(later_files, key=lambda other: int(other.name.rpartition("-s")[2]))


def steps_by_time(files: list[File]) -> dict[float, tuple[File, int]]:
    """Return the file and step of each time. Of the steps that share a time, the last counts."""
    steps: dict[float, tuple[File, int]] = {}
    for file in files:
        with opened(file) as root:
            times = root["time_whole"][:].tolist() if "time_whole" in root.variables else []
        steps |= {time: (file, step) for step, time in enumerate(times) if time is not None}
    return dict(sorted(steps.items()))


def restore(blocks: list[Any], reader: Any, file: File, step: int) -> None:
    """Give the blocks that `reader` made the file's own nodes, names and global variables."""
    with opened(file) as root:
        axes = [root[name][:] for name in ("coordx", "coordy", "coordz") if name in root.variables]
        points = np.array(axes or root["coord"][:], np.float64).T
        nodal, of_cells, of_all = (_names(root, kind) for kind in ("nod", "elem", "glo"))
        constants = root["vals_glo_var"][step] if of_all and len(root["vals_glo_var"]) else ()
    for block in blocks:
        numbers = np.asarray(block.point_data.pop(NODE_NUMBERS)) - 1
        exact = np.pad(points[numbers], [(0, 0), (0, 3 - points.shape[1])])
        block.SetPoints(optional("pyvista", "mesh").vtk_points(exact))
        _add_components(block.point_data, nodal, reader, reader.NODAL)
        _add_components(block.cell_data, of_cells, reader, reader.ELEM_BLOCK)
        for name, value in zip(of_all, constants, strict=False):
            block.field_data[name] = [float(value)]


def _names(root: Any, kind: str) -> list[str]:
    if (variable := root.variables.get(f"name_{kind}_var")) is None:
        return []
    variable.set_auto_chartostring(False)
    rows = np.ma.filled(variable[:], b"")
    return [row.tobytes().partition(b"\0")[0].decode(errors="replace").strip() for row in rows]


def _add_components(arrays: Any, names: list[str], reader: Any, kind: int) -> None:
    """Add the scalars that VTK has joined, such as disp_x and disp_y, beside the joined array."""
    start = 0
    for index in range(reader.GetNumberOfObjectArrays(kind)):
        joined = reader.GetObjectArrayName(kind, index)
        count = reader.GetNumberOfObjectArrayComponents(kind, index)
        component_names, start = names[start : start + count], start + count
        if count > 1 and joined in arrays:
            columns = np.array(arrays[joined]).T
            for name, column in zip(component_names, columns, strict=False):
                arrays.set_array(column.copy(), name)
            if re.search(r"_[xyz]$", joined, re.IGNORECASE):  # stress_xx to stress_xz: no vector
                arrays.remove(joined)
