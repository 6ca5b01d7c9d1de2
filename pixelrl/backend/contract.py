"""Whose Python may be skipped: ours, as it was tested, and code that declares with `recordable` that it may be."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any, TypeVar

from pixelrl.backend.fingerprints import fingerprint_of_file
from pixelrl.backend.tested_modules import TESTED

Declared = TypeVar("Declared", bound=Callable[..., Any])

LIBRARIES = {"torch", "numpy", "pydantic", *sys.stdlib_module_names} - {"random", "unittest"}
WITH_LOSSES = ("pixelrl.agents.", "pixelrl.encoders.", "pixelrl.networks.")
"""People edit these packages, so their modules count as ours only while they are the ones that were tested."""

_declared: set[CodeType] = set()


def recordable(code: Declared) -> Declared:
    """Declare that a function, or each method that a class defines, keeps the contract of a CUDA graph.

    In a loss or a network: given tensors of the same shapes, it makes the same calls to PyTorch every time.
    In a schedule or a callback: it changes what those read only by writing into tensors, in place.
    """
    for member in vars(code).values() if isinstance(code, type) else [code]:
        function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        while isinstance(function, FunctionType):
            if not _is_a_librarys(_home(function)):  # a wrapper such as torch.no_grad's has one code for all
                _declared.add(function.__code__)
            function = getattr(function, "__wrapped__", None)
    return code


def _home(function: Any) -> str:
    """The module that its code is from. A wrapper's `__module__` is that of what it wraps."""
    return str(function.__globals__.get("__name__"))


@cache
def _is_a_librarys(module: str) -> bool:
    return module.partition(".")[0] in LIBRARIES or module.startswith("namedtuple_")


@cache
def _is_ours(module: str) -> bool:
    if module.startswith(WITH_LOSSES):
        return fingerprint_of_file(Path(str(sys.modules[module].__file__))) == TESTED.get(module)
    return module.startswith("pixelrl.")


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


class Witness:
    """Notes whose code runs."""

    def __init__(self) -> None:
        self.undeclared = ""
        """What is wrong with the first function that is neither ours nor declared, and how to mend that."""
        self.met_declared = False

    def _meet(self, module: str, code: CodeType, declared: bool) -> None:
        if declared:
            self.met_declared = True
        elif module.startswith(WITH_LOSSES):
            self.undeclared = self.undeclared or f"{module} has been edited. Run scripts/verify_recordings.py"
        else:
            self.undeclared = self.undeclared or f"{module}:{code.co_qualname} is not declared @recordable"

    def meet(self, function: Any) -> None:
        """For a function that is about to be called, without following the calls that it makes."""
        while hasattr(function, "__wrapped__") and hasattr(function, "__code__") and _is_a_librarys(_home(function)):
            function = function.__wrapped__
        if not hasattr(function, "__code__"):
            self.undeclared = f"{function!r} is not declared @recordable"
        elif not _is_ours(module := _home(function)):
            self._meet(module, function.__code__, function.__code__ in _declared)

    def _on_event(self, frame: FrameType, event: str, _: Any) -> None:
        if event != "call" or _is_a_librarys(module := _module_of(frame)) or _is_ours(module):
            return
        # Declared code answers for all that it calls, but not for what our code calls in turn.
        caller: FrameType | None = frame
        while caller and caller.f_code not in _declared and not _is_ours(_module_of(caller)):
            caller = caller.f_back
        self._meet(module, frame.f_code, caller is not None and caller.f_code in _declared)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Meet every function that this thread calls meanwhile, however it was reached."""
        usual, collects = sys.getprofile(), gc.isenabled()
        gc.disable()  # or some stranger's finaliser could run, and be taken for a part of the call
        sys.setprofile(self._on_event)
        try:
            yield
        finally:
            sys.setprofile(usual if callable(usual) else None)
            if collects:
                gc.enable()
