"""Inputs that are choices: categories, and discrete numbers that take only the values seen."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oplearn.base.errors import OplearnError, listing, lookup
from oplearn.data.field import DISCRETE, Field
from oplearn.data.lazy import LazyArray
from oplearn.data.space import Lattice

Texts = NDArray[np.str_]

MAX_CATEGORIES = 64


def is_text(values: Any) -> bool:
    """Tell whether `values` are a text, or a list or an array that holds any."""
    if isinstance(values, list | tuple):
        return any(isinstance(value, str | bytes) for value in values)
    kind = getattr(getattr(values, "dtype", None), "kind", "")
    if kind == "O" and not isinstance(values, LazyArray):
        return is_text(np.asarray(values).ravel().tolist())
    return isinstance(values, str | bytes) or kind in ("U", "S", "T")


def as_texts(name: str, values: Any) -> Texts:
    """Return a text for each sample, without blanks around it. A bare one stays without an axis."""
    entries = np.asarray(values, object)
    if entries.ndim and entries.size != len(entries):
        raise OplearnError(f"Field {name!r} holds text, so it needs one for each sample, not more.")
    texts = [_spelt(entry) for entry in entries.ravel().tolist()]
    if "" in texts:
        raise OplearnError(
            f"Field {name!r} is a category, and is empty in sample {texts.index('')}."
        )
    return np.array(texts, str).reshape(entries.shape[:1])


def category_field(name: str, texts: Collection[str]) -> Field:
    """Describe an input that holds these texts."""
    categories = tuple(sorted(map(str, set(texts))))
    if len(categories) > MAX_CATEGORIES:
        raise OplearnError(
            f"Field {name!r} holds {len(categories)} different texts, and a category may have "
            f"{MAX_CATEGORIES}. If they name the runs, leave it out of the inputs."
        )
    spellings: dict[str, str] = {}
    for text in categories:
        if (other := spellings.setdefault(text.casefold(), text)) != text:
            raise OplearnError(
                f"Field {name!r} holds both {other!r} and {text!r}. Spell them alike if they are "
                "one category, and otherwise rename one."
            )
    return Field((), Lattice(), components=len(categories), categories=categories)


def known_texts(name: str, values: Any, categories: Sequence[str]) -> Texts:
    """Return the texts of a model's category, from texts or from their one-hot numbers."""
    shape = np.shape(values)
    if not is_text(values) and shape[1:] == (len(categories),):
        numbers = np.asarray(values)
        if np.isin(numbers, (0, 1)).all() and (numbers.sum(1) == 1).all():
            return np.array(categories)[numbers.argmax(1)]
    texts = as_texts(name, values)
    for text in np.setdiff1d(texts, categories).tolist():
        raise unknown_category(name, text, categories)
    return texts


def unknown_category(name: str, text: str, categories: Sequence[str]) -> OplearnError:
    known = listing(map(repr, categories), MAX_CATEGORIES)
    return OplearnError(f"The model knows no {text!r} as {name!r}. Its runs had: {known}.")


def as_discrete(fields: Mapping[str, Field], names: Collection[str] | str) -> dict[str, Field]:
    """Return the fields, with these scalars declared discrete. A category is so already."""
    declared = dict(fields)
    for name in [names] if isinstance(names, str) else names:
        field = lookup("field", name, fields, "the data set, but `discrete` names it")
        if field.shape:
            raise OplearnError(
                f"Only a scalar can be discrete, and {name!r} is {field.describe()}."
            )
        declared[name] = field if field.categories else replace(field, kind=DISCRETE)
    return declared


def _spelt(entry: Any) -> str:
    """Return an entry as text. A table may hold the alloy 7075 as a number."""
    if isinstance(entry, bytes):
        entry = entry.decode(errors="replace")
    if isinstance(entry, float):
        return f"{entry:.15g}" if entry == entry else ""
    return str(entry).strip() if isinstance(entry, str | int | np.integer) else ""
