"""Rosenblatt's perceptron: one threshold unit that learns from its mistakes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oplearn.base.errors import warn
from oplearn.foundations import checks
from oplearn.foundations.checks import Array


@dataclass(kw_only=True, eq=False)
class Perceptron:
    """A unit with the output 1 where w·x + b ≥ 0, else 0. From random weights, sample by sample,

        w ← w + η (label − output) x,    b ← b + η (label − output),    η = `rate`,

    until a pass over the samples makes no mistake. It gives up, and warns, after `passes`.

    Learned: `weights_` (features,), `bias_`, `converged_`, `passes_`, and the history: update t
    was caused by sample `updates_[t]`, and moved (w, b) from `path_[t]` to `path_[t + 1]`.
    """

    rate: float = 0.1
    passes: int = 1000
    seed: int = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on X, (samples, features), and y, (samples,) zeros and ones."""
        checks.positive("rate", self.rate)
        checks.count("passes", self.passes)
        X = checks.rows("X", X)
        labels = checks.shaped("y", checks.bits("y", y), len(X))
        random = checks.generator(self.seed)

        w: Array = random.normal(size=(X.shape[1],))
        b = random.normal()
        path, updates, passes, converged = [np.append(w, b)], [], 0, False
        while not converged and passes < self.passes:
            passes, converged = passes + 1, True
            for i, (x, label) in enumerate(zip(X, labels, strict=True)):
                output = int(w @ x + b >= 0)
                if output != label:
                    w = w + self.rate * (label - output) * x
                    b = b + self.rate * (label - output)
                    path.append(np.append(w, b))
                    updates.append(i)
                    converged = False

        self.weights_, self.bias_, self.converged_, self.passes_ = w, float(b), converged, passes
        self.path_, self.updates_ = np.array(path), np.array(updates, dtype=int)
        if not converged:
            warn(
                f"The perceptron still made mistakes in pass {passes}. Either no line separates "
                "the two classes, or their margin is thin and it needs more passes."
            )
        return self

    def predict(self, X: ArrayLike) -> Array:
        checks.fitted(self)
        X = checks.rows("X", X, len(self.weights_))
        return (X @ self.weights_ + self.bias_ >= 0).astype(int)
