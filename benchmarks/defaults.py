"""What `oplearn.fit(data)` reaches with no option, on parameter studies and on the three examples.

    python -m benchmarks.defaults studies FOLDER [NAME...]
    python -m benchmarks.defaults jobs FOLDER [NAME...]

For the studies, the folder holds an .npz file for each study, with `parameters` (runs, k),
`points`, `u` and perhaps `cells`. The first runs train, and the rest test. The studies come from
Smithers (SISSA mathLab) and, the beam, from dodaltuin/passive-lv-gnn-emul; all are under the MIT
licence. The cars are NeuralOperator's (Zenodo record 13993629, CC-BY-4.0). They have no parameters,
and the last runs train. For the jobs, the examples write their runs into the folder.
"""

import runpy
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import oplearn
from benchmarks.common import RESULTS, figure, markdown, record, recorded

TRAINING_RUNS = {
    "step-flow": 40,
    "beam": 225,
    "unsteady-heat": 30,
    "elastic-block": 160,
    "transonic-airfoil": 30,
    "cars": 15,
}
PLATE = ["width", "a", "b", "offset", "thickness", "force"]
# The training runs, the test runs, the inputs, and each output with the value that it starts from.
JOBS = {
    "aquifer": (60, 40, ["K", "rate", "recharge"], {"head": 50, "velocity": 0}),
    "heat": (40, 20, ["power", "h"], {"T": 293.15}),
    "plate": (60, 40, PLATE, {"von_mises": 0, "displacement": 0, "peak": 0, "mass": 0}),
}


def load_study(path):
    """All runs of a study. The frames of a transient are the components of its output."""
    with np.load(path) as file:
        points, u, cells = file["points"], file["u"], file.get("cells")
        if "parameters" not in file:
            triangles = [{"triangle": own} for own in cells[::-1]]
            domain = oplearn.Points(list(points[::-1]), cells=triangles)
            return oplearn.Dataset({}, {"u": list(u[::-1])}, domain=domain)
        inputs = {f"p{index}": values for index, values in enumerate(file["parameters"].T)}
    axes = "n p" if u.ndim == 2 else "n p c" if u.shape[1] == points.shape[-2] else "n c p"
    if points.ndim == 3:  # without cells, only a numbered axis says that moving points correspond
        return oplearn.Dataset(inputs, {"u": u}, axes={"u": axes.replace("p", "x")})
    domain = oplearn.Points(points, cells=None if cells is None else {"triangle": cells})
    return oplearn.Dataset(inputs, {"u": u}, axes={"u": axes}, domain=domain)


def rows_of(name, training, test, offsets, **options):
    """The plain relative L2 error of each output, counted from its offset, with all nodes alike."""
    start = time.perf_counter()
    model = oplearn.fit(training, quiet=True, **options)
    seconds, predicted = time.perf_counter() - start, model.predict(test)
    for output, offset in offsets.items():
        pairs = zip(predicted[output], map(np.asarray, test.outputs[output]), strict=True)
        errors = [np.nansum((a - b) ** 2) / np.nansum((b - offset) ** 2) for a, b in pairs]
        yield {
            "name": name,
            "output": f"{output} − {offset}" if offset else output,
            "runs": len(training),
            "error": float(np.mean(np.sqrt(errors))),
            "chosen": model.record["chosen"][output],
            "seconds": seconds,
        } | _peaks(predicted[output], test.outputs[output])


def _peaks(predicted, truths):
    """The mean relative error of each run's peak, and the most that one falls short."""
    errors = [
        np.nanmax(np.abs(a)) / np.nanmax(np.abs(b)) - 1
        for a, b in zip(predicted, truths, strict=True)
    ]
    return {"peak": float(np.mean(np.abs(errors))), "too low": float(-min(errors))}


def study(folder, name):
    data, count = load_study(folder / f"{name}.npz"), TRAINING_RUNS[name]
    return rows_of(name, data[:count], data[count:], {"u": 0})


def example_runs(folder, name, count, seed):
    *_, inputs, offsets = JOBS[name]
    if not (runs := folder / f"{name}-{seed}").exists():
        runpy.run_path(f"examples/{name}.py")["write_runs"](runs, count, seed=seed)
    return oplearn.load(runs, inputs=inputs, outputs=list(offsets))


def job(folder, name):
    *counts, _, offsets = JOBS[name]
    parts = (example_runs(folder, name, count, seed) for seed, count in enumerate(counts))
    return rows_of(name, *parts, offsets)


def add_rows(part, name, rows):
    """Record these rows in place of the earlier ones of that name."""
    print(*(new := list(rows)), sep="\n", flush=True)
    old = recorded(part)["rows"] if (RESULTS / f"{part}.json").exists() else []
    record(part, {"rows": [row for row in old if row["name"] != name] + new})


def chosen(shares):
    return " + ".join(f"{s:g} {k}" if s < 1 else k for k, s in shares.items())


def table(results):
    cells = [
        [
            r["name"],
            str(r["runs"]),
            r["output"],
            figure(r["error"]),
            figure(r["peak"]),
            chosen(r["chosen"]),
        ]
        for r in results["rows"]
    ]
    return markdown(["data", "runs", "output", "test error", "error of the peak", "chosen"], cells)


PARTS = {
    "studies": (study, TRAINING_RUNS),
    "jobs": (job, JOBS),
}

if __name__ == "__main__":
    part, folder, *names = sys.argv[1:]
    measure, usual = PARTS[part]
    warnings.filterwarnings("ignore", "Samples unlike")
    for name in names or usual:
        add_rows(part, name, measure(Path(folder), name))
