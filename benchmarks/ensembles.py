"""What a prediction by five networks costs, beside one by a single network of the same size.

python -m benchmarks.ensembles
"""

import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from statistics import median

import oplearn
from benchmarks.common import figure, markdown, median_seconds, record
from benchmarks.defaults import example_runs
from oplearn.data.dataset import in_memory
from oplearn.data.screening import screen
from oplearn.fitting.combining import blended
from oplearn.fitting.folds import MEMBERS
from oplearn.surrogate.surrogate import engine_of

ROUNDS = 5
CASES = {"aquifer": "fno", "plate": "transformer"}


def measure(name, folder):
    data = screen(in_memory(example_runs(folder, name, 12, 0))).data
    options = {"network": CASES[name], "epochs": 1, "quiet": True}
    options["recipe"] = {"amplitudes": True, "structure": False}
    models = [oplearn.fit(data, seed=seed, **options) for seed in range(MEMBERS)]
    shares = dict.fromkeys(data.outputs, 1 / MEMBERS)
    blend = blended([(engine_of(one), shares) for one in models], data)
    mean = oplearn.Surrogate(replace(blend, summary=engine_of(models[0]).summary))
    works = [lambda model=model: model.predict(data[0]) for model in (models[0], mean)]
    times = [[median_seconds(work, seconds=0.3) for work in works] for _ in range(ROUNDS)]
    one, five = map(median, zip(*times, strict=True))
    return {"name": f"`{CASES[name]}` of the {name}", "one": one, "five": five}


def table(results):
    rows = [
        [c["name"], figure(1e3 * c["one"]), figure(1e3 * c["five"]), f"{c['five'] / c['one']:.1f}×"]
        for c in results["cases"]
    ]
    return markdown(["model", "one network, ms", "five", "ratio"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", oplearn.OplearnWarning)
    with tempfile.TemporaryDirectory() as folder:
        results = {"cases": [measure(name, Path(folder)) for name in CASES]}
    record("ensembles", results)
    print(table(results))
