"""Calling a function of tensors without its Python: from a tape on a CPU, and as a graph on CUDA.

A small update is a hundred short calls, and the Python and autograd between them would add much to its time.
Skipping the Python is right only if it would do the same again, and nothing here tries to work that out. It is known
of our own code, and other code may declare it (contract.py). Any other code puts an end to recordings: for good if it
runs inside one, and until they have been made again if it runs between their calls.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.utils._pytree import register_pytree_node, tree_leaves, tree_map_only

from pixelrl.backend.contract import Witness
from pixelrl.backend.tape import Survey, Tape
from pixelrl.bundle import Bundle, leaves
from pixelrl.support.terminal import note

# A tape keeps every intermediate value. Beyond this size they leave the cache, and Python's share is small anyway.
LARGEST_TAPE_BYTES = 48 * 2**20
CALLS_TO_SETTLE = 4
"""To survey a call, witness the next, record the third, and check the fourth."""
CALLS_OF_REST, PLAYS_THAT_PAY = 20, 100
"""Recording is slow, so it waits after a disturbance: twice as long each time that the last recording did not pay."""
CHECK_OURS_EVERY, CHECK_DECLARED_EVERY = 1999, 97
"""Primes, so that a change which comes and goes with some round period is met in the end."""
TOLERANCE_OFF_THE_CPU = 0.01
"""A GPU's sums come in no fixed order. On a CPU the bits must be the same."""

register_pytree_node(
    Bundle,
    lambda bundle: (list(bundle.named.values()), list(bundle.named)),
    lambda values, names: Bundle(dict(zip(names, values, strict=True))),
)


def _tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    """Quicker than PyTorch's `tree_leaves`, which counts at every call."""
    for value in values:
        if isinstance(value, tuple):
            yield from _tensors_in(value)
        elif value is not None:
            yield from leaves(value)


def _alike(played: Any, computed: Any) -> bool:
    if not isinstance(played, Tensor) or not isinstance(computed, Tensor):
        return type(played) is type(computed) and bool(played == computed)
    if played.shape != computed.shape:
        return False
    if played.is_cpu:
        return torch.allclose(played, computed, rtol=0, atol=0, equal_nan=True)
    return not (played.float() - computed.float()).norm() > TOLERANCE_OFF_THE_CPU * computed.float().norm()


class CannotRecordError(Exception):
    """A player has failed, and has computed nothing."""


class Player(Protocol):
    @property
    def has_recorded(self) -> bool: ...

    def load(self, fixed: Tensor, fresh: Tensor) -> None:
        """Copy an input to where the recording reads it."""

    def play(self, call: Callable[[], Any]) -> Any:
        """Do what `call` does, and return what it returns. A player makes the call itself until it has recorded it."""


class Recordings:
    """The recordings of functions that share their state."""

    def __init__(
        self,
        what: str,
        make_player: Callable[[], Player] | None,
        state: Callable[[], Iterable[Tensor]] = tuple,
        compiled: bool = False,
    ) -> None:
        """`state` gives the tensors that the functions change in place. Without a player, nothing is recorded."""
        self.what, self.make_player, self.state, self.compiled = what, make_player, state, compiled
        self.disturbances = 0
        """How often code has run that may have changed anything."""
        self.check_every = CHECK_OURS_EVERY
        self._recordings: dict[Hashable, Recording] = {}
        self.explained: set[str] = set()

    @property
    def playing(self) -> bool:
        return any(each.player and each.seen == self.disturbances for each in self._recordings.values())

    def disturb(self) -> None:
        self.disturbances += 1

    def explain(self, reason: str) -> None:
        if self.make_player and reason not in self.explained:
            self.explained.add(reason)
            note(f"{self.what} as Python, which is slower than a recording: {reason}. See docs/extending.md#speed.")

    def heed(self, witness: Witness) -> None:
        if witness.met_declared:
            self.check_every = CHECK_DECLARED_EVERY

    def between_calls(self, function: Callable[..., Any], *arguments: Any, often: bool = False) -> Any:
        """Call what may be a user's code. If it comes `often`, no recording will last, and a line says so."""
        (witness := Witness()).meet(function)
        self.heed(witness)
        try:
            return function(*arguments)
        finally:
            if witness.undeclared:
                self.disturb()
                if often:
                    self.explain(witness.undeclared)

    def run(self, key: Hashable, function: Callable[..., Any], *inputs: Any) -> Any:
        """One key stands for one function, on inputs of fixed shapes. A call may overwrite the last one's result."""
        if not self.make_player:
            self.disturb()  # nobody looks at whose code it is
            return function(*inputs)
        if key not in self._recordings:
            self._recordings[key] = Recording(self, self.make_player)
        return self._recordings[key](function, inputs)


