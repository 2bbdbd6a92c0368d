import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import oplearn
from oplearn import OplearnError
from oplearn.data.schema import Schema
from oplearn.data.screening import screen
from oplearn.operators.formulas import parse_constraint, parse_quantity

random = np.random.default_rng(0)
A, B, LOADS = random.uniform(1, 2, 5), random.uniform(1, 2, 5), random.normal(size=(5, 3))
U, FLOW = random.normal(size=(5, 6, 7)), random.normal(size=(5, 2, 6, 7))
ODD = {"peak stress [MPa]": 2 * A, "a-b": 3 * A, "lambda": 4 * A, "max": 5 * A, "log(k)": 6 * A}
DATA = oplearn.Dataset(
    {"a": A, "e": B, "loads": LOADS}, {"u": U, "flow": FLOW} | ODD, axes={"flow": "n c x y"}
)


def value(text, data=DATA, parse=parse_quantity):
    fields = {k: torch.tensor(np.array(v)) for k, v in (data.inputs | data.outputs).items()}
    return parse(text, Schema.of(screen(data).data))(fields).numpy()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-a**2 + 1e-3/e", -(A**2) + 1e-3 / B),
        ("2 * a^2", 2 * A**2),
        (" max(abs(u)) ", abs(U).max((1, 2))),
        ("min(a * u) - mean(u)", A * U.min((1, 2)) - U.mean((1, 2))),
        ("sum(u * flow[1])", (U * FLOW[:, 1]).sum((1, 2))),
        ("max(norm(flow))", np.hypot(FLOW[:, 0], FLOW[:, 1]).max((1, 2))),
        ("mean(max(u - mean(u), 0))", (U - U.mean((1, 2), keepdims=True)).clip(0).mean((1, 2))),
        ("loads[2] + sum(loads)", LOADS[:, 2] + LOADS.sum(1)),
        ("sqrt(a) * exp(log(e))", A**0.5 * B),
        ("peak stress [MPa] / 2", A),
        ("'peak stress [MPa]'+`a-b`+a-b", 8 * A),
        ("max(max) + lambda + log(k)", 15 * A),
    ],
)
def test_a_formula_gives_what_numpy_gives(text, expected):
    np.testing.assert_allclose(value(text), expected)


def test_a_constraint_is_its_margin():
    np.testing.assert_allclose(value("a <= 1.5", parse=parse_constraint), 1.5 - A)
    np.testing.assert_allclose(value("max(u) > e", parse=parse_constraint), U.max((1, 2)) - B)
    both = value("1.2 <= a <= 1.5", parse=parse_constraint)
    np.testing.assert_allclose(both, np.minimum(A - 1.2, 1.5 - A))
    for text in ("a", "a == 1"):
        with pytest.raises(OplearnError, match="<="):
            value(text, parse=parse_constraint)


def test_a_mean_is_weighted_by_the_size_of_the_cells():
    x = np.linspace(1, 0, 201) ** 3
    data = oplearn.Dataset(
        {"a": A}, {"u": A[:, None] * x}, domain=oplearn.Grid(coordinates={"x": x})
    )
    np.testing.assert_allclose(value("mean(u)", data), A / 2, rtol=0.01)
    np.testing.assert_allclose(value("u[0]", data), A)
    points = oplearn.Points(random.random((6, 2)), weights=np.arange(1.0, 7))
    data = oplearn.Dataset({"a": A}, {"u": U[..., 0]}, domain=points)
    np.testing.assert_allclose(value("mean(u)", data), np.average(U[..., 0], 1, np.arange(1, 7)))


def test_inactive_nodes_count_for_nothing_and_keep_the_gradient_finite():
    u = np.where(np.eye(6, 7) > 0, np.nan, U)
    data = oplearn.Dataset({"a": A}, {"u": u})
    for name in ("max", "min", "mean", "sum"):
        expected = A * getattr(np, f"nan{name}")(u, (1, 2))
        np.testing.assert_allclose(value(f"{name}(a * u)", data), expected)
    a = torch.tensor(A, requires_grad=True)
    parse_quantity("mean(a * u)", Schema.of(data))({"a": a, "u": torch.tensor(u)}).sum().backward()
    np.testing.assert_allclose(a.grad, np.nanmean(u, (1, 2)))


def test_the_last_frame_of_a_history():
    data = oplearn.Dataset({"a": A}, {"u": U}, axes={"u": "n t x"}, times=np.arange(6.0))
    np.testing.assert_allclose(value("max(last(u))", data), U[:, -1].max(1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u", "many values"),
        ("flows", "Did you mean 'flow'"),
        ("median(u)", "no function 'median'"),
        ("max(u * loads)", "different nodes"),
        ("loads[3]", "from 0 to 2"),
        ("a.real", "only names"),
        ("a <= 1", "comparison"),
        ("1,5 * a", "only names"),
        ("3", "no field"),
        ("a + _0", "no field '_0'"),
        ("", "Cannot read"),
        ("a+" * 300, "at most"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(OplearnError, match=message):
        parse_quantity(text, Schema.of(DATA))


@given(st.lists(st.sampled_from([*"au()+-*/,[]0 '.", "max(", "flow", "9**9**9"]), max_size=6))
def test_any_text_gives_a_number_for_each_sample_or_a_refusal(words):
    try:
        found = value("".join(words))
    except OplearnError:
        return
    assert found.shape == A.shape


def test_the_longest_formula_can_be_worked_out():
    np.testing.assert_allclose(value("-" * 398 + "a"), A)
