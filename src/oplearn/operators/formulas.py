"""Formulas such as `max(von_mises)` or `peak <= 150`, as functions of a model's fields.

A formula is parsed into a tree, and only what is listed here is carried out. No code is run.
"""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from oplearn.base.errors import OplearnError, lookup, unknown
from oplearn.data.axis import cells
from oplearn.data.batch import Batch
from oplearn.data.field import (
    NUMBERS,
    SCALAR,
    TENSOR,
    THIN_PARTS,
    Field,
    on_part,
    on_thin_parts,
    with_thin_parts,
)
from oplearn.data.schema import Schema
from oplearn.operators.invariants import principal_values, von_mises

Function = Callable[[Mapping[str, Tensor]], Any]

_LONGEST = 400  # characters
_MESH = "mesh/"  # before a field's name, it keeps the field from going on over shells and beams
_OPERATORS: dict[type, Callable[..., Tensor]] = {
    ast.Add: torch.add,
    ast.Sub: torch.sub,
    ast.Mult: torch.mul,
    ast.Div: torch.div,
    ast.Pow: torch.pow,
    ast.USub: torch.neg,
    ast.UAdd: torch.positive,
}
_SIGNS = {ast.Gt: 1, ast.GtE: 1, ast.Lt: -1, ast.LtE: -1}
_POINTWISE = {"abs": torch.abs, "sqrt": torch.sqrt, "exp": torch.exp, "log": torch.log}
_OF_SEVERAL = {"max": torch.maximum, "min": torch.minimum}
_OF_TENSORS = {"mises": von_mises, "principal": principal_values}
_OVER_NODES = ("max", "min", "mean", "sum", "integral", "argmax", "argmin")
_FUNCTIONS = (*_OVER_NODES, "norm", "last", *_OF_TENSORS, *_POINTWISE)


@dataclass(frozen=True, eq=False)
class Quantity:
    """A parsed formula. Called with the fields by name, it returns one number for each sample.

    Attributes:
        names: The fields that it reads.
    """

    text: str
    names: tuple[str, ...]
    _spelt: tuple[str, ...]  # the name that each placeholder stands for
    _tree: ast.expr
    _schema: Schema

    def __call__(self, fields: Mapping[str, Tensor]) -> Tensor:
        known = self._schema.fields
        used = [k for k in fields if k in self.names or (k in known and known[k].is_geometry)]
        return self.of_packed({name: known[name].pack(fields[name]) for name in used})

    def of_packed(self, fields: Mapping[str, Tensor]) -> Tensor:
        """Return its value for packed fields. A mesh that all runs share need not be among them."""
        try:
            return _Evaluation(self, fields).number(self._tree)
        except OplearnError as error:
            raise OplearnError(f"Cannot work out {self.text!r}. {error}") from None


def parse_quantity(text: str, schema: Schema) -> Quantity:
    """Return the function that a formula such as `mean(abs(u)) / mass` states."""
    return _parsed(text, schema, comparison=False)


def parse_constraint(text: str, schema: Schema) -> Quantity:
    """Return a function that is zero or more where a comparison such as `peak <= 150` holds."""
    return _parsed(text, schema, comparison=True)


def as_function(given: Function | str, schema: Schema, *, comparison: bool = False) -> Function:
    """Return the user's own function as it is, or the function that a formula states."""
    if isinstance(given, str):
        return _parsed(given, schema, comparison=comparison)
    if not callable(given):
        raise OplearnError(
            f"Give a function of the fields, or a formula such as 'max(u)', not {given!r}."
        )
    return given


