"""What computes a run's updates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, TypeVar

import torch

from pixelrl.backend.compiler import CannotCompileError, library
from pixelrl.backend.cuda_graph import Captured
from pixelrl.backend.devices import choose_device, has_bfloat16
from pixelrl.backend.kernels import Kernels, Library
from pixelrl.backend.process import tune_process, usable_threads
from pixelrl.backend.recording import Replayed
from pixelrl.errors import shorten
from pixelrl.settings.config import Config
from pixelrl.support.terminal import note

Result = TypeVar("Result")


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype = torch.float32
    threads: int = 1
    kernels: Kernels | None = None
    compiles: bool = False
    """The losses go through torch.compile."""
    replays: bool = False
    """Updates and acting are recorded once: as a graph on CUDA, and on a tape on a CPU."""

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def cuda_index(self) -> int | None:
        return self.device.index if self.device.type == "cuda" else None

    def compiled(self, function: Callable[..., Result]) -> Callable[..., Result]:
        if not self.compiles:
            return function

        def call(*arguments: Any) -> Result:
            return function(*arguments)

        # torch.compile allows each piece of code only eight variants in a process, so each gets code of its own.
        own = FunctionType(call.__code__.replace(), call.__globals__, closure=call.__closure__)
        return torch.compile(own, fullgraph=True, dynamic=False)

    def recorded(self, function: Callable[..., Result]) -> Captured[Result] | Replayed[Result]:
        return Captured(function) if self.device.type == "cuda" else Replayed(function)


def _with_kernels(compute: Compute, must_reduce: bool) -> Compute:
    exact = reduced = None
    try:
        exact = Library(library(False), compute.threads)
        if compute.dtype == torch.bfloat16:
            reduced = Library(library(True), compute.threads, reduced=True)
    except CannotCompileError as error:
        if not exact or must_reduce:
            note(f"Updates run uncompiled, which is slower: {shorten(error, 120)}. Install g++ or clang++, or set CXX.")
            return compute
        compute = replace(compute, dtype=torch.float32)  # a node without a compiler, whose cache has only this
    return replace(compute, kernels=Kernels(exact, reduced))


def choose_compute(config: Config) -> Compute:
    tune_process()
    device = choose_device(config.device)
    reduced = config.precision == "bfloat16" or (config.precision == "auto" and has_bfloat16(device))
    compute = Compute(device, torch.bfloat16 if reduced else torch.float32, usable_threads(config.threads))
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if config.compile == "off":
        return compute
    if device.type == "cuda":
        return replace(compute, compiles=True, replays=True)
    if device.type == "cpu":
        compute = _with_kernels(compute, must_reduce=config.precision == "bfloat16")
    return replace(compute, compiles=config.compile == "on", replays=config.compile == "auto" and device.type == "cpu")
