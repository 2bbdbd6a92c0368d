"""What an equation's residual is worth, beside solved runs and beside the plain residual loss.

python -m benchmarks.physics [darcy] [nonlinear] [others] [shifted]
"""

import sys
import time
import warnings

import numpy as np
import torch

import oplearn
from benchmarks.common import figure, markdown
from benchmarks.defaults import add_rows
from oplearn import Dataset, Grid, physics
from oplearn.problems.elliptic import solve_elliptic
from oplearn.problems.random_fields import neumann_field
from oplearn.training.budget import schedule
from oplearn.training.soap import Soap
from oplearn.workflows.sources import open_source

MINUTES = 1.5
BRIEFLY = {"minutes": MINUTES, "quiet": True}


def row(name, how, model, test, **more):
    (error,) = model.evaluate(test).relative_l2.values()
    solved = model.record.get("physics", {}).get("solved", 0)
    seconds = model.record["training"]["seconds"]
    return {"name": name, "how": how, "error": error, "inputs": solved, "seconds": seconds} | more


def plain_residual(a, test):
    """The error of darcy's tuned FNO, with the zeros of its boundary, trained on ‖residual‖."""
    torch.manual_seed(0)
    sizes = {"padding": 0.3, "nodes": "endpoints", "stencil": a.shape[1] - 1}
    network, residual = oplearn.nn.FNO(3, 1, (8, 8), 16, 6, **sizes), physics.residual_of("darcy")
    x = torch.stack(torch.meshgrid(*[torch.linspace(-1, 1, a.shape[1])] * 2, indexing="ij"))

    def predict(a):
        u = network(torch.cat([(a[:, None] - 7.5) / 4.5, x.expand(len(a), -1, -1, -1)], 1))
        return torch.nn.functional.pad(0.004 * u[:, 0, 1:-1, 1:-1], (1, 1, 1, 1))

    a, optimiser, started = torch.tensor(a[:]), Soap(network.parameters()), time.monotonic()
    while (share := (time.monotonic() - started) / 60 / MINUTES) < 1:
        some = a[torch.randint(len(a), (4,))].rot90(int(torch.randint(4, ())), (1, 2))
        rows = residual({"a": some, "u": predict(some)})[:, 1:-1, 1:-1]
        rows.flatten(1).norm(dim=1).mean().backward()
        optimiser.step(0.016 * schedule(share))
    with torch.no_grad():
        found, truth = predict(torch.tensor(test.inputs["a"][:])).numpy(), test.outputs["u"]
    errors = np.linalg.norm(found - truth, axis=(1, 2)) / np.linalg.norm(truth, axis=(1, 2))
    return float(errors.mean())


def darcy():
    train, test = (open_source("darcy", part) for part in ("train", "test"))
    inputs = {"a": test.inputs["a"][:]}
    scheme = Dataset(inputs, oplearn.problems.get("darcy").solve(inputs))
    options = {"physics": "darcy", "unlabelled": train} | BRIEFLY
    name = "darcy, against the scheme"
    yield row(name, "no solved run", model := oplearn.fit(**options), scheme)
    estimate = oplearn.estimate_error(model, inputs, "darcy")["u"]
    print("estimate over error:", np.median(estimate / model.evaluate(scheme).per_sample["u"]))
    error = plain_residual(train.inputs["a"], scheme)
    yield {"name": name, "how": "plain residual loss", "error": error, "inputs": len(train)}
    yield row("darcy", "20 runs and the residual", oplearn.fit(train[:20], **options), test)
    yield row("darcy", "20 runs", oplearn.fit(train[:20], **BRIEFLY), test)


def conduction(count, seed, nodes=43):
    """−div((1 + u²) ∇u) = f, by Picard's iteration around darcy's solver."""
    random, runs = np.random.default_rng(seed), []
    f = np.array([neumann_field(random, nodes, modes=nodes, shift=36) for _ in range(count)])
    f *= 60 / neumann_field(np.random.default_rng(0), nodes, modes=nodes, shift=36).std()
    for source in f:
        u, last = np.zeros_like(source), 1
        while np.abs(u - last).max() > 1e-7:
            u, last = (u + 2 * solve_elliptic(1 + u**2, source, tolerance=1e-10)) / 3, u
        runs.append(u)
    return Dataset({"f": f}, {"u": np.array(runs)}, domain=Grid(boundary="dirichlet"))


def nonlinear():
    def residual(f):
        return physics.diffusion(1 + f["u"] ** 2, f["u"], f.grid) + f["f"]

    train, test, name = conduction(400, 1), conduction(100, 2), "nonlinear conduction"
    model = oplearn.fit(train[:10], physics=residual, unlabelled=train.inputs, **BRIEFLY)
    yield row(name, "10 runs and the residual", model, test)
    yield row(name, "400 runs", oplearn.fit(train, **BRIEFLY), test)


def others():
    for name in ("poisson", "burgers-trajectories", "vorticity"):
        model = oplearn.fit(physics=name, unlabelled=name, **BRIEFLY)
        yield row(name, "no solved run", model, open_source(name, "test"))


def shifted():
    """The inputs that it adapts to are new draws from the shifted law."""
    for name, count in {"poisson": 600, "burgers-trajectories": 200}.items():
        test, label = open_source(name, "shifted"), f"{name}, shifted"
        model = oplearn.fit(open_source(name, "train"), **BRIEFLY)
        steps = test.outputs["u"].shape[1] - 1 if model.time_step else 1
        estimate = oplearn.estimate_error(model, test, name, steps=steps)["u"]
        agreement = np.corrcoef(estimate, model.evaluate(test).per_sample["u"])[0, 1]
        yield row(label, "solved runs of the usual law", model, test, correlation=agreement)
        inputs = oplearn.problems.get(name).generate(count, seed=5, shifted=True)
        model = oplearn.fit(start=model, physics=name, unlabelled=inputs, **BRIEFLY)
        yield row(label, "adapted, with no solved run", model, test)


def table(results):
    cells = [
        [r["name"], r["how"], str(r["inputs"] or ""), figure(r["error"])] for r in results["rows"]
    ]
    return markdown(["problem", "trained on", "unlabelled inputs used", "test error"], cells)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Samples unlike")
    parts = {part.__name__: part for part in (darcy, nonlinear, others, shifted)}
    for part in sys.argv[1:] or parts:
        rows = []
        for found in parts[part]():
            print(found, flush=True)
            rows.append(found)
        for name in dict.fromkeys(found["name"] for found in rows):
            add_rows("physics", name, [found for found in rows if found["name"] == name])