def _parsed(text: str, schema: Schema, *, comparison: bool) -> Quantity:
    if len(text) > _LONGEST:
        raise OplearnError(f"A formula may have at most {_LONGEST} characters, not {len(text)}.")
    source, spelt = _with_placeholders(text, schema)
    try:
        tree = ast.parse(" ".join(source.replace("^", "**").split()), mode="eval").body
    except (SyntaxError, ValueError):
        raise OplearnError(
            f"Cannot read the formula {text!r}. It takes numbers, + - * / **, the functions "
            f"{', '.join(_FUNCTIONS)}, and the names {', '.join(map(repr, schema.fields))}."
        ) from None
    if comparison and not isinstance(tree, ast.Compare):
        raise OplearnError(f"A constraint is a comparison such as 'peak <= 150', not {text!r}.")
    if isinstance(tree, ast.Compare) and not comparison:
        raise OplearnError(f"{text!r} is a comparison. Give a quantity, such as one of its sides.")
    known = _known_names(schema)
    names = tuple(with_thin_parts((known[k] for k in spelt), schema.fields))
    quantity = Quantity(text, names, spelt, tree, schema)
    one = torch.ones((), dtype=torch.float64)
    samples = {k: one.expand(1, *f.shape, f.components) for k, f in schema.fields.items()}
    quantity.of_packed(samples)  # so that a mistake shows before any work is done
    if not names:
        raise OplearnError(f"The formula {text!r} names no field of the model.")
    return quantity


def _known_names(schema: Schema) -> dict[str, str]:
    """Return the field that each name in a formula stands for."""
    alone = {_MESH + k: k for k in schema.fields if on_thin_parts(k, schema.fields)}
    return alone | {name: name for name in schema.fields}


def _with_placeholders(text: str, schema: Schema) -> tuple[str, tuple[str, ...]]:
    """Return the text with _0, _1, … in place of the fields' names, and those names.

    A name may hold any character, and the longest that fits is taken. Quotes set one apart.
    """
    names: dict[str, int] = {}
    known = _known_names(schema)
    bare = [name for name in known if not re.fullmatch(r"[\d.\s]*", name)]
    choices = "|".join(map(re.escape, sorted(bare, key=len, reverse=True))) or "(?!)"
    call = rf"(?:{'|'.join(_FUNCTIONS)})\s*\("
    # A name such as "max(T)" or "log(k)" comes before the function.
    whole = "|".join(re.escape(name) for name in bare if re.match(call, name)) or "(?!)"
    pattern = (
        rf"(?P<quote>['\"`])(?P<quoted>.*?)(?P=quote)"
        rf"|(?<![\w.])(?:(?={whole})|(?!{call}))(?P<bare>{choices}|_\d+)(?!\w)"
    )

    def placeholder(match: re.Match[str]) -> str:
        name = match["bare"] or match["quoted"]
        lookup("field", name, known, "the model")
        return f" _{names.setdefault(name, len(names))} "

    return re.sub(pattern, placeholder, text), tuple(names)


@dataclass(frozen=True)
class _Term:
    """Packed values, which of them are active, and the field on whose nodes they lie."""

    values: Tensor
    active: Tensor
    field: Field = SCALAR

    @classmethod
    def of_numbers(cls, values: Tensor) -> "_Term":
        return cls(values.reshape(-1, 1), values.new_ones(1, 1, dtype=torch.bool))


