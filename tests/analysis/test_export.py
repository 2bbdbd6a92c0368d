from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import oplearn
from oplearn import Dataset, Grid, OplearnError, Points, export
from oplearn.operators.networks import ON_GRIDS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Samples unlike")]
FLAG = "out_of_distribution"


def assert_agrees(path, feeds, expected):
    session = onnxruntime.InferenceSession(path)
    assert [output.name for output in session.get_outputs()] == [*expected, FLAG]
    for found, values in zip(session.run(list(expected), feeds), expected.values(), strict=True):
        assert found.shape == values.shape
        assert np.linalg.norm(found - values) < 1e-4 * np.linalg.norm(values - values.mean())


@pytest.mark.parametrize(
    "network", [name for name in ON_GRIDS if name not in ("rno", "transformer")]
)
def test_odd_grids_in_si_units_with_any_batch_size(toy, quick_fit, tmp_path, network):
    a, rate = toy(12, (7, 9)).inputs["a"], np.linspace(1, 2, 12)
    inputs = {"k": 1e-12 * np.exp(3 * a)[..., None], "rate": rate}
    outputs = {"p": 101325 + a.swapaxes(1, 2), "drag": rate**2}
    axes, domain = {"k": "n x y", "p": "n y x"}, Grid(boundary=("free", "periodic"))
    symmetries = ["flip y"] if network == "fno" else ()  # each image is traced by itself
    data = Dataset(inputs, outputs, axes=axes, domain=domain, symmetries=symmetries)
    model = quick_fit(data, 1, network, {} if network in ("linear", "gp") else {"depth": 1})
    assert export(model, tmp_path / "m.onnx") < 1e-4
    assert_agrees(tmp_path / "m.onnx", data[:5].inputs, model.predict(data[:5]))
    assert str(Path(oplearn.__file__).parent).encode() not in (tmp_path / "m.onnx").read_bytes()


def test_any_number_of_points(discs, quick_fit, tmp_path):
    meshes = discs(6)
    data = Dataset({"f": meshes["f"]}, {"u": meshes["u"]}, domain=Points(meshes["points"]))
    model, x = quick_fit(data, 1, recipe={"depth": 1}), np.array(discs(1, 300)["points"])
    export(model, tmp_path / "m.onnx")
    feeds = {"points": x, "weights": np.ones(x.shape[:2]), "f": np.array([1.5])}
    assert_agrees(tmp_path / "m.onnx", feeds, model.predict(feeds))


def test_steps_of_a_recurrent_model_by_the_command(heat, quick_fit, run):
    u, recipe = heat(6, 4), {"depth": 1, "history": 1, "stencil": False}
    model = quick_fit(Dataset.trajectories({"u": u}), 1, "rno", recipe)
    model.save("m.safetensors")
    assert "agrees" in run("export", "m.safetensors", "--steps", 2, "--out", "m.onnx")[1]
    assert_agrees(
        "m.onnx", {"u": u[:, :1]}, {"u_next": oplearn.rollout(model, {"u": u[:, :1]}, 2)["u"]}
    )


class Fickle(torch.nn.Conv1d):
    def forward(self, a):
        return super().forward(a) * (2 if torch.compiler.is_exporting() else 1)


def test_a_graph_that_disagrees_is_not_written(toy, quick_fit, tmp_path):
    with pytest.raises(OplearnError, match="differs from the model"):
        export(quick_fit(toy(), 1, Fickle(1, 1, 1)), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_an_error_is_found_beside_a_large_offset(toy, quick_fit, tmp_path):
    class Fickle(torch.nn.Conv1d):
        def forward(self, a):
            return super().forward(a) * (-1 if torch.compiler.is_exporting() else 1)

    a = toy().inputs["a"]
    model = quick_fit(Dataset({"a": a}, {"p": 1e5 + a}), 1, Fickle(1, 1, 1))
    with pytest.raises(OplearnError, match="differs from the model"):
        export(model, tmp_path / "m.onnx")


def test_the_graph_has_the_band_and_flags_a_field_in_another_unit(toy, quick_fit, tmp_path):
    data = toy(30, (6, 5))
    data.outputs["u"][:, 2, 2] = np.nan
    model = oplearn.calibrate(quick_fit(data[:18], network="linear"), data[18:], coverage=0.8)
    export(model, tmp_path / "m.onnx")
    a = data.inputs["a"][:2] * [[[1]], [[1000]]]
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    *ends, flags = session.run(["u_lower", "u_upper", FLAG], {"a": a})
    np.testing.assert_allclose(np.array(ends)[:, :1], model.interval({"a": a[:1]})["u"], atol=1e-4)
    assert flags.tolist() == [0, 1]
