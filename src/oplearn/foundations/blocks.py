"""Four ways for a layer to let one place see another, each for a single sample."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from oplearn.base.errors import OplearnError
from oplearn.foundations import checks
from oplearn.foundations.activations import softmax
from oplearn.foundations.checks import Array


def convolution(v: ArrayLike, kernel: ArrayLike, *, periodic: bool = False) -> Array:
    """Apply the same small stencil at every node: out_o(x) = Σ_c Σ_s K_oc(s) v_c(x + s).

    `v` is (channels, *grid), and `kernel` is (outputs, channels, *window), odd and centred on x.
    The result is (outputs, *grid). Beyond the edges v is zero, or wraps round if `periodic`.
    As in every deep-learning library, the kernel is not flipped.
    """
    v, kernel = checks.numbers("v", v), checks.numbers("kernel", kernel)
    if v.ndim < 2:
        raise OplearnError(f"v must have shape (channels, *grid), but it has {v.shape}.")
    axes = tuple(range(1, v.ndim))
    window = checks.shaped("kernel", kernel, "outputs", len(v), *["window"] * len(axes)).shape[2:]
    if any(length % 2 == 0 for length in window):
        raise OplearnError(f"A window must have odd lengths, to have a centre; this is {window}.")

    margins = [(0, 0), *((length // 2, length // 2) for length in window)]
    padded = np.pad(v, margins, mode="wrap") if periodic else np.pad(v, margins)
    # Slide a window as large as the grid: shifted[c, *s] is the whole field v_c(· + s).
    shifted = sliding_window_view(padded, v.shape[1:], axis=axes)
    return np.tensordot(kernel, shifted, axes=v.ndim)


def recurrence(x: ArrayLike, W: ArrayLike, U: ArrayLike, b: ArrayLike) -> Array:
    """Compute h_t = tanh(W x_t + U h_{t−1} + b), from h = 0: a state that carries the past.

    `x` is (times, inputs), `W` (states, inputs), `U` (states, states) and `b` (states,).
    The result is every state: (times, states).
    """
    x = checks.rows("x", x, "inputs")
    W = checks.array("W", W, "states", x.shape[1])
    U, b = checks.array("U", U, len(W), len(W)), checks.array("b", b, len(W))

    h = [np.zeros(len(W))]
    for x_t in x:
        h.append(np.tanh(W @ x_t + U @ h[-1] + b))
    return np.array(h[1:])


def attention(queries: ArrayLike, keys: ArrayLike, values: ArrayLike) -> Array:
    """Return softmax(Q Kᵀ / √d) V: each query averages the values, favouring keys like itself.

    `queries` is (n, d), `keys` (m, d) and `values` (m, outputs). The result is (n, outputs).
    """
    Q = checks.array("queries", queries, "queries", "features")
    K = checks.array("keys", keys, "keys", Q.shape[1])
    V = checks.array("values", values, len(K), "outputs")

    return softmax(Q @ K.T / np.sqrt(Q.shape[1])) @ V


def fourier_layer(v: ArrayLike, R: ArrayLike, W: ArrayLike, b: ArrayLike) -> Array:
    """Apply one layer of a Fourier neural operator on a periodic line: GELU(F⁻¹ R F v + W v + b).

    `v` is (channels, nodes). `R` is complex, (modes, outputs, channels): one matrix for each of the
    lowest frequencies. `W` is (outputs, channels), `b` (outputs,) and the result (outputs, nodes).
    """
    v = checks.array("v", v, "channels", "nodes")
    W = checks.array("W", W, "outputs", len(v))
    b = checks.array("b", b, len(W))
    R = checks.shaped("R", checks.numbers("R", R, allow_complex=True), "modes", *W.shape)
    if v.shape[1] < 2 * len(R) - 1:
        raise OplearnError(f"{len(R)} modes need {2 * len(R) - 1} nodes, but v has {v.shape[1]}.")

    return gelu(spectral_convolution(v, R) + W @ v + b[:, None])


def spectral_convolution(v: Array, R: Array) -> Array:
    """Return F⁻¹ R F v: keep the lowest modes, and mix the channels of each by its own matrix."""
    kept = np.fft.rfft(v)[:, : len(R)]
    return np.fft.irfft(np.einsum("koc,ck->ok", R, kept), n=v.shape[1])


def gelu(z: Array) -> Array:
    """Return z Φ(z), where Φ is the normal distribution function: a ReLU with a rounded corner."""
    return z * (1 + np.vectorize(math.erf)(z / np.sqrt(2))) / 2
