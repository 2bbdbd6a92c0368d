"""The transformer beside PhysicsNeMo's Transolver, and beside the arithmetic limit.

    python -m benchmarks.transformer

All sides are timed in turns, so that the machine's drift meets them alike.
"""

import sys
from statistics import median
from unittest.mock import MagicMock

import torch
from torch.nn import functional

from benchmarks.common import figure, markdown, median_seconds, record
from benchmarks.step import matrix_rate
from oplearn.nn import Transformer
from oplearn.nn.compiled.library import without_kernels

CHANNELS, OUTPUTS, WIDTH, DEPTH, TOKENS, HEADS = 20, 9, 32, 4, 32, 2  # as `fit` has for a bracket
POINTS = (3000, 100_000)
ROUNDS = 3


def transolver():
    """Each of its heads has its own tokens, so it gets as many in all as ours."""
    # Transolver uses nothing of timm, whose torchvision does not load beside a CPU build of torch.
    for name in ("", ".layers", ".layers.attention", ".models", ".models.swin_transformer"):
        sys.modules["timm" + name] = MagicMock()
    from physicsnemo.models.transolver import Transolver

    sizes = {"n_layers": DEPTH, "n_hidden": WIDTH, "n_head": HEADS, "slice_num": TOKENS // HEADS}
    net = Transolver(CHANNELS - 3, OUTPUTS, 3, mlp_ratio=1, use_te=False, **sizes)
    return net, lambda a: net(a[..., 3:], a[..., :3])


def works(side, points):
    """Return a training step with AdamW, and a prediction."""
    net = call = Transformer(CHANNELS, OUTPUTS, WIDTH, DEPTH, tokens=TOKENS, heads=HEADS)
    if side == "peer":
        net, call = transolver()
    a, u = torch.randn(1, points, CHANNELS), torch.randn(1, points, OUTPUTS)
    adam = torch.optim.AdamW(net.parameters(), fused=True)

    def step():
        functional.mse_loss(call(a), u).backward()
        adam.step()
        adam.zero_grad()

    found = {"step": step, "prediction": torch.no_grad()(lambda: call(a))}
    return {k: without_kernels()(work) if side == "pytorch" else work for k, work in found.items()}


def operations(points):
    """Count those in the matrix products on the points. A backward pass has twice as many."""
    ends = WIDTH * (CHANNELS + 2 * WIDTH + OUTPUTS)
    forward = 2 * points * (ends + DEPTH * WIDTH * (3 * TOKENS + 2 * WIDTH))
    return {"step": 3 * forward, "prediction": forward}


def measure(points):
    sides = {side: works(side, points) for side in ("oplearn", "pytorch", "peer")}
    times = {(job, side): [] for job in ("step", "prediction") for side in sides}
    rates = []
    for _ in range(ROUNDS):
        rates.append(matrix_rate("cpu"))
        for job, side in times:
            times[job, side].append(median_seconds(sides[side][job], seconds=0.5, least=2))
    return [
        {"points": points, "job": job, "limit": count / median(rates)}
        | {side: median(times[job, side]) for side in sides}
        for job, count in operations(points).items()
    ]


def table(results):
    rows = [
        [
            f"{case['job']} on {case['points']:,} points",
            *(figure(1e3 * case[side]) for side in ("oplearn", "pytorch", "peer")),
            f"**{case['peer'] / case['oplearn']:.1f}×**",
            f"{case['oplearn'] / case['limit']:.1f}×",
        ]
        for case in results["cases"]
    ]
    heads = ["", "oplearn, ms", "without its kernels", "Transolver", "speed-up"]
    return markdown([*heads, "time over the arithmetic limit"], rows)


if __name__ == "__main__":
    results = {"cases": [case for points in POINTS for case in measure(points)]}
    record("transformer", results)
    print(table(results))
