"""`predict --out CASE`, whose files VTK's reader of OpenFOAM reads back."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oplearn
from oplearn.data.dataset import from_fields

SOLVED = Path(__file__).parents[1] / "geometry" / "files" / "channel"


@pytest.fixture
def case(tmp_path, run):
    """A case without results, a table of one design, and a model of fields that grow with it."""
    one = oplearn.load(SOLVED, inputs=["speed"], outputs=["U", "p"], constants={"speed": 1})
    data, speeds = oplearn.Dataset.concatenate([one] * 8), np.linspace(1, 3, 8)
    outputs = {k: np.multiply.outer(speeds, values[0]) for k, values in one.outputs.items()}
    data = from_fields(data.inputs | outputs | {"speed": speeds}, data.fields, data.inputs, data)
    oplearn.fit(data, network="linear", quiet=True).save("m.safetensors")
    Path("new.csv").write_text("run,speed\nnew,2.5\n")
    shutil.copytree(
        SOLVED, "case", ignore=lambda _, names: [k for k in names if k[0] in "123456789"]
    )
    return one


def test_the_fields_are_written_and_the_boundary_conditions_stay(case, run):
    text = Path("case/0/p").read_text().replace("value uniform 0", "value $internalField")
    Path("case/0/p.gz").write_bytes(gzip.compress(f"// internalField old;\n{text}".encode()))
    Path("case/0/p").unlink()
    conditions = Path("case/0/U").read_text().partition("boundaryField")[2]
    for source in (["case", "--constants", "speed=2"], ["new.csv"]):
        assert not run("predict", "m.safetensors", *source, "--out", "case")[0]
    found = oplearn.load("case", inputs=["U"], outputs=["p"])
    for name, values in (found.inputs | found.outputs).items():
        if name in "Up":
            assert_allclose(values[0], 2.5 * case.outputs[name][0], rtol=1e-3, atol=1e-4)
    assert Path("case/0/U").read_text().partition("boundaryField")[2] == conditions
    assert b"value uniform 0" in gzip.decompress(Path("case/0/p.gz").read_bytes())


def test_no_result_is_replaced(case, run):
    shutil.copytree(SOLVED, "solved")
    assert (
        "has results at the time"
        in run("predict", "m.safetensors", "new.csv", "--out", "solved")[0]
    )
    last = max(SOLVED.glob("[1-9]*"), key=lambda folder: float(folder.name))
    shutil.copy(last / "p", "case/0/p")
    before = Path("case/0/U").read_bytes()
    assert (
        "may be a result"
        in run("predict", "m.safetensors", "new.csv", "--out", "case", "--overwrite")[0]
    )
    assert Path("case/0/U").read_bytes() == before
