import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from oplearn import Dataset, Grid, OplearnError
from oplearn.data.dataset import locate, packed
from oplearn.data.lazy import LazyArray


def test_indexing_keeps_the_sample_axis_and_remembers_the_source():
    a = np.arange(60.0).reshape(10, 6)
    data = Dataset({"a": a, "s": a[:, 0]}, {"u": 2 * a})
    assert data[3].inputs["a"].shape == (1, 6)
    chosen = data[2:][[5, 1]]
    assert np.array_equal(chosen.outputs["u"], 2 * a[[7, 3]])
    assert locate(chosen, "u", 0) == "sample 7"


@given(st.permutations(["x", "y", "c", "1"]))
def test_any_layout_packs_to_x_y_c_and_back(order):
    values = np.arange(2 * 5 * 6 * 3.0).reshape(2, 5, 6, 3, 1)
    stored = values.transpose(0, *(1 + "xyc1".index(label) for label in order))
    labels = " ".join(["n", *(label for label in order if label != "1")])
    data = Dataset({"v": stored}, axes=labels)
    assert np.array_equal(packed(data)["v"], values[..., 0])
    assert np.array_equal(data.fields["v"].unpack(values[..., 0]), stored)


@pytest.mark.parametrize(("shape", "reading"), [((4, 9, 9, 2), "n x y c"), ((4, 3, 9), "n c x")])
def test_a_short_outer_axis_is_ambiguous(shape, reading):
    with pytest.raises(OplearnError, match=f"ambiguous.*'n x y.*'{reading}'"):
        Dataset({"v": np.zeros(shape)})


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ({"a": np.zeros((4, 8)), "b": np.zeros(5)}, {}, "'a' has 4, 'b' has 5"),
        ({"a": np.zeros((4, 8), complex)}, {}, "'a' is complex"),
        ({"a": [[1, 2], [3]]}, {}, "not one rectangular array"),
        ({"a": np.array([None])}, {}, "not numbers"),
        ({"a": np.zeros((0, 8))}, {}, "at least one sample"),
        ({"a": np.zeros((4, 8))}, {"units": {"A": "m"}}, "no field 'A'"),
        ({"a": np.zeros((4, 8))}, {"domain": Grid((1, 2))}, "2 axes"),
        ({"a": np.zeros((4, 8))}, {"symmetries": ["flip y"]}, "no axis 'y'"),
        ({"a": np.zeros((4, 8, 9))}, {"symmetries": ["swap x y"]}, "does not apply"),
    ],
)
def test_refusals(inputs, options, message):
    with pytest.raises(OplearnError, match=message):
        Dataset(inputs, **options)


def test_tensors_and_masked_arrays_are_taken_for_what_they_mean():
    masked = np.ma.masked_equal([[1, 2, 9, 4, 5]], 9)
    data = Dataset({"a": torch.ones(1, 5, requires_grad=True)}, {"u": masked})
    assert data.inputs["a"].sum() == 5
    assert np.isnan(data.outputs["u"]).tolist() == [[False, False, True, False, False]]


def test_a_lazy_field_reads_only_the_samples_that_are_used():
    values, asked = np.arange(50.0).reshape(10, 5), []

    def read(box):
        asked.extend(range(10)[box[0]])
        return values[box]

    data = Dataset({"a": LazyArray(values.shape, values.dtype, read)})[2:8][::2]
    assert not asked
    assert np.array_equal(data.inputs["a"][1:], values[[4, 6]])
    assert asked == [4, 6]


def test_fields_beside_one_in_image_order_are_never_taken_for_x_y():
    fields = {"k": np.zeros((3, 8, 8)), "v": np.zeros((3, 8, 8, 2)), "rate": np.zeros(3)}
    labels = [field.labels for field in Dataset(fields, axes="n y x c").fields.values()]
    assert labels == ["n y x", "n y x c", "n"]
    with pytest.raises(OplearnError, match="those of 'k' are in doubt"):
        Dataset(fields, axes={"v": "n y x c"})
