"""Telling apart the environments that are passed to `train` as functions, classes or objects. Nothing is called."""

import dis
import sys
from argparse import Namespace
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from inspect import signature
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from pydantic import BaseModel

from pixelrl.storage.checksums import digest
from pixelrl.support.loaded_code import is_installed

PLAIN = (bool, int, float, str, bytes, type(None), range, Enum, PurePath, np.generic)
ARGUMENTS_KEPT_BY_GYMNASIUM = {"spec", "saved_kwargs", "ezpickle_args", "ezpickle_kwargs"}


def _is_own(module: str | None) -> bool:
    file = module != "__main__" and getattr(sys.modules.get(module or ""), "__file__", None)
    return not is_installed(Path(file)) if file else module not in sys.stdlib_module_names


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    for name, member in vars(kind).items():
        wrapped = isinstance(member, staticmethod | classmethod)
        yield name, member.__func__ if wrapped else member.fget if isinstance(member, property) else member


def _names_in(function: FunctionType, *operations: str) -> set[str]:
    steps = (step for code in _with_inner(function.__code__) for step in dis.get_instructions(code))
    return {step.argval for step in steps if step.opname in operations}


def _attributes(thing: object) -> dict[str, Any]:
    """Those that it stores. A property is not read, as that could talk to a machine."""
    members = (each for kind in type(thing).__mro__ if "__slots__" in vars(kind) for each in _members(kind))
    slots = [name for name, member in members if isinstance(member, MemberDescriptorType) and name[:2] != "__"]
    return {name: getattr(thing, name, None) for name in slots} | dict(getattr(thing, "__dict__", {}))


def _settings_of(thing: object) -> tuple[dict[str, Any], dict[str, Any]]:
    """An object's attributes that are named as its constructor's arguments, and its other plain ones.

    Those others leave out what a method assigns, so that the object is the same after it has been used.
    """
    attributes, arguments, state = _attributes(thing), set(ARGUMENTS_KEPT_BY_GYMNASIUM), set()
    if isinstance(thing, Namespace | SimpleNamespace | BaseModel):
        return attributes, {}
    for name, member in (each for kind in type(thing).__mro__ for each in _members(kind)):
        if isinstance(member, FunctionType) and name == "__init__":
            arguments.update(signature(member).parameters)
        elif isinstance(member, FunctionType):
            state |= _names_in(member, "STORE_ATTR")
    given = {name: value for name, value in attributes.items() if name.lstrip("_") in arguments}
    others = attributes.keys() - given.keys() - state
    return given, {name: attributes[name] for name in others if isinstance(attributes[name], PLAIN)}


class PassedTask:
    """Make this before the environment is opened. It is the same in every process that passes the same thing.

    `which` is a checksum of what makes it this task and no other: its classes, their arguments, and the function that
    puts them together. `code` is one of what a user may mend while a run goes on, such as a class in their script.
    """

    def __init__(self, source: Any) -> None:
        self.texts: set[str] = set()
        """Any of these may be a file's path, or an id of Gymnasium's."""
        self.modules: set[str] = set()
        """Those that define its environments, and the user's functions."""
        self._which: list[str] = []
        self._code: list[str] = []
        self._seen: dict[object, Any] = {}
        self._describe(source, self._which)
        self.which, self.code = digest(repr(self._which).encode()), digest(repr(self._code).encode())

        self.plain_name: str = getattr(source, "__name__", type(getattr(source, "unwrapped", source)).__name__)
        self.name = self.plain_name if len(self._which) == 1 else f"{self.plain_name}-{self.which[:6]}"

    def _describe(self, value: Any, into: list[str], names_read: Collection[str] = ()) -> None:
        if isinstance(value, PLAIN):
            into.append(repr(value))
            if isinstance(value, str | PurePath):
                self.texts.add(str(value))
        elif isinstance(value, np.ndarray) and value.dtype != object:
            into.append(digest(value.tobytes()))
        elif isinstance(value, set | frozenset):
            into.append(repr(sorted(repr(item) for item in value if isinstance(item, PLAIN))))
        elif isinstance(value, CodeType):
            for each in (into, self._code):
                each += [
                    value.co_code.hex(),
                    *value.co_names,
                    *(repr(c) for c in value.co_consts if isinstance(c, PLAIN)),
                ]
            self._describe(value.co_consts, into)
        elif isinstance(value, tuple):
            into.append(f"{len(value)} items")
            for item in value:
                self._describe(item, into)
        elif isinstance(value, type):
            self._describe_class(value, into)
        elif (key := (id(value), id(into), *sorted(names_read))) not in self._seen:
            self._seen[key] = value  # which keeps it alive, so that its id is not used again
            self._describe_whole(value, into, names_read)

    def _describe_whole(self, value: Any, into: list[str], names_read: Collection[str]) -> None:
        """Of a module, or of an object such as a script's parsed flags, only what the function reads counts."""
        read = {name: each for name, each in _attributes(value).items() if name in names_read}
        if isinstance(value, list):
            self._describe(tuple(value), into)
        elif hasattr(type(value), "tolist"):  # a tensor
            self._describe(value.tolist(), into)
        elif isinstance(value, Mapping):
            self._describe(tuple(sorted(value.items(), key=lambda item: str(item[0]))), into)
        elif isinstance(value, partial):
            self._describe((value.func, value.args, value.keywords), into)
        elif isinstance(value, MethodType):
            self._describe((value.__self__, value.__func__), into)
        elif isinstance(value, FunctionType):
            self._describe_function(value, into)
        elif isinstance(value, ModuleType):
            into.append(value.__name__)
            self._describe(read if _is_own(value.__name__) else None, into)
        else:
            self._describe_class(type(value), into)
            given, other = _settings_of(value)
            if read or given:
                self._describe(read or given, into)
            if not read and _is_own(type(value).__module__) and other:
                self._describe(other, self._code)

    def _describe_function(self, function: FunctionType, into: list[str]) -> None:
        into.append(function.__name__)
        attributes_read = _names_in(function, "LOAD_ATTR", "LOAD_METHOD")
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a variable that has no value yet
                self._describe(cell.cell_contents, into, attributes_read)
        if _is_own(function.__module__):
            self.modules.add(function.__module__)
            self._describe((function.__code__, function.__defaults__, function.__kwdefaults__), into)
            for name in sorted(_names_in(function, "LOAD_GLOBAL") & function.__globals__.keys()):
                self._describe(function.__globals__[name], into, attributes_read)

    def _describe_class(self, kind: type, into: list[str]) -> None:
        """A class in a module of its own is known by that module's checksum. One in a script or a function has none."""
        into.append(kind.__name__)
        for each in kind.__mro__:
            if id(each) in self._seen:
                continue
            self._seen[id(each)] = each
            if hasattr(each, "step") or _is_own(each.__module__):
                self.modules.add(each.__module__)
            if each.__module__ != "__main__" and "<locals>" not in each.__qualname__:
                self._code.append(f"{each.__module__}:{each.__qualname__}")
            elif _is_own(each.__module__):
                members = {name: member for name, member in _members(each) if callable(member) or name[:2] != "__"}
                self._describe(members, self._code)
