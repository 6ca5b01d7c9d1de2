"""Calling the C++. cpp/call.hpp reads what is packed here, and checks every type and shape."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from ctypes import CDLL, c_char_p, c_void_p, cast
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

TYPES = (torch.uint8, torch.bfloat16, torch.float32, torch.int64)


def _raise_any_problem(problem: bytes | None, function: Any, arguments: object) -> None:
    if problem:
        kind = MemoryError if problem == b"out of memory" else ValueError
        raise kind(f"The operation {function.__name__.removeprefix('pixelrl_')} failed: {problem.decode()}.")


def pack(threads: int, arguments: tuple[Tensor | float | None, ...]) -> tuple[bytes, bytes]:
    words: list[int] = []
    numbers: list[float] = []
    for argument in arguments:
        if argument is None:
            words += (0, 0, 0)
        elif not isinstance(argument, Tensor):
            numbers.append(argument)
        elif argument.is_cpu and argument.is_contiguous() and argument.dtype in TYPES:
            words += (argument.data_ptr(), argument.element_size(), argument.dim(), *argument.shape)
        else:
            raise ValueError(f"An operation takes contiguous CPU tensors of {TYPES}, and got {argument.dtype}.")
    counts = (threads, len(arguments) - len(numbers), len(numbers))
    return struct.pack(f"{3 + len(words)}q", *counts, *words), struct.pack(f"{len(numbers)}d", *numbers)


@dataclass
class NativeCall:
    function: Any
    words: bytes
    numbers: bytes

    def __call__(self) -> None:
        self.function(self.words, self.numbers)


_listener: ContextVar[Callable[[NativeCall, object], None] | None] = ContextVar("listener", default=None)


@contextmanager
def noting_calls(listener: Callable[[NativeCall, object], None]) -> Iterator[None]:
    """It is given each call of the C++, with its arguments."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@dataclass
class Library:
    """The operations in one precision."""

    code: CDLL
    threads: int = 1
    reduced: bool = False

    def has(self, name: str) -> bool:
        return hasattr(self.code, f"pixelrl_{name}")

    def leave_cores(self, count: int) -> None:
        """From now on the operations take that many fewer threads, also where they are played from a tape."""
        self.code.pixelrl_leave_cores(count)

    def entry(self, name: str) -> Any:
        function: Any = getattr(self.code, f"pixelrl_{name}")
        if function.restype is not c_char_p:
            function.restype, function.errcheck = c_char_p, _raise_any_problem
        return function

    def call(self, name: str, *arguments: Tensor | float | None) -> None:
        call = NativeCall(self.entry(name), *pack(self.threads, arguments))
        call()
        if listener := _listener.get():
            listener(call, arguments)

    def joined(self, calls: list[Callable[[], object]]) -> list[Callable[[], object]]:
        """Each stretch of native calls as one, during which another thread can have Python's lock."""
        result: list[Callable[[], object]] = []
        for is_native, stretch in groupby(calls, lambda call: isinstance(call, NativeCall)):
            if is_native:
                pointers = [cast(part, c_void_p) for call in stretch for part in vars(call).values()]
                result.append(partial(self.entry("play"), (c_void_p * len(pointers))(*pointers), len(pointers) // 3))
            else:
                result += stretch
        return result


@dataclass
class Kernels:
    """While this is `in_use`, operations run as their twins. Under autocast they use the bfloat16 library."""

    exact: Library
    reduced: Library | None = None
    used: set[str] = field(default_factory=set)
    declined: set[str] = field(default_factory=set)
    """The operations whose twins have run, and those that went through PyTorch at least once."""

    def leave_cores(self, count: int) -> None:
        for library in filter(None, (self.exact, self.reduced)):
            library.leave_cores(count)

    @property
    def library(self) -> Library | None:
        return self.reduced if torch.is_autocast_enabled("cpu") else self.exact


current_kernels: ContextVar[Kernels | None] = ContextVar("kernels", default=None)


@contextmanager
def in_use(kernels: Kernels | None) -> Iterator[None]:
    token = current_kernels.set(kernels)
    try:
        yield
    finally:
        current_kernels.reset(token)
