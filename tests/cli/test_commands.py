import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import oplearn
from oplearn.io.writers.save import save

pytestmark = pytest.mark.usefixtures("undrawn")

SMALL = ["--epochs", "60", "--set", "width=8", "--set", "depth=1"]


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "oplearn", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {row.split("|")[-1].strip() for row in done.stderr.splitlines()}
    assert "fit" in done.stdout
    assert not imported & {"torch", "numpy", "scipy", "matplotlib", "h5py"}


@pytest.mark.slow
def test_a_refusal_is_one_message(command):
    done = command("evaluate", "absent.safetensors", "darcy")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "Error: There is no model file absent.safetensors.\n"


@pytest.mark.slow
def test_from_generation_to_prediction(run, command):
    generate = ["generate", "wave", "--set", "speed=0.2", "--samples"]
    assert run(*generate, 12, "--resolution", 12, "--out", "wave.h5")[0] == 0
    assert run(*generate, 3, "--resolution", 23, "--seed", 1, "--out", "fine.npz")[0] == 0
    status, text = run("fit", "wave.h5", "--test", "fine.npz", *SMALL)
    assert status == 0
    assert all(word in text for word in ("test", "mean field", "linear regression"))
    made = {path.name for path in Path("results/wave").glob("[!.]*")}
    assert made == {"model.safetensors", "metrics.json", "prediction.png", "report.html"}

    metrics = json.loads(Path("results/wave/metrics.json").read_text())
    scores = json.loads(run("evaluate", "results/wave", "fine.npz", "--json")[1])
    assert (metrics["format_version"], scores["relative_l2"]) == (1, metrics["relative_l2"]["test"])
    assert "sine" in run("inspect", "results/wave/model.safetensors")[1]

    assert command("predict", "results/wave", "fine.npz", "--out", "guess.npz").returncode == 0
    expected = oplearn.Surrogate.load("results/wave/model.safetensors").predict(np.load("fine.npz"))
    assert np.array_equal(np.load("guess.npz")["u"], expected["u"])
    assert (
        "one of the files to read"
        in run("predict", "results/wave", "fine.npz", "--out", "fine.npz")[0]
    )
    assert "results/wave-2" in run("fit", "wave.h5", *SMALL)[1]


def test_a_problems_name_brings_its_splits_and_recipe(run):
    assert run("fit", "poisson", "--resolution", 20, "--samples", ":16", "--epochs", 20)[0] == 0
    record = json.loads(Path("results/poisson/metrics.json").read_text())
    assert record["samples"] == {"training": 16, "validation": 128, "test": 256, "skipped": 0}
    assert record["settings"]["recipe"]["block"] == "plain"
    scores = json.loads(
        run("evaluate", "results/poisson", "poisson", "--resolution", 20, "--json")[1]
    )
    assert scores["relative_l2"] == record["relative_l2"]["test"]
    assert "./poisson" not in run("inspect", "antiderivative")[1]
    assert run("fit", "./poisson")[0].startswith("Error:")


def test_the_flags_that_describe_fields(run):
    random = np.random.default_rng(0)
    k = random.lognormal(size=(8, 6, 7))
    np.savez("d.npz", k=k, v=np.log(k)[..., None] * [1, 2])
    flags = "--inputs k --outputs v --extent 3,5 --boundary periodic,free --nodes centres"
    flags += " --units k=m² --set scaling.k=log --out o"
    assert run("fit", "d.npz", "--axes", "v=n x y c", *flags.split(), *SMALL)[0] == 0
    model = oplearn.Surrogate.load("o/model.safetensors")
    k, v = model._engine.schema.fields.values()
    assert k.domain == oplearn.Grid((3, 5), boundary=("periodic", "free"), nodes="centres")
    assert (k.unit, v.components, model._engine.scalings["k"].kind) == ("m²", 2, "log")


@pytest.mark.filterwarnings("default::oplearn.OplearnWarning")
def test_a_diverged_run_fails(run, toy):
    save(toy(), "d.h5")
    assert run("fit", "d.h5", "--network", "fno", "--epochs", 20, "--learning-rate", 1000)[0] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--overwrite", "with --out"),
        ("--extent 1,2", "2 values, but the fields have 1 axes"),
        ("--set scaling=log --set scaling.a=log", "gives both"),
        ("--extent wide", "--extent takes numbers"),
        ("--samples a:b", "--samples takes"),
        ("--set width", "--set takes NAME=VALUE"),
        ("--resolution 8", "applies to a problem's name"),
        ("--outputs U", "no field 'U'"),
    ],
)
def test_bad_flags(run, toy, flags, message):
    save(toy(), "d.h5")
    assert message in run("fit", "d.h5", *flags.split())[0]


@pytest.mark.filterwarnings("ignore:Samples unlike")
def test_the_benchmark_goes_on_row_by_row(run):
    words = ["benchmark", "--problems", "antiderivative", "--epochs", 1, "--out", "b", "--networks"]
    assert run(*words, "linear")[0] == 0
    first = Path("b/antiderivative/linear/model.safetensors").stat().st_mtime_ns
    text = run(*words, "mlp,linear")[1]
    assert Path("b/antiderivative/linear/model.safetensors").stat().st_mtime_ns == first
    assert Path("b/results.md").read_text().partition("<!--")[0] in text
    assert Path("b/antiderivative.png").exists()

    row = json.loads(Path("b/results.json").read_text())["rows"][0]
    problem = oplearn.problems.get("antiderivative")
    train, test = problem.split("train").outputs["s"], problem.split("test")
    guess = oplearn.Surrogate.load("b/antiderivative/mlp/model.safetensors").predict(test)["s"]
    guess, truth = ((s - train.min()) / np.ptp(train) for s in (guess, test.outputs["s"]))
    l1 = np.abs(guess - truth).sum(1) / np.abs(truth).sum(1)
    assert row["unit_range_median_l1"] == pytest.approx(np.median(l1), rel=1e-5)
    assert "seed was 0 and is now 1" in run(*words, "mlp", "--seed", 1)[0]
    assert "no network 'fno-fourier'" in run(*words, "fno-fourier")[0]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--boundary dirichlet", {"extent": 330, "origin": 100, "boundary": "dirichlet"}),
        ("--extent 5", {"extent": 5, "origin": 100}),
        ("--boundary periodic", {"extent": 360, "origin": 100, "boundary": "periodic"}),
        ("--nodes centres", {"extent": 360, "origin": 85, "nodes": "centres"}),
    ],
)
def test_a_flag_changes_only_its_own_part_of_the_files_domain(run, toy, flags, expected):
    save(toy(domain=oplearn.Grid(330, origin=100)), "d.h5")
    assert run("fit", "d.h5", "--network", "linear", *flags.split())[0] == 0
    assert oplearn.Surrogate.load("results/d")._engine.schema.outputs["u"].domain == oplearn.Grid(
        **expected
    )
