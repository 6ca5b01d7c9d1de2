"""Replay a function as a CUDA graph, which spares it the launch cost of each small kernel."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from pixelrl.backend.recording import copied_into

Result = TypeVar("Result")
EAGER_CALLS = 3


class Captured(Generic[Result]):
    """The first calls run eagerly, to compile and allocate. Each later one overwrites the last one's result."""

    replaying = True

    def __init__(self, function: Callable[..., Result]) -> None:
        self.function = function
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()
        self.calls = 0
        self.inputs: list[Any] = []

    def __call__(self, *inputs: Tensor | None) -> Result:
        self.inputs = copied_into(self.inputs, inputs)
        self.calls += 1
        if self.calls <= EAGER_CALLS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                result = self.function(*self.inputs)
            torch.cuda.current_stream().wait_stream(self.stream)
            return result
        if self.calls == EAGER_CALLS + 1:
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.result = self.function(*self.inputs)
        self.graph.replay()
        return self.result
