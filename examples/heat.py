"""A chip under a finned block: series in time on one mesh, driven by a history of power.

    python examples/heat.py heat --count 40
    python examples/heat.py heat-new --count 5 --seed 1

Heat conduction with natural convection, by linear finite elements and the Crank–Nicolson rule. The
steps adapt, so each run has its own uneven times. Each run's folder gets T.pvd with its frames, and
power.csv. The table cases.csv has the runs' coefficients of heat transfer. It needs scikit-fem and
PyVista (the extra `mesh`).
"""

import argparse
from pathlib import Path

import numpy as np
import pyvista
import skfem
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import Delaunay
from skfem.models.poisson import laplace, unit_load

WIDTH, HEIGHT, DEPTH = 0.06, 0.03, 0.03  # m
BASE, FIN_WIDTH, FIN_PITCH = 0.01, 0.01, 0.025  # m
CHIP_CENTRE, CHIP_WIDTH = 0.02, 0.01  # m
CONDUCTIVITY, HEAT_CAPACITY = 20.0, 2.4e6  # W/(m K), J/(m³ K)
AMBIENT = 293.15  # K
DURATION = 120.0  # s
POWER_TIMES = np.linspace(0, DURATION, 9)


def block_mesh():
    """Triangles over the base and its three fins, with the inner nodes moved a little."""

    def inside(points):
        x, y = points.T
        return (y <= BASE + 1e-9) | ((x + 1e-9) % FIN_PITCH <= FIN_WIDTH + 2e-9)

    lattice = np.meshgrid(np.linspace(0, WIDTH, 25), np.linspace(0, HEIGHT, 13))
    points = np.stack(lattice, axis=-1).reshape(-1, 2)
    points = points[inside(points)]
    triangles = Delaunay(points).simplices
    triangles = triangles[inside(points[triangles].mean(axis=1))].T.copy()
    inner = skfem.MeshTri(points.T.copy(), triangles).interior_nodes()
    points[inner] += np.random.default_rng(0).uniform(-6e-4, 6e-4, (len(inner), 2))
    return skfem.MeshTri(points.T.copy(), triangles)


def boundary_lengths(mesh, where):
    """Each node's share of the boundary that `where` picks."""
    facets = mesh.facets_satisfying(where, boundaries_only=True)
    return unit_load.assemble(skfem.FacetBasis(mesh, skfem.ElementTriP1(), facets=facets))


def simulate(mesh, power, transfer):
    """The times in s, and the temperatures (times, nodes) in K.

    `power` is in W at `POWER_TIMES`, and `transfer` in W/(m² K) at the ambient temperature.
    """
    basis = skfem.Basis(mesh, skfem.ElementTriP1())
    conduction = CONDUCTIVITY * laplace.assemble(basis)
    capacity = HEAT_CAPACITY * unit_load.assemble(basis)
    cooled = boundary_lengths(mesh, lambda x: x[1] > 1e-6)
    chip = boundary_lengths(
        mesh, lambda x: (x[1] < 1e-6) & (abs(x[0] - CHIP_CENTRE) < CHIP_WIDTH / 2)
    )
    chip /= chip.sum() * DEPTH

    times, rises, step = [0.0], [np.zeros(mesh.nvertices)], 0.5
    while times[-1] < DURATION - 1e-9:
        now, rise = times[-1], rises[-1]
        step = min(step, DURATION - now)
        losses = conduction + sparse.diags(cooled * transfer * (1 + rise / 10) ** 0.25)
        heating = chip * np.interp(now + step / 2, POWER_TIMES, power)
        change = spsolve(sparse.diags(capacity / step) + losses / 2, heating - losses @ rise)
        times.append(now + step)
        rises.append(rise + change)
        # Aim at a change of 4 K in a step.
        step = float(np.clip(step * 4 / max(abs(change).max(), 4 / 1.5), 0.3, 5))
    return np.array(times), AMBIENT + np.array(rises)


def write_series(folder, mesh, times, temperatures):
    points = np.pad(mesh.p.T, [(0, 0), (0, 1)])
    frame, entries = pyvista.UnstructuredGrid({pyvista.CellType.TRIANGLE: mesh.t.T}, points), []
    for number, (time, temperature) in enumerate(zip(times, temperatures, strict=True)):
        frame.point_data["T"] = temperature
        frame.save(folder / f"T_{number:04}.vtu")
        entries.append(f'<DataSet timestep="{time}" file="T_{number:04}.vtu"/>')
    start = ['<?xml version="1.0"?>', '<VTKFile type="Collection" version="0.1"><Collection>']
    (folder / "T.pvd").write_text("\n".join([*start, *entries, "</Collection></VTKFile>\n"]))


def write_runs(folder, count, seed=0):
    """Write the folders case_001, case_002 and so on, and cases.csv."""
    mesh, random, rows = block_mesh(), np.random.default_rng(seed), ["run,h [W/m2K]"]
    for number in range(1, count + 1):
        power, transfer = random.uniform(0, 40, len(POWER_TIMES)), random.uniform(30, 150)
        case = folder / f"case_{number:03}"
        case.mkdir(parents=True, exist_ok=True)
        write_series(case, mesh, *simulate(mesh, power, transfer))
        history, header = np.column_stack([POWER_TIMES, power]), "time [s],power [W]"
        np.savetxt(case / "power.csv", history, delimiter=",", header=header, comments="")
        rows.append(f"{case.name},{transfer}")
    (folder / "cases.csv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=40, help="how many runs")
    parser.add_argument("--seed", type=int, default=0, help="give new runs a new one")
    write_runs(**vars(parser.parse_args()))

# Then:
#   oplearn inspect heat
#   oplearn fit heat --inputs power,h --outputs T --out heat-fit
#   oplearn predict heat-fit heat-new --out heat-predicted/T.pvd
