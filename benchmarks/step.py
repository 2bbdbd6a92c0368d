"""A training step and a prediction of one architecture, in oplearn and in neuraloperator.

    python -m benchmarks.step [--device cuda]

Each measurement has a process of its own, so that peak memory means something.
"""

import argparse
import json
import os
import subprocess
import sys
from math import prod

import torch
from torch.nn import functional

from benchmarks.common import markdown, median_seconds, peak_megabytes, record

BATCH, WIDTH, DEPTH, HIDDEN = 16, 32, 4, 64
CASES = [(1024,), (64, 64), (85, 85), (32, 32, 32)]
SIDES = {
    "cpu": ["oplearn", "oplearn soap", "oplearn pytorch", "peer", "peer compiled"],
    "cuda": [
        *("oplearn", "oplearn soap", "oplearn tf32", "oplearn bf16", "oplearn compiled"),
        *("peer", "peer compiled"),
    ],
}


def modes_of(grid):
    return (8 if len(grid) == 3 else 12,) * len(grid)


def network(side, grid):
    """The peer appends the coordinates to its input, so ours gets as many channels more."""
    modes = modes_of(grid)
    if side.startswith("peer"):
        from neuralop.models import FNO

        sizes = {"hidden_channels": WIDTH, "n_layers": DEPTH, "use_channel_mlp": False}
        return FNO([2 * m for m in modes], in_channels=1, out_channels=1, **sizes), 1
    from oplearn.nn import FNO

    sizes = {"block": "plain", "lifting": HIDDEN, "projection": HIDDEN}
    return FNO(1 + len(grid), 1, modes, WIDTH, DEPTH, **sizes), 1 + len(grid)


def step_and_forward(side, grid, device):
    from oplearn.training.soap import Soap

    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high" if "tf32" in side else "highest")
    net, channels = network(side, grid)
    net = net.to(device)
    a, u = (torch.randn(BATCH, count, *grid, device=device) for count in (channels, 1))
    # Fused optimisers do not take the peer's complex weights.
    adam = torch.optim.AdamW(net.parameters(), fused=side.startswith("oplearn") or None)
    soap = Soap(net.parameters()) if "soap" in side else None
    if "compiled" in side:
        net = torch.compile(net, mode="reduce-overhead" if device == "cuda" else None)

    def forward():
        with torch.autocast(device, torch.bfloat16, enabled="bf16" in side):
            return net(a)

    def step():
        functional.mse_loss(forward(), u).backward()
        if soap:
            soap.step(1e-3)
        else:
            adam.step()
            adam.zero_grad()

    if soap:  # past its first steps, which do more work than the later ones
        for _ in range(32):
            for parameter in net.parameters():
                parameter.grad = torch.randn_like(parameter)
            soap.step(0.0)
    return step, forward


def measure(side, grid, device):
    step, forward = step_and_forward(side, grid, device)
    found = {"step": median_seconds(step, seconds=5, least=3), "megabytes": peak_megabytes()}
    with torch.no_grad():
        return found | {"predict": median_seconds(forward, seconds=2, least=3, warm_up=1)}


def step_operations(grid):
    """Floating-point operations in the matrix products of one step of ours."""
    modes, nodes = modes_of(grid), BATCH * prod(grid)
    lengths, transforms = list(grid), 0
    for axis in reversed(range(len(grid))):
        transforms += BATCH * prod(lengths) * WIDTH * 2 * modes[axis]
        lengths[axis] = 2 * modes[axis]
    mixing = BATCH * prod(lengths) * 2 * WIDTH**2
    pointwise = nodes * (HIDDEN * (2 + len(grid) + 2 * WIDTH) + DEPTH * WIDTH**2)
    # The backward pass of a product costs two more with a weight, and one more with a fixed matrix.
    return 2 * (3 * (pointwise + DEPTH * mixing) + 2 * DEPTH * 2 * transforms)


def matrix_rate(device):
    """Operations a second in large products, by the faster of PyTorch's two CPU libraries."""
    a = torch.randn(2048, 2048, device=device)
    forms = [a, a.to_mkldnn()] if device == "cpu" and torch.backends.mkldnn.is_available() else [a]
    seconds = min(median_seconds(lambda m=m: functional.linear(m, m), seconds=1) for m in forms)
    return 2 * len(a) ** 3 / seconds


def table(results):
    rows = []
    for case in results["cases"]:
        ours, peers = case["oplearn"], [case[k] for k in ("peer", "peer compiled") if case[k]]
        peer = {key: min(found[key] for found in peers) for key in ours}
        row = [" × ".join(map(str, case["grid"]))]
        for key in ("step", "predict"):
            row += [f"{1e3 * ours[key]:.1f}", f"{1e3 * peer[key]:.1f}"]
            row += [f"**{peer[key] / ours[key]:.1f}×**"]
        limit = case["operations"] / results["matrix_rate"]
        row += [f"{ours['megabytes']:.0f}", f"{peer['megabytes']:.0f}"]
        rows.append([*row, f"{1e3 * limit:.1f}", f"{ours['step'] / limit:.1f}×"])
    heads = [
        "grid",
        "step, ms",
        "neuraloperator",
        "speed-up",
        "prediction, ms",
        "neuraloperator",
        "speed-up",
        "peak MB",
        "neuraloperator",
    ]
    text = markdown([*heads, "limit, ms", "time over the arithmetic limit"], rows)

    sides = [side for side in results["cases"][0] if side not in ("grid", "operations")]
    steps = [
        [row[0], *(f"{1e3 * case[side]['step']:.1f}" if case[side] else "failed" for side in sides)]
        for row, case in zip(rows, results["cases"], strict=True)
    ]
    text += f"\nThe matrix rate was {results['matrix_rate'] / 1e9:.0f} GFLOP/s. "
    return f"{text}A step in each form, in ms:\n\n{markdown(['grid', *sides], steps)}"


def main(device):
    results = {"matrix_rate": matrix_rate(device), "cases": []}
    for grid in CASES:
        case = {"grid": grid, "operations": step_operations(grid)}
        for side in SIDES[device]:
            line = [sys.executable, "-m", __spec__.name, "--device", device]
            line += ["--one", json.dumps([side, grid])]
            environment = os.environ | {"OPLEARN_KERNEL": str(int("pytorch" not in side))}
            done = subprocess.run(line, env=environment, capture_output=True, text=True)
            case[side] = None if done.returncode else json.loads(done.stdout.splitlines()[-1])
            print(grid, side, case[side] or done.stderr[-500:], file=sys.stderr)
        results["cases"].append(case)
    record(f"step-{device}", results, device)
    print(table(results))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=SIDES, default="cpu")
    parser.add_argument("--one", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        print(json.dumps(measure(*arguments.one, arguments.device)))
    else:
        main(arguments.device)
