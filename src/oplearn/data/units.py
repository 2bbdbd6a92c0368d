"""The one comparison of units. Nothing is converted: units are labels that have to agree."""

import re
import unicodedata

# The symbols of the usual units, each with the other words for it.
TIMES = {
    "s": ("sec", "second"),
    "ms": ("msec", "millisecond"),
    "μs": ("us", "microsecond"),
    "min": ("minute",),
    "h": ("hr", "hour"),
    "d": ("day",),
    "a": ("y", "yr", "year"),
}
LENGTHS = {
    "m": ("meter", "metre"),
    "km": ("kilometer", "kilometre"),
    "cm": ("centimeter", "centimetre"),
    "mm": ("millimeter", "millimetre"),
    "μm": ("um", "micron", "micrometer", "micrometre"),
    "in": ("inch", "inche"),
    "ft": ("foot", "feet"),
}


def same_unit(first: str, second: str) -> bool:
    """Tell whether two spellings mean one unit. An empty unit agrees with any.

    m², m^2 and m2 are the same, as are m/s and m s-1, "h" and "Hours", and "N m" and "N·m".
    "ms" is not "m s", and "mPa" is not "MPa".
    """
    return not (first and second) or unit_symbol(first) == unit_symbol(second)


def unit_symbol(unit: str) -> str:
    """Return the one spelling that stands for all those of a unit."""
    text = unicodedata.normalize("NFKC", unit).replace("°", "deg").replace("−", "-")
    text = re.sub(r"\^|\*\*|(?<=deg)[ _]", "", text)
    text = re.sub(r"\s*/\s*([^\W\d]+)(\d?)", lambda under: f" {under[1]}-{under[2] or 1}", text)
    return " ".join(map(_symbol, re.split(r"[\s*·]+", text.strip())))


def _symbol(factor: str) -> str:
    word = factor.lower().removesuffix("s") if len(factor) > 2 else factor
    for symbol, words in (TIMES | LENGTHS | {"K": ("kelvin",), "degC": ("celsiu",)}).items():
        if word in words or (len(factor) > 2 and word == symbol):
            return symbol
    return factor
