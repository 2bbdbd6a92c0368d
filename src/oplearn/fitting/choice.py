"""What a user's options ask to be fitted: a named network, or the model that does best."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

from torch import nn

from oplearn.base.errors import OplearnError, listing
from oplearn.fitting.recipe import Training
from oplearn.fitting.stepping import OF_TIME
from oplearn.operators.networks import NETWORKS
from oplearn.surrogate.engine import Engine

AUTO = "auto"


@dataclass(frozen=True)
class Choice:
    """What is to be fitted.

    Attributes:
        network: The network that is named, and `settings` the user's other settings.
        choosing: Whether "auto" is to choose the model.
        searching: Whether boundaries and symmetries are looked for.
        start: The model that the fit goes on from.
        earlier: The settings of the stopped run or study that is to go on.
    """

    network: str | nn.Module | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    choosing: bool = False
    searching: bool = False
    start: Engine | None = None
    earlier: dict[str, Any] | None = None

    @classmethod
    def of(
        cls,
        network: str | nn.Module | None,
        recipe: dict[str, Any],
        start: Engine | None,
        *,
        declared: bool,
    ) -> Self:
        """Read the options. Data are `declared` if they bring their own structure and recipe."""
        settings, asked = dict(recipe), AUTO in (network, recipe.get("network"))
        searching = settings.pop("structure", True)
        if not isinstance(searching, bool):
            raise OplearnError(f"The setting structure is true or false, not {searching!r}.")
        if settings.get("network") == AUTO:
            del settings["network"]
        network = None if network == AUTO else network
        sizes = settings.keys() - {one.name for one in fields(Training)} - OF_TIME
        if start and sizes:
            raise OplearnError(f"The start keeps its own sizes, so leave out {listing(sizes)}.")
        if asked and (network or sizes):
            raise OplearnError(
                "'auto' chooses the network and its sizes, so leave out "
                f"{listing(sizes or ['network'])}."
            )
        choosing = asked or not (network or sizes or (declared and not start))
        return cls(network, settings, choosing, searching and not declared, start)

    @property
    def is_one_network(self) -> bool:
        """Tell whether a single network is trained, and no closed form is fitted."""
        name = self.network or self.settings.get("network")
        closed_form = isinstance(name, str) and name in NETWORKS and not NETWORKS[name].iterative
        return not (self.choosing or closed_form)
