"""The multilayer perceptron."""

from itertools import pairwise

from torch import nn

from oplearn.base.checks import check_counts
from oplearn.base.errors import lookup

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "gelu": nn.GELU,
    "relu": nn.ReLU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
}


class MLP(nn.Sequential):
    """A network of `depth` hidden layers x ← σ(W x + b), and then an affine one.

    It maps (…, inputs) to (…, outputs).
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        width: int = 128,
        depth: int = 3,
        *,
        activation: str = "gelu",
    ) -> None:
        check_counts(in_features=in_features, out_features=out_features, width=width)
        check_counts(0, depth=depth)
        sigma = lookup("activation", activation, ACTIVATIONS)
        sizes = [in_features, *[width] * depth]
        hidden = [part for pair in pairwise(sizes) for part in (nn.Linear(*pair), sigma())]
        super().__init__(*hidden, nn.Linear(sizes[-1], out_features))