class _Evaluation:
    """Works out the tree of a formula for some samples."""

    def __init__(self, quantity: Quantity, fields: Mapping[str, Tensor]) -> None:
        self._schema, mesh = quantity._schema, quantity._schema.geometry.mesh
        like = next(iter(fields.values()), torch.zeros(0, dtype=torch.float64))
        self._fields = {k: like.new_tensor(v) for k, v in mesh.items() if k not in fields} | {
            **fields
        }
        self._names = {f"_{index}": name for index, name in enumerate(quantity._spelt)}

    def number(self, node: ast.expr) -> Tensor:
        if isinstance(node, ast.Compare) and all(type(op) in _SIGNS for op in node.ops):
            sides = [self.number(side) for side in (node.left, *node.comparators)]
            pairs = zip(node.ops, sides, sides[1:], strict=False)
            return reduce(torch.minimum, (_SIGNS[type(op)] * (a - b) for op, a, b in pairs))
        values = self._term(node).values
        if values.shape[1:].numel() != 1:
            raise OplearnError(
                "It has many values for each sample, and one is needed. Take their max(…), "
                "min(…), mean(…) or sum(…)."
            )
        return values.flatten()

    def _term(self, node: ast.expr, part: str = "") -> _Term:
        """Work out a node. With a thin `part`, the fields of the mesh are taken on that."""
        match node:
            case ast.Constant(int() | float() as number) if not isinstance(number, bool):
                return _Term.of_numbers(torch.tensor(float(str(number)), dtype=torch.float64))
            case ast.Name(name) if name in self._names:
                return self._field(self._name_on(part, self._names[name]))
            case ast.Name(name):
                raise unknown("field", name, self._schema.fields, "the model")
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _combined(_OPERATORS[type(op)], self._term(operand, part))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                sides = self._term(left, part), self._term(right, part)
                return _combined(_OPERATORS[type(op)], *sides)
            case ast.Subscript(value, ast.Constant(int() as index)):
                return _entry(self._term(value, part), index)
            case ast.Call(ast.Name("max" | "min" as name), [argument], []):
                parts = "", *self._thin_parts_under(argument)
                extremes = [self._called(name, [self._term(argument, one)]) for one in parts]
                return self._called(name, extremes) if len(parts) > 1 else extremes[0]
            case ast.Call(ast.Name(name), arguments, []):
                if name not in _FUNCTIONS:
                    raise unknown("function", self._names.get(name, name), _FUNCTIONS)
                part = "" if name in _OVER_NODES and len(arguments) == 1 else part
                return self._called(name, [self._term(one, part) for one in arguments])
        raise OplearnError(
            f"A formula takes only names, numbers, + - * / **, an index such as [0], and "
            f"{', '.join(_FUNCTIONS)}. A constraint compares with <= or >=."
        )

    def _thin_parts_under(self, node: ast.expr) -> list[str]:
        """Name the shells and beams over which the fields in this node go on."""
        used = [self._names.get(one.id, "") for one in ast.walk(node) if isinstance(one, ast.Name)]
        fields = self._schema.fields
        return [k for k in THIN_PARTS.values() if any(on_part(k, name) in fields for name in used)]

    def _name_on(self, part: str, spelt: str) -> str:
        """Return the field that a name in the formula stands for, on the mesh or a thin part."""
        fields = self._schema.fields
        name = spelt if spelt in fields else spelt.removeprefix(_MESH)
        if not (part and fields[name].on_points and not fields[name].part):
            return name
        if on_part(part, spelt) not in fields:
            raise OplearnError(
                f"It goes on over the {part}, where {spelt!r} does not. Load {on_part(part, name)} "
                f"too, or keep to the mesh with {_MESH} before the other fields."
            )
        return on_part(part, name)

    def _field(self, name: str) -> _Term:
        field = self._schema.fields[name]
        values = lookup("field", name, self._fields, "this prediction")
        active = ~values.isnan()
        # A NaN that is left out later would still spoil the gradient of whatever it is mixed with.
        return _Term(values.where(active, values.detach().nanmean()), active, field)

    def _called(self, function: str, terms: list[_Term]) -> _Term:
        if function in _OF_SEVERAL and len(terms) > 1:
            return reduce(lambda a, b: _combined(_OF_SEVERAL[function], a, b), terms)
        if len(terms) != 1:
            raise OplearnError(f"{function}(…) takes one argument.")
        values, active, field = terms[0].values, terms[0].active, terms[0].field
        if function in _POINTWISE:
            return _combined(_POINTWISE[function], *terms)
        if function == "norm":
            if values.shape[-1] == 1:
                raise OplearnError("norm(…) takes a field with components. Else use abs(…).")
            return _Term(values.norm(dim=-1, keepdim=True), active.all(-1, keepdim=True), field)
        if function in _OF_TENSORS:
            if field.kind != TENSOR or values.shape[-1] not in (6, 9):
                raise OplearnError(
                    f"{function}(…) takes a tensor. Declare it: tensors= (--tensors)."
                )
            plain = replace(field, kind=NUMBERS)
            invariants = _OF_TENSORS[function](field.as_tensor(values))
            return _Term(invariants, active.all(-1, keepdim=True), plain)
        if function == "integral":
            return self._integral(terms[0])
        if function in ("argmax", "argmin"):
            return self._place(terms[0], 1 if function == "argmax" else -1)
        if function == "last":
            if not field.frames:
                raise OplearnError("last(…) takes a field with frames in time.")
            return _Term(values[..., -1, :], active[..., -1, :], field.frame)
        weights = (self._batch(values, field).sizes("") * active).expand(values.shape).flatten(1)
        values, counted = values.flatten(1), weights > 0
        if function in _OF_SEVERAL:
            sign = 1 if function == "max" else -1
            return _Term.of_numbers(sign * (sign * values).where(counted, -torch.inf).amax(1))
        shares = weights / weights.sum(1, keepdim=True) if function == "mean" else counted
        return _Term.of_numbers((shares * values.where(counted, 0)).sum(1))

    def _integral(self, term: _Term) -> _Term:
        """Return the integral of each component and frame over its part, or over its grid."""
        field, batch = term.field, self._batch(term.values, term.field)
        if not field.space.shape:
            raise OplearnError("integral(…) takes a field in space.")
        weights, curved = batch.sizes("", integral=True), field.part in batch.geometry
        # A straight axis has its length. The sizes of a curvilinear grid are those of one cell.
        for axis, count in zip(field.axes, term.values.shape[1:], strict=False):
            weights = weights * (
                cells(count, axis.nodes) if curved and axis.name != "t" else axis.extent
            )
        space = list(range(1, 1 + len(field.space.shape)))
        total = (weights * term.values.where(term.active, 0)).sum(space)
        active = term.active.expand(term.values.shape).sum(space) > 0
        return _Term(total, active, replace(SCALAR, frames=field.frames))

    def _place(self, term: _Term, sign: int) -> _Term:
        """Return the coordinates of the greatest value, or with the sign −1 of the least."""
        values, field = term.values, term.field
        if not field.space.shape or values.shape[-1] > 1:
            raise OplearnError("argmax(…) and argmin(…) take a field in space with one component.")
        places = torch.as_tensor(self._batch(values, field).positions("")).to(values).flatten(1, -2)
        signed = (sign * values).where(term.active, -torch.inf)
        nodes = signed.reshape(values.shape[0], places.shape[1], -1).amax(2).argmax(1)
        place = places.expand(values.shape[0], -1, -1).take_along_dim(nodes.view(-1, 1, 1), 1)[:, 0]
        return _Term(place, torch.ones_like(place, dtype=torch.bool))

    def _batch(self, values: Tensor, field: Field) -> Batch:
        """Return the values as a batch, under the name "", beside the geometry of their part."""
        described, mesh = {"": field.with_shape(values.shape[1:-1])}, {}
        for name in (field.positions, field.weights) if field.space.shape else ():
            if (known := self._schema.inputs.get(name)) and known.is_geometry:
                mesh[name] = lookup("field", name, self._fields, "the inputs")
                described[name] = known.with_shape(mesh[name].shape[1:-1])
        return Batch({"": values} | mesh, described)


