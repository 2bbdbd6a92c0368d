"""The spectral convolution against direct sums in float64, written without the package's code."""

from itertools import product

import numpy as np
import pytest
import torch

from oplearn.nn import basis
from oplearn.nn.basis import Basis
from oplearn.nn.spectral import SpectralConvolution

GRIDS = [grid for axes in (1, 2, 3) for grid in product((6, 7), repeat=axes)] + [(13, 8), (5, 11)]


def fourier_sum(v, weight, modes, period=1.0):
    """Σ_k R(k) v̂(k) e^{2πik·x/L} over all |k| < modes, where R(−k) is the conjugate of R(k)."""
    grid, channels = v.shape[1:-1], v.shape[-1]
    x = torch.cartesian_prod(*(torch.arange(n).double() / n for n in grid)).view(-1, len(grid))
    flat = v.reshape(len(v), -1, channels).to(torch.complex128)
    table = weight.view(*modes, *[2] * len(grid), -1, channels)
    total = 0
    for k in product(*(range(1 - m, m) for m in modes)):
        choices = []
        for signs in product(*([np.sign(j)] if j else [1, -1] for j in k)):
            stored = tuple(int(sign * signs[-1] < 0) for sign in signs[:-1])
            real, imaginary = table[(*map(abs, k), *stored)]
            choices.append(torch.complex(real, float(signs[-1]) * imaginary))
        R = sum(choices) / len(choices)
        wave = torch.exp(2j * torch.pi * (x @ torch.tensor(k).double()) / period)
        coefficient = wave.conj() @ flat / (len(x) * period ** len(grid))
        mixed = coefficient * R if len(R) == 1 else coefficient @ R
        total = total + wave[:, None] * mixed[:, None]
    assert total.imag.abs().max() < 1e-12
    return total.real.reshape(v.shape)


def assert_same(layer, reference, grid):
    torch.manual_seed(0)
    v = torch.randn(2, *grid, 3, dtype=torch.float64, requires_grad=True)
    probe = torch.randn_like(v)
    results = []
    for y in (layer(v), reference(v, layer.weight)):
        results.append((y, *torch.autograd.grad((y * probe).sum(), (v, layer.weight))))
    torch.testing.assert_close(*results, rtol=0, atol=1e-12)


@pytest.mark.parametrize("grid", GRIDS, ids=str)
@pytest.mark.parametrize(("padding", "diagonal"), [(0.0, False), (0.25, False), (0.0, True)])
def test_values_and_gradients(grid, padding, diagonal):
    modes = [(n + 1) // 2 if len(grid) < 3 else 2 for n in grid]
    bases = [Basis("fourier", m, padding=padding) for m in modes]
    layer = SpectralConvolution(3, bases, diagonal=diagonal).double()
    assert_same(layer, lambda v, R: fourier_sum(v, R, modes, 1 + padding), grid)


@pytest.mark.parametrize("grid", [(6,), (7,), (6, 7), (7, 6), (7, 6, 7)], ids=str)
def test_the_fft_path(grid, monkeypatch):
    monkeypatch.setattr(basis, "FFT_FROM_MODES", 1)
    modes = [3] * len(grid)
    layer = SpectralConvolution(3, [Basis("fourier", m) for m in modes]).double()
    assert layer.bases[0].prefers_fft(grid[0])
    assert_same(layer, lambda v, R: fourier_sum(v, R, modes), grid)


@pytest.mark.parametrize("nodes", ["endpoints", "centres"])
@pytest.mark.parametrize("grid", [(6, 7), (9, 8)], ids=str)
def test_sine_and_cosine_modes_are_eigenfunctions(nodes, grid):
    layer = SpectralConvolution(3, [Basis("sine", 4, nodes), Basis("cosine", 5, nodes)]).double()
    x, y = (
        np.linspace(0, 1, n) if nodes == "endpoints" else (np.arange(n) + 0.5) / n for n in grid
    )
    for i, j in product(range(4), range(5)):
        mode = torch.tensor(np.outer(np.sin(np.pi * (i + 1) * x), np.cos(np.pi * j * y)))
        v = mode[None, :, :, None] * torch.tensor([1.0, -2.0, 0.5])
        torch.testing.assert_close(layer(v), v @ layer.weight[5 * i + j, 0])


@pytest.mark.parametrize(
    ("modes", "reach", "taps"),
    [((6,), (0.2,), (5,)), ((3, 6), (0.0, 0.1), (5, 3)), ((3, 4, 3), (0.3, 1.0, 0.1), (3, 7, 1))],
)
def test_with_a_reach_it_is_a_direct_convolution_with_its_taps(modes, reach, taps):
    torch.manual_seed(0)
    layer = SpectralConvolution(3, [Basis("fourier", m) for m in modes], reach=reach).double()

    def direct(v, weight):
        offsets = product(*(range(-(n // 2), n // 2 + 1) for n in taps))
        axes = list(range(1, v.ndim - 1))
        terms = (v.roll(at, axes) @ w for at, w in zip(offsets, weight[:, 0], strict=True))
        return sum(terms) / len(weight) ** 0.5

    assert_same(layer, direct, [2 * m - 1 for m in modes])
