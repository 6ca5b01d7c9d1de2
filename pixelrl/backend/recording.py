"""Replay a function on a CPU without its Python, as a CUDA graph does on a GPU.

A small update is a hundred short calls, and Python and autograd between them would add much to its time.
A tape holds those calls, each bound to the tensors that it had, so that playing it overwrites them in place.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pixelrl.support.terminal import note

Result = TypeVar("Result")
# A tape keeps every intermediate value. Beyond this they leave the cache, and Python's share is small anyway.
LARGEST_TAPE_BYTES = 48 * 2**20
RECORD_EVERY = 1000
READS_A_VALUE = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# Some others, such as mse_loss, resize their `out` tensor on the way.
WRITES_IN_PLACE = ("mean", "sum", "cat", "stack", "mm", "bmm")
ALLOCATES = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _tensors(values: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


@cache
def _with_out(function: Any) -> tuple[Any, list[str]] | None:
    """The form of an ATen function that writes into given tensors, and the names of those."""
    if torch.Tag.pointwise not in function.tags and function.overloadpacket.__name__ not in WRITES_IN_PLACE:
        return None
    wanted = [(argument.name, argument.type) for argument in function._schema.arguments]
    for overload in function.overloadpacket.overloads():
        other = getattr(function.overloadpacket, overload)
        names = [argument.name for argument in other._schema.arguments if argument.is_out]
        if names and [(a.name, a.type) for a in other._schema.arguments if not a.is_out] == wanted:
            return other, names
    return None


def _reads_a_value(function: Any, args: Any) -> bool:
    """Into Python, or into the result's shape."""
    if function.overloadpacket.__name__ == "index":  # only a mask does
        return any(index.dtype == torch.bool for index in _tensors(args[1]))
    return bool(READS_A_VALUE.intersection(function.tags))


def _compute_into(outputs: Sequence[Tensor], compute: Callable[[], object]) -> None:
    for output, fresh in zip(outputs, _tensors(compute()), strict=True):
        output.copy_(fresh)


class Tape(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[Callable[[], object]] = []
        self.outline: list[object] = []
        """The calls without the addresses of what they made, to compare with another tape's."""
        self.held: list[object] = []
        self.made: dict[int, int] = {}
        self.bytes = 0
        self.reads_a_value = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import the compiler, a second or two of every start

    @property
    def too_large(self) -> bool:
        return self.bytes > LARGEST_TAPE_BYTES

    def _outlined(self, tensor: Tensor) -> object:
        place = self.made.get(_storage(tensor), _storage(tensor))
        return f"{place}+{tensor.storage_offset()} {tensor.shape} {tensor.stride()}"

    def add(self, name: str, arguments: object, call: Callable[[], object]) -> None:
        if not self.too_large:
            self.calls.append(call)
            self.held.append(arguments)
            self.outline.append((name, tree_map_only(Tensor, self._outlined, arguments)))

    def __torch_dispatch__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        if self.too_large or torch.Tag.inplace_view in function.tags:
            return result
        given = set(map(_storage, _tensors((args, kwargs))))
        fresh = [tensor for tensor in _tensors(result) if _storage(tensor) not in given]
        self.reads_a_value |= _reads_a_value(function, args)
        for tensor in fresh:
            self.made[_storage(tensor)] = len(self.made)
            self.bytes += tensor.untyped_storage().nbytes()
        self.held.append(fresh)
        # A view makes nothing and changes nothing, and so needs no replay.
        if function.overloadpacket.__name__ not in ALLOCATES and (fresh or function._schema.is_mutable):
            # Aliases, which keep their shapes whatever happens to the tensors themselves.
            args, kwargs, outputs = tree_map_only(Tensor, Tensor.detach, (args, kwargs, result))
            self.add(function.name(), (args, kwargs), self._bound(function, args, kwargs, outputs if fresh else ()))
        return result

    @staticmethod
    def _bound(function: Any, args: Any, kwargs: Any, result: Any) -> Callable[[], object]:
        outputs, again = _tensors(result), partial(function._op, *args, **kwargs)
        if not outputs:
            return again
        if (found := _with_out(function)) and len(found[1]) == len(outputs) and not isinstance(result, list):
            return partial(found[0]._op, *args, **kwargs, **dict(zip(found[1], outputs, strict=True)))
        return partial(_compute_into, outputs, again)


current_tape: ContextVar[Tape | None] = ContextVar("tape", default=None)


class Replayed(Generic[Result]):
    """Each call overwrites the last one's result.

    The Python runs for the first two calls and now and then after. Unless it does the same each time, it runs always.
    """

    def __init__(self, function: Callable[..., Result]) -> None:
        self.function = function
        self.inputs: list[Any] = []
        self.calls = 0
        self.tape: Tape | None = None

    @property
    def replaying(self) -> bool:
        return self.tape is not None

    def _record(self) -> None:
        token = current_tape.set(tape := Tape())
        try:
            with tape:
                self.result = self.function(*self.inputs)
        finally:
            current_tape.reset(token)
        varies = not tape.too_large and (tape.reads_a_value or (self.tape and self.tape.outline != tape.outline))
        if varies:
            late = f" Up to {RECORD_EVERY} calls have repeated the old one." * (self.calls > 2)
            note(f"The agent's Python does not always make the same computation, so it is no longer replayed.{late}")
        self.tape = None if varies or tape.too_large else tape

    def __call__(self, *inputs: Tensor | None) -> Result:
        if self.calls and not self.tape:
            return self.function(*inputs)
        self.inputs = copied_into(self.inputs, inputs)
        self.calls += 1
        if self.tape and self.calls > 2 and self.calls % RECORD_EVERY:
            with torch.inference_mode():
                for call in self.tape.calls:
                    call()
        else:
            self._record()
        return self.result


def copied_into(fixed: list[Any], inputs: Sequence[Tensor | None]) -> list[Any]:
    """A replay reads its inputs from where they were. `fixed` is empty the first time."""
    fixed = fixed or [None if each is None else each.new_empty(each.shape) for each in inputs]
    for target, fresh in zip(fixed, inputs, strict=True):
        if fresh is not None:
            target.copy_(fresh)
    return fixed