class Recording:
    def __init__(self, owner: Recordings, make_player: Callable[[], Player]) -> None:
        self.owner, self.make_player, self.seen = owner, make_player, owner.disturbances
        self.player: Player | None = None
        self.calls = self.plays = self.rest = 0
        self.distrusted = self.was_disturbed = False

    def __call__(self, function: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
        if self.distrusted:
            self.owner.disturb()
        if self.seen != self.owner.disturbances:
            if self.player or not self.rest:
                self.rest = max(2 * self.rest * (self.plays < PLAYS_THAT_PAY), CALLS_OF_REST)
            self.seen, self.player, self.calls = self.owner.disturbances, None, -self.rest
            self.was_disturbed = True
        self.calls += 1
        if self.player:
            try:
                return self._played(self.player, function, inputs)
            except CannotRecordError as error:
                self._distrust(str(error))
        with self._compiler("force_eager"):
            if self.calls == 1:
                with Survey() as self.survey:
                    return function(*inputs)
            if self.calls == 2:  # the first call also imports modules and fills caches
                return self._witnessed(function, inputs)
            return function(*inputs)

    def _compiler(self, stance: str) -> AbstractContextManager[Any]:
        """Only a player's calls use torch.compile, and it compiles once: it refuses a function that keeps changing."""
        return torch.compiler.set_stance(stance) if self.owner.compiled else nullcontext()

    def _distrust(self, reason: str) -> None:
        self.owner.explain(reason)
        self.owner.disturb()
        self.player, self.distrusted = None, True

    def _witnessed(self, function: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
        # On CUDA the backward pass would otherwise run in another thread, out of the witness's sight.
        with torch.autograd.set_multithreading_enabled(False), (witness := Witness()).watching():
            result = function(*inputs)
        self.owner.heed(witness)
        if witness.undeclared:
            self._distrust(witness.undeclared)
        elif self.survey.reads_a_value:
            self._distrust("it branches on a tensor's value, or takes a shape from one")
        elif not isinstance(player := self.make_player(), Tape) or self.survey.bytes <= LARGEST_TAPE_BYTES:
            self.player, self.plays = player, 0
            self.fixed = tree_map_only(Tensor, lambda tensor: tensor.new_empty(tensor.shape), inputs)
            self.fixed_tensors = list(_tensors_in(self.fixed))
        return result

    def _played(self, player: Player, function: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
        # A recording reads its inputs from where they lay when it was made.
        for fixed, fresh in zip(self.fixed_tensors, _tensors_in(inputs), strict=True):
            player.load(fixed, fresh)

        def call() -> Any:
            with self._compiler("eager_on_recompile" if self.was_disturbed or self.plays else "default"):
                return function(*self.fixed)

        self.plays += player.has_recorded
        return self._checked(player, call) if self.plays % self.owner.check_every == 1 else player.play(call)

    def _checked(self, player: Player, call: Callable[[], Any]) -> Any:
        """Play, undo that, and call the Python, whose result is the one that counts."""
        state = list(self.owner.state())
        before = [tensor.clone() for tensor in state]
        with torch.random.fork_rng(devices={tensor.device for tensor in state if tensor.is_cuda}):
            played = tree_leaves(tree_map_only(Tensor, Tensor.clone, (player.play(call), state)))
        for tensor, earlier in zip(state, before, strict=True):
            tensor.copy_(earlier)
        computed = tree_leaves((result := call(), state))
        if len(played) != len(computed) or not all(map(_alike, played, computed)):
            stale = min(self.plays, self.owner.check_every) - 1
            since = f", and up to {stale} calls have missed that" if stale else ""
            self._distrust(f"the Python no longer does what was recorded{since}")
        return result
