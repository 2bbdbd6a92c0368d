"""The steps of `benchmarks.step` in turns, so that the machine's drift meets all alike."""

from statistics import median

from benchmarks.common import markdown, median_seconds, record
from benchmarks.step import matrix_rate, step_and_forward, step_operations

ROUNDS = 5
SIDES = {64: ["oplearn", "peer"], 85: ["oplearn", "peer"], 128: ["oplearn"], 256: ["oplearn"]}


def measure():
    steps = {
        (nodes, side): step_and_forward(side, (nodes, nodes), "cpu")[0]
        for nodes, sides in SIDES.items()
        for side in sides
    }
    times, rates = {key: [] for key in steps}, []
    for _ in range(ROUNDS):
        rates.append(matrix_rate("cpu"))
        for key, step in steps.items():
            # The first step after a change of size fetches its memory. Training keeps one size.
            times[key].append(median_seconds(step, seconds=1, least=1, warm_up=1))
    return [
        {"nodes": nodes, "limit": step_operations((nodes, nodes)) / median(rates)}
        | {side: median(times[nodes, side]) for side in sides}
        for nodes, sides in SIDES.items()
    ]


def table(results):
    rows = []
    for case in results["cases"]:
        nodes, ours, peer = case["nodes"], case["oplearn"], case.get("peer")
        compared = [f"{1e3 * peer:.0f}", f"**{peer / ours:.1f}×**"] if peer else ["", ""]
        costs = [f"{1e6 * ours / nodes**2:.1f}", f"{ours / case['limit']:.1f}×"]
        rows.append([f"{nodes} × {nodes}", f"{1e3 * ours:.0f}", *compared, *costs])
    return markdown(
        [
            "grid",
            "oplearn, ms",
            "neuraloperator, ms",
            "speed-up",
            "µs a node",
            "time over the arithmetic limit",
        ],
        rows,
    )


if __name__ == "__main__":
    results = {"cases": measure()}
    record("alternating", results)
    print(table(results))
