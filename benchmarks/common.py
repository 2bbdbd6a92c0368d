"""Timing, peak memory, and the folder of results."""

import json
import platform
import resource
import sys
import time
from datetime import date
from decimal import Decimal
from pathlib import Path
from statistics import median

import torch

from oplearn.base.files import to_json, write_text

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"


def median_seconds(work, *, seconds=3.0, least=5, warm_up=2):
    def once():
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter() - start

    for _ in range(warm_up):
        once()
    times = []
    while len(times) < least or sum(times) < seconds:
        times.append(once())
    return median(times)


def peak_megabytes():
    """Of this process, or of the GPU if it is in use."""
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 2**20
    if sys.platform == "linux":  # where ru_maxrss would count the parent process too
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def record(name, results, device="cpu"):
    processor = platform.processor() if device == "cpu" else torch.cuda.get_device_name()
    machine = {"processor": processor or platform.machine(), "threads": torch.get_num_threads()}
    machine |= {"torch": str(torch.__version__), "date": str(date.today())}
    write_text(RESULTS / f"{name}.json", to_json({"machine": machine} | results, 1) + "\n")


def recorded(name):
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))


def figure(value):
    """Two digits, without an exponent."""
    return "blew up" if value is None else f"{Decimal(f'{value:.1e}'):f}"


def markdown(heads, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [heads, ["---"] * len(heads), *rows])
