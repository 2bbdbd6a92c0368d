"""Laminar flow over a bump in a 2D channel, solved by OpenFOAM's simpleFoam.

    python examples/channel.py channels --count 30
    python examples/channel.py channels-new --count 10 --seed 1

The channel is 10 m long, 1 m high and 0.1 m deep, with nu = 0.01 m²/s. A cosine bump starts at
x = 2 on its floor, and the flow enters evenly. The patches are inlet, outlet, bump, floor and top.
All meshes are numbered alike and move with the shape, unless you give --remesh. Each run is a case
as the solver left it, and cases.csv has the parameters.

It needs OpenFOAM on the path (Debian: openfoam, and WM_PROJECT_DIR=/usr/share/openfoam).
"""

import argparse
import csv
import subprocess
from pathlib import Path

import numpy as np
from scipy.stats import qmc

RANGES = {"height": (0.15, 0.45), "length": (1.0, 2.5), "speed": (0.4, 1.2)}
START, END, NU, NY = 2.0, 10.0, 0.01, 24

SCHEMES = """
ddtSchemes { default steadyState; }
gradSchemes { default Gauss linear; }
divSchemes { default none; div(phi,U) bounded Gauss linearUpwind grad(U);
             div((nuEff*dev2(T(grad(U))))) Gauss linear; }
laplacianSchemes { default Gauss linear corrected; }
interpolationSchemes { default linear; }
snGradSchemes { default corrected; }
"""
SOLUTION = """
solvers {
    p { solver GAMG; smoother GaussSeidel; tolerance 1e-9; relTol 0.05; }
    U { solver smoothSolver; smoother symGaussSeidel; tolerance 1e-9; relTol 0.1; }
}
SIMPLE { consistent yes; nNonOrthogonalCorrectors 0; residualControl { p 1e-5; U 1e-6; } }
relaxationFactors { equations { U 0.9; } }
"""
CONTROL = """
application simpleFoam; startFrom startTime; startTime 0; stopAt endTime; endTime 2000; deltaT 1;
writeControl timeStep; writeInterval 2000; writeFormat ascii; writePrecision 9;
"""


def write(path, body, kind="dictionary"):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = f"version 2.0;\nformat ascii;\nclass {kind};\nobject {path.name};"
    path.write_text(f"FoamFile\n{{\n{header}\n}}\n{body}\n")


def block_mesh(height, length, counts):
    """Three blocks in a row, of which the second stands on the bump."""
    xs, s = [0, START, START + length, END], np.linspace(0, 1, 121)[1:-1]
    vertices = " ".join(f"({x} {y} {z})" for z in (0, 0.1) for y in (0, 1) for x in xs)
    blocks = " ".join(
        f"hex ({' '.join(str(i + k) for k in (0, 1, 5, 4, 8, 9, 13, 12))}) ({n} {counts[3]} 1) "
        f"simpleGrading ({grading} 1 1)"
        for i, (n, grading) in enumerate(zip(counts, (0.35, 1, 3), strict=False))
    )
    curve = np.column_stack([START + length * s, height * np.sin(np.pi * s) ** 2])
    edges = " ".join(
        f"polyLine {a} {a + 1} ({' '.join(f'({x:.8f} {y:.8f} {z})' for x, y in curve)})"
        for a, z in ((1, 0), (9, 0.1))
    )

    def faces(*firsts):
        return " ".join(f"({i} {i + 1} {i + 9} {i + 8})" for i in firsts)

    return f"""
vertices ({vertices});
blocks ({blocks});
edges ({edges});
defaultPatch {{ name sides; type empty; }}
boundary (
    inlet {{ type patch; faces ((0 4 12 8)); }}
    outlet {{ type patch; faces ((3 7 15 11)); }}
    bump {{ type wall; faces ({faces(1)}); }}
    floor {{ type wall; faces ({faces(0, 2)}); }}
    top {{ type wall; faces ({faces(4, 5, 6)}); }}
);"""


def field(dimensions, value, inlet, outlet, wall):
    walls = dict.fromkeys(["bump", "floor", "top"], wall)
    patches = {"inlet": inlet, "outlet": outlet, **walls, "sides": "empty"}
    boundary = "".join(f"{name} {{ type {kind}; }}\n" for name, kind in patches.items())
    inside = f"dimensions [{dimensions}];\ninternalField uniform {value};"
    return f"{inside}\nboundaryField\n{{\n{boundary}}}"


def prepare(case, height, length, speed, counts):
    """Write a case. `counts` are the cells before, on and after the bump, and across."""
    inlet, outlet = f"fixedValue; value uniform ({speed} 0 0)", "fixedValue; value uniform 0"
    velocity = field("0 1 -1 0 0 0 0", "(0 0 0)", inlet, "zeroGradient", "noSlip")
    write(case / "0/U", velocity, "volVectorField")
    pressure = field("0 2 -2 0 0 0 0", 0, "zeroGradient", outlet, "zeroGradient")
    write(case / "0/p", pressure, "volScalarField")
    write(case / "constant/transportProperties", f"transportModel Newtonian;\nnu {NU};")
    write(case / "constant/turbulenceProperties", "simulationType laminar;")
    write(case / "system/blockMeshDict", block_mesh(height, length, counts))
    write(case / "system/controlDict", CONTROL)
    write(case / "system/fvSchemes", SCHEMES)
    write(case / "system/fvSolution", SOLUTION)


def solve(case):
    for program in ("blockMesh", "simpleFoam"):
        log = subprocess.run([program], cwd=case, capture_output=True, text=True, check=False)
    if "converged in" not in log.stdout:
        raise SystemExit(f"{case} did not converge:\n{(log.stdout + log.stderr)[-600:]}")


def write_runs(folder, count, seed=0, remesh=False):
    unit = qmc.LatinHypercube(len(RANGES), seed=seed).random(count)
    designs = qmc.scale(unit, *zip(*RANGES.values(), strict=True)).round(4)
    names = [f"case_{number + 1:03d}" for number in range(count)]
    for name, (height, length, speed) in zip(names, designs, strict=True):
        counts = [round(18 * length), round(8.8 * (END - START - length))] if remesh else [30, 55]
        prepare(folder / name, height, length, speed, [15, *counts, NY])
        solve(folder / name)
    with (folder / "cases.csv").open("w", newline="") as file:
        rows = ([name, *design] for name, design in zip(names, designs, strict=True))
        csv.writer(file).writerows([["run", *RANGES], *rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--remesh", action="store_true", help="let the cells differ by run")
    write_runs(**vars(parser.parse_args()))