def _combined(operation: Callable[..., Tensor], *terms: _Term) -> _Term:
    """Apply an operation to some terms, node by node.

    A scalar goes with any field, and a field without frames with a history.
    """
    field = max(
        (term.field for term in terms), key=lambda one: (len(one.shape), one.kind == TENSOR)
    )
    values, active = [], []
    for term in terms:
        other = term.field
        index = [slice(None) if k in other.packed_labels else None for k in field.packed_labels]
        if (other.space.shape and other.space != field.space) or (
            other.frames and not field.frames
        ):
            raise OplearnError("It mixes fields that lie on different nodes.")
        values.append(term.values[:, *index])
        active.append(term.active[:, *index])
    try:
        torch.broadcast_shapes(*(one.shape for one in values))
    except RuntimeError:
        raise OplearnError("It mixes fields with different components or frames.") from None
    return _Term(operation(*values), reduce(torch.logical_and, active), field)


def _entry(term: _Term, index: int) -> _Term:
    """Return one component of a vector, or one entry of a list of numbers."""
    values, active, field = term.values, term.active.expand(term.values.shape), term.field
    if values.shape[-1] == 1:
        if len(field.shape) != 1 or field.on_points:
            raise OplearnError("An index picks a component, or an entry of a list of numbers.")
        listed = replace(field, layout=field.packed_labels)
        values, active, field = listed.unpack(values), listed.unpack(active), SCALAR
    if index >= values.shape[-1]:
        raise OplearnError(f"There is no index {index}; they go from 0 to {values.shape[-1] - 1}.")
    return _Term(values[..., index, None], active[..., index, None], field)
