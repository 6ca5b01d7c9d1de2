"""Users' own classes and modules, named as `package.module:Name`."""

import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from pixelrl.errors import InputError, unknown


def import_module(name: str) -> ModuleType:
    # An installed command does not look in the current folder, where users keep their files.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise InputError(
            f"Cannot import {name!r}: {error}. Run from the folder that holds it, or install it."
        ) from error


def import_object(path: str) -> Any:
    module_name, _, name = path.partition(":")
    module = import_module(module_name)
    if not hasattr(module, name):
        raise unknown(f"name in {module_name}", name, (n for n in dir(module) if not n.startswith("_")))
    return getattr(module, name)


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not importlib.util.find_spec(module)]:
        raise InputError(f"This needs pixelrl's {extra!r} extra. Run: pip install {' '.join(missing)}")


@contextmanager
def blaming(classes: Sequence[str], only_in_their_files: bool = False) -> Iterator[None]:
    """While these classes of a user's are in use, turn a failure into a message that names their file and line."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if not classes or type(error).__name__ == "OutOfMemoryError":
            raise
        files = {import_module(name.partition(":")[0]).__file__ for name in classes}
        lines = [
            f" at {f.filename}, line {f.lineno}"
            for f in traceback.extract_tb(error.__traceback__)
            if f.filename in files
        ]
        if only_in_their_files and not lines:
            raise
        raise InputError(
            f"{' or '.join(classes)} failed{''.join(lines[-1:])}: {error!r}. See docs/extending.md."
        ) from error
