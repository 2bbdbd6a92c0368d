"""The code of the README and the docs, as it stands there, but with tiny budgets and data."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import oplearn
from oplearn.problems import Problem
from oplearn.workflows.job import Job
from oplearn.workflows.tune import Tuning

ROOT = Path(__file__).parents[1]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
# The course has its own test. The others' commands are benchmarks, or need a solver.
ELSEWHERE = {"course", "results", "speed", "development"}
ELSEWHERE |= {"index", "reference", "report", "shapes"}
AFTER_THE_GUIDE = ["files", "models", "trust", "exploring", "training"]
NOT_HERE = ("fit brackets", "torchrun", "dask.distributed")  # these need CalculiX or a cluster
STORIES = [["guide", *AFTER_THE_GUIDE]]
STORIES += [[name] for name in PAGES if name not in {*ELSEWHERE, *STORIES[0]}]


def readers_own():
    """What the pages take their reader to have."""
    example = runpy.run_path(str(ROOT / "examples" / "groundwater.py"))
    k = np.array([example["permeability"](np.random.default_rng(n), (24, 40)) for n in range(30)])
    rate, head = np.linspace(1e-4, 8e-4, 30), 100 + np.log(k)
    test = oplearn.Dataset(
        {"k": k, "rate": rate, "recharge": 0 * rate + 2e-9}, {"head": head, "flux": k}
    )
    fields = {"k": k, "new_k": k[:2], "rate": rate, "head": head, "v": np.stack([k, k], -1)}
    tools = {"oplearn": oplearn, "module": torch.nn.Conv2d(3, 2, 1), "a": torch.ones(1, 3, 32, 32)}
    return fields | tools | {"drag": rate, "data": test, "test": test}


@pytest.fixture(autouse=True)
def tiny(monkeypatch, undrawn):
    generate, search = Problem._generate, Tuning.run

    def briefly(self):
        object.__setattr__(self.job, "minutes", 1e-4)
        return search(self)

    monkeypatch.setattr(
        Problem, "_generate", lambda self, n, *rest: generate(self, min(n, 12), *rest[:-1], 1)
    )
    monkeypatch.setattr(Job, "_budget", lambda self: {"minutes": 1e-4, "epochs": None})
    monkeypatch.setattr(Tuning, "run", briefly)
    monkeypatch.setattr("oplearn.fitting.scoring._unusable", lambda *_: {})  # it hardly learns


@pytest.mark.filterwarnings(
    "ignore:Samples unlike", "ignore:No input like"
)  # it has hardly learned
@pytest.mark.parametrize("story", STORIES, ids=lambda story: story[0])
@pytest.mark.slow
def test_the_code_runs(story, run, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    for name in story:
        names, text = readers_own(), PAGES[name].read_text(encoding="utf-8")
        blocks = re.findall(r"```(python|sh)\n(.*?)```", text, flags=re.DOTALL)
        assert blocks
        for language, code in blocks:
            if any(words in code for words in NOT_HERE):
                continue
            code = re.sub(r"runs([ =])40\b", r"runs\g<1>6", code).replace("\\\n", "")
            code = code.replace("-- examples/", f"-- {ROOT}/examples/")
            if language == "python":
                exec(compile(code, name, "exec"), names)
                continue
            code = re.sub(r"--samples \d{3,}\b(?!:)", "--samples 12", code)
            for program, *words in (shlex.split(line, comments=True) for line in code.splitlines()):
                if program == "python":
                    monkeypatch.setattr(sys, "argv", [*words, "--count", "30"])
                    runpy.run_path(str(ROOT / words[0]), run_name="__main__")
                elif program == "oplearn" and not {"SOURCE", "MODEL"} & set(words):
                    assert run(*words)[0] == 0, words
