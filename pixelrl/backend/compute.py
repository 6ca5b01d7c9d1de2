"""What computes a run's updates."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from types import FunctionType
from typing import Any, TypeVar

import torch

from pixelrl.backend.compiler import CannotCompileError, library
from pixelrl.backend.cuda_graph import CudaGraph
from pixelrl.backend.devices import choose_device, has_bfloat16
from pixelrl.backend.kernels import Kernels, Library
from pixelrl.backend.process import tune_process, usable_threads
from pixelrl.backend.recording import Player
from pixelrl.backend.tape import Tape
from pixelrl.errors import shorten
from pixelrl.settings.groups import MachineSettings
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
    records: bool = False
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
        compiled = torch.compile(own, fullgraph=True, dynamic=False)
        # Our backward passes run outside autocast, and the compiler assumes the opposite unless it is told.
        with_plain_backward: Any = import_module("torch._functorch.config").patch(backward_pass_autocast="off")
        return with_plain_backward(compiled)

    @property
    def make_player(self) -> Callable[[], Player] | None:
        if not self.records:
            return None
        return CudaGraph if self.device.type == "cuda" else partial(Tape, self.kernels.exact if self.kernels else None)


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


def choose_compute(machine: MachineSettings) -> Compute:
    tune_process()
    device = choose_device(machine.device)
    reduced = machine.precision == "bfloat16" or (machine.precision == "auto" and has_bfloat16(device))
    compute = Compute(device, torch.bfloat16 if reduced else torch.float32, usable_threads(machine.threads))
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False  # or float32 convolutions would round their factors to 10 bits
    if machine.compile == "off":
        return compute
    if device.type == "cuda":
        return replace(compute, compiles=True, records=True)
    if device.type == "cpu":
        compute = _with_kernels(compute, must_reduce=machine.precision == "bfloat16")
    return replace(
        compute, compiles=machine.compile == "on", records=machine.compile == "auto" and device.type == "cpu"
    )
