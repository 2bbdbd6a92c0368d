"""Named dimensions: which is time, space, the components or the samples, and a record of them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oplearn.base.errors import OplearnError, optional
from oplearn.data.lazy import LazyArray
from oplearn.data.units import TIMES, same_unit, unit_symbol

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
        attributes: Each variable's metadata, such as `units` and `calendar`, without its packing.
        epochs: For each sample, how long after the first one's date its own times count from.
    """

    labels: dict[str, str] = field(default_factory=dict)
    of_variable: dict[str, tuple[str, ...]] = field(default_factory=dict)
    coordinates: dict[str, LazyArray | list[str]] = field(default_factory=dict)
    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    epochs: tuple[float, ...] = ()

    @property
    def clock(self) -> dict[str, Any]:
        """Return the attributes of the first coordinate whose times count from a date, if any."""
        stated = (self.attributes.get(name, {}) for name in self.coordinates)
        return next((one for one in stated if " since " in str(one.get("units"))), {})


def on_clock(times: Any, attributes: Mapping[str, Any], clock: Mapping[str, Any], what: str) -> Any:
    """Return times in the unit, and from the date, of another coordinate's attributes."""
    unit, clock_unit = str(attributes.get("units", "")), str(clock.get("units", ""))
    if same_unit(unit, clock_unit):
        return times
    calendars = [one.get("calendar", "standard") for one in (attributes, clock)]
    try:
        cftime = optional("cftime", "netcdf")
        return np.array(
            cftime.date2num(cftime.num2date(times, unit, calendars[0]), clock_unit, calendars[1]),
            float,
        )
    except (ValueError, OverflowError) as error:
        raise OplearnError(
            f"The times of {what} are in {unit!r}, and cannot be converted to those of the others, "
            f"in {clock_unit!r}. Save all times in one unit."
        ) from error


def _stated_label(attributes: Mapping[str, Any]) -> str:
    """Return the label that a coordinate's attributes give it by the CF conventions, or ""."""
    axis, units = str(attributes.get("axis")).lower(), str(attributes.get("units"))
    if axis in ("t", *SPACE):
        return axis
    if direction := re.fullmatch(r"degrees?_?(e|n)(ast|orth)?", units, re.I):
        return "x" if direction[1].lower() == "e" else "y"
    if label := _STANDARD_NAMES.get(str(attributes.get("standard_name"))):
        return label
    return "t" if " since " in units else "z" if "positive" in attributes else ""


def is_latitude(name: str, attributes: Mapping[str, Any]) -> bool:
    """Tell whether a coordinate is in degrees north, by its unit or else by its name."""
    unit = str(attributes.get("units", "")).lower()
    named = re.fullmatch(r"(.*/)?(nav_|grid_|[rx])?lat(itude)?(_\w+)?", name, re.I)
    return bool(re.fullmatch(r"degrees?_?n(orth)?", unit) or (named and unit[:3] in ("", "deg")))


def label_of(name: str, attributes: Mapping[str, Any]) -> str:
    """Return the label of a dimension or coordinate, by its attributes or else by its name."""
    unit = unit_symbol(str(attributes.get("units", "")))
    # With a unit that is not of time, T is a temperature and t a thickness.
    is_other = name.lower() == "t" and unit not in ("", "1", "-", *TIMES)
    return _stated_label(attributes) or ("" if is_other else named_label(name))


def named_label(name: str, *, weak: bool = False) -> str:
    """Return the label that a dimension or a coordinate of this name usually has, or ""."""
    word = name.rpartition("/")[2].lower()
    names = _WEAK_NAMES if weak else _NAMES
    return next((label for label, pattern in names.items() if re.fullmatch(pattern, word)), "")
