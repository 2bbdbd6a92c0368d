"""What the options for a faster step do to the speed and the error of `fit`.

python -m benchmarks.precision [--device cuda] [--epochs 5]
"""

import argparse

import oplearn
from benchmarks.common import markdown, record

PROBLEM = "allen-cahn"
OPTIONS = {
    "float32": {},
    "tf32": {"precision": "tf32"},
    "bf16": {"precision": "bf16"},
    "compile": {"compile": True},
}


def table(results):
    rows = [
        [name, f"{found['error']:.2g}", f"{found['seconds']:.0f}", f"{1e3 * found['step']:.0f}"]
        for name, found in results["options"].items()
    ]
    heads = ["option", "validation error", "training, s", "step after warm-up, ms"]
    return markdown(heads, rows)


def measure(recipe, device, epochs):
    found = oplearn.fit(PROBLEM, epochs=epochs, recipe=recipe, device=device, quiet=True).record
    *_, before, last = found["training"]["history"]
    step = (last["seconds"] - before["seconds"] - before["cost"]) / (last["step"] - before["step"])
    return {
        "error": found["relative_l2"]["validation"]["u"],
        "seconds": last["seconds"],
        "step": step,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()
    device, results = arguments.device, {"epochs": arguments.epochs, "options": {}}
    for name, recipe in OPTIONS.items():
        if name != "tf32" or device == "cuda":
            results["options"][name] = measure(recipe, device, arguments.epochs)
            record(f"precision-{device}", results, device)
    print(table(results))
