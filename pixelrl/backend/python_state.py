"""Everything that a function's Python can read besides its arguments, so that a change to any of it is noticed.

A recording skips the Python. That is right only while the Python would do the same again, which it must if all that
it can read is unchanged. So one call is traced, to learn which code runs and which names that code uses. All that
those names lead to is noted, and is compared before each later call. If they lead to something whose state cannot be
compared, such as a clock, a file or NumPy's random numbers, the function is never recorded.
"""

import dis
import operator
import sys
from collections import deque, namedtuple
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from types import CellType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pixelrl.core import Array

# Given the same arguments, their functions do the same. PyTorch's random numbers are drawn anew by a recording too.
TRUSTED = (
    *("torch", "numpy", "pydantic", "pixelrl.backend", "builtins", "math", "operator", "_operator", "itertools"),
    *("functools", "collections", "contextlib", "typing", "abc", "enum", "dataclasses", "copy", "types"),
)
UNTRUSTED_BUILTINS = ("print", "open", "input", "breakpoint", "eval", "exec", "globals", "vars", "__import__")
READS_INTO_PYTHON = ("item", "tolist", "numpy")
NUMBERS_AND_TEXT = (int, float, str, bytes)
CONSTANTS = (*NUMBERS_AND_TEXT, type(None), range, slice, np.generic, torch.dtype, torch.device, torch.Generator)
# Python and PyTorch look these up by themselves.
IMPLICIT_NAMES = ("__call__", "__init__", "__new__", "__next__", "__getitem__", "__wrapped__", "forward", "backward")
FIELD_OF_A_TUPLE = type(vars(namedtuple("One", "field"))["field"])
OF_A_LAYER = ("_modules", "_parameters", "_buffers")


def is_trusted(module: str | None) -> bool:
    dotted = f"{module}."
    return dotted.startswith(tuple(f"{name}." for name in TRUSTED)) and not dotted.startswith("numpy.random.")


def _is_read(module: str) -> bool:
    """Whether the names in its code are followed."""
    return not is_trusted(module) and module.partition(".")[0] not in sys.stdlib_module_names


def _reaches_outside(value: Any) -> bool:
    """Most of the standard library deals with the world: with clocks, files, the system and chance."""
    home = value.__name__ if isinstance(value, ModuleType) else str(value.__module__)
    return not is_trusted(home) and not _is_read(home)


def _same(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and isinstance(one, NUMBERS_AND_TEXT) and one == other)


