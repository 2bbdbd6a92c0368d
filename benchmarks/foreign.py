"""Benchmarks that others designed.

    python -m benchmarks.foreign apebench FOLDER    # from benchmarks/apebench_data.py
    python -m benchmarks.foreign darcy FOLDER       # darcy_*.pt from neuraloperator 0.3.0

APEBench (Koehler et al. 2024) is scored by its aggregated nRMSE: the geometric mean, over the
first 100 steps of a rollout, of the mean relative L2 error.
"""

import sys
import warnings
from pathlib import Path

import numpy as np

import oplearn
from benchmarks.common import figure, markdown
from benchmarks.defaults import add_rows

MINUTES, STEPS = 1, 100


def apebench(folder):
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as file:
            train, test = (
                oplearn.Dataset.trajectories({"u": file[part][:, : STEPS + 1]})
                for part in ("train", "test")
            )
        by_step = oplearn.fit(train, minutes=MINUTES, quiet=True).evaluate(test).by_step["u"]
        yield f"APEBench {path.stem}", {"aggregated nRMSE": float(np.exp(np.log(by_step).mean()))}


def darcy(folder):
    """Its nodes lie at j / n, which the files do not state."""
    for label, domain in {"": None, ", `--nodes left`": oplearn.Grid(nodes="left")}.items():
        train = oplearn.load(folder / "darcy_train_16.pt", domain=domain)
        model, errors = oplearn.fit(train, minutes=MINUTES, quiet=True), {}
        for nodes in (16, 32):
            test = oplearn.load(folder / f"darcy_test_{nodes}.pt", domain=domain)
            errors[f"relative L2 at {nodes}²"] = model.evaluate(test).relative_l2["y"]
        yield f"neuraloperator's Darcy, trained at 16²{label}", errors


def table(results):
    cells = [[row["name"], row["score"], figure(row["error"])] for row in results["rows"]]
    return markdown(["data", "score", "test error"], cells)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Samples unlike")
    for name, errors in {"apebench": apebench, "darcy": darcy}[sys.argv[1]](Path(sys.argv[2])):
        add_rows(
            "foreign", name, [{"name": name, "score": k, "error": v} for k, v in errors.items()]
        )
