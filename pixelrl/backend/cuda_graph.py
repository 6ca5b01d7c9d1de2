"""Recording a call as a CUDA graph, which spares it the launch cost of each small kernel."""

from collections.abc import Callable
from typing import Any

import torch

from pixelrl.backend.recording import CannotRecordError
from pixelrl.errors import shorten

EAGER_CALLS = 3


class CudaGraph:
    """The first calls run eagerly, to compile and to allocate. The next is captured."""

    def __init__(self) -> None:
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()
        self.calls = 0

    @property
    def has_recorded(self) -> bool:
        return self.calls > EAGER_CALLS

    def load(self, fixed: torch.Tensor, fresh: torch.Tensor) -> None:
        fixed.copy_(fresh)

    def play(self, call: Callable[[], Any]) -> Any:
        self.calls += 1
        if self.calls <= EAGER_CALLS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                result = call()
            torch.cuda.current_stream().wait_stream(self.stream)
            return result
        if self.calls == EAGER_CALLS + 1:
            self._capture(call)
        self.graph.replay()
        return self.result

    def _capture(self, call: Callable[[], Any]) -> None:
        """A capture computes nothing, so after a failed one the call can be made afresh."""
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        unspoilt = generator.clone_state()
        # By default a capture also forbids other threads to use the card, as acting does under --real-time.
        capture = torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local")
        try:
            # When a capture fails, torch leaves its stream current, and the generator in a state that refuses to draw.
            with torch.cuda.stream(self.stream), capture:
                self.result = call()
        except RuntimeError as error:
            generator.graphsafe_set_state(unspoilt)
            raise CannotRecordError(f"CUDA could not capture it ({shorten(error, 200)})") from error
