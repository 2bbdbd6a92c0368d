"""Test errors on public parameter studies: python benchmarks/studies.py FOLDER [NETWORK]

The folder holds an .npz file for each study, with `parameters` (runs, k), `points`, `u` and perhaps
`cells`. The first runs train, and the rest test. The studies come from Smithers (SISSA mathLab)
and, the beam, from dodaltuin/passive-lv-gnn-emul; all are under the MIT licence.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import oplearn

TRAINING_RUNS = {
    "step-flow": 40,
    "beam": 225,
    "unsteady-heat": 30,
    "elastic-block": 160,
    "transonic-airfoil": 30,
}


def load_study(path: Path) -> oplearn.Dataset:
    """All runs of a study. The frames of a transient are the components of its output."""
    with np.load(path) as file:
        inputs = {f"p{index}": values for index, values in enumerate(file["parameters"].T)}
        points, u, cells = file["points"], file["u"], file.get("cells")
    axes = "n p" if u.ndim == 2 else "n p c" if u.shape[1] == points.shape[-2] else "n c p"
    if points.ndim == 3:  # without cells, only a numbered axis says that moving points correspond
        return oplearn.Dataset(inputs, {"u": u}, axes={"u": axes.replace("p", "x")})
    domain = oplearn.Points(points, cells=None if cells is None else {"triangle": cells})
    return oplearn.Dataset(inputs, {"u": u}, axes={"u": axes}, domain=domain)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("network", nargs="?")
    options = parser.parse_args()
    print("| study | relative L2 | unweighted | seconds |\n| --- | --- | --- | --- |")
    for name, count in TRAINING_RUNS.items():
        data, start = load_study(options.folder / f"{name}.npz"), time.perf_counter()
        model = oplearn.fit(data[:count], network=options.network, quiet=True)
        seconds, test = time.perf_counter() - start, data[count:]
        truth = np.reshape(test.outputs["u"], (len(test), -1))
        errors = np.reshape(model.predict(test)["u"], truth.shape) - truth
        plain = np.mean(np.linalg.norm(errors, axis=1) / np.linalg.norm(truth, axis=1))
        weighted = model.evaluate(test).relative_l2["u"]
        print(f"| {name} | {weighted:.2g} | {plain:.2g} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
