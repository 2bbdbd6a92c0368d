"""What `fit(data, start=model)` gains over a fresh fit.

    python -m benchmarks.start FOLDER [darcy] [aquifer]

The aquifer's runs are written into the folder.
"""

import sys
import warnings
from pathlib import Path

import oplearn
from benchmarks.common import figure, markdown
from benchmarks.defaults import add_rows, example_runs, rows_of


def darcy(folder, minutes):
    """20 runs at 85², after 500 others at 22²."""
    problem = oplearn.problems.get("darcy")
    cheap, costly = problem.generate(500, resolution=22, seed=11), problem.generate(20, seed=12)
    test, first = problem.split("test"), oplearn.fit(cheap, minutes=minutes, quiet=True)
    for how, options in {"fresh": {}, "after 500 runs at 22²": {"start": first}}.items():
        for row in rows_of("darcy", costly, test, {"u": 0}, minutes=minutes, **options):
            yield row | {"how": how}


def aquifer(folder, minutes):
    """90 runs, of which a model knows 60."""
    old, test = (
        example_runs(folder, "aquifer", count, seed) for seed, count in enumerate([60, 40])
    )
    both = oplearn.Dataset.concatenate([old, example_runs(folder, "aquifer", 30, 3)])
    first = oplearn.fit(old, minutes=minutes, quiet=True)
    further = {"start": first, "minutes": minutes / 3}
    for how, options in {"fresh": {"minutes": minutes}, "after 60 of them": further}.items():
        for row in rows_of("aquifer", both, test, {"head": 50}, **options):
            yield row | {"how": how}


def table(results):
    cells = [
        [r["name"], str(r["runs"]), r["how"], figure(r["error"]), f"{r['seconds']:.0f}"]
        for r in results["rows"]
    ]
    return markdown(["data", "runs", "fit", "test error", "seconds"], cells)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Samples unlike")
    for name in sys.argv[2:] or ["darcy", "aquifer"]:
        add_rows("start", name, {"darcy": darcy, "aquifer": aquifer}[name](Path(sys.argv[1]), 1))
