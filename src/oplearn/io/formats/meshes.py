"""Meshes with fields, through meshio. Values on cells are averaged to the points."""

from collections import defaultdict
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, optional
from oplearn.data.cells import read_cells, to_points
from oplearn.data.points import CELLS, POINTS
from oplearn.io.formats.file import Contents, File
from oplearn.io.stored import held

# meshio's module for each suffix. Its general reader prints, and ends the process, on an error.
MESH_FORMATS = {".vtu": "vtu", ".vtk": "vtk", ".xdmf": "xdmf", ".msh": "gmsh", ".ply": "ply"}


def read_mesh(file: File) -> Contents:
    module = optional(f"meshio.{MESH_FORMATS[file.path.suffix.lower()]}", "mesh")
    mesh, contents = module.read(str(file.path)), Contents(file)
    blocks = defaultdict(list)
    for index, block in enumerate(mesh.cells):
        if block.type != "vertex":
            blocks[block.type].append(index)

    def by_type(arrays: list[Any]) -> dict[str, Any]:
        return {kind: np.concatenate([arrays[i] for i in some]) for kind, some in blocks.items()}

    try:
        if any(kind.startswith("polyhedron") for kind in blocks):
            raise OplearnError("It has polyhedral cells. Divide them into tetrahedra first.")
        cells = read_cells(by_type([block.data for block in mesh.cells]), mesh.points)
    except OplearnError as error:
        raise OplearnError(f"Cannot read {file}. {error}") from error
    arrays = {name: np.squeeze(values) for name, values in mesh.field_data.items()}
    for name, values in mesh.cell_data.items() if cells else ():
        own = by_type(values)
        inner, outer = ([own[k] for k in own if (k in cells) == side] for side in (True, False))
        if any(np.any(one != inner[0][0]) for one in outer) and not np.ptp(np.concatenate(inner)):
            contents.remarks[name] = (
                "its values lie on the boundary's cells. Write it as point data"
            )
            continue
        sizes = to_points(cells, mesh.points)
        arrays[name] = (to_points(cells, mesh.points, own).T / (sizes + (sizes == 0))).T
    arrays |= mesh.point_data
    arrays |= {POINTS: mesh.points} | {f"{CELLS}/{kind}": rows for kind, rows in cells.items()}
    for name, values in arrays.items():
        # A tensor at each point is that many components.
        contents.add(name, held(values.reshape(len(values), -1) if values.ndim > 2 else values))
    return contents
