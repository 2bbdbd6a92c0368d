"""Networks against problems under one budget. Each row is a run folder of its own."""

import json
import os
import platform
import time
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from oplearn import problems
from oplearn.base.errors import OplearnError, listing, unknown
from oplearn.base.files import check_writable, to_json, write_text
from oplearn.base.overwrite import check_replaceable, has_mark, marked_markup, passes, write_picture
from oplearn.base.progress import notify
from oplearn.data.axis import Axis
from oplearn.data.dataset import Dataset, from_fields, in_memory, packed
from oplearn.data.metrics import relative_errors
from oplearn.data.schema import shapes_of
from oplearn.fitting.choice import AUTO
from oplearn.fitting.recipe import tuned_recipes
from oplearn.operators.networks import NETWORKS, ON_GRIDS
from oplearn.operators.scaling import ranges
from oplearn.report.benchmark_table import markdown
from oplearn.surrogate.engine import Engine
from oplearn.surrogate.match import match_to_model
from oplearn.surrogate.surrogate import Surrogate, engine_of
from oplearn.workflows.job import Job
from oplearn.workflows.run_folder import RunFolder
from oplearn.workflows.sources import open_source

FORMAT_VERSION = 1
TIMED_SAMPLES = 8

Row = dict[str, Any]


def published() -> dict[str, dict[str, float]]:
    return tomllib.loads(files(__package__).joinpath("published.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Benchmark:
    """The folder, the budget and the options that all rows of a benchmark share."""

    out: Path
    minutes: float | None = None
    epochs: int | None = None
    seed: int = 0
    overwrite: bool = False
    device: str | None = None

    def run(self, chosen: list[str] | None, networks: list[str]) -> str:
        """Train the missing rows. Returns the Markdown table of all rows in the folder."""
        chosen = [problems.get(name).name for name in chosen or published()]
        variants = {name: [*ON_GRIDS, AUTO, *tuned_recipes(name)] for name in chosen}
        known = dict.fromkeys(variant for names in variants.values() for variant in names)
        for network in networks:
            if network not in known:
                raise unknown("network", network, known, f"the recipes of {listing(chosen)}")
        if not networks:
            raise OplearnError(f"Name at least one network: {listing(known)}.")
        check_writable(self.out / "results.json")
        pictured = {*chosen, *(row["problem"] for row in self._rows())}
        names = ["results.json", "results.md", *(f"{name}.png" for name in sorted(pictured))]
        names += [f"{p}/{n}/row.json" for p in chosen for n in networks if n in variants[p]]
        paths = [self.out / name for name in names]
        check_replaceable(paths, "benchmark", self._is_own, overwrite=self.overwrite)
        for problem in chosen:
            for network in networks:
                if network in variants[problem]:
                    self._row(problem, network)
                    table = self._publish()
        return table

    def _row(self, problem: str, network: str) -> None:
        notify(f"{problem}, {network}")
        folder = RunFolder(self.out / problem / network)
        row = folder.path / "row.json"
        if self.overwrite or not folder.finished:
            row.unlink(missing_ok=True)
        recipe = {"network": network} | tuned_recipes(problem).get(network, {})
        job = Job(problem, recipe=recipe, minutes=self.minutes, epochs=self.epochs, seed=self.seed)
        if network == AUTO:
            job = replace(
                job, data=plain_samples(problem, "train"), test=plain_samples(problem, "test")
            )
        again = self.overwrite
        model = job.run(folder.path, resume=not again, overwrite=again, device=self.device)
        if not row.exists():
            write_text(
                row, to_json({"problem": problem, "network": network} | _measure(model, problem))
            )

    def _rows(self) -> list[Row]:
        paths = (path for path in self.out.glob("*/*/row.json") if passes(self._is_own, path))
        return [json.loads(path.read_bytes()) for path in paths]

    def _is_own(self, path: Path) -> bool:
        """Tell whether a benchmark wrote the file: by its mark, or for JSON by its keys."""
        if path.suffix != ".json":
            return has_mark(path, "benchmark")
        keys = {"problem", "network", "recipe", "shifted"}
        keys = keys if path.name == "row.json" else {"format_version", "rows"}
        return keys <= json.loads(path.read_bytes()).keys()

    def _publish(self) -> str:
        rows = self._rows()
        ranks = {name: rank for rank, name in enumerate([*problems.names(), *NETWORKS, AUTO])}
        rows.sort(
            key=lambda row: (ranks[row["problem"]], ranks[row["recipe"]["network"]], row["network"])
        )
        # Each problem's picture is that of its first network, whatever that scored.
        for problem, network in {row["problem"]: row["network"] for row in reversed(rows)}.items():
            picture = RunFolder(self.out / problem / network).picture.read_bytes()
            write_picture(self.out / f"{problem}.png", picture, "benchmark")
        results = {"format_version": FORMAT_VERSION, "rows": rows}
        write_text(self.out / "results.json", to_json(results, 1) + "\n")
        write_text(self.out / "results.md", marked_markup(markdown(rows), "benchmark"))
        return markdown(rows)


def plain_samples(problem: str, split: str) -> Dataset:
    """Return a problem's samples as a user would pass them: with no boundary or symmetries."""
    data = open_source(problem, split)
    fields = {
        name: field.with_axes(Axis.unstated(axis.name) for axis in field.axes)
        for name, field in data.fields.items()
    }
    return from_fields(data.inputs | data.outputs, fields, data.inputs, data)


def _measure(model: Surrogate, problem: str) -> Row:
    engine, record, solver = engine_of(model), model.record, problems.get(problem)
    samples = plain_samples if "chosen" in record else open_source
    train, test, shifted = (
        match_to_model(samples(problem, split), engine.schema, outputs=True)
        for split in ("train", "test", "shifted")
    )
    (name,), some = train.outputs, in_memory(test[:TIMED_SAMPLES])
    # Mapping outputs to [0, 1] subtracts the lowest; the division cancels in a relative error.
    lowest = float(ranges(train)[0][name][0]) if _is_one_array(engine) else None
    given, truth = engine.schema.split(packed(some))
    start: Any = {name: some.outputs[name][:, 0]} if engine.schema.history else some.inputs
    return {
        **_errors(engine, test, name, lowest),
        "shifted": _errors(engine, shifted, name, lowest),
        "baselines": {kind: errors[name] for kind, errors in record["baselines"].items()},
        "published": published().get(problem, {}),
        "parameters": engine.weights,
        "chosen": record.get("chosen", {}).get(name),
        "training_seconds": record["training"]["seconds"],
        "prediction_seconds": _seconds_each(lambda: engine.run(given, shapes_of(truth))),
        "solver_seconds": _seconds_each(
            lambda: solver.solve(some if engine.schema.mesh_varies else start)
        ),
        "generation_seconds": _seconds_each(lambda: solver.generate(TIMED_SAMPLES, workers=1)),
        **{key: record["settings"][key] for key in ("minutes", "epochs", "seed", "recipe")},
        **{key: record["training"][key] for key in ("steps", "ending", "device", "threads")},
        "machine": f"{platform.machine()}, {os.cpu_count()} cores, torch {record['torch']}",
    }


def _is_one_array(engine: Engine) -> bool:
    """Tell whether the output is a plain field, as those of the published errors are."""
    return not (engine.schema.history or engine.schema.mesh_varies)


def _errors(engine: Engine, data: Dataset, name: str, lowest: float | None) -> Row:
    if lowest is None:
        return {"relative_l2": engine.score(data).relative_l2[name]}
    batches = [(true[name], guess[name]) for _, true, guess in engine.comparisons(data)]
    truth, predicted = (np.concatenate(side) for side in zip(*batches, strict=True))
    return {
        "relative_l2": relative_errors(predicted, truth).mean(),
        "unit_range_mean_l2": relative_errors(predicted - lowest, truth - lowest).mean(),
        "unit_range_median_l1": np.median(relative_errors(predicted - lowest, truth - lowest, 1)),
    }


def _seconds_each(work: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.5:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(min(times)) / TIMED_SAMPLES
