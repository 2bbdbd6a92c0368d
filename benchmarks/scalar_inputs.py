"""What a scalar input adds to the time of a prediction: it makes the model compute in float64.

python -m benchmarks.scalar_inputs
"""

import warnings
from statistics import median

import numpy as np

import oplearn
from benchmarks.common import figure, markdown, median_seconds, record

ROUNDS = 5
CASES = {
    "fno on 64²": ("fno", 64, False),
    "fno on 64², with a mask": ("fno", 64, True),
    "fno from 64², asked on 127²": ("fno", 127, False),
    "fno from 64², asked on 96²": ("fno", 96, False),
    "transformer on 64²": ("transformer", 64, False),
}


def study(nodes, masked):
    x, y = np.meshgrid(*[np.linspace(0, 1, nodes)] * 2)
    a, b, k = np.random.default_rng(0).uniform(1, 2, (3, 20, 1, 1))
    f = np.sin(3 * a * x) * np.cos(2 * b * y)
    outside = masked & (np.hypot(x - 0.5, y - 0.5) < 0.1 * a)
    return {"f": np.where(outside, np.nan, f), "k": k.ravel()}, np.where(outside, np.nan, k * f)


def prediction(network, nodes, masked, names):
    inputs, u = study(64, masked)
    data = oplearn.Dataset({name: inputs[name] for name in names}, {"u": u})
    model = oplearn.fit(data, network=network, epochs=1, recipe={"structure": False}, quiet=True)
    model.record["unusable"] = {}  # after one epoch it may be, and would warn in every call
    one = {name: study(nodes, masked)[0][name][:1] for name in names}
    return lambda: model.predict(one, extrapolate=True)


def measure(name):
    sides = {"without": prediction(*CASES[name], "f"), "with": prediction(*CASES[name], "fk")}
    times = [[median_seconds(work, seconds=0.2) for work in sides.values()] for _ in range(ROUNDS)]
    return {"name": name} | dict(zip(sides, map(median, zip(*times, strict=True)), strict=True))


def table(results):
    rows = [
        [
            case["name"],
            *(figure(1e3 * case[side]) for side in ("without", "with")),
            f"{case['with'] / case['without']:.1f}×",
        ]
        for case in results["cases"]
    ]
    return markdown(["model", "ms on a field alone", "with a scalar too", "ratio"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", oplearn.OplearnWarning)
    results = {"cases": [measure(name) for name in CASES]}
    record("scalar-inputs", results)
    print(table(results))