class PythonState:
    def __init__(self) -> None:
        self.unwatchable = ""
        """The first thing that the code reaches and that could change unseen."""
        self._code: dict[CodeType, dict[str, Any]] = {}
        self._names = set(IMPLICIT_NAMES)
        self._seen: dict[int, object] = {}
        # What is watched, by kind, so that each kind is read again in one quick pass.
        self._namespaces: list[tuple[Mapping[str, Any], set[str]]] = []
        self._owners: list[Mapping[str, Any]] = []
        self._keys: list[str] = []
        self._collections: list[Any] = []
        self._items: list[Collection[Any]] = []
        self._item_names: list[str] = []
        self._cells: list[CellType] = []
        self._arrays: list[Array] = []
        self._tensors: list[Tensor] = []

    @contextmanager
    def tracing(self, function: Callable[..., Any]) -> Iterator[None]:
        """Call `function` inside this. What it can read is noted as this ends."""

        def on_event(frame: FrameType, event: str, called: Any) -> None:
            if event == "call":
                self._code[frame.f_code] = frame.f_globals
            elif event == "c_call" and called.__name__ in READS_INTO_PYTHON and isinstance(called.__self__, Tensor):
                self.unwatchable = f"a tensor's {called.__name__}()"

        usual = sys.getprofile()
        sys.setprofile(on_event)
        try:
            yield
        finally:
            sys.setprofile(usual if callable(usual) else None)
        self._code = {code: scope for code, scope in self._code.items() if _is_read(str(scope.get("__name__")))}
        for code in self._code:
            self._names.update(code.co_names, (text for text in code.co_consts if isinstance(text, str)))
        self._watch("its function", function)
        for code, scope in self._code.items():
            self._watch_globals(code, scope)
        self._sized = [namespace for namespace, _ in self._namespaces]
        self._sizes, self._facts, self._objects = list(map(len, self._sized)), self._read_facts(), self._read_objects()

    def _watch_globals(self, code: CodeType, scope: dict[str, Any]) -> None:
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if instruction.opname == "IMPORT_NAME":
                self._watch(name, sys.modules.get(name))
            elif instruction.opname in ("LOAD_GLOBAL", "STORE_GLOBAL") and name in scope:
                self._watch_entry(scope, name)
            elif instruction.opname == "LOAD_GLOBAL" and name in UNTRUSTED_BUILTINS:
                self.unwatchable = name

    def _watch_entry(self, namespace: Mapping[str, Any], name: str) -> None:
        self._owners.append(namespace)
        self._keys.append(name)
        self._watch(name, namespace[name])

    def _watch_namespace(self, namespace: Mapping[str, Any]) -> None:
        used = namespace.keys() & self._names
        self._namespaces.append((namespace, used))
        for name in used:
            self._watch_entry(namespace, name)

    def _watch(self, name: str, value: Any) -> None:
        if isinstance(value, CONSTANTS) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, Tensor):  # a recording reads its values from where they lie
            self._tensors.append(value)
        elif isinstance(value, np.ndarray):
            self._arrays.append(value)
        elif isinstance(value, CellType):
            self._cells.append(value)
            self._watch(name, value.cell_contents)
        elif isinstance(value, list | dict | set | deque):
            self._watch_collection(name, value)
        elif isinstance(value, tuple | frozenset):
            self._watch_all(name, *value)
        elif isinstance(value, MethodType):
            self._watch_all(name, value.__self__, value.__func__)
        elif isinstance(value, partial):
            self._watch_all(name, value.func, value.args, value.keywords)
        elif isinstance(value, FunctionType | ModuleType | type) and _reaches_outside(value):
            self.unwatchable = name
        elif isinstance(value, FunctionType):
            self._watch_namespace(vars(value))
            if value.__code__ in self._code:
                self._watch_all(name, value.__closure__, value.__defaults__, value.__kwdefaults__)
        elif isinstance(value, property):
            self._watch(name, value.fget)
        elif isinstance(value, ModuleType):
            if value is np or not is_trusted(value.__name__):  # NumPy leads on to numpy.random
                self._watch_namespace(vars(value))
        elif isinstance(value, type):
            if not is_trusted(value.__module__):
                self._watch_namespace(vars(value))
                self._watch(name, value.__bases__)
        else:
            self._watch_object(name, value)

    def _watch_collection(self, name: str, collection: Any) -> None:
        self._collections.append(collection)
        if collection:  # a dict's views follow its changes
            for items in (collection.keys(), collection.values()) if isinstance(collection, dict) else [collection]:
                self._items.append(items)
                self._item_names += [name] * len(items)
                self._watch_all(name, *items)

    def _watch_all(self, name: str, *values: Any) -> None:
        for value in values:
            self._watch(name, value)

    def _watch_object(self, name: str, value: Any) -> None:
        if callable(value) and not isinstance(value, nn.Module) and not hasattr(type(value).__call__, "__code__"):
            # Compiled code, which is judged by where it comes from and by the object that it is bound to.
            home = getattr(getattr(value, "__objclass__", value), "__module__", None) or type(value).__module__
            self._watch_all(name, getattr(value, "__self__", None), getattr(value, "__wrapped__", None))
            if not is_trusted(home) and not hasattr(value, "__wrapped__"):
                self.unwatchable = name
        elif hasattr(value, "__dict__"):
            self._watch_namespace(vars(value))
            self._watch(name, type(value))
            if isinstance(value, nn.Module):  # PyTorch's own layers read their options, such as a dropout's p
                for key in [key for key in vars(value) if key in OF_A_LAYER or not key.startswith("_")]:
                    self._watch_entry(vars(value), key)
        elif not isinstance(value, FIELD_OF_A_TUPLE):
            self.unwatchable = name

    def _read_facts(self) -> list[Any]:
        return [
            *map(len, self._collections),
            *map(Tensor.data_ptr, self._tensors),
            *(a.tobytes() for a in self._arrays),
        ]

    def _read_objects(self) -> list[Any]:
        entries = map(operator.getitem, self._owners, self._keys)
        return [*entries, *chain.from_iterable(self._items), *(cell.cell_contents for cell in self._cells)]

    def changed(self) -> str:
        """The name of something that has changed since the traced call. Empty if nothing has."""
        if (sizes := list(map(len, self._sized))) != self._sizes:
            for namespace, used in self._namespaces:
                if added_or_deleted := (namespace.keys() & self._names) ^ used:
                    return min(added_or_deleted)
            self._sizes = sizes
        if self._read_facts() != self._facts:
            return "a collection's length, an array or a tensor's memory"
        objects = self._read_objects()
        if all(map(operator.is_, objects, self._objects)):
            return ""
        names = [*self._keys, *self._item_names, *["a variable of an enclosing function"] * len(self._cells)]
        changes = (name for name, *both in zip(names, objects, self._objects, strict=True) if not _same(*both))
        return next(changes, "")
