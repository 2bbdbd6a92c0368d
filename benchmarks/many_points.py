"""The time and the peak memory of one prediction on a large cloud of points."""

import sys
import time
import warnings

import numpy as np

import oplearn
from benchmarks.common import markdown, peak_megabytes, record


def measure(model, count):
    """On the unit disc with f = 1, where u = (1 − r²) / 4."""
    r, turns = np.sqrt((np.arange(count) + 0.5) / count), np.arange(count) * np.pi * (3 - 5**0.5)
    points = r[:, None] * np.c_[np.cos(turns), np.sin(turns)]
    inputs = {"points": points, "weights": np.full(count, np.pi / count), "f": 1.0}
    start = time.perf_counter()
    (u,) = model.predict(inputs | {"distance": [1 - r]})["u"]
    seconds, exact = time.perf_counter() - start, (1 - r**2) / 4
    return [count, seconds, peak_megabytes(), np.linalg.norm(u - exact) / np.linalg.norm(exact)]


def table(results):
    rows = [
        [f"{n:,}", f"{s:.2g}", f"{mb:,.0f}", f"{error:.2g}"] for n, s, mb, error in results["rows"]
    ]
    return markdown(["points", "seconds", "peak memory, MB", "relative L2 error"], rows)


if __name__ == "__main__":
    model = oplearn.Surrogate.load(sys.argv[1])
    warnings.filterwarnings("ignore", "Samples unlike")  # f was never constant in training
    record("many-points", {"rows": [measure(model, n) for n in (1000, 10_000, 100_000, 1_000_000)]})
