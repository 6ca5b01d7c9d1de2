"""Telling whether an operation's PyTorch is still the code that its C++ twin was tested against.

The same goes for a module and its recordings.
"""

import ast
import hashlib
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from textwrap import dedent
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from torch import Tensor

LIBRARIES = ("torch", "kornia", "numpy")


def _described(value: Any, seen: set[int]) -> Iterator[str]:
    """A constant's value, or a function's code followed by all the helpers and constants that it names."""
    if id(value) in seen and callable(value):
        return
    seen.add(id(value))
    if isinstance(value, Tensor | np.ndarray):
        yield repr(value.tolist())
    elif isinstance(value, ModuleType) or getattr(value, "__module__", "").startswith(LIBRARIES):
        yield getattr(value, "__name__", "").rpartition(".")[2]
    elif isinstance(function := inspect.unwrap(value), FunctionType):
        tree: Any = ast.parse(dedent(inspect.getsource(function))).body[0]
        body = tree.body[1:] if ast.get_docstring(tree) else tree.body
        yield from map(ast.unparse, (tree.args, *body))
        for node in (node for statement in body for node in ast.walk(statement)):
            if isinstance(node, ast.Name) and node.id in function.__globals__:
                yield from _described(function.__globals__[node.id], seen)
        yield repr(function.__defaults__)
    else:
        yield repr(value)


def fingerprint_of(*functions: Callable[..., Any]) -> str:
    """Comments, docstrings and formatting do not count."""
    code = "\n".join(text for function in functions for text in _described(function, set()))
    return hashlib.sha256(code.encode()).hexdigest()[:8]


def fingerprint_of_file(path: Path) -> str:
    """Comments and blank lines do not count. Parsing would be more exact, but this is done at every start."""
    lines = (line.partition("# ")[0].rstrip() for line in path.read_text(encoding="utf-8").splitlines())
    return hashlib.sha256("\n".join(filter(None, lines)).encode()).hexdigest()[:8]
