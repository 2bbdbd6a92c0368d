"""A steel angle bracket, meshed by Gmsh and solved by CalculiX, with a new mesh for each design.

    python examples/bracket.py brackets --count 50
    python examples/bracket.py brackets-new --count 15 --seed 1

The bracket stands on its clamped foot at z = -50. Its arm reaches to x = 80, has a hole at x = 36,
and is pushed down at its end. Units are mm, N, MPa and g. Each run's folder holds what the tools
wrote, with job.frd and surface.stl, and designs.csv has the parameters and the mass. With
--moving-hole the hole is larger and its place is a parameter, so that the hot spot moves.

It needs `pip install gmsh`, and CalculiX's `ccx` (Debian: calculix-ccx and libglu1-mesa).
"""

import argparse
import csv
import subprocess
from pathlib import Path

import numpy as np
from scipy.stats import qmc

RANGES = {
    "thickness": (7.0, 13.0),
    "width": (24.0, 36.0),
    "fillet": (3.0, 10.0),
    "hole": (3.0, 8.0),  # its radius
    "force": (400.0, 1000.0),
}
MOVING_HOLE = {"hole": (6.0, 9.0), "place": (34.0, 56.0)}
ARM, LEG, HOLE_AT, ELEMENT = 80.0, 50.0, 36.0, 6.0  # mm
DENSITY = 7.85e-3  # g/mm³


def mesh(design, folder):
    """Write the surface. Return the nodes, the tetrahedra, the tip's triangles and the volume."""
    import gmsh

    t, w = design["thickness"], design["width"]
    gmsh.initialize()
    gmsh.option.setNumber("General.Terminal", 0)
    occ = gmsh.model.occ
    block = occ.addBox(0, -w / 2, -LEG, ARM, w, LEG)
    body, _ = occ.cut([(3, block)], [(3, occ.addBox(t, -w, -2 * LEG, 2 * ARM, 2 * w, 2 * LEG - t))])
    occ.synchronize()
    corner = gmsh.model.getEntitiesInBoundingBox(t - 0.1, -w, -t - 0.1, t + 0.1, w, -t + 0.1, 1)
    body = occ.fillet([body[0][1]], [corner[0][1]], [design["fillet"]])
    drill = occ.addCylinder(design.get("place", HOLE_AT), 0, -20, 0, 0, 30, design["hole"])
    body, _ = occ.cut(body, [(3, drill)])
    occ.synchronize()
    volume = occ.getMass(*body[0])
    gmsh.option.setNumber("Mesh.MeshSizeMax", ELEMENT)
    gmsh.option.setNumber("Mesh.MeshSizeFromCurvature", 12)
    gmsh.option.setNumber("Mesh.MeshSizeExtendFromBoundary", 0)
    gmsh.model.mesh.generate(3)
    gmsh.write(str(folder / "surface.stl"))
    gmsh.model.mesh.setOrder(2)
    gmsh.model.mesh.optimize("HighOrder")
    gmsh.model.mesh.renumberNodes()
    tags, xyz, _ = gmsh.model.mesh.getNodes()
    nodes = xyz.reshape(-1, 3)[np.argsort(tags)]
    tetrahedra = gmsh.model.mesh.getElementsByType(11)[1].reshape(-1, 10).astype(int) - 1
    triangles = gmsh.model.mesh.getElementsByType(9)[1].reshape(-1, 6).astype(int) - 1
    gmsh.finalize()
    tip = triangles[(nodes[triangles, 0] > ARM - 1e-6).all(1)]
    return nodes, tetrahedra[:, [0, 1, 2, 3, 4, 5, 6, 7, 9, 8]], tip, volume


def nodal_loads(nodes, tip, force):
    """An even traction on a flat quadratic triangle goes to its three mid-side nodes alone."""
    a, b, c = (nodes[tip[:, k]] for k in range(3))
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    loads = np.zeros(len(nodes))
    np.add.at(loads, tip[:, 3:], (force * areas / areas.sum() / 3)[:, None])
    return loads


def deck(nodes, tetrahedra, loads):
    """CalculiX's input, which counts nodes and elements from 1."""
    lines = [
        "*NODE, NSET=NALL",
        *(f"{i}, {x:.9g}, {y:.9g}, {z:.9g}" for i, (x, y, z) in enumerate(nodes, 1)),
        "*ELEMENT, TYPE=C3D10, ELSET=EALL",
        *(", ".join(map(str, [i, *(row + 1)])) for i, row in enumerate(tetrahedra, 1)),
        "*NSET, NSET=FOOT",
        *(f"{i + 1}," for i in np.flatnonzero(nodes[:, 2] < 1e-6 - LEG)),
        "*MATERIAL, NAME=STEEL\n*ELASTIC\n210000, 0.3",
        "*SOLID SECTION, ELSET=EALL, MATERIAL=STEEL",
        "*STEP\n*STATIC\n*BOUNDARY\nFOOT, 1, 3\n*CLOAD",
        *(f"{i + 1}, 3, {-loads[i]:.9g}" for i in np.flatnonzero(loads)),
        "*NODE FILE\nU\n*EL FILE\nS\n*END STEP\n",
    ]
    return "\n".join(lines)


def solve(design, folder):
    """Run CalculiX in the folder, and return the mass."""
    folder.mkdir(parents=True)
    nodes, tetrahedra, tip, volume = mesh(design, folder)
    loads = nodal_loads(nodes, tip, design["force"])
    (folder / "job.inp").write_text(deck(nodes, tetrahedra, loads))
    log = subprocess.run(["ccx", "job"], cwd=folder, capture_output=True, text=True, check=False)
    if log.returncode or "*ERROR" in log.stdout:
        raise SystemExit(f"CalculiX failed in {folder}:\n{log.stdout[-600:]}")
    return volume * DENSITY


def drawn_designs(ranges, count, seed):
    unit = qmc.LatinHypercube(len(ranges), seed=seed).random(count)
    table = qmc.scale(unit, *zip(*ranges.values(), strict=True)).round(4)
    return {f"run_{k:03d}": dict(zip(ranges, row, strict=True)) for k, row in enumerate(table, 1)}


def write_runs(folder, count, seed=0, moving_hole=False, designs=None):
    ranges = RANGES | MOVING_HOLE if moving_hole else RANGES
    if designs:
        table = csv.DictReader(designs.read_text(encoding="utf-8-sig").splitlines())
        runs = {row["run"]: {name: float(row[name]) for name in ranges} for row in table}
    else:
        runs = drawn_designs(ranges, count, seed)
    rows = [[name, *design.values(), solve(design, folder / name)] for name, design in runs.items()]
    with (folder / "designs.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["run", *ranges, "mass"], *rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--moving-hole", action="store_true")
    parser.add_argument("--designs", type=Path, help="a table of designs, with a column run")
    write_runs(**vars(parser.parse_args()))
