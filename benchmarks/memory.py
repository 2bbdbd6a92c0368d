"""The peak memory of `oplearn fit` and `predict` as a file grows.

It runs on Linux only, and needs 4 GB of disk.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

from benchmarks.common import markdown, record

NODES = 64
CAP = 1200 * 2**20  # bytes of data segment, which holds every array
SAMPLES = (1000, 10_000, 50_000)
MEASURED = """
import atexit, sys
from benchmarks.common import peak_megabytes
from oplearn.cli import main
atexit.register(lambda: print(peak_megabytes()))
main()
"""


def write(path, samples):
    random = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        x, y = (file.create_dataset(name, (samples, NODES, NODES), "f4") for name in "xy")
        for start in range(0, samples, 500):
            block = random.random((500, NODES, NODES), np.float32) - 0.5
            x[start : start + 500], y[start : start + 500] = block, np.tanh(block.cumsum(1))


def peak(*words):
    line = [sys.executable, "-c", MEASURED, *map(str, words)]

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))

    done = subprocess.run(line, preexec_fn=cap, stdout=subprocess.PIPE, text=True, check=True)
    return float(done.stdout.split()[-1])


def measure(samples):
    with tempfile.TemporaryDirectory() as name:
        data, run = Path(name, "data.h5"), Path(name, "run")
        write(data, samples)
        # A small network, since the data's memory is what is measured.
        small = ["--set", "depth=1", "--set", "width=16", "--set", "modes=8", "--device", "cpu"]
        fit = peak("fit", data, "--minutes", 0.5, *small, "--out", run)
        predict = peak("predict", run, data, "--out", Path(name, "guess.h5"))
        return {
            "samples": samples,
            "file": data.stat().st_size / 2**20,
            "fit": fit,
            "predict": predict,
        }


def table(results):
    keys = ("samples", "file", "fit", "predict")
    rows = [[f"{row[key]:,.0f}" for key in keys] for row in results["rows"]]
    heads = ["samples", "file, MB", "peak memory of `fit`, MB", "peak memory of `predict`, MB"]
    return markdown(heads, rows)


if __name__ == "__main__":
    results = {"cap_megabytes": CAP / 2**20, "rows": [measure(samples) for samples in SAMPLES]}
    record("memory", results)
    print(table(results))
