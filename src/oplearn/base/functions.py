"""Finds a function that the user has named as FILE.py:NAME."""

import runpy
import sys
from pathlib import Path
from typing import Any

from oplearn.base.errors import OplearnError, unknown


def function_in(text: str) -> Any:
    """Run the file, which may import its neighbours as a script does, and return the function."""
    path, _, name = text.rpartition(":")
    if not (path.endswith(".py") and Path(path).is_file()):
        raise OplearnError(f"{text!r} is not FILE.py:NAME, a Python file and its function.")
    sys.path.append(str(Path(path).absolute().parent))
    try:
        namespace = runpy.run_path(path)
    except Exception as error:
        raise OplearnError(f"{path} failed with {type(error).__name__}: {error}") from error
    functions = {key: value for key, value in namespace.items() if callable(value)}
    if name not in functions:
        raise unknown("function", name, functions, path)
    return functions[name]
