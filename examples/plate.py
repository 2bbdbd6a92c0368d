"""A steel plate with an elliptic hole, in tension: a new mesh for each design, and a table.

    python examples/plate.py plate --count 60
    python examples/plate.py plate-new --count 10 --first 501 --seed 1

Plane stress, by quadratic finite elements. The left end is held, and a force pulls at the right.
Each .vtu file has the displacement in mm and the von Mises stress in MPa. The table designs.csv has
the parameters, the peak stress and the mass. It needs scikit-fem and PyVista (the extra `mesh`).
"""

import argparse
import csv
from itertools import count as count_from
from pathlib import Path

import numpy as np
import pyvista
import skfem
from scipy.spatial import Delaunay
from scipy.stats import qmc
from skfem.models.elasticity import linear_elasticity

LENGTH = 200.0  # mm
YOUNG, POISSON, DENSITY = 210e3, 0.3, 7.85e-6  # MPa, 1, kg/mm³
SHEAR, LAME = YOUNG / (2 + 2 * POISSON), YOUNG * POISSON / (1 - POISSON**2)  # in plane stress
# a and b are the hole's half axes, and the offset is that of its centre from the middle line.
RANGES = {
    "width [mm]": (60, 100),
    "a [mm]": (8, 28),
    "b [mm]": (8, 18),
    "offset [mm]": (-6, 6),
    "thickness [mm]": (4, 10),
    "force [N]": (1e4, 4e4),
}
FINE, COARSE = 1.7, 9.0  # mm between the nodes at the hole, and far from it


def plate_mesh(width, a, b, offset):
    """Triangles between rings of nodes around the hole, and a lattice beyond them."""
    rings, distance, spacing = [], 0.0, FINE
    for number in count_from():
        count = 4 * int(np.pi * (a + b + 2 * distance) / spacing / 4 + 0.5)
        angles = 2 * np.pi * (np.arange(count) + number % 2 / 2) / count
        x, y = (a + distance) * np.cos(angles), offset + (b + distance) * np.sin(angles)
        rings.append(np.column_stack([x, y])[abs(y) < (width - spacing) / 2])
        if distance + 0.9 * spacing >= COARSE:
            break
        distance, spacing = distance + 0.9 * spacing, 1.5 * spacing

    x, y = np.meshgrid(
        np.linspace(-LENGTH / 2, LENGTH / 2, int(LENGTH / COARSE) + 1),
        np.linspace(-width / 2, width / 2, 2 * int(width / COARSE / 2) + 3),
    )
    margin = distance + 0.45 * COARSE
    kept = np.hypot(x / (a + margin), (y - offset) / (b + margin)) > 1
    kept[[0, -1]] = True  # the plate's edges
    points = np.vstack([*rings, np.column_stack([x[kept], y[kept]])])

    triangles = Delaunay(points).simplices
    in_hole = (triangles < len(rings[0])).all(axis=1)
    flat = abs(np.linalg.det(points[triangles[:, 1:]] - points[triangles[:, :1]])) < 1e-9
    return skfem.MeshTri(points.T.copy(), triangles[~in_hole & ~flat].T.copy())


def simulate(mesh, tension):
    """The displacement (nodes, 2) and the von Mises stress, under a `tension` in MPa."""
    element = skfem.ElementVector(skfem.ElementTriP2())
    basis = skfem.Basis(mesh, element, intorder=2)
    pulled = mesh.facets_satisfying(lambda x: np.isclose(x[0], LENGTH / 2))
    pull = skfem.LinearForm(lambda v, _: tension * v[0])
    load = pull.assemble(skfem.FacetBasis(mesh, element, facets=pulled))
    # The left end may contract, but for its middle.
    left = basis.get_dofs(lambda x: np.isclose(x[0], -LENGTH / 2)).all("u^1")
    middle = basis.nodal_dofs[1, np.hypot(mesh.p[0] + LENGTH / 2, mesh.p[1]).argmin()]
    stiffness = linear_elasticity(LAME, SHEAR).assemble(basis)
    solution = skfem.solve(*skfem.condense(stiffness, load, D=np.append(left, middle)))

    # A node gets the mean of the stresses that its triangles have at that corner.
    corners = skfem.Basis(mesh, element, quadrature=(np.eye(3)[1:], np.full(3, 1 / 6)))
    (dx_x, dx_y), (dy_x, dy_y) = corners.interpolate(solution).grad
    swelling, nodes = LAME * (dx_x + dy_y), mesh.t.T.ravel()
    stresses = (2 * SHEAR * dx_x + swelling, 2 * SHEAR * dy_y + swelling, SHEAR * (dx_y + dy_x))
    xx, yy, xy = (np.bincount(nodes, one.ravel()) / np.bincount(nodes) for one in stresses)
    return solution[basis.nodal_dofs].T, np.sqrt(xx**2 + yy**2 - xx * yy + 3 * xy**2)


def solve(width, a, b, offset, thickness, force):
    """The peak stress and the mass of one design, for `oplearn.drive`."""
    _, stress = simulate(plate_mesh(width, a, b, offset), force / (width * thickness))
    return {"peak": stress.max(), "mass": mass_of(width, a, b, thickness)}


def mass_of(width, a, b, thickness):
    return DENSITY * thickness * (LENGTH * width - np.pi * a * b)


def write_runs(folder, count, first=1, seed=0):
    """Write run_001.vtu, run_002.vtu and so on, and designs.csv."""
    folder.mkdir(parents=True, exist_ok=True)
    shares = qmc.LatinHypercube(len(RANGES), seed=seed).random(count)
    rows = [["run", *RANGES, "peak [MPa]", "mass [kg]"]]
    for number, design in enumerate(qmc.scale(shares, *np.transpose([*RANGES.values()])), first):
        width, a, b, offset, thickness, force = design
        mesh = plate_mesh(width, a, b, offset)
        displacement, stress = simulate(mesh, force / (width * thickness))
        in_space = [(0, 0), (0, 1)]  # ParaView wants three components
        points = np.pad(mesh.p.T, in_space)
        run = pyvista.UnstructuredGrid({pyvista.CellType.TRIANGLE: mesh.t.T}, points)
        run.point_data["displacement"] = np.pad(displacement, in_space)
        run.point_data["von_mises"] = stress
        run.save(folder / f"run_{number:03}.vtu")
        rows.append([f"run_{number:03}", *design, stress.max(), mass_of(width, a, b, thickness)])
    with (folder / "designs.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=60, help="how many runs")
    parser.add_argument("--first", type=int, default=1, help="the number of the first")
    parser.add_argument("--seed", type=int, default=0, help="give new runs a new one")
    write_runs(**vars(parser.parse_args()))

# Then, for the fields:
#   oplearn inspect plate
#   oplearn fit plate --inputs width,a,b,offset,thickness,force --outputs von_mises --out plate-fit
#   oplearn predict plate-fit plate-new --out plate-predicted/stress.vtu
# And for the peak stress, from the table alone:
#   oplearn fit plate/designs.csv --inputs width,a,b,offset,thickness,force --outputs peak --out top
#   oplearn predict top plate-new/designs.csv --out peaks.csv
