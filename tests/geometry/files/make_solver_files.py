"""Wrote these files with CalculiX 2.20 and OpenFOAM v1912. The tests need neither.

bar.frd: a bar of 2 × 1 × 1, of one quadratic brick and two quadratic wedges, with E = 1000 and
nu = 0. All its nodes are moved by x times the matrix GRADIENT, and in a second step twice as far.
column.frd: the same bar, held at x = 0, pressed with 1 at x = 2, and its first buckling mode.
channel/: a coarse case of examples/channel.py, with the solver's own wall shear and forces.
"""

import runpy
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
GRADIENT = np.array([[1, 4, 6], [4, 2, 5], [6, 5, 3]]) / 1000
FORCES = """
functions {
    forces {
        type forces; libs ("libforces.so"); patches (bump); rho rhoInf; rhoInf 1; CofR (0 0 0);
    }
    shear { type wallShearStress; libs ("libfieldFunctionObjects.so"); writeControl writeTime; }
}
"""


def bar():
    def element(bottom):
        n = len(bottom)
        corners = np.array([(*xy, z) for z in (0, 1) for xy in bottom], float)
        rings = [(k + j, k + (j + 1) % n) for k in (0, n) for j in range(n)]
        edges = [*rings, *((j, j + n) for j in range(n))]
        return [tuple(x) for x in (*corners, *(corners[list(edge)].mean(0) for edge in edges))]

    bottoms = [[(0, 0), (1, 0), (1, 1), (0, 1)], [(1, 0), (2, 0), (2, 1)], [(1, 0), (2, 1), (1, 1)]]
    elements = [element(bottom) for bottom in bottoms]
    tags = {x: 3 * k + 1 for k, x in enumerate(sorted({x for one in elements for x in one}))}
    lines = ["*NODE", *(f"{tag}, {x}, {y}, {z}" for (x, y, z), tag in tags.items())]
    for number, one in enumerate(elements, 1):
        numbers = [str(k) for k in (number, *map(tags.get, one))]
        rows = ", ".join(numbers[:12]) + ",\n" + ", ".join(numbers[12:])
        lines += [f"*ELEMENT, TYPE=C3D{len(one)}, ELSET=E", rows]
    lines += ["*MATERIAL, NAME=M\n*ELASTIC\n1000, 0\n*SOLID SECTION, ELSET=E, MATERIAL=M"]
    steps = []
    for step in (1, 2):
        steps += ["*STEP\n*STATIC\n*BOUNDARY"]
        for x, tag in tags.items():
            steps += [f"{tag}, {k}, {k}, {u:.6f}" for k, u in enumerate(step * GRADIENT @ x, 1)]
        steps += ["*NODE FILE\nU\n*EL FILE\nS\n*END STEP"]
    solve("bar", lines + steps)
    lines += ["*BOUNDARY", *(f"{tag}, 1, 3" for x, tag in tags.items() if not x[0])]
    solve("column", [*lines, "*STEP\n*BUCKLE\n1\n*DLOAD\n2, P4, 1\n*NODE FILE\nU\n*END STEP"])


def solve(name, lines):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"{name}.inp").write_text("\n".join(lines) + "\n")
        subprocess.run(["ccx", name], cwd=folder, check=True, capture_output=True)
        shutil.copy(Path(folder, f"{name}.frd"), HERE)


def channel():
    example, case = runpy.run_path(str(HERE.parents[2] / "examples/channel.py")), HERE / "channel"
    example["prepare"](case, 0.3, 2.0, 0.5, [2, 6, 4, 4])
    example["write"](case / "system/controlDict", example["CONTROL"] + FORCES)
    example["solve"](case)
    print(next(case.glob("postProcessing/forces/*/force.dat")).read_text().splitlines()[-1])
    for folder in (case / "postProcessing", *case.glob("*/uniform")):
        shutil.rmtree(folder)
    for file in (case / "system/blockMeshDict", *case.glob("*/phi")):
        file.unlink()


if __name__ == "__main__":
    bar()
    channel()
