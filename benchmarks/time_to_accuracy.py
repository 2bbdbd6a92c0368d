"""How soon oplearn reaches the test error that neuraloperator's FNO has after 90 seconds.

python -m benchmarks.time_to_accuracy [--minutes 1.5] [--problems allen-cahn,darcy]
"""

import argparse
import sys
import time
from itertools import count

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.fft import next_fast_len
from torch.nn import functional

import oplearn
from benchmarks.common import DOCS, RESULTS, markdown, record, recorded
from oplearn.foundations.lessons.drawing import log_scale
from oplearn.training.budget import schedule
from oplearn.workflows.sources import open_source

RATES = (1e-3, 4e-3, 1.6e-2)
TRIAL_SHARE = 1 / 10  # of the peer's time, for each rate
BATCH = 8
FIRST_SECONDS = 3.75


def tensors(problem, split):
    data = open_source(problem, split)
    return [torch.tensor(np.asarray(v))[:, None] for v in (data.inputs | data.outputs).values()]


def errors(prediction, truth):
    return (prediction - truth).flatten(1).norm(dim=1) / truth.flatten(1).norm(dim=1)


def train_peer(problem, rate, seconds, scored, looks):
    """(seconds, error) at `looks` even times. The clock stops while the error is measured."""
    from neuralop.models import FNO

    (a, u), (test_a, test_u) = tensors(problem, "train"), tensors(problem, scored)
    a_mean, a_scale, u_mean, u_scale = a.mean(), a.std(), u.mean(), u.std()
    torch.manual_seed(0)
    net = FNO((24, 24), in_channels=1, out_channels=1, hidden_channels=32)
    optimiser, nodes = torch.optim.AdamW(net.parameters(), weight_decay=1e-4), a.shape[-1]
    # Version 2.0.0 has a fault on odd grid sizes that harms its accuracy.
    padding = 2 * next_fast_len((nodes + 1) // 2, real=True) - nodes

    def predict(a):
        even = functional.pad((a - a_mean) / a_scale, (0, padding) * 2, mode="replicate")
        return net(even)[..., :nodes, :nodes] * u_scale + u_mean

    curve, spent = [], 0.0
    for rows in (rows for _ in count() for rows in torch.randperm(len(a)).split(BATCH)):
        start = time.perf_counter()
        optimiser.param_groups[0]["lr"] = rate * schedule(spent / seconds)
        errors(predict(a[rows]), u[rows]).mean().backward()
        optimiser.step()
        optimiser.zero_grad()
        spent += time.perf_counter() - start
        if spent >= seconds * (len(curve) + 1) / looks:
            with torch.no_grad():
                guess = torch.cat([predict(some) for some in test_a.split(BATCH)])
            curve.append((spent, errors(guess, test_u).mean().item()))
        if spent >= seconds:
            return curve
    return curve


def train_ours(problem, target, limit):
    """Whole runs of `oplearn fit PROBLEM`, each twice as long as the last, until one is as good."""
    curve, seconds = [], FIRST_SECONDS
    while seconds <= limit and not (curve and curve[-1][1] <= target):
        found = oplearn.fit(problem, minutes=seconds / 60, device="cpu", quiet=True).record
        curve.append((found["training"]["seconds"], found["relative_l2"]["test"]["u"]))
        seconds *= 2
    return curve


def compare(problem, seconds):
    trial = seconds * TRIAL_SHARE
    trials = {rate: train_peer(problem, rate, trial, "validation", 1)[-1][1] for rate in RATES}
    rate = min(trials, key=trials.get)
    peer = train_peer(problem, rate, seconds, "test", 6)
    ours = train_ours(problem, min(error for _, error in peer), seconds)
    return {"trials": trials, "rate": rate, "peer": peer, "oplearn": ours}


def table(results):
    rows = []
    for problem, found in results["problems"].items():
        spent, target = found["peer"][-1][0], min(error for _, error in found["peer"])
        seconds, error = found["oplearn"][-1]
        gain = f"**{spent / seconds:.0f}×**" if error <= target else "not reached"
        ours = [f"{error:.2g}", f"{seconds:.1f} s", gain]
        rows.append([problem, f"{found['rate']:g}", f"{target:.2g}", f"{spent:.0f} s", *ours])
    heads = [
        "problem",
        "neuraloperator's learning rate",
        "its error",
        "its training time",
        "our error",
        "our whole call",
        "speed-up",
    ]
    return markdown(heads, rows)


def draw(results):
    problems = results["problems"]
    figure = Figure((3.8 * len(problems), 3.2), layout="constrained")
    for axes, (problem, found) in zip(
        figure.subplots(1, len(problems), squeeze=False)[0], problems.items(), strict=True
    ):
        axes.loglog(*np.array(found["oplearn"]).T[:2], "o-", label="oplearn, whole runs")
        axes.loglog(*np.array(found["peer"]).T, ".-", label="neuraloperator, one run")
        axes.axhline(min(error for _, error in found["peer"]), color="grey", linestyle=":")
        axes.set(title=problem, xlabel="seconds")
    for axes in figure.axes:
        log_scale(axes, "xy")
        axes.set(xticks=[5, 10, 20, 50, 100], yticks=[0.005, 0.01, 0.02, 0.05, 0.1, 0.2])
    figure.axes[0].set_ylabel("test error")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(DOCS / "images" / "time-to-accuracy.png", dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=1.5)
    parser.add_argument("--problems", default="allen-cahn,darcy")
    arguments, name = parser.parse_args(), "time-to-accuracy"
    results = {
        "problems": recorded(name)["problems"] if (RESULTS / f"{name}.json").exists() else {}
    }
    for problem in arguments.problems.split(","):
        results["problems"][problem] = compare(problem, 60 * arguments.minutes)
        print(problem, results["problems"][problem], file=sys.stderr)
        record(name, results)
    draw(results)
    print(table(results))
