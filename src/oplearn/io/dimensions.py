"""Named dimensions: which is time, space, the components or the samples, and a record of them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from oplearn.data.lazy import LazyArray

SAMPLES = "n"
SPACE = ("x", "y", "z")

# Dimension names, in lower case, by the label of their axis.
_NAMES = {
    "n": r"(n_?|num_?)?(sample|run|member|case|simulation|sim|reali[sz]ation|scenario|design"
    r"|experiment|batch|trajector(y|ie)|ensemble|ens|number|seed|draw)s?(_?(id|index|member))?",
    "t": r"n?t|(n_?|\w+_)?times?(_\w+|\d|steps?)?|mt|frames?|steps?",
    "x": r"n?x[cfhqtu]?|x_\w+|(nav_|grid_|[nrx])?lon(g|gitude)?(_\w+)?|grid_?xt?|west_east\w*"
    r"|xi_\w+|easting",
    "y": r"n?y[cfhqtv]?|y_\w+|(nav_|grid_|[nrx])?lat(itude)?(_\w+)?|grid_?yt?|south_north\w*"
    r"|eta_\w+|northing",
    "z": r"n?z[cflt]?|z_\w+|depth[tuvw]?|height|altitude|(\w+_|[np])?lev(el)?s?|layers?"
    r"|bottom_top\w*|s_rho",
    "c": r"c|(n_?)?(channel|component|comp|variable|var|field|feature|parameter|param|vector)s?"
    r"|species",
}
# Names that mean an axis of space only where no other dimension claims that axis.
_WEAK_NAMES = {
    "x": r"n?i|r|radius|col(umn)?s?",
    "y": r"n?j|theta|phi|rows?",
    "z": r"n?k",
}
_STANDARD_NAMES = {
    "realization": "n",
    "time": "t",
    "forecast_period": "t",
    **dict.fromkeys(("longitude", "grid_longitude", "projection_x_coordinate"), "x"),
    **dict.fromkeys(("latitude", "grid_latitude", "projection_y_coordinate"), "y"),
    **dict.fromkeys(("depth", "height", "altitude", "air_pressure"), "z"),
}


@dataclass(frozen=True)
class Dimensions:
    """How a source names its dimensions, so that results can be written in the same way.

    Attributes:
        labels: The label of each dimension: n, t, x, y, z, p, c, or "" if that is not known.
        of_variable: The dimensions of each variable, in the order in which the file stores them.
        coordinates: The values of each coordinate variable. Times are numbers in the file's unit.
        attributes: Those of each variable, such as `units` and `calendar`, without its packing.
    """

    labels: dict[str, str] = field(default_factory=dict)
    of_variable: dict[str, tuple[str, ...]] = field(default_factory=dict)
    coordinates: dict[str, LazyArray | list[str]] = field(default_factory=dict)
    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)


def stated_label(attributes: Mapping[str, Any]) -> str:
    """The label that a coordinate's attributes give it by the CF conventions, or ""."""
    axis, units = str(attributes.get("axis")).lower(), str(attributes.get("units"))
    if axis in ("t", *SPACE):
        return axis
    if direction := re.fullmatch(r"degrees?_?(e|n)(ast|orth)?", units, re.I):
        return "x" if direction[1].lower() == "e" else "y"
    if label := _STANDARD_NAMES.get(str(attributes.get("standard_name"))):
        return label
    return "t" if " since " in units else "z" if "positive" in attributes else ""


def named_label(name: str, *, weak: bool = False) -> str:
    """The label that a dimension or a coordinate of this name usually has, or ""."""
    word = name.rpartition("/")[2].lower()
    names = _WEAK_NAMES if weak else _NAMES
    return next((label for label, usual in names.items() if re.fullmatch(usual, word)), "")
