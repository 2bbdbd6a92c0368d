"""The compiled kernels against the PyTorch path in float64."""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.autograd import forward_ad

from oplearn.nn import FNO, Transformer
from oplearn.nn.compiled import forward, library, stack, tokens

pytestmark = pytest.mark.skipif(not library._supported(), reason="the kernels are not built")

AXES = st.tuples(
    st.integers(5, 13),
    st.sampled_from([("fourier", 0.0), ("fourier", 0.25), ("sine", 0.0), ("cosine", 0.0)]),
    st.sampled_from(["left", "endpoints", "centres"]),
)


def weights_of(net):
    """The bias of attention's keys changes nothing, so its gradient is only rounding."""
    return [weight for name, weight in net.named_parameters() if not name.endswith("key.bias")]


def derivatives(net, a):
    a = a.clone().requires_grad_()
    y = net(a)
    return y, *torch.autograd.grad(y.sin().sum(), (a, *weights_of(net)))


def assert_near(found, expected):
    for ours, exact in zip(found, expected, strict=True):
        rounding = 1 if ours.dtype == torch.float32 else 1e-7
        assert (ours.double() - exact).norm() <= rounding * (3e-5 * exact.norm() + 1e-7)


def in_threads(count, work):
    usual = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        return work()
    finally:
        torch.set_num_threads(usual)


def compare_with_pytorch(net, a, threads):
    """In floats and in doubles: the values, their gradients, and the pass without a gradient."""
    doubles = copy.deepcopy(net).double()
    with library.without_kernels():
        expected = derivatives(doubles, a.double())
    for own, values in ((net, a), (doubles, a.double())):
        found = in_threads(threads, partial(derivatives, own, values))
        with torch.no_grad(), patch.object(forward, "_SHARED_FROM", 0):
            forward_only = in_threads(threads, partial(own, values))
        assert_near([forward_only, *found], [expected[0], *expected])


@pytest.mark.parametrize("width", [8, 16, 24, 32, 80])
@given(
    axes=st.lists(AXES, min_size=1, max_size=3),
    block=st.sampled_from(["plain", "residual"]),
    flags=st.tuples(*[st.booleans()] * 4),
    threads=st.integers(1, 3),
)
def test_values_and_gradients(width, axes, block, flags, threads):
    torch.manual_seed(0)
    grid, bases, nodes = zip(*axes, strict=True)
    kinds, padding = zip(*bases, strict=True)
    options = {"block": block, "basis": kinds, "padding": padding, "nodes": nodes}
    options |= {"diagonal": flags[0], "lifting": 16 * flags[1], "projection": 32 * flags[2]}
    net = FNO(3, 2, (2,) * len(grid), width, 2, stencil=grid if flags[3] else None, **options)
    a = torch.randn(2, 3, *grid)
    assert stack.applies(net.layers, a.movedim(1, -1))
    compare_with_pytorch(net, a, threads)


@given(
    axes=st.lists(st.tuples(AXES, st.integers(2, 14)), min_size=1, max_size=3),
    fade=st.booleans(),
    prepared=st.booleans(),
)
def test_a_stencil_on_another_grid(axes, fade, prepared):
    torch.manual_seed(0)
    axes, intervals = zip(*axes, strict=True)
    grid, bases, nodes = zip(*axes, strict=True)
    kinds, padding = zip(*bases, strict=True)
    options = {"basis": kinds, "padding": padding, "nodes": nodes, "fade": fade}
    net = FNO(3, 2, (2,) * len(grid), 16, 2, stencil=intervals, **options)
    a = torch.randn(2, 3, *grid)
    with torch.no_grad(), patch.object(stack, "_PREPARED_UP_TO", prepared * 2**16):
        assert stack.applies(net.layers, a.movedim(1, -1))
        found = [net(a), net.double()(a.double())]
        with library.without_kernels():
            assert_near(found, [net(a.double())] * 2)


@pytest.mark.parametrize(("width", "count", "heads"), [(32, 32, 2), (48, 64, 4), (8, 24, 1)])
@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 200)),
    threads=st.integers(1, 3),
    large=st.booleans(),
    sizes=st.tuples(
        st.sampled_from([1, 5, 70]), st.sampled_from([1, 3, 16, 67]), st.integers(1, 3)
    ),
)
def test_the_transformer(width, count, heads, shape, threads, large, sizes):
    torch.manual_seed(0)
    inputs, outputs, depth = sizes
    net = Transformer(inputs, outputs, width, depth, tokens=count, heads=heads)
    a = torch.randn(*shape, inputs)
    for weight in net.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    sizes = torch.rand(shape) * (torch.arange(shape[1]) % 5 != 4)
    assert tokens.run(net, a, sizes) is not None
    net.register_forward_pre_hook(lambda _, given: (given[0], sizes.to(given[0])))
    with patch.object(tokens, "_KEPT_SHARES", 0 if large else 2**22):
        compare_with_pytorch(net, a, threads)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: FNO(1, 1, (3, 3), 8, 2), (2, 1, 7, 8)),
        (lambda: Transformer(2, 1, 16, 2, tokens=16, heads=2), (2, 70, 2)),
    ],
)
def test_second_derivatives(make, shape):
    torch.manual_seed(0)
    net, a = make(), torch.randn(shape)

    def of_the_slope(net, a):
        (slope,) = torch.autograd.grad(net(a.requires_grad_()).square().sum(), a, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), weights_of(net))

    with library.without_kernels():
        expected = of_the_slope(copy.deepcopy(net).double(), a.double())
    assert_near(of_the_slope(net, a.clone()), expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.shares.register_forward_hook(lambda *call: 9 * call[-1]),
        lambda layer: layer.pointwise.__setitem__(1, nn.Tanh()),
        lambda layer: setattr(layer, "shares", nn.Linear(16, 16, bias=False)),
        lambda layer: setattr(layer.shares.weight, "data", layer.shares.weight.data.T),
    ],
)
def test_a_transformer_that_a_user_has_changed_computes_what_its_modules_do(change):
    net, a = Transformer(2, 1, 16, 2, tokens=16, heads=2), torch.randn(2, 70, 2)
    change(net.layers[1])
    with library.without_kernels():
        expected = net(a)
    torch.testing.assert_close(net(a), expected)
    torch.testing.assert_close(torch.no_grad()(net)(a), expected)


