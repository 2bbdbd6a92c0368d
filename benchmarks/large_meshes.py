"""The memory of a fit on many large meshes, and the time of its steps.

    python -m benchmarks.large_meshes FOLDER MESHES POINTS

It writes the meshes into the folder, unless they are there: triangles on rectangles, with the
lowest mode of each as the field.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pyvista

import oplearn
from benchmarks.common import figure, markdown, peak_megabytes
from benchmarks.defaults import add_rows


def write_meshes(folder, count, points):
    folder.mkdir(parents=True)
    for run, (length, load) in enumerate(np.random.default_rng(0).uniform(1, 2, (count, 2))):
        across = round((points / length) ** 0.5)
        along = points // across
        x, y = np.meshgrid(np.linspace(0, length, along), np.linspace(0, 1, across))
        first = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
        triangles = (first + np.array([0, 1, along, 1, along + 1, along])).reshape(-1, 3)
        nodes = np.stack([x, y, 0 * x], -1).reshape(-1, 3).astype(np.float32)
        mesh = pyvista.UnstructuredGrid({pyvista.CellType.TRIANGLE: triangles}, nodes)
        mode = load * np.sin(np.pi * x / length) * np.sin(np.pi * y)
        mesh.point_data["u"], mesh.field_data["load"] = mode.ravel().astype(np.float32), [load]
        mesh.save(folder / f"run_{run:03}.vtk")


def measure(folder, count, points):
    start = time.perf_counter()
    data = oplearn.load(folder, inputs=["load"], outputs=["u"])
    read = time.perf_counter()
    record = oplearn.fit(data, network="transformer", minutes=1, quiet=True).record
    last = record["training"]["history"][-1]
    scoring = sum(entry["cost"] for entry in record["training"]["history"][1:-1])
    yield {
        "name": f"{count} × {points:,}",
        "reading": read - start,
        "fitting": time.perf_counter() - read,
        "step": (last["seconds"] - scoring) / last["step"],
        "megabytes": peak_megabytes(),
        "error": record["relative_l2"]["validation"]["u"],
    }


def table(results):
    cells = [
        [
            row["name"],
            *(f"{row[key]:,.0f}" for key in ("reading", "fitting", "megabytes")),
            f"{1000 * row['step']:.0f}",
            figure(row["error"]),
        ]
        for row in results["rows"]
    ]
    heads = ["meshes × points", "reading, s", "`fit`, s", "peak memory, MB", "a step, ms", "error"]
    return markdown(heads, cells)


if __name__ == "__main__":
    folder, count, points = Path(sys.argv[1]), *map(int, sys.argv[2:])
    if not folder.exists():
        write_meshes(folder, count, points)
    rows = list(measure(folder, count, points))
    add_rows("large-meshes", rows[0]["name"], rows)
