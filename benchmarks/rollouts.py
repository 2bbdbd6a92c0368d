"""Stepping in time.

python -m benchmarks.rollouts settings | memory | burgers16 FILE | bounded MODEL | cylinder FILE
"""

import sys

import numpy as np

import oplearn
from benchmarks.common import figure, markdown, record
from benchmarks.defaults import chosen
from oplearn.workflows.sources import open_source

PLAIN = {"unroll": 1, "noise": 0.0, "conserve": False}
SETTINGS = {
    "none": {},
    "`unroll = 2`": {"unroll": 2},
    "`unroll = 4`": {"unroll": 4},
    "`noise = 0.003`": {"noise": 0.003},
    "`conserve = true`": {"conserve": True},
    "the last three": {"unroll": 4, "noise": 0.003, "conserve": True},
}
MEMORIES = {
    "`fno`, one frame": {"network": "fno"},
    "`rno`, one frame at a time": {"network": "rno", "history": 4},
    "`fno`, `history = 4`": {"network": "fno", "history": 4},
}
MINUTES = 0.5


def settings():
    """On validation samples, since the defaults are chosen by it."""
    train, held = (open_source("burgers-trajectories", part) for part in ("train", "validation"))
    rows = {}
    for label, changes in SETTINGS.items():
        model = oplearn.fit(train, validation=held, minutes=MINUTES, recipe=PLAIN | changes)
        rows[label] = model.record["rollout"]["by_step"]["u"]
    rows["persistence"] = model.record["rollout"]["persistence_by_step"]["u"]
    record("rollout-settings", {"steps": [1, 10, 40], "rows": rows})


def string(count, seed, frames=20, nodes=32):
    """u_tt = u_xx / 100 on a ring, exactly, with a random displacement and a random velocity."""
    random, k = np.random.default_rng(seed), np.arange(1, 5)
    ahead, back = random.normal(size=(2, count, 1, len(k), 2)) @ [1, 1j] / k
    turns = np.exp(2j * np.pi * np.outer(0.04 * np.arange(frames), k))
    waves = np.exp(2j * np.pi * np.outer(k, np.arange(nodes) / nodes))
    return ((ahead * turns + back / turns) @ waves).real


def memory():
    """Each is given the same four frames of the displacement, and never the velocity."""
    ring, test = oplearn.Grid(boundary="periodic"), string(100, 1)
    train, rows = oplearn.Dataset.trajectories({"u": string(400, 0)}, domain=ring), {}

    def errors(frames):
        norms = [np.linalg.norm(u, axis=2) for u in (frames - test[:, 4:], test[:, 4:])]
        return (norms[0] / norms[1]).mean(0).tolist()

    for label, recipe in MEMORIES.items():
        model = oplearn.fit(train, minutes=MINUTES, recipe=recipe)
        rows[label] = errors(oplearn.rollout(model, {"u": test[:, :4]}, 16)["u"])
    record(
        "rollout-memory",
        {"steps": [1, 4, 16], "rows": rows | {"persistence": errors(test[:, 3:4])}},
    )


def burgers16(path):
    """neuraloperator's burgers_train_16.pt, with its last hundred trajectories for the test."""
    data = oplearn.load(path, trajectories=True)
    model = oplearn.fit(data[:700], test=data[700:], minutes=2)
    curves = model.record["rollout"]
    rows = {"`fno`": curves["by_step"]["y"], "persistence": curves["persistence_by_step"]["y"]}
    whole = [
        model.record["relative_l2"]["test"]["y"],
        model.record["baselines"]["persistence"]["y"],
    ]
    record("rollout-burgers16", {"steps": [1, 4, 16], "rows": rows, "all steps": whole})


def bounded(path):
    """A model of vorticity on its test samples, and far beyond its 40 steps of training."""
    model, test = oplearn.Surrogate.load(path), open_source("vorticity", "test")
    found, w = model.evaluate(test), np.asarray(test.outputs["w"])
    frames = oplearn.rollout(model, test, 200)["w"]
    first = model.evaluate(oplearn.Dataset.trajectories({"w": w[:, :21]})).relative_l2["w"]
    still = np.mean([np.linalg.norm(one[1:21] - one[0]) / np.linalg.norm(one[1:21]) for one in w])
    truth = oplearn.problems.get("vorticity", steps=200).solve({"w": w[:4, 0]})["w"]
    rows = {
        "`fno`": found.by_step["w"].tolist(),
        "persistence": found.persistence_by_step["w"].tolist(),
    }
    peaks = {"model": float(abs(frames).max()), "solver": float(abs(truth).max())}
    sizes = {"model": float(frames[:, 150:].std()), "solver": float(truth[:, 150:].std())}
    results = {"steps": [1, 10, 20, 40], "rows": rows, "steps 1 to 20": [first, float(still)]}
    record("rollout-vorticity", results | {"peaks": peaks, "sizes": sizes})


def cylinder(path):
    """The one trajectory of mathLab/EZyRB's tutorial, as an .npz file with its mesh."""
    with np.load(path) as file:
        mesh = oplearn.Points(file["points"], cells=file["cells"])
        early, late = (
            oplearn.Dataset.trajectories(
                {name: file[name][:, frames] for name in ("velocity", "pressure")}, domain=mesh
            )
            for frames in (slice(45), slice(44, None))
        )
    model = oplearn.fit(early)
    scores, rows = model.evaluate(late), {}
    for name in late.outputs:
        rows[f"{name}, {chosen(model.record['chosen'][name])}"] = scores.by_step[name].tolist()
        rows[f"{name}, persistence"] = scores.persistence_by_step[name].tolist()
    record("rollout-cylinder", {"steps": [1, 7, 14], "rows": rows})


def table(results):
    pooled = [key for key in results if key in ("all steps", "steps 1 to 20")]
    rows = [
        [label, *(figure(errors[step - 1]) for step in results["steps"])]
        + [figure(results[key][index]) for key in pooled]
        for index, (label, errors) in enumerate(results["rows"].items())
    ]
    text = markdown(["", *(f"step {step}" for step in results["steps"]), *pooled], rows)
    if "peaks" in results:
        (peak, true_peak), (size, true_size) = (results[key].values() for key in ("peaks", "sizes"))
        text += (
            f"\nOver 200 steps the largest vorticity of any of the 40 rollouts is {peak:.2f}, and "
            f"that of four solver runs {true_peak:.2f}.\nIn the last 50 steps their root mean "
            f"squares are {size:.2f} and {true_size:.2f}.\n"
        )
    return text


if __name__ == "__main__":
    parts = {part.__name__: part for part in (settings, memory, burgers16, bounded, cylinder)}
    parts[sys.argv[1]](*sys.argv[2:])