def test_a_network_that_is_applied_twice_counts_each_path_once():
    net, a = FNO(1, 1, (3,), 8, 1), torch.randn(2, 1, 9)

    def gradients():
        return torch.autograd.grad(net(net(a)).sum(), weights_of(net), create_graph=True)

    torch.testing.assert_close(gradients(), library.without_kernels()(gradients)())


def test_the_switch_turns_them_off(monkeypatch):
    net, a = FNO(1, 1, (3,), 8, 1), torch.randn(2, 1, 9)
    compiled = net(a)
    monkeypatch.setenv("OPLEARN_KERNEL", "0")
    monkeypatch.setattr(stack, "CompiledLayer", None)
    torch.testing.assert_close(net(a), compiled)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    "change",
    [
        lambda layers: layers[1].spectral.register_forward_hook(lambda *call: 100 * call[-1]),
        lambda layers: setattr(layers[1], "inner", Doubled(16, 16)),
        lambda layers: setattr(layers[1], "inner", nn.Linear(16, 16, bias=False)),
        lambda layers: nn.utils.parametrizations.weight_norm(layers[1].inner),
        lambda layers: layers.__setitem__(-1, nn.Linear(16, 3)),
        lambda layers: layers.insert(2, nn.Tanh()),
        lambda layers: layers.__delitem__(1),
        lambda layers: setattr(layers[1], "residual", False),
        lambda layers: [weight.data.mul_(2) for weight in layers.parameters()],
        lambda layers: setattr(layers[1].inner.weight, "data", layers[1].inner.weight.data.T),
    ],
)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_a_network_that_a_user_has_changed_computes_what_its_modules_do(change, mode):
    torch.manual_seed(0)
    net, a = FNO(1, 1, (3, 3), 16, 2, smooth=True, stencil=9), torch.randn(2, 1, 8, 8)
    with mode():
        net(a)
        change(net.layers)
        torch.testing.assert_close(net(a), net.layers(a.movedim(1, -1)).movedim(-1, 1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", [partial(FNO, 1, 1, (3, 3), 16, 2), partial(Transformer, 32, 1)])
def test_threads_that_predict_at_once_do_not_share_memory(kind, dtype):
    net, inputs = kind().to(dtype), torch.randn(64, 1, 1, 32, 32, dtype=dtype)
    inputs = inputs if isinstance(net, FNO) else inputs[:, 0]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(torch.inference_mode()(net), inputs))
    torch.testing.assert_close(torch.cat(found), net(inputs[:, 0]))


@pytest.mark.parametrize(
    "change", [lambda layer: layer.half(), lambda layer: setattr(layer, "inner", nn.Linear(32, 32))]
)
def test_weights_that_do_not_fit_never_reach_the_kernels(change):
    net = FNO(1, 1, (3, 3), 16, 2)
    change(net.layers[-1])
    with pytest.raises(RuntimeError, match="mat1 and mat2"):
        net(torch.randn(2, 1, 8, 8))


def test_forward_derivatives():
    net, a = FNO(1, 1, (3,), 8, 1), torch.randn(2, 1, 9)
    with forward_ad.dual_level():
        slope = forward_ad.unpack_dual(net(forward_ad.make_dual(a, torch.ones_like(a)))).tangent
    torch.testing.assert_close(slope, (net(a + 0.01) - net(a - 0.01)) / 0.02, atol=1e-4, rtol=0)


def test_results_in_numpy_memory_are_aligned_and_the_same(monkeypatch):
    net, a = FNO(3, 2, (3, 3), 16, 2, stencil=9), torch.randn(2, 3, 9, 9)
    usual = derivatives(net, a)
    monkeypatch.setattr(library, "HUGE_FROM", 0)
    assert all(library.empty(a, count, 3).data_ptr() % 64 == 0 for count in range(1, 9))
    torch.testing.assert_close(derivatives(net, a), usual, rtol=0, atol=0)
