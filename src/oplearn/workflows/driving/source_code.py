"""The source code of a solver in Python, as far as it decides the results."""

import ast
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any


def code_of(solver: Callable[..., Any]) -> str:
    """Return the code of a solver's file, or in a notebook its own. Compiled code has none."""
    if isinstance(solver, partial):
        given = [*enumerate(solver.args), *solver.keywords.items()]
        numbers = [(key, value) for key, value in given if isinstance(value, Real)]
        return f"{numbers}{code_of(solver.func)}"
    function = inspect.unwrap(solver)
    if not (inspect.isroutine(function) or inspect.isclass(function)):
        function = type(function).__call__
    with suppress(OSError, TypeError, SyntaxError):
        path = Path(inspect.getfile(function))
        return _definitions(path) if path.is_file() else inspect.getsource(function)
    return ""


def _definitions(path: Path) -> str:
    """Return a file's functions and classes, and the assignments that they read.

    Comments are left out, and so are the options of `drive`, which may change within a study.
    """
    tree = ast.parse(path.read_bytes())
    kept: list[ast.AST] = [
        one for one in tree.body if isinstance(one, ast.FunctionDef | ast.ClassDef)
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("drive", "oplearn.drive"):
            node.keywords = []
            kept += node.args
    read = set[str]().union(*map(_names_in, kept))
    for statement in reversed(tree.body):
        is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign)
        if is_assignment and _names_in(statement, ast.Store) & read:
            kept.append(statement)
            read |= _names_in(statement)
    return "\n".join(map(ast.unparse, kept))


def _names_in(node: ast.AST, use: type[ast.expr_context] = ast.Load) -> set[str]:
    names = (one for one in ast.walk(node) if isinstance(one, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, use)}
