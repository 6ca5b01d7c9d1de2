"""Calling a function of tensors without its Python: from a tape on a CPU, and as a graph on CUDA.

A small update is a hundred short calls, and the Python and autograd between them would add much to its time.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import register_pytree_node, tree_map_only

from pixelrl.backend.python_state import PythonState
from pixelrl.backend.tape import Survey, Tape
from pixelrl.bundle import Bundle, leaves
from pixelrl.support.terminal import note

Result = TypeVar("Result")
# A tape keeps every intermediate value. Beyond this size they leave the cache, and Python's share is small anyway.
LARGEST_TAPE_BYTES = 48 * 2**20

register_pytree_node(
    Bundle,
    lambda bundle: (list(bundle.named.values()), list(bundle.named)),
    lambda values, names: Bundle(dict(zip(names, values, strict=True))),
)


CALLS_TO_SETTLE = 4
"""To survey a call, trace the next, record the third, and see whether that changed anything."""


def _tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    """Quicker than PyTorch's `tree_leaves`, which counts at every call."""
    for value in values:
        if isinstance(value, tuple):
            yield from _tensors_in(value)
        elif value is not None:
            yield from leaves(value)


class CannotRecordError(Exception):
    """A player has failed, and has computed nothing."""


class Player(Protocol):
    def load(self, fixed: Tensor, fresh: Tensor) -> None:
        """Copy an input to where the recording reads it."""

    def play(self, call: Callable[[], Any]) -> Any:
        """Do what `call` does, and return what it returns. A player makes the call itself until it has recorded it."""


class Recording(Generic[Result]):
    """Stands in for a function, whose inputs must keep their shapes. Each call may overwrite the last one's result.

    The function's Python runs at every call from the moment that it could do anything else than it first did.
    """

    def __init__(self, function: Callable[..., Result], player: Player, compiled: bool = False) -> None:
        """If the function uses torch.compile, only the player's calls are `compiled`."""
        self.function, self.compiled = function, compiled
        self.player: Player | None = player
        self.state = PythonState()
        self.calls = 0

    def __call__(self, *inputs: Any) -> Result:
        self.calls += 1
        if self.calls == 1:
            return self._surveyed(inputs)
        if self.player and self.calls == 2:  # the first call also imports modules and fills caches
            return self._traced(inputs)
        if self.player and (name := self.state.changed()):
            self._give_up(f"{name} has changed")
        if not self.player:
            return self._in_python(inputs)
        # A recording reads its inputs from where they lay when it was made.
        for fixed, fresh in zip(self.fixed_tensors, _tensors_in(inputs), strict=True):
            self.player.load(fixed, fresh)
        try:
            return self.player.play(lambda: self.function(*self.fixed))
        except CannotRecordError as error:
            self._give_up(str(error))
            return self._in_python(inputs)

    def _in_python(self, inputs: tuple[Any, ...]) -> Result:
        with torch.compiler.set_stance("force_eager") if self.compiled else nullcontext():
            return self.function(*inputs)

    def _surveyed(self, inputs: tuple[Any, ...]) -> Result:
        with Survey() as survey:
            result = self._in_python(inputs)
        if survey.reads_a_value:
            self._give_up("it branches on a tensor's value, or takes a shape from one")
        elif survey.bytes > LARGEST_TAPE_BYTES and isinstance(self.player, Tape):
            self.player = None
        return result

    def _traced(self, inputs: tuple[Any, ...]) -> Result:
        # On CUDA the backward pass would otherwise run in another thread, out of the tracer's sight.
        with torch.autograd.set_multithreading_enabled(False), self.state.tracing(self.function):
            result = self._in_python(inputs)
        if self.state.unwatchable:
            self._give_up(f"it uses {self.state.unwatchable}")
        self.fixed = tree_map_only(Tensor, lambda tensor: tensor.new_empty(tensor.shape), inputs)
        self.fixed_tensors = list(_tensors_in(self.fixed))
        return result

    def _give_up(self, reason: str) -> None:
        note(f"The agent's Python runs at every call, which is slower than a recording of it: {reason}.")
        self.player = None
