"""Replay an update as a CUDA graph, which spares it the launch cost of hundreds of small kernels."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from pixelrl.core import Batch, Metrics

EAGER_CALLS = 3


class Captured:
    """One graph for each value of `variant`. The first calls run eagerly, to compile and allocate."""

    def __init__(self, step: Callable[[Batch, Tensor, Any], Metrics]) -> None:
        self.step = step
        self.stream = torch.cuda.Stream()
        self.calls: Counter[Hashable] = Counter()
        self.graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Metrics]] = {}
        self.inputs: list[Any] = []

    def __call__(self, batch: Batch, noise: Tensor, variant: Hashable) -> Metrics:
        self.inputs = self.inputs or [None if tensor is None else tensor.clone() for tensor in (*batch, noise)]
        for fixed, fresh in zip(self.inputs, (*batch, noise), strict=True):
            if fresh is not None:
                fixed.copy_(fresh, non_blocking=True)
        arguments = (Batch(*self.inputs[:-1]), self.inputs[-1], variant)

        self.calls[variant] += 1
        if self.calls[variant] <= EAGER_CALLS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                metrics = self.step(*arguments)
            torch.cuda.current_stream().wait_stream(self.stream)
            return metrics
        if variant not in self.graphs:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self.stream):
                self.graphs[variant] = graph, self.step(*arguments)
        graph, metrics = self.graphs[variant]
        graph.replay()
        return {name: value.clone() for name, value in metrics.items()}
