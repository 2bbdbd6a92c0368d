"""What a model keeps for inversion, when it has many fields."""

import numpy as np
import pytest

import oplearn
from oplearn import Dataset, Surrogate
from oplearn.surrogate.model_file import MODEL


def test_the_file_grows_linearly(tmp_path, quick_fit):
    values = []
    for count in (6, 12, 18):
        random = np.random.default_rng(0)
        sides = ({f"{side}{k}": random.normal(size=(12, 8)) for k in range(count)} for side in "au")
        quick_fit(Dataset(*sides), 1, "mlp").save(tmp_path / "m")
        tensors = MODEL.read(tmp_path / "m")[1]
        values.append([len(tensors), sum(tensor.numel() for tensor in tensors.values())])
    assert np.diff(values, 2, axis=0).tolist() == [[0, 0]]


@pytest.mark.parametrize("unknown", ["a0", "a5"])
def test_the_detail_of_any_unknown_input_widens_the_error_of_a_reading(unknown, tmp_path):
    """u = Σ a_k. Most of a_k is a constant, and its prior cannot express the rest."""
    random, zigzag = np.random.default_rng(0), (-1.0) ** np.arange(33)
    levels, details = random.normal(size=(2, 6, 200, 1))
    inputs = {f"a{k}": levels[k] + (0.1 + 0.05 * k) * details[k] * zigzag for k in range(6)}
    data = Dataset(inputs, {"u": sum(inputs.values())})
    oplearn.fit(data, network="linear", quiet=True).save(tmp_path / "m")
    known = {name: values[0] for name, values in inputs.items() if name != unknown}
    readings = {"u": data.outputs["u"][0, 16:17]}
    found = oplearn.invert(Surrogate.load(tmp_path / "m"), readings, at=[0.5], noise=0, known=known)
    detail = 0.1 + 0.05 * int(unknown[1])
    # One reading cannot tell the constant from the detail, so both add to the spread.
    assert 1.15 * detail < np.median(found.spread[unknown]) < 2.5 * detail
