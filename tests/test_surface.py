"""`surface.txt` lists all that is public. A line may be added to it, but never changed or removed.

`python tests/test_surface.py` prints the present lines.
"""

import dataclasses
import inspect
import re
from functools import cache
from pathlib import Path
from typing import get_args

import typer

import oplearn
from oplearn.cli import app
from oplearn.fitting.recipe import resolve
from oplearn.operators.networks import ON_GRIDS

RECORDED = Path(__file__).with_name("surface.txt")
# Users get these from the library, and never make one.
RESULTS = {
    oplearn.Surrogate,
    oplearn.problems.Problem,
    oplearn.Evaluation,
    oplearn.Inversion,
    oplearn.Design,
}
ATTRIBUTES = {
    oplearn.Dataset: ["inputs", "outputs", "symmetries"],
    oplearn.Grid: [],
    oplearn.problems.Problem: ["name"],
}


def of_call(name, function):
    """With defaults, except those of the networks, whose sizes may change."""
    yield f"{name}()"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for index, one in enumerate(parameters):
        kind = "keyword" if one.kind is one.KEYWORD_ONLY else f"position {index}"
        default = "required" if one.default is one.empty else "optional"
        if one.kind in (one.VAR_KEYWORD, one.VAR_POSITIONAL):
            kind, default = "any further", "optional"
        elif default == "optional" and ".nn." not in name and not callable(one.default):
            default = f"default {one.default!r}"
        yield f"{name}({one.name}): {kind}, {default}"


def of_class(name, kind):
    made = kind not in RESULTS and not issubclass(kind, BaseException)
    yield from of_call(name, kind) if made else [name]
    stated = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    yield from (f"{name}.{key}" for key in ATTRIBUTES.get(kind, stated) if key[0] != "_")
    own = [base for base in kind.__mro__ if base.__module__.startswith("oplearn")]
    for key in {key for base in own for key in vars(base) if key[0] != "_" and key not in stated}:
        member = getattr(kind, key)
        yield from of_call(f"{name}.{key}", member) if callable(member) else [f"{name}.{key}"]


def of_python():
    members = {}
    for package in (oplearn, oplearn.nn, oplearn.physics, oplearn.problems, oplearn.foundations):
        members |= {f"{package.__name__}.{k}": getattr(package, k) for k in package.__all__}
    for name, member in members.items():
        if inspect.isclass(member):
            yield from of_class(name, member)
        else:
            yield from of_call(name, member) if callable(member) else [name]


def of_commands():
    for command in app.registered_commands:
        name = f"oplearn {command.callback.__name__}"
        yield name
        for index, one in enumerate(inspect.signature(command.callback).parameters.values()):
            kind, declared = get_args(one.annotation)
            flag = f"argument {index}"
            if isinstance(declared, typer.models.OptionInfo):  # whose first argument may name it
                named = isinstance(declared.default, str)
                flag = declared.default if named else f"--{one.name.replace('_', '-')}"
            kind = re.sub(r"<class '|'>|pathlib[\w.]*\.| \| None", "", str(kind))
            default = "required" if one.default is one.empty else f"default {one.default}"
            yield f"{name} {flag}: {kind}, {default}"


def of_tables():
    for name in oplearn.problems.names():
        yield f"problem {name}"
        yield from (
            f"problem {name}: {f.name}" for f in dataclasses.fields(oplearn.problems.get(name))
        )
    data = oplearn.Dataset.trajectories({"u": [[[0.0] * 8] * 3] * 4})
    for name in ON_GRIDS:
        yield from (f"recipe for {name}: {key}" for key in resolve(name, {}, data, 1, 1).to_json())


@cache
def present():
    return {*of_python(), *of_commands(), *of_tables()}


def recorded():
    return set(RECORDED.read_text(encoding="utf-8").splitlines())


def test_nothing_public_is_removed_or_changed():
    assert sorted(recorded() - present()) == []


def test_nothing_is_public_by_accident():
    assert sorted(present() - recorded()) == []


def test_the_version(run):
    assert run("--version") == (0, f"oplearn {oplearn.__version__}\n")
    assert re.fullmatch(r"\d+\.\d+\.\d+", oplearn.__version__)


if __name__ == "__main__":
    print("\n".join(sorted(present())))
